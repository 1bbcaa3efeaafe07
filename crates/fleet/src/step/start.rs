//! Starts the release in clusters. A cluster is written only once its start is stored, so its previous value is always
//! stored first.

use std::collections::HashMap;

use fairlead_api::fleet::{
    ClusterRecord, ClusterState as State, EarlierRate, FieldContent, FieldRecord, FleetRecordSpec, PlanState,
    Previous, Run, WaveState,
};

use super::{
    FoundField, Inputs, TargetState, Verdict, before, blockers, canary, members_of, pins, set_state,
};
use crate::record::{Clusters, Record};

pub(super) fn start_ready_clusters(record: &mut Record, inputs: &Inputs) {
    let Record { head, clusters } = record;
    let Some(run) = head.run.as_ref().filter(|run| run.is_going_forward() && run.plan == PlanState::Locked)
    else {
        return;
    };
    let ready = find_ready(head, run, clusters, inputs);
    let needs_first = matches!(before::Turn::for_run(run, clusters), before::Turn::AnyOne);
    for cluster in clusters.iter_mut() {
        if let Some(target) = ready.get(&cluster.id) {
            cluster.progress.before.is_first |= needs_first;
            start(cluster, target, run, head);
        }
    }
    before::keep_one_first(run, clusters);
}

/// The clusters whose turn has come, by ID.
pub(super) fn find_ready<'a>(
    head: &FleetRecordSpec,
    run: &Run,
    clusters: &Clusters,
    inputs: &'a Inputs,
) -> HashMap<String, &'a TargetState> {
    let mut ready = HashMap::new();
    if inputs.hold().is_some()
        || blockers::blocking_hold(head, run, clusters, inputs).is_some()
        || blockers::first_failing(run, clusters, inputs).is_some()
        || blockers::first_unread(clusters, inputs).is_some()
    {
        return ready;
    }
    let turn = before::Turn::for_run(run, clusters);
    for wave in run.waves.iter().filter(|wave| matches!(wave.state, WaveState::Active | WaveState::Passed)) {
        let members = members_of(clusters, wave);
        let is_busy =
            |cluster: &&ClusterRecord| matches!(cluster.progress.state, State::Updating | State::Reverting);
        let room = (wave.max_parallel as usize).saturating_sub(members.clone().filter(is_busy).count());
        let room = room.min(turn.room().saturating_sub(ready.len()));
        // The baseline must be fresh, so a cluster begins only after a preflight that was polled.
        let waiting = prepared(run, members, &turn, inputs)
            .filter(|(cluster, _)| inputs.task_of(run, cluster).is_some_and(|task| !task.may_rest));
        ready.extend(waiting.take(room).map(|(cluster, target)| (cluster.id.clone(), target)));
    }
    ready
}

/// The clusters that could begin, in order, with what their preflights found.
pub(super) fn prepared<'a, 'b>(
    run: &Run,
    clusters: impl Iterator<Item = &'b ClusterRecord>,
    turn: &before::Turn,
    inputs: &'a Inputs,
) -> impl Iterator<Item = (&'b ClusterRecord, &'a TargetState)> {
    clusters
        .filter(|cluster| cluster.progress.state == State::Pending && cluster.pending_revert().is_none())
        .filter(|cluster| cluster.canary.is_none() && turn.admits(cluster))
        .filter(|cluster| inputs.task_of(run, cluster).is_some_and(|task| task.is_prepared_for(run, cluster)))
        .filter_map(|cluster| Some((cluster, inputs.observed(run, cluster).target()?)))
        .filter(|(_, target)| pins::match_run(run, target))
}

fn start(cluster: &mut ClusterRecord, target: &TargetState, run: &Run, head: &FleetRecordSpec) {
    let is_restarted = cluster.progress.started;
    let Some(field) = cluster.field_mut(&target.fields) else { return };
    // The value from before a release that never succeeded is still the one to revert to, unless the fleet has since
    // verified what the field holds.
    let is_base = |value: &String| run.base.as_ref() == Some(value) && *value != run.version;
    let holds_base = target.found.iter().all(|found| is_base(&found.present.value));
    let keeps_previous = field.pending.is_some() && field.previous.is_some() && (is_restarted || !holds_base);
    let value = earlier_value(target, run, head).unwrap_or(&target.value).clone();
    let contents =
        Vec::from_iter(target.found.iter().map(|found| content_to_restore(found, &value, run, head)));
    match &field.original {
        Some(original) => add_to_known(&mut field.original_contents, original, &contents),
        None => field.original_contents.clone_from(&contents),
    }
    if let Some(previous) = field.previous.as_mut().filter(|_| keeps_previous) {
        add_to_known(&mut previous.contents, &previous.value, &contents);
        let rates = &mut previous.baseline.rates;
        let is_new = |rate: &&EarlierRate| rates.iter().all(|known| known.queries != rate.queries);
        let new = Vec::from_iter(target.baseline.rates.iter().filter(is_new).cloned());
        rates.retain(|known| target.baseline.rates.iter().any(|rate| rate.queries == known.queries));
        rates.extend(new);
    } else {
        let mut contents = contents;
        add_missing(&mut contents, dropped_contents(field));
        let is_present = value == target.value;
        let is_healthy = matches!(target.verdict, Verdict::Passed(_) | Verdict::Stabilizing(_))
            && target.baseline.faults.is_empty();
        field.original.get_or_insert_with(|| value.clone());
        field.previous = Some(Previous {
            value,
            contents,
            was_unhealthy: is_present && !is_healthy,
            // The faults of a release that is there already are its own.
            baseline: if is_present { target.baseline.clone() } else { Default::default() },
        });
    }
    field.pending = Some(run.version.clone());
    field.restores.clear();
    cluster.progress.started = true;
    if target.canary.is_some() || cluster.progress.step.is_some() {
        canary::begin(&mut cluster.progress, target.canary.as_ref().map(|_| 0));
    }
    cluster.canary = target.canary.as_deref().cloned();
    set_state(cluster, State::Updating, "");
}

/// Adds the contents of the fields that are not listed yet.
pub(super) fn add_missing(listed: &mut Vec<FieldContent>, more: impl IntoIterator<Item = FieldContent>) {
    for content in more {
        if !listed.iter().any(|known| known.field.is_same_field(&content.field)) {
            listed.push(content);
        }
    }
}

/// Adds the fields that are new to a value which is on record. If no field is listed, the value is the main field's.
fn add_to_known(listed: &mut Vec<FieldContent>, value: &str, present: &[FieldContent]) {
    let main = present.first().filter(|main| listed.is_empty() && main.value != value);
    listed.extend(main.map(|main| FieldContent {
        field: main.field.clone(),
        content: None,
        value: value.to_owned(),
    }));
    add_missing(listed, present.iter().cloned());
}

/// The previous contents of fields that may hold a pending release, and are no longer targets.
pub(super) fn dropped_contents(field: &FieldRecord) -> Vec<FieldContent> {
    let previous = field.previous.iter().filter(|_| field.pending.is_some());
    previous
        .flat_map(|previous| &previous.contents)
        .filter(|old| !field.targets.has(&old.field))
        .cloned()
        .collect()
}

/// As [`earlier_value`], for one of several fields. `value` is the earlier value of all fields together.
fn content_to_restore(found: &FoundField, value: &str, run: &Run, head: &FleetRecordSpec) -> FieldContent {
    let is_unfit = |content: &FieldContent| {
        (content.value == run.version || head.rejected.contains(&content.value))
            && run.base.as_ref() != Some(&content.value)
    };
    let known = [&found.present].into_iter().chain(&found.marked_previous).find(|content| !is_unfit(content));
    let known = known.or(Some(&found.present).filter(|present| present.value == value));
    known.cloned().unwrap_or(FieldContent {
        field: found.present.field.clone(),
        content: None,
        value: value.to_owned(),
    })
}

/// What to restore in a field that holds the run's release already, or a rejected one, without the record knowing
/// what it replaced. `None` if the field holds something else, or nothing earlier is known.
pub(super) fn earlier_value<'a>(
    target: &'a TargetState,
    run: &'a Run,
    head: &FleetRecordSpec,
) -> Option<&'a String> {
    let is_unfit = |value: &String| *value == run.version || head.rejected.contains(value);
    if !is_unfit(&target.value) || run.base.as_ref() == Some(&target.value) {
        return None;
    }
    target.marked_previous().into_iter().chain(&run.base).find(|value| !is_unfit(value))
}
