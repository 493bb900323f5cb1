//! One TCP connection: its handshake, its requests, and a clean close.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, Shutdown, SocketAddr};
use std::os::fd::AsRawFd;
use std::time::Duration;

use mio::net::TcpStream;
use socket2::{Domain, Socket, Type};

use crate::clock::{now, slowed};
use crate::http::Response;
use crate::plan::Plan;
use crate::report::{Failure, Tally};
use crate::tls::Session;

/// One thread's scratch space.
pub struct Buffers {
    wire: Box<[u8]>,
    plain: Vec<u8>,
}

impl Default for Buffers {
    fn default() -> Buffers {
        Buffers { wire: vec![0; 128 * 1024].into(), plain: Vec::new() }
    }
}

pub struct Connection<S> {
    pub socket: TcpStream,
    pub session: S,
    pub source: Option<IpAddr>,
    /// When it should have started. Waiting for its turn counts against the server, as it does for a visitor.
    pub scheduled: Duration,
    pub opened: Duration,
    pub handshake: Option<Duration>,
    pub first_response: Option<Duration>,
    hello_sent: Option<Duration>,
    unsent: Vec<u8>,
    received: u64,
    response: Response,
    responses: u32,
}

fn connect(address: SocketAddr, source: Option<IpAddr>) -> io::Result<TcpStream> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    socket.set_tcp_nodelay(true)?;
    if let Some(source) = source {
        // Leaves the choice of port to connect(). bind() would search past every port in TIME_WAIT.
        let on: libc::c_int = 1;
        // SAFETY: `on` is valid for the call.
        unsafe {
            libc::setsockopt(socket.as_raw_fd(), libc::SOL_IP, libc::IP_BIND_ADDRESS_NO_PORT, (&raw const on).cast(), 4)
        };
        socket.bind(&SocketAddr::new(source, 0).into())?;
    }
    match socket.connect(&address.into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
        _ => Ok(TcpStream::from_std(socket.into())),
    }
}

impl<S: Session> Connection<S> {
    pub fn open(plan: &Plan, session: S, source: Option<IpAddr>, scheduled: Duration) -> io::Result<Self> {
        Ok(Connection {
            opened: now(),
            socket: connect(plan.address, source)?,
            session,
            source,
            scheduled,
            handshake: None,
            first_response: None,
            hello_sent: None,
            unsent: Vec::new(),
            received: 0,
            response: Response::new(plan.is_head()),
            responses: 0,
        })
    }

    /// Sends what the socket will take. It takes nothing until TCP has connected.
    pub fn flush(&mut self, tally: &mut Tally) -> Result<(), Failure> {
        self.session.take_output(&mut self.unsent);
        while !self.unsent.is_empty() {
            // On loopback a write runs the receiver's TCP code and may hand it the core, so the stamp comes first.
            let before = now();
            let count = match self.socket.write(&self.unsent) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                result => result?,
            };
            if self.hello_sent.is_none() {
                self.hello_sent = Some(before);
                tally.connect_us.record(before - self.opened);
            }
            tally.bytes_sent += count as u64;
            self.unsent.drain(..count);
        }
        Ok(())
    }

    /// Handles what has arrived. True once the connection has done all that the plan asks.
    pub fn advance(
        &mut self,
        plan: &Plan,
        hung_up: bool,
        io: &mut Buffers,
        tally: &mut Tally,
    ) -> Result<bool, Failure> {
        loop {
            let count = match self.socket.read(&mut io.wire) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return self.flush(tally).map(|()| false),
                result => result?,
            };
            let arrived = now();
            self.received += count as u64;
            tally.bytes_received += count as u64;
            io.plain.clear();
            let closed = match slowed(plan.slowdown, || self.session.receive(&io.wire[..count], &mut io.plain)) {
                Ok(closed) => closed || count == 0,
                Err(failure) => {
                    // The alert tells the server why.
                    let _ = self.flush(tally);
                    return Err(failure);
                }
            };
            if self.handshake.is_none() && !self.session.is_handshaking() {
                self.after_handshake(plan, tally)?;
            }
            if !io.plain.is_empty() && plan.requests > 0 {
                if self.first_response.is_none() {
                    self.first_response = Some(arrived - self.scheduled);
                }
                self.response.feed(&io.plain).map_err(|detail| Failure::new("http", detail))?;
            }
            let answered = self.response.is_done() || (closed && self.response.ends_at_close());
            if answered && self.after_response(plan, tally) {
                return Ok(true);
            }
            if closed {
                return match self.handshake {
                    None => Err(Failure::new("closed", "the server closed the connection during the handshake")),
                    Some(_) if plan.requests == 0 => Ok(true),
                    Some(_) => Err(Failure::new("closed", "the server closed the connection before it had answered")),
                };
            }
            self.flush(tally)?;
            // A short read has emptied the socket, and new data brings a new event. A close that came with it does not.
            if count < io.wire.len() && !hung_up {
                return Ok(false);
            }
        }
    }

    fn after_handshake(&mut self, plan: &Plan, tally: &mut Tally) -> Result<(), Failure> {
        let time = now() - self.hello_sent.unwrap_or(self.opened);
        self.handshake = Some(time);
        if self.session.is_resumed() {
            tally.resumed_handshakes += 1;
            tally.resumed_handshake_bytes += self.received;
            tally.resumed_handshake_us.record(time);
        } else {
            tally.full_handshakes += 1;
            tally.full_handshake_bytes += self.received;
            tally.full_handshake_us.record(time);
            tally.hello_retries += u64::from(self.session.was_retried());
            tally.note(self.session.negotiated(), 1);
        }
        if plan.requests > 0 {
            self.request(plan, tally);
            return Ok(());
        }
        // Waiting for the server's close shows that it took our Finished, and collects TLS 1.3's late tickets.
        self.session.close();
        self.flush(tally)?;
        let _ = self.socket.shutdown(Shutdown::Write);
        Ok(())
    }

    fn request(&mut self, plan: &Plan, tally: &mut Tally) {
        self.session.send(plan.request.as_bytes());
        self.response = Response::new(plan.is_head());
        tally.requests += 1;
    }

    fn after_response(&mut self, plan: &Plan, tally: &mut Tally) -> bool {
        self.responses += 1;
        tally.responses += 1;
        tally.body_bytes += self.response.body_bytes;
        *tally.statuses.entry(self.response.status).or_default() += 1;
        if self.responses < plan.requests {
            self.request(plan, tally);
            return false;
        }
        // Without close_notify OpenSSL drops the session from its cache. The server may have gone first.
        self.session.close();
        let _ = self.flush(tally);
        true
    }
}
