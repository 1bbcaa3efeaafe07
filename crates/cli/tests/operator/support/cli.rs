//! Runs `fairlead`'s commands in a test's namespace.

use fairlead_testkit::eventually;

use super::TestNamespace;

impl TestNamespace<'_> {
    /// Runs `fairlead` in this namespace as an administrator, and returns its exit code and output.
    /// `words` is split at spaces.
    pub async fn run_cli(&self, words: &str) -> (i32, String) {
        let mut command = super::fairlead(&Vec::from_iter(words.split(' ')));
        command.env("KUBECONFIG", self.plane.kubeconfig()).args(["-n", &self.name]);
        tokio::task::spawn_blocking(move || super::run_to_end(&mut command)).await.unwrap()
    }

    /// Runs `fairlead` once, checks its exit code and that its output contains all of `texts`, and returns the output.
    pub async fn assert_cli(&self, words: &str, code: i32, texts: &[&str]) -> String {
        let (found, output) = self.run_cli(words).await;
        assert!(
            found == code && texts.iter().all(|text| output.contains(text)),
            "{words} exits {found}:\n{output}"
        );
        output
    }

    /// Waits until `fairlead why web` prints `to EFFECT: COMMAND`, and runs that command in a shell.
    pub async fn run_remedy(&self, effect: &str) {
        let command = eventually(effect, async || {
            let (_, output) = self.run_cli("why web").await;
            output
                .lines()
                .find_map(|line| Some(line.trim().strip_prefix(&format!("to {effect}: "))?.to_owned()))
                .ok_or(output)
        })
        .await;
        let kubectl = self.plane.kubectl().await.unwrap();
        let programs = [std::path::Path::new(env!("CARGO_BIN_EXE_fairlead")), kubectl.get_program().as_ref()];
        let path = std::env::join_paths(programs.map(|program| program.parent().unwrap())).unwrap();
        let mut shell = std::process::Command::new("/bin/sh");
        shell.args(["-c", &command]).env_clear().env("PATH", path).env("KUBECONFIG", self.plane.kubeconfig());
        let (code, output) = super::run_to_end(shell.env("HOME", self.plane.kubeconfig().parent().unwrap()));
        assert_eq!(code, 0, "{command}: {output}");
    }
}
