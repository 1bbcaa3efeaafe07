//! Applications of Argo CD's own controller, which runs on the hub and deploys to the member.

use std::{path::Path, process::Command};

use fairlead_testkit::{Process, Scratch, free_port, programs::Program};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::{
    app::*,
    helm::{shell, write_chart},
    recordings::record_deployer,
    support::*,
    testbed::*,
};

/// The directory with Argo CD's programs and definitions, as `docs/testing.md` lists them.
const ARGO_CD: &str = "FAIRLEAD_TEST_ARGO_CD";

async fn start(directory: &Path, testbed: &Testbed) -> (Vec<Process>, Scratch) {
    let scratch = Scratch::new().unwrap();
    let hub = &testbed.hub.plane;
    hub.apply("", &std::fs::read_to_string(directory.join("crds.yaml")).unwrap()).await.unwrap();
    let ns = TestNamespace::named(hub, "argocd".into());
    ns.create("Namespace/argocd", json!({})).await;
    let own = json!({ "labels": { "app.kubernetes.io/part-of": "argocd" } });
    ns.create("ConfigMap/argocd-cm", json!({ "metadata": own })).await;
    ns.create(
        "Secret/argocd-secret",
        json!({ "metadata": own, "stringData": { "server.secretkey": "test" } }),
    )
    .await;
    let member = testbed.member.plane.config().unwrap();
    let token = serde_json::to_value(&member.auth_info).unwrap()["token"].take();
    let config = json!({ "bearerToken": token, "tlsClientConfig": { "insecure": true } });
    let data =
        json!({ "name": "oslo", "server": member.cluster_url.to_string(), "config": config.to_string() });
    let labels = json!({ "labels": { "argocd.argoproj.io/secret-type": "cluster" } });
    ns.create("Secret/oslo", json!({ "metadata": labels, "stringData": data })).await;
    let project = json!({ "sourceRepos": ["*"], "destinations": [{ "server": "*", "namespace": "*" }] });
    let project = json!({ "apiVersion": "argoproj.io/v1alpha1", "kind": "AppProject", "metadata": { "name": "default" }, "spec": project });
    fairlead_testkit::eventually("the project", async || hub.apply("argocd", &project.to_string()).await)
        .await;

    let helm = Program::Helm.path().await.unwrap();
    let path = std::env::join_paths([directory, helm.parent().unwrap(), "/usr/bin".as_ref()]).unwrap();
    let redis = free_port().unwrap();
    let repo_server = free_port().unwrap();
    let repo_metrics = free_port().unwrap();
    let metrics = free_port().unwrap();
    let spawn = |name: &str, flags: String| {
        let mut command = Command::new(directory.join(name));
        command.args(flags.split(' ')).env("PATH", &path).env("KUBECONFIG", hub.kubeconfig());
        command
            .env("HOME", scratch.path(""))
            .env("TMPDIR", scratch.path(""))
            .env("ARGOCD_GPG_ENABLED", "false");
        Process::spawn(command.current_dir(scratch.path("")), scratch.path(&format!("{name}.log"))).unwrap()
    };
    let cache = format!("--redis=127.0.0.1:{redis}");
    let mut processes = vec![spawn("redis-server", format!("--bind 127.0.0.1 --port {redis}"))];
    let flags = format!(
        "{cache} --address=127.0.0.1 --port={repo_server} --metrics-port={repo_metrics} --disable-tls --client-ca-path="
    );
    let mut server = spawn("argocd-repo-server", flags);
    server
        .wait_until(async || tokio::net::TcpStream::connect(("127.0.0.1", repo_server)).await.is_ok())
        .await
        .unwrap();
    let flags = format!(
        "{cache} --namespace=argocd --repo-server=127.0.0.1:{repo_server} --repo-server-plaintext --metrics-port={metrics}"
    );
    processes.extend([server, spawn("argocd-application-controller", flags)]);
    (processes, scratch)
}

/// A test's application, with the Git repository and the Argo CD Application that deploy it.
struct ArgoApp {
    app: App<'static>,
    argocd: TestNamespace<'static>,
    /// Such as `Application/NAMESPACE-oslo`.
    application: String,
    repository: Scratch,
}

impl ArgoApp {
    /// The Git tags 1, 2 and 3 have a chart and a Kustomization of that image. The image 3 crashes.
    async fn new() -> Option<Self> {
        static ARGO: OnceCell<(Vec<Process>, Scratch)> = OnceCell::const_new();
        let directory = programs_in(ARGO_CD, "Argo CD")?;
        let testbed = testbed().await?;
        ARGO.get_or_init(async || start(&directory, testbed).await).await;
        let app = App::new(testbed).await;
        app.push("2", SERVE).await;
        app.push("3", "exit 1").await;
        let repository = Scratch::new().unwrap();
        std::fs::create_dir(repository.path("plain")).unwrap();
        repository.write("plain/kustomization.yaml", "resources: [orders.json]").unwrap();
        for tag in ["1", "2", "3"] {
            write_chart(&app, &repository, "1.0.0", tag);
            repository
                .write(
                    "plain/orders.json",
                    app.manifest("Deployment/orders", tag, with_readiness()).to_string(),
                )
                .unwrap();
            // Argo CD runs it once the Deployment is healthy, so the sync lasts until then.
            let hook = json!({ "name": "done", "annotations": { "argocd.argoproj.io/hook": "PostSync" } });
            let hook = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": hook });
            repository.write("chart/templates/hook.yaml", hook.to_string()).unwrap();
            let commit = "git -c user.name=test -c user.email=test@example.com commit -qm change";
            shell(&app, &repository, &format!("git init -q; git add chart plain; {commit}; git tag {tag}"))
                .await;
        }
        let argocd = TestNamespace::named(&testbed.hub.plane, "argocd".into());
        let application = format!("Application/{}-oslo", app.hub.name);
        Some(Self { app, argocd, application, repository })
    }

    /// Creates the Application, and waits until the tag 1 runs.
    async fn deploy(&self, path: &str, is_automated: bool) {
        let url = format!("file://{}", self.repository.path("").display());
        let spec = json!({
            "project": "default",
            "source": { "repoURL": url, "path": path, "targetRevision": "1" },
            "destination": { "name": "oslo", "namespace": self.app.member.name },
            "syncPolicy": { "automated": { "enabled": is_automated } },
        });
        self.argocd.create(&self.application, json!({ "spec": spec, "operation": { "sync": {} } })).await;
        self.app.wait_until_runs_only("1").await;
        let status = json!({ "sync": { "status": "Synced" }, "operationState": { "phase": "Succeeded" } });
        self.argocd.wait_for(&self.application, "/status", status).await;
    }

    /// Starts the documented FleetRollout with `field` in place of its `parameter`, and applies the Role that it asks for.
    async fn release(&self, version: &str, field: Value) {
        let mut spec = self.app.documented_spec("by-argo-cd");
        let target = spec["target"].as_object_mut().unwrap();
        target.insert("name".into(), format!("{}-$(CLUSTER)", self.app.hub.name).into());
        target.remove("parameter");
        target.extend(field.as_object().unwrap().clone());
        spec["gracePeriod"] = "10s".into();
        self.app.create_rollout(version, spec).await;
        let status = self.app.wait_for_message("on the hub, system:serviceaccount:").await;
        let role = status["message"].as_str().unwrap().split_once(":\n").unwrap().1;
        self.argocd.plane.apply("argocd", role).await.unwrap();
    }

    async fn assert_goes_forward_and_back(&self, field: Value) {
        let before = self.argocd.get(&self.application).await["spec"].take();
        self.release("2", field).await;
        self.app.wait_until_verified().await;
        self.app.hub.assert_cli("pin web 3", 0, &[]).await;
        self.app.wait_for_end("RolledBack", "Deployment orders: container app").await;
        self.app.assert_runs_only("2").await;
        self.app.wait_for_new_run_after(self.app.hub.assert_cli("rollback web", 0, &[])).await;
        self.app.wait_for_rollback("asked for it").await;
        assert_eq!(self.argocd.get(&self.application).await["spec"], before);
    }
}

#[tokio::test]
async fn a_parameter_goes_forward_and_back_while_the_sync_waits_for_the_crashing_pods() {
    let Some(argo) = ArgoApp::new().await else { return };
    argo.deploy("chart", true).await;
    argo.assert_goes_forward_and_back(json!({ "parameter": "image.tag" })).await;
}

#[tokio::test]
async fn a_git_tag_goes_forward_and_back_without_automated_sync() {
    let Some(argo) = ArgoApp::new().await else { return };
    argo.deploy("chart", false).await;
    argo.assert_goes_forward_and_back(json!({})).await;
}

#[tokio::test]
async fn a_kustomize_image_goes_forward_and_back() {
    let Some(argo) = ArgoApp::new().await else { return };
    argo.deploy("plain", true).await;
    argo.assert_goes_forward_and_back(json!({ "image": argo.app.image("").trim_end_matches(':') })).await;
}

#[tokio::test]
async fn an_unused_value_is_not_verified_and_a_sync_that_fails_is_a_failure_each_time() {
    let Some(argo) = ArgoApp::new().await else { return };
    argo.deploy("chart", false).await;
    argo.release("2", json!({ "value": "image.tga" })).await;
    argo.app.wait_for_message("nothing uses the value image.tga of Application").await;
    let edit = json!({ "release": { "version": "invalid" }, "target": { "value": "image.tag" } });
    argo.app.hub.patch(ROLLOUT, json!({ "spec": edit })).await;
    argo.app.wait_for_rollback("minReadySeconds").await;
    argo.app.hub.assert_cli("retry web", 0, &[]).await;
    argo.app.wait_for_rollback("minReadySeconds").await;
}

#[tokio::test]
async fn argo_cd_reports_as_it_was_recorded() {
    let Some(argo) = ArgoApp::new().await else { return };
    argo.deploy("chart", true).await;
    let edit = |tag| {
        let source = json!({ "helm": { "valuesObject": { "image": { "tag": tag } } } });
        json!({ "spec": { "source": source, "syncPolicy": { "retry": { "limit": 0 } } } })
    };
    let has_ended = |application: &Value| {
        let status = &application["status"];
        let source = &application["spec"]["source"];
        let has_failed = status["operationState"]["syncResult"]["source"] == *source
            && status["operationState"]["phase"] == "Failed";
        let is_well = status["sync"]["status"] == "Synced" && status["health"]["status"] == "Healthy";
        let is_idle = application["operation"].is_null()
            && status["reconciledAt"].as_str() >= status["operationState"]["finishedAt"].as_str();
        status["sync"]["comparedTo"]["source"] == *source && is_idle && (is_well || has_failed)
    };
    let edits = ["2", "invalid", "2"].map(edit);
    record_deployer(&argo.app, "argo-application", &argo.argocd, &argo.application, &edits, has_ended).await;
}
