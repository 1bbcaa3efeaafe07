//! `fairlead cluster add`, for a member that the hub dials.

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
    credentials::{self, Parts},
    dial_out,
    entry::{self, Entry, SERVER},
};
use crate::{
    advice::{explain, explain_error},
    connection::Access,
    output,
    time_flags::duration,
};

/// The default life of a token. A member can be unreachable for nearly this long before its token expires.
const TOKEN_DURATION: Duration = Duration::from_secs(7 * 24 * 3600);
const RENEWAL_INTERVAL: &str = "12h";

#[derive(clap::Args)]
pub struct Options {
    /// What rollouts and messages call it. Adding it again renews its credentials
    pub(super) name: String,
    /// The member's kubeconfig [default: the hub's]
    #[arg(long, value_name = "FILE", required_unless_present_any = ["from_context", "dial_out"])]
    from_kubeconfig: Option<String>,
    /// The member's context [default: the current one of --from-kubeconfig]
    #[arg(long, value_name = "NAME")]
    from_context: Option<String>,
    /// Create the account fairlead/hub in the member, and store a token of it, which the operator renews
    #[arg(long, conflicts_with = "dial_out")]
    service_account: bool,
    /// How long each token lasts, and so how long the member may be out of reach [default: 7d]
    #[arg(long, value_name = "DURATION", requires = "service_account", value_parser = token_duration)]
    token_duration: Option<Duration>,
    /// Store no credentials, and have the operator run this one of its credential plugins
    #[arg(long, value_name = "NAME", conflicts_with_all = ["service_account", "dial_out"])]
    credential_plugin: Option<String>,
    /// Let the FleetRollouts of this namespace release there; repeat it for more
    #[arg(long, value_name = "NAMESPACE")]
    pub(super) allow: Vec<String>,
    /// Create a namespace that --allow names and the member does not have
    #[arg(long, requires = "allow")]
    pub(super) create_namespace: bool,
    /// A label for selectors; repeat it for more
    #[arg(short, long, value_name = "KEY=VALUE", value_parser = label)]
    label: Vec<(String, String)>,
    /// The member's address as the hub reaches it, if that differs from yours
    #[arg(long, value_name = "URL", conflicts_with = "dial_out")]
    server: Option<String>,
    /// Let the name stand for another cluster or address than before
    #[arg(long)]
    pub(super) replace: bool,
    #[command(flatten)]
    pub(super) connector: dial_out::Options,
    #[command(flatten)]
    pub(super) hub: Hub,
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
    /// `None` if no flag says where the member is.
    pub(super) fn member_access(&self) -> Option<Access> {
        self.hub.member_access(self.from_kubeconfig.clone(), self.from_context.clone())
    }

    /// The context of an error in the member.
    pub(super) fn about_member(&self) -> String {
        format!("the member {} (--from-kubeconfig, --from-context)", self.name)
    }

    pub(super) async fn entry<'a>(&'a self, hub: &'a Cluster) -> anyhow::Result<Entry<'a>> {
        Entry::check(hub, &self.hub.namespace, &self.name, &self.label).await
    }
}

pub(super) async fn run(options: Options) -> anyhow::Result<()> {
    let Some(from) = options.member_access().filter(|_| !options.connector.dial_out) else {
        return dial_out::run(&options).await;
    };
    let name = &options.name;
    let namespace = &options.hub.namespace;
    let replaces_user = options.service_account || options.credential_plugin.is_some();
    let mut parts = credentials::flatten(&from, replaces_user).with_context(|| options.about_member())?;
    let address =
        options.server.clone().unwrap_or_else(|| parts.cluster["server"].as_str().unwrap_or_default().into());
    let url: http::Uri = address.parse().ok().context("the member's address is not a URL")?;
    net::check_host(url.host().unwrap_or_default()).with_context(|| options.about_member())?;

    let hub = options.hub.access.open().await?;
    let entry = options.entry(&hub).await?;
    let secret = default_kubeconfig_name(name);
    let stored = entry.secrets().get_metadata_opt(&secret).await.map_err(explain_error)?;
    let is_same = stored.as_ref().is_some_and(|stored| stored.annotations().get(SERVER) == Some(&address));
    if (entry.existing.is_some() || stored.is_some()) && !is_same && !options.replace {
        bail!(
            "{name} exists in the namespace {namespace}, and not with this address. Choose another name, or pass --replace."
        );
    }

    let member = from.open().await.with_context(|| options.about_member())?;
    let version = prepare(&options, &member, &mut parts).await.with_context(|| options.about_member())?;
    parts.cluster["server"] = json!(address);
    let data = json!({ "kubeconfig": ByteString(kubeconfig::of(&parts.cluster, &parts.user)) });
    let stored = json!({ "metadata": { "name": secret, "annotations": { SERVER: address } }, "data": data });
    let earlier_token = entry.stored_token().await?;
    let mut spec = json!({ "kubeconfigName": secret, "kubeconfigKeyName": "kubeconfig" });
    if options.service_account {
        let existing =
            entry.existing.as_ref().map(|member| &member.data["spec"]["tokenRequestRenewalOption"]);
        let kept =
            existing.filter(|option| is_same && option.is_object() && options.token_duration.is_none());
        spec["tokenRequestRenewalOption"] = kept.cloned().unwrap_or_else(|| renewal(&options));
    }
    let plugin = options.credential_plugin.iter().map(|plugin| (CREDENTIAL_PLUGIN.to_owned(), json!(plugin)));
    let annotations = Value::Object(plugin.collect());
    // The operator must stop renewing first, or it would replace these credentials with a token that then expires.
    if entry.existing.is_some() && !options.service_account {
        entry.write(annotations.clone(), spec.clone()).await?;
    }
    entry.write_secret(stored).await?;
    entry.write(annotations, spec).await?;
    entry::delete_registration(&entry.secrets(), name).await?;

    let version = output::printable(&version);
    let mut text =
        format!("{name} is a member, in the namespace {namespace}. It runs Kubernetes {version}.\n");
    if options.service_account {
        text += &retire_lasting_token(&options, &hub, &member, &address, earlier_token).await?;
    } else if let Some(plugin) = &options.credential_plugin {
        text += &format!(
            "The plugin {plugin} has not been tried; `fairlead cluster list` shows whether it works.\n"
        );
    } else {
        text +=
            "The hub now holds your own credentials for it; --service-account would store narrower ones.\n";
    }
    if options.allow.is_empty() && entry.existing.is_none() {
        text += "Add --allow NAMESPACE to let that namespace's FleetRollouts release there.\n";
    }
    output::print(&text)
}

/// Creates the accounts, and gives `parts` its user. Returns the server's version.
async fn prepare(options: &Options, member: &Cluster, parts: &mut Parts) -> anyhow::Result<String> {
    if !options.create_namespace {
        accounts::ensure_namespaces(member, &options.allow).await?;
    }
    if options.service_account {
        accounts::create(member, &accounts::for_hub()?).await?;
        accounts::create(member, &accounts::for_renewal()?).await?;
        let token =
            request_token(member, "fairlead", "hub", options.token_duration.unwrap_or(TOKEN_DURATION)).await;
        parts.user = json!({ "token": token.map_err(|error| anyhow::anyhow!(explain(&error)))? });
    }
    let version = if options.credential_plugin.is_some() {
        // The plugin's own user is to be bound to these roles.
        accounts::create(member, &accounts::for_hub()?).await?;
        version_of(member).await?
    } else {
        version_of(&connect_as_the_hub(parts).await?).await?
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
pub(super) async fn retire_lasting_token(
    options: &Options,
    hub: &Cluster,
    member: &Cluster,
    address: &str,
    earlier_token: Option<String>,
) -> anyhow::Result<String> {
    let Some(lasting) = accounts::lasting_token(member).await? else { return Ok(String::new()) };
    if earlier_token != Some(lasting) {
        return Ok("The token in its Secret fairlead/hub-token never expires. Delete that Secret, unless another hub uses it.\n".into());
    }
    let others = entry::sharing(hub, &options.hub.namespace, &options.name, address).await?;
    if let Some(other) = others.iter().find(|other| !other.annotations().contains_key(RENEWED_TOKEN)) {
        let other = format!("{}/{}", other.namespace().unwrap_or_default(), other.name_any());
        return Ok(format!(
            "The Secret fairlead/hub-token there is kept until the member with the Secret {other} has been added again too.\n"
        ));
    }
    accounts::delete_lasting_token(member).await?;
    Ok("The Secret fairlead/hub-token there, whose token never expired, is deleted.\n".into())
}

/// Connects with exactly the credentials that the hub will store.
async fn connect_as_the_hub(parts: &Parts) -> anyhow::Result<Cluster> {
    let parsed = serde_json::from_slice(&kubeconfig::of(&parts.cluster, &parts.user));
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
