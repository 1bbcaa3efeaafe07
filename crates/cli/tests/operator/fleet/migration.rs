//! The operator resumes from the objects of the release at commit 8873d59, which had no FleetRecord. `stored/` has
//! them as that release wrote them.

use futures::future::join_all;

use super::*;

/// A phase, the number of the latest run, and what the canary and production run.
type Outcome = (&'static str, u32, [&'static str; 2]);

/// A file's name, the outcome with no user action, and optionally a command with the outcome after it.
type Case = (&'static str, Outcome, Option<(&'static str, Outcome)>);

const CASES: [Case; 15] = [
    ("waiting-unwritten", ("Waiting", 2, ["1", "1"]), Some(("approve", ("Succeeded", 2, ["2", "2"])))),
    ("waiting-approval", ("Waiting", 2, ["2", "1"]), Some(("approve", ("Succeeded", 2, ["2", "2"])))),
    ("progressing-bake", ("Succeeded", 2, ["2", "2"]), None),
    ("progressing-updating", ("Succeeded", 2, ["2", "2"]), None),
    ("succeeded", ("Succeeded", 2, ["2", "2"]), Some(("rollback", ("RolledBack", 3, ["1", "1"])))),
    ("partial", ("Succeeded", 3, ["2", "2"]), None),
    ("caught-up", ("Succeeded", 2, ["1", "1"]), None),
    ("rolling-back", ("RolledBack", 2, ["1", "1"]), None),
    ("rolling-back-requested", ("RolledBack", 2, ["1", "1"]), None),
    ("rolled-back", ("RolledBack", 2, ["1", "1"]), None),
    ("rolled-back-owed", ("RolledBack", 2, ["1", "1"]), None),
    ("halted", ("Halted", 2, ["2-bad-prod"; 2]), Some(("rollback", ("RolledBack", 2, ["1", "1"])))),
    ("halted-wave", ("Halted", 2, ["2-bad-prod", "1"]), Some(("rollback", ("RolledBack", 2, ["1", "1"])))),
    ("superseded", ("Waiting", 3, ["3", "1"]), Some(("rollback", ("RolledBack", 3, ["1", "1"])))),
    ("superseded-latest", ("Succeeded", 2, ["1", "1"]), None),
];

impl TestFleet<'_> {
    /// Puts the file's objects on the hub and its tags in the members. Only the UIDs are new.
    async fn load(&self, case: &str) {
        let path = format!("{}/tests/operator/fleet/stored/8873d59/{case}.json", env!("CARGO_MANIFEST_DIR"));
        let mut text = std::fs::read_to_string(path).unwrap();
        let stored: Value = serde_json::from_str(&text).unwrap();
        for (ring, member) in RINGS.into_iter().zip(&self.members) {
            let Value::Object(was) = &stored["members"][ring] else { panic!("{case} has no {ring}") };
            let uid = self.hub.get(&format!("SveltosCluster/{ring}")).await["metadata"]["uid"].take();
            text = text.replace(was["uid"].as_str().unwrap(), uid.as_str().unwrap());
            set_tag(member, "fairlead-fleet", was["tag"].as_str().unwrap()).await;
        }
        let uid = self.store(&stored["rollout"]).await;
        text = text.replace(stored["rollout"]["metadata"]["uid"].as_str().unwrap(), &uid);
        for run in serde_json::from_str::<Value>(&text).unwrap()["runs"].as_array().unwrap() {
            self.store(run).await;
        }
    }

    /// Creates the object, checks that today's CRDs prune none of its fields, and returns its UID.
    async fn store(&self, object: &Value) -> String {
        let Value::Object(metadata) = &object["metadata"] else { panic!("{object}") };
        let name = format!("{}/{}", object["kind"].as_str().unwrap(), metadata["name"].as_str().unwrap());
        let metadata =
            json!({ "labels": metadata.get("labels"), "ownerReferences": metadata.get("ownerReferences") });
        self.hub.create(&name, json!({ "metadata": metadata, "spec": object["spec"] })).await;
        self.hub.set_status(&name, object["status"].clone()).await;
        let stored = self.hub.get(&name).await;
        assert_eq!([&stored["spec"], &stored["status"]], [&object["spec"], &object["status"]]);
        stored["metadata"]["uid"].as_str().unwrap().to_owned()
    }

    /// Waits for the outcome. 8873d59 had no condition `InSync`, so that condition shows that today's
    /// operator wrote the status.
    async fn wait_for_outcome(&self, case: &str, (phase, run, tags): Outcome) {
        eventually_within(WAIT_LIMIT, &format!("{case} to be {phase} with {tags:?}"), async || {
            let status = self.hub.get(ROLLOUT).await["status"].take();
            let has_verdict =
                |condition: &Value| condition["type"] == "InSync" && condition["status"] != "Unknown";
            let is_there = status["conditions"].as_array().unwrap().iter().any(has_verdict)
                && status["phase"] == phase
                && status["run"] == format!("web-{run}")
                && self.tags().await == tags;
            if is_there { Ok(()) } else { Err(status.to_string()) }
        })
        .await;
    }
}

#[tokio::test]
async fn objects_of_every_phase_carry_on_and_can_be_rolled_back_to_the_first_values() {
    let hub = ControlPlane::builder().crds(crds()).start().await.unwrap();
    let fleets = join_all(CASES.iter().map(async |(case, ..)| {
        let fleet = TestFleet::on(&hub).await;
        fleet.load(case).await;
        fleet
    }))
    .await;
    let _operator = fleets[0].spawn_operator();
    join_all(fleets.iter().zip(CASES).map(async |(fleet, (case, by_itself, next))| {
        fleet.wait_for_outcome(case, by_itself).await;
        if let Some((command, outcome)) = next {
            fleet.hub.assert_cli(&format!("{command} web"), 0, &[]).await;
            fleet.wait_for_outcome(case, outcome).await;
        }
        fleet.hub.assert_cli("history web", 0, &["web-1", "web-2"]).await;
        fleet.hub.assert_cli("rollback web --to 1", 0, &[]).await;
        fleet.hub.assert_cli("status web --wait --version 1 --timeout 3m", 0, &[]).await;
        assert_eq!(fleet.tags().await, ["1", "1"], "{case}");
        fleet.hub.assert_cli("rollback web", 0, &[]).await;
        fleet.wait_for_phase("RolledBack", "1 was rolled back, because").await;
        assert_eq!(fleet.tags().await, ["0", "0"], "{case}");
    }))
    .await;
}
