//! A program under measurement. Its figures come from Linux's `/proc`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use anyhow::Context;
use fairlead_testkit::{Process, Scratch};

pub const TIMEOUT: Duration = Duration::from_secs(300);

pub struct MeasuredProcess {
    process: Process,
    _scratch: Scratch,
}

/// A program that was built beside this one.
pub fn sibling_binary(name: &str) -> Option<PathBuf> {
    Some(std::env::current_exe().ok()?.with_file_name(name)).filter(|path| path.exists())
}

pub fn fairlead_binary() -> anyhow::Result<PathBuf> {
    sibling_binary("fairlead").context("build fairlead first, as bench/run does")
}

fn status_kib(process: &str, field: &str) -> Option<f64> {
    fs::read_to_string(format!("/proc/{process}/status"))
        .ok()?
        .split_once(field)?
        .1
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}

impl MeasuredProcess {
    pub fn start(
        program: &Path,
        kubeconfig: &Path,
        arguments: &[&str],
        variables: &[(&str, &str)],
    ) -> anyhow::Result<Self> {
        let scratch = Scratch::new()?;
        let mut command = Command::new(program);
        command.args(arguments).env("KUBECONFIG", kubeconfig).envs(variables.iter().copied());
        command.env_remove("HTTPS_PROXY").env_remove("https_proxy").env_remove("KUBERNETES_SERVICE_HOST");
        Ok(Self { process: Process::spawn(&command, scratch.path("log"))?, _scratch: scratch })
    }

    pub fn fairlead(kubeconfig: &Path, arguments: &[&str]) -> anyhow::Result<Self> {
        Self::start(&fairlead_binary()?, kubeconfig, &[&["run"], arguments].concat(), &[])
    }

    fn read_for_each_thread(&self, file: &str) -> impl Iterator<Item = String> {
        let threads =
            fs::read_dir(format!("/proc/{}/task", self.process.id())).into_iter().flatten().flatten();
        threads.filter_map(move |thread| fs::read_to_string(thread.path().join(file)).ok())
    }

    /// The peak resident memory, plus the current anonymous memory of any child processes.
    pub fn peak_mib(&self) -> anyhow::Result<f64> {
        let own_kib = status_kib(&self.process.id().to_string(), "VmHWM:")
            .with_context(|| format!("it has exited:\n{}", self.log_tail()))?;
        let children = Vec::from_iter(self.read_for_each_thread("children")).join(" ");
        let children_kib: f64 =
            children.split_whitespace().filter_map(|child| status_kib(child, "RssAnon:")).sum();
        Ok((own_kib + children_kib) / 1024.0)
    }

    /// Anonymous resident memory in MiB. It leaves out the pages of the program's file, which the kernel can drop.
    pub fn private_mib(&self) -> f64 {
        status_kib(&self.process.id().to_string(), "RssAnon:").unwrap_or(f64::NAN) / 1024.0
    }

    pub fn sockets(&self) -> usize {
        let descriptors =
            fs::read_dir(format!("/proc/{}/fd", self.process.id())).into_iter().flatten().flatten();
        let targets = descriptors.filter_map(|descriptor| fs::read_link(descriptor.path()).ok());
        targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count()
    }

    /// The CPU time used so far, in microseconds.
    pub fn cpu_micros(&self) -> f64 {
        self.read_for_each_thread("schedstat")
            .filter_map(|stat| stat.split(' ').next()?.parse::<f64>().ok())
            .sum::<f64>()
            / 1000.0
    }

    /// Waits until the process has used under 2% of a core for two seconds, and returns when that began.
    pub async fn until_idle(&self) -> Instant {
        let mut last_busy = Instant::now();
        while last_busy.elapsed() < Duration::from_secs(2) {
            let before = self.cpu_micros();
            tokio::time::sleep(Duration::from_millis(100)).await;
            if self.cpu_micros() - before > 2000.0 {
                last_busy = Instant::now();
            }
        }
        last_busy
    }

    pub fn log_tail(&self) -> String {
        let log = self.process.log();
        log[log.ceil_char_boundary(log.len().saturating_sub(2000))..].to_owned()
    }

    /// Waits until a marker has printed `word` `times` times, and returns the timestamp of the last.
    pub async fn until_printed(&self, word: &str, times: usize) -> anyhow::Result<u128> {
        let time = |log: &str| {
            log.lines().filter_map(|line| line.strip_prefix(word)?.trim().parse().ok()).nth(times - 1)
        };
        self.find_in_log(word, time).await
    }

    /// Waits until its log has this text.
    pub async fn until_logged(&self, text: &str) -> anyhow::Result<()> {
        self.find_in_log(text, |log| log.contains(text).then_some(())).await
    }

    /// Waits until the process has printed a word that begins with `start`, and returns the word.
    pub async fn until_word_with_prefix(&self, start: &str) -> anyhow::Result<String> {
        self.find_in_log(start, |log| {
            log.split_whitespace().find(|word| word.starts_with(start)).map(str::to_owned)
        })
        .await
    }

    async fn find_in_log<T>(&self, what: &str, find: impl Fn(&str) -> Option<T>) -> anyhow::Result<T> {
        let wait = async {
            loop {
                match find(&self.process.log()) {
                    Some(found) => return found,
                    None => tokio::time::sleep(Duration::from_millis(20)).await,
                }
            }
        };
        tokio::time::timeout(TIMEOUT, wait)
            .await
            .with_context(|| format!("it has not said {what:?}:\n{}", self.log_tail()))
    }
}
