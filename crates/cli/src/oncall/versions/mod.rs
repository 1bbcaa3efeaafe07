//! `versions`: what runs where.

mod table;

use std::collections::HashSet;

use anyhow::{anyhow, bail};
use fairlead_api::{
    fleet::{FleetRollout, MemberRef},
    text::suggest,
};
use fairlead_evaluate::labels::Selector;
use fairlead_oncall::{
    inventory::Name,
    members::MemberReader,
    reader::{KindReader, ReadMode, ensure_complete},
    records::{Records, decode_in_parallel},
    report::versions::{self, Versions},
};
use jiff::Timestamp;
use kube::{ResourceExt, core::ApiResource};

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
    /// Show what ran then: a time such as 2026-03-01T14:00:00Z, or how long ago, such as 90m
    #[arg(long, value_name = "TIME", value_parser = past_time)]
    at: Option<Timestamp>,
    /// Name every cluster
    #[arg(long)]
    all: bool,
    /// Print data in place of the table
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
    let reader = KindReader::<FleetRollout>::of(
        ApiResource::erase::<FleetRollout>(&()),
        &session.cluster,
        namespace,
        ReadMode::List,
    );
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
    let stored = Vec::from_iter(
        rollouts.iter().map(|rollout| records.get(&(rollout.namespace(), rollout.name_any()))),
    );
    decode_in_parallel(&Vec::from_iter(stored.iter().flatten().map(|record| &***record)));
    let mut decoded = Vec::new();
    for record in stored {
        decoded.push(record.map(|record| record.decode()).transpose().map_err(|error| anyhow!("{error}"))?);
    }
    let members =
        decoded.iter().flatten().flat_map(|record| record.clusters.iter()).map(|cluster| &cluster.member);
    let shown = match &options.clusters {
        Some(selector) => Some(selected(selector, members, &session).await?),
        None => None,
    };
    let is_shown = |member: &MemberRef| shown.as_ref().is_none_or(|uids| uids.contains(&member.uid));
    let all: Vec<Versions> = rollouts
        .iter()
        .zip(decoded)
        .map(|(rollout, record)| Versions {
            namespace: rollout.namespace().unwrap_or_default(),
            name: rollout.name_any(),
            version: record.and_then(|record| record.head.version.clone()).filter(|_| options.at.is_none()),
            clusters: record
                .map(|record| versions::clusters(record, options.at, is_shown))
                .unwrap_or_default(),
        })
        .collect();
    let detail = if options.all { Detail::Everything } else { Detail::Fitting };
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

/// The UIDs of the members that have the labels.
async fn selected(
    selector: &Selector,
    members: impl Iterator<Item = &MemberRef>,
    session: &Session,
) -> anyhow::Result<HashSet<String>> {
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
