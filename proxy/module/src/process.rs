//! What the module's threads and Envoy's workers share.

use crate::chance::Memory;
use crate::config::{Offer, Settings};
use crate::follower::Follower;
use crate::record::Fields;
use crate::split::Split;
use crate::worker::Worker;
use crate::writer::{Records, Writer};
use serde::Serialize;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

/// Since the process started, over the experiment's filter chains.
#[derive(Default, Serialize)]
pub struct Counts {
    pub connections: AtomicU64,
    pub open: AtomicU64,
    /// Completed handshakes, by whether a session was resumed.
    pub full: AtomicU64,
    pub resumed: AtomicU64,
    pub unknown: AtomicU64,
    /// The public listeners that have our filter, draining ones included.
    pub listeners: AtomicU64,
}

pub struct Process {
    pub settings: Settings,
    /// A random name, used in the names of its files. A pid would not do, since containers share those.
    pub name: String,
    /// The fields `edge` and `experiment`, as each record has them.
    pub origin: String,
    pub split: Mutex<Arc<Split>>,
    /// The offers that have a twin chain with RSA alone, by the suffix of that twin's tags.
    pub twins: Mutex<Arc<BTreeMap<String, Offer>>>,
    pub chances: Memory,
    pub counts: Counts,
    pub records: Records,
    pub writer: Mutex<Writer>,
}

static PROCESS: OnceLock<Process> = OnceLock::new();

pub fn process() -> Option<&'static Process> {
    PROCESS.get()
}

/// Locks a mutex, even one that a panic has poisoned. That is safe, since nothing that is locked is ever half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn keep_running(name: &str, mut round: impl FnMut() + Send + 'static) -> Option<()> {
    let run = move || {
        loop {
            if catch_unwind(AssertUnwindSafe(&mut round)).is_err() {
                std::thread::sleep(Duration::from_secs(1));
            }
        }
    };
    std::thread::Builder::new().name(name.into()).spawn(run).ok().map(drop)
}

impl Process {
    pub fn new(settings: Settings) -> Self {
        let mut origin = String::new();
        Fields(&mut origin).text("edge", Some(&settings.edge));
        Fields(&mut origin).text("experiment", Some(&settings.experiment));
        Self {
            name: format!("p{}", &Worker::default().new_id()[24..]),
            origin,
            split: Mutex::new(Arc::new(Split::new(&settings, Err("the state has not been read"), &Default::default()))),
            twins: Mutex::default(),
            chances: Memory::default(),
            counts: Counts::default(),
            records: Records::new(settings.log_limit),
            writer: Mutex::default(),
            settings,
        }
    }

    /// Makes this the process's one instance. None if this Envoy has loaded the module's settings before.
    pub fn install(self) -> Option<&'static Self> {
        PROCESS.set(self).ok().and(PROCESS.get())
    }

    /// Starts the module's threads. It reads the state once before it returns, so that the first connection gets its
    /// arm.
    pub fn start(&'static self) -> Option<()> {
        let mut follower = Follower::new(self);
        follower.refresh();
        keep_running("ff:follower", move || follower.round())?;
        keep_running("ff:records", move || {
            // A SIGKILL of Envoy loses at most the records of this pause.
            std::thread::sleep(Duration::from_millis(100));
            lock(&self.writer).write_pending(self);
        })
    }

    /// Writes the last records at Envoy's exit, when its workers have closed their connections.
    pub fn finish(&self) {
        let mut writer = lock(&self.writer);
        writer.write_pending(self);
        writer.close(self);
    }

    pub fn add_twin(&self, key: &str, offer: &Offer) {
        Arc::make_mut(&mut lock(&self.twins)).insert(key.into(), offer.clone());
    }
}
