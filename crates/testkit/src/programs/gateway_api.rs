//! Gateway API's CRDs, which its project publishes only in its Go module.

use std::{fs, path::PathBuf, process::Command};

use super::{Program, cache, path_error, print_progress, run};
use crate::Error;

const MODULE: &str = "sigs.k8s.io/gateway-api@v1.5.1";

/// The files of the standard channel, after downloading them if need be.
pub(crate) async fn gateway_api_crds() -> Result<Vec<PathBuf>, Error> {
    let unavailable = |cause| Error::Unavailable { program: "Gateway API".into(), cause };
    let modules = cache().map_err(unavailable)?.join("go-modules");
    let complete = modules.join(MODULE.replace('/', "-"));
    if !complete.exists() {
        print_progress(&format!("Downloading {MODULE} into {} (first use only)", modules.display()));
        let mut go = Command::new(Program::Go.path().await?);
        // Go locks its own cache. The directory has no go.mod, so nothing else is resolved.
        fs::create_dir_all(&modules)?;
        go.args(["mod", "download", "-modcacherw", MODULE]).env("GOMODCACHE", &modules).current_dir(&modules);
        let download = tokio::task::spawn_blocking(move || run(&mut go));
        download.await.map_err(|error| error.to_string()).flatten().map_err(unavailable)?;
        fs::write(&complete, "")?;
    }
    let directory = modules.join(MODULE).join("config/crd/standard");
    let entries = fs::read_dir(&directory).map_err(path_error(&directory)).map_err(unavailable)?;
    Ok(entries.map(|entry| entry.map(|entry| entry.path())).collect::<Result<_, _>>()?)
}
