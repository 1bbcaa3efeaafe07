//! Users' Lua and CEL: what they are asked, and what they answer. A [`Sandbox`](crate::sandbox::Sandbox) runs them.

mod cel;
mod engine;
mod lua;
#[cfg(test)]
mod tests;

use std::fmt;

use fairlead_api::sveltos::{CelRule, HealthStatus};
use k8s_openapi::api::core::v1::ObjectReference;
use serde::{Deserialize, Serialize};

pub(crate) use self::engine::{Engine, Progress};

/// The longest script or rule.
const MAX_SCRIPT_BYTES: usize = 256 << 10;

/// Decides about single objects: one is accepted if a CEL rule or else the Lua script accepts it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Filter {
    /// The rules, which may be none.
    pub rules: Vec<CelRule>,
    /// The script, which may be empty.
    pub script: String,
}

impl Filter {
    /// Whether there is neither, so that every object is accepted.
    pub fn is_empty(&self) -> bool {
        self.rules.is_empty() && self.script.is_empty()
    }
}

/// A Lua script that is given all selected objects at once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Aggregate {
    /// What it answers with.
    pub purpose: Purpose,
    /// The script.
    pub script: String,
    /// How many bytes of returned objects to keep. If they need more, none is kept.
    pub body_budget: usize,
}

/// What an [`Aggregate`] script answers with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    /// [`Answer::Matches`]
    Classify,
    /// [`Answer::Objects`]
    Select,
    /// [`Answer::Health`]
    Judge,
}

/// What a script said.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Answer {
    /// Yes or no.
    Matches(bool),
    /// Objects, which it may have edited or invented.
    Objects(Vec<Returned>),
    /// Verdicts.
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

/// What a health script said.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Judgement {
    /// A verdict and a message for each object that it did not leave out.
    pub entries: Vec<(Returned, HealthStatus, String)>,
    /// Its verdict and message on there being no objects at all.
    pub on_absence: Option<(HealthStatus, String)>,
    /// Whether it asked to be called again soon.
    pub wants_another_look: bool,
}

/// One call of a script.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// How it ended.
    pub answer: Result<Answer, ScriptError>,
    /// Whether it looked at the time, so that the same input may give another answer later.
    pub read_clock: bool,
    /// The start of what it printed, raised or gave as a message. This may quote objects, so it is for debugging only.
    pub output: String,
}

impl Call {
    pub(crate) fn without_output(answer: Result<Answer, ScriptError>) -> Self {
        Self { answer, read_clock: false, output: String::new() }
    }
}

/// Why a script gave no answer. The text never holds an object's contents.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScriptError {
    /// Where in the script, counting from 1.
    pub line: Option<u32>,
    /// What went wrong.
    pub message: String,
    /// Whether it ran out of time or memory, so that trying again is costly.
    pub is_breach: bool,
}

impl ScriptError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { line: None, message: message.into(), is_breach: false }
    }

    pub(crate) fn breach(line: Option<u32>, message: String) -> Self {
        Self { line, message, is_breach: true }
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
