//! `docs/first-rollout.md` on two real nodes, with the operator in a Pod that the chart installs.
//!
//! Tests start in the order of their names. This one is slow, so its module's name puts it first.

use std::process::Command;

use fairlead_testkit::{
    ControlPlane, Scratch, eventually_within,
    real::{RealNode, Registry},
};
use serde_json::{Value, json};

use crate::{
    app::{NODE_WAIT_LIMIT, SERVE},
    support::*,
    testbed::testbed,
};

const GUIDE: &str = include_str!("../../../../docs/first-rollout.md");

/// A cluster that runs `checkout` 1.0.0.
async fn start_cluster(registry: &Registry) -> ControlPlane {
    let plane =
        ControlPlane::builder().real_node(RealNode::new(registry).await.unwrap()).start().await.unwrap();
    let image = format!("--image={}/checkout:1.0.0", registry.host());
    for words in ["create namespace shop", &format!("-n shop create deployment checkout {image}")] {
        assert_succeeds(plane.kubectl().await.unwrap().args(words.split(' ')));
    }
    plane
}

pub fn assert_succeeds(command: &mut Command) -> String {
    let (code, output) = run_to_end(command);
    assert_eq!(code, 0, "{command:?}: {output}");
    output
}

/// Pushes an image like the Dockerfile's, with the binary under test.
pub async fn operator_image(registry: &Registry) -> &'static str {
    static IMAGE: tokio::sync::OnceCell<String> = tokio::sync::OnceCell::const_new();
    let push = async || {
        let root = Scratch::new().unwrap();
        let mut lay_out = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/image-root"));
        assert_succeeds(lay_out.arg(env!("CARGO_BIN_EXE_fairlead")).arg(root.path("root")));
        let config = json!({ "Entrypoint": ["/usr/bin/fairlead"], "Cmd": ["run"], "User": "65532:65532" });
        registry.push_image("fairlead:test", &root.path("root"), config).await.unwrap()
    };
    IMAGE.get_or_init(push).await
}

async fn live_images(plane: &ControlPlane) -> Vec<String> {
    let pods = TestNamespace::named(plane, "shop".into()).get("Pod").await;
    let live = pods.as_array().unwrap().iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    let image = |pod: &Value| {
        pod["spec"]["containers"][0]["image"].as_str().unwrap().rsplit('/').next().unwrap().to_owned()
    };
    live.map(image).collect()
}

#[tokio::test]
async fn the_first_rollout_ships_a_good_release_and_undoes_bad_ones() {
    let Some(testbed) = testbed().await else { return };
    let registry = &testbed.registry;
    for (tag, script) in [("1.0.0", SERVE), ("1.1.0", SERVE), ("1.2.0", "sleep 5; exit 1")] {
        registry.push_script(&format!("checkout:{tag}"), script).await.unwrap();
    }
    let (staging, production, _) =
        tokio::join!(start_cluster(registry), start_cluster(registry), operator_image(registry));
    let image = format!("image.repository={}/fairlead,image.tag=test", registry.host());
    let (code, output) =
        helm(&staging, &format!("install fairlead CHART --create-namespace --wait --set {image}")).await;
    assert_eq!(code, 0, "{output}");

    let home = Scratch::new().unwrap();
    std::fs::copy(staging.kubeconfig(), home.path("staging.yaml")).unwrap();
    std::fs::copy(production.kubeconfig(), home.path("production.yaml")).unwrap();
    let manifest = GUIDE.split_once("```yaml\n").unwrap().1.split_once("```").unwrap().0;
    home.write("checkout.yaml", manifest).unwrap();
    let kubectl = staging.kubectl().await.unwrap();
    let run = |line: &str, expected: i32| {
        let (program, words) = line.split_once(' ').unwrap();
        let mut command =
            if program == "kubectl" { Command::new(kubectl.get_program()) } else { fairlead(&[]) };
        command.args(words.split(' ')).current_dir(home.path("")).env("KUBECONFIG", "staging.yaml");
        let (code, output) = run_to_end(command.env("HOME", home.path("")).env("NO_PROXY", "*"));
        println!("$ {line}\n{output}");
        assert_eq!(code, expected, "{line}: {output}");
        output
    };
    let follow = |line: &str, expected: i32| {
        assert!(GUIDE.contains(line), "the guide no longer says: {line}");
        run(line, expected)
    };

    follow(
        "fairlead cluster add staging --from-kubeconfig staging.yaml --service-account --allow shop -l ring=canary",
        0,
    );
    follow(
        "fairlead cluster add production --from-kubeconfig production.yaml --service-account --allow shop",
        0,
    );
    follow("fairlead cluster list", 0);
    follow("kubectl config set-context --current --namespace shop", 0);
    follow("fairlead plan -f checkout.yaml", 0);
    follow("kubectl apply -f checkout.yaml", 0);
    run("kubectl wait fleetrollout/checkout --timeout 5m --for jsonpath={.status.phase}=Waiting", 0);
    assert_eq!(
        [live_images(&staging).await, live_images(&production).await],
        [["checkout:1.1.0"], ["checkout:1.0.0"]]
    );
    follow("fairlead approve checkout", 0);
    follow("fairlead status checkout --wait", 0);

    // From here on two Pods share the members.
    let upgrade = "upgrade fairlead CHART --reuse-values --wait --set replicas=2,sharding=true";
    let (code, output) = helm(&staging, upgrade).await;
    assert_eq!(code, 0, "{output}");
    eventually_within(NODE_WAIT_LIMIT, "the link between the Pods", async || {
        // The exit code is ignored, because kubectl fails if the old Pod goes away after it was listed.
        let words = "-n fairlead logs --tail 100 -l app.kubernetes.io/name=fairlead";
        let (_, logs) = run_to_end(staging.kubectl().await.unwrap().args(words.split(' ')));
        logs.contains("a replica has linked to this leader").then_some(()).ok_or(logs)
    })
    .await;
    follow("fairlead pin checkout no-such-tag", 0);
    assert!(follow("fairlead status checkout --wait", 3).contains("not found"));
    run("fairlead pin checkout 1.2.0", 0);
    assert!(follow("fairlead status checkout --wait", 3).contains("with code 1"));
    assert_eq!([live_images(&staging).await, live_images(&production).await], [["checkout:1.1.0"]; 2]);
    follow("fairlead pin checkout 1.1.0", 0);
    follow("fairlead status checkout --wait", 0);
}
