//! `fairlead notify`, and the flags of the notify role.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use fairlead_api::{
    COMMAND_MANAGER,
    fleet::{Notifier, TEST_ANNOTATION, TestResult},
    text::suggest,
};
use fairlead_notify::Settings;
use jiff::Timestamp;
use kube::{
    Api,
    api::{ListParams, Patch, PatchParams},
};
use reqwest::Url;
use serde_json::json;

use crate::{advice::explain_error, connection::KubeconfigFlags, output};

/// Where `fairlead dashboard` listens by default.
pub const LOCAL_DASHBOARD: &str = "http://127.0.0.1:8484/";
/// Long enough for a send that is under way to time out, and for the test to follow it.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(45);
const ANSWER_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
#[command(next_help_heading = "Notify")]
pub struct NotifyRole {
    /// Where the links in notifications lead
    #[arg(long, value_name = "URL", default_value = LOCAL_DASHBOARD, value_parser = crate::dashboard::web_address)]
    dashboard_url: Url,
}

impl NotifyRole {
    pub fn settings(&self) -> Settings {
        Settings { dashboard_url: self.dashboard_url.clone() }
    }
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Have the operator send a test message, and say whether the receiver took it
    Test {
        /// NAME or notifier/NAME
        name: String,
        /// Its namespace [default: the context's]
        #[arg(short, long, value_name = "NAME")]
        namespace: Option<String>,
        #[command(flatten)]
        access: KubeconfigFlags,
    },
}

pub async fn run(Command::Test { name, namespace, access }: Command) -> anyhow::Result<()> {
    let client = access.open().await?.client();
    let namespace = namespace.unwrap_or_else(|| client.default_namespace().to_owned());
    let notifiers = Api::<Notifier>::namespaced(client, &namespace);
    let name = name.rsplit('/').next().unwrap_or_default().to_owned();
    let id = format!("{:.9}", Timestamp::now());
    let patch = Patch::Merge(json!({ "metadata": { "annotations": { TEST_ANNOTATION: id } } }));
    let params = PatchParams { field_manager: Some(COMMAND_MANAGER.into()), ..PatchParams::default() };
    let notifier = match notifiers.patch(&name, &params, &patch).await {
        Err(kube::Error::Api(status)) if status.code == 404 => {
            let known = notifiers
                .list_metadata(&ListParams::default())
                .await
                .map(|list| list.items)
                .unwrap_or_default();
            let names = known.iter().filter_map(|notifier| notifier.metadata.name.as_deref());
            bail!("there is no Notifier {name} in the namespace {namespace}.{}", suggest(&name, names));
        }
        patched => patched.map_err(explain_error)?,
    };
    let result = tokio::time::timeout(ANSWER_TIMEOUT, result_of(&notifiers, &name, &id)).await.map_err(|_| {
        anyhow!("no operator has sent the test within {ANSWER_TIMEOUT:?}. Check that Fairlead is running, with the role notify.")
    })??;
    match result.error {
        Some(error) => bail!("{name}: {error}"),
        None if notifier.spec.github.is_some() => output::print(&format!(
            "{name}: the token can read the repository's deployments. A test has no commit, so it wrote none.\n"
        )),
        None => output::print(&format!("{name}: the receiver took the test message\n")),
    }
}

async fn result_of(notifiers: &Api<Notifier>, name: &str, id: &str) -> anyhow::Result<TestResult> {
    loop {
        let notifier =
            notifiers.get_opt(name).await.map_err(explain_error)?.context("the Notifier has been deleted")?;
        if let Some(result) = notifier.status.and_then(|status| status.test).filter(|result| result.id == id)
        {
            return Ok(result);
        }
        tokio::time::sleep(ANSWER_INTERVAL).await;
    }
}
