//! Waits for a whole ClientHello, and tags the connection for its arm's filter chain. The ClientHello is only peeked
//! at, so BoringSSL reads the same bytes afterwards. The filter named `process` only brings the module's settings.

use super::{Buffer, Host, STATE_ARM, STATE_ID, STATE_TAGS, guarded, into_pointer, take_back};
use crate::config::Listener;
use crate::connection::IncomingConnection;
use crate::hello::{self, Hello, Parsed};
use crate::process::{Process, lock, process};
use crate::record::unmapped;
use crate::split::{Arm, Split};
use crate::worker::with_worker;
use crate::{selection, socket, tags};
use std::os::fd::RawFd;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Instant, SystemTime};

const CONTINUE: u32 = 0;
const WAIT: u32 = 1;
/// Enough for nearly every ClientHello. Envoy clears a buffer of this size for each connection.
const FIRST_READ_BYTES: usize = 2560;

unsafe extern "C" {
    fn envoy_dynamic_module_callback_is_validation_mode() -> bool;
    fn envoy_dynamic_module_callback_listener_filter_get_buffer_chunk(host: Host, chunk: *mut Buffer) -> bool;
    fn envoy_dynamic_module_callback_listener_filter_get_remote_address(
        host: Host,
        address: *mut Buffer,
        port: *mut u32,
    ) -> bool;
    fn envoy_dynamic_module_callback_listener_filter_get_requested_application_protocols_size(host: Host) -> usize;
    fn envoy_dynamic_module_callback_listener_filter_get_requested_application_protocols(
        host: Host,
        out: *mut Buffer,
    ) -> bool;
    fn envoy_dynamic_module_callback_listener_filter_set_requested_application_protocols(
        host: Host,
        protocols: *const Buffer,
        count: usize,
    );
    fn envoy_dynamic_module_callback_listener_filter_get_socket_fd(host: Host) -> i64;
    fn envoy_dynamic_module_callback_listener_filter_set_filter_state(host: Host, key: Buffer, value: Buffer) -> bool;
}

struct Config {
    listener: Listener,
    is_public: bool,
}

struct Filter {
    config: *const Config,
    accepted: SystemTime,
    read_bytes: usize,
}

extern "C" fn at_exit() {
    guarded(|| process().map(Process::finish));
}

/// Loads the module's settings. An Envoy that only validates its config starts no threads, and so leaves nothing in the
/// shared folder.
unsafe fn load_process(settings: Buffer) -> Option<()> {
    let process = Process::new(unsafe { settings.json() }?).install()?;
    if unsafe { envoy_dynamic_module_callback_is_validation_mode() } {
        return Some(());
    }
    unsafe { libc::atexit(at_exit) };
    process.start()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn envoy_dynamic_module_on_listener_filter_config_new(
    _: Host,
    name: Buffer,
    config: Buffer,
) -> *mut Config {
    into_pointer(guarded(|| unsafe {
        if name.bytes() == b"process" {
            return load_process(config).map(|()| Config { listener: Listener::default(), is_public: false });
        }
        let listener: Listener = config.json()?;
        let is_public = listener.arm.is_none();
        process()?.counts.listeners.fetch_add(is_public.into(), Relaxed);
        Some(Config { listener, is_public })
    }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn envoy_dynamic_module_on_listener_filter_config_destroy(config: *mut Config) {
    guarded(|| Some(process()?.counts.listeners.fetch_sub(unsafe { take_back(config) }?.is_public.into(), Relaxed)));
}

#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_listener_filter_new(config: *const Config, _host: Host) -> *mut Filter {
    Box::into_raw(Box::new(Filter { config, accepted: SystemTime::now(), read_bytes: FIRST_READ_BYTES }))
}

unsafe fn set_state(host: Host, key: &str, value: &str) {
    unsafe { envoy_dynamic_module_callback_listener_filter_set_filter_state(host, Buffer::of(key), Buffer::of(value)) };
}

unsafe fn descriptor(host: Host) -> RawFd {
    unsafe { envoy_dynamic_module_callback_listener_filter_get_socket_fd(host) }.try_into().unwrap_or(-1)
}

unsafe fn add_to_protocols(host: Host, tags: &[String]) {
    unsafe {
        let count = envoy_dynamic_module_callback_listener_filter_get_requested_application_protocols_size(host);
        let mut asked = vec![Buffer::of(""); count];
        if count > 0 {
            envoy_dynamic_module_callback_listener_filter_get_requested_application_protocols(host, asked.as_mut_ptr());
        }
        let asked: Vec<_> = asked.into_iter().map(|protocol| protocol.bytes()).collect();
        if tags.is_empty() && !asked.iter().any(|protocol| tags::looks_like_tag(protocol)) {
            return;
        }
        // The list is a copy: Envoy frees the client's before it reads the new one.
        let list = tags::among_protocols(tags, &asked);
        let buffers: Vec<_> = list.iter().map(Buffer::of).collect();
        let (start, count) = (buffers.as_ptr(), buffers.len());
        envoy_dynamic_module_callback_listener_filter_set_requested_application_protocols(host, start, count);
    }
}

fn tags_for(process: &Process, split: &Split, site: &str, arm: Arm, hello: Option<&Hello>) -> Vec<String> {
    let twins = lock(&process.twins).clone();
    let steering = twins.iter().filter(|(_, offer)| {
        let known = hello.zip(split.certificates_of(offer));
        known.is_some_and(|(hello, certificates)| selection::needs_steering(hello, split.actual(offer), &certificates))
    });
    tags::tags_of(site, split.served_as(arm), steering.map(|(key, _)| key.as_str()))
}

/// Chooses the arm. Gives no tags for a connection that is not the experiment's.
unsafe fn assign_arm(host: Host, filter: &Filter, hello: Option<(Hello, Instant)>) -> Option<Vec<String>> {
    let (process, listener) = (process()?, &unsafe { &*filter.config }.listener);
    let server_name = hello.as_ref().map_or(&[][..], |(hello, _)| &hello.server_name);
    let site = tags::site_of(&process.settings, server_name, listener.is_exclusive)?;
    let address = unsafe {
        Buffer::filled_by(|out| envoy_dynamic_module_callback_listener_filter_get_remote_address(host, out, &mut 0))
    };
    let address = unmapped(std::str::from_utf8(address?).ok()?).to_owned();
    let split = lock(&process.split).clone();
    if split.is_bypassed && listener.arm.is_none() {
        return None;
    }
    let arm = listener.arm.as_ref().map_or_else(|| split.arm_of(&address), |name| split.arm_named(name));
    let remembered = split.digest_of(arm).zip(hello.as_ref()).filter(|_| listener.arm.is_none());
    let attempt =
        remembered.and_then(|(served, (hello, at))| process.chances.attempt(&address, &site, served, hello, *at));
    let serving = if attempt.is_some_and(|attempt| attempt.is_second_chance) { Arm::Control } else { arm };
    let tags = tags_for(process, &split, &site, serving, hello.as_ref().map(|(hello, _)| hello));
    with_worker(|worker| unsafe {
        let id = worker.new_id();
        if listener.shows_id {
            set_state(host, STATE_ID, &id);
            set_state(host, STATE_ARM, split.name_of(arm));
        }
        let (accepted, descriptor) = (filter.accepted, descriptor(host));
        worker.incoming = Some(IncomingConnection { id, address, accepted, split, arm, attempt, hello, descriptor });
        Some(tags)
    })
}

/// `input` is all that the client has sent so far.
unsafe fn inspect(host: Host, filter: &mut Filter, input: &[u8]) -> Option<u32> {
    let now = Instant::now();
    with_worker(|worker| worker.incoming.take());
    let hello = match hello::parse(input) {
        Parsed::Incomplete => {
            if input.len() >= filter.read_bytes {
                filter.read_bytes = hello::LONGEST_INPUT;
            }
            return Some(WAIT);
        }
        Parsed::NotHello => None,
        Parsed::Hello(hello) => Some((hello, now)),
    };
    unsafe {
        let tags = assign_arm(host, filter, hello).unwrap_or_default();
        if !(*filter.config).listener.has_matcher {
            add_to_protocols(host, &tags);
        } else if !tags.is_empty() {
            set_state(host, STATE_TAGS, &tags::as_text(&tags));
        }
    }
    Some(CONTINUE)
}

/// Peeks at once. On a busy edge the ClientHello is usually there already, which spares Envoy a timer, a buffer and a
/// turn of its loop.
#[unsafe(no_mangle)]
unsafe extern "C" fn envoy_dynamic_module_on_listener_filter_on_accept(host: Host, filter: &mut Filter) -> u32 {
    guarded(|| unsafe { inspect(host, filter, socket::peek(descriptor(host), &mut [0; FIRST_READ_BYTES])) })
        .unwrap_or(CONTINUE)
}

#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_listener_filter_get_max_read_bytes(_host: Host, filter: &Filter) -> usize {
    filter.read_bytes
}

#[unsafe(no_mangle)]
unsafe extern "C" fn envoy_dynamic_module_on_listener_filter_on_data(host: Host, filter: &mut Filter, _: usize) -> u32 {
    let status = guarded(|| unsafe {
        let input = Buffer::filled_by(|out| envoy_dynamic_module_callback_listener_filter_get_buffer_chunk(host, out))?;
        inspect(host, filter, input)
    });
    status.unwrap_or(CONTINUE)
}

#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_listener_filter_on_close(_host: Host, _filter: &Filter) {}

#[unsafe(no_mangle)]
unsafe extern "C" fn envoy_dynamic_module_on_listener_filter_destroy(filter: *mut Filter) {
    unsafe { take_back(filter) };
}

// Envoy wants the rest to exist, although they have nothing to do.
#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_listener_filter_scheduled(_host: Host, _filter: Host, _event: u64) {}

#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_listener_filter_config_scheduled(_host: Host, _config: Host, _event: u64) {}
