//! The invariants that must hold under any faults.

use super::*;

impl Simulation {
    /// The indexes of the clusters whose entries match.
    fn clusters_of(&self, is_one: impl Fn(&ClusterRecord) -> bool) -> Vec<usize> {
        let systems = self.bench.record.clusters.iter().filter(|entry| is_one(entry));
        let systems: Vec<_> = systems.filter_map(|entry| entry.identity.as_ref()?.system.as_ref()).collect();
        (0..self.bench.clusters.len())
            .filter(|index| systems.contains(&&self.bench.clusters[*index].system))
            .collect()
    }

    pub(super) fn check_waves(&mut self) -> CheckResults {
        let Some(run) = &self.bench.record.head.run else { return Ok(()) };
        // A person's edit, or a record from the past, can end a bake between two readings.
        let is_exact = !self.has(Fault::FieldEdit) && !self.has(Fault::StaleRestore);
        if self.has(Fault::Exemption) {
            let passed_over = run.waves.iter().filter(|wave| wave.state == WaveState::Skipped);
            self.passed.extend(passed_over.map(|wave| (run.number, wave.name.clone())));
        }
        for wave in run.waves.iter().filter(|wave| wave.state == WaveState::Passed) {
            if self.passed.insert((run.number, wave.name.clone())) && is_exact {
                let verified = self.clusters_of(|entry| {
                    is_in(entry, wave) && entry.progress.state == ClusterState::Verified && !entry.has_left()
                });
                let is_baked = |index: &usize| self.healthy_seconds.get(index) >= Some(&BAKE);
                ensure(
                    !verified.is_empty() && verified.iter().all(is_baked),
                    "a wave passed without its bake",
                )?;
            }
        }
        Ok(())
    }

    /// At the moment that a run says `RolledBack`, each registered cluster that runs its release is one that it names.
    pub(super) fn check_rolled_back(&self, before: Option<(u32, Phase)>) -> CheckResults {
        let Some(run) = self.bench.record.head.run.as_ref() else { return Ok(()) };
        let is_kept = run.catch_up
            || (self.has_verified_bad_release() && self.bench.record.head.is_repeated_by(run))
            || self.bench.record.head.version.as_ref() == Some(&run.version)
                && run.rollback.as_ref().is_some_and(|rollback| rollback.to.is_some());
        if run.phase != Phase::RolledBack || before == Some((run.number, run.phase)) || is_kept {
            return Ok(());
        }
        let (_, named) = run.message.split_once("; ").unwrap_or_default();
        let is_named = |index: usize| {
            let mut members = self.bench.members.iter().filter(|member| member.cluster == index);
            named.contains("more")
                || members.any(|member| named.contains(&member.object.name))
                || self.clusters_of(|entry| named.contains(entry.name())).contains(&index)
        };
        let runs_release = |cluster: &Cluster| {
            let canary = cluster.gateway.canary.as_ref().filter(|_| !self.has(Fault::StaleRestore));
            cluster.value() == run.version || canary.is_some_and(|canary| canary.value == run.version)
        };
        let mut registered = self.bench.members.iter().map(|member| member.cluster);
        ensure(
            registered.all(|index| !runs_release(&self.bench.clusters[index]) || is_named(index)),
            "after RolledBack, a reachable cluster runs the release",
        )
    }

    pub(super) fn check_traffic(&self, member: usize) -> CheckResults {
        let cluster = &self.bench.clusters[self.bench.members[member].cluster];
        ensure(!cluster.drops_requests(self.bench.now) || self.has_outside_edits(), "requests were dropped")
    }

    pub(super) fn check_writes(&mut self) -> CheckResults {
        let from = std::mem::replace(&mut self.checked_writes, self.bench.writes.len());
        let bench = &self.bench;
        for Change { cluster: index, task } in &bench.writes[from..] {
            let entry = bench.record.clusters.iter().find(|entry| entry.id == task.cluster);
            let field = entry.and_then(|entry| entry.field(&task.targets));
            // After a write that failed, the tasks are those of an earlier record.
            let is_late = task.goal == Goal::Revert && self.has(Fault::Crash);
            let is_known = field.is_some_and(|field| field.pending.is_some() && field.previous.is_some());
            ensure(is_known || is_late, "a write cannot be undone")?;
            if self.has(Fault::StaleRestore) || self.has(Fault::FieldEdit) {
                continue;
            }
            if task.goal == Goal::Revert {
                ensure(
                    !task.value.contains("-bad-") || self.has_verified_bad_release(),
                    "a rollback landed on an unverified release",
                )?;
                continue;
            }
            let served = bench.clusters[*index].gateway.served.get(&(task.value.clone(), WEIGHT));
            ensure(task.canary.is_none() || served >= Some(&BAKE), "a step passed without its bake")?;
            let ring = &bench.clusters[*index].ring;
            let run = bench.run();
            let has_passed =
                |earlier: &&str| run.catch_up || self.passed.contains(&(task.run, earlier.to_string()));
            ensure(
                RINGS.iter().take_while(|earlier| **earlier != ring).all(has_passed),
                "a wave went out of order",
            )?;
            let watched =
                self.clusters_of(|entry| entry.progress.state == ClusterState::Updating && !entry.has_left());
            let is_rolling = |other: &&usize| {
                let web = &bench.clusters[**other].deployments["web"];
                bench.clusters[**other].ring == *ring
                    && web.value == task.value
                    && bench.now.as_second() - web.since.as_second() < ROLLING
            };
            ensure(
                watched.iter().filter(is_rolling).count() <= PARALLEL,
                "too many clusters changed at once",
            )?;
        }
        Ok(())
    }

    /// A bad release succeeds if every cluster in which it fails was paused or skipped.
    fn has_verified_bad_release(&self) -> bool {
        let mut releases = self.bench.record.head.releases.iter();
        self.has(Fault::Exemption) && releases.any(|release| release.version.contains("-bad-"))
    }

    pub(super) fn check_idle_state(&self) -> CheckResults {
        let bench = &self.bench;
        let head = &bench.record.head;
        let is_service = bench.spec.targets.len() > 1;
        let is_whole = |cluster: &Cluster| cluster.deployments["api"].value == cluster.value();
        ensure(
            !is_service || self.has_outside_edits() || bench.clusters.iter().all(is_whole),
            "a service is half new",
        )?;
        let mut started = HashSet::new();
        let jobs = bench
            .clusters
            .iter()
            .enumerate()
            .flat_map(|(index, cluster)| cluster.jobs.iter().map(move |job| (index, job)));
        let mut runs =
            jobs.map(|(index, job)| (&job.run_id, &job.name, (job.name == "local").then_some(index)));
        ensure(runs.all(|run| started.insert(run)) || self.has(Fault::StaleRestore), "a Job ran twice")?;
        if is_service && self.has_outside_edits() {
            return Ok(());
        }
        let is_truthful = bench.record.current().all(|current| {
            let index = self.clusters_of(|entry| entry.id == current.cluster.id)[0];
            current.value() == Some(bench.clusters[index].value())
        });
        ensure(is_truthful, "the record does not say what a cluster runs")?;
        ensure(bench.record.current().count() == bench.clusters.len(), "a cluster does not count once")?;
        if self.has_outside_edits() {
            return Ok(());
        }
        let runs_rejected =
            |cluster: &Cluster| head.rejected.iter().any(|rejected| rejected == cluster.value());
        ensure(
            !bench.clusters.iter().any(runs_rejected),
            "after RolledBack, a reachable cluster runs the release",
        )?;
        let is_as_expected = bench.clusters.iter().all(|cluster| cluster.value() == self.expected);
        ensure(
            is_as_expected || self.has_verified_bad_release(),
            "the end state is not that of an undisturbed run",
        )
    }
}
