//! `fairlead eval`: tries a source against files or the cluster, writing nothing.

pub mod files;
mod summary;

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{bail, ensure};
use fairlead_evaluate::version::ClusterVersion;
use fairlead_sveltos::{Objects, dry_run_source};
use kube::core::DynamicObject;
use serde_json::Value;

use crate::{connection::OperatorFlags, output, scripts::Scripts};

#[derive(clap::Args)]
pub struct Options {
    /// A file with Classifiers, HealthChecks or EventSources; - is standard input
    source: PathBuf,
    /// YAML or JSON files with the objects to evaluate [default: the cluster's]
    objects: Vec<PathBuf>,
    /// Print the report that the agent would write, in place of a summary
    #[arg(short, long, value_enum, value_name = "FORMAT")]
    output: Option<output::Format>,
    /// The version that a Classifier's constraints are checked against [default: the cluster's]
    #[arg(long, value_name = "VERSION")]
    kubernetes_version: Option<ClusterVersion>,
    #[command(flatten)]
    scripts: Scripts,
    #[command(flatten)]
    connection: OperatorFlags,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let paths = || [&options.source].into_iter().chain(&options.objects);
    ensure!(
        paths().filter(|path| path.as_os_str() == "-").count() <= 1,
        "standard input can be read only once"
    );
    let mut sources = files::read(&options.source)?;
    sources.retain(|object| {
        object["apiVersion"].as_str().is_some_and(|v| v.starts_with("lib.projectsveltos.io/"))
    });
    sources.retain(|object| {
        let is_source =
            ["Classifier", "HealthCheck", "EventSource"].iter().any(|kind| object["kind"] == *kind);
        if !is_source {
            eprintln!(
                "warning: the kind {} is no source, and is skipped",
                output::printable(&object["kind"].to_string())
            );
        }
        is_source
    });
    ensure!(
        !sources.is_empty(),
        "{} has no Classifier, HealthCheck or EventSource of lib.projectsveltos.io; the source comes first, then the objects",
        files::name(&options.source)
    );
    let given = files::objects(&options.objects)?;
    for (written, selected) in misspelt_kinds(&sources, &given) {
        eprintln!("warning: the kind {written} is not selected, because the source spells it {selected}");
    }
    let cluster = if options.objects.is_empty() { Some(options.connection.open().await?) } else { None };
    let objects_read = cluster.is_none().then_some(given.len());
    let against =
        (cluster.as_ref().map_or(Objects::Given(&given), Objects::Live), options.kubernetes_version);
    let sandbox = options.scripts.sandbox()?;
    let settings = options.scripts.settings();

    let mut reports = Vec::new();
    let mut failures = Vec::new();
    for source in &sources {
        let text_of = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let name = output::printable(&format!(
            "{} {}",
            text_of(&source["kind"]),
            text_of(&source["metadata"]["name"])
        ));
        let show = |script: &str, text: &str| {
            text.lines().for_each(|line| eprintln!("{}", output::printable(&format!("{script}: {line}"))))
        };
        match dry_run_source(source, against, &sandbox, &settings, &show).await {
            Ok(trial) => {
                for warning in &trial.warnings {
                    eprintln!("warning: {name}: {}", output::printable(warning.message()));
                }
                if options.output.is_none() {
                    output::print(&summary::render(&name, &trial.answer, objects_read))?;
                }
                reports.push(trial.report);
            }
            Err(problem) => failures.push(format!("{name}: {}", output::printable(&problem.message))),
        }
    }
    match (options.output, &reports[..]) {
        (Some(output::Format::Json), [report]) if sources.len() == 1 => {
            output::print(&format!("{:#}\n", report))?
        }
        (Some(format), [_, ..]) => output::print(&format.render(&reports)?)?,
        _ => {}
    }
    if failures.is_empty() { Ok(()) } else { bail!(failures.join("\nerror: ")) }
}

/// Each kind of the objects that differs only in case from a selector's kind, with the selector's spelling.
fn misspelt_kinds<'a>(sources: &'a [Value], objects: &'a [DynamicObject]) -> Vec<(&'a str, &'a str)> {
    let specs =
        sources.iter().flat_map(|source| [&source["spec"], &source["spec"]["deployedResourceConstraint"]]);
    let selectors = specs.filter_map(|spec| spec["resourceSelectors"].as_array()).flatten();
    let selected: BTreeSet<&str> = selectors.filter_map(|selector| selector["kind"].as_str()).collect();
    let written: BTreeSet<&str> =
        objects.iter().filter_map(|object| Some(&*object.types.as_ref()?.kind)).collect();
    let spelling = |kind: &str| selected.iter().copied().find(|selected| selected.eq_ignore_ascii_case(kind));
    written.difference(&selected).filter_map(|kind| Some((*kind, spelling(kind)?))).collect()
}
