//! Damaged copies of good input, the same in every run. Random bytes would rarely get past a parser's first check.

use fastrand::Rng;
use serde_json::{Value, json};

const COPIES: usize = 1500;
const SPLINTERS: [&str; 28] = [
    "",
    " ",
    "\n",
    "\r\n",
    "\0",
    "\"",
    "'",
    "`",
    "\\",
    "/",
    "..",
    ":",
    ",",
    "=",
    "-",
    "_",
    "*",
    "(",
    ")",
    "[[",
    "{",
    "}",
    "é",
    "🦀",
    "\u{feff}",
    "0",
    "-1",
    "99999999999999999999",
];

/// The samples, and then copies with a few pieces cut, repeated or replaced.
pub fn texts(samples: &[&str]) -> Vec<String> {
    let mut dice = Rng::with_seed(1);
    let mut damage = |sample: &&str| {
        let mut text = (*sample).to_owned();
        for _ in 0..dice.usize(1..=3) {
            let start = text.floor_char_boundary(dice.usize(..=text.len()));
            let end = text.floor_char_boundary(if dice.u8(..8) == 0 {
                text.len()
            } else {
                start + dice.usize(..4)
            });
            let repeated = text[start..end].repeat(2);
            text.replace_range(
                start..end,
                dice.choice(SPLINTERS).filter(|_| dice.u8(..6) > 0).unwrap_or(&repeated),
            );
        }
        text
    };
    samples
        .iter()
        .map(|sample| (*sample).to_owned())
        .chain(samples.iter().cycle().take(COPIES).map(&mut damage))
        .collect()
}

/// The samples, and then copies in which a few values have another type or an extreme size.
pub fn values(samples: &[Value]) -> Vec<Value> {
    let (mut dice, odd) = (
        Rng::with_seed(1),
        json!([null, true, -1, i64::MAX, i64::MIN, 0.5, "", "é", [], [null], {}, { "": {} }]),
    );
    let mut damage = |sample: &Value| {
        let mut copy = sample.clone();
        for _ in 0..dice.usize(1..=2) {
            replace_one(&mut copy, &odd[dice.usize(..12)], &mut dice);
        }
        copy
    };
    samples.iter().cloned().chain(samples.iter().cycle().take(COPIES).map(&mut damage)).collect()
}

fn replace_one(value: &mut Value, with: &Value, dice: &mut Rng) {
    let children = match value {
        Value::Array(items) => Vec::from_iter(items),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    };
    match dice.choice(children).filter(|_| dice.u8(..8) > 0) {
        Some(child) => replace_one(child, with, dice),
        None => *value = with.clone(),
    }
}

/// Runs `check` on each input. It returns whether the input was accepted, and both must happen often.
///
/// # Panics
///
/// If `check` does, after naming the input; or if nearly all inputs or nearly none are accepted.
pub fn check<T: std::fmt::Debug>(inputs: Vec<T>, check: impl Fn(&T) -> bool) {
    let run = |input: &&T| {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(input))).unwrap_or_else(|panic| {
            eprintln!("the input was {input:?}");
            std::panic::resume_unwind(panic)
        })
    };
    let accepted = inputs.iter().filter(run).count();
    assert!((10..inputs.len() - 10).contains(&accepted), "{accepted} of {} were accepted", inputs.len());
}
