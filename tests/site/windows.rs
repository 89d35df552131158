//! `window`, `switch` and `reboot` in a site: which layer decides, and what is refused.

use imprint_tests::Fleet;

const NIGHT: &str = "window: 02:00-05:00 UTC";
const NOON: &str = "window: 12:00-13:00 UTC";
const REBOOT: &str = "reboot: when_needed";
const WEB: &str = "roles/web/init.yml";
const DB: &str = "roles/db/init.yml";
const COLLECTOR: (&str, &str) = (
    "imprint.yml",
    "name: test\ncheckin: {url: 'http://127.0.0.1:1'}",
);

fn site(files: &[(&str, &str)]) -> Fleet {
    let base = [
        ("hosts/one.yml", "roles: [web, db]"),
        ("hosts/two.yml", "roles: [web]"),
        (WEB, ""),
        (DB, ""),
    ];
    Fleet::new(&[&base, files].concat())
}

#[test]
fn mistakes_are_found_at_build_with_their_places() {
    let slow = ("imprint.yml", "name: test\npoll: {every: 1h}");
    let cases: [(&[(&str, &str)], &str); 8] = [
        (&[(WEB, "window: Sut 02:00-05:00 UTC")], "not a day"),
        (&[(WEB, "window: 02:00-05:00 Mars/Base")], "no time zone"),
        (&[(WEB, "reboot: yes")], "when_needed"),
        (&[(WEB, "switch: later")], "in_window"),
        (&[(WEB, "switch: in_window")], "needs a `window`"),
        (&[(WEB, NOON), slow], "could miss a window"),
        (&[(WEB, NOON), (DB, NIGHT)], "two roles"),
        (&[(WEB, REBOOT)], "without a check-in address"),
    ];
    for (files, expected) in cases {
        let fleet = site(files);
        let build = fleet.imprint(&["build", "--to", fleet.mirror.as_str()]);
        build.fails().says(expected).says("roles/web/init.yml:1");
    }
}

#[test]
fn a_more_specific_layer_settles_a_value_and_a_lone_host_needs_no_check_ins() {
    let own = format!("roles: [web, db]\n{NIGHT}");
    let including = format!("has: [web]\n{NIGHT}");
    let unlimited = format!("{REBOOT}\nmax_unavailable: 100%");
    let cases: [&[(&str, &str)]; 4] = [
        &[(WEB, NOON), (DB, NIGHT), ("hosts/one.yml", &own)],
        &[(WEB, NOON), (DB, &including)],
        &[(WEB, &unlimited)],
        &[(DB, REBOOT), ("hosts/two.yml", "")],
    ];
    for files in cases {
        site(files).build();
    }
}

#[test]
fn diff_and_an_incremental_build_see_windows_and_the_hosts_of_a_role() {
    let fleet = site(&[COLLECTOR, ("common/init.yml", NIGHT), (WEB, REBOOT)]);
    fleet.build();
    let diff = || fleet.imprint(&["diff", "--mirror", fleet.mirror.as_str()]);
    diff().says("No changes");
    fleet.site.write("hosts/three.yml", "roles: [web]");
    diff().says("reboots of web").says("3 of 3 hosts");
    fleet.build();
    diff().says("No changes");
    let full = fleet.imprint(&["build", "--full", "--to", fleet.mirror.as_str()]);
    full.says("nothing changed");

    fleet.site.write(DB, "window: any_time");
    diff()
        .says("window: 02:00-05:00 UTC -> unset")
        .says("1 of 3 hosts");
}

#[test]
fn a_bundle_does_not_grow_with_the_role() {
    let bytes_for_each_host = |count: usize| {
        let fleet = site(&[COLLECTOR, (WEB, REBOOT)]);
        for number in 0..count {
            fleet
                .site
                .write(&format!("hosts/web{number}.yml"), "roles: [web]");
        }
        fleet.build();
        fleet.mirror.files().values().map(Vec::len).sum::<usize>() / count
    };
    assert!(bytes_for_each_host(200) <= bytes_for_each_host(20));
}

#[test]
fn the_environments_of_a_shared_host_have_to_agree() {
    for (alpha, gamma, expected) in [
        (NIGHT, NOON, Some("two environments of the host disagree")),
        (REBOOT, "", Some("would also stop the environment `gamma`")),
        (NIGHT, "", None),
        (REBOOT, REBOOT, None),
    ] {
        let assigned = |text| format!("assign: {{db: [one]}}\n{text}");
        let fleet = Fleet::new(&[
            ("hosts/one.yml", ""),
            (DB, ""),
            ("environments/alpha.yml", &assigned(alpha)),
            ("environments/gamma.yml", &assigned(gamma)),
        ]);
        let check = fleet.imprint(&["check"]);
        match expected {
            Some(error) => check.fails().says(error),
            None => check.ok(),
        };
    }
}
