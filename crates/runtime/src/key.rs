use std::{fmt, sync::Arc};

/// An object's namespace and name in one allocation, ordered so that a namespace is one range.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Name(Arc<str>);

impl Name {
    pub(crate) fn new(namespace: Option<&str>, name: &str) -> Self {
        Self([namespace.unwrap_or_default(), "/", name].concat().into())
    }

    pub(crate) fn namespace(&self) -> Option<&str> {
        self.0.split_once('/').map(|(namespace, _)| namespace).filter(|namespace| !namespace.is_empty())
    }

    pub(crate) fn name(&self) -> &str {
        self.0.split_once('/').map_or("", |(_, name)| name)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.strip_prefix('/').unwrap_or(&self.0))
    }
}

/// Identifies one object of a known kind in one cluster.
///
/// A key prints as `namespace/name` in the local cluster and as `cluster://CLUSTER/namespace/name` in any other.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub(crate) cluster: Arc<str>,
    pub(crate) name: Name,
}

impl Key {
    /// `cluster` is empty for the local cluster, and `namespace` is `None` for a cluster-scoped kind.
    pub fn new(cluster: &str, namespace: Option<&str>, name: &str) -> Self {
        Self { cluster: cluster.into(), name: Name::new(namespace, name) }
    }

    /// The cluster's name, which is empty for the local cluster.
    pub fn cluster(&self) -> &str {
        &self.cluster
    }

    /// The namespace, or `None` for a cluster-scoped object.
    pub fn namespace(&self) -> Option<&str> {
        self.name.namespace()
    }

    /// The object's name.
    pub fn name(&self) -> &str {
        self.name.name()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.cluster.is_empty() {
            write!(f, "cluster://{}/", self.cluster)?;
        }
        self.name.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_names_its_cluster_unless_it_is_local() {
        let key = |cluster: &str, namespace| Key::new(cluster, namespace, "web");
        assert_eq!(key("", Some("shop")).to_string(), "shop/web");
        assert_eq!(key("", None).to_string(), "web");
        assert_eq!(key("edge", Some("shop")).to_string(), "cluster://edge/shop/web");
        assert_eq!(key("edge", None).namespace(), None);
    }
}
