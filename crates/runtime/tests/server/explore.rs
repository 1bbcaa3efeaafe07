//! The library under the explorer, and the explorer against controllers that are faulty on purpose.

use std::time::Duration;

use fairlead_runtime::{
    Cluster, Context, Controller, Error, Failure, Manager, Next, Progress, View,
    lifecycle::{Lifecycle, Pass, Subroutine},
    provider::KubeconfigSecrets,
    remote::{Home, RemoteChildren},
};
use fairlead_testkit::{
    Proxy,
    explore::{Explorer, Findings, Trial, Upset},
};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt, core::ApiResource};
use serde_json::{Value, json};

use crate::{remote, support::*};

/// The user's side of a trial in one control plane, whose Gadgets and ConfigMaps are recorded.
async fn recorded_fixture(trial: &Trial, number: usize, track: &str) -> Fixture {
    let plane = numbered_plane(number).await;
    let namespace = trial.namespace(plane).await;
    let proxy = Proxy::start(plane).await.unwrap();
    let cluster = plane.cluster().await.unwrap();
    trial
        .record(track, plane, ApiResource::erase::<Gadget>(&()), Some(&namespace), |_| json!("exists"))
        .await;
    trial
        .record(track, plane, ApiResource::erase::<ConfigMap>(&()), Some(&namespace), |map| {
            map["data"].clone()
        })
        .await;
    Fixture { plane, namespace, proxy, cluster }
}

async fn manager(front: &Proxy) -> Manager {
    Manager::new(Cluster::connect(front.config().unwrap(), Default::default()).await.unwrap())
}

fn maps(context: &Context) -> Api<ConfigMap> {
    Api::namespaced(context.cluster().client(), context.key().namespace().unwrap())
}

fn map(metadata: Value) -> ConfigMap {
    serde_json::from_value(json!({ "metadata": metadata, "data": { "a": "b" } })).unwrap()
}

/// Keeps a ConfigMap of its name while the Gadget lives.
struct Keeper(&'static str);

impl Subroutine<Gadget> for Keeper {
    fn name(&self) -> &str {
        self.0
    }

    fn finalizers(&self) -> Vec<String> {
        vec![format!("example.test/{}", self.0)]
    }

    async fn process(&self, pass: &mut Pass<Gadget>) -> Result<Progress, Failure> {
        let maps = maps(&pass.context);
        if maps.get_opt(self.0).await.map_err(Error::from)?.is_none() {
            maps.create(&Default::default(), &map(json!({ "name": self.0 }))).await.map_err(Error::from)?;
        }
        Ok(Progress::done())
    }

    async fn finalize(&self, pass: &mut Pass<Gadget>) -> Result<Progress, Failure> {
        match maps(&pass.context).delete(self.0, &Default::default()).await.map_err(Error::from) {
            Err(error) if !error.is_not_found() => Err(error.into()),
            _ => Ok(Progress::done()),
        }
    }
}

fn assert_no_divergence(scenario: &str, findings: Findings) {
    println!("{scenario}: {findings}");
    assert!(findings.tried > 0 && findings.divergences.is_empty());
}

#[tokio::test]
async fn explore_lifecycle_finalizers() {
    let scenario = async |trial: &Trial| {
        let user = recorded_fixture(trial, 0, "all").await;
        let front = trial.front(plane().await).await;
        let lifecycle = || Lifecycle::new().then(Keeper("first")).then(Keeper("second")).conditions();
        let start = async || {
            Operator::start(
                manager(&front)
                    .await
                    .controller(Controller::of("keeper", user.gadgets()).lifecycle(lifecycle())),
            )
        };
        let user_actions = async {
            user.put_gadget(json!({ "name": "g" }), json!({})).await;
            user.until_condition("g", "Ready", "True").await;
            user.delete::<Gadget>("g").await;
            user.until_gone::<Gadget>("g").await;
        };
        trial.play(start, user_actions).await;
    };
    assert_no_divergence("lifecycle finalizers", Explorer::sample(6).explore(scenario).await);
}

#[tokio::test]
async fn explore_remote_children() {
    let scenario = async |trial: &Trial| {
        let hub = recorded_fixture(trial, 0, "hub").await;
        let front = trial.front(plane().await).await;
        let members = [recorded_fixture(trial, 1, "a").await, recorded_fixture(trial, 2, "b").await];
        for (name, member) in ["a", "b"].into_iter().zip(&members) {
            hub.plane
                .register(&hub.namespace, name, trial.front(member.plane).await.kubeconfig())
                .await
                .unwrap();
        }
        let start = async || {
            let copier = remote::copier(&hub, RemoteChildren::new("copies", Home("hub"), hub.maps()));
            Operator::start(
                manager(&front)
                    .await
                    .provider(KubeconfigSecrets::in_namespace(&hub.namespace))
                    .controller(copier),
            )
        };
        let user_actions = async {
            remote::put_parent(&hub, "g", &["a", "b"], "one").await;
            for member in &members {
                remote::until_copy(member, "g", "one").await;
            }
            remote::put_parent(&hub, "g", &["a"], "two").await;
            remote::until_copy(&members[0], "g", "two").await;
            members[1].until_gone::<ConfigMap>("g").await;
            hub.delete::<Gadget>("g").await;
            hub.until_gone::<Gadget>("g").await;
            assert_eq!(
                members[0].api::<ConfigMap>().get_opt("g").await.unwrap(),
                None,
                "a child has outlived its parent"
            );
        };
        trial.play(start, user_actions).await;
    };
    assert_no_divergence("remote children", Explorer::sample(6).explore(scenario).await);
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    None,
    /// It makes the ConfigMap under a random name, and only then notes that it has.
    ActsTwice,
    /// It notes that it has made the ConfigMap, and only then makes it.
    ForgetsToAct,
}

async fn make_one_map(gadget: Gadget, context: Context, flaw: Flaw) -> Result<Next, Failure> {
    if gadget.status.is_some() {
        return Ok(Next::on_change());
    }
    let status = GadgetStatus { note: "made".into(), ..GadgetStatus::default() };
    let name = gadget.name_any();
    if flaw == Flaw::ForgetsToAct {
        context.write_status(&gadget, &status).await?;
    }
    let metadata =
        if flaw == Flaw::ActsTwice { json!({ "generateName": "g-" }) } else { json!({ "name": name }) };
    match maps(&context).create(&Default::default(), &map(metadata)).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => {}
        created => drop(created.map_err(Error::from)?),
    }
    if flaw != Flaw::ForgetsToAct {
        context.write_status(&gadget, &status).await?;
    }
    Ok(Next::on_change())
}

#[tokio::test]
async fn the_explorer_finds_exactly_the_crashes_that_a_faulty_controller_does_not_survive() {
    for (flaw, expected) in [
        (Flaw::None, &[][..]),
        (Flaw::ActsTwice, &["1:CrashAfter", "2:CrashBefore"]),
        (Flaw::ForgetsToAct, &["1:CrashAfter", "2:CrashBefore"]),
    ] {
        let scenario = async |trial: &Trial| {
            let user = recorded_fixture(trial, 0, "all").await;
            let front = trial.front(plane().await).await;
            trial.mask("g-[a-z0-9]{5}");
            let controller = || {
                Controller::of("maker", View::<Gadget>::all().in_namespace(&user.namespace))
                    .reconcile(move |gadget, context| make_one_map(gadget, context, flaw))
            };
            let user_actions = async {
                user.put_gadget(json!({ "name": "g" }), json!({})).await;
                user.until("g", |gadget: &Gadget| gadget.status.is_some()).await;
            };
            trial
                .play(async || Operator::start(manager(&front).await.controller(controller())), user_actions)
                .await;
        };
        let explorer = Explorer::exhaustive()
            .upsets([Upset::CrashBefore, Upset::CrashAfter])
            .patience(Duration::from_secs(4));
        let findings = explorer.explore(scenario).await;
        let found = Vec::from_iter(findings.divergences.iter().map(|found| found.point.to_string()));
        assert!(found == expected && (findings.writes, findings.tried) == (2, 4), "{flaw:?}: {findings}");
    }
}
