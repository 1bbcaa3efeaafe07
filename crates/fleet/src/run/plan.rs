//! Puts clusters into waves.

use std::collections::HashMap;

use fairlead_api::fleet::{Check, ClusterRun, ClusterState, Standing, Wave, WaveRun, WaveState};
use fairlead_evaluate::labels::Selector;
use fairlead_runtime::names::fingerprint;

use super::{Member, Reach, Rules, Run, World, is_in};

/// Until the first write everything follows the spec and the labels. After it only an edit of the waves that have
/// not begun does.
pub(super) fn update(run: &mut Run, rules: &Rules, world: &World) {
    let begun = run.waves.iter().take_while(|wave| run.frozen && wave.state != WaveState::Pending).count();
    let before = run.waves.split_off(begun);
    let open: Vec<_> = rules
        .waves
        .iter()
        .filter(|(wave, _)| run.waves.iter().all(|begun| begun.name != wave.name))
        .collect();
    let mut records: Vec<_> = open.iter().map(|(wave, _)| rules.record_of(wave)).collect();
    if !run.frozen {
        enrol(run, rules, world);
    }
    if !run.frozen
        || !before.iter().map(|wave| &wave.picked_by).eq(records.iter().map(|wave| &wave.picked_by))
    {
        assign(run, &open, rules, world);
    }
    let has_news = checks(&run.waves) != rules.spec.checks;
    if let Some(first) = records.first_mut().filter(|_| has_news) {
        first.checks = Some(rules.spec.checks.clone());
    }
    // So that what the clusters of such a wave answer is still heard.
    for (record, old) in records.iter_mut().zip(&before).filter(|(record, old)| record.name == old.name) {
        record.state = if old.state == WaveState::Active { WaveState::Active } else { record.state };
    }
    run.waves.extend(records);
}

/// The checks of the last of these waves.
pub(super) fn checks(waves: &[WaveRun]) -> &[Check] {
    waves.iter().rev().find_map(|wave| wave.checks.as_deref()).unwrap_or_default()
}

/// Gives every selected member an entry, and keeps of the others those that later runs must know of.
fn enrol(run: &mut Run, rules: &Rules, world: &World) {
    let mut known: HashMap<_, _> =
        run.clusters.drain(..).map(|cluster| (cluster.uid.clone(), cluster)).collect();
    for (uid, member) in &world.members {
        let known = known.remove(uid);
        if rules.selects(member) {
            let Member { kind, namespace, name, .. } = member.clone();
            let mut cluster = known.unwrap_or(ClusterRun {
                kind,
                namespace,
                name,
                uid: uid.clone(),
                ..ClusterRun::default()
            });
            cluster.state =
                if cluster.state == ClusterState::Outside { ClusterState::Pending } else { cluster.state };
            run.clusters.push(cluster);
        } else if let Some(cluster) =
            known.filter(|cluster| cluster.previous.is_some() || cluster.standing != Standing::Behind)
        {
            run.clusters.push(ClusterRun { wave: None, state: ClusterState::Outside, ..cluster });
        }
    }
    run.clusters.sort_by(|a, b| (&a.name, &a.namespace, &a.uid).cmp(&(&b.name, &b.namespace, &b.uid)));
}

/// Shares out the clusters that are in no wave that has begun. A catch-up places the whole fleet and then leaves
/// out those that need nothing, so a newcomer is in the wave that it would always have been in.
fn assign(run: &mut Run, waves: &[&(Wave, Selector)], rules: &Rules, world: &World) {
    let Run { clusters, waves: begun, catch_up, frozen, .. } = run;
    let is_free = |cluster: &ClusterRun| {
        let has_no_part = cluster.state == ClusterState::Outside
            && !(*frozen && *catch_up && cluster.standing == Standing::Current);
        !has_no_part && !begun.iter().any(|wave| is_in(cluster, wave))
    };
    let mut free: Vec<_> = clusters
        .iter_mut()
        .filter(|cluster| is_free(cluster))
        .filter_map(|cluster| Some((world.members.get(&cluster.uid)?, cluster)))
        .collect();
    free.sort_by_cached_key(|(member, _)| fingerprint(&[&rules.salt, &member.namespace, &member.name]));
    for (wave, selector) in waves {
        let matching = free.iter().filter(|(member, _)| selector.matches(&member.labels)).count();
        let mut room =
            wave.take.as_ref().and_then(|take| take.of(matching)).map_or(matching, |take| take.max(1));
        let is_taken = |(member, _): &mut (&Member, _)| {
            room > 0 && selector.matches(&member.labels) && {
                room -= 1;
                true
            }
        };
        for (member, cluster) in free.extract_if(.., is_taken) {
            place(cluster, &wave.name, member, *catch_up);
        }
    }
    for (_, cluster) in free {
        (cluster.wave, cluster.state) = (None, ClusterState::Unmatched);
    }
}

fn place(cluster: &mut ClusterRun, wave: &str, member: &Member, is_catch_up: bool) {
    let is_unverified = cluster.state == ClusterState::Unverified;
    let is_out_of_reach = cluster.wave.is_none() && (is_unverified || member.reach != Reach::Up);
    (cluster.wave, cluster.state) = match cluster.standing {
        Standing::Current if is_catch_up => (None, ClusterState::Outside),
        Standing::Failed if is_catch_up => (None, ClusterState::Failed),
        _ if is_catch_up && is_out_of_reach => (None, ClusterState::Unverified),
        _ => (Some(wave.to_owned()), if is_unverified { cluster.state } else { ClusterState::Pending }),
    };
}
