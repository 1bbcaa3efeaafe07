//! An OCI registry on loopback, and the images that tests push to it.

use std::{fs, io, path::Path, process::Command};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::run;
use crate::{Error, Process, Scratch, free_port, programs::Program};

pub(super) const BUSYBOX: &str = "/bin/busybox";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

/// A real OCI registry that anybody on loopback may read and write, over plain HTTP.
///
/// Each `push` takes a name such as `web:1`, and returns the full reference.
#[derive(Debug)]
pub struct Registry {
    host: String,
    _process: Process,
    _scratch: Scratch,
}

struct Blob {
    media_type: &'static str,
    content: Vec<u8>,
}

fn digest(content: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(content)))
}

impl Registry {
    /// Starts an empty registry.
    ///
    /// # Errors
    ///
    /// If the program cannot be installed or does not start.
    pub async fn start() -> Result<Self, Error> {
        let scratch = Scratch::new()?;
        let host = format!("127.0.0.1:{}", free_port()?);
        let config = json!({
            "version": 0.1,
            "storage": { "filesystem": { "rootdirectory": scratch.path("images") } },
            "http": { "addr": host },
        });
        let mut command = Command::new(Program::Registry.path().await?);
        command.arg("serve").arg(scratch.write("config.yml", config.to_string())?);
        let mut process = Process::spawn(&command, scratch.path("log"))?;
        process.wait_until(async || tokio::net::TcpStream::connect(&host).await.is_ok()).await?;
        Ok(Self { host, _process: process, _scratch: scratch })
    }

    /// The registry's address, such as `127.0.0.1:5000`.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// Pushes an image of BusyBox that runs a line of shell, and ends on SIGTERM.
    ///
    /// # Errors
    ///
    /// If `busybox-static` is not installed, or the registry refuses the image.
    pub async fn push_script(&self, name: &str, script: &str) -> Result<String, Error> {
        let root = Scratch::new()?;
        fs::create_dir_all(root.path("image/bin"))?;
        fs::copy(BUSYBOX, root.path("image/bin/busybox"))?;
        // Process 1 ignores SIGTERM unless it has a handler.
        let script = format!("trap 'exit 143' TERM; ({script}) & wait $!");
        let config = json!({ "Entrypoint": [BUSYBOX, "sh", "-c", script, "sh"] });
        self.push_image(name, &root.path("image"), config).await
    }

    /// Pushes the files under `root` as an image. `config` has its `Entrypoint`, `Cmd`, `User` and the like.
    ///
    /// # Errors
    ///
    /// If the files cannot be read, or the registry refuses the image.
    pub async fn push_image(&self, name: &str, root: &Path, config: Value) -> Result<String, Error> {
        let layer = Blob { media_type: "application/vnd.oci.image.layer.v1.tar", content: tar(root, &[])? };
        let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
        let config = json!({
            "architecture": architecture,
            "os": "linux",
            "config": config,
            "rootfs": { "type": "layers", "diff_ids": [digest(&layer.content)] },
        });
        let config = Blob {
            media_type: "application/vnd.oci.image.config.v1+json",
            content: config.to_string().into(),
        };
        self.push(name, config, layer).await
    }

    /// Pushes Kubernetes manifests as an artifact for a Flux OCIRepository.
    ///
    /// # Errors
    ///
    /// If the registry refuses the artifact.
    pub async fn push_manifests(&self, name: &str, yaml: &str) -> Result<String, Error> {
        let root = Scratch::new()?;
        root.write("manifests.yaml", yaml)?;
        let layer = Blob {
            media_type: "application/vnd.cncf.flux.content.v1.tar+gzip",
            content: tar(&root.path(""), &["--gzip"])?,
        };
        let config = Blob { media_type: "application/vnd.cncf.flux.config.v1+json", content: "{}".into() };
        self.push(name, config, layer).await
    }

    /// The digest of what was pushed as `name`.
    ///
    /// # Errors
    ///
    /// If there is no such tag.
    pub async fn digest(&self, name: &str) -> Result<String, Error> {
        let get = async {
            let request = client()?.get(self.manifest_url(name)).header("accept", MANIFEST);
            request.send().await?.error_for_status()?.bytes().await
        };
        Ok(digest(&get.await.map_err(io::Error::other)?))
    }

    fn manifest_url(&self, name: &str) -> String {
        let (repository, tag) = split(name);
        format!("http://{}/v2/{repository}/manifests/{tag}", self.host)
    }

    async fn push(&self, name: &str, config: Blob, layer: Blob) -> Result<String, Error> {
        let put = async {
            let manifest = json!({
                "schemaVersion": 2,
                "mediaType": MANIFEST,
                "config": self.upload(name, config).await?,
                "layers": [self.upload(name, layer).await?],
            });
            let request = client()?.put(self.manifest_url(name)).header("content-type", MANIFEST);
            request.body(manifest.to_string()).send().await?.error_for_status()
        };
        put.await.map_err(io::Error::other)?;
        Ok(format!("{}/{name}", self.host))
    }

    /// Returns the blob's descriptor.
    async fn upload(&self, name: &str, blob: Blob) -> reqwest::Result<Value> {
        let client = client()?;
        let digest = digest(&blob.content);
        let descriptor =
            json!({ "mediaType": blob.media_type, "digest": digest, "size": blob.content.len() });
        let uploads = format!("http://{}/v2/{}/blobs/uploads/", self.host, split(name).0);
        let upload = client.post(uploads).send().await?.error_for_status()?;
        let location = upload.headers().get("location").and_then(|url| url.to_str().ok()).unwrap_or_default();
        client
            .put(location)
            .query(&[("digest", digest)])
            .body(blob.content)
            .send()
            .await?
            .error_for_status()?;
        Ok(descriptor)
    }
}

/// Splits `web:1` into the repository and the tag.
fn split(name: &str) -> (&str, &str) {
    name.split_once(':').unwrap_or((name, "latest"))
}

fn client() -> reqwest::Result<reqwest::Client> {
    fairlead_runtime::install_crypto_provider();
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build()
}

/// Times and order are fixed, so that images with the same files share their layer.
fn tar(root: &Path, flags: &[&str]) -> Result<Vec<u8>, Error> {
    let scratch = Scratch::new()?;
    let mut command = Command::new("tar");
    command.args(["--create", "--mtime=@0", "--sort=name"]).args(flags);
    run(command.arg("--file").arg(scratch.path("layer")).arg("--directory").arg(root).arg("."))?;
    Ok(fs::read(scratch.path("layer"))?)
}
