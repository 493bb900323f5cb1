//! Waits for a whole ClientHello. It is only peeked at, so BoringSSL reads the same bytes afterwards.

use super::{Buffer, Host, STATE_ID, guarded};
use crate::connection::Greeting;
use crate::hello::{self, Parsed};
use crate::socket;
use crate::worker::with_worker;
use std::os::fd::RawFd;
use std::time::{Instant, SystemTime};

const CONTINUE: u32 = 0;
const WAIT: u32 = 1;
/// Enough for nearly every ClientHello. Envoy clears a buffer of this size for each connection.
const FIRST_READ_BYTES: usize = 2560;

unsafe extern "C" {
    fn envoy_dynamic_module_callback_listener_filter_get_buffer_chunk(host: Host, chunk: *mut Buffer) -> bool;
    fn envoy_dynamic_module_callback_listener_filter_get_socket_fd(host: Host) -> i64;
    fn envoy_dynamic_module_callback_listener_filter_set_filter_state(host: Host, key: Buffer, value: Buffer) -> bool;
}

struct Filter {
    accepted: SystemTime,
    read_bytes: usize,
}

#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_listener_filter_config_new(host: Host, _name: Buffer, _config: Buffer) -> Host {
    // There is nothing to configure, and anything but null will do.
    host
}

#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_listener_filter_config_destroy(_config: Host) {}

#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_listener_filter_new(_config: Host, _host: Host) -> *mut Filter {
    Box::into_raw(Box::new(Filter { accepted: SystemTime::now(), read_bytes: FIRST_READ_BYTES }))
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
    with_worker(|worker| unsafe {
        let id = worker.new_id();
        envoy_dynamic_module_callback_listener_filter_set_filter_state(host, Buffer::of(STATE_ID), Buffer::of(&id));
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
