//! A history that an auditor accepts: requests that cannot be forged or rewritten, and who may ask for what.

use super::*;

const KIM: &str = "system:serviceaccount:sre:kim";
const OLA: &str = "system:serviceaccount:sre:ola";
const LEE: &str = "system:serviceaccount:sales:lee";

impl TestFleet<'_> {
    /// Gives these people these verbs on the fleet's kinds, and nothing else.
    async fn allow(&self, role: &str, people: &[&str], verbs: &[&str]) {
        let rules = json!([
            { "apiGroups": ["fairlead.dev"], "resources": ["fleetrollouts", "fleetruns"], "verbs": verbs },
            { "apiGroups": ["lib.projectsveltos.io"], "resources": ["sveltosclusters"], "verbs": verbs },
        ]);
        self.hub.create(&format!("Role/{role}"), json!({ "rules": rules })).await;
        let subjects = Vec::from_iter(people.iter().map(|name| json!({ "kind": "User", "name": name })));
        let binding = json!({ "roleRef": { "kind": "Role", "name": role }, "subjects": subjects });
        self.hub.create(&format!("RoleBinding/{role}"), binding).await;
    }

    async fn assert_cli_as(&self, user: &str, words: &str, code: i32, text: &str) -> String {
        let mut command = fairlead(&Vec::from_iter(words.split(' ')));
        command.env("KUBECONFIG", self.hub.plane.kubeconfig_as(user).unwrap()).args(["-n", &self.hub.name]);
        let (found, output) = tokio::task::spawn_blocking(move || run_to_end(&mut command)).await.unwrap();
        assert!(found == code && output.contains(text), "{words} exits {found}:\n{output}");
        output
    }

    /// Waits until a dry run of this patch is refused with `text`.
    async fn assert_patch_refused(&self, user: &str, object: &str, patch: Value, text: &str) {
        eventually(text, async || {
            let mut kubectl = self.hub.plane.kubectl().await.unwrap();
            kubectl.args([
                "--as",
                user,
                "-n",
                &self.hub.name,
                "patch",
                object,
                "--dry-run=server",
                "--type=merge",
                "-p",
            ]);
            let (code, output) = run_to_end(kubectl.arg(patch.to_string()));
            (code != 0 && output.contains(text)).then_some(()).ok_or(output)
        })
        .await;
    }
}

#[tokio::test]
async fn the_charts_policy_makes_each_request_its_callers_own_and_rbac_tells_approvers_from_expediters() {
    let hub = ControlPlane::builder().crds(crds()).start().await.unwrap();
    let fleet = TestFleet::on(&hub).await;
    let _operator = fleet.spawn_operator();
    fleet.allow("approvers", &[KIM, OLA, LEE], &["get", "list", "patch"]).await;
    fleet.allow("on-call", &[OLA], &["expedite", "skip"]).await;
    let approvers = json!({ "groups": ["system:serviceaccounts:sre"], "count": 2 });
    fleet
        .create_rollout("1", json!({ "waves": [{ "name": "all", "approvers": approvers, "bake": "1h" }] }))
        .await;
    fleet.wait_for_phase("Waiting", "the admission policy that checks their groups is not installed").await;
    let (code, rendered) =
        helm(&hub, "template fairlead CHART --show-only templates/request-policy.yaml").await;
    assert_eq!(code, 0, "{rendered}");
    hub.apply("", &rendered[rendered.find("---").unwrap()..]).await.unwrap();
    fleet.wait_for_phase("Waiting", "wave all needs 2 approvals from system:serviceaccounts:sre").await;

    let run = "fleetrun/web-1";
    let own_name = format!("set by to \"{LEE}\"");
    for spec in [
        json!({ "approvals": [{ "wave": "all", "by": KIM }] }),
        json!({ "approvals": [{ "wave": "all" }] }),
        json!({ "rollback": { "by": KIM } }),
        json!({ "requests": [{ "retry": { "by": KIM } }] }),
    ] {
        fleet.assert_patch_refused(LEE, run, json!({ "spec": spec }), &own_name).await;
    }
    let claim =
        json!({ "approvals": [{ "wave": "all", "by": LEE, "groups": ["system:serviceaccounts:sre"] }] });
    fleet.assert_patch_refused(LEE, run, json!({ "spec": claim }), "only groups that you are in").await;
    let annotated = |key: &str, value: String| json!({ "metadata": { "annotations": { key: value } } });
    let forged = json!({ "action": "pause", "by": KIM, "at": now() }).to_string();
    fleet
        .assert_patch_refused(
            LEE,
            "fleetrollout/web",
            annotated("fairlead.dev/last-action", forged),
            "in your own name",
        )
        .await;
    fleet
        .assert_patch_refused(
            LEE,
            "fleetrollout/web",
            annotated("rollout.kuberik.com/bypass-gates", "1".into()),
            "[expedite]",
        )
        .await;

    let owner = json!({ "apiVersion": "v1", "kind": "ConfigMap", "name": "none", "uid": "0" });
    fleet
        .assert_patch_refused(
            LEE,
            run,
            json!({ "metadata": { "ownerReferences": [owner] } }),
            "change its owner",
        )
        .await;
    let forged = json!({ "action": "pause", "by": KIM, "at": now() }).to_string();
    fleet
        .assert_patch_refused(
            LEE,
            "sveltoscluster/prod",
            annotated("fairlead.dev/paused", forged),
            "in your own name",
        )
        .await;
    fleet.hub.assert_cli("cluster pause prod", 0, &[]).await;
    fleet.hub.assert_cli("cluster resume prod", 0, &[]).await;

    fleet.assert_cli_as(LEE, "approve web", 1, "is not one").await;
    fleet.assert_cli_as(KIM, "expedite web --skip approvals --reason hurry", 1, "you may not expedite").await;
    fleet.assert_cli_as(KIM, "pin web 2 --skip bakes --reason hurry", 1, "you may not expedite").await;
    fleet.assert_cli_as(KIM, "skip web prod --reason hurry", 1, "you may not skip").await;
    fleet.assert_cli_as(KIM, "pause web --reason lunch", 0, "paused").await;
    fleet.assert_cli_as(KIM, "resume web", 0, "resumed").await;
    let answer = fleet.assert_cli_as(KIM, "approve web", 0, "needs 1 more").await;
    assert!(!answer.contains("warning"), "{answer}");
    fleet.assert_cli_as(KIM, "approve web", 0, "already").await;
    assert_eq!(fleet.tags().await, ["0", "0"]);
    fleet.assert_cli_as(OLA, "approve web", 0, "wave all is approved for 1").await;
    fleet.assert_cli_as(OLA, "expedite web --skip bakes --reason INC-7", 0, "waits for no bakes").await;
    assert_eq!(fleet.wait_for_phase("Succeeded", "").await["version"], "1");
    fleet.hub.assert_cli("history web", 0, &[KIM, "approved all", "lunch"]).await;
}

#[tokio::test]
async fn requests_can_only_be_added_and_the_history_has_who_what_why_and_when() {
    let fleet = TestFleet::on_shared_hub().await;
    fleet.hold_at_approval("2").await;
    fleet.hub.assert_cli("approve web --reason =1+1", 0, &[]).await;
    fleet.wait_for_phase("Succeeded", "2 is verified").await;
    fleet.hub.assert_cli("rollback web --reason errors", 0, &[]).await;
    fleet.wait_for_phase("RolledBack", "2 was rolled back to 1, because admin asked for it: errors").await;

    let mut approvals = fleet.hub.get("FleetRun/web-2").await["spec"]["approvals"].take();
    approvals[0]["by"] = "kim".into();
    fleet.allow("all", &[KIM], &["get", "patch"]).await;
    for (spec, expected) in [
        (json!({ "approvals": approvals }), "approvals can only be added"),
        (json!({ "approvals": null }), "approvals can only be added"),
        (json!({ "rollback": { "by": "kim" } }), "rollback cannot be changed"),
        (json!({ "rollback": null }), "rollback cannot be changed"),
    ] {
        fleet.assert_patch_refused(KIM, "fleetrun/web-2", json!({ "spec": spec }), expected).await;
    }

    fleet
        .hub
        .patch_as("kustomize-controller", ROLLOUT, json!({ "spec": { "release": { "version": "3" } } }))
        .await;
    fleet.wait_for_phase("Waiting", "3 waits: wave prod needs an approval").await;
    let waves = json!([{ "name": "canary", "selector": { "matchLabels": { "ring": "canary" } } }, { "name": "prod" }]);
    fleet.hub.patch_as("kubectl-edit", ROLLOUT, json!({ "spec": { "waves": waves } })).await;
    fleet.wait_for_phase("Succeeded", "3 is verified").await;

    // The history is in the record, and needs no FleetRun.
    fleet.hub.delete("FleetRun/web-2").await;
    let history: Value =
        serde_json::from_str(&fleet.hub.assert_cli("history web --cluster prod -o json", 0, &[]).await)
            .unwrap();
    let events = history["events"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["run"] != "web-1" && event["run"] != "");
    let rows = Vec::from_iter(events.map(|event| {
        Vec::from_iter(["run", "event", "cluster", "by", "reason"].map(|key| event[key].as_str().unwrap()))
            .join("|")
    }));
    for expected in [
        "web-2|Approve||admin|=1+1",
        "web-2|Changed|prod|Fairlead|",
        "web-2|Rollback||admin|errors",
        "web-3|StartedRollback||admin|",
        "web-3|Changed|prod|Fairlead|",
        "web-4|Started||field manager kustomize-controller|",
        "web-4|RemoveApproval||field manager kubectl-edit|",
        "web-4|Succeeded|||",
    ] {
        assert!(rows.contains(&expected.to_owned()), "{expected} is not in {rows:#?}");
    }
    assert!(rows.iter().all(|event| !event.contains("canary")));
    fleet
        .hub
        .assert_cli(
            "history web -o csv --since 1d",
            0,
            &[r#""web-2","Approve","2","","admin","'=1+1","approved prod""#],
        )
        .await;
    assert_eq!(
        fleet.hub.assert_cli("history web -o csv --since 2999-01-01", 0, &[]).await.lines().count(),
        1
    );
    fleet.hub.assert_cli("history web --cluster prd", 1, &["Did you mean prod?"]).await;
}

#[tokio::test]
async fn requests_as_scripts_write_them_stop_neither_the_operator_nor_the_commands() {
    let fleet = TestFleet::on_shared_hub().await;
    fleet.hold_at_approval("2").await;
    let times = ["9999-12-31T23:59:59Z", "0000-01-01T00:00:00+02:00", "2026-03-02T14:32:11.123+02:00"];
    let approvals =
        times.map(|at| json!({ "wave": "canary", "by": at, "at": at, "reason": "", "groups": [] }));
    let requests = times.map(|at| json!({ "skip": { "cluster": "gone", "by": at, "at": at, "reason": "" } }));
    fleet
        .hub
        .patch("FleetRun/web-2", json!({ "spec": { "approvals": approvals, "requests": requests } }))
        .await;
    fleet.hub.assert_cli("expedite web --skip bakes --reason hurry", 0, &["waits for no bakes"]).await;
    fleet.hub.assert_cli("approve web", 0, &["wave prod is approved"]).await;
    fleet.wait_for_phase("Succeeded", "2 is verified").await;
    let history = fleet.hub.assert_cli("history web -o csv", 0, &[]).await;
    assert_eq!(history.matches("approved canary").count(), 3, "{history}");
}
