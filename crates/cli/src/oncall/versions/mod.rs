//! `versions`: what runs where.

mod table;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use anyhow::{anyhow, bail};
use fairlead_api::{fleet::FleetRollout, text::suggest};
use fairlead_evaluate::labels::Selector;
use fairlead_oncall::{
    members::MemberReader,
    reader::{KindReader, ReadMode, ensure_complete},
    records::{Records, RolloutName, StoredRecord, project_all},
    report::versions::{self, Versions},
    rollouts::Name,
};
use jiff::Timestamp;
use kube::ResourceExt;

use super::{Scope, Session};
use crate::{
    advice::NO_DEFINITIONS,
    layout::{self, Detail},
    output::{self, Format, Style},
    time_flags::past_time,
};

#[derive(clap::Args)]
pub struct Options {
    /// A FleetRollout [default: all]
    name: Option<Name>,
    /// Show only the FleetRollouts with these labels, such as team=shop
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<Selector>,
    /// Show only the members with these labels, such as ring=prod
    #[arg(long, value_name = "SELECTOR")]
    clusters: Option<Selector>,
    /// Show what ran at a past time. Give a time such as 2026-03-01T14:00:00Z, or how long ago, such as 90m
    #[arg(long, value_name = "TIME", value_parser = past_time)]
    at: Option<Timestamp>,
    /// Name every cluster
    #[arg(long)]
    all: bool,
    /// Print JSON or YAML instead of a table
    #[arg(short, long, value_enum)]
    output: Option<Format>,
    #[command(flatten)]
    scope: Scope,
}

pub(super) async fn run(options: Options) -> anyhow::Result<()> {
    let session = options.scope.open().await?;
    let namespace = session.namespace.as_deref();
    let name = options.name.as_ref().map(|name| &*name.name);
    let mut errors = Vec::new();
    let reader = KindReader::<FleetRollout>::new(&session.cluster, namespace, ReadMode::List);
    let rollouts = reader.read(&mut errors).await;
    let records = Records::new(&session.cluster, namespace, name, ReadMode::List).read(&mut errors).await;
    ensure_complete(errors)?;
    let mut rollouts = rollouts.ok_or(anyhow!(NO_DEFINITIONS))?;
    if let Some(name) = name.filter(|name| rollouts.iter().all(|rollout| rollout.name_any() != *name)) {
        let known = rollouts.iter().filter_map(|rollout| rollout.metadata.name.as_deref());
        bail!("there is no FleetRollout {name} in {}.{}", session.describe_scope(), suggest(name, known));
    }
    rollouts.retain(|rollout| {
        name.is_none_or(|name| rollout.name_any() == name)
            && options.selector.as_ref().is_none_or(|selector| selector.matches(rollout.labels()))
    });
    let mut all = versions_of(&rollouts, records, options.at)?;
    if let Some(selector) = &options.clusters {
        let uids = selected(selector, &all, &session).await?;
        all.iter_mut().for_each(|rollout| rollout.clusters.retain(|cluster| uids.contains(&cluster.uid)));
    }
    let detail = if options.all { Detail::Everything } else { Detail::Summary };
    output::print(&match options.output {
        Some(format) => format.render_one(&all)?,
        None if all.is_empty() && options.selector.is_some() => {
            format!(
                "No FleetRollout in {} has these labels. --clusters selects by the members' labels.\n",
                session.describe_scope()
            )
        }
        None if all.is_empty() => format!("There is no FleetRollout in {}.\n", session.describe_scope()),
        None if options.clusters.is_some() && all.iter().all(|rollout| rollout.clusters.is_empty()) => {
            "No cluster of these FleetRollouts has those labels.\n".to_owned()
        }
        None => layout::render(&table::tables(&all, namespace.is_none(), detail), Style::of_stdout()),
    })
}

fn versions_of(
    rollouts: &[Arc<FleetRollout>],
    mut records: HashMap<RolloutName, Arc<StoredRecord>>,
    at: Option<Timestamp>,
) -> anyhow::Result<Vec<Versions>> {
    let name_of = |rollout: &Arc<FleetRollout>| (rollout.namespace(), rollout.name_any());
    let wanted: HashSet<RolloutName> = rollouts.iter().map(name_of).collect();
    records.retain(|name, _| wanted.contains(name));
    let mut projected =
        project_all(&records, |record| (record.head.version.clone(), versions::clusters(record, at)));
    let mut all = Vec::new();
    for rollout in rollouts {
        let found = projected.remove(&name_of(rollout)).transpose()?;
        let (version, clusters) = found.unwrap_or_default();
        all.push(Versions {
            namespace: rollout.namespace().unwrap_or_default(),
            name: rollout.name_any(),
            version: version.filter(|_| at.is_none()),
            clusters,
        });
    }
    Ok(all)
}

/// The UIDs of the rollouts' members that have the labels.
async fn selected(
    selector: &Selector,
    rollouts: &[Versions],
    session: &Session,
) -> anyhow::Result<HashSet<String>> {
    let members = rollouts.iter().flat_map(|rollout| &rollout.clusters);
    let namespaces: HashSet<&str> =
        members.map(|member| &*member.namespace).filter(|name| !name.is_empty()).collect();
    let mut uids = HashSet::new();
    let mut errors = Vec::new();
    for namespace in namespaces {
        let objects =
            MemberReader::new(&session.cluster, Some(namespace), ReadMode::List).objects(&mut errors).await;
        let matching = objects.into_iter().flatten().filter(|object| selector.matches(object.labels()));
        uids.extend(matching.filter_map(|object| object.uid()));
    }
    ensure_complete(errors)?;
    Ok(uids)
}
