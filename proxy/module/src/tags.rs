//! Tags lead a connection to its arm's copy of a filter chain. proxy/config/transform/tags.ts gives the copies theirs.
//!
//! They are put among the protocols that the client asked for, which only the choice of a chain reads. Envoy takes the
//! first of those that some chain has, so where no copy has the tag, the connection gets the chain that it always got.

use crate::config::Settings;

const PREFIX: &str = "firstflight/";
/// How many of a client's protocols get tags. Any further ones can reach only the team's own chains.
const MOST_PROTOCOLS: usize = 32;

/// The site part of the tags for a server name. None for a name that is not the experiment's.
pub fn site_of(settings: &Settings, server_name: &[u8], is_exclusive: bool) -> Option<String> {
    let name = std::str::from_utf8(server_name).unwrap_or("?").to_ascii_lowercase();
    let by_wildcard = || settings.sites.get(&name[name.find('.')?..]);
    match settings.sites.get(&name).or_else(by_wildcard) {
        Some(site) => Some(site.to_string()),
        None if is_exclusive => Some("0".into()),
        None => name.is_empty().then(|| "none".into()),
    }
}

/// A connection's tags, the preferred one first. `twins` are those of the offers that cannot give this client ECDSA.
pub fn tags_of<'a>(site: &str, arm: &str, twins: impl Iterator<Item = &'a str>) -> Vec<String> {
    let usual = [PREFIX, site, "/", arm].concat();
    let mut tags: Vec<_> = twins.map(|twin| [&usual, "/", twin].concat()).collect();
    tags.push(usual);
    tags
}

/// Whether a client asks for a protocol that would pass for a tag, and so choose its own arm.
pub fn looks_like_tag(protocol: &[u8]) -> bool {
    protocol.starts_with(PREFIX.as_bytes())
}

/// The client's protocols in its own order, each after the tags for it, and then the tags for any protocol.
pub fn among_protocols(tags: &[String], protocols: &[&[u8]]) -> Vec<Vec<u8>> {
    let mut list = Vec::with_capacity(8);
    for (place, &protocol) in protocols.iter().filter(|protocol| !looks_like_tag(protocol)).enumerate() {
        let tagged = tags.iter().map(|tag| [tag.as_bytes(), b"+", protocol].concat());
        list.extend(tagged.filter(|_| place < MOST_PROTOCOLS));
        list.push(protocol.to_vec());
    }
    list.extend(tags.iter().map(|tag| tag.as_bytes().to_vec()));
    if list.is_empty() {
        // Envoy ignores an empty list, and would keep the client's.
        list.push(PREFIX.into());
    }
    list
}

/// The tags as filter state, for a listener with a matcher of its own, which tests for `,TAG,`.
pub fn as_text(tags: &[String]) -> String {
    [",", &tags.join(","), ","].concat()
}
