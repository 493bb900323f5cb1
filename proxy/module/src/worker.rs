//! What one of Envoy's worker threads remembers between the module's hooks.

use crate::chance::{Attempt, Outcome};
use crate::config::{Chain, Listener};
use crate::connection::{Handshake, IncomingConnection};
use crate::process::Process;
use crate::record::{Fields, push_hex};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::time::{Instant, SystemTime};

const LONGEST_USER_AGENT: usize = 512;

enum Progress {
    Handshaking(Box<Handshake>),
    Ended(Ended),
    Logged,
}

/// A connection whose handshake is over, one way or the other.
struct Ended {
    /// The record's fields so far.
    line: String,
    attempt: Option<Attempt>,
    /// Its outcome if it closes with no request and no TLS error.
    outcome_if_unused: Option<Outcome>,
}

impl Ended {
    fn outcome(&self, trigger: &Trigger) -> Option<Outcome> {
        let names = |error: &[u8], word: &[u8]| error.windows(word.len()).any(|part| part == word);
        match (trigger, self.outcome_if_unused) {
            (Trigger::Request { .. }, _) => Some(Outcome::Served),
            (_, Some(Outcome::Unused(_))) => self.outcome_if_unused,
            // BoringSSL's own errors, unlike a reset, come from its "SSL routines".
            (Trigger::Close { error: Some(error), .. }, _)
                if names(error, b"routines") && !names(error, b"USER_CANCELLED") =>
            {
                Some(Outcome::Refused)
            }
            _ => self.outcome_if_unused,
        }
    }
}

/// The event at which a connection is recorded: its first request, or its close if it had none.
pub enum Trigger<'a> {
    Request { protocol: Option<&'a [u8]>, user_agent: Option<&'a [u8]> },
    Close { error: Option<&'a [u8]>, closed: Option<&'a [u8]> },
}

#[derive(Default)]
pub struct Worker {
    /// Passes from the listener filter to the network filter. Envoy destroys the one and makes the other in a single
    /// call, so one slot is enough.
    pub incoming: Option<IncomingConnection>,
    /// By Envoy's connection id, for as long as the network filter lives.
    connections: BTreeMap<u64, Progress>,
    id_key: RandomState,
    id_count: u64,
}

fn write_source(fields: &mut Fields, is_probe: bool) {
    fields.word("source", Some(if is_probe { "probe" } else { "visitor" }));
}

/// Adds the trigger's fields to the record, and hands it to the writer.
fn finish(process: &Process, mut line: String, trigger: Trigger) {
    line.push_str(&process.origin);
    let mut fields = Fields(&mut line);
    match trigger {
        Trigger::Request { protocol, user_agent } => {
            fields.text("http", protocol.or(Some(b"HTTP")));
            fields.text("user_agent", user_agent.map(|text| &text[..text.len().min(LONGEST_USER_AGENT)]));
        }
        Trigger::Close { error, closed } => {
            fields.text("error", error);
            fields.text("closed", closed);
        }
    }
    line.push_str("}\n");
    process.records.push(&line);
}

thread_local! {
    static WORKER: RefCell<Worker> = RefCell::default();
}

/// None if the thread is ending, or a hook was entered from within another.
pub fn with_worker<T>(work: impl FnOnce(&mut Worker) -> Option<T>) -> Option<T> {
    WORKER.try_with(|worker| work(&mut *worker.try_borrow_mut().ok()?)).ok()?
}

impl Worker {
    /// A version 4 UUID: a count, hashed under this thread's random key.
    pub fn new_id(&mut self) -> String {
        self.id_count += 1;
        let [high, low] = [false, true].map(|half| u128::from(self.id_key.hash_one((self.id_count, half))));
        let mut bytes = (high << 64 | low).to_be_bytes();
        bytes[6] = bytes[6] & 0x0f | 0x40;
        bytes[8] = bytes[8] & 0x3f | 0x80;
        let mut id = String::with_capacity(36);
        for range in [0..4, 4..6, 6..8, 8..10, 10..16] {
            id.extend((range.start > 0).then_some('-'));
            push_hex(&mut id, &bytes[range]);
        }
        id
    }

    pub fn begin(&mut self, connection: u64) -> Option<()> {
        let handshake = Handshake::begin(self.incoming.take()?);
        self.connections.insert(connection, Progress::Handshaking(Box::new(handshake)));
        Some(())
    }

    /// Ends a handshake, and has `describe` write its fields. Does nothing unless it is still under way.
    fn end(&mut self, id: u64, chain: &Chain, describe: impl FnOnce(Handshake, &mut Fields) -> Option<Outcome>) {
        let Some(progress @ Progress::Handshaking(_)) = self.connections.get_mut(&id) else { return };
        let Progress::Handshaking(handshake) = std::mem::replace(progress, Progress::Logged) else { return };
        let (mut line, attempt) = (String::with_capacity(768), handshake.attempt());
        let outcome_if_unused = describe(*handshake, &mut Fields(&mut line));
        write_source(&mut Fields(&mut line), chain.is_probe);
        *progress = Progress::Ended(Ended { line, attempt, outcome_if_unused });
    }

    /// Notes a completed handshake, and tells whether the session was resumed.
    pub fn complete(&mut self, connection: u64, chain: &Chain, at: Instant, negotiated: &str) -> Option<bool> {
        let mut resumed = None;
        self.end(connection, chain, |handshake, fields| {
            resumed = handshake.complete(chain, at, negotiated, fields);
            Some(Outcome::Unused(at))
        });
        resumed
    }

    pub fn close(&mut self, process: &Process, connection: u64, chain: &Chain, by_edge: bool) {
        self.end(connection, chain, |handshake, fields| {
            let attempt = handshake.attempt();
            let had_certificate = handshake.fail(chain, fields);
            fields.flag("closed_by_edge", by_edge.then_some(true));
            let outcome = (had_certificate == Some(true) && !by_edge).then_some(Outcome::HungUp)?;
            // Noted now and not with the record: Envoy logs at the end of its loop's turn, by when a quick client's
            // next attempt may already have its arm.
            process.chances.note(attempt?, outcome, Instant::now());
            None
        });
    }

    pub fn forget(&mut self, connection: u64) -> Option<()> {
        self.connections.remove(&connection).map(drop)
    }

    /// Records a connection of our chains, unless that has been done. None if it is not one of those.
    pub fn record<'a>(&mut self, process: &Process, id: u64, trigger: impl FnOnce() -> Trigger<'a>) -> Option<()> {
        let progress = self.connections.get_mut(&id)?;
        match std::mem::replace(progress, Progress::Logged) {
            Progress::Ended(ended) => {
                let trigger = trigger();
                if let Some((attempt, outcome)) = ended.attempt.zip(ended.outcome(&trigger)) {
                    process.chances.note(attempt, outcome, Instant::now());
                }
                finish(process, ended.line, trigger);
            }
            other => *progress = other,
        }
        Some(())
    }

    /// Records a connection that ended before it reached a chain.
    pub fn record_unmatched(&mut self, process: &Process, listener: &Listener, address: &str, trigger: Trigger) {
        let mut line = String::new();
        let mut fields = Fields(&mut line);
        fields.begin(address, &self.new_id(), SystemTime::now());
        fields.text("arm", listener.arm.as_ref());
        write_source(&mut fields, listener.arm.is_some());
        finish(process, line, trigger);
    }
}
