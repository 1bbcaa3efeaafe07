//! Creates, updates and deletes a source's report.

pub(crate) mod cleanup;
mod plan;
pub(crate) mod send;

use fairlead_api::sveltos::{Bytes, Phase, Report};
use fairlead_runtime::{Context, Error, QueueKey, View, text::truncate};
use fairlead_sveltos::{
    Mode, ReportSpec, Settings, SourceKind,
    location::Location,
    report::{ReportOf, cluster_labels, local_report, management_report, phase, post_params, set_phase},
};
use kube::{Api, ResourceExt, core::Expression};
use serde_json::json;

use self::plan::{Step, drop_delivered_events, next_step};

/// Marks a report that an agentless agent wrote. A copy that another agent sent has the same name, and must not be
/// deleted.
const WRITTEN_DIRECTLY: &str = "fairlead.dev/agentless";
const MAX_FAILURE_BYTES: usize = 1024;

/// Reads and writes one source's report.
pub(crate) struct ReportWriter<'a, K: SourceKind> {
    settings: &'a Settings,
    location: Location,
    /// The report's metadata, with an empty spec.
    blank: ReportOf<K>,
}

/// The result of [`ReportWriter::delete`].
pub(crate) struct Deletion {
    pub(crate) had_report: bool,
    /// Whether the source's finalizer may go, because no collector still has to see the report's deletion.
    pub(crate) may_remove_finalizer: bool,
}

/// The reports at a location.
pub(crate) fn view<K: SourceKind>(location: Location, settings: &Settings) -> View<ReportOf<K>> {
    if location != Location::Management {
        return View::all().in_namespace(&settings.namespace);
    }
    // The namespace may hold the reports of a thousand other clusters.
    let labels = cluster_labels::<K>(settings).into_iter().map(|(key, value)| Expression::Equal(key, value));
    labels.fold(View::all().in_namespace(&settings.identity.namespace), View::with_labels)
}

/// The name of the report's source, or `None` if this agent does not manage the report.
pub(crate) fn source_of<K: SourceKind>(
    report: &ReportOf<K>,
    location: Location,
    settings: &Settings,
) -> Option<String> {
    let cluster = report.spec.cluster();
    match location {
        Location::Management => (*cluster == settings.identity.reported()
            && report.annotations().contains_key(WRITTEN_DIRECTLY))
        .then(|| report.spec.source().to_owned()),
        Location::Local | Location::Remote => cluster.cluster_name.is_empty().then(|| report.name_any()),
    }
}

impl<'a, K: SourceKind> ReportWriter<'a, K> {
    pub(crate) fn new(source: &str, location: Location, settings: &'a Settings) -> Self {
        let mut blank;
        if location == Location::Management {
            blank = management_report::<K>(source, settings);
            blank.annotations_mut().insert(WRITTEN_DIRECTLY.into(), "true".into());
        } else {
            blank = local_report::<K>(source, settings);
            blank.finalizers_mut().extend(K::REPORT_FINALIZER.map(str::to_owned));
        }
        Self { settings, location, blank }
    }

    /// The report with this spec, about this writer's cluster.
    pub(crate) fn report_with(&self, mut spec: K::Report) -> ReportOf<K> {
        *spec.cluster_mut() = self.blank.spec.cluster().clone();
        Report { metadata: self.blank.metadata.clone(), spec, status: None }
    }

    fn namespace_and_name(&self) -> (Option<&str>, &str) {
        (self.blank.metadata.namespace.as_deref(), self.blank.metadata.name.as_deref().unwrap_or_default())
    }

    fn api(&self, context: &Context<impl QueueKey>) -> Api<ReportOf<K>> {
        Api::namespaced(context.cluster().client(), self.namespace_and_name().0.unwrap_or_default())
    }

    pub(crate) async fn resource_version(&self, context: &Context) -> Result<Option<String>, Error> {
        let (namespace, name) = self.namespace_and_name();
        Ok(context.read(&view::<K>(self.location, self.settings)).await?.resource_version(namespace, name))
    }

    pub(crate) async fn read(&self, context: &Context<impl QueueKey>) -> Result<Option<ReportOf<K>>, Error> {
        let (namespace, name) = self.namespace_and_name();
        Ok(context.read(&view::<K>(self.location, self.settings)).await?.get(namespace, name)?)
    }

    /// Like `read`, but also finds a report that has lost the labels which the watch selects.
    pub(crate) async fn find(&self, context: &Context) -> Result<Option<ReportOf<K>>, Error> {
        match (self.read(context).await?, self.namespace_and_name()) {
            (None, (namespace, name)) if self.location == Location::Management => {
                context.cluster().fetch(&View::all(), namespace, name).await
            }
            (stored, _) => Ok(stored),
        }
    }

    /// Writes until the report equals `wanted`, and returns it. `None` if a deleted report is held by someone else's
    /// finalizer.
    pub(crate) async fn converge(
        &self,
        mut stored: Option<ReportOf<K>>,
        wanted: &ReportOf<K>,
        context: &Context<impl QueueKey>,
    ) -> Result<Option<ReportOf<K>>, Error> {
        // The loop is bounded in case a webhook undoes each write.
        for _ in 0..8 {
            stored = match (next_step(stored.as_ref(), wanted), stored) {
                (None, stored) => return Ok(stored),
                (Some(Step::Create), _) | (_, None) => self.create(wanted, context).await?,
                (Some(Step::RemoveFinalizer), Some(stored)) => {
                    if !remove_finalizer(&stored, K::REPORT_FINALIZER, context).await? {
                        return Ok(None);
                    }
                    None
                }
                (Some(Step::ResetPhase), Some(stored)) => {
                    Some(set_phase(&stored, Phase::WaitingForDelivery, context).await?)
                }
                (Some(Step::Patch(patch)), Some(stored)) => Some(context.patch(&stored, patch).await?),
            };
        }
        Err(Error::Invalid(
            "the report does not keep what is written to it; is a webhook changing it?".into(),
        ))
    }

    /// Sets or clears `status.agentFailureMessage`, which says why the spec may be out of date. Does not create a
    /// missing report.
    pub(crate) async fn set_failure(&self, message: Option<String>, context: &Context) -> Result<(), Error> {
        let stored = self.read(context).await?.filter(|report| report.metadata.deletion_timestamp.is_none());
        let Some(mut stored) = stored else { return Ok(()) };
        let message = message.map(|message| truncate(&message, MAX_FAILURE_BYTES).into_owned());
        let mut status = stored.status.clone().unwrap_or_default();
        if status.agent_failure_message == message {
            return Ok(());
        }
        if let Some(patch) = drop_delivered_events(&stored) {
            stored = context.patch(&stored, patch).await?;
        }
        status.agent_failure_message = message;
        status.phase = Some(Phase::WaitingForDelivery);
        context.write_status(&stored, &status).await.map(drop)
    }

    async fn create(
        &self,
        report: &ReportOf<K>,
        context: &Context<impl QueueKey>,
    ) -> Result<Option<ReportOf<K>>, Error> {
        let (namespace, name) = self.namespace_and_name();
        match self.api(context).create(&post_params(), report).await.map_err(Error::from) {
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

    pub(crate) async fn delete(&self, context: &Context) -> Result<Deletion, Error> {
        let stored = match self.read(context).await {
            Err(Error::NotServed(_)) => None,
            stored => stored?.filter(|report| source_of::<K>(report, self.location, self.settings).is_some()),
        };
        let Some(mut report) = stored else {
            return Ok(Deletion { had_report: false, may_remove_finalizer: true });
        };
        if report.metadata.deletion_timestamp.is_some() {
            let may_remove_finalizer =
                phase(&report) == Some(Phase::Processed) || K::REPORT_FINALIZER.is_none();
            return Ok(Deletion { had_report: true, may_remove_finalizer });
        }
        // Resetting the phase makes a collector read the report once more, and see the deletion.
        if K::REPORT_FINALIZER.is_some() {
            report = set_phase(&report, Phase::WaitingForDelivery, context).await?;
        }
        context.delete(&report).await?;
        let may_remove_finalizer = K::REPORT_FINALIZER.is_none() || report.finalizers().is_empty();
        Ok(Deletion { had_report: true, may_remove_finalizer })
    }
}

/// The events that a report still has to deliver.
pub(crate) fn undelivered<R: ReportSpec>(report: &Report<R>) -> Vec<Bytes> {
    if phase(report) == Some(Phase::Processed) { Vec::new() } else { report.spec.events().to_vec() }
}

/// Removes our finalizer from a deleted report. Returns whether no finalizer is left.
async fn remove_finalizer<R: ReportSpec>(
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
