//! Which changes wake which workload.

use fairlead_api::sveltos::{Object, ReloaderSpec};
use fairlead_runtime::{Cached, Cluster, Controller, ControllerBuilder, Index, Keys, Trigger, View};

use crate::{
    ConfigKind, Settings, WorkloadKind,
    config::Config,
    csi::Rotation,
    ledger::Ledger,
    workload::{Projected, USERS, WorkloadId, usage_key},
};

pub(super) static LISTED: Index<Vec<WorkloadId>> =
    Index::new(|listed| listed.iter().map(WorkloadId::to_string).collect());

/// The workloads that each Reloader lists.
pub(super) fn listed_workloads() -> View<Vec<WorkloadId>> {
    View::<Object<ReloaderSpec>>::all().project(|reloader| {
        let listed = reloader.spec.reloader_info.iter().map(WorkloadId::from);
        listed.filter(|_| reloader.metadata.deletion_timestamp.is_none()).collect()
    })
}

pub(super) fn builder(settings: &Settings, serves_reloaders: bool) -> ControllerBuilder<Keys, WorkloadId> {
    let scope = &settings.scope;
    let mut builder = Controller::of_keys("reload").watches(super::ledger(settings).view(), |entry, _| {
        Ledger::subject(entry).and_then(WorkloadId::parse)
    });
    builder = scope.selected_namespaces().into_iter().fold(builder, ControllerBuilder::reads);
    if serves_reloaders {
        builder = builder.watches(listed_workloads(), |listed, _| listed.clone());
    }
    for namespace in scope.watched_namespaces() {
        let workloads: Vec<_> =
            scope.workload_kinds().map(|kind| (kind, scope.workloads(kind, namespace))).collect();
        for (kind, view) in &workloads {
            builder = builder
                .watches(trigger(view.clone(), !kind.is_built_in()), |workload: &Projected, _| {
                    workload.as_ref().map(|workload| workload.id.clone())
                });
        }
        for kind in scope.config_kinds() {
            let views = workloads.clone();
            let configs = trigger(scope.configs(kind, namespace), kind == ConfigKind::SecretProviderClass);
            builder = builder.watches(configs, move |config: &Config, cluster| {
                users(&views, kind, &config.namespace, &config.name, cluster)
            });
        }
        if scope.config_kinds().any(|kind| kind == ConfigKind::SecretProviderClass) {
            builder = builder.watches(
                trigger(scope.rotations(namespace), true),
                move |rotation: &Option<Rotation>, cluster| {
                    let Some(Rotation { namespace, class, .. }) = rotation else { return Vec::new() };
                    users(&workloads, ConfigKind::SecretProviderClass, namespace, class, cluster)
                },
            );
        }
    }
    builder
}

/// RBAC refuses a kind even where it is not installed. Other projects' kinds must not keep the role from being ready.
fn trigger<V: Cached>(view: View<V>, is_optional: bool) -> Trigger<V> {
    if is_optional { Trigger::from(view).optional() } else { view.into() }
}

/// The workloads that use an object, or have patterns for its kind.
fn users(
    workloads: &[(WorkloadKind, View<Projected>)],
    kind: ConfigKind,
    namespace: &str,
    name: &str,
    cluster: &Cluster,
) -> Vec<WorkloadId> {
    let usages = [name, "*"].map(|name| usage_key(kind, namespace, name));
    let mut users = Vec::new();
    for (kind, view) in workloads {
        let reader = cluster.store(view).peek();
        let keys = usages.iter().flat_map(|usage| reader.lookup_keys(&USERS, usage));
        users.extend(keys.map(|key| WorkloadId {
            kind: *kind,
            namespace: namespace.to_owned(),
            name: key.name().to_owned(),
        }));
    }
    users
}
