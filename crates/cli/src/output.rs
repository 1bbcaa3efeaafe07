//! What commands print.

use std::io::{ErrorKind, Write};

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

    /// As documents, or as a List.
    pub fn render(self, objects: &[impl serde::Serialize]) -> anyhow::Result<String> {
        Ok(match self {
            Self::Yaml => serde_saphyr::to_string_multiple(objects)?,
            Self::Json => format!("{:#}\n", json!({ "apiVersion": "v1", "kind": "List", "items": objects })),
        })
    }
}

pub fn write(text: &str) -> std::io::Result<()> {
    std::io::stdout().write_all(text.as_bytes())
}

/// A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &str) -> anyhow::Result<()> {
    match write(text) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Text from a cluster or a script, which must not be able to control the terminal.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() && c != '\t' { c.escape_default().to_string() } else { c.into() })
        .collect()
}
