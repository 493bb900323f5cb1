//! Makes sure that a change to a team's LDS file takes effect even while `up` is not running.
//!
//! Envoy reads its listeners through a link. `up` points that at `from-DIGEST.json`, its version of the file with that
//! digest. If the file changes and no new version follows, the link is pointed at the file itself.

use crate::config::Lds;
use crate::record::push_hex;
use sha2::{Digest, Sha256};
use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::PathBuf;
use std::time::{Duration, Instant};

const CHECK_EVERY: Duration = Duration::from_secs(1);
/// How long `up` gets to write its version. It is generous, since falling back loses the split and drains the listener.
const GRACE_PERIOD: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct ListenerWatch {
    checked: Option<Instant>,
    /// The file's inode, time and size when it was last read, and the name of the version for that content.
    stamp: (u64, i64, i64, u64),
    version: String,
    /// What the link pointed at, and since when that has been out of date.
    behind: Option<(PathBuf, Instant)>,
    /// The version for which the link was last pointed at the team's own file.
    passed: Option<String>,
}

impl ListenerWatch {
    /// The name of `up`'s version of the file. None if the file is missing, or has only just changed and may still be
    /// being written.
    fn settled_version(&mut self, lds: &Lds) -> Option<&str> {
        let metadata = fs::metadata(&lds.source).ok()?;
        let stamp = (metadata.ino(), metadata.mtime(), metadata.mtime_nsec(), metadata.len());
        if stamp == self.stamp {
            return Some(&self.version);
        }
        let digest = Sha256::digest(fs::read(&lds.source).ok()?);
        (self.stamp, self.version) = (stamp, "from-".into());
        push_hex(&mut self.version, &digest[..8]);
        self.version.push_str(".json");
        None
    }

    pub fn watch(&mut self, lds: &Lds, process_name: &str) -> Option<()> {
        if self.checked.is_some_and(|at| at.elapsed() < CHECK_EVERY) {
            return None;
        }
        self.checked = Some(Instant::now());
        let version = self.settled_version(lds)?.to_owned();
        let target = fs::read_link(&lds.link).ok()?;
        let is_direct = target == lds.source;
        if target.as_os_str() == version.as_str() || (is_direct && self.passed.as_ref() == Some(&version)) {
            self.behind = None;
            return None;
        }
        let since = self.behind.take().filter(|(then, _)| *then == target).map_or_else(Instant::now, |(_, at)| at);
        self.behind = Some((target, since));
        if !is_direct && since.elapsed() < GRACE_PERIOD {
            return None;
        }
        // Envoy reads the link again only when something is renamed to it.
        let fresh = lds.link.with_extension(process_name);
        let _ = fs::remove_file(&fresh);
        symlink(&lds.source, &fresh).and_then(|()| fs::rename(&fresh, &lds.link)).ok()?;
        self.passed = Some(version);
        Some(())
    }
}
