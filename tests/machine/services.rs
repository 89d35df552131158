use crate::{Machine, ROLE};

const NGINX: &str = r#"
packages: [nginx-light]
files:
  /etc/apt/sources.list.d/local.list: {content: "deb [trusted=yes] file:/srv/apt ./\n", early: true}
  /etc/nginx/sites-enabled/default: {absent: true}
  /etc/nginx/nginx.conf: {validate: nginx -t}
  /var/www/shop/index.html: {content: the shop}
dirs: {/var/log/shop: {owner: www-data}}
services: {nginx: {reload: [/etc/nginx/]}}
checks: {http: {run: "curl -fsS localhost:${port}", retries: 2}}
"#;
const NGINX_CONF: &str =
    "user www-data; pid /run/nginx.pid; events {} http { include /etc/nginx/conf.d/*; }";
const VHOST: &str = "roles/web/root/etc/nginx/conf.d/shop.conf.j2";

fn vhost(body: &str) -> String {
    format!("server {{ listen {{{{ port }}}}; access_log /var/log/shop/access.log; {body} }}")
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_web_server_from_installation_to_removal_and_back() {
    let good = vhost("root /var/www/shop;");
    let files = [
        (ROLE, NGINX),
        ("roles/web/root/etc/nginx/nginx.conf", NGINX_CONF),
        (VHOST, &good),
        ("common/init.yml", "parameters: {port: 8080}"),
    ];
    let machine = Machine::new(&files);
    machine.switch();
    assert_eq!(
        machine.ask("curl -fsS localhost:8080; systemctl is-enabled nginx"),
        "the shopenabled"
    );
    assert_eq!(
        machine.ask("journalctl -u nginx | grep -c Started"),
        "1",
        "it started on its stock configuration"
    );
    machine.sh("test ! -e /usr/sbin/policy-rc.d").ok();
    assert_eq!(machine.switch().output(), "generation 1 is up to date\n");

    let master = machine.ask("cat /run/nginx.pid");
    machine.publish(&[("common/init.yml", "parameters: {port: 8081}")]);
    machine.switch().says("to reload").never_says("packages");
    assert_eq!(
        machine.ask("curl -fsS localhost:8081; cat /run/nginx.pid"),
        format!("the shop{master}")
    );

    machine.publish(&[("roles/web/root/etc/nginx/conf.d/new.conf", "nonsense;")]);
    machine
        .sh("fetch switch")
        .fails()
        .says("unknown directive \"nonsense\" in /etc/nginx/conf.d/new.conf")
        .never_says("reload");
    assert_eq!(
        machine.ask("ls -A /etc/nginx/conf.d; grep -c conf.d /proc/1/mounts || true"),
        "shop.conf\n0"
    );

    machine
        .fleet
        .site
        .remove("roles/web/root/etc/nginx/conf.d/new.conf");
    machine.publish(&[(VHOST, &vhost("return 500;"))]);
    machine
        .sh("fetch switch")
        .fails()
        .says("the check web/http failed")
        .says("switching back");
    machine.container.eventually("curl -fsS localhost:8081");

    machine.publish(&[(VHOST, &good)]);
    machine
        .sh("systemctl stop nginx; fetch switch; curl -fsS localhost:8081")
        .ok()
        .says("to start");

    machine.publish(&[("hosts/web1.yml", "")]);
    machine.switch();
    assert_eq!(
        machine.ask("systemctl is-active nginx || systemctl is-enabled nginx || true"),
        "inactive\ndisabled"
    );
    machine.sh(
        "test -s /var/log/shop/access.log; test -L /etc/nginx/sites-enabled/default; grep gzip /etc/nginx/nginx.conf",
    )
    .ok();

    assert_eq!(
        machine.ask("rm -r /shared/mirror; fetch rollback >&2; curl -fsS localhost:8081"),
        "the shop"
    );
    machine.sh("fetch rollback").ok().says("to reload");
    machine.container.eventually("curl -fsS localhost:8080");
}

const UNIT: &str = "[Service]\nExecStartPre=/bin/test ! -e /broken\nExecStart=/bin/sleep {{ nap }}\n[Install]\nWantedBy=multi-user.target\n";
const SLEEPER: &str = "services: {sleeper: {unit: sleeper.service.j2, restart: [/etc/sleeper]}}";

fn machine_with_sleeper() -> Machine {
    let machine = Machine::new(&[
        (ROLE, SLEEPER),
        ("roles/web/sleeper.service.j2", UNIT),
        ("common/init.yml", "parameters: {nap: 1000}"),
    ]);
    machine.switch();
    machine
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_unit_is_a_regular_file_that_can_be_disabled_and_enabled_again() {
    let mut machine = machine_with_sleeper();
    machine
        .sh("systemctl disable sleeper; systemctl reenable sleeper; systemctl disable sleeper")
        .ok();
    assert_eq!(
        machine.ask("stat -c %F /etc/systemd/system/sleeper.service"),
        "regular file"
    );
    machine.publish(&[("common/init.yml", "parameters: {nap: 2000}")]);
    machine.switch().says("to enable").says("to restart");
    machine
        .sh("pgrep -fx '/bin/sleep 2000'; fetch hold why")
        .ok();
    machine.container.reboot();
    machine
        .sh("systemctl is-active sleeper; fetch switch")
        .ok()
        .says("held");

    machine.publish(&[(ROLE, "")]);
    machine.sh("fetch resume; fetch switch").ok();
    assert_eq!(
        machine.ask("find /etc/systemd -name 'sleeper*'; pgrep -x sleep || systemctl show -P LoadState sleeper"),
        "not-found"
    );
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_restart_owed_by_a_failed_run_happens_on_the_next() {
    let machine = machine_with_sleeper();
    let pid = || machine.ask("systemctl show -P MainPID sleeper");
    let before = pid();
    machine.fleet.site.script(
        "roles/web/scripts/post",
        "[ -e /once ] || { touch /once; kill -9 $PPID; }",
    );
    machine.publish(&[("roles/web/root/etc/sleeper", "1")]);
    assert_ne!(machine.sh("fetch switch").code, Some(0));
    assert_eq!(pid(), before);
    machine.switch().says("to restart");
    assert_ne!(pid(), before);

    machine.publish(&[("roles/web/root/etc/sleeper", "2")]);
    machine
        .sh("touch /broken; fetch switch")
        .exits(3)
        .says("sleeper");
    machine
        .sh("rm /broken; fetch switch; systemctl is-active sleeper")
        .ok();
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_service_that_was_running_before_goes_back_to_how_it_was_found() {
    let role = "services: {ssh: {reload: [/etc/ssh/]}, cron: {state: stopped}}\n\
                files: {/etc/ssh/sshd_config.d/port.conf: {content: Port 2222, validate: sshd -t}}";
    let machine = Machine::new(&[(ROLE, role)]);
    machine.switch();
    machine
        .container
        .eventually("ssh-keyscan -p 2222 127.0.0.1 | grep ssh- && ! systemctl is-active cron");
    machine.sh("fetch rollback").ok();
    machine.container
        .eventually("ssh-keyscan 127.0.0.1 | grep ssh- && systemctl is-active cron && systemctl is-enabled cron");
}

const INIT_SCRIPT: &str = "#!/bin/sh
### BEGIN INIT INFO
# Provides: old
# Default-Start: 2 3 4 5
# Default-Stop: 0 1 6
### END INIT INFO
[ $1 = status ] || echo $1 >>/told
case $1 in
start | restart) touch /run/old ;;
stop) rm -f /run/old ;;
status) [ -e /run/old ] || exit 3 ;;
*) exit 2 ;;
esac
";

#[test]
#[ignore = "needs root and the container's tree"]
fn an_init_script_works_under_systemd_and_without_it() {
    let without = "unshare -m sh -ec 'mount -t tmpfs tmpfs /run/systemd; fetch switch'";
    for (prepare, switch, told) in [
        ("", "fetch switch", "start stop start stop"),
        ("rm /sbin/init", without, "start reload restart stop"),
    ] {
        let role = "services: {old: {init: old.sh, reload: [/etc/old]}}";
        let machine = Machine::new(&[(ROLE, role), ("roles/web/old.sh", INIT_SCRIPT)]);
        machine
            .sh(&format!(
                "{prepare}\n{switch}; {switch}; ls /etc/rc2.d/S*old /run/old"
            ))
            .ok();
        for files in [("roles/web/root/etc/old", ""), ("hosts/web1.yml", "")] {
            machine.publish(&[files]);
            machine.sh(switch).ok();
        }
        assert_eq!(
            machine.ask(
                "find /etc/init.d /etc/rc?.d /run/old -name '*old' 2>/dev/null || echo $(cat /told)"
            ),
            told
        );
    }
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_validator_sees_new_changed_and_removed_paths_together_and_leaves_no_trace() {
    let judge = "test \"$(cat /top/new/a /etc/debian_version /etc/linked {})\" = abbc && test ! -e /etc/issue && ! ls -A /etc | grep imprint-";
    let role = format!(
        "files:\n  /top/new/a: {{content: a}}\n  /etc/debian_version: {{content: b}}\n  /etc/linked: {{link: debian_version}}\n  \
         /etc/issue: {{absent: true}}\n  /etc/default/c: {{content: c, validate: '{judge} && test -e /run/go'}}"
    );
    let machine = Machine::new(&[(ROLE, &role)]);
    let look = "cat /proc/1/mounts /etc/debian_version; ls -A / /etc";
    let before = machine.ask(look);
    machine.sh("fetch switch").fails().says("validator");
    assert_eq!(machine.ask(look), before);
    machine.sh("touch /run/go; fetch switch").ok();
}
