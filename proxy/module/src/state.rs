//! The state file in the shared folder. proxy/config/state.ts describes it.

use crate::config::Offer;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;

#[derive(Debug, Deserialize)]
pub struct State {
    pub edge: String,
    pub experiment: String,
    pub stage: u64,
    /// The newest abort that was known when the stage was decided.
    pub last_abort: u64,
    pub log_limit: u64,
    /// The first and the last address of each excluded network.
    pub exclude: Vec<(IpAddr, IpAddr)>,
    pub arms: BTreeMap<String, ArmState>,
    /// The arms whose certificates are not to be served, each with the reason.
    pub withheld: BTreeMap<String, String>,
    pub certificates: BTreeMap<String, Certificate>,
    /// By id, the offers whose TLS settings a control plane has made other than the config says.
    #[serde(default)]
    pub offers: BTreeMap<String, Offer>,
}

#[derive(Debug, Deserialize)]
pub struct ArmState {
    pub id: String,
    /// Of points: the first, and the one after the last.
    pub ranges: Vec<(usize, usize)>,
    /// When the first of its own certificates ends, in seconds since 1970.
    pub expires: Option<u64>,
    /// The copies of its keys.
    pub files: Vec<PathBuf>,
    pub served: Description,
}

#[derive(Debug, Deserialize)]
pub struct Description {
    /// A digest of an arm's chains and TLS settings, which an ordinary renewal keeps.
    pub id: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Certificate {
    /// As `cert_key` shows it.
    pub key: String,
    /// Empty where all certificates have the same names.
    pub names: Vec<String>,
}
