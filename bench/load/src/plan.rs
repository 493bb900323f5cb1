//! What to do. `runner.ts` fills in the defaults and documents each field.

use std::io::Read;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use serde::Deserialize;

#[derive(Deserialize, Clone, Copy, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Library {
    Rustls,
    Openssl,
}

#[derive(Deserialize, Clone, Copy, PartialEq)]
pub enum Version {
    #[serde(rename = "1.0")]
    Tls10,
    #[serde(rename = "1.2")]
    Tls12,
    #[serde(rename = "1.3")]
    Tls13,
}

#[derive(Deserialize, Clone, Copy, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum KeyType {
    Rsa,
    Ecdsa,
    Ed25519,
    MlDsa,
}

#[derive(Deserialize, Clone, Copy, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Arrivals {
    Even,
    Poisson,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sources {
    pub first: Ipv4Addr,
    pub count: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    pub address: SocketAddr,
    pub server_name: String,
    pub sources: Option<Sources>,

    pub connections: u64,
    pub duration_ms: u64,
    pub timeout_ms: u64,
    pub concurrency: usize,
    pub threads: usize,
    pub rate: Option<f64>,
    pub arrivals: Arrivals,
    pub seed: u64,
    pub reuse_ppm: u64,

    /// The whole request, as sent.
    pub request: String,
    pub requests: u32,

    pub library: Library,
    pub version: Option<Version>,
    pub groups: Vec<String>,
    pub cipher: Option<String>,
    pub key_type: Option<KeyType>,
    /// Trusted roots. Without them the chain is not verified.
    pub ca_file: Option<String>,

    pub slowdown: f64,
    pub server_pids: Vec<i32>,
    pub samples: bool,
}

impl Plan {
    pub fn read(input: impl Read) -> Result<Plan, String> {
        let plan: Plan = serde_json::from_reader(input).map_err(|error| format!("bad plan: {error}"))?;
        let fits =
            |sources: &Sources| sources.count > 0 && u32::from(sources.first).checked_add(sources.count - 1).is_some();
        let rules = [
            (plan.connections > 0, "connections must be 1 or more"),
            ((1..=86_400_000).contains(&plan.duration_ms), "the duration must be between 1 ms and a day"),
            ((1..=3_600_000).contains(&plan.timeout_ms), "the timeout must be between 1 ms and an hour"),
            ((1..=256).contains(&plan.threads), "threads must be between 1 and 256"),
            ((plan.threads..=100_000).contains(&plan.concurrency), "concurrency must be between threads and 100000"),
            (plan.rate.is_none_or(|rate| rate >= 0.001), "the rate must be 0.001 or more"),
            ((1.0..=1000.0).contains(&plan.slowdown), "the slowdown must be between 1 and 1000"),
            (plan.slowdown == 1.0 || plan.concurrency == 1, "a slow client makes one connection at a time"),
            (plan.reuse_ppm <= 1_000_000, "reuse must be between 0 and 100%"),
            (plan.sources.as_ref().is_none_or(fits), "sources must be a range of IPv4 addresses"),
            (plan.sources.is_none() || plan.address.is_ipv4(), "source addresses need an IPv4 target"),
        ];
        match rules.iter().find(|(holds, _)| !holds) {
            Some((_, message)) => Err(message.to_string()),
            None => Ok(plan),
        }
    }

    pub fn is_head(&self) -> bool {
        self.request.starts_with("HEAD ")
    }

    /// The address of the `n`th new client.
    pub fn source(&self, n: u64) -> Option<IpAddr> {
        let sources = self.sources.as_ref()?;
        Some(Ipv4Addr::from(u32::from(sources.first) + (n % u64::from(sources.count)) as u32).into())
    }
}
