use crate::support::{MOTD, Scenario, age_head, fleet_of, motd_after_switch};
use serde_json::json;

#[test]
fn the_log_has_each_release_with_its_commit_and_hosts() {
    let fleet = fleet_of(8);
    fleet.on_mirror(&["log"]).fails().says("no release yet");
    let commit = fleet.commit("Start the fleet");
    let first = fleet.publish_motd("one");
    fleet
        .site
        .write("hosts/web3/root/etc/own", "mine\n")
        .remove("hosts/web4.yml");
    fleet.build();

    let releases = fleet.releases();
    assert_eq!(releases[0]["changed"], json!(["web3", "web4"]));
    assert_eq!(
        (&releases[1]["serial"], &releases[1]["hosts_changed"]),
        (&json!(first), &json!(8))
    );
    fleet
        .on_mirror(&["log"])
        .ok()
        .says(&format!("{}+", &commit[..12]))
        .says("Start the fleet")
        .says("web3, web4");
    fleet
        .on_mirror(&["log", &first.to_string()])
        .ok()
        .says("web8");
    fleet.on_mirror(&["log", "5"]).fails().says("no release 5");
}

#[test]
fn each_revert_goes_further_back() {
    let fleet = fleet_of(1);
    fleet.publish_motd("one");
    fleet
        .on_mirror(&["revert"])
        .fails()
        .says("no earlier release");
    fleet.publish_motd("two");
    let third = fleet.publish_motd("three");
    fleet.imprint(&["keys", "rotate"]).ok();
    fleet.build();
    let host = fleet.enroll("web1");
    assert_eq!(motd_after_switch(&host), "three");
    for expected in ["two", "one"] {
        fleet.on_mirror(&["revert"]).ok();
        assert_eq!(motd_after_switch(&host), expected);
    }
    fleet.on_mirror(&["revert", &third.to_string()]).ok();
    assert_eq!(motd_after_switch(&host), "three");
    fleet.build().says("nothing changed");
}

#[test]
fn a_build_does_not_quietly_undo_a_revert() {
    let fleet = fleet_of(2);
    fleet.build();
    let bad = fleet.publish_motd("bad");
    fleet.on_mirror(&["revert"]).ok();
    fleet.on_mirror(&["gc", "--keep", "1"]).ok();
    let host = fleet.enroll("web1");
    fleet
        .on_mirror(&["build"])
        .fails()
        .says(&format!("release {bad} was reverted"));

    fleet
        .site
        .write("common/root/etc/issue", "an unrelated change\n");
    fleet.on_mirror(&["build"]).fails().says("--allow-reverted");
    assert_eq!(motd_after_switch(&host), "one");
    fleet.publish_motd("fixed");
    assert_eq!(motd_after_switch(&host), "fixed");

    fleet.on_mirror(&["revert"]).ok();
    fleet.on_mirror(&["build", "--allow-reverted"]).ok();
    assert_eq!(motd_after_switch(&host), "fixed");
}

#[test]
fn a_reverted_change_is_refused_on_whichever_host_still_has_it() {
    const HOSTS: usize = 40;
    let fleet = fleet_of(HOSTS);
    fleet.site.write("common/root/etc/port.j2", "{{ port }}");
    let set = |host: usize, port: &str| {
        let roles = if host.is_multiple_of(4) {
            String::new()
        } else {
            format!("r{host}")
        };
        fleet.site.write(&format!("roles/r{host}.yml"), "");
        fleet.site.write(
            &format!("hosts/web{host}.yml"),
            format!("roles: [{roles}]\nparameters: {{port: {port}}}"),
        );
    };
    let set_all = |port| (1..=HOSTS).for_each(|host| set(host, port));
    set_all("80");
    fleet.build();
    set_all("bad");
    fleet.build();
    fleet.on_mirror(&["revert"]).ok();
    fleet
        .site
        .write("common/root/etc/issue", "an unrelated change");
    for host in [1, 8, 9, 40] {
        set_all("81");
        set(host, "bad");
        fleet
            .on_mirror(&["build"])
            .fails()
            .says(&format!("back to web{host};"));
    }
    set_all("81");
    fleet.build();
}

#[test]
fn gc_keeps_retained_releases_whole_and_foreign_files_alone() {
    let fleet = fleet_of(40);
    let serials = ["one", "two", "three", "four"].map(|text| fleet.publish_motd(text).to_string());
    fleet
        .mirror
        .write("index.html", "")
        .write("objects/ab/README", "");
    let before = fleet.mirror.files().len();
    let gc = |args: &[&str]| {
        fleet
            .on_mirror(&[&["gc", "--json"], args].concat())
            .ok()
            .json()["removed"]["objects"]
            .clone()
    };
    assert_eq!([gc(&[]), gc(&["--keep", "1", "--keep-for", "1h"])], [0, 0]);
    let announced = gc(&["--keep", "2", "--dry-run"]);
    assert_eq!(fleet.mirror.files().len(), before);
    assert_eq!(gc(&["--keep", "2"]), announced);
    assert!(announced == before - fleet.mirror.files().len() && announced.as_u64() > Some(80));
    assert!(fleet.mirror.has("index.html") && fleet.mirror.has("objects/ab/README"));

    assert_eq!(fleet.releases().len(), 4);
    assert_eq!(motd_after_switch(&fleet.enroll("web1")), "four");
    fleet.on_mirror(&["revert", &serials[1]]).fails().says("gc");
    fleet.on_mirror(&["revert", &serials[2]]).ok();
    assert_eq!(motd_after_switch(&fleet.enroll("web40")), "three");
    fleet.imprint(&["gc", "--mirror", "mistyped"]).fails();
    assert!(!fleet.scratch.has("mistyped"));
}

#[test]
fn an_expiring_head_is_announced_and_leaves_hosts_as_they_are() {
    let fleet = fleet_of(1);
    fleet.site.write(
        "imprint.yml",
        "name: test\ncheckin: {notify: cat >>../alerts}\n",
    );
    fleet.build();
    let host = fleet.enroll("web1");
    host.switch();
    fleet.publish_motd("two");
    age_head(&fleet, 19);
    fleet.on_mirror(&["log"]).ok().never_says("expire");
    age_head(&fleet, 2);
    fleet.on_mirror(&["log"]).ok().says("the head expires in");
    fleet
        .on_mirror(&["status", "--checkins", ".", "--notify"])
        .ok()
        .says("imprint refresh");
    assert!(fleet.scratch.read("alerts").contains("the head expires in"));
    age_head(&fleet, 10);
    fleet
        .on_mirror(&["status", "--checkins", ".", "--nagios"])
        .exits(2)
        .says("expired");
    host.fetch(&["switch"]).fails().says("expired");
    assert_eq!(host.root.read("etc/motd"), "one\n");

    fleet
        .imprint(&["keys", "export", "refresher", "--to", "refresh.key"])
        .ok();
    fleet.site.write(MOTD, "three\n");
    for command in ["build", "revert", "gc", "log"] {
        fleet
            .with_key("refresh.key", &[command, "--mirror", "mirror"])
            .fails()
            .says("this needs a key");
    }
    let refresh = || fleet.with_key("refresh.key", &["refresh", "--mirror", "mirror"]);
    refresh().fails().says("imprint build");
    fleet.build();
    refresh().ok();
    assert_eq!(motd_after_switch(&host), "three");
}

#[test]
fn a_build_without_changes_renews_an_ageing_head() {
    let fleet = fleet_of(1);
    fleet.site.write("imprint.yml", "name: test\nexpires: 1d\n");
    let first = fleet.on_mirror(&["build", "--json"]).ok().json();
    fleet.site.write("imprint.yml", "name: test\n");
    let second = fleet.on_mirror(&["build", "--json"]).ok().json();
    assert_eq!(first["serial"], second["serial"]);
    assert!(
        second["expires"].as_u64().unwrap() >= first["expires"].as_u64().unwrap() + 29 * 86_400
    );
    assert_eq!(
        fleet.on_mirror(&["log", "--json"]).ok().json()["expires"],
        second["expires"]
    );
}
