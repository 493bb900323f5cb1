//! One thread's event loop.

use std::collections::VecDeque;
use std::io;
use std::net::IpAddr;
use std::sync::atomic::Ordering;
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

use crate::clock::{self, Timer, now};
use crate::connection::{Buffers, Connection};
use crate::plan::Plan;
use crate::report::{Failure, Sample, Tally, micros};
use crate::schedule::{Shared, Timetable, resumes};
use crate::tls::{Backend, Session};

const TIMER: Token = Token(usize::MAX);
/// How often deadlines and SIGTERM are looked at.
const TICK: Duration = Duration::from_millis(50);

pub struct Worker<'a, B: Backend> {
    plan: &'a Plan,
    shared: &'a Shared,
    index: usize,
    backend: B,
    poll: Poll,
    events: Events,
    timer: Timer,
    buffers: Buffers,
    slots: Vec<Option<Connection<B::Session>>>,
    free: Vec<usize>,
    /// A client returns from the address it left from, because each arm has its own ticket key.
    tickets: VecDeque<(B::Ticket, Option<IpAddr>)>,
    /// Resumptions that were due when no ticket was at hand.
    owed: u64,
    start: Duration,
    next_sweep: Duration,
    tally: Tally,
}

impl<'a, B: Backend> Worker<'a, B> {
    pub fn new(plan: &'a Plan, shared: &'a Shared, index: usize) -> Result<Self, String> {
        let share = (plan.concurrency + index) / plan.threads;
        let system = || {
            let (poll, timer) = (Poll::new()?, Timer::new()?);
            poll.registry().register(&mut SourceFd(&timer.descriptor()), TIMER, Interest::READABLE)?;
            io::Result::Ok((poll, timer))
        };
        let (poll, timer) = system().map_err(|error| error.to_string())?;
        let mut backend = B::new(plan)?;
        // The first ClientHello seeds the random generator, which takes tens of milliseconds.
        backend.start(None).map_err(|failure| failure.detail)?;
        Ok(Worker {
            plan,
            shared,
            index,
            backend,
            poll,
            events: Events::with_capacity(256),
            timer,
            buffers: Buffers::default(),
            slots: (0..share).map(|_| None).collect(),
            free: (0..share).collect(),
            tickets: VecDeque::new(),
            owed: 0,
            start: Duration::ZERO,
            next_sweep: Duration::ZERO,
            tally: Tally::default(),
        })
    }

    fn is_idle(&self) -> bool {
        self.free.len() == self.slots.len()
    }

    /// Fetches a ticket for each slot before the clock starts: a TLS 1.3 ticket is used once. Gives the count.
    pub fn prime(&mut self) -> io::Result<u64> {
        let resumptions = (u128::from(self.plan.connections) * u128::from(self.plan.reuse_ppm) / 1_000_000) as u64;
        for _ in 0..resumptions.min(self.slots.len() as u64) {
            self.open(false, now());
        }
        while !self.is_idle() {
            self.turn()?;
        }
        Ok(std::mem::take(&mut self.tally).connections)
    }

    pub fn measure(&mut self, start: Duration) -> io::Result<Tally> {
        let (cpu, wait) = (clock::thread_cpu(), clock::thread_wait());
        let mut timetable = Timetable::of(self.plan, self.index);
        let duration = Duration::from_millis(self.plan.duration_ms);
        let mut ended = None;
        self.start = start;
        while ended.is_none() || !self.is_idle() {
            ended = ended.or_else(|| self.open_due(&mut timetable, duration));
            if ended.is_none() || !self.is_idle() {
                self.turn()?;
            }
        }
        let missed = timetable.zip(ended).map(|(timetable, end)| timetable.due_before(end, self.plan.connections));
        self.tally.unstarted = missed.unwrap_or(0);
        self.tally.client_cpu_us = micros(clock::thread_cpu() - cpu);
        self.tally.client_wait_us = clock::thread_wait().zip(wait).map(|(after, before)| micros(after - before));
        Ok(std::mem::take(&mut self.tally))
    }

    /// Starts the connections whose time has come. Once no more will start, gives the time into the run.
    fn open_due(&mut self, timetable: &mut Option<Timetable>, duration: Duration) -> Option<Duration> {
        loop {
            let elapsed = now() - self.start;
            let due = timetable.as_ref().map_or(elapsed, Timetable::next);
            // A connection due just before the end still starts, unless the server has kept it waiting.
            let is_over = elapsed >= duration && (due >= duration || self.free.is_empty() || elapsed >= duration * 2);
            if is_over || crate::STOP.load(Ordering::Relaxed) {
                return Some(elapsed.min(duration));
            }
            if self.free.is_empty() {
                return None;
            }
            if due > elapsed {
                self.timer.set(self.start + due.min(duration));
                return None;
            }
            let Some(number) = self.shared.claim(self.plan.connections) else { return Some(Duration::ZERO) };
            if let Some(timetable) = timetable {
                timetable.advance();
                self.tally.start_delay_us.record(elapsed - due);
            }
            self.owed += u64::from(resumes(number, self.plan.reuse_ppm));
            self.open(self.owed > 0, self.start + due);
        }
    }

    fn open(&mut self, resume: bool, scheduled: Duration) {
        let (ticket, source) = match resume.then(|| self.tickets.pop_front()).flatten() {
            Some((ticket, source)) => {
                self.owed -= 1;
                self.tally.sessions_offered += 1;
                (Some(ticket), source)
            }
            None => (None, self.plan.source(self.shared.next_client())),
        };
        self.tally.connections += 1;
        let opened =
            self.backend.start(ticket).and_then(|session| Ok(Connection::open(self.plan, session, source, scheduled)?));
        let mut connection = match opened {
            Ok(connection) => connection,
            Err(failure) => return self.record(None, scheduled, Err(failure)),
        };
        let slot = self.free.pop().expect("the caller saw a free slot");
        let sent = connection.flush(&mut self.tally).and_then(|()| {
            let interest = Interest::READABLE | Interest::WRITABLE;
            Ok(self.poll.registry().register(&mut connection.socket, Token(slot), interest)?)
        });
        self.slots[slot] = Some(connection);
        if sent.is_err() {
            self.finish(slot, sent);
        }
    }

    fn turn(&mut self) -> io::Result<()> {
        let mut events = std::mem::replace(&mut self.events, Events::with_capacity(0));
        match self.poll.poll(&mut events, Some(TICK)) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
        for event in events.iter().filter(|event| event.token() != TIMER) {
            let slot = event.token().0;
            let Some(connection) = &mut self.slots[slot] else { continue };
            let hung_up = event.is_read_closed() || event.is_error();
            let outcome = if event.is_readable() || hung_up {
                connection.advance(self.plan, hung_up, &mut self.buffers, &mut self.tally)
            } else {
                connection.flush(&mut self.tally).map(|()| false)
            };
            if !matches!(outcome, Ok(false)) {
                self.finish(slot, outcome.map(drop));
            }
        }
        self.events = events;
        self.sweep();
        Ok(())
    }

    fn sweep(&mut self) {
        let (time, timeout) = (now(), Duration::from_millis(self.plan.timeout_ms));
        if time < self.next_sweep {
            return;
        }
        self.next_sweep = time + TICK;
        for slot in 0..self.slots.len() {
            if self.slots[slot].as_ref().is_some_and(|connection| time - connection.opened > timeout) {
                self.finish(slot, Err(Failure::new("timeout", format!("not finished after {timeout:?}"))));
            }
        }
    }

    fn finish(&mut self, slot: usize, outcome: Result<(), Failure>) {
        let mut connection = self.slots[slot].take().expect("the slot is in use");
        self.free.push(slot);
        self.record(Some(&connection), connection.scheduled, outcome);
        let source = connection.source;
        for ticket in B::tickets(&mut connection.session) {
            if self.tickets.len() == 4 * self.slots.len() {
                self.tickets.pop_front();
            }
            self.tickets.push_back((ticket, source));
        }
    }

    fn record(&mut self, connection: Option<&Connection<B::Session>>, start: Duration, outcome: Result<(), Failure>) {
        let first_response = connection.and_then(|connection| connection.first_response);
        if self.plan.samples {
            self.tally.samples.push(Sample {
                source: connection.and_then(|connection| connection.socket.local_addr().ok()),
                start_us: micros(start - self.start),
                handshake_us: connection.and_then(|connection| connection.handshake).map(micros),
                first_response_us: first_response.map(micros),
                resumed: connection.and_then(|it| it.handshake.map(|_| it.session.is_resumed())),
                error: outcome.as_ref().err().map(|failure| failure.kind),
            });
        }
        if let Err(failure) = outcome {
            return self.tally.fail(failure);
        }
        self.tally.completed += 1;
        self.tally.fetch_us.record(now() - start);
        if let Some(time) = first_response {
            self.tally.first_response_us.record(time);
        }
    }
}
