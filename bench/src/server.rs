//! Serves a member's API over TLS on loopback, with HTTP/2 and as many streams as kube-apiserver allows.

use std::{net::Ipv4Addr, sync::Arc};

use anyhow::Context;
use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::{Request, Response, body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use k8s_openapi::ByteString;
use rustls::{ServerConfig, crypto::CryptoProvider, pki_types::PrivatePkcs8KeyDer};
use serde_json::json;
use tokio::{net::TcpListener, task::JoinSet};
use tokio_rustls::TlsAcceptor;

const MAX_STREAMS: u32 = 100;

pub type Reply = Response<UnsyncBoxBody<Bytes, kube::Error>>;

/// A TLS server with its own certificate. It accepts connections until it is dropped.
pub struct Server {
    url: String,
    certificate: String,
    _task: JoinSet<()>,
}

impl Server {
    pub async fn start<F>(
        handle: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
    ) -> anyhow::Result<Self>
    where
        F: Future<Output = anyhow::Result<Reply>> + Send + 'static,
    {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("https://{}", listener.local_addr()?);
        let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let certificate = rcgen::CertificateParams::new(["127.0.0.1".to_owned()])?.self_signed(&pair)?;
        let provider = CryptoProvider::get_default().context("there is no TLS provider")?;
        let mut tls = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![certificate.der().clone()],
                PrivatePkcs8KeyDer::from(pair.serialize_der()).into(),
            )?;
        tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let tls = TlsAcceptor::from(Arc::new(tls));
        let mut task = JoinSet::new();
        task.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let _ = stream.set_nodelay(true);
                let handshake = tls.accept(stream);
                let service = service_fn(handle.clone());
                tokio::spawn(async move {
                    let mut http = auto::Builder::new(TokioExecutor::new());
                    http.http2().max_concurrent_streams(MAX_STREAMS);
                    http.serve_connection(TokioIo::new(handshake.await?), service).await
                });
            }
        });
        Ok(Self { url, certificate: certificate.pem(), _task: task })
    }

    /// For the cluster under this path, which may be empty.
    pub fn kubeconfig(&self, path: &str) -> String {
        let authority = ByteString(self.certificate.clone().into());
        let cluster =
            json!({ "server": format!("{}{path}", self.url), "certificate-authority-data": authority });
        let kubeconfig = json!({
            "current-context": "a", "contexts": [{ "name": "a", "context": { "cluster": "a", "user": "a" } }],
            "clusters": [{ "name": "a", "cluster": cluster }], "users": [{ "name": "a", "user": { "token": "unused" } }],
        });
        kubeconfig.to_string()
    }
}
