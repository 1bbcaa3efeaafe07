use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use k8s_openapi::api::core::v1::{ObjectReference, Secret};
use kube::{
    Resource,
    core::{Expression, Selector},
};

use super::{Candidate, Provider};
use crate::{Context, Failure, Right, View};

/// Provides one member for each Secret that holds a kubeconfig. The provider needs the rights to list and watch
/// Secrets.
///
/// By default the provider reads the key `kubeconfig` of Secrets that are labelled
/// `sigs.k8s.io/multicluster-runtime-kubeconfig=true`. A member has its Secret's name if exactly one namespace is
/// watched, and else `NAMESPACE/NAME`. The member stays until the Secret is gone or no longer selected.
#[derive(Clone, Debug)]
#[must_use]
pub struct KubeconfigSecrets {
    namespaces: BTreeSet<String>,
    labels: Selector,
    type_: Option<String>,
    key: String,
    trusted: bool,
}

impl KubeconfigSecrets {
    /// Looks in one namespace.
    pub fn in_namespace(namespace: &str) -> Self {
        Self::in_namespaces([namespace])
    }

    /// Looks in these namespaces, or in all if there are none.
    pub fn in_namespaces(namespaces: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            namespaces: namespaces.into_iter().map(Into::into).collect(),
            labels: Expression::Equal("sigs.k8s.io/multicluster-runtime-kubeconfig".into(), "true".into())
                .into(),
            type_: None,
            key: "kubeconfig".into(),
            trusted: false,
        }
    }

    /// Selects by these labels in place of the default one. `Selector::default()` selects by none.
    pub fn with_labels(mut self, selector: impl Into<Selector>) -> Self {
        self.labels = selector.into();
        self
    }

    /// Selects only Secrets of this type.
    pub fn of_type(mut self, type_: &str) -> Self {
        self.type_ = Some(type_.to_owned());
        self
    }

    /// Takes the kubeconfig from this key.
    pub fn key(mut self, key: &str) -> Self {
        self.key = key.to_owned();
        self
    }

    /// Lets the kubeconfigs run programs and read files. Whoever can write such a Secret can then do so as
    /// this process.
    pub fn trusted(mut self, trusted: bool) -> Self {
        self.trusted = trusted;
        self
    }

    fn views(&self) -> Vec<View<Arc<KubeconfigSecret>>> {
        let mut all = View::<Secret>::all().with_labels(self.labels.clone()).project(KubeconfigSecret::new);
        if let Some(type_) = &self.type_ {
            all = all.with_fields(&format!("type={type_}"));
        }
        let each = self.namespaces.iter().map(|namespace| all.clone().in_namespace(namespace));
        if self.namespaces.is_empty() { vec![all] } else { each.collect() }
    }

    fn candidate(&self, secret: &KubeconfigSecret) -> Candidate {
        let ObjectReference { namespace, name, .. } = secret.reference.clone();
        let name = name.unwrap_or_default();
        let full = format!("{}/{name}", namespace.unwrap_or_default());
        let name = if self.namespaces.len() == 1 { &name } else { &full };
        let candidate = match secret.data.get(&self.key) {
            Some(kubeconfig) => Candidate::new(name, kubeconfig.clone()).trusted(self.trusted),
            None => Candidate::broken(
                name,
                format!("the Secret {full} needs a kubeconfig under the key {:?}", self.key),
            ),
        };
        candidate.events_on(secret.reference.clone())
    }
}

/// Only the fields of a Secret that matter, so that an edit of its labels triggers no reconcile.
#[derive(PartialEq)]
struct KubeconfigSecret {
    reference: ObjectReference,
    data: BTreeMap<String, Arc<[u8]>>,
}

impl KubeconfigSecret {
    fn new(secret: Secret) -> Arc<Self> {
        let reference = ObjectReference { resource_version: None, ..secret.object_ref(&()) };
        let data = secret.data.into_iter().flatten().map(|(key, value)| (key, value.0.into())).collect();
        Arc::new(Self { reference, data })
    }
}

impl Provider for KubeconfigSecrets {
    fn rights(&self) -> Vec<Right> {
        self.views().iter().map(Right::to_watch).collect()
    }

    async fn list(&mut self, found: &mut Vec<Candidate>, context: &Context<()>) -> Result<(), Failure> {
        let mut outcome = Ok(());
        for view in self.views() {
            match context.follow_all(&view).await.map(|secrets| secrets.list(None)) {
                Ok(secrets) => {
                    found.extend(secrets.items.iter().map(|secret| self.candidate(secret)));
                    if let Some(secret) = secrets.undecodable.into_iter().next_back() {
                        outcome = Err(secret.into());
                    }
                }
                // The other namespaces may still be readable.
                Err(error) => outcome = Err(error.into()),
            }
        }
        outcome
    }
}
