//! The packages that `.ci/package` builds.

use crate::Machine;
use imprint_tests::repository;

fn machine_with_packages() -> Machine {
    let it = Machine::blank(&[("roles/web/root/etc/greeting", "packaged")]);
    imprint_tests::Tree::new(it.fleet.scratch.join("packages"))
        .copy_from(&repository().join("target/packages"));
    it
}

#[test]
#[ignore = "needs root, the container's tree and the packages"]
fn the_deb_installs_switches_polls_and_is_removed() {
    let it = machine_with_packages();
    it.sh("dpkg -i /shared/packages/*.deb").ok();
    assert_eq!(
        it.ask("command -v fetch; command -v imprint"),
        "/usr/sbin/fetch\n/usr/bin/imprint"
    );
    it.sh("ldd /usr/sbin/fetch || true")
        .says("statically linked");
    it.sh("zcat /usr/share/man/man1/fetch-rollback.1.gz /usr/share/man/man1/imprint-build.1.gz")
        .ok()
        .says("generation");
    it.sh("bash -c '. /usr/share/bash-completion/completions/fetch; complete -p fetch'")
        .ok();
    it.sh("systemctl is-enabled imprint.timer").says("disabled");

    it.enroll("");
    it.switch();
    assert_eq!(it.ask("cat /etc/greeting"), "packaged");
    it.sh("fetch install && systemctl is-active imprint.timer")
        .ok();
    it.fleet
        .site
        .write("roles/web/root/etc/greeting", "built inside");
    it.sh("imprint -C /shared/site --key /shared/site.key build --to /shared/mirror")
        .ok();
    it.sh("systemctl start imprint.service").ok();
    assert_eq!(it.ask("cat /etc/greeting"), "built inside");

    it.sh("dpkg -r imprint-fetch").ok();
    it.sh("systemctl is-active imprint.timer").says("inactive");
    it.sh("test -f /etc/greeting -a -d /var/lib/imprint").ok();
}

#[test]
#[ignore = "needs root, the container's tree and the packages"]
fn the_rpm_installs_and_switches() {
    let it = machine_with_packages();
    // Debian's rpm knows nothing of the /bin/sh that is there.
    it.sh("rpm -i --nodeps /shared/packages/imprint-fetch-*.rpm")
        .ok();
    assert_eq!(it.ask("command -v fetch"), "/usr/sbin/fetch");
    it.enroll("");
    it.switch();
    assert_eq!(it.ask("cat /etc/greeting"), "packaged");
    it.sh("rpm -e imprint-fetch && test ! -e /usr/sbin/fetch")
        .ok();
}
