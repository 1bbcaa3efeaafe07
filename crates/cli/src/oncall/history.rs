//! `history`: past releases, who asked for what and why, and when each cluster changed.

use std::collections::HashSet;

use anyhow::bail;
use fairlead_api::text::{format_duration, suggest};
use fairlead_fleet::record::list;
use fairlead_oncall::{
    reader::ReadMode,
    report::{
        Report, Severity, Subject,
        history::{self, Event},
    },
    rollouts::Name,
};
use jiff::Timestamp;
use serde::Serialize;

use super::Scope;
use crate::{
    layout::{self, Line},
    output::{self, Format, Style},
    time_flags::past_time,
};

#[derive(clap::Args)]
pub struct Options {
    /// NAME, rollout/NAME or fleetrollout/NAME [default: all]
    name: Option<Name>,
    /// Show only what happened after a time such as 2026-03-01T14:00:00Z, or in the last 90m or 30d
    #[arg(long, value_name = "TIME", value_parser = past_time)]
    since: Option<Timestamp>,
    /// Show only this member's changes, and the runs that made them
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// Print JSON, YAML or CSV instead of tables
    #[arg(short, long, value_enum)]
    output: Option<Output>,
    #[command(flatten)]
    scope: Scope,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Yaml,
    Json,
    Csv,
}

#[derive(Serialize)]
struct History {
    #[serde(flatten)]
    report: Report,
    /// The oldest first.
    events: Vec<Event>,
}

pub(super) async fn run(options: Options) -> anyhow::Result<()> {
    let session = options.scope.open().await?;
    let reader = session.reader_with_records(options.name.as_ref(), ReadMode::List).with_deleted();
    let subjects = session.read(&reader, options.name.as_ref()).await?;
    let mut all = Vec::new();
    for subject in &subjects {
        if let Subject::Fleet(fleet) = subject
            && fleet.record().is_none()
            && !fleet.runs.is_empty()
        {
            let name = subject.name();
            eprintln!(
                "warning: the history of {name} is incomplete, because its FleetRecord and pages cannot be listed or read"
            );
        }
        let report = subject.report(&options.scope.access.invocation(), Timestamp::now());
        all.push(History { events: history::events(subject, &report), report });
    }
    if let Some(cluster) = &options.cluster {
        let known: HashSet<&str> = all
            .iter()
            .flat_map(|one| &one.events)
            .map(|event| &*event.cluster)
            .filter(|name| !name.is_empty())
            .collect();
        if !known.contains(&**cluster) {
            bail!("the history has no cluster {cluster}.{}", suggest(cluster, known.into_iter()));
        }
    }
    all.iter_mut().for_each(|one| one.filter(&options));
    let data = |format: Format| match &all[..] {
        [only] if options.name.is_some() => format.render_one(only),
        all => format.render_one(&all),
    };
    output::print(&match options.output {
        Some(Output::Yaml) => data(Format::Yaml)?,
        Some(Output::Json) => data(Format::Json)?,
        Some(Output::Csv) => csv(&all)?,
        None if all.is_empty() => session.empty_message() + "\n",
        None => layout::render(&Vec::from_iter(all.iter().flat_map(History::draw)), Style::of_stdout()),
    })
}

impl History {
    fn filter(&mut self, options: &Options) {
        let runs = &mut self.report.status.history;
        if let Some(cluster) = &options.cluster {
            let own = self.events.iter().filter(|event| event.cluster == *cluster && !event.run.is_empty());
            let cluster_runs: HashSet<String> = own.map(|event| event.run.clone()).collect();
            self.events.retain(|event| {
                event.cluster == *cluster || (event.cluster.is_empty() && cluster_runs.contains(&event.run))
            });
            runs.retain(|run| cluster_runs.contains(&run.id));
        }
        if let Some(since) = options.since {
            self.events.retain(|event| event.at.is_none_or(|at| at >= since));
            runs.retain(|run| {
                run.at >= Some(since)
                    || run.severity == Severity::Busy
                    || self.events.iter().any(|event| event.run == run.id)
            });
        }
    }

    fn draw(&self) -> Vec<Line> {
        let runs = self.report.status.history.iter().map(|entry| {
            let age = entry.at.map(|at| {
                format_duration(Timestamp::now().duration_since(at).try_into().unwrap_or_default())
            });
            let cells = [
                &entry.id,
                &entry.version,
                &entry.phase,
                &age.unwrap_or_default(),
                &entry.started_by,
                &entry.message,
            ];
            (entry.severity, cells.map(String::clone).to_vec())
        });
        let mut lines = vec![layout::headline(&self.report)];
        lines.extend(layout::table(
            &["ID", "VERSION", "OUTCOME", "AGE", "STARTED BY", "MESSAGE"],
            runs.collect(),
        ));

        // The runs' starts and ends are left out, because the first table has them.
        let shown: Vec<&Event> = self
            .events
            .iter()
            .filter(|event| {
                !event.event.starts_with("Started") && !event.by.is_empty()
                    || !event.reason.is_empty()
                    || event.event == "Approve"
            })
            .collect();
        let is_same_change = |a: &&Event, b: &&Event| {
            ["Changed", "Found"].contains(&&*a.event)
                && (&a.event, &a.run, &a.by, &a.message) == (&b.event, &b.run, &b.by, &b.message)
        };
        let rows: Vec<_> = shown.chunk_by(is_same_change).rev().filter_map(row).collect();
        if !rows.is_empty() {
            lines.push(Line::new(0, None, ""));
            lines.extend(layout::table(&["TIME", "ID", "WHO", "WHAT", "WHY"], rows));
        }
        lines
    }
}

/// One event, or the same change in several clusters.
fn row(events: &[&Event]) -> Option<(Severity, Vec<String>)> {
    let first = events.first()?;
    let what = match &*first.event {
        "Changed" | "Found" => {
            let last = events.last()?.at.filter(|last| Some(*last) != first.at);
            let until = last.map(|last| format!(", the last at {last}")).unwrap_or_default();
            format!("{} in {}{until}", first.message, list(events.iter().map(|event| &*event.cluster)))
        }
        _ => first.message.clone(),
    };
    let time = first.at.map(|at| at.to_string()).unwrap_or_default();
    Some((Severity::Idle, vec![time, first.run.clone(), first.by.clone(), what, first.reason.clone()]))
}

fn csv(all: &[History]) -> anyhow::Result<String> {
    let mut writer = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(Vec::new());
    writer.write_record([
        "time",
        "namespace",
        "rollout",
        "run",
        "event",
        "version",
        "cluster",
        "by",
        "reason",
        "message",
    ])?;
    for History { report, events } in all {
        for Event { at, event, run, version, cluster, by, reason, message } in events {
            let time = at.map(|at| at.to_string()).unwrap_or_default();
            let cells =
                [&time, &report.namespace, &report.name, run, event, version, cluster, by, reason, message];
            writer.write_record(cells.map(|cell| escape_formula(cell)))?;
        }
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// Puts an apostrophe before what a spreadsheet would take for a formula. Some spreadsheets split cells at semicolons.
fn escape_formula(cell: &str) -> String {
    let is_formula = |part: &str| {
        part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
    };
    let line = cell.replace(|c: char| c.is_control() || (c.is_whitespace() && c != ' '), " ");
    let parts =
        line.split(';').map(|part| if is_formula(part) { format!("'{part}") } else { part.to_owned() });
    Vec::from_iter(parts).join(";")
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_cell_becomes_a_formula() {
        for (cell, expected) in [
            ("=1+1", "'=1+1"),
            ("\t@SUM(1)", "' @SUM(1)"),
            ("-2", "'-2"),
            ("a;+b\n=c", "a;'+b =c"),
            ("INC-7, a = b", "INC-7, a = b"),
        ] {
            assert_eq!(super::escape_formula(cell), expected);
        }
    }
}
