//! `status` and `why`.

use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::bail;
use fairlead_oncall::{
    inventory::{Name, Pace, Source},
    report::{Kind, Mood, Outcome, Report, Standing, Subject},
};
use jiff::Timestamp;

use super::{Place, Session};
use crate::{
    output::{self, Format, Style},
    picture::{self, Detail, Line},
    screen::Screen,
};

/// How often the local cache is looked at.
const FRAME: Duration = Duration::from_millis(200);
const RELEASE_FAILED: u8 = 3;
const TIMED_OUT: u8 = 4;

#[derive(clap::Args)]
pub struct Options {
    /// NAME, rollout/NAME or fleetrollout/NAME [default: all]
    name: Option<Name>,
    /// Print data in place of the picture
    #[arg(short, long, value_enum)]
    output: Option<Format>,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args)]
pub struct Status {
    /// Keep the picture up to date
    #[arg(short, long, conflicts_with = "output")]
    watch: bool,
    /// Watch until the release ends. Exit 0 if it got through, 3 if it failed or is stalled, and 4 at the timeout
    #[arg(long, requires = "name")]
    wait: bool,
    /// Wait for this release, which may not have arrived yet
    #[arg(long, value_name = "TAG", requires = "wait")]
    version: Option<String>,
    /// How long to wait, such as 30m [default: for ever]
    #[arg(long, value_name = "DURATION", requires = "wait", value_parser = super::duration)]
    timeout: Option<Duration>,
    /// List every cluster of a large wave
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    options: Options,
}

impl Options {
    fn reports(&self, subjects: &[Subject]) -> Vec<Report> {
        let (shell, now) = (self.place.access.shell(), Timestamp::now());
        subjects.iter().map(|subject| subject.report(&shell, now)).collect()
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
            None if reports.is_empty() => output::print(&(session.nothing() + "\n")),
            None => output::print(&picture::render(&draw(&reports), Style::of_stdout())),
        }
    }
}

/// Finds how a release has ended that was overtaken between two looks at the status.
#[derive(Default)]
struct Overtaking {
    /// The IDs of the runs that had ended before the wait began.
    earlier: Option<Vec<String>>,
    was_wanted: bool,
}

impl Overtaking {
    fn outcome(&mut self, report: &Report, version: &str) -> Option<Outcome> {
        let Standing { history, release, .. } = &report.standing;
        let ended = history.iter().filter(|run| run.ended_at.is_some() || run.mood == Mood::Good);
        let earlier = self.earlier.get_or_insert_with(|| ended.map(|run| run.id.clone()).collect());
        let is_wanted = release.as_deref()? == version;
        self.was_wanted |= is_wanted;
        match history.iter().find(|run| run.version == version && !earlier.contains(&run.id)) {
            _ if is_wanted => None,
            Some(run) => ["Succeeded", "Partial"].contains(&&*run.phase).then_some(Outcome::Released),
            // A FleetRollout keeps no trace of a release that never had its turn.
            None => (self.was_wanted && report.kind == Kind::FleetRollout).then_some(Outcome::Failed),
        }
    }
}

impl Status {
    /// The table of all rollouts says nothing of single clusters, so it needs no records.
    fn source(&self, session: &Session, pace: Pace) -> Source {
        match (&self.options.name, self.options.output) {
            (None, None) => session.source(pace),
            (name, _) => session.full_source(name.as_ref(), pace),
        }
    }

    fn draw(&self, reports: &[Report]) -> Vec<Line> {
        if let ([only], Some(_)) = (reports, &self.options.name) {
            return picture::status(only, if self.all { Detail::Everything } else { Detail::Fitting });
        }
        let skipped = usize::from(!self.options.place.all_namespaces);
        let row = |Report { kind, namespace, name, standing, .. }: &Report| {
            let version = standing.version.clone().unwrap_or_default();
            let cells = [namespace, name, &kind.to_string(), &standing.phase, &version, &standing.message];
            (standing.mood, cells.into_iter().skip(skipped).cloned().collect())
        };
        picture::table(
            &["NAMESPACE", "NAME", "KIND", "PHASE", "VERSION", "MESSAGE"][skipped..],
            reports.iter().map(row).collect(),
        )
    }

    /// An outage of the API server is shown and waited out.
    async fn follow(&self, session: &Session) -> anyhow::Result<ExitCode> {
        let options = &self.options;
        let source = self.source(session, Pace::Live);
        let started = Instant::now();
        let mut screen = Screen::new(started);
        let mut reports = Vec::new();
        let mut overtaking = Overtaking::default();
        let mut not_promoted = None;
        loop {
            let (gaps, outcome) = match source.read().await {
                Err(gap) if !gap.is_transient => bail!(gap.text),
                Err(gap) => (vec![gap], None),
                Ok(inventory) if inventory.gaps.iter().any(|gap| gap.is_transient) => (inventory.gaps, None),
                Ok(inventory) => {
                    let subjects = session.pick(&inventory, options.name.as_ref()).await?;
                    reports = options.reports(&subjects);
                    let outcome = subjects.first().and_then(|one| one.outcome(self.version.as_deref()));
                    not_promoted = self
                        .version
                        .as_ref()
                        .filter(|version| subjects.iter().any(|one| one.is_not_promoted(version)));
                    let awaited = reports.first().zip(self.version.as_deref());
                    let overtaken = awaited.and_then(|(report, version)| overtaking.outcome(report, version));
                    (inventory.gaps, outcome.or(overtaken).filter(|_| self.wait))
                }
            };
            let is_late = self.timeout.is_some_and(|timeout| started.elapsed() >= timeout);
            let code = match outcome {
                Some(Outcome::Released) => Some(0),
                Some(Outcome::Failed) => Some(RELEASE_FAILED),
                None => is_late.then_some(TIMED_OUT),
            };
            if let Some(format) = options.output {
                code.map(|_| options.print_data(format, &reports)).transpose()?;
            } else {
                let mut lines = self.draw(&reports);
                lines.extend(gaps.iter().map(|gap| Line::new(0, Mood::Bad, &gap.text)));
                lines.extend(not_promoted.map(|version| {
                    let why = format!("{version} does not come here. The FleetRollout in release.after has rejected or replaced it.");
                    Line::new(0, Mood::Bad, why)
                }));
                // With nobody reading, only an exit code is still of use.
                if screen.show(&lines).is_err() && !self.wait {
                    return Ok(ExitCode::SUCCESS);
                }
            }
            if let Some(code) = code {
                // Below the picture, where nothing is cut to fit.
                let holds = reports.first().map(|report| &report.standing.holds);
                if let Some(holds) =
                    holds.filter(|holds| code != 0 && options.output.is_none() && !holds.is_empty())
                {
                    let heading = if code == TIMED_OUT { "Timed out, held by" } else { "It is held by" };
                    output::print(&format!(
                        "{heading}:\n{}",
                        picture::render(&picture::holds(holds), Style::of_stdout())
                    ))?;
                }
                return Ok(code.into());
            }
            tokio::time::sleep(FRAME).await;
        }
    }
}

pub async fn status(status: Status) -> anyhow::Result<ExitCode> {
    let session = status.options.place.open().await?;
    if status.watch || status.wait {
        return status.follow(&session).await;
    }
    let subjects = session.read(&status.source(&session, Pace::Once), status.options.name.as_ref()).await?;
    status.options.show(&session, &subjects, |reports| status.draw(reports))?;
    Ok(ExitCode::SUCCESS)
}

pub async fn why(options: Options) -> anyhow::Result<()> {
    let of = |report: &Report| {
        let mut lines = vec![picture::headline(report)];
        lines.extend(picture::holds(&report.standing.holds));
        let standing = &report.standing;
        if standing.holds.is_empty() {
            let is_moving = matches!(standing.mood, Mood::Busy | Mood::Held);
            let verdict = if is_moving { "" } else { "Nothing holds it. " };
            lines.push(Line::new(1, None, format!("{verdict}{}", standing.message)));
        }
        lines
    };
    let session = options.place.open().await?;
    let subjects = session.subjects(options.name.as_ref()).await?;
    options.show(&session, &subjects, |reports| reports.iter().flat_map(of).collect())
}
