//! What the example site says of sshd, on hosts where sshd is not running.

use crate::{Machine, ROLE};
use imprint_tests::{Tree, repository};

const SETTINGS: &str = "root/etc/ssh/sshd_config.d/10-imprint.conf";

/// The tree has no archive of it, so one is made from what is installed.
const UNINSTALL_SSHD: &str = r#"
mkdir -p /tmp/sshd/DEBIAN && cd /tmp/sshd
dpkg -L openssh-server | grep ^/ | while read -r path; do
    if [ -d "$path" ]; then mkdir -p ".$path"; else cp -a "$path" ".$path"; fi
done
for file in /var/lib/dpkg/info/openssh-server.*; do cp "$file" "DEBIAN/${file##*.}"; done
rm DEBIAN/list
dpkg -s openssh-server | grep -E '^(Package|Version|Architecture|Maintainer|Description):' >DEBIAN/control
mkdir /srv/sshd && dpkg-deb -Znone --build . /srv/sshd && cd /srv/sshd && apt-ftparchive packages . >Packages
echo 'deb [trusted=yes] file:/srv/sshd ./' >/etc/apt/sources.list
dpkg --purge openssh-server
"#;

/// The rest of the role needs packages that the container cannot get.
fn machine_with_the_examples_sshd() -> Machine {
    let example = Tree::new(repository().join("site/roles/server"));
    let declarations = example.read("init.yml");
    let line_with = |text: &str| {
        declarations
            .lines()
            .find(|line| line.contains(text))
            .unwrap()
    };
    let role = format!(
        "parameters: {{sshd: {{service: ssh}}}}\npackages: [openssh-server]\nfiles:\n{}\nservices:\n{}\n",
        line_with("sshd_config"),
        line_with("sshd:service"),
    );
    Machine::new(&[
        (ROLE, &role),
        (&format!("roles/web/{SETTINGS}"), &example.read(SETTINGS)),
        (
            "roles/web/scripts/validate-sshd",
            &example.read("scripts/validate-sshd"),
        ),
    ])
}

fn converges_after(preparation: &str) -> Machine {
    let machine = machine_with_the_examples_sshd();
    machine.ask(preparation);
    machine.ask("test ! -e /run/sshd");
    machine.switch();
    machine.ask("systemctl is-active ssh; sshd -T | grep -qx 'x11forwarding no'");
    machine
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_host_without_sshd_gets_one() {
    converges_after(UNINSTALL_SSHD);
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_stopped_sshd_is_started_and_bad_settings_are_still_refused() {
    let machine = converges_after("systemctl stop ssh");
    machine.ask("systemctl stop ssh");
    machine.publish(&[(&format!("roles/web/{SETTINGS}"), "NoSuchSetting yes\n")]);
    machine
        .sh("fetch switch")
        .fails()
        .says("validator")
        .says("NoSuchSetting");
}

#[test]
#[ignore = "needs root and the container's tree"]
fn host_keys_may_be_made_at_the_first_start_as_on_rhel() {
    converges_after(
        "systemctl stop ssh
         rm /etc/ssh/ssh_host_*
         mkdir /etc/systemd/system/ssh.service.d
         printf '[Service]\\nExecStartPre=\\nExecStartPre=ssh-keygen -A\\n' \
             >/etc/systemd/system/ssh.service.d/keys.conf
         systemctl daemon-reload",
    );
}
