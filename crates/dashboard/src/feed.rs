//! Reads the watches into one snapshot, which all tabs share.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use fairlead_oncall::{
    members::{Member, MemberReader},
    reader::{ReadError, ReadMode},
    records::Records,
    report::{Invocation, Subject},
    rollouts::RolloutReader,
};
use fairlead_runtime::{Cluster, Error};
use parking_lot::Mutex;

use crate::{
    login::Viewer,
    rights::{Resource, ResourceScope, restricted},
    views::{Page, RolloutView, ServiceTables, Visible},
};

/// How often the local cache is read.
const REFRESH_INTERVAL: Duration = Duration::from_millis(400);
/// An older snapshot is shown as stale.
const STALE_AFTER: Duration = Duration::from_secs(10);
/// Where the chart and the commands put the members that every rollout may use.
const OPERATOR_NAMESPACE: &str = "fairlead";

pub(crate) struct Feed {
    invocation: Invocation,
    snapshot: Mutex<Arc<Snapshot>>,
    pub(crate) services: ServiceTables,
}

#[derive(Clone)]
struct Snapshot {
    entries: Vec<Arc<Entry>>,
    members: Vec<Arc<Member>>,
    errors: Vec<ReadError>,
    /// When the rollouts were last read successfully.
    read_at: Instant,
    /// Whether the latest read has failed.
    is_stale: bool,
}

/// One rollout and its cached views. The entry is replaced when any of the rollout's objects changes.
struct Entry {
    subject: Subject,
    /// The cached views, by the kinds that their viewers may not list.
    views: Mutex<HashMap<Vec<Resource>, Arc<RolloutView>>>,
}

impl Entry {
    fn view(&self, denied: Vec<Resource>, invocation: &Invocation) -> Arc<RolloutView> {
        let build = |denied: &Vec<Resource>| {
            Arc::new(RolloutView::new(restricted(&self.subject, denied), invocation))
        };
        self.views.lock().entry(denied).or_insert_with_key(build).clone()
    }

    fn scope(&self, resource: Resource) -> ResourceScope {
        (resource, self.subject.namespace().to_owned())
    }

    /// Whether the cached views are still valid. A Rollout's report depends on the time, so its views are never reused.
    fn is_same(&self, subject: &Subject) -> bool {
        fn all_same<T>(known: &[Arc<T>], read: &[Arc<T>]) -> bool {
            known.iter().map(Arc::as_ptr).eq(read.iter().map(Arc::as_ptr))
        }
        let (Subject::Fleet(known), Subject::Fleet(read)) = (&self.subject, subject) else { return false };
        Arc::ptr_eq(&known.rollout, &read.rollout)
            && all_same(&known.runs, &read.runs)
            && all_same(&known.gates, &read.gates)
            && all_same(known.record.as_slice(), read.record.as_slice())
    }
}

impl Feed {
    /// Reads the first snapshot, and keeps refreshing it until the feed is dropped.
    pub(crate) async fn start(
        hub: &Cluster,
        namespace: Option<&str>,
        invocation: Invocation,
    ) -> Result<Arc<Self>, ReadError> {
        let mut reader = Reader::new(hub, namespace);
        let snapshot = reader.read(None).await?;
        let feed = Arc::new(Self {
            invocation,
            snapshot: Mutex::new(Arc::new(snapshot.clone())),
            services: ServiceTables::default(),
        });
        feed.clone().publish(snapshot).await;
        tokio::spawn(reader.keep_refreshing(Arc::downgrade(&feed)));
        Ok(feed)
    }

    /// Decodes the changed records before publishing the snapshot, so that no tab waits for decoding.
    async fn publish(self: Arc<Self>, snapshot: Snapshot) {
        let publish = move || {
            for entry in snapshot.entries.iter().filter(|entry| matches!(entry.subject, Subject::Fleet(_))) {
                entry.view(Vec::new(), &self.invocation);
            }
            *self.snapshot.lock() = Arc::new(snapshot);
        };
        _ = tokio::task::spawn_blocking(publish).await;
    }

    /// The data that the page needs, limited to what the viewer may list.
    pub(crate) async fn visible_to(&self, viewer: &Viewer, page: &Page) -> Result<Visible, Error> {
        let snapshot = self.snapshot.lock().clone();
        let rollout_scope = |entry: &Entry| entry.scope(Resource::from_rollout_kind(entry.subject.kind()));
        let member_scope =
            |member: &Member| Some((Resource::from_kind_name(&member.kind)?, member.namespace.clone()));
        let error_scope = |error: &ReadError| {
            error
                .object
                .as_ref()
                .and_then(|(kind, namespace)| Some((Resource::from_kind_name(kind)?, namespace.clone())))
        };
        let members = Vec::from_iter(snapshot.members.iter().filter(|member| page.shows(member)));
        let mut scopes = HashSet::from_iter(snapshot.entries.iter().map(|entry| rollout_scope(entry)));
        scopes.extend(members.iter().filter_map(|member| member_scope(member)));
        scopes.extend(snapshot.errors.iter().filter_map(error_scope));
        let allowed = viewer.allowed(scopes).await?;
        let is_allowed = |scope: Option<ResourceScope>| scope.is_some_and(|scope| allowed.contains(&scope));
        let entries =
            Vec::from_iter(snapshot.entries.iter().filter(|entry| allowed.contains(&rollout_scope(entry))));

        let scopes = entries
            .iter()
            .flat_map(|entry| Resource::related_to(&entry.subject).map(|resource| entry.scope(resource)));
        let allowed_related = viewer.allowed(scopes.collect()).await?;
        let view = |entry: &&Arc<Entry>| {
            let denied = Resource::related_to(&entry.subject)
                .filter(|resource| !allowed_related.contains(&entry.scope(*resource)));
            entry.view(denied.collect(), &self.invocation)
        };
        let errors =
            snapshot.errors.iter().filter(|error| error.object.is_none() || is_allowed(error_scope(error)));
        Ok(Visible {
            rollouts: entries.iter().map(view).collect(),
            members: members.into_iter().filter(|member| is_allowed(member_scope(member))).cloned().collect(),
            problems: errors.map(|error| error.text.clone()).collect(),
            is_stale: snapshot.is_stale || snapshot.read_at.elapsed() > STALE_AFTER,
        })
    }
}

struct Reader {
    hub: Cluster,
    namespace: Option<String>,
    rollout_reader: RolloutReader,
    /// One reader for each namespace, or a single one under `None` for all.
    member_readers: BTreeMap<Option<String>, MemberReader>,
}

impl Reader {
    fn new(hub: &Cluster, namespace: Option<&str>) -> Self {
        let rollout_reader = RolloutReader::new(hub, namespace, ReadMode::Watch).with_records(Records::new(
            hub,
            namespace,
            None,
            ReadMode::Watch,
        ));
        Self {
            hub: hub.clone(),
            namespace: namespace.map(str::to_owned),
            rollout_reader,
            member_readers: BTreeMap::new(),
        }
    }

    async fn keep_refreshing(mut self, feed: Weak<Feed>) {
        loop {
            tokio::time::sleep(REFRESH_INTERVAL).await;
            let Some(feed) = feed.upgrade() else { return };
            let last = feed.snapshot.lock().clone();
            // While the hub cannot be read, the page keeps what it has and says so.
            let stale =
                |error: ReadError| Snapshot { errors: vec![error], is_stale: true, ..(*last).clone() };
            let snapshot = self.read(Some(&last)).await.unwrap_or_else(stale);
            feed.publish(snapshot).await;
        }
    }

    async fn read(&mut self, last: Option<&Snapshot>) -> Result<Snapshot, ReadError> {
        let listed = self.rollout_reader.read().await?;
        let mut errors = listed.errors;
        if let Some(error) = errors.iter().find(|error| error.is_transient) {
            return Err(error.clone());
        }
        let mut members = self.members(&listed.subjects, &mut errors).await;
        // Members that cannot be read must not freeze the rollouts too.
        if let Some(last) = last.filter(|_| errors.iter().any(|error| error.is_transient)) {
            members.clone_from(&last.members);
        }
        let earlier = last.iter().flat_map(|last| &last.entries);
        let known: HashMap<_, _> = earlier.map(|entry| (&entry.subject.metadata().uid, entry)).collect();
        let entry = |subject: Subject| match known
            .get(&subject.metadata().uid)
            .filter(|known| known.is_same(&subject))
        {
            Some(known) => Arc::clone(known),
            None => Arc::new(Entry { subject, views: Mutex::default() }),
        };
        let entries = listed.subjects.into_iter().map(entry).collect();
        Ok(Snapshot { entries, members, errors, read_at: Instant::now(), is_stale: false })
    }

    /// Reads the members. If only one namespace is shown, its rollouts may still use members in the operator's
    /// namespace, and in those that their runs name.
    async fn members(&mut self, subjects: &[Subject], errors: &mut Vec<ReadError>) -> Vec<Arc<Member>> {
        let mut namespaces = HashSet::from([self.namespace.as_deref()]);
        if self.namespace.is_some() {
            let fleets = subjects
                .iter()
                .filter_map(|subject| if let Subject::Fleet(fleet) = subject { Some(fleet) } else { None });
            let clusters =
                fleets.filter_map(|fleet| fleet.run()?.status.as_ref()).flat_map(|run| &run.clusters);
            let used = clusters.map(|cluster| &*cluster.namespace).filter(|namespace| !namespace.is_empty());
            namespaces.extend(used.chain([OPERATOR_NAMESPACE]).map(Some));
        }
        for namespace in namespaces {
            self.member_readers
                .entry(namespace.map(str::to_owned))
                .or_insert_with(|| MemberReader::new(&self.hub, namespace, ReadMode::Watch));
        }
        let mut members = Vec::new();
        for (namespace, reader) in &self.member_readers {
            let mut read_errors = Vec::new();
            members.extend(reader.members(&mut read_errors).await.into_iter().flatten().map(Arc::new));
            // A tenant is not meant to list the operator's namespace.
            errors.extend(
                read_errors.into_iter().filter(|error| !error.is_forbidden || *namespace == self.namespace),
            );
        }
        members
    }
}
