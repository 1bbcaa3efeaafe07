//! Turns evidence into a check's status.

use fairlead_api::kuberik::{Health, HealthCheckStatus};
use fairlead_evaluate::kstatus::{State, Verdict};
use fairlead_runtime::{conditions::whole_seconds, text::truncate};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::evidence::{Evidence, Obstacle, Source};

const MAX_MESSAGE_BYTES: usize = 16 << 10;

#[derive(Debug, PartialEq)]
pub(super) struct Report {
    pub(super) health: Health,
    pub(super) message: String,
    pub(super) failing_since: Option<Timestamp>,
    /// The API server kept something from being read.
    pub(super) incomplete: bool,
}

impl Report {
    fn new(health: Health, message: impl AsRef<str>) -> Self {
        let message = truncate(message.as_ref(), MAX_MESSAGE_BYTES).into_owned();
        Self { health, message, failing_since: None, incomplete: false }
    }

    fn obstructed(message: impl AsRef<str>, transient: bool) -> Self {
        let health = if transient { Health::Pending } else { Health::Unhealthy };
        Self { incomplete: transient, ..Self::new(health, message) }
    }

    pub(super) fn of(evidence: &Result<Evidence, Obstacle>, now: Timestamp) -> Self {
        let evidence = match evidence {
            Ok(evidence) => evidence,
            Err(obstacle) => return Self::obstructed(&obstacle.message, obstacle.transient),
        };
        let kustomization = &evidence.kustomization;
        let own = match &kustomization.verdict {
            Ok(verdict) => verdict,
            Err(error) => return Self::new(Health::Unhealthy, format!("Kustomization unhealthy: {error}")),
        };
        let detail = match kustomization.ready_message.as_str() {
            "" => own.message().to_owned(),
            ready => format!("{}: {ready}", own.message()),
        };
        let unsettled = match own.state(now) {
            State::Failed => {
                let report = Self::new(Health::Unhealthy, format!("Kustomization unhealthy: {detail}"));
                return Self { failing_since: own.failing_since(), ..report };
            }
            State::InProgress | State::Terminating => Some(detail),
            State::Current => {
                evidence.source.as_ref().and_then(|s| awaited(s, &kustomization.applied_revision))
            }
        };
        let unsettled =
            unsettled.map(|why| Self::new(Health::Pending, format!("Kustomization pending: {why}")));
        if evidence.objects.is_empty() {
            return unsettled
                .unwrap_or_else(|| Self::new(Health::Pending, "Kustomization has no managed resources"));
        }
        (Self::of_objects(evidence, now).or(unsettled)).unwrap_or_else(|| {
            Self::new(Health::Healthy, "Kustomization and all managed resources are healthy")
        })
    }

    /// `None` if every object that exists is current.
    fn of_objects(evidence: &Evidence, now: Timestamp) -> Option<Self> {
        let errors = |transient: bool| {
            let obstacles =
                evidence.objects.iter().filter_map(|(name, read)| Some((name, read.as_ref().err()?)));
            let listed = list(
                obstacles.filter(|(_, o)| o.transient == transient).map(|(name, o)| (name, &*o.message)),
            );
            listed.map(|listed| Self::obstructed(format!("Errors: {listed}"), transient))
        };
        let failures = || {
            let failed = || evidence.verdicts().filter(|(_, verdict)| verdict.state(now) == State::Failed);
            let listed = list(failed().map(|(name, verdict)| (name, verdict.message())))?;
            let failing_since = failed().filter_map(|(_, verdict)| verdict.failing_since()).max();
            Some(Self {
                failing_since,
                ..Self::new(Health::Unhealthy, format!("Unhealthy resources: {listed}"))
            })
        };
        let pending = || {
            let listed = list(evidence.verdicts().filter_map(|(name, verdict)| match verdict.state(now) {
                State::InProgress => Some((name, verdict.message())),
                State::Terminating => Some((name, "terminating")),
                State::Current | State::Failed => None,
            }))?;
            Some(Self::new(Health::Pending, format!("Pending resources: {listed}")))
        };
        // A failure that was seen outweighs an object that could not be.
        errors(false).or_else(failures).or_else(|| errors(true)).or_else(pending)
    }

    pub(super) fn into_status(self, stored: &HealthCheckStatus, now: Timestamp) -> HealthCheckStatus {
        let now = Time(whole_seconds(now));
        let same_health = stored.status.as_ref() == Some(&self.health);
        let same_failure = same_health && stored.message.as_ref() == Some(&self.message);
        // A failure that carries no time began when it was first seen.
        let began = || stored.last_error_time.clone().filter(|_| same_failure).unwrap_or(now.clone());
        let last_error_time = match self.health {
            Health::Unhealthy => {
                Some(self.failing_since.map_or_else(began, |since| Time(whole_seconds(since))))
            }
            _ => stored.last_error_time.clone(),
        };
        HealthCheckStatus {
            last_change_time: stored.last_change_time.clone().filter(|_| same_health).or(Some(now)),
            last_error_time,
            status: Some(self.health),
            message: Some(self.message),
        }
    }
}

impl Evidence {
    pub(super) fn verdicts(&self) -> impl Iterator<Item = (&String, &Verdict)> {
        self.objects.iter().filter_map(|(name, read)| Some((name, read.as_ref().ok()?.as_ref()?)))
    }
}

/// A new tag on the source leaves the Kustomization's generation alone, so only revisions show that it is behind.
fn awaited(source: &Source, applied: &str) -> Option<String> {
    match &source.revision {
        None => Some(format!("OCIRepository {} has not fetched its present tag", source.name)),
        Some(revision) => (revision != applied).then(|| format!("revision {revision} is not applied yet")),
    }
}

fn list<'a>(items: impl Iterator<Item = (&'a String, &'a str)>) -> Option<String> {
    let items: Vec<_> = items.map(|(name, detail)| format!("{name} ({detail})")).collect();
    (!items.is_empty()).then(|| items.join("; "))
}

#[cfg(test)]
mod tests {
    use fairlead_evaluate::kstatus;
    use serde_json::{Value, json};

    use super::{super::evidence::Kustomization, *};

    type Read = Result<Option<Verdict>, Obstacle>;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn with(type_: &str, status: &str, since: i64) -> Value {
        let condition =
            json!({ "type": type_, "status": status, "message": "why", "lastTransitionTime": at(since) });
        json!({ "status": { "conditions": [condition], "lastAppliedRevision": "1@sha256:a" } })
    }

    fn seen(object: &Value) -> Read {
        Ok(Some(kstatus::judge(object).unwrap()))
    }

    fn unread(transient: bool) -> Read {
        Err(Obstacle { message: "get error: no".into(), transient })
    }

    fn report(kustomization: &Value, source: Option<Source>, objects: Vec<Read>) -> Report {
        let objects = objects.into_iter().enumerate().map(|(n, read)| (format!("ns/{n}"), read)).collect();
        Report::of(
            &Ok(Evidence { kustomization: Kustomization::of(kustomization), source, objects }),
            at(100),
        )
    }

    fn said(kustomization: &Value, objects: Vec<Read>) -> String {
        let report = report(kustomization, None, objects);
        format!("{}: {}", report.health, report.message)
    }

    #[test]
    fn the_worst_news_decides() {
        let (ready, busy, stalled) =
            (with("Ready", "True", 1), with("Ready", "False", 1), with("Stalled", "True", 1));
        let going = json!({ "metadata": { "deletionTimestamp": at(1) } });
        for (kustomization, objects, expected) in [
            (&stalled, vec![unread(false)], "Unhealthy: Kustomization unhealthy: why"),
            (&ready, vec![], "Pending: Kustomization has no managed resources"),
            (&busy, vec![], "Pending: Kustomization pending: why: why"),
            (&busy, vec![seen(&stalled), unread(false)], "Unhealthy: Errors: ns/1 (get error: no)"),
            (
                &busy,
                vec![seen(&busy), seen(&stalled), unread(true)],
                "Unhealthy: Unhealthy resources: ns/1 (why)",
            ),
            (&ready, vec![seen(&ready), unread(true)], "Pending: Errors: ns/1 (get error: no)"),
            (
                &busy,
                vec![seen(&busy), seen(&going)],
                "Pending: Pending resources: ns/0 (why); ns/1 (terminating)",
            ),
            (&busy, vec![seen(&ready)], "Pending: Kustomization pending: why: why"),
            (
                &ready,
                vec![seen(&ready), Ok(None)],
                "Healthy: Kustomization and all managed resources are healthy",
            ),
        ] {
            assert_eq!(said(kustomization, objects), expected);
        }
    }

    #[test]
    fn a_managed_source_must_be_fetched_and_applied_before_health_counts() {
        let ready = with("Ready", "True", 1);
        let health = |observed: i64, revision: &str| {
            let mut source = ready.clone();
            source["metadata"] =
                json!({ "generation": 2, "annotations": { "rollout.kuberik.com/rollout": "web" } });
            source["status"]["observedGeneration"] = observed.into();
            source["status"]["artifact"] = json!({ "revision": revision });
            report(&ready, Source::of(&source), vec![seen(&ready)]).health
        };
        assert_eq!(health(1, "1@sha256:a"), Health::Pending);
        assert_eq!(health(2, "2@sha256:b"), Health::Pending);
        assert_eq!(health(2, "1@sha256:a"), Health::Healthy);
        assert_eq!(Source::of(&ready), None);
    }

    #[test]
    fn the_error_time_is_when_the_failure_began() {
        let ready = with("Ready", "True", 1);
        let step = |stored: &HealthCheckStatus, objects, now| {
            report(&ready, None, objects).into_status(stored, at(now))
        };
        let times = |status: &HealthCheckStatus| {
            [&status.last_change_time, &status.last_error_time]
                .map(|time| time.as_ref().unwrap().0.as_second())
        };
        let stalls = vec![seen(&with("Stalled", "True", 7)), seen(&with("Stalled", "True", 5))];
        assert_eq!(times(&step(&HealthCheckStatus::default(), stalls, 100)), [100, 7]);

        let refused = step(&HealthCheckStatus::default(), vec![unread(false)], 100);
        assert_eq!(times(&refused), [100, 100]);
        assert_eq!(
            step(&refused, vec![unread(false)], 130),
            refused,
            "a lasting failure is not written again"
        );
        assert_eq!(times(&step(&refused, vec![unread(true)], 130)), [130, 100]);
        assert_eq!(times(&step(&refused, vec![seen(&ready)], 160)), [160, 100]);
    }
}
