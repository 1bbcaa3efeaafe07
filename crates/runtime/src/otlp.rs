//! Sends a trace for each reconcile and each webhook call to an OpenTelemetry collector, with a span for each request.
//!
//! ```no_run
//! use fairlead_runtime::otlp::Traces;
//! use tracing_subscriber::prelude::*;
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let traces = Traces::from_env("tenant-operator")?;
//! tracing_subscriber::registry().with(traces.layer()).init();
//! // Run the manager here.
//! traces.shut_down().await?;
//! # Ok(()) }
//! ```
//!
//! The protocol is OTLP over HTTP, with protobuf. OpenTelemetry's variables apply, such as
//! `OTEL_EXPORTER_OTLP_ENDPOINT`, `OTEL_EXPORTER_OTLP_HEADERS` and `OTEL_TRACES_SAMPLER`. While the collector is down,
//! spans are lost but no pass is delayed.

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{ExporterBuildError, SpanExporter, WithExportConfig};
use opentelemetry_sdk::{Resource, error::OTelSdkError, trace::SdkTracerProvider};
use tracing::{Level, Metadata, Subscriber};
use tracing_subscriber::{Layer, filter::dynamic_filter_fn, layer::Context, registry::LookupSpan};

/// Why traces cannot be sent.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TracesError {
    /// The collector's address or another setting is not valid.
    #[error("the trace exporter cannot be set up")]
    Settings(#[from] ExporterBuildError),
    /// The last spans were not delivered.
    #[error("the last traces could not be sent")]
    Flush(#[from] OTelSdkError),
}

/// An exporter, which sends spans in batches from a thread of its own.
#[derive(Debug)]
pub struct Traces(SdkTracerProvider);

impl Traces {
    /// Sends to the collector that the environment names, or else to `http://localhost:4318`.
    ///
    /// # Errors
    ///
    /// If a setting is not valid. An unreachable collector is not an error, since this does not wait for it.
    pub fn from_env(service: &str) -> Result<Self, TracesError> {
        crate::install_crypto_provider();
        Ok(Self::new(service, SpanExporter::builder().with_http().build()?))
    }

    /// Sends to a whole URL, such as `http://collector:4318/v1/traces`.
    ///
    /// # Errors
    ///
    /// As for [`from_env`](Self::from_env).
    pub fn to(url: &str, service: &str) -> Result<Self, TracesError> {
        crate::install_crypto_provider();
        Ok(Self::new(service, SpanExporter::builder().with_http().with_endpoint(url).build()?))
    }

    fn new(service: &str, exporter: SpanExporter) -> Self {
        let resource = Resource::builder().with_service_name(service.to_owned()).build();
        Self(SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(exporter).build())
    }

    /// The layer for your subscriber. It also exports your own spans and events, from the level `info` up.
    pub fn layer<S>(&self) -> impl Layer<S> + use<S>
    where
        S: Subscriber + for<'span> LookupSpan<'span>,
    {
        let tracer = self.0.tracer(env!("CARGO_PKG_NAME"));
        tracing_opentelemetry::layer().with_tracer(tracer).with_filter(dynamic_filter_fn(is_exported))
    }

    /// Sends the spans that are still waiting.
    ///
    /// # Errors
    ///
    /// If the collector does not take them within 5 s.
    pub async fn shut_down(self) -> Result<(), TracesError> {
        let flushed = tokio::task::spawn_blocking(move || self.0.shutdown()).await;
        Ok(flushed.map_err(|error| OTelSdkError::InternalFailure(error.to_string()))??)
    }
}

fn is_exported<S: Subscriber + for<'span> LookupSpan<'span>>(
    what: &Metadata<'_>,
    context: &Context<'_, S>,
) -> bool {
    let is_from = |name: &str| what.target().starts_with(name);
    match what.name() {
        // The spans of watches and probes belong to no pass, and can last as long as the process.
        "watch" | "probe" if is_from("fairlead_runtime") => false,
        "request" if is_from("fairlead_runtime") => context.lookup_current().is_some(),
        // kube logs a reply that does not decode, which may be a Secret.
        _ => *what.level() <= Level::INFO && !is_from("kube_client"),
    }
}
