//! Keeps a fleet in step with what one provider finds.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use futures::FutureExt;
use jiff::Timestamp;
use tokio::{
    sync::Mutex,
    task::JoinSet,
    time::{sleep, timeout},
};

use super::{Candidate, Source, candidate::Access};
use crate::{
    Backoff, Context, Controller, ControllerBuilder, Error, Event, Failure, Fleet, Next, fleet::Claim,
    slots::SLOT_TIME,
};

/// The cap is low, so that the fleet recovers soon after a provider is fixed.
const LISTING_BACKOFF: Backoff = Backoff::doubling(Duration::from_millis(200), Duration::from_secs(30));

struct ProviderReconciler {
    name: Arc<str>,
    source: Source,
    fleet: Fleet,
    tracked: HashMap<String, Tracked>,
}

struct Tracked {
    candidate: Candidate,
    /// The task that connects the member, which stops when dropped. `None` while the member's name is taken.
    connect_task: Option<JoinSet<()>>,
}

impl Source {
    /// `position` tells providers of one type apart.
    pub(crate) fn into_controller(self, position: usize, fleet: &Fleet) -> Controller {
        let name: Arc<str> = self.name.clone().unwrap_or_else(|| format!("{}-{position}", self.kind)).into();
        fleet.edit(None, |member_list| member_list.unlisted.insert(name.clone(), None).is_none());
        let builder = Controller::of_keys(&name).on_every_replica().backoff(LISTING_BACKOFF);
        let builder = self.rights.iter().cloned().fold(builder, ControllerBuilder::needs);
        builder.handle().enqueue(());
        let reconciler = Arc::new(Mutex::new(ProviderReconciler {
            name,
            source: self,
            fleet: fleet.clone(),
            tracked: HashMap::new(),
        }));
        builder.reconcile(move |(), context| {
            let reconciler = reconciler.clone();
            async move { reconciler.lock().await.sync(&context).await }
        })
    }
}

impl ProviderReconciler {
    async fn sync(&mut self, context: &Context<()>) -> Result<Next, Failure> {
        let mut found = Vec::new();
        let listed = self.source.provider.list(&mut found, context).await;
        let found = by_name(found, &self.source.prefix);
        if listed.is_ok() {
            for (name, _) in self.tracked.extract_if(|name, _| !found.contains_key(name)) {
                self.fleet.release(&name, Some(&self.name));
            }
        }
        for (name, mut candidate) in found {
            let labels = std::mem::take(&mut candidate.labels);
            self.track(name.clone(), candidate, context);
            self.fleet.set_labels(&name, &self.name, labels);
        }
        self.fleet.edit(None, |member_list| match (&listed, member_list.unlisted.get_mut(&self.name)) {
            (Ok(()), _) => member_list.unlisted.remove(&self.name).is_some(),
            (Err(failure), Some(known)) => {
                let error = Error::Invalid(format!("{} cannot list its clusters: {failure}", self.name));
                known.replace(error).is_none()
            }
            (Err(_), None) => false,
        });
        listed.map(|()| Next::on_change())
    }

    fn track(&mut self, name: String, candidate: Candidate, context: &Context<()>) {
        let unchanged = self.tracked.get(&name).filter(|tracked| tracked.candidate == candidate);
        if unchanged.is_some_and(|tracked| tracked.connect_task.is_some()) {
            return;
        }
        let claim = || self.fleet.claim(&name, Some(&self.name));
        // Try again after following the name, in case the name became free in between.
        let claimed = claim().or_else(|_| {
            context.follow_fleet(Some(&name));
            claim()
        });
        let connect_task = match claimed {
            Ok(claim) => {
                let mut connect_task = JoinSet::new();
                connect_task.spawn(connect_while_wanted(
                    self.fleet.clone(),
                    claim,
                    candidate.clone(),
                    self.source.backoff,
                ));
                Some(connect_task)
            }
            Err(_) if unchanged.is_some() => None,
            Err(error) => {
                report_problem(&self.fleet, &name, &candidate, &error);
                None
            }
        };
        self.tracked.insert(name, Tracked { candidate, connect_task });
    }
}

impl Drop for ProviderReconciler {
    fn drop(&mut self) {
        for name in self.tracked.keys() {
            self.fleet.release(name, Some(&self.name));
        }
    }
}

/// Keys the candidates by name. Two different clusters with one name are marked as broken, since picking one could
/// send work to the wrong cluster.
fn by_name(found: Vec<Candidate>, prefix: &str) -> BTreeMap<String, Candidate> {
    let mut named = BTreeMap::<_, Candidate>::new();
    for candidate in found {
        let first = named.entry(format!("{prefix}{}", candidate.name)).or_insert_with(|| candidate.clone());
        if *first != candidate {
            first.access = Err("the provider found two clusters of this name; rename one".into());
        }
    }
    named
}

async fn connect_while_wanted(fleet: Fleet, claim: Claim, candidate: Candidate, backoff: Backoff) {
    let Some(signals) = fleet.member(&claim.name).map(|member| member.signals) else { return };
    // Discard an earlier signal, since the loop reads the current state.
    signals.is_wanted_changed.notified().now_or_never();
    loop {
        if fleet.member(&claim.name).is_some_and(|member| member.is_wanted) {
            tokio::select! {
                () = Box::pin(connect(&fleet, &claim, &candidate, backoff)) => {}
                () = signals.is_wanted_changed.notified() => continue,
            }
        }
        if !fleet.replicas().is_sharded() {
            return;
        }
        signals.is_wanted_changed.notified().await;
    }
}

async fn connect(fleet: &Fleet, claim: &Claim, candidate: &Candidate, backoff: Backoff) {
    let mut failures = 0;
    loop {
        let slot = fleet.wait_for_connect_slot(claim).await;
        // Boxed, so that the future stays small while the member waits for a slot.
        let pause = match slot.run(Box::pin(attempt(fleet, claim, candidate))).await {
            Attempt::Done => return,
            Attempt::ExpiresAt(expiry) => {
                failures = 0;
                let left = Duration::try_from(Timestamp::now().duration_until(expiry)).unwrap_or_default();
                (left / 10 * 9).max(Duration::from_secs(10))
            }
            Attempt::Failed if backoff.gives_up(failures) => return,
            Attempt::Failed => {
                failures = failures.saturating_add(1);
                backoff.delay(failures - 1)
            }
        };
        sleep(pause).await;
    }
}

enum Attempt {
    /// The member is connected for good, or the claim has ended.
    Done,
    /// The member is connected with credentials that expire.
    ExpiresAt(Timestamp),
    Failed,
}

async fn attempt(fleet: &Fleet, claim: &Claim, candidate: &Candidate) -> Attempt {
    let note_problem = |error: &Error| {
        if fleet.set_problem(claim, error) {
            report_problem(fleet, &claim.name, candidate, error);
        }
    };
    // After a timeout, keep waiting for the same attempt. A hung plugin blocks a thread, and a new attempt would
    // block another.
    let time_limit = fleet.local().timeouts().request;
    let mut building = std::pin::pin!(candidate.link(fleet.local()));
    let built = match timeout(time_limit, &mut building).await {
        Ok(built) => built,
        Err(_) => {
            note_problem(&Error::Invalid(format!(
                "the credential plugin has not answered within {time_limit:?}"
            )));
            building.await
        }
    };
    let Ok(link) = built.inspect_err(note_problem) else { return Attempt::Failed };
    let expiry = link.expiry;
    let Some(cluster) = fleet.set_link(claim, link) else { return Attempt::Done };
    // Keep the slot during the first probe, whose handshake is most of the work. A provider's own client has already
    // made its handshake.
    if matches!(candidate.access, Ok(Access::Kubeconfig(_))) {
        let _ = timeout(SLOT_TIME, cluster.monitor().wait_for_first_probe()).await;
    }
    expiry.map_or(Attempt::Done, Attempt::ExpiresAt)
}

fn report_problem(fleet: &Fleet, name: &str, candidate: &Candidate, error: &Error) {
    tracing::warn!(cluster = name, %error, "the cluster's kubeconfig is not in use");
    if let Some(subject) = &candidate.subject {
        let event = Event::warning("KubeconfigRefused", format!("Cluster {name}: {error}"));
        fleet.local().try_queue_event((**subject).clone(), event);
    }
}
