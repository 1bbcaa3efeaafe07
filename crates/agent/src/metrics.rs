use fairlead_runtime::prometheus_client::{
    metrics::{counter::Counter, family::Family},
    registry::Registry,
};
use fairlead_sveltos::evaluation::Counters;

type BySource = Family<[(&'static str, String); 2], Counter>;

#[derive(Default)]
pub(crate) struct Metrics {
    failures: BySource,
    calls: BySource,
    messages: Family<[(&'static str, &'static str); 1], Counter>,
}

impl Metrics {
    pub(crate) fn new(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        let registry = registry.sub_registry_with_prefix("fairlead_agent");
        registry.register(
            "failures",
            "Failed evaluations, and rules that do not compile",
            metrics.failures.clone(),
        );
        registry.register(
            "script_calls",
            "Calls of a Lua script or of a list of CEL rules",
            metrics.calls.clone(),
        );
        registry.register("messages", "Messages from NATS and JetStream", metrics.messages.clone());
        metrics
    }

    pub(crate) fn counters(&self, kind: &str, source: &str) -> Counters {
        let labels = labels(kind, source);
        Counters {
            failures: self.failures.get_or_create_owned(&labels),
            calls: self.calls.get_or_create_owned(&labels),
        }
    }

    pub(crate) fn forget(&self, kind: &str, source: &str) {
        self.failures.remove(&labels(kind, source));
        self.calls.remove(&labels(kind, source));
    }

    pub(crate) fn count_message(&self, outcome: &'static str) {
        self.messages.get_or_create(&[("outcome", outcome)]).inc();
    }
}

fn labels(kind: &str, source: &str) -> [(&'static str, String); 2] {
    [("kind", kind.to_owned()), ("source", source.to_owned())]
}
