//! Starts workers, talks to them, and ends them.

use std::{
    ffi::OsString,
    io,
    path::PathBuf,
    process::Stdio,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader, BufWriter},
    process::{Child, ChildStdin, ChildStdout, Command},
    time::{Instant, sleep, timeout},
};

use super::wire::{Reply, Request, length_prefix};
use crate::script::{Call, ScriptError};

const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_IDLE_WORKERS: usize = 4;
const MAX_REPLY_BYTES: u64 = 32 << 20;

pub(super) struct Pool {
    program: PathBuf,
    argument: OsString,
    /// Idle workers, with the most recently used last.
    idle: Mutex<Vec<(Worker, Instant)>>,
    trimming: std::sync::Once,
}

/// A worker process. Dropping it kills the process, so a cancelled call leaves nothing running.
struct Worker {
    process: Child,
    input: BufWriter<ChildStdin>,
    output: BufReader<ChildStdout>,
}

impl Pool {
    pub(super) fn new(program: PathBuf, argument: OsString) -> Arc<Self> {
        Arc::new(Self { program, argument, idle: Mutex::default(), trimming: std::sync::Once::new() })
    }

    /// Sends a request to a worker. If the worker dies or hangs, the last reply is a failed call.
    pub(super) async fn exchange(self: &Arc<Self>, request: &Request, objects: &[Arc<[u8]>]) -> Vec<Reply> {
        let failed = |error| Reply::Called(Call::without_output(Err(error)));
        let mut worker = match self.take_or_spawn() {
            Ok(worker) => worker,
            Err(error) => {
                return vec![failed(ScriptError::new(format!("no worker can be started for it: {error}")))];
            }
        };
        // The worker enforces the time limit itself. This timeout is a fallback, and allows for converting the objects.
        let conversion =
            Duration::from_millis(10).saturating_mul(u32::try_from(objects.len()).unwrap_or(u32::MAX));
        let max_wait =
            request.limits.time.saturating_mul(2).saturating_add(conversion + Duration::from_secs(5));
        let mut replies = Vec::new();
        let error = match timeout(max_wait, worker.round_trip(request, objects, &mut replies)).await {
            Ok(Ok(is_reusable)) => {
                if is_reusable {
                    self.put_back(worker);
                }
                return replies;
            }
            _ if matches!(replies.last(), Some(Reply::Called(Call { answer: Err(_), .. }))) => {
                return replies;
            }
            Err(_) => ScriptError::timed_out(None, request.limits.time),
            Ok(Err(error)) if error.kind() == io::ErrorKind::FileTooLarge => {
                ScriptError::breach(None, format!("the result is larger than {} MiB", MAX_REPLY_BYTES >> 20))
            }
            Ok(Err(_)) => match timeout(Duration::from_secs(1), worker.process.wait()).await {
                // A failed allocation aborts, as does running out of stack.
                Ok(Ok(status)) if status.code().is_none() => {
                    ScriptError::out_of_memory(request.limits.memory)
                }
                _ => ScriptError::breach(None, "the script's worker crashed".to_owned()),
            },
        };
        replies.push(failed(error));
        replies
    }

    fn take_or_spawn(&self) -> io::Result<Worker> {
        while let Some((mut worker, _)) = self.idle.lock().pop() {
            if matches!(worker.process.try_wait(), Ok(None)) {
                return Ok(worker);
            }
        }
        let mut command = Command::new(&self.program);
        command.arg(&self.argument).env_clear().kill_on_drop(true);
        // By default jemalloc keeps freed address space, which would count against the next call's memory limit.
        command.env("_RJEM_MALLOC_CONF", "retain:false");
        // A panic's message could quote an object.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        // In our process group, Ctrl-C would kill the worker before its call ends.
        #[cfg(unix)]
        command.process_group(0);
        let mut process = command.spawn()?;
        let (input, output) =
            process.stdin.take().zip(process.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Worker {
            process,
            input: BufWriter::with_capacity(64 << 10, input),
            output: BufReader::new(output),
        })
    }

    fn put_back(self: &Arc<Self>, worker: Worker) {
        self.trimming.call_once(|| drop(tokio::spawn(trim(Arc::downgrade(self)))));
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE_WORKERS {
            idle.push((worker, Instant::now()));
        }
    }
}

/// Ends the workers that have been idle for long, except the most recently used one.
async fn trim(pool: Weak<Pool>) {
    loop {
        sleep(IDLE_TIMEOUT / 2).await;
        let Some(pool) = pool.upgrade() else { return };
        let mut idle = pool.idle.lock();
        let most_recent = idle.pop();
        idle.retain(|(_, since)| since.elapsed() < IDLE_TIMEOUT / 2);
        idle.extend(most_recent);
    }
}

impl Worker {
    /// Returns whether the worker can take another request.
    async fn round_trip(
        &mut self,
        request: &Request,
        objects: &[Arc<[u8]>],
        replies: &mut Vec<Reply>,
    ) -> io::Result<bool> {
        let request = serde_json::to_vec(request)?;
        self.send(&request).await?;
        for object in objects {
            self.send(object).await?;
        }
        self.input.flush().await?;
        loop {
            let length = self.output.read_u64().await?;
            if length > MAX_REPLY_BYTES {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            let mut frame = vec![0; length as usize];
            self.output.read_exact(&mut frame).await?;
            match serde_json::from_slice(&frame)? {
                Reply::End { is_reusable } => return Ok(is_reusable),
                reply => replies.push(reply),
            }
        }
    }

    async fn send(&mut self, frame: &[u8]) -> io::Result<()> {
        self.input.write_all(&length_prefix(frame)).await?;
        self.input.write_all(frame).await
    }
}
