//! Sets the log level from Sveltos's DebuggingConfigurations.

use fairlead_api::sveltos::{DebuggingConfigurationSpec, Object};
use fairlead_runtime::{Controller, Error, Next, View};

/// How much a DebuggingConfiguration asks the agent to log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verbosity {
    /// `LogLevelInfo`
    Info,
    /// `LogLevelDebug`
    Debug,
    /// `LogLevelVerbose`
    Verbose,
}

/// Calls `apply` whenever a DebuggingConfiguration changes, with the highest verbosity that any asks for, or `None`.
pub fn controller(apply: impl Fn(Option<Verbosity>) + Clone + Send + Sync + 'static) -> Controller {
    let verbosities = View::<Object<DebuggingConfigurationSpec>>::all().project(|configuration| {
        let ours =
            configuration.spec.configuration.into_iter().filter(|entry| entry.component == "SveltosAgent");
        ours.filter_map(|entry| match entry.log_level.as_str() {
            "LogLevelInfo" => Some(Verbosity::Info),
            "LogLevelDebug" => Some(Verbosity::Debug),
            "LogLevelVerbose" => Some(Verbosity::Verbose),
            _ => None,
        })
        .max()
    });
    Controller::of_keys("debuggingconfiguration").watches(verbosities.clone(), |_, _| [()]).reconcile(
        move |(), context| {
            let verbosities = verbosities.clone();
            let apply = apply.clone();
            async move {
                match context.read(&verbosities).await {
                    Err(Error::NotServed(_)) => apply(None),
                    all => apply(all?.list(None).items.into_iter().flatten().max()),
                }
                Ok(Next::on_change())
            }
        },
    )
}
