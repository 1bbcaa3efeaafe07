//! What a parent does about one cluster. No I/O.

use std::time::Duration;

use super::{State, WhenLost};
use crate::Error;

pub(super) enum Reach {
    Connecting,
    Healthy,
    Lost(Error),
}

pub(super) struct Observed {
    pub(super) is_wanted: bool,
    pub(super) has_finalizer: bool,
    pub(super) reach: Reach,
    /// The member's answer to the very order that the parent would give now.
    pub(super) answer: Option<State>,
    /// How long its children have been stranded.
    pub(super) stranded_for: Duration,
}

#[derive(Debug)]
pub(super) enum Step {
    /// Hold the finalizer if the cluster has or gets children, and have it carry out the order.
    Order { state: State, holds: bool },
    /// Change nothing, and look again after `at_most`.
    Wait { state: State, at_most: Option<Duration> },
    /// Nothing is left there, so the finalizer goes.
    Release,
    /// The finalizer goes although children may be left.
    Abandon(Error),
}

pub(super) fn decide(observed: Observed, policy: WhenLost) -> Step {
    let Observed { is_wanted, has_finalizer, reach, answer, stranded_for } = observed;
    let underway = if is_wanted { State::Placing } else { State::Removing };
    let cause = match (reach, answer) {
        (_, Some(State::Placed)) if !is_wanted => return Step::Release,
        (Reach::Healthy, Some(State::Failed(cause))) if !is_wanted && has_finalizer => cause,
        (Reach::Healthy, answer) => {
            return Step::Order { state: answer.unwrap_or(underway), holds: is_wanted || has_finalizer };
        }
        (Reach::Connecting, _) => return Step::Wait { state: underway, at_most: None },
        (Reach::Lost(cause), _) if is_wanted => {
            return Step::Wait { state: State::Unavailable(cause), at_most: None };
        }
        (Reach::Lost(_), _) if !has_finalizer => return Step::Release,
        (Reach::Lost(cause), _) => cause,
    };
    match policy {
        WhenLost::AbandonAfter(patience) if stranded_for >= patience => Step::Abandon(cause),
        WhenLost::AbandonAfter(patience) => {
            Step::Wait { state: State::Stranded(cause), at_most: Some(patience - stranded_for) }
        }
        WhenLost::Wait => Step::Wait { state: State::Stranded(cause), at_most: None },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);
    const PATIENT: WhenLost = WhenLost::AbandonAfter(MINUTE);

    fn unwanted(reach: Reach) -> Observed {
        Observed { is_wanted: false, has_finalizer: true, reach, answer: None, stranded_for: Duration::ZERO }
    }

    fn lost(stranded_for: Duration) -> Observed {
        Observed { stranded_for, ..unwanted(Reach::Lost(Error::UnknownCluster("edge".into()))) }
    }

    #[test]
    fn a_healthy_cluster_is_waited_for_until_nothing_is_left_or_it_has_refused_for_too_long() {
        let with =
            |answer| decide(Observed { answer, stranded_for: MINUTE, ..unwanted(Reach::Healthy) }, PATIENT);
        for answer in [None, Some(State::Removing)] {
            assert!(matches!(with(answer), Step::Order { holds: true, .. }));
        }
        assert!(matches!(with(Some(State::Placed)), Step::Release));
        assert!(matches!(with(Some(State::Failed(Error::Invalid(String::new())))), Step::Abandon(_)));
        assert!(matches!(decide(unwanted(Reach::Connecting), PATIENT), Step::Wait { .. }));
    }

    #[test]
    fn a_lost_cluster_is_abandoned_only_by_the_policy_and_only_if_unwanted() {
        let step = decide(lost(MINUTE / 4), PATIENT);
        assert!(
            matches!(step, Step::Wait { state: State::Stranded(_), at_most: Some(left) } if left.as_secs() == 45)
        );
        assert!(matches!(decide(lost(MINUTE), PATIENT), Step::Abandon(_)));
        assert!(matches!(decide(lost(MINUTE * 999), WhenLost::Wait), Step::Wait { at_most: None, .. }));
        let wanted = Observed { is_wanted: true, answer: Some(State::Placed), ..lost(MINUTE) };
        assert!(matches!(decide(wanted, PATIENT), Step::Wait { state: State::Unavailable(_), .. }));
    }
}
