//! Hosts install what the site has locked, from the mirror alone.

use crate::rollouts::{IMPRINT, canary_and_other, roll_out};
use crate::tiny::{PackageHost, with_apt_and_dnf};
use crate::{Machine, ROLE};
use imprint_tests::Run;

with_apt_and_dnf!(
    patches_come_from_the_mirror_and_go_back_without_it,
    a_lock_never_undoes_somebody_elses_update,
);

/// Gives the site the machine's small repository, and makes the machine's OS the host's.
fn use_tiny_repository(host: &PackageHost, role: &str) {
    let (os, suites) = match host.sh("uses_dnf").code {
        Some(0) => ("rocky/9", ""),
        _ => ("debian/12", ", suites: [./]"),
    };
    let site = &host.machine.fleet.site;
    site.write("hosts/web1.yml", format!("os: {os}\nroles: [web]"))
        .write(
            &format!("os/{os}/init.yml"),
            format!("repositories: {{tiny2: {{url: 'file:/srv/tiny', trusted: true{suites}}}}}"),
        )
        .write(ROLE, role);
    host.sh("rm -f /etc/apt/sources.list.d/tiny.list /etc/yum.repos.d/tiny.repo")
        .ok();
}

/// Locks and builds in the container, which has the repository, and then takes that away.
fn lock_and_build(host: &PackageHost, options: &str) {
    host.sh(&format!(
        "{IMPRINT} lock {options}; {IMPRINT} build --to /shared/mirror; withdraw_all"
    ))
    .ok();
}

fn switch(host: &PackageHost) -> Run {
    host.sh("fetch switch")
}

fn patches_come_from_the_mirror_and_go_back_without_it(host: &PackageHost) {
    let offer = |version: &str| {
        host.sh(&format!(
            "offer lib {version}; offer tool {version} 'Depends: lib (= {version})'"
        ))
        .ok();
    };
    offer("1.0");
    host.sh("offer stray 1.0; by_hand install stray").ok();
    use_tiny_repository(host, "packages: [tool]");
    lock_and_build(host, "");
    host.sh("fetch switch --dry-run")
        .ok()
        .says("install the package lib 1.0");
    switch(host).ok();
    host.expect("tool lib", "1.0 1.0");
    host.sh("fetch status").ok().says("not locked");

    offer("2.0");
    lock_and_build(host, "--update");
    switch(host)
        .ok()
        .says("change the package lib 1.0")
        .never_says("not reversible");
    host.expect("tool lib", "2.0 2.0");

    host.sh("mv /shared/mirror /shared/away; fetch rollback")
        .ok()
        .never_says("warning");
    host.expect("tool lib", "1.0 1.0");
    host.sh("mv /shared/away /shared/mirror; fetch switch --force")
        .ok();
    host.expect("tool lib", "2.0 2.0");

    // The lock itself goes back, by a new release.
    host.sh(&format!("{IMPRINT} revert --mirror /shared/mirror"))
        .ok();
    switch(host).ok();
    host.expect("tool lib", "1.0 1.0");
}

fn a_lock_never_undoes_somebody_elses_update(host: &PackageHost) {
    host.sh("offer lib 1.0; offer tool 1.0 'Depends: lib'; offer strict 1.0 'Depends: lib (= 1.0)'
             cp -a /srv/tiny /srv/old; offer lib 1.1; by_hand install lib; rm -r /srv/tiny; cp -a /srv/old /srv/tiny")
        .ok();
    use_tiny_repository(host, "packages: [tool]");
    lock_and_build(host, "");
    switch(host).ok();
    host.expect("tool lib", "1.0 1.1");

    host.machine.fleet.site.write(
        ROLE,
        "packages: [tool, strict]\nfiles: {/etc/first: {content: x, early: true}}",
    );
    host.sh("cp -a /srv/old/. /srv/tiny").ok();
    lock_and_build(host, "");
    switch(host)
        .exits(1)
        .says("imprint lock --update")
        .never_says("/etc/first");
    host.sh("fetch log").ok().never_says("/etc/first");
    host.expect("strict lib", "- 1.1");
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_hold_wins_over_the_lock_and_is_reported() {
    let host = PackageHost::new("apt");
    host.sh("offer tool 1.0; by_hand install tool; apt-mark hold tool; offer tool 2.0")
        .ok();
    use_tiny_repository(&host, "packages: [tool]");
    lock_and_build(&host, "");
    switch(&host).ok().says("tool is on hold");
    host.sh("fetch status --json").ok().says("tool 1.0");
    host.sh("apt-mark unhold tool; fetch switch").ok();
    host.expect("tool", "2.0");

    // The site's repository must not break the host's own apt.
    host.sh("fetch rollback 0; echo 'deb [trusted=no] file:/srv/tiny ./' >/etc/apt/sources.list")
        .ok();
    host.sh("fetch switch --force")
        .exits(1)
        .says("Conflicting values");
    host.sh("apt-get check").ok();
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_new_host_installs_nginx_with_upstream_gone() {
    let machine = Machine::new(&[]);
    machine
        .fleet
        .site
        .write("hosts/web1.yml", "os: debian/12\nroles: [web]")
        .write(
            "os/debian/12/init.yml",
            "repositories: {all: {url: 'file:/srv/archive', suites: [./], trusted: true}}",
        )
        .write(ROLE, "packages: [nginx-light]\nservices: {nginx: {}}");
    machine
        .sh(&format!(
            "{IMPRINT} lock; {IMPRINT} build --to /shared/mirror; rm -r /srv/archive /srv/apt
         fetch switch; curl -fsS localhost; ls /var/lib/imprint/archives >&2"
        ))
        .ok()
        .says("Welcome to nginx")
        .says("nginx-common_")
        .never_says("libc6_");
    machine
        .sh("fetch rollback 0; ! command -v nginx; ! curl localhost; test -e /etc/nginx/nginx.conf")
        .ok();
}

#[test]
#[ignore = "needs root and the container's tree"]
fn an_update_from_apt_that_breaks_a_service_stops_at_the_canary() {
    break_the_canary("apt");
}

#[test]
#[ignore = "needs root and the container's tree"]
fn an_update_from_dnf_that_breaks_a_service_stops_at_the_canary() {
    break_the_canary("dnf");
}

fn break_the_canary(manager: &str) {
    let unit = "[Service]\nExecStart=/bin/sh -c 'grep -q 1.0 /opt/tool && exec sleep 600'";
    let host = PackageHost::on(
        canary_and_other(&[("roles/web/app.service", unit)]),
        manager,
    );
    host.sh("offer tool 1.0").ok();
    use_tiny_repository(
        &host,
        "packages: [tool]\nservices: {app: {unit: app.service, restart: [/opt/tool]}}",
    );
    lock_and_build(&host, "");
    host.sh(&format!("offer tool 2.0; {IMPRINT} lock --update"))
        .ok();
    roll_out(&host.machine, "README", "")
        .exits(1)
        .says("wave 1 of 2 failed, and was reverted");
    host.expect("tool", "1.0");
    assert_eq!(
        host.machine
            .ask("cat /other/etc/motd; systemctl is-active app"),
        "oneactive"
    );
}
