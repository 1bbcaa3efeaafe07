/// Makes ring the process's rustls provider, unless one is installed already.
///
/// rustls panics when it has to guess between two providers, or has none. A [`Cluster`](crate::Cluster)
/// calls this itself; call it before you build any other TLS client. To use another provider, install that first.
pub fn install_crypto_provider() {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is the provider that kube links")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}
