//! Reads registry credentials from an ImageRepository's Secrets. Nothing here implements `Debug`, and no error
//! quotes a Secret.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use fairlead_flux::ImageRepository;
use fairlead_runtime::{Cluster, View};
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use serde::Deserialize;

use crate::image::{Image, canonical_host};

/// The credentials and TLS settings for one repository.
#[derive(Default)]
pub(crate) struct Access {
    pub(crate) login: Option<Login>,
    /// The certificate authorities to trust in addition to the system's, in PEM.
    pub(crate) ca_bundle: Option<Vec<u8>>,
    /// A client certificate and its key, in PEM.
    pub(crate) identity: Option<Vec<u8>>,
    pub(crate) plain_http: bool,
}

pub(crate) struct Login {
    pub(crate) user: String,
    pub(crate) password: String,
}

type Data = BTreeMap<String, Vec<u8>>;

impl Access {
    /// Fetches the repository's Secrets by name. They are neither watched nor cached.
    pub(crate) async fn read(
        cluster: &Cluster,
        repository: &ImageRepository,
        image: &Image,
    ) -> Result<Self, String> {
        let namespace = repository.namespace.as_str();
        let secret = async |name: &str| -> Result<Option<Data>, String> {
            let secret = cluster
                .fetch(&View::<Secret>::all(), Some(namespace), name)
                .await
                .map_err(|e| e.to_string())?;
            Ok(secret
                .map(|secret| secret.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect()))
        };
        let missing = |kind: &str, name: &str| format!("{kind} {namespace}/{name} does not exist");
        let login = |name: &str, data: &Data| {
            let config = data.get(".dockerconfigjson").ok_or("has no key .dockerconfigjson");
            config
                .and_then(|config| login_for(config, image))
                .map_err(|why| format!("Secret {namespace}/{name} {why}"))
        };
        let mut access =
            Self { plain_http: repository.insecure || image.is_on_loopback(), ..Self::default() };

        if let Some(reference) = &repository.secret_ref {
            let data = secret(&reference.name).await?.ok_or_else(|| missing("Secret", &reference.name))?;
            access.login = login(&reference.name, &data)?;
        }
        let account = &repository.service_account_name;
        if access.login.is_none() && !account.is_empty() {
            let read = cluster.fetch(&View::<ServiceAccount>::all(), Some(namespace), account).await;
            let account =
                read.map_err(|error| error.to_string())?.ok_or_else(|| missing("ServiceAccount", account))?;
            for reference in account.image_pull_secrets.into_iter().flatten().filter(|r| !r.name.is_empty()) {
                // As for a Pod, a pull secret that is missing or invalid is skipped.
                access.login =
                    secret(&reference.name).await?.and_then(|data| login(&reference.name, &data).ok()?);
                if access.login.is_some() {
                    break;
                }
            }
        }
        if let Some(reference) = &repository.cert_secret_ref {
            let mut data =
                secret(&reference.name).await?.ok_or_else(|| missing("Secret", &reference.name))?;
            let mut take = |key: &str, older: &str| {
                data.remove(key).or_else(|| data.remove(older)).filter(|v| !v.is_empty())
            };
            access.ca_bundle = take("ca.crt", "caFile");
            let pair = take("tls.crt", "certFile").zip(take("tls.key", "keyFile"));
            access.identity = pair.map(|(certificate, key)| [certificate, key].join(&b'\n'));
        }
        Ok(access)
    }
}

/// The entry of a Docker configuration that fits `image` best, if any does.
pub(crate) fn login_for(config: &[u8], image: &Image) -> Result<Option<Login>, &'static str> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Config {
        auths: BTreeMap<String, Entry>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Entry {
        username: String,
        password: String,
        auth: String,
    }
    let config = config.strip_prefix("\u{feff}".as_bytes()).unwrap_or(config);
    let config: Config =
        serde_json::from_slice(config).map_err(|_| "does not hold a Docker configuration")?;
    let matching =
        config.auths.into_iter().filter_map(|(key, entry)| Some((match_score(&key, image)?, entry)));
    let Some((_, Entry { username, password, auth })) = matching.max_by_key(|(match_score, _)| *match_score)
    else {
        return Ok(None);
    };
    if !username.is_empty() || auth.is_empty() {
        return Ok((!username.is_empty()).then_some(Login { user: username, password }));
    }
    let pair = BASE64_STANDARD.decode(auth.trim()).ok().and_then(|pair| String::from_utf8(pair).ok());
    let (user, password) =
        pair.as_deref().and_then(|pair| pair.split_once(':')).ok_or("has a malformed auth field")?;
    Ok(Some(Login { user: user.to_owned(), password: password.to_owned() }))
}

/// How well a key such as `https://host/v1/`, `host/team` or `*.domain` matches `image`. Greater is better.
fn match_score(key: &str, image: &Image) -> Option<(bool, Option<usize>)> {
    let key = key.split_once("://").map_or(key, |(_, rest)| rest).trim_end_matches('/');
    let (host, path) = key.split_once('/').unwrap_or((key, ""));
    let host = canonical_host(host);
    let exact = host == image.host;
    let wildcard =
        host.strip_prefix("*.").is_some_and(|domain| image.host.split_once('.').map(|h| h.1) == Some(domain));
    let path = if matches!(path, "v1" | "v2") { "" } else { path };
    let within = path.is_empty() || format!("{}/", image.repository).starts_with(&format!("{path}/"));
    (exact || wildcard).then_some((exact, within.then_some(path.len())))
}

#[cfg(test)]
mod tests {
    use fairlead_strategies::{any_text, check_parser, edited_text};
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    /// The key whose entry is chosen for `image`.
    fn chosen(image: &str, keys: &[&str]) -> Option<String> {
        let auths: BTreeMap<_, _> =
            keys.iter().map(|key| (key, json!({ "username": key, "password": "p" }))).collect();
        let config = json!({ "auths": auths }).to_string();
        login_for(config.as_bytes(), &Image::new(image, "1").unwrap()).unwrap().map(|login| login.user)
    }

    #[test]
    fn a_key_matches_in_any_of_the_forms_that_tools_write() {
        for key in
            ["a.example", "https://a.example", "https://a.example/v1/", "http://A.example/v2/", "*.example"]
        {
            assert_eq!(chosen("a.example/team/app", &["b.example", key]).as_deref(), Some(key));
        }
        assert!(chosen("nginx", &["https://index.docker.io/v1/"]).is_some());
        assert_eq!(
            chosen("a.example/app", &["a.example:5000", "a.example.test", "xa.example", "*.a.example"]),
            None
        );
    }

    #[test]
    fn the_most_specific_key_wins() {
        let keys = ["*.example", "a.example", "a.example/te", "a.example/team", "a.example/other/longer"];
        assert_eq!(chosen("a.example/team/app", &keys).unwrap(), "a.example/team");
        assert_eq!(chosen("a.example/tea", &keys).unwrap(), "a.example");
    }

    #[test]
    fn the_auth_field_stands_in_for_a_name_and_password() {
        let config = json!({ "auths": { "a.example": { "auth": BASE64_STANDARD.encode("me:pass:word") } } });
        let login = login_for(config.to_string().as_bytes(), &Image::new("a.example/app", "1").unwrap());
        assert_eq!(login.unwrap().map(|login| [login.user, login.password]).unwrap(), ["me", "pass:word"]);
    }

    #[test]
    fn a_login_is_only_ever_found_under_its_own_registry() {
        let inputs = edited_text(&[
            r#"{"auths":{"https://r.example/v1/":{"auth":"YTpi"}}}"#,
            r#"{"auths":{"r.example.org":{"username":"a","password":"b"}}}"#,
        ]);
        check_parser(inputs, |text| {
            let is_found =
                matches!(login_for(text.as_bytes(), &Image::new("r.example/web", "1").unwrap()), Ok(Some(_)));
            assert!(
                !is_found
                    || (!text.contains("r.example.org")
                        && (text.contains("r.example") || text.contains('*') || text.contains('\\')))
            );
            is_found
        });
    }

    proptest! {
        #![proptest_config(fairlead_strategies::seeded())]

        #[test]
        fn a_login_is_found_exactly_if_the_host_and_the_port_are_the_same(
            scheme in "(https://)?",
            stored_host in r"[ab]\.example(:5000)?",
            image_host in r"[ab]\.example(:5000)?",
            user in "[a-z]{1,8}",
            password in any_text(),
        ) {
            let key = format!("{scheme}{stored_host}");
            let auth = BASE64_STANDARD.encode(format!("{user}:{password}"));
            let config = json!({ "auths": { key: { "auth": auth } } }).to_string();
            let image = Image::new(&format!("{image_host}/app"), "1").unwrap();
            let found = login_for(config.as_bytes(), &image).unwrap().map(|login| (login.user, login.password));
            prop_assert_eq!(found, (stored_host == image_host).then_some((user, password)));
        }
    }
}
