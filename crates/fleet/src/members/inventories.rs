//! Keeps a SveltosCluster in the operator's namespace for each cluster of an inventory.
//!
//! The SveltosCluster gets the status, the pause and the Classifiers' labels. Nothing is written to the inventory,
//! where a label could change what Argo CD deploys. The credentials are not copied.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    sync::Arc,
    time::Duration,
};

use fairlead_api::{
    fleet::ClusterKind,
    sveltos::{Object, SveltosClusterSpec},
};
use fairlead_evaluate::labels::Labels;
use fairlead_runtime::{
    Context, Controller, ControllerBuilder, Event, Failure, Handle, Keys, Next, View,
    names::fingerprint,
    provider::{ArgoCd, Candidate, ClusterProfiles, CredentialPlugins, Provider},
};
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
};
use parking_lot::Mutex;
use serde_json::json;

use super::Id;
use crate::{COMPONENT, Role, Settings};

/// The annotation that names the inventory which a member comes from.
pub(super) const INVENTORY: &str = "fairlead.dev/inventory";
/// A fingerprint of the labels that were last copied, which shows when one has been taken away.
const COPIED_LABELS: &str = "fairlead.dev/inventory-labels";
const FIELD_MANAGER: &str = "fairlead-inventory";
/// These labels are not copied, or Argo CD would take the member for an Application's own object and prune it.
const TRACKING_LABELS: [&str; 2] = ["app.kubernetes.io/instance", "argocd.argoproj.io/instance"];
const RETRY: Duration = Duration::from_secs(10);
const MAX_NAME_LENGTH: usize = 63;

type Member = Object<SveltosClusterSpec>;

/// A list of clusters that another tool keeps.
#[derive(Clone, Debug)]
pub enum Inventory {
    /// Argo CD's cluster Secrets.
    ArgoCd {
        /// Argo CD's namespace.
        namespace: String,
        /// The projects whose own clusters count too.
        projects: Vec<String>,
    },
    /// ClusterProfiles.
    ClusterProfiles {
        /// Their namespace.
        namespace: String,
    },
}

impl fmt::Display for Inventory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ArgoCd { namespace, .. } => write!(f, "argocd/{namespace}"),
            Self::ClusterProfiles { namespace } => write!(f, "clusterprofiles/{namespace}"),
        }
    }
}

impl Inventory {
    /// The inventory's clusters, by member name.
    async fn list(&self, plugins: &CredentialPlugins, context: &Context<()>) -> Listing {
        let mut found = Vec::new();
        match self {
            Self::ArgoCd { namespace, projects } => {
                let mut provider =
                    ArgoCd::in_namespace(namespace).with_projects(projects).with_plugins(plugins.clone());
                provider.list(&mut found, context).await?;
            }
            Self::ClusterProfiles { namespace } => {
                ClusterProfiles::in_namespace(namespace, plugins.clone()).list(&mut found, context).await?;
            }
        }
        let mut named = HashMap::new();
        for candidate in found {
            let twice = |first: &mut Candidate| {
                let problem = format!("the inventory {self} has two clusters of this name; rename one");
                *first = Candidate::broken(first.name(), problem).with_labels(first.labels().clone());
            };
            named.entry(member_name(candidate.name())).and_modify(twice).or_insert(candidate);
        }
        Ok(named)
    }
}

/// Turns a cluster's name into a valid object name. Argo CD allows any name, such as an ARN.
fn member_name(name: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    let is_label = |part: &str| {
        part.starts_with(is_plain)
            && part.ends_with(is_plain)
            && part.chars().all(|c| is_plain(c) || c == '-')
    };
    if name.len() <= MAX_NAME_LENGTH && name.split('.').all(is_label) {
        return name.to_owned();
    }
    let suffix = fingerprint(&[name])[..8].to_owned();
    let last_part = name.trim_end_matches('/').rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
    let stem = last_part.chars().map(|letter| if is_plain(letter) { letter } else { '-' });
    let stem: String = stem.take(MAX_NAME_LENGTH - suffix.len() - 1).collect();
    format!("{}-{suffix}", stem.trim_end_matches('-')).trim_start_matches('-').to_owned()
}

type Listing = Result<HashMap<String, Candidate>, Failure>;

/// What each inventory has now, by its name.
pub(super) struct Listings(HashMap<String, Listing>);

impl Listings {
    /// A member that is broken keeps the connection that it has.
    pub(super) fn candidate(&mut self, inventory: &str, name: &str) -> Candidate {
        let problem = match self.0.get_mut(inventory) {
            Some(Ok(listed)) => match listed.remove(name) {
                Some(candidate) => return candidate,
                None => format!("it is no longer in the inventory {inventory}"),
            },
            Some(Err(error)) => format!("the inventory {inventory} cannot be read: {error}"),
            None => format!(
                "the operator no longer reads the inventory {inventory}; give it that flag again, or remove the member"
            ),
        };
        Candidate::broken(name, problem)
    }
}

pub(crate) struct Inventories {
    queue: Handle<Id>,
    /// The labels of each member, by inventory. An inventory that has never been read is absent.
    wanted: Mutex<BTreeMap<String, HashMap<String, Labels>>>,
    /// The last error that was logged for each inventory.
    failures: Mutex<HashMap<String, String>>,
}

impl Inventories {
    pub(crate) fn new(queue: Handle<Id>) -> Self {
        Self { queue, wanted: Mutex::default(), failures: Mutex::default() }
    }

    /// An inventory that cannot be read concerns only its own members, and removes none of them.
    pub(super) async fn list(&self, settings: &Settings, context: &Context<()>) -> Listings {
        let mut listings = HashMap::new();
        for inventory in &settings.inventories {
            let name = inventory.to_string();
            let listing = inventory.list(&settings.plugins, context).await;
            match &listing {
                Ok(listed) => {
                    self.failures.lock().remove(&name);
                    self.set_wanted(&name, listed, &settings.namespace, context).await;
                }
                Err(error) => {
                    if self.failures.lock().insert(name.clone(), error.to_string()) != Some(error.to_string())
                    {
                        tracing::warn!(inventory = name, %error, "the inventory cannot be read");
                    }
                    context.wake_after(RETRY);
                }
            }
            listings.insert(name, listing);
        }
        Listings(listings)
    }

    async fn set_wanted(
        &self,
        inventory: &str,
        listed: &HashMap<String, Candidate>,
        namespace: &str,
        context: &Context<()>,
    ) {
        let labels_of = |(name, candidate): (&String, &Candidate)| {
            let mut labels = candidate.labels().clone();
            labels.retain(|key, _| !TRACKING_LABELS.contains(&&**key));
            (name.clone(), labels)
        };
        let now: HashMap<String, Labels> = listed.iter().map(labels_of).collect();
        let before = self.wanted.lock().insert(inventory.to_owned(), now.clone());
        if before.as_ref().map(HashMap::len) != Some(now.len()) {
            tracing::info!(inventory, clusters = now.len(), "read the inventory");
        }
        let is_new = |(name, labels): &(&String, &Labels)| {
            before.as_ref().and_then(|all| all.get(*name)) != Some(labels)
        };
        let mut changed = Vec::from_iter(now.iter().filter(is_new).map(|(name, _)| name.clone()));
        match before {
            Some(before) => changed.extend(before.into_keys().filter(|name| !now.contains_key(name))),
            // Clusters may have left the inventory while the operator was down.
            None => {
                let members = context.cluster().store(&View::<Member>::all());
                let members = members.fresh().await.map(|members| members.list(Some(namespace)).items);
                changed.extend(members.into_iter().flatten().map(|member| member.name_any()));
            }
        }
        for name in changed {
            self.queue.enqueue(Id {
                kind: ClusterKind::SveltosCluster,
                namespace: namespace.to_owned(),
                name,
            });
        }
    }
}

pub(crate) fn controller(builder: ControllerBuilder<Keys, Id>, role: &Arc<Role>) -> Controller {
    let role = role.clone();
    builder.component(COMPONENT).workers(8).reconcile(move |id, context| reconcile(role.clone(), id, context))
}

async fn reconcile(role: Arc<Role>, id: Id, context: Context<Id>) -> Result<Next, Failure> {
    let member = context.follow(&View::<Member>::all(), Some(&id.namespace), &id.name).await?;
    let owner = member.as_ref().and_then(|member| member.annotations().get(INVENTORY));
    let (mut listed, is_owner_read) = {
        let wanted = role.inventories.wanted.lock();
        let listed = wanted
            .iter()
            .filter_map(|(inventory, all)| Some((inventory.clone(), all.get(&id.name)?.clone())));
        (BTreeMap::from_iter(listed), owner.is_some_and(|owner| wanted.contains_key(owner)))
    };
    match &member {
        None if let Some((inventory, labels)) = listed.pop_first() => {
            apply(&id, &inventory, &labels, &context).await?
        }
        None => context.follow_nothing(),
        Some(member)
            if let Some((inventory, labels)) = owner.and_then(|owner| listed.remove_entry(owner)) =>
        {
            let has_labels = labels.iter().all(|(key, value)| member.labels().get(key) == Some(value));
            if !has_labels || member.annotations().get(COPIED_LABELS) != Some(&fingerprint_of(&labels)) {
                apply(&id, &inventory, &labels, &context).await?;
            }
        }
        Some(member) if is_owner_read => {
            return Ok(context.delete(member).await.map(|()| Next::on_change())?);
        }
        Some(_) => {}
    }
    if let Some((member, inventory)) = member.zip(listed.into_keys().next()) {
        let message = format!(
            "The inventory {inventory} has a cluster of this name too, which is left out. Rename one."
        );
        context.record(&member, &Event::warning("NameTaken", message)).await;
    }
    Ok(Next::on_change())
}

fn fingerprint_of(labels: &Labels) -> String {
    fingerprint(&[&json!(labels).to_string()])
}

/// Labels that others have set on the member stay.
async fn apply(id: &Id, inventory: &str, labels: &Labels, context: &Context<Id>) -> Result<(), Failure> {
    let mut member = Member::default();
    member.metadata.name = Some(id.name.clone());
    member.labels_mut().clone_from(labels);
    member.annotations_mut().insert(INVENTORY.into(), inventory.to_owned());
    member.annotations_mut().insert(COPIED_LABELS.into(), fingerprint_of(labels));
    let mut member = json!(member);
    member["spec"] = json!({});
    let members = Api::<Member>::namespaced(context.cluster().client(), &id.namespace);
    members.patch(&id.name, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(member)).await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_gives_a_valid_one_and_different_names_stay_apart() {
        assert_eq!(["oslo", "eu.oslo-1"].map(member_name), ["oslo", "eu.oslo-1"]);
        let arns = ["1", "2"]
            .map(|account| member_name(&format!("arn:aws:eks:eu-west-1:{account}:cluster/Prod_EU")));
        assert!(arns[0].starts_with("prod-eu-") && arns[0] != arns[1]);
        for name in ["", "Oslo", "-", "a..b", "é", "https://10.0.0.1:6443/", &"x".repeat(300)] {
            let valid = member_name(name);
            assert_eq!(member_name(&valid), valid, "{name}");
        }
    }
}
