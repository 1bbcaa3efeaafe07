//! Runs the listeners for connectors, stores the hub's key, and publishes what `cluster add --dial-out` needs.

use std::{sync::Arc, time::Duration};

use fairlead_runtime::{Context, Controller, Failure, Next, View};
use fairlead_tunnel::{
    Fingerprint, Key,
    hub::{Scheme, serve},
};
use k8s_openapi::{
    ByteString,
    api::core::v1::{ConfigMap, Secret},
};
use kube::{
    Api,
    api::{Patch, PatchParams, PostParams},
    core::ObjectMeta,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::net::TcpListener;

use crate::{COMPONENT, Role};

/// The entry of the Secret that holds the hub's key.
const KEY: &str = "key.pem";
const LEADER_RECHECK: Duration = Duration::from_secs(2);

/// How the operator accepts members that dial out.
#[derive(Clone, Debug)]
pub struct Listen {
    /// The sockets that the operator listens on.
    pub listeners: Vec<(Arc<TcpListener>, Scheme)>,
    /// The address at which the members reach those sockets.
    pub url: String,
    /// The image that connectors run.
    pub image: Option<String>,
}

/// What a connector must know of its hub. None of it is secret.
#[derive(Debug, Serialize, Deserialize)]
pub struct Published {
    /// The address that the connector dials.
    pub url: String,
    /// The fingerprint of the hub's certificate.
    pub fingerprint: Fingerprint,
    /// The image that the connector runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
}

impl Published {
    /// The name of the ConfigMap that holds these values, and of the Secret with the hub's key. Both are in the
    /// operator's namespace.
    pub const NAME: &str = "fairlead-connectors";
}

/// The listeners answer at once, but admit connectors only after the returned controller has run. A standby never runs
/// it.
pub(crate) fn start(listen: &Listen, role: &Arc<Role>) -> Controller {
    for (listener, scheme) in listen.listeners.clone() {
        if let Ok(address) = listener.local_addr() {
            tracing::info!(%address, tls = scheme == Scheme::Https, "serving connectors");
        }
        let role = role.clone();
        tokio::spawn(async move {
            let Err(error) = serve(&listener, scheme, role).await;
            tracing::error!(%error, "connectors cannot be served");
        });
    }
    let builder = Controller::of_keys("fleet-connectors").on_every_replica();
    builder.handle().enqueue(());
    let role = role.clone();
    let listen = listen.clone();
    builder.reconcile(move |(), context| reconcile(role.clone(), listen.clone(), context))
}

async fn reconcile(role: Arc<Role>, listen: Listen, context: Context<()>) -> Result<Next, Failure> {
    let namespace = &role.settings.namespace;
    let key = key(&role, &context).await?;
    let published = json!(Published { url: listen.url, fingerprint: key.fingerprint(), image: listen.image });
    *role.connectors.key.lock() = Some(key);
    // Only the leader publishes. Otherwise two replicas would keep overwriting each other's image during an upgrade.
    if !role.fleet.replicas().works_in("") {
        return Ok(Next::after(LEADER_RECHECK));
    }

    let view = View::<ConfigMap>::all().in_namespace(namespace).named(Published::NAME);
    let stored = context.follow(&view, Some(namespace), Published::NAME).await?;
    if json!(stored.and_then(|stored| stored.data)) != published {
        let map = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": Published::NAME }, "data": published });
        let maps = Api::<ConfigMap>::namespaced(context.cluster().client(), namespace);
        maps.patch(Published::NAME, &PatchParams::apply(COMPONENT).force(), &Patch::Apply(map)).await?;
    }
    Ok(Next::on_change())
}

/// A Secret that is deleted while the operator runs is stored again, since every connector expects that key.
async fn key(role: &Role, context: &Context<()>) -> Result<Key, Failure> {
    let namespace = &role.settings.namespace;
    let view = View::<Secret>::all().in_namespace(namespace).named(Published::NAME);
    if let Some(secret) = context.follow(&view, Some(namespace), Published::NAME).await? {
        let pem = secret.data.and_then(|mut data| data.remove(KEY)).unwrap_or_default();
        return Key::try_from(String::from_utf8_lossy(&pem.0).into_owned()).map_err(|error| {
            let secret = format!("{namespace}/{}", Published::NAME);
            format!("{KEY} of the Secret {secret} cannot be used, since {error}; restore it from a backup")
                .into()
        });
    }
    let known = role.connectors.key.lock().clone();
    let key = known.map_or_else(Key::generate, Ok)?;
    let secret = Secret {
        metadata: ObjectMeta { name: Some(Published::NAME.into()), ..ObjectMeta::default() },
        data: Some([(KEY.into(), ByteString(String::from(key.clone()).into_bytes()))].into()),
        ..Secret::default()
    };
    let params = PostParams { field_manager: Some(COMPONENT.into()), dry_run: false };
    Api::namespaced(context.cluster().client(), namespace).create(&params, &secret).await?;
    tracing::info!(fingerprint = %key.fingerprint(), "stored the key by which connectors know this hub");
    Ok(key)
}
