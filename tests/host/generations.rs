use crate::support::*;
use imprint_tests::Run;

const MOTD: &str = "roles/web/root/etc/motd";

#[test]
fn every_generation_can_be_gone_back_to_offline() {
    let (fleet, host) = site(&[(MOTD, "1")]);
    host.switch().says("switched to generation 1");
    for text in ["2", "3"] {
        publish(&fleet, &[(MOTD, text)]);
        host.switch();
    }
    fleet.mirror.remove("");
    for (args, expected) in [
        (&["rollback"][..], "2"),
        (&["rollback"], "1"),
        (&["rollback", "3"], "3"),
    ] {
        host.fetch(args).ok();
        assert_eq!(host.root.read("etc/motd"), expected);
    }
    host.fetch(&["rollback", "9"])
        .fails()
        .says("no generation 9");
    let list = host.fetch(&["list", "--json"]).ok().json();
    assert_eq!(
        (
            list["current"].as_u64(),
            list["generations"].as_array().unwrap().len()
        ),
        (Some(3), 4)
    );
}

#[test]
fn the_very_first_switch_can_be_rolled_back() {
    let TwoReleases {
        host,
        original,
        fleet: _fleet,
        ..
    } = TwoReleases::new();
    host.fetch(&["rollback"]).ok().says("generation 0");
    assert_eq!(snapshot(&host), original);
    host.fetch(&["rollback"]).fails().says("nothing before it");
}

#[test]
fn rollbacks_undo_every_kind_of_change() {
    let releases = TwoReleases::new();
    releases.host.switch();
    assert_eq!(releases.new["opt/becomes-file"], "file 644 file");
    assert_eq!(releases.new["opt/becomes-folder/inner"], "file 644 inner");
    assert_eq!(
        (&*releases.new["etc/stock"], &*releases.new["etc/hosts"]),
        ("file 600 stock", "file 644 own\ntwo\n")
    );
    assert!(!releases.new.contains_key("opt/gone"));
    for (number, expected) in [
        ("1", &releases.old),
        ("0", &releases.original),
        ("2", &releases.new),
        ("0", &releases.original),
    ] {
        releases.host.fetch(&["rollback", number]).ok();
        assert_eq!(snapshot(&releases.host), *expected, "generation {number}");
    }
}

#[test]
fn polling_does_not_undo_a_rollback() {
    let (fleet, host) = site(&[(MOTD, "1"), ("hosts/other.yml", "")]);
    host.switch();
    publish(&fleet, &[(MOTD, "2")]);
    host.switch();
    host.fetch(&["rollback"]).ok();
    publish(
        &fleet,
        &[("hosts/other/root/etc/x", "another host's change")],
    );
    host.root.write("etc/motd", "drift");
    host.switch().says("rolled back").says("--force");
    assert_eq!(host.root.read("etc/motd"), "1");
    assert_eq!(status(&host)["outcome"], "held");

    host.fetch(&["switch", "--force"]).ok();
    assert_eq!(host.root.read("etc/motd"), "2");
    host.fetch(&["rollback"]).ok();
    publish(&fleet, &[(MOTD, "3")]);
    host.switch();
    assert_eq!(
        (&*host.root.read("etc/motd"), &status(&host)["outcome"]),
        ("3", &"healthy".into())
    );
}

#[test]
fn a_hold_survives_polls_and_rollbacks() {
    let (fleet, host) = site(&[(MOTD, "1")]);
    host.switch();
    publish(&fleet, &[(MOTD, "2")]);
    host.switch();
    host.fetch(&["hold", "disk", "trouble"]).ok();
    host.fetch(&["rollback"]).ok();
    publish(&fleet, &[(MOTD, "3")]);
    host.root.write("etc/motd", "by hand");
    host.fetch(&["switch", "--force"]).ok().says("disk trouble");
    assert_eq!(host.root.read("etc/motd"), "by hand");
    host.fetch(&["status"])
        .ok()
        .says("disk trouble")
        .says("drift       /etc/motd");
    host.fetch(&["resume"]).ok();
    host.switch();
    assert_eq!(host.root.read("etc/motd"), "3");
}

#[test]
fn an_ignore_file_makes_a_switch_do_nothing_and_succeed() {
    let (fleet, host) = site(&[(MOTD, "1")]);
    host.root.write("etc/imprint/.ignore", "");
    with_mirror_down(&fleet, || host.switch().says(".ignore"));
    assert!(!host.root.has("etc/motd"));
}

#[test]
fn an_empty_bundle_changes_nothing_on_a_fresh_host() {
    let (_fleet, host) = site(&[]);
    host.root
        .write("etc/passwd", "root:x:0:0::/root:/bin/sh\n")
        .write("etc/app/config", "own");
    let before = snapshot(&host);
    host.switch();
    assert_eq!(snapshot(&host), before);
}

#[test]
fn new_settings_alone_make_no_generation_and_run_nothing() {
    let (fleet, host) = site_with(&[], |fleet| {
        _ = fleet.site.script("roles/web/scripts/post", &note("post"))
    });
    host.switch();
    assert_eq!(ran(&host), ["post"]);
    publish(
        &fleet,
        &[("imprint.yml", "name: test\npoll: {every: 1h}\n")],
    );
    host.switch().says("generation 1 is up to date");
    assert!(ran(&host).is_empty());
    let status = status(&host);
    assert_eq!(status["bundle"], status["offered"]);
}

#[test]
fn a_dry_run_and_a_diff_tell_what_would_happen_and_do_none_of_it() {
    let releases = TwoReleases::new();
    releases
        .host
        .fetch(&["switch", "--dry-run"])
        .ok()
        .says("change /etc/version")
        .says("would run the post script of roles/web");
    releases
        .host
        .fetch(&["diff"])
        .ok()
        .says("-one")
        .says("+two")
        .says("directory 0755");
    releases
        .host
        .fetch(&["diff", "--local"])
        .ok()
        .says("no path would change");
    releases.host.fetch(&["diff", "0"]).ok().says("+stock");
    releases
        .host
        .fetch(&["rollback", "--dry-run"])
        .ok()
        .says("would uninstall the role web");
    assert_eq!(
        (snapshot(&releases.host), generation(&releases.host)),
        (releases.old, 1)
    );
    assert!(ran(&releases.host).is_empty());
}

#[test]
fn the_log_tells_what_changed_and_why() {
    let (fleet, host) = site(&[(MOTD, "1"), ("roles/web/root/etc/other", "")]);
    host.switch();
    publish(&fleet, &[(MOTD, "2")]);
    host.switch();
    host.fetch(&["rollback"]).ok();
    host.fetch(&["log", "/etc/motd"])
        .ok()
        .says("switch, generation 2: release")
        .says("rollback, generation 1")
        .never_says("other");
    assert_eq!(
        host.fetch(&["log", "-n1", "--json"]).ok().json()["events"][0]["kind"],
        "rollback"
    );
}

#[test]
fn gc_keeps_the_current_and_previous_generations_and_generation_zero() {
    let (fleet, host) = site(&[(MOTD, "1")]);
    host.root.write("etc/motd", "stock");
    for text in ["1", "2", "3", "4"] {
        publish(&fleet, &[(MOTD, text)]);
        host.switch();
    }
    assert_eq!(
        host.fetch(&["gc", "--keep", "3", "--dry-run", "--json"])
            .ok()
            .json()["generations"],
        serde_json::json!([1])
    );
    assert_eq!(
        host.fetch(&["gc", "--saved", "--json"]).ok().json()["generations"],
        serde_json::json!([1, 2])
    );
    fleet.mirror.remove("");
    host.fetch(&["verify"]).ok();
    host.fetch(&["rollback"]).ok();
    assert_eq!(host.root.read("etc/motd"), "3");
    host.fetch(&["rollback"]).fails().says("has been removed");
    host.fetch(&["rollback", "0"]).ok();
    assert_eq!(host.root.read("etc/motd"), "stock");
}

#[test]
fn two_fetchers_at_once_take_turns() {
    let (_fleet, host) = site_with(&[(MOTD, "1")], |fleet| {
        fleet.site.script(
            "roles/web/scripts/pre",
            &format!("{}; sleep 0.3", note("pre")),
        );
    });
    std::thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(|| host.switch())));
    assert_eq!((ran(&host), generation(&host)), (vec!["pre".to_owned()], 1));
}

#[test]
fn a_bad_token_or_none_is_named() {
    let (fleet, _) = site(&[]);
    let host = fleet.blank_host();
    host.fetch(&["switch"]).fails().says("not enrolled");
    let token = fleet
        .imprint(&["enroll", "web1", "--mirror", fleet.mirror.as_str()])
        .ok()
        .stdout;
    Run::with_input(&mut host.command(&["enroll"]), &token[..token.len() - 9])
        .fails()
        .says("cut short");
    Run::with_input(
        &mut host.command(&["enroll"]),
        format!("\u{feff}{}\r\n", token.trim()),
    )
    .ok();
    host.switch();
    assert_eq!(
        (
            host.root.mode("etc/imprint/token"),
            host.root.mode("var/lib/imprint")
        ),
        (0o600, 0o700)
    );
}

#[test]
fn state_of_another_version_is_refused() {
    let (_fleet, host) = site(&[(MOTD, "1")]);
    host.root
        .write("var/lib/imprint/state.json", r#"{"version": 99}"#);
    host.fetch(&["switch"]).fails().says("version 99");
    assert!(!host.root.has("etc/motd"));
}
