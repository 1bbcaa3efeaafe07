//! Each role under the explorer. `FAIRLEAD_EXPLORE=all` tries every fault point.

mod agent;
mod notifiers;
mod rollouts;
mod workloads;

use std::sync::Mutex;

use fairlead_testkit::{
    ControlPlane,
    explore::{Explorer, Trial},
};
use serde_json::{Value, json};

use crate::support::*;

/// How many faults each scenario tries by default. There are few, because a trial of the fleet takes 10 to 20 s.
const SAMPLE: usize = 2;

/// A control plane that no other operator is using. Dropping it returns it to the pool, unless the test has failed.
struct PooledPlane(&'static ControlPlane);

static IDLE: Mutex<Vec<&'static ControlPlane>> = Mutex::new(Vec::new());

impl PooledPlane {
    async fn acquire() -> Self {
        if let Some(idle) = IDLE.lock().unwrap().pop() {
            return Self(idle);
        }
        let plane = ControlPlane::builder().crds(crds()).flux_crds().start().await.unwrap();
        plane.apply("", "{apiVersion: v1, kind: Namespace, metadata: {name: projectsveltos}}").await.unwrap();
        Self(Box::leak(Box::new(plane)))
    }
}

impl Drop for PooledPlane {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            IDLE.lock().unwrap().push(self.0);
        }
    }
}

/// One control plane of a trial, with the trial's namespace in it.
struct TrialCluster<'a> {
    trial: &'a Trial,
    ns: TestNamespace<'static>,
}

impl<'a> TrialCluster<'a> {
    async fn new(trial: &'a Trial, plane: &'static ControlPlane) -> Self {
        Self { trial, ns: TestNamespace::named(plane, trial.namespace(plane).await) }
    }

    /// Records a kind in every namespace, since no other test uses the control plane.
    async fn record(&self, track: &str, kind: &str, effect: fn(&Value) -> Value) {
        self.trial.record(track, self.ns.plane, resource(kind), None, effect).await;
    }

    async fn play(&self, arguments: &[&str], actions: impl Future<Output = ()>) {
        let proxy = self.trial.front(self.ns.plane).await;
        self.trial.play(async || Operator::spawn(proxy.kubeconfig(), arguments), actions).await;
    }
}

/// The effect function for a kind that counts only in the end state.
fn no_effect(_: &Value) -> Value {
    Value::Null
}

async fn explore(name: &str, scenario: impl AsyncFn(&TrialCluster<'_>)) {
    let plane = PooledPlane::acquire().await;
    let findings = Explorer::sample(SAMPLE)
        .explore(async |trial| scenario(&TrialCluster::new(trial, plane.0).await).await)
        .await;
    println!("{name}: {findings}");
    assert!(findings.tried > 0 && findings.divergences.is_empty());
}
