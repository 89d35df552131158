//! Steps, check-ins, and waiting for other hosts.

use crate::server::{Server, answer};
use crate::support::*;
use imprint_tests::{Fleet, Host};
use std::sync::Arc;

const ROLE: &str = "roles/web/init.yml";

fn step(name: &str, more: &str) -> String {
    format!("  {name}: {{run: '{}', {more}}}\n", note(name))
}

fn states(host: &Host) -> Vec<String> {
    let status = status(host);
    let steps = status["scopes"][0]["steps"].as_array().unwrap().iter();
    steps
        .map(|step| {
            format!(
                "{} {}",
                step["name"].as_str().unwrap(),
                step["state"].as_str().unwrap()
            )
        })
        .collect()
}

#[test]
fn a_step_runs_when_it_is_new_or_changed_or_its_paths_change() {
    let role = |more: &str| {
        let steps = [
            step("watch", "on_change: [/etc/app/]"),
            step("never", "when: 'test -e /nonexistent'"),
        ]
        .concat();
        format!(
            "steps:\n{steps}  plain: {{run: '{}{more}'}}\n  single: {{run: '{}{more}', once: true}}\n",
            note("plain"),
            note("single")
        )
    };
    let (fleet, host) = site(&[(ROLE, &role("")), ("common/root/etc/app/a", "1")]);
    host.switch();
    assert_eq!(ran(&host), ["watch", "plain", "single"]);
    for (path, text, expected) in [
        ("common/root/etc/application", "", &[][..]),
        ("common/root/etc/app/b", "", &["watch"]),
        (ROLE, &role("; true"), &["plain"]),
    ] {
        publish(&fleet, &[(path, text)]);
        host.switch();
        assert_eq!(ran(&host), expected, "{path}");
    }
    assert!(
        states(&host)
            .iter()
            .all(|step| step.ends_with(" completed"))
    );
}

#[test]
fn stages_fall_either_side_of_the_commit_and_a_type_gets_its_data() {
    let seen = note("$(cat \"$IMPRINT_ROOT/etc/app\")");
    let role = format!(
        "steps:\n  late: {{run: '{seen}'}}\n  soon: {{run: '{seen}', stage: start_load}}\n  typed: {{type: echo, data: 'a $(b)', directory: /etc}}"
    );
    let (_fleet, host) = site_with(
        &[(ROLE, &role), ("roles/web/root/etc/app", "new")],
        |fleet| {
            fleet
                .site
                .script("types/echo", &note("\"$(cat) in $(basename \"$PWD\")\""));
        },
    );
    host.root.write("etc/app", "old");
    host.switch();
    assert_eq!(ran(&host), ["old", "new", "a $(b) in etc"]);
}

#[test]
fn a_failed_step_switches_back_and_shows_in_status() {
    let role = format!(
        "steps:\n{}  bad: {{run: 'exit 4'}}\n{}",
        step("first", ""),
        step("last", "after: [bad]")
    );
    let (_fleet, host) = site(&[(ROLE, &role), ("roles/web/root/etc/app", "")]);
    host.fetch(&["switch"])
        .fails()
        .says("the step web/bad failed with exit status 4");
    assert_eq!(
        states(&host),
        ["web/first completed", "web/bad failed", "web/last new"]
    );
    assert!(!host.root.has("etc/app"));
}

/// `web1`, whose step `join` waits for the step `start` of `db1`.
fn cluster(more: &str) -> (Fleet, Server, Host, Host) {
    let role = format!(
        "steps:\n{}{}",
        step("join", &format!("after: [db/start], {more}")),
        step("free", "")
    );
    let fleet = Fleet::new(&[
        ("hosts/web1.yml", "roles: [web]"),
        ("hosts/db1.yml", "roles: [db]"),
        (ROLE, &role),
        ("roles/web/root/etc/app", ""),
        (
            "roles/db/init.yml",
            &format!("steps:\n{}", step("start", "")),
        ),
    ]);
    fleet.site.script("roles/web/scripts/pre", &note("pre"));
    let server = Server::of(&fleet.scratch.join("checkins"));
    publish(
        &fleet,
        &[(
            "imprint.yml",
            &format!("name: test\ncheckin: {{url: '{}'}}", server.url),
        )],
    );
    let web = fleet.enroll("web1");
    let db = fleet.enroll("db1");
    (fleet, server, web, db)
}

#[test]
fn a_step_waits_for_another_host_without_failing_or_holding_up_others() {
    let (fleet, _server, web, db) = cluster("timeout: 1h");
    web.switch().says("pending: web/join waits for db/start");
    web.switch().says("pending");
    assert_eq!(
        (ran(&web), &status(&web)["outcome"]),
        (vec!["pre".into(), "free".into()], &"pending".into())
    );
    assert!(
        status(&web)["scopes"][0]["steps"]
            .as_array()
            .unwrap()
            .iter()
            .any(|step| step["overdue_at"].is_u64())
    );

    db.switch();
    publish(
        &fleet,
        &[(
            "roles/db/root/etc/db",
            "the report is now about old content",
        )],
    );
    web.switch().says("pending");
    db.switch();
    web.switch().never_says("pending");
    assert_eq!((ran(&web), generation(&web)), (vec!["join".into()], 1));

    publish(&fleet, &[("roles/db/root/etc/db", "only the wait changes")]);
    web.switch().says("generation 1 is up to date");
}

#[test]
fn a_start_load_step_that_waits_holds_the_commit_back() {
    let (_fleet, _server, web, db) = cluster("stage: start_load");
    web.switch().says("pending");
    web.switch().says("pending");
    assert_eq!(
        (ran(&web), web.root.has("etc/app")),
        (vec!["pre".into()], false)
    );
    std::thread::scope(|scope| {
        scope.spawn(|| db.switch());
        web.fetch(&["switch", "--wait", "60"])
            .ok()
            .says("switched to generation 1");
    });
    assert_eq!(ran(&web), ["join", "free"]);
}

#[test]
fn a_host_that_switched_back_does_not_count_as_ready() {
    let (fleet, _server, web, db) = cluster("");
    publish(
        &fleet,
        &[(
            "roles/db/init.yml",
            &format!(
                "checks: {{well: {{run: 'false'}}}}\nsteps:\n{}",
                step("start", "")
            ),
        )],
    );
    db.fetch(&["switch"]).fails();
    web.switch().says("pending");
}

#[test]
fn a_collector_that_fails_never_fails_a_switch() {
    let (_fleet, server, web, db) = cluster("");
    server.intercept(Some(Arc::new(|_, _, stream| {
        answer(stream, "500 Broken", b"")
    })));
    db.switch().says("cannot check in");
    web.switch().says("pending");
}

#[test]
fn a_report_can_be_handed_to_a_command() {
    let settings = "name: test\ncheckin: {command: 'cat >\"../checkins/$IMPRINT_CHECKIN_NAME\"'}";
    let (fleet, host) = site(&[("imprint.yml", settings), ("roles/web/root/etc/app", "")]);
    let checkins = fleet.scratch.join("checkins");
    std::fs::create_dir(&checkins).unwrap();
    let state = || {
        let args = [
            "status",
            "--json",
            "--mirror",
            fleet.mirror.as_str(),
            "--checkins",
            checkins.to_str().unwrap(),
        ];
        fleet.imprint(&args).json()["hosts"][0]["state"].clone()
    };
    host.switch();
    assert_eq!(state(), "current");
    host.fetch(&["hold", "why"]).ok();
    assert_eq!(state(), "held");
}

#[test]
fn metrics_go_to_the_node_exporters_folder_if_there_is_one() {
    let (_fleet, host) = site(&[]);
    host.root
        .write("var/lib/prometheus/node-exporter/other.prom", "");
    host.switch();
    let text = host
        .root
        .read("var/lib/prometheus/node-exporter/imprint.prom");
    assert!(
        text.contains("\nimprint_generation 1\n")
            && text.contains("\nimprint_outcome{outcome=\"healthy\"} 1\n")
    );
    assert_eq!(host.fetch(&["status", "--prometheus"]).ok().stdout, text);
}
