//! Environments that share a host, and builds that go on past a broken one.

use crate::inspect::{bundle, scopes};
use imprint_tests::Fleet;
use serde_json::json;

const APP: &str = r#"
dirs: {"/srv/${host:environment}": {keep: true}}
files: {"/srv/${host:environment}/version": {content: "${version}"}}
"#;

fn shared() -> Fleet {
    Fleet::new(&[
        ("common/root/etc/motd", "hello"),
        (
            "common/scripts/post",
            "echo ran >> $IMPRINT_ROOT/common-ran",
        ),
        ("roles/app.yml", APP),
        (
            "environments/alpha.yml",
            "assign: {app: box}\nparameters: {version: a1}",
        ),
        (
            "environments/gamma.yml",
            "assign: {app: box}\nparameters: {version: g1}",
        ),
        ("hosts/box.yml", ""),
    ])
}

fn keep_going(fleet: &Fleet) -> imprint_tests::Run {
    fleet
        .imprint(&["build", "--keep-going", "--to", fleet.mirror.as_str()])
        .fails()
}

#[test]
fn what_environments_have_in_common_is_done_once() {
    let fleet = shared();
    let scopes = scopes(&fleet, "box");
    assert_eq!(
        [0, 1, 2].map(|at| scopes[at]["environment"].clone()),
        ["", "alpha", "gamma"]
    );
    let host = fleet.enroll("box");
    host.switch();
    assert_eq!(
        [
            host.root.read("srv/alpha/version"),
            host.root.read("srv/gamma/version"),
            host.root.read("common-ran")
        ],
        ["a1", "g1", "ran\n"]
    );
}

#[test]
fn two_environments_cannot_claim_one_path_differently() {
    let fleet = shared();
    fleet
        .site
        .write("roles/app/root/etc/app.j2", "{{ version }}");
    fleet
        .imprint(&["check"])
        .fails()
        .says("alpha and gamma claim /etc/app differently");
    fleet.site.write("roles/app/root/etc/app.j2", "the same");
    fleet.imprint(&["check"]).ok();
}

#[test]
fn keep_going_carries_a_broken_environment_over() {
    for broken in [
        "assign: {app: box}\nparameters: {version: '${nowhere}'}",
        "assign: {app: [box",
    ] {
        let fleet = shared();
        fleet.build();
        fleet
            .site
            .write("environments/alpha.yml", broken)
            .write("common/root/etc/motd", "changed");
        fleet.site.write(
            "environments/gamma.yml",
            "assign: {app: box}\nparameters: {version: g2}",
        );
        keep_going(&fleet).says("environments/alpha.yml");
        let host = fleet.enroll("box");
        host.switch();
        assert_eq!(
            ["srv/alpha/version", "srv/gamma/version", "etc/motd"].map(|path| host.root.read(path)),
            ["a1", "g2", "changed"]
        );
    }
}

#[test]
fn a_host_whose_only_environment_is_unreadable_keeps_what_it_had() {
    let fleet = shared();
    fleet.site.remove("environments/gamma.yml");
    fleet.build();
    let before = bundle(&fleet, "box").id;
    fleet
        .site
        .write("environments/alpha.yml", "assign: {app: [box");
    keep_going(&fleet);
    assert_eq!(bundle(&fleet, "box").id, before);
}

#[test]
fn a_broken_host_never_drops_out_of_anothers_list() {
    for broken in [
        "roles: [web",
        "roles: [wbe]",
        "role: web",
        "roles: web\nfiles: {/x: {}}",
    ] {
        let fleet = Fleet::new(&[
            (
                "roles/lb/root/backends.j2",
                "{{ hosts('web') | join(' ') }}",
            ),
            ("roles/web.yml", ""),
            ("hosts/lb.yml", "roles: lb"),
            ("hosts/web1.yml", "roles: web"),
            ("hosts/web2.yml", "roles: web"),
        ]);
        fleet.build();
        fleet
            .site
            .write("hosts/web2.yml", broken)
            .write("roles/web/root/new", "");
        keep_going(&fleet).says("hosts/web2.yml");
        let [lb, web1, web2] = ["lb", "web1", "web2"].map(|name| fleet.enroll(name));
        for host in [&lb, &web1, &web2] {
            host.switch();
        }
        assert_eq!(lb.root.read("backends"), "web1 web2");
        assert!(web1.root.has("new") && !web2.root.has("new"));
    }
}

#[test]
fn wiping_takes_only_that_environments_paths() {
    let fleet = shared();
    fleet.site.write(
        "roles/db.yml",
        "dirs: {/var/lib/db: {}, /var/log: {mode: 0755}}",
    );
    fleet
        .site
        .write("hosts/other.yml", "environment: gamma\nroles: db");
    fleet.site.write(
        "roles/app.yml",
        format!("{APP}\n").replace("dirs: {", "dirs: {/srv: {}, /data/shared: {}, "),
    );
    fleet.site.write(
        "environments/alpha.yml",
        "assign: {to_be_wiped: box}\nparameters: {version: a1}",
    );
    assert_eq!(scopes(&fleet, "box")[1]["wipe"], json!(["/srv/alpha"]));
}
