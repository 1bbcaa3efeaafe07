//! A variable of a Flux Kustomization, and the tag of an OCIRepository.

use fairlead_api::fleet::Target;
use serde_json::Value;

use super::{Evidence, Image, Kind, managed_keys, path::Path, text};

pub(super) struct Kustomization;

fn variable(field: &Target) -> Path {
    Path::of_keys(&["spec", "postBuild", "substitute", field.variable.as_deref().unwrap_or_default()])
}

impl Kind for Kustomization {
    fn api_version<'a>(&self, _: &'a Target) -> &'a str {
        "kustomize.toolkit.fluxcd.io/v1"
    }

    fn settings(&self) -> &'static [&'static str] {
        &["variable", "image", "template"]
    }

    fn read(&self, field: &Target, object: &Value) -> Result<String, String> {
        variable(field).read(object, "spec.postBuild.substitute")
    }

    fn write(&self, field: &Target, object: &mut Value, content: &str) {
        let had_post_build = object["spec"]["postBuild"].is_object();
        variable(field).write(object, content);
        // Without `postBuild`, Flux would stop filling in the defaults of other variables.
        if had_post_build && object["spec"].is_object() && object["spec"]["postBuild"].is_null() {
            object["spec"]["postBuild"] = serde_json::json!({ "substitute": {} });
        }
    }

    fn managed_path(&self, field: &Target, _: &Value) -> Vec<String> {
        variable(field).managed_fields_keys()
    }

    fn evidence(&self, _: &Target, _: &Value) -> Evidence {
        Evidence::Kustomization
    }
}

pub(super) struct OciRepository;

impl Kind for OciRepository {
    fn api_version<'a>(&self, _: &'a Target) -> &'a str {
        "source.toolkit.fluxcd.io/v1"
    }

    fn settings(&self) -> &'static [&'static str] {
        &[]
    }

    fn read(&self, _: &Target, object: &Value) -> Result<String, String> {
        let reference = &object["spec"]["ref"];
        match (text(&reference["tag"]), text(&reference["digest"])) {
            _ if !text(&reference["semver"]).is_empty() => {
                Err("has spec.ref.semver, which outranks the tag; remove it".into())
            }
            (tag, "") => Ok(tag.to_owned()),
            (tag, digest) => Ok(format!("{tag}@{digest}")),
        }
    }

    fn write(&self, _: &Target, object: &mut Value, content: &str) {
        let (tag, digest) = content.split_once('@').unwrap_or((content, ""));
        Path::of_keys(&["spec", "ref", "tag"]).write(object, tag);
        Path::of_keys(&["spec", "ref", "digest"]).write(object, digest);
    }

    fn managed_path(&self, _: &Target, object: &Value) -> Vec<String> {
        managed_keys([
            "spec",
            "ref",
            if object["spec"]["ref"]["digest"].is_null() { "tag" } else { "digest" },
        ])
    }

    fn image(&self, _: &Target, object: &Value) -> Option<Image> {
        let spec = &object["spec"];
        Some(Image {
            pull_secrets: Vec::from_iter(spec["secretRef"]["name"].as_str().map(str::to_owned)),
            service_account: spec["serviceAccountName"].as_str().map(str::to_owned),
            is_insecure: spec["insecure"] == true,
            ..Image::in_repository(text(&spec["url"]).trim_start_matches("oci://"))
        })
    }

    fn evidence(&self, _: &Target, _: &Value) -> Evidence {
        Evidence::OciRepository
    }
}
