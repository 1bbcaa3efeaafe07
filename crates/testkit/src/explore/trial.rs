#![expect(clippy::expect_used, reason = "a trial that cannot be set up fails its test")]

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use kube::core::ApiResource;
use parking_lot::Mutex;
use regex::Regex;
use serde_json::{Value, json};
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use super::{
    Point, Upset,
    outcome::{Outcome, masked, name, normalized},
    recorder::Recorder,
};
use crate::{ControlPlane, Fault, Proxy, Request};

/// How long a hang or a lag of the watches lasts.
const FAULT_DURATION: Duration = Duration::from_millis(700);
/// A run has ended once this long has passed with no write and no change.
const QUIET: Duration = Duration::from_millis(400);
/// The same for the run without faults, which has no expected outcome to wait for.
const QUIET_IF_UNDISTURBED: Duration = Duration::from_millis(1500);
/// Matches times, UIDs and hashes. Hashes often cover a UID or the namespace, and so differ in every run.
const RANDOM: &str = r"\d{4}-\d\d-\d\dT[\d:.]+Z|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{10,}";

/// One run of a scenario. Its methods panic if the control plane refuses them.
pub struct Trial {
    namespace: String,
    expected: Option<Outcome>,
    patience: Duration,
    injector: Arc<Injector>,
    recorders: Mutex<Vec<Recorder>>,
    masks: Mutex<Vec<Regex>>,
    /// The fields to leave out of the end state, each as a kind and a JSON pointer.
    ignored: Mutex<Vec<(String, String)>>,
    outcome: Mutex<Option<Outcome>>,
}

/// Counts writes and injects the fault. All of a trial's proxies share it.
#[derive(Default)]
struct Injector {
    point: Option<Point>,
    state: Mutex<State>,
    proxies: Mutex<Vec<Arc<Proxy>>>,
    crashed: Notify,
}

#[derive(Default)]
struct State {
    writes: usize,
    /// The request at which the fault was injected.
    faulted_request: Option<String>,
    /// The operator has crashed, and has not been restarted yet.
    is_down: bool,
    /// The operator has been restarted, and has opened no watch yet.
    is_starting: bool,
    /// The run does not count as quiet before this time.
    busy_until: Option<Instant>,
}

/// Whether writes to `path` are left uncounted: Events, Leases, and reviews (which store nothing).
fn is_uncounted(path: &str) -> bool {
    let segments: Vec<_> = path.split('/').skip(1).collect();
    matches!(
        segments[..],
        ["api", _, "namespaces", _, "events", ..]
            | [
                "apis",
                "events.k8s.io" | "coordination.k8s.io" | "authentication.k8s.io" | "authorization.k8s.io",
                ..
            ]
    )
}

impl Injector {
    fn fault_for(&self, request: &Request) -> Option<Fault> {
        let mut state = self.state.lock();
        if request.is_watch() && state.faulted_request.is_some() && !state.is_down {
            // The operator is recovering, and acts once its caches are filled.
            state.is_starting = false;
            state.busy_until = state.busy_until.max(Some(Instant::now() + QUIET));
        }
        if state.is_down {
            return Some(Fault::Hang);
        }
        if !request.is_write() || is_uncounted(&request.path) || request.query.contains("dryRun") {
            return None;
        }
        state.writes += 1;
        state.busy_until = state.busy_until.max(Some(Instant::now()));
        let upset = self.point.filter(|point| point.write == state.writes)?.upset;
        state.faulted_request = Some(format!("{} {}", request.method, request.path));
        if matches!(upset, Upset::Hang | Upset::LateEvents | Upset::HiddenEvents) {
            state.busy_until = Some(Instant::now() + FAULT_DURATION);
        } else if upset == Upset::Throttled {
            state.busy_until = Some(Instant::now() + Duration::from_millis(1300));
        } else if matches!(upset, Upset::CrashBefore | Upset::CrashAfter) {
            state.is_down = true;
            self.crashed.notify_one();
        }
        let on_watches = |disrupt: fn(&Proxy)| {
            self.proxies.lock().iter().for_each(|proxy| disrupt(proxy));
            None
        };
        match upset {
            Upset::CrashBefore => Some(Fault::Hang),
            Upset::CrashAfter | Upset::LostReply => Some(Fault::LoseReply),
            Upset::Hang => Some(Fault::Break(FAULT_DURATION)),
            Upset::Conflict => Some(Fault::Refuse(409)),
            Upset::Throttled => Some(Fault::Throttle(Duration::from_secs(1))),
            Upset::ServerError => Some(Fault::Refuse(500)),
            Upset::LateEvents => on_watches(|proxy| proxy.delay_watches(FAULT_DURATION)),
            Upset::HiddenEvents => on_watches(|proxy| proxy.expire_watches(FAULT_DURATION)),
            Upset::CutWatches => on_watches(Proxy::cut_watches),
        }
    }
}

impl std::fmt::Debug for Trial {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Trial")
            .field("namespace", &self.namespace)
            .field("fault", &self.injector.point)
            .finish_non_exhaustive()
    }
}

impl Trial {
    pub(super) fn new(fault: Option<(Point, Outcome)>, patience: Duration) -> Self {
        let (point, expected) = fault.unzip();
        let namespace = format!("trial-{:08x}", fastrand::u32(..));
        let masks = Mutex::new(vec![Regex::new(&namespace).expect("it is plain text")]);
        let injector = Arc::new(Injector { point, ..Injector::default() });
        let recorders = Mutex::default();
        let outcome = Mutex::default();
        Self { namespace, expected, patience, injector, recorders, masks, ignored: Mutex::default(), outcome }
    }

    /// Creates this trial's namespace and returns its name, which is the same in every control plane.
    pub async fn namespace(&self, plane: &ControlPlane) -> String {
        let manifest =
            json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": self.namespace } });
        plane.apply("", &manifest.to_string()).await.expect("the namespace is created");
        self.namespace.clone()
    }

    /// Starts the proxy through which the operator must reach `plane`. Writes are counted across all of a trial's
    /// proxies.
    pub async fn front(&self, plane: &ControlPlane) -> Arc<Proxy> {
        let proxy = Arc::new(Proxy::start(plane).await.expect("the proxy starts"));
        let injector = Arc::downgrade(&self.injector);
        proxy.intercept(move |request| injector.upgrade()?.fault_for(request));
        self.injector.proxies.lock().push(proxy.clone());
        proxy
    }

    /// Makes objects of this kind part of the end state, from their next change on.
    ///
    /// `effect` picks the part of an object that a user would notice, or `null`. Each change of that part is an
    /// effect, and so is the object's deletion. Effects on the same `track` must come in the same order in every
    /// run.
    pub async fn record(
        &self,
        track: &str,
        plane: &ControlPlane,
        resource: ApiResource,
        namespace: Option<&str>,
        effect: impl Fn(&Value) -> Value + Send + 'static,
    ) {
        let client = plane.client().expect("the control plane runs");
        let plane_id = std::ptr::from_ref(plane).addr();
        let recorder = Recorder::start(track, plane_id, client, resource, namespace, effect)
            .await
            .expect("the kind can be watched");
        self.recorders.lock().push(recorder);
    }

    /// Ignores text that matches this regular expression. The namespace is always ignored, and in the end state so
    /// are times, UIDs and hashes.
    pub fn mask(&self, pattern: &str) {
        self.masks.lock().push(Regex::new(pattern).expect("the pattern is valid"));
    }

    /// Leaves one field of a kind out of the end state, such as `/metadata/generation`.
    pub fn ignore(&self, kind: &str, pointer: &str) {
        self.ignored.lock().push((kind.to_owned(), pointer.to_owned()));
    }

    /// Runs `actions` while the operator that `start` returns is running, and then waits until nothing changes.
    ///
    /// A crash drops the value that `start` returned, and calls `start` again. `actions` is what a user does: it must
    /// bypass the proxy, and wait for what it expects.
    pub async fn play<T>(&self, start: impl AsyncFn() -> T, actions: impl Future<Output = ()>) {
        let operator = async {
            loop {
                let running = start().await;
                self.injector.crashed.notified().await;
                drop(running);
                let proxies = self.injector.proxies.lock().clone();
                for proxy in proxies {
                    proxy.wait_for_writes().await;
                }
                let mut state = self.injector.state.lock();
                state.is_down = false;
                state.is_starting = true;
            }
        };
        let outcome = tokio::select! {
            outcome = async { actions.await; self.settle().await } => outcome,
            never = operator => never,
        };
        *self.outcome.lock() = Some(outcome);
    }

    /// Waits until the run is quiet and has the expected outcome, or until `patience` is over.
    async fn settle(&self) -> Outcome {
        let deadline = Instant::now() + self.patience;
        let quiet = if self.expected.is_some() { QUIET } else { QUIET_IF_UNDISTURBED };
        loop {
            let changed_at =
                self.recorders.lock().iter().filter_map(|recorder| recorder.history.lock().changed_at).max();
            let (busy_until, is_down) = {
                let state = self.injector.state.lock();
                (state.busy_until, state.is_down || state.is_starting)
            };
            let is_quiet =
                !is_down && changed_at.max(busy_until).is_none_or(|last| last + quiet <= Instant::now());
            if is_quiet || deadline <= Instant::now() {
                let mut outcome = self.outcome_so_far();
                if !is_quiet {
                    outcome.effects.insert("the operator".into(), vec!["it never comes to rest".into()]);
                }
                if deadline <= Instant::now()
                    || self.expected.as_ref().is_none_or(|expected| *expected == outcome)
                {
                    return outcome;
                }
            }
            sleep(Duration::from_millis(50)).await;
        }
    }

    fn outcome_so_far(&self) -> Outcome {
        static RANDOM_MASK: std::sync::LazyLock<Regex> =
            std::sync::LazyLock::new(|| Regex::new(RANDOM).expect("it is valid"));
        let recorders = self.recorders.lock();
        let masks = self.masks.lock().clone();
        let all_masks = [&masks[..], std::slice::from_ref(&RANDOM_MASK)].concat();
        let mut outcome = Outcome::default();
        let mut tracks = BTreeMap::<_, Vec<_>>::new();
        for recorder in recorders.iter() {
            let history = recorder.history.lock();
            assert!(recorder.is_watching(), "the watch that records {} has ended", recorder.track);
            outcome
                .objects
                .extend(history.objects.values().map(|(object, _)| normalized(object, &all_masks)));
            tracks
                .entry(&recorder.track)
                .or_default()
                .extend(history.effects.iter().map(|effect| (recorder.plane_id, effect.clone())));
        }
        for (kind, pointer) in self.ignored.lock().iter() {
            let objects = outcome.objects.iter_mut().filter(|object| object["kind"] == *kind);
            objects.filter_map(|object| object.pointer_mut(pointer)).for_each(|field| *field = Value::Null);
        }
        outcome.objects.sort_by_cached_key(|object| (name(object), object.to_string()));
        for (track, mut effects) in tracks {
            // One server's revisions give the true order. Across servers, only the time of arrival can be compared.
            if effects.windows(2).all(|pair| pair[0].0 == pair[1].0) {
                effects.sort_by_key(|(_, effect)| effect.revision);
            } else {
                effects.sort_by_key(|(_, effect)| effect.seen);
            }
            outcome.effects.insert(
                track.clone(),
                effects.iter().map(|(_, effect)| masked(&effect.text, &masks)).collect(),
            );
        }
        outcome
    }

    pub(super) fn writes(&self) -> usize {
        self.injector.state.lock().writes
    }

    pub(super) fn faulted_request(&self) -> Option<String> {
        self.injector.state.lock().faulted_request.clone()
    }

    pub(super) async fn finish(self) -> Option<Outcome> {
        self.injector.proxies.lock().clear();
        for recorder in self.recorders.into_inner() {
            recorder.clear().await;
        }
        self.outcome.into_inner()
    }
}
