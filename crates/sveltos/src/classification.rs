//! Evaluates one Classifier against one member, for the fleet role.

use std::time::Duration;

use fairlead_api::sveltos::{ClassifierReportSpec, ClassifierSpec, Object, Report};
use fairlead_evaluate::{sandbox::Sandbox, script::Answer};
use fairlead_runtime::Context;
use tokio::time::Instant;

use crate::{
    Identity, Settings,
    evaluation::{Environment, Evaluation, Origin, Problem},
    report::management_report,
};

const RETRY_DELAY: Duration = Duration::from_secs(10);
/// How long to wait after a script exceeded a limit. Retrying sooner would keep a core busy for each cluster.
const COOLDOWN: Duration = Duration::from_secs(300);

/// One generation of a Classifier in one cluster. Dropping it ends its watches.
pub struct Classification {
    evaluation: Result<Evaluation, Problem>,
    next_sync: Instant,
    /// After a script exceeded a limit: when evaluation resumes, and the error to return until then.
    cooldown: Option<(Instant, String)>,
}

impl Classification {
    /// Checks the Classifier, without reading the cluster.
    pub fn new(classifier: &Object<ClassifierSpec>, settings: &Settings) -> Self {
        Self {
            evaluation: Evaluation::new(classifier, settings),
            next_sync: Instant::now() + settings.sync_period,
            cooldown: None,
        }
    }

    /// Whether the Classifier matches the cluster of `context`, whose API server has this `version`. The reconcile runs
    /// again when the answer may have changed.
    ///
    /// # Errors
    ///
    /// Why there is no answer. The text holds no object's contents.
    pub async fn run(
        &mut self,
        version: &str,
        sandbox: &Sandbox,
        settings: &Settings,
        context: &Context,
    ) -> Result<bool, String> {
        let evaluation = self.evaluation.as_mut().map_err(|problem| problem.to_string())?;
        let now = Instant::now();
        if let Some((until, error)) = self.cooldown.as_ref().filter(|(until, _)| *until > now) {
            context.wake_after(*until - now);
            return Err(error.clone());
        }
        if self.next_sync <= now {
            evaluation.resync();
            self.next_sync = now + settings.sync_period;
        }
        context.wake_after(self.next_sync - now);
        let version = evaluation
            .needs_version()
            .then(|| version.parse())
            .transpose()
            .map_err(|error| format!("the API server's version {error}"))?;
        let mut env = Environment {
            origin: Origin::Watched(context),
            counters: &Default::default(),
            deadline: None,
            warnings: Vec::new(),
            output: &|script, output| tracing::debug!(script, output, "a script's output"),
            sandbox,
            settings,
        };
        let Err(problem) = evaluation.run(version, &mut env).await else {
            return Ok(evaluation.answer() == Some(&Answer::Matches(true)));
        };
        let exceeded_limit = matches!(&problem, Problem::Script(_, error) if error.exceeded_limit);
        self.cooldown = exceeded_limit.then(|| (Instant::now() + COOLDOWN, problem.to_string()));
        context.wake_after(if exceeded_limit { COOLDOWN } else { RETRY_DELAY });
        Err(problem.to_string())
    }
}

/// A Classifier's report about a cluster, in the form that is stored in the management cluster.
pub fn classifier_report(
    classifier: &str,
    cluster: &Identity,
    matches: bool,
) -> Report<ClassifierReportSpec> {
    let settings = Settings { identity: cluster.clone(), ..Settings::default() };
    let mut report = management_report::<ClassifierSpec>(classifier, &settings);
    report.spec.classifier_name = classifier.to_owned();
    report.spec.matches = matches;
    report
}
