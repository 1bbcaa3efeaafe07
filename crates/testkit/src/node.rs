use std::sync::Arc;

use fairlead_runtime::{Context, Controller, Failure, Next, View, conditions::whole_seconds};
use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Node, Pod},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions},
};
use serde_json::{Value, json};

const NODE: &str = "simulated";

/// What a Pod appears to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PodBehaviour {
    /// It runs and is ready.
    Run,
    /// Its containers end with this code. The Pod succeeds on 0 and fails otherwise.
    Exit(i32),
    /// Its containers wait in `CrashLoopBackOff`.
    CrashLoop,
    /// Its containers wait in `ImagePullBackOff`.
    ImagePullError,
    /// It stays `Pending`.
    Pend,
}

/// Stands in for the scheduler and the kubelet. **It runs no containers**: it binds every Pod to the Node
/// `simulated`, writes the status that you choose, and completes deletions.
///
/// ```no_run
/// # use fairlead_runtime::{Cluster, Manager, Timeouts};
/// # use fairlead_testkit::{ControlPlane, PodBehaviour, SimulatedNode};
/// # async fn test(plane: ControlPlane) -> Result<(), fairlead_testkit::Error> {
/// let cluster = Cluster::connect(plane.config()?, Timeouts::default()).await?;
/// let node = SimulatedNode::new(|_pod| PodBehaviour::Run).register(&plane).await?;
/// tokio::spawn(Manager::new(cluster).controller(node).run_until(std::future::pending()));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct SimulatedNode {
    behaviour: Arc<dyn Fn(&Pod) -> PodBehaviour + Send + Sync>,
}

impl std::fmt::Debug for SimulatedNode {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SimulatedNode").finish_non_exhaustive()
    }
}

impl SimulatedNode {
    /// `behaviour` is asked again whenever a Pod that has not ended changes.
    pub fn new(behaviour: impl Fn(&Pod) -> PodBehaviour + Send + Sync + 'static) -> Self {
        Self { behaviour: Arc::new(behaviour) }
    }

    /// Creates the Node, and returns the controller that plays it.
    ///
    /// # Errors
    ///
    /// If the Node cannot be written.
    pub async fn register(self, plane: &crate::ControlPlane) -> Result<Controller, crate::Error> {
        let labels = json!({ "kubernetes.io/hostname": NODE, "kubernetes.io/os": "linux" });
        let node =
            json!({ "apiVersion": "v1", "kind": "Node", "metadata": { "name": NODE, "labels": labels } });
        plane.apply("", &node.to_string()).await?;
        let ready =
            Patch::Merge(json!({ "status": { "conditions": [{ "type": "Ready", "status": "True" }] } }));
        Api::<Node>::all(plane.client()?).patch_status(NODE, &PatchParams::default(), &ready).await?;

        let controller = Controller::of("simulated-node", View::<Pod>::all()).workers(4);
        Ok(controller.reconcile(move |pod, context| self.clone().play(pod, context)))
    }

    async fn play(self, pod: Pod, context: Context) -> Result<Next, Failure> {
        let pods = Api::<Pod>::namespaced(context.cluster().client(), &pod.namespace().unwrap_or_default());
        let (name, phase) = (pod.name_any(), pod.status.as_ref().and_then(|status| status.phase.as_deref()));
        let ended = matches!(phase, Some("Succeeded" | "Failed"));
        let terminating = pod.metadata.deletion_timestamp.is_some();
        match pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()) {
            None if !terminating => {
                let binding = json!({ "apiVersion": "v1", "kind": "Binding", "metadata": { "name": name }, "target": { "name": NODE } });
                pods.create_subresource::<_, Value>("binding", &name, &PostParams::default(), &binding)
                    .await?;
            }
            Some(NODE) if !ended => {
                // A kubelet ends a Pod before it lets it go, and the Job controller waits for that.
                let behaviour = if terminating { PodBehaviour::Exit(137) } else { (self.behaviour)(&pod) };
                context.write_status(&pod, &status(&pod, behaviour, whole_seconds(Timestamp::now()))).await?;
            }
            Some(NODE) if pod.metadata.deletion_grace_period_seconds.is_some_and(|seconds| seconds > 0) => {
                let preconditions = Some(Preconditions { uid: pod.uid(), resource_version: None });
                pods.delete(
                    &name,
                    &DeleteParams { preconditions, ..DeleteParams::default().grace_period(0) },
                )
                .await?;
            }
            _ => {}
        }
        Ok(Next::on_change())
    }
}

fn status(pod: &Pod, behaviour: PodBehaviour, now: Timestamp) -> Value {
    let stored = pod.status.clone().unwrap_or_default();
    let started = stored.start_time.unwrap_or(Time(now));
    let waiting = |reason: &str| json!({ "waiting": { "reason": reason } });
    let (phase, state) = match behaviour {
        PodBehaviour::Run => ("Running", json!({ "running": { "startedAt": started } })),
        PodBehaviour::Exit(code) => {
            let (phase, reason) = if code == 0 { ("Succeeded", "Completed") } else { ("Failed", "Error") };
            let end =
                json!({ "exitCode": code, "reason": reason, "startedAt": started, "finishedAt": Time(now) });
            (phase, json!({ "terminated": end }))
        }
        PodBehaviour::CrashLoop => ("Running", waiting("CrashLoopBackOff")),
        PodBehaviour::ImagePullError => ("Pending", waiting("ImagePullBackOff")),
        PodBehaviour::Pend => ("Pending", waiting("ContainerCreating")),
    };
    let ready = behaviour == PodBehaviour::Run;
    let conditions =
        [("PodScheduled", true), ("Initialized", true), ("ContainersReady", ready), ("Ready", ready)];
    let conditions = conditions.map(|(type_, holds)| {
        let status = if holds { "True" } else { "False" };
        let same = stored.conditions.iter().flatten().find(|c| c.type_ == type_ && c.status == status);
        let since = same.and_then(|condition| condition.last_transition_time.clone()).unwrap_or(Time(now));
        json!({ "type": type_, "status": status, "lastTransitionTime": since })
    });
    let containers: Vec<_> = (pod.spec.iter().flat_map(|spec| &spec.containers))
        .map(|container| {
            json!({
                "name": container.name, "image": container.image, "imageID": "", "ready": ready, "state": state,
                "restartCount": i32::from(behaviour == PodBehaviour::CrashLoop),
            })
        })
        .collect();
    json!({
        "phase": phase, "startTime": started, "qosClass": stored.qos_class,
        "conditions": conditions, "containerStatuses": containers,
    })
}
