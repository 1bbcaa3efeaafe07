//! The table of which version each service runs in each cluster. Clusters with the same versions share a column.

use std::{
    cmp::Reverse,
    collections::{HashMap, VecDeque},
    sync::{Arc, Weak},
};

use fairlead_oncall::report::{
    Kind, Severity,
    versions::{Mark, Running, describe},
};
use parking_lot::Mutex;
use serde::Serialize;

use super::{RolloutView, rollout::Reference};
use crate::parts::Part;

const MAX_COLUMNS: usize = 24;
const NAMED_CLUSTERS: usize = 3;
/// One table is kept for each set of rollouts that somebody looks at.
const KEPT_TABLES: usize = 16;

/// What a rollout runs in a cluster.
#[derive(Clone, Serialize)]
pub(super) struct Cell {
    text: String,
    #[serde(rename = "mood")]
    pub(super) severity: Severity,
}

impl Cell {
    pub(super) fn new(running: &Running) -> Self {
        Self { text: describe(running.version.as_deref(), &running.marks), severity: running.severity() }
    }
}

#[derive(Serialize)]
struct Columns<'a> {
    shown: Vec<Column<'a>>,
    /// How many clusters are in no shown column.
    omitted: usize,
}

#[derive(Serialize)]
struct Column<'a> {
    /// The first few clusters, each as its namespace and name.
    clusters: &'a [(&'a str, &'a str)],
    count: usize,
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    reference: Reference<'a>,
    /// Each distinct cell of the rollout, with its number of clusters.
    totals: &'a [(Cell, usize)],
    /// For each column, the index in `totals`.
    cells: Vec<Option<usize>>,
}

struct Table {
    rollouts: Vec<Weak<RolloutView>>,
    parts: Vec<Arc<Part>>,
}

/// A cache of the latest tables. Building one takes a pass over every cluster of every rollout.
#[derive(Default)]
pub(crate) struct ServiceTables(Mutex<VecDeque<Table>>);

impl ServiceTables {
    pub(super) fn parts(&self, rollouts: &[Arc<RolloutView>]) -> Vec<Arc<Part>> {
        let fleets = Vec::from_iter(rollouts.iter().filter(|view| view.report.kind == Kind::FleetRollout));
        let mut tables = self.0.lock();
        let is_current = |table: &&Table| {
            table.rollouts.iter().map(Weak::as_ptr).eq(fleets.iter().map(|view| Arc::as_ptr(view)))
        };
        if let Some(table) = tables.iter().find(is_current) {
            return table.parts.clone();
        }
        let parts = table(&fleets);
        tables.push_front(Table {
            rollouts: fleets.into_iter().map(Arc::downgrade).collect(),
            parts: parts.clone(),
        });
        tables.truncate(KEPT_TABLES);
        parts
    }
}

fn table(fleets: &[&Arc<RolloutView>]) -> Vec<Arc<Part>> {
    // For each cluster and rollout, the index of what runs there in that rollout's totals.
    let mut clusters: HashMap<(&str, &str), Vec<Option<usize>>> = HashMap::new();
    let mut totals: Vec<Vec<(Cell, usize)>> = Vec::new();
    for (row, view) in fleets.iter().enumerate() {
        let mut indexes: HashMap<(Option<&str>, &[Mark], Severity), usize> = HashMap::new();
        let mut row_totals: Vec<(Cell, usize)> = Vec::new();
        for running in view.running() {
            let index = *indexes
                .entry((running.version.as_deref(), &running.marks, running.severity()))
                .or_insert_with(|| {
                    row_totals.push((Cell::new(running), 0));
                    row_totals.len() - 1
                });
            row_totals[index].1 += 1;
            let cells = clusters
                .entry((&running.namespace, &running.name))
                .or_insert_with(|| vec![None; fleets.len()]);
            cells[row] = Some(index);
        }
        totals.push(row_totals);
    }
    let mut groups: HashMap<Vec<Option<usize>>, Vec<(&str, &str)>> = HashMap::new();
    for (cluster, cells) in clusters {
        groups.entry(cells).or_default().push(cluster);
    }
    let mut groups = Vec::from_iter(groups);
    groups.iter_mut().for_each(|(_, clusters)| clusters.sort_unstable());
    groups.sort_by_cached_key(|(cells, clusters)| {
        let severities = cells
            .iter()
            .zip(&totals)
            .filter_map(|(index, row_totals)| Some(row_totals[(*index)?].0.severity));
        (Reverse(severities.max()), Reverse(clusters.len()), clusters.first().copied())
    });
    let omitted = groups.iter().skip(MAX_COLUMNS).map(|(_, clusters)| clusters.len()).sum();
    groups.truncate(MAX_COLUMNS);
    let shown = groups
        .iter()
        .map(|(_, all)| Column { clusters: &all[..all.len().min(NAMED_CLUSTERS)], count: all.len() });
    let mut parts = vec![Part::new("columns", &Columns { shown: shown.collect(), omitted })];
    for (index, (view, totals)) in fleets.iter().zip(&totals).enumerate() {
        let cells = groups.iter().map(|(cells, _)| cells[index]).collect();
        let row = Row { reference: Reference::new(&view.report), totals, cells };
        parts.push(Part::new(row.reference.key("rows"), &row));
    }
    parts
}
