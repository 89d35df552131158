//! Hosts that leave the site, and names that come back.

use crate::support::{Scenario, fleet_of, motd_after_switch};
use imprint_tests::{Fleet, Host, Run};

/// `web1` has left, and its name is back in the site. Also returns the machine that had it.
fn returned() -> (Fleet, Host) {
    let fleet = fleet_of(2);
    fleet.build();
    let old = fleet.enroll("web1");
    old.switch();
    fleet.site.remove("hosts/web1.yml");
    fleet.build();
    fleet.publish_motd("two");
    fleet.on_mirror(&["gc", "--keep", "1"]).ok();
    fleet.site.write("hosts/web1.yml", "");
    (fleet, old)
}

#[test]
fn a_name_that_returns_stops_every_kind_of_build() {
    let (fleet, old) = returned();
    let head = fleet.mirror.read("head");
    let commands: [&[&str]; 6] = [
        &["build"],
        &["build", "--full"],
        &["build", "--repair"],
        &["build", "--keep-going"],
        &["build", "--same-machine", "web2"],
        &["rollout", "--wave", "rest", "--checkins", "."],
    ];
    for args in commands {
        let run = fleet.on_mirror(args).fails();
        run.says("bundle of web1").says("imprint revoke");
    }
    assert_eq!(fleet.mirror.read("head"), head);

    fleet.on_mirror(&["revoke", "web1"]).ok();
    fleet.build();
    old.fetch(&["switch"]).fails();
    assert_eq!(motd_after_switch(&fleet.enroll("web1")), "two");
}

#[test]
fn the_same_machine_keeps_its_token_and_is_asked_about_once() {
    let (fleet, old) = returned();
    fleet.on_mirror(&["build", "--same-machine", "web1"]).ok();
    fleet.publish_motd("three");
    assert_eq!(motd_after_switch(&old), "three");

    fleet.site.remove("hosts/web1.yml");
    fleet.build();
    fleet.site.write("hosts/web1.yml", "");
    fleet.on_mirror(&["build"]).fails().says("--same-machine");
}

#[test]
fn a_revert_that_brings_a_host_back_does_not_vouch_for_a_later_one() {
    let fleet = fleet_of(2);
    fleet.build();
    fleet.site.remove("hosts/web1.yml");
    fleet.build();
    fleet.on_mirror(&["revert"]).ok();
    fleet.site.write("hosts/web1.yml", "");
    fleet.build().says("nothing changed");
    fleet.site.write("hosts/web1/root/etc/new", "new");
    fleet.on_mirror(&["build"]).fails().says("--same-machine");
}

#[test]
fn revoke_lists_every_secret_ever_sent_after_gc() {
    let fleet = fleet_of(2);
    let give = |name: &str| {
        let file = format!("site/hosts/web1/root/etc/{name}.age");
        let mut encrypt = fleet.command(&["secret", "encrypt", "--to", &file]);
        Run::with_input(&mut encrypt, name).ok();
        fleet.build();
    };
    let check = || {
        fleet.on_mirror(&["gc", "--keep", "1"]).ok();
        let revoked = fleet.on_mirror(&["revoke", "web1", "--json"]).ok().json();
        let files = ["removed", "reverted"].map(|it| format!("hosts/web1/root/etc/{it}.age"));
        assert_eq!(revoked["secrets"], serde_json::json!(files));
    };
    give("removed");
    fleet.site.remove("hosts/web1");
    fleet.build();
    give("reverted");
    fleet.on_mirror(&["revert"]).ok();
    fleet.site.remove("hosts/web1");
    fleet.publish_motd("two");
    check();

    fleet.site.remove("hosts/web1.yml");
    fleet.build();
    fleet.publish_motd("three");
    check();
    fleet.site.write("hosts/web1.yml", "");
    fleet.build();
    check();
    fleet.on_mirror(&["revoke", "web2"]).ok().says("no secrets");
}
