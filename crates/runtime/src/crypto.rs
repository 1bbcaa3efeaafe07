//! The cryptography of every TLS connection.

use rustls::{NamedGroup, crypto::CryptoProvider};

/// Makes ring the process's rustls provider, unless one is installed already.
///
/// rustls panics when it has to guess between two providers, or has none. A [`Cluster`](crate::Cluster) calls this
/// function itself. Call it yourself before you build any other TLS client. To use another provider, install that
/// first.
pub fn install_crypto_provider() {
    let _ = provider().install_default();
}

/// The provider that [`install_crypto_provider`] installs.
pub fn provider() -> CryptoProvider {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is the provider that kube links")]
    let mut provider = rustls::crypto::ring::default_provider();
    // ring's P-384 takes milliseconds, which adds up to missed probes when a fleet connects at once.
    provider.kx_groups.sort_by_key(|group| group.name() != NamedGroup::X25519);
    provider
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handshake_begins_with_x25519_and_still_offers_the_nist_curves() {
        let groups = Vec::from_iter(provider().kx_groups.iter().map(|group| group.name()));
        assert_eq!(groups[0], NamedGroup::X25519);
        assert!(groups.contains(&NamedGroup::secp256r1) && groups.contains(&NamedGroup::secp384r1));
    }
}
