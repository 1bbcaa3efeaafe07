mod status;

use std::sync::Arc;

use fairlead_runtime::{Context, Controller, Failure, Next, View};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions},
};
use serde_json::{Value, json};

const NODE: &str = "simulated";

/// The status that a [`SimulatedNode`] reports for a Pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PodBehaviour {
    /// It runs and is ready.
    Run,
    /// Its containers end with this code. The Pod succeeds on 0 and fails otherwise.
    Exit(i32),
    /// Its containers exit with code 1 at once, and are restarted after 1, 10, 20, 40 s and so on. In between they
    /// are `terminated`, and then wait in `CrashLoopBackOff`.
    CrashLoop,
    /// Like `CrashLoop`, but the containers run and are ready for a while before each exit.
    CrashAfter {
        /// How long they run.
        seconds: u32,
    },
    /// Its containers wait in `ErrImagePull`, and after 10 s in `ImagePullBackOff`.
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
    /// `behaviour` is called again whenever a Pod that has not ended changes.
    pub fn new(behaviour: impl Fn(&Pod) -> PodBehaviour + Send + Sync + 'static) -> Self {
        Self { behaviour: Arc::new(behaviour) }
    }

    /// Creates the Node, and returns the controller that simulates it.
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
        Ok(controller.reconcile(move |pod, context| self.clone().reconcile(pod, context)))
    }

    async fn reconcile(self, pod: Pod, context: Context) -> Result<Next, Failure> {
        let pods = Api::<Pod>::namespaced(context.cluster().client(), &pod.namespace().unwrap_or_default());
        let name = pod.name_any();
        let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
        let ended = matches!(phase, Some("Succeeded" | "Failed"));
        let terminating = pod.metadata.deletion_timestamp.is_some();
        match pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()) {
            None if !terminating => {
                let binding = json!({ "apiVersion": "v1", "kind": "Binding", "metadata": { "name": name }, "target": { "name": NODE } });
                pods.create_subresource::<_, Value>("binding", &name, &PostParams::default(), &binding)
                    .await?;
            }
            Some(NODE) if !ended => {
                // A kubelet gives a Pod a terminal phase before deleting it, and the Job controller waits for that phase.
                let behaviour = if terminating { PodBehaviour::Exit(137) } else { (self.behaviour)(&pod) };
                let status = status::pod_status(&pod, behaviour, Timestamp::now());
                context.write_status(&pod, &status.json).await?;
                return Ok(status.changes_at.map_or(Next::on_change(), Next::at));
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
