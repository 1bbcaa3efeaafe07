//! The command `fairlead eval`.

use std::{io::Write, process::Stdio};

use fairlead_testkit::Scratch;

use super::*;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples");

/// The exit code, standard output and standard error.
fn eval(arguments: &[&str], input: &str) -> (i32, String, String) {
    let mut command = fairlead(&[&["eval"], arguments].concat());
    command.current_dir(EXAMPLES).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    // It may have ended without reading.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

fn source(kind: &str, spec: Value) -> String {
    json!({ "apiVersion": "lib.projectsveltos.io/v1beta1", "kind": kind, "metadata": { "name": "s" }, "spec": spec }).to_string()
}

#[test]
fn the_example_sources_give_the_summary_that_the_docs_show() {
    let (code, output, errors) =
        eval(&["sources.yaml", "deployments.yaml", "--kubernetes-version=v1.34.3-eks-1"], "");
    assert_eq!((code, &*errors), (0, ""));
    let page = include_str!("../../../../../docs/agent.md");
    assert!(output.lines().count() > 3 && page.contains(&output), "{output}");
    let sources = include_str!("../../../../../examples/sources.yaml");
    assert!(
        sources.split("---\n").skip(1).all(|source| page.contains(source)),
        "the docs show other sources"
    );

    let (code, output, errors) = eval(&["sources.yaml", "deployments.yaml"], "");
    assert!(
        code == 1 && output.contains("EventSource") && errors.contains("give --kubernetes-version"),
        "{errors}"
    );
}

#[test]
fn it_prints_the_report_or_fails_with_the_line() {
    let selector = |script: &str| json!([{ "group": "apps", "version": "v1", "kind": "Deployment", "name": "web", "evaluate": lua(script) }]);
    let spec = json!({ "resourceSelectors": selector("print('\\27[2J' .. obj.spec.replicas) return {matching = true}") });
    let (code, output, errors) = eval(&["-", "deployments.yaml", "-o", "json"], &source("EventSource", spec));
    let report: Value = output.parse().unwrap();
    assert_eq!(
        (code, &report["kind"], &report["spec"]["matchingResources"][0]["name"]),
        (0, &json!("EventReport"), &json!("web"))
    );
    assert_eq!(errors, "resourceSelectors[0], on Deployment shop/web: \\u{1b}[2J3\n");

    let spec = json!({ "resourceSelectors": selector("while true do end") });
    let (code, output, errors) =
        eval(&["-", "deployments.yaml", "--script-timeout=200ms"], &source("EventSource", spec));
    let expected = "error: EventSource s: resourceSelectors[0], on Deployment shop/web: line 2: the script was still running after its 200ms\n";
    assert_eq!((code, &*output, &*errors), (1, "", expected));
}

#[test]
fn a_mistake_in_the_arguments_or_the_source_is_named() {
    for (arguments, input, problem) in [
        (["deployments.yaml", "sources.yaml"], String::new(), "the source comes first"),
        (["sources.yaml", "absent.yaml"], String::new(), "absent.yaml cannot be read"),
        (["-", "-"], String::new(), "only once"),
        (
            ["-", "deployments.yaml"],
            source("EventSource", json!({ "resourceSelectors": [{ "kind": "Pod" }] })),
            "resourceSelectors[0]: missing field",
        ),
        (
            ["-", "deployments.yaml"],
            source("EventSource", json!({ "resourceSelector": [] })),
            "spec.resourceSelector is no field",
        ),
        (
            ["sources.yaml", "-"],
            "{apiVersion: v1, kind: Pod, metadata: {name: a, labels: {on: 1}}}".into(),
            "metadata.labels.on",
        ),
        (
            ["sources.yaml", "-"],
            "{apiVersion: v1, kind: Pod., metadata: {name: a}}".into(),
            "object 1 has a kind with",
        ),
    ] {
        let (code, _, errors) = eval(&arguments, &input);
        assert!(code == 1 && errors.contains(problem), "{arguments:?}: {errors}");
    }
}

#[test]
fn an_object_whose_kind_is_in_another_case_gets_a_warning() {
    let object = "{apiVersion: apps/v1, kind: deployment, metadata: {name: a}}";
    let (code, _, errors) = eval(&["sources.yaml", "-", "--kubernetes-version=1.34.0"], object);
    let expected = "warning: the kind deployment is not selected, because the source spells it Deployment\n";
    assert_eq!((code, &*errors), (0, expected));
}

#[tokio::test]
async fn without_files_it_reads_the_cluster_and_writes_nothing() {
    let (fixture, _) = AgentFixture::on_shared_plane().await;
    fixture.apply_config_map("a", json!({})).await;
    let constraints = json!([{ "comparison": "GreaterThan", "version": "1.0" }]);
    let resources = json!({ "resourceSelectors": [fixture.config_map_selector(json!({}))] });
    let spec = json!({ "classifierLabels": [], "kubernetesVersionConstraints": constraints, "deployedResourceConstraint": resources });
    let proxy = fairlead_testkit::Proxy::start(fixture.ns.plane).await.unwrap();
    let scratch = Scratch::new().unwrap();
    let arguments = [
        scratch.write("source", source("Classifier", spec)).unwrap(),
        "--kubeconfig".into(),
        proxy.kubeconfig().into(),
    ];
    let outcome =
        tokio::task::spawn_blocking(move || eval(&arguments.each_ref().map(|a| a.to_str().unwrap()), ""))
            .await
            .unwrap();
    assert_eq!(outcome, (0, "Classifier s: the cluster matches\n".into(), String::new()));
    assert!(proxy.requests().iter().all(|request| !request.is_write() && !request.is_watch()));
}
