//! The calls on sockets that the standard library lacks.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::time::Duration;

#[derive(Clone, Copy, Debug, Default)]
pub struct TcpInfo {
    /// The lowest RTT so far. The smoothed one would include delayed acknowledgements.
    pub rtt_us: Option<u32>,
    pub retransmits: Option<u32>,
    /// Written by the server, whether or not the congestion window has let them out. Each counts once.
    pub bytes_sent: Option<u64>,
}

/// What the client has sent so far, as far as it fits. It neither waits nor consumes.
pub fn peek(descriptor: RawFd, buffer: &mut [u8]) -> &[u8] {
    let flags = libc::MSG_PEEK | libc::MSG_DONTWAIT;
    // SAFETY: the kernel writes at most the buffer's length.
    let count = unsafe { libc::recv(descriptor, buffer.as_mut_ptr().cast(), buffer.len(), flags) };
    usize::try_from(count).ok().and_then(|count| buffer.get(..count)).unwrap_or_default()
}

/// Waits until a descriptor can be read, or for that long.
pub fn wait_for_input(descriptor: RawFd, longest: Duration) {
    let mut entry = libc::pollfd { fd: descriptor, events: libc::POLLIN, revents: 0 };
    // SAFETY: the kernel touches only the one entry. It passes over a negative descriptor, and just waits.
    unsafe { libc::poll(&mut entry, 1, longest.as_millis() as libc::c_int) };
}

/// A duplicate of a connection's descriptor, since Envoy has closed its own by the time it reports a close. The client
/// sees no close until this is dropped.
pub struct Socket(OwnedFd);

// Offsets in Linux's `struct tcp_info`, which only ever grows. The last two came with 4.19.
const TOTAL_RETRANS: usize = 100;
const NOTSENT_BYTES: usize = 144;
const MIN_RTT: usize = 148;
const BYTES_SENT: usize = 200;
const BYTES_RETRANS: usize = 208;

impl Socket {
    pub fn duplicate(descriptor: RawFd) -> Option<Self> {
        // SAFETY: the call touches no memory, and fails on a descriptor that is not open.
        let copy = unsafe { libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 0) };
        // SAFETY: the copy is new, and nothing else owns it.
        (copy >= 0).then(|| Self(unsafe { OwnedFd::from_raw_fd(copy) }))
    }

    pub fn info(&self) -> TcpInfo {
        let mut buffer = [0u8; BYTES_RETRANS + 8];
        let mut length = buffer.len() as libc::socklen_t;
        // SAFETY: the kernel writes at most `length` bytes, which the buffer has.
        let status = unsafe {
            let into = buffer.as_mut_ptr().cast();
            libc::getsockopt(self.0.as_raw_fd(), libc::IPPROTO_TCP, libc::TCP_INFO, into, &mut length)
        };
        let filled = buffer.get(..length as usize).filter(|_| status == 0).unwrap_or_default();
        let narrow = |at: usize| filled.get(at..)?.first_chunk().copied().map(u32::from_ne_bytes);
        let wide = |at: usize| filled.get(at..)?.first_chunk().copied().map(u64::from_ne_bytes);
        let written =
            || wide(BYTES_SENT)?.checked_sub(wide(BYTES_RETRANS)?)?.checked_add(narrow(NOTSENT_BYTES)?.into());
        TcpInfo {
            // All ones until the kernel has a sample.
            rtt_us: narrow(MIN_RTT).filter(|&rtt| rtt != u32::MAX && rtt != 0),
            retransmits: narrow(TOTAL_RETRANS),
            bytes_sent: written(),
        }
    }
}
