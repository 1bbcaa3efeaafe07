use http::Uri;
use serde_json::{Value, json};

/// How the API server reaches the webhooks.
#[derive(Clone, Debug)]
pub struct Address(Endpoint);

#[derive(Clone, Debug)]
enum Endpoint {
    Service { namespace: String, name: String, port: u16 },
    Url(String),
}

impl Address {
    /// A Service that selects the replicas, and its port.
    pub fn service(namespace: &str, name: &str, port: u16) -> Self {
        Self(Endpoint::Service { namespace: namespace.to_owned(), name: name.to_owned(), port })
    }

    /// A URL such as `https://127.0.0.1:9443`, for a program that runs outside the cluster.
    pub fn url(url: &str) -> Self {
        Self(Endpoint::Url(url.trim_end_matches('/').to_owned()))
    }

    pub(super) fn config_error(&self) -> Option<String> {
        self.host().is_none().then(|| "their URL must be https://HOST or https://HOST:PORT".to_owned())
    }

    /// The name that the API server expects in the certificate.
    pub(super) fn host(&self) -> Option<String> {
        match &self.0 {
            Endpoint::Service { namespace, name, .. } => Some(format!("{name}.{namespace}.svc")),
            Endpoint::Url(url) => {
                let uri: Uri = url.parse().ok()?;
                let authority = uri.authority().filter(|authority| *url == format!("https://{authority}"))?;
                let host = authority.host().trim_matches(['[', ']']);
                (!authority.as_str().contains('@')).then(|| host.to_owned())
            }
        }
    }

    /// The namespace of the replicas, if they run in the cluster.
    pub(super) fn namespace(&self) -> Option<&str> {
        match &self.0 {
            Endpoint::Service { namespace, .. } => Some(namespace),
            Endpoint::Url(_) => None,
        }
    }

    pub(super) fn client_config(&self, path: &str) -> Value {
        match &self.0 {
            Endpoint::Service { namespace, name, port } => {
                json!({ "service": { "namespace": namespace, "name": name, "port": port, "path": path } })
            }
            Endpoint::Url(url) => json!({ "url": format!("{url}{path}") }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_https_with_nothing_but_a_host_and_a_port() {
        let host = |url| Address::url(url).host();
        assert_eq!(host("https://[::1]:9443/").as_deref(), Some("::1"));
        assert_eq!(host("https://hooks.example").as_deref(), Some("hooks.example"));
        for url in ["http://hooks.example", "hooks.example", "https://a/b", "https://a?b", "https://me@a", ""]
        {
            assert_eq!(host(url), None, "{url}");
        }
    }
}
