use crate::config::Offer;
use crate::flight::NegotiatedParams;
use crate::hello::*;
use crate::record::{Fields, host_of};
use crate::state::Certificate;
use crate::{ja4, selection};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

mod chance;
mod split;

fn vector(width: usize, body: &[u8]) -> Vec<u8> {
    [&body.len().to_be_bytes()[size_of::<usize>() - width..], body].concat()
}

fn codes(width: usize, list: &[u16]) -> Vec<u8> {
    vector(width, &list.iter().flat_map(|code| code.to_be_bytes()).collect::<Vec<_>>())
}

/// The records of a ClientHello, each with at most `record_bytes` of it.
fn encode(hello: &Hello, record_bytes: usize) -> Vec<u8> {
    let share = |group: &u16| [&group.to_be_bytes()[..], &vector(2, &[7; 32])].concat();
    let extension = |kind: &u16| {
        let data = match *kind {
            SERVER_NAME => vector(2, &[&[0][..], &vector(2, &hello.server_name)].concat()),
            SUPPORTED_GROUPS => codes(2, &hello.groups),
            SIGNATURE_ALGORITHMS => codes(2, &hello.signatures),
            SUPPORTED_VERSIONS => codes(1, &hello.versions),
            ALPN => vector(2, &vector(1, &hello.first_protocol)),
            SESSION_TICKET => vec![9; 100 * usize::from(hello.has_ticket)],
            KEY_SHARE => vector(2, &hello.shares.iter().flat_map(share).collect::<Vec<_>>()),
            _ => vec![1, 2, 3],
        };
        [&kind.to_be_bytes()[..], &vector(2, &data)].concat()
    };
    let body = [
        &hello.legacy_version.to_be_bytes()[..],
        &[5; 32],
        &vector(1, &vec![6; 32 * usize::from(hello.has_session_id)]),
        &codes(2, &hello.ciphers),
        &[1, 0],
        &vector(2, &hello.extensions.iter().flat_map(extension).collect::<Vec<_>>()),
    ];
    let message = [&[1][..], &vector(3, &body.concat())].concat();
    message.chunks(record_bytes).flat_map(|part| [&[22, 3, 1][..], &vector(2, part)].concat()).collect()
}

const READ: [u16; 7] =
    [SERVER_NAME, SUPPORTED_GROUPS, SIGNATURE_ALGORITHMS, SUPPORTED_VERSIONS, ALPN, SESSION_TICKET, KEY_SHARE];

prop_compose! {
    fn any_hello()(
        (legacy_version, has_session_id, has_ticket) in any::<(u16, bool, bool)>(),
        [ciphers, versions, groups, shares, signatures] in proptest::array::uniform5(vec(any::<u16>(), 0..12)),
        [server_name, first_protocol] in proptest::array::uniform2(vec(any::<u8>(), 0..40)),
        extensions in vec(100..u16::MAX, 0..8).prop_map(|more| [&READ[..], &more].concat()).prop_shuffle(),
    ) -> Hello {
        Hello {
            legacy_version, ciphers, extensions, versions, groups, shares, signatures, server_name, first_protocol,
            has_session_id, has_ticket,
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_hello_reads_the_same_however_it_is_cut(hello in any_hello(), record in 1..900usize, after in any::<Vec<u8>>()) {
        prop_assert_eq!(parse(&[encode(&hello, record), after].concat()), Parsed::Hello(hello));
    }

    #[test]
    fn every_prefix_of_a_hello_is_incomplete(hello in any_hello(), record in 20..900usize) {
        let bytes = encode(&hello, record);
        for end in 0..bytes.len() {
            prop_assert_eq!(parse(&bytes[..end]), Parsed::Incomplete);
        }
    }

    #[test]
    fn a_damaged_hello_is_decided_within_the_limit(hello in any_hello(), damage in vec(any::<(usize, u8)>(), 1..6)) {
        let mut bytes = encode(&hello, 200);
        let length = bytes.len();
        damage.into_iter().for_each(|(at, byte)| bytes[at % length] = byte);
        if let Parsed::Hello(read) = parse(&bytes) {
            prop_assert_eq!(ja4::fingerprint(&read).len(), 36);
        }
        bytes.resize(LONGEST_INPUT, 0);
        prop_assert_ne!(parse(&bytes), Parsed::Incomplete);
    }

    #[test]
    fn the_fingerprint_ignores_order_and_grease(hello in any_hello()) {
        let mut other = hello.clone();
        other.extensions.reverse();
        other.ciphers.reverse();
        for list in [&mut other.ciphers, &mut other.extensions, &mut other.versions, &mut other.signatures] {
            list.insert(0, 0xdada);
        }
        prop_assert_eq!(ja4::fingerprint(&other), ja4::fingerprint(&hello));
    }

    #[test]
    fn client_text_cannot_leave_its_string(bytes in vec(any::<u8>(), 1..80)) {
        let mut line = String::new();
        Fields(&mut line).text("k", Some(&bytes));
        prop_assert_eq!(line.matches('"').count(), 4);
        prop_assert_eq!(line.matches('\\').count(), line.matches("\\u00").count());
        prop_assert!(line.bytes().all(|byte| byte >= b' '));
    }

    #[test]
    fn numbers_are_decimal(value in any::<u64>(), shift in 0..64) {
        let mut line = String::new();
        Fields(&mut line).number("k", Some(value >> shift));
        prop_assert_eq!(line, format!(",\"k\":{}", value >> shift));
    }
}

#[test]
fn other_protocols_are_known_at_once() {
    for input in [&b"G"[..], b"SSH-2.0", &[22, 4], &[0x80, 46, 1], &[22, 3, 1, 0, 0], &[22, 3, 1, 0, 1, 2]] {
        assert_eq!(parse(input), Parsed::NotHello, "{input:?}");
    }
}

fn modern(server_name: &str) -> Hello {
    Hello {
        legacy_version: TLS_1_2,
        ciphers: vec![0x1301, 0xc02b, 0xc02f],
        extensions: READ.to_vec(),
        versions: vec![TLS_1_3, TLS_1_2],
        groups: vec![29, 23],
        shares: vec![29],
        signatures: vec![0x0403, 0x0804],
        server_name: server_name.into(),
        ..Hello::default()
    }
}

fn offer() -> Offer {
    Offer {
        min_version: TLS_1_2,
        max_version: TLS_1_3,
        ecdsa_ciphers: vec![0xc02b],
        rsa_ciphers: vec![0xc02f],
        groups: vec![29, 23],
        is_exact: true,
        ..Offer::default()
    }
}

fn certificate(key: &str, names: &[&str]) -> Certificate {
    Certificate { key: key.into(), names: names.iter().map(|&name| name.into()).collect() }
}

#[test]
fn an_exact_name_beats_a_better_key() {
    let rsa = certificate("RSA-2048", &["*.example.com", "www.example.com"]);
    let ecdsa = certificate("ECDSA-P256", &["*.example.com"]);
    let served = |name| selection::certificate(&modern(name), &offer(), &[&rsa, &ecdsa]).map(|one| one.key.as_str());
    assert_eq!(served("www.example.com"), Some("RSA-2048"));
    for name in ["shop.example.com", "elsewhere.test", ""] {
        assert_eq!(served(name), Some("ECDSA-P256"), "{name}");
    }
}

#[test]
fn what_cannot_be_told_is_unknown() {
    let [rsa, quantum] = ["RSA-2048", "ML-DSA-44"].map(|key| certificate(key, &[]));
    assert!(selection::certificate(&modern(""), &offer(), &[&rsa, &quantum]).is_none());

    let mut hello = modern("");
    hello.extensions.push(PRE_SHARED_KEY);
    let params = |group| NegotiatedParams::parse(&format!("TLSv1.3 TLS_AES_128_GCM_SHA256 {group}")).unwrap();
    assert_eq!(params("X25519").resumed(&hello, Some(234)), Some(true));
    assert_eq!(params("X25519").resumed(&hello, None), None);
    assert_eq!(params("NewGroup").resumed(&hello, Some(234)), None);
}

#[test]
fn an_ipv4_address_has_one_spelling() {
    let hosts = ["192.0.2.1:5", "[::ffff:192.0.2.1]:5", "[::ffff:1]:5"].map(host_of);
    assert_eq!(hosts, ["192.0.2.1", "192.0.2.1", "::ffff:1"]);
}

#[test]
fn ssl_3_has_its_own_fingerprint() {
    let hello = Hello { legacy_version: 0x0300, ciphers: vec![0x002f], ..Hello::default() };
    assert!(ja4::fingerprint(&hello).starts_with("ts3i010000_"));
}

#[test]
fn a_client_that_envoy_would_fail_is_steered_where_there_is_a_twin() {
    let [rsa, ecdsa] = ["RSA-2048", "ECDSA-P256"].map(|key| certificate(key, &[]));
    let control = offer();
    let outlook = |hello: &Hello, offer: &Offer| {
        selection::outlook(hello, &(offer, vec![&rsa, &ecdsa]), || Some((&control, vec![&rsa])))
    };
    let twinned = Offer { steers: true, ..offer() };
    let rsa_suites = Hello { versions: vec![TLS_1_2], ciphers: vec![0xc02f], ..modern("") };
    assert_eq!([outlook(&rsa_suites, &offer()), outlook(&rsa_suites, &twinned)], [Some("breaks"), Some("steered")]);
    assert_eq!(outlook(&modern(""), &twinned), Some("ecdsa"));
    assert_eq!(outlook(&Hello { signatures: vec![0x0804], ..modern("") }, &twinned), Some("rsa"));
    assert_eq!(outlook(&Hello { versions: vec![0x0301], ..modern("") }, &twinned), Some("unserved"));
    assert_eq!(selection::outlook(&modern(""), &(&control, vec![&rsa]), || None), None);
}
