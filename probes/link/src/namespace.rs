//! Network namespaces without a name. Only open descriptors hold them, so they vanish with this process.
use crate::sys::{check, during, invalid, parse};
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::{process, thread};

const CAP_NET_ADMIN: u64 = 1 << 12;
const CAP_NET_RAW: u64 = 1 << 13;
const CAP_SYS_ADMIN: u64 = 1 << 21;

/// Moves into a user namespace unless the process has the rights already. It stays in the host's network namespace,
/// which lets it hold sockets on both sides. The kernel allows this only before a second thread starts.
pub fn gain_rights() -> io::Result<bool> {
    let status = fs::read_to_string("/proc/self/status")?;
    let held = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("CapEff:")?.trim(), 16).ok());
    let needed = CAP_NET_ADMIN | CAP_NET_RAW | CAP_SYS_ADMIN;
    if held.unwrap_or(0) & needed == needed {
        return Ok(false);
    }
    // SAFETY: these calls take no pointers.
    let (uid, gid) = unsafe { (libc::geteuid(), libc::getegid()) };
    check("making a user namespace", unsafe { libc::unshare(libc::CLONE_NEWUSER) })?;
    // The user keeps their own id: Chromium turns its sandbox down for a user who looks like root.
    let maps =
        [("setgroups", "deny".into()), ("uid_map", format!("{uid} {uid} 1")), ("gid_map", format!("{gid} {gid} 1"))];
    for (file, text) in maps {
        during("mapping the user", fs::write(format!("/proc/self/{file}"), text))?;
    }
    Ok(true)
}

fn on_own_thread<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    thread::scope(|scope| {
        let thread = thread::Builder::new().spawn_scoped(scope, work)?;
        thread.join().unwrap_or_else(|_| Err(io::Error::other("a thread panicked")))
    })
}

fn join(namespace: &File, kind: libc::c_int) -> io::Result<()> {
    // SAFETY: the descriptor is open.
    check("entering the link's namespace", unsafe { libc::setns(namespace.as_raw_fd(), kind) }).map(drop)
}

pub struct Namespace {
    file: File,
    inode: u64,
}

impl Namespace {
    pub fn new() -> io::Result<Self> {
        on_own_thread(|| {
            // SAFETY: takes no pointers, and moves this thread only.
            check("making a network namespace", unsafe { libc::unshare(libc::CLONE_NEWNET) })?;
            let file = File::open("/proc/thread-self/ns/net")?;
            Ok(Self { inode: file.metadata()?.ino(), file })
        })
    }

    /// A socket made by `work` belongs to this namespace for life, whichever thread uses it later.
    pub fn within<T: Send>(&self, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        on_own_thread(|| join(&self.file, libc::CLONE_NEWNET).and_then(|()| work()))
    }

    /// The handle by which `enter` finds this namespace.
    pub fn handle(&self) -> String {
        format!("{}:{}:{}", process::id(), self.file.as_raw_fd(), self.inode)
    }

    /// Kills what was started inside, which would keep the namespace alive. Nothing else can be in it.
    pub fn evict(&self) {
        let name = format!("net:[{}]", self.inode);
        // A process can fork during a pass, and takes a moment to die.
        for _ in 0..200 {
            let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
            let inside: Vec<libc::pid_t> = entries
                .filter(|entry| fs::read_link(entry.path().join("ns/net")).is_ok_and(|link| link.as_os_str() == &*name))
                .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
                .collect();
            if inside.is_empty() {
                return;
            }
            for pid in inside {
                // SAFETY: takes no pointers.
                unsafe { libc::kill(pid, libc::SIGKILL) };
            }
            thread::sleep(std::time::Duration::from_millis(10));
        }
    }
}

/// Moves this process into the namespace of a running link.
pub fn enter(handle: &str) -> io::Result<()> {
    let [pid, descriptor, inode] = handle.split(':').collect::<Vec<_>>()[..] else {
        return Err(invalid(format!("{handle:?} names no link")));
    };
    let network = during("the link is closed", File::open(format!("/proc/{pid}/fd/{descriptor}")))?;
    // Another process may have the link's id by now.
    if network.metadata()?.ino() != parse::<u64>(inode)? {
        return Err(io::Error::other("the link is closed"));
    }
    let user = File::open(format!("/proc/{pid}/ns/user"))?;
    if user.metadata()?.ino() != fs::metadata("/proc/self/ns/user")?.ino() {
        join(&user, libc::CLONE_NEWUSER)?;
    }
    join(&network, libc::CLONE_NEWNET)?;
    // Dies with its parent, in case the link is killed along with that parent and so cannot kill this process.
    // SAFETY: takes no pointers.
    check("following the parent", unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) }).map(drop)
}
