//! The kinds that can be released to. Each is one module behind [`Kind`]. No I/O.

mod application;
mod custom;
mod flux;
mod helm_release;
mod path;
#[cfg(test)]
mod tests;
mod workload;

use fairlead_api::fleet::Target;
use fairlead_health::Deployer;
use kube::core::GroupVersionKind;
use serde_json::{Value, json};

pub(crate) use self::{custom::progress_from_conditions, helm_release::helm_release_deployer, path::Path};

/// The kinds that a target can name without a path. The CRD's validation rule for a target lists the same kinds.
static KINDS: &[(&str, &dyn Kind)] = &[
    ("Deployment", &workload::WORKLOAD),
    ("StatefulSet", &workload::WORKLOAD),
    ("DaemonSet", &workload::WORKLOAD),
    ("CronJob", &workload::CRON_JOB),
    ("Kustomization", &flux::Kustomization),
    ("OCIRepository", &flux::OciRepository),
    ("HelmRelease", &helm_release::HelmRelease),
    ("Application", &application::Application),
];

/// The settings that a target of any kind may have.
const COMMON_SETTINGS: [&str; 5] = ["kind", "name", "namespace", "optional", "takeOver"];

/// How to set a field in objects of one kind, and where to look for the result.
///
/// An error is a clause that follows the object's name, and ends with the remedy.
pub(crate) trait Kind: Sync {
    fn api_version<'a>(&self, target: &'a Target) -> &'a str;

    /// The settings that a target of this kind may have, besides the common ones.
    fn settings(&self) -> &'static [&'static str];

    /// What is wrong with a target's settings.
    fn invalid_settings_reason(&self, _target: &Target) -> Option<String> {
        None
    }

    /// One `Target` for each field that `target` names in this object, such as each matching container. The main one is
    /// first. The other methods take one of these as `field`.
    fn fields(&self, target: &Target, _object: &Value) -> Result<Vec<Target>, String> {
        Ok(vec![target.clone()])
    }

    /// What the field holds, which for an image is the tag and the digest. Empty means that it is not set.
    fn read(&self, field: &Target, object: &Value) -> Result<String, String>;

    /// The inverse of [`read`](Self::read).
    fn write(&self, field: &Target, object: &mut Value, content: &str);

    /// The keys that lead to the field in `managedFields`.
    fn managed_path(&self, field: &Target, object: &Value) -> Vec<String>;

    /// The image whose tag the field holds. `None` if the field cannot hold a digest.
    fn image(&self, field: &Target, _object: &Value) -> Option<Image> {
        Image::for_text_field(field)
    }

    /// What shows whether the object runs its present spec.
    fn evidence(&self, field: &Target, object: &Value) -> Evidence;

    /// Why a new value would not take effect.
    fn paused_reason(&self, object: &Value) -> Option<&'static str> {
        (object["spec"]["suspend"] == true).then_some("is suspended; resume it")
    }

    /// Why a first write would do more than release the value, such as applying changes that wait for a person.
    fn unsafe_write_reason(&self, _object: &Value) -> Option<String> {
        None
    }

    /// A controller that `managedFields` does not show and that would put the field back, with the remedy.
    fn competing_manager(&self, _object: &Value) -> Option<(String, &'static str)> {
        None
    }

    /// Whether a workload that the object lists belongs to another object of this kind.
    fn is_deployed_by_another(&self, _object: &Value, _workload: &Value) -> bool {
        false
    }

    /// A merge patch without which the object's controller would not act on the present spec.
    fn sync_patch(&self, _object: &Value, _is_revert: bool) -> Option<Value> {
        None
    }
}

/// A repository, with what is needed to ask for a digest in it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Image {
    /// `None` if the field does not tell.
    pub(crate) repository: Option<String>,
    /// In the object's namespace.
    pub(crate) pull_secrets: Vec<String>,
    pub(crate) service_account: Option<String>,
    pub(crate) is_insecure: bool,
}

pub(crate) enum Evidence {
    /// Nothing needs to be waited for once the field is written.
    Written,
    /// The object's own Pods.
    Workload,
    /// What Flux reports, and the objects in the Kustomization's inventory.
    Kustomization,
    /// The Kustomizations or HelmReleases that use the OCIRepository.
    OciRepository,
    /// What its controller reports, and the workloads that it deploys.
    Deployer(Box<Deployer>),
    /// The target's `health`, and the workloads that the object owns.
    Custom,
}

/// The implementation for the target's kind. A target with a path may be of any kind.
pub(crate) fn for_target(target: &Target) -> &'static dyn Kind {
    if target.path.is_some() {
        return &custom::Custom;
    }
    match KINDS.iter().find(|(name, _)| *name == target.kind) {
        Some((_, kind)) => *kind,
        // The CRD admits no such target.
        None => &workload::WORKLOAD,
    }
}

pub(crate) fn group_version_kind(target: &Target) -> GroupVersionKind {
    let api_version = for_target(target).api_version(target);
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    GroupVersionKind::gvk(group, version, &target.kind)
}

/// What is wrong with a target, as a sentence of its own.
pub(crate) fn invalid_target_reason(target: &Target) -> Option<String> {
    let kind = for_target(target);
    let settings = json!(target);
    let mut settings = settings.as_object().into_iter().flatten().map(|(name, _)| &**name);
    let stray = settings.find(|name| !COMMON_SETTINGS.contains(name) && !kind.settings().contains(name));
    let template = target.template.as_deref();
    let path = target.path.as_ref().or(target.value.as_ref());
    let why = if let Some(stray) = stray {
        format!("takes no {stray}; remove it")
    } else if template.is_some() && !target.is_free_form() {
        "has a template, which only a path, value, parameter or variable takes".to_owned()
    } else if template.is_some_and(|template| template.matches("$(VERSION)").count() != 1) {
        "has a template that must have $(VERSION) in it once".to_owned()
    } else if let Some(path) = path.filter(|path| Path::parse(path).is_none()) {
        format!("has {path:?}, which is not a path such as image.tag or containers[name=app].image")
    } else if let Some(path) =
        path.filter(|path| Path::parse(path).is_some_and(|path| path.sets_its_own_selector()))
    {
        format!(
            "has {path:?}, which selects a list's item by the field that the release changes; select it by another field"
        )
    } else {
        kind.invalid_settings_reason(target)?
    };
    Some(format!("the target {} {} {why}", target.kind, target.name))
}

impl Image {
    fn in_repository(repository: &str) -> Self {
        Self { repository: Some(repository.to_owned()), ..Self::default() }
    }

    /// The image for a string field such as a Helm value. `None` if the template has text after the version, where a digest
    /// would go.
    fn for_text_field(field: &Target) -> Option<Self> {
        let prefix = field.template.as_deref().unwrap_or("$(VERSION)").strip_suffix("$(VERSION)")?;
        let repository = match prefix {
            "" => field.image.as_deref(),
            prefix => Some(prefix.strip_suffix(':')?),
        };
        field.is_free_form().then(|| repository.map(Self::in_repository).unwrap_or_default())
    }
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(value: &Value) -> impl Iterator<Item = &Value> + Clone {
    value.as_array().into_iter().flatten()
}

/// The keys of these fields in `managedFields`.
fn managed_keys<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    names.into_iter().map(|name| format!("f:{name}")).collect()
}
