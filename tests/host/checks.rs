//! When checks run, and when their failure takes a release back.

use crate::support::*;
use imprint_tests::{Fleet, Host};

const ROLE: &str = "roles/web/init.yml";
const MOTD: &str = "roles/web/root/etc/motd";

/// A check that passes while the host has no file `sick-NAME`.
fn check(name: &str, more: &str) -> String {
    format!(
        "  {name}: {{run: '{}; test ! -e \"$IMPRINT_ROOT/sick-{name}\"'{more}}}\n",
        note(name)
    )
}

fn checked_site(checks: &str) -> (Fleet, Host) {
    let (fleet, host) = site(&[(ROLE, &format!("checks:\n{checks}")), (MOTD, "one")]);
    host.switch();
    ran(&host);
    (fleet, host)
}

#[test]
fn a_poll_runs_the_checks_and_only_reports() {
    let (fleet, host) = checked_site(&(check("a", ", retries: 1, interval: 1s") + &check("b", "")));
    publish(&fleet, &[(MOTD, "two")]);
    host.switch();
    ran(&host);
    assert_eq!(host.switch().output(), "generation 2 is up to date\n");
    assert_eq!(ran(&host), ["a", "b"]);

    host.root.write("sick-a", "");
    host.fetch(&["switch"])
        .fails()
        .says("the check web/a failed")
        .never_says("switching back");
    assert_eq!(ran(&host), ["a", "a", "b"]);
    assert_eq!(host.root.read("etc/motd"), "two");
    assert_eq!(status(&host)["cause"], "unwell");
    assert_eq!(status(&host)["scopes"][0]["outcome"], "failed");

    with_mirror_down(&fleet, || {
        host.fetch(&["switch"])
            .fails()
            .says("the check web/a failed")
            .says("mirror")
    });
    host.root.remove("sick-a");
    host.switch();
    assert_eq!(status(&host)["outcome"], "healthy");
}

#[test]
fn only_a_poll_ends_trouble_with_the_mirror() {
    let (fleet, host) = checked_site(&check("a", ""));
    with_mirror_down(&fleet, || host.fetch(&["switch"]).fails());
    host.fetch(&["check"]).ok();
    assert_eq!(status(&host)["outcome"], "failed");
    assert_eq!(status(&host)["cause"], "download");
    host.switch();
    assert_eq!(status(&host)["outcome"], "healthy");
}

#[test]
fn a_held_host_is_checked_only_on_request() {
    let (_fleet, host) = checked_site(&check("a", ""));
    host.fetch(&["hold"]).ok();
    host.root.write("sick-a", "").write("etc/motd", "edited");
    host.switch();
    assert!(ran(&host).is_empty());
    let answer = host.fetch(&["check", "--json"]).fails().json();
    assert_eq!(answer["errors"].as_array().unwrap().len(), 1);
    assert_eq!(host.root.read("etc/motd"), "edited");
    host.root.remove("sick-a");
    host.fetch(&["check"]).ok();
    assert_eq!(status(&host)["outcome"], "held");
}

#[test]
fn a_costly_check_runs_after_a_change_on_request_and_until_it_passes() {
    let (fleet, host) = checked_site(&check("costly", ", poll: false"));
    host.switch();
    host.fetch(&["check"]).ok();
    assert!(ran(&host).is_empty());
    publish(&fleet, &[(MOTD, "two")]);
    host.switch();
    assert_eq!(ran(&host), ["costly"]);

    host.root.write("sick-costly", "");
    host.fetch(&["check", "--all"]).fails();
    host.fetch(&["switch"]).fails();
    host.root.remove("sick-costly");
    host.switch();
    host.switch();
    assert_eq!(ran(&host), ["costly"; 3]);
}

#[test]
fn a_check_that_was_failing_lets_a_release_through_unless_it_has_changed() {
    let old = check("a", "");
    let strict = "  b: {run: 'grep -q one \"$IMPRINT_ROOT/etc/motd\"'}\n";
    for (before, after, is_taken) in [
        (old.clone(), old.clone(), true),
        (old.clone(), check("a", ", poll: false"), true),
        (old.clone(), check("a", ", timeout: 9s"), false),
        (old.clone(), old.replace("test !", "true; test !"), false),
        (old.clone(), old.clone() + "  new: {run: 'false'}\n", false),
        (old.clone() + strict, old.clone() + strict, false),
    ] {
        let (fleet, host) = checked_site(&before);
        // No poll has seen it fail yet.
        host.root.write("sick-a", "");
        publish(
            &fleet,
            &[(ROLE, &format!("checks:\n{after}")), (MOTD, "two")],
        );
        host.fetch(&["switch"]).fails();
        assert_eq!(
            host.root.read("etc/motd"),
            if is_taken { "two" } else { "one" },
            "{after}"
        );
        host.fetch(&["switch"]).fails();
        host.root.remove("sick-a");
        assert_eq!(host.fetch(&["switch"]).code == Some(0), is_taken, "{after}");
    }
}

#[test]
fn a_check_that_has_recovered_counts_again() {
    let (fleet, host) = checked_site(&check("a", ""));
    host.root.write("sick-a", "");
    host.fetch(&["switch"]).fails();
    host.root.remove("sick-a");
    let post =
        "cd \"$IMPRINT_ROOT\"; if grep -q two etc/motd; then touch sick-a; else rm -f sick-a; fi";
    fleet.site.script("roles/web/scripts/post", post);
    publish(&fleet, &[(MOTD, "two")]);
    host.fetch(&["switch"]).says("switching back");
    assert_eq!(host.root.read("etc/motd"), "one");
}

#[test]
fn checks_and_validators_can_be_skipped_for_one_run() {
    let (fleet, host) = checked_site(&check("a", ""));
    let role = format!(
        "files: {{/etc/motd: {{validate: 'false'}}}}\nchecks:\n{}",
        check("b", ", poll: false")
    );
    host.root.write("sick-b", "");
    publish(&fleet, &[(ROLE, &role), (MOTD, "two")]);
    host.fetch(&["switch"]).fails();
    host.fetch(&["switch"]).fails();
    ran(&host);
    host.fetch(&["switch", "--skip-checks"])
        .ok()
        .says("the checks were skipped");
    assert!(ran(&host).is_empty());
    assert_eq!(host.root.read("etc/motd"), "two");
    assert_eq!(status(&host)["outcome"], "pending");
    host.fetch(&["log"])
        .ok()
        .says("checks and validators are skipped");
    host.fetch(&["switch"])
        .fails()
        .says("the check web/b failed");
    assert_eq!(host.root.read("etc/motd"), "two");
}

#[test]
fn going_back_has_the_time_limit_of_the_generation_that_it_returns_to() {
    let (fleet, host) = site_with(&[(MOTD, "one")], |fleet| {
        fleet.site.script(
            "roles/web/scripts/post",
            &format!("sleep 1.5; {}", note("done")),
        );
    });
    host.switch();
    let settings = fleet.site.read("imprint.yml") + "script_timeout: 1s\n";
    publish(&fleet, &[("imprint.yml", &settings), (MOTD, "two")]);
    host.fetch(&["switch"]).fails().says("timed out after 1 s");
    assert_eq!(ran(&host), ["done", "done"]);
}

#[test]
fn a_failed_script_shows_its_end_and_no_half_of_a_secret() {
    for noise in [
        "head -c 20000 /dev/zero | tr -c . .",
        "head -c 40000000 /dev/zero | tr -c . .; sleep 0.3",
    ] {
        let (_fleet, host) = site_with(&[], |fleet| {
            fleet.site.script(
                "roles/web/scripts/post",
                &format!("{noise}; echo the disk is on fire; echo bye; false"),
            );
        });
        host.fetch(&["switch"])
            .fails()
            .says("..the disk is on fire");
        host.fetch(&["log"]).ok().says("..the disk is on fire");
    }
    let secret = "correct-horse-battery-staple";
    let (_fleet, host) = site_with(&[], |fleet| {
        fleet
            .site
            .write(ROLE, format!("users: {{a: {{password: '$6${secret}'}}}}"));
        fleet.site.script(
            "roles/web/scripts/post",
            &format!("for _ in $(seq 999); do printf %s '$6${secret}'; done; echo end; false"),
        );
    });
    host.fetch(&["switch"])
        .fails()
        .says("[secret]end")
        .never_says("staple")
        .never_says("ple[");
}
