//! The images of a Deployment, StatefulSet, DaemonSet or CronJob.

use std::collections::BTreeSet;

use fairlead_api::fleet::Target;
use fairlead_health::{Workload, split_image};
use serde_json::{Value, json};

use super::{Evidence, Image, Kind, items, managed_keys, text};

const LISTS: [&str; 2] = ["containers", "initContainers"];
const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

pub(super) struct PodTemplate {
    api_version: &'static str,
    /// A JSON pointer to the template.
    pointer: &'static str,
    /// Whether a change of the template replaces Pods.
    rolls_out: bool,
}

pub(super) static WORKLOAD: PodTemplate =
    PodTemplate { api_version: "apps/v1", pointer: "/spec/template", rolls_out: true };
pub(super) static CRON_JOB: PodTemplate =
    PodTemplate { api_version: "batch/v1", pointer: "/spec/jobTemplate/spec/template", rolls_out: false };

struct Container<'a> {
    list: &'static str,
    position: usize,
    name: &'a str,
    repository: &'a str,
    /// The tag and the digest.
    reference: &'a str,
}

impl PodTemplate {
    fn template<'a>(&self, object: &'a Value) -> &'a Value {
        object.pointer(self.pointer).unwrap_or(&Value::Null)
    }

    fn containers<'a>(&self, object: &'a Value) -> Vec<Container<'a>> {
        let mut all = Vec::new();
        for list in LISTS {
            for (position, container) in items(&self.template(object)["spec"][list]).enumerate() {
                let image = text(&container["image"]);
                let repository = split_image(image).0;
                let reference = image[repository.len()..].trim_start_matches(':');
                all.push(Container { list, position, name: text(&container["name"]), repository, reference });
            }
        }
        all
    }

    fn container<'a>(&self, field: &Target, object: &'a Value) -> Option<Container<'a>> {
        self.containers(object)
            .into_iter()
            .find(|container| field.container.as_deref() == Some(container.name))
    }

    /// The repository that all containers share, or else that of the container which `kubectl logs` would show.
    fn main_repository<'a>(&self, all: &[Container<'a>], object: &Value) -> Option<&'a str> {
        let main = all.iter().filter(|container| container.list == LISTS[0]);
        let repositories: BTreeSet<&str> = main.map(|container| container.repository).collect();
        let default = &self.template(object)["metadata"]["annotations"][DEFAULT_CONTAINER];
        let named =
            all.iter().find(|container| default == container.name).map(|container| container.repository);
        repositories.first().copied().filter(|_| repositories.len() == 1).or(named)
    }
}

impl Kind for PodTemplate {
    fn api_version<'a>(&self, _: &'a Target) -> &'a str {
        self.api_version
    }

    fn settings(&self) -> &'static [&'static str] {
        &["container", "image"]
    }

    fn invalid_settings_reason(&self, target: &Target) -> Option<String> {
        (target.container.is_some() && target.image.is_some())
            .then(|| "takes container or image, not both".into())
    }

    fn fields(&self, target: &Target, object: &Value) -> Result<Vec<Target>, String> {
        let all = self.containers(object);
        let repository = target.image.as_deref().or_else(|| self.main_repository(&all, object));
        let is_picked = |container: &&Container<'_>| match &target.container {
            Some(name) => container.name == name,
            None => Some(container.repository) == repository,
        };
        let field = |(position, container): (usize, &Container<'_>)| Target {
            container: Some(container.name.to_owned()),
            optional: target.optional || position > 0,
            ..target.clone()
        };
        let fields: Vec<Target> = all.iter().filter(is_picked).enumerate().map(field).collect();
        if fields.is_empty() {
            let names = all.iter().map(|container| format!("{} ({})", container.name, container.repository));
            let names = Vec::from_iter(names).join(", ");
            return Err(match (&target.container, &target.image) {
                (Some(name), _) => {
                    format!("has no container {name}, but {names}; correct the target's container")
                }
                (_, Some(image)) => format!("has no image {image}, but {names}; correct the target's image"),
                _ => format!("has the containers {names}; name one in the target's container or image"),
            });
        }
        Ok(fields)
    }

    fn read(&self, field: &Target, object: &Value) -> Result<String, String> {
        let container = self.container(field, object).ok_or("has lost its container; put it back")?;
        Ok(container.reference.to_owned())
    }

    fn write(&self, field: &Target, object: &mut Value, content: &str) {
        let Some(Container { list, position, repository, .. }) = self.container(field, object) else {
            return;
        };
        let image = join_image(repository, content);
        if let Some(place) = object.pointer_mut(&format!("{}/spec/{list}/{position}/image", self.pointer)) {
            *place = image.into();
        }
    }

    fn managed_path(&self, field: &Target, object: &Value) -> Vec<String> {
        let list = self.container(field, object).map_or(LISTS[0], |container| container.list);
        let mut path = managed_keys(self.pointer.split('/').skip(1).chain(["spec", list]));
        path.push(format!("k:{}", json!({ "name": field.container })));
        path.push("f:image".into());
        path
    }

    fn image(&self, field: &Target, object: &Value) -> Option<Image> {
        let pod = &self.template(object)["spec"];
        Some(Image {
            pull_secrets: items(&pod["imagePullSecrets"])
                .map(|secret| text(&secret["name"]).to_owned())
                .collect(),
            service_account: Some(pod["serviceAccountName"].as_str().unwrap_or("default").to_owned()),
            ..Image::in_repository(self.container(field, object)?.repository)
        })
    }

    fn evidence(&self, _: &Target, _: &Value) -> Evidence {
        if self.rolls_out { Evidence::Workload } else { Evidence::Written }
    }

    /// A suspended CronJob has the release whenever it runs again.
    fn paused_reason(&self, object: &Value) -> Option<&'static str> {
        Workload::paused_reason_of(object).filter(|_| self.rolls_out)
    }
}

/// `reference` is a tag, a digest after `@`, both, or empty.
pub(super) fn join_image(repository: &str, reference: &str) -> String {
    let colon = if reference.is_empty() || reference.starts_with('@') { "" } else { ":" };
    format!("{repository}{colon}{reference}")
}
