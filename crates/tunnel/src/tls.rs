//! TLS that identifies a peer by its certificate's fingerprint, without a certificate authority.

use std::{io, sync::Arc};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error, ServerConfig,
    SignatureScheme,
    client::{
        Resumption,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::danger::{ClientCertVerified, ClientCertVerifier},
    sign::SingleCertAndKey,
    version::TLS13,
};
use tokio_rustls::{TlsAcceptor, TlsConnector, server::TlsStream};

use crate::{Fingerprint, Key, key::provider};

/// The inner layer's client. It accepts only the hub with this fingerprint.
pub(crate) fn inner_client(own: &Key, hub: Fingerprint) -> Result<TlsConnector, Error> {
    let mut config = ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Peer::Only(hub)))
        .with_client_cert_resolver(Arc::new(SingleCertAndKey::from(own.certified.clone())));
    config.resumption = Resumption::disabled();
    Ok(Arc::new(config).into())
}

/// The inner layer's server. It accepts any client key, and the caller then authorizes the client by that key's
/// fingerprint.
pub(crate) fn inner_server(own: &Key) -> Result<TlsAcceptor, Error> {
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])?
        .with_client_cert_verifier(Arc::new(Peer::Any))
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(own.certified.clone())));
    config.send_tls13_tickets = 0;
    Ok(Arc::new(config).into())
}

/// The outer layer's client. Its peer may be any ingress or inspecting proxy, which sees only the inner layer.
pub(crate) fn outer_client() -> Result<TlsConnector, Error> {
    let config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Peer::Any))
        .with_no_client_auth();
    Ok(Arc::new(config).into())
}

/// The outer layer's server, for a hub without an ingress.
pub(crate) fn outer_server(own: &Key) -> Result<TlsAcceptor, Error> {
    let config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(own.certified.clone())));
    Ok(Arc::new(config).into())
}

/// The fingerprint of the certificate that the client of an [`inner_server`] authenticated with.
pub(crate) fn client_fingerprint<S>(stream: &TlsStream<S>) -> io::Result<Fingerprint> {
    let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
    certificate.map(Fingerprint::of).ok_or_else(|| io::Error::other("it proved no key"))
}

/// Whether a handshake failed because the server's certificate is not the expected one.
pub(crate) fn is_wrong_peer(error: &io::Error) -> bool {
    matches!(error.get_ref().and_then(|cause| cause.downcast_ref()), Some(Error::InvalidCertificate(_)))
}

/// Which certificate a peer may have. Either way it must prove that it holds the private key.
#[derive(Debug)]
enum Peer {
    Only(Fingerprint),
    Any,
}

impl ServerCertVerifier for Peer {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self {
            Self::Only(expected) if *expected != Fingerprint::of(certificate) => {
                Err(CertificateError::UnknownIssuer.into())
            }
            Self::Only(_) | Self::Any => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &provider().signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &provider().signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider().signature_verification_algorithms.supported_schemes()
    }
}

impl ClientCertVerifier for Peer {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        ServerCertVerifier::verify_tls12_signature(self, message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        ServerCertVerifier::verify_tls13_signature(self, message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        ServerCertVerifier::supported_verify_schemes(self)
    }
}
