//! Which changes wake which workload.

use fairlead_api::sveltos::{Object, ReloaderSpec};
use fairlead_runtime::{Cluster, Controller, ControllerBuilder, Index, Keys, View};

use crate::{
    Settings,
    config::Config,
    ledger::Ledger,
    workload::{Id, Projected, USERS, usage},
};

pub(super) static LISTED: Index<Vec<Id>> = Index::new(|listed| listed.iter().map(Id::to_string).collect());

/// The workloads that each Reloader lists.
pub(super) fn lists() -> View<Vec<Id>> {
    View::<Object<ReloaderSpec>>::all().project(|reloader| {
        let listed = reloader.spec.reloader_info.iter().map(Id::from);
        listed.filter(|_| reloader.metadata.deletion_timestamp.is_none()).collect()
    })
}

pub(super) fn builder(settings: &Settings, serves_reloaders: bool) -> ControllerBuilder<Keys, Id> {
    let scope = &settings.scope;
    let mut builder = Controller::of_keys("reload")
        .watches(super::ledger(settings).view(), |page, _| Ledger::subject(page).and_then(Id::parse));
    builder = scope.selected_namespaces().into_iter().fold(builder, ControllerBuilder::reads);
    if serves_reloaders {
        builder = builder.watches(lists(), |listed, _| listed.clone());
    }
    for namespace in scope.watches() {
        let workloads: Vec<_> =
            scope.workload_kinds().map(|kind| (kind, scope.workloads(kind, namespace))).collect();
        for (_, view) in &workloads {
            builder = builder.watches(view.clone(), |workload: &Projected, _| {
                workload.as_ref().map(|workload| workload.id.clone())
            });
        }
        for kind in scope.config_kinds() {
            let workloads = workloads.clone();
            let users = move |config: &Config, cluster: &Cluster| {
                let usages = [&*config.name, "*"].map(|name| usage(kind, &config.namespace, name));
                let mut users = Vec::new();
                for (kind, view) in &workloads {
                    let reader = cluster.store(view).peek();
                    let keys = usages.iter().flat_map(|usage| reader.lookup_keys(&USERS, usage));
                    users.extend(keys.map(|key| Id {
                        kind: *kind,
                        namespace: config.namespace.to_string(),
                        name: key.name().to_owned(),
                    }));
                }
                users
            };
            builder = builder.watches(scope.configs(kind, namespace), users);
        }
    }
    builder
}
