use std::{fs, path::Path, process::Command};

use super::{find_installed, path_error, run};

/// Unpacks a package under `prefix`. apt keeps its package lists there too, so this needs no root and changes
/// nothing else.
pub(super) fn install(package: &str, prefix: &Path) -> Result<(), String> {
    if find_installed("apt-get").is_none() {
        return Err("it comes from a Debian package, and this machine has no apt-get".into());
    }
    let work = prefix.join("apt");
    fs::create_dir_all(work.join("lists/partial")).map_err(path_error(&work))?;
    let apt = |arguments: &[&str]| {
        let mut apt = Command::new("apt-get");
        apt.arg(format!("-oDir::State::Lists={}", work.join("lists").display()));
        apt.arg(format!("-oDir::Cache={}", work.display()));
        run(apt.args(arguments).current_dir(&work))
    };
    apt(&["update"])?;
    apt(&["download", package])?;

    let mut files = fs::read_dir(&work).map_err(path_error(&work))?.flatten().map(|entry| entry.path());
    let archive = files.find(|path| path.extension().is_some_and(|extension| extension == "deb"));
    run(Command::new("dpkg-deb")
        .arg("--extract")
        .arg(archive.ok_or("apt-get downloaded nothing")?)
        .arg(prefix))?;
    fs::remove_dir_all(&work).map_err(path_error(&work))
}
