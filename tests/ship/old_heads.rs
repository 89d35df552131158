//! A mirror that puts back an old head, or is a stale copy.

use crate::support::{MOTD, Scenario, age_head, fleet_of, motd_after_switch};
use imprint_format::head::HeadFile;
use imprint_format::token::Token;
use imprint_tests::{Fleet, Host, Tree};
use std::time::{SystemTime, UNIX_EPOCH};

fn now() -> u64 {
    let since = SystemTime::now().duration_since(UNIX_EPOCH);
    since.unwrap().as_secs()
}

/// `web1` has the release that says `fixed`, and the mirror has put back the one before.
fn rolled_back() -> (Fleet, Host) {
    let fleet = fleet_of(3);
    fleet.publish_motd("older");
    fleet.publish_motd("old");
    let old_head = fleet.mirror.read("head");
    let serial = fleet.publish_motd("fixed");
    let host = fleet.enroll("web1");
    host.switch();
    fleet.mirror.write("head", old_head);
    // Quick releases run ahead of the clock, and the next must get a higher serial.
    crate::support::wait_until("the clock passes the serial", || now() > serial);
    (fleet, host)
}

#[test]
fn no_command_that_carries_content_over_takes_a_host_back() {
    let commands: [&[&[&str]]; 4] = [
        &[&["revoke", "web2"]],
        &[&["revert"]],
        &[&["revoke", "web2"], &["revoke", "web3"], &["refresh"]],
        &[&["keys", "rotate"], &["revoke", "web2"]],
    ];
    for commands in commands {
        let (fleet, host) = rolled_back();
        for args in commands {
            match args[0] {
                "keys" => fleet.imprint(args).ok(),
                _ => fleet.on_mirror(args).ok(),
            };
        }
        host.fetch(&["switch"]).fails().says("put back an old head");
        assert_eq!(host.root.read("etc/motd"), "fixed\n");
        fleet.publish_motd("next");
        assert_eq!(motd_after_switch(&host), "next");
    }
}

#[test]
fn a_partial_build_does_not_take_a_broken_host_back() {
    let (fleet, host) = rolled_back();
    fleet.site.write("hosts/web1.yml", "roles: [missing]");
    fleet.on_mirror(&["build", "--keep-going"]).fails();
    host.fetch(&["switch"]).fails().says("put back an old head");
    assert_eq!(host.root.read("etc/motd"), "fixed\n");
}

#[test]
fn hosts_follow_honest_releases_however_many_they_miss() {
    let fleet = fleet_of(2);
    let hosts = [(); 5].map(|()| fleet.enroll("web1"));
    let steps: [&dyn Fn(); 4] = [
        &|| drop(fleet.build()),
        &|| {
            fleet.publish_motd("two");
        },
        &|| drop(fleet.on_mirror(&["revoke", "web2"]).ok()),
        &|| drop(fleet.on_mirror(&["revert"]).ok()),
    ];
    for (step, host) in steps.iter().zip(&hosts) {
        step();
        host.switch();
    }
    fleet.on_mirror(&["revoke", "web2"]).ok();
    assert_eq!(hosts.each_ref().map(motd_after_switch), ["one"; 5]);
}

#[test]
fn an_expired_head_is_neither_renewed_nor_signed_again() {
    let fleet = fleet_of(2);
    fleet.build();
    let serial = fleet.publish_motd("two");
    age_head(&fleet, 31);
    let expired = fleet.mirror.read("head");
    for command in ["refresh", "revert"] {
        fleet.on_mirror(&[command]).fails().says("imprint build");
    }
    fleet.site.write("hosts/web1.yml", "roles: [missing]");
    let partial = fleet.on_mirror(&["build", "--keep-going"]);
    partial.fails().says("expired");
    fleet.site.write("hosts/web1.yml", "");
    assert_eq!(fleet.mirror.read("head"), expired);

    assert!(fleet.publish_motd("two") > serial);
    let stolen = fleet.enroll("web2");
    age_head(&fleet, 31);
    let expired = fleet.mirror.read("head");
    fleet.on_mirror(&["revoke", "web2"]).ok().says("next build");
    assert_eq!(fleet.mirror.read("head"), expired);
    fleet.build();
    stolen.fetch(&["switch"]).fails().says("revoked");
}

#[test]
fn a_renewal_lasts_a_year_at_most() {
    let fleet = fleet_of(1);
    fleet.build();
    let expires = || {
        let file = HeadFile::parse(fleet.mirror.read("head").as_bytes()).unwrap();
        file.renewal.unwrap().unverified().expires
    };
    let days_left = || (expires() - now()).div_ceil(86_400);
    let refresh = fleet.on_mirror(&["refresh", "--expires", "9000d"]);
    refresh.ok().says("a year at most");
    assert_eq!(days_left(), 365);
    let settings = "name: test\nexpires: 9000d\n";
    fleet.site.write("imprint.yml", settings);
    fleet.build().says("nothing changed");
    assert_eq!(days_left(), 365);
}

#[test]
fn a_token_has_the_newest_serial_and_epoch_of_any_mirror() {
    let fleet = fleet_of(1);
    fleet.build();
    let stale = Tree::new(fleet.scratch.join("stale"));
    stale.copy_from(fleet.mirror.path());
    let keys = fleet.site.read("keys.yml");
    fleet.site.write(MOTD, "fixed\n");
    fleet.on_mirror(&["revoke", "web1"]).ok();
    fleet.build();
    fleet.site.write("keys.yml", keys);
    let token = |mirrors: &[&str]| {
        let mut command = fleet.command(&["enroll", "web1"]);
        command.args(mirrors.iter().flat_map(|it| ["--mirror", it]));
        let token = Token::parse(&imprint_tests::Run::of(&mut command).ok().stdout).unwrap();
        (token.trust, token.key)
    };
    let newest = token(&["mirror"]);
    assert_ne!(token(&["stale"]), newest);
    assert_eq!(token(&["stale", "mirror"]), newest);

    let settings = "name: test\nmirror: ../mirror\n";
    fleet.site.write("imprint.yml", settings);
    for copy in ["stale", "not yet there"] {
        assert_eq!(token(&[copy]), newest);
    }
    let host = fleet.enroll_with("web1", &["--mirror", "stale"]);
    host.fetch(&["switch"]).fails().says("older");
}

#[test]
fn a_build_in_between_does_not_let_a_revert_take_a_host_back() {
    for (revokes, takes_the_build) in [(false, true), (false, false), (true, true)] {
        let (fleet, host) = rolled_back();
        if revokes {
            fleet.on_mirror(&["revoke", "web2"]).ok();
        }
        fleet.publish_motd("next");
        if takes_the_build {
            // A revert that stays on this side of the hidden release is honest.
            fleet.publish_motd("bad");
            host.switch();
            fleet.on_mirror(&["revert"]).ok();
            assert_eq!(motd_after_switch(&host), "next");
        }
        let held = host.root.read("etc/motd");
        for command in [&["revert"][..], &["revoke", "web3"]] {
            fleet.on_mirror(command).ok();
            host.fetch(&["switch"]).fails().says("put back an old head");
            assert_eq!(host.root.read("etc/motd"), held);
        }
        fleet.publish_motd("last");
        assert_eq!(motd_after_switch(&host), "last");
    }
}

#[test]
fn an_honest_revert_may_reach_back_past_any_release() {
    let fleet = fleet_of(2);
    let first = fleet.publish_motd("one").to_string();
    let [always, once] = [(); 2].map(|()| fleet.enroll("web1"));
    fleet.publish_motd("two");
    once.switch();
    always.switch();
    for command in [&["revoke", "web2"][..], &["revert"]] {
        fleet.on_mirror(command).ok();
        always.switch();
    }
    fleet.publish_motd("three");
    always.switch();
    fleet.on_mirror(&["revert", &first]).ok();
    assert_eq!([&always, &once].map(motd_after_switch), ["one"; 2]);
}
