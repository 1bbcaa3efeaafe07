//! The inputs and results of users' Lua scripts and CEL rules. A [`Sandbox`](crate::sandbox::Sandbox) runs them.

mod cel;
mod engine;
mod lua;
#[cfg(test)]
mod tests;

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use fairlead_api::sveltos::{CelRule, HealthStatus};
use k8s_openapi::api::core::v1::ObjectReference;
use serde::{Deserialize, Serialize};

pub(crate) use self::engine::Engine;

/// The longest script or rule.
const MAX_SCRIPT_BYTES: usize = 256 << 10;

/// Accepts or rejects one object at a time. The Lua script is run only if no CEL rule accepts the object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Filter {
    /// The CEL rules. There may be none.
    pub rules: Vec<CelRule>,
    /// The script, which may be empty.
    pub script: String,
}

impl Filter {
    /// Whether the filter has no rule and no script, and so accepts every object.
    pub fn is_empty(&self) -> bool {
        self.rules.is_empty() && self.script.is_empty()
    }
}

/// A Lua script that is given all selected objects at once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Aggregate {
    /// Which kind of answer the script must return.
    pub purpose: Purpose,
    /// The script.
    pub script: String,
    /// How many bytes of returned objects to keep. If they need more, none is kept.
    pub body_budget: usize,
}

/// The kind of answer that an [`Aggregate`] script must return.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    /// [`Answer::Matches`]
    Classify,
    /// [`Answer::Objects`]
    Select,
    /// [`Answer::Health`]
    Judge,
}

/// What a script returned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Answer {
    /// Yes or no.
    Matches(bool),
    /// Objects, which the script may have edited or invented.
    Objects(Vec<Returned>),
    /// The health of objects.
    Health(Judgement),
}

/// An object that a script returned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Returned {
    /// Its API version, kind, namespace and name.
    pub reference: ObjectReference,
    /// Its JSON, within the [budget](Aggregate::body_budget).
    pub json: Option<String>,
}

/// What a health script returned.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Judgement {
    /// A verdict and a message for each object that the script did not ignore.
    pub entries: Vec<(Returned, HealthStatus, String)>,
    /// The script's top-level status and message, which count only if no object was selected.
    pub on_absence: Option<(HealthStatus, String)>,
    /// Whether the script returned `reEvaluate`, to be called again soon.
    pub reevaluate: bool,
}

/// One call of a script.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// The script's answer, or why it gave none.
    pub answer: Result<Answer, ScriptError>,
    /// Whether the script read the clock, so that the same input may give another answer later.
    pub read_clock: bool,
    /// The start of what the script printed, raised or gave as a message. It may quote objects, so it is only for
    /// debugging.
    pub output: String,
}

impl Call {
    pub(crate) fn without_output(answer: Result<Answer, ScriptError>) -> Self {
        Self { answer, read_clock: false, output: String::new() }
    }
}

/// The line at which the running script was last seen.
#[derive(Clone, Default)]
pub(crate) struct Progress(Arc<AtomicU32>);

impl Progress {
    fn set(&self, line: Option<u32>) {
        self.0.store(line.unwrap_or(0), Ordering::Relaxed);
    }

    pub(crate) fn line(&self) -> Option<u32> {
        Some(self.0.load(Ordering::Relaxed)).filter(|line| *line > 0)
    }
}

/// Why a script gave no answer. The text never holds an object's contents.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScriptError {
    /// Where in the script, counting from 1.
    pub line: Option<u32>,
    /// What went wrong.
    pub message: String,
    /// Whether the call broke a limit or crashed its worker, so that trying again is costly.
    pub exceeded_limit: bool,
}

impl ScriptError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { line: None, message: message.into(), exceeded_limit: false }
    }

    pub(crate) fn breach(line: Option<u32>, message: String) -> Self {
        Self { line, message, exceeded_limit: true }
    }

    pub(crate) fn timed_out(line: Option<u32>, limit: Duration) -> Self {
        Self::breach(line, format!("the script was still running after its {limit:?}"))
    }

    pub(crate) fn out_of_memory(limit: usize) -> Self {
        Self::breach(None, format!("the script needs more than its {} MiB of memory", limit >> 20))
    }
}

impl fmt::Display for ScriptError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for ScriptError {}
