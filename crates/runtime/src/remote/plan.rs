//! What a parent does about one cluster. No I/O.

use std::time::Duration;

use super::{State, WhenLost};
use crate::Error;

pub(super) enum Connectivity {
    Connecting,
    Healthy,
    Lost(Error),
}

pub(super) struct Observed {
    pub(super) is_wanted: bool,
    pub(super) has_finalizer: bool,
    pub(super) connectivity: Connectivity,
    /// The member's report, if it is for the same task that the parent would assign now.
    pub(super) reported: Option<State>,
    /// How long the cluster's children have been stranded.
    pub(super) stranded_for: Duration,
}

#[derive(Debug)]
pub(super) enum Step {
    /// Assign the task to the cluster. The finalizer is needed if the cluster has or gets children.
    Assign { state: State, needs_finalizer: bool },
    /// Change nothing, and look again after `at_most`.
    Wait { state: State, at_most: Option<Duration> },
    /// Nothing is left there, so the finalizer goes.
    Release,
    /// The finalizer goes although children may be left.
    Abandon(Error),
}

pub(super) fn decide(observed: Observed, policy: WhenLost) -> Step {
    let Observed { is_wanted, has_finalizer, connectivity, reported, stranded_for } = observed;
    let underway = if is_wanted { State::Placing } else { State::Removing };
    let cause = match (connectivity, reported) {
        (_, Some(State::Placed)) if !is_wanted => return Step::Release,
        (Connectivity::Healthy, Some(State::Failed(cause))) if !is_wanted && has_finalizer => cause,
        (Connectivity::Healthy, reported) => {
            return Step::Assign {
                state: reported.unwrap_or(underway),
                needs_finalizer: is_wanted || has_finalizer,
            };
        }
        (Connectivity::Connecting, _) => return Step::Wait { state: underway, at_most: None },
        (Connectivity::Lost(cause), _) if is_wanted => {
            return Step::Wait { state: State::Unavailable(cause), at_most: None };
        }
        (Connectivity::Lost(_), _) if !has_finalizer => return Step::Release,
        (Connectivity::Lost(cause), _) => cause,
    };
    match policy {
        WhenLost::AbandonAfter(time_limit) if stranded_for >= time_limit => Step::Abandon(cause),
        WhenLost::AbandonAfter(time_limit) => {
            Step::Wait { state: State::Stranded(cause), at_most: Some(time_limit - stranded_for) }
        }
        WhenLost::Wait => Step::Wait { state: State::Stranded(cause), at_most: None },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);
    const ABANDON_AFTER_A_MINUTE: WhenLost = WhenLost::AbandonAfter(MINUTE);

    fn unwanted(connectivity: Connectivity) -> Observed {
        Observed {
            is_wanted: false,
            has_finalizer: true,
            connectivity,
            reported: None,
            stranded_for: Duration::ZERO,
        }
    }

    fn lost(stranded_for: Duration) -> Observed {
        Observed { stranded_for, ..unwanted(Connectivity::Lost(Error::UnknownCluster("edge".into()))) }
    }

    #[test]
    fn a_healthy_cluster_is_waited_for_until_nothing_is_left_or_it_has_refused_for_too_long() {
        let with = |reported| {
            decide(
                Observed { reported, stranded_for: MINUTE, ..unwanted(Connectivity::Healthy) },
                ABANDON_AFTER_A_MINUTE,
            )
        };
        for reported in [None, Some(State::Removing)] {
            assert!(matches!(with(reported), Step::Assign { needs_finalizer: true, .. }));
        }
        assert!(matches!(with(Some(State::Placed)), Step::Release));
        assert!(matches!(with(Some(State::Failed(Error::Invalid(String::new())))), Step::Abandon(_)));
        assert!(matches!(
            decide(unwanted(Connectivity::Connecting), ABANDON_AFTER_A_MINUTE),
            Step::Wait { .. }
        ));
    }

    #[test]
    fn a_lost_cluster_is_abandoned_only_by_the_policy_and_only_if_unwanted() {
        let step = decide(lost(MINUTE / 4), ABANDON_AFTER_A_MINUTE);
        assert!(
            matches!(step, Step::Wait { state: State::Stranded(_), at_most: Some(left) } if left.as_secs() == 45)
        );
        assert!(matches!(decide(lost(MINUTE), ABANDON_AFTER_A_MINUTE), Step::Abandon(_)));
        assert!(matches!(decide(lost(MINUTE * 999), WhenLost::Wait), Step::Wait { at_most: None, .. }));
        let wanted = Observed { is_wanted: true, reported: Some(State::Placed), ..lost(MINUTE) };
        assert!(matches!(
            decide(wanted, ABANDON_AFTER_A_MINUTE),
            Step::Wait { state: State::Unavailable(_), .. }
        ));
    }
}
