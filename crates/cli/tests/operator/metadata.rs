//! The metadata of a Rollout's releases, from a real registry.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
};

use base64::{Engine, prelude::*};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use serde_json::{Value, json};

use crate::support::*;

const PASSWORD: &str = "canary-7f3a";

/// A namespace whose Rollout `web` takes releases from `image`.
async fn namespace_with_rollout(image: &str, mut spec: Value) -> TestNamespace<'static> {
    let ns = TestNamespace::on_shared_plane().await;
    spec["image"] = image.into();
    spec["interval"] = "1m".into();
    ns.create("ImageRepository/web", json!({ "spec": spec })).await;
    ns.create_rollout(json!({})).await;
    ns
}

async fn set_pull_secret(ns: &TestNamespace<'_>, key: &str, password: &str) {
    let config =
        json!({ "auths": { key: { "auth": BASE64_STANDARD.encode(format!("reader:{password}")) } } });
    let secret = json!({ "stringData": { ".dockerconfigjson": config.to_string() } });
    match ns.get("Secret/pull").await {
        Value::Null => ns.create("Secret/pull", secret).await,
        _ => ns.patch("Secret/pull", secret).await,
    }
}

async fn wait_for_revision(ns: &TestNamespace<'_>, revision: &str) {
    ns.wait_for("Rollout/web", "/status/history/0/version/revision", json!(revision)).await;
}

#[tokio::test]
async fn a_releases_metadata_is_fetched_once_and_recorded() {
    let Some(registry) = Registry::start_anonymous().await else { return };
    let ns = namespace_with_rollout(&registry.image(), json!({})).await;
    let annotations = [
        ("version", "1.0"),
        ("revision", "main@sha1:abc"),
        ("created", "2027-01-01T02:00:00+02:00"),
        ("source", "https://git.example/web"),
        ("title", "Web"),
    ];
    registry.push("1", &annotations).await;
    registry.push("2", &[]).await;
    registry.push("hotfix", &[("revision", "fix")]).await;

    ns.publish("1").await;
    let release = json!({ "tag": "1", "version": "1.0", "revision": "main@sha1:abc", "created": "2027-01-01T00:00:00Z" });
    let status = json!({
        "availableReleases": [release], "history": [{ "version": release }], "title": "Web",
        "source": "https://git.example/web", "artifactType": "application/vnd.cncf.flux.config.v1+json",
    });
    ns.wait_for("Rollout/web", "/status", status).await;
    ns.publish("2").await;
    ns.wait_for("Rollout/web", "/status", json!({ "title": null, "history": [{}, {}] })).await;
    ns.patch("Rollout/web", json!({ "spec": { "wantedVersion": "hotfix" } })).await;
    wait_for_revision(&ns, "fix").await;
    assert_eq!(["1", "2", "hotfix"].map(|tag| registry.fetches(tag)), [1; 3]);
}

#[tokio::test]
async fn a_wrong_password_stops_no_release_and_the_right_one_fills_the_gap() {
    let Some(anonymous) = Registry::start_anonymous().await else { return };
    let users =
        anonymous.scratch.write("users", format!("reader:{}", bcrypt::hash(PASSWORD, 4).unwrap())).unwrap();
    let registry = anonymous
        .start_with_config(json!({ "auth": { "htpasswd": { "realm": "test", "path": users } } }))
        .await;
    anonymous.push("1", &[("revision", "abc")]).await;

    let ns = namespace_with_rollout(&registry.image(), json!({ "secretRef": { "name": "pull" } })).await;
    set_pull_secret(&ns, &registry.host, &format!("{PASSWORD}-old")).await;
    ns.publish("1").await;
    assert_eq!(
        ns.wait_for_bake_status("1", "Succeeded").await["status"]["history"][0]["version"],
        json!({ "tag": "1" })
    );
    ns.wait_for_event("ReleaseMetadataUnavailable", "401 Unauthorized").await;
    set_pull_secret(&ns, &format!("https://{}/v1/", registry.host), PASSWORD).await;
    wait_for_revision(&ns, "abc").await;

    let by_account =
        namespace_with_rollout(&registry.image(), json!({ "serviceAccountName": "reader" })).await;
    set_pull_secret(&by_account, &registry.host, PASSWORD).await;
    by_account
        .create(
            "ServiceAccount/reader",
            json!({ "imagePullSecrets": [{ "name": "absent" }, { "name": "pull" }] }),
        )
        .await;
    by_account.publish("1").await;
    wait_for_revision(&by_account, "abc").await;

    let broken = namespace_with_rollout(&registry.image(), json!({ "secretRef": { "name": "pull" } })).await;
    broken
        .create(
            "Secret/pull",
            json!({ "stringData": { ".dockerconfigjson": json!({ "auths": PASSWORD }).to_string() } }),
        )
        .await;
    broken.publish("1").await;
    broken.wait_for_event("ReleaseMetadataUnavailable", "does not hold a Docker configuration").await;

    let mut visible = shared_plane().await.1.process.log();
    for ns in [ns, broken] {
        visible += &json!([ns.get("Event").await, ns.get("Rollout/web").await]).to_string();
    }
    assert!(
        !visible.contains(PASSWORD)
            && !visible.contains(&BASE64_STANDARD.encode(format!("reader:{PASSWORD}"))[..20])
    );
}

fn authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(rcgen::DnType::CommonName, "authority");
    CertifiedIssuer::self_signed(params, KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap())
        .unwrap()
}

#[tokio::test]
async fn a_registry_with_its_own_authority_is_given_a_client_certificate() {
    let Some(anonymous) = Registry::start_anonymous().await else { return };
    let authority = authority();
    let key = KeyPair::generate().unwrap();
    let certificate =
        CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
    let files =
        json!({ "ca.crt": authority.pem(), "tls.crt": certificate.pem(), "tls.key": key.serialize_pem() });
    let path = |name: &str| anonymous.scratch.write(name, files[name].as_str().unwrap()).unwrap();
    let tls =
        json!({ "certificate": path("tls.crt"), "key": path("tls.key"), "clientcas": [path("ca.crt")] });
    let registry = anonymous.start_with_config(json!({ "http": { "tls": tls } })).await;
    anonymous.push("1", &[("revision", "abc")]).await;

    let ns = namespace_with_rollout(&registry.image(), json!({ "certSecretRef": { "name": "tls" } })).await;
    ns.create("Secret/tls", json!({ "stringData": { "ca.crt": files["ca.crt"] } })).await;
    ns.publish("1").await;
    ns.wait_for_event("ReleaseMetadataUnavailable", "").await;
    ns.patch("Secret/tls", json!({ "stringData": files })).await;
    wait_for_revision(&ns, "abc").await;
}

/// Answers a few requests on loopback, each with the body that `answer` makes of its head.
fn serve(answer: impl Fn(&str) -> String + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().take(20).flatten() {
            let mut reader = BufReader::new(&stream);
            if reader.fill_buf().is_ok_and(|start| start.starts_with(b"GET")) {
                let body = answer(
                    &reader
                        .lines()
                        .map_while(Result::ok)
                        .take_while(|line| !line.is_empty())
                        .collect::<String>(),
                );
                let _ = write!(
                    stream,
                    "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                    body.len()
                );
            }
        }
    });
    address
}

#[tokio::test]
async fn a_password_is_exchanged_for_a_token_where_the_registry_asks_for_one() {
    let Some(anonymous) = Registry::start_anonymous().await else { return };
    let authority = authority();
    let encode = |json: Value| BASE64_URL_SAFE_NO_PAD.encode(json.to_string());
    let header =
        encode(json!({ "typ": "JWT", "alg": "ES256", "x5c": [BASE64_STANDARD.encode(authority.der())] }));
    let access = json!([{ "type": "repository", "name": "team/web", "actions": ["pull"] }]);
    let signed = format!(
        "{header}.{}",
        encode(json!({ "iss": "test", "aud": "registry", "exp": 1u64 << 33, "access": access }))
    );
    let random = ring::rand::SystemRandom::new();
    let key =
        EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, authority.key().serialized_der(), &random)
            .unwrap();
    let token =
        format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(key.sign(&random, signed.as_bytes()).unwrap()));

    let service = serve(move |head| {
        let expected = [
            BASE64_STANDARD.encode(format!("reader:{PASSWORD}")),
            "scope=repository%3Ateam%2Fweb%3Apull&service=registry".into(),
        ];
        json!({ "token": expected.iter().all(|part| head.contains(part)).then_some(&token) }).to_string()
    });
    let roots = anonymous.scratch.write("roots", authority.pem()).unwrap();
    let auth = json!({ "realm": format!("http://{service}/token"), "service": "registry", "issuer": "test", "rootcertbundle": roots });
    let registry = anonymous.start_with_config(json!({ "auth": { "token": auth } })).await;
    anonymous.push("1", &[("revision", "abc")]).await;

    let ns = namespace_with_rollout(&registry.image(), json!({ "secretRef": { "name": "pull" } })).await;
    set_pull_secret(&ns, &registry.host, PASSWORD).await;
    ns.publish("1").await;
    wait_for_revision(&ns, "abc").await;
}

#[tokio::test]
async fn a_registry_that_hangs_or_floods_stops_no_release() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let hung = namespace_with_rollout(&format!("{}/web", silent.local_addr().unwrap()), json!({})).await;
    let flooded = namespace_with_rollout(&format!("{}/web", serve(|_| " ".repeat(5 << 20))), json!({})).await;
    for ns in [&hung, &flooded] {
        ns.publish("1").await;
        ns.wait_for_bake_status("1", "Succeeded").await;
    }
    assert!(
        !hung.get("Event").await.to_string().contains("ReleaseMetadataUnavailable"),
        "it did not wait for the deadline"
    );
    flooded.wait_for_event("ReleaseMetadataUnavailable", "more than 4 MiB").await;
    hung.wait_for_event("ReleaseMetadataUnavailable", "no answer within 15s").await;
}
