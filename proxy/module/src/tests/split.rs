use crate::config::Settings;
use crate::split::{Arm, Overrides, Split, client_of};
use crate::state::State;
use crate::tags;
use serde_json::{Value, json};

fn settings() -> Settings {
    Settings {
        edge: "edge".into(),
        experiment: "rollout".into(),
        arms: [("control", "c"), ("treatment", "t")].map(|(arm, id)| (arm.into(), id.into())).into(),
        sites: [("www.example.com".into(), 0), (".shop.example.com".into(), 1)].into(),
        ..Settings::default()
    }
}

/// Everyone in treatment, but for `changes` and `overrides`.
fn split_with(changes: Value, overrides: Overrides) -> Split {
    let mut state = json!({
        "edge": "edge", "experiment": "rollout", "stage": 7, "last_abort": 5, "log_limit": 1, "exclude": [],
        "arms": { "treatment": { "id": "t", "ranges": [[0, 10_000]], "files": [], "served": { "id": "s" } } }, "certificates": {}, "withheld": {},
    });
    state.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    Split::new(&settings(), Ok(&serde_json::from_value::<State>(state).unwrap()), &overrides)
}

fn served(split: &Split) -> (&str, u64) {
    (split.name_of(split.arm_of("192.0.2.1")), split.stage)
}

#[test]
fn an_abort_beats_a_state_that_was_decided_without_knowing_of_it() {
    let after = |abort| split_with(json!({}), Overrides { abort, ..Overrides::default() });
    assert_eq!([served(&after(5)), served(&after(6))], [("treatment", 7), ("control", 6)]);
}

#[test]
fn what_keeps_a_state_from_being_followed_means_control_in_no_stage() {
    let unusable = [("treatment".into(), "it has expired".into())].into();
    let splits = [
        Split::new(&settings(), Err("the state is missing"), &Overrides::default()),
        split_with(json!({ "edge": "another" }), Overrides::default()),
        split_with(json!({}), Overrides { obstacle: Some("it cannot be asked".into()), ..Overrides::default() }),
        split_with(json!({}), Overrides { unusable, ..Overrides::default() }),
    ];
    for split in &splits {
        assert_eq!((served(split), split.problem.is_some(), split.is_all_control()), (("control", 0), true, true));
    }
}

#[test]
fn excluded_networks_may_overlap_and_keep_to_their_family() {
    let exclude = [["10.0.0.0", "10.255.255.255"], ["10.1.0.0", "10.1.0.255"], ["::", "ffff::"]];
    let split = split_with(json!({ "exclude": exclude }), Overrides::default());
    let hosts = ["9.255.255.255", "10.0.0.0", "10.200.0.1", "11.0.0.0", "2001:db8::1", "fe80::1%2"];
    assert_eq!(hosts.map(|host| split.arm_of(host) == Arm::Excluded), [false, true, true, false, true, true]);
    assert_eq!(split.arm_of("/run/a.sock"), Arm::Control);
}

#[test]
fn a_client_is_an_ipv4_address_or_an_ipv6_network() {
    let units =
        ["192.0.2.1", "2001:db8:0:1:2:3:4:5", "2001:db8::7", "::1"].map(|host| client_of(host.parse().unwrap()));
    assert_eq!(units, ["192.0.2.1/32", "2001:db8:0:1::/64", "2001:db8::/64", "::/64"]);
}

#[test]
fn a_wildcard_covers_one_label() {
    let site = |name: &str| tags::site_of(&settings(), name.as_bytes(), false);
    let names = ["WWW.example.com", "a.shop.example.com", "a.b.shop.example.com", "shop.example.com", ""];
    assert_eq!(names.map(site), [Some("0"), Some("1"), None, None, Some("none")].map(|one| one.map(String::from)));
}

#[test]
fn a_client_cannot_ask_for_an_arm() {
    let list = tags::among_protocols(&["firstflight/0/control".into()], &[b"firstflight/0/treatment", b"h2"]);
    assert_eq!(list, [&b"firstflight/0/control+h2"[..], b"h2", b"firstflight/0/control"]);
}

#[test]
fn the_state_corrects_the_tls_settings_of_the_offer_that_it_names() {
    let stricter = json!({
        "id": "a", "min_version": 0x0304, "max_version": 0x0304, "ecdsa_ciphers": [], "rsa_ciphers": [], "groups": [29],
        "certificates": [], "steers": false, "is_exact": true,
    });
    let split = split_with(json!({ "offers": { "a": stricter } }), Overrides::default());
    let least_version = |id: &str| {
        let offer = crate::config::Offer { id: id.into(), min_version: 0x0303, is_exact: true, ..Default::default() };
        split.served(&offer).map(|(actual, _)| actual.min_version)
    };
    assert_eq!([least_version("a"), least_version("b")], [Some(0x0304), Some(0x0303)]);
}
