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

const PODS_PER_PAGE: u32 = 500;

/// The worst comes last.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Health {
    Healthy,
    Settling(String),
    Troubled(String),
}

fn name_of(object: &Value) -> String {
    format!("{} {}", text(&object["kind"]), text(&object["metadata"]["name"]))
}

impl Visit<'_> {
    pub(super) async fn health(&self, target: &Value) -> Result<Health, Error> {
        match self.errand.brief.target.kind {
            TargetKind::Kustomization => self.kustomization(target).await,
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
            _ if has_pods => self.failing_pod(object).await?.map_or(Health::Settling(why), Health::Troubled),
            _ => Health::Settling(why),
        })
    }

    async fn failing_pod(&self, workload: &Value) -> Result<Option<String>, Error> {
        let selector = Deserialize::deserialize(&workload["spec"]["selector"])
            .ok()
            .and_then(|selector| Selector::new(&selector).ok());
        let Some(selector) = selector else { return Ok(None) };
        let pods = self.api(&ApiResource::erase::<Pod>(&()), text(&workload["metadata"]["namespace"]));
        let mut params = ListParams::default().labels_from(&selector.into()).limit(PODS_PER_PAGE);
        loop {
            let page = pods.list(&params).await?;
            let found =
                page.items.iter().find_map(|pod| failure(&json!(pod), &workload["spec"]["template"]["spec"]));
            params.continue_token = page.metadata.continue_.filter(|next| !next.is_empty());
            if found.is_some() || params.continue_token.is_none() {
                return Ok(found);
            }
        }
    }

    /// A new tag leaves the Kustomizations' generations alone, so only their revisions show that they have it.
    async fn repository(&self, repository: &Value) -> Result<Health, Error> {
        let (name, resource) = (name_of(repository), field::resource(TargetKind::Kustomization));
        let Some(revision) = fetched_revision(repository) else {
            let stalled = self.object(repository).await?;
            return Ok(stalled.max(Health::Settling(format!("{name} has not fetched its tag"))));
        };
        let uses_it = |user: &Value| {
            let source = &user["spec"]["sourceRef"];
            source["kind"] == "OCIRepository"
                && source["name"] == repository["metadata"]["name"]
                && ["", self.namespace].contains(&text(&source["namespace"]))
        };
        let users = self.api(&resource, self.namespace).list(&ListParams::default()).await?;
        let mut worst = None;
        for user in users.items.iter().map(|user| json!(user)).filter(uses_it) {
            self.wake_on(&resource, text(&user["metadata"]["name"]));
            worst = worst.max(Some(match user["status"]["lastAppliedRevision"] == revision {
                true => self.kustomization(&user).await?,
                false => Health::Settling(format!("{} has not applied {revision}", name_of(&user))),
            }));
        }
        Ok(worst
            .unwrap_or_else(|| Health::Settling(format!("no Kustomization of its namespace uses {name}"))))
    }

    async fn kustomization(&self, kustomization: &Value) -> Result<Health, Error> {
        let is_ready = |condition: &Value| condition["type"] == "Ready" && condition["status"] == "True";
        let status = &kustomization["status"];
        let own = self.object(kustomization).await?;
        if own != Health::Healthy {
            return Ok(own);
        }
        if status["observedGeneration"] != kustomization["metadata"]["generation"]
            || !items(&status["conditions"]).any(is_ready)
        {
            return Ok(Health::Settling(format!("{} has not been applied", name_of(kustomization))));
        }
        let entries: Vec<_> = inventory(kustomization).into_iter().map(|entry| self.entry(entry)).collect();
        stream::iter(entries)
            .buffered(8)
            .try_fold(Health::Healthy, async |worst, health| Ok(worst.max(health)))
            .await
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
        let is_custom = kind.group.contains('.') && !kind.group.ends_with(".k8s.io");
        let reports_status =
            is_custom && capabilities.subresources.iter().any(|(part, _)| part.plural == "status");
        match self.get(&resource, namespace, &name).await? {
            None => Ok(Health::Settling(format!("{} {name} does not exist", kind.kind))),
            Some(object) if reports_status && object["status"].is_null() => {
                Ok(Health::Settling(format!("{} {name} has no status yet", kind.kind)))
            }
            Some(object) => self.object(&object).await,
        }
    }
}

/// How a Pod that runs the template's tags is failing, if it is.
fn failure(pod: &Value, template: &Value) -> Option<String> {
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
    if !pod["metadata"]["deletionTimestamp"].is_null()
        || pod["status"]["phase"] == "Failed"
        || !both(template, ["containers", "initContainers"]).iter().all(is_running)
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
        Some(format!("Pod {} is in {reason}", text(&pod["metadata"]["name"])))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pod_of_the_present_template_can_fail_it() {
        let of = |image: &str, status: Value| {
            let pod = json!({ "metadata": { "name": "p" }, "spec": { "containers": [{ "name": "c", "image": image }] }, "status": { "containerStatuses": [status] } });
            failure(&pod, &json!({ "containers": [{ "name": "c", "image": "app:2" }] }))
        };
        let waiting = |reason| json!({ "state": { "waiting": { "reason": reason } } });
        let between_crashes =
            json!({ "ready": false, "restartCount": 3, "lastState": { "terminated": { "exitCode": 1 } } });
        assert_eq!(of("mirror/app:2", waiting("ErrImagePull")).unwrap(), "Pod p is in ErrImagePull");
        assert_eq!(of("app:2", between_crashes).unwrap(), "Pod p is in CrashLoopBackOff");
        assert_eq!(
            [of("app:1", waiting("CrashLoopBackOff")), of("app:2", waiting("ContainerCreating"))],
            [None, None]
        );
    }
}
