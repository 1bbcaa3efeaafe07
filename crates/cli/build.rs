//! Gives the linker `text-layout.ld` in a release build for Linux.

use std::env;

fn main() -> Result<(), env::VarError> {
    println!("cargo::rerun-if-changed=text-layout.ld");
    if env::var("PROFILE")? == "release" && env::var("CARGO_CFG_TARGET_OS")? == "linux" {
        println!("cargo::rustc-link-arg-bin=fairlead=-T{}/text-layout.ld", env::var("CARGO_MANIFEST_DIR")?);
    }
    Ok(())
}
