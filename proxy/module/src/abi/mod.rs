//! Envoy's C interface for dynamic modules, as far as this module uses it.
//!
//! Envoy keeps every pointer that it passes to a hook valid until the hook returns. It hands back the pointers that a
//! `new` hook returned, unchanged, until the matching `destroy`, and it destroys a config after the filters made from it.

mod formatter;
mod listener;
mod logger;
mod network;

use serde::de::DeserializeOwned;
use std::ffi::{c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// One of Envoy's objects.
type Host = *mut c_void;

// The names in proxy/config/model.ts.
const STATE_ID: &str = "firstflight.id";
const STATE_ARM: &str = "firstflight.arm";
const STATE_TAGS: &str = "firstflight.tags";
const STATE_TLS: &str = "firstflight.tls";
const STATE_RESUMED: &str = "firstflight.resumed";

// In Envoy's list of attributes.
const REQUEST_PROTOCOL: u32 = 10;
const SOURCE_ADDRESS: u32 = 24;
const CONNECTION_ID: u32 = 28;
const TRANSPORT_FAILURE_REASON: u32 = 39;
const TERMINATION_DETAILS: u32 = 40;

#[repr(C)]
#[derive(Clone, Copy)]
struct Buffer {
    start: *const u8,
    length: usize,
}

impl Buffer {
    fn of(text: &(impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { start: text.as_ref().as_ptr(), length: text.as_ref().len() }
    }

    /// The result must not outlive the hook.
    unsafe fn bytes<'a>(self) -> &'a [u8] {
        if self.start.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(self.start, self.length) } }
    }

    unsafe fn json<T: DeserializeOwned>(self) -> Option<T> {
        serde_json::from_slice(unsafe { self.bytes() }).ok()
    }

    /// Runs a callback that fills in a buffer if it succeeds. The result must not outlive the hook.
    unsafe fn filled_by<'a>(callback: impl FnOnce(*mut Self) -> bool) -> Option<&'a [u8]> {
        let mut buffer = Self { start: std::ptr::null(), length: 0 };
        callback(&mut buffer).then(|| unsafe { buffer.bytes() })
    }
}

/// Runs a hook's work, and turns a panic into None. A panic that crossed into Envoy would abort it.
fn guarded<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok().flatten()
}

/// Hands a value to Envoy. None becomes null, which tells Envoy that the config is wrong.
fn into_pointer<T>(value: Option<T>) -> *mut T {
    value.map_or(std::ptr::null_mut(), |value| Box::into_raw(Box::new(value)))
}

/// Takes back what `into_pointer` gave.
unsafe fn take_back<T>(pointer: *mut T) -> Option<Box<T>> {
    (!pointer.is_null()).then(|| unsafe { Box::from_raw(pointer) })
}

#[unsafe(no_mangle)]
extern "C" fn envoy_dynamic_module_on_program_init() -> *const c_char {
    c"v0.2.0".as_ptr()
}
