//! A FleetRollout whose releases come from a registry that needs a login.

use super::*;

#[tokio::test]
async fn a_refused_listing_names_the_fleet_rollouts_own_secret_ref() {
    let Some(anonymous) = Registry::start_anonymous().await else { return };
    let users =
        anonymous.scratch.write("users", format!("reader:{}", bcrypt::hash("secret", 4).unwrap())).unwrap();
    let registry = anonymous
        .start_with_config(json!({ "auth": { "htpasswd": { "realm": "test", "path": users } } }))
        .await;
    let hub = TestNamespace::on(&shared_clusters().await.hub).await;
    let release = json!({ "registry": { "image": registry.image() } });
    let spec = json!({ "release": release, "target": { "kind": "Deployment", "name": "web" } });
    hub.create(ROLLOUT, json!({ "spec": spec })).await;
    let status = wait_for_phase(&hub, ROLLOUT, "Waiting", "401 Unauthorized").await;
    let message = status["message"].as_str().unwrap();
    assert!(
        message.contains("spec.release.registry.secretRef") && !message.contains("ImageRepository"),
        "{message}"
    );
}
