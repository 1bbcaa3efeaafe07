//! Runs a property under libFuzzer, in the directory that `.ci/fuzz` has made for it.

use std::{env, fs, panic::AssertUnwindSafe, path::PathBuf};

use proptest::{
    strategy::{Strategy, ValueTree},
    test_runner::TestRunner,
};

const SEEDS: usize = 100;

#[expect(clippy::expect_used, reason = "only tests call this")]
pub(super) fn run(inputs: impl Strategy<Value = String>, property: impl Fn(&String) -> bool) {
    let corpus = PathBuf::from(env::var_os("FAIRLEAD_FUZZ_CORPUS").expect("run this through .ci/fuzz"));
    let mut runner = TestRunner::new(crate::seeded());
    for index in 0..SEEDS {
        let seed = inputs.new_tree(&mut runner).expect("the strategy gives an input").current();
        fs::write(corpus.join(format!("seed-{index}")), seed).expect("the corpus is writable");
    }
    let property = AssertUnwindSafe(property);
    bolero::check!().for_each(|bytes: &[u8]| {
        // Naming the wrapper keeps the closure from capturing only its field.
        let property = &property;
        property(&String::from_utf8_lossy(bytes).into_owned());
    });
}
