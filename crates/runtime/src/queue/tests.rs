use std::collections::HashSet;

use proptest::prelude::*;

use super::{Priority::*, *};

const SECOND: Duration = Duration::from_secs(1);

fn drain(state: &mut State<u8>, now: Instant) -> Vec<u8> {
    std::iter::from_fn(|| state.take(now).ok().map(|job| job.key)).collect()
}

#[test]
fn fresh_changes_overtake_a_backlog_and_equals_keep_their_order() {
    let mut state = State::new(Retries::default());
    let now = Instant::now();
    for (key, priority) in [(1, Background), (2, Background), (3, Fresh), (4, Fresh), (3, Background)] {
        state.add(key, priority, now);
    }
    assert_eq!(drain(&mut state, now), [3, 4, 1, 2]);
}

#[test]
fn a_duplicate_keeps_the_higher_priority_and_the_earlier_time() {
    let mut state = State::new(Retries::default());
    let now = Instant::now();
    state.add(1, Background, now);
    state.add(2, Background, now + SECOND * 9);
    state.add(2, Fresh, now);
    state.add(2, Background, now + SECOND);
    assert_eq!(drain(&mut state, now), [2, 1]);
    assert_eq!(state.take(now + SECOND * 10), Err(None));
}

#[test]
fn a_resync_does_not_borrow_the_priority_of_a_distant_timer() {
    let mut state = State::new(Retries::default());
    let now = Instant::now();
    state.add(1, Fresh, now + SECOND * 30);
    state.add(1, Background, now);
    state.add(2, Fresh, now);
    assert_eq!(drain(&mut state, now), [2, 1]);
}

#[test]
fn a_timer_keeps_its_turn_through_a_resync() {
    let mut state = State::new(Retries::default());
    let now = Instant::now();
    state.add(2, Fresh, now + SECOND);
    state.add(1, Background, now);
    state.add(2, Background, now);
    assert_eq!(drain(&mut state, now + SECOND), [2, 1]);
}

#[test]
fn endless_fresh_work_does_not_starve_the_backlog() {
    let mut state = State::new(Retries::default());
    let now = Instant::now();
    state.add(1, Fresh, now);
    state.add(2, Background, now);
    let mut run = || {
        let key = state.take(now).unwrap().key;
        state.finish(key, Requeue::After(Duration::ZERO), now);
        key
    };
    assert_eq!((0..100).position(|_| run() == 2), Some(9));
}

#[test]
fn retries_double_up_to_a_cap_and_success_starts_them_over() {
    let mut state = State::new(Retries::default());
    let mut now = Instant::now();
    state.add(1, Fresh, now);
    let mut run = |requeue| {
        state.take(now).unwrap();
        state.finish(1, requeue, now);
        let due = state.take(now).unwrap_err().unwrap();
        due - std::mem::replace(&mut now, due)
    };
    for failures in 0..40 {
        let full = Duration::from_millis(5 << failures).min(SECOND * 1000);
        let delay = run(Requeue::Retry(Duration::ZERO));
        assert!(full * 3 / 4 <= delay && delay <= full, "{delay:?} after {failures} failures");
    }
    assert_eq!(run(Requeue::After(SECOND)), SECOND);
    assert!(run(Requeue::Retry(Duration::ZERO)) <= Duration::from_millis(5));
    assert_eq!(run(Requeue::Retry(SECOND * 7)), SECOND * 7, "the server's delay is honoured");
}

#[test]
fn rate_limited_retries_come_ten_a_second_after_a_burst() {
    let mut state = State::new(Retries { is_rate_limited: true, ..Retries::default() });
    let now = Instant::now();
    (0..150).for_each(|key| _ = state.add(key, Fresh, now));
    drain(&mut state, now).into_iter().for_each(|key| state.finish(key, Requeue::Retry(Duration::ZERO), now));
    let ready = [50, 1000, 5000].map(|millis| drain(&mut state, now + Duration::from_millis(millis)).len());
    assert_eq!(ready, [100, 10, 40]);
}

#[test]
fn a_recovery_cuts_backoff_short_but_not_a_pause_that_the_server_asked_for() {
    let retries = Retries { backoff: Backoff::fixed(SECOND * 100), is_rate_limited: false };
    let mut state = State::new(retries);
    let now = Instant::now();
    for (key, requeue) in
        [(1, Requeue::Retry(Duration::ZERO)), (2, Requeue::Retry(SECOND)), (3, Requeue::After(SECOND * 9))]
    {
        state.add(key, Fresh, now);
        state.take(now).unwrap();
        state.finish(key, requeue, now);
    }
    state.retry_now(now);
    assert_eq!([drain(&mut state, now), drain(&mut state, now + SECOND)], [[1], [2]]);
}

#[tokio::test(start_paused = true)]
async fn a_delayed_key_is_handed_out_when_it_is_due() {
    let queue = Queue::new(Retries::default());
    queue.add(1, Fresh);
    queue.finish(queue.take().await.key, Requeue::After(SECOND * 60));
    let start = Instant::now();
    assert_eq!((queue.take().await.key, start.elapsed()), (1, SECOND * 60));
}

proptest! {
    #![proptest_config(fairlead_strategies::seeded())]

    #[test]
    fn no_key_is_lost_or_runs_twice_at_once(steps in prop::collection::vec((0..6u8, 0..4u8), 0..80)) {
        let mut state = State::new(Retries::default());
        let mut now = Instant::now();
        let mut pending = HashSet::new();
        let mut running = HashSet::new();
        for (step, key) in steps {
            now += Duration::from_millis(3);
            match step {
                0 | 1 => {
                    state.add(key, if step == 0 { Fresh } else { Background }, now);
                    pending.insert(key);
                }
                2 | 3 => {
                    if let Ok(job) = state.take(now) {
                        prop_assert!(pending.remove(&job.key), "ran without being added");
                        prop_assert!(running.insert(job.key), "ran twice at once");
                    }
                }
                4 if running.remove(&key) => state.finish(key, Requeue::Never, now),
                5 if running.remove(&key) => {
                    state.finish(key, Requeue::Retry(Duration::ZERO), now);
                    pending.insert(key);
                }
                _ => {}
            }
        }
        running.into_iter().for_each(|key| state.finish(key, Requeue::Never, now));
        let left = drain(&mut state, now + SECOND * 1000);
        prop_assert_eq!(left.len(), pending.len());
        prop_assert_eq!(HashSet::from_iter(left), pending);
    }
}
