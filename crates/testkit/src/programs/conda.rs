use std::{
    env::consts::{ARCH, OS},
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use sha2::{Digest, Sha256};

use super::{find_installed, path_error, print_progress, run};

const MICROMAMBA_RELEASE: &str = "https://github.com/mamba-org/micromamba-releases/releases/download/2.3.3-0";

pub(super) fn install(package: &str, prefix: &Path, cache: &Path) -> Result<(), String> {
    let mut command = Command::new(micromamba(cache)?);
    command.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", package]);
    run(command.arg("--prefix").arg(prefix).arg("--root-prefix").arg(cache.join("mamba")))
}

fn micromamba(cache: &Path) -> Result<PathBuf, String> {
    let cached = cache.join("micromamba");
    if let Some(found) = find_installed("micromamba").or_else(|| cached.exists().then(|| cached.clone())) {
        return Ok(found);
    }
    let platform = match (OS, ARCH) {
        ("linux", "x86_64") => "linux-64",
        ("linux", "aarch64") => "linux-aarch64",
        ("macos", "x86_64") => "osx-64",
        ("macos", "aarch64") => "osx-arm64",
        _ => return Err(format!("micromamba is not published for {OS} on {ARCH}")),
    };
    let url = format!("{MICROMAMBA_RELEASE}/micromamba-{platform}");
    print_progress(&format!("Downloading {url}"));
    tokio::runtime::Handle::current()
        .block_on(download(&url, &cached))
        .map_err(|cause| format!("micromamba is not on PATH, and {cause}"))?;
    Ok(cached)
}

/// Saves a program if it matches the checksum published beside it.
async fn download(url: &str, destination: &Path) -> Result<(), String> {
    fairlead_runtime::install_crypto_provider();
    let get = async |url: &str| {
        let client = reqwest::Client::builder().connect_timeout(Duration::from_secs(30));
        let client = client.read_timeout(Duration::from_secs(60)).build()?;
        client.get(url).send().await?.error_for_status()?.bytes().await
    };
    let failed = |error: reqwest::Error| format!("its download failed: {error}");
    let checksum = get(&format!("{url}.sha256")).await.map_err(failed)?;
    let program = get(url).await.map_err(failed)?;
    if !checksum.starts_with(hex::encode(Sha256::digest(&program)).as_bytes()) {
        return Err(format!("{url} does not match its published checksum"));
    }
    let partial = destination.with_extension("partial");
    fs::write(&partial, program)
        .and_then(|()| fs::set_permissions(&partial, fs::Permissions::from_mode(0o755)))
        .and_then(|()| fs::rename(&partial, destination))
        .map_err(path_error(destination))
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, BufReader, Write},
        net::TcpListener,
    };

    use super::*;
    use crate::Scratch;

    /// Serves `program` and the checksum of `promised`, and returns the program's URL.
    fn publish(program: &'static str, promised: &'static str) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/program", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().take(2).flatten() {
                let head: String = BufReader::new(&stream)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|l| !l.is_empty())
                    .collect();
                let checksum = hex::encode(Sha256::digest(promised)) + "\n";
                let body = if head.contains(".sha256") { &checksum } else { program };
                write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
            }
        });
        url
    }

    #[tokio::test]
    async fn a_download_is_kept_only_if_it_matches_its_checksum() {
        let scratch = Scratch::new().unwrap();
        let program = "#!/bin/sh\nexit 7\n";
        let file = scratch.path("program");

        let refusal = download(&publish("damaged", program), &file).await.unwrap_err();
        assert!(refusal.ends_with("does not match its published checksum"), "{refusal}");
        assert!(!file.exists());

        download(&publish(program, program), &file).await.unwrap();
        assert_eq!(fs::read_to_string(&file).unwrap(), program);
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o111, 0o111);
    }
}
