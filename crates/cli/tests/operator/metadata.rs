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
async fn reading(image: &str, mut spec: Value) -> Space<'static> {
    let space = Space::shared().await;
    spec["image"] = image.into();
    spec["interval"] = "1m".into();
    space.create("ImageRepository/web", json!({ "spec": spec })).await;
    space.rollout(json!({})).await;
    space
}

async fn pull_secret(space: &Space<'_>, key: &str, password: &str) {
    let config =
        json!({ "auths": { key: { "auth": BASE64_STANDARD.encode(format!("reader:{password}")) } } });
    let secret = json!({ "stringData": { ".dockerconfigjson": config.to_string() } });
    match space.get("Secret/pull").await {
        Value::Null => space.create("Secret/pull", secret).await,
        _ => space.patch("Secret/pull", secret).await,
    }
}

async fn has_revision(space: &Space<'_>, revision: &str) {
    space.expect("Rollout/web", "/status/history/0/version/revision", json!(revision)).await;
}

#[tokio::test]
async fn a_releases_metadata_is_fetched_once_and_recorded() {
    let Some(registry) = Registry::open().await else { return };
    let space = reading(&registry.image(), json!({})).await;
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

    space.publish("1").await;
    let release = json!({ "tag": "1", "version": "1.0", "revision": "main@sha1:abc", "created": "2027-01-01T00:00:00Z" });
    let status = json!({
        "availableReleases": [release], "history": [{ "version": release }], "title": "Web",
        "source": "https://git.example/web", "artifactType": "application/vnd.cncf.flux.config.v1+json",
    });
    space.expect("Rollout/web", "/status", status).await;
    space.publish("2").await;
    space.expect("Rollout/web", "/status", json!({ "title": null, "history": [{}, {}] })).await;
    space.patch("Rollout/web", json!({ "spec": { "wantedVersion": "hotfix" } })).await;
    has_revision(&space, "fix").await;
    assert_eq!(["1", "2", "hotfix"].map(|tag| registry.fetches(tag)), [1; 3]);
}

#[tokio::test]
async fn a_wrong_password_stops_no_release_and_the_right_one_fills_the_gap() {
    let Some(open) = Registry::open().await else { return };
    let users =
        open.scratch.write("users", format!("reader:{}", bcrypt::hash(PASSWORD, 4).unwrap())).unwrap();
    let registry = open.guarded(json!({ "auth": { "htpasswd": { "realm": "test", "path": users } } })).await;
    open.push("1", &[("revision", "abc")]).await;

    let space = reading(&registry.image(), json!({ "secretRef": { "name": "pull" } })).await;
    pull_secret(&space, &registry.host, &format!("{PASSWORD}-old")).await;
    space.publish("1").await;
    assert_eq!(
        space.reaches("1", "Succeeded").await["status"]["history"][0]["version"],
        json!({ "tag": "1" })
    );
    space.event("ReleaseMetadataUnavailable", "401 Unauthorized").await;
    pull_secret(&space, &format!("https://{}/v1/", registry.host), PASSWORD).await;
    has_revision(&space, "abc").await;

    let by_account = reading(&registry.image(), json!({ "serviceAccountName": "reader" })).await;
    pull_secret(&by_account, &registry.host, PASSWORD).await;
    by_account
        .create(
            "ServiceAccount/reader",
            json!({ "imagePullSecrets": [{ "name": "absent" }, { "name": "pull" }] }),
        )
        .await;
    by_account.publish("1").await;
    has_revision(&by_account, "abc").await;

    let broken = reading(&registry.image(), json!({ "secretRef": { "name": "pull" } })).await;
    broken
        .create(
            "Secret/pull",
            json!({ "stringData": { ".dockerconfigjson": json!({ "auths": PASSWORD }).to_string() } }),
        )
        .await;
    broken.publish("1").await;
    broken.event("ReleaseMetadataUnavailable", "does not hold a Docker configuration").await;

    let mut visible = shared().await.1.process.log();
    for space in [space, broken] {
        visible += &json!([space.get("Event").await, space.get("Rollout/web").await]).to_string();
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
    let Some(open) = Registry::open().await else { return };
    let authority = authority();
    let key = KeyPair::generate().unwrap();
    let certificate =
        CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
    let files =
        json!({ "ca.crt": authority.pem(), "tls.crt": certificate.pem(), "tls.key": key.serialize_pem() });
    let path = |name: &str| open.scratch.write(name, files[name].as_str().unwrap()).unwrap();
    let tls =
        json!({ "certificate": path("tls.crt"), "key": path("tls.key"), "clientcas": [path("ca.crt")] });
    let registry = open.guarded(json!({ "http": { "tls": tls } })).await;
    open.push("1", &[("revision", "abc")]).await;

    let space = reading(&registry.image(), json!({ "certSecretRef": { "name": "tls" } })).await;
    space.create("Secret/tls", json!({ "stringData": { "ca.crt": files["ca.crt"] } })).await;
    space.publish("1").await;
    space.event("ReleaseMetadataUnavailable", "").await;
    space.patch("Secret/tls", json!({ "stringData": files })).await;
    has_revision(&space, "abc").await;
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
    let Some(open) = Registry::open().await else { return };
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
    let roots = open.scratch.write("roots", authority.pem()).unwrap();
    let auth = json!({ "realm": format!("http://{service}/token"), "service": "registry", "issuer": "test", "rootcertbundle": roots });
    let registry = open.guarded(json!({ "auth": { "token": auth } })).await;
    open.push("1", &[("revision", "abc")]).await;

    let space = reading(&registry.image(), json!({ "secretRef": { "name": "pull" } })).await;
    pull_secret(&space, &registry.host, PASSWORD).await;
    space.publish("1").await;
    has_revision(&space, "abc").await;
}

#[tokio::test]
async fn a_registry_that_hangs_or_floods_stops_no_release() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let hung = reading(&format!("{}/web", silent.local_addr().unwrap()), json!({})).await;
    let flooded = reading(&format!("{}/web", serve(|_| " ".repeat(5 << 20))), json!({})).await;
    for space in [&hung, &flooded] {
        space.publish("1").await;
        space.reaches("1", "Succeeded").await;
    }
    assert!(
        !hung.get("Event").await.to_string().contains("ReleaseMetadataUnavailable"),
        "it did not wait for the deadline"
    );
    flooded.event("ReleaseMetadataUnavailable", "more than 4 MiB").await;
    hung.event("ReleaseMetadataUnavailable", "no answer within 15s").await;
}
