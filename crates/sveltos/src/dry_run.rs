//! Evaluates a source once, writing nothing, by the same code that the controllers use.

use fairlead_api::sveltos::{ClassifierSpec, EventSourceSpec, HealthCheckSpec, Object};
use fairlead_evaluate::{sandbox::Sandbox, script::Answer, version::ClusterVersion};
use fairlead_runtime::{Cluster, Error, Event};
use kube::{Resource, ResourceExt, core::DynamicObject};
use serde_json::Value;

use crate::{
    Settings,
    evaluation::{Environment, Evaluation, Origin, Problem, cluster_version},
    kinds::{ReportSpec, SourceKind},
    report::{Fit, bodies_dropped_warning, fit_to_limit, local_report},
};

/// What a source is tried against.
#[derive(Clone, Copy)]
pub enum Objects<'a> {
    /// A cluster as it is now.
    Live(&'a Cluster),
    /// These objects.
    Given(&'a [DynamicObject]),
}

/// The outcome of [`dry_run_source`].
pub struct DryRun {
    /// The evaluation's result.
    pub answer: Answer,
    /// Whether the source's selectors matched any object.
    pub has_selected: bool,
    /// The report that the agent would write.
    pub report: Value,
    /// The Events that the agent would record.
    pub warnings: Vec<Event>,
}

/// Why a source gave no answer.
#[derive(Debug)]
pub struct DryRunError {
    /// What the agent would put in its Event, or why the input is not a valid source.
    pub message: String,
    /// The cluster's error, if a request failed.
    pub cause: Option<Error>,
}

impl<T: Into<String>> From<T> for DryRunError {
    fn from(message: T) -> Self {
        Self { message: message.into(), cause: None }
    }
}

/// Evaluates a Classifier, HealthCheck or EventSource. `version`, if set, is used instead of the cluster's.
/// When a script prints something, `output` is called with the script's place in the spec and the text.
///
/// # Errors
///
/// If `source` is of another kind, or its evaluation fails.
pub async fn dry_run_source(
    source: &Value,
    (objects, version): (Objects<'_>, Option<ClusterVersion>),
    sandbox: &Sandbox,
    settings: &Settings,
    output: &(dyn Fn(&str, &str) + Sync),
) -> Result<DryRun, DryRunError> {
    let origin = match objects {
        Objects::Live(cluster) => Origin::Listed(cluster),
        Objects::Given(objects) => Origin::Given(objects),
    };
    let env = Environment {
        origin,
        sandbox,
        settings,
        counters: &Default::default(),
        deadline: None,
        warnings: Vec::new(),
        output,
    };
    let is_ours = source["apiVersion"] == *Object::<ClassifierSpec>::api_version(&());
    match source["kind"].as_str().filter(|_| is_ours) {
        Some("Classifier") => dry_run_kind::<ClassifierSpec>(source, version, env).await,
        Some("HealthCheck") => dry_run_kind::<HealthCheckSpec>(source, version, env).await,
        Some("EventSource") => dry_run_kind::<EventSourceSpec>(source, version, env).await,
        _ => {
            Err("it is not a Classifier, HealthCheck or EventSource of lib.projectsveltos.io/v1beta1".into())
        }
    }
}

async fn dry_run_kind<K: SourceKind>(
    manifest: &Value,
    version: Option<ClusterVersion>,
    mut env: Environment<'_>,
) -> Result<DryRun, DryRunError> {
    let source: Object<K> = serde_path_to_error::deserialize(manifest).map_err(|error| error.to_string())?;
    // kubectl would refuse an unknown field. Ignoring it here would evaluate something that the author did not mean.
    let mut unknown = None;
    let _: Result<K, _> =
        serde_ignored::deserialize(&manifest["spec"], |field| _ = unknown.get_or_insert(field.to_string()));
    if let Some(field) = unknown {
        return Err(format!("spec.{} is no field of this kind", field.replace(".?", "")).into());
    }
    let mut evaluation = Evaluation::new(&source, env.settings).map_err(|problem| problem.to_string())?;
    let version = match (version, env.origin) {
        (None, Origin::Listed(cluster)) if evaluation.needs_version() => {
            Some(cluster_version(cluster).await.map_err(|error| error.to_string())?)
        }
        (None, _) if evaluation.needs_version() => {
            return Err(
                "it constrains the cluster's version, which files do not have; give --kubernetes-version"
                    .into(),
            );
        }
        (version, _) => version,
    };
    evaluation.run(version, &mut env).await.map_err(|problem| DryRunError {
        message: problem.to_string(),
        cause: if let Problem::Cluster(_, error) = problem { Some(error) } else { None },
    })?;
    let answer = evaluation.answer().cloned().ok_or("the evaluation did not finish")?;

    let name = source.name_any();
    let mut report = local_report::<K>(&name, env.settings);
    report.spec = K::Report::new(&name, &answer);
    match fit_to_limit(&mut report, env.settings.max_report_bytes) {
        Fit::Whole => {}
        Fit::WithoutBodies => env.warnings.push(bodies_dropped_warning(env.settings)),
        Fit::TooLarge(bytes) => {
            return Err(format!("the report would take {bytes} bytes, which is over the limit").into());
        }
    }
    Ok(DryRun {
        answer,
        has_selected: evaluation.has_selected(),
        report: serde_json::json!(report),
        warnings: env.warnings,
    })
}
