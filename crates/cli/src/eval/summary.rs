use fairlead_evaluate::script::{Answer, Returned};

use crate::output::printable;

/// An answer as a headline and a line for each object.
pub fn of(source: &str, answer: &Answer) -> String {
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
    rows.iter().fold(format!("{source}: {headline}\n"), |text, row| text + "  " + &printable(row) + "\n")
}

fn count(objects: usize) -> String {
    format!("{objects} object{}", if objects == 1 { "" } else { "s" })
}

fn name(Returned { reference, .. }: &Returned) -> String {
    let place =
        Vec::from_iter([&reference.namespace, &reference.name].into_iter().flatten().map(String::as_str));
    format!("{} {}", reference.kind.as_deref().unwrap_or_default(), place.join("/")).trim_end().to_owned()
}
