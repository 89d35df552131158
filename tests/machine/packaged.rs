//! The packages that `.ci/package` builds.

use crate::Machine;
use imprint_tests::repository;

fn machine_with_packages() -> Machine {
    let machine = Machine::blank(&[("roles/web/root/etc/greeting", "packaged")]);
    imprint_tests::Tree::new(machine.fleet.scratch.join("packages"))
        .copy_from(&repository().join("target/packages"));
    machine
}

#[test]
#[ignore = "needs root, the container's tree and the packages"]
fn the_deb_installs_switches_polls_and_is_removed() {
    let machine = machine_with_packages();
    machine.sh("dpkg -i /shared/packages/*.deb").ok();
    assert_eq!(
        machine.ask("command -v fetch; command -v imprint"),
        "/usr/sbin/fetch\n/usr/bin/imprint"
    );
    machine
        .sh("ldd /usr/sbin/fetch || true")
        .says("statically linked");
    machine
        .sh("zcat /usr/share/man/man1/fetch-rollback.1.gz /usr/share/man/man1/imprint-build.1.gz")
        .ok()
        .says("generation");
    machine
        .sh("bash -c '. /usr/share/bash-completion/completions/fetch; complete -p fetch'")
        .ok();
    machine
        .sh("systemctl is-enabled imprint.timer")
        .says("disabled");

    machine.enroll("");
    machine.switch();
    assert_eq!(machine.ask("cat /etc/greeting"), "packaged");
    machine
        .sh("fetch install && systemctl is-active imprint.timer")
        .ok();
    machine
        .fleet
        .site
        .write("roles/web/root/etc/greeting", "built inside");
    machine
        .sh("imprint -C /shared/site --key /shared/site.key build --to /shared/mirror")
        .ok();
    machine.sh("systemctl start imprint.service").ok();
    assert_eq!(machine.ask("cat /etc/greeting"), "built inside");

    machine.sh("dpkg -r imprint-fetch").ok();
    machine
        .sh("systemctl is-active imprint.timer")
        .says("inactive");
    machine
        .sh("test -f /etc/greeting -a -d /var/lib/imprint")
        .ok();
}

#[test]
#[ignore = "needs root, the container's tree and the packages"]
fn the_rpm_installs_and_switches() {
    let machine = machine_with_packages();
    // Debian's rpm knows nothing of the /bin/sh that is there.
    machine
        .sh("rpm -i --nodeps /shared/packages/imprint-fetch-*.rpm")
        .ok();
    assert_eq!(machine.ask("command -v fetch"), "/usr/sbin/fetch");
    machine.enroll("");
    machine.switch();
    assert_eq!(machine.ask("cat /etc/greeting"), "packaged");
    machine
        .sh("rpm -e imprint-fetch && test ! -e /usr/sbin/fetch")
        .ok();
}
