//! A listener's access logger, which records at its close each connection that had no request.

use super::{Buffer, CONNECTION_ID, Host, SOURCE_ADDRESS, TERMINATION_DETAILS, TRANSPORT_FAILURE_REASON};
use super::{guarded, into_pointer, take_back};
use crate::config::Listener;
use crate::process::process;
use crate::record::host_of;
use crate::worker::{Trigger, with_worker};

unsafe extern "C" {
    fn envoy_dynamic_module_callback_access_logger_get_attribute_int(host: Host, id: u32, out: *mut u64) -> bool;
    fn envoy_dynamic_module_callback_access_logger_get_attribute_string(host: Host, id: u32, out: *mut Buffer) -> bool;
}

unsafe fn attribute<'a>(host: Host, id: u32) -> Option<&'a [u8]> {
    unsafe { Buffer::filled_by(|out| envoy_dynamic_module_callback_access_logger_get_attribute_string(host, id, out)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn envoy_dynamic_module_on_access_logger_config_new(
    _: Host,
    _name: Buffer,
    config: Buffer,
) -> *mut Listener {
    into_pointer(guarded(|| unsafe { config.json() }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn envoy_dynamic_module_on_access_logger_config_destroy(listener: *mut Listener) {
    guarded(|| unsafe { take_back(listener) }.map(drop));
}

#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_access_logger_new(listener: *const Listener, _host: Host) -> *const Listener {
    listener
}

#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_access_logger_destroy(_listener: *const Listener) {}

#[unsafe(no_mangle)]
unsafe extern "C" fn envoy_dynamic_module_on_access_logger_log(host: Host, listener: &Listener, _log_type: u32) {
    guarded(|| unsafe {
        let process = process()?;
        let trigger = || Trigger::Close {
            error: attribute(host, TRANSPORT_FAILURE_REASON),
            closed: attribute(host, TERMINATION_DETAILS),
        };
        // A connection that ends in a listener filter has no id.
        let mut id = 0;
        let has_id = envoy_dynamic_module_callback_access_logger_get_attribute_int(host, CONNECTION_ID, &mut id);
        with_worker(|worker| {
            let is_known = has_id && worker.record(process, id, trigger).is_some();
            if !is_known && listener.is_exclusive {
                let address = std::str::from_utf8(attribute(host, SOURCE_ADDRESS)?).ok()?;
                worker.record_unmatched(process, listener, host_of(address), trigger());
            }
            Some(())
        })
    });
}
