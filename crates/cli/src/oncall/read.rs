//! `status` and `why`.

use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::bail;
use fairlead_oncall::{
    reader::ReadMode,
    report::{Kind, Outcome, ReleaseStatus, Report, Severity, Subject},
    rollouts::{Name, RolloutReader},
};
use jiff::Timestamp;

use super::{Scope, Session};
use crate::{
    layout::{self, Detail, Line},
    output::{self, Format, Style},
    screen::Screen,
};

/// How often the local cache is read.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
const RELEASE_FAILED: u8 = 3;
const TIMED_OUT: u8 = 4;

#[derive(clap::Args)]
pub struct Options {
    /// NAME, rollout/NAME or fleetrollout/NAME [default: all]
    name: Option<Name>,
    /// Print JSON or YAML instead of text
    #[arg(short, long, value_enum)]
    output: Option<Format>,
    #[command(flatten)]
    scope: Scope,
}

#[derive(clap::Args)]
pub struct Status {
    /// Keep the output up to date
    #[arg(short, long, conflicts_with = "output")]
    watch: bool,
    /// Watch until the release ends. Exit 0 if it got through, 3 if it failed or is stalled, and 4 at the timeout
    #[arg(long, requires = "name")]
    wait: bool,
    /// Wait for this release, which may not have arrived yet
    #[arg(long, value_name = "TAG", requires = "wait")]
    version: Option<String>,
    /// How long to wait, such as 30m [default: for ever]
    #[arg(long, value_name = "DURATION", requires = "wait", value_parser = crate::time_flags::duration)]
    timeout: Option<Duration>,
    /// List every cluster of a large wave
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    options: Options,
}

impl Options {
    fn reports(&self, subjects: &[Subject]) -> Vec<Report> {
        let invocation = self.scope.access.invocation();
        let now = Timestamp::now();
        subjects.iter().map(|subject| subject.report(&invocation, now)).collect()
    }

    fn print_data(&self, format: Format, reports: &[Report]) -> anyhow::Result<()> {
        output::print(&match reports {
            [only] if self.name.is_some() => format.render_one(only)?,
            all => format.render_one(&all)?,
        })
    }

    fn show(
        &self,
        session: &Session,
        subjects: &[Subject],
        draw: impl Fn(&[Report]) -> Vec<Line>,
    ) -> anyhow::Result<()> {
        let reports = self.reports(subjects);
        match self.output {
            Some(format) => self.print_data(format, &reports),
            None if reports.is_empty() => output::print(&(session.empty_message() + "\n")),
            None => output::print(&layout::render(&draw(&reports), Style::of_stdout())),
        }
    }
}

/// Finds the outcome of a release that a newer one replaced between two reads of the status.
#[derive(Default)]
struct SupersededRelease {
    /// The IDs of the runs that had ended before the wait began.
    earlier: Option<Vec<String>>,
    was_wanted: bool,
}

impl SupersededRelease {
    fn outcome(&mut self, report: &Report, version: &str) -> Option<Outcome> {
        let ReleaseStatus { history, release, .. } = &report.status;
        let ended = history.iter().filter(|run| run.ended_at.is_some() || run.severity == Severity::Good);
        let earlier = self.earlier.get_or_insert_with(|| ended.map(|run| run.id.clone()).collect());
        let is_wanted = release.as_deref()? == version;
        self.was_wanted |= is_wanted;
        match history.iter().find(|run| run.version == version && !earlier.contains(&run.id)) {
            _ if is_wanted => None,
            Some(run) => ["Succeeded", "Partial"].contains(&&*run.phase).then_some(Outcome::Released),
            // A FleetRollout keeps no history for a release that never started.
            None => (self.was_wanted && report.kind == Kind::FleetRollout).then_some(Outcome::Failed),
        }
    }
}

impl Status {
    /// The table of all rollouts says nothing of single clusters, so it needs no records.
    fn reader(&self, session: &Session, mode: ReadMode) -> RolloutReader {
        match (&self.options.name, self.options.output) {
            (None, None) => session.reader(mode),
            (name, _) => session.reader_with_records(name.as_ref(), mode),
        }
    }

    fn draw(&self, reports: &[Report]) -> Vec<Line> {
        if let ([only], Some(_)) = (reports, &self.options.name) {
            return layout::status(only, if self.all { Detail::Everything } else { Detail::Summary });
        }
        let skipped = usize::from(!self.options.scope.all_namespaces);
        let row = |Report { kind, namespace, name, status, .. }: &Report| {
            let version = status.version.clone().unwrap_or_default();
            let cells = [namespace, name, &kind.to_string(), &status.phase, &version, &status.message];
            (status.severity, cells.into_iter().skip(skipped).cloned().collect())
        };
        layout::table(
            &["NAMESPACE", "NAME", "KIND", "PHASE", "VERSION", "MESSAGE"][skipped..],
            reports.iter().map(row).collect(),
        )
    }

    /// Shows the status until the wait ends. An API server outage is shown, and does not end the wait.
    async fn follow(&self, session: &Session) -> anyhow::Result<ExitCode> {
        let options = &self.options;
        let reader = self.reader(session, ReadMode::Watch);
        let started = Instant::now();
        let mut screen = Screen::new(started);
        let mut reports = Vec::new();
        let mut superseded_release = SupersededRelease::default();
        let mut not_promoted = None;
        loop {
            let (errors, outcome) = match reader.read().await {
                Err(error) if !error.is_transient => bail!(error.text),
                Err(error) => (vec![error], None),
                Ok(listed) if listed.errors.iter().any(|error| error.is_transient) => (listed.errors, None),
                Ok(listed) => {
                    let subjects = session.pick(&listed, options.name.as_ref()).await?;
                    reports = options.reports(&subjects);
                    let outcome = subjects.first().and_then(|one| one.outcome(self.version.as_deref()));
                    not_promoted = self
                        .version
                        .as_ref()
                        .filter(|version| subjects.iter().any(|one| one.is_not_promoted(version)));
                    let awaited = reports.first().zip(self.version.as_deref());
                    let superseded =
                        awaited.and_then(|(report, version)| superseded_release.outcome(report, version));
                    (listed.errors, outcome.or(superseded).filter(|_| self.wait))
                }
            };
            let has_timed_out = self.timeout.is_some_and(|timeout| started.elapsed() >= timeout);
            let code = match outcome {
                Some(Outcome::Released) => Some(0),
                Some(Outcome::Failed) => Some(RELEASE_FAILED),
                None => has_timed_out.then_some(TIMED_OUT),
            };
            if let Some(format) = options.output {
                code.map(|_| options.print_data(format, &reports)).transpose()?;
            } else {
                let mut lines = self.draw(&reports);
                lines.extend(errors.iter().map(|error| Line::new(0, Severity::Bad, &error.text)));
                lines.extend(not_promoted.map(|version| {
                    let why = format!("{version} does not come here. The FleetRollout in release.after has rejected or replaced it.");
                    Line::new(0, Severity::Bad, why)
                }));
                // Standard output is closed, so go on only if `--wait` needs an exit code.
                if screen.show(&lines).is_err() && !self.wait {
                    return Ok(ExitCode::SUCCESS);
                }
            }
            if let Some(code) = code {
                // The status is about the latest run, which may be of another version.
                if let Some(version) = self.version.as_deref().filter(|_| options.output.is_none()) {
                    output::print(&format!("{}\n", describe_wait(code, &output::printable(version))))?;
                }
                // The holds are printed below the live view, where lines are not cut to fit.
                let holds = reports.first().map(|report| &report.status.holds);
                if let Some(holds) =
                    holds.filter(|holds| code != 0 && options.output.is_none() && !holds.is_empty())
                {
                    let heading = if code == TIMED_OUT { "Timed out, held by" } else { "It is held by" };
                    output::print(&format!(
                        "{heading}:\n{}",
                        layout::render(&layout::holds(holds), Style::of_stdout())
                    ))?;
                }
                return Ok(code.into());
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}

fn describe_wait(code: u8, version: &str) -> String {
    match code {
        RELEASE_FAILED => format!("The wait for {version} has failed."),
        TIMED_OUT => format!("The wait for {version} has timed out."),
        _ => format!("The wait for {version} has succeeded."),
    }
}

pub async fn status(status: Status) -> anyhow::Result<ExitCode> {
    let session = status.options.scope.open().await?;
    if status.watch || status.wait {
        return status.follow(&session).await;
    }
    let subjects =
        session.read(&status.reader(&session, ReadMode::List), status.options.name.as_ref()).await?;
    status.options.show(&session, &subjects, |reports| status.draw(reports))?;
    Ok(ExitCode::SUCCESS)
}

pub async fn why(options: Options) -> anyhow::Result<()> {
    let draw = |report: &Report| {
        let mut lines = vec![layout::headline(report)];
        lines.extend(layout::holds(&report.status.holds));
        let status = &report.status;
        if status.holds.is_empty() {
            let is_moving = matches!(status.severity, Severity::Busy | Severity::Held);
            let verdict = if is_moving { "" } else { "Nothing holds it. " };
            lines.push(Line::new(1, None, format!("{verdict}{}", status.message)));
        }
        lines
    };
    let session = options.scope.open().await?;
    let subjects = session.subjects(options.name.as_ref()).await?;
    options.show(&session, &subjects, |reports| reports.iter().flat_map(draw).collect())
}
