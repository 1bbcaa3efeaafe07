//! One release to many registered clusters, which are namespaces of two real API servers behind a [`Front`] each.

use std::time::Instant;

use anyhow::Context;
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

use super::fresh;
use crate::{
    Options,
    front::{Front, HOME, namespace},
    load::{Site, deployment, each, until},
    results::{OURS, Results},
    subject::Subject,
};

/// Plays the Deployment controller and the nodes: each new generation gets a ReplicaSet with one ready Pod.
async fn roll_out(member: &Site) -> anyhow::Result<()> {
    let finish = async |web: Value| {
        let namespace = web["metadata"]["namespace"].as_str().unwrap_or_default();
        let generation = &web["metadata"]["generation"];
        if web["status"]["observedGeneration"] == *generation {
            return Ok(());
        }
        replace_pod(member, namespace, &web).await?;
        let conditions = json!([
            { "type": "Available", "status": "True" },
            { "type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable" },
        ]);
        let mut status = json!({ "observedGeneration": generation, "conditions": conditions });
        for count in ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"] {
            status[count] = json!(1);
        }
        member.patch("Deployment", namespace, "web", json!({ "status": status })).await
    };
    loop {
        member.watch("Deployment", "", "").await?.map(Ok).try_for_each_concurrent(16, finish).await?;
    }
}

async fn replace_pod(member: &Site, namespace: &str, web: &Value) -> anyhow::Result<()> {
    let template = &web["spec"]["template"];
    let owned_by = |owner: &Value| {
        let (kind, metadata) = (&owner["kind"], &owner["metadata"]);
        let reference = json!({ "apiVersion": "apps/v1", "kind": kind, "name": metadata["name"], "uid": metadata["uid"], "controller": true });
        json!({ "labels": template["metadata"]["labels"], "ownerReferences": [reference] })
    };
    let generation = web["metadata"]["generation"].to_string();
    let name = format!("web-{generation}");
    let mut set = json!({ "metadata": owned_by(web), "spec": { "selector": web["spec"]["selector"], "template": template } });
    set["metadata"]["ownerReferences"][0]["kind"] = "Deployment".into();
    set["metadata"]["annotations"] = json!({ "deployment.kubernetes.io/revision": generation });
    member.create("ReplicaSet", namespace, &name, set).await?;
    let set = json!(member.api("ReplicaSet", namespace).get(&name).await?);
    member
        .create("Pod", namespace, &name, json!({ "metadata": owned_by(&set), "spec": template["spec"] }))
        .await?;
    let container = json!({ "name": "web", "image": "", "imageID": "", "ready": true, "restartCount": 0, "state": { "running": {} } });
    let status = json!({ "phase": "Running", "conditions": [{ "type": "Ready", "status": "True" }], "containerStatuses": [container] });
    member.patch("Pod", namespace, &name, json!({ "status": status })).await?;
    if let Some(earlier) = web["status"]["observedGeneration"].as_i64() {
        member.api("Pod", namespace).delete(&format!("web-{earlier}"), &Default::default()).await?;
    }
    Ok(())
}

fn hangs(number: usize) -> bool {
    number.is_multiple_of(10)
}

/// Returns the seconds until each cluster that never hangs has verified a new release, and waits for `then`.
async fn release_one(hub: &Site, clusters: usize, then: Option<&str>) -> anyhow::Result<f64> {
    let (version, mut runs, began) = (fresh(), hub.watch("FleetRun", HOME, "").await?, Instant::now());
    hub.patch("FleetRollout", HOME, "web", json!({ "spec": { "release": { "version": version } } })).await?;
    let (mut seconds, counted) = (None, (0..clusters).filter(|number| !hangs(*number)).count());
    let is_counted = |cluster: &&Value| {
        cluster["state"] == "Verified" && !cluster["name"].as_str().is_some_and(|name| name.ends_with('0'))
    };
    until(&mut runs, |run| {
        let status = &run["status"];
        if status["version"] == version
            && status["clusters"].as_array().into_iter().flatten().filter(is_counted).count() == counted
        {
            seconds.get_or_insert(began.elapsed().as_secs_f64());
        }
        seconds.is_some() && then.is_none_or(|phase| status["phase"] == phase)
    })
    .await?;
    seconds.context("it has not ended")
}

pub async fn release(clusters: usize, options: &Options, results: &mut Results) -> anyhow::Result<()> {
    let (hub, first, second) = tokio::try_join!(Site::start(false), Site::start(false), Site::start(false))?;
    let (members, mut fronts) = ([first, second], Vec::new());
    hub.create("Namespace", "", HOME, json!({})).await?;
    for member in &members {
        let account = json!({ "kind": "ServiceAccount", "namespace": HOME, "name": "fairlead-release" });
        member.create("ClusterRoleBinding", "", "release", json!({ "roleRef": { "kind": "ClusterRole", "name": "cluster-admin" }, "subjects": [account] })).await?;
    }
    for number in 0..clusters {
        fronts.push(Front::start(&members[number % 2].plane, number).await?);
    }
    let register = async |number: usize| {
        let (member, name) = (&members[number % 2], format!("edge-{number:04}"));
        member.create("Namespace", "", &namespace(number), json!({})).await?;
        member.create("Deployment", &namespace(number), "web", deployment(1, json!([]))).await?;
        hub.create(
            "Secret",
            HOME,
            &fairlead_api::sveltos::default_kubeconfig_name(&name),
            json!({ "stringData": { "kubeconfig": fronts[number].kubeconfig } }),
        )
        .await?;
        hub.create("SveltosCluster", HOME, &name, json!({ "spec": {} })).await
    };
    each(0..clusters, register).await?;
    let waves = json!([{ "name": "all", "maxParallel": "100%", "maxUnverified": "10%" }]);
    let spec = json!({ "release": { "version": "0" }, "clusters": {}, "target": { "kind": "Deployment", "name": "web" }, "waves": waves, "gracePeriod": "0s" });
    hub.create("FleetRollout", HOME, "web", json!({ "spec": spec })).await?;

    let measure = async {
        for _ in 0..options.runs {
            let subject = Subject::fairlead(hub.plane.kubeconfig(), &["--roles=fleet"])?;
            // The first includes connecting.
            results.add(
                "fleet: s from the start",
                OURS,
                release_one(&hub, clusters, Some("Succeeded")).await.with_context(|| subject.tail())?,
            );
            let calm = release_one(&hub, clusters, Some("Succeeded")).await?;
            let hung = || fronts.iter().enumerate().filter(|(number, _)| hangs(*number));
            hung().for_each(|(_, front)| front.hang(true));
            results.add("fleet: s for nine tenths", OURS, release_one(&hub, clusters, None).await?);
            results.add("fleet: s for nine tenths", "with none hung", calm);
            results.add("fleet: peak MiB", OURS, subject.peak()?);
            drop(subject);
            hung().for_each(|(_, front)| front.hang(false));
        }
        Ok(())
    };
    tokio::select! {
        outcome = measure => outcome,
        failure = roll_out(&members[0]) => failure,
        failure = roll_out(&members[1]) => failure,
    }
}
