//! The process that runs scripts.

use std::{
    io::{self, Read, Write},
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use super::{
    Limits, QUICK,
    wire::{Reply, Request, Task, length},
};
use crate::script::{Call, Engine, Progress, ScriptError};

/// A call that has run this long gives way to everything else on the machine.
const GREEDY: Duration = Duration::from_secs(1);
const GLANCE: Duration = Duration::from_millis(50);
/// After more input or time than this, exiting is the sure way to give the memory back.
const BULKY: usize = 2 << 20;

/// Serves a [`Sandbox`](super::Sandbox) on standard input and output, until that closes them.
///
/// # Errors
///
/// If the other end is not a sandbox.
pub fn serve() -> io::Result<()> {
    let watch = Arc::new(Watch::default());
    let watchdog = watch.clone();
    thread::Builder::new().stack_size(256 << 10).spawn(move || watchdog.run())?;
    let (mut input, mut engine) = (io::stdin().lock(), None);
    confinement::begin();
    loop {
        let Request { limits, task, objects } = match read_frame(&mut input) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            frame => serde_json::from_slice(&frame?)?,
        };
        confinement::limit_memory(None);
        let objects = (0..objects).map(|_| read_frame(&mut input)).collect::<io::Result<Vec<_>>>()?;
        let (bytes, started) = (objects.iter().map(Vec::len).sum::<usize>(), Instant::now());
        // Lua counts its own memory exactly. This bounds CEL and the library, and allows for the allocator.
        confinement::limit_memory(Some(limits.memory.saturating_add(limits.memory / 4 + bytes + (32 << 20))));
        let engine = engine.get_or_insert_with(|| Engine::new(limits.memory, watch.progress.clone()));
        let mut is_reusable = bytes < BULKY;
        let mut finish = |call: Call| {
            is_reusable &= !call.answer.as_ref().is_err_and(|error| error.is_breach);
            watch.end_with(&Reply::Called(call))
        };
        match task {
            Task::Check(filter) => {
                watch.begin(limits);
                watch.end_with(&Reply::Checked(engine.check(&filter)))?;
            }
            Task::Aggregate(aggregate) => {
                finish(engine.aggregate(&aggregate, objects, || watch.begin(limits)))?
            }
            Task::Filter(filter) => {
                for object in objects {
                    watch.begin(limits);
                    let call = engine.filter(&filter, &object);
                    let is_last = call.answer.is_err() || started.elapsed() > QUICK;
                    finish(call)?;
                    if is_last {
                        break;
                    }
                }
            }
        }
        write_reply(&Reply::End { is_reusable: is_reusable && started.elapsed() < GREEDY })?;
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
    let (json, mut output) = (serde_json::to_vec(reply)?, io::stdout().lock());
    output.write_all(&[&length(&json)[..], &json].concat())?;
    output.flush()
}

/// Ends the process when a call overruns, wherever the call is: no `pcall` or C function can get in its way.
#[derive(Default)]
struct Watch {
    running: Mutex<Option<(Instant, Duration)>>,
    begun: Condvar,
    progress: Progress,
}

impl Watch {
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
                // The lock is held to the end, so the call cannot answer too.
                Some((since, limit)) if since.elapsed() >= limit => {
                    let _ =
                        write_reply(&Reply::Called(Call::quiet(Err(overrun(self.progress.line(), limit)))));
                    std::process::exit(1);
                }
                Some((since, _)) if since.elapsed() >= GREEDY => confinement::give_way(),
                _ => {}
            }
            drop(running);
            thread::sleep(GLANCE);
        }
    }
}

pub(super) fn overrun(line: Option<u32>, limit: Duration) -> ScriptError {
    ScriptError::breach(line, format!("the script was still running after its {limit:?}"))
}

/// Each of these is a second line of defence or a courtesy, so a system that refuses one is no error.
#[cfg(unix)]
mod confinement {
    use rustix::process::{Resource, Rlimit, getpid, getrlimit, setpriority_process, setrlimit};

    pub(super) fn begin() {
        // A core dump would hold the objects.
        let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
        let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    }

    pub(super) fn limit_memory(bytes: Option<usize>) {
        let maximum = getrlimit(Resource::Data).maximum;
        let current = bytes.map(|bytes| bytes as u64).into_iter().chain(maximum).min();
        let _ = setrlimit(Resource::Data, Rlimit { current, maximum });
    }

    pub(super) fn give_way() {
        let _ = setpriority_process(Some(getpid()), 10);
    }
}

#[cfg(not(unix))]
mod confinement {
    pub(super) fn begin() {}
    pub(super) fn limit_memory(_: Option<usize>) {}
    pub(super) fn give_way() {}
}
