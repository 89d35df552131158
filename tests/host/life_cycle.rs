//! The schedule, self-upgrade and facts.

use crate::support::*;
use imprint_tests::{Fleet, binary};

const MOTD: &str = "roles/web/root/etc/motd";

fn ship_fetcher(fleet: &Fleet, body: &str) {
    let platform = format!("{}-{}", std::env::consts::ARCH, std::env::consts::OS);
    fleet.site.script("bin/fetch", body).write(
        "imprint.yml",
        format!("name: test\nfetchers: {{{platform}: bin/fetch}}"),
    );
    fleet.build();
}

/// A fetcher that says its name, and is otherwise the real one.
fn working_fetcher(name: &str) -> String {
    format!(
        "echo {name} >&2; exec '{}' \"$@\"",
        binary("fetch").display()
    )
}

#[test]
fn a_new_fetcher_runs_at_once_and_a_rollback_does_not_downgrade_it() {
    let (fleet, host) = site(&[(MOTD, "1")]);
    host.switch();
    fleet.site.write(MOTD, "2");
    ship_fetcher(&fleet, &working_fetcher("second-fetcher"));
    host.switch()
        .says("second-fetcher")
        .says("switched to generation 2");
    host.fetch(&["rollback"]).ok();
    host.fetch(&["status"]).ok().says("second-fetcher");
    host.fetch(&["a-newer-command"])
        .exits(2)
        .says("second-fetcher");
    ship_fetcher(&fleet, &working_fetcher("third-fetcher"));
    host.switch().says("third-fetcher");
    publish(&fleet, &[("imprint.yml", "name: test")]);
    host.switch();
    host.switch().never_says("-fetcher");
}

#[test]
fn a_broken_new_fetcher_leaves_the_old_one_working() {
    let (fleet, host) = site(&[(MOTD, "1")]);
    ship_fetcher(&fleet, &working_fetcher("good-fetcher"));
    host.switch();
    for broken in ["exit 1", "exit 0", "kill -SEGV $$"] {
        fleet.site.write(MOTD, broken);
        ship_fetcher(&fleet, broken);
        host.fetch(&["switch"])
            .fails()
            .says("the new fetcher does not work");
        assert_eq!(host.root.read("etc/motd"), broken);
        host.fetch(&["status"]).ok().says("good-fetcher");
    }
}

#[test]
fn each_run_puts_a_cron_schedule_back_and_follows_the_sites_interval() {
    let (fleet, host) = site(&[]);
    host.fetch(&["install"]).ok().says("/etc/cron.d/imprint");
    assert_eq!(host.root.mode("usr/local/sbin/fetch"), 0o755);
    host.root.remove("etc/cron.d/imprint");
    publish(
        &fleet,
        &[("imprint.yml", "name: test\npoll: {every: 20m, splay: 0s}")],
    );
    host.switch();
    assert!(
        host.root
            .read("etc/cron.d/imprint")
            .contains("\n0-59/20 * * * * root sleep 0;")
    );
    host.fetch(&["install", "--remove"]).ok();
    host.switch();
    assert!(!host.root.has("etc/cron.d/imprint"));
}

#[test]
fn recovery_at_boot_takes_back_the_early_files_of_an_interrupted_switch() {
    let (_fleet, host) = site_with(
        &[(
            "roles/web/init.yml",
            "files: {/etc/repo: {content: x, early: true}}",
        )],
        |fleet| {
            fleet.site.script("roles/web/scripts/pre", "kill -9 $PPID");
        },
    );
    host.fetch(&["switch"]);
    assert!(host.root.has("etc/repo"));
    host.fetch(&["recover"]).ok();
    assert!(!host.root.has("etc/repo"));
}

#[test]
fn facts_are_ready_to_commit() {
    let (fleet, host) = site(&[]);
    host.root
        .write("usr/lib/os-release", "ID=debian\nVERSION_ID=\"12\"\n")
        .symlink("etc/os-release", "/usr/lib/os-release");
    host.root
        .script("etc/imprint/facts.d/place", "echo rack=no")
        .script("etc/imprint/facts.d/size", "echo '{\"cores\": 4}'");
    host.root
        .script("etc/imprint/facts.d/note.sh", "echo 'a: ${b}'")
        .script("etc/imprint/facts.d/broken", "exit 1");
    let facts = host.fetch(&["facts"]).ok().says("broken").stdout;
    let template =
        "{{ host.os }} {{ host.facts.rack }} {{ host.facts.cores + 1 }} {{ host.facts.note }}";
    publish(
        &fleet,
        &[
            ("hosts/web1.yml", &format!("{facts}roles: [web]")),
            ("roles/web/root/etc/facts.j2", template),
            ("os/debian/12.yml", ""),
        ],
    );
    host.switch();
    assert_eq!(host.root.read("etc/facts"), "debian/12 no 5 a: ${b}");
}

#[test]
fn a_bundle_for_another_os_is_refused_naming_both() {
    let (_fleet, host) = site(&[
        ("hosts/web1.yml", "os: debian/12\nroles: [web]"),
        ("os/debian/12.yml", ""),
        (MOTD, ""),
    ]);
    host.root
        .write("etc/redhat-release", "CentOS release 4.2 (Final)\n");
    host.fetch(&["switch"])
        .fails()
        .says("built for debian/12, but this host runs centos/4.2");
    assert!(!host.root.has("etc/motd"));
}
