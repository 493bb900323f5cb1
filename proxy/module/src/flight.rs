//! Tells from the bytes that the server sent whether a certificate was among them.

use crate::hello::{Hello, TLS_1_3};
use crate::selection::X25519_MLKEM768;

/// The size of a HelloRetryRequest with its ChangeCipherSpec. It is 32 less if the client sent no session id.
const RETRY_REQUEST_BYTES: u64 = 99;
/// The most that a TLS 1.3 flight without a certificate has, not counting the key share. A resumed one is about 200
/// bytes, and the smallest certificate with its signature adds 400.
const TLS_1_3_MOST_WITHOUT: u64 = 400;
/// The same for TLS 1.2. A resumed flight that renews its ticket is about 380 bytes.
const TLS_1_2_MOST_WITHOUT: u64 = 480;

/// The outcome of the negotiation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NegotiatedParams {
    pub version: u16,
    pub group: Option<u16>,
}

impl NegotiatedParams {
    /// From Envoy's names for the version, the cipher and the group.
    pub fn parse(text: &str) -> Option<Self> {
        let mut words = text.split(' ');
        let version = match words.next()? {
            "TLSv1.3" => 0x0304,
            "TLSv1.2" => 0x0303,
            "TLSv1.1" => 0x0302,
            "TLSv1" => 0x0301,
            _ => return None,
        };
        let group = match words.nth(1) {
            Some("X25519MLKEM768") => Some(X25519_MLKEM768),
            Some("X25519") => Some(29),
            Some("P-256") => Some(23),
            Some("P-384") => Some(24),
            Some("P-521") => Some(25),
            _ => None,
        };
        Some(Self { version, group })
    }

    pub fn needs_retry(self, hello: &Hello) -> Option<bool> {
        if self.version == TLS_1_3 { self.group.map(|group| !hello.shares.contains(&group)) } else { Some(false) }
    }

    pub fn had_certificate(self, hello: &Hello, bytes_sent: u64) -> Option<bool> {
        if self.version != TLS_1_3 {
            return Some(bytes_sent > TLS_1_2_MOST_WITHOUT);
        }
        let share = match self.group? {
            X25519_MLKEM768 => 1120,
            29 => 32,
            23 => 65,
            24 => 97,
            25 => 133,
            _ => return None,
        };
        let retry = if self.needs_retry(hello)? { RETRY_REQUEST_BYTES } else { 0 };
        Some(bytes_sent > share + retry + TLS_1_3_MOST_WITHOUT)
    }

    /// Whether a completed handshake resumed a session.
    pub fn resumed(self, hello: &Hello, bytes_sent: Option<u64>) -> Option<bool> {
        if !hello.offers_session(self.version) {
            return Some(false);
        }
        self.had_certificate(hello, bytes_sent?).map(|had| !had)
    }
}
