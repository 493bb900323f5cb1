//! Predicts what Envoy 1.40 and its BoringSSL choose for a ClientHello. No callback tells which certificate was sent,
//! and two chains may have the same size, so the choice is worked out again here. The client matrix test checks it
//! against the real one.

use crate::config::Offer;
use crate::hello::{Hello, SIGNATURE_ALGORITHMS, SUPPORTED_VERSIONS, TLS_1_2, TLS_1_3};
use crate::state::Certificate;

#[derive(Clone, Copy)]
struct Curve {
    group: u16,
    signature: u16,
}

const P256: Curve = Curve { group: 23, signature: 0x0403 };
const P384: Curve = Curve { group: 24, signature: 0x0503 };
const P521: Curve = Curve { group: 25, signature: 0x0603 };
const ECDSA_SHA1: u16 = 0x0203;
/// What BoringSSL signs with. Before TLS 1.3, an ECDSA algorithm names only a hash, and goes with any curve.
const ECDSA_SIGNATURES: [u16; 4] = [P256.signature, P384.signature, P521.signature, ECDSA_SHA1];
const RSA_PSS_SIGNATURES: [u16; 3] = [0x0804, 0x0805, 0x0806];
const RSA_PKCS1_SIGNATURES: [u16; 4] = [0x0401, 0x0501, 0x0601, 0x0201];
const TLS_1_3_CIPHERS: [u16; 3] = [0x1301, 0x1302, 0x1303];
/// The only suites that work before TLS 1.2.
const CBC_SHA_CIPHERS: [u16; 6] = [0xc009, 0xc00a, 0xc013, 0xc014, 0x002f, 0x0035];
/// Suites below this number encrypt to the RSA key, and so need neither a group nor a signature.
const FIRST_ECDHE_CIPHER: u16 = 0xc000;
pub const X25519_MLKEM768: u16 = 0x11ec;

fn curve_of(certificate: &&Certificate) -> Option<Curve> {
    match certificate.key.as_str() {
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

/// The group that is chosen. The server's preference wins, even at the price of a HelloRetryRequest.
pub fn group(hello: &Hello, offer: &Offer, version: u16) -> Option<u16> {
    let usable = |group: &u16| hello.groups.contains(group) && (version == TLS_1_3 || *group != X25519_MLKEM768);
    offer.groups.iter().copied().find(usable)
}

fn shared_ciphers<'a>(hello: &'a Hello, enabled: &'a [u16], version: u16) -> impl Iterator<Item = u16> + 'a {
    let fits = move |cipher: &u16| version >= TLS_1_2 || CBC_SHA_CIPHERS.contains(cipher);
    enabled.iter().copied().filter(|cipher| hello.ciphers.contains(cipher)).filter(fits)
}

fn shares_ecdsa_cipher(hello: &Hello, offer: &Offer, version: u16) -> bool {
    shared_ciphers(hello, &offer.ecdsa_ciphers, version).next().is_some()
}

/// Whether the handshake can complete with an ECDSA certificate on this curve or, given none, with an RSA one.
fn completes(hello: &Hello, offer: &Offer, curve: Option<Curve>) -> bool {
    let Some(version) = version(hello, offer) else { return false };
    let has_group = group(hello, offer, version).is_some();
    let lists = |signatures: &[u16]| signatures.iter().any(|signature| hello.signatures.contains(signature));
    if version == TLS_1_3 {
        let can_verify = curve.map_or_else(|| lists(&RSA_PSS_SIGNATURES), |curve| lists(&[curve.signature]));
        return has_group && can_verify && shared_ciphers(hello, &TLS_1_3_CIPHERS, version).next().is_some();
    }
    let takes = |signatures: &[u16]| version < TLS_1_2 || !hello.has(SIGNATURE_ALGORITHMS) || lists(signatures);
    match curve {
        Some(curve) => {
            has_group
                && takes(&ECDSA_SIGNATURES)
                && hello.groups.contains(&curve.group)
                && shares_ecdsa_cipher(hello, offer, version)
        }
        None => {
            let can_sign = has_group && (takes(&RSA_PSS_SIGNATURES) || takes(&RSA_PKCS1_SIGNATURES));
            shared_ciphers(hello, &offer.rsa_ciphers, version).any(|cipher| can_sign || cipher < FIRST_ECDHE_CIPHER)
        }
    }
}

/// Envoy's own test for ECDSA support. It assumes that any client with a supported_versions extension will speak TLS
/// 1.3, and under TLS 1.2 it ignores the signature algorithms.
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
pub fn ecdsa_capable(hello: &Hello, offer: &Offer, certificates: &[&Certificate]) -> bool {
    let curve = certificates.iter().find_map(curve_of).unwrap_or(P256);
    envoy_sees_support(hello, offer, curve) && completes(hello, offer, Some(curve))
}

/// Whether Envoy would choose an ECDSA certificate for the client and then fail, so that it must get RSA alone.
pub fn needs_steering(hello: &Hello, offer: &Offer, certificates: &[&Certificate]) -> bool {
    let mut curves = certificates.iter().filter_map(curve_of);
    curves.any(|curve| envoy_sees_support(hello, offer, curve) && !completes(hello, offer, Some(curve)))
}

/// How an arm would serve the client: `ecdsa`, `rsa` or `steered`. Some(None) if the handshake would fail, and None if
/// that cannot be worked out.
fn service(hello: &Hello, offer: &Offer, certificates: &[&Certificate]) -> Option<Option<&'static str>> {
    let (word, curve) = if offer.steers && needs_steering(hello, offer, certificates) {
        ("steered", None)
    } else {
        let chosen = certificate(hello, offer, certificates)?;
        match curve_of(&chosen) {
            Some(curve) => ("ecdsa", Some(curve)),
            None if chosen.key.starts_with("RSA-") => ("rsa", None),
            None => return None,
        }
    };
    Some(completes(hello, offer, curve).then_some(word))
}

/// An offer, and its certificates as they are now.
pub type Served<'a> = (&'a Offer, Vec<&'a Certificate>);

/// The column `ecdsa_outlook`: what becomes of the client in `reference`, an arm with an ECDSA certificate or with
/// other TLS settings than control.
pub fn outlook<'a>(
    hello: &Hello,
    (offer, certificates): &Served,
    control: impl Fn() -> Option<Served<'a>>,
) -> Option<&'static str> {
    if certificates.iter().find_map(curve_of).is_none() && control()?.0.has_settings_of(offer) {
        return None;
    }
    service(hello, offer, certificates)?.or_else(|| {
        let (offer, certificates) = control()?;
        Some(if service(hello, offer, &certificates)?.is_some() { "breaks" } else { "unserved" })
    })
}

/// The certificate that Envoy chooses: among those with the exact name, else a wildcard, else all.
pub fn certificate<'a>(hello: &Hello, offer: &Offer, certificates: &[&'a Certificate]) -> Option<&'a Certificate> {
    if certificates.iter().filter(|certificate| curve_of(certificate).is_none()).count() > 1 {
        // Between RSA and, say, ML-DSA, Envoy's choice follows the order of a hash table.
        return None;
    }
    let best = |covers: &dyn Fn(&Certificate) -> bool| {
        let mut among = certificates.iter().copied().filter(|certificate| covers(certificate));
        let supported = |certificate: &&Certificate| {
            curve_of(certificate).is_some_and(|curve| envoy_sees_support(hello, offer, curve))
        };
        among.clone().find(supported).or_else(|| among.find(|certificate| curve_of(certificate).is_none()))
    };
    let named = |matches: &dyn Fn(&[u8]) -> bool| {
        best(&|certificate| certificate.names.iter().map(String::as_bytes).any(matches))
    };
    let asked = &hello.server_name[..];
    let parent = asked.iter().position(|&byte| byte == b'.').map(|dot| &asked[dot..]);
    named(&|name| !asked.is_empty() && name.eq_ignore_ascii_case(asked))
        .or_else(|| named(&|name| name.strip_prefix(b"*").zip(parent).is_some_and(|(a, b)| a.eq_ignore_ascii_case(b))))
        .or_else(|| best(&|_| true))
        .or(certificates.first().copied())
}
