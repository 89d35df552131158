use crate::server::{Background, Reporter, Server, failing};
use crate::support::{MOTD, Scenario, fleet_of, states, wait_until};
use imprint_format::checkin::Cause;
use imprint_tests::{Fleet, Host, Run};
use std::fs::File;

const HEALTH: &str =
    r#"checks: {motd: {run: '! grep -q bad "$IMPRINT_ROOT/etc/motd"', retries: 0}}"#;

/// Hosts that check in with a running `imprint serve`.
pub struct RunningFleet {
    /// First, so that it stops before its folder is removed.
    pub server: Server,
    pub fleet: Fleet,
    pub hosts: Vec<Host>,
}

impl RunningFleet {
    /// The first `staging` hosts are in that environment. All have switched to the first release.
    pub fn new(hosts: usize, staging: usize, rollout: &str) -> Self {
        let fleet = fleet_of(hosts);
        let server = Server::start(&fleet);
        let mirror = server.url("");
        let checkins = server.url("/checkins");
        fleet.site.write(
            "imprint.yml",
            format!("name: test\nmirror: ../mirror\ncheckin: {{url: {checkins:?}}}\nrollout: {rollout}\n"),
        );
        fleet
            .site
            .write("common/init.yml", HEALTH)
            .write("environments/staging.yml", "");
        for number in 1..=staging {
            fleet
                .site
                .write(&format!("hosts/web{number}.yml"), "environment: staging\n");
        }
        fleet.build();
        let hosts = Vec::from_iter(
            (1..=hosts)
                .map(|number| fleet.enroll_with(&format!("web{number}"), &["--mirror", &mirror])),
        );
        let running = Self {
            fleet,
            hosts,
            server,
        };
        running.poll();
        running
    }

    pub fn poll(&self) {
        self.hosts
            .iter()
            .for_each(|host| drop(host.fetch(&["switch"])));
    }

    pub fn hosts_with_motd(&self, text: &str) -> usize {
        self.hosts
            .iter()
            .filter(|host| host.root.read("etc/motd").trim() == text)
            .count()
    }

    pub fn start(&self) -> Background {
        let log = File::create(self.fleet.scratch.join("rollout")).unwrap();
        Background::start(
            self.fleet
                .command(&["rollout"])
                .stdout(log.try_clone().unwrap())
                .stderr(log),
        )
    }

    pub fn wait_for(&self, text: &str) {
        wait_until(text, || self.fleet.scratch.read("rollout").contains(text));
    }

    /// Lets the hosts poll until the rollout ends.
    pub fn roll_out(&self) -> Run {
        let mut rollout = self.start();
        wait_until("the rollout ends", || {
            self.poll();
            rollout.0.try_wait().unwrap().is_some()
        });
        let code = rollout.0.wait().unwrap().code();
        Run {
            command: "rollout".into(),
            code,
            stdout: self.fleet.scratch.read("rollout"),
            stderr: String::new(),
        }
    }
}

#[test]
fn a_good_release_reaches_fifty_hosts_and_a_bad_one_only_the_first_wave() {
    let running = RunningFleet::new(50, 3, r#"{waves: [staging, "10%", rest], max_failed: 0}"#);
    let fleet = &running.fleet;
    fleet.site.write(MOTD, "good\n");
    running.roll_out().ok().says("rolled out in 3 waves");
    assert_eq!(running.hosts_with_motd("good"), 50);
    let sizes: Vec<_> = fleet
        .releases()
        .iter()
        .rev()
        .map(|release| release["hosts_changed"].clone())
        .collect();
    assert_eq!(sizes, [50, 3, 5, 42, 0]);
    fleet.imprint(&["rollout"]).ok().says("nothing changed");

    fleet
        .site
        .write(MOTD, "bad\n")
        .script("common/scripts/pre", r#"touch "$IMPRINT_ROOT/tried""#);
    running
        .roll_out()
        .fails()
        .says("wave 1 of 3 failed, and was reverted")
        .says("motd");
    running.poll();
    assert_eq!(running.hosts_with_motd("good"), 50);
    assert!(running.hosts[..3].iter().any(|host| host.root.has("tried")));
    assert!(!running.hosts[3..].iter().any(|host| host.root.has("tried")));
    assert!(
        states(&fleet.status("checkins"))
            .values()
            .all(|state| *state == "current")
    );
    for command in ["build", "rollout"] {
        fleet.imprint(&[command]).fails().says("was reverted");
    }
}

#[test]
fn an_interrupted_rollout_resumes_and_a_build_does_not_overrun_it() {
    let running = RunningFleet::new(4, 1, "{waves: [staging, 1]}");
    let fleet = &running.fleet;
    fleet.site.write(MOTD, "two\n");
    let rollout = running.start();
    running.wait_for("wave 1 of 3");
    running.hosts[0].switch();
    running.wait_for("wave 2 of 3");
    drop(rollout);

    fleet.imprint(&["build"]).fails().says("wave 2 of 3");
    fleet.imprint(&["status"]).ok().says("wave 2 of 3");
    fleet.imprint(&["gc", "--keep", "1"]).ok();
    running.poll();
    assert_eq!(running.hosts_with_motd("two"), 2);
    running
        .roll_out()
        .ok()
        .says("resuming the rollout at wave 2")
        .never_says("wave 1");
    assert_eq!(running.hosts_with_motd("two"), 4);
    fleet.imprint(&["build"]).ok().says("nothing changed");

    fleet.imprint(&["revert"]).ok();
    running.poll();
    assert_eq!(running.hosts_with_motd("one"), 4);
}

#[test]
fn a_silent_wave_goes_no_further_and_a_new_commit_starts_over() {
    let running = RunningFleet::new(3, 1, "{waves: [staging]}");
    let fleet = &running.fleet;
    fleet.site.write(MOTD, "bad\n");
    fleet
        .imprint(&["rollout", "--timeout", "1s"])
        .fails()
        .says("timed out waiting for web1");
    fleet.site.write("hosts/web3/root/etc/own", "");
    running
        .roll_out()
        .fails()
        .says("starts over")
        .says("wave 1 of 2 failed");
    assert!(!running.hosts[2].root.has("etc/own"));

    fleet.site.write(MOTD, "two\n");
    fleet
        .imprint(&["rollout", "--wave", "stagng"])
        .fails()
        .says("did you mean `staging`");
    running.hosts[0].fetch(&["hold"]).ok();
    running.poll();
    fleet
        .imprint(&["rollout", "--timeout", "1s"])
        .fails()
        .says("held");
    fleet.imprint(&["build", "--override-rollout"]).ok();
    running.poll();
    assert_eq!(running.hosts_with_motd("two"), 2);
}

#[test]
fn a_later_wave_that_fails_leaves_the_earlier_ones_and_max_failed_is_allowed_for() {
    let running = RunningFleet::new(4, 1, "{waves: [staging], max_failed: 1}");
    let fleet = &running.fleet;
    fleet
        .site
        .write(MOTD, "two\n")
        .write("hosts/web2/root/etc/motd", "bad\n")
        .write("hosts/web3/root/etc/motd", "bad\n");
    running.roll_out().fails().says("wave 2 of 2 failed");
    running.poll();
    assert_eq!(
        (
            running.hosts[0].root.read("etc/motd"),
            running.hosts_with_motd("one")
        ),
        ("two\n".into(), 3)
    );

    fleet
        .site
        .write(MOTD, "three\n")
        .write("hosts/web2/root/etc/motd", "still bad\n")
        .remove("hosts/web3");
    running.roll_out().ok().says("web2: ");
    assert_eq!(running.hosts_with_motd("three"), 3);
}

#[test]
fn a_host_that_fails_while_the_wave_soaks_stops_it() {
    let running = RunningFleet::new(2, 1, "{waves: [staging], soak: 1h}");
    let fleet = &running.fleet;
    fleet.site.write(MOTD, "two\n");
    fleet
        .imprint(&["rollout", "--checkins", "mistyped"])
        .fails()
        .says("mistyped");
    fleet
        .imprint(&["rollout", "--dry-run", "--checkins", "mistyped"])
        .ok()
        .says("warning")
        .says("wave 2 of 2");
    assert_eq!(fleet.releases().len(), 1);

    let mut rollout = running.start();
    running.wait_for("wave 1 of 2");
    running.poll();
    running.wait_for("1 healthy");
    let canary = &Reporter::all(fleet)[0];
    let relapse = canary.seal(|report| {
        report.cause = Some(Cause::Check);
        report.bundle = None;
        failing("it fell over", 1)(report);
    });
    assert_eq!(running.server.put(&canary.name, &relapse), 204);
    assert_eq!(rollout.0.wait().unwrap().code(), Some(1));
    running.poll();
    assert_eq!(running.hosts_with_motd("one"), 2);
}

#[test]
fn each_wave_waits_for_a_second_signer() {
    let running = RunningFleet::new(2, 1, "{waves: [staging]}");
    let fleet = &running.fleet;
    fleet
        .imprint(&["keys", "add", "signer", "second", "--to", "second.key"])
        .ok();
    fleet.imprint(&["keys", "threshold", "2"]).exits(3);
    fleet.with_key("second.key", &["keys", "sign"]).ok();
    crate::support::let_check(fleet, "second.key");
    fleet.site.write(MOTD, "two\n");
    for reached in [1, 2, 2] {
        fleet.imprint(&["rollout"]).exits(3);
        fleet.imprint(&["gc", "--keep", "1"]).ok();
        fleet.with_key("second.key", &["sign"]).ok();
        running.poll();
        assert_eq!(running.hosts_with_motd("two"), reached);
    }
    fleet.imprint(&["rollout"]).ok().says("nothing changed");
}
