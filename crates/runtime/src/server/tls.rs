use std::{path::PathBuf, sync::Arc};

use parking_lot::Mutex;
use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio_rustls::TlsAcceptor;

/// Where a server's certificate comes from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Certificate {
    /// A new self-signed certificate at each start.
    SelfSigned,
    /// PEM files. They are read for each connection, so a rotation needs no restart.
    Files {
        /// The certificate chain.
        certificate: PathBuf,
        /// The private key.
        key: PathBuf,
    },
}

type Pem = (Vec<u8>, Vec<u8>);

pub(crate) struct Tls {
    /// The files to read again for each connection.
    files: Option<Certificate>,
    http2: bool,
    /// The last PEM that was read, and the acceptor for the last usable PEM.
    current: Mutex<(Pem, Option<TlsAcceptor>)>,
}

impl Tls {
    pub(crate) async fn load(source: Certificate, http2: bool) -> Result<Self, String> {
        let pem = read(&source).await?;
        let acceptor = acceptor(&pem, http2)?;
        let files = matches!(source, Certificate::Files { .. }).then_some(source);
        Ok(Self { files, http2, current: Mutex::new((pem, Some(acceptor))) })
    }

    /// Refuses connections until it is [given](Self::replace) a certificate.
    #[cfg(feature = "webhooks")]
    pub(crate) fn pending() -> Self {
        Self { files: None, http2: false, current: Mutex::default() }
    }

    pub(super) fn offers_http2(&self) -> bool {
        self.http2
    }

    /// An unusable certificate, such as a half-written file, leaves the last good one in use. Returns whether there
    /// is a usable certificate.
    pub(crate) fn replace(&self, pem: Pem) -> bool {
        let mut current = self.current.lock();
        if current.0 != pem {
            match acceptor(&pem, self.http2) {
                Ok(acceptor) => current.1 = Some(acceptor),
                Err(error) => tracing::warn!(error, "the new certificate is unusable; keeping the old one"),
            }
            current.0 = pem;
        }
        current.1.is_some()
    }

    pub(super) async fn acceptor(&self) -> Option<TlsAcceptor> {
        if let Some(files) = &self.files
            && let Ok(pem) = read(files).await
        {
            self.replace(pem);
        }
        self.current.lock().1.clone()
    }
}

async fn read(source: &Certificate) -> Result<Pem, String> {
    match source {
        Certificate::SelfSigned => {
            let made = rcgen::generate_simple_self_signed(["localhost".to_owned(), "127.0.0.1".to_owned()])
                .map_err(|error| error.to_string())?;
            Ok((made.cert.pem().into(), made.signing_key.serialize_pem().into()))
        }
        Certificate::Files { certificate, key } => {
            let read = async |path: &PathBuf| {
                tokio::fs::read(path).await.map_err(|error| format!("{}: {error}", path.display()))
            };
            Ok((read(certificate).await?, read(key).await?))
        }
    }
}

fn acceptor((chain, key): &Pem, http2: bool) -> Result<TlsAcceptor, String> {
    let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>();
    let chain = chain.map_err(|_| "the certificate file is not PEM")?;
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| "the key file holds no PEM private key")?;
    let provider = CryptoProvider::get_default().ok_or("no TLS provider is installed")?;
    let mut config = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| error.to_string())?;
    config.alpn_protocols = http2.then(|| b"h2".to_vec()).into_iter().chain([b"http/1.1".to_vec()]).collect();
    Ok(Arc::new(config).into())
}
