//! Turns what was observed into a check's status.

use fairlead_api::kuberik::{Health, HealthCheckStatus};
use fairlead_health::{KustomizationHealth, Monitor, Observed, Policy, State};
use fairlead_runtime::{conditions::whole_seconds, text::truncate};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::observe::{Observation, ReadError, listed_name};

const MAX_MESSAGE_BYTES: usize = 16 << 10;

#[derive(Debug, PartialEq)]
pub(super) struct Report {
    pub(super) health: Health,
    pub(super) message: String,
    pub(super) failing_since: Option<Timestamp>,
}

impl Report {
    fn new(health: Health, message: impl AsRef<str>) -> Self {
        let message = truncate(message.as_ref(), MAX_MESSAGE_BYTES).into_owned();
        Self { health, message, failing_since: None }
    }

    fn from_read_error(message: impl AsRef<str>, transient: bool) -> Self {
        Self::new(if transient { Health::Pending } else { Health::Unhealthy }, message)
    }

    pub(super) fn from_observation(
        observation: &Result<Observation, ReadError>,
        monitor: &mut Monitor,
        policy: Result<Policy, String>,
        now: Timestamp,
    ) -> Self {
        let (observation, policy) = match (observation, policy) {
            (Ok(observation), Ok(policy)) => (observation, policy),
            (Err(read_error), _) => return Self::from_read_error(&read_error.message, read_error.transient),
            (_, Err(invalid)) => return Self::new(Health::Pending, invalid),
        };
        let kustomization = &observation.inventory.kustomization;
        let KustomizationHealth { own, objects } =
            monitor.observe_kustomization(&observation.inventory, observation.source.as_ref(), &policy, now);
        if own.state == State::Failed {
            let report = Self::new(Health::Unhealthy, format!("Kustomization unhealthy: {}", own.message));
            return Self { failing_since: kustomization.stalled_since(), ..report };
        }
        Self::from_objects(observation, &objects).unwrap_or_else(|| match own.state {
            State::Healthy => {
                Self::new(Health::Healthy, "Kustomization and all managed resources are healthy")
            }
            State::Unknown if kustomization.inventory.is_empty() && kustomization.has_applied(None) => {
                Self::new(Health::Pending, "Kustomization has no managed resources")
            }
            _ => Self::new(Health::Pending, format!("Kustomization pending: {}", own.message)),
        })
    }

    /// `None` if every object is healthy.
    fn from_objects(observation: &Observation, healths: &[fairlead_health::Health]) -> Option<Self> {
        let errors = |transient: bool| {
            let read_errors =
                observation.read_errors.iter().filter(|(_, read_error)| read_error.transient == transient);
            let listed = list(read_errors.map(|(name, read_error)| (name.clone(), &*read_error.message)))?;
            Some(Self::from_read_error(format!("Errors: {listed}"), transient))
        };
        let judged = || observation.inventory.objects.iter().zip(healths);
        let listed = |is_listed: fn(State) -> bool| {
            let found = judged().filter(|(_, health)| is_listed(health.state));
            list(found.map(|((item, _), health)| (listed_name(item), &*health.message)))
        };
        let failures = || {
            let message = format!("Unhealthy resources: {}", listed(|state| state == State::Failed)?);
            let failed = judged().filter(|(_, health)| health.state == State::Failed);
            let times = failed.map(|((_, observed), _)| match observed {
                Observed::Object(object) => object.status()?.failing_since(),
                _ => None,
            });
            // A failure without a time counts from now, which is later than any other.
            let failing_since = times.collect::<Option<Vec<_>>>().and_then(|times| times.into_iter().max());
            Some(Self { failing_since, ..Self::new(Health::Unhealthy, message) })
        };
        let pending = || {
            let message = format!("Pending resources: {}", listed(|state| state != State::Healthy)?);
            Some(Self::new(Health::Pending, message))
        };
        // An unhealthy object takes priority over a transient read error.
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

fn list<'a>(items: impl Iterator<Item = (String, &'a str)>) -> Option<String> {
    let items: Vec<_> = items.map(|(name, detail)| format!("{name} ({detail})")).collect();
    (!items.is_empty()).then(|| items.join("; "))
}

#[cfg(test)]
mod tests {
    use fairlead_health::{Inventory, Item, Kustomization, Object, Repository};
    use kube::core::GroupVersionKind;
    use serde_json::{Value, json};

    use super::*;

    type Read = Result<Observed, ReadError>;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn with_condition(type_: &str, status: &str, since: i64) -> Value {
        let condition =
            json!({ "type": type_, "status": status, "message": "why", "lastTransitionTime": at(since) });
        json!({ "status": { "conditions": [condition], "lastAppliedRevision": "1@sha256:a" } })
    }

    fn readable(object: &Value) -> Read {
        Ok(Observed::Object(Object::new(object)))
    }

    fn unreadable(transient: bool) -> Read {
        Err(ReadError { message: "get error: no".into(), transient })
    }

    fn report(kustomization: &Value, source: Option<Repository>, reads: Vec<Read>) -> Report {
        let mut kustomization = Kustomization::new(kustomization);
        let mut objects = Vec::new();
        let mut read_errors = Vec::new();
        for (number, read) in reads.into_iter().enumerate() {
            let kind = GroupVersionKind::gvk("example.com", "v1", "Widget");
            let item = Item { kind, namespace: "ns".into(), name: number.to_string() };
            kustomization.inventory.push(Ok(item.clone()));
            match read {
                Ok(observed) => objects.push((item, observed)),
                Err(read_error) => read_errors.push((listed_name(&item), read_error)),
            }
        }
        let observation =
            Observation { inventory: Inventory { kustomization, objects }, source, read_errors };
        let policy = Policy { grace: std::time::Duration::from_secs(30), ..Policy::default() };
        Report::from_observation(&Ok(observation), &mut Monitor::default(), Ok(policy), at(100))
    }

    fn summary(kustomization: &Value, objects: Vec<Read>) -> String {
        let report = report(kustomization, None, objects);
        format!("{}: {}", report.health, report.message)
    }

    #[test]
    fn the_worst_news_decides() {
        let ready = with_condition("Ready", "True", 1);
        let busy = with_condition("Ready", "False", 1);
        let stalled = with_condition("Stalled", "True", 1);
        let terminating = json!({ "metadata": { "deletionTimestamp": at(1) } });
        for (kustomization, objects, expected) in [
            (&stalled, vec![unreadable(false)], "Unhealthy: Kustomization unhealthy: why"),
            (&ready, vec![], "Pending: Kustomization has no managed resources"),
            (&busy, vec![], "Pending: Kustomization pending: why"),
            (&busy, vec![readable(&stalled), unreadable(false)], "Unhealthy: Errors: ns/1 (get error: no)"),
            (
                &busy,
                vec![readable(&busy), readable(&stalled), unreadable(true)],
                "Unhealthy: Unhealthy resources: ns/1 (why)",
            ),
            (&ready, vec![readable(&ready), unreadable(true)], "Pending: Errors: ns/1 (get error: no)"),
            (
                &busy,
                vec![readable(&busy), readable(&terminating)],
                "Pending: Pending resources: ns/0 (why); ns/1 (terminating)",
            ),
            (&busy, vec![readable(&ready)], "Pending: Kustomization pending: why"),
            (&ready, vec![Ok(Observed::Missing)], "Pending: Pending resources: ns/0 (it does not exist)"),
            (&ready, vec![readable(&ready)], "Healthy: Kustomization and all managed resources are healthy"),
        ] {
            assert_eq!(summary(kustomization, objects), expected);
        }
    }

    #[test]
    fn a_managed_source_must_be_fetched_and_applied_before_health_counts() {
        let ready = with_condition("Ready", "True", 1);
        let health = |observed: i64, revision: &str| {
            let mut source = ready.clone();
            source["metadata"] = json!({ "generation": 2 });
            source["status"]["observedGeneration"] = observed.into();
            source["status"]["artifact"] = json!({ "revision": revision });
            report(&ready, Some(Repository::new(&source)), vec![readable(&ready)]).health
        };
        assert_eq!(health(1, "1@sha256:a"), Health::Pending);
        assert_eq!(health(2, "2@sha256:b"), Health::Pending);
        assert_eq!(health(2, "1@sha256:a"), Health::Healthy);
    }

    #[test]
    fn the_error_time_is_when_the_failure_began() {
        let ready = with_condition("Ready", "True", 1);
        let step = |stored: &HealthCheckStatus, objects, now| {
            report(&ready, None, objects).into_status(stored, at(now))
        };
        let times = |status: &HealthCheckStatus| {
            [&status.last_change_time, &status.last_error_time]
                .map(|time| time.as_ref().unwrap().0.as_second())
        };
        let stalls = vec![
            readable(&with_condition("Stalled", "True", 7)),
            readable(&with_condition("Stalled", "True", 5)),
        ];
        assert_eq!(times(&step(&HealthCheckStatus::default(), stalls, 100)), [100, 7]);

        let refused = step(&HealthCheckStatus::default(), vec![unreadable(false)], 100);
        assert_eq!(times(&refused), [100, 100]);
        assert_eq!(
            step(&refused, vec![unreadable(false)], 130),
            refused,
            "a lasting failure is not written again"
        );
        assert_eq!(times(&step(&refused, vec![unreadable(true)], 130)), [130, 100]);
        assert_eq!(times(&step(&refused, vec![readable(&ready)], 160)), [160, 100]);
    }
}
