//! The single-cluster demo: a gate, a good bake, a failed bake, and the hold that follows.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use fairlead_api::kuberik::{BakeStatus, Rollout, RolloutGate, RolloutStatus};

use fairlead_testkit::{ControlPlane, SimulatedNode, programs::Program};
use k8s_openapi::api::apps::v1::Deployment;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::json;
use tokio::{task::JoinSet, time::Instant};

use super::{
    APP, BAD_RELEASE, NAMESPACE, TIMEOUT, flux, manager, pod_behaviour,
    printer::{ChangePrinter, print_line},
};

pub(super) async fn run(keep: bool) -> anyhow::Result<()> {
    print_line("Starting etcd, kube-apiserver and kube-controller-manager on loopback.");
    let plane =
        ControlPlane::builder().crds(fairlead_api::crds()).flux_crds().controller_manager().start().await?;
    plane.apply(NAMESPACE, include_str!("shop.yaml")).await?;
    print_line("\nThe control plane and Fairlead are real. The demo plays two parts itself:");
    print_line("  Flux      it announces tags, and applies the Deployment of a Kustomization");
    print_line("  the node  it marks Pods as running or crash-looping; no container runs");
    print_line("Every line with a time is read back from the API server.");

    let printer = ChangePrinter::new();
    let stand_ins =
        vec![flux::kustomize_controller(), SimulatedNode::new(pod_behaviour).register(&plane).await?];
    let mut managers = JoinSet::new();
    let demo = Demo { client: plane.client()?, printer: printer.clone() };
    print_line("\n1. The first release deploys at once, and bakes.");
    for controllers in [printer.controllers(), stand_ins, fairlead_rollout::controllers()] {
        managers.spawn(manager(&plane, controllers).await?.run_until(std::future::pending()));
    }
    let outcome = demo.run_steps().await;

    if keep {
        let kubectl = Program::Kubectl.path().await?;
        print_line("\nThe cluster and the operator stay up until Ctrl-C. In another terminal:");
        print_line(&format!("  export KUBECONFIG={}", plane.kubeconfig().display()));
        print_line(&format!("  {} -n {NAMESPACE} describe rollout {APP}", kubectl.display()));
        print_line("To go back to the last good release:");
        let pin = r#"'{"spec":{"wantedVersion":"1.1.0"}}'"#;
        print_line(&format!(
            "  {} -n {NAMESPACE} patch rollout {APP} --type merge -p {pin}",
            kubectl.display()
        ));
        tokio::signal::ctrl_c().await?;
    }
    managers.shutdown().await;
    outcome
}

struct Demo {
    client: kube::Client,
    printer: ChangePrinter,
}

impl Demo {
    async fn run_steps(&self) -> anyhow::Result<()> {
        flux::publish(self.client.clone(), "1.0.0").await?;
        self.bake_ends("1.0.0", BakeStatus::Succeeded).await?;

        print_line("\n2. A good release waits at a closed gate, then deploys and bakes.");
        self.set_gate(false).await?;
        self.wait_for("the gate to close", |status| {
            status.gates.iter().any(|gate| gate.passing == Some(false))
        })
        .await?;
        self.publish_and_expect_hold("1.1.0", "1.0.0").await?;
        self.set_gate(true).await?;
        self.bake_ends("1.1.0", BakeStatus::Succeeded).await?;

        print_line("\n3. A bad release crash-loops, and fails its bake.");
        flux::publish(self.client.clone(), BAD_RELEASE).await?;
        self.bake_ends(BAD_RELEASE, BakeStatus::Failed).await?;

        print_line("\n4. The failure holds back the next release until a person decides.");
        let status = self.publish_and_expect_hold("1.3.0", BAD_RELEASE).await?;

        print_line("\nThe Rollout's history:");
        for entry in status.history.iter().rev() {
            let bake = entry.bake_status.as_ref().map(ToString::to_string).unwrap_or_default();
            print_line(&format!(
                "  {}  {bake:<10} {}",
                entry.version.tag,
                entry.bake_status_message.as_deref().unwrap_or_default()
            ));
        }
        Ok(())
    }

    async fn set_gate(&self, passing: bool) -> kube::Result<()> {
        let patch = Patch::Merge(json!({ "spec": { "passing": passing } }));
        let gates = Api::<RolloutGate>::namespaced(self.client.clone(), NAMESPACE);
        gates.patch("approval", &PatchParams::default(), &patch).await.map(drop)
    }

    async fn bake_ends(&self, tag: &str, expected: BakeStatus) -> anyhow::Result<()> {
        let ended = |status: &RolloutStatus| {
            status.history.first().is_some_and(|e| e.version.tag == tag && !e.is_baking())
        };
        let status = self.wait_for(&format!("the bake of {tag} to end"), ended).await?;
        let outcome = status.history.into_iter().next().and_then(|entry| entry.bake_status);
        ensure!(
            outcome.as_ref() == Some(&expected),
            "the bake of {tag} ended as {outcome:?}, not {expected}"
        );
        Ok(())
    }

    async fn publish_and_expect_hold(&self, tag: &str, running: &str) -> anyhow::Result<RolloutStatus> {
        flux::publish(self.client.clone(), tag).await?;
        let waiting =
            |status: &RolloutStatus| status.release_candidates.iter().any(|release| release.tag == tag);
        self.wait_for(&format!("{tag} to be seen"), waiting).await?;
        // Long enough for a reader to see it wait, and for a broken hold to show.
        tokio::time::sleep(Duration::from_secs(2)).await;

        let deployment = Api::<Deployment>::namespaced(self.client.clone(), NAMESPACE).get(APP).await?;
        let image = deployment
            .spec
            .and_then(|spec| spec.template.spec?.containers.pop()?.image)
            .context("no image")?;
        ensure!(image.ends_with(running), "{tag} should have been held, but the Deployment runs {image}");
        self.wait_for(&format!("{tag} to be waiting still"), waiting).await
    }

    /// Waits until the Rollout's status satisfies `holds`, and that status has been printed.
    async fn wait_for(
        &self,
        what: &str,
        holds: impl Fn(&RolloutStatus) -> bool,
    ) -> anyhow::Result<RolloutStatus> {
        let rollouts = Api::<Rollout>::namespaced(self.client.clone(), NAMESPACE);
        let deadline = Instant::now() + TIMEOUT;
        loop {
            let rollout = rollouts.get(APP).await?;
            match rollout.status.clone() {
                Some(status) if holds(&status) && self.printer.has_printed(&rollout) => return Ok(status),
                status if Instant::now() > deadline => {
                    bail!("waited {TIMEOUT:?} for {what}; the status is {:#}", json!(status))
                }
                _ => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    }
}
