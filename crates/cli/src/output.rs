//! What commands print.

use std::io::{ErrorKind, IsTerminal, Write};

use serde_json::json;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Yaml,
    Json,
}

impl Format {
    pub fn render_one(self, value: &impl serde::Serialize) -> anyhow::Result<String> {
        Ok(match self {
            Self::Yaml => serde_saphyr::to_string(value)?,
            Self::Json => serde_json::to_string_pretty(value)? + "\n",
        })
    }

    /// Renders YAML as several documents, and JSON as one `List`.
    pub fn render(self, objects: &[impl serde::Serialize]) -> anyhow::Result<String> {
        Ok(match self {
            Self::Yaml => serde_saphyr::to_string_multiple(objects)?,
            Self::Json => format!("{:#}\n", json!({ "apiVersion": "v1", "kind": "List", "items": objects })),
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Plain,
    Coloured,
}

impl Style {
    pub fn of_stdout() -> Self {
        let is_wanted = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        if is_wanted && is_terminal() { Self::Coloured } else { Self::Plain }
    }
}

pub fn is_terminal() -> bool {
    std::io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

pub fn write(text: &str) -> std::io::Result<()> {
    std::io::stdout().write_all(text.as_bytes())
}

/// Prints to standard output. A closed pipe, as with `head`, is not an error.
pub fn print(text: &str) -> anyhow::Result<()> {
    match write(text) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Escapes control characters, so that text from a cluster or a script cannot control the terminal.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() && c != '\t' { c.escape_default().to_string() } else { c.into() })
        .collect()
}
