//! Whether a target is healthy at its present generation.

use fairlead_api::fleet::TargetKind;
use fairlead_evaluate::{
    kstatus::{self, State},
    labels::Selector,
};
use fairlead_rollout::{Item, fetched_revision, inventory};
use fairlead_runtime::Error;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::{api::ListParams, core::ApiResource, discovery::Scope};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Visit,
    field::{self, items, split, text},
};

const FAILING: [&str; 6] = [
    "CrashLoopBackOff",
    "ImagePullBackOff",
    "ErrImagePull",
    "ErrImageNeverPull",
    "InvalidImageName",
    "RunContainerError",
];

/// With the value `exists`, an object whose kind has a status is healthy without one.
const HEALTH: &str = "fairlead.dev/health";
/// The groups of custom kinds that are named like built-in ones.
const CUSTOM_GROUPS: [&str; 2] = ["gateway.networking.k8s.io", "snapshot.storage.k8s.io"];

const PODS_PER_PAGE: u32 = 500;

/// The worst comes last.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Health {
    Healthy,
    Settling(String),
    /// It will not settle until a person acts.
    Blocked(String),
    Troubled(String),
}

pub(super) fn has_no_pods(workload: &Value) -> bool {
    workload["spec"]["replicas"] == 0 || workload["status"]["desiredNumberScheduled"] == 0
}

fn name_of(object: &Value) -> String {
    format!("{} {}", text(&object["kind"]), text(&object["metadata"]["name"]))
}

impl Visit<'_> {
    pub(super) async fn health(&self, target: &Value) -> Result<Health, Error> {
        match self.errand.brief.target.kind {
            TargetKind::Kustomization => {
                let is_current =
                    |condition: &Value| condition["observedGeneration"] == target["metadata"]["generation"];
                self.kustomization(target, items(&target["status"]["conditions"]).any(is_current)).await
            }
            TargetKind::OCIRepository => self.repository(target).await,
            _ => self.object(target).await,
        }
    }

    /// By kstatus, and for a workload that is not there yet, by its Pods.
    async fn object(&self, object: &Value) -> Result<Health, Error> {
        let name = name_of(object);
        let (state, why) = match kstatus::judge(object) {
            Ok(verdict) => (verdict.state(self.began), format!("{name}: {}", verdict.message())),
            Err(error) => (State::InProgress, format!("{name}: {error}")),
        };
        let has_pods = object["apiVersion"] == "apps/v1"
            && object["status"]["observedGeneration"] == object["metadata"]["generation"];
        Ok(match state {
            State::Current => Health::Healthy,
            State::Failed => Health::Troubled(why),
            _ if has_pods => self.pods(object).await?.unwrap_or(Health::Settling(why)),
            _ => Health::Settling(why),
        })
    }

    /// What a failing Pod says of its workload.
    async fn pods(&self, workload: &Value) -> Result<Option<Health>, Error> {
        let selector = Deserialize::deserialize(&workload["spec"]["selector"])
            .ok()
            .and_then(|selector| Selector::new(&selector).ok());
        let Some(selector) = selector else { return Ok(None) };
        let pods = self.api(&ApiResource::erase::<Pod>(&()), text(&workload["metadata"]["namespace"]));
        let mut params = ListParams::default().labels_from(&selector.into()).limit(PODS_PER_PAGE);
        loop {
            let page = pods.list(&params).await?;
            let found = page.items.iter().filter_map(|pod| failure(&json!(pod), workload)).max();
            params.continue_token = page.metadata.continue_.filter(|next| !next.is_empty());
            if found.is_some() || params.continue_token.is_none() {
                return Ok(found);
            }
        }
    }

    /// A new tag leaves the Kustomizations' generations alone, so only their revisions show that they have it.
    async fn repository(&self, repository: &Value) -> Result<Health, Error> {
        let (name, resource) = (name_of(repository), field::resource(TargetKind::Kustomization));
        let uses_it = |user: &Value| {
            let source = &user["spec"]["sourceRef"];
            source["kind"] == "OCIRepository"
                && source["name"] == repository["metadata"]["name"]
                && ["", self.namespace].contains(&text(&source["namespace"]))
        };
        let users = self.api(&resource, self.namespace).list(&ListParams::default()).await?;
        let users: Vec<_> = users.items.iter().map(|user| json!(user)).filter(uses_it).collect();
        users.iter().for_each(|user| self.wake_on(&resource, text(&user["metadata"]["name"])));
        if users.is_empty() {
            return Ok(Health::Blocked(format!("no Kustomization of its namespace uses {name}")));
        }
        if let Some(user) = users.iter().find(|user| user["spec"]["suspend"] == true) {
            return Ok(Health::Blocked(format!("{} is suspended; resume it", name_of(user))));
        }
        let Some(revision) = fetched_revision(repository) else {
            return Ok(match self.object(repository).await? {
                Health::Healthy => Health::Settling(format!("{name} has not fetched its tag")),
                unwell => unwell,
            });
        };
        let mut worst = Health::Healthy;
        for user in &users {
            let behind = Health::Settling(format!("{} has not applied {revision}", name_of(user)));
            worst = worst.max(match &user["status"] {
                status if status["lastAppliedRevision"] == revision => self.kustomization(user, true).await?,
                status if status["lastAttemptedRevision"] == revision => {
                    self.troubled_workload(user).await.unwrap_or(behind)
                }
                _ => behind,
            });
        }
        Ok(worst)
    }

    async fn kustomization(&self, kustomization: &Value, is_attempted: bool) -> Result<Health, Error> {
        let is_ready = |condition: &Value| condition["type"] == "Ready" && condition["status"] == "True";
        let status = &kustomization["status"];
        let is_applied = status["observedGeneration"] == kustomization["metadata"]["generation"]
            && items(&status["conditions"]).any(is_ready);
        let own = match self.object(kustomization).await? {
            Health::Healthy if is_applied => {
                let entries: Vec<_> =
                    inventory(kustomization).into_iter().map(|entry| self.entry(entry)).collect();
                let worst = async |worst: Health, health| Ok(worst.max(health));
                return stream::iter(entries).buffered(8).try_fold(Health::Healthy, worst).await;
            }
            Health::Healthy => Health::Settling(format!("{} has not been applied", name_of(kustomization))),
            unwell => unwell,
        };
        Ok(if is_attempted { self.troubled_workload(kustomization).await.unwrap_or(own) } else { own })
    }

    /// With `wait: true` Flux says nothing of a crash loop until its own timeout.
    async fn troubled_workload(&self, kustomization: &Value) -> Option<Health> {
        for workload in
            inventory(kustomization).into_iter().flatten().filter(|item| item.kind.group == "apps")
        {
            if let Ok(troubled @ Health::Troubled(_)) = self.entry(Ok(workload)).await {
                return Some(troubled);
            }
        }
        None
    }

    async fn entry(&self, entry: Result<Item, String>) -> Result<Health, Error> {
        let Item { kind, namespace, name } = match entry {
            Ok(item) => item,
            Err(why) => return Ok(Health::Settling(why)),
        };
        // The account should not need the right to read Secrets.
        if kind.group.is_empty() && kind.kind == "Secret" {
            return Ok(Health::Healthy);
        }
        let (resource, capabilities) = self.context.cluster().discover(&kind).await?;
        let namespace = (capabilities.scope == Scope::Namespaced).then_some(&*namespace);
        let is_custom = (kind.group.contains('.') && !kind.group.ends_with(".k8s.io"))
            || CUSTOM_GROUPS.contains(&&*kind.group);
        // Istio's kinds have a status that is written only if a feature is turned on.
        let reports_status = is_custom
            && !kind.group.ends_with(".istio.io")
            && capabilities.subresources.iter().any(|(part, _)| part.plural == "status");
        let is_silent = |object: &Value| {
            object["status"].as_object().is_none_or(|status| status.is_empty())
                && object["metadata"]["annotations"][HEALTH] != "exists"
        };
        match self.get(&resource, namespace, &name).await? {
            None => Ok(Health::Settling(format!("{} {name} does not exist", kind.kind))),
            Some(object) if reports_status && is_silent(&object) => Ok(Health::Settling(format!(
                "{} {name} has no status yet; if it never gets one, annotate it {HEALTH}=exists",
                kind.kind
            ))),
            Some(object) => self.object(&object).await,
        }
    }
}

/// Only a Pod that runs the template's tags can fail its workload.
fn failure(pod: &Value, workload: &Value) -> Option<Health> {
    let both = |object: &'_ Value, lists: [&str; 2]| {
        lists.into_iter().flat_map(|list| items(&object[list]).cloned()).collect::<Vec<_>>()
    };
    let containers = both(&pod["spec"], ["containers", "initContainers"]);
    // Only tags are compared, since a webhook may point an image at a mirror.
    let is_running = |wanted: &Value| {
        containers.iter().any(|c| {
            c["name"] == wanted["name"] && split(text(&c["image"])).1 == split(text(&wanted["image"])).1
        })
    };
    let is_current =
        both(&workload["spec"]["template"]["spec"], ["containers", "initContainers"]).iter().all(is_running);
    let is_in_the_way =
        workload["kind"] == "StatefulSet" && workload["spec"]["podManagementPolicy"] != "Parallel";
    if !pod["metadata"]["deletionTimestamp"].is_null()
        || pod["status"]["phase"] == "Failed"
        || !(is_current || is_in_the_way)
    {
        return None;
    }
    both(&pod["status"], ["containerStatuses", "initContainerStatuses"]).iter().find_map(|container| {
        let waiting =
            Some(text(&container["state"]["waiting"]["reason"])).filter(|reason| FAILING.contains(reason));
        // Between two back-offs it runs for a moment.
        let is_looping = container["ready"] != true
            && container["restartCount"].as_i64() > Some(1)
            && container["lastState"]["terminated"]["exitCode"].as_i64().is_some_and(|code| code != 0);
        let reason = waiting.or(is_looping.then_some("CrashLoopBackOff"))?;
        let what = format!("Pod {} is in {reason}", text(&pod["metadata"]["name"]));
        Some(match is_current {
            true => Health::Troubled(what),
            false => {
                Health::Settling(format!("{what}, and a StatefulSet replaces no failing Pod; delete it"))
            }
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pod_of_the_present_template_can_fail_it() {
        let of_kind = |kind: &str, image: &str, status: Value| {
            let pod = json!({ "metadata": { "name": "p" }, "spec": { "containers": [{ "name": "c", "image": image }] }, "status": { "containerStatuses": [status] } });
            failure(
                &pod,
                &json!({ "kind": kind, "spec": { "template": { "spec": { "containers": [{ "name": "c", "image": "app:2" }] } } } }),
            )
        };
        let (of, troubled) = (
            |image, status| of_kind("Deployment", image, status),
            |why: &str| Some(Health::Troubled(why.into())),
        );
        let waiting = |reason| json!({ "state": { "waiting": { "reason": reason } } });
        let between_crashes =
            json!({ "ready": false, "restartCount": 3, "lastState": { "terminated": { "exitCode": 1 } } });
        assert_eq!(of("mirror/app:2", waiting("ErrImagePull")), troubled("Pod p is in ErrImagePull"));
        assert_eq!(of("app:2", between_crashes), troubled("Pod p is in CrashLoopBackOff"));
        let stuck = of_kind("StatefulSet", "app:1", waiting("CrashLoopBackOff"));
        assert!(matches!(stuck, Some(Health::Settling(why)) if why.ends_with("delete it")));
        assert_eq!(
            [of("app:1", waiting("CrashLoopBackOff")), of("app:2", waiting("ContainerCreating"))],
            [None, None]
        );
    }
}
