//! The archives, from upstream into a mirror and through its history.

use super::upstream::{Offer, lock};
use super::{debian_site, declare, use_repository};
use crate::support::{Scenario, let_check};
use imprint_tests::{Nginx, Run, Tree};
use std::process::Command;

#[test]
#[ignore = "needs apt, apt-utils, gpg and nginx"]
fn each_archive_is_fetched_once_and_must_be_the_locked_one() {
    let (fleet, upstream) = debian_site();
    // Random bytes do not compress, so this one takes two pieces.
    upstream.shell("head -c 5000000 /dev/urandom >\"$GNUPGHOME/deb/big\"");
    upstream.deb("manual", "2+big~1-1", &[]).publish_debs();
    fleet.scratch.chmod("", 0o755);
    let server = Nginx::serve(upstream.tree.path(), "");
    use_repository(&fleet, &upstream, &server.http);
    declare(&fleet, "web2", "packages: [server, manual]");
    lock(&fleet, &[]).ok();

    upstream.shell("cp pool/helper_* good; printf x | dd of=$(ls pool/helper_*) conv=notrunc");
    fleet
        .on_mirror(&["build"])
        .fails()
        .says("cannot get the package helper 1.0-1")
        .says("sha256");
    assert!(!fleet.mirror.has("head"));
    upstream.shell("cp good pool/helper_*");
    server.take_requests();
    fleet.imprint(&["check"]).ok();
    fleet.build();
    assert_eq!(server.take_requests().len(), 7);

    let copy = Tree::new(fleet.scratch.join("copy"));
    Offer::of(&fleet, "web2").write_to(&copy);
    let name = "manual_2+big~1-1_amd64.deb";
    assert!(copy.files()[name] == upstream.tree.files()[&format!("pool/{name}")]);

    declare(&fleet, "web3", "packages: [manual, helper]");
    fleet.build();
    fleet.on_mirror(&["build", "--full"]).ok();
    fleet.on_mirror(&["build", "--repair"]).ok();
    assert_eq!(server.take_requests(), [""; 0]);
}

#[test]
#[ignore = "needs apt, apt-utils and gpg"]
fn history_needs_no_upstream() {
    let (fleet, upstream) = debian_site();
    let packages = || Offer::of(&fleet, "web1").packages();
    lock(&fleet, &[]).ok();
    let old_lock = fleet.site.read("imprint.lock");
    fleet.build();
    upstream
        .deb("libtls", "3.0.17-1", &["Source: tls"])
        .publish_debs();
    lock(&fleet, &["--update"]).ok();
    fleet.scratch.write("checkins/.keep", "");
    fleet.site.write(
        "imprint.yml",
        "name: test\nrollout: {waves: [rest], timeout: 1s}\n",
    );
    // No host reports, so the wave is published and then times out.
    fleet
        .on_mirror(&["rollout", "--checkins", "checkins"])
        .fails();
    assert!(packages().contains("libtls=3.0.17-1"));

    // Another change to the same catalogue does not smuggle a reverted version back.
    fleet.on_mirror(&["revert"]).ok();
    assert!(packages().contains("libtls=3.0.15-1"));
    declare(&fleet, "web1", "packages: [server, manual]");
    lock(&fleet, &[]).ok();
    fleet.on_mirror(&["build"]).fails().says("was reverted");
    fleet.on_mirror(&["build", "--allow-reverted"]).ok();

    upstream.tree.remove("pool").remove("dists");
    lock(&fleet, &[]).ok().says("the lock lacks no package");
    lock(&fleet, &["--update"]).fails();
    declare(&fleet, "web1", "packages: [server]");
    let new_lock = fleet.site.read("imprint.lock");
    let aged = old_lock.replacen(
        old_lock.lines().nth(2).unwrap(),
        "updated: 2020-01-01T00:00:00Z",
        1,
    );
    fleet.site.write("imprint.lock", aged);
    fleet.build();
    assert_eq!(fleet.status("checkins")["lock_updated"], 1_577_836_800);
    fleet
        .on_mirror(&["status", "--checkins", "checkins"])
        .says("the lock was updated");

    fleet.on_mirror(&["revoke", "web1"]).ok();
    fleet.on_mirror(&["gc", "--keep", "1"]).ok();
    assert!(packages().contains("libtls=3.0.15-1"));
    fleet
        .on_mirror(&["export", "web1", "--to", "web1.tar"])
        .ok();
    let exported = Tree::new(fleet.scratch.join("exported"));
    exported.write(".keep", "");
    let mut tar = Command::new("tar");
    Run::of(
        tar.current_dir(exported.path())
            .args(["-xf", "../web1.tar"]),
    )
    .ok();
    assert_eq!(
        Offer::in_mirror(&fleet, "web1", &exported).packages(),
        packages()
    );

    // `gc` has freed what only the other releases had.
    fleet.site.write("imprint.lock", new_lock);
    fleet
        .on_mirror(&["build"])
        .fails()
        .says("cannot get the package libtls 3.0.17-1");
}

#[test]
#[ignore = "needs apt, apt-utils and gpg"]
fn a_second_signer_checks_the_archives_without_upstream() {
    let (fleet, upstream) = debian_site();
    fleet
        .imprint(&["keys", "add", "signer", "second", "--to", "second.key"])
        .ok();
    fleet.imprint(&["keys", "threshold", "2"]).exits(3);
    fleet.with_key("second.key", &["keys", "sign"]).ok();
    let_check(&fleet, "second.key");
    let sign = || fleet.with_key("second.key", &["sign", "--mirror", "mirror"]);
    lock(&fleet, &[]).ok();
    let agreed = fleet.site.read("imprint.lock");

    upstream
        .deb("libtls", "3.0.17-1", &["Source: tls"])
        .publish_debs();
    lock(&fleet, &["--update"]).ok();
    fleet.on_mirror(&["build"]).exits(3);
    fleet.site.write("imprint.lock", agreed);
    sign().fails().says("does not give the same for web1");

    fleet.on_mirror(&["build"]).exits(3);
    upstream.tree.remove("pool");
    sign().ok();
    assert!(
        Offer::of(&fleet, "web1")
            .packages()
            .contains("libtls=3.0.15-1")
    );
}
