//! The commands that read a rollout or act on one.

mod act;
mod forget;
mod history;
mod plan;
mod read;
mod versions;

use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use fairlead_api::fleet::Wait;
use fairlead_oncall::{
    reader::ReadMode,
    records::Records,
    report::Subject,
    request::Action,
    rollouts::{Name, RolloutList, RolloutReader},
};
use fairlead_runtime::Cluster;

use crate::{caller::ReasonFlag, connection::KubeconfigFlags, output::printable};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show where a release is, or list every rollout
    Status(read::Status),
    /// Show everything that holds a release, and the commands that lift it
    Why(read::Options),
    /// Show which cluster would get what in which wave, writing nothing
    Plan(plan::Options),
    /// Show past releases, who asked for what and why, and when each cluster changed
    History(history::Options),
    /// Show what each FleetRollout runs in each cluster
    Versions(versions::Options),
    /// Let the waiting release through a gate, or into a wave
    Approve {
        #[command(flatten)]
        args: ActionArgs,
        /// The RolloutGate [default: the only closed one]
        #[arg(long, value_name = "NAME", conflicts_with = "wave")]
        gate: Option<String>,
        /// The wave of a FleetRollout [default: the next that needs an approval]
        #[arg(long, value_name = "NAME")]
        wave: Option<String>,
        /// Approve only this release, in case a newer one has arrived
        #[arg(long, value_name = "TAG")]
        version: Option<String>,
    },
    /// Let this run of a FleetRollout go on without its bakes, freezes, approvals or gates
    #[command(mut_arg("reason", |reason| reason.required(true)))]
    Expedite {
        #[command(flatten)]
        args: ActionArgs,
        /// What not to wait for. Health and checks still count
        #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = waits(), required = true)]
        skip: Vec<Wait>,
        /// Expedite only this release, in case a newer one has arrived
        #[arg(long, value_name = "TAG")]
        version: Option<String>,
    },
    /// Leave a cluster out of this run of a FleetRollout. The cluster catches up later
    #[command(mut_arg("reason", |reason| reason.required(true)))]
    Skip {
        #[command(flatten)]
        args: ActionArgs,
        /// The member
        cluster: String,
    },
    /// Stop a release from going further
    Pause(ActionArgs),
    /// Lift a pause
    Resume(ActionArgs),
    /// Try the failed release again
    Retry(ActionArgs),
    /// Undo the release in progress, or else go back one release. The release that was rolled back does not return by itself
    Rollback {
        #[command(flatten)]
        args: ActionArgs,
        /// Go to this release, even if another is in progress. It must have been verified before
        #[arg(long, value_name = "TAG")]
        to: Option<String>,
        /// Roll back only this release, in case a newer one has arrived
        #[arg(long, value_name = "TAG")]
        version: Option<String>,
    },
    /// Release this version, whatever the source offers
    Pin {
        #[command(flatten)]
        args: ActionArgs,
        /// The tag
        version: String,
        /// What the release's run does not wait for. This flag needs --reason
        #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = waits(), requires = "reason")]
        skip: Vec<Wait>,
        /// Pin although Flux or Argo CD sets the version
        #[arg(long)]
        force: bool,
    },
    /// Follow the source again
    Unpin(ActionArgs),
    /// Delete the record of a FleetRollout that is gone
    Forget(forget::Options),
}

#[derive(clap::Args)]
pub struct ActionArgs {
    /// NAME, rollout/NAME or fleetrollout/NAME
    name: Name,
    #[command(flatten)]
    reason: ReasonFlag,
    #[command(flatten)]
    scope: Scope,
}

fn waits() -> impl TypedValueParser<Value = Wait> {
    PossibleValuesParser::new(["bakes", "freezes", "approvals", "gates", "steps"]).map(|word| match &*word {
        "bakes" => Wait::Bakes,
        "freezes" => Wait::Freezes,
        "approvals" => Wait::Approvals,
        "steps" => Wait::Steps,
        _ => Wait::Gates,
    })
}

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
struct Scope {
    #[command(flatten)]
    access: KubeconfigFlags,
    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

struct Session {
    cluster: Cluster,
    /// `None` means every namespace.
    namespace: Option<String>,
}

impl Scope {
    async fn open(&self) -> anyhow::Result<Session> {
        let cluster = self.access.open().await?;
        let namespace =
            self.namespace.clone().unwrap_or_else(|| cluster.client().default_namespace().to_owned());
        Ok(Session { cluster, namespace: (!self.all_namespaces).then_some(namespace) })
    }
}

impl Session {
    fn reader(&self, mode: ReadMode) -> RolloutReader {
        RolloutReader::new(&self.cluster, self.namespace.as_deref(), mode)
    }

    /// A reader that also reads the record of the named rollout, or all records.
    fn reader_with_records(&self, name: Option<&Name>, mode: ReadMode) -> RolloutReader {
        let name = name.map(|name| &*name.name);
        self.reader(mode).with_records(Records::new(&self.cluster, self.namespace.as_deref(), name, mode))
    }

    /// The named rollout, or all rollouts.
    async fn subjects(&self, name: Option<&Name>) -> anyhow::Result<Vec<Subject>> {
        self.read(&self.reader_with_records(name, ReadMode::List), name).await
    }

    async fn read(&self, reader: &RolloutReader, name: Option<&Name>) -> anyhow::Result<Vec<Subject>> {
        let listed = reader.read().await.map_err(|error| anyhow::anyhow!(error.text))?;
        let subjects = self.pick(&listed, name).await?;
        listed.errors.iter().for_each(|error| eprintln!("warning: {}", printable(&error.text)));
        Ok(subjects)
    }

    async fn pick(&self, listed: &RolloutList, name: Option<&Name>) -> anyhow::Result<Vec<Subject>> {
        let Some(name) = name else { return Ok(listed.subjects.clone()) };
        match listed.find(name)? {
            Some(subject) => Ok(vec![subject.clone()]),
            None => Err(listed.not_found(name, &self.cluster, self.namespace.as_deref()).await.into()),
        }
    }

    fn describe_scope(&self) -> String {
        self.namespace
            .as_ref()
            .map_or("any namespace".into(), |namespace| format!("the namespace {namespace}"))
    }

    fn empty_message(&self) -> String {
        match &self.namespace {
            Some(namespace) => {
                format!("There is no Rollout or FleetRollout in the namespace {namespace}. -A looks in all.")
            }
            None => "There is no Rollout or FleetRollout in this cluster.".into(),
        }
    }
}

pub async fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Status(options) => return read::status(options).await,
        Command::Why(options) => read::why(options).await,
        Command::History(options) => history::run(options).await,
        Command::Versions(options) => versions::run(options).await,
        Command::Forget(options) => forget::run(options).await,
        Command::Plan(options) => return plan::run(options).await,
        Command::Approve { args, gate, wave, version } => {
            act::run(args, Action::Approve { gate, wave, version }).await
        }
        Command::Pause(args) => act::run(args, Action::Pause).await,
        Command::Resume(args) => act::run(args, Action::Resume).await,
        Command::Retry(args) => act::run(args, Action::Retry).await,
        Command::Rollback { args, to, version } => act::run(args, Action::Rollback { to, version }).await,
        Command::Expedite { args, skip, version } => {
            act::run(args, Action::Expedite { skip: distinct(skip), version }).await
        }
        Command::Skip { args, cluster } => act::run(args, Action::Skip { cluster }).await,
        Command::Pin { args, version, skip, force } => {
            act::run(args, Action::Pin { tag: version, skip: distinct(skip), is_forced: force }).await
        }
        Command::Unpin(args) => act::run(args, Action::Unpin).await,
    }
    .map(|()| ExitCode::SUCCESS)
}

fn distinct(mut waits: Vec<Wait>) -> Vec<Wait> {
    waits.sort();
    waits.dedup();
    waits
}
