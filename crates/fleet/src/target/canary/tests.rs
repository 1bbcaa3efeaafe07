use fairlead_api::fleet::{Canary, Traffic};
use serde_json::{Value, json};

use super::{
    route::{Acceptance, Backends, Split, acceptance, is_seen},
    *,
};

fn canary(service: &str) -> Canary {
    let traffic =
        Traffic { http_route: Some("shop".into()), service: Some(service.into()), ..Traffic::default() };
    Canary { namespace: "shop".into(), deployment: service.into(), traffic: Some(traffic) }
}

fn route(rules: &[&[(&str, u64)]]) -> Value {
    let backend = |(name, weight): &(&str, u64)| json!({ "name": name, "port": 80, "weight": weight });
    let rule =
        |backends: &&[(&str, u64)]| json!({ "backendRefs": Vec::from_iter(backends.iter().map(backend)) });
    json!({ "spec": { "rules": Vec::from_iter(rules.iter().map(rule)) } })
}

fn split(route: &Value, service: &str, split: Split) -> Value {
    let canary = canary(service);
    json!({ "spec": { "rules": Backends::new(&Names::new(&canary, "shop", "web")).rules(route, split) } })
}

#[test]
fn a_split_divides_only_the_services_own_share_of_each_rule() {
    let before = route(&[&[("web", 1)], &[("web", 3), ("legacy", 1)], &[("legacy", 7), ("web", 0)]]);
    let after = route(&[
        &[("web", 0), ("web-fairlead-stable", 80), ("web-fairlead-canary", 20)],
        &[("web", 0), ("web-fairlead-stable", 240), ("web-fairlead-canary", 60), ("legacy", 100)],
        &[("legacy", 7), ("web", 0)],
    ]);
    assert_eq!(split(&before, "web", Split::at(20)), after);
    assert_eq!(split(&after, "web", Split::NONE), before);
}

#[test]
fn any_series_of_splits_of_two_services_ends_in_the_route_as_it_was() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let mut backends =
            || {
                Vec::from_iter((0..3).map(|_| {
                    (rng.choice(["web", "api", "old"]).unwrap(), rng.choice([0, 1, 7, 100]).unwrap())
                }))
            };
        let mut original = route(&[&backends(), &backends()]);
        original["spec"]["rules"][0]["backendRefs"][0]["filters"] =
            json!([{ "type": "RequestHeaderModifier" }]);
        original["spec"]["rules"][1]["backendRefs"][0]["namespace"] = "other".into();
        let mut present = original.clone();
        for _ in 0..4 {
            let canary = rng.u8(..=100);
            let wanted = if rng.bool() { Split::at(canary) } else { Split { stable: 0, canary } };
            present = split(&present, rng.choice(["web", "api"]).unwrap(), wanted);
        }
        assert_eq!(split(&split(&present, "web", Split::NONE), "api", Split::NONE), original);
    }
}

#[test]
fn a_backend_that_is_added_during_a_split_keeps_its_share() {
    let edited =
        route(&[&[("web", 0), ("web-fairlead-stable", 80), ("web-fairlead-canary", 20), ("new", 50)]]);
    assert_eq!(split(&edited, "web", Split::NONE), route(&[&[("web", 100), ("new", 50)]]));
}

#[test]
fn a_route_is_accepted_once_each_of_its_present_parents_has_accepted_its_present_generation() {
    let with = |entries: &[(&str, &str, Option<u64>)]| {
        let entry = |(name, status, generation): &(&str, &str, Option<u64>)| {
            let mut condition = json!({ "type": "Accepted", "status": status, "reason": "Why" });
            generation.inspect(|generation| condition["observedGeneration"] = (*generation).into());
            json!({ "parentRef": { "name": name, "namespace": "shop" }, "conditions": [condition] })
        };
        let route = json!({
            "metadata": { "namespace": "shop", "generation": 2 },
            "spec": { "parentRefs": [{ "name": "inner" }, { "name": "outer" }] },
            "status": { "parents": Vec::from_iter(entries.iter().map(entry)) },
        });
        (is_seen(&route), acceptance(&route))
    };
    let inner = ("inner", "True", Some(2));
    assert_eq!(
        with(&[inner, ("outer", "True", None), ("former", "False", Some(1))]),
        (true, Acceptance::Accepted)
    );
    assert_eq!(with(&[inner, ("outer", "True", Some(1))]), (false, Acceptance::Pending));
    assert_eq!(with(&[inner]), (true, Acceptance::Pending));
    assert_eq!(with(&[inner, ("outer", "False", Some(2))]), (true, Acceptance::Rejected("Why: ".into())));
}

#[test]
fn the_copy_keeps_the_pods_labels_and_none_of_the_deployments_own() {
    let canary = canary(&"w".repeat(63));
    let names = Names::new(&canary, "shop", "web");
    let labels = json!({ "app": "web", "tier": "front" });
    let spec = json!({ "replicas": 9, "selector": { "matchLabels": { "app": "web" } }, "template": { "metadata": { "labels": labels } } });
    let copy = names.deployment_manifest(
        &json!({ "metadata": { "labels": { "app.kubernetes.io/instance": "web" } }, "spec": spec }),
    );
    let id = &copy["metadata"]["labels"]["fairlead.dev/canary"];
    assert_eq!(copy["metadata"]["labels"], json!({ "fairlead.dev/canary": id }));
    assert_eq!(
        copy["spec"]["template"]["metadata"]["labels"],
        json!({ "app": "web", "tier": "front", "fairlead.dev/canary": id })
    );
    assert_eq!(copy["spec"]["selector"]["matchLabels"], json!({ "app": "web", "fairlead.dev/canary": id }));
    assert_eq!(
        [names.deployment().len(), names.canary_service().len(), names.stable_service().len()],
        [63; 3]
    );
}

#[test]
fn a_canary_has_as_many_pods_as_its_share_takes() {
    let canary = Canary { traffic: None, ..canary("web") };
    let replicas = |stable_replicas, weight| {
        let health = fairlead_health::State::Healthy;
        let goal = StepGoal {
            weight,
            manifest: json!({}),
            has_release: true,
            stable_replicas,
            health,
            is_held: false,
        };
        match &step(&goal, &Names::new(&canary, "shop", "web"), &Found::default(), Default::default()).changes
            [..]
        {
            [Change::Create(_, manifest)] => manifest["spec"]["replicas"].clone(),
            other => panic!("{other:?}"),
        }
    };
    assert_eq!(
        [replicas(2, 5), replicas(9, 10), replicas(9, 25), replicas(3, 50), replicas(10, 80)],
        [1, 1, 3, 3, 40]
    );
}

#[test]
fn a_route_whose_edited_weights_are_too_large_to_split_can_still_be_put_back() {
    let canary = canary("web");
    let names = Names::new(&canary, "shop", "web");
    let edited = route(&[&[
        ("web", 0),
        ("web-fairlead-stable", 72000),
        ("web-fairlead-canary", 18000),
        ("old", 10050),
    ]]);
    let found = Found { route: Some(edited), has_pods: true, ..Found::default() };
    let expected = route(&[&[("web", 90000), ("old", 10050)]]);
    assert!(!Backends::new(&names).fit(&expected));
    let (changes, _) = remove(&names, &found, Default::default());
    assert!(
        matches!(&changes[..], [Change::Patch { patch, .. }] if patch["spec"] == expected["spec"]),
        "{changes:?}"
    );
}
