//! What a reader of the workloads and of the ledger can learn of a Secret, and which of its keys count.

use fairlead_runtime::names::fingerprint;

use super::{restarts::TWO, *};

#[tokio::test]
async fn an_upgrade_keys_the_ledger_and_restarts_nothing_and_so_does_a_lost_key() {
    let shop = Shop::open().await;
    shop.set("Secret/db", "two").await;
    shop.deploy("Deployment/web", json!({ AUTO: "true" }), &["Secret/db"]).await;
    let operator = shop.operator(&[]).await;
    let page =
        format!("ConfigMap/{}", shop.recorded("Deployment/web").await["metadata"]["name"].as_str().unwrap());
    drop(operator);

    // The page as format 1 has it.
    let plain = fingerprint(&[&shop.space.name, "db", TWO]);
    let uid = shop.space.get("Deployment/web").await["metadata"]["uid"].take();
    let record = json!({ "uid": uid, "seen": { "Secret/db": { "digest": plain } } });
    shop.home.patch(&page, json!({ "data": { "v1": record.to_string() } })).await;
    let operator = shop.operator(&[]).await;
    let keyed = shop.home.until(&page, "been keyed", |page| !page.to_string().contains(&plain)).await;
    shop.restarted("web", 0).await;

    drop(operator);
    shop.home.delete("Secret/fairlead-reload-key").await;
    let _operator = shop.operator(&[]).await;
    shop.home.until(&page, "got the new key", |page| page["data"] != keyed["data"]).await;
    shop.restarted("web", 0).await;
    shop.set("Secret/db", "three").await;
    shop.restarted("web", 1).await;
}

#[tokio::test]
async fn stakaters_plain_mark_spares_a_restart_and_without_a_key_of_its_own_the_mark_is_still_not_plain() {
    let shop = Shop::open().await;
    shop.home
        .edit("Role/ledger", |role| {
            role["rules"].as_array_mut().unwrap().retain(|rule| rule["resources"][0] != "secrets")
        })
        .await;
    shop.set("Secret/db", "one").await;
    for name in ["Deployment/theirs", "Deployment/ours"] {
        shop.deploy(name, json!({ AUTO: "true" }), &["Secret/db"]).await;
    }
    let operator = shop.operator(&[]).await;
    shop.recorded("Deployment/theirs").await;
    shop.recorded("Deployment/ours").await;
    operator.logs("keyed with its own UID").await;
    drop(operator);

    shop.set("Secret/db", "two").await;
    let mark = json!([{ "name": "STAKATER_DB_SECRET", "value": TWO }]);
    shop.space
        .edit("Deployment/theirs", |web| web.pointer_mut(POD).unwrap()["containers"][0]["env"] = mark.clone())
        .await;
    let _operator = shop.operator(&[]).await;
    shop.restarted("ours", 1).await;
    shop.restarted("theirs", 1).await;
    assert!(!shop.space.get("Deployment/ours").await.to_string().contains(TWO));
}

#[tokio::test]
async fn under_auto_only_the_keys_that_are_read_count_and_a_named_object_counts_whole() {
    let shop = Shop::open().await;
    shop.set("Secret/db", "one").await;
    let reads = json!([{ "name": "A", "valueFrom": { "secretKeyRef": { "name": "db", "key": "key" } } }]);
    for (name, annotations) in [
        ("Deployment/auto", json!({ AUTO: "true" })),
        ("Deployment/named", json!({ "secret.reloader.stakater.com/reload": "db" })),
    ] {
        shop.deploy(name, annotations, &[]).await;
        shop.space
            .edit(name, |web| web.pointer_mut(POD).unwrap()["containers"][0]["env"] = reads.clone())
            .await;
    }
    let _operator = shop.operator(&[]).await;
    shop.recorded("Deployment/auto").await;
    shop.recorded("Deployment/named").await;
    let generation = async |name| shop.space.get(name).await["metadata"]["generation"].clone();
    let is_marked = |web: &Value| web.to_string().contains("STAKATER_DB_SECRET");

    shop.space.patch("Secret/db", json!({ "stringData": { "other": "new" } })).await;
    shop.space.until("Deployment/named", "restarted", is_marked).await;
    shop.catch_up().await;
    assert_eq!(generation("Deployment/auto").await, 2);
    shop.set("Secret/db", "two").await;
    shop.space.until("Deployment/auto", "restarted", is_marked).await;
}
