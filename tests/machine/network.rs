//! Name lookups by the static `fetch`, and who gets the proxy.

use crate::{Machine, ROLE};
use imprint_tests::{Run, repository};
use std::process::Command;

/// A source of names that kills any program but `getent` that loads it, as one built for another
/// glibc does. It knows nothing, so the next source is asked.
const FOREIGN_MODULE: &str = r#"
#define _GNU_SOURCE
#include <errno.h>
#include <stdlib.h>
#include <string.h>
__attribute__((constructor)) static void loaded(void) {
    if (strcmp(program_invocation_short_name, "getent")) abort();
}
"#;

#[test]
#[ignore = "needs root, the container's tree and the packages"]
fn the_static_fetch_resolves_what_the_host_can_and_loads_none_of_its_modules() {
    let machine = Machine::blank(&[]);
    let scratch = &machine.fleet.scratch;
    std::fs::copy(
        repository().join("target/packages/fetch"),
        scratch.join("fetch"),
    )
    .unwrap();
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-xc", "-", "-o"]);
    Run::with_input(
        compiler.arg(scratch.join("libnss_foreign.so.2")),
        FOREIGN_MODULE,
    )
    .ok();
    machine.ask(
        "cp /shared/libnss_foreign.so.2 /usr/lib/
         echo '127.0.0.1 listed.test' >/etc/hosts
         systemd-run imprint -C /shared/site --key /shared/site.key serve \
             --mirror /shared/mirror --checkins /run/checkins",
    );
    machine.container.eventually("curl -fs 127.0.0.1:8470/head");
    let switch = |sources: &str, name: &str| {
        let mirror = format!("http://{name}:8470");
        let token = machine
            .fleet
            .imprint(&["enroll", "web1", "--mirror", &mirror]);
        scratch.write("token", token.ok().stdout);
        machine.sh(&format!(
            "echo 'hosts: {sources}' >/etc/nsswitch.conf
             /shared/fetch enroll </shared/token
             /shared/fetch switch"
        ))
    };
    switch("files dns", "listed.test").ok();
    switch("foreign files", "listed.test").ok();
    switch("files foreign", "unknown.test")
        .fails()
        .says("cannot look up unknown.test");
    switch("foreign", "listed.test")
        .fails()
        .says("cannot look up listed.test");

    // This stands for a module that knows a name, which only `getent` may ask.
    machine.ask(
        "printf '#!/bin/sh\\necho 127.0.0.1 STREAM $2' >/usr/local/bin/getent
         chmod +x /usr/local/bin/getent",
    );
    switch("files foreign", "unknown.test").ok();

    machine.ask("rm /usr/local/bin/getent /usr/bin/getent");
    switch("foreign files", "listed.test").ok();
    switch("foreign files", "unknown.test")
        .fails()
        .says("cannot look up unknown.test");
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_scheduled_runs_proxy_reaches_apt_and_only_a_script_that_asks() {
    let machine = Machine::new(&[
        (ROLE, "packages: [hello]"),
        (
            "roles/web/scripts/pre",
            "echo pre ${http_proxy:-none} >>/run/seen",
        ),
        (
            "roles/web/scripts/post",
            "set -a; . /etc/imprint/environment; echo post `printenv http_proxy` >>/run/seen",
        ),
    ]);
    machine.ask(
        r#"echo 'deb [trusted=yes] file:/srv/apt ./' >/etc/apt/sources.list
           echo 'DPkg::Pre-Invoke {"echo apt $http_proxy >>/run/seen";};' >/etc/apt/apt.conf.d/look
           echo http_proxy=p.test >/etc/imprint/environment
           fetch install
           systemctl start imprint.service"#,
    );
    assert_eq!(
        machine.ask("sort -u /run/seen"),
        "apt p.test\npost p.test\npre none"
    );
}
