//! Prints a line whenever an object's state changes, from watches on a connection of its own.

use std::{
    collections::HashMap,
    io::Write,
    sync::{Arc, Mutex, PoisonError},
    time::Instant,
};

use fairlead_api::kuberik::{BakeStatus, HealthCheck, PendingDeployment, Rollout, RolloutGate};
use fairlead_runtime::{Cached, Controller, Key, Next, View, conditions::find};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::Value;

use super::{NAMESPACE, flux};

#[derive(Clone)]
pub(super) struct ChangePrinter {
    started: Instant,
    /// The last line about each object.
    printed: Arc<Mutex<HashMap<(&'static str, Key), String>>>,
}

/// Prints a line. A closed pipe is not an error.
pub(super) fn print_line(line: &str) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

impl ChangePrinter {
    pub(super) fn new() -> Self {
        Self { started: Instant::now(), printed: Arc::default() }
    }

    pub(super) fn controllers(&self) -> Vec<Controller> {
        let latest = |policy: Value| {
            Some(format!("the latest tag is {}", policy["status"]["latestRef"]["tag"].as_str()?))
        };
        let variable = |object: Value| {
            Some(format!("VERSION = {}", object["spec"]["postBuild"]["substitute"]["VERSION"].as_str()?))
        };
        let gate = |gate: RolloutGate| Some(if gate.spec.passing { "open" } else { "closed" }.to_owned());
        vec![
            self.controller("ImagePolicy", View::of(flux::image_policies()), latest),
            self.controller("RolloutGate", View::all(), gate),
            self.controller("Rollout", View::all(), |rollout| progress(&rollout)),
            self.controller("Kustomization", View::of(flux::kustomizations()), variable),
            self.controller("Pod", View::all(), pod),
            self.controller("HealthCheck", View::all(), check),
        ]
    }

    fn controller<V: Cached>(
        &self,
        kind: &'static str,
        view: View<V>,
        describe: fn(V) -> Option<String>,
    ) -> Controller {
        let printer = self.clone();
        Controller::of(kind, view.in_namespace(NAMESPACE)).reconcile(move |object, context| {
            if let Some(line) = describe(object) {
                printer.print_change(kind, context.key(), line);
            }
            async { Ok(Next::on_change()) }
        })
    }

    fn print_change(&self, kind: &'static str, key: &Key, line: String) {
        let mut printed = self.printed.lock().unwrap_or_else(PoisonError::into_inner);
        if printed.insert((kind, key.clone()), line.clone()).as_ref() != Some(&line) {
            print_line(&format!("  {:5.1}s  {kind:<14} {line}", self.started.elapsed().as_secs_f64()));
        }
    }

    /// Whether this Rollout's current state has been printed.
    pub(super) fn has_printed(&self, rollout: &Rollout) -> bool {
        let printed = self.printed.lock().unwrap_or_else(PoisonError::into_inner);
        let line = progress(rollout);
        printed.iter().any(|((kind, _), printed)| *kind == "Rollout" && Some(printed) == line.as_ref())
    }
}

fn progress(rollout: &Rollout) -> Option<String> {
    let status = rollout.status.as_ref().filter(|_| PendingDeployment::from_rollout(rollout).is_none())?;
    let current = status.history.first()?;
    let tag = &current.version.tag;
    let failed = current.bake_status == Some(BakeStatus::Failed);
    let closed = status.gates.iter().find(|gate| gate.passing == Some(false));
    let reason = current.bake_status_message.as_deref().unwrap_or_default();
    Some(match (status.release_candidates.first(), closed, current.bake_status.as_ref()?) {
        (Some(next), Some(gate), _) => format!("{} waits at the gate {:?}", next.tag, gate.name),
        (Some(next), None, _) if failed => {
            format!("{} is held back, because {tag} failed its bake", next.tag)
        }
        (Some(next), None, _) if !current.is_baking() => {
            format!("{} is next: {}", next.tag, find(&status.conditions, "GatesPassing")?.message)
        }
        (_, _, BakeStatus::Deploying) => format!("{tag} is deployed, and waits for its checks"),
        (_, _, BakeStatus::InProgress) => format!("{tag} is baking for {}", rollout.spec.bake_time.as_ref()?),
        (_, _, BakeStatus::Succeeded) => format!("{tag} passed its bake"),
        (_, _, BakeStatus::Failed) => format!("{tag} failed its bake: {reason}"),
        (_, _, other) => format!("{tag} is {other}"),
    })
}

fn pod(pod: Pod) -> Option<String> {
    let container = pod.status.as_ref()?.container_statuses.as_ref()?.first()?;
    let waiting = container.state.as_ref()?.waiting.as_ref().and_then(|waiting| waiting.reason.as_deref());
    let state = waiting.or(container.ready.then_some("Running"))?;
    Some(format!("{} ({}) is {state}", pod.name_any(), container.image.rsplit(':').next()?))
}

fn check(check: HealthCheck) -> Option<String> {
    let status = check.status?;
    // A rolling update changes the message many times, so it is printed only for a failure.
    match status.status? {
        health @ fairlead_api::kuberik::Health::Unhealthy => Some(format!("{health}: {}", status.message?)),
        health => Some(health.to_string()),
    }
}
