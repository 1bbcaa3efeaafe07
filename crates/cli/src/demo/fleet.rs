//! The fleet demo: a good release passes two waves, and a bad one is caught in the first.

use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use fairlead_api::{
    fleet::{FleetRollout, FleetRun, Phase},
    sveltos::{Object, SveltosClusterSpec, default_kubeconfig_name},
};
use fairlead_evaluate::sandbox::Limits;
use fairlead_oncall::report::{self, Severity};
use fairlead_testkit::{ControlPlane, SimulatedNode, programs::Program};
use k8s_openapi::api::apps::v1::Deployment;
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::task::JoinSet;

use super::{APP, BAD_RELEASE, NAMESPACE, TIMEOUT, manager, pod_behaviour, printer::print_line};
use crate::{
    layout::{self, Detail, Line},
    notify::LOCAL_DASHBOARD,
    screen::Screen,
};

/// Each member's name and replica count. A Classifier finds the canary by that count.
const MEMBERS: [(&str, u8); 3] = [("lisbon", 1), ("frankfurt", 2), ("virginia", 2)];
const GOOD_RELEASE: &str = "1.1.0";
const POLL_INTERVAL: Duration = Duration::from_millis(100);

struct Demo {
    hub: ControlPlane,
    members: [ControlPlane; 3],
    started: Instant,
}

pub(super) async fn run(keep: bool) -> anyhow::Result<()> {
    print_line("Starting a hub and three members on loopback, each with its own etcd and kube-apiserver.");
    let member = || ControlPlane::builder().controller_manager().start();
    let (hub, a, b, c) = tokio::try_join!(
        ControlPlane::builder().crds(fairlead_api::crds()).start(),
        member(),
        member(),
        member()
    )?;
    let demo = Demo { hub, members: [a, b, c], started: Instant::now() };
    print_line(
        "\nThe control planes, the Deployments and Fairlead are real. The demo plays the nodes itself: it marks",
    );
    print_line(
        "Pods as running, finished or crash-looping, and no container runs. All that follows is read back from",
    );
    print_line("the API servers.");

    let mut managers = JoinSet::new();
    demo.hub.apply(NAMESPACE, include_str!("hub.yaml")).await?;
    for ((name, replicas), plane) in MEMBERS.into_iter().zip(&demo.members) {
        plane
            .apply(NAMESPACE, &include_str!("member.yaml").replace("REPLICAS", &replicas.to_string()))
            .await?;
        let node = SimulatedNode::new(pod_behaviour).register(plane).await?;
        managers.spawn(manager(plane, vec![node]).await?.run_until(std::future::pending()));
        demo.register(name, plane).await?;
    }
    let settings = fairlead_fleet::Settings::new("fairlead".into(), "demo".into());
    let operator = fairlead_fleet::install(
        manager(&demo.hub, Vec::new()).await?,
        settings,
        crate::scripts::sandbox(Limits::default())?,
    );
    let operator = fairlead_notify::install(
        operator,
        fairlead_notify::Settings { dashboard_url: LOCAL_DASHBOARD.parse()? },
    );
    managers.spawn(operator.run_until(std::future::pending()));
    let outcome = demo.run_steps().await;

    if keep {
        let kubectl = Program::Kubectl.path().await?;
        print_line("\nThe clusters and the operator stay up until Ctrl-C. In another terminal:");
        print_line(&format!("  export KUBECONFIG={}", demo.hub.kubeconfig().display()));
        print_line(&format!(
            "  {} -n {NAMESPACE} get fleetrollouts,fleetruns,sveltosclusters",
            kubectl.display()
        ));
        print_line("  fairlead dashboard");
        let patch = r#"'{"spec":{"release":{"version":"1.3.0"}}}'"#;
        print_line(&format!(
            "  {} -n {NAMESPACE} patch fleetrollout {APP} --type merge -p {patch}",
            kubectl.display()
        ));
        for ((name, _), plane) in MEMBERS.iter().zip(&demo.members) {
            print_line(&format!("The kubeconfig of {name} is {}", plane.kubeconfig().display()));
        }
        tokio::signal::ctrl_c().await?;
    }
    managers.shutdown().await;
    outcome
}

impl Demo {
    async fn register(&self, name: &str, plane: &ControlPlane) -> anyhow::Result<()> {
        let secret = default_kubeconfig_name(name);
        let kubeconfig = std::fs::read_to_string(plane.kubeconfig())?;
        for object in [
            json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": secret }, "stringData": { "kubeconfig": kubeconfig } }),
            json!({ "apiVersion": "lib.projectsveltos.io/v1beta1", "kind": "SveltosCluster", "metadata": { "name": name }, "spec": {} }),
        ] {
            self.hub.apply(NAMESPACE, &object.to_string()).await?;
        }
        Ok(())
    }

    async fn run_steps(&self) -> anyhow::Result<()> {
        print_line(
            "\n1. Classifiers label each member by what it runs. The one with a single replica is the canary.\n",
        );
        let clusters = Api::<Object<SveltosClusterSpec>>::namespaced(self.hub.client()?, NAMESPACE);
        for (name, _) in MEMBERS {
            let labelled = async || {
                Ok(Some(clusters.get(name).await?).filter(|cluster| cluster.labels().contains_key("shop")))
            };
            let cluster = wait_for(&format!("the labels of {name}"), labelled).await?;
            let labels = Vec::from_iter(cluster.labels().iter().map(|(key, value)| format!("{key}={value}")));
            print_line(&format!("  {name:<10} {}", labels.join("  ")));
        }

        print_line(
            "\n2. A good release passes its smoke test and bakes in the canary, and then in production.\n",
        );
        self.release(GOOD_RELEASE, Phase::Succeeded).await?;
        let before = self.deployments().await?;

        print_line("\n3. A bad release crash-loops in the canary, and is undone.\n");
        self.release(BAD_RELEASE, Phase::RolledBack).await?;

        print_line("\nWhat each member runs now:\n");
        for (((name, replicas), (image, generation)), (_, earlier)) in
            MEMBERS.into_iter().zip(self.deployments().await?).zip(before)
        {
            let outcome_text = if generation == earlier { "never saw" } else { "was rolled back from" };
            print_line(&format!("  {name:<10} {image}  {outcome_text} {BAD_RELEASE}"));
            ensure!(image.ends_with(GOOD_RELEASE), "{name} should run {GOOD_RELEASE}");
            ensure!(
                (generation == earlier) == (replicas > 1),
                "only the canary should have had {BAD_RELEASE}"
            );
        }
        Ok(())
    }

    async fn release(&self, version: &str, expected: Phase) -> anyhow::Result<()> {
        self.hub.apply(NAMESPACE, &include_str!("release.yaml").replace("RELEASE", version)).await?;
        let client = self.hub.client()?;
        let mut screen = Screen::new(self.started);
        let rollouts = Api::<FleetRollout>::namespaced(client.clone(), NAMESPACE);
        let runs = Api::<FleetRun>::namespaced(client, NAMESPACE);
        let ended = async || {
            let Some(name) = rollouts.get(APP).await?.status.and_then(|status| status.run) else {
                return Ok(None);
            };
            let run = runs.get(&name).await?.status.filter(|run| run.version == version);
            if let Some(run) = &run {
                let mut lines =
                    vec![Line::new(0, Severity::from(run.phase), format!("{version} {}", run.phase))];
                lines.extend(layout::stages(&report::fleet::stages(run), Detail::Summary));
                screen.show(&lines)?;
            }
            Ok(run.filter(|run| run.phase.is_over()))
        };
        let run = wait_for(&format!("the run of {version} to end"), ended).await?;
        ensure!(
            run.phase == expected,
            "the run of {version} ended as {}, not {expected}: {}",
            run.phase,
            run.message
        );
        Ok(())
    }

    /// Each member's image, and the generation of its Deployment.
    async fn deployments(&self) -> anyhow::Result<Vec<(String, Option<i64>)>> {
        let mut found = Vec::new();
        for plane in &self.members {
            let deployment = Api::<Deployment>::namespaced(plane.client()?, NAMESPACE).get(APP).await?;
            let image = deployment
                .spec
                .and_then(|spec| spec.template.spec?.containers.pop()?.image)
                .context("no image")?;
            found.push((image, deployment.metadata.generation));
        }
        Ok(found)
    }
}

async fn wait_for<T>(
    what: &str,
    mut poll: impl AsyncFnMut() -> anyhow::Result<Option<T>>,
) -> anyhow::Result<T> {
    let deadline = Instant::now() + TIMEOUT;
    while Instant::now() < deadline {
        if let Some(found) = poll().await? {
            return Ok(found);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    bail!("waited {TIMEOUT:?} for {what}")
}
