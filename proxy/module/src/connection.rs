//! One connection, from its first bytes to the end of its handshake.

use crate::chance::Attempt;
use crate::config::Chain;
use crate::flight::NegotiatedParams;
use crate::hello::Hello;
use crate::record::Fields;
use crate::socket::{Socket, TcpInfo};
use crate::split::{Arm, Split};
use crate::{ja4, selection};
use std::os::fd::RawFd;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

/// The smallest ServerHello. If the server has sent less, that was at most an alert.
const LEAST_SERVER_HELLO_BYTES: u64 = 48;

/// A new connection, as the listener filter hands it to the network filter.
pub struct IncomingConnection {
    pub id: String,
    pub address: String,
    pub accepted: SystemTime,
    /// The split as of the ClientHello, and not of the accept: a browser may connect long before it sends anything.
    pub split: Arc<Split>,
    /// The assigned arm. On a second chance, control serves the connection instead.
    pub arm: Arm,
    pub attempt: Option<Attempt>,
    /// The ClientHello, and when its last byte arrived. None if the client speaks something else.
    pub hello: Option<(Hello, Instant)>,
    pub descriptor: RawFd,
}

/// Splits Envoy's report into its names for the version, cipher and group, and its own handshake time in microseconds.
/// That clock starts when BoringSSL first returns, with the edge's first flight written. It reads 0 if the client
/// answered even before that.
fn split_report(report: &str) -> (&str, Option<u64>) {
    match report.match_indices(' ').nth(2) {
        Some((at, _)) => (&report[..at], report[at + 1..].parse().ok().filter(|&us| us > 0)),
        None => (report, None),
    }
}

/// A handshake under way. Its record is made only when it ends, so that this work is not part of the measured time.
pub struct Handshake {
    incoming: IncomingConnection,
    socket: Option<Socket>,
    first_rtt_us: Option<u32>,
}

impl Handshake {
    pub fn begin(incoming: IncomingConnection) -> Self {
        let socket = incoming.hello.as_ref().and_then(|_| Socket::duplicate(incoming.descriptor));
        // Nothing has been sent yet, so no arm can have influenced this.
        let first_rtt_us = socket.as_ref().and_then(|socket| socket.info().rtt_us);
        Self { incoming, socket, first_rtt_us }
    }

    pub fn attempt(&self) -> Option<Attempt> {
        self.incoming.attempt
    }

    /// Records a completed handshake, and tells whether the session was resumed. For `report`, see `split_report`.
    pub fn complete(self, chain: &Chain, at: Instant, report: &str, fields: &mut Fields) -> Option<bool> {
        let tcp = self.describe(chain, fields);
        let (negotiated, after_flight_us) = split_report(report);
        fields.text("tls", Some(negotiated));
        let (hello, began) = self.incoming.hello.as_ref()?;
        let handshake_us = u64::try_from(at.duration_since(*began).as_micros()).ok();
        fields.number("handshake_us", handshake_us);
        let params = NegotiatedParams::parse(negotiated)?;
        let needs_retry = params.needs_retry(hello);
        fields.flag("hello_retry", needs_retry);
        // Where the first flight is a HelloRetryRequest, the signing comes later and is not seen.
        if needs_retry == Some(false) {
            fields.number("edge_us", handshake_us.zip(after_flight_us).and_then(|(all, after)| all.checked_sub(after)));
        }
        let resumed = params.resumed(hello, tcp.bytes_sent)?;
        fields.flag("resumed", Some(resumed));
        if !resumed {
            fields.word("cert_key", self.chosen_key(hello, chain));
        }
        Some(resumed)
    }

    /// Envoy does not say what was agreed before a failure, so that is worked out from the ClientHello. Tells whether
    /// the certificate had gone out.
    pub fn fail(self, chain: &Chain, fields: &mut Fields) -> Option<bool> {
        let tcp = self.describe(chain, fields);
        let ((hello, _), bytes_sent) = self.incoming.hello.as_ref().zip(tcp.bytes_sent)?;
        let offer = self.incoming.split.actual(&chain.offer);
        let version = selection::version(hello, offer)?;
        let params = NegotiatedParams { version, group: selection::group(hello, offer, version) };
        if bytes_sent >= LEAST_SERVER_HELLO_BYTES {
            fields.flag("hello_retry", params.needs_retry(hello));
        }
        let had_certificate = params.had_certificate(hello, bytes_sent)?;
        if had_certificate {
            fields.word("cert_key", self.chosen_key(hello, chain));
        }
        Some(had_certificate)
    }

    fn chosen_key<'a>(&'a self, hello: &Hello, chain: &'a Chain) -> Option<&'a str> {
        let (offer, certificates) = self.incoming.split.served(&chain.offer)?;
        selection::certificate(hello, offer, &certificates).map(|certificate| certificate.key.as_str())
    }

    /// Writes what does not depend on how the handshake ended.
    fn describe(&self, chain: &Chain, fields: &mut Fields) -> TcpInfo {
        let tcp = self.socket.as_ref().map(Socket::info).unwrap_or_default();
        let IncomingConnection { id, address, accepted, split, arm, attempt, hello, .. } = &self.incoming;
        fields.begin(address, id, *accepted);
        fields.word("stage", Some(&split.stage_text));
        fields.word("arm", Some(split.name_of(*arm)));
        fields.flag("second_chance", attempt.is_some_and(|attempt| attempt.is_second_chance).then_some(true));
        if let Some((hello, _)) = hello {
            fields.word("ja4", Some(&ja4::fingerprint(hello)));
            fields.text("sni", Some(hello.server_name.to_ascii_lowercase()));
            if let Some(reference) = split.served(&chain.reference) {
                fields.flag("ecdsa_capable", Some(selection::ecdsa_capable(hello, reference.0, &reference.1)));
                fields.word("ecdsa_outlook", selection::outlook(hello, &reference, || split.served(&chain.control)));
            }
        }
        fields.number("bytes_sent", tcp.bytes_sent);
        fields.number("first_rtt_us", self.first_rtt_us);
        fields.number("rtt_us", tcp.rtt_us);
        fields.number("retransmits", tcp.retransmits);
        tcp
    }
}
