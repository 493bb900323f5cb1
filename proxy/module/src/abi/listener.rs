//! Waits for a whole ClientHello. It is only peeked at, so BoringSSL reads the same bytes afterwards.
//! Then it gives the listener's matcher the text that decides the arm.
//! A client that Envoy's choice of certificate would fail is marked, so that the listener's matcher gives it RSA.

use super::{Buffer, Host, STATE_ID, STATE_UNIT, guarded, into_pointer};
use crate::config::Listener;
use crate::connection::Greeting;
use crate::hello::{self, Parsed};
use crate::record::unit_of;
use crate::worker::with_worker;
use crate::{selection, socket};
use std::os::fd::RawFd;
use std::time::{Instant, SystemTime};

const CONTINUE: u32 = 0;
const WAIT: u32 = 1;
/// Enough for nearly every ClientHello. Envoy clears a buffer of this size for each connection.
const FIRST_READ_BYTES: usize = 2560;

unsafe extern "C" {
    fn envoy_dynamic_module_callback_listener_filter_get_buffer_chunk(host: Host, chunk: *mut Buffer) -> bool;
    fn envoy_dynamic_module_callback_listener_filter_get_remote_address(
        host: Host,
        address: *mut Buffer,
        port: *mut u32,
    ) -> bool;
    fn envoy_dynamic_module_callback_listener_filter_get_socket_fd(host: Host) -> i64;
    fn envoy_dynamic_module_callback_listener_filter_set_filter_state(host: Host, key: Buffer, value: Buffer) -> bool;
}

struct Filter {
    config: *const Listener,
    accepted: SystemTime,
    read_bytes: usize,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn envoy_dynamic_module_on_listener_filter_config_new(
    _: Host,
    _name: Buffer,
    config: Buffer,
) -> *mut Listener {
    into_pointer(guarded(|| Listener::parse(unsafe { config.text() }?)))
}

#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_listener_filter_config_destroy(_config: Box<Listener>) {}

#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_listener_filter_new(config: *const Listener, _host: Host) -> *mut Filter {
    Box::into_raw(Box::new(Filter { config, accepted: SystemTime::now(), read_bytes: FIRST_READ_BYTES }))
}

unsafe fn set_state(host: Host, key: &str, value: &str) {
    unsafe { envoy_dynamic_module_callback_listener_filter_set_filter_state(host, Buffer::of(key), Buffer::of(value)) };
}

unsafe fn descriptor(host: Host) -> RawFd {
    unsafe { envoy_dynamic_module_callback_listener_filter_get_socket_fd(host) }.try_into().unwrap_or(-1)
}

/// `input` is all that the client has sent so far.
unsafe fn inspect(host: Host, filter: &mut Filter, input: &[u8]) -> Option<u32> {
    let now = Instant::now();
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
    let config = unsafe { &*filter.config };
    for (key, offer) in &config.steering {
        if hello.as_ref().is_some_and(|(hello, _)| selection::is_steered(hello, offer)) {
            unsafe { set_state(host, key, "1") };
        }
    }
    with_worker(|worker| unsafe {
        let id = worker.new_id();
        if config.shows_id {
            set_state(host, STATE_ID, &id);
        }
        let address = Buffer::filled_by(|out| {
            envoy_dynamic_module_callback_listener_filter_get_remote_address(host, out, &mut 0)
        });
        set_state(host, STATE_UNIT, &unit_of(std::str::from_utf8(address.unwrap_or_default()).ok()?));
        worker.greeting = Some(Greeting { id, accepted: filter.accepted, hello, descriptor: descriptor(host) });
        Some(CONTINUE)
    })
}

/// On a busy edge the ClientHello is usually there by now, which spares Envoy a timer, a buffer and a turn of its loop.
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
extern "C" fn envoy_dynamic_module_on_listener_filter_destroy(_filter: Box<Filter>) {}

// Envoy wants the rest to exist, although they have nothing to do.
#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_listener_filter_scheduled(_host: Host, _filter: Host, _event: u64) {}

#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_listener_filter_config_scheduled(_host: Host, _config: Host, _event: u64) {}
