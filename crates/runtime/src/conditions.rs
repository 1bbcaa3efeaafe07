//! Status conditions that follow the API conventions, and change only when their content does.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::text::truncate;

/// The API server refuses a longer message.
const MAX_MESSAGE_BYTES: usize = 32_768;

/// Writes conditions for one generation of an object at one moment.
///
/// ```
/// # use fairlead_runtime::conditions::{self, Stamp};
/// let mut list = Vec::new();
/// let stamp = Stamp::new(Some(3), jiff::Timestamp::now());
/// stamp.set(&mut list, "Ready", true, "Reconciled", "");
/// assert_eq!(conditions::find(&list, "Ready").map(|ready| ready.status.as_str()), Some("True"));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    generation: Option<i64>,
    now: Timestamp,
}

impl Stamp {
    /// `generation` is the object's `metadata.generation`.
    pub fn new(generation: Option<i64>, now: Timestamp) -> Self {
        Self { generation, now: whole_seconds(now) }
    }

    /// A stamp with the object's generation and the current time.
    pub fn of(object: &impl kube::Resource) -> Self {
        Self::new(object.meta().generation, Timestamp::now())
    }

    /// Adds or updates a condition; a `status` of `None` means `Unknown`.
    ///
    /// The transition time moves only with the status, and a message that is too long is cut.
    pub fn set(
        &self,
        conditions: &mut Vec<Condition>,
        type_: &str,
        status: impl Into<Option<bool>>,
        reason: &str,
        message: &str,
    ) {
        let mut next = Condition {
            type_: type_.to_owned(),
            status: status.into().map_or("Unknown", |holds| if holds { "True" } else { "False" }).to_owned(),
            reason: reason.to_owned(),
            message: truncate(message, MAX_MESSAGE_BYTES).into_owned(),
            observed_generation: self.generation,
            last_transition_time: Time(self.now),
        };
        match conditions.iter_mut().find(|condition| condition.type_ == type_) {
            Some(stored) => {
                if stored.status == next.status {
                    next.last_transition_time = stored.last_transition_time.clone();
                }
                *stored = next;
            }
            None => conditions.push(next),
        }
    }
}

/// The condition of that type, if there is one.
pub fn find<'a>(conditions: &'a [Condition], type_: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == type_)
}

/// `time` as the API server will store it. Comparing a stored time with anything finer finds false changes.
pub fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Stamp {
        Stamp::new(Some(second), Timestamp::new(second, 500).unwrap())
    }

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let mut list = Vec::new();
        at(1).set(&mut list, "Ready", false, "Waiting", "a");
        at(2).set(&mut list, "Ready", false, "Failed", "b");
        assert_eq!(list[0].last_transition_time.0, Timestamp::from_second(1).unwrap());
        assert_eq!((list[0].reason.as_str(), list[0].observed_generation), ("Failed", Some(2)));

        at(3).set(&mut list, "Ready", None, "Lost", "");
        assert_eq!((list.len(), list[0].status.as_str()), (1, "Unknown"));
        assert_eq!(list[0].last_transition_time.0.as_second(), 3);
    }

    #[test]
    fn an_overlong_message_is_cut_on_a_character_boundary() {
        let mut list = Vec::new();
        at(1).set(&mut list, "Ready", false, "Failed", &"é".repeat(40_000));
        assert_eq!(list[0].message.len(), MAX_MESSAGE_BYTES - 1);
        assert!(list[0].message.ends_with("é..."));
    }
}
