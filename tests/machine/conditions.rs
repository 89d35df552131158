//! Disks and mounts as real machines have them.

use crate::{Machine, ROLE};

const CONFIG: &str = "roles/web/root/srv/conf/app";
const OTHER: &str = "roles/web/root/etc/other";

fn fill(folder: &str) -> String {
    format!("cat /dev/zero >>{folder}/filler 2>/dev/null || true")
}

#[test]
#[ignore = "needs root and the container's tree"]
fn with_the_disk_full_nothing_is_truncated_and_rollback_still_works() {
    for full in [
        &["/srv/conf"][..],
        &["/var/lib/imprint"],
        &["/srv/conf", "/var/lib/imprint"],
    ] {
        let machine = Machine::blank(&[(CONFIG, "one"), (OTHER, "one")]);
        machine
            .fleet
            .site
            .script("roles/web/scripts/post", "cat /srv/conf/app >/posted");
        machine.sh("for folder in /srv/conf /var/lib/imprint; do mkdir $folder; mount -t tmpfs -o size=4m,mode=700 tmpfs $folder; done").ok();
        machine.enroll("");
        for text in ["one", "two"] {
            machine.publish(&[(CONFIG, text), (OTHER, text)]);
            machine.switch();
        }
        machine.publish(&[(CONFIG, "three"), (OTHER, "three")]);
        full.iter()
            .for_each(|folder| drop(machine.sh(&fill(folder))));
        let look = "cat /srv/conf/app /etc/other /posted; find /etc /srv /var/lib/imprint -name '.imprint-*'";
        machine.sh("fetch switch").fails().says("No space left");
        assert_eq!(machine.ask(look), "twotwotwo");
        full.iter()
            .for_each(|folder| drop(machine.sh(&fill(folder))));
        machine.sh("fetch rollback").ok();
        assert_eq!(machine.ask(look), "oneoneone");
        machine
            .sh("rm -f /srv/conf/filler /var/lib/imprint/filler; fetch switch")
            .ok();
        assert_eq!(machine.ask(look), "threethreethree");
    }
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_bind_mounted_file_is_rewritten_in_place_even_through_a_kill() {
    let machine = Machine::new(&[
        ("roles/web/root/etc/hosts.part", "192.0.2.1 db\n"),
        (OTHER, "new"),
    ]);
    machine.sh("echo own >/run/hosts; echo old >/etc/other; touch /etc/hosts; mount --bind /run/hosts /etc/hosts").ok();
    let look = "echo $(cat /run/hosts /etc/other)";
    let each_kill = format!(
        "for n in $(seq 10 90); do IMPRINT_FAULT=kill:$n fetch switch --force >/dev/null 2>&1 || true
         fetch recover >/dev/null; {look}; fetch rollback 0 >/dev/null; done | sort -u"
    );
    assert_eq!(machine.ask(&each_kill), "own 192.0.2.1 db new\nown old");
    assert_eq!(machine.ask(look), "own old");
    machine.publish(&[(ROLE, "files: {/etc/hosts: {absent: true}}")]);
    machine
        .sh("fetch switch")
        .fails()
        .says("/etc/hosts is a mount point");
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_replaced_file_keeps_its_acl_label_and_other_attributes() {
    let machine = Machine::new(&[(OTHER, "new")]);
    let label = "setfattr -n security.selinux -v system_u:object_r:etc_t:s0 /etc/other";
    machine.sh(&format!("echo old >/etc/other; chmod 600 /etc/other; setfacl -m u:bin:r /etc/other; setfattr -n trusted.note -v kept /etc/other; {label}")).ok();
    let look = "getfacl -p /etc/other; getfattr --absolute-names -dm- /etc/other";
    let before = machine.ask(look);
    assert!(before.contains("user:bin:r") && before.contains("etc_t"));
    assert_eq!(machine.ask(&format!("fetch switch >&2; {look}")), before);
    machine.fleet.site.remove(OTHER);
    machine.publish(&[(ROLE, "files: {/etc/other: {absent: true}}")]);
    assert_eq!(
        machine.ask(&format!("fetch switch >&2; fetch rollback 0 >&2; {look}")),
        before
    );
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_read_only_or_immutable_target_leaves_everything_as_it_was() {
    let machine = Machine::new(&[(CONFIG, "one"), (OTHER, "one")]);
    machine
        .sh("mkdir /srv/conf; mount -t tmpfs tmpfs /srv/conf; fetch switch")
        .ok();
    machine.publish(&[(CONFIG, "two"), (OTHER, "two")]);
    let look = "cat /srv/conf/app /etc/other; ls -A /srv/conf /etc | grep -c imprint- || true";
    for (block, cause, unblock) in [
        (
            "mount -o remount,ro /srv/conf",
            "Read-only file system",
            "mount -o remount,rw /srv/conf",
        ),
        (
            "chattr +i /srv/conf/app",
            "/srv/conf/app is immutable",
            "chattr -i /srv/conf/app",
        ),
        (
            "chattr +i /srv/conf",
            "Operation not permitted",
            "chattr -i /srv/conf",
        ),
    ] {
        machine.sh(block).ok();
        machine.sh("fetch switch").fails().says(cause);
        assert_eq!(machine.ask(look), "oneone0");
        machine.sh(unblock).ok();
    }
    assert_eq!(machine.ask(&format!("fetch switch >&2; {look}")), "twotwo0");
}

#[test]
#[ignore = "needs root and the container's tree"]
fn without_root_files_belong_to_the_caller_and_validators_still_guard() {
    let role = "files: {/etc/other: {owner: bin, validate: '! grep bad \"$IMPRINT_ROOT/etc/other\"'}}\nusers: [alice]\npackages: [hello]";
    let machine = Machine::blank(&[(ROLE, role), (OTHER, "good")]);
    machine.enroll("--root /srv/own");
    let switch =
        "setpriv --reuid nobody --regid nogroup --clear-groups fetch --root /srv/own switch";
    machine
        .sh(&format!("chown -R nobody: /srv/own; {switch}"))
        .fails()
        .says("--no-chroot");
    machine.sh(&format!("{switch} --no-chroot")).ok();
    machine.publish(&[(OTHER, "bad")]);
    machine
        .sh(&format!("{switch} --no-chroot"))
        .fails()
        .says("validator");
    assert_eq!(
        machine.ask("stat -c %U /srv/own/etc/other; cat /srv/own/etc/other"),
        "nobody\ngood"
    );
}
