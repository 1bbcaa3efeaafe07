//! Keeps a FleetRollout that is being deleted until its canaries are gone.

use std::time::Duration;

use fairlead_api::fleet::{FleetRollout, FleetRolloutStatus, Hold, Reason};
use fairlead_runtime::{Context, Error, Next, Progress};

use super::{Hub, RolloutState, observe};
use crate::step;

const RECHECK: Duration = Duration::from_secs(5);
const LISTED_CLUSTERS: usize = 10;

impl Hub {
    /// Writes nothing to the record, which may be being deleted with its namespace.
    pub(super) async fn remove_canaries(
        &self,
        rollout: &FleetRollout,
        state: &mut RolloutState,
        context: &Context,
    ) -> Result<Progress, Error> {
        if !state.is_being_deleted {
            state.store.read_last(context).await?;
            state.is_being_deleted = true;
        }
        let stored = state.store.record();
        let mut inputs = observe::inputs(rollout, stored.head.run.as_ref(), &self.role, context).await?;
        inputs.observations = self.observations(context.key());
        let record = step::for_deletion(stored, &inputs);
        self.role.dispatch_tasks(context.key(), step::tasks(&record, &inputs, None));

        let hold = |cluster| {
            let why = step::leftover_canary(record.head.run.as_ref()?, cluster, &inputs)?;
            let message = format!("{} still has a canary: {why}", cluster.name());
            Some(Hold::new(Reason::RemovingCanary, message).about(cluster.name()))
        };
        let holds: Vec<Hold> = record.clusters.iter().filter_map(hold).take(LISTED_CLUSTERS).collect();
        let Some(first) = holds.first() else { return Ok(Progress::done()) };
        let message = format!("It is being deleted, and {}", first.message);
        let status = FleetRolloutStatus {
            message: message.clone(),
            holds,
            ..rollout.status.clone().unwrap_or_default()
        };
        context.write_status(rollout, &status).await?;
        Ok(Progress::waiting(message).again(Next::after(RECHECK)))
    }
}
