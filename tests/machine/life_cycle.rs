use crate::{Machine, ROLE};

const MOTD: &str = "roles/web/root/etc/motd";
const SETTINGS: &str = "name: test\npoll: {every: 1s, splay: 1s}\n";
const IMPRINT: &str = "imprint -C /shared/site --key /shared/site.key";

#[test]
#[ignore = "needs root and the container's tree"]
fn bootstrap_and_poke_work_over_a_real_sshd() {
    let machine = Machine::blank(&[
        (MOTD, "one"),
        ("imprint.yml", "name: test\npoll: {every: 9h, splay: 9h}"),
    ]);
    let config = "Host web1\\n HostName 127.0.0.1\\n StrictHostKeyChecking no\\n";
    machine.sh(&format!("ssh-keygen -qN '' -t ed25519 -f ~/.ssh/id_ed25519; cd ~/.ssh; cp *.pub authorized_keys; printf '{config}' >config")).ok();
    machine
        .sh(&format!(
            "{IMPRINT} bootstrap web1 --mirror /shared/mirror --fetch /opt/built/fetch"
        ))
        .ok();
    assert_eq!(
        machine.ask("cat /etc/motd; systemctl is-active imprint.timer; command -v fetch"),
        "oneactive\n/usr/local/sbin/fetch"
    );
    machine.publish(&[(MOTD, "two")]);
    machine
        .sh(&format!("{IMPRINT} poke web1"))
        .ok()
        .says("switched to generation 2");
}

#[test]
#[ignore = "needs root and the container's tree"]
fn the_bootstrap_script_retries_until_the_download_matches_its_hash() {
    let machine = Machine::blank(&[(MOTD, "one")]);
    let token = machine
        .fleet
        .imprint(&["enroll", "web1", "--mirror", "/shared/mirror"])
        .ok()
        .stdout;
    machine
        .fleet
        .scratch
        .write("bootstrap.sh", include_str!("../../fetcher/bootstrap.sh"))
        .write("token", token)
        .write("download", "garbage");
    let run = "sh /shared/bootstrap.sh file:///shared/download $(sha256sum </opt/built/fetch | cut -c-64) </shared/token";
    machine
        .sh(&format!("IMPRINT_BOOTSTRAP_TRIES=2 {run}"))
        .fails()
        .says("did not give");
    assert_eq!(machine.ask("ls -A /usr/local/sbin"), "");
    machine
        .sh(&format!(
            "(sleep 1; cp /opt/built/fetch /shared/download) & {run}"
        ))
        .ok()
        .says("did not give");
    assert_eq!(machine.ask("cat /etc/motd"), "one");
}

#[test]
#[ignore = "needs root and the container's tree"]
fn the_timer_switches_upgrades_and_puts_itself_back() {
    let machine = Machine::new(&[(MOTD, "one"), ("imprint.yml", SETTINGS)]);
    machine.sh("fetch switch; fetch install; systemd-analyze verify imprint.timer imprint.service imprint-recover.service")
        .ok();
    machine.publish(&[(MOTD, "two")]);
    machine.container.eventually("grep two /etc/motd");
    machine.sh("rm /etc/systemd/system/*.wants/imprint*").ok();
    machine
        .container
        .eventually("systemctl is-enabled imprint.timer && systemctl is-enabled imprint-recover");

    let settings = format!(
        "{SETTINGS}fetchers: {{{}-linux: bin/fetch}}",
        std::env::consts::ARCH
    );
    let real = std::fs::read(imprint_tests::binary("fetch")).unwrap();
    machine
        .fleet
        .site
        .write("bin/fetch", &real[..real.len() / 9]);
    machine.publish(&[(MOTD, "three"), ("imprint.yml", &settings)]);
    machine
        .container
        .eventually("grep three /etc/motd && fetch status | grep 'new fetcher does not work'");
    machine
        .fleet
        .site
        .write("bin/fetch", [&real[..], b"newer"].concat())
        .script(
            "roles/web/scripts/post",
            "tail -c 5 /proc/$PPID/exe >/ran-by",
        );
    machine.publish(&[]);
    machine
        .container
        .eventually("grep newer /ran-by && fetch status | grep healthy");

    machine
        .sh("fetch rollback; sleep 3; fetch status")
        .ok()
        .says("rolled back");
    machine
        .sh("fetch install --remove; ! systemctl is-active imprint.timer")
        .ok();
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_script_that_stops_the_service_leaves_a_state_that_the_next_run_finishes() {
    let machine = Machine::new(&[("imprint.yml", SETTINGS)]);
    machine.sh("fetch switch; fetch install").ok();
    machine
        .fleet
        .site
        .script("roles/web/scripts/post", "systemctl stop imprint.service");
    machine.publish(&[(ROLE, "steps: {last: {run: touch /finished}}")]);
    machine
        .container
        .eventually("test -e /finished && fetch status | grep healthy");
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_boot_finishes_an_interrupted_commit() {
    let files = |text| {
        [
            (MOTD, text),
            ("roles/web/root/srv/file", text),
            ("imprint.yml", "name: test\npoll: {every: 9h, splay: 9h}"),
        ]
    };
    let mut machine = Machine::new(&files("one"));
    machine.sh("fetch switch; fetch install").ok();
    machine.publish(&files("two"));
    let halfway = "for n in $(seq 200); do IMPRINT_FAULT=kill:$n fetch switch --force || true
                   [ $(cat /etc/motd /srv/file) != twoone ] || exit 0; fetch rollback 1; done; exit 1";
    machine.sh(halfway).ok();
    machine.container.reboot();
    assert_eq!(
        machine.ask("cat /etc/motd /srv/file; systemctl show -P Result imprint-recover"),
        "twotwosuccess"
    );
}
