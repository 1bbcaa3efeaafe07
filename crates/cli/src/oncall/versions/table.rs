//! The tables of `fairlead versions`. No I/O.

use std::collections::{BTreeMap, HashMap};

use fairlead_fleet::record::list;
use fairlead_oncall::report::{
    Severity,
    versions::{Running, Versions, describe},
};

use crate::layout::{self, Detail, Line};

/// Rollouts that do not fit beside each other go into a further table.
const TABLE_WIDTH: usize = 60;
const MAX_ROWS: usize = 20;

/// A column for each rollout, and a row for each group of clusters that run the same.
pub fn tables(rollouts: &[Versions], with_namespaces: bool, detail: Detail) -> Vec<Line> {
    let heading = |rollout: &Versions| match with_namespaces {
        true => format!("{}/{}", rollout.namespace, rollout.name),
        false => rollout.name.clone(),
    };
    let mut parts: Vec<Vec<(String, &Versions)>> = Vec::new();
    let mut remaining_width = 0;
    for rollout in rollouts {
        let heading = heading(rollout);
        let cells =
            rollout.clusters.iter().map(|running| describe(running.version.as_deref(), &running.marks).len());
        let width = cells.fold(heading.len(), usize::max) + 2;
        match parts.last_mut().filter(|_| width <= remaining_width) {
            Some(part) => part.push((heading, rollout)),
            None => {
                parts.push(vec![(heading, rollout)]);
                remaining_width = TABLE_WIDTH;
            }
        }
        remaining_width = remaining_width.saturating_sub(width);
    }
    let tables =
        parts.iter().map(|columns| [Line::new(0, None, "")].into_iter().chain(table(columns, detail)));
    tables.flatten().skip(1).collect()
}

/// One cluster, or the clusters that run the same.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Row {
    severity: Severity,
    cells: Vec<String>,
}

fn table(columns: &[(String, &Versions)], detail: Detail) -> Vec<Line> {
    let empty = Row { severity: Severity::Idle, cells: vec!["-".to_owned(); columns.len()] };
    let mut clusters: HashMap<(&str, &str), (&Running, Row)> = HashMap::new();
    for (column, (_, rollout)) in columns.iter().enumerate() {
        for running in &rollout.clusters {
            let (_, row) = clusters
                .entry((&running.name, &running.namespace))
                .or_insert_with(|| (running, empty.clone()));
            row.severity = row.severity.max(running.severity());
            row.cells[column] = describe(running.version.as_deref(), &running.marks);
        }
    }
    let mut groups: BTreeMap<Row, Vec<String>> = BTreeMap::new();
    for (running, row) in clusters.into_values() {
        let name = match &running.aliases[..] {
            [] => running.name.clone(),
            aliases => format!("{} (also {})", running.name, aliases.join(", ")),
        };
        groups.entry(row).or_default().push(name);
    }
    let mut groups = Vec::from_iter(groups);
    groups.iter_mut().for_each(|(_, names)| names.sort());
    groups.sort_by_key(|(row, names)| (std::cmp::Reverse(row.severity), std::cmp::Reverse(names.len())));
    let hidden = match detail {
        Detail::Summary => groups.split_off(groups.len().min(MAX_ROWS)),
        Detail::Everything => Vec::new(),
    };
    let row = |(row, names): (Row, Vec<String>)| {
        let count = names.len().to_string();
        let names = if detail == Detail::Everything {
            names.join(", ")
        } else {
            list(names.iter().map(String::as_str))
        };
        (row.severity, row.cells.into_iter().chain([count, names]).collect())
    };
    let headings = Vec::from_iter(columns.iter().map(|(heading, _)| &**heading).chain(["COUNT", "CLUSTERS"]));
    let mut lines = layout::table(&headings, groups.into_iter().map(row).collect());
    let more: usize = hidden.iter().map(|(_, names)| names.len()).sum();
    lines.extend(
        (more > 0).then(|| Line::new(1, None, format!("and {more} more clusters; --all lists them"))),
    );
    lines
}

#[cfg(test)]
mod tests {
    use fairlead_oncall::report::versions::Mark;

    use super::*;
    use crate::output::Style;

    fn rollout(name: &str, version_of: impl Fn(usize) -> String) -> Versions {
        let running = |number: usize| Running {
            name: format!("edge-{number:04}"),
            version: Some(version_of(number)),
            marks: Vec::from_iter((name == "web" && number == 7).then_some(Mark::Drifted)),
            ..Running::default()
        };
        let clusters = (0..1000).map(running).collect();
        Versions { namespace: "shop".into(), name: name.into(), version: None, clusters }
    }

    #[test]
    fn a_thousand_clusters_fit_a_screen_with_those_in_trouble_first() {
        let web = rollout("web", |number| if number < 10 { "2" } else { "1" }.into());
        let text = layout::render(
            &tables(&[web, rollout("api", |_| "5".into())], false, Detail::Summary),
            Style::Plain,
        );
        let expected = [
            "  web          api  COUNT  CLUSTERS",
            "✖ 2 (drifted)  5    1      edge-0007",
            "✔ 1            5    990    edge-0010, edge-0011, edge-0012, edge-0013, edge-0014 and 985 more",
            "✔ 2            5    9      edge-0000, edge-0001, edge-0002, edge-0003, edge-0004 and 4 more",
        ];
        assert_eq!(Vec::from_iter(text.lines()), expected);

        let unlike = tables(&[rollout("web", |number| number.to_string())], false, Detail::Summary);
        assert_eq!(unlike.len(), 22);
        assert_eq!(unlike[21].render(Style::Plain), "  and 980 more clusters; --all lists them");
    }
}
