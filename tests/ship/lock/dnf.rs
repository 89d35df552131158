//! The same for dnf.

use super::upstream::{Offer, Upstream, lock};
use crate::support::Scenario;
use imprint_tests::{Fleet, Run, Tree};
use std::process::Command;

#[test]
#[ignore = "needs root, dnf, createrepo-c, rpm and gpg"]
fn dnf_verifies_solves_and_installs_from_the_catalogue() {
    let fleet = Fleet::new(&[
        ("hosts/web1.yml", "os: rocky/9\npackages: [server]"),
        (
            "hosts/old.yml",
            "os: rocky/9\npackages: {tool: {version: '1.2'}}",
        ),
    ]);
    let upstream = Upstream::new(&fleet, "upstream");
    let needs = [
        "Epoch: 1",
        "Requires: libtls >= 3, /usr/bin/tool, (helper or manual)",
        "Conflicts: manual < 2",
    ];
    upstream
        .rpm("bash", "5.1", &[])
        .rpm("server", "1.2", &needs)
        .rpm("libtls", "3.0.15", &[])
        .rpm("tool", "1.2", &[])
        .rpm("tool", "1.20", &[])
        .rpm("helper", "1.0", &[])
        .rpm("manual", "1.0", &[])
        .rpm("addon", "1.0", &["Supplements: server"])
        .publish_rpms();
    let layer = format!(
        "repositories: {{main: {{url: {:?}, key: main.asc}}}}",
        upstream.url()
    );
    fleet
        .site
        .write("os/rocky/9/init.yml", layer)
        .write("os/rocky/9/main.asc", Upstream::new(&fleet, "other").key());
    lock(&fleet, &[]).fails().says("GPG signature verification");
    fleet.site.write("os/rocky/9/main.asc", upstream.key());
    upstream.tree.remove("repodata/repomd.xml.asc");
    lock(&fleet, &[]).fails().says("GPG");
    upstream.publish_rpms();
    lock(&fleet, &[]).ok().says("rocky/9 x86_64");
    fleet.build();
    assert_eq!(Offer::of(&fleet, "old").packages(), "bash=5.1-1 tool=1.2-1");
    assert_eq!(
        Offer::of(&fleet, "web1").packages(),
        "addon=1.0-1 bash=5.1-1 helper=1.0-1 libtls=3.0.15-1 server=1:1.2-1 tool=1.20-1"
    );

    upstream.shell("rm noarch/libtls-*");
    upstream.rpm("libtls", "3.0.17", &[]).publish_rpms();
    lock(&fleet, &[]).ok().says("is unchanged");
    lock(&fleet, &["--update"]).ok();
    fleet
        .on_mirror(&["diff"])
        .ok()
        .says("libtls 3.0.15-1 -> 3.0.17-1");
    fleet.build();
    fleet
        .site
        .write("hosts/old.yml", "os: rocky/9\npackages: [manual, server]");
    lock(&fleet, &[])
        .fails()
        .says("cannot install server")
        .says("conflicts");

    upstream.tree.remove("noarch");
    let catalogue = Tree::new(fleet.scratch.join("catalogue"));
    Offer::of(&fleet, "web1").write_to(&catalogue);
    let root = Tree::new(fleet.scratch.join("root"));
    let mut dnf = Command::new("dnf");
    dnf.args([
        "-y",
        "--noplugins",
        "--nogpgcheck",
        "--releasever=9",
        "--repo=only",
    ])
    .arg(format!("--installroot={}", root.as_str()))
    .arg(format!("--repofrompath=only,{}", catalogue.as_str()))
    .args(["install", "server"]);
    Run::of(&mut dnf).ok();
    assert_eq!(root.read("usr/bin/libtls"), "3.0.17\n");
    assert!(
        ["tool", "helper", "addon"]
            .iter()
            .all(|it| root.has(&format!("usr/bin/{it}")))
    );
}
