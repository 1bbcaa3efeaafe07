//! `fairlead cluster`: the fleet's members.

mod add;
mod credentials;

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{anyhow, bail};
use fairlead_api::sveltos::{capi_clusters, default_kubeconfig_name, keys::K8S_VERSION};
use fairlead_runtime::Cluster;
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, ResourceExt,
    api::DeleteParams,
    core::{ApiResource, DynamicObject, GroupVersionKind},
};
use serde::Serialize;

use crate::{
    advice::{NO_DEFINITIONS, refusal, suggest},
    connection::Access,
    inventory::{Gap, Pace, Shelf},
    output::{self, Format, Style},
    picture,
    report::Mood,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check a cluster's connection, and make it a member
    Add(add::Options),
    /// List the members, with their labels and health
    List {
        /// Look in every namespace
        #[arg(short = 'A', long)]
        all_namespaces: bool,
        /// Print data in place of the table
        #[arg(short, long, value_enum)]
        output: Option<Format>,
        #[command(flatten)]
        hub: Hub,
    },
    /// Remove a member from the hub. Nothing in the cluster itself is changed
    Remove {
        /// The member
        name: String,
        #[command(flatten)]
        hub: Hub,
    },
}

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Hub {
    #[command(flatten)]
    access: Access,
    /// The members' namespace on the hub. Those in the operator's serve every FleetRollout
    #[arg(short, long, value_name = "NAME", default_value = "fairlead")]
    namespace: String,
}

#[derive(Serialize)]
pub struct Member {
    kind: String,
    namespace: String,
    name: String,
    health: &'static str,
    mood: Mood,
    version: String,
    labels: BTreeMap<String, String>,
    message: String,
}

impl Member {
    /// The operator keeps no status on Cluster API's objects, so theirs is that project's own.
    fn of(object: &DynamicObject) -> Self {
        let (spec, status) = (&object.data["spec"], &object.data["status"]);
        let is_so = |type_: &str| {
            let mut conditions = status["conditions"].as_array().into_iter().flatten();
            conditions
                .find(|condition| condition["type"] == type_)
                .map(|condition| condition["status"] == "True")
        };
        let (health, mood) =
            match (status["connectionStatus"].as_str(), is_so("RemoteConnectionProbe").or(is_so("Ready"))) {
                _ if spec["paused"] == true => ("Paused", Mood::Held),
                (Some("Down"), _) | (_, Some(false)) => ("Down", Mood::Bad),
                _ if status["failureMessage"].is_string() => ("Failing", Mood::Held),
                (Some("Healthy"), _) | (_, Some(true)) => ("Healthy", Mood::Good),
                _ => ("Unknown", Mood::Idle),
            };
        let (mut labels, text) =
            (object.labels().clone(), |field: &str| status[field].as_str().unwrap_or_default().to_owned());
        Self {
            kind: object.types.as_ref().map(|types| types.kind.clone()).unwrap_or_default(),
            namespace: object.namespace().unwrap_or_default(),
            name: object.name_any(),
            version: labels.remove(K8S_VERSION).unwrap_or_else(|| text("version")),
            message: text("failureMessage"),
            health,
            mood,
            labels,
        }
    }
}

fn sveltos_clusters() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("lib.projectsveltos.io", "v1beta1", "SveltosCluster"))
}

/// Reads the members' objects.
pub struct Roll {
    sveltos: Shelf<DynamicObject>,
    capi: Vec<Shelf<DynamicObject>>,
}

impl Roll {
    pub fn new(cluster: &Cluster, namespace: Option<&str>, pace: Pace) -> Self {
        let shelf = |resource| Shelf::of(resource, cluster, namespace, pace);
        Self { sveltos: shelf(sveltos_clusters()), capi: capi_clusters().into_iter().map(shelf).collect() }
    }

    /// `None` if neither kind can be read.
    pub async fn objects(&self, gaps: &mut Vec<Gap>) -> Option<Vec<Arc<DynamicObject>>> {
        let mut capi = None;
        for version in &self.capi {
            if capi.is_none() {
                capi = version.read(gaps).await;
            }
        }
        gaps.dedup();
        [self.sveltos.read(gaps).await, capi]
            .into_iter()
            .flatten()
            .reduce(|first, second| [first, second].concat())
    }

    pub async fn members(&self, gaps: &mut Vec<Gap>) -> Option<Vec<Member>> {
        let mut members: Vec<_> = self.objects(gaps).await?.iter().map(|object| Member::of(object)).collect();
        members.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        Some(members)
    }
}

async fn members(cluster: &Cluster, namespace: Option<&str>) -> anyhow::Result<Vec<Member>> {
    let mut gaps = Vec::new();
    let members = Roll::new(cluster, namespace, Pace::Once).members(&mut gaps).await;
    let members = members.ok_or_else(|| anyhow!(gaps.pop().map_or(NO_DEFINITIONS.into(), |gap| gap.text)))?;
    gaps.iter().for_each(|gap| eprintln!("warning: {}", output::printable(&gap.text)));
    Ok(members)
}

pub async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Add(options) => add::run(options).await,
        Command::Remove { name, hub } => remove(&name, &hub).await,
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
                (member.mood, cells.map(str::to_owned).to_vec())
            };
            let table = picture::table(
                &["NAMESPACE", "NAME", "HEALTH", "VERSION", "LABELS", "MESSAGE"],
                members.iter().map(row).collect(),
            );
            output::print(&match output {
                Some(format) => format.render_one(&members)?,
                None if members.is_empty() => {
                    "There are no members here. `cluster add` adds one, and -A looks in every namespace.\n"
                        .into()
                }
                None => picture::render(&table, Style::of_stdout()),
            })
        }
    }
}

async fn remove(name: &str, hub: &Hub) -> anyhow::Result<()> {
    let (cluster, namespace) = (hub.access.open().await?, &hub.namespace);
    let members = members(&cluster, Some(namespace)).await?;
    match members.iter().filter(|member| member.name == name).map(|member| &*member.kind).max() {
        Some("SveltosCluster") => {}
        Some(_) => bail!(
            "{name} is a Cluster API cluster, and deleting its object would destroy it. Change its labels to keep rollouts from it."
        ),
        None => bail!(
            "there is no member {name} in the namespace {namespace}.{}",
            suggest(name, members.iter().map(|member| &*member.name))
        ),
    }
    let objects = Api::<DynamicObject>::namespaced_with(cluster.client(), namespace, &sveltos_clusters());
    objects.delete(name, &DeleteParams::default()).await.map_err(refusal)?;
    let (secrets, secret) =
        (Api::<Secret>::namespaced(cluster.client(), namespace), default_kubeconfig_name(name));
    if secrets
        .get_metadata_opt(&secret)
        .await
        .map_err(refusal)?
        .is_some_and(|secret| secret.annotations().contains_key(add::SERVER))
    {
        secrets.delete(&secret, &DeleteParams::default()).await.map_err(refusal)?;
    }
    output::print(&format!(
        "{name} is no longer a member. Its workloads and any accounts in it are as they were.\n"
    ))
}
