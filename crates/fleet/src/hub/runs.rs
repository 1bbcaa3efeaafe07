//! A FleetRollout's FleetRuns, which are named after it and numbered. They take requests, and report on the record.

use std::{collections::BTreeMap, sync::Arc};

use fairlead_api::fleet::{
    FleetRollout, FleetRun, FleetRunSpec, FleetRunStatus, Phase, ROLLOUT_LABEL, Reason, Run,
};
use fairlead_runtime::{Context, Error, Reader, View, names::label_value};
use kube::{Api, Resource, ResourceExt, api::PostParams, core::ObjectMeta};
use serde_json::json;

use super::series;
use crate::{
    COMPONENT,
    record::{Record, number_in, numbered_name},
    step::Inputs,
};

const DEFAULT_HISTORY_LIMIT: u16 = 10;
/// Catch-ups have their own limit, so that they never cause the FleetRun of a release to be pruned.
const KEPT_CATCH_UPS: u16 = 3;

pub(super) struct Runs<'a> {
    rollout: &'a FleetRollout,
    reader: Reader<FleetRun>,
    /// The number of each FleetRun that is named after the rollout, the lowest first.
    numbers: Vec<u32>,
    /// The generation of each FleetRun whose requests this pass has read.
    generations: BTreeMap<u32, Option<i64>>,
}

impl<'a> Runs<'a> {
    pub(super) async fn read(rollout: &'a FleetRollout, context: &Context) -> Result<Self, Error> {
        let reader = context.read(&View::<FleetRun>::all()).await?;
        let key = context.key();
        let names = reader.keys(key.namespace());
        let mut numbers: Vec<u32> =
            names.iter().filter_map(|run| number_in(key.name(), run.name())).collect();
        numbers.sort_unstable();
        Ok(Self { rollout, reader, numbers, generations: BTreeMap::new() })
    }

    fn name(&self, number: u32) -> String {
        numbered_name(&self.rollout.name_any(), number)
    }

    fn get(&self, number: u32) -> Result<Option<FleetRun>, Error> {
        Ok(self.reader.get(self.rollout.metadata.namespace.as_deref(), &self.name(number))?)
    }

    /// A FleetRun without the rollout's label is someone else's, and is neither imported nor pruned.
    fn get_labelled(&self, number: u32) -> Result<Option<FleetRun>, Error> {
        let label = label_value(&self.rollout.name_any());
        Ok(self.get(number)?.filter(|run| run.labels().get(ROLLOUT_LABEL) == Some(&label)))
    }

    pub(super) fn all(&self) -> Result<BTreeMap<u32, FleetRun>, Error> {
        let mut all = BTreeMap::new();
        for number in &self.numbers {
            all.extend(self.get_labelled(*number)?.map(|run| (*number, run)));
        }
        Ok(all)
    }

    pub(super) fn number_in_status(&self) -> Option<u32> {
        number_in(&self.rollout.name_any(), self.rollout.status.as_ref()?.run.as_ref()?)
    }

    pub(super) fn last_number(&self) -> u32 {
        self.numbers.last().copied().max(self.number_in_status()).unwrap_or(0)
    }

    /// The specs of the latest run's FleetRun, and of the one before it.
    pub(super) fn requests(&mut self, latest: Option<&Run>) -> Result<BTreeMap<u32, FleetRunSpec>, Error> {
        let mut requests = BTreeMap::new();
        for number in latest.into_iter().flat_map(|run| [run.number.saturating_sub(1), run.number]) {
            if let Some(run) = self.get(number)? {
                self.generations.insert(number, run.metadata.generation);
                requests.insert(number, run.spec);
            }
        }
        Ok(requests)
    }

    /// The latest run's FleetRun, as the owner of check Jobs.
    pub(super) fn reference(&self, record: &Record) -> Option<Arc<ObjectMeta>> {
        reference(&self.get(record.head.run.as_ref()?.number).ok()??)
    }

    /// Writes the status of the latest run's FleetRun from the record, and returns its [`reference`](Self::reference).
    pub(super) async fn report(
        &self,
        record: &Record,
        message: &str,
        inputs: &Inputs,
        context: &Context,
    ) -> Result<Option<Arc<ObjectMeta>>, Error> {
        let Some(run) = &record.head.run else { return Ok(None) };
        let object = match self.get(run.number)? {
            Some(object) if object.metadata.deletion_timestamp.is_some() => return Ok(None),
            Some(object) => self.adopt(object, context).await?,
            None => self.create(run.number, context).await?,
        };
        let observed_generation = self.generations.get(&run.number).copied().unwrap_or(Some(1));
        let stored = object.status.as_ref().map(|status| status.series.clone()).unwrap_or_default();
        let series = series::extend(stored, record, run, inputs);
        let status = FleetRunStatus {
            observed_generation,
            message: message.to_owned(),
            series,
            ..record.summary_of(run)
        };
        Ok(reference(&context.write_status(&object, &status).await?))
    }

    async fn create(&self, number: u32, context: &Context) -> Result<FleetRun, Error> {
        let mut run = FleetRun::new(&self.name(number), FleetRunSpec::default());
        run.labels_mut().insert(ROLLOUT_LABEL.into(), label_value(&self.rollout.name_any()));
        run.metadata.owner_references = Some(Vec::from_iter(self.rollout.controller_owner_ref(&())));
        let runs = Api::namespaced(context.cluster().client(), context.key().namespace().unwrap_or_default());
        let params = PostParams { field_manager: Some(COMPONENT.into()), dry_run: false };
        match runs.create(&params, &run).await.map_err(Error::from) {
            Err(error) if error.is_already_exists() => Err(Error::Behind("FleetRun".into())),
            created => created,
        }
    }

    /// A FleetRollout that is applied again, or restored from a backup, has another UID.
    async fn adopt(&self, run: FleetRun, context: &Context) -> Result<FleetRun, Error> {
        let owners = Vec::from_iter(self.rollout.controller_owner_ref(&()));
        if run.owner_references().iter().any(|owner| Some(&owner.uid) == self.rollout.metadata.uid.as_ref()) {
            return Ok(run);
        }
        context.patch(&run, json!({ "metadata": { "ownerReferences": owners } })).await
    }

    /// Gives each earlier FleetRun its final status, which it may lack after a crash or a restore without status.
    pub(super) async fn close_earlier(
        &self,
        record: &Record,
        mut ended: Option<(u32, FleetRunStatus)>,
        context: &Context,
    ) -> Result<(), Error> {
        let Some(latest) = &record.head.run else { return Ok(()) };
        for (number, run) in self.all()?.into_iter().filter(|(number, _)| *number < latest.number) {
            if run.metadata.deletion_timestamp.is_some() {
                continue;
            }
            let run = self.adopt(run, context).await?;
            let status = match ended.take_if(|(ended, _)| *ended == number) {
                Some((_, status)) => Some(status),
                None => last_status(record, latest, number, run.status.as_ref()),
            };
            if let Some(status) = status {
                // `observedGeneration` is left as it is, so a command that waits for its request goes on to the next
                // run.
                let observed_generation = run.status.as_ref().and_then(|stored| stored.observed_generation);
                let series = run.status.as_ref().map(|stored| stored.series.clone()).unwrap_or_default();
                context.write_status(&run, &FleetRunStatus { observed_generation, series, ..status }).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn prune(&self, record: &Record, context: &Context) -> Result<(), Error> {
        let Some(latest) = &record.head.run else { return Ok(()) };
        let limit = self.rollout.spec.run_history_limit.unwrap_or(DEFAULT_HISTORY_LIMIT);
        let mut releases = 0;
        let mut catch_ups = 0;
        for number in self.numbers.iter().rev().filter(|number| **number <= latest.number) {
            let past = record.head.history.iter().rfind(|past| past.number == *number);
            let is_catch_up = past.map_or(*number == latest.number && latest.catch_up, |past| past.catch_up);
            let (count, limit) = if is_catch_up {
                (&mut catch_ups, limit.min(KEPT_CATCH_UPS))
            } else {
                (&mut releases, limit)
            };
            *count += 1;
            if *count > usize::from(limit.max(1))
                && let Some(run) =
                    self.get_labelled(*number)?.filter(|run| run.metadata.deletion_timestamp.is_none())
            {
                context.delete(&run).await?;
            }
        }
        Ok(())
    }
}

fn reference(run: &FleetRun) -> Option<Arc<ObjectMeta>> {
    let ObjectMeta { name, namespace, uid, deletion_timestamp, .. } = run.metadata.clone();
    deletion_timestamp
        .is_none()
        .then(|| Arc::new(ObjectMeta { name, namespace, uid, ..ObjectMeta::default() }))
}

/// An earlier run's final status, from the record's history. `None` if the stored status is final, or nothing is known.
fn last_status(
    record: &Record,
    latest: &Run,
    number: u32,
    stored: Option<&FleetRunStatus>,
) -> Option<FleetRunStatus> {
    if stored.is_some_and(|stored| stored.phase.is_over()) {
        return None;
    }
    let past = record.head.history.iter().rfind(|past| past.number == number);
    let Some(past) = past.filter(|past| past.phase.is_over()).cloned() else {
        return Some(FleetRunStatus {
            phase: Phase::Superseded,
            reason: Reason::Superseded,
            ..stored?.clone()
        });
    };
    let blank = FleetRunStatus {
        target: latest.targets.first().cloned().unwrap_or_default(),
        ..FleetRunStatus::default()
    };
    Some(FleetRunStatus {
        version: past.version,
        catch_up: past.catch_up,
        phase: past.phase,
        reason: past.reason,
        message: past.message,
        started_by: past.started_by,
        started_at: past.started_at,
        ended_at: past.ended_at,
        ..stored.cloned().unwrap_or(blank)
    })
}
