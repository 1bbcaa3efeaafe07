//! A client for an address that a tenant may have chosen. kube's own client cannot take a custom DNS resolver.

use http::Uri;
use hyper_util::client::{
    legacy::connect::{
        HttpConnector,
        dns::Name,
        proxy::{SocksV5, Tunnel},
    },
    proxy::matcher::Matcher,
};
use kube::{Config, client::ConfigExt};
use tower::{ServiceBuilder, service_fn, util::BoxCloneSyncService};

use super::{
    pool::{Connector, Pool},
    sender::Sender,
};
use crate::{Error, net};

/// Builds a client that refuses link-local addresses, for both the server and the proxy.
pub(super) fn client(config: &Config) -> Result<Sender, Error> {
    check_address(&config.cluster_url, "server")?;
    let resolve = |name: Name| Box::pin(async move { net::resolve(name.as_str()).await.map(Vec::into_iter) });
    let mut tcp = HttpConnector::new_with_resolver(service_fn(resolve));
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    let Some(proxy) = &config.proxy_url else { return client_over(tcp, config) };

    check_address(proxy, "proxy")?;
    let proxy = Matcher::builder().all(proxy.to_string()).build().intercept(&config.cluster_url);
    let proxy = proxy.ok_or_else(Error::unsupported_proxy)?;
    let address = proxy.uri().clone();
    let auth = proxy.basic_auth().cloned();
    match proxy.uri().scheme_str() {
        Some("http") => {
            client_over(auth.into_iter().fold(Tunnel::new(address, tcp), Tunnel::with_auth), config)
        }
        Some("https") => {
            let tunnel = Tunnel::new(address, config.rustls_https_connector_with_connector(tcp)?);
            client_over(auth.into_iter().fold(tunnel, Tunnel::with_auth), config)
        }
        Some("socks5" | "socks5h") => {
            let mut socks = SocksV5::new(address, tcp);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            client_over(socks, config)
        }
        _ => Err(Error::unsupported_proxy()),
    }
}

fn check_address(url: &Uri, what: &str) -> Result<(), Error> {
    net::check_host(url.host().unwrap_or_default())
        .map_err(|refusal| Error::Invalid(format!("the {what} cannot be used: {refusal}")))
}

fn client_over(connector: impl Connector, config: &Config) -> Result<Sender, Error> {
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .service(Pool::new(connector, config)?);
    Ok(Sender(BoxCloneSyncService::new(service)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The test only builds clients, and sends no request.
    #[tokio::test]
    async fn no_client_is_built_for_a_link_local_server_or_proxy() {
        crate::install_crypto_provider();
        let refusal = |server: &str, proxy: Option<&str>| {
            let mut config = Config::new(server.parse().unwrap());
            config.root_cert = Some(Vec::new());
            config.proxy_url = proxy.map(|proxy| proxy.parse().unwrap());
            client(&config).err().map(|error| error.to_string()).unwrap_or_default()
        };
        assert!(refusal("http://169.254.169.254", None).starts_with("the server cannot be used"));
        let behind_proxy = refusal("https://127.0.0.1:1", Some("http://user:marker@[fe80::1]:3128"));
        assert!(behind_proxy.starts_with("the proxy cannot be used") && !behind_proxy.contains("marker"));
        for proxy in ["http://127.0.0.1:1", "https://127.0.0.1:1", "socks5://user:word@127.0.0.1:1"] {
            assert_eq!(refusal("https://127.0.0.1:1", Some(proxy)), "");
        }
    }
}
