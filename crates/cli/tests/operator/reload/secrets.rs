//! What a reader of the workloads and of the ledger can learn of a Secret, and which of its keys count.

use fairlead_runtime::names::fingerprint;

use super::{restarts::SHA1_OF_TWO, *};

#[tokio::test]
async fn an_upgrade_keys_the_ledger_and_restarts_nothing_and_so_does_a_lost_key() {
    let fixture = ReloadFixture::new().await;
    fixture.set_config("Secret/db", "two").await;
    fixture.deploy("Deployment/web", json!({ AUTO: "true" }), &["Secret/db"]).await;
    let operator = fixture.start_operator(&[]).await;
    let page = format!(
        "ConfigMap/{}",
        fixture.wait_for_ledger_page("Deployment/web").await["metadata"]["name"].as_str().unwrap()
    );
    drop(operator);

    // Format 1 stored a plain digest in the page, without a key.
    let plain = fingerprint(&[&fixture.ns.name, "db", SHA1_OF_TWO]);
    let uid = fixture.ns.get("Deployment/web").await["metadata"]["uid"].take();
    let record = json!({ "uid": uid, "seen": { "Secret/db": { "digest": plain } } });
    fixture.operator_ns.patch(&page, json!({ "data": { "v1": record.to_string() } })).await;
    let operator = fixture.start_operator(&[]).await;
    let keyed =
        fixture.operator_ns.wait_until(&page, "been keyed", |page| !page.to_string().contains(&plain)).await;
    fixture.assert_restarts("web", 0).await;

    drop(operator);
    fixture.operator_ns.delete("Secret/fairlead-reload-key").await;
    let _operator = fixture.start_operator(&[]).await;
    fixture.operator_ns.wait_until(&page, "got the new key", |page| page["data"] != keyed["data"]).await;
    fixture.assert_restarts("web", 0).await;
    fixture.set_config("Secret/db", "three").await;
    fixture.assert_restarts("web", 1).await;
}

#[tokio::test]
async fn stakaters_plain_mark_spares_a_restart_and_without_a_key_of_its_own_the_mark_is_still_not_plain() {
    let fixture = ReloadFixture::new().await;
    fixture
        .operator_ns
        .edit("Role/ledger", |role| {
            role["rules"].as_array_mut().unwrap().retain(|rule| rule["resources"][0] != "secrets")
        })
        .await;
    fixture.set_config("Secret/db", "one").await;
    for name in ["Deployment/theirs", "Deployment/ours"] {
        fixture.deploy(name, json!({ AUTO: "true" }), &["Secret/db"]).await;
    }
    let operator = fixture.start_operator(&[]).await;
    fixture.wait_for_ledger_page("Deployment/theirs").await;
    fixture.wait_for_ledger_page("Deployment/ours").await;
    operator.wait_for_log("keyed with its own UID").await;
    drop(operator);

    fixture.set_config("Secret/db", "two").await;
    let mark = json!([{ "name": "STAKATER_DB_SECRET", "value": SHA1_OF_TWO }]);
    fixture
        .ns
        .edit("Deployment/theirs", |web| web.pointer_mut(POD).unwrap()["containers"][0]["env"] = mark.clone())
        .await;
    let _operator = fixture.start_operator(&[]).await;
    fixture.assert_restarts("ours", 1).await;
    fixture.assert_restarts("theirs", 1).await;
    assert!(!fixture.ns.get("Deployment/ours").await.to_string().contains(SHA1_OF_TWO));
}

#[tokio::test]
async fn under_auto_only_the_keys_that_are_read_count_and_a_named_object_counts_whole() {
    let fixture = ReloadFixture::new().await;
    fixture.set_config("Secret/db", "one").await;
    let reads = json!([{ "name": "A", "valueFrom": { "secretKeyRef": { "name": "db", "key": "key" } } }]);
    for (name, annotations) in [
        ("Deployment/auto", json!({ AUTO: "true" })),
        ("Deployment/named", json!({ "secret.reloader.stakater.com/reload": "db" })),
    ] {
        fixture.deploy(name, annotations, &[]).await;
        fixture
            .ns
            .edit(name, |web| web.pointer_mut(POD).unwrap()["containers"][0]["env"] = reads.clone())
            .await;
    }
    let _operator = fixture.start_operator(&[]).await;
    fixture.wait_for_ledger_page("Deployment/auto").await;
    fixture.wait_for_ledger_page("Deployment/named").await;
    let generation = async |name| fixture.ns.get(name).await["metadata"]["generation"].clone();
    let is_marked = |web: &Value| web.to_string().contains("STAKATER_DB_SECRET");

    fixture.ns.patch("Secret/db", json!({ "stringData": { "other": "new" } })).await;
    fixture.ns.wait_until("Deployment/named", "restarted", is_marked).await;
    fixture.catch_up().await;
    assert_eq!(generation("Deployment/auto").await, 2);
    fixture.set_config("Secret/db", "two").await;
    fixture.ns.wait_until("Deployment/auto", "restarted", is_marked).await;
}
