//! Mirrors, keys, tokens, check-ins and alerts that imprint 0.1.0 stored open whole, and carry on.
//!
//! `tests/vectors/README.md` describes them.

use crate::server::{Background, Server};
use crate::support::{Scenario, motd_after_switch, states, wait_until};
use imprint_tests::{Fleet, Host, Run, assert_includes, redirected};
use serde_json::Value;
use std::collections::BTreeMap;
use std::process::Stdio;

fn stored(name: &str) -> Fleet {
    Fleet::stored(&format!("0.1.0/{name}.tar.gz"))
}

fn stored_json(fleet: &Fleet, path: &str) -> Value {
    serde_json::from_str(&fleet.scratch.read(path)).unwrap()
}

fn enroll(fleet: &Fleet, server: &Server, token: &str) -> Host {
    let token = fleet.scratch.read(&format!("tokens/{token}"));
    let token = redirected(&token, &fleet.mirror_url(), &server.url("/checkins"));
    let host = fleet.blank_host();
    Run::with_input(&mut host.command(&["enroll"]), token).ok();
    host
}

#[test]
fn each_mirror_has_its_whole_history_for_the_full_key_and_the_status_key() {
    for name in ["reverted", "rollout", "proposal"] {
        let fleet = stored(name);
        let log = |key: &str| {
            fleet
                .with_key(key, &["log", "--json", "--mirror", "mirror"])
                .ok()
        };
        let mut expected = stored_json(&fleet, "log.json");
        assert_includes(&log("site.key").json(), &expected, name);
        // The status key reads a copy of the history that need not link to the releases.
        for release in expected["releases"].as_array_mut().unwrap() {
            release.as_object_mut().unwrap().remove("release");
        }
        assert_includes(&log("status.key").json(), &expected, name);
    }
}

#[test]
fn tokens_follow_the_rotation_and_the_revoked_one_stays_out() {
    let fleet = stored("reverted");
    let server = Server::start(&fleet);
    let hosts = ["web1", "web3-again"].map(|token| enroll(&fleet, &server, token));
    let revoked = enroll(&fleet, &server, "web3");
    for motd in ["three", "new"] {
        for host in &hosts {
            assert_eq!(motd_after_switch(host), motd);
            assert_eq!(host.root.read("etc/key"), "a secret");
        }
        revoked.fetch(&["switch"]).fails().says("revoked");
        fleet.publish_motd("new");
    }
}

#[test]
fn a_revert_still_bars_its_change_and_every_release_can_come_back() {
    let fleet = stored("reverted");
    let server = Server::start(&fleet);
    let host = enroll(&fleet, &server, "web1");
    fleet.on_mirror(&["build"]).fails().says("--allow-reverted");
    fleet.on_mirror(&["revert"]).ok();
    assert_eq!(motd_after_switch(&host), "two");

    fleet.publish_motd("new");
    fleet.on_mirror(&["gc"]).ok();
    let log = stored_json(&fleet, "log.json");
    let releases = log["releases"].as_array().unwrap();
    let motds = ["three", "bad", "three", "two", "two", "one"];
    assert_eq!(releases.len(), motds.len());
    for (release, motd) in releases.iter().zip(motds) {
        fleet
            .on_mirror(&["revert", &release["serial"].to_string()])
            .ok();
        assert_eq!(motd_after_switch(&host), motd);
    }
    let revoked = enroll(&fleet, &server, "web3");
    revoked.fetch(&["switch"]).fails().says("revoked");
}

#[test]
fn a_commit_older_than_the_stored_one_is_refused() {
    let fleet = stored("reverted");
    fleet.site.write("common/root/etc/motd", "late\n");
    fleet.commit("A late job");
    fleet.on_mirror(&["build"]).fails().says("--allow-older");
}

#[test]
fn the_refresher_and_recovery_keys_still_do_their_jobs() {
    let fleet = stored("reverted");
    let server = Server::start(&fleet);
    let host = enroll(&fleet, &server, "web1");
    let expires = || {
        host.switch();
        host.fetch(&["status", "--json"]).ok().json()["expires"]
            .as_u64()
            .unwrap()
    };
    let renewed = expires();
    assert_eq!(renewed, stored_json(&fleet, "log.json")["expires"]);
    let refresh = ["refresh", "--mirror", "mirror", "--expires", "50000d"];
    fleet.with_key("refresher.key", &refresh).ok();
    // A renewal now lasts a year at most, but shortens none that was made before.
    assert_eq!(expires(), renewed);

    let without_signer = fleet
        .imprint(&["keys", "export", "sealing", "secrets"])
        .ok()
        .stdout;
    fleet.scratch.write("site.key", &without_signer);
    fleet
        .imprint(&["keys", "add", "signer", "new", "--to", "new.key"])
        .exits(3);
    fleet.with_key("recovery.key", &["keys", "sign"]).ok();
    fleet
        .scratch
        .write("site.key", without_signer + &fleet.scratch.read("new.key"));
    fleet.publish_motd("recovered");
    assert_eq!(motd_after_switch(&host), "recovered");
}

#[test]
fn a_rollout_resumes_at_its_wave() {
    let fleet = stored("rollout");
    let server = Server::start(&fleet);
    let hosts = ["web1", "web2", "web3-again"].map(|token| enroll(&fleet, &server, token));
    assert_eq!(
        hosts.each_ref().map(motd_after_switch),
        ["four", "three", "three"]
    );
    fleet
        .on_mirror(&["build"])
        .fails()
        .says("--override-rollout");

    let mut command = fleet.command(&["rollout", "--mirror", "mirror", "--checkins", "checkins"]);
    let mut rollout = Background::start(command.stdout(Stdio::null()));
    wait_until("the rollout ends", || {
        hosts.iter().for_each(|host| drop(host.switch()));
        rollout.0.try_wait().unwrap().is_some()
    });
    assert!(rollout.0.wait().unwrap().success());
    assert_eq!(hosts.each_ref().map(motd_after_switch), ["four"; 3]);
    let releases = fleet.releases();
    assert_eq!(releases[0]["action"], "rollout-done");
    assert_eq!(releases[1]["wave"], 2);
    assert_includes(
        &releases[2],
        &stored_json(&fleet, "log.json")["releases"][0],
        "wave 1",
    );
}

#[test]
fn a_rollout_can_be_reverted_as_a_whole() {
    let fleet = stored("rollout");
    let server = Server::start(&fleet);
    fleet.on_mirror(&["revert"]).ok();
    assert_eq!(motd_after_switch(&enroll(&fleet, &server, "web1")), "three");
}

#[test]
fn a_proposal_outlasts_gc_and_is_published_by_its_second_signer() {
    let fleet = stored("proposal");
    let server = Server::start(&fleet);
    let host = enroll(&fleet, &server, "web1");
    fleet.on_mirror(&["gc", "--keep", "1"]).ok();
    fleet.on_mirror(&["sign"]).exits(3);
    assert_eq!(motd_after_switch(&host), "four");
    crate::support::let_check(&fleet, "second.key");
    fleet
        .with_key("second.key", &["sign", "--mirror", "mirror"])
        .ok();
    assert_eq!(motd_after_switch(&host), "five");
}

fn stored_states() -> BTreeMap<&'static str, &'static str> {
    BTreeMap::from([
        ("at-rest", "current"),
        ("daemon", "behind"),
        ("degraded", "degraded"),
        ("failed", "failed"),
        ("held", "held"),
        ("interrupted", "behind"),
        ("peer", "behind"),
        ("rolled-back", "held"),
        ("shared", "held"),
        ("waiting-post-load", "pending"),
        ("waiting-start-load", "behind"),
    ])
}

#[test]
fn check_ins_of_each_outcome_are_read_from_their_folder_and_by_the_server() {
    let fleet = stored("hosts");
    let server = Server::start(&fleet);
    let expected = stored_json(&fleet, "answers/fleet.json");
    for checkins in ["checkins", &server.url("/checkins")] {
        let status = fleet.status(checkins);
        assert_eq!(states(&status), stored_states());
        assert_eq!(status["ignored"]["forged"], 1);
        for (index, host) in expected["hosts"].as_array().unwrap().iter().enumerate() {
            assert_includes(&status["hosts"][index]["report"], &host["report"], "report");
        }
    }
}

#[test]
fn the_memory_of_status_still_tells_a_replay() {
    let fleet = stored("hosts");
    assert_eq!(states(&fleet.status("older-checkins"))["at-rest"], "behind");
    let status = [
        "status",
        "--json",
        "--checkins",
        "older-checkins",
        "--memory",
        "memory",
    ];
    let status = fleet.on_mirror(&status).ok().json();
    assert_eq!(states(&status), stored_states());
    assert!(status["ignored"]["replayed"].as_u64().unwrap() > 0);
}

/// Brings the stored host `failed` to the live release, and has it report so.
fn repair_failed_host(fleet: &Fleet, server: &Server) {
    let host = fleet.blank_host();
    host.root.copy_from(&fleet.scratch.join("hosts/failed"));
    let token = host.root.read("etc/imprint/token");
    let token = redirected(&token, &fleet.mirror_url(), &server.url("/checkins"));
    host.root.write("etc/imprint/token", token);
    host.fetch(&["switch", "--force"]).ok();
}

#[test]
fn what_was_alerted_is_not_alerted_again_but_its_recovery_is() {
    let fleet = stored("hosts");
    let notify = [
        "status",
        "--notify",
        "--checkins",
        "checkins",
        "--memory",
        "memory",
    ];
    fleet.on_mirror(&notify).ok();
    assert!(!fleet.scratch.has("alerts"));

    let server = Server::start(&fleet);
    repair_failed_host(&fleet, &server);
    wait_until("the server alerts", || {
        fleet.scratch.has("alerts") && fleet.scratch.read("alerts").ends_with('\n')
    });
    assert_eq!(fleet.scratch.read("alerts"), "recovery failed\n");
    fleet.on_mirror(&notify).ok();
    assert_eq!(fleet.scratch.read("alerts"), "recovery failed\n".repeat(2));
}
