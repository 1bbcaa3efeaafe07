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

/// Differs from every earlier one.
fn fresh() -> String {
    fairlead_bench::now().to_string()
}
