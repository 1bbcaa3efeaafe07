//! The commands that act on a rollout.

use anyhow::Context;
use fairlead_oncall::{
    act::{self, Attempt},
    request::{Action, precondition_of},
};

use super::ActionArgs;
use crate::{caller::Caller, output};

pub(super) async fn run(args: ActionArgs, action: Action) -> anyhow::Result<()> {
    let session = args.scope.open().await?;
    let cluster = &session.cluster;
    let caller = Caller::identify(cluster, args.reason.text).await?;
    let reader = act::reader(cluster, session.namespace.as_deref(), &args.name, &action);
    let subject = session.read(&reader, Some(&args.name)).await?.pop().context("it has been deleted")?;
    let precondition = precondition_of(&subject);
    let attempt = Attempt { cluster, caller: &caller, action: &action, precondition, confirmed: None };
    let outcome = attempt.carry_out(subject).await?;
    output::print(&format!("{}: {}\n", args.name.name, output::printable(&outcome)))
}
