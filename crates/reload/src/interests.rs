//! Which objects a workload restarts for, by stakater's annotations. No I/O.

use fairlead_runtime::{Event, names::fingerprint, text::truncate};
use regex::bytes::{Regex, RegexBuilder};

use crate::{
    ConfigKind, Settings, annotations,
    baseline::RestartOn,
    config::{Config, ConfigRef},
    policy::annotation_keys,
    workload::Workload,
};

/// The most regular expressions in one annotation. Plain names are not counted.
const MAX_EXPRESSIONS: usize = 32;
const MAX_COMPILED_BYTES: usize = 64 << 10;

/// A workload's policies with their patterns compiled.
pub(crate) struct Interests<'a> {
    workload: &'a Workload,
    settings: &'a Settings,
    /// Whether a Reloader lists the workload.
    is_listed: bool,
    /// By [`ConfigKind`], the patterns that are not plain names.
    expressions: [Vec<Regex>; 3],
    pub(crate) warnings: Vec<Event>,
}

/// Whether a workload's annotations ask for a restart when an object changes.
#[derive(Clone, Copy, PartialEq)]
enum OptIn {
    No,
    /// Only if the object has the `match` annotation.
    IfMatch,
    Yes,
}

impl<'a> Interests<'a> {
    pub(crate) fn new(workload: &'a Workload, is_listed: bool, settings: &'a Settings) -> Self {
        let mut warnings = Vec::new();
        let expressions = ConfigKind::ALL.map(|kind| {
            let patterns: Vec<_> =
                workload.policy(kind).patterns.iter().filter(|pattern| !is_plain(pattern)).collect();
            let key = annotations::name(annotation_keys(kind).reload);
            let mut warn =
                |what: String| warnings.push(Event::warning("InvalidPattern", format!("{key}: {what}")));
            if patterns.len() > MAX_EXPRESSIONS {
                warn(format!(
                    "only the first {MAX_EXPRESSIONS} regular expressions count, besides any number of names"
                ));
            }
            let (valid, invalid): (Vec<_>, Vec<_>) =
                patterns.iter().take(MAX_EXPRESSIONS).map(|p| compile(p)).partition(Result::is_ok);
            let reasons: Vec<_> = invalid.into_iter().filter_map(Result::err).collect();
            if !reasons.is_empty() {
                warn(format!(
                    "{}. Write regular expressions with no comma inside, between commas",
                    reasons.join("; ")
                ));
            }
            valid.into_iter().flatten().collect()
        });
        Self { workload, settings, is_listed, expressions, warnings }
    }

    /// Whether any object of the kind could matter.
    pub(crate) fn includes_kind(&self, kind: ConfigKind) -> bool {
        let policy = self.workload.policy(kind);
        let is_used = self.workload.references.keys().any(|config_ref| config_ref.kind == kind);
        policy.has_patterns() || (is_used && (self.is_listed || self.is_auto(kind) || policy.opts_in()))
    }

    /// Whether a change of the object can restart the workload, leaving aside the object's own annotations.
    pub(crate) fn includes(&self, config_ref: &ConfigRef) -> bool {
        self.is_covered_by_reloader(config_ref) || self.opt_in(config_ref) != OptIn::No
    }

    pub(crate) fn matches_pattern(&self, config_ref: &ConfigRef) -> bool {
        let name = config_ref.name.as_bytes();
        let is_plain_match = |pattern: &String| {
            pattern.len() == name.len()
                && is_plain(pattern)
                && pattern.bytes().zip(name).all(|(wanted, found)| wanted == b'.' || wanted == *found)
        };
        self.workload.policy(config_ref.kind).patterns.iter().any(is_plain_match)
            || self.expressions[config_ref.kind as usize].iter().any(|expression| expression.is_match(name))
    }

    /// A fingerprint of the patterns and exclusions. Empty if there are no patterns.
    pub(crate) fn patterns_fingerprint(&self) -> String {
        let policies = ConfigKind::ALL.map(|kind| self.workload.policy(kind));
        let lists = policies.map(|policy| [policy.patterns.join(","), policy.excluded.join(",")]);
        // Stored fingerprints may predate SecretProviderClasses, and must stay the same.
        let kinds = if policies[ConfigKind::SecretProviderClass as usize].has_patterns() { 3 } else { 2 };
        let parts: Vec<_> = lists.iter().take(kinds).flatten().map(String::as_str).collect();
        if policies.iter().any(|policy| policy.has_patterns()) { fingerprint(&parts) } else { String::new() }
    }

    /// `config` is `None` for an object that does not exist.
    pub(crate) fn restart_on(&self, config_ref: &ConfigRef, config: Option<&Config>) -> RestartOn<'a> {
        let is_opted_in = match self.opt_in(config_ref) {
            OptIn::No => false,
            OptIn::IfMatch => config.is_none_or(|config| !config.is_ignored && config.is_match),
            OptIn::Yes => config.is_none_or(|config| !config.is_ignored),
        };
        let is_opted_in = is_opted_in && !self.workload.is_suspended;
        if config_ref.kind == ConfigKind::SecretProviderClass {
            // A class has contents only from a rotation until the Pods are replaced.
            return RestartOn { change: is_opted_in, keys: None, creation: is_opted_in, deletion: false };
        }
        let is_searched =
            self.workload.policy(config_ref.kind).searches && config.is_some_and(|config| config.is_match);
        let is_only_auto =
            !self.matches_pattern(config_ref) && !is_searched && !self.is_covered_by_reloader(config_ref);
        let reference = self.workload.references.get(config_ref).filter(|_| is_only_auto);
        RestartOn {
            change: is_opted_in || self.is_covered_by_reloader(config_ref),
            keys: reference.and_then(|reference| reference.keys.as_ref()),
            creation: is_opted_in && self.settings.on_create,
            deletion: is_opted_in && self.settings.on_delete,
        }
    }

    fn is_covered_by_reloader(&self, config_ref: &ConfigRef) -> bool {
        self.is_listed
            && config_ref.kind != ConfigKind::SecretProviderClass
            && self.workload.references.contains_key(config_ref)
    }

    fn is_auto(&self, kind: ConfigKind) -> bool {
        self.workload
            .policy(kind)
            .auto
            .unwrap_or(self.settings.reloads_all && !self.workload.id.kind.is_batch())
    }

    fn opt_in(&self, config_ref: &ConfigRef) -> OptIn {
        let policy = self.workload.policy(config_ref.kind);
        let is_used =
            self.workload.references.get(config_ref).is_some_and(|reference| reference.container.is_some());
        if policy.excluded.contains(&config_ref.name) {
            OptIn::No
        } else if self.matches_pattern(config_ref) || (is_used && self.is_auto(config_ref.kind)) {
            OptIn::Yes
        } else if is_used && policy.searches {
            OptIn::IfMatch
        } else {
            OptIn::No
        }
    }
}

/// Most patterns are names, in which only a dot is special, and are not worth compiling.
fn is_plain(pattern: &str) -> bool {
    pattern.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
}

/// Unicode is off, because names are ASCII and Unicode's classes would take most of the size limit.
fn compile(pattern: &str) -> Result<Regex, String> {
    let built =
        RegexBuilder::new(&format!("^{pattern}$")).unicode(false).size_limit(MAX_COMPILED_BYTES).build();
    built.map_err(|error| {
        let text = error.to_string();
        let reason =
            text.lines().last().unwrap_or_default().trim_start_matches("error: ").trim_end_matches('.');
        format!("{:?} is skipped ({reason})", truncate(pattern, 80))
    })
}

#[cfg(test)]
mod tests {
    use fairlead_api::stakater::{AUTO, CONFIG_MAPS, IGNORE, MATCH, SEARCH, SECRETS};
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        config::tests::config_map,
        workload::tests::{manifest, read},
    };

    /// Which of the ConfigMaps `a` and `b`, which are used, and `other` restart the workload when they change.
    fn restarting(manifest: &Value, config_annotations: Value, settings: &Settings) -> String {
        let workload = read(manifest).unwrap();
        let config = config_map(json!({ "metadata": { "annotations": config_annotations } }));
        let interests = Interests::new(&workload, false, settings);
        let restart_on = |name: &&str| {
            interests
                .restart_on(&ConfigRef { kind: ConfigKind::ConfigMap, name: name.to_string() }, Some(&config))
        };
        Vec::from_iter(["a", "b", "other"].into_iter().filter(|name| restart_on(name).change)).join(" ")
    }

    #[test]
    fn the_first_annotation_that_applies_decides() {
        let none = json!({});
        let matching = json!({ MATCH: "true" });
        for (own, config_annotations, expected) in [
            (json!({}), &none, ""),
            (json!({ AUTO: "T" }), &none, "a b"),
            (json!({ AUTO: "yes" }), &none, ""),
            (json!({ AUTO: "false", CONFIG_MAPS.auto: "1" }), &none, "a b"),
            (json!({ SECRETS.auto: "true" }), &none, ""),
            (json!({ AUTO: "true", CONFIG_MAPS.exclude: "x, a" }), &none, "b"),
            (json!({ AUTO: "false", CONFIG_MAPS.reload: r"(, oth\w{1}.* ,the" }), &none, "other"),
            (json!({ CONFIG_MAPS.reload: ".*", CONFIG_MAPS.exclude: "b" }), &none, "a other"),
            (json!({ CONFIG_MAPS.reload: ".*", AUTO: "true" }), &json!({ IGNORE: "true" }), ""),
            (json!({ CONFIG_MAPS.reload: "ot.er,b,a-" }), &none, "b other"),
            (json!({ SEARCH: "true" }), &none, ""),
            (json!({ SEARCH: "true" }), &matching, "a b"),
            (json!({ SEARCH: "True" }), &matching, ""),
        ] {
            assert_eq!(
                restarting(
                    &manifest("Deployment", own.clone()),
                    config_annotations.clone(),
                    &Settings::default()
                ),
                expected,
                "{own}"
            );
        }
    }

    #[test]
    fn the_pod_templates_annotations_count_only_if_the_workload_has_none_and_never_exclude() {
        let with = |own| {
            let mut deployment = manifest("Deployment", own);
            deployment["spec"]["template"]["metadata"] =
                json!({ "annotations": { AUTO: "true", CONFIG_MAPS.exclude: "a" } });
            restarting(&deployment, json!({}), &Settings::default())
        };
        assert_eq!(with(json!({ SECRETS.auto: "true", CONFIG_MAPS.exclude: "b" })), "a");
        assert_eq!(with(json!({ SEARCH: "" })), "");
    }

    #[test]
    fn reloading_all_spares_those_that_decline_and_jobs() {
        let all = Settings { reloads_all: true, ..Settings::default() };
        assert_eq!(restarting(&manifest("DaemonSet", json!({ AUTO: "" })), json!({}), &all), "a b");
        assert_eq!(restarting(&manifest("DaemonSet", json!({ AUTO: "false" })), json!({}), &all), "");
        assert_eq!(restarting(&manifest("Job", json!({ SECRETS.auto: "true" })), json!({}), &all), "");
    }

    #[test]
    fn a_pattern_is_refused_with_its_reason_or_its_size() {
        assert_eq!(compile("a(").unwrap_err(), r#""a(" is skipped (unclosed group)"#);
        assert!(compile("((a{99}){99}){99}").unwrap_err().contains("size limit"));
        assert!(compile(r"app-\w{63}").unwrap().is_match(format!("app-{}", "x".repeat(63)).as_bytes()));
    }
}
