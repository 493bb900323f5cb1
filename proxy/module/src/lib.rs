//! Watches each connection to the edge, and gives Envoy's file log one line for it.
//!
//! A listener filter reads the ClientHello, a network filter sees the handshake end, and a formatter makes the line at
//! the first request or, failing that, at the close. All three run on the connection's worker, so nothing is locked.

// It links only inside Envoy.
#[cfg(not(test))]
#[allow(unsafe_code)]
mod abi;
pub mod config;
pub mod connection;
pub mod flight;
pub mod hello;
pub mod ja4;
pub mod record;
pub mod selection;
#[allow(unsafe_code)]
pub mod socket;
#[cfg(test)]
mod tests;
pub mod worker;
