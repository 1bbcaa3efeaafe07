//! Keeps a source's report as it should be, and takes it away with the source.

mod plan;
pub(crate) mod send;
pub(crate) mod upkeep;

use fairlead_api::sveltos::{Bytes, Phase, Report, ReportStatus};
use fairlead_runtime::{Context, Error, QueueKey, View, text::truncate};
use fairlead_sveltos::{
    Mode, ReportSpec, Settings, SourceKind,
    report::{ReportOf, central, cluster_labels, creation, local, phase, set_phase},
    site::Site,
};
use kube::{Api, ResourceExt, core::Expression};
use serde_json::json;

use self::plan::{Step, drop_delivered_events, next_step};

/// Tells a report that an agentless agent wrote from a copy of the same name, which is not ours to delete.
const WRITTEN_DIRECTLY: &str = "fairlead.dev/agentless";
const MAX_FAILURE_BYTES: usize = 1024;

/// Where one source's report belongs, and how it is marked.
pub(crate) struct ReportWriter<'a, K: SourceKind> {
    settings: &'a Settings,
    site: Site,
    /// The report with nothing found yet.
    blank: ReportOf<K>,
}

/// The reports at a site.
pub(crate) fn view<K: SourceKind>(site: Site, settings: &Settings) -> View<ReportOf<K>> {
    if site != Site::Hub {
        return View::all().in_namespace(&settings.namespace);
    }
    // The namespace may hold the reports of a thousand other clusters.
    let labels = cluster_labels::<K>(settings).into_iter().map(|(key, value)| Expression::Equal(key, value));
    labels.fold(View::all().in_namespace(&settings.identity.namespace), View::with_labels)
}

/// The source whose report this is, if it is one that this agent keeps.
pub(crate) fn source_of<K: SourceKind>(
    report: &ReportOf<K>,
    site: Site,
    settings: &Settings,
) -> Option<String> {
    let cluster = report.spec.cluster();
    match site {
        Site::Hub => (*cluster == settings.identity.reported()
            && report.annotations().contains_key(WRITTEN_DIRECTLY))
        .then(|| report.spec.source().to_owned()),
        Site::Here | Site::Remote => cluster.cluster_name.is_empty().then(|| report.name_any()),
    }
}

impl<'a, K: SourceKind> ReportWriter<'a, K> {
    pub(crate) fn new(source: &str, site: Site, settings: &'a Settings) -> Self {
        let mut blank =
            if site == Site::Hub { central::<K>(source, settings) } else { local::<K>(source, settings) };
        match site {
            Site::Hub => drop(blank.annotations_mut().insert(WRITTEN_DIRECTLY.into(), "true".into())),
            Site::Here | Site::Remote => {
                blank.finalizers_mut().extend(K::REPORT_FINALIZER.map(str::to_owned))
            }
        }
        Self { settings, site, blank }
    }

    /// The report with this spec, about this writer's cluster.
    pub(crate) fn with(&self, mut spec: K::Report) -> ReportOf<K> {
        *spec.cluster_mut() = self.blank.spec.cluster().clone();
        Report { metadata: self.blank.metadata.clone(), spec, status: None }
    }

    fn place(&self) -> (Option<&str>, &str) {
        (self.blank.metadata.namespace.as_deref(), self.blank.metadata.name.as_deref().unwrap_or_default())
    }

    fn api(&self, context: &Context<impl QueueKey>) -> Api<ReportOf<K>> {
        Api::namespaced(context.cluster().client(), self.place().0.unwrap_or_default())
    }

    pub(crate) async fn version(&self, context: &Context) -> Result<Option<String>, Error> {
        let (namespace, name) = self.place();
        Ok(context.read(&view::<K>(self.site, self.settings)).await?.resource_version(namespace, name))
    }

    pub(crate) async fn read(&self, context: &Context<impl QueueKey>) -> Result<Option<ReportOf<K>>, Error> {
        let (namespace, name) = self.place();
        Ok(context.read(&view::<K>(self.site, self.settings)).await?.get(namespace, name)?)
    }

    /// As `read`, but it also finds a report that has lost the labels that it is watched by.
    pub(crate) async fn find(&self, context: &Context) -> Result<Option<ReportOf<K>>, Error> {
        match (self.read(context).await?, self.place()) {
            (None, (namespace, name)) if self.site == Site::Hub => {
                context.cluster().fetch(&View::all(), namespace, name).await
            }
            (stored, _) => Ok(stored),
        }
    }

    /// Writes until the report is `wanted`, and returns it. `None` if another finalizer keeps a deleted one.
    pub(crate) async fn converge(
        &self,
        mut stored: Option<ReportOf<K>>,
        wanted: &ReportOf<K>,
        context: &Context<impl QueueKey>,
    ) -> Result<Option<ReportOf<K>>, Error> {
        // A webhook that undoes a write must not keep the pass for ever.
        for _ in 0..8 {
            stored = match (next_step(stored.as_ref(), wanted), stored) {
                (None, stored) => return Ok(stored),
                (Some(Step::Create), _) | (_, None) => self.create(wanted, context).await?,
                (Some(Step::Release), Some(stored)) => {
                    if !release(&stored, K::REPORT_FINALIZER, context).await? {
                        return Ok(None);
                    }
                    None
                }
                (Some(Step::Announce), Some(stored)) => {
                    Some(set_phase(&stored, Phase::WaitingForDelivery, context).await?)
                }
                (Some(Step::Patch(patch)), Some(stored)) => Some(context.patch(&stored, patch).await?),
            };
        }
        Err(Error::Invalid(
            "the report does not keep what is written to it; is a webhook changing it?".into(),
        ))
    }

    /// Says in the report why its spec may be out of date, or takes that back. A source without a report gets none.
    pub(crate) async fn set_failure(&self, message: Option<String>, context: &Context) -> Result<(), Error> {
        let stored = self.read(context).await?.filter(|report| report.metadata.deletion_timestamp.is_none());
        let Some(stored) = stored else { return Ok(()) };
        let message = message.map(|message| truncate(&message, MAX_FAILURE_BYTES).into_owned());
        let status = stored.status.clone().unwrap_or_default();
        if status.agent_failure_message == message {
            return Ok(());
        }
        let status = ReportStatus { agent_failure_message: message, ..status };
        let mut written = context.write_status(&stored, &status).await?;
        // The definitions of Sveltos 1.14 drop the field, and then there is nothing new to collect.
        if written.status == stored.status {
            return Ok(());
        }
        if let Some(patch) = drop_delivered_events(&written) {
            written = context.patch(&written, patch).await?;
        }
        set_phase(&written, Phase::WaitingForDelivery, context).await.map(drop)
    }

    async fn create(
        &self,
        report: &ReportOf<K>,
        context: &Context<impl QueueKey>,
    ) -> Result<Option<ReportOf<K>>, Error> {
        let (namespace, name) = self.place();
        match self.api(context).create(&creation(), report).await.map_err(Error::from) {
            // The cache is behind.
            Err(error) if error.is_already_exists() => {
                context.cluster().fetch(&View::all(), namespace, name).await
            }
            Err(error) if error.is_not_found() && self.settings.mode == Mode::Standalone => {
                context.ensure_namespace(&self.settings.namespace).await.map(|()| None)
            }
            created => created.map(Some),
        }
    }

    /// Deletes the report. Returns whether there was one, and whether the source may go now.
    pub(crate) async fn retire(&self, context: &Context) -> Result<(bool, bool), Error> {
        let stored = match self.read(context).await {
            Err(Error::NotServed(_)) => None,
            stored => stored?.filter(|report| source_of::<K>(report, self.site, self.settings).is_some()),
        };
        let Some(mut report) = stored else { return Ok((false, true)) };
        if report.metadata.deletion_timestamp.is_some() {
            return Ok((true, phase(&report) == Some(Phase::Processed) || K::REPORT_FINALIZER.is_none()));
        }
        // This is how a collector comes to look at it once more.
        if K::REPORT_FINALIZER.is_some() {
            report = set_phase(&report, Phase::WaitingForDelivery, context).await?;
        }
        context.delete(&report).await?;
        Ok((true, K::REPORT_FINALIZER.is_none() || report.finalizers().is_empty()))
    }
}

/// The events that a report still has to deliver.
pub(crate) fn undelivered<R: ReportSpec>(report: &Report<R>) -> Vec<Bytes> {
    if phase(report) == Some(Phase::Processed) { Vec::new() } else { report.spec.events().to_vec() }
}

/// Takes our finalizer off a deleted report. Returns whether that was its last.
async fn release<R: ReportSpec>(
    report: &Report<R>,
    ours: Option<&str>,
    context: &Context<impl QueueKey>,
) -> Result<bool, Error> {
    let others: Vec<_> = report.finalizers().iter().filter(|name| Some(name.as_str()) != ours).collect();
    if others.len() < report.finalizers().len() {
        match context.patch(report, json!({ "metadata": { "finalizers": others } })).await {
            Err(error) if !error.is_not_found() => return Err(error),
            _ => {}
        }
    }
    Ok(others.is_empty())
}
