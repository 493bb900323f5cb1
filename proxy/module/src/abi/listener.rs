//! Waits for a whole ClientHello. Envoy only peeks, so BoringSSL reads the same bytes afterwards.

use super::{Buffer, Host, STATE_ID, guarded};
use crate::connection::Greeting;
use crate::hello::{self, Parsed};
use crate::worker::with_worker;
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

#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_listener_filter_on_accept(_host: Host, _filter: &Filter) -> u32 {
    WAIT
}

#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_listener_filter_get_max_read_bytes(_host: Host, filter: &Filter) -> usize {
    filter.read_bytes
}

#[unsafe(no_mangle)]
unsafe extern "C" fn envoy_dynamic_module_on_listener_filter_on_data(host: Host, filter: &mut Filter, _: usize) -> u32 {
    let status = guarded(|| unsafe {
        let now = Instant::now();
        let input = Buffer::filled_by(|out| envoy_dynamic_module_callback_listener_filter_get_buffer_chunk(host, out))?;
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
        let descriptor = envoy_dynamic_module_callback_listener_filter_get_socket_fd(host).try_into().unwrap_or(-1);
        with_worker(|worker| {
            let id = worker.new_id();
            envoy_dynamic_module_callback_listener_filter_set_filter_state(host, Buffer::of(STATE_ID), Buffer::of(&id));
            worker.greeting = Some(Greeting { id, accepted: filter.accepted, hello, descriptor });
            Some(CONTINUE)
        })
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
