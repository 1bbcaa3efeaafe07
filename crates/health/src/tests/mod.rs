//! Recordings of a real kubelet and real Flux, and histories that are written by hand, shown to a monitor.

mod flux;
mod pods;
mod recordings;

use fairlead_testkit::recording::{Objects, Recording};
use serde_json::{Value, json};

use super::*;

const GRACE: u64 = 30;

fn policy() -> Policy {
    Policy {
        grace: Duration::from_secs(GRACE),
        timeout: Duration::from_secs(600),
        release: "2".into(),
        ..Policy::default()
    }
}

fn of_kind<'a>(objects: &'a Objects, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.values().filter(move |object| object["kind"] == kind)
}

fn deployment(objects: &Objects) -> Observed {
    let pod = |object: &Value| {
        serde_json::from_value::<k8s_openapi::api::core::v1::Pod>(object.clone()).unwrap().into()
    };
    let pods = Pods {
        revisions: of_kind(objects, "ReplicaSet")
            .filter_map(|set| Revision::new(serde_json::from_value(set.clone()).unwrap()))
            .collect(),
        pods: of_kind(objects, "Pod").map(pod).collect(),
    };
    Observed::Workload(Box::new(Workload::new(&objects["Deployment/web"]).unwrap()), Ok(pods))
}

fn inventory(objects: &Objects) -> Inventory {
    let kustomization = Kustomization::new(&objects["Kustomization/web"]);
    let objects =
        kustomization.inventory.iter().flatten().map(|item| (item.clone(), deployment(objects))).collect();
    Inventory { kustomization, objects }
}

fn workload_snapshot(objects: &Objects) -> Snapshot {
    Snapshot::Workload(deployment(objects))
}

fn kustomization_snapshot(objects: &Objects) -> Snapshot {
    Snapshot::Kustomization(Box::new(inventory(objects)))
}

fn repository_snapshot(objects: &Objects) -> Snapshot {
    Snapshot::Repository(Repository::new(&objects["OCIRepository/web"]), vec![inventory(objects)], Vec::new())
}

/// The time and the objects of a recording's first frame, when everything was still healthy.
fn before_release(recording: &str) -> (Timestamp, Objects) {
    Recording::named(recording).unwrap().replay().remove(0)
}
