//! `%FIRSTFLIGHT_REQUEST%` records a connection at its first request, and formats to nothing.
//!
//! A stock HTTP filter evaluates it as the headers arrive. A module's own HTTP filter would stand in the way of every
//! body, and a log at the start of each request would also wake the team's own logs and taps.

use super::{Buffer, CONNECTION_ID, Host, REQUEST_PROTOCOL, guarded};
use crate::process::process;
use crate::worker::{Trigger, with_worker};

const REQUEST_HEADERS: u32 = 0;
/// The formatter has no settings, but Envoy takes a null pointer for a refusal.
static NOTHING: u8 = 0;

unsafe extern "C" {
    fn envoy_dynamic_module_callback_formatter_get_attribute_int(host: Host, id: u32, out: *mut u64) -> bool;
    fn envoy_dynamic_module_callback_formatter_get_attribute_string(host: Host, id: u32, out: *mut Buffer) -> bool;
    fn envoy_dynamic_module_callback_formatter_get_header_value(
        host: Host,
        headers: u32,
        name: Buffer,
        out: *mut Buffer,
        index: usize,
        count: *mut usize,
    ) -> bool;
}

unsafe fn request<'a>(host: Host) -> Trigger<'a> {
    unsafe {
        let name = Buffer::of("user-agent");
        let user_agent = Buffer::filled_by(|out| {
            envoy_dynamic_module_callback_formatter_get_header_value(host, REQUEST_HEADERS, name, out, 0, &mut 0)
        });
        let protocol = Buffer::filled_by(|out| {
            envoy_dynamic_module_callback_formatter_get_attribute_string(host, REQUEST_PROTOCOL, out)
        });
        Trigger::Request { protocol, user_agent }
    }
}

#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_formatter_config_new(_: Host, _name: Buffer, _config: Buffer) -> *const u8 {
    &NOTHING
}

#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_formatter_config_destroy(_config: *const u8) {}

#[unsafe(no_mangle)]
unsafe extern "C" fn envoy_dynamic_module_on_formatter_parse(
    config: *const u8,
    command: Buffer,
    _argument: Buffer,
    _is_limited: bool,
    _limit: usize,
) -> *const u8 {
    if unsafe { command.bytes() } == b"FIRSTFLIGHT_REQUEST" { config } else { std::ptr::null() }
}

#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_formatter_provider_destroy(_provider: *const u8) {}

#[unsafe(no_mangle)]
unsafe extern "C" fn envoy_dynamic_module_on_formatter_format(_: *const u8, host: Host, out: *mut Buffer) -> bool {
    guarded(|| unsafe {
        let mut id = 0;
        envoy_dynamic_module_callback_formatter_get_attribute_int(host, CONNECTION_ID, &mut id).then_some(())?;
        with_worker(|worker| worker.record(process()?, id, || request(host)))
    });
    // False would make Envoy write a dash.
    unsafe { out.write(Buffer::of("")) };
    true
}
