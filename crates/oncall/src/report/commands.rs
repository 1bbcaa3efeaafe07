//! The command lines that a report suggests.

use fairlead_api::text::quoted;

use super::Kind;

/// How this program was called, so that a suggested command reaches the same cluster.
#[derive(Clone, Default)]
pub struct Invocation {
    /// `fairlead`, or `kubectl fairlead`.
    pub program: String,
    /// The flags that choose the cluster.
    pub flags: Vec<String>,
}

/// Builds the commands for one rollout.
pub(super) struct Commands<'a> {
    pub(super) invocation: &'a Invocation,
    pub(super) kind: Kind,
    pub(super) namespace: &'a str,
    pub(super) name: &'a str,
}

impl Commands<'_> {
    pub(super) fn fairlead(&self, verb: &str, arguments: &[&str]) -> String {
        let object = format!("{}/{}", self.kind.to_string().to_lowercase(), self.name);
        self.line(&self.invocation.program, &[&[verb, &object], arguments, &["-n", self.namespace]].concat())
    }

    pub(super) fn kubectl(&self, arguments: &[&str]) -> String {
        self.line("kubectl", &[arguments, &["-n", self.namespace]].concat())
    }

    fn line(&self, program: &str, arguments: &[&str]) -> String {
        let words = arguments.iter().copied().chain(self.invocation.flags.iter().map(String::as_str));
        words.fold(program.to_owned(), |line, word| line + " " + &quoted(word))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suggested_command_keeps_its_cluster_and_quotes_what_a_shell_would_read() {
        let invocation = Invocation { program: "fairlead".into(), flags: vec!["--context=my hub".into()] };
        let commands =
            Commands { invocation: &invocation, kind: Kind::Rollout, namespace: "shop", name: "web" };
        assert_eq!(
            commands.fairlead("pin", &["1';x"]),
            r"fairlead pin rollout/web '1'\'';x' -n shop '--context=my hub'"
        );
    }
}
