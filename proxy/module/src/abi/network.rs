//! Sees the handshake complete or the connection close. It never touches the data.

use super::{Buffer, Host, STATE_RESUMED, STATE_STAMP, STATE_TLS, STATE_UNIT, guarded, into_pointer};
use crate::config::Chain;
use crate::worker::with_worker;
use std::time::Instant;

const CONTINUE: u32 = 0;
const SUCCESS: u32 = 0;
const REMOTE_CLOSE: u32 = 0;
const LOCAL_CLOSE: u32 = 1;
const CONNECTED: u32 = 2;

unsafe extern "C" {
    fn envoy_dynamic_module_callback_network_filter_get_connection_id(host: Host) -> u64;
    fn envoy_dynamic_module_callback_network_get_filter_state_bytes(host: Host, key: Buffer, out: *mut Buffer) -> bool;
    fn envoy_dynamic_module_callback_network_set_filter_state_bytes(host: Host, key: Buffer, value: Buffer) -> bool;
    fn envoy_dynamic_module_callback_network_filter_config_define_counter(
        host: Host,
        name: Buffer,
        id: *mut usize,
    ) -> u32;
    fn envoy_dynamic_module_callback_network_filter_increment_counter(host: Host, id: usize, by: u64) -> u32;
}

struct Config {
    chain: Chain,
    /// Counters of completed handshakes, which `status` compares with Envoy's own.
    full: usize,
    resumed: usize,
    unknown: usize,
}

struct Filter {
    config: *const Config,
    connection: u64,
}

unsafe fn state<'a>(host: Host, key: &str) -> Option<&'a [u8]> {
    let key = Buffer::of(key);
    unsafe { Buffer::filled_by(|out| envoy_dynamic_module_callback_network_get_filter_state_bytes(host, key, out)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn envoy_dynamic_module_on_network_filter_config_new(
    host: Host,
    _name: Buffer,
    config: Buffer,
) -> *mut Config {
    into_pointer(guarded(|| unsafe {
        let counter = |name| {
            let mut id = 0;
            let name = Buffer::of(name);
            let status = envoy_dynamic_module_callback_network_filter_config_define_counter(host, name, &mut id);
            (status == SUCCESS).then_some(id)
        };
        Some(Config {
            chain: Chain::parse(config.text()?)?,
            full: counter("firstflight_full")?,
            resumed: counter("firstflight_resumed")?,
            unknown: counter("firstflight_unknown")?,
        })
    }))
}

#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_network_filter_config_destroy(_config: Box<Config>) {}

#[unsafe(no_mangle)]
unsafe extern "C" fn envoy_dynamic_module_on_network_filter_new(config: *const Config, host: Host) -> *mut Filter {
    let connection = unsafe { envoy_dynamic_module_callback_network_filter_get_connection_id(host) };
    guarded(|| unsafe {
        // The listener filter sets this as it leaves its greeting. Without it, the greeting is another connection's.
        state(host, STATE_UNIT)?;
        let stamp = state(host, STATE_STAMP).unwrap_or_default();
        with_worker(|worker| worker.begin(connection, stamp))
    });
    Box::into_raw(Box::new(Filter { config, connection }))
}

unsafe fn connected(host: Host, connection: u64, config: &Config) {
    let resumed = guarded(|| {
        let now = Instant::now();
        let negotiated = std::str::from_utf8(unsafe { state(host, STATE_TLS) }.unwrap_or_default()).unwrap_or_default();
        with_worker(|worker| worker.complete(connection, &config.chain, now, negotiated))
    });
    let (counter, text) = match resumed {
        Some(true) => (config.resumed, "true"),
        Some(false) => (config.full, "false"),
        None => (config.unknown, "unknown"),
    };
    unsafe {
        envoy_dynamic_module_callback_network_filter_increment_counter(host, counter, 1);
        if config.chain.is_probe {
            let key = Buffer::of(STATE_RESUMED);
            envoy_dynamic_module_callback_network_set_filter_state_bytes(host, key, Buffer::of(text));
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn envoy_dynamic_module_on_network_filter_event(host: Host, filter: &Filter, event: u32) {
    let config = unsafe { &*filter.config };
    match event {
        CONNECTED => unsafe { connected(host, filter.connection, config) },
        REMOTE_CLOSE | LOCAL_CLOSE => {
            guarded(|| with_worker(|worker| worker.close(filter.connection, &config.chain, event == LOCAL_CLOSE)));
        }
        _ => {}
    }
}

#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_network_filter_destroy(filter: Box<Filter>) {
    guarded(|| with_worker(|worker| worker.forget(filter.connection)));
}

#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_network_filter_new_connection(_host: Host, _filter: &Filter) -> u32 {
    CONTINUE
}

#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_network_filter_read(_host: Host, _filter: &Filter, _: usize, _end: bool) -> u32 {
    CONTINUE
}

#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_network_filter_write(_host: Host, _filter: &Filter, _: usize, _end: bool) -> u32 {
    CONTINUE
}

// Envoy wants the rest to exist, although they have nothing to do.
#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_network_filter_scheduled(_host: Host, _filter: Host, _event: u64) {}

#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_network_filter_config_scheduled(_host: Host, _config: Host, _event: u64) {}

#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_network_filter_above_write_buffer_high_watermark(_host: Host, _filter: Host) {}

#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_network_filter_below_write_buffer_low_watermark(_host: Host, _filter: Host) {}
