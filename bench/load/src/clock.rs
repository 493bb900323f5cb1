//! Time, CPU time, and a timer finer than epoll's whole milliseconds.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::time::Duration;

fn read(clock: libc::clockid_t) -> Option<Duration> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the call.
    (unsafe { libc::clock_gettime(clock, &mut time) } == 0)
        .then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

pub fn now() -> Duration {
    read(libc::CLOCK_MONOTONIC).expect("Linux has a monotonic clock")
}

pub fn thread_cpu() -> Duration {
    read(libc::CLOCK_THREAD_CPUTIME_ID).expect("Linux has a clock for each thread")
}

/// Makes `work` last as long as on a core `factor` times slower. A cgroup's quota cannot: its least slice, 1 ms,
/// holds a whole handshake.
pub fn slowed<T>(factor: f64, work: impl FnOnce() -> T) -> T {
    if factor == 1.0 {
        return work();
    }
    let before = thread_cpu();
    let result = work();
    std::thread::sleep((thread_cpu() - before).mul_f64(factor - 1.0));
    result
}

/// How long this thread has been ready to run with no core free, where the kernel counts that.
pub fn thread_wait() -> Option<Duration> {
    let text = std::fs::read_to_string("/proc/thread-self/schedstat").ok()?;
    Some(Duration::from_nanos(text.split(' ').nth(1)?.parse().ok()?))
}

/// User and system time of whole processes, in nanoseconds where /proc has 10 ms ticks. None if one is gone.
pub fn processes_cpu(pids: &[i32]) -> Option<Duration> {
    let of = |&pid: &i32| {
        let mut clock = 0;
        // SAFETY: `clock` is valid for the call.
        (unsafe { libc::clock_getcpuclockid(pid, &mut clock) } == 0).then(|| read(clock)).flatten()
    };
    if pids.is_empty() { None } else { pids.iter().map(of).sum() }
}

pub struct Timer(OwnedFd);

impl Timer {
    pub fn new() -> io::Result<Timer> {
        // SAFETY: a descriptor that was just made has no other owner.
        match unsafe { libc::timerfd_create(libc::CLOCK_MONOTONIC, libc::TFD_NONBLOCK | libc::TFD_CLOEXEC) } {
            -1 => Err(io::Error::last_os_error()),
            descriptor => Ok(Timer(unsafe { OwnedFd::from_raw_fd(descriptor) })),
        }
    }

    pub fn descriptor(&self) -> RawFd {
        self.0.as_raw_fd()
    }

    /// Becomes readable when `now()` reaches `time`.
    pub fn set(&self, time: Duration) {
        let setting = libc::itimerspec {
            it_interval: libc::timespec { tv_sec: 0, tv_nsec: 0 },
            it_value: libc::timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos() as _ },
        };
        // SAFETY: `setting` is valid for the call.
        unsafe { libc::timerfd_settime(self.descriptor(), libc::TFD_TIMER_ABSTIME, &setting, std::ptr::null_mut()) };
    }
}
