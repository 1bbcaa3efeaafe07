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
const CONSUMER_LABEL: (&str, &str) = ("fairlead.dev/consumer", "reload");

type ReloaderReport = Report<ReloaderReportSpec>;

/// The Sveltos Reloaders that this process serves, as the agent's settings define them.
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
        let mut controllers = Vec::new();
        for location in Location::all(&self.0) {
            if location == Location::Management {
                continue;
            }
            controllers.push(finalizer_controller(location, &self.0));
            if self.0.sends_reports {
                controllers.push(send::controller(location, &self.0));
            }
        }
        controllers
    }

    /// A writer for the Reloaders' current location. The reconcile runs again when the location changes.
    pub(crate) async fn writer<K: QueueKey>(&self, context: &Context<K>) -> Result<ReportWriter<K>, Error> {
        ReportWriter::new(self.0.clone(), context).await
    }

    /// The reports that a standalone role has written.
    pub(crate) fn own_reports(&self) -> View<ReloaderReport> {
        View::all()
            .in_namespace(&self.0.namespace)
            .with_labels(Expression::Equal(CONSUMER_LABEL.0.into(), CONSUMER_LABEL.1.into()))
    }
}

fn finalizer_controller(location: Location, settings: &Arc<Settings>) -> Controller {
    let settings = settings.clone();
    let served = Arc::<Mutex<HashSet<Key>>>::default();
    let for_cleanup = served.clone();
    Controller::of(&location.controller_name("reloader"), View::<Object<ReloaderSpec>>::all())
        .in_clusters(location.clusters())
        .component(COMPONENT)
        .workers(4)
        .on_deleted(move |context| {
            for_cleanup.lock().remove(context.key());
            async { Ok(()) }
        })
        .reconcile(move |reloader, context| {
            reconcile_finalizer(reloader, location, settings.clone(), served.clone(), context)
        })
}

async fn reconcile_finalizer(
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
