//! Everything that the module does with a client's bytes.
#![no_main]
#![allow(dead_code)]

// The module is built only for Envoy to load, so it cannot be a dependency.
#[path = "../../src/config.rs"]
mod config;
#[path = "../../src/flight.rs"]
mod flight;
#[path = "../../src/hello.rs"]
mod hello;
#[path = "../../src/ja4.rs"]
mod ja4;
#[path = "../../src/record.rs"]
mod record;
#[path = "../../src/selection.rs"]
mod selection;
#[path = "../../src/state.rs"]
mod state;

use config::Offer;
use flight::NegotiatedParams;
use hello::{LONGEST_INPUT, Parsed, parse};
use record::Fields;
use state::Certificate;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let hello = match parse(input) {
        Parsed::Hello(hello) => hello,
        Parsed::Incomplete => return assert!(input.len() < LONGEST_INPUT),
        Parsed::NotHello => return,
    };
    // However the bytes arrive, the answer is the same.
    match parse(&input[..input.len() / 2]) {
        Parsed::Hello(early) => assert_eq!(early, hello),
        early => assert_eq!(early, Parsed::Incomplete),
    }
    assert_eq!(ja4::fingerprint(&hello).len(), 36);

    let offer = Offer {
        min_version: 0x0301,
        max_version: 0x0304,
        ecdsa_ciphers: vec![0xc02b, 0xc009],
        rsa_ciphers: vec![0xc02f, 0x002f],
        groups: vec![0x11ec, 29, 23],
        ..Offer::default()
    };
    let both =
        ["RSA-2048", "ECDSA-P256"].map(|key| Certificate { key: key.into(), names: vec!["a".into(), "*.b".into()] });
    let certificates = both.each_ref();
    let served = selection::certificate(&hello, &offer, &certificates).map(|one| one.key.as_str());
    let is_capable = selection::ecdsa_capable(&hello, &offer, &certificates);
    assert!(served == Some("ECDSA-P256") || !is_capable);
    assert!(!selection::needs_steering(&hello, &offer, &certificates) || !is_capable);
    if let Some(version) = selection::version(&hello, &offer) {
        NegotiatedParams { version, group: selection::group(&hello, &offer, version) }
            .resumed(&hello, Some(input.len() as u64));
    }

    let mut line = String::new();
    Fields(&mut line).text("sni", Some(&hello.server_name));
    assert!(line.is_empty() || (line.matches('"').count() == 4 && !line.contains('\n')));
});
