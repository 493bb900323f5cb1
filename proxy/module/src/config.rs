//! What Envoy's config tells the module, as JSON. proxy/config/module.ts writes it.

use serde::Deserialize;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

/// What holds for the whole process. It comes with the first listener, which is static.
#[derive(Debug, Default, Deserialize)]
pub struct Settings {
    /// Names this config among those that `attach` has written.
    pub mark: String,
    /// The shared folder.
    pub dir: PathBuf,
    pub records: PathBuf,
    /// The records' size limit, until the state file gives one.
    pub log_limit: u64,
    /// Left out of a config that many pods share. Each then goes by its host name, as the `up` beside it does.
    #[serde(default = "host_name")]
    pub edge: String,
    pub experiment: String,
    pub seed: u64,
    /// For each arm, a digest of what its filter chains serve.
    pub arms: BTreeMap<String, String>,
    /// Each of the experiment's names, with the number of its site. A wildcard is written `.example.com`.
    pub sites: HashMap<String, usize>,
    pub lds: Option<Lds>,
    /// Control serves something other than the team's own chains, which are then the fallback if control cannot serve.
    #[serde(default)]
    pub changes_control: bool,
}

fn host_name() -> String {
    std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().into()
}

/// A team's file of listeners, and the link through which Envoy reads our version of it.
#[derive(Debug, Deserialize)]
pub struct Lds {
    pub source: PathBuf,
    pub link: PathBuf,
}

/// One listener's filter and log. It must not depend on the listener's chains, since a change drains them all.
#[derive(Debug, Default, Deserialize)]
pub struct Listener {
    /// The arm of a probe port.
    pub arm: Option<String>,
    /// The listener serves nothing else, so a connection belongs to the experiment whatever name it asks for.
    pub is_exclusive: bool,
    /// The listener chooses its chains by a matcher, which reads the tags from filter state.
    pub has_matcher: bool,
    /// A response header names the connection, so its id and arm are put into filter state.
    pub shows_id: bool,
}

/// An arm's certificates and TLS settings for one site, the settings as numbers on the wire.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Offer {
    /// The name under which the state may correct it.
    pub id: String,
    pub min_version: u16,
    pub max_version: u16,
    /// The enabled suites of TLS 1.2 and older that an ECDSA certificate signs for.
    pub ecdsa_ciphers: Vec<u16>,
    /// The other enabled suites of TLS 1.2 and older.
    pub rsa_ciphers: Vec<u16>,
    /// In order of preference.
    pub groups: Vec<u16>,
    /// Their names in the state, in the order in which Envoy has them.
    pub certificates: Vec<String>,
    /// The chain has a twin, which serves RSA alone to clients that Envoy would give ECDSA although they cannot use it.
    pub steers: bool,
    /// False if there are settings beyond these, so that Envoy's choices cannot be worked out for the record.
    pub is_exact: bool,
}

impl Offer {
    pub fn has_settings_of(&self, other: &Self) -> bool {
        (self.min_version, self.max_version, &self.rsa_ciphers, &self.groups)
            == (other.min_version, other.max_version, &other.rsa_ciphers, &other.groups)
    }
}

/// One filter chain.
#[derive(Debug, Default, Deserialize)]
pub struct Chain {
    pub is_probe: bool,
    /// Where the protocol is not HTTP, any data from the client stands for a request.
    pub is_http: bool,
    pub offer: Offer,
    /// What `ecdsa_capable` and `ecdsa_outlook` are judged against. It is the same in every arm.
    pub reference: Offer,
    pub control: Offer,
    /// If the offer steers, the suffix of its twin's tags.
    pub twin: Option<String>,
}
