//! Carries frames in one direction, holding each for as long as the shaper says.
use crate::shaper::{Outcome, Shaper};
use crate::sys::check;
use socket2::Socket;
use std::collections::VecDeque;
use std::os::fd::AsRawFd;
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use std::{io, mem, ptr};

const ETHERNET_HEADER: usize = 14;
/// Bounds memory where no rate bounds what is in flight.
const MOST_FRAMES_HELD: usize = 65_536;

#[derive(Default)]
pub struct Counters {
    packets: u64,
    bytes: u64,
    lost: u64,
    overflowed: u64,
    overruns: u64,
    late_sum: Duration,
    late_max: Duration,
}

pub struct Wire<'a> {
    from: &'a Socket,
    to: &'a Socket,
    counters: Mutex<Counters>,
}

fn set_option(socket: &Socket, name: libc::c_int, value: libc::c_int) -> io::Result<()> {
    // SAFETY: the pointer and size describe `value`.
    let result = unsafe { libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, name, (&raw const value).cast(), 4) };
    check("setting a socket option", result).map(drop)
}

impl<'a> Wire<'a> {
    pub fn new(from: &'a Socket, to: &'a Socket) -> io::Result<Self> {
        set_option(from, libc::SO_TIMESTAMPNS, 1)?;
        // Only the host's root may exceed net.core.rmem_max.
        set_option(from, libc::SO_RCVBUFFORCE, 16 << 20).or_else(|_| from.set_recv_buffer_size(16 << 20))?;
        Ok(Self { from, to, counters: Mutex::default() })
    }

    /// The next waiting frame, and when the kernel took it, so that our own delay in waking adds nothing.
    fn receive(&self) -> Option<(Vec<u8>, Instant)> {
        #[repr(C)]
        struct Stamp(libc::cmsghdr, libc::timespec);
        let mut frame = [0u8; 2048];
        let mut part = libc::iovec { iov_base: frame.as_mut_ptr().cast(), iov_len: frame.len() };
        // SAFETY: all zeroes is valid for both.
        let (mut header, mut stamp): (libc::msghdr, Stamp) = unsafe { mem::zeroed() };
        header.msg_iov = &raw mut part;
        header.msg_iovlen = 1;
        header.msg_control = (&raw mut stamp).cast();
        header.msg_controllen = mem::size_of::<Stamp>() as _;
        // SAFETY: the header points to live buffers of the sizes that it gives.
        let length = unsafe { libc::recvmsg(self.from.as_raw_fd(), &raw mut header, libc::MSG_DONTWAIT) };
        let length = usize::try_from(length).ok()?;
        let taken = UNIX_EPOCH + Duration::new(stamp.1.tv_sec as u64, stamp.1.tv_nsec as u32);
        // The stamp is wall-clock time, which can step.
        let age = SystemTime::now().duration_since(taken).ok().filter(|age| age.as_secs() == 0).unwrap_or_default();
        Some((frame[..length].to_vec(), Instant::now() - age))
    }

    fn wait(&self, until: Option<Instant>) {
        let left = until.map(|until| until.saturating_duration_since(Instant::now()));
        // The kernel lets a poll run over by 0.1% of its timeout, so a long wait ends with a short one.
        let left = left.map(|left| if left > Duration::from_millis(20) { left.mul_f64(0.99) } else { left });
        let timeout =
            left.map(|left| libc::timespec { tv_sec: left.as_secs() as _, tv_nsec: left.subsec_nanos() as _ });
        let mut poll = libc::pollfd { fd: self.from.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: the pointers are null or point to live values.
        unsafe { libc::ppoll(&raw mut poll, 1, timeout.as_ref().map_or(ptr::null(), ptr::from_ref), ptr::null()) };
    }

    fn count(&self, change: impl FnOnce(&mut Counters)) {
        change(&mut self.counters.lock().unwrap());
    }

    pub fn run(&self, mut shaper: Shaper) -> ! {
        // Keeps time while a browser has every core busy. Few users get the priority. Both affect this thread only.
        // SAFETY: all zeroes is a valid sched_param, and the pointer is to a live one.
        unsafe {
            let mut lowest: libc::sched_param = mem::zeroed();
            lowest.sched_priority = 1;
            libc::sched_setscheduler(0, libc::SCHED_FIFO, &raw const lowest);
            libc::prctl(libc::PR_SET_TIMERSLACK, 1);
        }
        let mut held: VecDeque<(Instant, Vec<u8>)> = VecDeque::new();
        loop {
            self.wait(held.front().map(|(due, _)| *due));
            for (frame, sent) in std::iter::from_fn(|| self.receive()).take(64) {
                match shaper.admit(sent, frame.len().saturating_sub(ETHERNET_HEADER)) {
                    Outcome::Arrives(due) if held.len() < MOST_FRAMES_HELD => held.push_back((due, frame)),
                    Outcome::Arrives(_) => self.count(|counters| counters.overruns += 1),
                    Outcome::Lost => self.count(|counters| counters.lost += 1),
                    Outcome::Overflowed => self.count(|counters| counters.overflowed += 1),
                }
            }
            for _ in 0..64 {
                let Some(late) = held.front().and_then(|(due, _)| Instant::now().checked_duration_since(*due)) else {
                    break;
                };
                let Some((_, frame)) = held.pop_front() else { break };
                self.count(|counters| match self.to.send(&frame) {
                    Ok(_) => {
                        counters.packets += 1;
                        counters.bytes += frame.len().saturating_sub(ETHERNET_HEADER) as u64;
                        counters.late_sum += late;
                        counters.late_max = counters.late_max.max(late);
                    }
                    Err(_) => counters.overruns += 1,
                });
            }
        }
    }

    /// The counters as a JSON object.
    pub fn report(&self) -> String {
        let mut kernel = libc::tpacket_stats { tp_packets: 0, tp_drops: 0 };
        let mut size = mem::size_of_val(&kernel) as libc::socklen_t;
        // SAFETY: the pointer and size describe `kernel`. Reading resets the kernel's count.
        unsafe {
            let socket = self.from.as_raw_fd();
            libc::getsockopt(socket, libc::SOL_PACKET, libc::PACKET_STATISTICS, (&raw mut kernel).cast(), &raw mut size)
        };
        let mut counters = self.counters.lock().unwrap();
        counters.overruns += u64::from(kernel.tp_drops);
        let Counters { packets, bytes, lost, overflowed, overruns, late_sum, late_max } = *counters;
        let (mean, max) = (late_sum.as_micros() / u128::from(packets.max(1)), late_max.as_micros());
        let fates = format!(r#""lost":{lost},"overflowed":{overflowed},"overruns":{overruns}"#);
        format!(r#"{{"packets":{packets},"bytes":{bytes},{fates},"lateMeanUs":{mean},"lateMaxUs":{max}}}"#)
    }
}
