//! The operator and its commands.

/// With thousands of members, the C library's allocator would take a third of the operator's CPU.
#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> std::process::ExitCode {
    fairlead_cli::main()
}
