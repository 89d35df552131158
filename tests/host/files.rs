use crate::support::*;
use imprint_tests::Run;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

const ROLE: &str = "roles/web/init.yml";

#[test]
fn parent_directories_get_the_right_mode_under_any_umask() {
    let (_fleet, host) = site_with(&[("roles/web/root/opt/a/b/file", "x")], |fleet| {
        fleet.site.script(
            "roles/web/scripts/post",
            "touch \"$IMPRINT_ROOT/by-script\"",
        );
    });
    let fetch = host.command(&["switch"]);
    let mut shell = std::process::Command::new("sh");
    Run::of(
        shell
            .args(["-c", "umask 077; exec \"$@\"", "sh"])
            .arg(fetch.get_program())
            .args(fetch.get_args()),
    )
    .ok();
    assert_eq!(
        ["opt", "opt/a/b", "opt/a/b/file", "by-script"].map(|path| host.root.mode(path)),
        [0o755, 0o755, 0o644, 0o644]
    );
}

#[test]
fn a_changed_file_gets_a_fresh_mtime_on_rollback_too() {
    let (fleet, host) = site(&[
        ("roles/web/root/etc/job", "1"),
        ("roles/web/root/etc/same", ""),
    ]);
    host.switch();
    let past = SystemTime::now() - Duration::from_secs(1000);
    let is_fresh_after = |args: &[&str]| {
        let files = ["etc/job", "etc/same"].map(|path| host.root.join(path));
        files.iter().for_each(|file| {
            std::fs::File::open(file)
                .unwrap()
                .set_modified(past)
                .unwrap()
        });
        host.fetch(args).ok();
        files.map(|file| file.metadata().unwrap().modified().unwrap() > past)
    };
    publish(&fleet, &[("roles/web/root/etc/job", "2")]);
    assert_eq!(is_fresh_after(&["switch"]), [true, false]);
    assert_eq!(is_fresh_after(&["rollback"]), [true, false]);
    assert_eq!(
        host.root
            .join("etc/job")
            .symlink_metadata()
            .unwrap()
            .nlink(),
        1
    );
}

#[test]
fn an_unstated_mode_stays_but_a_rollback_brings_back_what_the_generation_had() {
    let (fleet, host) = site(&[("roles/web/root/etc/app", "1")]);
    host.root.write("etc/app", "stock").chmod("etc/app", 0o640);
    host.switch();
    assert_eq!(host.root.mode("etc/app"), 0o640);
    host.root.chmod("etc/app", 0o660);
    host.switch().says("up to date");
    publish(&fleet, &[(ROLE, "files: {/etc/app: {mode: 0600}}")]);
    host.switch();
    publish(&fleet, &[(ROLE, ""), ("roles/web/root/etc/app", "3")]);
    host.switch();
    assert_eq!(host.root.mode("etc/app"), 0o600);
    for (number, mode) in [("1", 0o660), ("3", 0o600), ("0", 0o640)] {
        host.fetch(&["rollback", number]).ok();
        assert_eq!(host.root.mode("etc/app"), mode, "generation {number}");
    }
}

#[test]
fn an_executable_bit_that_the_site_withdraws_goes() {
    let (fleet, host) = site_with(&[], |fleet| {
        _ = fleet.site.script("roles/web/root/bin/tool", "")
    });
    host.switch();
    assert_eq!(host.root.mode("bin/tool"), 0o755);
    fleet.site.chmod("roles/web/root/bin/tool", 0o644);
    fleet.build();
    host.switch();
    assert_eq!(host.root.mode("bin/tool"), 0o644);
}

#[test]
fn a_part_edits_the_hosts_own_file_and_leaves_its_other_lines() {
    let part = "roles/web/root/etc/hosts.part";
    let (fleet, host) = site(&[(part, "one\ntwo\n")]);
    host.root.write("etc/hosts", "own");
    host.switch();
    host.root
        .write("etc/hosts", host.root.read("etc/hosts") + "added\n");
    host.switch().says("up to date");
    host.root.write("etc/hosts", "own\none\nadded\n");
    host.switch().says("drift");
    assert_eq!(host.root.read("etc/hosts"), "own\nadded\none\ntwo\n");
    publish(&fleet, &[(part, "three\n")]);
    host.switch();
    assert_eq!(host.root.read("etc/hosts"), "own\nadded\nthree\n");

    fleet.site.remove(part);
    publish(&fleet, &[("roles/web/root/etc/hosts", "whole\n")]);
    host.switch();
    host.fetch(&["rollback"]).ok();
    assert_eq!(host.root.read("etc/hosts"), "own\nadded\nthree\n");
    host.fetch(&["rollback", "0"]).ok();
    assert_eq!(host.root.read("etc/hosts"), "own\nadded\n");
}

#[test]
fn a_part_goes_through_a_link_and_a_whole_file_replaces_one() {
    let (_fleet, host) = site(&[
        ("roles/web/root/etc/rc.local.part", "ours\n"),
        ("roles/web/root/etc/resolv.conf", "ours\n"),
    ]);
    host.root
        .write("etc/rc.d/rc.local", "own\n")
        .symlink("etc/rc.local", "rc.d/rc.local");
    host.root
        .write("run/resolv.conf", "own\n")
        .symlink("etc/resolv.conf", "../run/resolv.conf");
    let before = snapshot(&host);
    host.switch();
    assert_eq!(
        ["etc/rc.d/rc.local", "run/resolv.conf", "etc/resolv.conf"]
            .map(|path| host.root.read(path)),
        ["own\nours\n", "own\n", "ours\n"]
    );
    host.fetch(&["rollback"]).ok();
    assert_eq!(snapshot(&host), before);
}

#[test]
fn a_symlinked_parent_never_leads_out_of_the_root() {
    let (fleet, host) = site(&[
        ("roles/web/root/absolute/file", "x"),
        ("roles/web/root/relative/file", "y"),
    ]);
    fleet.scratch.write("outside/keep", "");
    let outside = fleet.scratch.join("outside");
    host.root
        .symlink("absolute", outside.to_str().unwrap())
        .symlink("relative", "../outside");
    host.switch();
    assert!(!fleet.scratch.has("outside/file"));
    assert_eq!(host.root.read(outside.join("file").to_str().unwrap()), "x");
    assert_eq!(host.root.read("outside/file"), "y");
}

#[test]
fn a_file_that_moves_between_two_spellings_of_one_folder_stays() {
    let (fleet, host) = site(&[("roles/web/root/lib/unit", "x")]);
    host.root
        .write("usr/lib/other", "")
        .symlink("lib", "usr/lib");
    host.switch();
    fleet.site.remove("roles/web/root/lib");
    publish(&fleet, &[("roles/web/root/usr/lib/unit", "x")]);
    host.switch();
    assert_eq!(host.root.read("lib/unit"), "x");
}

#[test]
fn logs_and_kept_files_outlive_their_role() {
    let role = "dirs: {/var/log/app: {}, /var/cache/app: {}}\nfiles: {/etc/kept: {content: k, keep: true}, /etc/app/conf: {content: c}}";
    let (fleet, host) = site(&[(ROLE, role)]);
    host.switch();
    host.root.write("var/log/app/today.log", "data");
    publish(&fleet, &[("hosts/web1.yml", "")]);
    host.switch();
    assert_eq!(
        ["var/log/app/today.log", "etc/kept", "etc/app", "var/cache"]
            .map(|path| host.root.has(path)),
        [true, true, false, false]
    );
}

#[test]
fn a_directory_with_unmanaged_files_is_never_removed_or_replaced() {
    let (fleet, host) = site(&[(
        ROLE,
        "files: {/srv/data: {absent: true}, /etc/old: {absent: true}}",
    )]);
    host.root
        .write("srv/data/table", "rows")
        .write("etc/old", "stock");
    host.switch().says("holds unmanaged files");
    assert!(!host.root.has("etc/old"));
    publish(&fleet, &[(ROLE, "files: {/srv/data: {content: x}}")]);
    host.fetch(&["switch"]).fails().says("unmanaged files");
    host.fetch(&["rollback"]).ok();
    assert_eq!(
        [host.root.read("srv/data/table"), host.root.read("etc/old")],
        ["rows", "stock"]
    );
}

#[test]
fn an_atomic_directory_holds_only_the_sites_files_and_changes_in_one_exchange() {
    let files = [
        (ROLE, "dirs: {/srv/app: {source: app/, atomic: true}}"),
        ("roles/web/app/lib/a", "1"),
        ("roles/web/app/b", "1"),
    ];
    let (fleet, host) = site(&files);
    host.root.write("srv/app/earlier/file", "from before");
    let original = snapshot(&host);
    host.switch();
    assert!(!host.root.has("srv/app/earlier"));
    host.root.write("srv/app/lib/stray", "uploaded");
    host.switch().says("drift");
    assert!(!host.root.has("srv/app/lib/stray") && state_holds(&host, "uploaded"));

    let inodes =
        || ["srv/app", "srv/app/b"].map(|path| host.root.join(path).metadata().unwrap().ino());
    let before = inodes();
    publish(&fleet, &[("roles/web/app/lib/a", "2")]);
    host.switch();
    assert!(inodes()[0] != before[0] && inodes()[1] == before[1]);
    host.fetch(&["rollback", "0"]).ok();
    assert_eq!(snapshot(&host), original);
}

#[test]
fn account_files_are_never_deleted_or_put_back() {
    let (_fleet, host) = site(&[
        ("roles/web/root/etc/passwd", "root:x:0:0::/:/bin/sh\n"),
        ("roles/web/root/etc/group.part", "ops:x:9:\n"),
    ]);
    host.root
        .write("etc/passwd", "stock\n")
        .write("etc/group", "root:x:0:\n");
    host.switch();
    host.root
        .write("etc/group", host.root.read("etc/group") + "later:x:10:\n");
    host.fetch(&["rollback", "0"]).ok();
    assert_eq!(
        [host.root.read("etc/passwd"), host.root.read("etc/group")],
        ["root:x:0:0::/:/bin/sh\n", "root:x:0:\nlater:x:10:\n"]
    );
}

#[test]
fn a_removed_ssh_key_is_gone_from_the_host() {
    let (fleet, host) = site(&[(
        ROLE,
        "users: {alice: {ssh_keys: [ssh-ed25519 AAAA, ssh-ed25519 BBBB]}}",
    )]);
    let keys = "home/alice/.ssh/authorized_keys";
    host.switch();
    assert_eq!(
        (host.root.mode(keys), host.root.mode("home/alice/.ssh")),
        (0o600, 0o700)
    );
    publish(
        &fleet,
        &[(ROLE, "users: {alice: {ssh_keys: [ssh-ed25519 BBBB]}}")],
    );
    host.switch();
    assert_eq!(host.root.read(keys), "ssh-ed25519 BBBB\n");
    publish(
        &fleet,
        &[(ROLE, "users: {bob: {ssh_keys: [ssh-ed25519 CCCC]}}")],
    );
    host.switch();
    assert!(!host.root.has(keys));
}

#[test]
fn big_binary_empty_and_oddly_named_files_arrive_whole() {
    let mut random = fastrand::Rng::with_seed(1);
    let big: Vec<u8> = std::iter::repeat_with(|| random.u64(..).to_le_bytes())
        .take(1_200_000)
        .flatten()
        .collect();
    let long = format!("srv/{}", "n".repeat(250));
    let (_fleet, host) = site_with(
        &[
            ("roles/web/root/srv/empty", ""),
            ("roles/web/root/srv/ü b/-x", "y"),
        ],
        |fleet| {
            fleet
                .site
                .write("roles/web/root/srv/big", &big)
                .write(&format!("roles/web/root/{long}"), "long");
        },
    );
    host.root.write("srv/unmanaged", "");
    host.switch();
    assert!(std::fs::read(host.root.join("srv/big")).unwrap() == big);
    assert_eq!(
        ["srv/empty", "srv/ü b/-x", &long].map(|path| host.root.read(path)),
        ["", "y", "long"]
    );
}
