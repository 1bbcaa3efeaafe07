//! Finds the closed schedules for a FleetRollout, which reads schedules directly instead of through gates.

use fairlead_evaluate::labels::Labels;
use fairlead_runtime::{Context, Error};
use jiff::Timestamp;

use crate::{
    labelled::{Labelled, NAMESPACES, namespace_labels},
    model::SCHEDULES,
};

/// The closed schedules that select an object with this namespace and these labels.
/// Each is its `KIND/NAME` and a message. The object is requeued when the result may change.
///
/// # Errors
///
/// If the schedules cannot be read.
pub async fn freezes(
    namespace: &str,
    labels: &Labels,
    context: &Context,
) -> Result<Vec<(String, String)>, Error> {
    let now = Timestamp::now();
    let mut closed = Vec::new();
    let object = Labelled { namespace: namespace.to_owned(), name: String::new(), labels: labels.clone() };
    for (view, scope) in SCHEDULES.iter().zip([Some(namespace), None]) {
        let schedules = match context.follow_all(view).await {
            Err(Error::NotServed(_)) => continue,
            reader => reader?.list(scope).items,
        };
        for schedule in schedules.into_iter().flatten().filter(|schedule| schedule.may_select(&object)) {
            if schedule.needs_namespace_labels() {
                context.wake_on(&NAMESPACES, None, namespace);
                if !schedule.admits_namespace(&namespace_labels(context, namespace).await?) {
                    continue;
                }
            }
            if let Some(boundary) = schedule.next_boundary(now) {
                context.wake_after(now.duration_until(boundary).unsigned_abs());
            }
            closed.extend(schedule.freeze(now));
        }
    }
    Ok(closed)
}
