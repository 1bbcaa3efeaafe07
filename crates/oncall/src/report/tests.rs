use std::time::Duration;

use fairlead_api::text::span;

#[test]
fn a_length_of_time_has_its_two_largest_units() {
    let spans = [0, 59, 60, 3601, 5400, 90_061].map(|seconds| span(Duration::from_secs(seconds)));
    assert_eq!(spans, ["0s", "59s", "1m", "1h", "1h30m", "1d1h"]);
}
