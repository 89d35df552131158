//! What `diff` says of users who lose access, and the guard on a host's last login.

use crate::inspect::{commit, secret};
use imprint_tests::{Fleet, Run};

const ADA: &str = "users: {ada: {ssh_keys: [ssh-ed25519 AAAA ada]}}";
const LAST_LOGIN: &str = "the last login that the site gives";

fn build(fleet: &Fleet, options: &[&str]) -> Run {
    fleet.imprint(&[&["build", "--to", fleet.mirror.as_str()], options].concat())
}

fn published(files: &[(&str, &str)]) -> Fleet {
    let fleet = Fleet::new(files);
    commit(&fleet);
    fleet.build();
    fleet
}

#[test]
fn diff_says_what_happens_to_a_user_who_loses_access() {
    let before = "users: {ada: {ssh_keys: [a]}, bot: {system: true}, cat: {uid: 7, groups: [adm]}, old: {absent: true}}";
    let fleet = published(&[("hosts/h.yml", before)]);
    let diff = |from: &str, to: &str| {
        fleet.site.write("hosts/h.yml", before.replace(from, to));
        fleet.imprint(&["diff"]).ok()
    };
    diff("ada: {ssh_keys: [a]},", "")
        .says("if imprint made this account, it is expired, and loses its password, keys and further groups")
        .says("before imprint, it loses only the keys and groups that the site gave it");
    diff("bot: {system: true},", "")
        .says("loses only the keys and groups that the site gave it")
        .never_says("expired");
    diff("ssh_keys: [a]", "absent: true")
        .says("expired, and removed once the checks have passed")
        .says("home folder stays")
        .never_says("the site's keys");
    diff("ssh_keys: [a]", "")
        .says("the site's keys are removed, and those that they replaced do not come back");
    diff("ssh_keys: [a]", "ssh_keys: [a], groups: [sudo]").never_says("no longer stated");
    diff(", groups: [adm]", "").says("no longer stated stay as the host has them");
    diff(", old: {absent: true}", "")
        .says("- user old")
        .never_says("loses");
}

#[test]
fn only_what_lets_somebody_in_counts_as_a_login() {
    let fleet = published(&[("hosts/h.yml", ADA)]);
    let secret_hash = format!(
        "users: {{bob: {{password: {}}}}}",
        secret(&fleet, "$6$salt$hash")
    );
    let cases = [
        (
            "users: {bob: {ssh_keys: [ssh-ed25519 BBBB], password: '!'}}",
            true,
        ),
        ("users: {root: {password: $6$salt$hash}}", true),
        (&secret_hash, true),
        (
            "users: {bob: {ssh_keys: [no-pty ecdsa-sha2-nistp256 BBBB]}}",
            true,
        ),
        (
            "files: {/root/.ssh/authorized_keys: {content: ssh-ed25519 BBBB}}",
            true,
        ),
        ("", false),
        ("users: {ada: {absent: true}}", false),
        ("users: {ada: {}}", false),
        ("users: {ada: {ssh_keys: []}}", false),
        ("users: {ada: {ssh_keys: ['# ssh-ed25519 AAAA']}}", false),
        ("users: {ada: {ssh_keys: ['~/.ssh/id_ed25519.pub']}}", false),
        (
            "users: {ada: {ssh_keys: ['AAAAC3NzaC1lZDI1NTE5 ada']}}",
            false,
        ),
        ("users: {ada: {ssh_keys: [ssh-ed25519]}}", false),
        (
            "users: {ada: {ssh_keys: ['no-pty,command=\"backup\" ssh-ed25519 AAAA']}}",
            false,
        ),
        ("users: {ada: {password: '!$6$salt$hash'}}", false),
        (
            "users: {ada: {ssh_keys: [ssh-ed25519 AAAA], shell: /usr/sbin/nologin}}",
            false,
        ),
        (
            "users: {ada: {password: $6$salt$hash, shell: /bin/false}}",
            false,
        ),
        ("files: {/root/.ssh/authorized_keys: {content: ''}}", false),
        (
            "users: {ada: {absent: true}}\nfiles: {/home/ada/.ssh/authorized_keys: {content: ssh-ed25519 AAAA}}",
            false,
        ),
    ];
    for (after, is_login) in cases {
        fleet.site.write("hosts/h.yml", after);
        for diff in [&["diff"][..], &["diff", "--mirror", fleet.mirror.as_str()]] {
            let warns = fleet.imprint(diff).ok().stdout.contains(LAST_LOGIN);
            assert_eq!(warns, !is_login, "{after}");
        }
        if is_login {
            fleet.build();
        } else {
            build(&fleet, &[]).fails().says(LAST_LOGIN);
        }
    }
}

#[test]
fn every_way_to_publish_stops_until_it_is_told_and_then_only_once() {
    let fleet = published(&[
        ("roles/admins.yml", ADA),
        ("hosts/h.yml", "roles: admins"),
        ("hosts/other.yml", "roles: admins"),
    ]);
    fleet.site.write("hosts/h.yml", "");
    let mirror = fleet.mirror.files();
    for options in [&[][..], &["--full"], &["--keep-going"], &["--repair"]] {
        build(&fleet, options)
            .fails()
            .says("gives h;")
            .says("--allow-lockout");
    }
    let rollout = [
        "rollout",
        "--to",
        fleet.mirror.as_str(),
        "--wave",
        "rest",
        "--dry-run",
    ];
    fleet.imprint(&rollout).fails().says(LAST_LOGIN);
    fleet
        .imprint(&[&rollout[..], &["--allow-lockout"]].concat())
        .ok();
    assert!(mirror == fleet.mirror.files());
    build(&fleet, &["--allow-lockout"]).ok().says("1 changed");
    fleet
        .site
        .write("common/root/etc/motd", "later")
        .remove("hosts/other.yml");
    fleet.build();
}

#[test]
fn on_a_shared_host_any_environment_may_give_the_login_even_a_broken_one() {
    let key_file = "files: {/root/.ssh/authorized_keys: {content: ssh-ed25519 BBBB}}";
    for other_login in [ADA.replace("ada", "bob").as_str(), key_file] {
        let environment = |text: &str| format!("assign: {{idle: [h]}}\n{text}");
        let fleet = published(&[
            ("roles/idle.yml", ""),
            ("hosts/h.yml", ""),
            ("environments/a.yml", &environment(ADA)),
            ("environments/b.yml", &environment(other_login)),
        ]);
        fleet
            .site
            .write("environments/a.yml", environment(""))
            .write(
                "environments/b.yml",
                environment("packages: ['${missing}']"),
            );
        build(&fleet, &["--keep-going"])
            .fails()
            .says("1 changed (h)");
        fleet.site.write("environments/b.yml", environment(""));
        build(&fleet, &[]).fails().says(LAST_LOGIN);
    }
}
