use std::collections::BTreeSet;

use fairlead_api::fleet::FleetRollout;
use fairlead_health::Progress;
use fairlead_testkit::recording::{Objects, Recording};
use kube::CustomResourceExt;

use super::*;

fn target(mut fields: Value) -> Target {
    fields["name"] = "orders".into();
    serde_json::from_value(fields).unwrap()
}

/// Writes 2, checks that it reads back, and that writing the earlier content leaves the spec as it was.
fn written(field: Value, spec: Value) -> Value {
    let field = target(field);
    let kind = for_target(&field);
    let mut object = json!({ "spec": spec });
    let field = kind.fields(&field, &object).unwrap().remove(0);
    let before = kind.read(&field, &object).unwrap();
    kind.write(&field, &mut object, "2");
    assert_eq!(kind.read(&field, &object).unwrap(), "2");
    let changed = object["spec"].clone();
    kind.write(&field, &mut object, &before);
    assert_eq!(object["spec"], spec);
    changed
}

fn workload(containers: &[&str], init: &[&str]) -> Value {
    let list = |prefix: &str, images: &[&str]| {
        let container = |(at, image)| json!({ "name": format!("{prefix}{at}"), "image": image });
        Vec::from_iter(images.iter().enumerate().map(container))
    };
    json!({ "template": { "spec": { "containers": list("c", containers), "initContainers": list("i", init) } } })
}

#[test]
fn the_crd_admits_exactly_the_kinds_that_are_implemented() {
    let crd = json!(FleetRollout::crd()).to_string();
    let (_, after_bracket) = crd.split_once("has(self.apiVersion) || self.kind in [").unwrap();
    let (list, _) = after_bracket.split_once(']').unwrap();
    let admitted = BTreeSet::from_iter(list.split(',').map(|kind| kind.trim_matches([' ', '\''])));
    let implemented = BTreeSet::from_iter(KINDS.iter().map(|(name, _)| *name));
    assert_eq!(
        admitted, implemented,
        "add the kind both to KINDS and to the first validation rule of Target"
    );
}

#[test]
fn only_the_tag_and_the_digest_of_an_image_are_replaced() {
    for image in ["r:5000/a:1", "r:5000/a", "r:5000/a:1@sha256:00", "r:5000/a@sha256:00"] {
        assert_eq!(
            written(json!({ "kind": "Deployment" }), workload(&[image], &[])),
            workload(&["r:5000/a:2"], &[])
        );
    }
}

#[test]
fn a_target_stands_for_each_container_of_the_main_repository() {
    let picked = |mut field: Value, spec: Value| {
        field["kind"] = "Deployment".into();
        let field = target(field);
        let fields = for_target(&field).fields(&field, &json!({ "spec": spec }))?;
        Ok::<_, String>(Vec::from_iter(fields.into_iter().filter_map(|field| field.container)).join(" "))
    };
    assert_eq!(picked(json!({}), workload(&["a:1", "a:2"], &["b:1", "a:0"])).unwrap(), "c0 c1 i1");
    let mut mixed = workload(&["proxy:1", "a:1"], &["a:1"]);
    assert!(picked(json!({}), mixed.clone()).unwrap_err().contains("c0 (proxy), c1 (a), i0 (a)"));
    assert_eq!(picked(json!({ "image": "a" }), mixed.clone()).unwrap(), "c1 i0");
    assert_eq!(picked(json!({ "container": "c1" }), mixed.clone()).unwrap(), "c1");
    mixed["template"]["metadata"] =
        json!({ "annotations": { "kubectl.kubernetes.io/default-container": "c1" } });
    assert_eq!(picked(json!({}), mixed).unwrap(), "c1 i0");
}

#[test]
fn each_field_of_an_application_is_written_in_its_source_alone() {
    let application = |mut field: Value, source: Value| {
        field["kind"] = "Application".into();
        field["source"] = "orders".into();
        let mut spec = json!({ "sources": [{ "ref": "values" }, source] });
        spec["sources"][1]["chart"] = "orders".into();
        let mut changed = written(field, spec);
        assert_eq!(changed["sources"][0], json!({ "ref": "values" }));
        changed["sources"][1].take()
    };
    assert_eq!(application(json!({}), json!({ "targetRevision": "HEAD" }))["targetRevision"], "2");
    assert_eq!(
        application(json!({ "value": "image.tag" }), json!({}))["helm"]["valuesObject"]["image"]["tag"],
        "2"
    );
    let other = json!({ "name": "replicas", "value": "3" });
    assert_eq!(
        application(json!({ "parameter": "tag" }), json!({ "helm": { "parameters": [other] } }))["helm"]["parameters"],
        json!([other, { "name": "tag", "value": "2", "forceString": true }])
    );
    for (before, after) in [
        (json!(["other:1"]), json!(["other:1", "r:5000/a:2"])),
        (json!(["r:5000/a:1@sha256:00"]), json!(["r:5000/a:2"])),
        (json!(["r:5000/a=mirror:443/a"]), json!(["r:5000/a=mirror:443/a:2"])),
    ] {
        let changed =
            application(json!({ "image": "r:5000/a" }), json!({ "kustomize": { "images": before } }));
        assert_eq!(changed["kustomize"]["images"], after);
    }
}

#[test]
fn a_field_that_something_outranks_or_that_is_ambiguous_is_refused() {
    let helm = |helm: Value| json!({ "source": { "helm": helm } });
    for (kind, spec, expected) in [
        ("HelmRelease", json!({ "valuesFrom": [{ "targetPath": "image.tag" }] }), "outranks spec.values"),
        ("HelmRelease", json!({ "values": { "image": { "tag": 1.1 } } }), "quote it"),
        ("HelmRelease", json!({ "values": { "image": "web:1" } }), "no map"),
        ("Application", helm(json!({ "parameters": [{ "name": "image.tag" }] })), "outranks the value"),
        ("Application", helm(json!({ "values": "replicas: 3" })), "a valuesObject would replace"),
        ("Application", json!({ "sources": [{ "chart": "a" }, { "ref": "b" }] }), "has the sources a, b"),
    ] {
        let field = target(json!({ "kind": kind, "value": "image.tag" }));
        let refusal = for_target(&field).read(&field, &json!({ "spec": spec })).unwrap_err();
        assert!(refusal.contains(expected), "{refusal}");
    }
}

#[test]
fn conditions_count_only_if_they_are_about_the_present_spec() {
    let judge = |status: Value| {
        let object = json!({ "apiVersion": "db.example/v1", "kind": "Database", "metadata": { "generation": 2 }, "status": status });
        progress_from_conditions(&object, false, false, jiff::Timestamp::UNIX_EPOCH)
    };
    let ready =
        |generation: Value| json!([{ "type": "Ready", "status": "True", "observedGeneration": generation }]);
    assert_eq!(judge(json!({ "conditions": ready(json!(2)) })), Some(Progress::Done));
    assert!(matches!(judge(json!({ "conditions": ready(json!(1)) })), Some(Progress::CheckingHealth(_))));
    assert_eq!(judge(json!({ "conditions": ready(json!(null)) })), None);
    assert_eq!(judge(json!({ "observedGeneration": 2 })), None);
    let unrelated = json!([{ "type": "Available", "status": "False", "observedGeneration": 2 }]);
    assert_eq!(judge(json!({ "conditions": unrelated })), None);
}

/// The deployer's last report in a recording, after an edit.
fn edited(name: &str, kind: &str, edit: impl Fn(&mut Value)) -> Progress {
    let (_, objects) = Recording::named(name).unwrap().replay().pop().unwrap();
    let mut object = objects.into_values().find(|object| object["kind"] == kind).unwrap();
    edit(&mut object);
    let field = target(json!({ "kind": kind }));
    let Evidence::Deployer(deployer) = for_target(&field).evidence(&field, &object) else { unreachable!() };
    deployer.progress
}

#[test]
fn a_helm_release_that_is_ready_is_not_done_with_a_spec_that_it_does_not_run_here() {
    let edits: [fn(&mut Value); 3] = [
        // As helm-controller 1.4 reports when an edit overtakes its write.
        |release| {
            release["metadata"]["generation"] = 9.into();
            for condition in release["status"]["conditions"].as_array_mut().unwrap() {
                condition["observedGeneration"] = 9.into();
            }
        },
        |release| release["spec"]["chart"]["spec"]["version"] = "1.0.0-rc.1".into(),
        |release| release["spec"]["kubeConfig"] = json!({}),
    ];
    for edit in edits {
        assert_ne!(edited("helm-release", "HelmRelease", edit), Progress::Done);
    }
    let field = target(json!({ "kind": "HelmRelease" }));
    let from_git = json!({ "spec": { "chart": { "spec": { "sourceRef": { "kind": "GitRepository" } } } } });
    assert!(for_target(&field).read(&field, &from_git).unwrap_err().contains("ignores the version"));
}

#[test]
fn an_application_that_only_has_something_to_prune_is_synced() {
    for (requires_pruning, is_done) in [(true, true), (false, false)] {
        let progress = edited("argo-application", "Application", |application| {
            application["status"]["sync"]["status"] = "OutOfSync".into();
            application["status"]["resources"] =
                json!([{ "status": "OutOfSync", "requiresPruning": requires_pruning }]);
        });
        assert_eq!(progress == Progress::Done, is_done);
    }
}

/// Replays a recording, and returns the deployer's last progress with each value. Checks that no value is `Done` before
/// the Deployment has rolled it out.
fn replay(name: &str, kind: &str) -> Vec<(String, Progress)> {
    let field = target(json!({ "kind": kind, "value": "image.tag" }));
    let find = |objects: &Objects, kind: &str| {
        objects.values().find(|object| object["kind"] == kind).unwrap().clone()
    };
    let mut outcomes: Vec<(String, Progress)> = Vec::new();
    for (at, objects) in Recording::named(name).unwrap().replay().split_off(1) {
        let object = find(&objects, kind);
        let value = for_target(&field).read(&field, &object).unwrap();
        let Evidence::Deployer(deployer) = for_target(&field).evidence(&field, &object) else {
            unreachable!()
        };
        let deployment = find(&objects, "Deployment");
        let image = text(&deployment["spec"]["template"]["spec"]["containers"][0]["image"]);
        let is_rolled_out =
            image.ends_with(&format!(":{value}")) && deployment["status"]["updatedReplicas"] == 1;
        assert!(deployer.progress != Progress::Done || is_rolled_out, "{value} is done at {at}");
        assert!(value != "2" || !matches!(deployer.progress, Progress::Stalled(_)), "2 has failed at {at}");
        outcomes.pop_if(|(earlier, _)| *earlier == value);
        outcomes.push((value, deployer.progress));
    }
    outcomes
}

#[test]
fn the_recorded_helm_release_is_done_then_fails_although_flux_rolls_it_back_and_is_done_without_a_new_release()
 {
    let outcomes = replay("helm-release", "HelmRelease");
    let [(_, Progress::Done), (_, Progress::Stalled(why)), (_, Progress::Done)] = &outcomes[..] else {
        panic!("{outcomes:?}")
    };
    assert!(why.starts_with("Flux has undone the release itself: Helm upgrade failed"), "{why}");
}

#[test]
fn the_recorded_application_is_done_then_fails_its_sync_and_is_done_without_another() {
    let outcomes = replay("argo-application", "Application");
    let [(_, Progress::Done), (_, Progress::Stalled(why)), (_, Progress::Done)] = &outcomes[..] else {
        panic!("{outcomes:?}")
    };
    assert!(why.contains("minReadySeconds"), "{why}");
}

#[test]
fn a_path_may_not_select_its_item_by_the_field_that_it_sets() {
    let reason = |kind: &str, setting: &str, path: &str| {
        let mut target = json!({ "kind": kind, "name": "web", setting: path });
        if setting == "path" {
            target["apiVersion"] = json!("example.com/v1");
        }
        invalid_target_reason(&serde_json::from_value(target).unwrap())
    };
    for (kind, setting) in [("Widget", "path"), ("HelmRelease", "value"), ("Application", "value")] {
        assert!(
            reason(kind, setting, "pods[image=web:1].image").unwrap().ends_with("select it by another field")
        );
        assert_eq!(reason(kind, setting, "pods[name=app].image"), None);
        assert_eq!(reason(kind, setting, "pods[name=app].image.name"), None);
    }
}
