//! One release to many registered clusters, which are namespaces of two real API servers behind a [`NamespaceProxy`]
//! each.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use anyhow::Context;
use fairlead_api::{
    fleet::{ClusterRecord, ClusterState, FieldRecord},
    sveltos::default_kubeconfig_name,
};
use fairlead_fleet::record::Record;
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

use super::{scale, unique_value};
use crate::{
    Options,
    load::{TestCluster, deployment, for_each_concurrent, until},
    process::{MeasuredProcess, TIMEOUT},
    proxy::{HOME, NamespaceProxy, namespace},
    results::{OURS, Results},
};

/// Simulates the Deployment controller and the nodes: each new generation gets a ReplicaSet with one ready Pod.
async fn simulate_controllers(member: &TestCluster) -> anyhow::Result<()> {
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

async fn replace_pod(member: &TestCluster, namespace: &str, web: &Value) -> anyhow::Result<()> {
    let template = &web["spec"]["template"];
    let owned_by = |owner: &Value| {
        let kind = &owner["kind"];
        let metadata = &owner["metadata"];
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

fn is_chosen_to_hang(number: usize) -> bool {
    number.is_multiple_of(10)
}

/// A hub with the FleetRollout `web`, and its registered clusters.
pub(super) struct Fleet {
    pub(super) hub: TestCluster,
    members: [TestCluster; 2],
    proxies: Vec<NamespaceProxy>,
}

impl Fleet {
    pub(super) async fn start(clusters: usize) -> anyhow::Result<Self> {
        let (hub, first, second) =
            tokio::try_join!(TestCluster::start(), TestCluster::start(), TestCluster::start())?;
        let members = [first, second];
        hub.create("Namespace", "", HOME, json!({})).await?;
        for member in &members {
            let account = json!({ "kind": "ServiceAccount", "namespace": HOME, "name": "fairlead-release" });
            let role = json!({ "kind": "ClusterRole", "name": "cluster-admin" });
            member
                .create(
                    "ClusterRoleBinding",
                    "",
                    "release",
                    json!({ "roleRef": role, "subjects": [account] }),
                )
                .await?;
        }
        let mut proxies = Vec::new();
        for number in 0..clusters {
            proxies.push(NamespaceProxy::start(&members[number % 2].plane, number).await?);
        }
        let register = async |number: usize| {
            let member = &members[number % 2];
            let name = format!("edge-{number:04}");
            member.create("Namespace", "", &namespace(number), json!({})).await?;
            member.create("Deployment", &namespace(number), "web", deployment(1, json!([]))).await?;
            let secret = json!({ "stringData": { "kubeconfig": proxies[number].kubeconfig } });
            hub.create("Secret", HOME, &default_kubeconfig_name(&name), secret).await?;
            hub.create("SveltosCluster", HOME, &name, json!({ "spec": {} })).await
        };
        for_each_concurrent(0..clusters, register).await?;
        let spec = json!({
            "release": { "version": "0" },
            "clusters": {},
            "target": { "kind": "Deployment", "name": "web" },
            "waves": [{ "name": "all", "maxParallel": "100%", "maxUnverified": "10%" }],
            "gracePeriod": "0s",
        });
        hub.create("FleetRollout", HOME, "web", json!({ "spec": spec })).await?;
        Ok(Self { hub, members, proxies })
    }

    /// Simulates the members' controllers and nodes while `work` runs.
    pub(super) async fn with_simulation(
        &self,
        work: impl Future<Output = anyhow::Result<()>>,
    ) -> anyhow::Result<()> {
        // The simulation cannot take a new generation while it is still making the first Pod.
        let work = async {
            let has_pod = |web: &Value| web["status"]["readyReplicas"] == 1;
            for (index, member) in self.members.iter().enumerate() {
                let count = (0..self.proxies.len()).filter(|number| number % 2 == index).count();
                member.until_count(count, "Deployment", TIMEOUT, has_pod).await?;
            }
            work.await
        };
        tokio::select! {
            outcome = work => outcome,
            failure = simulate_controllers(&self.members[0]) => failure,
            failure = simulate_controllers(&self.members[1]) => failure,
        }
    }

    /// Returns the seconds until each cluster that never hangs has verified this release.
    async fn verify(&self, version: &str) -> anyhow::Result<f64> {
        let mut pages = self.hub.watch("FleetRecordPage", HOME, "").await?;
        let began = Instant::now();
        let spec = json!({ "spec": { "release": { "version": version } } });
        self.hub.patch("FleetRollout", HOME, "web", spec).await?;
        let expected = (0..self.proxies.len()).filter(|number| !is_chosen_to_hang(*number)).count();
        let mut verified = HashMap::new();
        until(&mut pages, |page| {
            verified.insert(page["metadata"]["name"].to_string(), count_verified(page, version).unwrap_or(0));
            verified.values().sum::<usize>() == expected
        })
        .await?;
        Ok(began.elapsed().as_secs_f64())
    }

    /// As [`verify`](Self::verify), and then waits until the release has got through.
    pub(super) async fn release(&self) -> anyhow::Result<f64> {
        let version = unique_value();
        let seconds = self.verify(&version).await?;
        let mut rollouts = self.hub.watch("FleetRollout", HOME, "").await?;
        until(&mut rollouts, |rollout| rollout["status"]["version"] == version).await?;
        Ok(seconds)
    }

    fn requests(&self) -> f64 {
        self.proxies.iter().map(NamespaceProxy::requests).sum::<usize>() as f64
    }

    /// Waits until the members get little more than their probes.
    async fn until_quiet(&self) {
        let mut before = f64::MIN;
        while self.requests() - before > self.proxies.len() as f64 / 2.0 {
            before = self.requests();
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    }

    fn hang_a_tenth(&self, is_hung: bool) {
        let tenth = self.proxies.iter().enumerate().filter(|(number, _)| is_chosen_to_hang(*number));
        tenth.for_each(|(_, proxy)| proxy.hang(is_hung));
    }
}

/// How many of a page's clusters that never hang have verified the release.
fn count_verified(page: &Value, version: &str) -> anyhow::Result<usize> {
    let record = Record::decode(Default::default(), [&serde_json::from_value(page.clone())?])?;
    let is_counted = |cluster: &&ClusterRecord| {
        cluster.progress.state == ClusterState::Verified
            && cluster.fields.first().and_then(FieldRecord::value) == Some(version)
            && !cluster.name().ends_with('0')
    };
    Ok(record.clusters.iter().filter(is_counted).count())
}

pub async fn release(clusters: usize, options: &Options, results: &mut Results) -> anyhow::Result<()> {
    let fleet = Fleet::start(clusters).await?;
    let measure = async {
        for _ in 0..options.runs {
            let process = MeasuredProcess::fairlead(fleet.hub.plane.kubeconfig(), &["--roles=fleet"])?;
            // The first release includes the time to connect.
            results.add(
                "fleet: s from the start",
                OURS,
                fleet.release().await.with_context(|| process.log_tail())?,
            );
            fleet.until_quiet().await;
            let requests_before = fleet.requests();
            let cpu_before = process.cpu_micros();
            let baseline = fleet.release().await?;
            results.add(
                "fleet: requests for a cluster",
                OURS,
                (fleet.requests() - requests_before) / clusters as f64,
            );
            results.add(
                "fleet: ms of CPU for a cluster",
                OURS,
                (process.cpu_micros() - cpu_before) / 1e3 / clusters as f64,
            );
            fleet.hang_a_tenth(true);
            results.add("fleet: s for nine tenths", OURS, fleet.verify(&unique_value()).await?);
            results.add("fleet: s for nine tenths", "with none hung", baseline);
            results.add("fleet: peak MiB", OURS, process.peak_mib()?);
            drop(process);
            fleet.hang_a_tenth(false);
        }
        Ok(())
    };
    fleet.with_simulation(measure).await?;
    drop(fleet);
    scale::repeat_on_fake_members(clusters, options, results).await
}
