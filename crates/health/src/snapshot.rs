//! What was read of a target at one time.

use jiff::Timestamp;

use crate::{Deployer, Health, Item, Kustomization, Object, Pods, Repository, Workload};

/// What was read of one object.
#[derive(Clone, Debug)]
pub enum Observed {
    /// A workload with its Pods, or with the health to report because they cannot be listed.
    Workload(Box<Workload>, Result<Pods, Health>),
    /// Any other object.
    Object(Object),
    /// The object does not exist.
    Missing,
    /// The object cannot be read. This is the health to report instead.
    Unreadable(Health),
}

/// A Kustomization with those of its objects that [have health](Item::has_health).
#[derive(Clone, Debug)]
pub struct Inventory {
    /// The Kustomization, read before its objects.
    pub kustomization: Kustomization,
    /// The objects that the Kustomization has applied.
    pub objects: Vec<(Item, Observed)>,
}

impl Inventory {
    /// When Flux's health check failed, if it failed on workloads that have rolled out since.
    /// Flux does not check again until its retry interval is over.
    pub fn outdated_failure(&self) -> Option<Timestamp> {
        self.kustomization.workload_check_failed_at().filter(|_| !self.has_incomplete_workload())
    }

    pub(crate) fn has_incomplete_workload(&self) -> bool {
        self.objects.iter().any(
            |(_, observed)| matches!(observed, Observed::Workload(workload, _) if !workload.is_complete()),
        )
    }
}

/// A deployer with its workloads.
#[derive(Clone, Debug)]
pub struct Deployed {
    /// The deployer, read before its workloads.
    pub deployer: Deployer,
    /// The deployer's workloads.
    pub objects: Vec<(Item, Observed)>,
}

/// Everything that was read of a target at one time.
#[derive(Clone, Debug)]
pub enum Snapshot {
    /// A Deployment, StatefulSet or DaemonSet.
    Workload(Observed),
    /// A Kustomization.
    Kustomization(Box<Inventory>),
    /// An OCIRepository, with the Kustomizations and the HelmReleases that use it.
    Repository(Repository, Vec<Inventory>, Vec<Deployed>),
    /// Any other object that reports on a release.
    Deployer(Box<Deployed>),
    /// An object that reports nothing, such as a CronJob.
    NoStatus,
}

impl Snapshot {
    /// The snapshot's Kustomizations.
    pub fn inventories(&self) -> &[Inventory] {
        match self {
            Self::Workload(_) | Self::Deployer(_) | Self::NoStatus => &[],
            Self::Kustomization(inventory) => std::slice::from_ref(inventory),
            Self::Repository(_, users, _) => users,
        }
    }

    /// The snapshot's deployers other than Kustomizations.
    pub fn deployers(&self) -> &[Deployed] {
        match self {
            Self::Workload(_) | Self::Kustomization(_) | Self::NoStatus => &[],
            Self::Deployer(deployed) => std::slice::from_ref(deployed),
            Self::Repository(.., users) => users,
        }
    }

    /// The target workload, or every object that the Kustomizations and other deployers have applied.
    pub fn objects(&self) -> impl Iterator<Item = &Observed> {
        let own = if let Self::Workload(observed) = self { Some(observed) } else { None };
        let applied = self.inventories().iter().flat_map(|inventory| &inventory.objects);
        let deployed = self.deployers().iter().flat_map(|deployed| &deployed.objects);
        own.into_iter().chain(applied.chain(deployed).map(|(_, observed)| observed))
    }

    /// Each workload whose Pods could be listed.
    pub fn workloads(&self) -> impl Iterator<Item = (&Workload, &Pods)> {
        self.objects().filter_map(|observed| match observed {
            Observed::Workload(workload, Ok(pods)) => Some((&**workload, pods)),
            _ => None,
        })
    }

    /// The images that active containers have pulled for `tag`, as `NAME@DIGEST`.
    /// `NAME` is the last part of the image's name.
    pub fn digests(&self, tag: &str) -> Vec<String> {
        let pods = self.workloads().flat_map(|(_, listed)| &listed.pods);
        let containers = pods.filter(|pod| pod.is_active).flat_map(|pod| &pod.containers);
        let tagged = containers.filter(|container| container.tag == tag);
        let mut digests: Vec<String> = tagged.filter_map(|container| container.digest.clone()).collect();
        digests.sort();
        digests.dedup();
        digests
    }
}
