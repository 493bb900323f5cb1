//! Which connection resumes, and when each starts.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::plan::{Arrivals, Plan};

/// Counters that keep the totals exact across threads.
#[derive(Default)]
pub struct Shared {
    connections: AtomicU64,
    clients: AtomicU64,
}

impl Shared {
    /// The number of the next connection, until `limit` have been given out.
    pub fn claim(&self, limit: u64) -> Option<u64> {
        Some(self.connections.fetch_add(1, Ordering::Relaxed)).filter(|&n| n < limit)
    }

    pub fn next_client(&self) -> u64 {
        self.clients.fetch_add(1, Ordering::Relaxed)
    }
}

/// Spreads resumptions evenly, so that exactly ⌊n × share⌋ of the first n connections resume, whenever a run ends.
pub fn resumes(connection: u64, reuse_ppm: u64) -> bool {
    let due = |n: u64| u128::from(n) * u128::from(reuse_ppm) / 1_000_000;
    due(connection + 1) > due(connection)
}

/// One thread's start times in an open loop. They never depend on how the server is doing.
pub struct Timetable {
    next_s: f64,
    mean_gap_s: f64,
    random: Option<u64>,
}

impl Timetable {
    pub fn of(plan: &Plan, thread: usize) -> Option<Timetable> {
        Some(Timetable::new(plan.rate?, plan.arrivals, plan.seed, thread, plan.threads))
    }

    fn new(rate: f64, arrivals: Arrivals, seed: u64, thread: usize, threads: usize) -> Timetable {
        let random = (arrivals == Arrivals::Poisson).then_some(seed ^ ((thread as u64) << 48));
        Timetable { next_s: thread as f64 / rate, mean_gap_s: threads as f64 / rate, random }
    }

    /// Since the start of the run.
    pub fn next(&self) -> Duration {
        Duration::from_secs_f64(self.next_s)
    }

    pub fn advance(&mut self) {
        self.next_s += self.mean_gap_s * self.random.as_mut().map_or(1.0, |state| -(1.0 - uniform(state)).ln());
    }

    /// How many more were due before `end`, counting no further than `most`.
    pub fn due_before(mut self, end: Duration, most: u64) -> u64 {
        let mut count = 0;
        while count < most && self.next() < end {
            self.advance();
            count += 1;
        }
        count
    }
}

/// SplitMix64, scaled to [0, 1).
fn uniform(state: &mut u64) -> f64 {
    *state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let mut z = *state;
    z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    ((z ^ (z >> 31)) >> 11) as f64 / (1u64 << 53) as f64
}
