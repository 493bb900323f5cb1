//! Takes the workers' records to the disk. A worker only copies its line to memory, and never waits for a write.
//!
//! The process writes `edge-NAME.jsonl`. Whoever renames that to `edge-NAME-MILLISECONDS.jsonl` has closed it: this
//! writer when it is large, or `up`, which later deletes it. What finds no room is dropped, and counted.

use crate::follower::names_file;
use crate::process::{Process, lock};
use crate::record::Fields;
use crate::worker::Worker;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// The most that waits in memory while the disk stalls: about 60,000 records.
const MOST_PENDING_BYTES: usize = 32 << 20;
const SYNC_EVERY: Duration = Duration::from_secs(1);
/// `up` leaves a renamed file alone for longer than this.
const SAFE_AFTER_RENAME: Duration = Duration::from_secs(1);

/// Why records are dropped.
#[derive(Clone, Copy)]
enum Cause {
    LogLimit,
    DiskError,
    DiskStall,
}

const CAUSE_NAMES: [&str; 3] = ["log_limit", "disk_error", "disk_stall"];

/// The queue that workers push their records to.
pub struct Records {
    pending: Mutex<Vec<u8>>,
    /// By cause, those that are not yet counted on the disk.
    dropped: [AtomicU64; 3],
    /// The size limit for all files in the folder together.
    pub limit: AtomicU64,
    pub failures: AtomicU64,
    /// Why the last write failed, if it did.
    pub error: Mutex<Option<String>>,
}

impl Records {
    pub fn new(limit: u64) -> Self {
        let (pending, dropped, failures, error) = Default::default();
        Self { pending, dropped, limit: limit.into(), failures, error }
    }

    pub fn push(&self, line: &str) {
        let mut pending = lock(&self.pending);
        if pending.len() < MOST_PENDING_BYTES {
            pending.extend_from_slice(line.as_bytes());
        } else {
            self.dropped[Cause::DiskStall as usize].fetch_add(1, Relaxed);
        }
    }

    fn drop_lines(&self, cause: Cause, lines: &[u8]) {
        let count = lines.iter().filter(|&&byte| byte == b'\n').count();
        self.dropped[cause as usize].fetch_add(count as u64, Relaxed);
    }
}

#[derive(Default)]
pub struct Writer {
    file: Option<File>,
    batch: Vec<u8>,
    unsynced_since: Option<Instant>,
    /// By cause, the number in the name of the file that counts them.
    counted: [u64; 3],
}

fn live_path(process: &Process) -> PathBuf {
    process.settings.records.join(format!("edge-{}.jsonl", process.name))
}

fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

fn bytes_in_folder(process: &Process) -> io::Result<u64> {
    let sizes = fs::read_dir(&process.settings.records)?.filter_map(|entry| entry.ok()?.metadata().ok());
    Ok(sizes.map(|metadata| metadata.len()).sum())
}

/// The collector knows a file by its first bytes, so each begins with a line that no other has.
fn first_line(process: &Process) -> String {
    let mut line = String::from("{\"event\":\"log_start\"");
    let mut fields = Fields(&mut line);
    fields.word("id", Some(&Worker::default().new_id()));
    fields.number("time_ms", Some(now_ms()));
    fields.text("edge", Some(&process.settings.edge));
    line + ",\"payload\":{}}\n"
}

/// Writes as many whole lines as the disk takes, and removes them from `lines`.
fn append(mut file: &File, lines: &mut &[u8]) -> io::Result<()> {
    let start = file.metadata()?.len();
    let outcome = file.write_all(lines);
    if outcome.is_ok() {
        *lines = &[];
        return outcome;
    }
    let written = (file.metadata()?.len().saturating_sub(start) as usize).min(lines.len());
    let whole = lines[..written].iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
    *lines = &lines[whole..];
    file.set_len(start + whole as u64).and(outcome)
}

impl Writer {
    fn open(&mut self, process: &Process) -> io::Result<&File> {
        let file = match self.file.take() {
            Some(file) => file,
            None => {
                let mut options = File::options();
                let file = options.append(true).create(true).custom_flags(libc::O_NOFOLLOW).open(live_path(process))?;
                // `up` may be another user of the folder's group, and adds the last line.
                file.set_permissions(Permissions::from_mode(0o660))?;
                append(&file, &mut first_line(process).as_bytes())?;
                File::open(&process.settings.records)?.sync_all()?;
                file
            }
        };
        Ok(self.file.insert(file))
    }

    fn sync(&mut self) {
        if let (Some(file), Some(_)) = (&self.file, self.unsynced_since.take()) {
            let _ = file.sync_data();
        }
    }

    /// Closes the file if `up` has renamed it, and tells whether it had.
    fn release_if_renamed(&mut self, process: &Process) -> bool {
        let is_renamed = self.file.as_ref().is_some_and(|file| !names_file(&live_path(process), file));
        if is_renamed {
            self.sync();
            self.file = None;
        }
        is_renamed
    }

    pub fn close(&mut self, process: &Process) {
        self.sync();
        if self.file.take().is_some() {
            let closed = process.settings.records.join(format!("edge-{}-{}.jsonl", process.name, now_ms()));
            let _ = fs::rename(live_path(process), closed);
        }
    }

    /// Writes the lines that fit in the limit, and drops the rest. After an error, `lines` holds those that were not
    /// written.
    fn store(&mut self, process: &Process, lines: &mut &[u8]) -> io::Result<()> {
        let limit = process.records.limit.load(Relaxed);
        // Some room stays for the lines that `up` adds, and for another process that writes at this moment.
        let room = (limit - limit / 32).saturating_sub(bytes_in_folder(process)?).min(lines.len() as u64) as usize;
        let fitting = lines[..room].iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        process.records.drop_lines(Cause::LogLimit, &lines[fitting..]);
        *lines = &lines[..fitting];
        while !lines.is_empty() {
            let (all, began) = (*lines, Instant::now());
            self.release_if_renamed(process);
            self.unsynced_since.get_or_insert(began);
            append(self.open(process)?, lines)?;
            // A process that was frozen here may have written to a deleted file. The store keeps one of two copies.
            if began.elapsed() > SAFE_AFTER_RENAME && self.release_if_renamed(process) {
                *lines = all;
            }
        }
        if self.file.as_ref().is_some_and(|file| file.metadata().is_ok_and(|metadata| metadata.len() > limit / 8)) {
            self.close(process);
        }
        Ok(())
    }

    /// Saves the counts of dropped records. Each is in the name of an empty file, so it needs no room on the disk and
    /// outlasts the process. `up` collects the file.
    fn count_dropped(&mut self, process: &Process) {
        for ((dropped, counted), cause) in process.records.dropped.iter().zip(&mut self.counted).zip(CAUSE_NAMES) {
            let fresh = dropped.load(Relaxed);
            if fresh == 0 {
                continue;
            }
            let path = |count| process.settings.records.join(format!("dropped-{}-{cause}-{count}", process.name));
            *counted = match fs::rename(path(*counted), path(*counted + fresh)) {
                Ok(()) => *counted + fresh,
                Err(error) if error.kind() == io::ErrorKind::NotFound && File::create_new(path(fresh)).is_ok() => fresh,
                Err(_) => continue,
            };
            dropped.fetch_sub(fresh, Relaxed);
        }
    }

    pub fn write_pending(&mut self, process: &Process) {
        let records = &process.records;
        let mut batch = std::mem::take(&mut self.batch);
        std::mem::swap(&mut batch, &mut lock(&records.pending));
        if batch.is_empty() {
            self.release_if_renamed(process);
        } else {
            let mut lines = &batch[..];
            let error = self.store(process, &mut lines).err();
            records.drop_lines(Cause::DiskError, lines);
            records.failures.fetch_add(error.is_some().into(), Relaxed);
            *lock(&records.error) = error.map(|error| error.to_string());
        }
        self.count_dropped(process);
        if self.unsynced_since.is_some_and(|since| since.elapsed() >= SYNC_EVERY) {
            self.sync();
        }
        batch.clear();
        batch.shrink_to(1 << 20);
        self.batch = batch;
    }
}
