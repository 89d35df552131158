//! A container that `fetch` really reboots.

use crate::{Machine, ROLE};

const SETTINGS: &str = "name: test\npoll: {every: 9h, splay: 9h}";
const WEB: &str = "reboot: when_needed
services: {ssh: {}}
checks: {costly: {run: 'echo checked >>/checks', poll: false}}";
/// Holds the lock that dpkg takes, until its unit is stopped.
const LOCK: &str = r#"systemd-run --unit locker perl -e 'open F, ">", "/var/lib/dpkg/lock-frontend";
    my $lock = pack "s x62", 1; fcntl F, 6, $lock or die; open G, ">", "/run/locked"; sleep 99'"#;
const DNF: &str = r#"mkdir -p /var/lib/rpm; touch /var/lib/rpm/rpmdb.sqlite; cd /usr/local/bin
    printf '#!/bin/sh\necho asked >>/asked; test ! -e /run/stale && exit; echo Reboot is required; exit 1' >needs-restarting
    chmod +x needs-restarting"#;

#[test]
#[ignore = "needs root and the container's tree"]
fn a_host_reboots_once_and_is_healthy_after_its_checks_on_the_new_boot() {
    let mut machine = Machine::new(&[("imprint.yml", SETTINGS), (ROLE, WEB)]);
    machine.sh(DNF).ok();
    machine.switch();
    machine.switch();
    assert_eq!(machine.ask("cat /asked; rm /checks"), "asked");

    machine.sh(LOCK).ok();
    machine.container.eventually("test -e /run/locked");
    machine
        .sh("touch /run/stale /run/reboot-required /var/lib/rpm/rpmdb.sqlite")
        .ok();
    let waiting = machine.switch().says("`needs-restarting -r` says so");
    waiting.says("waits for the package manager");

    machine
        .sh("systemctl stop locker; dpkg --unpack /srv/apt/hello_*")
        .ok();
    machine.switch().says("dpkg --audit");
    machine.sh("dpkg --configure hello; fetch switch");
    machine.container.await_own_reboot();
    machine.sh("fetch status").says("pending").says("rebooting");
    machine.sh("test ! -e /checks").ok();
    machine.switch().says("up to date").never_says("reboot");
    assert_eq!(machine.ask("cat /checks"), "checked");
    machine
        .sh("fetch log")
        .says("the host is back, and its checks pass");

    // A flag that comes back with the boot is no reason for another.
    machine.sh("touch /run/reboot-required").ok();
    machine.sh("fetch switch").fails().says("has not helped");
}
