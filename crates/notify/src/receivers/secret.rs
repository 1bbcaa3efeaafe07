//! The keys of a Notifier's Secret. No error quotes a value.

use std::collections::BTreeMap;

use fairlead_api::kuberik::LocalReference;
use fairlead_runtime::{Context, Error, View, net, text::decode};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use reqwest::{Url, header::HeaderValue};

#[derive(Debug, thiserror::Error)]
pub(crate) enum SecretError {
    #[error("The spec names no receiver; set webhook, slack, teams or github")]
    NoReceiver,
    #[error("The Secret {0} cannot be read: {1}")]
    Unreadable(String, Error),
    #[error("There is no Secret {0:?} in this namespace; create it, or correct secretRef")]
    Missing(String),
    #[error("The Secret {secret} has no key {key}; add it")]
    NoKey { secret: String, key: &'static str },
    #[error("The key {key} of the Secret {secret} cannot be used: {why}")]
    Invalid { secret: String, key: &'static str, why: String },
}

pub(super) struct SecretKeys {
    name: String,
    data: BTreeMap<String, ByteString>,
}

impl SecretKeys {
    pub(super) async fn read(reference: &LocalReference, context: &Context) -> Result<Self, SecretError> {
        let name = reference.name.clone();
        if name.is_empty() {
            return Err(SecretError::Missing(name));
        }
        match context.cluster().fetch(&View::<Secret>::all(), context.key().namespace(), &name).await {
            Ok(Some(secret)) => Ok(Self { name, data: secret.data.unwrap_or_default() }),
            Ok(None) => Err(SecretError::Missing(name)),
            Err(error) => Err(SecretError::Unreadable(name, error)),
        }
    }

    pub(super) fn invalid(&self, key: &'static str, why: impl ToString) -> SecretError {
        SecretError::Invalid { secret: self.name.clone(), key, why: why.to_string() }
    }

    fn no_key(&self, key: &'static str) -> SecretError {
        SecretError::NoKey { secret: self.name.clone(), key }
    }

    /// The key's value, trimmed of the line break that `echo` and editors add.
    pub(super) fn text(&self, key: &'static str) -> Result<Option<String>, SecretError> {
        let Some(ByteString(bytes)) = self.data.get(key) else { return Ok(None) };
        match decode(bytes).as_deref().map(str::trim) {
            None => Err(self.invalid(key, "it is not text")),
            Some("") => Err(self.invalid(key, "it is empty")),
            Some(text) => Ok(Some(text.to_owned())),
        }
    }

    /// The key `url`, or else `default`.
    pub(super) fn url(&self, default: Option<&str>) -> Result<Url, SecretError> {
        let text = self.text("url")?.or(default.map(str::to_owned)).ok_or_else(|| self.no_key("url"))?;
        let url = Url::parse(&text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.filter(|_| !text.contains(char::is_whitespace));
        let url = url.ok_or_else(|| {
            self.invalid("url", "it must be one address that begins with https:// or http://")
        })?;
        net::check_host(url.host_str().unwrap_or_default()).map_err(|why| self.invalid("url", why))?;
        Ok(url)
    }

    /// The key `token`, as the value of an Authorization header.
    pub(super) fn bearer_token(&self) -> Result<HeaderValue, SecretError> {
        let token = self.text("token")?.ok_or_else(|| self.no_key("token"))?;
        let header = HeaderValue::from_str(&format!("Bearer {token}")).ok().filter(|_| !token.contains(' '));
        let mut header =
            header.ok_or_else(|| self.invalid("token", "it must be the token alone, on one line"))?;
        header.set_sensitive(true);
        Ok(header)
    }
}

#[cfg(test)]
impl SecretKeys {
    pub(super) fn from_pairs(keys: &[(&str, &[u8])]) -> Self {
        let data = keys.iter().map(|(key, value)| ((*key).to_owned(), ByteString(value.to_vec())));
        Self { name: "hook".into(), data: data.collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_as_people_save_it_is_read_and_a_bad_one_is_refused_without_being_quoted() {
        let utf16 = Vec::from_iter(
            "\u{feff}https://hook.example/s3cret\r\n".encode_utf16().flat_map(u16::to_le_bytes),
        );
        for saved in
            [&b"https://hook.example/s3cret\n"[..], b"\xef\xbb\xbf https://hook.example/s3cret", &utf16]
        {
            assert_eq!(
                SecretKeys::from_pairs(&[("url", saved)]).url(None).unwrap().as_str(),
                "https://hook.example/s3cret"
            );
        }
        for (bad, cause) in [
            ("hook.example/s3cret", "begins with https://"),
            ("file:///s3cret", "begins with https://"),
            ("https://a.example/s3cret\nhttps://b.example", "one address"),
            ("http://169.254.169.254/s3cret", "link-local"),
            ("http://0xa9fea9fe/s3cret", "link-local"),
            (" ", "empty"),
        ] {
            let error = SecretKeys::from_pairs(&[("url", bad.as_bytes())]).url(None).unwrap_err().to_string();
            assert!(error.contains(cause) && !error.contains("s3cret"), "{error}");
        }
    }
}
