//! The actions that make sense for a rollout now. Whether a person may take one is Kubernetes's decision.

use fairlead_api::fleet::{Hold, Reason, Wait};
use fairlead_oncall::{
    report::{Fleet, SingleRollout, Subject},
    request::{Action, is_possible},
};
use kube::ResourceExt;
use serde::Serialize;

/// An action that the page shows a button for.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Offer {
    label: String,
    /// Whether the release waits for this action now.
    is_awaited: bool,
    /// The page's dialog fills in what an expedite does not wait for, and which cluster a skip is about.
    action: Action,
}

pub(super) fn offers(subject: &Subject) -> Vec<Offer> {
    let (mut offers, versions) = match subject {
        Subject::Fleet(fleet) => fleet_options(fleet),
        Subject::Rollout(single) => rollout_options(single),
    };
    let possible = |label: String, action: Action| {
        is_possible(subject, &action).then_some(Offer { label, is_awaited: false, action })
    };
    offers.extend(possible("Pause".into(), Action::Pause));
    offers.extend(possible("Resume".into(), Action::Resume));
    offers.extend(possible("Retry".into(), Action::Retry));
    if let Some(version) = versions.first() {
        let expedite = Action::Expedite { skip: vec![Wait::Bakes], version: Some(version.clone()) };
        if let Some(expedite) = possible(format!("Expedite {version}"), expedite) {
            offers.extend([
                expedite,
                Offer {
                    label: "Skip a cluster".into(),
                    is_awaited: false,
                    action: Action::Skip { cluster: String::new() },
                },
            ]);
        }
    }
    let roll_back = |version: &String| {
        possible(
            format!("Roll back {version}"),
            Action::Rollback { to: None, version: Some(version.clone()) },
        )
    };
    offers.extend(versions.iter().find_map(roll_back));
    offers
}

fn approval(version: &str, gate: Option<String>, wave: Option<String>) -> Offer {
    let place = match (&gate, &wave) {
        (Some(gate), _) => format!("at the gate {gate}"),
        (None, wave) => format!("for wave {}", wave.as_deref().unwrap_or_default()),
    };
    Offer {
        label: format!("Approve {version} {place}"),
        is_awaited: true,
        action: Action::Approve { gate, wave, version: Some(version.to_owned()) },
    }
}

/// The approval that the run is stopped at. The holds also list approvals for later waves.
pub(super) fn awaited_approval(fleet: &Fleet) -> Option<&Hold> {
    let (_, run) = fleet.reported_run().ok()?;
    let holds = &fleet.rollout.status.as_ref()?.holds;
    holds.iter().find(|hold| hold.reason == Reason::ApprovalNeeded && run.reason == Reason::ApprovalNeeded)
}

/// Returns the approvals to offer, and the releases that a rollback could undo, with the run's release first.
fn fleet_options(fleet: &Fleet) -> (Vec<Offer>, Vec<String>) {
    let (Ok((_, run)), Some(status)) = (fleet.reported_run(), &fleet.rollout.status) else {
        return Default::default();
    };
    let approvals =
        status.holds.iter().filter(|hold| !hold.subject.is_empty()).filter_map(|hold| match hold.reason {
            Reason::ApprovalNeeded => {
                let offer = approval(&run.version, None, Some(hold.subject.clone()));
                if awaited_approval(fleet) == Some(hold) {
                    Some(offer)
                } else {
                    Some(Offer { label: offer.label + " in advance", is_awaited: false, ..offer })
                }
            }
            Reason::Gate => Some(approval(&run.version, Some(hold.subject.clone()), None)),
            _ => None,
        });
    (approvals.collect(), [run.version.clone()].into_iter().chain(status.version.clone()).collect())
}

/// As [`fleet_options`].
fn rollout_options(single: &SingleRollout) -> (Vec<Offer>, Vec<String>) {
    let approvals = single.waiting().into_iter().flat_map(|tag| {
        let closed = single.gates_against(tag).filter(|gate| gate.takes_approvals());
        closed.map(|gate| approval(tag, Some(gate.name_any()), None))
    });
    (approvals.collect(), Vec::from_iter(single.current().map(|current| current.version.tag.clone())))
}
