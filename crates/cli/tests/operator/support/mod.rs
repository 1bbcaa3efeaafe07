mod browser;
mod chart;
mod receiver;
mod registry;
mod space;
mod workloads;

use std::{
    collections::BTreeMap,
    io::Write,
    path::{Path, PathBuf},
    process::Command,
};

use fairlead_testkit::{ControlPlane, Fault, Process, Proxy, Scratch, eventually, programs::Program};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use tokio::sync::{Mutex, MutexGuard, OnceCell};

pub use self::{
    browser::Browser, chart::*, receiver::*, registry::Registry, space::*, workloads::pod_template,
};

pub const ACCOUNT: &str = "system:serviceaccount:fairlead:fairlead";

pub fn fairlead(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fairlead"));
    command.args(arguments).env("NO_PROXY", "*");
    for variable in ["KUBECONFIG", "KUBERNETES_SERVICE_HOST", "HTTPS_PROXY", "https_proxy", "NAMESPACE"] {
        command.env_remove(variable);
    }
    command
}

/// Runs to its end, and returns the exit code with everything printed.
pub fn finish(command: &mut Command) -> (i32, String) {
    let output = command.output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

/// A running `fairlead`. Dropping it is a crash.
pub struct Operator {
    pub process: Process,
    _scratch: Scratch,
}

impl Operator {
    pub fn spawn(kubeconfig: &Path, arguments: &[&str]) -> Self {
        Self::of(&mut fairlead(arguments), kubeconfig)
    }

    pub fn of(command: &mut Command, kubeconfig: &Path) -> Self {
        let scratch = Scratch::new().unwrap();
        let process = Process::spawn(command.env("KUBECONFIG", kubeconfig), scratch.path("log")).unwrap();
        Self { process, _scratch: scratch }
    }

    pub fn run(kubeconfig: &Path) -> Self {
        Self::spawn(kubeconfig, &["run", "--roles=rollouts", "--log-level=trace"])
    }

    /// The most memory that it has held.
    pub fn peak_kib(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim_end_matches("kB").trim().parse().unwrap()
    }

    /// Waits for a line of its log that contains `text`, and returns it.
    pub async fn logs(&self, text: &str) -> String {
        let line = |log: String| log.lines().find(|line| line.contains(text)).map(str::to_owned).ok_or(log);
        eventually(text, async || line(self.process.log())).await
    }
}

pub async fn address(operator: &Operator, what: &str) -> String {
    let line: serde_json::Value =
        serde_json::from_str(&operator.logs(&format!("serving {what}")).await).unwrap();
    line["address"].as_str().unwrap().to_owned()
}

pub async fn scrape(operator: &Operator) -> String {
    let url = format!("http://{}/metrics", address(operator, "metrics").await);
    http_client().get(url).send().await.unwrap().text().await.unwrap()
}

/// The value of the first series that contains `text`, or 0.
pub async fn metric(operator: &Operator, text: &str) -> u64 {
    let scrape = scrape(operator).await;
    let series = scrape.lines().find(|line| !line.starts_with('#') && line.contains(text));
    series.map_or(0, |line| line.rsplit(' ').next().unwrap().parse().unwrap())
}

pub async fn metric_reaches(operator: &Operator, text: &str, least: u64) {
    eventually(text, async || {
        Some(metric(operator, text).await).filter(|value| *value < least).map_or(Ok(()), Err)
    })
    .await;
}

/// Expires the watch whose path ends so, and waits until it has listed and is watching again.
pub async fn relist(proxy: &Proxy, path: &'static str) {
    let is_it = move |request: &fairlead_testkit::Request| request.is_watch() && request.path.ends_with(path);
    let watches = || proxy.requests().iter().filter(|request| is_it(request)).count();
    let before = watches();
    let mut fault = Some(Fault::Expire);
    proxy.intercept(move |request| fault.take_if(|_| is_it(request)));
    proxy.cut_watches();
    eventually("the relist", async || (watches() >= before + 2).then_some(()).ok_or(())).await;
}

/// A program from Debian. `None`, after saying so, if this machine cannot have it.
pub async fn debian(program: Program) -> Option<PathBuf> {
    fairlead_runtime::install_crypto_provider();
    match program.path().await {
        Ok(path) => Some(path),
        Err(error) => skip(error),
    }
}

/// Says that this machine cannot run the test. In CI that is a failure.
pub fn skip<T>(why: impl std::fmt::Display) -> Option<T> {
    assert!(std::env::var_os("CI").is_none(), "{why}");
    // Past the harness's capture, which shows nothing of a test that passes.
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    let _ = writeln!(std::io::stderr(), "SKIPPED {test}: {why}");
    None
}

pub fn http_client() -> reqwest::Client {
    fairlead_runtime::install_crypto_provider();
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

/// Ours, except where the directory `FAIRLEAD_TEST_CRDS` has another release's or another project's.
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
    grant(&plane, "rollouts", "--set=rbac.readable=null").await;
    plane
}

/// The control plane that most tests share. Its operator has only the documented rights.
pub async fn shared() -> &'static (ControlPlane, Operator) {
    static SHARED: OnceCell<(ControlPlane, Operator)> = OnceCell::const_new();
    let start = async || {
        let plane = start_plane().await;
        grant(&plane, "rollouts,notify", "").await;
        let arguments = ["run", "--roles=rollouts,notify", "--log-level=trace"];
        let operator = Operator::spawn(&plane.kubeconfig_as(ACCOUNT).unwrap(), &arguments);
        (plane, operator)
    };
    SHARED.get_or_init(start).await
}

/// Tests that take turns start together, and one that waits for its turn holds a thread of the harness.
const TURNS_AT_ONCE: usize = 3;

/// A turn on a control plane with no operator, for a test that starts, disturbs and kills its own.
pub struct Turn {
    pub space: Space<'static>,
    pub proxy: Proxy,
    _turn: MutexGuard<'static, ()>,
}

impl Turn {
    pub async fn take() -> Self {
        static PLANES: [OnceCell<ControlPlane>; TURNS_AT_ONCE] =
            [const { OnceCell::const_new() }; TURNS_AT_ONCE];
        static TURNS: [Mutex<()>; TURNS_AT_ONCE] = [const { Mutex::const_new(()) }; TURNS_AT_ONCE];
        // The first free one is taken, so a control plane starts only when those before it are in use.
        let locks = TURNS.iter().map(|turn| Box::pin(turn.lock()));
        let (turn, index, _) = futures::future::select_all(locks).await;
        let plane = PLANES[index].get_or_init(start_plane).await;
        Self { space: Space::on(plane).await, proxy: Proxy::start(plane).await.unwrap(), _turn: turn }
    }

    pub fn operator(&self) -> Operator {
        Operator::run(self.proxy.kubeconfig())
    }
}

/// The spec of the FleetRollout with this name on a page of the docs.
pub fn documented(page: &str, name: &str) -> serde_json::Value {
    let examples = page.split("```yaml\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let mut objects = examples.map(|text| serde_saphyr::from_str::<serde_json::Value>(text).unwrap());
    objects.find(|object| object["metadata"]["name"] == name).unwrap()["spec"].take()
}

pub async fn prometheus(scratch: &Scratch, config: &serde_json::Value, flags: &[&str]) -> Process {
    let mut command = Command::new(Program::Prometheus.path().await.unwrap());
    command.arg("--config.file").arg(scratch.write("prometheus.yml", config.to_string()).unwrap());
    command.arg("--storage.tsdb.path").arg(scratch.path("data")).args(flags).env("NO_PROXY", "*");
    Process::spawn(&command, scratch.path("log")).unwrap()
}
