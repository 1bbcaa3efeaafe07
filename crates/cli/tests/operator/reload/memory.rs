//! The operator's memory with many large Secrets.

use fairlead_testkit::Proxy;
use futures::StreamExt;

use super::*;

/// The peak after start-up and after a relist, with Secrets of this size and 15 workloads.
async fn peaks(secrets: usize, kib: usize) -> [u64; 2] {
    let plane = ControlPlane::builder().crds(crds()).start().await.unwrap();
    let ns = TestNamespace::on(&plane).await;
    let proxy = Proxy::start(&plane).await.unwrap();
    // Base64 of `kib` KiB.
    let secret = json!({ "data": { "key": "eHh4".repeat(kib * 1024 / 3) } });
    let create = async |number| ns.create(&format!("Secret/s-{number}"), secret.clone()).await;
    futures::stream::iter(0..secrets).for_each_concurrent(4, create).await;
    for number in 0..15 {
        ns.deploy(
            &format!("Deployment/d-{number}"),
            json!({ AUTO: "true" }),
            &[&format!("Secret/s-{number}")],
        )
        .await;
    }
    let operator = Operator::spawn(proxy.kubeconfig(), &["run", "--roles=reload"]);
    TestNamespace::named(&plane, "fairlead".into())
        .wait_until("ConfigMap", "15 pages", |pages| pages.as_array().unwrap().len() == 15)
        .await;
    let at_start = operator.peak_kib();
    relist(&proxy, "/secrets").await;
    ns.set_config("Secret/s-0", "new").await;
    ns.wait_for("Deployment/d-0", "/metadata/generation", json!(2)).await;
    println!(
        "{secrets} Secrets of {kib} KiB: {at_start} KiB at start-up, {} KiB after a relist",
        operator.peak_kib()
    );
    [at_start, operator.peak_kib()]
}

#[tokio::test]
async fn memory_does_not_grow_with_the_size_of_secrets() {
    let small = peaks(600, 10).await;
    let large = peaks(600, 100).await;
    assert!(
        small.iter().zip(large).all(|(small, large)| large <= small + small / 10),
        "{small:?} and {large:?}"
    );
}
