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
        .says("changing packages: hello=2.10* acl-\n");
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
    machine.switch().never_says("changing packages");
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
