//! Starts and stops the controllers in each cluster as the fleet changes.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{Fleet, serve::Phase};
use crate::{
    Cluster, Controller,
    controller::{Lane, Router},
};

pub(super) struct Supervisor {
    pub(super) controllers: Vec<(Controller, Arc<Router>)>,
    pub(super) fleet: Fleet,
    pub(super) phase: Arc<Mutex<Phase>>,
}

impl Supervisor {
    /// Runs until `stop`, then waits for running passes. Dropping the future cancels them.
    pub(super) async fn run(&self, stop: &CancellationToken) {
        let spawn =
            |lanes: Vec<Lane>| lanes.into_iter().map(|lane| lane.run(stop.clone())).collect::<JoinSet<_>>();

        // Only the local cluster counts for readiness: a dead member must not take the operator out of service.
        let lanes = self.lanes(&self.fleet.local);
        *self.phase.lock() = Phase::Running(lanes.iter().flat_map(|lane| lane.stores.clone()).collect());
        let local = spawn(lanes);
        tracing::info!(controllers = self.controllers.len(), "started");

        let mut running = BTreeMap::<String, (Cluster, JoinSet<()>)>::new();
        let mut changes = self.fleet.members.subscribe();
        changes.mark_changed();
        while let Some(Ok(())) = stop.run_until_cancelled(changes.changed()).await {
            let members = changes.borrow_and_update().clone();
            let replaced = |name: &String, (cluster, _): &mut (Cluster, _)| {
                !members.get(name).is_some_and(|member| member.is(cluster))
            };
            let left: Vec<_> = running.extract_if(.., replaced).collect();
            for (_, (_, mut lanes)) in left {
                lanes.shutdown().await;
            }
            for (name, cluster) in members {
                running.entry(name).or_insert_with(|| (cluster.clone(), spawn(self.lanes(&cluster))));
            }
        }

        for mut lanes in running.into_values().map(|(_, lanes)| lanes).chain([local]) {
            while lanes.join_next().await.is_some() {}
        }
    }

    fn lanes(&self, cluster: &Cluster) -> Vec<Lane> {
        self.controllers.iter().filter_map(|(controller, router)| controller.lane(router, cluster)).collect()
    }
}
