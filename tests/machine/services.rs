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
    let it = Machine::new(&files);
    it.switch();
    assert_eq!(
        it.ask("curl -fsS localhost:8080; systemctl is-enabled nginx"),
        "the shopenabled"
    );
    assert_eq!(
        it.ask("journalctl -u nginx | grep -c Started"),
        "1",
        "it started on its stock configuration"
    );
    it.sh("test ! -e /usr/sbin/policy-rc.d").ok();
    assert_eq!(it.switch().output(), "generation 1 is up to date\n");

    let master = it.ask("cat /run/nginx.pid");
    it.publish(&[("common/init.yml", "parameters: {port: 8081}")]);
    it.switch().says("to reload").never_says("packages");
    assert_eq!(
        it.ask("curl -fsS localhost:8081; cat /run/nginx.pid"),
        format!("the shop{master}")
    );

    it.publish(&[("roles/web/root/etc/nginx/conf.d/new.conf", "nonsense;")]);
    it.sh("fetch switch")
        .fails()
        .says("unknown directive \"nonsense\" in /etc/nginx/conf.d/new.conf")
        .never_says("reload");
    assert_eq!(
        it.ask("ls -A /etc/nginx/conf.d; grep -c conf.d /proc/1/mounts || true"),
        "shop.conf\n0"
    );

    it.fleet
        .site
        .remove("roles/web/root/etc/nginx/conf.d/new.conf");
    it.publish(&[(VHOST, &vhost("return 500;"))]);
    it.sh("fetch switch")
        .fails()
        .says("the check web/http failed")
        .says("switching back");
    it.container.eventually("curl -fsS localhost:8081");

    it.publish(&[(VHOST, &good)]);
    it.sh("systemctl stop nginx; fetch switch; curl -fsS localhost:8081")
        .ok()
        .says("to start");

    it.publish(&[("hosts/web1.yml", "")]);
    it.switch();
    assert_eq!(
        it.ask("systemctl is-active nginx || systemctl is-enabled nginx || true"),
        "inactive\ndisabled"
    );
    it.sh(
        "test -s /var/log/shop/access.log; test -L /etc/nginx/sites-enabled/default; grep gzip /etc/nginx/nginx.conf",
    )
    .ok();

    assert_eq!(
        it.ask("rm -r /shared/mirror; fetch rollback >&2; curl -fsS localhost:8081"),
        "the shop"
    );
    it.sh("fetch rollback").ok().says("to reload");
    it.container.eventually("curl -fsS localhost:8080");
}

const UNIT: &str = "[Service]\nExecStartPre=/bin/test ! -e /broken\nExecStart=/bin/sleep {{ nap }}\n[Install]\nWantedBy=multi-user.target\n";
const NAPPER: &str = "services: {napper: {unit: napper.service.j2, restart: [/etc/napper]}}";

fn napper() -> Machine {
    let it = Machine::new(&[
        (ROLE, NAPPER),
        ("roles/web/napper.service.j2", UNIT),
        ("common/init.yml", "parameters: {nap: 1000}"),
    ]);
    it.switch();
    it
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_unit_is_a_regular_file_that_can_be_disabled_and_enabled_again() {
    let mut it = napper();
    it.sh("systemctl disable napper; systemctl reenable napper; systemctl disable napper")
        .ok();
    assert_eq!(
        it.ask("stat -c %F /etc/systemd/system/napper.service"),
        "regular file"
    );
    it.publish(&[("common/init.yml", "parameters: {nap: 2000}")]);
    it.switch().says("to enable").says("to restart");
    it.sh("pgrep -fx '/bin/sleep 2000'; fetch hold why").ok();
    it.container.reboot();
    it.sh("systemctl is-active napper; fetch switch")
        .ok()
        .says("held");

    it.publish(&[(ROLE, "")]);
    it.sh("fetch resume; fetch switch").ok();
    assert_eq!(
        it.ask("find /etc/systemd -name 'napper*'; pgrep -x sleep || systemctl show -P LoadState napper"),
        "not-found"
    );
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_restart_owed_by_a_failed_run_happens_on_the_next() {
    let it = napper();
    let pid = || it.ask("systemctl show -P MainPID napper");
    let before = pid();
    it.fleet.site.script(
        "roles/web/scripts/post",
        "[ -e /once ] || { touch /once; kill -9 $PPID; }",
    );
    it.publish(&[("roles/web/root/etc/napper", "1")]);
    assert_ne!(it.sh("fetch switch").code, Some(0));
    assert_eq!(pid(), before);
    it.switch().says("to restart");
    assert_ne!(pid(), before);

    it.publish(&[("roles/web/root/etc/napper", "2")]);
    it.sh("touch /broken; fetch switch").exits(3).says("napper");
    it.sh("rm /broken; fetch switch; systemctl is-active napper")
        .ok();
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_service_that_was_running_before_goes_back_to_how_it_was_found() {
    let role = "services: {ssh: {reload: [/etc/ssh/]}, cron: {state: stopped}}\n\
                files: {/etc/ssh/sshd_config.d/port.conf: {content: Port 2222, validate: sshd -t}}";
    let it = Machine::new(&[(ROLE, role)]);
    it.switch();
    it.container
        .eventually("ssh-keyscan -p 2222 127.0.0.1 | grep ssh- && ! systemctl is-active cron");
    it.sh("fetch rollback").ok();
    it.container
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
        let it = Machine::new(&[(ROLE, role), ("roles/web/old.sh", INIT_SCRIPT)]);
        it.sh(&format!(
            "{prepare}\n{switch}; {switch}; ls /etc/rc2.d/S*old /run/old"
        ))
        .ok();
        for files in [("roles/web/root/etc/old", ""), ("hosts/web1.yml", "")] {
            it.publish(&[files]);
            it.sh(switch).ok();
        }
        assert_eq!(
            it.ask(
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
    let it = Machine::new(&[(ROLE, &role)]);
    let look = "cat /proc/1/mounts /etc/debian_version; ls -A / /etc";
    let before = it.ask(look);
    it.sh("fetch switch").fails().says("validator");
    assert_eq!(it.ask(look), before);
    it.sh("touch /run/go; fetch switch").ok();
}
