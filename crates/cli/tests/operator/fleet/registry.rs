//! A FleetRollout whose releases come from a registry that needs a login.

use super::*;

#[tokio::test]
async fn a_refused_listing_names_the_fleet_rollouts_own_secret_ref() {
    let Some(open) = Registry::open().await else { return };
    let users =
        open.scratch.write("users", format!("reader:{}", bcrypt::hash("secret", 4).unwrap())).unwrap();
    let registry = open.guarded(json!({ "auth": { "htpasswd": { "realm": "test", "path": users } } })).await;
    let hub = Space::on(&fleet().await.hub).await;
    let release = json!({ "registry": { "image": registry.image() } });
    let spec = json!({ "release": release, "target": { "kind": "Deployment", "name": "web" } });
    hub.create(ROLLOUT, json!({ "spec": spec })).await;
    let status = reaches(&hub, ROLLOUT, "Waiting", "401 Unauthorized").await;
    let message = status["message"].as_str().unwrap();
    assert!(
        message.contains("spec.release.registry.secretRef") && !message.contains("ImageRepository"),
        "{message}"
    );
}
