//! Switches that wait for a window, and urgent releases that do not.

use crate::server::Server;
use crate::support::*;
use imprint_tests::{Fleet, Host, Run};
use serde_json::Value;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

pub const ROLE: &str = "roles/web/init.yml";
const MOTD: &str = "roles/web/root/etc/motd";

pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

/// A daily window of three hours, which opened or opens so many `hours` from this one.
pub fn window(hours: u64) -> String {
    let start = (now() / 3600 + hours) % 24;
    format!("window: {start}:00-{}:00 UTC\n", (start + 3) % 24)
}

pub fn closed() -> String {
    window(3)
}

/// Runs `fetch` as if it were `time`.
pub fn at(time: u64, host: &Host, args: &[&str]) -> Run {
    let time = format!("@{time}");
    under(&["env", "NO_FAKE_STAT=1", "faketime", &time], host, args)
}

/// Hosts `web1` and on, on their first release, with a collector.
pub fn fleet_of(count: usize, role: &str, settings: &str) -> (Fleet, Vec<Host>, Server) {
    let fleet = Fleet::new(&[(ROLE, role), (MOTD, "one")]);
    let server = Server::of(&fleet.scratch.join("checkins"));
    let names = Vec::from_iter((1..=count).map(|number| format!("web{number}")));
    for name in &names {
        fleet
            .site
            .write(&format!("hosts/{name}.yml"), "roles: [web]");
    }
    let url = &server.url;
    let settings = format!("name: test\nmirror: ../mirror\ncheckin:\n  url: {url}\n{settings}");
    publish(&fleet, &[("imprint.yml", &settings)]);
    let hosts = Vec::from_iter(names.iter().map(|name| fleet.enroll(name)));
    for host in &hosts {
        host.switch();
    }
    (fleet, hosts, server)
}

fn held_back(count: usize, settings: &str) -> (Fleet, Vec<Host>, Server) {
    fleet_of(count, &(closed() + "switch: in_window"), settings)
}

pub fn seen(fleet: &Fleet, host: &str) -> Value {
    fleet.imprint(&["status", host, "--json"]).ok().json()["hosts"][0].clone()
}

fn motd_after_poll(host: &Host) -> String {
    host.fetch(&["switch"]);
    host.root.read("etc/motd")
}

/// Runs `imprint rollout` to its end, with `poll` called all the while.
pub fn roll_out(fleet: &Fleet, options: &[&str], mut poll: impl FnMut()) -> (bool, String) {
    let mut command = fleet.command(&["rollout", "--wave", "web1", "--wave", "rest"]);
    let command = command.args(options).stdout(Stdio::piped());
    let mut rollout = command.stderr(Stdio::piped()).spawn().unwrap();
    while rollout.try_wait().unwrap().is_none() {
        poll();
        std::thread::sleep(Duration::from_millis(100));
    }
    let output = rollout.wait_with_output().unwrap();
    let said = [output.stderr, output.stdout].concat();
    (output.status.success(), String::from_utf8(said).unwrap())
}

#[test]
fn a_switch_waits_for_the_window_with_its_packs_at_hand_while_drift_is_repaired() {
    let (fleet, hosts, _server) = held_back(1, "");
    let host = &hosts[0];
    assert_eq!(
        host.root.read("etc/motd"),
        "one",
        "a new host does not wait"
    );
    fleet.site.write(MOTD, "the second");
    let diff = fleet.imprint(&["diff", "--mirror", fleet.mirror.as_str()]);
    diff.says("the switch itself, in the window");
    fleet.build();
    host.root.write("etc/motd", "edited");
    host.switch().says("the switch is scheduled for");
    assert_eq!(host.root.read("etc/motd"), "one");
    assert!(state_holds(host, "the second"));

    assert_eq!(status(host)["outcome"], "scheduled");
    let metrics = host.fetch(&["status", "--prometheus"]);
    metrics.says("outcome=\"scheduled\"} 1");
    let seen = seen(&fleet, "web1");
    assert_eq!(seen["state"], "scheduled");
    assert_eq!(seen["report"]["outcome"], "pending");
    fleet.imprint(&["status", "--nagios"]).ok();
    let dry_run = host.fetch(&["switch", "--dry-run"]).ok();
    dry_run.says("/etc/motd").says("is scheduled for");

    host.fetch(&["switch", "--force"]).ok();
    assert_eq!(host.root.read("etc/motd"), "the second");
    assert_eq!(status(host)["outcome"], "healthy");
}

#[test]
fn a_window_holds_back_no_switch_while_it_is_open_or_unless_asked_to() {
    for role in [closed(), window(23) + "switch: in_window"] {
        let (fleet, host) = site(&[(ROLE, &role), (MOTD, "one")]);
        host.switch();
        publish(&fleet, &[(MOTD, "two")]);
        assert_eq!(motd_after_poll(&host), "two");
    }
}

#[test]
#[ignore = "needs faketime"]
fn a_host_switches_at_the_time_that_it_announced() {
    let hour = (now() / 3600 + 9) % 24;
    let role = format!("window: {hour}:00-{hour}:30 Asia/Kathmandu\nswitch: in_window");
    let (fleet, host) = site(&[(ROLE, &role), (MOTD, "one")]);
    host.switch();
    publish(&fleet, &[(MOTD, "two")]);
    host.switch();
    let opens = status(&host)["scheduled"]["at"].as_u64().unwrap();
    assert_eq!((opens + 5 * 3600 + 45 * 60) % 86_400, hour * 3600);
    at(opens - 30, &host, &["switch"]).says("is scheduled");
    at(opens + 1800, &host, &["switch"]).says("is scheduled");
    at(opens + 86_400, &host, &["switch"]).says("switched");
}

#[test]
fn an_urgent_release_hurries_only_its_own_hosts_and_only_once() {
    let (fleet, hosts, _server) = held_back(3, "");
    let [prompt, late, other] = &hosts[..] else {
        unreachable!()
    };
    publish(&fleet, &[(MOTD, "two")]);
    for host in ["web1", "web2"] {
        let file = format!("hosts/{host}/root/etc/fix");
        fleet.site.write(&file, "fix");
    }
    fleet.imprint(&["build", "--urgent"]).ok();
    fleet.imprint(&["log"]).ok().says("build, urgent");
    assert_eq!([prompt, other].map(motd_after_poll), ["two", "one"]);

    publish(&fleet, &[(MOTD, "three")]);
    let all = [prompt, late, other];
    assert_eq!(all.map(motd_after_poll), ["two", "three", "one"]);
    publish(&fleet, &[(MOTD, "four")]);
    assert_eq!(all.map(motd_after_poll), ["two", "three", "one"]);
    fleet.build().says("nothing changed");

    // With nothing to change, it hurries what is out already.
    fleet.imprint(&["build", "--urgent"]).ok();
    assert_eq!(all.map(motd_after_poll), ["four"; 3]);
    fleet.imprint(&["revert", "--urgent"]).ok();
    assert_eq!(all.map(motd_after_poll), ["three"; 3]);
    fleet.imprint(&["revert"]).ok();
    assert_eq!(all.map(motd_after_poll), ["three"; 3]);
}

#[test]
fn a_missed_urgent_release_that_changed_nothing_on_a_host_hurries_no_later_one() {
    let (fleet, hosts, _server) = held_back(1, "");
    publish(&fleet, &[(MOTD, "two")]);
    fleet.imprint(&["revert", "--urgent"]).ok();
    publish(&fleet, &[(MOTD, "three")]);
    assert_eq!(motd_after_poll(&hosts[0]), "one");
}

#[test]
fn a_revocation_is_urgent_for_its_host() {
    let (fleet, hosts, _server) = held_back(2, "");
    publish(&fleet, &[(MOTD, "two")]);
    fleet.imprint(&["revoke", "web1"]).ok();
    let token = fleet.imprint(&["enroll", "web1"]).ok().stdout;
    Run::with_input(&mut hosts[0].command(&["enroll"]), token).ok();
    assert_eq!([&hosts[0], &hosts[1]].map(motd_after_poll), ["two", "one"]);
}

#[test]
fn a_rollout_waits_for_a_window_until_it_is_made_urgent_and_reverts_at_once() {
    let (fleet, hosts, _server) = held_back(2, "rollout: {max_failed: 1}");
    let motds = || [&hosts[0], &hosts[1]].map(motd_after_poll);
    fleet.site.write(MOTD, "two");
    let (passed, said) = roll_out(&fleet, &["--timeout", "3s"], || drop(motds()));
    assert!(!passed && said.contains("1 scheduled"), "{said}");
    assert!(said.contains("waiting for the window of web1"), "{said}");
    assert_eq!(motds(), ["one"; 2]);
    let urgent = ["--urgent", "--timeout", "1m"];
    let (passed, said) = roll_out(&fleet, &urgent, || drop(motds()));
    assert!(passed, "{said}");
    assert_eq!(motds(), ["two"; 2]);

    // The canary takes the release, and falls ill during the soak.
    let check = "\nchecks: {well: {run: 'test ! -e ill'}}";
    let settings = fleet.site.read("imprint.yml");
    let settings = settings.replace("max_failed: 1", "soak: 1m");
    let role = fleet.site.read(ROLE) + check;
    fleet.site.write("imprint.yml", settings).write(ROLE, role);
    fleet.site.write(MOTD, "three");
    let mut polls_on_three = 0;
    let (passed, said) = roll_out(&fleet, &urgent, || {
        polls_on_three += usize::from(motds()[0] == "three");
        if polls_on_three == 15 {
            hosts[0].root.write("ill", "");
        }
    });
    assert!(!passed && said.contains("was reverted"), "{said}");
    assert_eq!(motds(), ["two"; 2]);
}

#[test]
#[ignore = "needs faketime"]
fn the_default_timeout_does_not_run_while_a_host_waits_for_its_window() {
    let (fleet, hosts, _server) = held_back(1, "  overdue: 20d");
    let host = &hosts[0];
    fleet.site.write(MOTD, "two");
    roll_out(&fleet, &["--timeout", "1s"], || ());
    host.switch().says("is scheduled");

    // An hour of this rollout takes a second.
    let imprint = fleet.command(&["rollout", "--wave", "web1", "--wave", "rest"]);
    let mut command = Command::new("faketime");
    command.args(["-f", "+0 x3600"]).env("NO_FAKE_STAT", "1");
    command.arg(imprint.get_program()).args(imprint.get_args());
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let mut rollout = command.spawn().unwrap();
    std::thread::sleep(Duration::from_secs(3));
    let early_end = rollout.try_wait().unwrap();
    host.fetch(&["switch", "--force"]).ok();
    assert!(rollout.wait().unwrap().success());
    assert_eq!(early_end, None);
}

#[test]
fn neither_a_failed_urgent_release_nor_a_rollback_to_0_opens_the_window() {
    let (fleet, hosts, _server) = held_back(1, "");
    let check = "hosts/web1/init.yml";
    fleet.site.remove("hosts/web1.yml");
    fleet.site.write(
        check,
        "roles: [web]\nchecks: {up: {run: 'false', retries: 0}}",
    );
    fleet.imprint(&["build", "--urgent"]).ok();
    hosts[0].fetch(&["switch"]).fails().says("switching back");
    publish(&fleet, &[(check, "roles: [web]"), (MOTD, "two")]);
    assert_eq!(motd_after_poll(&hosts[0]), "one");

    hosts[0].fetch(&["rollback", "0"]).ok();
    publish(&fleet, &[(MOTD, "three")]);
    hosts[0].switch().says("scheduled");
    assert!(!hosts[0].root.has("etc/motd"));
}
