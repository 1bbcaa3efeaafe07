//! `fairlead crds`.

use crate::output::{self, Format};

#[derive(clap::Args)]
pub struct Options {
    /// The output format
    #[arg(short, long, value_enum, default_value_t = Format::Yaml)]
    output: Format,
}

pub fn print(options: &Options) -> anyhow::Result<()> {
    output::print(&options.output.render(&fairlead_api::crds())?)
}
