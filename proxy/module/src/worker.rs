//! What one of Envoy's worker threads remembers between the module's hooks.

use crate::config::{Chain, Origin};
use crate::connection::{Greeting, Handshake, microseconds};
use crate::record::{Fields, host_of, push_hex};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::time::{Instant, SystemTime};

const LONGEST_USER_AGENT: usize = 512;

enum Progress {
    Shaking(Box<Handshake>),
    /// The record's fields so far.
    Ended(String),
    Logged,
}

/// The moment at which Envoy asks for a line.
pub enum Occasion<'a> {
    Request { protocol: Option<&'a [u8]>, user_agent: Option<&'a [u8]> },
    Close { error: Option<&'a [u8]>, closed: Option<&'a [u8]> },
}

#[derive(Default)]
pub struct Worker {
    /// Envoy destroys the listener filter and makes the network filter in one call, so one place is enough.
    pub greeting: Option<Greeting>,
    /// By Envoy's connection id, for as long as the network filter lives.
    connections: BTreeMap<u64, Progress>,
    id_key: RandomState,
    id_count: u64,
    line: String,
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

    pub fn begin(&mut self, connection: u64, stamp: &[u8]) -> Option<()> {
        let greeting = self.greeting.take()?;
        let handshake = Handshake::begin(greeting, std::str::from_utf8(stamp).unwrap_or_default().into());
        self.connections.insert(connection, Progress::Shaking(Box::new(handshake)));
        Some(())
    }

    /// Does nothing unless the handshake is still under way.
    fn end<T>(&mut self, connection: u64, describe: impl FnOnce(Handshake, &mut Fields) -> T) -> Option<T> {
        let progress = self.connections.get_mut(&connection).filter(|p| matches!(p, Progress::Shaking(_)))?;
        let Progress::Shaking(handshake) = std::mem::replace(progress, Progress::Logged) else { return None };
        let mut text = String::with_capacity(512);
        let result = describe(*handshake, &mut Fields(&mut text));
        *progress = Progress::Ended(text);
        Some(result)
    }

    /// Tells whether the session was resumed.
    pub fn complete(&mut self, connection: u64, chain: &Chain, at: Instant, negotiated: &str) -> Option<bool> {
        self.end(connection, |handshake, fields| handshake.complete(chain, at, negotiated, fields))?
    }

    pub fn close(&mut self, connection: u64, chain: &Chain, by_edge: bool) -> Option<()> {
        self.end(connection, |handshake, fields| {
            handshake.fail(chain, fields);
            fields.flag("closed_by_edge", by_edge.then_some(true));
        })
    }

    pub fn forget(&mut self, connection: u64) -> Option<()> {
        self.connections.remove(&connection).map(drop)
    }

    /// Whether a line is still owed. A connection that ends in a listener filter has no id, and is not known here.
    pub fn owes_line(&self, connection: Option<u64>, origin: &Origin) -> bool {
        match connection.and_then(|id| self.connections.get(&id)) {
            Some(progress) => !matches!(progress, Progress::Logged),
            None => !origin.is_shared,
        }
    }

    /// The connection's one line. It stays valid until the next call.
    pub fn line(
        &mut self,
        connection: Option<u64>,
        origin: &Origin,
        address: &str,
        occasion: Occasion,
    ) -> Option<&str> {
        let progress = connection.and_then(|id| self.connections.get_mut(&id));
        let known = match (progress.map(|progress| std::mem::replace(progress, Progress::Logged)), &occasion) {
            (Some(Progress::Ended(text)), _) => text,
            (Some(Progress::Logged), _) | (None, Occasion::Request { .. }) => return None,
            (Some(Progress::Shaking(_)) | None, _) => {
                let mut text = String::new();
                let mut fields = Fields(&mut text);
                fields.text("id", Some(self.new_id()));
                fields.number("time_us", microseconds(SystemTime::now()));
                fields.text("arm", origin.arm.as_ref());
                text
            }
        };
        // The store finds a record's start, on a torn line too, by its first key.
        self.line.clear();
        self.line.extend(["{\"address\":\"", host_of(address), "\"", &known]);
        let mut fields = Fields(&mut self.line);
        fields.text("edge", Some(&origin.edge));
        fields.word("experiment", Some(&origin.experiment));
        fields.word("source", Some(&origin.source));
        match occasion {
            Occasion::Request { protocol, user_agent } => {
                fields.text("http", protocol.or(Some(b"HTTP")));
                fields.text("user_agent", user_agent.map(|text| &text[..text.len().min(LONGEST_USER_AGENT)]));
            }
            Occasion::Close { error, closed } => {
                fields.text("http", origin.request.as_ref());
                fields.text("error", error);
                fields.text("closed", closed);
            }
        }
        self.line.push_str("}\n");
        Some(&self.line)
    }
}
