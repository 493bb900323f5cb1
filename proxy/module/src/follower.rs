//! Follows the shared folder, and answers status queries about what this process serves.
//!
//! The answer goes over a socket in that folder. Unlike a file, a socket needs no room on the disk, and it tells a
//! process that has ended from one that is frozen.

use crate::config::Settings;
use crate::listeners::ListenerWatch;
use crate::process::{Process, lock};
use crate::socket::wait_for_input;
use crate::split::{Overrides, Split};
use crate::state::State;
use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// How often the folder is read. A query on the socket begins a round at once.
const ROUND: Duration = Duration::from_millis(250);
const LONGEST_SOCKET_PATH: usize = 107;

pub struct Follower {
    process: &'static Process,
    socket: Option<UnixListener>,
    /// The folder of certificates that Envoy watches. Held open, so that no new folder can have its inode.
    certificates: Option<File>,
    /// The state file's bytes, what they say, and what else the present split was made from.
    text: Vec<u8>,
    state: Result<State, String>,
    overrides: Option<Overrides>,
    /// Whether a key's copy could be read when it was first named. Envoy does not try it again.
    is_readable: HashMap<PathBuf, bool>,
    listeners: ListenerWatch,
}

/// Whether `path` still leads to this open file.
pub fn names_file(path: &Path, file: &File) -> bool {
    let identity = |metadata: fs::Metadata| (metadata.dev(), metadata.ino());
    fs::metadata(path).map(identity).is_ok_and(|there| file.metadata().map(identity).is_ok_and(|held| held == there))
}

/// The id of the experiment's newest abort, or 0. An abort is an empty file named `ID-EXPERIMENT`, so that a rename can
/// make it on a full disk.
fn newest_abort(dir: &Path, experiment: &str) -> io::Result<u64> {
    let mut newest = 0;
    for entry in fs::read_dir(dir.join("aborts"))? {
        let name = entry?.file_name();
        let own = name.to_str().and_then(|name| name.split_once('-')).filter(|&(_, of)| of == experiment);
        newest = newest.max(own.and_then(|(id, _)| id.parse().ok()).unwrap_or(0));
    }
    Ok(newest)
}

impl Follower {
    pub fn new(process: &'static Process) -> Self {
        Self {
            process,
            socket: None,
            certificates: File::open(process.settings.dir.join("certificates")).ok(),
            text: Vec::new(),
            state: Err("the state is missing".into()),
            overrides: None,
            is_readable: HashMap::new(),
            listeners: ListenerWatch::default(),
        }
    }

    pub fn round(&mut self) {
        wait_for_input(self.socket.as_ref().map_or(-1, AsRawFd::as_raw_fd), ROUND);
        // Accepted before the folder is read, so that an answer is never older than its query.
        let caller = self.socket.as_ref().and_then(|socket| socket.accept().ok());
        self.refresh();
        if let Some((mut stream, _)) = caller {
            let _ = stream.write_all(self.answer().as_bytes());
        }
        if let Some(lds) = &self.process.settings.lds {
            self.listeners.watch(lds, &self.process.name);
        }
    }

    /// Binds the socket, unless it is there.
    fn listen(&mut self) -> io::Result<()> {
        let (dir, name) = (self.process.settings.dir.join("envoys"), format!("{}.sock", self.process.name));
        let path = dir.join(&name);
        if self.socket.is_some() && path.exists() {
            return Ok(());
        }
        self.socket = None;
        let held = File::open(&dir)?;
        let is_short = path.as_os_str().len() <= LONGEST_SOCKET_PATH;
        let at = if is_short { path.clone() } else { format!("/proc/self/fd/{}/{name}", held.as_raw_fd()).into() };
        let _ = fs::remove_file(&path);
        let socket = UnixListener::bind(at)?;
        socket.set_nonblocking(true)?;
        fs::set_permissions(&path, Permissions::from_mode(0o660))?;
        self.socket = Some(socket);
        Ok(())
    }

    /// Reads the state file, and tells whether the state has changed.
    fn read_state(&mut self) -> bool {
        let text = fs::read(self.process.settings.dir.join("split.json")).unwrap_or_default();
        if text == self.text {
            return false;
        }
        let reason = if text.is_empty() { "the state is missing" } else { "the state is damaged" };
        let state = serde_json::from_slice(&text).map_err(|_| reason.into());
        self.text = text;
        if state.as_ref().is_ok_and(|next| self.is_continued_by(next)) {
            return false;
        }
        self.state = state;
        true
    }

    /// Whether the state is for the next experiment, whose control is an arm of this one. This process then goes on with
    /// the state that it has until another takes over, so that no client is moved back in between.
    fn is_continued_by(&self, next: &State) -> bool {
        let Settings { experiment, arms, .. } = &self.process.settings;
        let is_kept = |id: &String| arms.get("control") != Some(id) && arms.values().any(|own| own == id);
        self.state.as_ref().is_ok_and(|state| state.experiment == *experiment)
            && next.experiment != *experiment
            && next.arms.get("control").is_some_and(|control| is_kept(&control.id))
    }

    fn unusable_arms(&mut self) -> BTreeMap<String, String> {
        let Ok(state) = &self.state else { return BTreeMap::new() };
        // A second early, so that no handshake that has begun ends after the certificate does.
        let now = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs()) + 1;
        let mut can_read =
            |file: &PathBuf| *self.is_readable.entry(file.clone()).or_insert_with(|| File::open(file).is_ok());
        let settings = &self.process.settings;
        let is_own = state.experiment == settings.experiment;
        let judged = state.arms.iter().filter(|(name, _)| *name != "control" || (settings.changes_control && is_own));
        judged
            .filter_map(|(name, arm)| {
                let reason = match arm.files.iter().find(|file| !can_read(file)) {
                    Some(file) => format!("Envoy's user cannot read {}", file.display()),
                    None if arm.expires? <= now => "its certificate has expired".into(),
                    None => return None,
                };
                Some((name.clone(), reason))
            })
            .collect()
    }

    /// Reads the folder, and replaces the split if anything has changed. The socket is bound before aborts are read,
    /// whereas `abort` writes its file before it queries the sockets: so at least one of the two sees the other.
    pub fn refresh(&mut self) {
        let settings = &self.process.settings;
        let listening = self.listen();
        let has_changed = self.read_state();
        let abort = newest_abort(&settings.dir, &settings.experiment);
        let is_watched = |held: &File| names_file(&settings.dir.join("certificates"), held);
        let obstacle = match (listening, &abort) {
            (Err(error), _) => Some(format!("it cannot be asked what it serves: {error}")),
            (_, Err(error)) => Some(format!("it cannot look for an abort: {error}")),
            _ if !self.certificates.as_ref().is_some_and(is_watched) => {
                Some("the shared folder was made anew, and Envoy no longer sees renewals in it".into())
            }
            _ => None,
        };
        let overrides = Overrides { abort: abort.unwrap_or(0), obstacle, unusable: self.unusable_arms() };
        if !has_changed && self.overrides.as_ref() == Some(&overrides) {
            return;
        }
        if let Ok(state) = &self.state {
            self.process.records.limit.store(state.log_limit, Relaxed);
        }
        let split = Split::new(settings, self.state.as_ref().map_err(String::as_str), &overrides);
        *lock(&self.process.split) = Arc::new(split);
        self.overrides = Some(overrides);
    }

    /// The answer to a status query, as JSON. proxy/run/envoys.ts reads it.
    fn answer(&self) -> String {
        let Process { settings, split, counts, records, .. } = self.process;
        let split = lock(split).clone();
        let answer = serde_json::json!({
            "pid": std::process::id(),
            "mark": settings.mark,
            "experiment": settings.experiment,
            "stage": split.stage,
            "all_control": split.is_all_control(),
            "problem": split.problem,
            "counts": counts,
            "write_failures": records.failures,
            "write_error": *lock(&records.error),
        });
        answer.to_string()
    }
}
