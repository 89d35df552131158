//! Packages go back with their generation, with no network.

use crate::tiny::{PackageHost, with_apt_and_dnf};

with_apt_and_dnf!(
    every_generation_gets_its_packages_from_every_other,
    what_is_unsafe_or_somebody_elses_stays,
    a_kill_at_any_point_leaves_the_next_run_sound,
);

fn pinned(version: &str, others: &str) -> String {
    format!("packages: [{{name: tool, version: '{version}'}}, {others}]")
}

fn every_generation_gets_its_packages_from_every_other(host: &PackageHost) {
    host.sh("offer old 1.0; offer lib 1.0; by_hand install old lib; offer tool 1.0 'Depends: lib (= 1.0)'").ok();
    host.switch_to(&pinned("1.0", "{name: old, absent: true}"))
        .ok();
    host.sh("offer lib 2.0; offer new 1.0; offer tool 2.0 'Depends: lib (= 2.0), new'")
        .ok();
    host.switch_to(&pinned("2.0", ""))
        .ok()
        .never_says("not reversible");
    host.sh("offer broken 1.0; offer tool 3.0 'Depends: broken'")
        .ok();
    let failing = pinned("3.0", "") + "\nchecks: {up: {run: 'false', retries: 0}}";
    host.switch_to(&failing).exits(1).says("switching back");

    let names = "old lib tool new broken";
    let generations = ["1.0 1.0 - - -", "- 1.0 1.0 - -", "- 2.0 2.0 1.0 -"];
    host.expect(names, generations[2]);
    host.sh("withdraw_all; mv /shared/mirror /shared/away").ok();
    host.sh("fetch rollback 1 --dry-run")
        .ok()
        .says("change the package lib 2.0");
    for number in [1, 0, 2, 0, 1, 2] {
        host.sh(&format!("fetch rollback {number}"))
            .ok()
            .never_says("warning");
        host.expect(names, generations[number]);
    }

    // A revert of the site needs no repository either.
    host.sh("mv /shared/away /shared/mirror").ok();
    host.switch_to(&pinned("1.0", "")).ok();
    host.expect(names, "- 1.0 1.0 1.0 -");

    // What stays is what is installed, and what generation 0 had.
    let count = "ls /var/lib/imprint/archives | wc -l";
    assert_eq!(host.machine.ask(count), "8");
    for motd in ["a", "b"] {
        host.switch_to(&format!(
            "{}\nfiles: {{/etc/motd: {{content: {motd}}}}}",
            pinned("1.0", "")
        ))
        .ok();
    }
    host.sh("fetch gc --keep 1").ok();
    assert_eq!(host.machine.ask(count), "4");
    host.sh("fetch rollback 0").ok();
    host.expect(names, generations[0]);
}

fn what_is_unsafe_or_somebody_elses_stays(host: &PackageHost) {
    let names = ["db", "grub-tiny", "theirs", "lost", "plain"];
    let role = |version: &str, more: &str| {
        let pins = names.map(|name| {
            format!(
                "{{name: {name}, version: '{version}', rollback: {}}}",
                name != "db"
            )
        });
        format!("packages: [{}, {more}]", pins.join(", "))
    };
    host.sh("offer lost 1; by_hand install lost; withdraw_all
             offer engine 1; offer db 1 'Depends: engine'; offer boot 1; offer grub-tiny 1 'Depends: boot'
             offer theirs 1; offer plain 1")
        .ok();
    host.switch_to(&role("1", "")).ok();
    host.sh("offer engine 2; offer db 2 'Depends: engine (>= 2)'; offer boot 2; offer grub-tiny 2 'Depends: boot (>= 2)'
             for name in theirs lost plain used unused; do offer $name 2; done; offer user 1 'Depends: used'")
        .ok();
    host.publish(&role("2", "used, unused"));
    for command in ["switch --dry-run", "switch", "log"] {
        let said = host.sh(&format!("fetch {command}")).ok().output();
        let warned = Vec::from_iter(said.lines().filter(|it| it.contains("not reversible")));
        assert!(warned.len() == 1 && warned[0].contains("lost 1"), "{said}");
    }
    host.sh("by_hand install user").ok();

    let rollback = host.sh("fetch rollback").ok();
    let all = "db engine grub-tiny boot lost used user plain unused theirs";
    host.expect(all, "2 2 2 2 2 2 1 1 - 1");
    for name in ["db", "engine", "grub-tiny", "boot", "lost", "used"] {
        let is_named =
            |it: &str| it.contains("did not") && it.contains(&format!("package {name} "));
        assert!(
            rollback.output().lines().any(is_named),
            "{name}: {}",
            rollback.output()
        );
    }
    host.sh("fetch status").ok().says("db 2");
    // Neither a poll nor a revert of the site lowers them after all.
    host.sh("touch /var/lib/dpkg/status /etc/passwd; fetch switch")
        .ok();
    host.switch_to(&role("1", "user, {name: engine, version: '1'}"))
        .ok();
    host.expect(all, "2 2 2 2 2 2 1 1 - 1");

    host.switch_to("packages: [unused]").ok();
    host.sh("offer unused 3; by_hand upgrade unused; fetch rollback")
        .ok();
    host.expect("unused", "3");
}

fn a_kill_at_any_point_leaves_the_next_run_sound(host: &PackageHost) {
    host.sh("for v in 1.0 2.0; do
                 offer lib $v '' 'sleep 0.1'; offer only$v $v
                 offer tool $v \"Depends: lib (= $v), only$v\" 'sleep 0.1'
             done")
        .ok();
    host.switch_to(&pinned("1.0", "{name: lib, version: '1.0'}"))
        .ok();
    let mut random = fastrand::Rng::with_seed(1);
    let mut recoveries = 0;
    for round in 0..8 {
        let [version, other] = [["2.0", "1.0"], ["1.0", "2.0"]][round % 2];
        host.publish(&pinned(
            version,
            &format!("{{name: lib, version: '{version}'}}, {{name: only{other}, absent: true}}"),
        ));
        // A package manager may die with it, as in a power cut, or live on.
        let whom = ["all", "main"][usize::from(round % 3 == 2)];
        let run = host.sh(&format!( "systemd-run --quiet --collect --unit run{round} --property KillMode=process /opt/built/fetch switch
             until grep -q '\"pending\"' /var/lib/imprint/state.json || ! systemctl -q is-active run{round}; do sleep 0.01; done
             sleep {}; systemctl kill --signal KILL --kill-whom {whom} run{round} || true
             fetch switch; test -z \"$(dpkg --audit)\"; test $(cat /opt/lib) = {version}; test ! -e /usr/sbin/policy-rc.d",
            random.f32() * 0.1 * round as f32 )) .ok();
        recoveries += usize::from(run.output().contains("was interrupted"));
        host.expect(
            &format!("tool lib only{version} only{other}"),
            &format!("{version} {version} {version} -"),
        );
    }
    assert!(recoveries > 0, "no kill came within a transaction");
    host.sh("withdraw_all; fetch rollback 0").ok();
    host.expect("tool lib only1.0 only2.0", "- - - -");
}

#[test]
#[ignore = "needs root and the container's tree"]
fn trouble_with_packages_does_not_keep_files_from_going_back() {
    let host = PackageHost::new("apt");
    let role = |version: &str| {
        format!(
            "{}\nfiles: {{/etc/motd: {{content: '{version}'}}}}",
            pinned(version, "")
        )
    };
    host.sh("mkdir /tmp/state; cp -a /var/lib/imprint/. /tmp/state
             mount -t tmpfs -o size=100m,mode=700 tmpfs /var/lib/imprint; cp -a /tmp/state/. /var/lib/imprint
             offer tool 1 '' 'test ! -e /sour'; offer tool 2; offer tool 3 '' 'exit 1'")
        .ok();
    host.switch_to(&role("1")).ok();
    host.switch_to(&role("2")).ok();
    host.switch_to(&role("3")).exits(1);
    host.expect("tool", "2");

    host.sh("cat /dev/zero >/var/lib/imprint/filler || true; fetch rollback 1")
        .ok()
        .says("the disk is too full");
    assert_eq!(host.machine.ask("cat /etc/motd /opt/tool"), "12");
    host.sh("rm /var/lib/imprint/filler; withdraw_all; fetch switch || true")
        .ok();
    host.expect("tool", "1");

    host.sh("fetch rollback 2; touch /sour; fetch rollback 1")
        .ok()
        .says("cannot put packages back");
    assert_eq!(host.machine.ask("cat /etc/motd"), "1");

    // A package that will not go keeps no other from going back.
    host.sh("rm /sour; mkdir -p /tmp/stuck-1/DEBIAN; printf '#!/bin/sh\\nexit 1' >/tmp/stuck-1/DEBIAN/prerm
             chmod 755 /tmp/stuck-1/DEBIAN/prerm; offer stuck 1; offer tool 2").ok();
    host.switch_to(&pinned("1", "")).ok();
    host.switch_to(&pinned("2", "stuck")).ok();
    host.sh("fetch rollback; fetch status")
        .ok()
        .never_says("healthy");
    assert_eq!(host.machine.ask("cat /opt/tool /opt/stuck"), "1\n1");
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_file_that_was_taken_over_comes_back_and_a_broken_package_is_not_tried_for_ever() {
    let host = PackageHost::new("apt");
    host.sh("mkdir -p /tmp/first-1/opt; : >/tmp/first-1/opt/own; offer first 1; by_hand install first; mkdir -p /tmp/taker-1/opt; echo taken >/tmp/taker-1/opt/first
             offer taker 1 'Replaces: first (<< 2)'; offer tool 1; offer tool 2 '' 'echo >>/tries; exit 1'")
        .ok();
    host.switch_to(&pinned("1", "")).ok();
    host.switch_to(&pinned("1", "taker")).ok();
    assert_eq!(
        host.machine
            .ask("cat /opt/first; rm /srv/tiny/first*; fetch rollback >&2; cat /opt/first"),
        "taken\n1"
    );

    host.publish(&pinned("2", ""));
    for _ in 0..4 {
        host.sh("fetch switch")
            .exits(1)
            .says("tool 1 -> 2")
            .never_says("cannot put packages back");
    }
    assert_eq!(host.machine.ask("wc -l </tries"), "2");
    host.expect("tool", "1");
}
