use std::io::{ErrorKind, Write};

use serde_json::json;

#[derive(clap::Args)]
pub struct Options {
    /// The output format
    #[arg(short, long, value_enum, default_value_t = Format::Yaml)]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
}

pub fn print(options: &Options) -> anyhow::Result<()> {
    let crds = fairlead_api::crds();
    let text = match options.output {
        Format::Yaml => serde_saphyr::to_string_multiple(&crds)?,
        Format::Json => format!("{:#}\n", json!({ "apiVersion": "v1", "kind": "List", "items": crds })),
    };
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
