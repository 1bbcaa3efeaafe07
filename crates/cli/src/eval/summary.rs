//! The summary that `fairlead eval` prints. No I/O.

use fairlead_evaluate::script::{Answer, Returned};

use crate::output::printable;

/// Renders an answer as a headline and a line for each object. `objects_read` is the number of objects in the given
/// files, or `None` for a live cluster.
pub fn render(source: &str, answer: &Answer, objects_read: Option<usize>) -> String {
    let (headline, rows): (_, Vec<_>) = match answer {
        Answer::Matches(true) => ("the cluster matches".to_owned(), Vec::new()),
        Answer::Matches(false) => ("the cluster does not match".to_owned(), Vec::new()),
        Answer::Objects(objects) => {
            (format!("{} selected", count(objects.len())), objects.iter().map(name).collect())
        }
        Answer::Health(judgement) => {
            let row = |(object, status, message): &(_, _, String)| {
                let separator = if message.is_empty() { "" } else { ": " };
                format!("{:<12} {}{separator}{message}", format!("{status:?}"), name(object))
            };
            (
                format!("{} judged", count(judgement.entries.len())),
                judgement.entries.iter().map(row).collect(),
            )
        }
    };
    // The total tells an empty or wrong file from selectors that match nothing.
    let is_empty_selection = rows.is_empty() && !matches!(answer, Answer::Matches(_));
    let total = match objects_read {
        Some(read) if is_empty_selection => format!(", of {} read", count(read)),
        _ => String::new(),
    };
    rows.iter()
        .fold(format!("{source}: {headline}{total}\n"), |text, row| text + "  " + &printable(row) + "\n")
}

fn count(objects: usize) -> String {
    format!("{objects} object{}", if objects == 1 { "" } else { "s" })
}

fn name(Returned { reference, .. }: &Returned) -> String {
    let place =
        Vec::from_iter([&reference.namespace, &reference.name].into_iter().flatten().map(String::as_str));
    format!("{} {}", reference.kind.as_deref().unwrap_or_default(), place.join("/")).trim_end().to_owned()
}
