//! Which objects a workload restarts for, by stakater's annotations. No I/O.

use std::collections::BTreeMap;

use fairlead_api::stakater;
use fairlead_runtime::{Event, names::fingerprint, text::truncate};
use regex::bytes::{Regex, RegexBuilder};

use crate::{
    ConfigKind, Settings, annotations,
    baseline::Counts,
    config::{Config, Source},
    workload::Workload,
};

/// Of one annotation. Plain names are not counted.
const MAX_EXPRESSIONS: usize = 32;
const MAX_COMPILED_BYTES: usize = 64 << 10;

/// What a workload's annotations say about one kind.
#[derive(Debug, PartialEq)]
pub(crate) struct Policy {
    /// `None` if it does not say.
    auto: Option<bool>,
    searches: bool,
    patterns: Vec<String>,
    excluded: Vec<String>,
}

impl Policy {
    pub(crate) fn read(
        kind: ConfigKind,
        own: &BTreeMap<String, String>,
        of_pods: &BTreeMap<String, String>,
    ) -> Self {
        let keys = keys(kind);
        let deciding = [stakater::AUTO, keys.auto, stakater::SEARCH, keys.reload].map(annotations::name);
        let from = if deciding.iter().any(|key| own.contains_key(*key)) { own } else { of_pods };
        let [auto, typed_auto, search, reload] = deciding.map(|key| from.get(key).map_or("", String::as_str));
        let is_true = |text| ["1", "t", "T", "true", "True", "TRUE"].contains(&text);
        let list = |text: &str| {
            text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
        };
        Self {
            auto: (!auto.is_empty() || !typed_auto.is_empty()).then(|| is_true(auto) || is_true(typed_auto)),
            searches: search == "true",
            patterns: list(reload),
            excluded: list(own.get(keys.exclude).map_or("", String::as_str)),
        }
    }

    pub(crate) fn has_patterns(&self) -> bool {
        !self.patterns.is_empty()
    }

    pub(crate) fn opts_in(&self) -> bool {
        self.auto == Some(true) || self.searches || self.has_patterns()
    }
}

fn keys(kind: ConfigKind) -> stakater::KindKeys {
    match kind {
        ConfigKind::ConfigMap => stakater::CONFIG_MAPS,
        ConfigKind::Secret => stakater::SECRETS,
        ConfigKind::SecretProviderClass => stakater::SECRET_PROVIDER_CLASSES,
    }
}

/// A workload's policies, ready to be asked about objects.
pub(crate) struct Interests<'a> {
    workload: &'a Workload,
    settings: &'a Settings,
    /// Whether a Reloader lists the workload.
    is_listed: bool,
    /// By [`ConfigKind`], the patterns that are not plain names.
    expressions: [Vec<Regex>; 3],
    pub(crate) flaws: Vec<Event>,
}

#[derive(Clone, Copy, PartialEq)]
enum Claim {
    None,
    IfMatch,
    Always,
}

impl<'a> Interests<'a> {
    pub(crate) fn new(workload: &'a Workload, is_listed: bool, settings: &'a Settings) -> Self {
        let mut flaws = Vec::new();
        let expressions = ConfigKind::ALL.map(|kind| {
            let patterns: Vec<_> =
                workload.policy(kind).patterns.iter().filter(|pattern| !is_plain(pattern)).collect();
            let key = annotations::name(keys(kind).reload);
            let mut skip =
                |what: String| flaws.push(Event::warning("InvalidPattern", format!("{key}: {what}")));
            if patterns.len() > MAX_EXPRESSIONS {
                skip(format!(
                    "only the first {MAX_EXPRESSIONS} regular expressions count, besides any number of names"
                ));
            }
            let (valid, invalid): (Vec<_>, Vec<_>) =
                patterns.iter().take(MAX_EXPRESSIONS).map(|p| compile(p)).partition(Result::is_ok);
            let reasons: Vec<_> = invalid.into_iter().filter_map(Result::err).collect();
            if !reasons.is_empty() {
                skip(format!(
                    "{}. Write regular expressions with no comma inside, between commas",
                    reasons.join("; ")
                ));
            }
            valid.into_iter().flatten().collect()
        });
        Self { workload, settings, is_listed, expressions, flaws }
    }

    /// Whether any object of the kind could matter.
    pub(crate) fn includes_kind(&self, kind: ConfigKind) -> bool {
        let policy = self.workload.policy(kind);
        let is_used = self.workload.references.keys().any(|source| source.kind == kind);
        policy.has_patterns() || (is_used && (self.is_listed || self.is_auto(kind) || policy.opts_in()))
    }

    /// Whether the object matters, or would with other annotations of its own.
    pub(crate) fn includes(&self, source: &Source) -> bool {
        self.is_tracked(source) || self.claim(source) != Claim::None
    }

    pub(crate) fn matches(&self, source: &Source) -> bool {
        let name = source.name.as_bytes();
        let spells = |pattern: &String| {
            pattern.len() == name.len()
                && is_plain(pattern)
                && pattern.bytes().zip(name).all(|(wanted, found)| wanted == b'.' || wanted == *found)
        };
        self.workload.policy(source.kind).patterns.iter().any(spells)
            || self.expressions[source.kind as usize].iter().any(|expression| expression.is_match(name))
    }

    /// Changes when the patterns come to pick other objects. Empty if there are none.
    pub(crate) fn patterns_edition(&self) -> String {
        let policies = ConfigKind::ALL.map(|kind| self.workload.policy(kind));
        let lists = policies.map(|policy| [policy.patterns.join(","), policy.excluded.join(",")]);
        // Ledgers hold editions from before there were SecretProviderClasses.
        let kinds = if policies[ConfigKind::SecretProviderClass as usize].has_patterns() { 3 } else { 2 };
        let parts: Vec<_> = lists.iter().take(kinds).flatten().map(String::as_str).collect();
        if policies.iter().any(|policy| policy.has_patterns()) { fingerprint(&parts) } else { String::new() }
    }

    /// `config` is `None` for an object that does not exist.
    pub(crate) fn counts(&self, source: &Source, config: Option<&Config>) -> Counts<'a> {
        let is_claimed = match self.claim(source) {
            Claim::None => false,
            claim => {
                config.is_none_or(|config| !config.is_ignored && (claim == Claim::Always || config.is_match))
            }
        };
        let is_claimed = is_claimed && !self.workload.is_suspended;
        if source.kind == ConfigKind::SecretProviderClass {
            // It has contents only after a rotation, and until the Pods are replaced.
            return Counts { change: is_claimed, keys: None, creation: is_claimed, deletion: false };
        }
        let is_searched =
            self.workload.policy(source.kind).searches && config.is_some_and(|config| config.is_match);
        let is_only_auto = !self.matches(source) && !is_searched && !self.is_tracked(source);
        let reference = self.workload.references.get(source).filter(|_| is_only_auto);
        Counts {
            change: is_claimed || self.is_tracked(source),
            keys: reference.and_then(|reference| reference.keys.as_ref()),
            creation: is_claimed && self.settings.on_create,
            deletion: is_claimed && self.settings.on_delete,
        }
    }

    fn is_tracked(&self, source: &Source) -> bool {
        self.is_listed
            && source.kind != ConfigKind::SecretProviderClass
            && self.workload.references.contains_key(source)
    }

    fn is_auto(&self, kind: ConfigKind) -> bool {
        self.workload
            .policy(kind)
            .auto
            .unwrap_or(self.settings.reloads_all && !self.workload.id.kind.is_batch())
    }

    fn claim(&self, source: &Source) -> Claim {
        let policy = self.workload.policy(source.kind);
        let is_used =
            self.workload.references.get(source).is_some_and(|reference| reference.container.is_some());
        if policy.excluded.contains(&source.name) {
            Claim::None
        } else if self.matches(source) || (is_used && self.is_auto(source.kind)) {
            Claim::Always
        } else if is_used && policy.searches {
            Claim::IfMatch
        } else {
            Claim::None
        }
    }
}

/// Most patterns are names, in which only a dot is special, and are not worth compiling.
fn is_plain(pattern: &str) -> bool {
    pattern.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
}

/// Names are ASCII, but Unicode's classes would take most of the size limit.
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
        config::tests::map,
        workload::tests::{manifest, read},
    };

    /// Which of the ConfigMaps `a` and `b`, which are used, and `other` restart the workload when they change.
    fn restarting(manifest: &Value, marks: Value, settings: &Settings) -> String {
        let (workload, config) =
            (read(manifest).unwrap(), map(json!({ "metadata": { "annotations": marks } })));
        let interests = Interests::new(&workload, false, settings);
        let counts = |name: &&str| {
            interests.counts(&Source { kind: ConfigKind::ConfigMap, name: name.to_string() }, Some(&config))
        };
        Vec::from_iter(["a", "b", "other"].into_iter().filter(|name| counts(name).change)).join(" ")
    }

    #[test]
    fn the_first_annotation_that_applies_decides() {
        let (none, matching) = (json!({}), json!({ MATCH: "true" }));
        for (own, marks, expected) in [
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
                restarting(&manifest("Deployment", own.clone()), marks.clone(), &Settings::default()),
                expected,
                "{own}"
            );
        }
    }

    #[test]
    fn the_pod_template_speaks_only_if_the_workload_is_silent_and_never_excludes() {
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

    #[test]
    fn a_list_of_patterns_has_no_blank_that_would_match_everything() {
        fairlead_fuzz::check(fairlead_fuzz::texts(&["a, b.*", ","]), |text| {
            let own = [(keys(ConfigKind::Secret).reload.to_owned(), text.clone())].into();
            let policy = Policy::read(ConfigKind::Secret, &own, &BTreeMap::new());
            assert!(
                policy.patterns.iter().all(|pattern| !pattern.trim().is_empty() && !pattern.contains(','))
            );
            policy.has_patterns()
        });
    }
}
