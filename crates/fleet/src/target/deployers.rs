//! Reads the workloads that a HelmRelease, an Application or a custom object deploys.

use fairlead_api::{fleet::TargetHealth, sveltos::CelRule};
use fairlead_evaluate::script::{Answer, Filter};
use fairlead_health::{Deployed, Deployer, Item, Observed, Progress, Search, WorkloadKind};
use fairlead_runtime::Error;
use kube::{
    api::ListParams,
    core::{ApiResource, GroupVersionKind},
};
use serde_json::Value;

use super::{Connection, field::Object, snapshot::Read, unused::mentions};
use crate::{
    kinds::{self, items, text},
    step::{Goal, Verdict},
    tags::split_digest,
};

pub(super) const WORKLOAD_KINDS: [WorkloadKind; 3] =
    [WorkloadKind::Deployment, WorkloadKind::StatefulSet, WorkloadKind::DaemonSet];

impl Connection<'_> {
    /// Adds the workloads' objects to `read`.
    pub(super) async fn deployed(
        &self,
        object: &Object,
        deployer: Deployer,
        read: &mut Read,
    ) -> Result<Deployed, Error> {
        let mut wanted: Vec<Item> =
            deployer.items.iter().filter(|item| item.workload_kind().is_some()).cloned().collect();
        for kind in WORKLOAD_KINDS {
            let found = self.search(&deployer, &kind.resource()).await?.into_iter().map(|(item, _)| item);
            let new = Vec::from_iter(found.filter(|item| !wanted.contains(item)));
            wanted.extend(new);
        }
        let objects = self.items(wanted, &mut read.applied).await;
        let foreign = read
            .applied
            .iter()
            .find(|(_, workload)| object.kind().is_deployed_by_another(&object.json, workload));
        let is_elsewhere =
            !objects.is_empty() && objects.iter().all(|(_, found)| matches!(found, Observed::Missing));
        read.misplaced = match foreign {
            Some((item, _)) => {
                Some(format!("does not deploy the {} {} of this cluster", item.kind.kind, item.name))
            }
            None => is_elsewhere.then(|| "has none of its workloads in this cluster".to_owned()),
        }
        .map(|why| format!("{why}; name the one that deploys here"));
        Ok(Deployed { deployer, objects })
    }

    /// The objects of one kind that the deployer has and does not list.
    pub(super) async fn search(
        &self,
        deployer: &Deployer,
        resource: &ApiResource,
    ) -> Result<Vec<(Item, Value)>, Error> {
        let (namespace, params) = match &deployer.search {
            None => return Ok(Vec::new()),
            Some(Search::Labels { namespace, selector }) => {
                (namespace, ListParams::default().labels(selector))
            }
            Some(Search::Owner(_)) => (&deployer.namespace, ListParams::default()),
        };
        let is_own = |object: &Value| match &deployer.search {
            Some(Search::Owner(uid)) => {
                items(&object["metadata"]["ownerReferences"]).any(|owner| owner["uid"] == *uid)
            }
            _ => true,
        };
        let keep = |object: Value| Some(object).filter(is_own);
        let listed = self.list(resource, namespace, params, keep).await?;
        let item = |object: Value| {
            let kind = GroupVersionKind::gvk(&resource.group, &resource.version, &resource.kind);
            (
                Item {
                    kind,
                    namespace: namespace.clone(),
                    name: text(&object["metadata"]["name"]).to_owned(),
                },
                object,
            )
        };
        Ok(listed.into_iter().flatten().map(item).collect())
    }

    /// An object whose field is named by a path, with the workloads that it owns.
    pub(super) async fn custom(&self, object: &Object, read: &mut Read) -> Result<Deployed, Error> {
        let search = Some(Search::Owner(text(&object.json["metadata"]["uid"]).to_owned()));
        let mut deployed =
            self.deployed(object, Deployer { search, ..Deployer::new(&object.json) }, read).await?;
        let health = object.fields.iter().find_map(|field| field.target.health.as_ref());
        let observed = &object.json["status"]["observedGeneration"];
        deployed.deployer.progress = match health {
            None => {
                let has_workloads = !deployed.objects.is_empty();
                let tag = present_tag(object);
                let is_deployed = read.applied.iter().any(|(_, workload)| mentions(&workload["spec"], tag));
                let unknown = match self.task.goal {
                    Goal::Release | Goal::Revert | Goal::Restore if has_workloads => {
                        Progress::CheckingHealth(format!("none of its workloads has {tag}"))
                    }
                    _ => Progress::Blocked(
                        "its status does not say whether it runs its present spec; give the target a health"
                            .into(),
                    ),
                };
                kinds::progress_from_conditions(
                    &object.json,
                    has_workloads,
                    is_deployed,
                    jiff::Timestamp::now(),
                )
                .unwrap_or(unknown)
            }
            Some(_) if observed.is_number() && *observed != object.json["metadata"]["generation"] => {
                Progress::CheckingHealth("its controller has not reported on its present spec".into())
            }
            Some(TargetHealth { health_check: Some(name), .. }) => {
                match self.run_script(&format!("the HealthCheck {name}"), name).await? {
                    None => Progress::Done,
                    Some(Verdict::CheckFailed(why)) => Progress::Failing(why),
                    Some(Verdict::CheckFailing(why)) => Progress::CheckingHealth(why),
                    Some(other) => Progress::AwaitingRetry(other.detail().to_owned()),
                }
            }
            Some(health) => {
                self.progress_from_expressions(object, health).await.unwrap_or_else(Progress::Blocked)
            }
        };
        Ok(deployed)
    }

    async fn progress_from_expressions(
        &self,
        object: &Object,
        health: &TargetHealth,
    ) -> Result<Progress, String> {
        let version = present_tag(object).escape_default().to_string();
        let evaluate = async |name: &str, expression: &Option<String>| {
            let Some(expression) = expression else { return Ok(false) };
            let rule = CelRule { name: name.to_owned(), rule: expression.replace("$(VERSION)", &version) };
            let filter = Filter { rules: vec![rule], script: String::new() };
            let invalid = |why: &str| format!("the target's health.{name} cannot be evaluated: {why}");
            let faults = self.role.sandbox.check(&filter).await.map_err(|error| invalid(&error.message))?;
            if let Some(fault) = faults.into_iter().flatten().next() {
                return Err(invalid(&fault.message));
            }
            let calls =
                self.role.sandbox.filter(&filter, &[object.json.to_string().into_bytes().into()]).await;
            match calls.into_iter().next().map(|call| call.answer) {
                Some(Err(error)) => Err(invalid(&error.message)),
                answer => Ok(matches!(answer, Some(Ok(Answer::Matches(true))))),
            }
        };
        Ok(match (evaluate("failed", &health.failed).await?, evaluate("healthy", &health.healthy).await?) {
            (true, _) => Progress::Failing("health.failed is true of it".into()),
            (_, true) => Progress::Done,
            _ => Progress::CheckingHealth("health.healthy is not true of it".into()),
        })
    }
}

fn present_tag(object: &Object) -> &str {
    object.fields.first().map_or("", |field| split_digest(field.reference().unwrap_or(&field.content)).0)
}
