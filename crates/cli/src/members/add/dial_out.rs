//! `fairlead cluster add --dial-out`.

use std::time::Duration;

use anyhow::{Context, bail};
use fairlead_api::text::format_duration;
use fairlead_fleet::Published;
use fairlead_runtime::Cluster;
use fairlead_tunnel::{
    Fingerprint, JoinToken, Registration,
    connector::{JOIN_TOKEN, cluster_uid, parse_url},
};
use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::ConfigMap};
use kube::{Api, core::DynamicObject};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Options, retire_long_lived_token};
use crate::{
    advice::explain_error,
    members::{
        accounts,
        hub_objects::{self, HubObjects},
    },
    output,
    time_flags::duration,
};

const JOIN_WITHIN: Duration = Duration::from_secs(3600);
/// A key of the connector's Secret. A proxy's address is kept there because it may hold a password.
const PROXY: &str = "proxy";
/// A key of the registration's Secret. Overrides are kept there so that permission to patch the member is not enough to
/// choose the image.
const OVERRIDES: &str = "overrides";

#[derive(clap::Args)]
#[command(next_help_heading = "A member that dials out")]
#[group(id = "connector")]
pub struct ConnectorFlags {
    /// Have a connector in the member dial the hub. With --from-context or --from-kubeconfig its manifests are applied;
    /// otherwise they are printed
    #[arg(long)]
    pub(super) dial_out: bool,
    /// How long the connector's join token lasts [default: 1h]
    #[arg(long, value_name = "DURATION", requires = "dial_out", value_parser = duration)]
    join_within: Option<Duration>,
    /// The hub's address as this member reaches it [default: as before, or the operator's --connect-url]
    #[arg(long, value_name = "URL", requires = "dial_out")]
    hub_url: Option<String>,
    /// The http:// proxy through which the member reaches the hub [default: as before]
    #[arg(long, value_name = "URL", requires = "dial_out")]
    https_proxy: Option<String>,
    /// The connector's image [default: as before, or the operator's --connect-image]
    #[arg(long, value_name = "IMAGE", requires = "dial_out")]
    image: Option<String>,
    /// Where the operator runs [default: fairlead]
    #[arg(long, value_name = "NAME", requires = "dial_out")]
    operator_namespace: Option<String>,
}

pub(super) async fn run(options: &Options) -> anyhow::Result<()> {
    let name = &options.name;
    let namespace = &options.hub.namespace;
    let hub = options.hub.access.open().await?;
    let on_hub = options.hub_objects(&hub).await?;
    let overrides = overrides(options, &on_hub).await?;
    let published = published(&options.connector, &overrides, &hub).await?;
    let mut registration = registration(options, &on_hub).await?;
    let member = match options.member_access() {
        Some(access) => Some(access.open().await.with_context(|| options.error_context())?),
        None => None,
    };
    if let Some(member) = &member {
        check_member(options, member, &published, &mut registration)
            .await
            .with_context(|| options.error_context())?;
    }

    let join_within = options.connector.join_within.unwrap_or(JOIN_WITHIN);
    let token = registration.issue_token(Timestamp::now().checked_add(join_within)?);
    let connector = connector(options, &published, &token)?;
    let mut rights = accounts::for_hub()?;
    for allowed in &options.allow {
        rights.extend(accounts::for_releases(allowed, options.create_namespace)?);
    }
    if let Some(member) = &member {
        accounts::create(member, &rights).await.with_context(|| options.error_context())?;
        accounts::apply(member, &connector).await.with_context(|| options.error_context())?;
    }
    let metadata =
        json!({ "name": Registration::secret_name(name), "labels": { Registration::LABEL: "true" } });
    let data = json!({
        Registration::KEY: ByteString(serde_json::to_vec(&registration)?),
        OVERRIDES: ByteString(serde_json::to_vec(&overrides)?),
    });
    on_hub.write_secret(json!({ "metadata": metadata, "data": data })).await?;
    on_hub.write(json!({ Registration::LABEL: "true" }), json!({})).await?;
    let earlier_address = hub_objects::stored_address(&on_hub.secrets(), name).await?;
    let earlier_token = on_hub.stored_token().await?;
    hub_objects::delete_kubeconfig(&on_hub.secrets(), name).await?;

    let mut text = format!("{name} is a member, in the namespace {namespace}. ");
    if options.replace && on_hub.existing.is_some() {
        text += "Its earlier connection is cut off. ";
    }
    let Some(member) = member else {
        let documents: Result<Vec<_>, _> =
            rights.iter().chain(&connector).map(serde_saphyr::to_string).collect();
        output::print(&documents?.join("---\n"))?;
        eprintln!(
            "{text}Apply this there within {}. Until then, keep the join token in it secret.",
            format_duration(join_within)
        );
        return Ok(());
    };
    text += &format!(
        "Its connector will dial {}, and `fairlead cluster list` shows when it has.\n",
        published.url
    );
    if let Some(address) = earlier_address {
        text += &retire_long_lived_token(options, &hub, &member, &address, earlier_token).await?;
    }
    if options.allow.is_empty() && on_hub.existing.is_none() {
        text += "Add --allow NAMESPACE to let that namespace's FleetRollouts release there.\n";
    }
    output::print(&text)
}

/// This member's overrides of the operator's settings.
#[derive(Default, Serialize, Deserialize)]
struct Overrides {
    url: Option<String>,
    image: Option<String>,
}

/// Merges the flags into the stored overrides. An absent flag keeps its stored value, and an empty one removes the
/// override.
async fn overrides(options: &Options, on_hub: &HubObjects<'_>) -> anyhow::Result<Overrides> {
    let secret =
        on_hub.secrets().get_opt(&Registration::secret_name(&options.name)).await.map_err(explain_error)?;
    let stored = secret.and_then(|secret| serde_json::from_slice(&secret.data?.get(OVERRIDES)?.0).ok());
    let Overrides { url, image } = stored.unwrap_or_default();
    let choose =
        |given: &Option<String>, earlier| given.clone().or(earlier).filter(|value| !value.is_empty());
    Ok(Overrides {
        url: choose(&options.connector.hub_url, url),
        image: choose(&options.connector.image, image),
    })
}

/// The settings that the operator has published, with the overrides applied.
async fn published(
    options: &ConnectorFlags,
    overrides: &Overrides,
    hub: &Cluster,
) -> anyhow::Result<Published> {
    let namespace = options.operator_namespace.as_deref().unwrap_or("fairlead");
    let stored = Api::<ConfigMap>::namespaced(hub.client(), namespace)
        .get_opt(Published::NAME)
        .await
        .map_err(explain_error)?;
    let published = stored.and_then(|stored| serde_json::from_value::<Published>(json!(stored.data)).ok());
    let mut published = published.with_context(|| {
        format!(
            "no operator in the namespace {namespace} accepts connectors. Set the chart's connectors.url and wait for the \
             operator to start, or name its namespace with --operator-namespace."
        )
    })?;
    published.url = overrides.url.clone().unwrap_or(published.url);
    published.image = overrides.image.clone().or(published.image);
    parse_url(&published.url).context("--hub-url")?;
    if published.image.is_none() {
        bail!("the operator names no image for connectors. Pass --image.");
    }
    if options.https_proxy.as_ref().is_some_and(|proxy| !proxy.starts_with("http://")) {
        bail!("--https-proxy must begin with http://");
    }
    Ok(published)
}

/// The member's existing registration, or a new one for a new or replaced member.
async fn registration(options: &Options, on_hub: &HubObjects<'_>) -> anyhow::Result<Registration> {
    let name = &options.name;
    let namespace = &options.hub.namespace;
    let dials_out = |member| fairlead_fleet::Access::for_member(member) == fairlead_fleet::Access::Connector;
    match on_hub.existing.as_ref().filter(|_| !options.replace) {
        Some(member) if dials_out(member) => {
            Ok(hub_objects::stored_registration(&on_hub.secrets(), name).await?.unwrap_or_default())
        }
        Some(_) => bail!(
            "{name} exists in the namespace {namespace}, and does not dial out. Choose another name, or pass --replace."
        ),
        None => Ok(Registration::default()),
    }
}

/// Ties the registration to this cluster, so that its token is of no use elsewhere.
async fn check_member(
    options: &Options,
    member: &Cluster,
    published: &Published,
    registration: &mut Registration,
) -> anyhow::Result<()> {
    let cluster = Fingerprint::of(cluster_uid(&member.client()).await?);
    if registration.cluster.replace(cluster).is_some_and(|known| known != cluster) {
        bail!("the hub knows another cluster by that name. Choose another name, or pass --replace.");
    }
    let deployed = accounts::connector_arguments(member).await?;
    let own = identity(options, published);
    let is_other = |flag: &&String| {
        (flag.starts_with("--member") || flag.starts_with("--hub-fingerprint")) && !own.contains(flag)
    };
    if let Some(other) = deployed.iter().flatten().find(is_other).filter(|_| !options.replace) {
        let other = output::printable(other);
        bail!(
            "it has a connector for another name or hub ({other}), which would be cut off. If that is meant, pass --replace."
        );
    }
    if !options.create_namespace {
        accounts::ensure_namespaces(member, &options.allow).await?;
    }
    Ok(())
}

/// The connector's flags that say which member of which hub it is.
fn identity(options: &Options, published: &Published) -> [String; 3] {
    [
        format!("--hub-fingerprint={}", published.fingerprint),
        format!("--member-namespace={}", options.hub.namespace),
        format!("--member={}", options.name),
    ]
}

fn connector(
    options: &Options,
    published: &Published,
    token: &JoinToken,
) -> anyhow::Result<Vec<DynamicObject>> {
    let mut objects = accounts::for_connector()?;
    let proxy = options.connector.https_proxy.as_ref();
    for object in &mut objects {
        if accounts::is_kind(object, "Secret") {
            object.data["data"] = json!({ JOIN_TOKEN: ByteString(token.0.clone().into_bytes()) });
            if let Some(proxy) = proxy {
                object.data["data"][PROXY] = json!(ByteString(proxy.clone().into_bytes()));
            }
        } else if accounts::is_kind(object, "Deployment") {
            let mut arguments = vec!["connect".to_owned(), format!("--hub-url={}", published.url)];
            arguments.extend(identity(options, published));
            let source = json!({ "secretKeyRef": { "name": "connector", "key": PROXY, "optional": true } });
            let template = &mut object.data["spec"]["template"];
            let container = &mut template["spec"]["containers"][0];
            container["image"] = json!(published.image);
            container["args"] = json!(arguments);
            container["env"] =
                json!(["HTTPS_PROXY", "HTTP_PROXY"].map(|name| json!({ "name": name, "valueFrom": source })));
            // A Pod reads its environment only at start, so a new proxy needs a new Pod.
            if proxy.is_some() {
                template["metadata"]["annotations"] =
                    json!({ "fairlead.dev/proxy-set-at": format!("{:.0}", Timestamp::now()) });
            }
        }
    }
    Ok(objects)
}
