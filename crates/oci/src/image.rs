//! Parses and validates image references.

/// The host of Docker Hub's API, which differs from the names that image references use.
const DOCKER_HUB: &str = "registry-1.docker.io";

/// A tagged image, checked so that each part is safe in a URL.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Image {
    pub(crate) host: String,
    pub(crate) repository: String,
    pub(crate) tag: String,
}

impl Image {
    pub(crate) fn new(name: &str, tag: &str) -> Result<Self, String> {
        let (host, path) = match name.split_once('/') {
            Some((first, rest)) if first.contains(['.', ':']) || first == "localhost" => {
                (canonical_host(first), rest)
            }
            _ => (DOCKER_HUB.to_owned(), name),
        };
        let is_alphanumeric_or =
            |text: &str, extra: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c));
        let is_segment =
            |segment: &str| segment.starts_with(char::is_alphanumeric) && is_alphanumeric_or(segment, "._-");
        if !is_alphanumeric_or(&host, ".-:[]") || !path.split('/').all(is_segment) {
            return Err(format!("{name:?} is not an image name; write it without a scheme, tag or digest"));
        }
        if !(1..=128).contains(&tag.len()) || tag.starts_with(['.', '-']) || !is_alphanumeric_or(tag, "._-") {
            return Err(format!("{tag:?} is not a valid tag"));
        }
        let repository = if host == DOCKER_HUB && !path.contains('/') {
            format!("library/{path}")
        } else {
            path.to_owned()
        };
        Ok(Self { host, repository, tag: tag.to_owned() })
    }

    pub(crate) fn is_on_loopback(&self) -> bool {
        let host = self
            .host
            .rsplit_once(':')
            .filter(|(_, port)| !port.ends_with(']'))
            .map_or(&*self.host, |(host, _)| host);
        host == "localhost"
            || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
    }
}

pub(crate) fn canonical_host(host: &str) -> String {
    match host.to_ascii_lowercase().as_str() {
        "docker.io" | "index.docker.io" => DOCKER_HUB.to_owned(),
        other => other.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use fairlead_strategies::{edited_text, fuzz_parser};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn names_resolve_as_docker_resolves_them() {
        let resolve =
            |name| Image::new(name, "1").map(|image| format!("{} {}", image.host, image.repository)).unwrap();
        assert_eq!(resolve("nginx"), "registry-1.docker.io library/nginx");
        assert_eq!(resolve("docker.io/team/app"), "registry-1.docker.io team/app");
        assert_eq!(resolve("registry.example:5000/a/b/c"), "registry.example:5000 a/b/c");
        assert_eq!(resolve("localhost/app"), "localhost app");
    }

    #[test]
    fn text_that_would_change_the_url_is_refused() {
        for name in
            ["", "https://registry.example/a", "a.example/../b", "me@a.example/b", "a.example/b:1", "a?b"]
        {
            assert!(Image::new(name, "1").is_err(), "{name}");
        }
        for tag in ["", "..", "1/2", "1?x", "1#"] {
            assert!(Image::new("app", tag).is_err(), "{tag}");
        }
    }

    #[test]
    fn only_loopback_counts_as_local() {
        let local = |host| Image::new(&format!("{host}/app"), "1").unwrap().is_on_loopback();
        assert_eq!(["localhost:5000", "127.0.0.1", "[::1]:5000", "[::1]"].map(local), [true; 4]);
        assert_eq!(["localhost.example", "127.0.0.1.example:5000"].map(local), [false; 2]);
    }

    #[test]
    fn no_name_or_tag_that_is_accepted_leads_out_of_its_repository() {
        let inputs = edited_text(&["registry.example:5000/team/web 1.2.3", "[::1]:80/a b", "web latest"]);
        fuzz_parser(inputs, |text| {
            let Some(Ok(image)) = text.split_once(' ').map(|(name, tag)| Image::new(name, tag)) else {
                return false;
            };
            let path = format!("/v2/{}/manifests/{}", image.repository, image.tag);
            assert!(
                reqwest::Url::parse(&format!("https://{}{path}", image.host))
                    .ok()
                    .is_none_or(|url| url.path() == path)
            );
            true
        });
    }

    proptest! {
        #![proptest_config(fairlead_strategies::seeded())]

        #[test]
        fn a_reference_is_split_into_its_parts_unless_it_has_a_delimiter_of_urls(
            host in r"[a-z]{1,8}\.example(:[1-9][0-9]{1,3})?",
            repository in "[a-z0-9][a-z0-9._-]{0,6}(/[a-z0-9][a-z0-9._-]{0,6}){0,2}",
            tag in "[A-Za-z0-9_][A-Za-z0-9._-]{0,12}",
            delimiter in "[ ?#@:%]",
        ) {
            let name = format!("{host}/{repository}");
            let with_delimiter = |text: &str| format!("{text}{delimiter}a");
            prop_assert!(Image::new(&with_delimiter(&name), &tag).is_err());
            prop_assert!(Image::new(&name, &with_delimiter(&tag)).is_err());
            let image = Image::new(&name, &tag).unwrap();
            prop_assert_eq!((image.host, image.repository, image.tag), (host, repository, tag));
        }
    }
}
