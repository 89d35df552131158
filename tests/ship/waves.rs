//! What lets a wave pass, what stops it, and how `max_unavailable` cuts it.

use crate::rollout::RunningFleet;
use crate::server::{Reporter, failing, now};
use crate::support::{MOTD, Scenario};
use imprint_format::checkin::{Cause, Report};
use imprint_tests::{Fleet, Host};
use serde_json::{Value, json};

fn plan(fleet: &Fleet, options: &[&str]) -> Value {
    let args = [&["rollout", "--dry-run", "--json"], options].concat();
    fleet.imprint(&args).ok().json()["waves"].clone()
}

fn sizes(waves: &Value) -> Vec<usize> {
    let waves = waves.as_array().unwrap().iter();
    waves.map(|wave| wave.as_array().unwrap().len()).collect()
}

fn last_action(fleet: &Fleet) -> Value {
    fleet.releases()[0]["action"].clone()
}

#[test]
fn after_the_soak_only_a_new_poll_lets_the_wave_pass() {
    let running = RunningFleet::new(2, 1, "{waves: [staging], soak: 1s}");
    let fleet = &running.fleet;
    let canary = &running.hosts[0];
    fleet.site.write(MOTD, "two\n");
    let _rollout = running.start();
    running.wait_for("wave 1 of 2");
    canary.switch();
    running.wait_for("1 awaited after the soak");

    fleet.imprint(&["export", "web1", "--to", "web1.tar"]).ok();
    let reports_without_a_poll: [&[&[&str]]; 3] = [
        &[&["hold"], &["resume"]],
        &[&["check"]],
        &[&["switch", "--from", "web1.tar"]],
    ];
    for commands in reports_without_a_poll {
        commands
            .iter()
            .for_each(|args| drop(canary.fetch(args).ok()));
        let report = &fleet.status("checkins")["hosts"][0]["report"];
        assert_eq!(report["outcome"], "healthy", "{commands:?}");
        assert_eq!(report["reached_mirror"], false, "{commands:?}");
    }
    running.wait_for("after the soak; web1: it is healthy, but has not shown");
    assert_eq!(fleet.releases()[0]["wave"], 1);
    canary.switch();
    running.wait_for("wave 2 of 2");
}

#[test]
fn a_canary_that_falls_silent_stops_the_rollout_whatever_its_clock_says() {
    let running = RunningFleet::new(2, 1, "{waves: [staging], soak: 1s}");
    let fleet = &running.fleet;
    fleet.site.write(MOTD, "two\n");
    fleet.imprint(&["rollout", "--timeout", "1s"]).fails();
    let canary = &Reporter::all(fleet)[0];
    let from_tomorrow = canary.seal(|report| report.time = now() + 86_400);
    assert_eq!(running.server.put(&canary.name, &from_tomorrow), 204);
    running.hosts[0].switch();
    fleet
        .imprint(&["rollout", "--timeout", "1s"])
        .fails()
        .says("1 healthy; soaking")
        .says("timed out waiting for web1");
    running.poll();
    assert_eq!(running.hosts_with_motd("two"), 1);
}

#[test]
fn a_canary_whose_clock_is_slow_passes_by_reporting() {
    let running = RunningFleet::new(2, 1, "{waves: [staging]}");
    let fleet = &running.fleet;
    fleet.site.write(MOTD, "two\n");
    let _rollout = running.start();
    running.wait_for("wave 1 of 2");
    let canary = &Reporter::all(fleet)[0];
    let from_yesterday = canary.seal(|report| {
        report.instance = instance(fleet);
        report.sequence = u64::MAX;
        report.time = now() - 86_400;
    });
    assert_eq!(running.server.put(&canary.name, &from_yesterday), 204);
    running.wait_for("wave 2 of 2");
}

/// That of the first host's machine.
fn instance(fleet: &Fleet) -> String {
    let status = fleet.status("checkins");
    status["hosts"][0]["report"]["instance"]
        .as_str()
        .unwrap()
        .into()
}

/// Enrols the canary afresh with the folder `copy` as its mirror.
fn canary_on_copy(running: &RunningFleet) -> &Host {
    let fleet = &running.fleet;
    let canary = &running.hosts[0];
    sync_copy(fleet);
    let token = fleet
        .imprint(&["enroll", "web1", "--mirror", "copy"])
        .ok()
        .stdout;
    imprint_tests::Run::with_input(&mut canary.command(&["enroll"]), token).ok();
    canary.switch();
    canary
}

fn sync_copy(fleet: &Fleet) {
    for (path, bytes) in fleet.mirror.files() {
        fleet.scratch.write(&format!("copy/{path}"), bytes);
    }
}

#[test]
fn a_release_after_which_the_mirror_is_useless_does_not_pass_even_without_a_soak() {
    let running = RunningFleet::new(2, 1, "{waves: [staging]}");
    let fleet = &running.fleet;
    let canary = canary_on_copy(&running);
    fleet.site.script(
        "common/scripts/post",
        r#"echo "a portal's page" >"$IMPRINT_ROOT/../copy/head""#,
    );
    fleet.imprint(&["rollout", "--timeout", "1s"]).fails();
    sync_copy(fleet);
    canary.switch();
    fleet
        .imprint(&["rollout", "--timeout", "1s"])
        .fails()
        .says("web1: it is healthy, but has not shown that it reaches the mirror");
}

#[test]
fn trouble_with_a_download_reverts_nothing() {
    let running = RunningFleet::new(1, 1, "{waves: [staging]}");
    let fleet = &running.fleet;
    let canary = canary_on_copy(&running);
    let noise =
        (0..4000_u32).map(|number| imprint_format::Digest::of(&number.to_be_bytes()).to_string());
    fleet
        .site
        .write("common/root/etc/noise", String::from_iter(noise));
    fleet.imprint(&["rollout", "--timeout", "1s"]).fails();
    sync_copy(fleet);
    let (largest, _) = fleet
        .mirror
        .files()
        .into_iter()
        .max_by_key(|(_, bytes)| bytes.len())
        .unwrap();
    fleet.scratch.remove(&format!("copy/{largest}"));
    canary.fetch(&["switch"]).fails();
    assert_eq!(
        fleet.status("checkins")["hosts"][0]["report"]["cause"],
        "download"
    );
    fleet
        .imprint(&["rollout", "--timeout", "1s"])
        .fails()
        .says("is missing")
        .says("timed out");
    assert_eq!(last_action(fleet), "wave");

    sync_copy(fleet);
    running.roll_out().ok();
}

#[test]
fn a_host_that_was_failing_before_stops_its_wave_and_keeps_the_release() {
    let running = RunningFleet::new(2, 1, "{waves: [staging]}");
    let fleet = &running.fleet;
    let check = r#"checks: {disk: {run: 'test ! -e "$IMPRINT_ROOT/full"', retries: 0}}"#;
    fleet.site.write("common/init.yml", check);
    fleet.build();
    running.poll();
    running.hosts[0].root.write("full", "");
    running.poll();
    fleet.site.write(MOTD, "two\n");
    running.roll_out().fails().says("were failing before");
    running.poll();
    assert_eq!(running.hosts_with_motd("two"), 1);

    running.hosts[0].root.remove("full");
    running.poll();
    running.roll_out().ok().says("resuming");
    assert_eq!(running.hosts_with_motd("two"), 2);
}

#[test]
fn hosts_that_never_checked_in_are_neither_waited_for_nor_made_canaries() {
    let running = RunningFleet::new(2, 0, "{waves: [1, 1]}");
    let fleet = &running.fleet;
    for number in 1..=8 {
        fleet.site.write(&format!("hosts/new{number}.yml"), "");
    }
    fleet.site.write(MOTD, "two\n");
    let waves = plan(fleet, &[]);
    assert_eq!(sizes(&waves), [1, 1, 8]);
    assert_eq!(waves[2][0], "new1");

    fleet.imprint(&["rollout", "--timeout", "1s"]).fails();
    running.poll();
    // It checks in while the rollout is interrupted, which must not change the waves.
    fleet.enroll("new1").fetch(&["switch"]).fails();
    assert_eq!(plan(fleet, &[]), waves);
    running
        .roll_out()
        .ok()
        .says("resuming")
        .says("wave 3 passes with no evidence");

    fleet.site.write("hosts/new9.yml", "");
    fleet
        .imprint(&["rollout"])
        .ok()
        .says("never been a check-in from new9");
}

#[test]
fn a_first_wave_or_a_collector_without_any_evidence_stops_the_rollout() {
    let running = RunningFleet::new(1, 0, "{waves: [unbuilt, rest], timeout: 1s}");
    let fleet = &running.fleet;
    fleet
        .site
        .write("hosts/unbuilt.yml", "")
        .write(MOTD, "two\n");
    fleet
        .imprint(&["rollout"])
        .fails()
        .says("wave 1 of 2 timed out with no evidence");
    running.poll();
    assert_eq!(running.hosts_with_motd("two"), 0);

    fleet.scratch.write("empty/README", "");
    fleet
        .imprint(&["rollout", "--wave", "rest", "--checkins", "empty"])
        .fails()
        .says("no evidence");
}

#[test]
fn a_wave_is_not_reverted_across_an_irreversible_step() {
    let running = RunningFleet::new(2, 1, "{waves: [staging], max_failed: 5}");
    let fleet = &running.fleet;
    let environment = "environments/staging.yml";
    fleet.site.write(MOTD, "bad\n").write(
        environment,
        "steps: {migrate: {run: 'true', irreversible: true}}",
    );
    running
        .roll_out()
        .fails()
        .says("may have run an irreversible step (migrate)");
    running.poll();
    assert_eq!(running.hosts_with_motd("bad"), 1);
    assert_eq!(last_action(fleet), "wave");

    fleet
        .imprint(&["revert"])
        .fails()
        .says("(migrate); publish a fix, or pass --force");
    fleet.imprint(&["revert", "--force"]).ok();
    running.poll();
    assert_eq!(running.hosts_with_motd("one"), 2);
}

#[test]
fn a_host_that_passed_an_irreversible_step_is_not_reverted_for_another_that_failed() {
    let running = RunningFleet::new(2, 2, "{waves: [staging]}");
    let site = &running.fleet.site;
    site.write(
        "hosts/web1/init.yml",
        "environment: staging\nsteps: {migrate: {run: 'true', irreversible: true}}",
    )
    .remove("hosts/web1.yml")
    .write(MOTD, "two\n")
    .write("hosts/web2/root/etc/motd", "bad\n");
    running
        .roll_out()
        .fails()
        .says("irreversible step (migrate)");
    running.poll();
    assert_eq!(running.hosts[0].root.read("etc/motd"), "two\n");
}

#[test]
fn only_an_irreversible_step_that_was_due_bars_a_revert() {
    let step = |more: &str| format!("steps: {{migrate: {{irreversible: true, {more}}}}}");
    let watching = step("run: a, on_change: [/srv/app/]");
    for (before, path, after, is_barred) in [
        (step("run: a"), MOTD, "two".to_owned(), false),
        (step("run: a"), "common/init.yml", step("run: b"), true),
        (
            step("run: a, once: true"),
            "common/init.yml",
            step("run: b, once: true"),
            false,
        ),
        (
            watching.clone(),
            "common/root/srv/application",
            "two".to_owned(),
            false,
        ),
        (
            watching.clone(),
            "common/root/srv/app/code",
            "two".to_owned(),
            true,
        ),
    ] {
        let fleet = crate::support::fleet_of(3);
        fleet
            .site
            .write("common/init.yml", &before)
            .write("common/root/srv/app/code", "one");
        fleet.build();
        fleet.site.write(path, &after);
        fleet.build();
        let revert = fleet.on_mirror(&["revert"]);
        assert_eq!(
            revert.output().contains("irreversible"),
            is_barred,
            "{path} {after}"
        );
        revert.exits(is_barred.into());
    }
}

/// Gives `lb` to the first `holders` hosts, and changes every host.
fn with_load_balancers(fleet: &Fleet, holders: usize, limit: &str) {
    let names = Vec::from_iter((1..=holders).map(|number| format!("web{number}")));
    fleet
        .site
        .write("common/init.yml", format!("assign: {{lb: {names:?}}}"))
        .write("roles/lb.yml", format!("max_unavailable: {limit}"))
        .write(MOTD, "two\n");
}

#[test]
fn max_unavailable_cuts_waves_within_each_environment() {
    let running = RunningFleet::new(7, 2, "{waves: [rest]}");
    let fleet = &running.fleet;
    // Two holders are in staging, and four in no environment.
    for (limit, expected) in [
        ("1", &[3, 2, 1, 1][..]),
        ("3", &[6, 1]),
        ("50%", &[4, 3]),
        ("'1%'", &[3, 2, 1, 1]),
        ("100%", &[7]),
    ] {
        with_load_balancers(fleet, 6, limit);
        assert_eq!(sizes(&plan(fleet, &[])), expected, "{limit}");
    }
    with_load_balancers(fleet, 2, "1");
    assert_eq!(sizes(&plan(fleet, &["--wave", "staging"])), [1, 1, 5]);
    running.roll_out().ok().says("rolled out in 2 waves");

    for wrong in ["0", "0%", "101%", "-1", "1.5", "some"] {
        with_load_balancers(fleet, 2, wrong);
        fleet.imprint(&["check"]).fails().says("roles/lb.yml:1:18");
    }
    with_load_balancers(fleet, 2, "1");
    fleet.site.write("hosts/web7.yml", "max_unavailable: 1");
    fleet
        .imprint(&["check"])
        .fails()
        .says("hosts/web7.yml:1:18");
}

#[test]
fn a_host_goes_no_earlier_than_those_whose_steps_it_waits_for() {
    let running = RunningFleet::new(3, 0, "{waves: [rest]}");
    let fleet = &running.fleet;
    with_load_balancers(fleet, 2, "1\nsteps: {start: {run: 'true'}}");
    fleet.site.write(
        "hosts/web3.yml",
        "steps: {join: {run: 'true', after: [lb/start]}}",
    );
    assert_eq!(plan(fleet, &[])[1][1], "web3");
    running.roll_out().ok();
}

#[test]
fn a_wave_does_not_take_the_last_working_host_of_a_role() {
    let running = RunningFleet::new(2, 0, "{waves: [web1], timeout: 1s}");
    let fleet = &running.fleet;
    with_load_balancers(fleet, 2, "1");
    let other = &Reporter::all(fleet)[1];
    let report = |sequence, cause| {
        let sealed = other.seal(|report: &mut Report| {
            failing("it is down", sequence)(report);
            report.cause = Some(cause);
        });
        assert_eq!(running.server.put(&other.name, &sealed), 204);
    };
    report(1, Cause::Unwell);
    let summary = fleet
        .imprint(&["rollout", "--json"])
        .fails()
        .says("already without web2")
        .json();
    assert_eq!(summary["outcome"], json!("stopped"));
    assert_eq!(last_action(fleet), "build");

    report(2, Cause::Download);
    fleet
        .imprint(&["rollout"])
        .fails()
        .says("timed out waiting for web1");
}
