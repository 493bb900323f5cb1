//! A TLS client over byte buffers, so that both libraries share the sockets, clocks and counts.

pub mod legacy;
pub mod modern;
mod verifier;

use serde::Serialize;

use crate::plan::Plan;
use crate::report::Failure;

/// What a full handshake agreed on.
#[derive(PartialEq, Serialize)]
pub struct Negotiated {
    pub version: String,
    pub cipher: String,
    /// None with RSA key transport.
    pub group: Option<String>,
    /// The size of each certificate that was sent.
    pub chain_bytes: Vec<usize>,
    /// DER.
    pub leaf: Vec<u8>,
}

pub trait Backend: Sized + Send {
    type Session: Session + Send;
    type Ticket: Send;

    fn new(plan: &Plan) -> Result<Self, String>;
    /// A session with its ClientHello ready to take.
    fn start(&mut self, ticket: Option<Self::Ticket>) -> Result<Self::Session, Failure>;
    /// What later connections need to resume this session.
    fn tickets(session: &mut Self::Session) -> impl IntoIterator<Item = Self::Ticket>;
}

pub trait Session {
    /// Takes bytes from the server, and appends what they decrypt to. True once the server has sent close_notify.
    fn receive(&mut self, wire: &[u8], plain: &mut Vec<u8>) -> Result<bool, Failure>;
    fn send(&mut self, plain: &[u8]);
    fn close(&mut self);
    /// Appends the bytes that are waiting for the server.
    fn take_output(&mut self, wire: &mut Vec<u8>);
    fn is_handshaking(&self) -> bool;
    fn is_resumed(&self) -> bool;
    /// Whether the server asked for another key share, which costs a round trip.
    fn was_retried(&self) -> bool;
    fn negotiated(&self) -> Negotiated;
}
