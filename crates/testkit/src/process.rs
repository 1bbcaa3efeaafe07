//! Processes and directories that end with their owner, even when it is killed or never drops them.
//!
//! Each has a small shell that waits on a pipe from this process. The kernel closes the pipe however this
//! process ends, and the shell then cleans up.

use std::{
    fs::File,
    io,
    net::{Ipv4Addr, TcpListener},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, ChildStdin, Command, ExitStatus, Stdio},
    time::Duration,
};

use tokio::time::{Instant, sleep};

use crate::Error;

const START_TIMEOUT: Duration = Duration::from_secs(120);

/// A loopback port that was free a moment ago.
///
/// # Errors
///
/// If no socket can be opened.
pub fn free_port() -> io::Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

fn shell(script: &str) -> Command {
    let mut shell = Command::new("sh");
    // A separate process group keeps Ctrl-C away from the shell, and confines `kill 0` to that group.
    shell.args(["-c", script, "sh"]).stdin(Stdio::piped()).process_group(0);
    shell
}

/// A running program, which is killed when this is dropped or this process ends.
#[derive(Debug)]
pub struct Process {
    program: String,
    shell: Command,
    child: Child,
    stdin_pipe: Option<ChildStdin>,
    log: PathBuf,
}

impl Process {
    /// Starts `command`, and sends its output to the file `log`.
    ///
    /// Only the program, its arguments, its directory and the variables that were set or removed by name are taken from
    /// `command`.
    ///
    /// # Errors
    ///
    /// If the log cannot be created or `sh` cannot be run.
    pub fn spawn(command: &Command, log: impl Into<PathBuf>) -> Result<Self, Error> {
        let log = log.into();
        let output = File::create(&log)?;
        let mut shell = shell(r#"exec 3<&0; (read -r _ <&3; kill -9 0) & exec "$@" </dev/null 3<&-"#);
        shell.arg(command.get_program()).args(command.get_args()).stdout(output.try_clone()?).stderr(output);
        if let Some(directory) = command.get_current_dir() {
            shell.current_dir(directory);
        }
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => shell.env(name, value),
                None => shell.env_remove(name),
            };
        }
        let mut child = shell.spawn()?;
        let program =
            Path::new(command.get_program()).file_name().unwrap_or_default().to_string_lossy().into();
        Ok(Self { program, stdin_pipe: child.stdin.take(), shell, child, log })
    }

    pub(crate) fn restart(&mut self) -> io::Result<()> {
        self.kill();
        self.child = self.shell.spawn()?;
        self.stdin_pipe = self.child.stdin.take();
        Ok(())
    }

    fn kill(&mut self) {
        drop(self.stdin_pipe.take());
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// The program's process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Everything that the program has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// The program's exit status, or `None` while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// Waits until `ready` returns true.
    ///
    /// # Errors
    ///
    /// With the end of the log, if the program exits first or takes more than two minutes.
    pub async fn wait_until(&mut self, mut ready: impl AsyncFnMut() -> bool) -> Result<(), Error> {
        let deadline = Instant::now() + START_TIMEOUT;
        while self.exit_status().is_none() && Instant::now() < deadline {
            if tokio::time::timeout(Duration::from_secs(5), ready()).await == Ok(true) {
                return Ok(());
            }
            sleep(Duration::from_millis(50)).await;
        }
        Err(Error::NotStarted { program: self.program.clone(), log: last_lines(&self.log()) })
    }
}

pub(crate) fn last_lines(text: &str) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(15)..].join("\n")
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A private temporary directory, which is removed when this is dropped or this process ends.
#[derive(Debug)]
pub struct Scratch {
    directory: tempfile::TempDir,
    cleaner: Child,
}

impl Scratch {
    /// Creates the directory.
    ///
    /// # Errors
    ///
    /// If the directory cannot be made or `sh` cannot be run.
    pub fn new() -> io::Result<Self> {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let directory = tempfile::Builder::new().prefix("fairlead-").permissions(private).tempdir()?;
        // The second attempt catches files that a dying program wrote during the first.
        let mut cleaner = shell(r#"read -r _; rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#);
        let cleaner = cleaner.arg(directory.path()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { directory, cleaner })
    }

    /// The path of `name` inside the directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Writes a file and returns its path.
    ///
    /// # Errors
    ///
    /// If the file cannot be written.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> io::Result<PathBuf> {
        std::fs::write(self.path(name), contents).map(|()| self.path(name))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // `wait` closes the pipe first, which makes the cleaner remove the directory.
        let _ = self.cleaner.wait();
    }
}
