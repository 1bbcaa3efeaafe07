//! What Flux's Kustomizations and OCIRepositories report.
//!
//! Their controllers advance `status.observedGeneration` only on success, and retry a failure without calling it
//! `Stalled`. So a failure shows only in the `Ready` condition.

use fairlead_api::fleet::{FaultKind, KnownFault};
use fairlead_evaluate::kstatus;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use crate::{
    deployer::Progress,
    inventory::{Entry, InvalidEntry, Item},
    object::{Condition, object_id},
};

const DEPENDENCY_NOT_READY: &str = "DependencyNotReady";
const HEALTH_CHECK_FAILED: &str = "HealthCheckFailed";

/// Phrases, in lower case, that mark an error as coming from an unreachable or busy server.
const TRANSIENT: [&str; 14] = [
    "bad gateway",
    "connection refused",
    "connection reset",
    "context deadline exceeded",
    "etcdserver: request timed out",
    "etcdserver: leader changed",
    "gateway timeout",
    "i/o timeout",
    "internal server error",
    "no endpoints available",
    "service unavailable",
    "tls handshake timeout",
    "too many requests",
    "toomanyrequests",
];

/// Whether an error says that a server was out of reach or busy.
pub fn is_transient(message: &str) -> bool {
    let message = message.to_lowercase();
    TRANSIENT.iter().any(|words| message.contains(words))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    metadata: ObjectMeta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    suspend: bool,
    wait: bool,
    health_checks: Vec<IgnoredAny>,
    source_ref: SourceRef,
    r#ref: OciRef,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct SourceRef {
    kind: String,
    namespace: Option<String>,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OciRef {
    tag: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: Option<i64>,
    conditions: Vec<Condition>,
    last_applied_revision: String,
    last_attempted_revision: String,
    inventory: Entries,
    history: Vec<Build>,
    artifact: Artifact,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entries {
    entries: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Build {
    digest: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Artifact {
    revision: Option<String>,
}

/// The part of the status that Kustomizations and OCIRepositories have in common.
#[derive(Clone, Debug, PartialEq)]
struct Reconciliation {
    generation: Option<i64>,
    /// Whether `status.observedGeneration` is the present generation.
    is_observed: bool,
    conditions: Vec<Condition>,
    status: Result<kstatus::Verdict, kstatus::InvalidStatus>,
}

impl Reconciliation {
    fn new(object: &Value, manifest: &Manifest) -> Self {
        Self {
            generation: manifest.metadata.generation,
            is_observed: manifest.status.observed_generation == manifest.metadata.generation,
            conditions: manifest.status.conditions.clone(),
            status: kstatus::judge(object),
        }
    }

    fn condition(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == name)
    }

    /// The condition, if it is about the present generation and has this status.
    fn current_condition(&self, name: &str, status: &str) -> Option<&Condition> {
        let is_current = |condition: &Condition| match condition.observed_generation {
            Some(generation) => Some(generation) == self.generation,
            None => self.is_observed,
        };
        self.condition(name).filter(|condition| condition.status == status && is_current(condition))
    }

    fn is_ready(&self) -> bool {
        self.is_observed && self.current_condition("Ready", "True").is_some()
    }

    fn failure(&self) -> Option<&Condition> {
        self.current_condition("Ready", "False")
            .filter(|ready| ![DEPENDENCY_NOT_READY, "Progressing"].contains(&&*ready.reason))
    }

    fn progress(&self) -> Progress {
        let status = match &self.status {
            Ok(status) => status,
            Err(error) => return Progress::Stalled(error.to_string()),
        };
        if let Some(stalled) = self.current_condition("Stalled", "True") {
            return Progress::Stalled(stalled.message.clone());
        }
        if let Some(failure) = self.failure() {
            return match failure.reason != HEALTH_CHECK_FAILED && is_transient(&failure.message) {
                true => Progress::AwaitingRetry(reason_and_message(failure)),
                false => Progress::Failing(reason_and_message(failure)),
            };
        }
        let waiting = self.current_condition("Ready", "False").or(self.current_condition("Ready", "Unknown"));
        match status.state(Timestamp::MIN) {
            kstatus::State::Current if self.is_ready() => Progress::Done,
            kstatus::State::Current => Progress::Pending("Flux has not reported on it".to_owned()),
            _ => Progress::Pending(waiting.map_or(status.message(), |ready| &ready.message).to_owned()),
        }
    }
}

fn reason_and_message(condition: &Condition) -> String {
    match &*condition.reason {
        "" => condition.message.clone(),
        reason => format!("{reason}: {}", condition.message),
    }
}

/// One observation of a Kustomization.
#[derive(Clone, Debug, PartialEq)]
pub struct Kustomization {
    /// The Kustomization's namespace.
    pub namespace: String,
    /// The Kustomization's name.
    pub name: String,
    /// The objects that Flux has applied.
    pub inventory: Vec<Result<Item, InvalidEntry>>,
    /// The digest of the manifests that Flux last built. Flux reports it since version 2.7.
    pub build_digest: Option<String>,
    /// Whether `spec.suspend` is set.
    pub is_suspended: bool,
    /// Whether Flux waits for the applied objects to be healthy.
    pub checks_health: bool,
    source: SourceRef,
    applied_revision: String,
    /// The source revision that Flux last tried to build.
    pub attempted_revision: String,
    reconciliation: Reconciliation,
}

impl Kustomization {
    /// Decodes a Kustomization. One that cannot be decoded counts as not reconciled.
    pub fn new(object: &Value) -> Self {
        let manifest = Manifest::deserialize(object).unwrap_or_default();
        let reconciliation = Reconciliation::new(object, &manifest);
        // When one reconciliation follows another at once, Flux can leave `lastAppliedRevision` at the first.
        let ready = reconciliation.current_condition("Ready", "True");
        let revision_in_message =
            ready.and_then(|ready| ready.message.strip_prefix("Applied revision: ")).map(str::to_owned);
        Self {
            reconciliation,
            inventory: manifest.status.inventory.entries.iter().map(Entry::parse).collect(),
            build_digest: manifest.status.history.into_iter().next().map(|build| build.digest),
            namespace: manifest.metadata.namespace.unwrap_or_default(),
            name: manifest.metadata.name.unwrap_or_default(),
            is_suspended: manifest.spec.suspend,
            checks_health: manifest.spec.wait || !manifest.spec.health_checks.is_empty(),
            source: manifest.spec.source_ref,
            applied_revision: revision_in_message.unwrap_or(manifest.status.last_applied_revision),
            attempted_revision: manifest.status.last_attempted_revision,
        }
    }

    /// The namespace and the name of its source, if that is an OCIRepository.
    pub fn repository(&self) -> Option<(&str, &str)> {
        let namespace = self.source.namespace.as_deref().filter(|namespace| !namespace.is_empty());
        (self.source.kind == "OCIRepository")
            .then(|| (namespace.unwrap_or(&self.namespace), &*self.source.name))
    }

    /// Whether Flux has applied the present spec and, if `source_tag` is given, that tag of the source.
    pub fn has_applied(&self, source_tag: Option<&str>) -> bool {
        (self.reconciliation.is_ready() || self.waits_for_health())
            && source_tag.is_none_or(|tag| has_tag(&self.attempted_revision, tag))
    }

    /// When the Kustomization became `Stalled`, if it is.
    pub fn stalled_since(&self) -> Option<Timestamp> {
        self.reconciliation.current_condition("Stalled", "True")?.last_transition_time
    }

    /// Whether Flux still waits for the health of an earlier spec, or of another tag than `source_tag`. It applies
    /// nothing new until that wait ends.
    pub fn awaits_earlier_release(&self, source_tag: Option<&str>) -> bool {
        let is_waiting =
            self.reconciliation.condition("Healthy").is_some_and(|healthy| healthy.status == "Unknown")
                && self.reconciliation.condition("Ready").is_some_and(|ready| ready.status == "Unknown");
        let is_other_tag = source_tag.is_some_and(|tag| !has_tag(&self.attempted_revision, tag));
        is_waiting && (is_other_tag || self.reconciliation.current_condition("Ready", "Unknown").is_none())
    }

    pub(crate) fn id(&self) -> String {
        object_id("Kustomization", &self.namespace, &self.name)
    }

    /// The generation and the attempted revision. One of them changes with each release.
    pub(crate) fn attempt(&self) -> (Option<i64>, String) {
        (self.reconciliation.generation, self.attempted_revision.clone())
    }

    pub(crate) fn fault(&self) -> Option<KnownFault> {
        let reason = Some(self.reconciliation.failure()?.reason.clone());
        Some(KnownFault { object: self.id(), kind: FaultKind::Failed, reason, ..KnownFault::default() })
    }

    /// Whether Flux has applied the objects, and its health check is still running or has failed.
    pub(crate) fn waits_for_health(&self) -> bool {
        let reconciliation = &self.reconciliation;
        let is_checking = reconciliation.current_condition("Healthy", "Unknown").is_some()
            && reconciliation.current_condition("Ready", "Unknown").is_some();
        is_checking || reconciliation.failure().is_some_and(|failure| failure.reason == HEALTH_CHECK_FAILED)
    }

    /// When Flux's health check failed, if it failed on workloads only.
    pub(crate) fn workload_check_failed_at(&self) -> Option<Timestamp> {
        self.reconciliation.failure().filter(|_| self.failed_only_on_workloads())?.last_transition_time
    }

    /// Whether Flux's health check has failed, and names only workloads of the inventory. Flux gives up on a
    /// StatefulSet at its first back-off, so the Pods' history is better evidence.
    fn failed_only_on_workloads(&self) -> bool {
        let Some(failure) =
            self.reconciliation.failure().filter(|failure| failure.reason == HEALTH_CHECK_FAILED)
        else {
            return false;
        };
        let workloads = self.inventory.iter().flatten().filter(|item| item.workload_kind().is_some());
        let is_named = |item: &&Item| {
            failure
                .message
                .contains(&format!("{} status: ", object_id(&item.kind.kind, &item.namespace, &item.name)))
        };
        let named = workloads.filter(is_named).count();
        named > 0 && named == failure.message.matches(" status: ").count()
    }

    /// A new tag on the source does not change the Kustomization's generation, so revisions are compared instead.
    /// `was_seen_done` distinguishes a periodic reconciliation from the first one, since their statuses look alike.
    pub(crate) fn progress(&self, wanted_revision: Option<&str>, was_seen_done: bool) -> Progress {
        let reconciliation = &self.reconciliation;
        let is_applied = wanted_revision.is_none_or(|wanted| wanted == self.applied_revision);
        let is_attempted = wanted_revision.is_none_or(|wanted| wanted == self.attempted_revision);
        // Without a wanted revision the release is the spec, and later commits to the source are not part of it.
        let was_done = reconciliation.is_observed && is_applied && is_attempted;
        let dependency = reconciliation
            .current_condition("Ready", "False")
            .filter(|ready| ready.reason == DEPENDENCY_NOT_READY);
        if let Some(dependency) = dependency.filter(|_| !was_done) {
            return Progress::AwaitingDependency(reason_and_message(dependency));
        }
        let behind = || {
            Progress::Pending(format!("revision {} is not applied yet", wanted_revision.unwrap_or_default()))
        };
        // After a failure, `lastAppliedRevision` still names the previous revision, which a rollback wants again.
        let is_current = is_attempted || (is_applied && reconciliation.is_ready());
        if !is_current {
            return behind();
        }
        match reconciliation.progress() {
            Progress::Done if !is_applied => behind(),
            Progress::Failing(why) if self.failed_only_on_workloads() => Progress::AwaitingRetry(why),
            Progress::Failing(why)
                if was_done && !self.applied_revision.is_empty() && !self.waits_for_health() =>
            {
                Progress::AwaitingRetry(why)
            }
            Progress::Pending(_) if was_done && was_seen_done => Progress::Done,
            Progress::Pending(why) if self.waits_for_health() => Progress::CheckingHealth(why),
            Progress::Pending(why) if dependency.is_some() => Progress::AwaitingRetry(why),
            progress => progress,
        }
    }
}

/// One observation of an OCIRepository.
#[derive(Clone, Debug, PartialEq)]
pub struct Repository {
    /// The OCIRepository's name.
    pub name: String,
    /// The revision that Flux has fetched for the present spec, or `None` if it has not fetched one yet.
    pub revision: Option<String>,
    pub(crate) is_suspended: bool,
    reconciliation: Reconciliation,
}

impl Repository {
    /// Decodes an OCIRepository. One that cannot be decoded counts as not fetched.
    pub fn new(object: &Value) -> Self {
        let manifest = Manifest::deserialize(object).unwrap_or_default();
        let reconciliation = Reconciliation::new(object, &manifest);
        // An artifact stays good while the registry is down.
        let is_wanted = |revision: &String| {
            reconciliation.is_ready()
                || (reconciliation.is_observed && has_tag(revision, &manifest.spec.r#ref.tag))
        };
        Self {
            name: manifest.metadata.name.unwrap_or_default(),
            revision: manifest.status.artifact.revision.filter(is_wanted),
            is_suspended: manifest.spec.suspend,
            reconciliation,
        }
    }

    pub(crate) fn generation(&self) -> Option<i64> {
        self.reconciliation.generation
    }

    /// `None` unless its controller reports a failure.
    pub(crate) fn progress(&self) -> Option<Progress> {
        let progress = self.reconciliation.progress();
        (self.reconciliation.failure().is_some() || matches!(progress, Progress::Stalled(_)))
            .then_some(progress)
    }
}

/// A revision is `TAG@DIGEST`, or the digest alone if the source names one. `tag` may have a digest too.
fn has_tag(revision: &str, tag: &str) -> bool {
    match tag.split_once('@') {
        Some((_, digest)) => revision.ends_with(digest),
        None => revision.split_once('@').is_some_and(|(found, _)| found == tag),
    }
}
