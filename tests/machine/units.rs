//! systemd's own model: aliases, templates, drop-ins, triggers and boot links.

use crate::{Machine, ROLE};

const UNITS: &str = "roles/web/root/etc/systemd/system";
const SLEEPER: &str =
    "[Service]\nType=exec\nExecStart=/bin/sleep 600\n[Install]\nWantedBy=multi-user.target\n";

fn with_units(role: &str, units: &[(&str, &str)]) -> Machine {
    let it = Machine::new(&[(ROLE, role)]);
    publish_units(&it, units);
    it.switch();
    it
}

fn publish_units(it: &Machine, units: &[(&str, &str)]) {
    for (name, text) in units {
        it.fleet.site.write(&format!("{UNITS}/{name}"), text);
    }
    it.publish(&[]);
}

fn pid(it: &Machine, unit: &str) -> String {
    it.ask(&format!("systemctl show -P MainPID {unit}"))
}

#[test]
#[ignore = "needs root and the container's tree"]
fn an_alias_is_the_same_service() {
    let it = Machine::new(&[(ROLE, "services: {sshd: {state: stopped}}")]);
    let state = || it.ask("systemctl is-active ssh || true; systemctl is-enabled ssh || true");
    it.sh("fetch switch; fetch switch").ok();
    assert_eq!(state(), "inactive\ndisabled");
    it.publish(&[(ROLE, "services: {sshd: {}}")]);
    it.switch();
    assert_eq!(state(), "active\nenabled");

    let before = pid(&it, "ssh");
    it.publish(&[(ROLE, "services: {ssh.service: {}}")]);
    it.switch().never_says("telling");
    publish_units(&it, &[("sshd.service.d/a.conf", "[Service]\nNice=1")]);
    it.switch().says("ssh to restart");
    assert_ne!(pid(&it, "ssh"), before);
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_template_or_drop_in_restarts_just_the_units_that_it_defines() {
    let role = "services: {'work@': {}, 'work@one': {}, other: {}}";
    let it = with_units(
        role,
        &[("work@.service", SLEEPER), ("other.service", SLEEPER)],
    );
    let other = pid(&it, "other");
    for file in [
        "work@.service",
        "work@.service.d/a.conf",
        "work@one.service.d/a.conf",
    ] {
        let before = pid(&it, "work@one");
        let text = if file.ends_with(".conf") {
            "[Service]\nNice=1".to_owned()
        } else {
            format!("{SLEEPER}# new")
        };
        publish_units(&it, &[(file, &text)]);
        it.sh("fetch switch --dry-run")
            .ok()
            .says("would restart the service work@one")
            .never_says("other");
        it.switch();
        assert_ne!(pid(&it, "work@one"), before, "{file}");
    }
    assert_eq!(pid(&it, "other"), other);
    it.switch().never_says("telling");
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_unit_that_is_unsafe_to_restart_is_only_reported_unless_the_site_asks() {
    let it = Machine::new(&[
        (ROLE, "services: {docker: {unit: docker.service}}"),
        ("roles/web/docker.service", SLEEPER),
    ]);
    it.switch().never_says("not restarted");
    let before = pid(&it, "docker");
    it.publish(&[("roles/web/docker.service", &SLEEPER.replace("600", "700"))]);
    it.switch().says("not restarted");
    it.sh("fetch log").ok().says("not restarted");
    assert_eq!(pid(&it, "docker"), before);

    let asking =
        "services: {docker: {unit: docker.service, restart: [/etc/systemd/system/docker.service]}}";
    it.publish(&[(ROLE, asking), ("roles/web/docker.service", SLEEPER)]);
    it.switch().never_says("not restarted");
    assert_ne!(pid(&it, "docker"), before);
}

#[test]
#[ignore = "needs root and the container's tree"]
fn boot_links_follow_the_install_section() {
    let it = with_units("services: {app: {}}", &[("app.service", SLEEPER)]);
    let links = || it.ask("cd /etc/systemd/system; echo */app.service");
    publish_units(
        &it,
        &[(
            "app.service",
            &SLEEPER.replace("WantedBy=multi-user", "RequiredBy=rescue"),
        )],
    );
    it.switch();
    assert_eq!(links(), "rescue.target.requires/app.service");
    it.sh("fetch rollback").ok();
    assert_eq!(links(), "multi-user.target.wants/app.service");
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_job_is_left_to_its_trigger() {
    let job = |kind: &str| {
        format!("[Service]\nType={kind}\nExecStart=/bin/sh -c 'echo %N >>/run/ran; sleep 600'\n")
    };
    let timer = |unit: &str| {
        format!("[Timer]\nOnActiveSec=1d\nUnit={unit}.service\n[Install]\nWantedBy=timers.target")
    };
    let socket = "[Socket]\nListenStream=/run/served.sock\n[Install]\nWantedBy=sockets.target";
    let role = |state: &str| {
        let jobs = ["alone", "timed", "simple", "served"]
            .map(|name| format!("{name}: {{state: {state}}}"));
        format!(
            "services: {{{}, a.timer: {{}}, z.timer: {{}}, served.socket: {{}}}}",
            jobs.join(", ")
        )
    };
    let units = [
        ("alone.service", &*job("oneshot")),
        ("timed.service", &job("oneshot")),
        ("simple.service", &job("simple")),
        ("served.service", &job("simple")),
        ("a.timer", &timer("timed")),
        ("z.timer", &timer("simple")),
        ("served.socket", socket),
    ];
    let it = with_units(&role("running"), &units);
    it.sh("fetch switch; fetch check; systemctl is-active a.timer; test ! -e /run/ran")
        .ok();

    it.publish(&[(ROLE, &role("stopped"))]);
    it.switch();
    it.sh("systemctl start --no-block alone timed simple served")
        .ok();
    it.container.eventually("test $(pgrep -cx sleep) = 4");
    publish_units(
        &it,
        &[
            ("timed.service", &(job("oneshot") + "Nice=1")),
            ("simple.service", &(job("simple") + "Nice=1")),
        ],
    );
    it.sh("fetch switch; fetch switch").ok();
    assert_eq!(it.ask("pgrep -cx sleep; wc -l </run/ran"), "4\n4");

    publish_units(
        &it,
        &[(
            "served.socket",
            &socket.replace("served.sock", "moved.sock"),
        )],
    );
    it.sh("fetch switch; test -S /run/moved.sock").ok();
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_oneshot_that_remains_active_is_kept_like_a_daemon() {
    let unit =
        "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/bin/cp /etc/rules /run/rules";
    let it = Machine::new(&[
        (ROLE, "services: {wall: {reload: [/etc/rules]}}"),
        ("roles/web/root/etc/rules", "one"),
    ]);
    publish_units(&it, &[("wall.service", unit)]);
    assert_eq!(it.ask("fetch switch >&2; cat /run/rules"), "one");
    it.publish(&[("roles/web/root/etc/rules", "two")]);
    assert_eq!(it.ask("fetch switch >&2; cat /run/rules"), "two");
}

#[test]
#[ignore = "needs root and the container's tree"]
fn post_sees_new_units_and_mounts() {
    let it = with_units("", &[("app.service", SLEEPER)]);
    it.sh("systemctl start app").ok();
    it.fleet
        .site
        .script("roles/web/scripts/post", "systemctl restart app mnt.mount");
    it.fleet.site.write(
        "roles/web/root/etc/fstab.part",
        "tmpfs /mnt tmpfs defaults 0 0\n",
    );
    publish_units(&it, &[("app.service", &SLEEPER.replace("600", "700"))]);
    it.sh("fetch switch; pgrep -fx '/bin/sleep 700'; mountpoint /mnt")
        .ok();
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_unit_may_be_a_link_and_the_links_that_the_site_ships_stay() {
    let role = |state: &str| {
        format!(
            "services: {{linked: {{state: {state}}}, plain: {{}}}}
files:
  /etc/systemd/system/linked.service: {{link: /opt/linked.service}}
  /etc/systemd/system/plain.service.d/a.conf: {{link: /opt/a.conf}}
  /etc/systemd/system/nick.service: {{link: plain.service}}
  /etc/systemd/system/multi-user.target.wants/plain.service: {{link: ../plain.service}}"
        )
    };
    let linked = "roles/web/root/opt/linked.service";
    let drop_in = "roles/web/root/opt/a.conf";
    let it = Machine::new(&[(ROLE, &role("running")), (linked, SLEEPER), (drop_in, "")]);
    publish_units(&it, &[("plain.service", SLEEPER)]);
    it.switch();
    it.switch().never_says("telling").never_says("drift");

    let moved = SLEEPER
        .replace("600", "700")
        .replace("multi-user", "rescue");
    it.publish(&[(linked, &moved), (drop_in, "[Service]\nNice=1")]);
    it.switch().says("plain to restart");
    it.sh("fetch verify; pgrep -fx '/bin/sleep 700'").ok();
    assert_eq!(
        it.ask("cd /etc/systemd/system; echo */linked.service"),
        "rescue.target.wants/linked.service"
    );

    it.publish(&[(ROLE, &role("stopped"))]);
    it.switch();
    it.sh("fetch verify").ok();
    it.switch().never_says("telling");
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_job_whose_unit_cannot_be_loaded_takes_the_release_back() {
    let job = "[Service]\nType=oneshot\nExecStart=/bin/true\n";
    let timer = "[Timer]\nOnActiveSec=1d\n[Install]\nWantedBy=timers.target";
    let units = [
        ("alone.service", job),
        ("timed.service", job),
        ("timed.timer", timer),
    ];
    let it = with_units("services: {alone: {}, timed.timer: {}}", &units);
    for unit in ["alone.service", "timed.service"] {
        publish_units(&it, &[(unit, &job.replace("ExecStart", "ExecStrat"))]);
        it.sh("fetch switch")
            .fails()
            .says(&format!("cannot load the unit {unit}; switching back"))
            .never_says("failed too");
        publish_units(&it, &[(unit, job)]);
    }
    it.switch();
}

#[test]
#[ignore = "needs root and the container's tree"]
fn an_init_script_is_asked_whether_its_daemon_runs() {
    let script = |name: &str, cases: &str| {
        format!(
            "### BEGIN INIT INFO
# Provides: {name}
# Default-Start: 2 3 4 5
### END INIT INFO
. /lib/lsb/init-functions
case $1 in
{cases}
*) echo 'Usage: (start|stop)'; exit 3 ;;
esac"
        )
    };
    let daemon = "start) sh /etc/old.conf & ;;\nstop) pkill -x sleep || true ;;\n'status') pgrep -x sleep || exit 3 ;;";
    let config = "roles/web/root/etc/old.conf";
    let it = Machine::new(&[
        (
            ROLE,
            "services: {old: {restart: [/etc/old.conf]}, mute: {}}",
        ),
        (config, "exec sleep 600"),
    ]);
    for (name, cases) in [("old", daemon), ("mute", "start|stop) ;;")] {
        it.fleet.site.script(
            &format!("roles/web/root/etc/init.d/{name}"),
            &script(name, cases),
        );
    }
    it.publish(&[]);
    it.switch();
    it.sh("pkill -x sleep; fetch check")
        .fails()
        .says("old does not stay up");
    it.sh("fetch switch; pgrep -x sleep")
        .ok()
        .never_says("mute");
    it.publish(&[(config, "exit 1")]);
    it.sh("fetch switch").fails().says("switching back");
    it.sh("pgrep -x sleep").ok();
}
