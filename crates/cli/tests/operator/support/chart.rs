use std::{path::PathBuf, process::Command};

use fairlead_testkit::{ControlPlane, programs::Program};
use serde_json::{Value, json};

use super::run_to_end;

pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/fairlead");

/// Runs `helm` in the namespace `fairlead`. The word `CHART` is replaced by the path of Fairlead's chart.
pub async fn helm(plane: &ControlPlane, words: &str) -> (i32, String) {
    let mut helm = Command::new(Program::Helm.path().await.unwrap());
    helm.env_clear().env("KUBECONFIG", plane.kubeconfig()).env("HOME", plane.kubeconfig().parent().unwrap());
    helm.args(words.split_whitespace().map(|word| if word == "CHART" { CHART } else { word }));
    run_to_end(helm.args(["--namespace", "fairlead"]))
}

/// Gives the account fairlead/fairlead the chart's rights for `roles`, a list with commas. `flags` go to `helm`.
pub async fn apply_chart_rbac(plane: &ControlPlane, roles: &str, flags: &str) {
    let value = |one: &str| format!("roles.{one}={}", roles.split(',').any(|role| role == one));
    let roles = ["rollouts", "agent", "reload", "fleet", "notify"].map(value).join(",");
    let (code, output) = helm(
        plane,
        &format!("template fairlead CHART --show-only templates/rbac.yaml --set {roles} {flags}"),
    )
    .await;
    assert_eq!(code, 0, "{output}");
    plane.apply("", "{apiVersion: v1, kind: Namespace, metadata: {name: fairlead}}").await.unwrap();
    plane.apply("", &output[output.find("---").unwrap()..]).await.unwrap();
}

/// Writes to `file` a kubeconfig with the token of a ServiceAccount in the namespace `fairlead`.
pub async fn service_account_kubeconfig(plane: &ControlPlane, account: &str, file: PathBuf) -> PathBuf {
    let token =
        plane.kubectl().await.unwrap().args(["-n", "fairlead", "create", "token", account]).output().unwrap();
    let mut kubeconfig: Value =
        serde_saphyr::from_str(&std::fs::read_to_string(plane.kubeconfig()).unwrap()).unwrap();
    kubeconfig["users"][0]["user"] = json!({ "token": String::from_utf8(token.stdout).unwrap().trim() });
    std::fs::write(&file, kubeconfig.to_string()).unwrap();
    file
}
