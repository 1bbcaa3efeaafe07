//! What a field has held, and when.

use fairlead_api::fleet::{FieldRecord, FieldValue};
use jiff::Timestamp;

use super::stored_time;

/// The history keeps this many of the latest values, and as many of the latest verified ones.
const KEPT_VALUES: usize = 12;

/// Notes what the field holds now. `manager` set it, unless Fairlead did.
pub(crate) fn note_value(
    field: &mut FieldRecord,
    value: &str,
    manager: Option<&str>,
    run: u32,
    now: Timestamp,
) {
    if field.value() == Some(value) {
        return;
    }
    field.history.push(FieldValue {
        value: value.to_owned(),
        since: Some(stored_time(now)),
        manager: manager.map(str::to_owned),
        run: (manager.is_none() && !field.history.is_empty()).then_some(run),
        ..FieldValue::default()
    });
    trim(&mut field.history);
}

/// Notes that the field is no longer known to hold its last value.
pub(crate) fn note_gone(field: &mut FieldRecord, now: Timestamp) {
    if let Some(last) = field.history.last_mut() {
        last.until.get_or_insert(stored_time(now));
    }
}

pub(super) fn trim(history: &mut Vec<FieldValue>) {
    let mut verified = 0;
    let mut kept: Vec<FieldValue> = Vec::new();
    // When the value after the present one began, if that value was dropped.
    let mut gap = None;
    for (age, mut held) in history.drain(..).rev().enumerate() {
        verified += usize::from(held.verified_at.is_some());
        if age < KEPT_VALUES || (held.verified_at.is_some() && verified <= KEPT_VALUES) {
            held.until = held.until.or(gap.take());
            kept.push(held);
        } else {
            gap = held.since;
        }
    }
    history.extend(kept.into_iter().rev());
}

/// What the field held at that time. `None` if the history does not say.
pub fn value_at(field: &FieldRecord, time: Timestamp) -> Option<&FieldValue> {
    let held = field.history.iter().rfind(|held| held.since.as_ref().is_some_and(|since| since.0 <= time))?;
    held.until.as_ref().is_none_or(|until| time < until.0).then_some(held)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn churn_pushes_out_no_verified_release_and_a_dropped_value_is_not_guessed() {
        let mut field = FieldRecord::default();
        for release in 1..=15 {
            note_value(&mut field, &format!("v{release}"), None, 1, at(release * 10));
            field.history.last_mut().unwrap().verified_at = Some(stored_time(at(release * 10 + 1)));
        }
        for edit in 0..100 {
            note_value(&mut field, &format!("edit{edit}"), Some("kubectl"), 1, at(1000 + edit));
        }
        let value = |second| value_at(&field, at(second)).map(|held| &*held.value);
        assert_eq!(field.history.len(), 2 * KEPT_VALUES);
        assert_eq!([value(39), value(40), value(999)], [None, Some("v4"), Some("v15")]);
        assert_eq!([value(1000), value(1087), value(1088)], [None, None, Some("edit88")]);
    }
}
