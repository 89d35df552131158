//! Switches that fail, and the way back.

use crate::support::*;

const ROLE: &str = "roles/web/init.yml";
const CONFIG: &str = "roles/web/root/etc/app.conf";
const CHECK: &str = "checks: {well: {run: 'grep -q good \"$IMPRINT_ROOT/etc/app.conf\"'}}";

#[test]
fn a_failed_check_switches_back_reruns_post_and_exits_non_zero() {
    let (fleet, host) = site_with(&[(ROLE, CHECK), (CONFIG, "good")], |fleet| {
        fleet.site.script(
            "roles/web/scripts/post",
            &note("$(cat \"$IMPRINT_ROOT/etc/app.conf\")"),
        );
    });
    host.switch();
    publish(&fleet, &[(CONFIG, "bad")]);
    host.fetch(&["switch"])
        .fails()
        .says("the check web/well failed with exit status 1")
        .says("switching back");
    assert_eq!(
        (ran(&host), generation(&host)),
        (["good", "bad", "good"].map(String::from).to_vec(), 1)
    );

    host.fetch(&["switch"])
        .fails()
        .says("the next try is after");
    assert!(ran(&host).is_empty());
    assert_eq!(status(&host)["outcome"], "failed");
    host.fetch(&["switch", "--force"]).fails();
    host.fetch(&["list"]).ok().says("switched back: the check");
    publish(&fleet, &[(CONFIG, "good again")]);
    host.switch().says("switched to generation 3");
    host.fetch(&["rollback"]).ok();
    assert_eq!(host.root.read("etc/app.conf"), "good");
}

#[test]
fn the_pause_before_a_retry_grows_to_a_bound_whatever_the_clock_does() {
    let (_fleet, host) = site(&[(ROLE, CHECK), (CONFIG, "bad")]);
    let path = "var/lib/imprint/state.json";
    let mut pauses = Vec::new();
    for round in 0..9 {
        host.fetch(&["switch"]).fails().says("running the check");
        let mut state: serde_json::Value = serde_json::from_str(&host.root.read(path)).unwrap();
        let failure = &mut state["declined"][0]["failure"];
        let [time, retry_at] = ["time", "retry_at"].map(|field| failure[field].as_i64().unwrap());
        pauses.push((retry_at - time) / 60);
        // As if the pause were over, or as if the clock had been a year ahead.
        let shift = if round % 2 == 0 {
            time - retry_at
        } else {
            365 * 86_400
        };
        failure["time"] = (time + shift).into();
        failure["retry_at"] = (retry_at + shift).into();
        host.root.write(path, state.to_string());
    }
    assert_eq!(pauses, [5, 10, 20, 40, 80, 160, 320, 360, 360]);
}

#[test]
fn a_check_is_retried() {
    let check = format!(
        "checks: {{slow: {{run: '{}; [ $(wc -l <\"$IMPRINT_ROOT/ran\") -eq 3 ]', retries: 5, interval: 0s}}}}",
        note("try")
    );
    let (_fleet, host) = site(&[(ROLE, &check)]);
    host.switch();
    assert_eq!(ran(&host).len(), 3);
}

#[test]
fn a_switch_back_reinstalls_what_it_removed_but_never_uninstalls() {
    let (fleet, host) = site_with(&[("roles/db/init.yml", CHECK)], |fleet| {
        for script in [
            "web/scripts/install",
            "web/scripts/uninstall",
            "db/scripts/install",
            "db/scripts/uninstall",
        ] {
            fleet.site.script(
                &format!("roles/{script}"),
                &note("$(basename \"$0\") $IMPRINT_ROLE"),
            );
        }
    });
    host.switch();
    ran(&host);
    publish(&fleet, &[("hosts/web1.yml", "roles: [db]")]);
    host.fetch(&["switch"]).fails();
    assert_eq!(ran(&host), ["uninstall web", "install db", "install web"]);

    fleet.site.script("roles/db/scripts/pre", "exit 1");
    fleet.build();
    host.fetch(&["switch"]).fails();
    assert_eq!(ran(&host), ["uninstall web", "install web"]);
}

#[test]
fn a_host_that_cannot_switch_back_is_degraded_until_it_has_done_what_it_owes() {
    let (fleet, host) = site_with(&[(CONFIG, "1")], |fleet| {
        fleet.site.script(
            "roles/web/scripts/post",
            &format!("[ ! -e \"$IMPRINT_ROOT/broken\" ] && {}", note("post")),
        );
    });
    host.switch();
    ran(&host);
    host.root.write("broken", "");
    publish(&fleet, &[(CONFIG, "2")]);
    host.fetch(&["switch"])
        .exits(3)
        .says("switching back failed too");
    assert_eq!(
        (&*host.root.read("etc/app.conf"), &status(&host)["outcome"]),
        ("1", &"degraded".into())
    );
    host.root.remove("broken");
    with_mirror_down(&fleet, || host.fetch(&["switch"]).fails());
    assert_eq!(ran(&host), ["post"]);
    host.switch().says("switched to generation 2");
    assert_eq!(status(&host)["outcome"], "healthy");
}

#[test]
fn an_aborted_switch_leaves_nothing_that_blocks_the_retry() {
    let (_fleet, host) = site_with(&[(CONFIG, "1")], |fleet| {
        fleet.site.script(
            "roles/web/scripts/install",
            "cat \"$IMPRINT_ROOT/needed\" || exit 7",
        );
    });
    let before = snapshot(&host);
    host.fetch(&["switch"])
        .fails()
        .says("the install script of roles/web failed with exit status 7")
        .says("needed");
    assert_eq!(snapshot(&host), before);
    host.fetch(&["log"])
        .ok()
        .says("exit status 7")
        .says("needed");
    host.root.write("needed", "");
    host.switch().says("switched to generation 1");
}

#[test]
fn a_check_that_a_crash_kept_from_running_still_switches_back() {
    let (fleet, host) = site(&[(ROLE, CHECK), (CONFIG, "good")]);
    host.switch();
    fleet.site.script(
        "roles/web/scripts/post",
        "[ -e \"$IMPRINT_ROOT/once\" ] || { touch \"$IMPRINT_ROOT/once\"; kill -9 $PPID; }",
    );
    publish(&fleet, &[(CONFIG, "bad")]);
    assert_eq!(host.fetch(&["switch"]).code, None);
    with_mirror_down(&fleet, || {
        host.fetch(&["switch"]).fails().says("switching back")
    });
    assert_eq!(host.root.read("etc/app.conf"), "good");
}

#[test]
fn a_failing_script_does_not_bar_a_rollback() {
    let (_fleet, host) = site_with(&[(CONFIG, "1")], |fleet| {
        _ = fleet.site.script("roles/web/scripts/uninstall", "exit 1")
    });
    host.switch();
    host.fetch(&["rollback"])
        .fails()
        .says("rolled back to generation 0, but");
    assert!(!host.root.has("etc/app.conf"));
}

#[test]
fn drift_is_repaired_while_the_offer_keeps_failing() {
    let (fleet, host) = site(&[(CONFIG, "1")]);
    host.switch();
    host.root
        .write("srv/data/table", "rows")
        .write("etc/app.conf", "edited");
    publish(
        &fleet,
        &[("roles/web/root/srv/data", "a file where a full folder is")],
    );
    host.fetch(&["switch"]).fails();
    assert_eq!(host.root.read("etc/app.conf"), "1");
}
