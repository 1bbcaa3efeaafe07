//! Keeps addresses that tenants supply away from link-local addresses, where a cloud hands out this machine's
//! credentials.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
};

/// The metadata services that are not link-local: those of AWS and Google over IPv6, and Alibaba's.
const METADATA_SERVICES: [IpAddr; 4] = [
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
];

/// Why a connection to a host is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RefusedHost {
    /// The host is a link-local or metadata service address, or resolves to one.
    #[error("its address is link-local or a cloud's metadata service, and is refused; use another")]
    LinkLocal,
    /// The host is a number in a form that resolvers read in different ways, such as `0x7f000001`.
    #[error("its address is refused; write it as a name, as four decimal numbers, or as IPv6")]
    Ambiguous,
}

fn is_refused(address: IpAddr) -> bool {
    let is_link_local = match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => {
            address.is_unicast_link_local() || embedded(address).is_some_and(|inner| is_refused(inner.into()))
        }
    };
    is_link_local || METADATA_SERVICES.contains(&address)
}

/// The IPv4 address that the kernel or a NAT64 gateway would take this one for.
fn embedded(address: Ipv6Addr) -> Option<Ipv4Addr> {
    let [.., a, b, c, d] = address.octets();
    let is_nat64 = address.segments().starts_with(&[0x64, 0xff9b]);
    address.to_ipv4().or(is_nat64.then(|| Ipv4Addr::new(a, b, c, d)))
}

/// Checks the host of a URL. A name passes, and must then be looked up with [`resolve`].
///
/// # Errors
///
/// If the host is an address that is refused.
pub fn check_host(host: &str) -> Result<(), RefusedHost> {
    let host = host.trim_matches(['[', ']']);
    if let Ok(address) = host.parse() {
        return if is_refused(address) { Err(RefusedHost::LinkLocal) } else { Ok(()) };
    }
    let last_label = host.trim_end_matches('.').rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
    let is_number = match last_label.strip_prefix("0x") {
        Some(digits) => digits.bytes().all(|digit| digit.is_ascii_hexdigit()),
        None => last_label.bytes().all(|digit| digit.is_ascii_digit()),
    };
    if is_number || host.contains([':', '%']) { Err(RefusedHost::Ambiguous) } else { Ok(()) }
}

/// Looks a name up. Connect to just these addresses, since another lookup may give others.
///
/// # Errors
///
/// If the lookup fails, or gives only addresses that are refused.
pub async fn resolve(name: &str) -> io::Result<Vec<SocketAddr>> {
    allowed(tokio::net::lookup_host((name, 0)).await?.collect()).map_err(io::Error::other)
}

fn allowed(mut addresses: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, RefusedHost> {
    addresses.retain(|address| !is_refused(address.ip()));
    if addresses.is_empty() { Err(RefusedHost::LinkLocal) } else { Ok(addresses) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_local_address_is_refused_however_it_is_written() {
        for host in [
            "169.254.169.254",
            "169.254.0.1",
            "[fe80::1]",
            "[febf::1]",
            "[::ffff:169.254.169.254]",
            "[::ffff:a9fe:a9fe]",
            "[::a9fe:a9fe]",
            "[64:ff9b::a9fe:a9fe]",
            "[fd00:ec2::254]",
            "100.100.100.200",
        ] {
            assert_eq!(check_host(host), Err(RefusedHost::LinkLocal), "{host}");
        }
        for host in [
            "2852039166",
            "0XA9FEA9FE",
            "0251.0376.0251.0376",
            "169.254.43518",
            "169.254.169.254.",
            "[fe80::1%25eth0]",
        ] {
            assert_eq!(check_host(host), Err(RefusedHost::Ambiguous), "{host}");
        }
    }

    #[test]
    fn names_and_private_addresses_pass() {
        for host in
            ["registry.example", "0xford", "k8s-1.example.", "10.0.0.1", "127.0.0.1", "[::1]", "[fd00::1]"]
        {
            assert_eq!(check_host(host), Ok(()), "{host}");
        }
    }

    #[test]
    fn a_name_keeps_only_its_other_addresses() {
        let [refused, private] = ["169.254.169.254:0", "10.0.0.1:0"].map(|address| address.parse().unwrap());
        assert_eq!(allowed(vec![refused, private]), Ok(vec![private]));
        assert_eq!(allowed(vec![refused]), Err(RefusedHost::LinkLocal));
    }
}
