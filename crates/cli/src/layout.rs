//! Lays out reports as lines for a terminal. No I/O.

use std::{collections::BTreeMap, time::Duration};

use fairlead_api::text::format_duration;
use fairlead_oncall::report::{Bake, Hold, Item, Report, Severity, Stage};

use crate::output::{Style, printable};

const BAR_WIDTH: u64 = 10;
/// A stage with more items gets one symbol per item, and lines for at most this many items that need attention.
const MAX_LISTED: usize = 8;
const SYMBOLS_PER_ROW: usize = 60;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Summary,
    Everything,
}

pub struct Line {
    depth: usize,
    symbols: Vec<Severity>,
    text: String,
}

impl Line {
    pub fn new(depth: usize, severity: impl Into<Option<Severity>>, text: impl Into<String>) -> Self {
        Self { depth, symbols: Vec::from_iter(severity.into()), text: text.into() }
    }

    pub fn render(&self, style: Style) -> String {
        let mut line = "  ".repeat(self.depth);
        for same in self.symbols.chunk_by(|a, b| a == b) {
            let (symbol, colour) = match same[0] {
                Severity::Idle => ("·", 2),
                Severity::Busy => ("▸", 36),
                Severity::Good => ("✔", 32),
                Severity::Held => ("‖", 33),
                Severity::Undone => ("↩", 35),
                Severity::Bad => ("✖", 31),
            };
            let symbols = symbol.repeat(same.len());
            line +=
                &if style == Style::Coloured { format!("\x1b[{colour}m{symbols}\x1b[0m") } else { symbols };
        }
        let separator = if self.symbols.is_empty() { "" } else { " " };
        format!("{line}{separator}{}", printable(&self.text)).trim_end().to_owned()
    }
}

pub fn render(lines: &[Line], style: Style) -> String {
    lines.iter().map(|line| line.render(style) + "\n").collect()
}

pub fn headline(report: &Report) -> Line {
    let status = &report.status;
    Line::new(
        0,
        status.severity,
        format!(
            "{} {}/{}  {}  {}",
            report.kind, report.namespace, report.name, status.phase, status.headline
        ),
    )
}

pub fn status(report: &Report, detail: Detail) -> Vec<Line> {
    let mut lines = vec![headline(report), Line::new(1, None, first_line(&report.status.message))];
    lines.extend(stages(&report.status.stages, detail));
    lines
}

pub fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default()
}

pub fn stages(stages: &[Stage], detail: Detail) -> Vec<Line> {
    let width = stages.iter().flat_map(|stage| &stage.items).map(|item| item.name.len()).max().unwrap_or(0);
    let item_line = |item: &Item| {
        Line::new(
            2,
            item.severity,
            format!("{:width$}  {:<10} {}", item.name, item.state, first_line(&item.detail)),
        )
    };
    let mut lines = Vec::new();
    for Stage { name, state, severity, bake, items } in stages {
        let heading = format!("{name}: {state}{}", bake.map(bar).unwrap_or_default());
        if items.len() <= MAX_LISTED || detail == Detail::Everything {
            lines.push(Line::new(1, *severity, heading));
            lines.extend(items.iter().map(item_line));
            continue;
        }
        let mut counts = BTreeMap::new();
        items.iter().for_each(|item| *counts.entry(&item.state).or_insert(0) += 1);
        let counts =
            Vec::from_iter(counts.iter().map(|(state, count)| format!("{count} {state}"))).join(", ");
        lines.push(Line::new(1, *severity, format!("{heading} ({counts})")));
        let row = |row: &[Item]| Line {
            depth: 2,
            symbols: row.iter().map(|item| item.severity).collect(),
            text: String::new(),
        };
        lines.extend(items.chunks(SYMBOLS_PER_ROW).map(row));
        let mut notable: Vec<_> = items
            .iter()
            .filter(|item| {
                item.severity > Severity::Good && (item.severity == Severity::Bad || item.state != "Reverted")
            })
            .collect();
        notable.sort_by_key(|item| std::cmp::Reverse(item.severity));
        lines.extend(notable.iter().take(MAX_LISTED).map(|item| item_line(item)));
        lines.extend((notable.len() > MAX_LISTED).then(|| {
            Line::new(3, None, format!("and {} more; --all lists them", notable.len() - MAX_LISTED))
        }));
    }
    lines
}

fn bar(Bake { seconds, of }: Bake) -> String {
    let full = (seconds * BAR_WIDTH).checked_div(of).unwrap_or(BAR_WIDTH).min(BAR_WIDTH);
    let [so_far, all] = [seconds, of].map(|seconds| format_duration(Duration::from_secs(seconds)));
    format!(" {}{} {so_far} of {all}", "█".repeat(full as usize), "░".repeat((BAR_WIDTH - full) as usize))
}

pub fn holds(holds: &[Hold]) -> Vec<Line> {
    let mut lines = Vec::new();
    for (position, hold) in holds.iter().enumerate() {
        let mut text = hold.message.lines();
        lines.push(Line::new(1, Severity::Held, text.next().unwrap_or_default()));
        lines.extend(text.map(|line| Line::new(3, None, line)));
        // Many clusters may wait for the same thing.
        if holds.get(position + 1).is_none_or(|next| next.remedies != hold.remedies) {
            lines.extend(
                hold.remedies
                    .iter()
                    .map(|remedy| Line::new(3, None, format!("to {}: {}", remedy.effect, remedy.command))),
            );
        }
    }
    lines
}

/// Lays out a table. Each row has a severity and one cell for each heading.
pub fn table(headings: &[&str], rows: Vec<(Severity, Vec<String>)>) -> Vec<Line> {
    let width = |column: usize| {
        rows.iter().map(|(_, cells)| cells[column].chars().count()).chain([headings[column].len()]).max()
    };
    let widths: Vec<_> = (0..headings.len()).filter_map(width).collect();
    let join = |cells: Vec<&str>| {
        Vec::from_iter(cells.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}"))).join("  ")
    };
    let body = rows.iter().map(|(severity, cells)| {
        Line::new(0, *severity, join(cells.iter().map(|cell| first_line(cell)).collect()))
    });
    [Line::new(1, None, join(headings.to_vec()))].into_iter().chain(body).collect()
}
