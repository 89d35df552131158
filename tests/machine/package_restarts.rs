//! Services follow the packages that they use.

use crate::tiny::{PackageHost, with_apt_and_dnf};

with_apt_and_dnf!(services_that_use_a_replaced_file_are_restarted_and_judged);

fn services_that_use_a_replaced_file_are_restarted_and_judged(host: &PackageHost) {
    host.sh(r#"for v in 1 2 3; do
            mkdir -p /tmp/lib-$v/usr/lib; cp /usr/lib/*/libz.so.1 /tmp/lib-$v/usr/lib/libtiny.so; echo $v >>/tmp/lib-$v/usr/lib/libtiny.so
            offer lib $v '' 'if [ "$1" = configure ] && [ -n "$2" ]; then deb-systemd-invoke restart shy.service || true; fi'

        done
        for name in linked watcher shy docker stranger bystander; do
            case $name in watcher | bystander) library= ;; *) library=/usr/lib/libtiny.so ;; esac
            printf '[Service]\nEnvironment=LD_PRELOAD=%s\nExecStart=/bin/sh -c "cp /opt/lib /run/%s; grep -qv 3 /opt/lib && exec sleep 600"\n' \
                "$library" $name >/etc/systemd/system/$name.service
        done"#)
        .ok();
    let role = |version: u32| {
        format!(
            "packages: [{{name: lib, version: '{version}'}}]
services: {{linked: {{}}, watcher: {{restart: [/opt/]}}, shy: {{restart_on_upgrade: false}}, docker: {{}}, bystander: {{restart: [/usr/share/]}}}}"
        )
    };
    let loaded = || {
        host.machine
            .ask("cd /run; cat linked watcher shy docker stranger | xargs")
    };
    host.switch_to(&role(1)).ok();
    host.sh("systemctl start stranger; until [ -s /run/stranger ]; do sleep 0.05; done; sleep 0.2")
        .ok();

    let left = "docker.service, shy.service, stranger.service";
    host.switch_to(&role(2))
        .ok()
        .says(left)
        .never_says("bystander");
    assert_eq!(loaded(), "2 2 1 1 1");
    host.sh("systemctl restart shy; fetch status")
        .ok()
        .says("docker.service stranger.service");

    host.switch_to(&role(3)).exits(1).says("does not stay up");
    host.expect("lib", "2");
    host.sh("systemctl is-active linked && systemctl is-active watcher")
        .ok();
    assert_eq!(loaded(), "2 2 2 1 1");
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_daemon_that_is_installed_again_runs_again() {
    let host = PackageHost::new("apt");
    host.sh("echo 'deb [trusted=yes] file:/srv/apt ./' >/etc/apt/sources.list.d/local.list")
        .ok();
    host.switch_to("packages: [nginx-light]").ok();
    host.sh("by_hand remove nginx nginx-common; ! systemctl is-active nginx; fetch switch; curl -fsS localhost")
        .ok();
}
