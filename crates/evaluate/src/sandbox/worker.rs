//! The process that runs scripts.

use std::{
    io::{self, Read, Write},
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use super::{
    Limits, TIME_SLICE,
    wire::{Reply, Request, Task, length_prefix},
};
use crate::script::{Call, Engine, Progress, ScriptError};

/// A call that has run this long gets a low scheduling priority.
const LOW_PRIORITY_AFTER: Duration = Duration::from_secs(1);
const WATCHDOG_INTERVAL: Duration = Duration::from_millis(50);
/// A worker is not reused after this many bytes of input, or after a slow call. Only exiting reliably frees the memory.
const MAX_INPUT_FOR_REUSE: usize = 2 << 20;

/// Serves a [`Sandbox`](super::Sandbox) on standard input and output, until the sandbox closes them.
///
/// # Errors
///
/// If the other end is not a sandbox.
pub fn serve() -> io::Result<()> {
    let watchdog = Arc::new(Watchdog::default());
    let timer = watchdog.clone();
    thread::Builder::new().stack_size(256 << 10).spawn(move || timer.run())?;
    let mut input = io::stdin().lock();
    let mut engine = None;
    process_limits::init();
    loop {
        let Request { limits, task, objects } = match read_frame(&mut input) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            frame => serde_json::from_slice(&frame?)?,
        };
        process_limits::limit_memory(None);
        let objects = (0..objects).map(|_| read_frame(&mut input)).collect::<io::Result<Vec<_>>>()?;
        let bytes = objects.iter().map(Vec::len).sum::<usize>();
        let started = Instant::now();
        // Lua counts its own memory exactly. The process's limit bounds CEL and the library functions, with a margin
        // for the allocator.
        process_limits::limit_memory(Some(
            limits.memory.saturating_add(limits.memory / 4 + bytes + (32 << 20)),
        ));
        let engine = engine.get_or_insert_with(|| Engine::new(limits.memory, watchdog.progress.clone()));
        let mut is_reusable = bytes < MAX_INPUT_FOR_REUSE;
        let mut finish = |call: Call| {
            is_reusable &= !call.answer.as_ref().is_err_and(|error| error.exceeded_limit);
            watchdog.end_with(&Reply::Called(call))
        };
        match task {
            Task::Check(filter) => {
                watchdog.begin(limits);
                watchdog.end_with(&Reply::Checked(engine.check(&filter)))?;
            }
            Task::Aggregate(aggregate) => {
                finish(engine.aggregate(&aggregate, objects, || watchdog.begin(limits)))?
            }
            Task::Filter(filter) => {
                for object in objects {
                    watchdog.begin(limits);
                    let call = engine.filter(&filter, &object);
                    let is_last = call.answer.is_err() || started.elapsed() > TIME_SLICE;
                    finish(call)?;
                    if is_last {
                        break;
                    }
                }
            }
        }
        write_reply(&Reply::End { is_reusable: is_reusable && started.elapsed() < LOW_PRIORITY_AFTER })?;
    }
}

fn read_frame(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 8];
    input.read_exact(&mut length)?;
    let length = u32::try_from(u64::from_be_bytes(length)).map_err(|_| io::ErrorKind::InvalidData)?;
    let mut frame = vec![0; length as usize];
    input.read_exact(&mut frame).map(|()| frame)
}

fn write_reply(reply: &Reply) -> io::Result<()> {
    let json = serde_json::to_vec(reply)?;
    let mut output = io::stdout().lock();
    output.write_all(&[&length_prefix(&json)[..], &json].concat())?;
    output.flush()
}

/// Ends the process when a call exceeds its time limit. It runs on its own thread, so no `pcall` or C function can
/// block it.
#[derive(Default)]
struct Watchdog {
    /// The start and the time limit of the call that is running.
    running: Mutex<Option<(Instant, Duration)>>,
    begun: Condvar,
    progress: Progress,
}

impl Watchdog {
    fn running(&self) -> MutexGuard<'_, Option<(Instant, Duration)>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn begin(&self, limits: Limits) {
        *self.running() = Some((Instant::now(), limits.time));
        self.begun.notify_one();
    }

    fn end_with(&self, reply: &Reply) -> io::Result<()> {
        *self.running() = None;
        write_reply(reply)
    }

    fn run(&self) {
        loop {
            let running = self.begun.wait_while(self.running(), |running| running.is_none());
            let running = running.unwrap_or_else(PoisonError::into_inner);
            match *running {
                // The lock is held until the process exits, so the call cannot send a reply of its own.
                Some((since, limit)) if since.elapsed() >= limit => {
                    let error = ScriptError::timed_out(self.progress.line(), limit);
                    let _ = write_reply(&Reply::Called(Call::without_output(Err(error))));
                    std::process::exit(1);
                }
                Some((since, _)) if since.elapsed() >= LOW_PRIORITY_AFTER => process_limits::lower_priority(),
                _ => {}
            }
            drop(running);
            thread::sleep(WATCHDOG_INTERVAL);
        }
    }
}

/// Operating-system limits. None is essential, so failing to set one is no error.
#[cfg(unix)]
mod process_limits {
    use rustix::process::{Resource, Rlimit, getpid, getrlimit, setpriority_process, setrlimit};

    pub(super) fn init() {
        // A core dump would hold the objects.
        let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
        let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    }

    pub(super) fn limit_memory(bytes: Option<usize>) {
        let maximum = getrlimit(Resource::Data).maximum;
        let current = bytes.map(|bytes| bytes as u64).into_iter().chain(maximum).min();
        let _ = setrlimit(Resource::Data, Rlimit { current, maximum });
    }

    pub(super) fn lower_priority() {
        let _ = setpriority_process(Some(getpid()), 10);
    }
}

#[cfg(not(unix))]
mod process_limits {
    pub(super) fn init() {}
    pub(super) fn limit_memory(_: Option<usize>) {}
    pub(super) fn lower_priority() {}
}
