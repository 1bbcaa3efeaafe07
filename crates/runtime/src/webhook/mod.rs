//! Admission and conversion webhooks, which a [`Manager`](crate::Manager::webhooks) serves on every replica.
//!
//! ```no_run
//! use fairlead_runtime::{Cluster, Manager, webhook::{Address, Admission, Denial, Serving, Webhook, Webhooks}};
//! use k8s_openapi::api::apps::v1::Deployment;
//!
//! async fn needs_team(deployment: Deployment, _: Admission<Deployment>) -> Result<(), Denial> {
//!     let has_team = deployment.metadata.labels.is_some_and(|labels| labels.contains_key("team"));
//!     if has_team { Ok(()) } else { Err(Denial::new("add the label team")) }
//! }
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let listener = std::net::TcpListener::bind("0.0.0.0:9443")?;
//! let address = Address::service("policies", "webhooks", 443);
//! let webhooks = Webhooks::new("policies", listener, address, Serving::issued("policies", "webhook-tls"))
//!     .admit(Webhook::validating("team.example.com", needs_team));
//! Manager::new(Cluster::infer().await?).webhooks(webhooks).run().await?;
//! # Ok(()) }
//! ```
//!
//! # Guarantees
//!
//! - A replica is ready only once it has a certificate. An [issued](Serving::issued) certificate is in each `caBundle`
//!   by then.
//! - A rotation refuses no request: a certificate is in each `caBundle` for a whole period before it is served.
//! - At shutdown a replica first turns unready, and goes on answering until its controllers have stopped and the
//!   [drain delay](Webhooks::drain_delay) has passed.
//! - A mutation changes only the fields that the function changed, even if the object has fields that its type lacks.
//!
//! # Caveats
//!
//! Callers are not authenticated. Anyone who reaches the port can have the functions run, so the functions should have
//! no side effects, and a NetworkPolicy should admit only the API server.

mod address;
mod admission;
mod certificates;
mod conversion;
mod injection;
mod mutation;
mod server;

use std::{collections::HashSet, convert::Infallible, net::TcpListener, path::PathBuf, time::Duration};

use axum::Router;
/// The body of the requests and replies of a [mounted](Webhooks::mount) service.
pub use axum::body::Body;
/// What a request does to its object.
pub use kube::core::admission::Operation;
use serde_json::{Value, json};

pub(crate) use self::server::Server;
pub use self::{
    address::Address,
    admission::{Admission, Denial, FailurePolicy, Webhook},
    conversion::Conversion,
};
use self::{admission::WebhookType, conversion::AnyConversion};
use crate::{
    Cached, Clusters, View,
    rights::{Needs, Right, Verb},
};

/// The first segments of the webhooks' own paths.
const OWN_PATHS: [&str; 3] = ["/validate", "/mutate", "/convert"];
const DAY: Duration = Duration::from_secs(24 * 3600);

/// Where the webhooks' certificate comes from.
#[derive(Clone, Debug)]
pub struct Serving(Source);

#[derive(Clone, Debug)]
enum Source {
    Files { certificate: PathBuf, key: PathBuf },
    Issued { namespace: String, secret: String, period: Duration },
}

impl Serving {
    /// PEM files, such as a mounted Secret of cert-manager. They are read for each connection, so a rotation needs no
    /// restart. Whoever issues them also sets `caBundle`.
    pub fn files(certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self(Source::Files { certificate: certificate.into(), key: key.into() })
    }

    /// The replicas issue their own certificate, share it through this Secret, replace it every 30 days, and keep the
    /// `caBundle` of each of the [manifests](crate::Manager::manifests) up to date.
    pub fn issued(namespace: &str, secret: &str) -> Self {
        Self::issued_every(namespace, secret, 30 * DAY)
    }

    /// As [`issued`](Self::issued), with another period. The period is clamped to between a second and a year.
    pub fn issued_every(namespace: &str, secret: &str, period: Duration) -> Self {
        let period = period.clamp(Duration::from_secs(1), 365 * DAY);
        Self(Source::Issued { namespace: namespace.to_owned(), secret: secret.to_owned(), period })
    }
}

/// A program's webhooks, with the HTTPS server that they share.
#[must_use = "webhooks do nothing until a manager serves them"]
pub struct Webhooks {
    name: String,
    listener: TcpListener,
    address: Address,
    source: Source,
    admissions: Vec<Webhook>,
    conversions: Vec<AnyConversion>,
    mounted: Router,
    mounted_paths: HashSet<String>,
    drain_delay: Duration,
    needs: Needs,
    config_error: Option<String>,
}

impl Webhooks {
    /// `name` is the name of the ValidatingWebhookConfiguration and of the MutatingWebhookConfiguration. The API server
    /// reaches `listener` at `address`.
    pub fn new(name: &str, listener: TcpListener, address: Address, serving: Serving) -> Self {
        Self {
            name: name.to_owned(),
            listener,
            config_error: address.config_error(),
            address,
            source: serving.0,
            admissions: Vec::new(),
            conversions: Vec::new(),
            mounted: Router::new(),
            mounted_paths: HashSet::new(),
            drain_delay: Duration::from_secs(5),
            needs: Needs::default(),
        }
    }

    /// Adds a validating or a mutating webhook.
    pub fn admit(mut self, webhook: Webhook) -> Self {
        if let Some(config_error) = webhook.config_error() {
            self.set_config_error(config_error);
        } else if self.admissions.iter().any(|other| other.path() == webhook.path()) {
            self.set_config_error(format!("two webhooks are named {}; rename one", webhook.name));
        }
        self.admissions.push(webhook);
        self
    }

    /// Adds the conversion between the versions of one kind.
    pub fn convert<K>(mut self, conversion: Conversion<K>) -> Self {
        let conversion = conversion.erased;
        if let Some(config_error) = conversion.config_error() {
            self.set_config_error(config_error);
        } else if self.conversions.iter().any(|other| other.path() == conversion.path()) {
            self.set_config_error(format!(
                "{} has two conversions; give one all its versions",
                conversion.name
            ));
        }
        self.conversions.push(conversion);
        self
    }

    /// Serves any tower service, such as an axum router, under a path like `/authorize`. The service gets the rest of
    /// the path.
    pub fn mount<S>(mut self, path: &str, service: S) -> Self
    where
        S: tower::Service<http::Request<Body>, Error = Infallible> + Clone + Send + Sync + 'static,
        S::Response: axum::response::IntoResponse,
        S::Future: Send + 'static,
    {
        let is_plain = |segment: &str| {
            !segment.is_empty() && segment.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let is_own = |own: &&str| path == *own || path.starts_with(&format!("{own}/"));
        if !path.strip_prefix('/').is_some_and(|rest| rest.split('/').all(is_plain)) {
            self.set_config_error(format!("{path:?} cannot be mounted; use a plain path such as /authorize"));
        } else if OWN_PATHS.iter().any(is_own) || !self.mounted_paths.insert(path.to_owned()) {
            self.set_config_error(format!("the path {path} is taken; mount the service elsewhere"));
        } else {
            self.mounted = self.mounted.nest_service(path, service);
        }
        self
    }

    /// Keeps a view cached on every replica, for the functions to read through [`Admission::cluster`].
    pub fn reads<V: Cached>(mut self, view: View<V>) -> Self {
        self.needs.watch(Some(Clusters::Local), &view);
        self
    }

    /// Declares a right that the functions need.
    pub fn needs(mut self, right: Right) -> Self {
        self.needs.add(right);
        self
    }

    /// How long a replica goes on answering after it has turned unready, so that its Service can drop it. The default
    /// is 5 s.
    pub fn drain_delay(mut self, delay: Duration) -> Self {
        self.drain_delay = delay;
        self
    }

    /// The two configurations, and the definition of each kind that has a conversion. They have no `caBundle`.
    pub(crate) fn manifests(&self) -> Vec<Value> {
        let configuration = |webhook_type: WebhookType| {
            let webhooks = self.admissions.iter().filter(|webhook| webhook.webhook_type == webhook_type);
            let webhooks = Vec::from_iter(webhooks.map(|webhook| webhook.manifest(&self.address)));
            let resource = webhook_type.configuration();
            (!webhooks.is_empty()).then(|| {
                json!({
                    "apiVersion": resource.api_version,
                    "kind": resource.kind,
                    "metadata": { "name": self.name },
                    "webhooks": webhooks,
                })
            })
        };
        let definitions = self.conversions.iter().filter_map(|conversion| conversion.manifest(&self.address));
        definitions.chain(WebhookType::ALL.into_iter().filter_map(configuration)).collect()
    }

    pub(crate) fn all_needs(&self) -> Needs {
        let mut needs = self.needs.clone();
        if let Source::Issued { namespace, secret, .. } = &self.source {
            let secrets = injection::secrets(namespace);
            needs.add(Right::to([Verb::Create], &secrets));
            needs.add(Right::to([Verb::List, Verb::Watch, Verb::Update], &secrets).named(secret));
            for target in injection::targets(self) {
                needs.add(
                    Right::to([Verb::List, Verb::Watch, Verb::Patch], &target.view()).named(&target.name),
                );
            }
        }
        needs
    }

    pub(crate) fn has_conversions(&self) -> bool {
        !self.conversions.is_empty()
    }

    fn set_config_error(&mut self, config_error: String) {
        self.config_error.get_or_insert(config_error);
    }
}
