//! Daemons that a switch touches though the site does not declare them.

use crate::{Machine, ROLE};

const SSH: &str = "roles/web/root/etc/ssh/sshd_config.d/site.conf";
const CONFIG: &str = "roles/web/root/etc/app.conf";
const DAEMON: &str = "[Service]\nExecStart=/bin/sh /etc/app.conf\n";

fn unit(name: &str) -> String {
    format!("roles/web/root/etc/systemd/system/{name}.service")
}

#[test]
#[ignore = "needs root and the container's tree"]
fn one_that_a_script_or_step_kills_comes_back_with_the_old_release() {
    let it = Machine::new(&[(SSH, "MaxAuthTries 4")]);
    it.fleet
        .site
        .script("roles/web/scripts/post", "systemctl reload ssh");
    it.publish(&[]);
    it.switch();
    let goes_back = || {
        it.sh("fetch switch")
            .fails()
            .says("ssh does not stay up")
            .says("switching back")
            .never_says("failed too");
        it.sh("ssh-keyscan 127.0.0.1 | grep ssh-").ok();
    };
    it.publish(&[(SSH, "ListenAddress 192.0.2.99")]);
    goes_back();

    it.fleet.site.remove("roles/web/scripts/post");
    it.publish(&[(ROLE, "steps: {ssh: {run: systemctl restart ssh || true}}")]);
    goes_back();

    // Where there is no going back, the host is failed until the daemon runs or someone gives it up.
    it.publish(&[(
        ROLE,
        "steps: {ssh: {run: systemctl reload ssh, irreversible: true}}",
    )]);
    for command in ["fetch switch", "fetch switch", "fetch check"] {
        it.sh(command).fails().says("ssh does not stay up");
    }
    it.sh("systemctl reset-failed ssh; fetch switch; fetch status")
        .ok()
        .says("healthy");
}

#[test]
#[ignore = "needs root and the container's tree"]
fn the_parts_of_a_unit_have_to_stay_up_but_not_what_was_sick_or_is_stopped() {
    let role = "services: {db: {restart: [/etc/app.conf]}}\n";
    let whole = "[Unit]\nWants=part.service sick.service\n[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/bin/true";
    let failing = "[Service]\nExecStart=/bin/false";
    let it = Machine::new(&[
        (&unit("db"), whole),
        (
            &unit("part"),
            &format!("[Unit]\nPartOf=db.service\n{DAEMON}"),
        ),
        (&unit("sick"), failing),
        (&unit("new"), failing),
        (
            &unit("rude"),
            DAEMON
                .replace(
                    "/etc/app.conf",
                    "-c 'trap \"exit 143\" TERM; sleep 600 & wait'",
                )
                .as_str(),
        ),
        (CONFIG, "exec sleep 600"),
    ]);
    it.sh("fetch switch; systemctl start rude sick; sleep 0.3")
        .ok();
    it.publish(&[(
        ROLE,
        &format!("{role}steps: {{retire: {{run: systemctl stop rude}}}}"),
    )]);
    it.sh("fetch switch; systemctl is-failed rude").ok();

    it.publish(&[(ROLE, role), (CONFIG, "sleep 0.5; exit 1")]);
    it.sh("fetch switch")
        .fails()
        .says("part does not stay up")
        .says("switching back");
    it.sh("systemctl is-active part").ok();

    let starting = format!("{role}steps: {{start: {{run: systemctl start new}}}}");
    it.publish(&[(ROLE, &starting), (CONFIG, "exec sleep 600")]);
    for _ in 0..2 {
        it.sh("fetch switch")
            .fails()
            .says("new does not stay up")
            .says("switching back");
    }
}
