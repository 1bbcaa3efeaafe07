//! Reads Reloaders, and writes ReloaderReports so that a crash neither loses nor repeats one.
//!
//! A report is written with a *receipt*: a finalizer that names the change. Without it, a report that was written and
//! consumed just before a crash would look like one that was never written. Once the change is in the ledger, the
//! report is *settled*: its receipt is removed and its phase is set.

use std::{collections::BTreeMap, sync::Arc};

use fairlead_api::sveltos::{ChangedObject, Object, Phase, ReloaderReportSpec, ReloaderSpec, Workload};
use fairlead_runtime::{Context, Error, QueueKey, View};
use fairlead_sveltos::{
    Mode, Settings,
    location::{Location, observed_context},
    report::{phase, post_params, set_phase, valid_labels},
};
use kube::{
    Api, ResourceExt,
    core::{Expression, ObjectMeta},
};
use serde_json::json;

use super::{CONSUMER_LABEL, ReloaderReport};

/// A receipt's finalizer is this prefix followed by the change's digest.
const RECEIPT_PREFIX: &str = "fairlead.dev/reported-";

/// Reads Reloaders and writes their reports during one reconcile.
pub(crate) struct ReportWriter<K> {
    settings: Arc<Settings>,
    location: Location,
    reports_context: Context<K>,
    observed_context: Context<K>,
}

impl<K: QueueKey> ReportWriter<K> {
    pub(super) async fn new(settings: Arc<Settings>, context: &Context<K>) -> Result<Self, Error> {
        let location = Location::current(&settings, context).await?;
        Ok(Self {
            reports_context: location.reports_context(context).await?,
            observed_context: observed_context(&settings, context).await?,
            location,
            settings,
        })
    }

    /// A context for the cluster that has the workloads.
    pub(crate) fn observed_context(&self) -> &Context<K> {
        &self.observed_context
    }

    /// A context for the cluster that has the Reloaders and the reports.
    pub(crate) fn reports_context(&self) -> &Context<K> {
        &self.reports_context
    }

    /// The namespace of the reports.
    pub(crate) fn namespace(&self) -> &str {
        if self.location == Location::Management {
            &self.settings.identity.namespace
        } else {
            &self.settings.namespace
        }
    }

    /// Distinguishes the observed cluster from others that share the reports' namespace. Empty if it is not shared.
    pub(crate) fn cluster_suffix(&self) -> String {
        let identity = &self.settings.identity;
        if self.location == Location::Management {
            format!("-{}-{}", identity.lowercase_type(), identity.name)
        } else {
            String::new()
        }
    }

    /// The workloads that the served Reloaders list, each once, sorted by kind, namespace and name. The reconcile
    /// runs again when a Reloader changes.
    pub(crate) async fn listed(&self) -> Result<Vec<Workload>, Error> {
        let reloaders = match self.reports_context.follow_all(&View::<Object<ReloaderSpec>>::all()).await {
            Err(Error::NotServed(_)) => return Ok(Vec::new()),
            reloaders => reloaders?.list(None).items,
        };
        let mut listed = Vec::new();
        for reloader in reloaders {
            if self.location.handles(&reloader, &self.settings, &self.reports_context).await? {
                listed.extend(
                    reloader.spec.reloader_info.into_iter().map(|w| Workload { value: String::new(), ..w }),
                );
            }
        }
        listed.sort();
        listed.dedup();
        Ok(listed)
    }

    /// Writes the report of a change, with a receipt, unless it has been written. `change` is a digest that
    /// distinguishes this change from the object's others.
    pub(crate) async fn write(
        &self,
        object: &ChangedObject,
        change: &str,
        workloads: &[Workload],
    ) -> Result<(), Error> {
        let mut wanted = self.blank(object);
        wanted.spec.resources_to_reload = workloads.to_vec();
        wanted.finalizers_mut().push(format!("{RECEIPT_PREFIX}{change}"));
        let namespace = self.namespace();
        let name = wanted.name_any();
        // Bypass the cache, whose copy may be of a report that has been consumed.
        let stored = self
            .reports_context
            .cluster()
            .fetch(&View::<ReloaderReport>::all(), Some(namespace), &name)
            .await?;
        let Some(stored) = stored else { return self.create(&wanted).await };
        if receipt(&stored) == Some(change) {
            return Ok(());
        }
        let others = other_finalizers(&stored);
        if stored.metadata.deletion_timestamp.is_some() {
            if !others.is_empty() {
                return Err(Error::Invalid(format!(
                    "the last ReloaderReport {namespace}/{name} is still being deleted"
                )));
            }
            self.drop_receipt(stored).await?;
            return self.create(&wanted).await;
        }
        if self.is_ours(&stored) {
            let finalizers = [others, wanted.finalizers().to_vec()].concat();
            let metadata = json!({ "labels": wanted.labels(), "annotations": wanted.annotations(), "finalizers": finalizers });
            self.reports_context.patch(&stored, json!({ "metadata": metadata, "spec": wanted.spec })).await?;
        }
        Ok(())
    }

    /// Requeues the reconcile when the object's report changes.
    pub(crate) fn wake_on_report(&self, object: &ChangedObject) {
        self.reports_context.wake_on(&self.reports(), Some(self.namespace()), &self.blank(object).name_any());
    }

    /// The reports that have yet to be settled, each with the change that it has a receipt for.
    pub(crate) async fn unsettled(&self) -> Result<Vec<(ChangedObject, Option<String>)>, Error> {
        let reports = match self.reports_context.read(&self.reports()).await {
            Err(Error::NotServed(_)) => return Ok(Vec::new()),
            reports => reports?.list(None).items,
        };
        let unsettled = reports.iter().filter(|report| receipt(report).is_some() || lacks_phase(report));
        Ok(unsettled
            .map(|report| (ChangedObject::from_report(report), receipt(report).map(str::to_owned)))
            .collect())
    }

    /// Removes the receipt from the object's report, and sets its phase. Call this once the change is in the ledger.
    pub(crate) async fn settle(&self, object: &ChangedObject) -> Result<(), Error> {
        let reports = self.reports_context.read(&self.reports()).await?;
        let Some(mut report) = reports.get(Some(self.namespace()), &self.blank(object).name_any())? else {
            return Ok(());
        };
        let settled = async {
            // Reset an earlier change's phase first, because only the receipt shows that the phase is outdated.
            if receipt(&report).and(phase(&report)).is_some() {
                report = set_phase(&report, Phase::WaitingForDelivery, &self.reports_context).await?;
            }
            let report = self.drop_receipt(report).await?;
            if lacks_phase(&report) {
                set_phase(&report, Phase::WaitingForDelivery, &self.reports_context).await?;
            }
            Ok::<_, Error>(())
        };
        settled.await.or_else(|error| if error.is_not_found() { Ok(()) } else { Err(error) })
    }

    fn reports(&self) -> View<ReloaderReport> {
        let ours = labels(&self.settings).into_iter().map(|(key, value)| Expression::Equal(key, value));
        ours.fold(View::all().in_namespace(self.namespace()), View::with_labels)
    }

    async fn create(&self, report: &ReloaderReport) -> Result<(), Error> {
        let reports = Api::namespaced(self.reports_context.cluster().client(), self.namespace());
        match reports.create(&post_params(), report).await.map_err(Error::from) {
            Err(error) if error.is_not_found() && self.settings.mode == Mode::Standalone => {
                self.reports_context.ensure_namespace(self.namespace()).await?;
                Ok(reports.create(&post_params(), report).await.map(drop)?)
            }
            created => created.map(drop),
        }
    }

    async fn drop_receipt(&self, report: ReloaderReport) -> Result<ReloaderReport, Error> {
        if receipt(&report).is_none() {
            return Ok(report);
        }
        let others = other_finalizers(&report);
        self.reports_context.patch(&report, json!({ "metadata": { "finalizers": others } })).await
    }

    fn is_ours(&self, report: &ReloaderReport) -> bool {
        self.settings.mode != Mode::Standalone || report.labels().contains_key(CONSUMER_LABEL.0)
    }

    fn blank(&self, object: &ChangedObject) -> ReloaderReport {
        let cluster = self.settings.identity.reported();
        let parts =
            [&*object.kind, &object.namespace, &object.name, &cluster.cluster_name, &cluster.cluster_type];
        let name_hash = ring::digest::digest(&ring::digest::SHA256, parts.join("--").as_bytes());
        let metadata = ObjectMeta {
            namespace: Some(self.namespace().to_owned()),
            name: Some(hex::encode(name_hash)),
            labels: Some(labels(&self.settings)),
            annotations: Some(object.annotations()),
            ..ObjectMeta::default()
        };
        let cluster = if self.location == Location::Management { cluster } else { Default::default() };
        ReloaderReport {
            metadata,
            spec: ReloaderReportSpec { cluster, resources_to_reload: Vec::new() },
            status: None,
        }
    }
}

fn receipt(report: &ReloaderReport) -> Option<&str> {
    report.finalizers().iter().find_map(|name| name.strip_prefix(RECEIPT_PREFIX))
}

fn other_finalizers(report: &ReloaderReport) -> Vec<String> {
    report.finalizers().iter().filter(|name| !name.starts_with(RECEIPT_PREFIX)).cloned().collect()
}

fn lacks_phase(report: &ReloaderReport) -> bool {
    phase(report).is_none() && report.metadata.deletion_timestamp.is_none()
}

fn labels(settings: &Settings) -> BTreeMap<String, String> {
    let cluster = [("name", settings.identity.name.clone()), ("type", settings.identity.lowercase_type())];
    let mut labels = valid_labels(
        cluster.map(|(part, value)| (format!("reloaderreport.projectsveltos.io/cluster-{part}"), value)),
    );
    labels.extend(
        (settings.mode == Mode::Standalone)
            .then(|| (CONSUMER_LABEL.0.to_owned(), CONSUMER_LABEL.1.to_owned())),
    );
    labels
}
