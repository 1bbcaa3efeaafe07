//! Reads FleetRecords with their pages.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock, PoisonError},
    thread,
};

use fairlead_api::fleet::{FleetRecord, FleetRecordPage, FleetRollout, FleetRolloutStatus, ROLLOUT_LABEL};
use fairlead_fleet::record::{PageError, Record};
use fairlead_runtime::{Cluster, names::label_value};
use kube::{
    ResourceExt,
    core::{ApiResource, Expression, Selector},
};

use crate::reader::{KindReader, ReadError, ReadMode};

/// A FleetRollout's namespace and name.
pub type RolloutName = (Option<String>, String);

/// One record as it was read. It is decoded when it is first needed.
pub struct StoredRecord {
    head: Arc<FleetRecord>,
    pages: Vec<Arc<FleetRecordPage>>,
    decoded: OnceLock<Result<Record, PageError>>,
}

impl StoredRecord {
    /// Decodes the record. The result is cached.
    pub fn decode(&self) -> Result<&Record, &PageError> {
        self.decoded.get_or_init(|| self.decode_uncached()).as_ref()
    }

    fn decode_uncached(&self) -> Result<Record, PageError> {
        Record::decode(self.head.spec.clone(), self.pages.iter().map(|page| &**page))
    }

    /// A placeholder for the record's FleetRollout, for use after that has been deleted.
    pub fn deleted_rollout(&self) -> FleetRollout {
        let head = &self.head.spec;
        let mut rollout = FleetRollout::new(&self.head.name_any(), Default::default());
        rollout.metadata.namespace = self.head.namespace();
        rollout.status = Some(FleetRolloutStatus {
            phase: Some(head.run.as_ref().map(|run| run.phase).unwrap_or_default()),
            message: "The FleetRollout has been deleted, and this is its record".into(),
            version: head.version.clone(),
            release: head.version.clone(),
            rejected: head.rejected.clone(),
            ..FleetRolloutStatus::default()
        });
        rollout
    }

    fn resource_versions(&self) -> impl Iterator<Item = &Option<String>> {
        let pages = self.pages.iter().map(|page| &page.metadata);
        pages.chain([&self.head.metadata]).map(|metadata| &metadata.resource_version)
    }
}

/// Decodes the records on all cores, and keeps only what `project` makes of each. A hundred large records would take
/// longer to hold in memory than to decode.
pub fn project_all<T: Send>(
    records: &HashMap<RolloutName, Arc<StoredRecord>>,
    project: impl Fn(&Record) -> T + Sync,
) -> HashMap<RolloutName, Result<T, PageError>> {
    let waiting = Mutex::new(records.iter());
    let projected = Mutex::new(HashMap::new());
    let next = || waiting.lock().unwrap_or_else(PoisonError::into_inner).next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from).min(records.len()) {
            scope.spawn(|| {
                while let Some((name, stored)) = next() {
                    let outcome = stored.decode_uncached().map(|record| project(&record));
                    projected.lock().unwrap_or_else(PoisonError::into_inner).insert(name.clone(), outcome);
                }
            });
        }
    });
    projected.into_inner().unwrap_or_else(PoisonError::into_inner)
}

/// Reads the records of one rollout, or of all.
pub struct Records {
    heads: KindReader<FleetRecord>,
    pages: KindReader<FleetRecordPage>,
    /// The previous read. A live view reads several times a second, so unchanged records are reused, not decoded again.
    last: Mutex<HashMap<RolloutName, Arc<StoredRecord>>>,
}

/// Selects the FleetRecord, the pages and the FleetRuns of the rollouts with this name.
pub fn selector(rollout: &str) -> Selector {
    Expression::Equal(ROLLOUT_LABEL.into(), label_value(rollout)).into()
}

impl Records {
    /// `None` selects every namespace, or every rollout.
    pub fn new(cluster: &Cluster, namespace: Option<&str>, rollout: Option<&str>, mode: ReadMode) -> Self {
        let labels = || rollout.map(selector).unwrap_or_default();
        Self {
            heads: KindReader::with_labels(
                ApiResource::erase::<FleetRecord>(&()),
                cluster,
                namespace,
                labels(),
                mode,
            ),
            pages: KindReader::with_labels(
                ApiResource::erase::<FleetRecordPage>(&()),
                cluster,
                namespace,
                labels(),
                mode,
            ),
            last: Mutex::default(),
        }
    }

    /// Reads the records. Failures are added to `errors`.
    pub async fn read(&self, errors: &mut Vec<ReadError>) -> HashMap<RolloutName, Arc<StoredRecord>> {
        let Some(heads) = self.heads.read(errors).await else { return HashMap::new() };
        let Some(all_pages) = self.pages.read(errors).await else { return HashMap::new() };
        let mut pages: HashMap<RolloutName, Vec<_>> = HashMap::new();
        for page in all_pages {
            pages.entry((page.namespace(), page.spec.rollout.clone())).or_default().push(page);
        }
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        let record = |head: Arc<FleetRecord>| {
            let name = (head.namespace(), head.name_any());
            let read = StoredRecord {
                head,
                pages: pages.remove(&name).unwrap_or_default(),
                decoded: OnceLock::new(),
            };
            let known = last
                .get(&name)
                .filter(|known| known.resource_versions().eq(read.resource_versions()))
                .cloned();
            (name, known.unwrap_or_else(|| Arc::new(read)))
        };
        *last = heads.into_iter().map(record).collect();
        last.clone()
    }
}
