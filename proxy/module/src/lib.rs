//! Chooses each client's arm inside Envoy, and writes one line for each connection.
//!
//! A listener filter reads the ClientHello and tags the connection for its arm's filter chain. A network filter sees the
//! handshake end. A formatter is called at the first request, and an access logger at the close. These run on the
//! connection's worker, and touch no file. Two threads of the module's own do: one follows the shared folder and
//! answers status queries, and one writes the records.

// It links only inside Envoy.
#[cfg(not(test))]
#[allow(unsafe_code)]
mod abi;
pub mod chance;
pub mod config;
pub mod connection;
pub mod flight;
pub mod follower;
pub mod hello;
pub mod ja4;
pub mod listeners;
pub mod process;
pub mod record;
pub mod selection;
#[allow(unsafe_code)]
pub mod socket;
pub mod split;
pub mod state;
pub mod tags;
#[cfg(test)]
mod tests;
pub mod worker;
pub mod writer;
