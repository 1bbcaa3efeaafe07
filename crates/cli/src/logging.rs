//! Structured logs on standard error.

use std::io::IsTerminal;

use jiff::Timestamp;
use tracing::Level;
use tracing_subscriber::{
    filter::Targets,
    fmt::{self, format::Writer, time::FormatTime},
    prelude::*,
};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    #[value(alias = "console")]
    Text,
    Json,
}

#[derive(Clone, Copy, clap::ValueEnum)]
#[value(rename_all = "lower")]
pub enum TimeFormat {
    Epoch,
    Millis,
    #[value(alias = "nanos")]
    Nano,
    Iso8601,
    Rfc3339,
    Rfc3339Nano,
}

impl FormatTime for TimeFormat {
    fn format_time(&self, out: &mut Writer<'_>) -> std::fmt::Result {
        let now = Timestamp::now();
        match self {
            Self::Epoch => write!(out, "{}.{:06}", now.as_second(), now.subsec_microsecond()),
            Self::Millis => write!(out, "{}", now.as_millisecond()),
            Self::Nano => write!(out, "{}", now.as_nanosecond()),
            Self::Iso8601 => write!(out, "{now:.3}"),
            Self::Rfc3339 => write!(out, "{now:.0}"),
            Self::Rfc3339Nano => write!(out, "{now:.9}"),
        }
    }
}

/// Starts logging, and returns a function that changes the level.
pub fn init(format: Format, level: Level, time: TimeFormat) -> impl Fn(Level) + Clone + Send + Sync + use<> {
    // Only our own crates: kube logs whole replies that it cannot decode, and a reply may be a Secret.
    let ours = |level| Targets::new().with_target("fairlead", level);
    let (filter, handle) = tracing_subscriber::reload::Layer::new(ours(level));
    let logs = tracing_subscriber::registry().with(filter);
    let layer = fmt::layer()
        .with_writer(std::io::stderr)
        .with_timer(time)
        .with_target(false)
        .log_internal_errors(false);
    let colour =
        std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    match format {
        Format::Text => logs.with(layer.with_ansi(colour)).init(),
        Format::Json => logs.with(layer.json().flatten_event(true).with_span_list(false)).init(),
    }
    move |level| drop(handle.reload(ours(level)))
}
