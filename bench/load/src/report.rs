//! What happened. `result.ts` documents each field.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::atomic::Ordering;
use std::time::Duration;

use hdrhistogram::Histogram;
use serde::{Serialize, Serializer};

use crate::plan::Plan;
use crate::tls::Negotiated;

pub struct Failure {
    pub kind: &'static str,
    pub detail: String,
}

impl Failure {
    pub fn new(kind: &'static str, detail: impl ToString) -> Failure {
        Failure { kind, detail: detail.to_string() }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        let kind = match error.raw_os_error() {
            Some(libc::ECONNREFUSED) => "refused",
            Some(libc::ECONNRESET | libc::EPIPE | libc::ENOTCONN) => "reset",
            Some(libc::ETIMEDOUT) => "timeout",
            Some(libc::ENETUNREACH | libc::EHOSTUNREACH) => "unreachable",
            Some(libc::EADDRNOTAVAIL | libc::EADDRINUSE | libc::EMFILE | libc::ENFILE | libc::ENOBUFS) => "client",
            _ => "socket",
        };
        Failure::new(kind, error)
    }
}

/// Microseconds, to three significant digits.
pub struct Times(Histogram<u64>);

impl Default for Times {
    fn default() -> Times {
        Times(Histogram::new(3).expect("3 digits are allowed"))
    }
}

impl Times {
    pub fn record(&mut self, time: Duration) {
        self.0.record(micros(time)).expect("the histogram grows");
    }
}

impl Serialize for Times {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let middle = |value| self.0.median_equivalent(value);
        serializer.collect_seq(self.0.iter_recorded().map(|at| (middle(at.value_iterated_to()), at.count_at_value())))
    }
}

pub fn micros(time: Duration) -> u64 {
    time.as_micros() as u64
}

#[derive(Serialize)]
pub struct Sample {
    pub source: Option<SocketAddr>,
    pub start_us: u64,
    pub handshake_us: Option<u64>,
    pub first_response_us: Option<u64>,
    pub resumed: Option<bool>,
    pub error: Option<&'static str>,
}

#[derive(Serialize)]
pub struct ErrorCount {
    count: u64,
    example: String,
}

/// Declares the counts and histograms once, with the way to add them up.
macro_rules! tally {
    (counts: $($count:ident),*; times: $($times:ident),*) => {
        #[derive(Default, Serialize)]
        pub struct Tally {
            $(pub $count: u64,)*
            $(pub $times: Times,)*
            pub client_wait_us: Option<u64>,
            pub errors: BTreeMap<&'static str, ErrorCount>,
            pub statuses: BTreeMap<u16, u64>,
            pub negotiated: Vec<(Negotiated, u64)>,
            pub samples: Vec<Sample>,
        }

        impl Tally {
            fn add_numbers(&mut self, other: &Tally) {
                $(self.$count += other.$count;)*
                $(self.$times.0.add(&other.$times.0).expect("the histogram grows");)*
            }
        }
    };
}

tally! {
    counts: connections, completed, unstarted, full_handshakes, resumed_handshakes, sessions_offered, hello_retries,
        requests, responses, body_bytes, bytes_sent, bytes_received, full_handshake_bytes, resumed_handshake_bytes,
        client_cpu_us;
    times: start_delay_us, connect_us, full_handshake_us, resumed_handshake_us, first_response_us, fetch_us
}

impl Tally {
    pub fn fail(&mut self, failure: Failure) {
        self.errors.entry(failure.kind).or_insert(ErrorCount { count: 0, example: failure.detail }).count += 1;
    }

    pub fn note(&mut self, negotiated: Negotiated, count: u64) {
        match self.negotiated.iter_mut().find(|(known, _)| *known == negotiated) {
            Some((_, total)) => *total += count,
            None => self.negotiated.push((negotiated, count)),
        }
    }

    pub fn merge(mut self, other: Tally) -> Tally {
        self.add_numbers(&other);
        self.client_wait_us = self.client_wait_us.zip(other.client_wait_us).map(|(a, b)| a + b);
        for (kind, error) in other.errors {
            self.errors.entry(kind).and_modify(|known| known.count += error.count).or_insert(error);
        }
        for (status, count) in other.statuses {
            *self.statuses.entry(status).or_default() += count;
        }
        for (negotiated, count) in other.negotiated {
            self.note(negotiated, count);
        }
        self.samples.extend(other.samples);
        self
    }
}

#[derive(Serialize)]
pub struct Report {
    stopped_by: &'static str,
    priming_connections: u64,
    elapsed_us: u64,
    server_cpu_us: Option<u64>,
    #[serde(flatten)]
    tally: Tally,
}

impl Report {
    pub fn new(plan: &Plan, mut tally: Tally, priming: u64, elapsed: Duration, server_cpu: Option<Duration>) -> Report {
        let left = plan.connections - tally.connections;
        tally.unstarted = tally.unstarted.min(left);
        let stopped_by = match left {
            0 => "count",
            _ if crate::STOP.load(Ordering::Relaxed) => "signal",
            _ => "time",
        };
        let server_cpu_us = server_cpu.map(micros);
        Report { stopped_by, priming_connections: priming, elapsed_us: micros(elapsed), server_cpu_us, tally }
    }
}
