//! Reports of any size, their script output, and reading those of peers.

use crate::server::{Server, answer};
use crate::support::*;
use imprint_format::checkin::{CheckinReader, MAX_REPORT_BYTES, Report};
use imprint_format::seal::HostKey;
use imprint_format::token::Token;
use imprint_tests::{Fleet, Run};
use serde_json::Value;
use std::io::Write;
use std::sync::Arc;

/// `app1` has the role `app`, and `db1` and on have `db`. `checkin` is more of that setting.
fn cluster(databases: usize, app: &str, db: &str, checkin: &str) -> (Fleet, Server) {
    let fleet = Fleet::new(&[
        ("hosts/app1.yml", "roles: [app]"),
        ("roles/app/init.yml", app),
        ("roles/db/init.yml", db),
    ]);
    for number in 1..=databases {
        fleet
            .site
            .write(&format!("hosts/db{number}.yml"), "roles: [db]");
    }
    let server = Server::of(&fleet.scratch.join("checkins"));
    let settings = format!(
        "name: test\nmirror: ../mirror\ncheckin: {{url: '{}', {checkin}}}",
        server.url
    );
    publish(&fleet, &[("imprint.yml", &settings)]);
    (fleet, server)
}

fn host_key(fleet: &Fleet, host: &str) -> HostKey {
    Token::parse(&fleet.imprint(&["enroll", host]).ok().stdout)
        .unwrap()
        .key
}

fn report_path(key: &HostKey) -> String {
    format!("checkins/{}", key.checkin_name())
}

/// The report as a waiting peer can read it.
fn stored_report(fleet: &Fleet, key: &HostKey) -> Report {
    let sealed = std::fs::read(fleet.scratch.join(&report_path(key))).unwrap();
    assert!(sealed.len() as u64 <= MAX_REPORT_BYTES);
    CheckinReader::of(key).open("test", sealed).unwrap()
}

fn host_status(fleet: &Fleet, host: &str) -> Value {
    fleet.imprint(&["status", host, "--json"]).ok().json()["hosts"][0].clone()
}

const NEEDS_ONE: &str = "needs: {db: {min: 1}}\nsteps: {start: {run: 'true'}}";
const AFTER_START: &str = "steps: {join: {run: 'true', after: [db/start]}}";
const START: &str = "steps: {start: {run: 'true'}}";

#[test]
fn an_overdue_peer_does_not_count_until_it_reports_again() {
    for (app, setting, age) in [
        (NEEDS_ONE, "", 7300),
        (NEEDS_ONE, "overdue: 10m", 700),
        (AFTER_START, "overdue: 10m", 700),
    ] {
        let (fleet, _server) = cluster(1, app, START, setting);
        let db = fleet.enroll("db1");
        let app = fleet.enroll("app1");
        db.switch();
        let key = host_key(&fleet, "db1");
        let mut report = stored_report(&fleet, &key);
        report.time -= age;
        fleet
            .scratch
            .write(&report_path(&key), report.seal("test", &key).unwrap());
        app.switch().says("0 of 1 host ready; db1 overdue");
        db.switch();
        app.switch().never_says("pending");
    }
}

#[test]
fn the_collectors_dates_tell_the_age_of_a_report_from_a_fast_clock() {
    let (fleet, server) = cluster(1, NEEDS_ONE, START, "");
    let app = fleet.enroll("app1");
    fleet.enroll("db1").switch();
    let key = host_key(&fleet, "db1");
    let mut report = stored_report(&fleet, &key);
    report.time += 86_400;
    fleet
        .scratch
        .write(&report_path(&key), report.seal("test", &key).unwrap());
    app.switch().says("db1 overdue");

    let stored_at = |hour: &'static str| {
        let name = key.checkin_name().to_string();
        server.intercept(Some(Arc::new(move |path, body, stream| {
            let head = format!(
                "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\
                 Date: Sat, 01 Jan 2000 12:00:00 GMT\r\nLast-Modified: Sat, 01 Jan 2000 {hour}:00:00 GMT\r\n\r\n",
                body.len()
            );
            path.ends_with(&name) && stream.write_all(&[head.as_bytes(), body].concat()).is_ok()
        })));
    };
    stored_at("09");
    app.switch().says("db1 overdue");
    assert_eq!(host_status(&fleet, "db1")["state"], "overdue");
    stored_at("11");
    app.switch().never_says("pending");
}

#[test]
fn a_403_for_a_check_in_is_a_missing_check_in() {
    let (fleet, server) = cluster(30, NEEDS_ONE, START, "");
    let forbid_missing = || {
        server.intercept(Some(Arc::new(|_, body, stream| {
            body.is_empty() && answer(stream, "403 Forbidden", b"")
        })))
    };
    let app = fleet.enroll("app1");
    app.switch().says("pending");
    // The last by name, so that many peers are missing before it.
    fleet.enroll("db9").switch();
    forbid_missing();
    app.switch()
        .never_says("pending")
        .never_says("cannot read check-ins");

    for (path, bytes) in imprint_tests::Tree::new(fleet.scratch.join("checkins")).files() {
        fleet
            .scratch
            .write(&format!("checkins/bucket/{path}"), bytes);
    }
    let status = |place: &str| {
        let mut command = fleet.command(&["status", "--json", "--checkins", place]);
        command.envs([
            ("AWS_ENDPOINT_URL", &*server.url),
            ("AWS_ALLOW_HTTP", "true"),
            ("AWS_ACCESS_KEY_ID", "test"),
            ("AWS_SECRET_ACCESS_KEY", "test"),
        ]);
        Run::of(&mut command)
    };
    for place in [&*server.url, "s3://bucket"] {
        let summary = &status(place).ok().never_says("warning:").json()["summary"];
        assert_eq!(
            [&summary["current"], &summary["never-seen"]],
            [2, 29],
            "{place}"
        );
    }
    status(&format!("{}/elsewhere", server.url))
        .ok()
        .says("403 for every check-in");
    fleet
        .imprint(&["log", "--mirror", &server.url])
        .fails()
        .says("403");
}

/// Steps that are completed at once, because their paths never change.
fn idle_steps(count: usize) -> String {
    let step = |number| {
        format!(
            "  reload-one-of-very-many-virtual-hosts-{number}: {{run: 'true', on_change: [/etc/never]}}\n"
        )
    };
    (0..count).map(step).collect()
}

#[test]
fn a_host_with_very_many_steps_checks_in_and_can_be_waited_for() {
    let db = format!(
        "steps:\n{}  start: {{run: 'true'}}\n  last: {{run: 'true', after: [app/join]}}",
        idle_steps(1500)
    );
    let app = "steps:\n  join: {run: 'true', after: [db/start]}\n  leave: {run: 'true', after: [db/last]}";
    let (fleet, _server) = cluster(1, app, &db, "");
    let db = fleet.enroll("db1");
    let app = fleet.enroll("app1");
    db.switch().never_says("cannot check in");
    let status = host_status(&fleet, "db1");
    assert_eq!(status["state"], "pending");
    assert!(
        status["note"]
            .as_str()
            .unwrap()
            .starts_with("db/last waits for app/join")
    );
    assert!(status["report"]["facts"].is_object());
    fleet.imprint(&["status", "db1"]).ok().says("1501 more");

    app.switch().says("app/leave waits for db/last");
    db.switch().never_says("pending");
    app.switch().never_says("pending");
    assert_eq!(host_status(&fleet, "db1")["state"], "current");
}

#[test]
fn a_hold_with_an_enormous_reason_checks_in() {
    let (fleet, _server) = cluster(1, "", "", "");
    let db = fleet.enroll("db1");
    db.switch();
    db.fetch(&["hold", &"because ".repeat(10_000)]).ok();
    assert_eq!(host_status(&fleet, "db1")["state"], "held");
}

#[test]
fn script_output_reaches_the_status_key_but_no_peer_and_only_if_asked() {
    let failing =
        "steps: {start: {run: 'seq 9000; echo the disk is on $(echo FIRE | tr A-Z a-z); false'}}";
    let (fleet, _server) = cluster(1, NEEDS_ONE, failing, "");
    fleet.enroll("db1").fetch(&["switch"]).fails();
    assert_eq!(stored_report(&fleet, &host_key(&fleet, "db1")).output, None);
    fleet.imprint(&["status", "db1"]).ok().never_says("on fire");

    let (fleet, _server) = cluster(1, NEEDS_ONE, failing, "output: true");
    fleet.imprint(&["revoke", "db1"]).ok();
    fleet
        .imprint(&["keys", "export", "status", "--to", "status.key"])
        .ok();
    let db = fleet.enroll("db1");
    // The second poll does not run the step again, and still says why it failed.
    for _ in 0..2 {
        db.fetch(&["switch"]).fails();
        fleet
            .imprint(&["status", "db1", "--key", "status.key"])
            .ok()
            .says("8999")
            .says("the disk is on fire");
    }
    let key = host_key(&fleet, "db1");
    let report = stored_report(&fleet, &key);
    assert!(!serde_json::to_string(&report).unwrap().contains("on fire"));
    assert!(
        report
            .output
            .unwrap()
            .open("test", &CheckinReader::of(&key).key)
            .is_err()
    );

    publish(&fleet, &[("roles/db/init.yml", START)]);
    db.switch();
    assert_eq!(stored_report(&fleet, &key).output, None);
}
