//! rustls on AWS-LC: TLS 1.2 and 1.3, ML-KEM and ML-DSA.

use std::io::{BufRead, Write};
use std::sync::{Arc, Mutex, MutexGuard};

use rustls::client::{ClientSessionStore, Resumption, Tls12ClientSessionValue, Tls13ClientSessionValue};
use rustls::crypto::{CryptoProvider, SupportedKxGroup, aws_lc_rs};
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, Error, HandshakeKind, NamedGroup, ProtocolVersion, SupportedCipherSuite};

use super::verifier::Verifier;
use super::{Backend, Negotiated, Session};
use crate::plan::{KeyType, Plan, Version};
use crate::report::Failure;

pub enum Ticket {
    Tls12(Tls12ClientSessionValue),
    Tls13(Tls13ClientSessionValue),
}

/// Passes tickets to or from rustls, whose own cache would resume whenever it could.
#[derive(Default)]
struct Hatch(Mutex<Vec<Ticket>>);

impl Hatch {
    fn tickets(&self) -> MutexGuard<'_, Vec<Ticket>> {
        self.0.lock().unwrap()
    }

    fn take_if(&self, wanted: fn(&Ticket) -> bool) -> Option<Ticket> {
        let mut tickets = self.tickets();
        if tickets.last().is_some_and(wanted) { tickets.pop() } else { None }
    }
}

impl std::fmt::Debug for Hatch {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Hatch")
    }
}

impl ClientSessionStore for Hatch {
    fn set_kx_hint(&self, _: ServerName<'static>, _: NamedGroup) {}

    fn kx_hint(&self, _: &ServerName<'_>) -> Option<NamedGroup> {
        None
    }

    fn set_tls12_session(&self, _: ServerName<'static>, value: Tls12ClientSessionValue) {
        self.tickets().push(Ticket::Tls12(value));
    }

    fn tls12_session(&self, _: &ServerName<'_>) -> Option<Tls12ClientSessionValue> {
        match self.take_if(|ticket| matches!(ticket, Ticket::Tls12(_))) {
            Some(Ticket::Tls12(value)) => Some(value),
            _ => None,
        }
    }

    fn remove_tls12_session(&self, _: &ServerName<'static>) {}

    fn insert_tls13_ticket(&self, _: ServerName<'static>, value: Tls13ClientSessionValue) {
        self.tickets().push(Ticket::Tls13(value));
    }

    fn take_tls13_ticket(&self, _: &ServerName<'static>) -> Option<Tls13ClientSessionValue> {
        match self.take_if(|ticket| matches!(ticket, Ticket::Tls13(_))) {
            Some(Ticket::Tls13(value)) => Some(value),
            _ => None,
        }
    }
}

fn group_name(group: &dyn SupportedKxGroup) -> String {
    match group.name() {
        NamedGroup::secp256r1 => "P-256".into(),
        NamedGroup::secp384r1 => "P-384".into(),
        other => format!("{other:?}"),
    }
}

fn cipher_name(suite: SupportedCipherSuite) -> String {
    format!("{:?}", suite.suite()).replace("TLS13_", "TLS_")
}

/// The member of `all` that has the name `wanted`.
fn named<T: Copy>(what: &str, wanted: &str, all: &[T], name: fn(T) -> String) -> Result<T, String> {
    all.iter().copied().find(|&item| name(item).eq_ignore_ascii_case(wanted)).ok_or_else(|| {
        let names: Vec<_> = all.iter().copied().map(name).collect();
        format!("there is no {what} {wanted}; choose from {}", names.join(", "))
    })
}

fn provider(plan: &Plan) -> Result<CryptoProvider, String> {
    let mut provider = aws_lc_rs::default_provider();
    let group = |wanted: &String| named("group", wanted, aws_lc_rs::ALL_KX_GROUPS, group_name);
    provider.kx_groups = plan.groups.iter().map(group).collect::<Result<_, _>>()?;
    if let Some(wanted) = &plan.cipher {
        provider.cipher_suites = vec![named("cipher", wanted, aws_lc_rs::ALL_CIPHER_SUITES, cipher_name)?];
    }
    // In TLS 1.2 the cipher suite names the key type too.
    if let Some(key_type) = plan.key_type {
        let other = if key_type == KeyType::Rsa { "_ECDSA_" } else { "_RSA_" };
        provider.cipher_suites.retain(|&suite| !cipher_name(suite).contains(other));
    }
    // Browsers with AES instructions ask for AES-128 first.
    provider.cipher_suites.sort_by_key(|&suite| !cipher_name(suite).contains("AES_128"));
    Ok(provider)
}

pub struct Rustls {
    config: Arc<ClientConfig>,
    name: ServerName<'static>,
    hatch: Arc<Hatch>,
}

impl Backend for Rustls {
    type Session = RustlsSession;
    type Ticket = Ticket;

    fn new(plan: &Plan) -> Result<Rustls, String> {
        let versions = match plan.version {
            None => rustls::ALL_VERSIONS,
            Some(Version::Tls13) => &[&rustls::version::TLS13][..],
            Some(Version::Tls12) => &[&rustls::version::TLS12][..],
            Some(Version::Tls10) => return Err("TLS 1.0 needs the openssl library".into()),
        };
        let provider = Arc::new(provider(plan)?);
        let verifier = Arc::new(Verifier::new(plan, &provider)?);
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(versions)
            .map_err(|error| format!("the TLS version, groups and cipher do not go together: {error}"))?
            .dangerous()
            .with_custom_certificate_verifier(verifier)
            .with_no_client_auth();
        let hatch = Arc::new(Hatch::default());
        config.resumption = Resumption::store(hatch.clone());
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        let name = ServerName::try_from(plan.server_name.clone())
            .map_err(|_| format!("{} is not a host name", plan.server_name))?;
        Ok(Rustls { config: config.into(), name, hatch })
    }

    fn start(&mut self, ticket: Option<Ticket>) -> Result<RustlsSession, Failure> {
        self.hatch.tickets().extend(ticket);
        let tls = ClientConnection::new(self.config.clone(), self.name.clone());
        self.hatch.tickets().clear();
        Ok(RustlsSession { tls: tls.map_err(failure)?, hatch: self.hatch.clone(), tickets: Vec::new() })
    }

    fn tickets(session: &mut RustlsSession) -> impl IntoIterator<Item = Ticket> {
        std::mem::take(&mut session.tickets)
    }
}

fn failure(error: Error) -> Failure {
    let kind = match error {
        Error::InvalidCertificate(_) => "certificate",
        Error::AlertReceived(_) => "alert",
        _ => "tls",
    };
    Failure::new(kind, error)
}

pub struct RustlsSession {
    tls: ClientConnection,
    hatch: Arc<Hatch>,
    tickets: Vec<Ticket>,
}

impl Session for RustlsSession {
    fn receive(&mut self, mut wire: &[u8], plain: &mut Vec<u8>) -> Result<bool, Failure> {
        while !wire.is_empty() {
            self.tls.read_tls(&mut wire).map_err(|error| Failure::new("tls", error))?;
            let state = self.tls.process_new_packets();
            self.tickets.append(&mut self.hatch.tickets());
            let state = state.map_err(failure)?;
            let mut reader = self.tls.reader();
            while let Ok(chunk @ [_, ..]) = reader.fill_buf() {
                plain.extend_from_slice(chunk);
                let count = chunk.len();
                reader.consume(count);
            }
            if state.peer_has_closed() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn send(&mut self, plain: &[u8]) {
        self.tls.set_buffer_limit(None);
        self.tls.writer().write_all(plain).expect("the buffer has no limit");
    }

    fn close(&mut self) {
        self.tls.send_close_notify();
    }

    fn take_output(&mut self, wire: &mut Vec<u8>) {
        while self.tls.wants_write() {
            self.tls.write_tls(wire).expect("a Vec takes everything");
        }
    }

    fn is_handshaking(&self) -> bool {
        self.tls.is_handshaking()
    }

    fn is_resumed(&self) -> bool {
        self.tls.handshake_kind() == Some(HandshakeKind::Resumed)
    }

    fn was_retried(&self) -> bool {
        self.tls.handshake_kind() == Some(HandshakeKind::FullWithHelloRetryRequest)
    }

    fn negotiated(&self) -> Negotiated {
        let chain = self.tls.peer_certificates().unwrap_or_default();
        Negotiated {
            version: if self.tls.protocol_version() == Some(ProtocolVersion::TLSv1_3) { "1.3" } else { "1.2" }.into(),
            cipher: self.tls.negotiated_cipher_suite().map(cipher_name).unwrap_or_default(),
            group: self.tls.negotiated_key_exchange_group().map(group_name),
            chain_bytes: chain.iter().map(|certificate| certificate.len()).collect(),
            leaf: chain.first().map(|leaf| leaf.to_vec()).unwrap_or_default(),
        }
    }
}
