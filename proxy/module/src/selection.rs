//! What Envoy 1.40 and its BoringSSL will make of a ClientHello. No callback tells which certificate was sent, and two
//! chains may be of one size, so the choice is worked out again. The client matrix test holds it to the real one.

use crate::config::{Certificate, Offer};
use crate::hello::{Hello, SIGNATURE_ALGORITHMS, SUPPORTED_VERSIONS, TLS_1_2, TLS_1_3};

#[derive(Clone, Copy)]
struct Curve {
    group: u16,
    signature: u16,
}

const P256: Curve = Curve { group: 23, signature: 0x0403 };
const P384: Curve = Curve { group: 24, signature: 0x0503 };
const P521: Curve = Curve { group: 25, signature: 0x0603 };
const ECDSA_SHA1: u16 = 0x0203;
pub const X25519_MLKEM768: u16 = 0x11ec;

fn curve_of(certificate: &Certificate) -> Option<Curve> {
    match certificate.key {
        "ECDSA-P256" => Some(P256),
        "ECDSA-P384" => Some(P384),
        "ECDSA-P521" => Some(P521),
        _ => None,
    }
}

pub fn version(hello: &Hello, offer: &Offer) -> Option<u16> {
    let offered = |version: &u16| match hello.has(SUPPORTED_VERSIONS) {
        true => hello.versions.contains(version),
        false => *version <= hello.legacy_version.min(TLS_1_2),
    };
    (offer.min_version..=offer.max_version).rev().find(offered)
}

/// The server's preference wins, even at the price of a HelloRetryRequest.
pub fn group(hello: &Hello, offer: &Offer, version: u16) -> Option<u16> {
    let usable = |group: &u16| hello.groups.contains(group) && (version == TLS_1_3 || *group != X25519_MLKEM768);
    offer.groups.iter().copied().find(usable)
}

fn shares_ecdsa_cipher(hello: &Hello, offer: &Offer, version: u16) -> bool {
    let needs_tls_1_2 = |cipher: u16| !matches!(cipher, 0xc009 | 0xc00a);
    let usable = |cipher: &u16| hello.ciphers.contains(cipher) && (version >= TLS_1_2 || !needs_tls_1_2(*cipher));
    offer.ecdsa_ciphers.iter().any(usable)
}

/// Envoy's test. It takes any client that lists its versions for one that will speak TLS 1.3, and under TLS 1.2 it
/// does not look at signature algorithms.
fn envoy_sees_support(hello: &Hello, offer: &Offer, curve: Curve) -> bool {
    let names_curve = |codes: &[u16]| codes.contains(&curve.group) || codes.contains(&curve.signature);
    if hello.legacy_version == TLS_1_2 && offer.max_version == TLS_1_3 && hello.has(SUPPORTED_VERSIONS) {
        names_curve(&hello.signatures)
    } else {
        names_curve(&hello.groups) && shares_ecdsa_cipher(hello, offer, hello.legacy_version)
    }
}

/// Whether Envoy would choose the ECDSA certificate, and the handshake could then complete. Where the experiment has
/// no such certificate, the question is about P-256.
pub fn ecdsa_capable(hello: &Hello, offer: &Offer, certificates: &[Certificate]) -> bool {
    let curve = certificates.iter().find_map(curve_of).unwrap_or(P256);
    let Some(version) = version(hello, offer) else { return false };
    let any_ecdsa = [P256.signature, P384.signature, P521.signature, ECDSA_SHA1];
    let can_verify =
        !hello.has(SIGNATURE_ALGORITHMS) || any_ecdsa.iter().any(|signature| hello.signatures.contains(signature));
    envoy_sees_support(hello, offer, curve)
        && group(hello, offer, version).is_some()
        && (version == TLS_1_3
            || (can_verify && hello.groups.contains(&curve.group) && shares_ecdsa_cipher(hello, offer, version)))
}

/// The key of the certificate that Envoy chooses: among those with the exact name, else a wildcard, else all.
pub fn certificate<'a>(hello: &Hello, offer: &Offer, certificates: &[Certificate<'a>]) -> Option<&'a str> {
    if certificates.iter().filter(|certificate| curve_of(certificate).is_none()).count() > 1 {
        // Between RSA and, say, ML-DSA, Envoy's choice follows the order of a hash table.
        return None;
    }
    let best = |covers: &dyn Fn(&Certificate) -> bool| {
        let mut among = certificates.iter().filter(|certificate| covers(certificate));
        let supported = |certificate: &&Certificate| {
            curve_of(certificate).is_some_and(|curve| envoy_sees_support(hello, offer, curve))
        };
        among.clone().find(supported).or_else(|| among.find(|certificate| curve_of(certificate).is_none()))
    };
    let named = |matches: &dyn Fn(&[u8]) -> bool| {
        best(&|certificate| certificate.names.is_some_and(|names| names.split(',').map(str::as_bytes).any(matches)))
    };
    let asked = &hello.server_name[..];
    let parent = asked.iter().position(|&byte| byte == b'.').map(|dot| &asked[dot..]);
    named(&|name| !asked.is_empty() && name.eq_ignore_ascii_case(asked))
        .or_else(|| named(&|name| name.strip_prefix(b"*").zip(parent).is_some_and(|(a, b)| a.eq_ignore_ascii_case(b))))
        .or_else(|| best(&|_| true))
        .or(certificates.first())
        .map(|certificate| certificate.key)
}
