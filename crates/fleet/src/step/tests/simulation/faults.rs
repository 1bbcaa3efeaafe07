//! What is done to the hub and the clusters during a history.

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    /// The operator dies, perhaps between two writes of a step.
    Crash,
    Hang,
    /// Clusters join, and members are removed and registered again under other names and addresses.
    Registration,
    SecondName,
    /// The pause, the approvals and the budgets are edited.
    SpecEdit,
    /// The container is named or left out.
    TargetEdit,
    /// A person sets a cluster to another value, or to the release before its turn.
    FieldEdit,
    /// The FleetRun or the FleetRollout is deleted, or the hub is restored from a backup that has no status.
    Restore,
    /// The backup is older than what the clusters have, or has no record at all.
    StaleRestore,
    SecondOperator,
    /// A person pauses, resumes or skips a cluster.
    Exemption,
    /// A member loses its replica, and is taken over later.
    Move,
}

pub(super) const FAULTS: [Fault; 12] = [
    Fault::Crash,
    Fault::Hang,
    Fault::Registration,
    Fault::SecondName,
    Fault::SpecEdit,
    Fault::TargetEdit,
    Fault::FieldEdit,
    Fault::Restore,
    Fault::StaleRestore,
    Fault::SecondOperator,
    Fault::Exemption,
    Fault::Move,
];

impl Simulation {
    pub(super) fn inject(&mut self, fault: Fault) {
        let roll = self.rng.u32(..100);
        let index = self.rng.usize(..self.bench.clusters.len());
        let bench = &mut self.bench;
        if fault == Fault::Crash {
            // As if it died between the writes to one cluster.
            bench.clusters.iter_mut().for_each(|cluster| cluster.refuses_api = (roll > 70).then_some(500));
        }
        let Cluster { name, ring, .. } = bench.clusters[index].clone();
        let other_name = format!("{ring}-{}", 10 + bench.uids);
        let is_registered = bench.members.iter().any(|member| member.cluster == index);
        match (fault, roll) {
            (Fault::Crash, 0..4) => {
                bench.process = Process::default();
                bench.now += Duration::from_secs(self.rng.u64(..3) * 50);
            }
            (Fault::Hang, 0..5) => bench.clusters[index].is_hung = true,
            (Fault::Hang, 5..20) => bench.clusters[index].is_hung = false,
            (Fault::Registration, 0) if bench.clusters.len() < 7 => bench.join(&other_name),
            (Fault::Registration, 1..5) => bench.members.retain(|member| member.cluster != index),
            (Fault::Registration, 5..30) if !is_registered => {
                let [member, address] = [(); 2].map(|()| if self.rng.bool() { &name } else { &other_name });
                bench.register(member, &name, address);
            }
            (Fault::SecondName, 0..4) if bench.members.len() < 9 => {
                bench.register(&other_name, &name, &other_name)
            }
            (Fault::SecondName, 4..8)
                if bench.members.iter().filter(|member| member.cluster == index).count() > 1 =>
            {
                let first = bench.members.iter().position(|member| member.cluster == index).unwrap();
                bench.members.remove(first);
            }
            (Fault::SpecEdit, 0..3) => bench.spec.paused ^= true,
            (Fault::SpecEdit, 3..6) => {
                bench.spec.waves[index % 3].max_unverified = Some(Amount::Count(roll as u64 - 3))
            }
            (Fault::SpecEdit, 6..9) => bench.spec.waves[index % 3].approval ^= true,
            (Fault::TargetEdit, 0..4) => {
                bench.target().container = bench.target().container.take().xor(Some("app".into()))
            }
            (Fault::FieldEdit, 0..2) => bench.edit(&name, "by-hand"),
            (Fault::FieldEdit, 2..5) if bench.record.head.run.as_ref().is_some_and(Run::is_going_forward) => {
                bench.edit(&name, &bench.run().version.clone());
            }
            (Fault::Restore, 0..2) => {
                bench.requests.values_mut().for_each(|spec| *spec = FleetRunSpec::default())
            }
            (Fault::Restore, 2..5) => bench.restore(bench.record.clone(), bench.requests.clone()),
            (Fault::StaleRestore, 0..5) => self.backup = (bench.record.clone(), bench.requests.clone()),
            (Fault::StaleRestore, 5..7) => bench.restore(self.backup.0.clone(), self.backup.1.clone()),
            (Fault::StaleRestore, 7) => {
                let lost = crate::record::import(
                    &FleetRolloutStatus::default(),
                    None,
                    &BTreeMap::new(),
                    Clusters::default(),
                );
                bench.restore(lost, BTreeMap::new());
            }
            (Fault::Exemption, 0..15) => {
                let members = bench.members.iter_mut().filter(|member| member.cluster == index);
                members.for_each(|member| member.is_paused = roll < 4);
            }
            (Fault::Exemption, 15..17) if bench.record.head.run.is_some() => bench.skip(&name),
            (Fault::Move, 0..6) if index < bench.members.len() => bench.lose_replica(index),
            (Fault::Move, 6..20) => bench.process.moving.clear(),
            _ => return,
        }
        if matches!(fault, Fault::Restore | Fault::StaleRestore) {
            self.second_operator = Process::default();
        }
    }
}
