//! Hosts that imprint 0.1.0 left in each of its states open whole, and carry on from there.
//!
//! `tests/vectors/README.md` describes them. Nothing here looks into the state folder.

use crate::server::Server;
use crate::support::*;
use imprint_tests::{Fleet, Host, Run, Tree, assert_includes, binary, redirected, repository};
use serde_json::Value;
use std::process::Command;

/// The hosts that have only the role `web`, and their generation once any commit is finished.
const WEB_HOSTS: [(&str, u64); 10] = [
    ("at-rest", 3),
    ("held", 2),
    ("rolled-back", 2),
    ("failed", 2),
    ("degraded", 2),
    ("early", 2),
    ("owed", 3),
    ("staging", 2),
    ("half-committed", 3),
    ("committed", 3),
];
const WAITING_HOSTS: [(&str, u64); 2] = [("waiting-start-load", 2), ("waiting-post-load", 3)];
/// What the scripts, steps and check note in a whole switch to the third release.
const WHOLE_SWITCH: [&str; 5] = ["pre two", "fix", "post three", "watch", "check three"];
const AFTER_THE_COMMIT: [&str; 3] = ["post three", "watch", "check three"];

/// The stored fleet, whose mirror offers the third release.
struct Stored {
    fleet: Fleet,
    collector: Server,
}

impl Stored {
    fn new() -> Self {
        let fleet = Fleet::stored("0.1.0/hosts.tar.gz");
        let collector = Server::of(&fleet.scratch.join("new-checkins"));
        Self { fleet, collector }
    }

    fn copy(&self, folder: &str) -> Host {
        let host = self.fleet.blank_host();
        host.root.copy_from(&self.fleet.scratch.join(folder));
        host
    }

    fn host(&self, name: &str) -> Host {
        println!("the stored host {name}");
        let host = self.copy(&format!("hosts/{name}"));
        let token = host.root.read("etc/imprint/token");
        let token = redirected(&token, &self.fleet.mirror_url(), &self.collector.url);
        host.root.write("etc/imprint/token", token);
        host
    }

    /// What 0.1.0 printed for `fetch COMMAND --json`.
    fn answer(&self, name: &str, command: &str) -> Value {
        let answers = self.fleet.scratch.read(&format!("answers/{name}.json"));
        serde_json::from_str::<Value>(&answers).unwrap()[command].take()
    }

    /// The script or check that notes `line` fails from now on.
    fn make_fail(&self, line: &str) {
        self.fleet.scratch.write("fail", line);
    }

    /// Compares each path's kind, bytes, mode and owner with what 0.1.0 made of that generation.
    #[track_caller]
    fn assert_holds(&self, host: &Host, number: u64) {
        let tree = self.copy(&format!("trees/{number}"));
        allow_inexact_rollbacks(host, &tree, number);
        assert_eq!(with_owners(host), with_owners(&tree), "generation {number}");
    }

    #[track_caller]
    fn assert_healthy_on_the_third_release(&self, host: &Host) {
        assert_eq!(status(host)["outcome"], "healthy");
        self.assert_holds(host, 3);
        host.fetch(&["verify"]).ok();
        host.switch().says("is up to date");
        assert_eq!(work_done(host), [""; 0]);
    }
}

/// 0.1.0 itself goes back inexactly to two paths that the second release let go of. Its results pass
/// as well as the exact ones.
fn allow_inexact_rollbacks(host: &Host, expected: &Host, number: u64) {
    if number == 0 && host.root.read("etc/left") == "ours\n" {
        expected.root.write("etc/left", "ours\n");
    }
    if number == 1 && host.root.mode("etc/dropped") == 0o644 {
        expected.root.chmod("etc/dropped", 0o644);
    }
}

/// What has run since the last call, apart from checks, which change nothing.
fn work_done(host: &Host) -> Vec<String> {
    let mut lines = ran(host);
    lines.retain(|line| !line.starts_with("check"));
    lines
}

/// As [`ran`], but without the checks that came before any other work.
fn ran_after_first_checks(host: &Host) -> Vec<String> {
    let lines = ran(host).into_iter();
    lines.skip_while(|line| line.starts_with("check")).collect()
}

fn all_hosts() -> impl Iterator<Item = &'static str> {
    let web = WEB_HOSTS.into_iter().chain(WAITING_HOSTS);
    web.map(|(name, _)| name)
        .chain(["peer", "shared", "daemon"])
}

#[test]
fn status_list_and_log_say_what_they_said() {
    let stored = Stored::new();
    for name in all_hosts() {
        let host = stored.host(name);
        for command in ["status", "list", "log"] {
            let mut expected = stored.answer(name, command);
            expected.as_object_mut().unwrap().remove("fetcher");
            let found = host.fetch(&[command, "--json"]).ok().json();
            assert_includes(&found, &expected, command);
        }
    }
}

#[test]
fn the_history_outlasts_the_next_commit() {
    let stored = Stored::new();
    for name in all_hosts().filter(|name| *name != "daemon") {
        let host = stored.host(name);
        host.fetch(&["rollback", "1"]).ok();
        for (command, list) in [("log", "events"), ("list", "generations")] {
            let found = host.fetch(&[command, "--json"]).ok().json();
            let mut expected = stored.answer(name, command);
            for (index, row) in expected[list]
                .as_array_mut()
                .unwrap()
                .iter_mut()
                .enumerate()
            {
                row.as_object_mut().unwrap().remove("current");
                assert_includes(&found[list][index], row, &format!("{list}[{index}]"));
            }
        }
    }
}

#[test]
fn each_host_can_go_to_every_generation_without_its_mirror() {
    let stored = Stored::new();
    stored.fleet.mirror.remove("");
    for (name, current) in WEB_HOSTS.into_iter().chain(WAITING_HOSTS) {
        for number in 0..current {
            let host = stored.host(name);
            host.fetch(&["rollback", &number.to_string()]).ok();
            stored.assert_holds(&host, number);
        }
    }
    let host = stored.host("rolled-back");
    for number in [3, 2, 1, 0] {
        host.fetch(&["rollback", &number.to_string()]).ok();
        stored.assert_holds(&host, number);
    }
    assert!(!ran(&host).contains(&"fix".to_owned()));
}

#[test]
fn a_kept_path_that_was_let_go_still_has_its_original() {
    let stored = Stored::new();
    let host = stored.host("at-rest");
    host.fetch(&["rollback", "1"]).ok();
    host.fetch(&["rollback", "0"]).ok();
    assert_eq!(host.root.read("etc/left"), "the host's own left\n");
}

#[test]
fn a_host_at_rest_runs_nothing_and_keeps_its_saved_edit() {
    let stored = Stored::new();
    let host = stored.host("at-rest");
    stored.assert_healthy_on_the_third_release(&host);
    let log = host.fetch(&["log", "/etc/version"]).ok().stdout;
    let (_, rest) = log.split_once("saved as ").unwrap();
    let (saved, _) = rest.split_once(')').unwrap();
    assert_eq!(host.root.read(saved), "a local edit\n");

    host.root.write("etc/fixed", "drift");
    host.switch();
    stored.assert_holds(&host, 3);
    assert!(!ran(&host).contains(&"fix".to_owned()));
}

#[test]
fn building_the_same_site_today_changes_nothing_on_a_host() {
    let stored = Stored::new();
    let mirror = stored.fleet.mirror.as_str();
    stored
        .fleet
        .imprint(&["build", "--full", "--to", mirror])
        .ok();
    let host = stored.host("at-rest");
    host.switch();
    assert_eq!(work_done(&host), [""; 0]);
    stored.assert_healthy_on_the_third_release(&host);

    for name in ["rolled-back", "held"] {
        let host = stored.host(name);
        host.switch();
        assert_eq!(status(&host)["outcome"], "held");
        assert_eq!(generation(&host), 2);
    }
}

#[test]
fn a_new_release_follows_and_gives_back_what_the_host_had() {
    let stored = Stored::new();
    let host = stored.host("at-rest");
    publish(&stored.fleet, &[("roles/web/root/etc/version", "four\n")]);
    host.switch();
    assert_eq!(work_done(&host), ["pre three", "fix", "post four", "watch"]);

    publish(&stored.fleet, &[("hosts/at-rest.yml", "")]);
    host.switch();
    assert_eq!(work_done(&host), ["uninstall four"]);
    let expected = stored.copy("trees/0");
    expected.root.write("etc/kept", "three\n");
    expected.root.write("etc/left", "ours\n");
    assert_eq!(with_owners(&host), with_owners(&expected));

    for number in [3, 0] {
        host.fetch(&["rollback", &number.to_string()]).ok();
        stored.assert_holds(&host, number);
    }
}

#[test]
fn a_hold_lasts_until_it_is_ended() {
    let stored = Stored::new();
    let host = stored.host("held");
    host.fetch(&["switch", "--force"])
        .ok()
        .says("changing a disk");
    assert_eq!(host.root.read("etc/version"), "a local edit\n");
    assert_eq!(status(&host)["drift"][0], "/etc/version");
    assert_eq!(ran(&host), [""; 0]);

    host.fetch(&["resume"]).ok();
    host.switch().says("local edit");
    assert_eq!(
        work_done(&host),
        ["pre a local edit", "fix", "post three", "watch"]
    );
    stored.assert_healthy_on_the_third_release(&host);
}

#[test]
fn what_was_rolled_back_is_taken_only_by_force() {
    let stored = Stored::new();
    let host = stored.host("rolled-back");
    host.switch().says("rolled back");
    stored.assert_holds(&host, 2);
    assert_eq!(work_done(&host), [""; 0]);

    host.fetch(&["switch", "--force"]).ok();
    assert!(ran(&host).ends_with(&AFTER_THE_COMMIT.map(String::from)));
    stored.assert_healthy_on_the_third_release(&host);
}

#[test]
fn environments_that_share_a_host_keep_their_own_histories() {
    let stored = Stored::new();
    let host = stored.host("shared");
    let versions = || ["prod", "staging"].map(|name| host.root.read(&format!("etc/shop-{name}")));
    host.switch().says("rolled back");
    assert_eq!(versions(), ["three", "two"]);
    host.fetch(&["rollback", "--only", "staging"]).ok();
    assert_eq!(versions(), ["three", "one"]);
    host.fetch(&["rollback", "--only", "prod"]).ok();
    assert_eq!(versions(), ["two", "one"]);
    host.fetch(&["switch", "--force"]).ok();
    assert_eq!(versions(), ["three", "three"]);
}

#[test]
fn steps_go_on_waiting_for_their_peer_and_then_run_once() {
    let stored = Stored::new();
    let before = stored.host("waiting-start-load");
    let after = stored.host("waiting-post-load");
    for (host, number) in [(&before, 2), (&after, 3)] {
        host.fetch(&["recover"]).ok();
        host.switch().says("join waits for db/start");
        assert_eq!(generation(host), number);
        assert_eq!(host.root.read("etc/repo"), "three\n");
        assert_eq!(work_done(host), [""; 0]);
    }

    stored.host("peer").switch();
    before.switch();
    assert_eq!(
        ran_after_first_checks(&before),
        ["join", "fix", "post three", "watch", "check three"]
    );
    after.switch();
    assert_eq!(ran_after_first_checks(&after), ["join", "check three"]);
    for host in [before, after] {
        stored.assert_healthy_on_the_third_release(&host);
    }
}

#[test]
fn a_host_that_waited_still_knows_its_way_back() {
    let stored = Stored::new();
    stored.host("peer").switch();
    stored.make_fail("check three");
    for (name, _) in WAITING_HOSTS {
        let host = stored.host(name);
        host.fetch(&["switch"]).fails();
        assert_eq!(generation(&host), 2);
        stored.assert_holds(&host, 2);
    }
}

/// When the stored host's switch failed, in seconds since 1970.
fn time_of_failure(stored: &Stored) -> u64 {
    stored.answer("failed", "status")["last_run"]
        .as_u64()
        .unwrap()
}

/// The stored pause is over, since it is a matter of minutes.
#[test]
fn a_failed_release_is_tried_again_and_its_failures_add_up() {
    let stored = Stored::new();
    let host = stored.host("failed");
    host.switch();
    assert!(ran(&host).ends_with(&AFTER_THE_COMMIT.map(String::from)));
    stored.assert_healthy_on_the_third_release(&host);

    let host = stored.host("failed");
    stored.make_fail("check three");
    host.fetch(&["switch"]).fails().says("switching back");
    stored.assert_holds(&host, 2);
    host.fetch(&["switch"])
        .fails()
        .says("the next try is after");
}

#[test]
#[ignore = "needs faketime"]
fn a_failed_release_waits_out_its_pause_which_then_doubles() {
    let stored = Stored::new();
    let host = stored.host("failed");
    stored.make_fail("check three");
    let is_tried_after = |minutes: u64| {
        let time = format!("@{}", time_of_failure(&stored) + 60 * minutes);
        under(
            &["env", "NO_FAKE_STAT=1", "faketime", &time],
            &host,
            &["switch"],
        )
        .fails();
        !work_done(&host).is_empty()
    };
    assert_eq!(
        [1, 6, 14, 18].map(is_tried_after),
        [false, true, false, true]
    );
}

#[test]
fn a_degraded_host_stays_so_until_it_has_done_what_it_owes() {
    let stored = Stored::new();
    let host = stored.host("degraded");
    stored.make_fail("post two\npost three");
    host.fetch(&["switch"]).exits(3);
    stored.assert_holds(&host, 2);

    stored.make_fail("nothing");
    let host = stored.host("degraded");
    with_mirror_down(&stored.fleet, || host.fetch(&["switch"]).fails());
    assert_eq!(
        ran_after_first_checks(&host),
        ["post two", "watch", "check two"]
    );
    host.switch();
    ran(&host);
    stored.assert_healthy_on_the_third_release(&host);
}

#[test]
fn a_switch_that_stopped_before_its_commit_is_undone_or_done_again() {
    let stored = Stored::new();
    for name in ["early", "staging"] {
        let host = stored.host(name);
        assert_eq!(host.root.read("etc/repo"), "three\n");
        host.fetch(&["recover"]).ok();
        stored.assert_holds(&host, 2);
        assert_eq!(ran(&host), [""; 0]);

        let host = stored.host(name);
        host.switch();
        assert_eq!(ran_after_first_checks(&host), WHOLE_SWITCH);
        stored.assert_healthy_on_the_third_release(&host);
    }
}

#[test]
fn a_commit_is_finished_and_what_it_left_owed_runs() {
    let stored = Stored::new();
    for name in ["half-committed", "committed", "owed"] {
        let host = stored.host(name);
        host.fetch(&["recover"]).ok();
        stored.assert_holds(&host, 3);
        assert_eq!(status(&host)["owed"]["services"]["app"], "reload");
        assert_eq!(ran(&host), [""; 0]);

        for host in [host, stored.host(name)] {
            with_mirror_down(&stored.fleet, || host.fetch(&["switch"]).fails());
            assert_eq!(ran(&host), AFTER_THE_COMMIT);
            host.switch();
            assert_eq!(generation(&host), 3);
            stored.assert_healthy_on_the_third_release(&host);
        }
    }
}

#[test]
fn a_check_that_was_owed_can_still_take_the_release_back() {
    let stored = Stored::new();
    stored.make_fail("check three");
    for name in ["half-committed", "committed", "owed"] {
        let host = stored.host(name);
        host.fetch(&["switch"]).fails().says("switching back");
        assert_eq!(generation(&host), 2);
        stored.assert_holds(&host, 2);
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn a_service_gets_the_reload_that_was_owed_and_is_left_as_it_was_found() {
    let stored = Stored::new();
    let host = stored.host("daemon");
    let mirror = Tree::new(host.root.join(stored.fleet.mirror.as_str()));
    mirror.copy_from(stored.fleet.mirror.path());
    let in_chroot = |args: &[&str]| {
        let mut unshare = Command::new("unshare");
        unshare
            .arg("-rmu")
            .arg(repository().join("tests/vectors/chroot.sh"));
        Run::of(
            unshare
                .arg(host.root.path())
                .arg(binary("fetch"))
                .args(args),
        )
        .ok()
    };
    in_chroot(&["switch"]);
    assert_eq!(ran(&host), ["post three", "app reload"]);
    in_chroot(&["rollback", "0"]);
    assert_eq!(ran(&host), ["uninstall three", "app reload"]);
    assert!(host.root.has("running") && host.root.has("etc/rc2.d/S01app"));
}
