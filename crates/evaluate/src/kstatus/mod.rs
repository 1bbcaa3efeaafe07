//! Whether an object has reached the state it was asked for, by the kstatus conventions that Flux follows.

mod builtin;
#[cfg(test)]
mod tests;

use jiff::Timestamp;
use serde_json::Value;

/// An object's state, in kstatus's terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// The object matches its spec.
    Current,
    /// The object does not match its spec yet.
    InProgress,
    /// The object will not match its spec unless someone intervenes.
    Failed,
    /// The object is being deleted.
    Terminating,
}

/// A verdict on one copy of an object. It reads no clock, so it can be kept until the object changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    state: State,
    message: String,
    fails_at: Option<Timestamp>,
    failing_since: Option<Timestamp>,
}

impl Verdict {
    fn new(state: State, message: impl Into<String>) -> Self {
        Self { state, message: message.into(), fails_at: None, failing_since: None }
    }

    /// The state at `now`.
    pub fn state(&self, now: Timestamp) -> State {
        if self.fails_at.is_some_and(|time| time <= now) { State::Failed } else { self.state }
    }

    /// The reason in words.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// When the state becomes [`State::Failed`] even if the object does not change.
    pub fn fails_at(&self) -> Option<Timestamp> {
        self.fails_at
    }

    /// When the failure began, as far as the object's conditions tell.
    pub fn failing_since(&self) -> Option<Timestamp> {
        self.failing_since
    }
}

/// An object whose status cannot be interpreted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidStatus(String);

/// Judges an object, which must have its `apiVersion` and `kind`.
///
/// # Errors
///
/// If its status has a shape or a value that the conventions do not allow.
pub fn judge(object: &Value) -> Result<Verdict, InvalidStatus> {
    let object = Object(object);
    let mut verdict = match by_generic_rules(&object)? {
        Some(verdict) => verdict,
        None => builtin::judge(&object)?.unwrap_or_else(|| by_ready_condition(&object)),
    };
    if verdict.state == State::Failed || verdict.fails_at.is_some() {
        let stalled = object.condition("Stalled").filter(Condition::is_true).and_then(|c| c.since());
        verdict.failing_since = stalled.or_else(|| object.conditions().filter_map(|c| c.since()).max());
    }
    Ok(verdict)
}

/// The rules for every kind: deletion, `observedGeneration`, `Reconciling` and `Stalled`. `None` if none applies.
fn by_generic_rules(object: &Object<'_>) -> Result<Option<Verdict>, InvalidStatus> {
    if !object.text("/metadata/deletionTimestamp").is_empty() {
        return Ok(Some(Verdict::new(State::Terminating, "Resource scheduled for deletion")));
    }
    let misshapen =
        |path, fits: fn(&Value) -> bool| object.0.pointer(path).is_some_and(|v| !v.is_null() && !fits(v));
    if misshapen("/status/observedGeneration", |value| as_generation(value).is_some()) {
        return Err(InvalidStatus("status.observedGeneration is not an integer".into()));
    }
    if let (Some(generation), Some(observed)) =
        (object.number("/metadata/generation"), object.observed_generation())
        && generation != observed
    {
        let kind = object.text("/kind");
        let message =
            format!("{kind} generation is {generation}, but latest observed generation is {observed}");
        return Ok(Some(Verdict::new(State::InProgress, message)));
    }
    if misshapen("/status/conditions", Value::is_array) {
        return Err(InvalidStatus("status.conditions is not a list".into()));
    }
    Ok(object.conditions().filter(Condition::is_true).find_map(|condition| match condition.field("type") {
        "Reconciling" => Some(Verdict::new(State::InProgress, condition.field("message"))),
        "Stalled" => Some(Verdict::new(State::Failed, condition.field("message"))),
        _ => None,
    }))
}

/// Some controllers, such as Argo Rollouts, write the generation as a string of digits.
fn as_generation(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

fn by_ready_condition(object: &Object<'_>) -> Verdict {
    match object.condition("Ready") {
        None => Verdict::new(State::Current, "Resource is current"),
        Some(ready) if ready.is_true() => Verdict::new(State::Current, "Resource is Ready"),
        Some(ready) => Verdict::new(State::InProgress, ready.field("message")),
    }
}

struct Object<'a>(&'a Value);

impl<'a> Object<'a> {
    fn text(&self, path: &str) -> &'a str {
        self.0.pointer(path).and_then(Value::as_str).unwrap_or_default()
    }

    fn number(&self, path: &str) -> Option<i64> {
        self.0.pointer(path)?.as_i64()
    }

    fn observed_generation(&self) -> Option<i64> {
        as_generation(self.0.pointer("/status/observedGeneration")?)
    }

    fn list(&self, path: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
        self.0.pointer(path).and_then(Value::as_array).into_iter().flatten()
    }

    fn conditions(&self) -> impl Iterator<Item = Condition<'a>> + use<'a> {
        self.list("/status/conditions").map(Condition)
    }

    fn condition(&self, type_: &str) -> Option<Condition<'a>> {
        self.conditions().find(|condition| condition.field("type") == type_)
    }

    fn is_condition_true(&self, type_: &str) -> bool {
        self.condition(type_).is_some_and(|condition| condition.is_true())
    }
}

struct Condition<'a>(&'a Value);

impl<'a> Condition<'a> {
    fn field(&self, name: &str) -> &'a str {
        self.0[name].as_str().unwrap_or_default()
    }

    fn is_true(&self) -> bool {
        self.field("status") == "True"
    }

    fn since(&self) -> Option<Timestamp> {
        self.field("lastTransitionTime").parse().ok()
    }
}
