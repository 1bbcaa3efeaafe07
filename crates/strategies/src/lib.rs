//! The proptest configuration and strategies that the workspace's tests share.
//!
//! Arbitrary input rarely gets past a parser's first check, so [`edited_text`] and [`edited_json`] mostly make small
//! changes to samples. A strategy for one parser's grammar belongs in that parser's tests.

#[cfg(fuzzing_libfuzzer)]
mod fuzz;

use std::cell::Cell;

use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngSeed, TestRunner},
};
use serde_json::{Value, json};

const PARSER_CASES: u32 = 512;
/// How many of those cases a parser must accept, and how many it must refuse.
const MIN_CASES_PER_OUTCOME: u32 = 5;

const DELIMITERS: &[&str] = &[
    " ", "\n", "\r\n", "\"", "'", "`", "\\", "/", "..", ":", ",", "=", "-", "_", "*", "(", ")", "[[", "{",
    "}",
];
const EDGE_CASES: &[&str] = &["", "\0", "é", "🦀", "\u{feff}", "0", "-1", "99999999999999999999"];

/// A configuration that generates the same cases in every run, and writes no files.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Runs a property that returns whether the parser accepted the input.
///
/// Unlike `proptest!`, this fails if the inputs do not reach both the accepting and the refusing path.
///
/// # Panics
///
/// If the property panics, with the smallest input that was found, or if either outcome is rare.
#[track_caller]
pub fn check_parser<S: Strategy>(inputs: S, property: impl Fn(&S::Value) -> bool) {
    let accepted = Cell::new(0_u32);
    let mut runner = TestRunner::new(Config { cases: PARSER_CASES, ..seeded() });
    let result = runner.run(&inputs, |input| {
        accepted.set(accepted.get() + u32::from(property(&input)));
        Ok(())
    });
    let failure = result.err().map(|error| error.to_string()).unwrap_or_default();
    assert!(failure.is_empty(), "{failure}");

    let accepted = accepted.get();
    let refused = PARSER_CASES - accepted;
    assert!(
        accepted.min(refused) >= MIN_CASES_PER_OUTCOME,
        "{accepted} inputs were accepted and {refused} refused; add a sample for the rare outcome"
    );
}

/// In an ordinary test, this is [`check_parser`]. Under `.ci/fuzz`, libFuzzer starts from `inputs` and searches for
/// text that reaches new code, so the property must hold for any text at all.
#[track_caller]
pub fn fuzz_parser(inputs: impl Strategy<Value = String>, property: impl Fn(&String) -> bool) {
    #[cfg(fuzzing_libfuzzer)]
    fuzz::run(inputs, property);
    #[cfg(not(fuzzing_libfuzzer))]
    check_parser(inputs, property);
}

/// Short text of any characters.
pub fn any_text() -> BoxedStrategy<String> {
    vec(any::<char>(), 0..24).prop_map(|characters| characters.into_iter().collect::<String>()).boxed()
}

/// Small JSON values of any shape.
pub fn any_json() -> BoxedStrategy<Value> {
    let leaf = prop_oneof![
        edge_value(),
        any::<i64>().prop_map(|number| json!(number)),
        any_text().prop_map(Value::String),
    ];
    leaf.prop_recursive(3, 16, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::Array),
            btree_map(any_text(), inner, 0..4).prop_map(|fields| json!(fields)),
        ]
    })
    .boxed()
}

/// A sample with up to three edits. One case in ten is an unchanged sample, and one in ten is arbitrary text.
pub fn edited_text(samples: &[&str]) -> BoxedStrategy<String> {
    let samples: Vec<String> = samples.iter().map(|sample| (*sample).to_owned()).collect();
    let edited = (select(samples.clone()), vec(edit(), 1..=3))
        .prop_map(|(text, edits)| edits.into_iter().fold(text, apply));
    prop_oneof![1 => select(samples), 8 => edited, 1 => any_text()].boxed()
}

/// A sample in which one or two values have another type or an extreme size. One case in ten is an unchanged sample,
/// and one in ten is arbitrary JSON.
pub fn edited_json(samples: &[Value]) -> BoxedStrategy<Value> {
    let replacements = vec((any::<Index>(), edge_value()), 1..=2);
    let edited = (select(samples.to_vec()), replacements)
        .prop_map(|(sample, replacements)| replacements.into_iter().fold(sample, replace));
    prop_oneof![1 => select(samples.to_vec()), 8 => edited, 1 => any_json()].boxed()
}

/// Replaces up to `length` bytes of a text.
#[derive(Debug)]
struct Edit {
    start: Index,
    length: usize,
    /// `None` repeats the bytes instead.
    replacement: Option<&'static str>,
}

fn edit() -> impl Strategy<Value = Edit> {
    let length = prop_oneof![7 => 0..4_usize, 1 => Just(usize::MAX)];
    let fragments: Vec<&'static str> = [DELIMITERS, EDGE_CASES].concat();
    let replacement = prop::option::weighted(0.85, select(fragments));
    (any::<Index>(), length, replacement).prop_map(|(start, length, replacement)| Edit {
        start,
        length,
        replacement,
    })
}

fn apply(mut text: String, edit: Edit) -> String {
    let start = text.floor_char_boundary(edit.start.index(text.len() + 1));
    let end = text.floor_char_boundary(start.saturating_add(edit.length));
    let repeated = text[start..end].repeat(2);
    text.replace_range(start..end, edit.replacement.unwrap_or(&repeated));
    text
}

fn edge_value() -> impl Strategy<Value = Value> {
    select(vec![
        Value::Null,
        json!(true),
        json!(-1),
        json!(i64::MAX),
        json!(i64::MIN),
        json!(0.5),
        json!(""),
        json!("é"),
        json!([]),
        json!([null]),
        json!({}),
        json!({ "": {} }),
    ])
}

fn replace(mut root: Value, (position, replacement): (Index, Value)) -> Value {
    let candidates = pointers(&root);
    if let Some(value) = root.pointer_mut(&candidates[position.index(candidates.len())]) {
        *value = replacement;
    }
    root
}

/// The JSON pointers to `value` and to every value inside it.
fn pointers(value: &Value) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
        }
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (key.replace('~', "~0").replace('/', "~1"), field)).collect()
        }
        _ => Vec::new(),
    };
    let mut all = vec![String::new()];
    for (key, child) in children {
        all.extend(pointers(child).iter().map(|rest| format!("/{key}{rest}")));
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "add a sample for the rare outcome")]
    fn a_parser_that_refuses_nothing_fails_the_check() {
        check_parser(edited_text(&["a=b"]), |_| true);
    }

    #[test]
    #[should_panic(expected = "the port is a string")]
    fn a_property_that_an_edit_breaks_fails_the_check() {
        check_parser(edited_json(&[json!({ "a/b": [80] })]), |value| {
            assert!(!value["a/b"][0].is_string(), "the port is a string");
            value.is_object()
        });
    }
}
