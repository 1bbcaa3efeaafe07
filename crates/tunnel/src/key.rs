//! The keys, join tokens and fingerprints that identify the hub and the connectors.

use std::{
    fmt,
    str::FromStr,
    sync::{Arc, LazyLock},
};

use rustls::{
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const PREFIX: &str = "sha256:";

pub(crate) fn provider() -> Arc<CryptoProvider> {
    static PROVIDER: LazyLock<Arc<CryptoProvider>> =
        LazyLock::new(|| Arc::new(fairlead_runtime::crypto::provider()));
    PROVIDER.clone()
}

/// The SHA-256 of a certificate or of a secret, written `sha256:HEX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Fingerprint([u8; 32]);

/// Why a key or a fingerprint cannot be used. It quotes neither.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum KeyError {
    /// The text is not a fingerprint.
    #[error("a fingerprint is sha256: and 64 hexadecimal digits")]
    Fingerprint,
    /// The text is not a key.
    #[error("it is not a certificate and its private key in PEM")]
    Pem,
    /// The system gave no random numbers.
    #[error("no key can be generated")]
    Generation,
}

impl Fingerprint {
    /// The fingerprint of `bytes`.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{}", hex::encode(self.0))
    }
}

impl FromStr for Fingerprint {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let mut bytes = [0; 32];
        let digits = text.strip_prefix(PREFIX).ok_or(KeyError::Fingerprint)?;
        hex::decode_to_slice(digits, &mut bytes).map_err(|_| KeyError::Fingerprint)?;
        Ok(Self(bytes))
    }
}

impl TryFrom<String> for Fingerprint {
    type Error = KeyError;

    fn try_from(text: String) -> Result<Self, KeyError> {
        text.parse()
    }
}

impl From<Fingerprint> for String {
    fn from(fingerprint: Fingerprint) -> Self {
        fingerprint.to_string()
    }
}

/// Lets a connector register its first key, once.
#[derive(Clone, Serialize, Deserialize)]
pub struct JoinToken(pub String);

/// A private key with a self-signed certificate. Only the certificate's fingerprint matters, and not its names or dates.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Key {
    pem: String,
    fingerprint: Fingerprint,
    pub(crate) certified: Arc<CertifiedKey>,
}

impl Key {
    /// Generates a key.
    ///
    /// # Errors
    ///
    /// If the system gives no random numbers.
    pub fn generate() -> Result<Self, KeyError> {
        let made = rcgen::generate_simple_self_signed(["fairlead".to_owned()]);
        let made = made.map_err(|_| KeyError::Generation)?;
        Self::try_from(made.cert.pem() + &made.signing_key.serialize_pem())
    }

    /// The fingerprint of the key's certificate.
    pub fn fingerprint(&self) -> Fingerprint {
        self.fingerprint
    }
}

impl TryFrom<String> for Key {
    type Error = KeyError;

    fn try_from(pem: String) -> Result<Self, KeyError> {
        let certificate = CertificateDer::from_pem_slice(pem.as_bytes()).map_err(|_| KeyError::Pem)?;
        let private = PrivateKeyDer::from_pem_slice(pem.as_bytes()).map_err(|_| KeyError::Pem)?;
        let fingerprint = Fingerprint::of(&certificate);
        let certified = CertifiedKey::from_der(vec![certificate], private, &provider());
        Ok(Self { pem, fingerprint, certified: Arc::new(certified.map_err(|_| KeyError::Pem)?) })
    }
}

/// The certificate and the private key, in PEM.
impl From<Key> for String {
    fn from(key: Key) -> Self {
        key.pem
    }
}
