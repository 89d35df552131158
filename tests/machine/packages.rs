use crate::{Machine, ROLE};

const APT: &str = "files: {/etc/apt/sources.list.d/local.list: {content: \"deb [trusted=yes] file:/srv/apt ./\\n\", early: true}}\n";

#[test]
#[ignore = "needs root and the container's tree"]
fn apt_installs_and_removes_only_what_differs() {
    let machine = Machine::new(&[(
        ROLE,
        &format!(
            "{APT}packages: [{{name: hello, version: '2.10'}}, awk, curl, {{name: acl, absent: true}}]"
        ),
    )]);
    machine
        .switch()
        .says("install the package hello 2.10-")
        .says("remove the package acl ")
        .never_says("curl");
    machine.sh("hello; ! command -v setfacl").ok();
    machine.sh("dpkg -r hello; fetch switch; hello").ok();

    machine.publish(&[
        (ROLE, &format!("{APT}packages: [no-such-package]")),
        ("roles/web/root/etc/app", ""),
    ]);
    for _ in 0..3 {
        machine
            .sh("fetch switch")
            .fails()
            .says("Unable to locate package no-such-package");
    }
    machine.sh("test ! -e /etc/app; hello").ok();
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_daemon_that_nobody_declares_starts_once_its_files_are_in_place() {
    let site = "server { listen 81; return 200 ours; }";
    let machine = Machine::new(&[
        (ROLE, &format!("{APT}packages: [nginx-light]")),
        ("roles/web/root/etc/nginx/conf.d/a.conf", site),
    ]);
    assert_eq!(
        machine.ask("fetch switch >&2; curl -fsS localhost:81"),
        "ours"
    );
}

#[test]
#[ignore = "needs root and the container's tree"]
fn dnf_installs_upgrades_downgrades_and_removes() {
    let repository = "files: {/etc/yum.repos.d/local.repo: {content: \"[local]\\nname=local\\nbaseurl=file:///srv/dnf\\ngpgcheck=0\\n\", early: true}}";
    let role = |packages: &str| format!("{repository}\npackages: [{packages}]");
    let machine = Machine::new(&[(ROLE, &role("{name: greeter, version: '1.0'}, relic"))]);
    machine.sh(
        "rm /etc/os-release; printf 'ID=rocky\\nID_LIKE=rhel\\nVERSION_ID=9.3\\n' >/etc/os-release",
    )
    .ok();
    assert_eq!(
        machine.ask("fetch switch >&2; cat /opt/greeter /opt/relic"),
        "1.0\n1.0"
    );
    machine.switch().never_says("the package");
    machine.publish(&[(
        ROLE,
        &role("{name: greeter, version: 2.0-1}, {name: relic, absent: true}"),
    )]);
    assert_eq!(
        machine.ask("fetch switch >&2; cat /opt/greeter; test ! -e /opt/relic"),
        "2.0"
    );
    assert_eq!(
        machine.ask("fetch rollback >&2; cat /opt/greeter /opt/relic"),
        "1.0\n1.0"
    );
}

/// Shell text that builds the package `tiny`, whose files hold its version, into a repository.
fn build_tiny(version: &str) -> String {
    format!(
        r#"mkdir -p /srv/tiny /tmp/tiny/DEBIAN /tmp/tiny/etc /tmp/tiny/usr/share; cd /tmp/tiny
        echo {version} | tee etc/tiny.conf >usr/share/tiny; echo /etc/tiny.conf >DEBIAN/conffiles
        printf 'Package: tiny\nVersion: {version}\nArchitecture: all\nMaintainer: tests\nDescription: tiny\n' >DEBIAN/control
        printf '#!/bin/sh\nadduser --system --group --quiet --home /var/lib/tiny tiny\n' >DEBIAN/postinst; chmod 755 DEBIAN/postinst
        dpkg-deb -b . /srv/tiny/tiny.deb; cd /srv/tiny; apt-ftparchive packages . >Packages
        echo 'deb [trusted=yes] file:/srv/tiny ./' >/etc/apt/sources.list.d/tiny.list"#
    )
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_package_makes_its_own_user_unless_the_site_states_the_uid() {
    for (fields, expected) in [
        ("shell: /bin/sh", "/var/lib/tiny:/bin/sh"),
        (
            "system: true, uid: 900, home: /srv/t, shell: /bin/sh",
            "/srv/t:/bin/sh",
        ),
    ] {
        let machine = Machine::new(&[(
            ROLE,
            &format!("packages: [tiny]\nusers: {{tiny: {{groups: [adm], {fields}}}}}"),
        )]);
        machine.sh(&build_tiny("1.0")).ok();
        machine.switch();
        assert_eq!(
            machine.ask("getent passwd tiny | cut -d: -f6,7; id -Gn tiny"),
            format!("{expected}\ntiny adm")
        );
    }
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_path_that_is_let_go_gets_the_newer_file_of_its_package() {
    let machine = Machine::new(&[(
        ROLE,
        "packages: [tiny]\nfiles: {/etc/tiny.conf: {content: ours}, /usr/share/tiny: {content: ours}}",
    )]);
    machine.sh(&build_tiny("1.0")).ok();
    machine.switch();
    machine
        .sh(&(build_tiny("2.0") + "; dpkg --force-confold -i tiny.deb"))
        .ok();
    machine.switch();
    let files = "cat /etc/tiny.conf /usr/share/tiny";
    assert_eq!(machine.ask(files), "oursours");
    machine.publish(&[(ROLE, "packages: [tiny]")]);
    machine.switch();
    assert_eq!(
        machine.ask(&format!("{files}; dpkg --verify tiny")),
        "2.0\n2.0"
    );
}
