//! `%FIRSTFLIGHT_RECORD%`: a connection's line the first time it is logged, and nothing after that. Envoy's own file
//! log then does the buffering, the writing and the reopening.

use super::{Buffer, Host, guarded, into_pointer};
use crate::config::Origin;
use crate::worker::{Occasion, with_worker};

const REQUEST_HEADERS: u32 = 0;
/// In Envoy's `AccessLogType`.
const REQUEST_START: u32 = 4;

// In Envoy's list of attributes.
const REQUEST_PROTOCOL: u32 = 10;
const SOURCE_ADDRESS: u32 = 24;
const CONNECTION_ID: u32 = 28;
const TRANSPORT_FAILURE_REASON: u32 = 39;
const TERMINATION_DETAILS: u32 = 40;

unsafe extern "C" {
    fn envoy_dynamic_module_callback_formatter_get_access_log_type(host: Host) -> u32;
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

unsafe fn attribute<'a>(host: Host, id: u32) -> Option<&'a [u8]> {
    unsafe { Buffer::filled_by(|out| envoy_dynamic_module_callback_formatter_get_attribute_string(host, id, out)) }
}

unsafe fn occasion<'a>(host: Host) -> Occasion<'a> {
    unsafe {
        if envoy_dynamic_module_callback_formatter_get_access_log_type(host) != REQUEST_START {
            let error = attribute(host, TRANSPORT_FAILURE_REASON);
            return Occasion::Close { error, closed: attribute(host, TERMINATION_DETAILS) };
        }
        let name = Buffer::of("user-agent");
        let user_agent = Buffer::filled_by(|out| {
            envoy_dynamic_module_callback_formatter_get_header_value(host, REQUEST_HEADERS, name, out, 0, &mut 0)
        });
        Occasion::Request { protocol: attribute(host, REQUEST_PROTOCOL), user_agent }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn envoy_dynamic_module_on_formatter_config_new(
    _: Host,
    _name: Buffer,
    config: Buffer,
) -> *mut Origin {
    into_pointer(guarded(|| Origin::parse(unsafe { config.text() }?)))
}

#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_formatter_config_destroy(_config: Box<Origin>) {}

#[unsafe(no_mangle)]
unsafe extern "C" fn envoy_dynamic_module_on_formatter_parse(
    config: *const Origin,
    command: Buffer,
    _argument: Buffer,
    _is_limited: bool,
    _limit: usize,
) -> *const Origin {
    if unsafe { command.bytes() } == b"FIRSTFLIGHT_RECORD" { config } else { std::ptr::null() }
}

#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_formatter_provider_destroy(_provider: *const Origin) {}

#[unsafe(no_mangle)]
unsafe extern "C" fn envoy_dynamic_module_on_formatter_format(origin: &Origin, host: Host, out: *mut Buffer) -> bool {
    let line = guarded(|| unsafe {
        let mut id = 0;
        let has_id = envoy_dynamic_module_callback_formatter_get_attribute_int(host, CONNECTION_ID, &mut id);
        let connection = has_id.then_some(id);
        with_worker(|worker| {
            worker.owes_line(connection, origin).then_some(())?;
            let address = std::str::from_utf8(attribute(host, SOURCE_ADDRESS)?).ok()?;
            worker.line(connection, origin, address, occasion(host)).map(Buffer::of)
        })
    });
    // False would make Envoy write a dash.
    unsafe { out.write(line.unwrap_or(Buffer::of(""))) };
    true
}
