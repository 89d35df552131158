//! What "healthy" takes in a site with no checks, and conditions that must not wedge a host.

use crate::{Machine, ROLE};

const CONFIG: &str = "roles/web/root/etc/app.conf";
const APP: &str = "services: {app: {unit: app.service, restart: [/etc/app.conf]}}";

/// A machine whose service `app` runs the text of /etc/app.conf as a script.
fn app(more: &str) -> Machine {
    let unit = format!(
        "[Service]\nExecStart=/bin/sh /etc/app.conf\n{more}\n[Install]\nWantedBy=multi-user.target"
    );
    let good = "test ! -e /sick && exec sleep 600";
    let it = Machine::new(&[
        (ROLE, APP),
        ("roles/web/app.service", &unit),
        (CONFIG, good),
    ]);
    it.switch();
    it
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_service_that_does_not_stay_up_takes_the_release_back() {
    for (settings, deaths) in [
        (
            "",
            &[
                "echo last words; exit 3",
                "sleep 1; kill -SEGV $$",
                "exit 0",
            ][..],
        ),
        ("Restart=always", &["exit 1", "sleep 1.2; exit 1"]),
        ("Restart=always\nRestartSec=60", &["exit 1"]),
    ] {
        let it = app(settings);
        for death in deaths {
            it.publish(&[(CONFIG, death)]);
            let run = it
                .sh("fetch switch")
                .fails()
                .says("the service app does not stay up");
            assert_eq!(
                run.output().contains("| last words"),
                death.contains("last words")
            );
            assert_eq!(
                it.ask("systemctl is-active app; grep -c 600 /etc/app.conf"),
                "active\n1",
                "{settings} {death}"
            );
        }
    }
}

#[test]
#[ignore = "needs root and the container's tree"]
fn one_restart_is_no_loop() {
    let it = app("Restart=on-failure");
    it.publish(&[(
        CONFIG,
        "[ -e /run/tried ] && exec sleep 600; touch /run/tried; exit 1",
    )]);
    it.switch();
    it.switch();
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_script_or_step_that_breaks_a_service_takes_the_release_back() {
    let it = app("");
    let step = "steps: {break: {run: 'touch /sick; systemctl restart app; sleep 0.2; rm /sick'}}";
    it.publish(&[(ROLE, &format!("{APP}\n{step}"))]);
    it.sh("fetch switch")
        .fails()
        .says("does not stay up")
        .says("switching back");
    it.sh("systemctl is-active app").ok();
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_dead_service_fails_every_poll_but_lets_other_changes_through() {
    let it = app("");
    it.sh("touch /sick; systemctl kill -s KILL app; sleep 0.3; fetch check")
        .fails()
        .says("killed by signal 9");
    for _ in 0..2 {
        it.sh("fetch switch").fails().says("does not stay up");
    }
    it.publish(&[("roles/web/root/etc/revoked", "yes")]);
    it.sh("fetch switch").fails().never_says("switching back");
    it.sh("test -e /etc/revoked; fetch status")
        .ok()
        .says("failed");
    it.sh("rm /sick; fetch switch; fetch status")
        .ok()
        .says("healthy");
}

#[test]
#[ignore = "needs root and the container's tree"]
fn sshd_comes_back_from_an_address_that_the_host_lacks() {
    let config = "roles/web/root/etc/ssh/sshd_config.d/site.conf";
    let it = Machine::new(&[
        (ROLE, "services: {sshd: {reload: [/etc/ssh/]}}"),
        (config, "MaxAuthTries 4"),
    ]);
    it.switch();
    it.publish(&[(config, "ListenAddress 192.0.2.99")]);
    it.sh("fetch switch").fails().says("switching back");
    it.sh("ssh-keyscan 127.0.0.1 | grep ssh-").ok();
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_bind_mount_sees_the_new_text_or_is_named() {
    let role = "dirs: {/srv/app: {source: app/, atomic: true}}";
    let it = Machine::new(&[(ROLE, role), ("roles/web/app/page", "one"), (CONFIG, "one")]);
    it.switch();
    let mounts = "/etc/app.conf:/mnt/conf /srv/app:/mnt/app";
    it.sh(&format!("mkdir /mnt/app; touch /mnt/conf; systemd-run -u box -p Type=exec -p 'BindReadOnlyPaths={mounts}' sleep 600")).ok();
    let inside = || it.ask("nsenter -m -t $(systemctl show -P MainPID box) cat /mnt/conf");
    it.publish(&[("roles/web/app/page", "two"), (CONFIG, "two")]);
    it.switch()
        .says("the old /srv/app is still mounted by sleep")
        .never_says("the old /etc/app.conf");
    assert_eq!(inside(), "two");
    it.sh("fetch rollback; fetch log")
        .ok()
        .says("still mounted");
    assert_eq!(inside(), "one");

    // Whoever could open the public file must not get the private text.
    it.publish(&[
        (ROLE, "files: {/etc/app.conf: {mode: 0600}}"),
        (CONFIG, "private"),
    ]);
    it.switch().says("the old /etc/app.conf is still mounted");
    assert_eq!(inside(), "one");
}

#[test]
#[ignore = "needs root and the container's tree"]
fn every_new_path_is_labelled_before_anything_uses_it() {
    let role = "files: {/etc/early/a: {content: a, early: true}, /etc/link: {link: one}}";
    let it = Machine::new(&[(ROLE, role), (CONFIG, "")]);
    it.fleet
        .site
        .script("roles/web/scripts/pre", "cp /run/labelled /run/at-pre");
    it.fleet
        .site
        .script("roles/web/scripts/post", "cp /run/labelled /run/at-post");
    it.publish(&[]);
    it.sh("printf '#!/bin/sh\\ncat >>/run/labelled' >/usr/sbin/restorecon; chmod +x /usr/sbin/restorecon").ok();
    it.sh("mkdir -p /fs/cgroup /fs/selinux; touch /fs/selinux/enforce")
        .ok();
    let switch = ": >/run/labelled; unshare -m sh -ec 'mount --rbind /sys/fs/cgroup /fs/cgroup; mount --rbind /fs /sys/fs; fetch switch'";
    it.sh(switch).ok();
    assert_eq!(it.ask("cat /run/at-pre"), "/etc/early\n/etc/early/a");
    assert_eq!(it.ask("tail -n 2 /run/at-post"), "/etc/app.conf\n/etc/link");
    it.publish(&[(ROLE, &role.replace("one", "two"))]);
    it.sh(switch).ok();
    assert_eq!(it.ask("cat /run/at-post"), "/etc/link");
}

#[test]
#[ignore = "needs root and the container's tree"]
fn scripts_their_helpers_and_upgrades_run_when_var_is_noexec() {
    let it = Machine::new(&[]);
    it.fleet
        .site
        .script("roles/web/scripts/post", "\"$IMPRINT_SCRIPTS/helper\"");
    it.fleet
        .site
        .script("roles/web/scripts/helper", "touch /run/helped");
    it.fleet.site.script(
        "bin/fetch",
        "touch /run/upgraded; exec /opt/built/fetch \"$@\"",
    );
    let settings = it.fleet.site.read("imprint.yml")
        + &format!(
            "fetchers: {{{}-linux: bin/fetch}}\n",
            std::env::consts::ARCH
        );
    it.publish(&[("imprint.yml", &settings)]);
    it.sh("mount --bind /var /var; mount -o remount,bind,noexec /var; fetch switch; rm /run/helped /run/upgraded").ok();
    it.sh("fetch status; test -e /run/upgraded").ok();
}
