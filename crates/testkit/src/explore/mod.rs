//! Runs a scenario once without faults, then again with a fault at each of its writes, and compares the outcomes.
//!
//! The method is Sieve's (Sun et al., OSDI 2022). A scenario is an async function of a [`Trial`]:
//!
//! ```no_run
//! use fairlead_runtime::{Cluster, Controller, Manager};
//! use fairlead_testkit::{ControlPlane, Operator, eventually, explore::{Explorer, Trial}};
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use kube::{Api, core::ApiResource};
//!
//! # async fn test(plane: &ControlPlane, copier: fn() -> Controller) {
//! let scenario = async |trial: &Trial| {
//!     let namespace = trial.namespace(plane).await;
//!     let proxy = trial.front(plane).await;
//!     trial.record("texts", plane, ApiResource::erase::<ConfigMap>(&()), Some(&namespace), |map| map["data"].clone()).await;
//!     let start = async || {
//!         let cluster = Cluster::connect(proxy.config().unwrap(), Default::default()).await.unwrap();
//!         Operator::start(Manager::new(cluster).controller(copier()))
//!     };
//!     trial.play(start, async {
//!         plane.apply(&namespace, "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}").await.unwrap();
//!         let maps = Api::<ConfigMap>::namespaced(plane.client().unwrap(), &namespace);
//!         eventually("the copy", async || maps.get("a-copy").await).await;
//!     })
//!     .await;
//! };
//! let findings = Explorer::sample(8).explore(scenario).await;
//! assert!(findings.divergences.is_empty(), "{findings}");
//! # }
//! ```
//!
//! # Caveats
//!
//! Writes of Events and Leases are neither counted nor compared. Each trial has one fault, and which write is the
//! Nth can differ between runs if the operator works on several objects at once.

mod outcome;
mod recorder;
mod trial;

use std::{fmt, panic::AssertUnwindSafe, time::Duration};

use futures::FutureExt;

use self::outcome::Outcome;
pub use self::trial::Trial;

/// The kind of fault that is injected at the chosen write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Upset {
    /// The operator dies, and the write is not applied.
    CrashBefore,
    /// The write is applied, and the operator dies before the reply.
    CrashAfter,
    /// The write is applied, and the connection breaks before the reply.
    LostReply,
    /// The write gets no answer for a while, and then the connection breaks.
    Hang,
    /// The write is answered with 409.
    Conflict,
    /// The write is answered with 429.
    Throttled,
    /// The write is answered with 500.
    ServerError,
    /// Every watch falls behind for a while, so reads are stale.
    LateEvents,
    /// Every watch stalls for a while and then expires, so the events in between are never seen.
    HiddenEvents,
    /// Every watch's connection breaks.
    CutWatches,
}

impl Upset {
    const ALL: [Self; 10] = [
        Self::CrashBefore,
        Self::CrashAfter,
        Self::LostReply,
        Self::Hang,
        Self::Conflict,
        Self::Throttled,
        Self::ServerError,
        Self::LateEvents,
        Self::HiddenEvents,
        Self::CutWatches,
    ];
}

/// One fault at one write. It prints as `7:CrashAfter`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Point {
    /// The write, counted from 1.
    pub write: usize,
    /// The fault to inject at that write.
    pub upset: Upset,
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{:?}", self.write, self.upset)
    }
}

/// Chooses the faults to try.
///
/// The variable `FAIRLEAD_EXPLORE` overrides the choice. Set it to `all`, to one point such as `7:CrashAfter`, or
/// to one upset such as `LateEvents`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Explorer {
    sample: Option<usize>,
    upsets: Vec<Upset>,
    patience: Duration,
}

/// What an exploration found.
#[derive(Debug)]
#[non_exhaustive]
pub struct Findings {
    /// How many writes the undisturbed run made.
    pub writes: usize,
    /// How many faults were injected.
    pub tried: usize,
    /// How many faults were not injected, because their run made fewer writes.
    pub unreached: usize,
    /// The faults after which the scenario failed, or had a different outcome.
    pub divergences: Vec<Divergence>,
}

/// A fault that the operator did not recover from.
#[derive(Debug)]
#[non_exhaustive]
pub struct Divergence {
    /// The fault.
    pub point: Point,
    /// The write that the fault hit, and the first difference from the undisturbed run.
    pub description: String,
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} writes, {} fault points tried, {} not reached, {} diverged",
            self.writes,
            self.tried,
            self.unreached,
            self.divergences.len()
        )?;
        self.divergences.iter().try_for_each(|found| write!(f, "\n{} {}", found.point, found.description))
    }
}

impl Explorer {
    /// Tries every kind of fault at every write.
    pub fn exhaustive() -> Self {
        Self { sample: None, upsets: Upset::ALL.into(), patience: Duration::from_secs(20) }
    }

    /// Tries `count` points, including a crash. The choice is seeded, so it is the same in every run.
    pub fn sample(count: usize) -> Self {
        Self { sample: Some(count), ..Self::exhaustive() }
    }

    /// Tries only these kinds of fault.
    pub fn upsets(self, upsets: impl IntoIterator<Item = Upset>) -> Self {
        Self { upsets: upsets.into_iter().collect(), ..self }
    }

    /// How long a run with a fault may take, after the user's last action, to reach the state of the run without
    /// faults. The default is 20 s.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// The faults to try in a scenario with this many writes. `choice` is the value of `FAIRLEAD_EXPLORE`.
    fn points(&self, writes: usize, choice: Option<&str>) -> Vec<Point> {
        let mut points: Vec<_> = (1..=writes)
            .flat_map(|write| self.upsets.iter().map(move |&upset| Point { write, upset }))
            .collect();
        match (choice, self.sample) {
            (Some("all"), _) | (None, None) => {}
            // The leading colon keeps `7:Hang` from matching `17:Hang`.
            (Some(choice), _) => points.retain(|point| format!(":{point}").ends_with(&format!(":{choice}"))),
            (None, Some(count)) => {
                points.sort_by_key(|point| {
                    fastrand::Rng::with_seed(point.write as u64 * 64 + point.upset as u64).u64(..)
                });
                if let Some(crash) = points.iter().position(|point| point.upset == Upset::CrashAfter) {
                    points.swap(0, crash);
                }
                points.truncate(count);
            }
        }
        points
    }

    /// Runs the trials one after another. Each ends by deleting the objects that it recorded.
    ///
    /// # Panics
    ///
    /// If the undisturbed run panics, makes no write, or never calls [`Trial::play`]. Also if `FAIRLEAD_EXPLORE`
    /// selects no fault.
    pub async fn explore(&self, scenario: impl AsyncFn(&Trial)) -> Findings {
        let baseline = Trial::new(None, self.patience);
        scenario(&baseline).await;
        let writes = baseline.writes();
        let expected = baseline.finish().await;
        assert!(
            writes > 0 && expected.is_some(),
            "the scenario must play a story in which the operator writes through a front"
        );
        let expected: Outcome = expected.unwrap_or_default();

        let mut findings = Findings { writes, tried: 0, unreached: 0, divergences: Vec::new() };
        let choice = std::env::var("FAIRLEAD_EXPLORE").ok();
        let points = self.points(writes, choice.as_deref());
        assert!(
            choice.is_none() || !points.is_empty(),
            "FAIRLEAD_EXPLORE selects no fault in a scenario of {writes} writes; write all, or a point such as 1:CrashAfter"
        );
        for point in points {
            let trial = Trial::new(Some((point, expected.clone())), self.patience);
            let result = AssertUnwindSafe(scenario(&trial)).catch_unwind().await;
            let faulted_request = trial.faulted_request();
            let outcome = trial.finish().await;
            let difference = match result {
                Ok(()) => expected.difference(&outcome.unwrap_or_default()),
                Err(panic) => {
                    let literal = panic.downcast_ref::<&str>().copied().unwrap_or("the scenario panicked");
                    Some(panic.downcast_ref::<String>().map_or(literal, String::as_str).to_owned())
                }
            };
            if faulted_request.is_some() {
                findings.tried += 1;
            } else {
                findings.unreached += 1;
            }
            let place = faulted_request.unwrap_or_else(|| "no fault, since the run had fewer writes".into());
            if let Some(difference) = difference {
                let description = format!("at {place}: {difference}");
                findings.divergences.push(Divergence { point, description });
            }
        }
        findings
    }
}
