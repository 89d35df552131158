//! A transaction does what the site says, and no more.

use crate::tiny::{PackageHost, with_apt_and_dnf};

with_apt_and_dnf!(
    nothing_is_removed_or_brought_against_the_site,
    names_and_versions_are_exact_and_stay_pinned,
);

fn nothing_is_removed_or_brought_against_the_site(host: &PackageHost) {
    host.sh(
        "offer lib 4.5; offer daemon 1.0 'Depends: lib'; offer rival 1.0 'Conflicts: daemon'
             offer extra 1.0; offer tool 1.2 'Recommends: extra'; offer needy 1.0 'Depends: extra'",
    )
    .ok();
    host.publish("packages: [daemon]");
    host.sh("fetch switch --dry-run")
        .ok()
        .says("install the package lib 4.5");
    host.expect("daemon lib", "- -");
    host.sh("fetch switch >/dev/null 2>&1; fetch log")
        .ok()
        .says("install the package lib 4.5");

    for packages in ["{name: lib, absent: true}", "rival"] {
        host.publish(&format!("packages: [{packages}]"));
        host.sh("fetch switch --dry-run").ok().says("daemon");
        host.sh("fetch switch").exits(1).says("daemon");
        host.expect("daemon lib rival", "1.0 4.5 -");
    }
    host.switch_to("packages: [rival, {name: daemon, absent: true}]")
        .ok();
    host.expect("daemon lib rival", "- 4.5 1.0");

    host.switch_to("packages: [tool, {name: extra, absent: true}]")
        .ok();
    host.switch_to("packages: [needy, {name: extra, absent: true}]")
        .exits(1)
        .says("extra");
    host.expect("tool needy extra", "1.2 - -");

    host.sh("offer mailer 1.0 'Provides: mta'").ok();
    host.switch_to("packages: [mta]").ok();
    host.switch_to("packages: [mta, {name: mailer, absent: true}]")
        .exits(1)
        .says("mta")
        .never_says("remove the package");
    host.expect("mailer", "1.0");
}

fn names_and_versions_are_exact_and_stay_pinned(host: &PackageHost) {
    host.sh("offer tool 1.2; offer tool 1.20; offer lang3.11 1.0; offer other 1.0; by_hand install other; offer other 2.0")
        .ok();
    for name in ["lang3.1", "lang3.11+", "tool-1.2", "too."] {
        host.switch_to(&format!("packages: [{name}]"))
            .exits(1)
            .says(name);
    }
    host.switch_to("packages: [{name: tool, version: '1'}]")
        .exits(1)
        .says("1.20");
    host.expect("tool lang3.11", "- -");

    host.switch_to("packages: [{name: tool, version: '1.2'}]")
        .ok();
    host.sh("by_hand upgrade; fetch switch")
        .ok()
        .never_says("the package");
    host.expect("tool other", "1.2 2.0");
    // The repository has changed since the package manager last looked.
    host.sh("offer tool 1.21; offer tool 3.0").ok();
    host.switch_to("packages: [{name: tool, version: '1.21'}]")
        .ok();
    host.expect("tool", "1.21");
    host.switch_to("packages: []").ok();
    host.expect("tool", "1.21");
    host.sh("by_hand upgrade").ok();
    host.expect("tool", "3.0");
}

#[test]
#[ignore = "needs root and the container's tree"]
fn dnf_gives_no_other_package_for_an_obsolete_one() {
    let host = PackageHost::new("dnf");
    host.sh("offer old 1; offer new 2 'Obsoletes: old < 2'")
        .ok();
    host.switch_to("packages: [old]")
        .exits(1)
        .says("old is obsolete")
        .never_says("install the package");
}

#[test]
#[ignore = "needs root and the container's tree"]
fn epochs_architectures_and_marks_count_for_apt() {
    let host = PackageHost::new("apt");
    host.sh("dpkg --add-architecture i386; offer bottom 1.0; offer tool 1:2.3-4+b1 'Depends: bottom'; offer tool 1:2.30-1
             for ARCHITECTURE in i386 $(dpkg --print-architecture); do
                 mkdir -p /tmp/multi-1.0/opt/multi; offer multi 1.0 'Multi-Arch: same'
             done")
        .ok();
    host.switch_to("packages: [multi, {name: tool, version: '2.3'}]")
        .ok();
    host.sh("by_hand dist-upgrade").ok();
    host.expect("tool multi:i386", "1:2.3-4+b1 -");
    host.switch_to("packages: [multi, 'multi:i386', {name: tool, version: '2:2.30'}]")
        .exits(1);
    host.switch_to("packages: [multi, 'multi:i386']").ok();
    host.expect("multi:i386", "1.0");

    // A dependency that goes up and back is still one that apt may clear away.
    host.sh("offer bottom 2.0; offer tool 1:4 'Depends: bottom (>= 2.0)'")
        .ok();
    host.switch_to("packages: [{name: tool, version: '4'}]")
        .ok();
    host.sh("fetch rollback; apt-mark showauto | grep -x bottom")
        .ok();
    host.expect("tool bottom", "1:2.3-4+b1 1.0");
}

#[test]
#[ignore = "needs root and the container's tree"]
fn broken_packages_and_each_of_apts_locks_are_coped_with() {
    let host = PackageHost::new("apt");
    host.sh("offer sour 1.0 '' 'test -e /sweet'; for n in 0 1 2 3 4; do offer tool$n 1.0; done; ! by_hand install sour")
        .ok();
    host.switch_to("packages: [tool0]").ok();
    host.switch_to("packages: [tool0, sour]")
        .exits(1)
        .says("sour");
    host.sh("touch /sweet; fetch switch --force").ok();
    host.expect("sour tool0", "1.0 1.0");
    host.sh("rm /sweet; ! by_hand reinstall sour").ok();
    host.switch_to("packages: [{name: sour, absent: true}]")
        .ok();
    host.sh("test ! -e /opt/sour; test -z \"$(dpkg --audit)\"")
        .ok();

    let locks = [
        "lib/apt/lists/lock",
        "cache/apt/archives/lock",
        "lib/dpkg/lock-frontend",
        "lib/dpkg/lock",
    ];
    for (number, lock) in (1..).zip(locks) {
        host.publish(&format!("packages: [tool{number}]"));
        host.sh(&format!(
            "python3 -c 'import fcntl, time; f = open(\"/var/{lock}\", \"w\"); fcntl.lockf(f, fcntl.LOCK_EX); open(\"/locked\", \"w\"); time.sleep(1.5)' &
             until [ -e /locked ]; do sleep 0.05; done; rm /locked; fetch switch"
        ))
        .ok();
        host.expect(&format!("tool{number}"), "1.0");
    }
}
