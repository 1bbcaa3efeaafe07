//! An admission webhook that adds a digest to each image of one namespace's Deployments, as policy engines do.

use std::{convert::Infallible, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use fairlead_testkit::{eventually, real::Registry};
use http_body_util::BodyExt;
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::{TlsAcceptor, rustls};

use crate::{
    app::{App, IMAGE, WEB},
    support::resource,
};

/// Serves until the test ends. Returns once the API server calls it.
pub async fn add_digests(app: &App<'static>) {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = rustls::pki_types::PrivateKeyDer::try_from(identity.signing_key.serialize_der()).unwrap();
    let config = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::CryptoProvider::get_default().unwrap().clone(),
    );
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let acceptor =
        TlsAcceptor::from(Arc::new(config.with_single_cert(vec![identity.cert.der().clone()], key).unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    let registry = app.registry;
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let Ok(stream) = acceptor.accept(stream).await else { continue };
            let service = service_fn(move |request| review(request, registry));
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    });

    let namespace = &app.member.name;
    let webhook = json!({
        "name": "digests.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": { "url": url, "caBundle": BASE64_STANDARD.encode(identity.cert.pem()) },
        "namespaceSelector": { "matchLabels": { "kubernetes.io/metadata.name": namespace } },
        "rules": [{ "apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["CREATE", "UPDATE"] }],
    });
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": { "name": namespace },
        "webhooks": [webhook],
    });
    app.member.plane.apply("", &configuration.to_string()).await.unwrap();

    let client = app.member.plane.client().unwrap();
    let deployments =
        kube::Api::<kube::api::DynamicObject>::namespaced_with(client, namespace, &resource("Deployment"));
    let manifest = serde_json::from_value(app.manifest(WEB, "1", json!({}))).unwrap();
    let dry_run = kube::api::PostParams { dry_run: true, field_manager: None };
    eventually("the webhook to be called", async || {
        let image =
            json!(deployments.create(&dry_run, &manifest).await.unwrap()).pointer(IMAGE).unwrap().to_string();
        if image.contains('@') { Ok(()) } else { Err(image) }
    })
    .await;
}

async fn review(request: Request<Incoming>, registry: &Registry) -> Result<Response<String>, Infallible> {
    let mut review: Value = serde_json::from_slice(&request.collect().await.unwrap().to_bytes()).unwrap();
    let request = review["request"].take();
    let mut image = request["object"].pointer(IMAGE).unwrap().as_str().unwrap().to_owned();
    if !image.contains('@') {
        image = format!("{image}@{}", registry.digest(image.split_once('/').unwrap().1).await.unwrap());
    }
    let patch = json!([{ "op": "replace", "path": IMAGE, "value": image }]).to_string();
    review["response"] = json!({ "uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch) });
    Ok(Response::builder().header("content-type", "application/json").body(review.to_string()).unwrap())
}
