//! Spaces out the restarts of all workloads, first come first served. No I/O.

use std::time::{Duration, Instant};

/// A turn that is not taken this soon is lost, or late ones would all come at once.
const GRACE: Duration = Duration::from_secs(1);

pub(super) struct Pace {
    spacing: Duration,
    next_free: Option<Instant>,
}

impl Pace {
    pub(super) fn new(spacing: Duration) -> Self {
        Self { spacing, next_free: None }
    }

    /// How long a workload must wait. It keeps its `turn` from one pass to the next.
    pub(super) fn wait(&mut self, turn: &mut Option<Instant>, now: Instant) -> Duration {
        turn.take_if(|turn| *turn + GRACE < now);
        let turn = turn.get_or_insert_with(|| {
            let free = self.next_free.map_or(now, |free| free.max(now));
            self.next_free = Some(free + self.spacing);
            free
        });
        turn.saturating_duration_since(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn turns_are_spaced_out_and_kept_but_not_saved_up() {
        let (mut pace, start) = (Pace::new(Duration::from_secs(10)), Instant::now());
        let mut turns = [None; 3];
        let mut waits = |seconds| {
            turns.each_mut().map(|turn| pace.wait(turn, start + Duration::from_secs(seconds)).as_secs())
        };
        assert_eq!(waits(0), [0, 10, 20]);
        assert_eq!(waits(1), [0, 9, 19]);
        assert_eq!(waits(100), [0, 10, 20]);
    }
}
