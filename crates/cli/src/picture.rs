//! A FleetRun as lines of waves and clusters. No I/O.

use fairlead_api::fleet::{ClusterRun, ClusterState, FleetRunStatus, Phase, WaveRun, WaveState};

use crate::output::printable;

const BAR_WIDTH: u32 = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Plain,
    Coloured,
}

impl Style {
    /// For a terminal.
    pub fn from_environment() -> Self {
        if std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()) {
            Self::Coloured
        } else {
            Self::Plain
        }
    }
}

#[derive(Clone, Copy)]
enum Mood {
    Idle,
    Busy,
    Good,
    Held,
    Undone,
    Bad,
}

pub struct Line {
    depth: usize,
    mood: Mood,
    text: String,
}

impl Line {
    pub fn render(&self, style: Style) -> String {
        let (sign, colour) = match self.mood {
            Mood::Idle => ('·', 2),
            Mood::Busy => ('▸', 36),
            Mood::Good => ('✔', 32),
            Mood::Held => ('‖', 33),
            Mood::Undone => ('↩', 35),
            Mood::Bad => ('✖', 31),
        };
        let (indent, text) = ("  ".repeat(self.depth), printable(self.text.trim_end()));
        if style == Style::Coloured {
            format!("{indent}\x1b[{colour}m{sign}\x1b[0m {text}")
        } else {
            format!("{indent}{sign} {text}")
        }
    }
}

pub fn of(run: &FleetRunStatus) -> Vec<Line> {
    let mood = match run.phase {
        Phase::Progressing => Mood::Busy,
        Phase::Waiting | Phase::Partial => Mood::Held,
        Phase::Succeeded => Mood::Good,
        Phase::RollingBack | Phase::RolledBack => Mood::Undone,
        Phase::Halted => Mood::Bad,
        Phase::Superseded => Mood::Idle,
    };
    let mut lines = vec![Line { depth: 0, mood, text: format!("{} {}", run.version, run.phase) }];
    let width = run.clusters.iter().map(|cluster| cluster.name.len()).max().unwrap_or(0);
    for wave in &run.waves {
        let clusters: Vec<_> =
            run.clusters.iter().filter(|cluster| cluster.wave.as_ref() == Some(&wave.name)).collect();
        lines.push(of_wave(wave, &clusters, run));
        lines.extend(clusters.into_iter().map(|cluster| of_cluster(cluster, width, run)));
    }
    lines
}

fn of_wave(wave: &WaveRun, clusters: &[&ClusterRun], run: &FleetRunStatus) -> Line {
    let verified = clusters.iter().filter(|cluster| cluster.state == ClusterState::Verified);
    let baked = verified.map(|cluster| cluster.baked_seconds).min().filter(|baked| *baked > 0);
    let is_stopped = run.rollback.is_some() || run.phase.is_over();
    let (mood, word) = match (wave.state, baked) {
        _ if clusters.iter().any(|cluster| cluster.failure.is_some()) && wave.state != WaveState::Passed => {
            (Mood::Bad, "failed".into())
        }
        (WaveState::Passed, _) => (Mood::Good, "passed".into()),
        (WaveState::Skipped, _) => (Mood::Idle, "skipped".into()),
        (WaveState::Pending, _) if is_stopped => (Mood::Idle, "never begun".into()),
        (WaveState::Pending, _) => (Mood::Idle, "to come".into()),
        (WaveState::Active, _) if is_stopped => (Mood::Idle, "stopped".into()),
        (WaveState::Active, None) => (Mood::Busy, "under way".into()),
        (WaveState::Active, Some(baked)) => {
            let full =
                (u64::from(baked) * u64::from(BAR_WIDTH) / u64::from(wave.bake_seconds.max(baked))) as usize;
            let bar = "█".repeat(full) + &"░".repeat(BAR_WIDTH as usize - full);
            (Mood::Busy, format!("baking {bar} {baked}s of {}s", wave.bake_seconds))
        }
    };
    Line { depth: 1, mood, text: format!("wave {}: {word}", wave.name) }
}

fn of_cluster(cluster: &ClusterRun, width: usize, run: &FleetRunStatus) -> Line {
    let previous =
        cluster.previous.as_deref().filter(|previous| !previous.is_empty()).unwrap_or("no version");
    let (mood, what) = match cluster.state {
        ClusterState::Updating => (Mood::Busy, format!("{previous} → {}", run.version)),
        ClusterState::Verified => (Mood::Good, run.version.clone()),
        ClusterState::Unverified => (Mood::Held, cluster.message.clone()),
        ClusterState::Failed => (Mood::Bad, run.version.clone()),
        ClusterState::Reverting => (Mood::Undone, format!("{} → {previous}", run.version)),
        ClusterState::Reverted => (Mood::Undone, previous.to_owned()),
        ClusterState::RevertFailed => (Mood::Bad, cluster.message.clone()),
        ClusterState::Pending | ClusterState::Unmatched | ClusterState::Outside | ClusterState::Left => {
            (Mood::Idle, String::new())
        }
    };
    let failure = cluster.failure.as_ref().map(|why| format!("  ({why})")).unwrap_or_default();
    Line {
        depth: 2,
        mood,
        text: format!("{:width$}  {:<10} {what}{failure}", cluster.name, cluster.state.to_string()),
    }
}
