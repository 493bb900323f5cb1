//! Reads a plan as JSON on stdin, makes its TLS connections, and prints a report as JSON.
//! With the argument `primitives` it times single operations instead.
//! `runner.ts` is the typed way in. SIGTERM ends a run early, with its report.

mod clock;
mod connection;
mod http;
mod libssl;
mod plan;
mod primitives;
mod report;
mod schedule;
mod tls;
mod worker;

use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use plan::{Library, Plan};
use report::{Report, Tally};
use schedule::Shared;
use tls::Backend;
use worker::Worker;

pub static STOP: AtomicBool = AtomicBool::new(false);

extern "C" fn ask_to_stop(_signal: libc::c_int) {
    STOP.store(true, Ordering::Relaxed);
}

fn prepare_process() {
    // SAFETY: the handler only stores to an atomic, and `limit` outlives both calls.
    unsafe {
        libc::signal(libc::SIGTERM, ask_to_stop as *const () as libc::sighandler_t);
        // Load must not outlive whoever asked for it.
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM);
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            limit.rlim_cur = limit.rlim_max;
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
    }
}

/// Runs `work` on every worker, each in its own thread.
fn in_parallel<W: Send, T: Send>(
    workers: &mut [W],
    work: impl Fn(&mut W) -> std::io::Result<T> + Sync,
) -> Result<Vec<T>, String> {
    // A new thread would have to seed its random generator again, on the clock.
    if let [only] = workers {
        return work(only).map(|result| vec![result]).map_err(|error| error.to_string());
    }
    std::thread::scope(|scope| {
        let threads: Vec<_> = workers.iter_mut().map(|worker| scope.spawn(|| work(worker))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap().map_err(|error| error.to_string())).collect()
    })
}

fn run<B: Backend>(plan: &Plan) -> Result<Report, String> {
    let shared = Shared::default();
    let mut workers =
        (0..plan.threads).map(|index| Worker::<B>::new(plan, &shared, index)).collect::<Result<Vec<_>, _>>()?;
    let priming_connections = in_parallel(&mut workers, Worker::prime)?.iter().sum();

    let server_before = clock::processes_cpu(&plan.server_pids);
    let start = clock::now();
    let tallies = in_parallel(&mut workers, |worker| worker.measure(start))?;
    let elapsed = clock::now() - start;
    if !plan.server_pids.is_empty() {
        // The server still has the last connections to close and log.
        std::thread::sleep(Duration::from_millis(10));
    }
    let server_cpu = clock::processes_cpu(&plan.server_pids).zip(server_before).map(|(after, before)| after - before);
    let tally = tallies.into_iter().reduce(Tally::merge).expect("there is at least one thread");
    Ok(Report::new(plan, tally, priming_connections, elapsed, server_cpu))
}

fn main() -> ExitCode {
    prepare_process();
    // An empty line tells the runner that SIGTERM is now safe.
    println!();
    let input = std::io::stdin().lock();
    if std::env::args().nth(1).as_deref() == Some("primitives") {
        return print(primitives::run(input));
    }
    print(Plan::read(input).and_then(|plan| match plan.library {
        Library::Rustls => run::<tls::modern::Rustls>(&plan),
        Library::Openssl => run::<tls::legacy::OpenSsl>(&plan),
    }))
}

fn print(report: Result<impl serde::Serialize, String>) -> ExitCode {
    match report {
        Ok(report) => {
            println!("{}", serde_json::to_string(&report).expect("a report is plain data"));
            ExitCode::SUCCESS
        }
        Err(message) => {
            eprintln!("{message}");
            ExitCode::from(2)
        }
    }
}
