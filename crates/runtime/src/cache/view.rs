use std::{
    any::TypeId,
    collections::BTreeMap,
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use kube::{
    Resource,
    core::{ApiResource, DynamicObject, ObjectMeta, Request, Selector, SelectorExt},
};
use serde::de::DeserializeOwned;

use super::raw;

/// What a [`View`] can hold. Every type with these bounds qualifies.
pub trait Cached: Clone + Send + Sync + 'static {}

impl<V: Clone + Send + Sync + 'static> Cached for V {}

/// Selects which objects to watch, and what to keep of each. A view is not tied to a cluster, and is cheap to clone.
///
/// Views of the same objects share one watch per cluster, whatever they keep. Metadata-only views share a separate
/// watch.
///
/// ```
/// # use fairlead_runtime::View;
/// # use k8s_openapi::api::core::v1::{Pod, Secret};
/// # use kube::core::PartialObjectMeta;
/// // Whole objects, held as compact JSON and decoded on each read.
/// let pods = View::<Pod>::all().in_namespace("shop");
/// // One value per object.
/// let nodes = View::<Pod>::all().project(|pod| pod.spec.and_then(|spec| spec.node_name));
/// // Metadata only: the server never sends the rest.
/// let secrets = View::<PartialObjectMeta<Secret>>::all();
/// ```
#[derive(Clone)]
pub struct View<V> {
    pub(super) scope: Arc<Scope>,
    /// The type decoded and the projections applied. Views that agree on these share a store.
    pub(super) form: Arc<[TypeId]>,
    decode: Decode<V>,
    /// Compares two projected values. It is set only for a projection, which is cached in place of the JSON.
    pub(super) projection_eq: Option<fn(&V, &V) -> bool>,
}

type Decode<V> = Arc<dyn Fn(&[u8]) -> Result<V, String> + Send + Sync>;

/// What one watch asks the server for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Scope {
    pub(crate) resource: ApiResource,
    pub(crate) namespace: Option<String>,
    pub(super) labels: Labels,
    pub(super) fields: Option<String>,
    pub(crate) metadata_only: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Labels(pub(super) Selector);

impl std::hash::Hash for Labels {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.to_string().hash(state);
    }
}

impl Scope {
    /// Whether an object is in the namespace and matches the labels. Only the server can evaluate a field selector.
    pub(crate) fn admits(&self, metadata: &ObjectMeta) -> bool {
        (self.namespace.is_none() || self.namespace == metadata.namespace)
            && self.labels.0.matches(metadata.labels.as_ref().unwrap_or(&BTreeMap::new()))
    }

    /// Whether an edit can move an object out of this scope.
    pub(crate) fn has_selectors(&self) -> bool {
        self.fields.is_some() || !self.labels.0.selects_all()
    }

    pub(crate) fn request(&self, namespace: Option<&str>) -> Request {
        Request::new(DynamicObject::url_path(&self.resource, namespace))
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.resource.kind, self.resource.api_version)
    }
}

impl<V: Cached + DeserializeOwned> View<V> {
    /// Every object of this kind, in all namespaces.
    pub fn all() -> Self
    where
        V: Resource<DynamicType = ()>,
    {
        Self::of(ApiResource::erase::<V>(&())).edit_scope(|scope| scope.metadata_only = V::metadata_api())
    }

    /// Every object of a kind that is known only at run time, read as `V`.
    pub fn of(resource: ApiResource) -> Self {
        let scope = Scope {
            resource,
            namespace: None,
            labels: Labels::default(),
            fields: None,
            metadata_only: false,
        };
        Self {
            scope: Arc::new(scope),
            form: Arc::new([TypeId::of::<V>()]),
            decode: Arc::new(raw::decode),
            projection_eq: None,
        }
    }
}

impl<V: Cached> View<V> {
    /// Only the objects in one namespace.
    #[must_use]
    pub fn in_namespace(self, namespace: &str) -> Self {
        self.edit_scope(|scope| scope.namespace = Some(namespace.to_owned()))
    }

    /// Only the objects whose labels match. The server does the filtering.
    #[must_use]
    pub fn with_labels(self, selector: impl Into<Selector>) -> Self {
        self.edit_scope(|scope| _ = scope.labels.0.extend(selector.into()))
    }

    /// Only the objects that match a field selector, such as `spec.nodeName=a`.
    ///
    /// Only the server can evaluate a field selector, so reads do not wait for a write that brings an object into the
    /// view.
    #[must_use]
    pub fn with_fields(self, selector: &str) -> Self {
        self.edit_scope(|scope| {
            scope.fields = Some(
                scope
                    .fields
                    .take()
                    .map_or_else(|| selector.to_owned(), |earlier| format!("{earlier},{selector}")),
            );
        })
    }

    /// Only the objects of this name. This is a [field selector](Self::with_fields).
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        self.with_fields(&name_selector(name))
    }

    /// Asks the server for only each object's metadata, so `V` must deserialize from that. For a kind that is known
    /// at compile time, `View::<PartialObjectMeta<K>>::all()` does the same.
    #[must_use]
    pub fn metadata_only(self) -> Self {
        self.edit_scope(|scope| scope.metadata_only = true)
    }

    /// Keeps only what `project` makes of each object. An edit that leaves that value unchanged wakes no controller.
    ///
    /// `project` runs once per change, on the watch's task, so it must be quick. Views built from the same function
    /// share a store, so a closure must capture nothing. The compiler checks that.
    pub fn project<P, F>(self, project: F) -> View<P>
    where
        P: Cached + PartialEq,
        F: Fn(V) -> P + Send + Sync + 'static,
    {
        const {
            assert!(size_of::<F>() == 0, "a projection must be a function or a closure that captures nothing")
        };
        let decode = self.decode;
        View {
            scope: self.scope,
            form: self.form.iter().copied().chain([TypeId::of::<F>()]).collect(),
            decode: Arc::new(move |json| decode(json).map(&project)),
            projection_eq: Some(P::eq),
        }
    }

    /// The field selector that [`with_fields`](Self::with_fields) and [`named`](Self::named) have built.
    pub fn field_selector(&self) -> Option<&str> {
        self.scope.fields.as_deref()
    }

    /// The same objects, read as another type.
    pub(super) fn read_as<T: Cached + DeserializeOwned>(&self) -> View<T> {
        View { scope: self.scope.clone(), ..View::of(self.scope.resource.clone()) }
    }

    fn edit_scope(mut self, edit: impl FnOnce(&mut Scope)) -> Self {
        edit(Arc::make_mut(&mut self.scope));
        self
    }

    pub(crate) fn scope(&self) -> &Scope {
        &self.scope
    }

    pub(crate) fn decode(&self, json: &[u8]) -> Result<V, String> {
        catch_unwind(AssertUnwindSafe(|| (self.decode)(json)))
            .unwrap_or_else(|_| Err("its projection panicked".to_owned()))
    }
}

pub(crate) fn name_selector(name: &str) -> String {
    format!("metadata.name={}", name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\="))
}

impl<V> fmt::Debug for View<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("View").field(&self.scope).finish()
    }
}

/// Indexes objects by values of your choosing, for [`Reader::lookup`](crate::Reader::lookup).
///
/// An index needs no registration: a store builds it at the first lookup and keeps it current from then on.
///
/// ```
/// # use fairlead_runtime::Index;
/// # use k8s_openapi::api::core::v1::Pod;
/// static BY_NODE: Index<Pod> = Index::new(|pod| pod.spec.iter().filter_map(|s| s.node_name.clone()).collect());
/// ```
#[derive(Debug)]
pub struct Index<V>(fn(&V) -> Vec<String>);

impl<V> Index<V> {
    /// `values` returns the index values of an object.
    pub const fn new(values: fn(&V) -> Vec<String>) -> Self {
        Self(values)
    }

    pub(super) fn values(&self, object: &V) -> Result<Vec<String>, String> {
        catch_unwind(AssertUnwindSafe(|| self.0(object))).map_err(|_| "an index function panicked".to_owned())
    }
}
