//! One direction of a link, as arithmetic: a tail-drop queue, a serialiser, then the path's delay and loss.
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Default)]
pub struct Shape {
    pub delay: Duration,
    /// Each packet's delay varies uniformly by up to this much either way.
    pub jitter: Duration,
    pub bits_per_second: Option<f64>,
    pub loss: f64,
    pub queue_bytes: f64,
}

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Arrives(Instant),
    Lost,
    Overflowed,
}

pub struct Shaper {
    shape: Shape,
    busy_until: Instant,
    last_arrival: Instant,
    random: u64,
}

impl Shaper {
    pub fn new(shape: Shape, seed: u64, start: Instant) -> Self {
        Self { shape, busy_until: start, last_arrival: start, random: seed }
    }

    /// SplitMix64, scaled to [0, 1).
    fn uniform(&mut self) -> f64 {
        self.random = self.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut bits = self.random;
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((bits ^ (bits >> 31)) >> 11) as f64 / (1u64 << 53) as f64
    }

    /// What becomes of an IP packet of `bytes` that was sent at `sent`.
    pub fn admit(&mut self, sent: Instant, bytes: usize) -> Outcome {
        let Shape { delay, jitter, bits_per_second, loss, queue_bytes } = self.shape;
        let mut departs = sent;
        if let Some(rate) = bits_per_second {
            let queued = self.busy_until.saturating_duration_since(sent).as_secs_f64() * rate / 8.0;
            if queued + bytes as f64 > queue_bytes {
                return Outcome::Overflowed;
            }
            departs = self.busy_until.max(sent) + Duration::from_secs_f64(bytes as f64 * 8.0 / rate);
            self.busy_until = departs;
        }
        if self.uniform() < loss {
            return Outcome::Lost;
        }
        let flight = (delay + jitter.mul_f64(2.0 * self.uniform())).saturating_sub(jitter);
        // TCP takes reordering for loss, and radio links deliver in order.
        self.last_arrival = self.last_arrival.max(departs + flight);
        Outcome::Arrives(self.last_arrival)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    /// Each packet's time on the link.
    fn send(shape: Shape, count: u32, gap: Duration) -> Vec<Option<Duration>> {
        let start = Instant::now();
        let mut shaper = Shaper::new(shape, 7, start);
        let time = |sent| match shaper.admit(sent, 1000) {
            Outcome::Arrives(at) => Some(at - sent),
            _ => None,
        };
        (0..count).map(|index| start + gap * index).map(time).collect()
    }

    #[test]
    fn a_burst_is_serialised_until_the_queue_is_full() {
        let shape = Shape { delay: 50 * MS, bits_per_second: Some(8e3), queue_bytes: 3000.0, ..Shape::default() };
        assert_eq!(send(shape, 4, Duration::ZERO), [Some(1050 * MS), Some(2050 * MS), Some(3050 * MS), None]);
    }

    #[test]
    fn idle_time_earns_no_burst() {
        let shape = Shape { bits_per_second: Some(8e3), queue_bytes: 3000.0, ..Shape::default() };
        assert_eq!(send(shape, 3, 5000 * MS), [Some(1000 * MS); 3]);
    }

    #[test]
    fn loss_has_its_share() {
        let lost = send(Shape { loss: 0.02, ..Shape::default() }, 100_000, MS).iter().filter(|t| t.is_none()).count();
        assert!((1850..2150).contains(&lost), "{lost}");
    }

    #[test]
    fn jitter_keeps_the_mean_and_fills_its_range() {
        let shape = Shape { delay: 50 * MS, jitter: 10 * MS, ..Shape::default() };
        let times: Vec<_> = send(shape, 10_000, 100 * MS).into_iter().flatten().collect();
        assert!((times.iter().sum::<Duration>() / 10_000).abs_diff(50 * MS) < MS / 4);
        assert!((40 * MS..41 * MS).contains(times.iter().min().unwrap()));
        assert!((59 * MS..60 * MS).contains(times.iter().max().unwrap()));
    }

    #[test]
    fn jitter_never_reorders() {
        let shape = Shape { delay: 50 * MS, jitter: 40 * MS, ..Shape::default() };
        assert!(send(shape, 1000, Duration::ZERO).is_sorted());
    }
}
