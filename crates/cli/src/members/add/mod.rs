//! `fairlead cluster add`, for a member that the hub dials or one that dials out.

mod dial_out;

use std::time::Duration;

use anyhow::{Context, bail};
use fairlead_api::sveltos::default_kubeconfig_name;
use fairlead_fleet::{RENEWED_TOKEN, SHORTEST_TOKEN, request_token};
use fairlead_runtime::{Cluster, Timeouts, kubeconfig, net, provider::CREDENTIAL_PLUGIN};
use k8s_openapi::ByteString;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{
    Hub, accounts,
    credentials::{self, Credentials},
    hub_objects::{self, HubObjects, SERVER},
};
use crate::{
    advice::{explain, explain_error},
    connection::KubeconfigFlags,
    output,
    time_flags::duration,
};

/// The default life of a token. A member can be unreachable for nearly this long before its token expires.
const TOKEN_DURATION: Duration = Duration::from_secs(7 * 24 * 3600);
const RENEWAL_INTERVAL: &str = "12h";

#[derive(clap::Args)]
pub struct Options {
    /// The member's name. Adding a member again renews its credentials
    name: String,
    /// The member's kubeconfig [default: the hub's]
    #[arg(long, value_name = "FILE", required_unless_present_any = ["from_context", "dial_out"])]
    from_kubeconfig: Option<String>,
    /// The member's context [default: the current one of --from-kubeconfig]
    #[arg(long, value_name = "NAME")]
    from_context: Option<String>,
    /// Create the account fairlead/hub in the member, and store its token, which the operator renews
    #[arg(long, conflicts_with = "dial_out")]
    service_account: bool,
    /// How long each token lasts, and so how long the member may be out of reach [default: 7d]
    #[arg(long, value_name = "DURATION", requires = "service_account", value_parser = token_duration)]
    token_duration: Option<Duration>,
    /// Store no credentials, and have the operator run this one of its credential plugins
    #[arg(long, value_name = "NAME", conflicts_with_all = ["service_account", "dial_out"])]
    credential_plugin: Option<String>,
    /// Let the FleetRollouts of this namespace release to the member; repeat it for more
    #[arg(long, value_name = "NAMESPACE")]
    allow: Vec<String>,
    /// Create a namespace that --allow names and the member does not have
    #[arg(long, requires = "allow")]
    create_namespace: bool,
    /// A label for selectors; repeat it for more
    #[arg(short, long, value_name = "KEY=VALUE", value_parser = label)]
    label: Vec<(String, String)>,
    /// The member's address as the hub reaches it, if that differs from yours
    #[arg(long, value_name = "URL", conflicts_with = "dial_out")]
    server: Option<String>,
    /// Replace an existing member of this name that has another cluster or address
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    connector: dial_out::ConnectorFlags,
    #[command(flatten)]
    hub: Hub,
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("write KEY=VALUE")
}

fn token_duration(text: &str) -> Result<Duration, &'static str> {
    Some(duration(text)?)
        .filter(|life| *life >= SHORTEST_TOKEN)
        .ok_or("an API server gives no token for less than 10m")
}

impl Options {
    /// The member's kubeconfig and context, or `None` if no flag gives them.
    fn member_access(&self) -> Option<KubeconfigFlags> {
        self.hub.member_access(self.from_kubeconfig.clone(), self.from_context.clone())
    }

    /// The context of an error in the member.
    fn error_context(&self) -> String {
        format!("the member {} (--from-kubeconfig, --from-context)", self.name)
    }

    async fn hub_objects<'a>(&'a self, hub: &'a Cluster) -> anyhow::Result<HubObjects<'a>> {
        HubObjects::check(hub, &self.hub.namespace, &self.name, &self.label).await
    }
}

pub(super) async fn run(options: Options) -> anyhow::Result<()> {
    let Some(from) = options.member_access().filter(|_| !options.connector.dial_out) else {
        return dial_out::run(&options).await;
    };
    let name = &options.name;
    let namespace = &options.hub.namespace;
    let replaces_user = options.service_account || options.credential_plugin.is_some();
    let mut credentials =
        credentials::flatten(&from, replaces_user).with_context(|| options.error_context())?;
    let address = options
        .server
        .clone()
        .unwrap_or_else(|| credentials.cluster["server"].as_str().unwrap_or_default().into());
    let url: http::Uri = address.parse().ok().context("the member's address is not a URL")?;
    net::check_host(url.host().unwrap_or_default()).with_context(|| options.error_context())?;

    let hub = options.hub.access.open().await?;
    let on_hub = options.hub_objects(&hub).await?;
    let secret = default_kubeconfig_name(name);
    let stored = on_hub.secrets().get_metadata_opt(&secret).await.map_err(explain_error)?;
    let is_same = stored.as_ref().is_some_and(|stored| stored.annotations().get(SERVER) == Some(&address));
    if (on_hub.existing.is_some() || stored.is_some()) && !is_same && !options.replace {
        bail!(
            "{name} exists in the namespace {namespace}, and not with this address. Choose another name, or pass --replace."
        );
    }

    let member = from.open().await.with_context(|| options.error_context())?;
    let version =
        prepare(&options, &member, &mut credentials).await.with_context(|| options.error_context())?;
    credentials.cluster["server"] = json!(address);
    let data = json!({ "kubeconfig": ByteString(kubeconfig::for_cluster_and_user(&credentials.cluster, &credentials.user)) });
    let stored = json!({ "metadata": { "name": secret, "annotations": { SERVER: address } }, "data": data });
    let earlier_token = on_hub.stored_token().await?;
    let mut spec = json!({ "kubeconfigName": secret, "kubeconfigKeyName": "kubeconfig" });
    if options.service_account {
        let existing =
            on_hub.existing.as_ref().map(|member| &member.data["spec"]["tokenRequestRenewalOption"]);
        let kept =
            existing.filter(|option| is_same && option.is_object() && options.token_duration.is_none());
        spec["tokenRequestRenewalOption"] = kept.cloned().unwrap_or_else(|| renewal(&options));
    }
    let plugin = options.credential_plugin.iter().map(|plugin| (CREDENTIAL_PLUGIN.to_owned(), json!(plugin)));
    let annotations = Value::Object(plugin.collect());
    // The operator must stop renewing first, or it would replace these credentials with a token that then expires.
    if on_hub.existing.is_some() && !options.service_account {
        on_hub.write(annotations.clone(), spec.clone()).await?;
    }
    on_hub.write_secret(stored).await?;
    on_hub.write(annotations, spec).await?;
    hub_objects::delete_registration(&on_hub.secrets(), name).await?;

    let version = output::printable(&version);
    let mut text =
        format!("{name} is a member, in the namespace {namespace}. It runs Kubernetes {version}.\n");
    if options.service_account {
        text += &retire_long_lived_token(&options, &hub, &member, &address, earlier_token).await?;
    } else if let Some(plugin) = &options.credential_plugin {
        text += &format!(
            "The plugin {plugin} has not been tried; `fairlead cluster list` shows whether it works.\n"
        );
    } else {
        text +=
            "The hub now holds your own credentials for it; --service-account would store narrower ones.\n";
    }
    if options.allow.is_empty() && on_hub.existing.is_none() {
        text += "Add --allow NAMESPACE to let that namespace's FleetRollouts release there.\n";
    }
    output::print(&text)
}

/// Creates the accounts, and gives `credentials` its user. Returns the server's version.
async fn prepare(
    options: &Options,
    member: &Cluster,
    credentials: &mut Credentials,
) -> anyhow::Result<String> {
    if !options.create_namespace {
        accounts::ensure_namespaces(member, &options.allow).await?;
    }
    if options.service_account {
        accounts::create(member, &accounts::for_hub()?).await?;
        accounts::create(member, &accounts::for_renewal()?).await?;
        let token =
            request_token(member, "fairlead", "hub", options.token_duration.unwrap_or(TOKEN_DURATION)).await;
        credentials.user = json!({ "token": token.map_err(|error| anyhow::anyhow!(explain(&error)))? });
    }
    let version = if options.credential_plugin.is_some() {
        // The plugin's own user is to be bound to these roles.
        accounts::create(member, &accounts::for_hub()?).await?;
        version_of(member).await?
    } else {
        version_of(&connect_as_the_hub(credentials).await?).await?
    };
    for allowed in &options.allow {
        accounts::create(member, &accounts::for_releases(allowed, options.create_namespace)?).await?;
    }
    Ok(version)
}

fn renewal(options: &Options) -> Value {
    json!({
        "renewTokenRequestInterval": RENEWAL_INTERVAL,
        // Sveltos cannot parse a duration in days.
        "tokenDuration": format!("{}s", options.token_duration.unwrap_or(TOKEN_DURATION).as_secs()),
        "saNamespace": "fairlead",
        "saName": "hub",
        "kubeconfigKeyName": "kubeconfig",
    })
}

/// Deletes the non-expiring token if this member used it and no other member of this hub still does. Returns a line for
/// the user.
async fn retire_long_lived_token(
    options: &Options,
    hub: &Cluster,
    member: &Cluster,
    address: &str,
    earlier_token: Option<String>,
) -> anyhow::Result<String> {
    let Some(long_lived) = accounts::long_lived_token(member).await? else { return Ok(String::new()) };
    if earlier_token != Some(long_lived) {
        return Ok("The token in its Secret fairlead/hub-token never expires. Delete that Secret, unless another hub uses it.\n".into());
    }
    let others =
        hub_objects::secrets_with_address(hub, &options.hub.namespace, &options.name, address).await?;
    if let Some(other) = others.iter().find(|other| !other.annotations().contains_key(RENEWED_TOKEN)) {
        let other = format!("{}/{}", other.namespace().unwrap_or_default(), other.name_any());
        return Ok(format!(
            "The Secret fairlead/hub-token there is kept until the member with the Secret {other} has been added again too.\n"
        ));
    }
    accounts::delete_long_lived_token(member).await?;
    Ok("The Secret fairlead/hub-token there, whose token never expired, is deleted.\n".into())
}

/// Connects with exactly the credentials that the hub will store.
async fn connect_as_the_hub(credentials: &Credentials) -> anyhow::Result<Cluster> {
    let parsed =
        serde_json::from_slice(&kubeconfig::for_cluster_and_user(&credentials.cluster, &credentials.user));
    let parsed = parsed.ok().context("its kubeconfig cannot be rewritten")?;
    let config = kube::Config::from_custom_kubeconfig(parsed, &Default::default()).await;
    Ok(Cluster::connect(config.map_err(fairlead_runtime::Error::from)?, Timeouts::default()).await?)
}

async fn version_of(member: &Cluster) -> anyhow::Result<String> {
    // The version is public, so discovery, which needs authentication, is what tests the credentials.
    member
        .client()
        .list_core_api_versions()
        .await
        .map_err(explain_error)
        .context("the credentials are not accepted")?;
    Ok(member.client().apiserver_version().await.map_err(explain_error)?.git_version)
}
