//! Reads a release's metadata from its manifest.

use fairlead_runtime::{conditions::whole_seconds, text::truncate};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::Value;

/// Version and revision are stored once per listed release, so they have to stay short.
const MAX_SHORT_TEXT_BYTES: usize = 256;
const MAX_TEXT_BYTES: usize = 4096;

/// What a top-level manifest or index says about a release.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Manifest {
    /// The annotation `org.opencontainers.image.version`.
    pub version: Option<String>,
    /// The annotation `org.opencontainers.image.revision`.
    pub revision: Option<String>,
    /// The annotation `org.opencontainers.image.created`.
    pub created: Option<Time>,
    /// The annotation `org.opencontainers.image.source`.
    pub source: Option<String>,
    /// The annotation `org.opencontainers.image.title`.
    pub title: Option<String>,
    /// The annotation `org.opencontainers.image.description`.
    pub description: Option<String>,
    /// The artifact type, or else the media type of the config or the manifest.
    pub artifact_type: Option<String>,
}

impl Manifest {
    pub(crate) fn parse(json: &[u8]) -> Result<Self, String> {
        let manifest = serde_json::from_slice(json)
            .ok()
            .filter(Value::is_object)
            .ok_or("the reply is not a manifest")?;
        let first = |places: &[&Value], limit| {
            let mut texts = places.iter().filter_map(|value| value.as_str());
            texts.find(|text| !text.is_empty()).map(|text| truncate(text, limit).into_owned())
        };
        let config = &manifest["config"];
        let annotation = |name: &str, limit| {
            let key = format!("org.opencontainers.image.{name}");
            first(&[&manifest["annotations"][&key], &config["annotations"][&key]], limit)
        };
        // jiff reads more forms than RFC 3339, and some of those the API server would refuse.
        let created =
            annotation("created", MAX_SHORT_TEXT_BYTES).filter(|text| text.as_bytes().get(4) == Some(&b'-'));
        let created =
            created.and_then(|text| text.parse().ok()).filter(|time| *time >= jiff::Timestamp::UNIX_EPOCH);
        Ok(Self {
            version: annotation("version", MAX_SHORT_TEXT_BYTES),
            revision: annotation("revision", MAX_SHORT_TEXT_BYTES),
            created: created.map(|time| Time(whole_seconds(time))),
            source: annotation("source", MAX_TEXT_BYTES),
            title: annotation("title", MAX_TEXT_BYTES),
            description: annotation("description", MAX_TEXT_BYTES),
            artifact_type: first(
                &[&manifest["artifactType"], &config["mediaType"], &manifest["mediaType"]],
                MAX_SHORT_TEXT_BYTES,
            ),
        })
    }
}

#[cfg(test)]
mod tests {
    use fairlead_strategies::{any_text, check_parser, edited_json};
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn parse(manifest: Value) -> Manifest {
        Manifest::parse(manifest.to_string().as_bytes()).unwrap()
    }

    #[test]
    fn each_field_takes_the_first_place_that_has_it() {
        let manifest = parse(json!({
            "mediaType": "manifest", "artifactType": "",
            "annotations": { "org.opencontainers.image.version": "outer", "org.opencontainers.image.revision": "" },
            "config": {
                "mediaType": "config",
                "annotations": { "org.opencontainers.image.version": "inner", "org.opencontainers.image.revision": "abc" },
            },
        }));
        let some = |text: &str| Some(text.to_owned());
        let expected = Manifest {
            version: some("outer"),
            revision: some("abc"),
            artifact_type: some("config"),
            ..Manifest::default()
        };
        assert_eq!(manifest, expected);
        assert_eq!(parse(json!({ "mediaType": "index" })).artifact_type, some("index"));
        assert!(Manifest::parse(b"<html>").is_err());
    }

    #[test]
    fn a_creation_time_is_stored_in_whole_utc_seconds_or_not_at_all() {
        let created = |text| {
            parse(json!({ "annotations": { "org.opencontainers.image.created": text } }))
                .created
                .map(|t| t.0.to_string())
        };
        assert_eq!(created("2027-01-01T01:00:00.75+01:00").unwrap(), "2027-01-01T00:00:00Z");
        assert_eq!(
            ["yesterday", "2027-01-01", "20270101T000000Z", "0000-01-01T00:00:00+01:00"].map(created),
            [const { None }; 4]
        );
    }

    #[test]
    fn a_damaged_manifest_is_refused_or_gives_no_empty_text() {
        let inputs = edited_json(&[
            serde_json::json!({ "annotations": { "org.opencontainers.image.version": "1", "org.opencontainers.image.created": "2020-01-01T00:00:00Z" }, "config": { "mediaType": "a" }, "layers": [{ "mediaType": "b" }] }),
        ]);
        check_parser(inputs, |json| {
            Manifest::parse(json.to_string().as_bytes())
                .inspect(|manifest| {
                    assert!(![&manifest.version, &manifest.artifact_type].contains(&&Some(String::new())))
                })
                .is_ok()
        });
    }

    proptest! {
        #![proptest_config(fairlead_strategies::seeded())]

        #[test]
        fn a_version_is_kept_whole_or_cut_to_its_limit(word in any_text(), count in 0..20_usize) {
            let version = word.repeat(count);
            let stored = parse(json!({ "annotations": { "org.opencontainers.image.version": version } })).version;
            prop_assert_eq!(stored.is_none(), version.is_empty());
            let stored = stored.unwrap_or_default();
            prop_assert!(stored.len() <= MAX_SHORT_TEXT_BYTES);
            prop_assert_eq!(stored == version, version.len() <= MAX_SHORT_TEXT_BYTES);
        }
    }
}
