//! Helpers that the test binaries `operator` and `real` share.

mod browser;
mod chart;
mod cli;
mod kinds;
mod namespace;
mod receiver;
mod registry;
mod rollouts;
mod workloads;

use std::{
    collections::BTreeMap,
    io::Write,
    path::{Path, PathBuf},
    process::Command,
};

use fairlead_testkit::{ControlPlane, Fault, Process, Proxy, Scratch, eventually, programs::Program};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use tokio::sync::{Mutex, MutexGuard, OnceCell};

pub use self::{
    browser::Browser, chart::*, kinds::*, namespace::*, receiver::*, registry::Registry, rollouts::*,
    workloads::pod_template,
};

/// The ServiceAccount that the chart gives the operator.
pub const ACCOUNT: &str = "system:serviceaccount:fairlead:fairlead";

/// The binary under test, without the environment variables that would lead it to another cluster or through a proxy.
pub fn fairlead(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fairlead"));
    command.args(arguments).env("NO_PROXY", "*");
    for variable in ["KUBECONFIG", "KUBERNETES_SERVICE_HOST", "HTTPS_PROXY", "https_proxy", "NAMESPACE"] {
        command.env_remove(variable);
    }
    command
}

/// Runs a command, and returns its exit code with its standard output and standard error.
pub fn run_to_end(command: &mut Command) -> (i32, String) {
    let output = command.output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

/// A running `fairlead` process. Dropping it kills the process, as a crash would.
pub struct Operator {
    pub process: Process,
    _scratch: Scratch,
}

impl Operator {
    pub fn spawn(kubeconfig: &Path, arguments: &[&str]) -> Self {
        Self::from_command(&mut fairlead(arguments), kubeconfig)
    }

    pub fn from_command(command: &mut Command, kubeconfig: &Path) -> Self {
        let scratch = Scratch::new().unwrap();
        let process = Process::spawn(command.env("KUBECONFIG", kubeconfig), scratch.path("log")).unwrap();
        Self { process, _scratch: scratch }
    }

    pub fn spawn_rollouts_role(kubeconfig: &Path) -> Self {
        Self::spawn(kubeconfig, &["run", "--roles=rollouts", "--log-level=trace"])
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.process.id() as i32).unwrap(), signal).unwrap();
    }

    /// The process's peak resident memory.
    pub fn peak_kib(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim_end_matches("kB").trim().parse().unwrap()
    }

    /// Waits for a log line that contains `text`, and returns the line.
    pub async fn wait_for_log(&self, text: &str) -> String {
        let line = |log: String| log.lines().find(|line| line.contains(text)).map(str::to_owned).ok_or(log);
        eventually(text, async || line(self.process.log())).await
    }
}

/// Waits until the operator logs `serving WHAT`, and returns the address. It needs `--log-format=json`.
pub async fn listen_address(operator: &Operator, what: &str) -> String {
    let line: serde_json::Value =
        serde_json::from_str(&operator.wait_for_log(&format!("serving {what}")).await).unwrap();
    line["address"].as_str().unwrap().to_owned()
}

pub async fn scrape(operator: &Operator) -> String {
    let url = format!("http://{}/metrics", listen_address(operator, "metrics").await);
    http_client().get(url).send().await.unwrap().text().await.unwrap()
}

/// The value of the first series that contains `text`, or 0.
pub async fn metric(operator: &Operator, text: &str) -> u64 {
    let scrape = scrape(operator).await;
    let series = scrape.lines().find(|line| !line.starts_with('#') && line.contains(text));
    series.map_or(0, |line| line.rsplit(' ').next().unwrap().parse().unwrap())
}

pub async fn wait_for_metric(operator: &Operator, text: &str, least: u64) {
    eventually(text, async || {
        let value = metric(operator, text).await;
        if value >= least { Ok(()) } else { Err(value) }
    })
    .await;
}

/// Expires the watch whose path ends with `path`, and waits until the client has listed again and is watching.
pub async fn relist(proxy: &Proxy, path: &'static str) {
    let is_the_watch =
        move |request: &fairlead_testkit::Request| request.is_watch() && request.path.ends_with(path);
    let watches = || proxy.requests().iter().filter(|request| is_the_watch(request)).count();
    let before = watches();
    let mut fault = Some(Fault::Expire);
    proxy.intercept(move |request| fault.take_if(|_| is_the_watch(request)));
    proxy.cut_watches();
    eventually("the relist", async || (watches() >= before + 2).then_some(()).ok_or(())).await;
}

/// The path of a program. Skips the test and returns `None` if the program cannot be installed.
pub async fn program_or_skip(program: Program) -> Option<PathBuf> {
    fairlead_runtime::install_crypto_provider();
    match program.path().await {
        Ok(path) => Some(path),
        Err(error) => skip(error),
    }
}

/// Reports the test as skipped, and returns `None`. In CI it fails the test instead.
pub fn skip<T>(why: impl std::fmt::Display) -> Option<T> {
    assert!(std::env::var_os("CI").is_none(), "{why}");
    print_skipped(why);
    None
}

/// Bypasses the harness's capture of output, which shows nothing of a test that passes.
pub fn print_skipped(why: impl std::fmt::Display) {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    let _ = writeln!(std::io::stderr(), "SKIPPED {test}: {why}");
}

pub fn http_client() -> reqwest::Client {
    fairlead_runtime::install_crypto_provider();
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

/// Fairlead's CRDs. A file in the directory `FAIRLEAD_TEST_CRDS` replaces the CRD of the same name.
pub fn crds() -> Vec<CustomResourceDefinition> {
    let files =
        std::env::var_os("FAIRLEAD_TEST_CRDS").into_iter().flat_map(|dir| std::fs::read_dir(dir).unwrap());
    let read = |file: std::fs::DirEntry| {
        serde_saphyr::from_str(&std::fs::read_to_string(file.path()).unwrap()).unwrap()
    };
    let all = fairlead_api::crds().into_iter().chain(files.flatten().map(read));
    all.map(|crd| (crd.metadata.name.clone(), crd)).collect::<BTreeMap<_, _>>().into_values().collect()
}

async fn start_plane() -> ControlPlane {
    let plane = ControlPlane::builder().crds(crds()).flux_crds().controller_manager().start().await.unwrap();
    apply_chart_rbac(&plane, "rollouts", "--set=rbac.readable=null").await;
    plane
}

/// The control plane that most tests share. Its operator has only the documented rights.
pub async fn shared_plane() -> &'static (ControlPlane, Operator) {
    static SHARED: OnceCell<(ControlPlane, Operator)> = OnceCell::const_new();
    let start = async || {
        let plane = start_plane().await;
        apply_chart_rbac(&plane, "rollouts,notify", "").await;
        let arguments = ["run", "--roles=rollouts,notify", "--log-level=trace"];
        let operator = Operator::spawn(&plane.kubeconfig_as(ACCOUNT).unwrap(), &arguments);
        (plane, operator)
    };
    SHARED.get_or_init(start).await
}

/// There are several, because the tests that need one start together, and each that waits
/// blocks a thread of the harness.
const EXCLUSIVE_PLANES: usize = 3;

/// Sole use of a control plane that has no operator, for a test that starts, disturbs and kills its own operator.
pub struct ExclusivePlane {
    pub ns: TestNamespace<'static>,
    pub proxy: Proxy,
    _lock: MutexGuard<'static, ()>,
}

impl ExclusivePlane {
    pub async fn acquire() -> Self {
        static PLANES: [OnceCell<ControlPlane>; EXCLUSIVE_PLANES] =
            [const { OnceCell::const_new() }; EXCLUSIVE_PLANES];
        static LOCKS: [Mutex<()>; EXCLUSIVE_PLANES] = [const { Mutex::const_new(()) }; EXCLUSIVE_PLANES];
        // The first free lock is taken, so a control plane starts only when those before it are in use.
        let locks = LOCKS.iter().map(|lock| Box::pin(lock.lock()));
        let (lock, index, _) = futures::future::select_all(locks).await;
        let plane = PLANES[index].get_or_init(start_plane).await;
        Self { ns: TestNamespace::on(plane).await, proxy: Proxy::start(plane).await.unwrap(), _lock: lock }
    }

    /// Starts an operator that reaches the control plane through the proxy.
    pub fn spawn_operator(&self) -> Operator {
        Operator::spawn_rollouts_role(self.proxy.kubeconfig())
    }
}

/// The spec of the FleetRollout with this name on a page of the docs.
pub fn documented_spec(page: &str, name: &str) -> serde_json::Value {
    let examples = page.split("```yaml\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let mut objects = examples.map(|text| serde_saphyr::from_str::<serde_json::Value>(text).unwrap());
    objects.find(|object| object["metadata"]["name"] == name).unwrap()["spec"].take()
}

pub async fn start_prometheus(scratch: &Scratch, config: &serde_json::Value, flags: &[&str]) -> Process {
    let mut command = Command::new(Program::Prometheus.path().await.unwrap());
    command.arg("--config.file").arg(scratch.write("prometheus.yml", config.to_string()).unwrap());
    command.arg("--storage.tsdb.path").arg(scratch.path("data")).args(flags).env("NO_PROXY", "*");
    Process::spawn(&command, scratch.path("log")).unwrap()
}
