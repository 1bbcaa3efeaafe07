//! A FleetRollout's FleetRuns, which are named after it and numbered.

use fairlead_api::fleet::{FleetRollout, FleetRun, FleetRunSpec};
use fairlead_runtime::{Context, Error, Reader, View, names::label_value};
use kube::{Api, Resource, ResourceExt, api::PostParams};

use crate::{COMPONENT, run::Run};

/// On each run, with its FleetRollout's name.
const ROLLOUT: &str = "fairlead.dev/rollout";

pub(super) struct Runs {
    reader: Reader<FleetRun>,
    owner: Option<String>,
    stem: String,
    /// Of every run with such a name, whoever owns it, the highest first.
    numbers: Vec<u32>,
    /// The newest that has a record.
    pub(super) latest: Option<FleetRun>,
    /// One that was created, and that a crash kept from getting its record.
    blank: Option<FleetRun>,
}

impl Runs {
    pub(super) async fn read(rollout: &FleetRollout, context: &Context) -> Result<Self, Error> {
        let (reader, namespace) = (context.read(&View::<FleetRun>::all()).await?, context.key().namespace());
        let stem = label_value(&rollout.name_any()).replace(".-", "--") + "-";
        let mut numbers: Vec<u32> = reader
            .keys(namespace)
            .iter()
            .filter_map(|key| key.name().strip_prefix(&stem)?.parse().ok())
            .collect();
        // If the latest run has been deleted, an older one would know nothing of what that one came to.
        let last_known =
            rollout.status.as_ref().and_then(|status| status.run.as_ref()?.strip_prefix(&stem)?.parse().ok());
        numbers.extend(last_known);
        numbers.sort_by(|a, b| b.cmp(a));
        numbers.dedup();
        let mut runs = Self { reader, owner: rollout.uid(), stem, numbers, latest: None, blank: None };
        for number in runs.numbers.clone().into_iter().take_while(|number| Some(*number) >= last_known) {
            match runs.get(number, context)? {
                Some(run) if run.status.is_some() => {
                    runs.latest = Some(run);
                    break;
                }
                run => runs.blank = runs.blank.take().or(run),
            }
        }
        Ok(runs)
    }

    fn get(&self, number: u32, context: &Context) -> Result<Option<FleetRun>, Error> {
        let run = self.reader.get(context.key().namespace(), &format!("{}{number}", self.stem))?;
        Ok(run
            .filter(|run| run.owner_references().iter().any(|owner| Some(&owner.uid) == self.owner.as_ref())))
    }

    pub(super) fn record(&self) -> Option<&Run> {
        self.latest.as_ref()?.status.as_ref()
    }

    pub(super) async fn begin(
        &mut self,
        rollout: &FleetRollout,
        record: &Run,
        context: &Context,
    ) -> Result<(), Error> {
        let blank = match self.blank.take() {
            Some(blank) => blank,
            None => {
                let number = self.numbers.first().map_or(1, |highest| highest.saturating_add(1));
                let mut run = FleetRun::new(&format!("{}{number}", self.stem), FleetRunSpec::default());
                run.labels_mut().insert(ROLLOUT.into(), label_value(&rollout.name_any()));
                run.metadata.owner_references = Some(Vec::from_iter(rollout.controller_owner_ref(&())));
                let runs = Api::namespaced(
                    context.cluster().client(),
                    context.key().namespace().unwrap_or_default(),
                );
                let created = runs
                    .create(&PostParams { field_manager: Some(COMPONENT.into()), dry_run: false }, &run)
                    .await;
                created.map_err(Error::from).map_err(|error| {
                    if error.is_already_exists() { Error::Behind("FleetRun".into()) } else { error }
                })?
            }
        };
        self.latest = Some(context.write_status(&blank, record).await?);
        Ok(())
    }

    pub(super) async fn prune(&self, limit: usize, context: &Context) -> Result<(), Error> {
        for number in self.numbers.iter().skip(limit.max(1)) {
            let is_needed =
                |run: &FleetRun| self.latest.as_ref().is_none_or(|latest| latest.uid() == run.uid());
            if let Some(run) = self
                .get(*number, context)?
                .filter(|run| !is_needed(run) && run.metadata.deletion_timestamp.is_none())
            {
                context.delete(&run).await?;
            }
        }
        Ok(())
    }
}
