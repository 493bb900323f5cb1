//! An emulated network between two namespaces: `far` for clients, `near` for servers. link.ts is its only caller.
//!
//!     firstflight-link run RTT_MS JITTER_MS LOSS_PERCENT DOWN_KBPS UP_KBPS QUEUE_BYTES SEED   (a rate of 0 is unlimited)
//!     firstflight-link enter HANDLE COMMAND [ARGUMENT…]
//!
//! `run` answers each request line on stdin with a line of JSON, and ends with its stdin.
mod interface;
mod namespace;
mod relay;
mod shaper;
mod sys;
mod wire;

use namespace::Namespace;
use shaper::{Shape, Shaper};
use socket2::{Domain, SockRef, Socket, Type};
use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{env, thread};
use sys::{invalid, parse};
use wire::Wire;

// 198.18.0.0/15 is reserved for benchmarks (RFC 2544).
const NEAR: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
const FAR: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 2);
const FORWARDS: Ipv4Addr = Ipv4Addr::new(198, 19, 0, 1);
/// sysexits.h's EX_UNAVAILABLE.
const UNAVAILABLE: u8 = 69;

struct Link {
    near: &'static Namespace,
    far: &'static Namespace,
    up: &'static Wire<'static>,
    down: &'static Wire<'static>,
    /// The servers behind each forwarded address. Forwarding an address again replaces them.
    forwards: HashMap<SocketAddr, &'static Mutex<Vec<SocketAddr>>>,
    /// The congestion control with which the relay sends to clients.
    congestion: String,
}

fn forever<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

impl Link {
    fn open(settings: &[f64; 7]) -> io::Result<Self> {
        let [rtt_ms, jitter_ms, loss_percent, down_kbps, up_kbps, queue_bytes, seed] = *settings;
        let (near, far) = (forever(Namespace::new()?), forever(Namespace::new()?));
        let near_end = forever(near.within(|| interface::create(NEAR, 16))?);
        near.within(|| interface::set_address("lo:1", FORWARDS, 16))?;
        let far_end = forever(far.within(|| interface::create(FAR, 15))?);
        let (up, down) = (forever(Wire::new(far_end, near_end)?), forever(Wire::new(near_end, far_end)?));
        for (wire, kbps, seed) in [(up, up_kbps, seed as u64), (down, down_kbps, !(seed as u64))] {
            let shape = Shape {
                delay: Duration::from_secs_f64(rtt_ms / 2e3),
                jitter: Duration::from_secs_f64(jitter_ms / 2e3),
                bits_per_second: (kbps > 0.0).then_some(kbps * 1e3),
                loss: loss_percent / 100.0,
                queue_bytes,
            };
            let shaper = Shaper::new(shape, seed, Instant::now());
            thread::spawn(move || wire.run(shaper));
        }
        Ok(Self { near, far, up, down, forwards: HashMap::new(), congestion: "cubic".into() })
    }

    fn answer(&mut self, request: &str) -> io::Result<String> {
        match &request.split(' ').collect::<Vec<_>>()[..] {
            ["forward", address, servers @ ..] => {
                let address = parse(address)?;
                let servers = servers.iter().map(|server| parse(server)).collect::<io::Result<Vec<_>>>()?;
                if let Some(current) = self.forwards.get(&address) {
                    *current.lock().unwrap() = servers;
                } else {
                    let listener = self.near.within(|| relay::listen(address))?;
                    SockRef::from(&listener).set_tcp_congestion(self.congestion.as_bytes())?;
                    let current = forever(Mutex::new(servers));
                    self.forwards.insert(address, current);
                    let dial = move |client: &TcpStream| {
                        let servers = current.lock().unwrap().clone();
                        relay::dial_for(client, &servers)
                    };
                    relay::serve(listener, forever(dial));
                }
            }
            ["congestion", name] => {
                self.near
                    .within(|| Socket::new(Domain::IPV4, Type::STREAM, None))?
                    .set_tcp_congestion(name.as_bytes())?;
                self.congestion = name.to_string();
            }
            ["stats"] => return Ok(format!(r#"{{"up":{},"down":{}}}"#, self.up.report(), self.down.report())),
            _ => return Err(invalid(format!("unknown request {request}"))),
        }
        Ok("{}".into())
    }
}

fn run(arguments: &[OsString]) -> io::Result<()> {
    let numbers = arguments.iter().map(|text| parse(&text.to_string_lossy())).collect::<io::Result<Vec<f64>>>()?;
    let settings = <[f64; 7]>::try_from(numbers).ok().filter(|all| all.iter().all(|n| (0.0..1e15).contains(n)));
    let settings = settings.ok_or_else(|| invalid("run takes seven numbers, none negative".into()))?;
    let unprivileged = namespace::gain_rights()?;
    let mut link = Link::open(&settings)?;
    let (near, far) = (link.near.handle(), link.far.handle());
    // A failed write means that our caller is gone, and then stdin ends too.
    let greeting = format!(r#"{{"near":"{near}","far":"{far}","unprivileged":{unprivileged}}}"#);
    let _ = writeln!(io::stdout(), "{greeting}");
    for request in io::stdin().lines().map_while(Result::ok) {
        let answer = link.answer(&request).unwrap_or_else(|error| format!(r#"{{"error":{:?}}}"#, error.to_string()));
        let _ = writeln!(io::stdout(), "{answer}");
    }
    link.far.evict();
    link.near.evict();
    Ok(())
}

fn enter(handle: &str, program: OsString, arguments: &[OsString]) -> io::Result<()> {
    namespace::enter(handle)?;
    let error = Command::new(&program).args(arguments).exec();
    sys::during(&format!("cannot run {}", program.to_string_lossy()), Err(error))
}

fn main() -> ExitCode {
    let arguments: Vec<OsString> = env::args_os().skip(1).collect();
    let (result, failure) = match &arguments[..] {
        [verb, handle, program, rest @ ..] if verb == "enter" => {
            (enter(&handle.to_string_lossy(), program.clone(), rest), 127)
        }
        [verb, rest @ ..] if verb == "run" => (run(rest), UNAVAILABLE),
        _ => (Err(invalid("the first argument must be run or enter".into())), 2),
    };
    result.map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::from(failure)
        },
        |()| ExitCode::SUCCESS,
    )
}
