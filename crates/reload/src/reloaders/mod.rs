//! Sveltos's side of reloading: which Reloaders count, and where their reports go.

mod send;
mod writer;

use std::{collections::HashSet, sync::Arc};

use fairlead_api::sveltos::{Object, ReloaderReportSpec, ReloaderSpec, Report};
use fairlead_runtime::{Context, Controller, Error, Failure, Key, Next, QueueKey, View};
use fairlead_sveltos::{COMPONENT, Settings, finalizer, location::Location};
use kube::core::Expression;
use parking_lot::Mutex;

pub(crate) use self::writer::ReportWriter;

const FINALIZER: &str = "reloader.finalizer.projectsveltos.io";
/// The label on a report that a standalone role wrote for itself to consume.
const OWN: (&str, &str) = ("fairlead.dev/consumer", "reload");

type ReloaderReport = Report<ReloaderReportSpec>;

/// The Reloaders that an agent with certain settings serves.
#[derive(Clone)]
pub struct Reloaders(Arc<Settings>);

impl Reloaders {
    /// Unless the mode is standalone or managed without sending, the agent role must run too.
    pub fn new(settings: &Settings) -> Self {
        Self(Arc::new(settings.clone()))
    }

    pub(crate) fn watched_namespaces(&self) -> &[String] {
        &self.0.watched_namespaces
    }

    /// The controllers that maintain the Reloaders' finalizers and send their reports.
    pub(crate) fn controllers(&self) -> Vec<Controller> {
        let locations =
            Location::all(&self.0).into_iter().filter(|location| *location != Location::Management);
        let of_location = |location| {
            [
                Some(finalizers(location, &self.0)),
                self.0.sends_reports.then(|| send::controller(location, &self.0)),
            ]
        };
        locations.flat_map(of_location).flatten().collect()
    }

    /// Finds where the Reloaders are now. The reconcile runs again when that changes.
    ///
    /// # Errors
    ///
    /// If a cluster that it needs cannot be reached.
    pub(crate) async fn writer<K: QueueKey>(&self, context: &Context<K>) -> Result<ReportWriter<K>, Error> {
        ReportWriter::find(self.0.clone(), context).await
    }

    /// The reports that a standalone role has written.
    pub(crate) fn own_reports(&self) -> View<ReloaderReport> {
        View::all().in_namespace(&self.0.namespace).with_labels(Expression::Equal(OWN.0.into(), OWN.1.into()))
    }
}

fn finalizers(location: Location, settings: &Arc<Settings>) -> Controller {
    let settings = settings.clone();
    let served = Arc::<Mutex<HashSet<Key>>>::default();
    let gone = served.clone();
    Controller::of(&location.name("reloader"), View::<Object<ReloaderSpec>>::all())
        .in_clusters(location.clusters())
        .component(COMPONENT)
        .workers(4)
        .on_deleted(move |context| {
            gone.lock().remove(context.key());
            async { Ok(()) }
        })
        .reconcile(move |reloader, context| {
            keep_finalizer(reloader, location, settings.clone(), served.clone(), context)
        })
}

async fn keep_finalizer(
    reloader: Object<ReloaderSpec>,
    location: Location,
    settings: Arc<Settings>,
    served: Arc<Mutex<HashSet<Key>>>,
    context: Context,
) -> Result<Next, Failure> {
    if location.handles(&reloader, &settings, &context).await? {
        served.lock().insert(context.key().clone());
        finalizer::add(&reloader, FINALIZER, &context).await?;
    } else {
        let was_served = served.lock().contains(context.key());
        finalizer::remove(&reloader, FINALIZER, was_served, &context).await?;
        served.lock().remove(context.key());
    }
    Ok(Next::on_change())
}
