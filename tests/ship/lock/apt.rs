//! What `imprint lock` has apt choose.

use super::upstream::{Offer, Upstream, lock};
use super::{WEB1, add_libc, debian_site, declare, use_repository};
use crate::support::Scenario;
use imprint_tests::{Fleet, Run, Tree};
use serde_json::json;
use std::process::Command;

const BASE: &str = "libc=1.0-1 libc-dev=1.0-1 shell=1.0-1";

/// What a host gets besides the base.
#[track_caller]
fn beyond_base(fleet: &Fleet, host: &str) -> String {
    let all = Offer::of(fleet, host).packages();
    let others = all
        .split(' ')
        .filter(|it| !BASE.split(' ').any(|base| base == *it));
    Vec::from_iter(others).join(" ")
}

#[test]
#[ignore = "needs apt, apt-utils and gpg"]
fn a_host_gets_the_base_and_what_apt_would_install() {
    let (fleet, upstream) = debian_site();
    lock(&fleet, &[]).ok().says("debian/12 amd64: 6 packages");
    fleet.build();
    assert_eq!(Offer::of(&fleet, "idle").packages(), BASE);
    assert_eq!(
        beyond_base(&fleet, "web1"),
        "helper=1.0-1 libtls=3.0.15-1 server=1:1.2-1"
    );

    // apt takes the catalogue for a repository, and finds each archive to be what the index says.
    upstream.tree.remove("pool");
    let root = Tree::new(fleet.scratch.join("apt"));
    Offer::of(&fleet, "web1").write_to(&root);
    let folder = root.as_str();
    root.write(
        "etc/apt/sources.list",
        format!("deb [trusted=yes] copy:{folder} ./\n"),
    )
    .write("var/lib/dpkg/status", "")
    .write("var/cache/apt/archives/partial/.keep", "")
    .write("var/lib/apt/lists/partial/.keep", "")
    .write(
        "apt.conf",
        format!("Dir \"{folder}\"; APT::Architecture \"amd64\";"),
    );
    let apt = |args: &[&str]| {
        Run::of(
            Command::new("apt-get")
                .env("APT_CONFIG", root.join("apt.conf"))
                .args(args),
        )
        .ok()
    };
    apt(&["update"]);
    apt(&["install", "--download-only", "-y", "server"]).says("3 newly installed");
}

#[test]
#[ignore = "needs apt, apt-utils and gpg"]
fn versions_move_only_when_they_are_told_to() {
    let (fleet, upstream) = debian_site();
    lock(&fleet, &[]).ok();
    fleet.build();
    fleet.commit("lock");
    let first = fleet.site.read("imprint.lock");
    lock(&fleet, &["--update"]).ok().says("is unchanged");

    upstream.shell("rm pool/libtls_* pool/libc*");
    add_libc(&upstream, "1.0-2");
    upstream
        .deb("libtls", "3.0.17-1", &["Source: tls"])
        .deb("modern", "1.0-1", &["Depends: libtls (>= 3.0.17)"])
        .publish_debs();
    lock(&fleet, &[]).ok().says("is unchanged");
    declare(&fleet, "web1", "packages: [server, modern]");
    lock(&fleet, &[])
        .fails()
        .says("cannot install modern")
        .says("hosts/web1.yml:2")
        .says("libtls (>= 3.0.17)");
    lock(&fleet, &["--update", "libtsl"])
        .fails()
        .says("no package `libtsl`");
    assert_eq!(fleet.site.read("imprint.lock"), first);

    declare(&fleet, "web1", "packages: [server, manual]");
    fleet
        .on_mirror(&["build"])
        .fails()
        .says("the lock has no package manual")
        .says("hosts/web1.yml:2");
    let added = lock(&fleet, &["--json"]).ok().json();
    let expected = json!([{"name": "manual", "from": [], "to": ["1.0-1"]}]);
    assert_eq!(added["systems"][0]["changes"], expected);

    declare(&fleet, "web1", "packages: [server]");
    lock(&fleet, &["--update", "libtls"])
        .ok()
        .says("- manual")
        .never_says("libc");
    for args in [&["diff"][..], &["diff", "--mirror", "mirror"]] {
        fleet
            .imprint(args)
            .ok()
            .says("== 1 host: web1\n! package libtls 3.0.15-1 -> 3.0.17-1\n\n");
    }
    let built = fleet.on_mirror(&["build", "--json"]).ok().json();
    assert_eq!(built["changed"], json!(["web1"]));
    fleet.on_mirror(&["diff"]).ok().says("No changes");

    lock(&fleet, &["--update", "libc"])
        .ok()
        .says("libc-dev 1.0-1 -> 1.0-2");
}

#[test]
#[ignore = "needs apt, apt-utils and gpg"]
fn a_stale_upstream_lowers_nothing_that_is_not_named() {
    let (fleet, upstream) = debian_site();
    upstream.deb("helper", "2.0-1", &[]).publish_debs();
    lock(&fleet, &[]).ok();
    let first = fleet.site.read("imprint.lock");
    upstream.shell("rm pool/helper_2*").ok();
    upstream.publish_debs();
    lock(&fleet, &["--update"])
        .fails()
        .says("from helper 2.0-1 to 1.0-1");
    assert_eq!(fleet.site.read("imprint.lock"), first);
    lock(&fleet, &["--update", "helper"])
        .ok()
        .says("2.0-1 -> 1.0-1");
}

#[test]
#[ignore = "needs apt, apt-utils and gpg"]
fn an_index_counts_only_with_the_signature_of_the_sites_key() {
    let (fleet, upstream) = debian_site();
    let refused = |why: &str| {
        lock(&fleet, &[])
            .fails()
            .says("os/debian/12/init.yml:2")
            .says(why);
        assert!(!fleet.site.has("imprint.lock"));
    };
    use_repository(&fleet, &Upstream::new(&fleet, "other"), &upstream.url());
    refused("is not signed");
    use_repository(&fleet, &upstream, &upstream.url());
    let layer = fleet.site.read("os/debian/12/init.yml");
    fleet.site.write(
        "os/debian/12/init.yml",
        layer.replace("[main]", "[main, mian]"),
    );
    refused("doesn't have the component 'mian'");
    use_repository(&fleet, &upstream, &upstream.url());
    upstream.shell("sed -i s/3.0.15/3.0.16/ dists/stable/main/binary-amd64/Packages");
    refused("Hash Sum mismatch");
    upstream.publish_debs();
    upstream.shell("sed -i 's/^Suite: stable/&\\nLabel: x/' dists/stable/InRelease");
    refused("is not signed");
    upstream.shell("rm dists/stable/InRelease");
    refused("is not signed");

    upstream.shell("apt-ftparchive packages . >Packages");
    let flat = format!(
        "repositories: {{local: {{url: {:?}, suites: [./], trusted: true}}}}",
        upstream.url()
    );
    fleet.site.write("os/debian/12/init.yml", flat);
    lock(&fleet, &[]).ok();
    fleet.build();
    assert!(beyond_base(&fleet, "web1").contains("server"));
}

#[test]
#[ignore = "needs apt, apt-utils and gpg"]
fn hosts_of_one_os_can_differ() {
    let (fleet, upstream) = debian_site();
    let mailer = ["Provides: mta", "Conflicts: mta"];
    for version in ["1.2-1", "1.20-1"] {
        upstream
            .deb(
                "tool",
                version,
                &[&format!("Depends: libtool (= {version})")],
            )
            .deb("libtool", version, &["Source: tool"]);
    }
    upstream
        .deb("exim", "1.0-1", &mailer)
        .deb("postfix", "1.0-1", &mailer)
        .deb("cron", "1.0-1", &["Depends: exim | mta"])
        .deb("gawk", "1.0-1", &["Provides: awk"])
        .deb("manual", "2.0-1", &["Architecture: arm64"])
        .deb("game", "1.0-1", &["Architecture: i386", "Depends: libc"])
        .deb("libc", "1.0-1", &["Architecture: i386", "Multi-Arch: same"])
        .publish_debs();
    let tied = [
        "Source: tool",
        "Architecture: i386",
        "Depends: libtool (= 1.20-1)",
    ];
    upstream.deb("libtool-dev", "1.20-1", &tied).publish_debs();
    let extra = Upstream::new(&fleet, "extra");
    extra.deb("tool", "3.0-1", &[]).publish_debs();
    let with_extra = format!(
        "packages: [tool]\nrepositories: {{extra: {{url: {:?}, suites: stable, components: main, trusted: true}}}}",
        extra.url()
    );
    let hosts = [
        (
            "plain",
            "packages: [cron, tool]",
            "cron=1.0-1 exim=1.0-1 libtool=1.20-1 tool=1.20-1",
        ),
        (
            "mail",
            "packages: [cron, postfix]",
            "cron=1.0-1 exim=1.0-1 postfix=1.0-1",
        ),
        (
            "old",
            "packages: {tool: {version: '1.2'}}",
            "libtool=1.2-1 tool=1.2-1",
        ),
        (
            "step",
            "steps: {a: {type: packages, data: [awk]}}",
            "gawk=1.0-1",
        ),
        (
            "arm",
            "facts: {architecture: aarch64}\npackages: [manual]",
            "manual=2.0-1",
        ),
        ("both", "packages: ['game:i386']", "game=1.0-1"),
        ("new", &with_extra, "tool=3.0-1"),
    ];
    hosts
        .iter()
        .for_each(|(host, text, _)| declare(&fleet, host, text));
    declare(
        &fleet,
        "web1",
        "packages: {server: {version: '1.2'}, helper: {absent: true}}",
    );
    lock(&fleet, &[])
        .ok()
        .never_says("helper")
        .never_says("libtool-dev");
    fleet.build();
    for (host, _, expected) in hosts {
        assert_eq!(beyond_base(&fleet, host), expected, "{host}");
    }
    assert_eq!(
        Offer::of(&fleet, "both")
            .packages()
            .matches("libc=")
            .count(),
        2
    );

    assert_eq!(Offer::of(&fleet, "idle").packages(), BASE);

    // A stated version outlasts its time upstream.
    upstream.shell("rm pool/*tool_1.2-1*");
    upstream.publish_debs();
    lock(&fleet, &["--update"]).ok().says("is unchanged");

    for (packages, why) in [
        ("[exim, postfix]", "cannot install postfix"),
        ("[mta]", "declare one of exim, postfix"),
        ("[serve.]", "has serve."),
        ("[server+]", "has server+"),
        ("{tool: {version: '1'}}", "has tool 1\n"),
    ] {
        declare(&fleet, "web1", &format!("packages: {packages}"));
        lock(&fleet, &[]).fails().says(why).says(WEB1);
    }
    declare(&fleet, "web1", "packages: {tool: {version: '1.3'}}");
    fleet
        .imprint(&["check"])
        .fails()
        .says("the lock has tool 1.20-1");
    declare(&fleet, "web1", "packages: [libc-dev]");
    fleet
        .imprint(&["check"])
        .fails()
        .says("no package libc-dev");
}

#[test]
#[ignore = "needs apt, apt-utils and gpg"]
fn each_scope_gets_its_share_and_what_the_settings_add() {
    let (fleet, _upstream) = debian_site();
    lock(&fleet, &[]).ok();
    let settings = |os: &str| format!("name: test\nlock: {{also: {{{os}: [manual]}}}}\n");
    fleet.site.write("imprint.yml", settings("debain"));
    lock(&fleet, &[])
        .fails()
        .says("no host with repositories runs `debain`");
    fleet.site.write("imprint.yml", settings("debian"));
    fleet.imprint(&["check"]).fails().says("imprint.yml:2");
    fleet
        .site
        .write("roles/a.yml", "packages: [libtls]")
        .write("roles/b.yml", "packages: [helper]")
        .write("environments/one.yml", "assign: {a: [idle]}")
        .write("environments/two.yml", "assign: {b: [idle]}");
    lock(&fleet, &[]).ok();
    fleet.build();
    assert_eq!(
        beyond_base(&fleet, "idle"),
        "manual=1.0-1 | libtls=3.0.15-1 manual=1.0-1 | helper=1.0-1 manual=1.0-1"
    );
}
