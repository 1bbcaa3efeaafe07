//! `fairlead run`: the operator, with a choice of roles.

use anyhow::Context;
use fairlead_reload::Reloaders;
use fairlead_runtime::{Cluster, Election, Error, Manager, MetricsEndpoint};
use k8s_openapi::api::apps::v1::Deployment;
use kube::{Api, ResourceExt, api::ListParams};

use crate::{
    agent::AgentRole,
    connection::Connection,
    fleet::FleetRole,
    go_flags::listen,
    logging::{self, Format, TimeFormat},
    notify::NotifyRole,
    reload::ReloadRole,
};

#[derive(clap::Args)]
pub struct Options {
    /// Roles to run whatever else the cluster has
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
    connection: Connection,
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
                let reloaders = may_serve_reloaders(options, cluster)
                    .await?
                    .then(|| Reloaders::new(&options.agent.settings()));
                fairlead_reload::install(
                    manager,
                    options.reload.settings(options.connection.own_namespace()),
                    reloaders,
                )
            }
        })
    }

    /// Searches for the Deployment of the controller that the role replaces.
    fn predecessor(self) -> Vec<ListParams> {
        let search = ListParams::default;
        match self {
            Self::Rollouts => vec![
                search().fields("metadata.name=rollout-controller-controller-manager"),
                search().labels("app.kubernetes.io/name=rollout-controller,control-plane=controller-manager"),
            ],
            Self::Agent | Self::Fleet => vec![
                search().fields("metadata.namespace=projectsveltos"),
                search().fields("metadata.name=sveltos-agent-manager"),
                search().labels(
                    "control-plane in (sveltos-agent,addon-controller,classifier,sc-manager,hc-manager)",
                ),
            ],
            Self::Notify => Vec::new(),
            Self::Reload => vec![
                search().labels("app.kubernetes.io/name=reloader"),
                search().labels("app in (reloader,reloader-reloader,stakater-reloader)"),
                search().fields("metadata.name=reloader-reloader"),
                search().fields("metadata.name=stakater-reloader"),
                search().fields("metadata.name=reloader"),
            ],
        }
    }

    async fn find_predecessor(self, cluster: &Cluster) -> Result<Option<String>, Error> {
        for search in self.predecessor() {
            if let Some(found) =
                Api::<Deployment>::all(cluster.client()).list_metadata(&search).await?.items.first()
            {
                return Ok(Some(format!("{}/{}", found.namespace().unwrap_or_default(), found.name_any())));
            }
        }
        Ok(None)
    }
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let _ = logging::init(options.log_format, options.log_level, TimeFormat::Iso8601);
    let probes = listen("--health-addr", options.health_addr.as_deref().unwrap_or_default())?;
    let metrics = listen("--metrics-addr", options.metrics_addr.as_deref().unwrap_or_default())?;
    let cluster = options.connection.open().await?;

    let mut manager = Manager::new(cluster.clone());
    let mut has_members = false;
    for &role in <Role as clap::ValueEnum>::value_variants() {
        let is_offered = options.roles_if_vacant.contains(&role)
            || (options.roles.is_empty() && options.roles_if_vacant.is_empty());
        if options.roles.contains(&role) || (is_offered && is_vacant(role, &cluster).await?) {
            tracing::info!(role = role.name(), "the role is on");
            manager = role.install(manager, &options, &cluster).await?;
            has_members |= role == Role::Fleet;
        }
    }
    let shards = options.fleet.shard_addr.is_some();
    let mut election = (options.leader_elect || shards)
        .then(|| Election::new(&options.connection.own_namespace(), "fairlead"));
    if let Some(election) = election.take_if(|_| shards && has_members) {
        manager = manager.sharding(election);
    }
    operate(manager, probes, metrics.map(MetricsEndpoint::plain), election).await
}

/// Two controllers on the same objects would deploy everything twice.
async fn is_vacant(role: Role, cluster: &Cluster) -> anyhow::Result<bool> {
    let name = role.name();
    let found = role.find_predecessor(cluster).await.with_context(|| {
        format!("cannot tell whether another controller does the job of the role {name}; pass --roles {name} to run it anyway")
    })?;
    if let Some(deployment) = &found {
        tracing::warn!(
            role = name,
            deployment,
            "the role stays off because another controller does its job; remove that one and restart Fairlead, or name the role in --roles"
        );
    }
    Ok(found.is_none())
}

/// Where Sveltos runs, they are its own, unless the user has put the agent role in its place.
async fn may_serve_reloaders(options: &Options, cluster: &Cluster) -> anyhow::Result<bool> {
    if options.roles.contains(&Role::Agent) {
        return Ok(true);
    }
    match Role::Agent.find_predecessor(cluster).await {
        Ok(None) => return Ok(true),
        Ok(Some(deployment)) => tracing::info!(deployment, "Reloader objects are left to Sveltos"),
        Err(error) if error.is_forbidden() => {
            tracing::warn!(%error, "Reloader objects are not served, since Sveltos may be running; add agent to --roles to serve them")
        }
        Err(error) => return Err(error).context("cannot tell whether Sveltos serves the Reloader objects"),
    }
    Ok(false)
}

pub async fn operate(
    manager: Manager,
    probes: Option<std::net::TcpListener>,
    metrics: Option<MetricsEndpoint>,
    election: Option<Election>,
) -> anyhow::Result<()> {
    let manager = probes.into_iter().fold(manager, Manager::probes);
    let manager = metrics.into_iter().fold(manager, Manager::metrics);
    Ok(election.into_iter().fold(manager, Manager::leader_election).run().await?)
}
