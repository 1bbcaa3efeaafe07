use std::{path::PathBuf, process::Command, sync::Arc};

use fairlead_testkit::{Process, Scratch, free_port, programs::Program};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// Debian's `docker-registry` on loopback, with one repository.
pub struct Registry {
    process: Process,
    pub host: String,
    program: PathBuf,
    pub scratch: Arc<Scratch>,
}

impl Registry {
    /// Starts a registry that needs no login. Skips the test and returns `None` if the program cannot be installed.
    pub async fn start_anonymous() -> Option<Self> {
        let program = super::program_or_skip(Program::Registry).await?;
        Some(Self::start(program, Arc::new(Scratch::new().unwrap()), json!({})).await)
    }

    /// Starts another server for the same images, with more configuration, such as a login or TLS.
    pub async fn start_with_config(&self, config: Value) -> Self {
        Self::start(self.program.clone(), self.scratch.clone(), config).await
    }

    async fn start(program: PathBuf, scratch: Arc<Scratch>, mut config: Value) -> Self {
        let port = free_port().unwrap();
        let host = format!("127.0.0.1:{port}");
        config["version"] = json!(0.1);
        config["storage"] = json!({ "filesystem": { "rootdirectory": scratch.path("images") } });
        config["http"]["addr"] = host.as_str().into();
        let file = scratch.write(&format!("{port}.yml"), config.to_string()).unwrap();
        let mut process = Process::spawn(
            Command::new(&program).arg("serve").arg(file),
            scratch.path(&format!("{port}.log")),
        )
        .unwrap();
        process.wait_until(async || std::net::TcpStream::connect(&host).is_ok()).await.unwrap();
        Self { process, host, program, scratch }
    }

    pub fn image(&self) -> String {
        format!("{}/team/web", self.host)
    }

    /// Pushes an artifact. `annotations` are named without their `org.opencontainers.image.`.
    pub async fn push(&self, tag: &str, annotations: &[(&str, &str)]) {
        let client = super::http_client();
        let base = format!("http://{}/v2/team/web", self.host);
        let digest = format!("sha256:{}", hex::encode(Sha256::digest("{}")));
        let upload = client.post(format!("{base}/blobs/uploads/")).send().await.unwrap();
        let blob = client
            .put(upload.headers()["location"].to_str().unwrap())
            .query(&[("digest", &digest)])
            .body("{}");
        blob.send().await.unwrap().error_for_status().unwrap();

        let annotations: serde_json::Map<_, _> = annotations
            .iter()
            .map(|(key, value)| (format!("org.opencontainers.image.{key}"), json!(value)))
            .collect();
        let media_type = "application/vnd.oci.image.manifest.v1+json";
        let config =
            json!({ "mediaType": "application/vnd.cncf.flux.config.v1+json", "digest": digest, "size": 2 });
        let manifest = json!({ "schemaVersion": 2, "mediaType": media_type, "config": config, "layers": [], "annotations": annotations });
        let put = client
            .put(format!("{base}/manifests/{tag}"))
            .header("content-type", media_type)
            .body(manifest.to_string());
        put.send().await.unwrap().error_for_status().unwrap();
    }

    /// How often the tag's manifest has been fetched, according to the access log.
    pub fn fetches(&self, tag: &str) -> usize {
        self.process.log().matches(&format!("\"GET /v2/team/web/manifests/{tag} ")).count()
    }
}
