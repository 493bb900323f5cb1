//! Joins a connection in one namespace to a server in another. This is the one way to the host's servers that needs
//! neither root nor a route on the host.
use socket2::{Domain, SockRef, Socket, Type};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::thread;
use std::time::Duration;

const RTT_SOURCES: Ipv4Addr = Ipv4Addr::new(127, 192, 0, 0);
/// The largest RTT that the source address can encode. The next value would be loopback's broadcast address.
const LARGEST_RTT_US: u32 = (1 << 22) - 2;
/// The offset of `tcpi_min_rtt` in `struct tcp_info`, in 32-bit words. glibc's copy of the struct ends before it.
const MIN_RTT_WORD: usize = 37;

/// The server's own socket sees only loopback, so the source address tells it the RTT of the connection behind:
/// 127.192.0.0 plus microseconds, or plus nothing if unknown. The store decodes this for probe connections.
fn source_for(rtt_us: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(RTT_SOURCES.to_bits() + if rtt_us <= LARGEST_RTT_US { rtt_us } else { 0 })
}

/// The kernel gives u32::MAX while it has no sample.
fn min_rtt_us(stream: &TcpStream) -> u32 {
    let mut info = [u32::MAX; MIN_RTT_WORD + 1];
    let mut size = size_of_val(&info) as libc::socklen_t;
    // SAFETY: the pointer and size describe `info`.
    unsafe {
        libc::getsockopt(stream.as_raw_fd(), libc::SOL_TCP, libc::TCP_INFO, info.as_mut_ptr().cast(), &raw mut size)
    };
    info[MIN_RTT_WORD]
}

fn connect(source: Option<Ipv4Addr>, server: SocketAddr) -> io::Result<TcpStream> {
    let socket = Socket::new(Domain::for_address(server), Type::STREAM, None)?;
    if let Some(source) = source {
        socket.bind(&SocketAddr::from((source, 0)).into())?;
    }
    socket.connect_timeout(&server.into(), Duration::from_secs(10))?;
    Ok(socket.into())
}

/// Connects to the first of `servers` that answers, on behalf of a client that came over the link.
pub fn dial_for(client: &TcpStream, servers: &[SocketAddr]) -> Option<TcpStream> {
    let source = source_for(min_rtt_us(client));
    servers.iter().find_map(|&server| {
        match connect(server.is_ipv4().then_some(source), server) {
            // A loopback source cannot leave this machine, and the kernel says so before it sends anything.
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => connect(None, server).ok(),
            result => result.ok(),
        }
    })
}

fn reset_on_close(stream: &TcpStream) {
    let _ = SockRef::from(stream).set_linger(Some(Duration::ZERO));
}

/// Passes on bytes, and then the way that they ended: the edge tells a hang-up from a reset.
fn pump(mut from: &TcpStream, mut to: &TcpStream) {
    let mut buffer = [0; 32 * 1024];
    let _ = to.set_nodelay(true);
    let _ = loop {
        match from.read(&mut buffer) {
            Ok(0) => break to.shutdown(Shutdown::Write),
            Ok(length) if to.write_all(&buffer[..length]).is_ok() => {}
            Ok(_) => return,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(_) => {
                reset_on_close(to);
                // Wakes the other direction without sending anything.
                break to.shutdown(Shutdown::Read);
            }
        }
    };
}

fn small_thread() -> thread::Builder {
    thread::Builder::new().stack_size(128 * 1024)
}

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let listener = TcpListener::bind(address)?;
    SockRef::from(&listener).listen(4096)?;
    Ok(listener)
}

pub type Dial = dyn Fn(&TcpStream) -> Option<TcpStream> + Sync;

/// Relays each connection to the one that `dial` makes for it, until the process ends.
pub fn serve(listener: TcpListener, dial: &'static Dial) {
    thread::spawn(move || {
        loop {
            let Ok((client, _)) = listener.accept() else {
                // Out of descriptors.
                thread::sleep(Duration::from_millis(10));
                continue;
            };
            let _ = small_thread().spawn(move || {
                let Some(server) = dial(&client) else { return reset_on_close(&client) };
                thread::scope(|scope| {
                    if small_thread().spawn_scoped(scope, || pump(&server, &client)).is_ok() {
                        pump(&client, &server);
                    }
                });
            });
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_source_address_holds_the_rtt_or_nothing() {
        assert_eq!(source_for(300_000), Ipv4Addr::new(127, 196, 147, 224));
        assert_eq!(source_for(LARGEST_RTT_US), Ipv4Addr::new(127, 255, 255, 254));
        assert_eq!(source_for(LARGEST_RTT_US + 1), RTT_SOURCES);
        assert_eq!(source_for(u32::MAX), RTT_SOURCES);
    }
}
