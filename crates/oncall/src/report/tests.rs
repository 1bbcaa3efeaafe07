use std::time::Duration;

use fairlead_api::text::span;

use super::*;

#[test]
fn a_length_of_time_has_its_two_largest_units() {
    let spans = [0, 59, 60, 3601, 5400, 90_061].map(|seconds| span(Duration::from_secs(seconds)));
    assert_eq!(spans, ["0s", "59s", "1m", "1h", "1h30m", "1d1h"]);
}

#[test]
fn a_suggested_command_keeps_its_cluster_and_quotes_what_a_shell_would_read() {
    let invocation = Invocation { program: "fairlead".into(), flags: vec!["--context=my hub".into()] };
    let commands = Commands { invocation: &invocation, kind: Kind::Rollout, namespace: "shop", name: "web" };
    assert_eq!(
        commands.fairlead("pin", &["1';x"]),
        r"fairlead pin rollout/web '1'\'';x' -n shop '--context=my hub'"
    );
}
