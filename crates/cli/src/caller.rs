//! The flag with which a person says why they act.

pub use fairlead_oncall::caller::Caller;

#[derive(clap::Args)]
pub struct ReasonFlag {
    /// The reason, which is recorded in the history
    #[arg(id = "reason", long = "reason", value_name = "TEXT", value_parser = fairlead_oncall::caller::reason)]
    pub text: Option<String>,
}
