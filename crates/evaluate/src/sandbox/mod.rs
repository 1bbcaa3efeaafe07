//! Runs users' scripts in worker processes, so that none can take more than its time and memory.
//!
//! Neither limit can be enforced within one process: Lua's pattern matcher and finalizers do not call Lua's
//! hooks, and CEL has no budget at all. A process can always be killed, which frees all its memory.
//!
//! # Guarantees
//!
//! - A call that breaks a limit or crashes its worker fails alone.
//! - A slow call holds up another for at most 50 ms, until 32 are running at once. After a second it also
//!   runs at a low priority.
//! - Scripts that have broken a limit before run two at a time.
//! - Workers have no environment variables, and all but one end after a minute without work.

mod pool;
mod wire;
mod worker;

use std::{
    collections::HashSet,
    ffi::OsString,
    hash::{BuildHasher, RandomState},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

pub use self::worker::serve;
use self::{
    pool::Pool,
    wire::{Reply, Request, Task},
};
use crate::script::{Aggregate, Call, Filter, ScriptError};

/// How long a call holds one of the core permits. A slower call gives its permit up, so that another worker can start.
const TIME_SLICE: Duration = Duration::from_millis(50);
const MAX_WORKERS: usize = 32;
const MAX_OFFENDERS_AT_ONCE: usize = 2;
const MAX_OFFENDERS_KNOWN: usize = 4096;

/// The limits on one call of a script.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    /// Wall-clock time. The default is 5 s.
    pub time: Duration,
    /// Bytes of memory, including the script's input. The default is 256 MiB.
    pub memory: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { time: Duration::from_secs(5), memory: 256 << 20 }
    }
}

/// The workers, which are started as they are needed. Clones share them.
#[derive(Clone)]
pub struct Sandbox(Arc<Shared>);

struct Shared {
    pool: Arc<Pool>,
    limits: Limits,
    /// A call holds one of these permits for its first [`TIME_SLICE`].
    cores: Semaphore,
    workers: Semaphore,
    /// The hashes of the tasks whose last run broke a limit.
    offenders: Mutex<HashSet<u64>>,
    offenders_at_once: Semaphore,
    hasher: RandomState,
}

impl Sandbox {
    /// A worker is started as `program argument`, which must call [`serve`].
    pub fn new(program: PathBuf, argument: impl Into<OsString>, limits: Limits) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from).clamp(2, 4);
        Self(Arc::new(Shared {
            pool: Pool::new(program, argument.into()),
            limits,
            cores: Semaphore::new(cores),
            workers: Semaphore::new(MAX_WORKERS),
            offenders: Mutex::default(),
            offenders_at_once: Semaphore::new(MAX_OFFENDERS_AT_ONCE),
            hasher: RandomState::new(),
        }))
    }

    /// Compiles a filter, and returns the compile error, if any, of each CEL rule.
    ///
    /// # Errors
    ///
    /// If its Lua script does not compile.
    pub async fn check(&self, filter: &Filter) -> Result<Vec<Option<ScriptError>>, ScriptError> {
        match self.run(Task::Check(filter.clone()), &[]).await.pop() {
            Some(Reply::Checked(mut errors)) if !errors.is_empty() => {
                let lua_error = errors.remove(0);
                lua_error.map_or(Ok(errors), Err)
            }
            other => Err(calls(other).pop().and_then(|call| call.answer.err()).unwrap_or_else(no_answer)),
        }
    }

    /// Runs a filter on objects, in order. The worker stops after a failure or at the end of its time slice, so there
    /// may be fewer calls than objects, but there is at least one.
    pub async fn filter(&self, filter: &Filter, objects: &[Arc<[u8]>]) -> Vec<Call> {
        calls(self.run(Task::Filter(filter.clone()), objects).await)
    }

    /// Calls a script with all the objects.
    pub async fn aggregate(&self, aggregate: &Aggregate, objects: &[Arc<[u8]>]) -> Call {
        let call = calls(self.run(Task::Aggregate(aggregate.clone()), objects).await).pop();
        call.unwrap_or_else(|| Call::without_output(Err(no_answer())))
    }

    async fn run(&self, task: Task, objects: &[Arc<[u8]>]) -> Vec<Reply> {
        let shared = &self.0;
        let task_hash = shared.hasher.hash_one(serde_json::to_vec(&task).unwrap_or_default());
        let request = Request { limits: shared.limits, task, objects: objects.len() };
        let is_offender = shared.offenders.lock().contains(&task_hash);
        let _offender_permit =
            if is_offender { Some(shared.offenders_at_once.acquire().await) } else { None };
        let _worker_permit = shared.workers.acquire().await;
        let core_permit = shared.cores.acquire().await;

        let mut exchange = std::pin::pin!(shared.pool.exchange(&request, objects));
        let replies = match tokio::time::timeout(TIME_SLICE, &mut exchange).await {
            Ok(replies) => replies,
            Err(_) => {
                drop(core_permit);
                exchange.await
            }
        };
        let mut offenders = shared.offenders.lock();
        match replies.last() {
            Some(Reply::Called(Call { answer: Err(error), .. })) if error.exceeded_limit => {
                if offenders.len() >= MAX_OFFENDERS_KNOWN {
                    offenders.clear();
                }
                offenders.insert(task_hash);
            }
            _ => _ = offenders.remove(&task_hash),
        }
        replies
    }
}

fn calls(replies: impl IntoIterator<Item = Reply>) -> Vec<Call> {
    replies
        .into_iter()
        .filter_map(|reply| if let Reply::Called(call) = reply { Some(call) } else { None })
        .collect()
}

fn no_answer() -> ScriptError {
    ScriptError::new("the script's worker gave no answer")
}
