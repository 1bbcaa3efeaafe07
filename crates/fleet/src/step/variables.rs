//! Finds a misspelt `$(VERSION)` or `$(CLUSTER)` before any cluster is changed.

use fairlead_api::{
    fleet::{Before, Check, FleetRolloutSpec, JobCheck, Target},
    text::suggest,
};
use serde_json::Value;

use crate::kinds::{items, text};

const KNOWN: [&str; 2] = ["VERSION", "CLUSTER"];

/// What is wrong with the variables in the spec's Jobs, queries and templates.
pub(super) fn unknown_variable_reason(spec: &FleetRolloutSpec) -> Option<String> {
    let in_before = |before: &Before| {
        Some(explain(&format!("the Job {}", before.name), unknown_in_job(&before.job)?, &KNOWN))
    };
    let in_template = |target: &Target| {
        let name =
            references(target.template.as_ref()?).find(|name| *name != "VERSION" && looks_like_ours(name))?;
        Some(format!(
            "the template of {} {} has $({name}), and only $(VERSION) is replaced there",
            target.kind, target.name
        ))
    };
    (spec.all_checks().find_map(unknown_variable_in_check))
        .or_else(|| spec.before.iter().find_map(in_before))
        .or_else(|| spec.target.iter().chain(&spec.targets).find_map(in_template))
}

fn unknown_variable_in_check(check: &Check) -> Option<String> {
    let what = format!("the check {}", check.name);
    let in_text = |text: &str, known: &[&str]| {
        let name = references(text).find(|name| !known.contains(name) && looks_like_ours(name))?;
        Some(explain(&what, name, known))
    };
    let mut compared = (check.compare.iter())
        .flat_map(|compare| compare.bad.iter().chain(&compare.good).chain([&compare.total]));
    (check.job.as_ref().and_then(unknown_in_job).map(|name| explain(&what, name, &KNOWN)))
        .or_else(|| in_text(&check.prometheus.as_ref()?.query, &["VERSION", "CLUSTER", "PODS"]))
        .or_else(|| compared.find_map(|query| in_text(query, &["CLUSTER", "PODS", "WINDOW"])))
        .or_else(|| in_text(&check.http.as_ref()?.path, &KNOWN))
}

fn explain(what: &str, name: &str, known: &[&str]) -> String {
    let known = Vec::from_iter(known.iter().map(|name| format!("$({name})")));
    let hint = suggest(&format!("$({})", name.to_uppercase()), known.iter().map(String::as_str));
    format!("{what} has $({name}), which nothing replaces.{hint} To keep it as it is, write $$({name})")
}

fn unknown_in_job(job: &JobCheck) -> Option<&str> {
    let pod = job.template.as_ref().map_or(&Value::Null, |template| &template["spec"]);
    let containers = items(&pod["containers"]).chain(items(&pod["initContainers"]));
    let variables = containers.clone().flat_map(|container| items(&container["env"]));
    let imports = !job.env_from.is_empty()
        || job.from.is_some()
        || containers.clone().any(|container| container["envFrom"].is_array());
    // The kubelet fills in the container's own variables, and those of Services.
    let is_kubelets = |name: &str| {
        let may_be_imported = imports && !suggest(name, KNOWN.into_iter()).contains("Did you mean");
        let is_declared =
            job.env.contains_key(name) || variables.clone().any(|variable| variable["name"] == name);
        may_be_imported || is_declared || name.contains("_SERVICE_") || name.contains("_PORT")
    };
    let words = containers
        .clone()
        .flat_map(|container| items(&container["command"]).chain(items(&container["args"])));
    let in_template = words.chain(variables.clone().map(|variable| &variable["value"])).map(text);
    let texts = job.command.iter().chain(&job.args).chain(job.env.values()).map(String::as_str);
    let elsewhere = texts
        .chain(in_template)
        .flat_map(references)
        .filter(|name| looks_like_ours(name) && !is_kubelets(name));
    let images =
        job.image.as_deref().into_iter().chain(containers.clone().map(|container| text(&container["image"])));
    images.flat_map(references).chain(elsewhere).find(|name| !KNOWN.contains(name))
}

/// `$(date)` in a script is the shell's.
fn looks_like_ours(name: &str) -> bool {
    let is_variable = name.starts_with(|c: char| c.is_ascii_uppercase())
        && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
    is_variable
        || KNOWN.iter().chain(&["PODS", "WINDOW"]).any(|known| known.eq_ignore_ascii_case(name.trim()))
}

/// The name in each `$(NAME)` that is not escaped as `$$(NAME)`.
fn references(text: &str) -> impl Iterator<Item = &str> {
    let starts = text.match_indices("$(").filter(|(at, _)| !text[..*at].ends_with('$'));
    starts.filter_map(|(at, _)| Some(text[at + 2..].split_once(')')?.0))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    fn problem(job: Value) -> Option<String> {
        super::unknown_variable_in_check(
            &serde_json::from_value(json!({ "name": "smoke", "job": job })).unwrap(),
        )
    }

    #[test]
    fn a_misspelt_variable_is_refused_and_those_of_the_shell_and_the_kubelet_are_not() {
        let refused = problem(json!({ "image": "smoke:$(VERISON)" })).unwrap();
        assert!(
            refused.contains("has $(VERISON), which nothing replaces. Did you mean $(VERSION)"),
            "{refused}"
        );
        for text in ["--cluster=$(CLSUTER)", "$(version)", "$( VERSION )"] {
            assert!(problem(json!({ "image": "smoke", "args": [text] })).is_some(), "{text}");
        }
        for text in
            ["$(VERSION)-$(CLUSTER)", "echo $(date) $((1 + 2))", "$(URL)", "$$(LATER)", "$(API_SERVICE_HOST)"]
        {
            assert_eq!(
                problem(json!({ "image": "smoke", "args": [text], "env": { "URL": "" } })),
                None,
                "{text}"
            );
        }
    }
}
