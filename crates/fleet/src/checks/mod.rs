//! Validates the checks' settings, and holds the statistics of the `compare` check. No I/O.

pub(crate) mod comparison;
mod sequential;
#[cfg(test)]
mod simulation;

use fairlead_api::fleet::{Check, CompareCheck, FleetRolloutSpec};

use crate::prometheus::query::{PODS, Variables, WINDOW, substitute};

/// Why one of the spec's checks could never give a verdict.
pub(crate) fn invalid_check_reason(spec: &FleetRolloutSpec) -> Option<String> {
    let invalid_reason = |check: &Check, has_steps: bool| {
        Some(format!("in the check {}, {}", check.name, invalid_settings_reason(check, has_steps)?))
    };
    let in_waves = spec.waves.iter().find_map(|wave| {
        let mut names: Vec<&String> = spec.checks.iter().map(|check| &check.name).collect();
        wave.checks.iter().find_map(|check| {
            if names.contains(&&check.name) {
                return Some(format!("wave {} has two checks called {}; rename one", wave.name, check.name));
            }
            names.push(&check.name);
            invalid_reason(check, !wave.steps.is_empty())
        })
    });
    spec.checks.iter().find_map(|check| invalid_reason(check, spec.has_steps())).or(in_waves)
}

fn invalid_settings_reason(check: &Check, has_steps: bool) -> Option<String> {
    let prefix = check.service().map(|service| &service.path_prefix);
    let path = check.http.as_ref().map(|http| &http.path);
    (prefix.and_then(|prefix| problem_with_path(prefix, false)))
        .or_else(|| problem_with_path(path?, true))
        .or_else(|| substitute(&check.prometheus.as_ref()?.query, Variables::default()).err())
        .or_else(|| problem_with_comparison(check.compare.as_ref()?, has_steps))
}

fn problem_with_comparison(compare: &CompareCheck, has_steps: bool) -> Option<String> {
    let queries =
        [("bad", compare.bad.as_ref()), ("good", compare.good.as_ref()), ("total", Some(&compare.total))];
    queries.into_iter().find_map(|(field, query)| {
        let query = query?;
        let is_of_one_cluster = compare.server.service.is_some() || query.contains("$(CLUSTER)");
        if query.contains("$(VERSION)") {
            Some(format!("{field} has $(VERSION), and is also asked of the baseline; select by {PODS}"))
        } else if !query.contains(WINDOW) {
            Some(format!("{field} must count each event once; write increase(METRIC[{WINDOW}])"))
        } else if !query.contains(PODS) && (has_steps || !is_of_one_cluster) {
            Some(format!("{field} cannot tell the release from its baseline; add pod=~\"{PODS}\""))
        } else {
            substitute(query, Variables::default()).err()
        }
    })
}

/// A StatefulSet's Pods have the same names in every cluster, so a server that has several clusters would add them up.
pub(crate) fn problem_with_pods(check: &Check, pods: &[String]) -> Option<String> {
    check.server()?.source.as_ref()?;
    let compared = check
        .compare
        .iter()
        .flat_map(|compare| compare.bad.iter().chain(&compare.good).chain([&compare.total]));
    let mut queries = compared.chain(check.prometheus.iter().map(|threshold| &threshold.query));
    queries.find(|query| query.contains(PODS) && !query.contains("$(CLUSTER)"))?;
    // Other Pods' names end in five random characters.
    let is_numbered =
        |pod: &&String| pod.rsplit('-').next().is_some_and(|end| end.len() < 5 && end.parse::<u16>().is_ok());
    let pod = pods.iter().find(is_numbered)?;
    Some(format!(
        "other clusters have a Pod {pod} too; select by $(CLUSTER) as well, or ask a service in the member"
    ))
}

/// The path is appended to that of the Service's proxy, and must not lead out of it.
fn problem_with_path(text: &str, may_have_query: bool) -> Option<String> {
    let path = text.split('?').next().unwrap_or_default().to_ascii_lowercase();
    let is_plain = text.bytes().all(|byte| byte.is_ascii_graphic() && !b"#\\\"<>`".contains(&byte))
        && (may_have_query || !text.contains('?'));
    let stays_below =
        !path.split('/').any(|part| part == "..") && !path.contains("%2e") && !path.contains("%2f");
    let is_path = text.starts_with('/') && is_plain && stays_below;
    (!text.is_empty() && !is_path)
        .then(|| format!("{text:?} is no path; begin it with /, leave out .., and write a space as %20"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    fn problem(check: Value, steps: Value) -> String {
        let spec = json!({ "release": {}, "waves": [{ "name": "all", "steps": steps, "checks": [check] }] });
        super::invalid_check_reason(&serde_json::from_value(spec).unwrap()).unwrap_or_default()
    }

    #[test]
    fn a_comparison_must_count_each_event_once_and_tell_the_two_sides_apart() {
        let with = |total: &str, steps: Value| {
            let bad = r#"increase(bad{pod=~"$(PODS)"}[$(WINDOW)])"#;
            problem(
                json!({ "name": "a", "compare": { "source": "main", "bad": bad, "total": total } }),
                steps,
            )
        };
        let by_cluster = r#"increase(all{cluster="$(CLUSTER)"}[$(WINDOW)])"#;
        assert_eq!(with(by_cluster, json!([])), "");
        assert!(with(by_cluster, json!([{ "weight": 5 }])).contains("total cannot tell the release from"));
        assert!(with("increase(all[$(WINDOW)])", json!([])).contains("total cannot tell the release from"));
        assert!(
            with(r#"increase(all{pod=~"$(PODS)"}[5m])"#, json!([])).contains("must count each event once")
        );
        assert!(
            with(r#"increase(all{v="$(VERSION)"}[$(WINDOW)])"#, json!([])).contains("asked of the baseline")
        );
    }

    #[test]
    fn pods_whose_names_repeat_in_other_clusters_need_the_cluster_too() {
        let with = |query: &str, pod: &str| {
            let check = json!({ "name": "a", "prometheus": { "source": "main", "query": query } });
            super::problem_with_pods(&serde_json::from_value(check).unwrap(), &[pod.to_owned()]).is_some()
        };
        assert!(with("$(PODS)", "web-0"));
        assert!(
            !with("$(PODS)", "web-5d4b-24567")
                && !with("$(PODS) $(CLUSTER)", "web-0")
                && !with("up", "web-0")
        );
    }

    #[test]
    fn a_path_cannot_lead_out_of_its_service() {
        let with = |path: &str| {
            let http = json!({ "service": { "name": "web", "port": 80 }, "path": path });
            problem(json!({ "name": "a", "http": http }), json!([]))
        };
        for path in ["", "/", "/health?deep=..&v=$(VERSION)", "/a..b/%20"] {
            assert_eq!(with(path), "", "{path}");
        }
        for path in ["health", "/../../secrets", "/%2E%2e/x", "/a%2F..", "/a b", "/a#b", "/é"] {
            assert!(with(path).contains("is no path"), "{path}");
        }
    }
}
