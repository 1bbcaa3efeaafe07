//! `fairlead run`: the operator, with a choice of roles.

use std::{os::unix::process::CommandExt, pin::pin, process::Command};

use anyhow::Context;
use fairlead_reload::Reloaders;
use fairlead_runtime::{Cluster, Election, Manager, MetricsEndpoint, termination};
use futures::FutureExt;

use crate::{
    agent::AgentRole,
    connection::OperatorFlags,
    fleet::FleetRole,
    go_flags::listen,
    logging::{self, Format, TimeFormat},
    manager::configure,
    notify::NotifyRole,
    predecessors::{Predecessor, Predecessors},
    reload::ReloadRole,
    scripts::own_program,
};

#[derive(clap::Args)]
pub struct Options {
    /// Roles to run even if another controller does their job
    #[arg(long, value_enum, value_delimiter = ',')]
    roles: Vec<Role>,
    /// Roles to run only if no other controller does their job [default: all, unless --roles is given]
    #[arg(long, value_enum, value_delimiter = ',', value_name = "ROLES")]
    roles_if_vacant: Vec<Role>,
    /// Act only while holding the Lease `fairlead`, so that several replicas can run
    #[arg(long)]
    leader_elect: bool,
    /// Serve /healthz and /readyz here
    #[arg(long, value_name = "HOST:PORT")]
    health_addr: Option<String>,
    /// Serve /metrics here, over plain HTTP
    #[arg(long, value_name = "HOST:PORT")]
    metrics_addr: Option<String>,
    /// The form of log lines
    #[arg(long, value_enum, value_name = "FORMAT", default_value_t = Format::Text)]
    log_format: Format,
    /// error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: tracing::Level,
    #[command(flatten)]
    agent: AgentRole,
    #[command(flatten)]
    reload: ReloadRole,
    #[command(flatten)]
    fleet: FleetRole,
    #[command(flatten)]
    notify: NotifyRole,
    #[command(flatten)]
    connection: OperatorFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Role {
    /// Rollouts, with their gates, schedules and health checks
    Rollouts,
    /// Classifiers, scripted HealthChecks and EventSources
    Agent,
    /// Restarts for changed ConfigMaps and Secrets
    Reload,
    /// FleetRollouts, and the members' status and labels
    Fleet,
    /// Notifiers
    Notify,
}

impl Role {
    fn name(self) -> &'static str {
        match self {
            Self::Rollouts => "rollouts",
            Self::Agent => "agent",
            Self::Reload => "reload",
            Self::Fleet => "fleet",
            Self::Notify => "notify",
        }
    }

    async fn install(
        self,
        manager: Manager,
        options: &Options,
        cluster: &Cluster,
        predecessors: &mut Predecessors,
    ) -> anyhow::Result<Manager> {
        Ok(match self {
            Self::Rollouts => fairlead_rollout::controllers().into_iter().fold(manager, Manager::controller),
            Self::Agent => {
                fairlead_agent::install(manager, options.agent.settings(), options.agent.scripts.sandbox()?)
            }
            Self::Fleet => {
                let settings = options
                    .fleet
                    .settings(options.connection.own_namespace(), options.agent.settings(), cluster)
                    .await?;
                fairlead_fleet::install(manager, settings, options.agent.scripts.sandbox()?)
            }
            Self::Notify => fairlead_notify::install(manager, options.notify.settings()),
            Self::Reload => {
                let reloaders = may_serve_reloaders(options, predecessors)
                    .await?
                    .then(|| Reloaders::new(&options.agent.settings()));
                let mut settings = options.reload.settings(options.connection.own_namespace());
                for namespace in predecessors.namespaces_with_a_reloader() {
                    tracing::warn!(namespace, "the namespace is left to the Reloader that runs in it");
                    settings.scope.ignored_namespaces.push(namespace.to_owned());
                }
                fairlead_reload::install(manager, settings, reloaders)
            }
        })
    }

    /// The controller that the role replaces.
    fn predecessor(self) -> Option<Predecessor> {
        match self {
            Self::Rollouts => Some(Predecessor::Kuberik),
            Self::Agent | Self::Fleet => Some(Predecessor::Sveltos),
            Self::Reload => Some(Predecessor::Reloader),
            Self::Notify => None,
        }
    }
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let _ = logging::init(options.log_format, options.log_level, TimeFormat::Iso8601);
    // A container's first process ignores a signal that it does not handle, and choosing the roles waits for the API server.
    let mut terminated = pin!(termination()?);
    let (manager, predecessors) = tokio::select! {
        () = &mut terminated => return Ok(()),
        prepared = prepare(&options) => prepared?,
    };
    run_until_roles_change(manager, predecessors, terminated).await
}

/// Installs the roles that are on, and returns the controllers that were looked for in choosing them.
async fn prepare(options: &Options) -> anyhow::Result<(Manager, Predecessors)> {
    let probes = listen("--health-addr", options.health_addr.as_deref().unwrap_or_default())?;
    let metrics = listen("--metrics-addr", options.metrics_addr.as_deref().unwrap_or_default())?;
    let cluster = options.connection.open().await?;

    let mut manager = Manager::new(cluster.clone());
    let mut predecessors = Predecessors::new(&cluster);
    let mut has_members = false;
    for &role in <Role as clap::ValueEnum>::value_variants() {
        let is_offered = options.roles_if_vacant.contains(&role)
            || (options.roles.is_empty() && options.roles_if_vacant.is_empty());
        if options.roles.contains(&role) || (is_offered && is_vacant(role, &mut predecessors).await?) {
            tracing::info!(role = role.name(), "the role is on");
            manager = role.install(manager, options, &cluster, &mut predecessors).await?;
            has_members |= role == Role::Fleet;
        }
    }
    let shards = options.fleet.shard_addr.is_some();
    let mut election = (options.leader_elect || shards)
        .then(|| Election::new(&options.connection.own_namespace(), "fairlead"));
    if let Some(election) = election.take_if(|_| shards && has_members) {
        manager = manager.sharding(election);
    }
    let manager = configure(manager, probes, metrics.map(MetricsEndpoint::plain), election);
    Ok((manager, predecessors))
}

/// Roles own listeners, script workers and tasks, so the process re-executes itself to change its roles.
async fn run_until_roles_change(
    manager: Manager,
    predecessors: Predecessors,
    mut terminated: impl Future<Output = ()> + Unpin,
) -> anyhow::Result<()> {
    let mut must_restart = false;
    let shutdown = async {
        tokio::select! {
            () = &mut terminated => {}
            () = predecessors.changed() => must_restart = true,
        }
    };
    manager.run_until(shutdown).await?;
    // A signal may have come during the shutdown.
    if !must_restart || terminated.now_or_never().is_some() {
        return Ok(());
    }
    let mut arguments = std::env::args_os();
    let error =
        Command::new(own_program()?).arg0(arguments.next().unwrap_or_default()).args(arguments).exec();
    Err(error).context("the operator cannot start again with other roles")
}

async fn is_vacant(role: Role, predecessors: &mut Predecessors) -> anyhow::Result<bool> {
    let Some(predecessor) = role.predecessor() else { return Ok(true) };
    let name = role.name();
    let found = predecessors.find(predecessor).await.with_context(|| {
        format!("cannot tell whether another controller does the job of the role {name}; pass --roles {name} to run it anyway")
    })?;
    if let Some(deployment) = &found.cluster_wide {
        tracing::warn!(
            role = name,
            %deployment,
            "the role stays off because another controller does its job; remove that one, or name the role in --roles"
        );
    }
    Ok(found.cluster_wide.is_none())
}

/// Reloader objects are left to Sveltos if it runs, unless `--roles` names the agent role as its replacement.
async fn may_serve_reloaders(options: &Options, predecessors: &mut Predecessors) -> anyhow::Result<bool> {
    if options.roles.contains(&Role::Agent) {
        return Ok(true);
    }
    match predecessors.find(Predecessor::Sveltos).await.map(|found| found.cluster_wide) {
        Ok(None) => return Ok(true),
        Ok(Some(deployment)) => tracing::info!(%deployment, "Reloader objects are left to Sveltos"),
        Err(error) if error.is_forbidden() => {
            tracing::warn!(%error, "Reloader objects are not served, since Sveltos may be running; add agent to --roles to serve them")
        }
        Err(error) => return Err(error).context("cannot tell whether Sveltos serves the Reloader objects"),
    }
    Ok(false)
}
