//! Which changes wake which workload.

use fairlead_api::sveltos::{Object, ReloaderSpec};
use fairlead_runtime::{Cached, Cluster, Controller, ControllerBuilder, Index, Keys, Trigger, View};

use crate::{
    ConfigKind, Settings, WorkloadKind,
    config::Config,
    csi::Rotation,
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
        .watches(super::ledger(settings).view(), |entry, _| Ledger::subject(entry).and_then(Id::parse));
    builder = scope.selected_namespaces().into_iter().fold(builder, ControllerBuilder::reads);
    if serves_reloaders {
        builder = builder.watches(lists(), |listed, _| listed.clone());
    }
    for namespace in scope.watches() {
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
                    let of_class = |found: &Rotation| {
                        users(
                            &workloads,
                            ConfigKind::SecretProviderClass,
                            &found.namespace,
                            &found.class,
                            cluster,
                        )
                    };
                    rotation.as_ref().map(of_class).unwrap_or_default()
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
) -> Vec<Id> {
    let usages = [name, "*"].map(|name| usage(kind, namespace, name));
    let mut users = Vec::new();
    for (kind, view) in workloads {
        let reader = cluster.store(view).peek();
        let keys = usages.iter().flat_map(|usage| reader.lookup_keys(&USERS, usage));
        users.extend(keys.map(|key| Id {
            kind: *kind,
            namespace: namespace.to_owned(),
            name: key.name().to_owned(),
        }));
    }
    users
}
