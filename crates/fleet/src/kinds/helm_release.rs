//! The chart version or a value of a Flux HelmRelease.
//!
//! After Flux's own rollback, the latest Helm release is `deployed` with the earlier chart and values, and putting
//! those back in the spec makes no further release. So the history is compared by content, and never by release number.
//!
//! A condition's `observedGeneration` proves nothing. Flux may give it the generation of an edit that it has not read.

use fairlead_api::fleet::Target;
use fairlead_health::{Deployer, Item, Progress, Search, is_transient};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use super::{Evidence, Kind, items, path::Path};

/// Parts of source-controller's messages about a chart that is not in its repository.
const NO_SUCH_CHART: [&str; 4] = ["invalid chart reference", "chart pull error", "not found", "no chart"];

pub(super) struct HelmRelease;

fn path(field: &Target) -> Path {
    match &field.value {
        Some(value) => Path::below(&["spec", "values"], value),
        None => Path::of_keys(&["spec", "chart", "spec", "version"]),
    }
}

fn ignores_version(chart: &Value) -> bool {
    ["GitRepository", "Bucket"].iter().any(|kind| chart["spec"]["sourceRef"]["kind"] == *kind)
}

impl Kind for HelmRelease {
    fn api_version<'a>(&self, _: &'a Target) -> &'a str {
        "helm.toolkit.fluxcd.io/v2"
    }

    fn settings(&self) -> &'static [&'static str] {
        &["value", "image", "template"]
    }

    fn invalid_settings_reason(&self, target: &Target) -> Option<String> {
        (target.image.is_some() && target.value.is_none()).then(|| "takes an image only with a value".into())
    }

    fn read(&self, field: &Target, object: &Value) -> Result<String, String> {
        let spec = &object["spec"];
        let is_overridden =
            |value: &String| items(&spec["valuesFrom"]).any(|from| from["targetPath"] == *value);
        match &field.value {
            Some(value) if is_overridden(value) => Err(format!(
                "has {value} as a targetPath in spec.valuesFrom, which outranks spec.values; remove it"
            )),
            Some(value) => path(field).read(object, value),
            None if spec["chart"].is_null() => {
                Err("takes its chart from spec.chartRef; target that OCIRepository, or name a value".into())
            }
            None if ignores_version(&spec["chart"]) => {
                Err("takes its chart from Git or a bucket, for which Flux ignores the version; name a value"
                    .into())
            }
            None => path(field).read(object, "spec.chart.spec.version"),
        }
    }

    fn write(&self, field: &Target, object: &mut Value, content: &str) {
        path(field).write(object, content);
    }

    fn managed_path(&self, field: &Target, _: &Value) -> Vec<String> {
        path(field).managed_fields_keys()
    }

    fn evidence(&self, _: &Target, object: &Value) -> Evidence {
        Evidence::Deployer(Box::new(helm_release_deployer(object, None)))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    metadata: ObjectMeta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    suspend: bool,
    kube_config: Option<Value>,
    target_namespace: Option<String>,
    chart: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: Option<i64>,
    conditions: Vec<Condition>,
    history: Vec<Release>,
    last_attempted_generation: Option<i64>,
    last_attempted_revision: String,
    last_attempted_revision_digest: String,
    last_attempted_config_digest: String,
    upgrade_failures: u32,
    install_failures: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
    observed_generation: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Release {
    version: i64,
    status: String,
    chart_version: String,
    config_digest: String,
}

/// What a HelmRelease reports. `chart_revision` is what its OCIRepository has fetched, if that is the target.
pub(crate) fn helm_release_deployer(object: &Value, chart_revision: Option<&str>) -> Deployer {
    let manifest = Manifest::deserialize(object).unwrap_or_default();
    let ObjectMeta { name, namespace, generation, .. } = manifest.metadata.clone();
    let name = name.unwrap_or_default();
    let namespace = namespace.unwrap_or_default();
    // A new tag leaves the HelmRelease's generation alone.
    let digest = chart_revision.and_then(|revision| revision.rsplit('@').next());
    let is_attempted = manifest.status.last_attempted_generation == generation
        && digest.is_none_or(|digest| digest == manifest.status.last_attempted_revision_digest);
    let is_running = manifest.condition("Ready").is_some_and(|ready| ready.status == "Unknown");
    // The inventory is written only once an upgrade is over, and not at all before Flux 2.8.
    let search = Search::Labels {
        namespace: manifest.spec.target_namespace.clone().unwrap_or(namespace.clone()),
        selector: format!("helm.toolkit.fluxcd.io/name={name},helm.toolkit.fluxcd.io/namespace={namespace}"),
    };
    Deployer {
        attempt: format!("{generation:?} {digest:?}"),
        progress: manifest.progress(is_attempted),
        awaits_earlier_release: is_running && !is_attempted,
        items: Item::from_inventory(&object["status"]["inventory"]),
        search: Some(search),
        ..Deployer::new(object)
    }
}

impl Manifest {
    fn condition(&self, name: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.r#type == name)
    }

    fn current(&self, name: &str, status: &str) -> Option<&Condition> {
        self.condition(name)
            .filter(|found| found.status == status && found.observed_generation == self.metadata.generation)
    }

    /// Whether the latest Helm release has the chart and the values of the spec.
    fn is_deployed(&self) -> bool {
        let Some(latest) = self.status.history.iter().max_by_key(|release| release.version) else {
            return false;
        };
        // A range matches whichever version Flux has picked.
        let exact = |version: &str| semver::Version::parse(version.trim_start_matches('v')).ok();
        let chart = &self.spec.chart;
        let wanted = chart["spec"]["version"].as_str().filter(|_| !ignores_version(chart)).and_then(exact);
        let is_wanted =
            |wanted| exact(&latest.chart_version).is_some_and(|found| found.cmp_precedence(&wanted).is_eq());
        latest.status == "deployed"
            && latest.chart_version == self.status.last_attempted_revision
            && latest.config_digest == self.status.last_attempted_config_digest
            && wanted.is_none_or(is_wanted)
    }

    fn progress(&self, is_attempted: bool) -> Progress {
        if self.spec.kube_config.is_some() {
            return Progress::Blocked(
                "its spec.kubeConfig deploys to another cluster; release to that one".into(),
            );
        }
        let is_observed = self.status.observed_generation == self.metadata.generation;
        if is_attempted && is_observed && self.is_deployed() && self.current("Ready", "True").is_some() {
            return Progress::Done;
        }
        if self.spec.suspend {
            return Progress::Blocked("it is suspended; resume it".into());
        }
        let unready = self.current("Ready", "False");
        if let Some(failure) = self.failure(unready).filter(|_| is_attempted) {
            return Progress::Stalled(failure);
        }
        let Some(Condition { reason, message, .. }) =
            unready.filter(|ready| !is_action_result(&ready.reason))
        else {
            return match self.current("Ready", "Unknown").filter(|_| is_attempted) {
                Some(running) => Progress::CheckingHealth(running.message.clone()),
                None => Progress::Pending("Flux has not begun to release it".into()),
            };
        };
        let why = format!("{reason}: {message}");
        match &**reason {
            "DependencyNotReady" => Progress::AwaitingDependency(why),
            _ if is_transient(message) || (is_attempted && self.is_deployed()) => {
                Progress::AwaitingRetry(why)
            }
            "SourceNotReady" | "ArtifactFailed"
                if !NO_SUCH_CHART.iter().any(|words| message.contains(words)) =>
            {
                Progress::Pending(why)
            }
            _ => Progress::Failing(why),
        }
    }

    /// Why Helm's latest action has failed. Flux resets its counts of failures when the spec or the chart changes.
    fn failure(&self, unready: Option<&Condition>) -> Option<String> {
        let has_failed = self.status.upgrade_failures > 0 || self.status.install_failures > 0;
        let is_over = unready.is_some_and(|ready| is_action_result(&ready.reason)) && !self.is_deployed();
        let has_failed_test = unready.is_some_and(|ready| ready.reason == "TestFailed");
        if !(has_failed || is_over || has_failed_test) {
            return None;
        }
        let cause = self.current("TestSuccess", "False").or(self.current("Released", "False")).or(unready);
        let cause = cause.map_or("Helm has failed, and Flux tries again", |cause| &cause.message);
        Some(match self.current("Remediated", "True") {
            Some(_) => format!("Flux has undone the release itself: {cause}"),
            None => cause.to_owned(),
        })
    }
}

/// Whether a reason of `Ready` tells how an action of Helm has ended.
fn is_action_result(reason: &str) -> bool {
    ["Install", "Upgrade", "Test", "Rollback", "Uninstall"].iter().any(|action| reason.starts_with(action))
}
