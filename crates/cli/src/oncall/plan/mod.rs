//! `plan`: who gets what, in which wave. It only reads.

mod file;
mod obstacles;

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
};

use anyhow::anyhow;
use fairlead_api::{
    fleet::{ClusterRun, ClusterState, FleetRollout, FleetRunStatus, Hold, Reason},
    kuberik::keys,
};
use fairlead_fleet::{Inspection, record::list};
use fairlead_oncall::{
    members::MemberReader,
    reader::{KindReader, ReadMode, ensure_complete},
    report::{self, Fleet, Item, Kind, Severity, SingleRollout, Stage, Subject},
    rollouts::Name,
};
use kube::{
    ResourceExt,
    core::{ApiResource, DynamicObject, GroupVersionKind},
};
use serde::Serialize;

use super::{Scope, Session};
use crate::{
    layout::{self, Detail, Line},
    output::{self, Format, Style},
};

const EXIT_HELD: u8 = 3;

#[derive(clap::Args)]
pub struct Options {
    /// NAME, rollout/NAME or fleetrollout/NAME [default: all]
    name: Option<Name>,
    /// Plan the FleetRollouts in this file, which need not have been applied
    #[arg(short, long, value_name = "FILE", conflicts_with = "name")]
    filename: Option<PathBuf>,
    /// The operator's namespace, whose members every FleetRollout may use
    #[arg(long, value_name = "NAME", default_value = "fairlead")]
    operator_namespace: String,
    /// Exit 3 if anything but a freeze or a gate would hold a run
    #[arg(long)]
    strict: bool,
    /// Print JSON or YAML instead of text
    #[arg(short, long, value_enum)]
    output: Option<Format>,
    #[command(flatten)]
    scope: Scope,
}

#[derive(Serialize)]
struct Plan {
    kind: Kind,
    namespace: String,
    name: String,
    message: String,
    stages: Vec<Stage>,
    changes: Vec<Changes>,
    /// What would hold the run.
    holds: Vec<report::Hold>,
    /// What could not be checked.
    unchecked: Vec<String>,
}

/// Clusters whose target fields have the same values.
#[derive(Serialize)]
struct Changes {
    clusters: Vec<String>,
    /// Each field, with its present and its next value.
    fields: Vec<String>,
}

pub(super) async fn run(options: Options) -> anyhow::Result<ExitCode> {
    let session = options.scope.open().await?;
    let subjects = match &options.filename {
        Some(file) => {
            let namespace = options
                .scope
                .namespace
                .clone()
                .unwrap_or(session.cluster.client().default_namespace().into());
            let fleet = |rollout: FleetRollout| {
                Subject::Fleet(Fleet { rollout: Arc::new(rollout), ..Fleet::default() })
            };
            file::read(file, &namespace, &session.cluster).await?.into_iter().map(fleet).collect()
        }
        None => session.subjects(options.name.as_ref()).await?,
    };
    let planned = Vec::from_iter(subjects.iter().filter_map(|subject| match subject {
        Subject::Fleet(fleet) => Some(&*fleet.rollout),
        Subject::Rollout(_) => None,
    }));
    let mut plans = Vec::new();
    for subject in &subjects {
        let mut plan = Plan {
            kind: subject.kind(),
            namespace: subject.namespace().into(),
            name: subject.name().into(),
            message: String::new(),
            stages: Vec::new(),
            changes: Vec::new(),
            holds: Vec::new(),
            unchecked: Vec::new(),
        };
        match subject {
            Subject::Rollout(single) => plan_rollout(&mut plan, single, &session).await?,
            Subject::Fleet(fleet) => {
                plan_fleet_rollout(&mut plan, fleet, &planned, &options, &session).await?
            }
        }
        plans.push(plan);
    }
    let draw = |plan: &Plan| {
        let heading =
            Line::new(0, None, format!("{} {}/{}: {}", plan.kind, plan.namespace, plan.name, plan.message));
        let mut lines = vec![heading];
        lines.extend(layout::stages(&plan.stages, Detail::Everything));
        for Changes { clusters, fields } in &plan.changes {
            lines.push(Line::new(1, None, format!("In {}:", list(clusters.iter().map(String::as_str)))));
            lines.extend(fields.iter().map(|field| Line::new(2, None, field)));
        }
        lines.extend((!plan.holds.is_empty()).then(|| Line::new(1, None, "It would be held:")));
        lines.extend(layout::holds(&plan.holds));
        lines.extend(plan.unchecked.iter().map(|what| Line::new(1, None, format!("Not checked: {what}"))));
        lines
    };
    output::print(&match (options.output, &plans[..]) {
        (Some(format), [only]) if options.name.is_some() || options.filename.is_some() => {
            format.render_one(only)?
        }
        (Some(format), _) => format.render_one(&plans)?,
        (None, []) => session.empty_message() + "\n",
        (None, _) => layout::render(&Vec::from_iter(plans.iter().flat_map(draw)), Style::of_stdout()),
    })?;
    Ok(if options.strict && plans.iter().any(Plan::needs_fixing) {
        EXIT_HELD.into()
    } else {
        ExitCode::SUCCESS
    })
}

async fn plan_fleet_rollout(
    plan: &mut Plan,
    fleet: &Fleet,
    planned: &[&FleetRollout],
    options: &Options,
    session: &Session,
) -> anyhow::Result<()> {
    let rollout = &fleet.rollout;
    let targets = rollout.spec.target.iter().chain(&rollout.spec.targets);
    let mut objects = Vec::from_iter(targets.map(|target| format!("{} {}", target.kind, target.name)));
    objects.dedup();
    let field = objects.join(", ");
    if let Some(run) = fleet.latest().filter(|run| run.frozen && !run.phase.is_over()) {
        plan.message = format!("the run of {} for {field} is under way, with this plan", run.version);
        plan.stages = report::fleet::stages(&run);
        return Ok(());
    }
    let members = read_members(rollout, options, session).await?;
    let status = rollout.status.clone().unwrap_or_default();
    let wanted = rollout
        .spec
        .release
        .version
        .clone()
        .or(status.release)
        .filter(|wanted| Some(wanted) != status.version.as_ref());
    let next = wanted.clone().or(rollout.spec.release.version.clone()).unwrap_or("VERSION".into());
    let version = wanted.unwrap_or("the next release".into());
    let run = fairlead_fleet::preview(rollout, &version, members.clone())
        .map_err(|why| anyhow!("{}: {why}", rollout.name_any()))?;
    plan.message = format!("{version} would go to {field} in this order");
    plan.stages = planned_stages(rollout, &run);

    let mut errors = Vec::new();
    let mut holds =
        obstacles::schedule_and_gate_holds(rollout, &version, &session.cluster, &mut errors).await;
    plan.unchecked.extend(errors.drain(..).map(|error| format!("freezes and gates, since {}", error.text)));
    holds.extend(obstacles::rollout_holds(rollout, planned, &members, &session.cluster, &mut errors).await);
    plan.holds.extend(
        holds.iter().map(|Hold { reason, message, .. }| report::Hold::new(&reason.to_string(), message, [])),
    );
    plan.unchecked
        .extend(errors.into_iter().map(|error| format!("other FleetRollouts, since {}", error.text)));
    if rollout.spec.all_checks().next().is_some()
        || rollout.spec.waves.iter().any(|wave| !wave.steps.is_empty())
    {
        plan.unchecked.push(
            "what the checks and the steps need, which the operator tries before its first write".into(),
        );
    }
    // Members are inspected only for a named rollout or a file. Planning all would visit each member once per rollout.
    if options.name.is_some() || options.filename.is_some() {
        let clusters: Vec<_> =
            run.clusters.iter().filter(|cluster| cluster.state == ClusterState::Pending).collect();
        let found = obstacles::inspect_members(rollout, &next, &clusters, &members, &session.cluster).await;
        plan.add_findings(&clusters, found);
    }
    Ok(())
}

/// The members that the FleetRollout may use: those in its namespace, and those in the operator's.
async fn read_members(
    rollout: &FleetRollout,
    options: &Options,
    session: &Session,
) -> anyhow::Result<Vec<DynamicObject>> {
    let mut namespaces = vec![rollout.metadata.namespace.as_deref(), Some(&options.operator_namespace)];
    namespaces.dedup();
    let mut members = Vec::new();
    let mut errors = Vec::new();
    for namespace in namespaces.into_iter().filter(|_| rollout.spec.clusters.is_some()) {
        members.extend(
            MemberReader::new(&session.cluster, namespace, ReadMode::List)
                .objects(&mut errors)
                .await
                .into_iter()
                .flatten()
                .map(Arc::unwrap_or_clone),
        );
    }
    ensure_complete(errors)?;
    if members.is_empty() && rollout.spec.clusters.is_some() {
        let searched = &options.operator_namespace;
        eprintln!(
            "warning: there is no member beside {} or in {searched}; add one with `fairlead cluster add`, or leave out \
             spec.clusters to release in this cluster. If Fairlead runs elsewhere, pass --operator-namespace",
            rollout.name_any()
        );
    }
    Ok(members)
}

/// The waves of a run that has not begun, each with its number of clusters.
fn planned_stages(rollout: &FleetRollout, run: &FleetRunStatus) -> Vec<Stage> {
    let optional: HashMap<_, _> =
        rollout.spec.waves.iter().map(|wave| (format!("wave {}", wave.name), wave.optional)).collect();
    let mut stages = report::fleet::stages(run);
    for stage in &mut stages {
        let (severity, state) = match (stage.items.len(), optional.get(&stage.name)) {
            (0, Some(true)) => (Severity::Idle, "empty, so it is skipped".into()),
            (0, _) => (Severity::Held, "empty, which holds the run".into()),
            (1, _) => (Severity::Idle, stage.state.replacen("to come", "1 cluster", 1)),
            (count, _) => (Severity::Idle, stage.state.replacen("to come", &format!("{count} clusters"), 1)),
        };
        stage.severity = severity;
        stage.state = state;
        stage
            .items
            .iter_mut()
            .filter(|item| item.severity == Severity::Idle)
            .for_each(|item| item.state.clear());
    }
    stages
}

impl Plan {
    fn needs_fixing(&self) -> bool {
        let passes_by_itself = [Reason::Frozen, Reason::Gate].map(|reason| reason.to_string());
        self.stages.iter().any(|stage| stage.severity == Severity::Held && stage.items.is_empty())
            || self.holds.iter().any(|hold| !passes_by_itself.contains(&hold.reason))
    }

    /// Adds what the inspections found. Clusters with the same problem or the same changes are named together.
    fn add_findings(
        &mut self,
        clusters: &[&ClusterRun],
        mut found: HashMap<String, Result<Inspection, String>>,
    ) {
        let mut problems: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        let mut changes: BTreeMap<Vec<String>, Vec<String>> = BTreeMap::new();
        let mut unread = Vec::new();
        for cluster in clusters {
            match found.remove(&cluster.uid).unwrap_or(Ok(Inspection::default())) {
                Ok(inspection) => {
                    for problem in inspection.problems {
                        problems.entry(problem).or_default().push(&cluster.name);
                    }
                    changes.entry(inspection.changes).or_default().push(cluster.name.clone());
                }
                Err(why) => unread.push((&*cluster.name, why)),
            }
        }
        let changes = changes.into_iter().filter(|(fields, _)| !fields.is_empty());
        self.changes = changes.map(|(fields, clusters)| Changes { clusters, fields }).collect();
        for (problem, names) in problems {
            self.holds.push(report::Hold::new(
                "Refused",
                format!("in {}, {problem}", list(names.into_iter())),
                [],
            ));
        }
        if let Some((first, why)) = unread.first() {
            let names = list(unread.iter().map(|(name, _)| *name));
            self.unchecked.push(format!("the target and the rights in {names}. For {first}: {why}"));
        }
    }
}

async fn plan_rollout(plan: &mut Plan, single: &SingleRollout, session: &Session) -> anyhow::Result<()> {
    let name = single.rollout.name_any();
    let mut items = Vec::new();
    let mut errors = Vec::new();
    for (group, kind) in [("source", "OCIRepository"), ("kustomize", "Kustomization")] {
        let resource =
            ApiResource::from_gvk(&GroupVersionKind::gvk(&format!("{group}.toolkit.fluxcd.io"), "v1", kind));
        let reader = KindReader::dynamic(
            resource,
            &session.cluster,
            single.rollout.metadata.namespace.as_deref(),
            ReadMode::List,
        );
        for object in reader.read(&mut errors).await.into_iter().flatten() {
            let spec = &object.data["spec"];
            for (key, _) in object.annotations().iter().filter(|(_, rollout)| **rollout == name) {
                let (field, value) = match (kind, keys::substituted_variable(key)) {
                    ("Kustomization", Some(variable)) => {
                        (variable, &spec["postBuild"]["substitute"][variable])
                    }
                    ("OCIRepository", _) if key == keys::ROLLOUT => ("tag", &spec["ref"]["tag"]),
                    _ => continue,
                };
                let detail = format!("is {} now", value.as_str().unwrap_or("not set"));
                items.push(Item {
                    name: format!("{kind}/{}", object.name_any()),
                    namespace: None,
                    state: field.into(),
                    severity: Severity::Idle,
                    detail,
                });
            }
        }
    }
    ensure_complete(errors)?;
    let state = if items.is_empty() { "no Flux object names this Rollout" } else { "all at once" };
    let next =
        single.next().or(single.waiting().filter(|_| single.pin().is_none())).unwrap_or("the next release");
    let stage =
        Stage { name: "targets".into(), state: state.into(), severity: Severity::Idle, bake: None, items };
    plan.message = format!("{next} would go to these fields");
    plan.stages = vec![stage];
    Ok(())
}
