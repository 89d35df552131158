//! What a host gets back when a path is let go, and what stays its own meanwhile.

use crate::support::*;

const ROLE: &str = "roles/web/init.yml";
const HBA: &str = "etc/pg_hba.conf";
const HBA_PART: &str = "roles/web/root/etc/pg_hba.conf.part";

#[test]
fn a_folder_that_was_moved_and_linked_is_still_managed() {
    for (declaration, moved) in [
        ("", "srv/app"),
        ("", "srv"),
        ("dirs: {/srv/app: {mode: '0750'}}", "srv/app"),
    ] {
        let (fleet, host) = site(&[
            (ROLE, declaration),
            ("roles/web/root/srv/app/conf", "one"),
            ("roles/web/root/srv/app/new", "one"),
            ("roles/web/root/srv/app/acl.part", "one"),
        ]);
        host.root
            .write("srv/app/conf", "own")
            .chmod("srv/app/conf", 0o600)
            .write("srv/app/acl", "own\n");
        host.switch();
        std::fs::rename(host.root.join(moved), host.root.join("disk")).unwrap();
        std::os::unix::fs::symlink(
            format!("{}disk", "../".repeat(moved.matches('/').count())),
            host.root.join(moved),
        )
        .unwrap();
        let texts = || ["conf", "acl"].map(|name| host.root.read(&format!("srv/app/{name}")));
        host.switch().never_says("drift");
        host.root.write("srv/app/conf", "edited");
        host.fetch(&["verify"]).fails();
        publish(
            &fleet,
            &[
                ("roles/web/root/srv/app/conf", "two"),
                ("roles/web/root/srv/app/acl.part", "two"),
            ],
        );
        host.switch();
        assert_eq!(texts(), ["two", "own\ntwo\n"]);
        host.fetch(&["rollback", "1"]).ok();
        assert_eq!(texts(), ["one", "own\none\n"]);
        host.fetch(&["rollback", "0"]).ok();
        assert_eq!(texts(), ["own", "own\n"]);
        assert_eq!(host.root.mode("srv/app/conf"), 0o600);
        assert!(!host.root.has("srv/app/new") && host.root.join(moved).is_symlink());
    }
}

#[test]
fn the_link_to_a_moved_folder_outlasts_a_disk_that_is_away() {
    for atomic in [false, true] {
        let role = format!("dirs: {{/srv/app: {{source: app/, atomic: {atomic}}}}}");
        let (_fleet, host) = site(&[(ROLE, &role), ("roles/web/app/conf", "ours")]);
        host.switch();
        let rename = |from, to| std::fs::rename(host.root.join(from), host.root.join(to)).unwrap();
        host.root.write("disk/other", "");
        rename("srv/app", "disk/app");
        host.root.symlink("srv/app", "../disk/app");
        host.switch();
        rename("disk", "away");
        host.switch();
        assert!(host.root.join("srv/app").is_symlink());
        assert_eq!(host.root.read("srv/app/conf"), "ours");
        host.root.remove("disk");
        rename("away", "disk");
        host.fetch(&["verify"]).ok();
    }
}

#[test]
fn an_original_whose_folder_has_gone_is_named() {
    let (_fleet, host) = site(&[("roles/web/root/opt/app/conf", "ours")]);
    host.root.write("opt/app/conf", "original");
    host.switch();
    host.root.remove("opt/app");
    let said = host.fetch(&["rollback", "0"]).ok().stderr;
    let (_, copy) = said.split_once("what it held is in /").unwrap();
    assert_eq!(host.root.read(copy.lines().next().unwrap()), "original");
}

#[test]
fn two_spellings_of_one_path_are_both_named() {
    let (_fleet, host) = site(&[(
        ROLE,
        "files: {/lib/x: {content: a}, /usr/lib/x: {content: b}}",
    )]);
    host.root.write("usr/lib/x", "").symlink("lib", "usr/lib");
    host.fetch(&["switch"])
        .fails()
        .says("declared in two ways: as /lib/x, and as /usr/lib/x");
}

#[test]
fn a_newer_file_that_a_package_left_beside_ours_is_what_comes_back() {
    for ending in ["dpkg-dist", "ucf-dist", "rpmnew"] {
        let (fleet, host) = site(&[
            ("roles/web/root/etc/app", "ours"),
            ("roles/web/root/etc/other", "ours"),
        ]);
        host.root
            .write("etc/app", "1.0")
            .chmod("etc/app", 0o640)
            .write(&format!("etc/other.{ending}"), "0.9")
            .write("etc/other", "own");
        // Files have their times from a coarse clock.
        std::thread::sleep(std::time::Duration::from_millis(30));
        host.switch();
        host.root.write(&format!("etc/app.{ending}"), "2.0");
        fleet.site.remove("roles/web/root");
        fleet.build();
        host.switch();
        assert_eq!(
            (host.root.read("etc/app"), host.root.mode("etc/app")),
            ("2.0".into(), 0o640)
        );
        assert_eq!(host.root.read("etc/other"), "own");
    }
}

#[test]
fn an_edit_of_a_part_is_saved_and_undone() {
    let (_fleet, host) = site(&[(HBA_PART, "host all all 10.0.0.0/8 md5\n")]);
    host.root.write(HBA, "local all all peer\n");
    host.switch();
    let sound = host.root.read(HBA);
    host.root
        .write(HBA, sound.replace("10.0.0.0/8 md5", "0.0.0.0/0 trust"));
    host.fetch(&["verify"]).fails();
    host.switch().says("saved as");
    assert_eq!(host.root.read(HBA), sound);
    assert!(state_holds(&host, "0.0.0.0/0 trust"));
    host.fetch(&["verify"]).ok();
}

#[test]
fn a_line_of_unknown_origin_stays_and_is_reported_until_someone_has_looked() {
    for accepts in [true, false] {
        let (_fleet, host) = site(&[(HBA_PART, "host a md5\n")]);
        host.root.write(HBA, "local peer\n");
        host.switch();
        host.root
            .write(HBA, "local peer\nhost all trust\nhost b md5\n");
        for _ in 0..2 {
            host.fetch(&["switch"])
                .says("fetch accept /etc/pg_hba.conf");
            assert_eq!(
                host.root.read(HBA),
                "local peer\nhost all trust\nhost b md5\nhost a md5\n"
            );
            host.fetch(&["verify"]).fails().says("/etc/pg_hba.conf");
            host.fetch(&["status"]).says("/etc/pg_hba.conf");
        }
        if accepts {
            host.fetch(&["accept", "/etc/other"]).fails();
            host.fetch(&["accept", "/etc/pg_hba.conf"]).ok();
        } else {
            host.root.write(HBA, "local peer\nhost b md5\nhost a md5\n");
        }
        host.switch().never_says("accept");
        host.fetch(&["verify"]).ok();
    }
}

#[test]
fn lines_that_the_host_wrote_beside_a_part_outlast_a_whole_file() {
    let (fleet, host) = site(&[(HBA_PART, "ours\n")]);
    host.root.write(HBA, "first\n").chmod(HBA, 0o600);
    host.switch();
    host.root.write(HBA, "first\nours\nlater\n");
    fleet.site.remove(HBA_PART);
    publish(
        &fleet,
        &[(
            ROLE,
            "files: {/etc/pg_hba.conf: {content: whole, mode: '0644'}}",
        )],
    );
    host.switch();
    host.fetch(&["gc", "--saved"]).ok();
    publish(&fleet, &[(ROLE, "")]);
    host.switch();
    assert_eq!(
        (host.root.read(HBA), host.root.mode(HBA)),
        ("first\nlater\n".into(), 0o600)
    );
}

#[test]
fn a_wipe_takes_only_what_this_host_held_for_that_environment() {
    let (fleet, host) = site(&[
        ("roles/app.yml", "dirs: {/srv/app: {}}"),
        ("roles/old.yml", "dirs: {/srv/old: {}}"),
        ("roles/db.yml", "dirs: {/srv/db: {}}"),
        ("roles/cache.yml", "dirs: {/srv/cache: {}}"),
        ("hosts/web1.yml", ""),
        ("hosts/other.yml", ""),
        (
            "environments/test.yml",
            "assign: {app: [web1, other], old: [web1, other], db: [other], cache: [other]}",
        ),
        ("environments/live.yml", "assign: {cache: [web1]}"),
    ]);
    host.switch();
    for name in ["app", "old", "db", "cache"] {
        host.root.write(&format!("srv/{name}/data"), "");
    }
    let others = "db: [other], cache: [other], old: [other]";
    for release in 0..3 {
        publish(
            &fleet,
            &[
                (
                    "environments/test.yml",
                    &format!("assign: {{app: [web1, other], {others}}}"),
                ),
                ("environments/live.yml", ""),
                ("common/root/etc/release", &release.to_string()),
            ],
        );
        host.switch();
    }
    host.fetch(&["gc", "--keep", "1"]).ok();
    publish(
        &fleet,
        &[(
            "environments/test.yml",
            &format!("assign: {{to_be_wiped: [web1], app: [other], {others}}}"),
        )],
    );
    host.switch();
    let left = ["app", "old", "db", "cache"].map(|name| host.root.has(&format!("srv/{name}")));
    assert_eq!(left, [false, false, true, true]);
}

#[test]
fn a_file_that_is_rewritten_before_every_poll_keeps_its_first_and_latest_copies() {
    let (_fleet, host) = site(&[("roles/web/root/etc/resolv.conf", "ours")]);
    host.root.write("etc/resolv.conf", "the original");
    host.switch();
    for number in 0..30 {
        host.root
            .write("etc/resolv.conf", format!("edit {number}."));
        host.switch();
    }
    let kept =
        Vec::from_iter((0..30).filter(|number| state_holds(&host, &format!("edit {number}."))));
    assert_eq!(kept, [0, 21, 22, 23, 24, 25, 26, 27, 28, 29]);
    host.fetch(&["verify"]).ok();
    host.fetch(&["rollback", "0"]).ok();
    assert_eq!(host.root.read("etc/resolv.conf"), "the original");
}
