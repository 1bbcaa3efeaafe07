//! Blocks requests to link-local addresses, whether for a registry, its token service or a redirect.

use fairlead_runtime::net;
use reqwest::{
    Client, ClientBuilder, Url,
    dns::{Addrs, Name, Resolve, Resolving},
    redirect::Policy,
};

use crate::error::{RegistryError, Server};

const MAX_REDIRECTS: usize = 10;

struct Resolver;

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move { Ok(Box::new(net::resolve(name.as_str()).await?.into_iter()) as Addrs) })
    }
}

/// A client that refuses names which resolve to link-local addresses. A URL with a literal IP address skips the
/// resolver, so check each URL with [`net::check_host`] before requesting it.
pub fn client() -> ClientBuilder {
    let redirects = Policy::custom(|attempt| match check_redirect(attempt.url(), attempt.previous().len()) {
        Ok(()) => attempt.follow(),
        Err(error) => attempt.error(error),
    });
    Client::builder().dns_resolver(Resolver).redirect(redirects)
}

pub(crate) fn check(url: &Url, server: Server) -> Result<(), RegistryError> {
    net::check_host(url.host_str().unwrap_or_default()).map_err(|why| RegistryError::RefusedHost(server, why))
}

/// `host` may have a port.
pub(crate) fn check_registry(host: &str) -> Result<(), RegistryError> {
    let url = Url::parse(&format!("https://{host}"));
    check(
        &url.map_err(|_| RegistryError::Settings("the registry's host is not valid".into()))?,
        Server::Registry,
    )
}

fn check_redirect(url: &Url, earlier: usize) -> Result<(), RegistryError> {
    if earlier > MAX_REDIRECTS {
        return Err(RegistryError::Transport(format!("it redirects more than {MAX_REDIRECTS} times")));
    }
    check(url, Server::Redirect)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_a_registry_nor_a_redirect_may_lead_to_a_link_local_address() {
        for host in
            ["169.254.169.254", "169.254.169.254:80", "0xa9fea9fe", "[fe80::1]:5000", "a@169.254.169.254"]
        {
            assert!(
                matches!(check_registry(host), Err(RegistryError::RefusedHost(Server::Registry, _))),
                "{host}"
            );
            let redirect = check_redirect(&Url::parse(&format!("http://{host}/path")).unwrap(), 1);
            assert!(matches!(redirect, Err(RegistryError::RefusedHost(Server::Redirect, _))), "{host}");
        }
        assert_eq!(check_registry("registry.example:5000"), Ok(()));
        assert_eq!(check_redirect(&Url::parse("https://cdn.example/blob").unwrap(), 1), Ok(()));
    }
}
