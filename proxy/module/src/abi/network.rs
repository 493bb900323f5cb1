//! Sees the handshake complete or the connection close. It never touches the data.

use super::{Buffer, Host, STATE_RESUMED, STATE_TLS, guarded, into_pointer, take_back};
use crate::config::Chain;
use crate::process::process;
use crate::worker::{Trigger, with_worker};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

const CONTINUE: u32 = 0;
const REMOTE_CLOSE: u32 = 0;
const LOCAL_CLOSE: u32 = 1;
const CONNECTED: u32 = 2;

unsafe extern "C" {
    fn envoy_dynamic_module_callback_network_filter_get_connection_id(host: Host) -> u64;
    fn envoy_dynamic_module_callback_network_get_filter_state_bytes(host: Host, key: Buffer, out: *mut Buffer) -> bool;
    fn envoy_dynamic_module_callback_network_set_filter_state_bytes(host: Host, key: Buffer, value: Buffer) -> bool;
}

struct Filter {
    chain: *const Chain,
    connection: u64,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn envoy_dynamic_module_on_network_filter_config_new(
    _: Host,
    _name: Buffer,
    config: Buffer,
) -> *mut Chain {
    into_pointer(guarded(|| {
        let chain: Chain = unsafe { config.json() }?;
        if let Some(twin) = &chain.twin {
            process()?.add_twin(twin, &chain.offer);
        }
        Some(chain)
    }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn envoy_dynamic_module_on_network_filter_config_destroy(chain: *mut Chain) {
    guarded(|| unsafe { take_back(chain) }.map(drop));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn envoy_dynamic_module_on_network_filter_new(chain: *const Chain, host: Host) -> *mut Filter {
    let connection = unsafe { envoy_dynamic_module_callback_network_filter_get_connection_id(host) };
    guarded(|| {
        with_worker(|worker| worker.begin(connection))?;
        let counts = &process()?.counts;
        counts.connections.fetch_add(1, Relaxed);
        Some(counts.open.fetch_add(1, Relaxed))
    });
    Box::into_raw(Box::new(Filter { chain, connection }))
}

unsafe fn connected(host: Host, connection: u64, chain: &Chain) -> Option<()> {
    let now = Instant::now();
    let key = Buffer::of(STATE_TLS);
    let report = unsafe {
        Buffer::filled_by(|out| envoy_dynamic_module_callback_network_get_filter_state_bytes(host, key, out))
    };
    let negotiated = std::str::from_utf8(report.unwrap_or_default()).unwrap_or_default();
    let counts = &process()?.counts;
    let (counter, text) = match with_worker(|worker| worker.complete(connection, chain, now, negotiated)) {
        Some(true) => (&counts.resumed, "true"),
        Some(false) => (&counts.full, "false"),
        None => (&counts.unknown, "unknown"),
    };
    counter.fetch_add(1, Relaxed);
    if chain.is_probe {
        let (key, value) = (Buffer::of(STATE_RESUMED), Buffer::of(text));
        unsafe { envoy_dynamic_module_callback_network_set_filter_state_bytes(host, key, value) };
    }
    Some(())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn envoy_dynamic_module_on_network_filter_event(host: Host, filter: &Filter, event: u32) {
    let chain = unsafe { &*filter.chain };
    guarded(|| match event {
        CONNECTED => unsafe { connected(host, filter.connection, chain) },
        REMOTE_CLOSE | LOCAL_CLOSE => with_worker(|worker| {
            worker.close(process()?, filter.connection, chain, event == LOCAL_CLOSE);
            Some(())
        }),
        _ => None,
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn envoy_dynamic_module_on_network_filter_destroy(filter: *mut Filter) {
    guarded(|| {
        let connection = unsafe { take_back(filter) }?.connection;
        with_worker(|worker| worker.forget(connection))?;
        Some(process()?.counts.open.fetch_sub(1, Relaxed))
    });
}

#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_network_filter_new_connection(_host: Host, _filter: &Filter) -> u32 {
    CONTINUE
}

#[unsafe(no_mangle)]
unsafe extern "C" fn envoy_dynamic_module_on_network_filter_read(
    _host: Host,
    filter: &Filter,
    length: usize,
    _end: bool,
) -> u32 {
    if length > 0 && !unsafe { &*filter.chain }.is_http {
        let trigger = || Trigger::Request { protocol: Some(b"TCP"), user_agent: None };
        guarded(|| with_worker(|worker| worker.record(process()?, filter.connection, trigger)));
    }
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
