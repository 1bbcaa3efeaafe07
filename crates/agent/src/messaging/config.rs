//! Parses the broker configuration from a Secret. Errors never quote the Secret's contents.

use std::sync::Arc;

use async_nats::{ConnectOptions, ServerAddr};
use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde::Deserialize;

#[derive(Deserialize)]
struct Configuration {
    nats: Option<Section>,
    jetstream: Option<Section>,
}

#[derive(Deserialize)]
struct Section {
    configuration: Settings,
}

#[derive(Deserialize)]
struct Settings {
    url: String,
    subjects: Option<Vec<String>>,
    streams: Option<Vec<Stream>>,
    authorization: Option<Authorization>,
}

#[derive(Deserialize)]
struct Stream {
    name: String,
    subjects: Option<Vec<String>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Authorization {
    user: Option<User>,
    token: Option<String>,
    client_cert: Option<ClientCertificate>,
    #[serde(rename = "rootCA")]
    root_ca: Option<String>,
}

#[derive(Clone, Deserialize)]
struct User {
    user: String,
    password: String,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClientCertificate {
    cert_pem: String,
    key_pem: String,
}

/// A NATS subject or a JetStream stream.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Channel {
    Subject(String),
    /// A stream's name and subjects. The agent creates the consumer only if the subjects are `Some`.
    Stream(String, Option<Vec<String>>),
}

impl Channel {
    pub(super) fn name(&self) -> &str {
        let (Self::Subject(name) | Self::Stream(name, _)) = self;
        name
    }
}

pub(super) struct Broker {
    pub(super) servers: Vec<ServerAddr>,
    pub(super) channels: Vec<Channel>,
    authorization: Authorization,
    tls: Option<Arc<rustls::ClientConfig>>,
}

pub(super) fn parse(bytes: &[u8]) -> Result<Vec<Broker>, String> {
    let text = fairlead_runtime::text::decode(bytes).ok_or("it is not text")?;
    let configuration: Configuration = serde_path_to_error::deserialize(
        &mut serde_json::Deserializer::from_str(&text),
    )
    .map_err(|error| format!("it is not valid at line {}, in {}", error.inner().line(), error.path()))?;
    let nats = configuration.nats.map(|Section { configuration }| {
        let channels = configuration.subjects.iter().flatten().cloned().map(Channel::Subject).collect();
        Broker::new(configuration, channels).map_err(|problem| format!("nats: {problem}"))
    });
    let jetstream = configuration.jetstream.map(|Section { configuration }| {
        // Sveltos's older form lists the streams under `subjects`.
        let older = configuration.subjects.iter().flatten().map(|name| Channel::Stream(name.clone(), None));
        let newer = configuration.streams.iter().flatten();
        let newer = newer.map(|stream| {
            Channel::Stream(stream.name.clone(), Some(stream.subjects.clone().unwrap_or_default()))
        });
        let channels = older.chain(newer).collect();
        Broker::new(configuration, channels).map_err(|problem| format!("jetstream: {problem}"))
    });
    nats.into_iter().chain(jetstream).collect()
}

impl Broker {
    fn new(settings: Settings, channels: Vec<Channel>) -> Result<Self, String> {
        let servers = settings.url.split(',').map(|url| url.trim().parse::<ServerAddr>());
        let servers: Vec<_> =
            servers.collect::<Result<_, _>>().map_err(|_| "url must be like nats://HOST:4222")?;
        let mut authorization = settings.authorization.unwrap_or_default();
        let has_credentials = authorization.user.is_some() || authorization.token.is_some();
        if !has_credentials && let Some(server) = servers.first() {
            match (server.username().map(str::to_owned), server.password().map(str::to_owned)) {
                (Some(user), Some(password)) => authorization.user = Some(User { user, password }),
                (token, _) => authorization.token = token,
            }
        }
        let tls = tls_config(&authorization)?.map(Arc::new);
        Ok(Self { servers, channels, authorization, tls })
    }

    pub(super) fn options(&self) -> ConnectOptions {
        let mut options = ConnectOptions::new().name("fairlead").subscription_capacity(4096);
        if let Some(User { user, password }) = self.authorization.user.clone() {
            options = options.user_and_password(user, password);
        }
        if let Some(token) = self.authorization.token.clone().filter(|token| !token.is_empty()) {
            options = options.token(token);
        }
        match &self.tls {
            Some(tls) => options.tls_client_config(rustls::ClientConfig::clone(tls)).require_tls(true),
            None => options,
        }
    }
}

/// Builds the TLS configuration in memory, so that no key is written to disk.
fn tls_config(authorization: &Authorization) -> Result<Option<rustls::ClientConfig>, String> {
    let root = authorization.root_ca.as_ref().filter(|root| !root.is_empty());
    if root.is_none() && authorization.client_cert.is_none() {
        return Ok(None);
    }
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(match root {
        Some(root) => certificates(root, "rootCA")?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    fairlead_runtime::install_crypto_provider();
    let provider = rustls::crypto::CryptoProvider::get_default().ok_or("no TLS provider is installed")?;
    let builder = rustls::ClientConfig::builder_with_provider(provider.clone());
    let builder = builder
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .with_root_certificates(roots);
    let Some(client) = &authorization.client_cert else { return Ok(Some(builder.with_no_client_auth())) };
    let key =
        PrivateKeyDer::from_pem_slice(&pem(&client.key_pem)).map_err(|_| "keyPem is not a key in PEM")?;
    let tls = builder.with_client_auth_cert(certificates(&client.cert_pem, "certPem")?, key);
    Ok(Some(tls.map_err(|_| "keyPem does not belong to certPem")?))
}

fn certificates(text: &str, field: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let certificates: Option<Vec<_>> =
        CertificateDer::pem_slice_iter(&pem(text)).collect::<Result<_, _>>().ok();
    certificates
        .filter(|found| !found.is_empty())
        .ok_or_else(|| format!("{field} is not a certificate in PEM"))
}

/// Accepts plain or base64-encoded PEM. Plain PEM has hyphens, so it is never mistaken for base64.
fn pem(text: &str) -> Vec<u8> {
    BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).unwrap_or_else(|_| text.into())
}

#[cfg(test)]
mod tests {
    use fairlead_strategies::{check_parser, edited_text};
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn both_forms_name_streams_but_only_the_newer_lets_a_consumer_be_created() {
        let streams = json!([{ "name": "new", "subjects": ["a.>"] }, { "name": "all" }]);
        let configuration =
            json!({ "url": "nats://127.0.0.1:1, 127.0.0.1:2", "subjects": ["old"], "streams": streams });
        let brokers =
            parse(json!({ "jetstream": { "configuration": configuration } }).to_string().as_bytes()).unwrap();
        let stream = |name: &str, subjects: Option<&[&str]>| {
            Channel::Stream(
                name.into(),
                subjects.map(|list| list.iter().map(|&subject| subject.into()).collect()),
            )
        };
        assert_eq!(
            brokers[0].channels,
            [stream("old", None), stream("new", Some(&["a.>"])), stream("all", Some(&[]))]
        );
        assert_eq!(brokers[0].servers.len(), 2);
    }

    #[test]
    fn an_error_names_the_field_and_quotes_nothing() {
        for (configuration, problem) in [
            (json!({ "url": "x", "subjects": "canary" }), "in nats.configuration.subjects"),
            (json!({ "url": "http://canary" }), "url must be like"),
            (json!({ "url": "x", "authorization": { "rootCA": "canary" } }), "rootCA is not a certificate"),
            (
                json!({ "url": "x", "authorization": { "clientCert": { "certPem": "", "keyPem": "canary" } } }),
                "keyPem",
            ),
        ] {
            let error = parse(json!({ "nats": { "configuration": configuration } }).to_string().as_bytes())
                .err()
                .unwrap();
            assert!(error.contains(problem) && !error.contains("canary"), "{error}");
        }
    }

    #[test]
    fn no_damage_makes_an_error_quote_a_password() {
        let inputs = edited_text(&[
            r#"{"nats":{"configuration":{"url":"nats://a:marker@127.0.0.1","subjects":["a"],"authorization":{"user":{"user":"a","password":"marker"}}}}}"#,
        ]);
        check_parser(inputs, |text| {
            parse(text.as_bytes()).map_err(|error| assert!(!error.contains("marker"), "{error}")).is_ok()
        });
    }

    proptest! {
        #![proptest_config(fairlead_strategies::seeded())]

        #[test]
        fn a_login_in_the_url_is_used_and_never_quoted(
            scheme in "nats|http",
            user in "[a-z]{1,8}",
            password in "pw[0-9]{6}",
        ) {
            let url = format!("{scheme}://{user}:{password}@127.0.0.1:1");
            let text = json!({ "nats": { "configuration": { "url": url } } }).to_string();
            let parsed = parse(text.as_bytes());
            prop_assert_eq!(parsed.is_ok(), scheme == "nats");
            match parsed {
                Ok(brokers) => {
                    let login = brokers[0].authorization.user.clone().unwrap();
                    prop_assert_eq!((login.user, login.password), (user, password));
                }
                Err(error) => {
                    prop_assert!(!error.contains(&password), "{}", error);
                }
            }
        }
    }
}
