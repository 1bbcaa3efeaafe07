//! Starts a scheduler, containerd and a kubelet beside a control plane.

use std::{
    fs,
    net::Ipv4Addr,
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::{AtomicU8, Ordering},
};

use k8s_openapi::api::core::v1::Node;
use kube::{Api, Client};
use serde_json::{Value, json};

use super::{CNI_PLUGINS, Registry, isolate::is_isolated, run};
use crate::{Error, Process, programs::Program};

const NAME: &str = "real";

/// A kubelet writes to these directories whatever its flags say, so each gets empty ones of its own. Its mounts
/// under `/run` stay shared, since containerd must see the Pods' volumes.
const PRIVATE_DIRECTORIES: &str = r#"set -e
for directory in /var/lib/kubelet /var/log/containers; do mount --mkdir -t tmpfs tmpfs $directory; done
exec "$@""#;

/// A Node named `real` that runs containers. Give it to
/// [`ControlPlaneBuilder::real_node`](crate::ControlPlaneBuilder::real_node).
#[derive(Debug)]
#[must_use]
pub struct RealNode {
    /// Tells the addresses and directories of one process's nodes apart.
    number: u8,
    sandbox_image: String,
    max_pods: u8,
}

impl RealNode {
    /// Describes a node, and pushes its sandbox image to `registry`.
    ///
    /// # Errors
    ///
    /// [`Error::NoRealNode`] unless [`isolate`](super::isolate) was called, or if the image is refused.
    pub async fn new(registry: &Registry) -> Result<Self, Error> {
        static NODES: AtomicU8 = AtomicU8::new(1);
        if !is_isolated() {
            return Err(Error::NoRealNode("call real::isolate first".into()));
        }
        let node = Self {
            number: NODES.fetch_add(1, Ordering::Relaxed),
            sandbox_image: registry.push_script("pause:1", "sleep 2147483647").await?,
            max_pods: 250,
        };
        for address in [node.address(), node.api_server_address()] {
            run(Command::new("ip").args(["address", "add", &format!("{address}/32"), "dev", "lo"]))?;
        }
        Ok(node)
    }

    /// How many Pods the kubelet admits. The default is 250.
    pub fn max_pods(mut self, count: u8) -> Self {
        self.max_pods = count;
        self
    }

    /// The node's address. A kubelet refuses one in 127.0.0.0/8.
    fn address(&self) -> Ipv4Addr {
        Ipv4Addr::new(10, 231, 0, self.number)
    }

    /// The address of the Service `kubernetes`. The API server listens there, so Pods reach it without kube-proxy.
    pub(crate) fn api_server_address(&self) -> Ipv4Addr {
        Ipv4Addr::new(10, 96, self.number, 1)
    }

    pub(crate) fn service_range(&self) -> String {
        format!("10.96.{}.0/24", self.number)
    }

    /// A path in the test's own `/run`, which vanishes with everything that is mounted below it.
    fn path(&self, name: &str) -> PathBuf {
        Path::new("/run").join(format!("node-{}", self.number)).join(name)
    }

    fn write(&self, name: &str, contents: impl ToString) -> Result<PathBuf, Error> {
        fs::write(self.path(name), contents.to_string())?;
        Ok(self.path(name))
    }

    /// Starts the programs, and waits until the Node is ready.
    pub(crate) async fn start(&self, kubeconfig: &Path, client: Client) -> Result<[Process; 3], Error> {
        fs::create_dir_all(self.path("cni"))?;
        self.write("cni/pods.conflist", self.cni_config())?;

        let mut command = Command::new(Program::Scheduler.path().await?);
        command.arg("--kubeconfig").arg(kubeconfig).args(["--secure-port=0", "--leader-elect=false"]);
        let scheduler = Process::spawn(&command, self.path("kube-scheduler.log"))?;

        let mut command = Command::new("containerd");
        command.arg("--config").arg(self.write("containerd.toml", self.containerd_config())?);
        let mut containerd = Process::spawn(&command, self.path("containerd.log"))?;
        containerd.wait_until(async || self.path("containerd.sock").exists()).await?;

        let mut command = Command::new("unshare");
        command.args(["--mount", "--propagation=unchanged", "sh", "-c", PRIVATE_DIRECTORIES]);
        command.arg("sh").arg(Program::Kubelet.path().await?);
        command.arg("--config").arg(self.write("kubelet.json", self.kubelet_config())?);
        command.arg("--kubeconfig").arg(kubeconfig);
        command.arg("--root-dir").arg(self.path("kubelet")).arg("--cert-dir").arg(self.path("pki"));
        command.args([format!("--hostname-override={NAME}"), format!("--node-ip={}", self.address())]);
        let mut kubelet = Process::spawn(&command, self.path("kubelet.log"))?;
        let nodes = Api::<Node>::all(client);
        kubelet.wait_until(async || nodes.get(NAME).await.is_ok_and(is_ready)).await?;
        Ok([kubelet, containerd, scheduler])
    }

    fn cni_config(&self) -> Value {
        let addresses = json!({
            "type": "host-local",
            "subnet": format!("10.232.{}.0/24", self.number),
            "routes": [{ "dst": "0.0.0.0/0" }],
            "dataDir": self.path("addresses"),
        });
        json!({ "cniVersion": "1.0.0", "name": "pods", "plugins": [{ "type": "ptp", "ipam": addresses }] })
    }

    fn containerd_config(&self) -> String {
        let directory = self.path("");
        let directory = directory.display();
        let sandbox_image = &self.sandbox_image;
        format!(
            r#"version = 2
root = "{directory}containerd"
state = "{directory}containerd-state"
disabled_plugins = ["io.containerd.internal.v1.opt"]
grpc.address = "{directory}containerd.sock"

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{sandbox_image}"
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
cni.bin_dir = "{CNI_PLUGINS}"
cni.conf_dir = "{directory}cni"
"#
        )
    }

    fn kubelet_config(&self) -> Value {
        json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "address": self.address(),
            "authentication": { "anonymous": { "enabled": true }, "webhook": { "enabled": false } },
            "authorization": { "mode": "AlwaysAllow" },
            "containerRuntimeEndpoint": format!("unix://{}", self.path("containerd.sock").display()),
            "maxPods": self.max_pods,
            "podLogsDir": self.path("logs"),
            "volumePluginDir": self.path("volume-plugins"),
            "healthzPort": 0,
            "resolvConf": "",
            "registryPullQPS": 0,
            // The rest keeps the kubelet from managing the machine.
            "cgroupsPerQOS": false,
            "enforceNodeAllocatable": [],
            "evictionHard": { "memory.available": "1Mi" },
            "failSwapOn": false,
            "imageGCHighThresholdPercent": 100,
            "makeIPTablesUtilChains": false,
            "oomScoreAdj": 0,
            "protectKernelDefaults": true,
        })
    }
}

fn is_ready(node: Node) -> bool {
    let conditions = node.status.and_then(|status| status.conditions).unwrap_or_default();
    conditions.iter().any(|condition| condition.type_ == "Ready" && condition.status == "True")
}
