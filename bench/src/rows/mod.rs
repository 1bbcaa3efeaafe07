pub mod connectors;
mod dashboard;
pub mod fleet;
pub mod many;
pub mod markers;
pub mod peers;
pub mod record;
pub mod roles;
pub mod rollouts;
pub mod scale;
pub mod shards;

/// A value that differs from every earlier one.
fn unique_value() -> String {
    fairlead_bench::now().to_string()
}
