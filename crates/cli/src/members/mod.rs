//! `fairlead cluster`: the fleet's members.

mod accounts;
mod add;
mod canaries;
mod connect;
mod credentials;
mod hub_objects;
mod pause;
mod remove;

use std::sync::Arc;

use anyhow::{anyhow, bail};
use fairlead_api::text::suggest;
use fairlead_oncall::{
    members::{Member, MemberReader},
    reader::ReadMode,
};
use fairlead_runtime::Cluster;
use kube::{
    Api, ResourceExt,
    core::{ApiResource, DynamicObject, GroupVersionKind},
};

pub use self::connect::connect;
use crate::{
    advice::NO_DEFINITIONS,
    connection::KubeconfigFlags,
    layout,
    output::{self, Format, Style},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check a cluster's connection, and make it a member
    Add(Box<add::Options>),
    /// List the members, with their labels and health
    List {
        /// Look in every namespace
        #[arg(short = 'A', long)]
        all_namespaces: bool,
        /// Print JSON or YAML instead of a table
        #[arg(short, long, value_enum)]
        output: Option<Format>,
        #[command(flatten)]
        hub: Hub,
    },
    /// Leave a member out of every FleetRollout, during maintenance
    Pause(pause::Options),
    /// Let a paused member catch up
    Resume(pause::Options),
    /// Remove a member from the hub. Without --purge, nothing in the cluster itself is changed
    Remove(remove::Options),
}

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Hub {
    #[command(flatten)]
    access: KubeconfigFlags,
    /// The members' namespace on the hub. Members in the operator's namespace serve every FleetRollout
    #[arg(short, long, value_name = "NAME", default_value = "fairlead")]
    namespace: String,
}

impl Hub {
    /// What `--from-kubeconfig` and `--from-context` name. The file is the hub's by default.
    fn member_access(&self, kubeconfig: Option<String>, context: Option<String>) -> Option<KubeconfigFlags> {
        (kubeconfig.is_some() || context.is_some())
            .then(|| KubeconfigFlags { kubeconfig: kubeconfig.or(self.access.kubeconfig.clone()), context })
    }
}

async fn members(cluster: &Cluster, namespace: Option<&str>) -> anyhow::Result<Vec<Member>> {
    let mut errors = Vec::new();
    let members = MemberReader::new(cluster, namespace, ReadMode::List).members(&mut errors).await;
    let members =
        members.ok_or_else(|| anyhow!(errors.pop().map_or(NO_DEFINITIONS.into(), |error| error.text)))?;
    errors.iter().for_each(|error| eprintln!("warning: {}", output::printable(&error.text)));
    Ok(members)
}

pub async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Add(options) => add::run(*options).await,
        Command::Pause(options) => pause::pause(options).await,
        Command::Resume(options) => pause::resume(options).await,
        Command::Remove(options) => remove::run(options).await,
        Command::List { all_namespaces, output, hub } => {
            let members =
                members(&hub.access.open().await?, (!all_namespaces).then_some(&hub.namespace)).await?;
            let row = |member: &Member| {
                let labels =
                    Vec::from_iter(member.labels.iter().map(|(key, value)| format!("{key}={value}")))
                        .join(",");
                let cells = [
                    &member.namespace,
                    &member.name,
                    member.health,
                    &member.version,
                    &labels,
                    &member.message,
                ];
                (member.severity, cells.map(str::to_owned).to_vec())
            };
            let table = layout::table(
                &["NAMESPACE", "NAME", "HEALTH", "VERSION", "LABELS", "MESSAGE"],
                members.iter().map(row).collect(),
            );
            output::print(&match output {
                Some(format) => format.render_one(&members)?,
                None if members.is_empty() => {
                    "There are no members here. `cluster add` adds one, and -A looks in every namespace.\n"
                        .into()
                }
                None => layout::render(&table, Style::of_stdout()),
            })
        }
    }
}

/// The SveltosClusters come before the Cluster API clusters.
async fn objects(hub: &Cluster, namespace: &str) -> anyhow::Result<Vec<Arc<DynamicObject>>> {
    let mut errors = Vec::new();
    let objects = MemberReader::new(hub, Some(namespace), ReadMode::List).objects(&mut errors).await;
    objects.ok_or_else(|| anyhow!(errors.pop().map_or(NO_DEFINITIONS.into(), |error| error.text)))
}

/// The object of the member with this name.
async fn find(hub: &Cluster, namespace: &str, name: &str) -> anyhow::Result<DynamicObject> {
    let objects = objects(hub, namespace).await?;
    let names = objects.iter().filter_map(|object| object.metadata.name.as_deref());
    match objects.iter().find(|object| object.name_any() == name) {
        Some(found) => Ok((**found).clone()),
        None => {
            let everywhere = MemberReader::new(hub, None, ReadMode::List)
                .objects(&mut Vec::new())
                .await
                .unwrap_or_default();
            let elsewhere = everywhere
                .iter()
                .find(|object| object.name_any() == name)
                .and_then(|found| found.namespace());
            let hint = elsewhere.map_or_else(|| suggest(name, names), |other| format!(" Try -n {other}."));
            bail!("there is no member {name} in the namespace {namespace}.{hint}")
        }
    }
}

fn api_of(hub: &Cluster, member: &DynamicObject) -> anyhow::Result<Api<DynamicObject>> {
    let kind = GroupVersionKind::try_from(member.types.clone().unwrap_or_default())?;
    let namespace = member.namespace().unwrap_or_default();
    Ok(Api::namespaced_with(hub.client(), &namespace, &ApiResource::from_gvk(&kind)))
}
