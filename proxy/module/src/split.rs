//! Which arm a client is in. A client is hashed to one of 10,000 points, and each arm owns ranges of them.

use crate::config::{Offer, Settings};
use crate::selection::Served;
use crate::state::{Certificate, State};
use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv6Addr};
use twox_hash::XxHash64;

const POINTS: usize = 10_000;
const CONTROL: &str = "control";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arm {
    Control,
    /// Served as control, and never compared.
    Excluded,
    /// An index into the config's arms.
    Other(u8),
}

/// The split that workers apply. It is immutable, and replaced as a whole.
#[derive(Debug, Default)]
pub struct Split {
    /// The stage's id. It is 0 while what is served is no stage's split, so that no comparison counts those
    /// connections.
    pub stage: u64,
    pub stage_text: String,
    /// Why the state is not followed in full.
    pub problem: Option<String>,
    /// Visitors get no arm, and so the team's own chains.
    pub is_bypassed: bool,
    seed: u64,
    names: Vec<String>,
    /// The arm of each point. Empty if everyone is in control.
    owners: Vec<Arm>,
    /// The excluded address ranges, sorted and disjoint.
    excluded: Vec<(IpAddr, IpAddr)>,
    certificates: BTreeMap<String, Certificate>,
    offers: BTreeMap<String, Offer>,
    /// By arm, a digest of what it serves. Empty while control is not fit to give anyone a second chance.
    digests: BTreeMap<String, String>,
}

/// The conditions that override the state and send clients to control.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overrides {
    /// The newest abort of this experiment.
    pub abort: u64,
    /// Why no arm but control may be served.
    pub obstacle: Option<String>,
    /// The arms that may not be served, each with the reason.
    pub unusable: BTreeMap<String, String>,
}

/// The text that is hashed: the whole IPv4 address, or the IPv6 /64, since a host changes the rest at will.
pub fn client_of(address: IpAddr) -> String {
    match address {
        IpAddr::V4(whole) => format!("{whole}/32"),
        IpAddr::V6(host) => format!("{}/64", Ipv6Addr::from_bits(host.to_bits() >> 64 << 64)),
    }
}

fn merged(mut networks: Vec<(IpAddr, IpAddr)>) -> Vec<(IpAddr, IpAddr)> {
    networks.sort_unstable();
    networks.dedup_by(|next, kept| {
        let overlaps = next.0 <= kept.1;
        if overlaps {
            kept.1 = kept.1.max(next.1);
        }
        overlaps
    });
    networks
}

impl Split {
    /// Whatever is missing, stale or expired means control.
    pub fn new(settings: &Settings, state: Result<&State, &str>, overrides: &Overrides) -> Self {
        let mut split = Self { seed: settings.seed, names: settings.arms.keys().cloned().collect(), ..Self::default() };
        if let Ok(state) = state {
            split.excluded = merged(state.exclude.clone());
            split.certificates = state.certificates.clone();
            split.offers = state.offers.clone();
            let arms = state.arms.iter().filter(|_| !state.withheld.contains_key(CONTROL));
            split.digests = arms.map(|(name, arm)| (name.clone(), arm.served.id.clone())).collect();
        }
        let is_aborted = state.is_ok_and(|state| state.last_abort < overrides.abort);
        split.problem = match (&overrides.obstacle, state) {
            (Some(obstacle), _) => Some(obstacle.clone()),
            (None, Err(reason)) => Some(reason.into()),
            (None, Ok(state)) if (&state.edge, &state.experiment) != (&settings.edge, &settings.experiment) => {
                Some("the state is for another experiment or edge".into())
            }
            (None, Ok(_)) if is_aborted => {
                split.stage = overrides.abort;
                None
            }
            (None, Ok(state)) => split.follow(settings, state, overrides),
        };
        let unfit = overrides.unusable.get(CONTROL);
        if settings.changes_control && (state.is_err() || unfit.is_some()) {
            let cause = unfit.or(split.problem.as_ref()).cloned().unwrap_or_default();
            split.problem = Some(format!("everyone gets Envoy's own config in place of control, since {cause}"));
            (split.is_bypassed, split.stage, split.owners) = (true, 0, Vec::new());
        }
        split.stage_text = split.stage.to_string();
        split
    }

    /// Gives the arms their points. Returns the reason if the state could not be followed in full.
    fn follow(&mut self, settings: &Settings, state: &State, overrides: &Overrides) -> Option<String> {
        let mut owners = vec![Arm::Control; POINTS];
        let mut problem = None;
        for (name, arm) in state.arms.iter().filter(|(_, arm)| !arm.ranges.is_empty()) {
            if settings.arms.get(name) != Some(&arm.id) {
                return Some(format!("the state is for a config with another arm {name}"));
            }
            if let Some(reason) = overrides.unusable.get(name) {
                problem = Some(format!("arm {name} gets no clients, since {reason}"));
                continue;
            }
            for &(from, to) in &arm.ranges {
                let Some(points) = owners.get_mut(from..to) else { return Some("the state is damaged".into()) };
                points.fill(self.arm_named(name));
            }
        }
        if owners.iter().any(|&arm| arm != Arm::Control) {
            self.owners = owners;
        }
        self.stage = if problem.is_none() { state.stage } else { 0 };
        problem
    }

    pub fn is_all_control(&self) -> bool {
        self.owners.is_empty()
    }

    pub fn arm_named(&self, name: &str) -> Arm {
        let place = self.names.iter().position(|known| known == name && name != CONTROL);
        place.and_then(|place| place.try_into().ok()).map_or(Arm::Control, Arm::Other)
    }

    /// The client's arm. `host` is an address without a port, and not an IPv4-mapped one.
    pub fn arm_of(&self, host: &str) -> Arm {
        let Some(address) = host.split('%').next().and_then(|text| text.parse::<IpAddr>().ok()) else {
            return Arm::Control;
        };
        let place = self.excluded.partition_point(|&(_, last)| last < address);
        if self.excluded.get(place).is_some_and(|&(first, _)| first <= address) {
            return Arm::Excluded;
        }
        let point = XxHash64::oneshot(self.seed, client_of(address).as_bytes()) % POINTS as u64;
        self.owners.get(point as usize).copied().unwrap_or(Arm::Control)
    }

    /// The arm's name in the record.
    pub fn name_of(&self, arm: Arm) -> &str {
        match arm {
            Arm::Excluded => "excluded",
            _ => self.served_as(arm),
        }
    }

    /// The arm whose filter chains serve it.
    pub fn served_as(&self, arm: Arm) -> &str {
        match arm {
            Arm::Other(place) => self.names.get(usize::from(place)).map_or(CONTROL, String::as_str),
            _ => CONTROL,
        }
    }

    /// What the arm serves. None if its clients get no second chance.
    pub fn digest_of(&self, arm: Arm) -> Option<&str> {
        self.digests.get(self.served_as(arm)).map(String::as_str)
    }

    /// The offer with the TLS settings that Envoy really has.
    pub fn actual<'a>(&'a self, offer: &'a Offer) -> &'a Offer {
        self.offers.get(&offer.id).unwrap_or(offer)
    }

    /// None if the state lacks one of them.
    pub fn certificates_of(&self, offer: &Offer) -> Option<Vec<&Certificate>> {
        offer.certificates.iter().map(|name| self.certificates.get(name)).collect()
    }

    /// None unless Envoy's choices for this offer can be worked out.
    pub fn served<'a>(&'a self, offer: &'a Offer) -> Option<Served<'a>> {
        let offer = self.actual(offer);
        Some((offer, self.certificates_of(offer).filter(|_| offer.is_exact)?))
    }
}
