use std::{collections::BTreeMap, sync::Arc};

use fairlead_api::sveltos::{ChangedObject, Object, Phase, ReloaderReportSpec, ReloaderSpec, Workload};
use fairlead_runtime::{Context, Error, QueueKey, View};
use kube::{
    Api, ResourceExt,
    core::{Expression, ObjectMeta},
};
use serde_json::json;

use super::{OWN, ReloaderReport};
use crate::{
    Mode, Settings,
    report::{creation, set_phase, valid_labels},
    site::{Site, observed},
};

/// One pass's means to read Reloaders and write their reports.
pub struct ReloadDesk<K> {
    settings: Arc<Settings>,
    site: Site,
    home: Context<K>,
    observed: Context<K>,
}

impl<K: QueueKey> ReloadDesk<K> {
    pub(super) async fn find(settings: Arc<Settings>, context: &Context<K>) -> Result<Self, Error> {
        let site = Site::current(&settings, context).await?;
        Ok(Self {
            home: site.enter(context).await?,
            observed: observed(&settings, context).await?,
            site,
            settings,
        })
    }

    /// The pass, in the cluster that has the workloads.
    pub fn observed(&self) -> &Context<K> {
        &self.observed
    }

    /// The pass, in the cluster that has the Reloaders and the reports.
    pub fn home(&self) -> &Context<K> {
        &self.home
    }

    /// The namespace of the reports.
    pub fn namespace(&self) -> &str {
        if self.site == Site::Hub { &self.settings.identity.namespace } else { &self.settings.namespace }
    }

    /// Tells the observed cluster from others that share that namespace. Empty if none can.
    pub fn cluster_suffix(&self) -> String {
        let identity = &self.settings.identity;
        if self.site == Site::Hub {
            format!("-{}-{}", identity.type_word(), identity.name)
        } else {
            String::new()
        }
    }

    /// What the served Reloaders list: each workload once, by kind, namespace and name. The pass is run again
    /// when a Reloader changes.
    ///
    /// # Errors
    ///
    /// If they cannot be read.
    pub async fn listed(&self) -> Result<Vec<Workload>, Error> {
        let reloaders = match self.home.follow_all(&View::<Object<ReloaderSpec>>::all()).await {
            Err(Error::NotServed(_)) => return Ok(Vec::new()),
            reloaders => reloaders?.list(None).items,
        };
        let mut listed = Vec::new();
        for reloader in reloaders {
            if self.site.handles(&reloader, &self.settings, &self.home).await? {
                listed.extend(
                    reloader.spec.reloader_info.into_iter().map(|w| Workload { value: String::new(), ..w }),
                );
            }
        }
        listed.sort();
        listed.dedup();
        Ok(listed)
    }

    /// Writes the report of a change. A new one has no phase until it is [announced](Self::announce).
    ///
    /// # Errors
    ///
    /// If it cannot be written.
    pub async fn report(&self, object: &ChangedObject, workloads: &[Workload]) -> Result<(), Error> {
        let (mut wanted, cluster) = (self.blank(object), self.home.cluster());
        wanted.spec.resources_to_reload = workloads.to_vec();
        let (namespace, name) = (self.namespace(), wanted.name_any());
        // A cached copy could be of one that has been consumed.
        let Some(mut stored) = cluster.fetch(&View::<ReloaderReport>::all(), Some(namespace), &name).await?
        else {
            let reports = Api::namespaced(cluster.client(), namespace);
            return match reports.create(&creation(), &wanted).await.map_err(Error::from) {
                Err(error) if error.is_not_found() && self.settings.mode == Mode::Standalone => {
                    self.home.ensure_namespace(namespace).await?;
                    Ok(reports.create(&creation(), &wanted).await.map(drop)?)
                }
                created => created.map(drop),
            };
        };
        if stored.metadata.deletion_timestamp.is_some() {
            return Err(Error::Invalid(format!(
                "the last ReloaderReport {namespace}/{name} is still being deleted"
            )));
        }
        if !self.is_ours(&stored) {
            return Ok(());
        }
        if stored.status.as_ref().is_some_and(|status| status.phase.is_some()) {
            stored = set_phase(&stored, Phase::WaitingForDelivery, &self.home).await?;
        }
        if stored.spec != wanted.spec {
            let metadata = json!({ "labels": wanted.labels(), "annotations": wanted.annotations() });
            self.home.patch(&stored, json!({ "metadata": metadata, "spec": wanted.spec })).await?;
        }
        Ok(())
    }

    /// Gives the object's report its first phase, if there is one that needs it.
    ///
    /// # Errors
    ///
    /// If it cannot be read or written.
    pub async fn announce(&self, object: &ChangedObject) -> Result<(), Error> {
        let ours = labels(&self.settings).into_iter().map(|(key, value)| Expression::Equal(key, value));
        let reports = ours.fold(View::all().in_namespace(self.namespace()), View::with_labels);
        let stored: Option<ReloaderReport> =
            self.home.follow(&reports, Some(self.namespace()), &self.blank(object).name_any()).await?;
        let Some(report) =
            stored.filter(|report| report.status.as_ref().is_none_or(|status| status.phase.is_none()))
        else {
            return Ok(());
        };
        match set_phase(&report, Phase::WaitingForDelivery, &self.home).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    fn is_ours(&self, report: &ReloaderReport) -> bool {
        self.settings.mode != Mode::Standalone || report.labels().contains_key(OWN.0)
    }

    fn blank(&self, object: &ChangedObject) -> ReloaderReport {
        let cluster = self.settings.identity.reported();
        let parts =
            [&*object.kind, &object.namespace, &object.name, &cluster.cluster_name, &cluster.cluster_type];
        let metadata = ObjectMeta {
            namespace: Some(self.namespace().to_owned()),
            name: Some(hex::encode(ring::digest::digest(&ring::digest::SHA256, parts.join("--").as_bytes()))),
            labels: Some(labels(&self.settings)),
            annotations: Some(object.annotations()),
            ..ObjectMeta::default()
        };
        let cluster = if self.site == Site::Hub { cluster } else { Default::default() };
        ReloaderReport {
            metadata,
            spec: ReloaderReportSpec { cluster, resources_to_reload: Vec::new() },
            status: None,
        }
    }
}

fn labels(settings: &Settings) -> BTreeMap<String, String> {
    let cluster = [("name", settings.identity.name.clone()), ("type", settings.identity.type_word())];
    let mut labels = valid_labels(
        cluster.map(|(part, value)| (format!("reloaderreport.projectsveltos.io/cluster-{part}"), value)),
    );
    labels.extend((settings.mode == Mode::Standalone).then(|| (OWN.0.to_owned(), OWN.1.to_owned())));
    labels
}
