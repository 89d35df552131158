//! Releases that would lock an administrator out, in a site with no checks of its own.

use crate::{Machine, ROLE};
use imprint_tests::Run;

pub const IMPRINT: &str = "imprint -C /shared/site --key /shared/site.key";
const SSHD: &str = "services: {ssh: {reload: [/etc/ssh/]}}";
const SSHD_CONFIG: &str = "roles/web/root/etc/ssh/sshd_config.d/site.conf";
const FIREWALL: &str = "roles/web/root/etc/firewall";
const MOTD: &str = "common/root/etc/motd";
/// A second host, `web2`, in a folder of the container.
const OTHER: &str = "fetch --root /other --no-chroot";
const SETTINGS: &str = "name: test
mirror: /shared/mirror
poll: {every: 9h, splay: 9h}
checkin: {command: 'cat >/reports/$IMPRINT_CHECKIN_NAME'}
rollout: {waves: [web1, rest], timeout: 5m}";

/// The container as the canary `web1`, which reads the mirror over HTTP, and `web2` beside it.
pub fn canary_and_other(files: &[(&str, &str)]) -> Machine {
    let common = [
        ("imprint.yml", SETTINGS),
        ("hosts/web2.yml", ""),
        (MOTD, "one"),
    ];
    let machine = Machine::blank(&[&common, files].concat());
    let serve = format!("systemd-run /opt/built/{IMPRINT} serve --checkins /unused");
    machine.sh(&format!("mkdir /reports /other; {serve}")).ok();
    machine
        .container
        .eventually("curl -fsS 127.0.0.1:8470/head");
    machine
        .sh(&format!(
            "{IMPRINT} enroll web1 --mirror http://127.0.0.1:8470 | fetch enroll
             {IMPRINT} enroll web2 | {OTHER} enroll"
        ))
        .ok();
    machine
}

/// Rolls out a change of `path`, together with one for every host, while both hosts poll.
pub fn roll_out(machine: &Machine, path: &str, text: &str) -> Run {
    machine.sh(&format!("fetch switch; {OTHER} switch")).ok();
    machine.fleet.site.write(path, text).write(MOTD, "two");
    machine.sh(&format!(
        "({IMPRINT} rollout --checkins /reports >/said 2>&1 && echo 0 >/code || echo $? >/code) &
         until [ -s /code ]; do fetch --timeout 1 switch || true; {OTHER} switch; sleep 0.5; done >/polls 2>&1
         cat /said; exit $(cat /code)"
    ))
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_bad_listen_address_stops_a_rollout_at_its_canary() {
    let machine = canary_and_other(&[(ROLE, SSHD), (SSHD_CONFIG, "")]);
    roll_out(&machine, SSHD_CONFIG, "ListenAddress 192.0.2.1")
        .exits(1)
        .says("wave 1 of 2 failed, and was reverted");
    assert_eq!(
        machine.ask("cat /etc/motd /other/etc/motd; systemctl is-active ssh"),
        "oneoneactive"
    );
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_firewall_that_drops_the_mirrors_replies_stops_a_rollout_at_its_canary() {
    let machine = canary_and_other(&[(FIREWALL, "open")]);
    machine
        .sh("dpkg -i /srv/apt/iproute2_* /srv/apt/libbpf1_* /srv/apt/libcap2-bin_* /srv/apt/libmnl0_* /srv/apt/libxtables12_*
             ip rule add pref 100 lookup local; ip rule del pref 0")
        .ok();
    let rule = "pref 10 ipproto 6 sport 8470 blackhole";
    let post =
        format!("ip rule del {rule} || true; grep -q open /etc/firewall || ip rule add {rule}");
    machine.fleet.site.script("roles/web/scripts/post", &post);
    machine.publish(&[]);
    let rollout = roll_out(&machine, FIREWALL, "shut");
    rollout
        .exits(1)
        .says("wave 1 of 2 failed, and was reverted");
    assert_eq!(
        machine.ask("cat /etc/firewall /etc/motd /other/etc/motd"),
        "openoneone"
    );
    machine.switch();
}

#[test]
#[ignore = "needs root and the container's tree"]
fn bootstrap_and_poke_go_back_when_a_release_shuts_out_new_connections() {
    let shut = "DenyUsers root";
    let machine = Machine::blank(&[
        ("imprint.yml", SETTINGS),
        (ROLE, SSHD),
        (SSHD_CONFIG, shut),
        (MOTD, "one"),
    ]);
    allow_ssh(&machine);
    let bootstrap = format!("mkdir -p /reports; {IMPRINT} bootstrap web1 --fetch /opt/built/fetch");
    machine.sh(&bootstrap).fails().says("Permission denied");
    machine
        .sh("test ! -e /etc/motd || ! grep one /etc/motd; ssh -S none web1 true")
        .ok();

    machine.publish(&[(SSHD_CONFIG, "MaxAuthTries 5")]);
    machine
        .sh(&format!("{IMPRINT} poke web1"))
        .ok()
        .says("switched");

    // The master connection would still carry a confirmation, even when named on the command line.
    machine.publish(&[(SSHD_CONFIG, shut), (MOTD, "two")]);
    machine
        .sh(&format!(
            "{IMPRINT} poke web1 --ssh 'ssh -o ControlPath=/run/master'"
        ))
        .fails()
        .says("Permission denied");
    assert_eq!(
        machine.ask("test -S /run/master; ssh -S none web1 cat /etc/motd"),
        "one"
    );
}

/// Lets the container's root log in to it as `web1`, over a master connection that stays open.
fn allow_ssh(machine: &Machine) {
    let config = "Host web1\\n HostName 127.0.0.1\\n StrictHostKeyChecking no\\n \
                  ControlMaster auto\\n ControlPath /run/master\\n ControlPersist 5m\\n";
    machine
        .sh(&format!(
            "ssh-keygen -qN '' -t ed25519 -f ~/.ssh/id_ed25519; cd ~/.ssh
             cp *.pub authorized_keys; printf '{config}' >config"
        ))
        .ok();
}
