//! A host must never lose its way back: not to a release, a signal or a local accident.

use crate::server::{Server, answer};
use crate::support::*;
use imprint_tests::{Fleet, Host, Run};
use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

const ROLE: &str = "roles/web/init.yml";
const CONFIG: &str = "roles/web/root/etc/net.conf";

fn on_the_web() -> (Fleet, Host, Server) {
    let fleet = Fleet::new(&[
        ("hosts/web1.yml", "roles: [web]"),
        (ROLE, ""),
        (CONFIG, "good"),
    ]);
    fleet.build();
    let server = Server::of(fleet.mirror.path());
    let host = fleet.blank_host();
    let token = fleet
        .imprint(&["enroll", "web1", "--mirror", &server.url])
        .ok()
        .stdout;
    Run::with_input(&mut host.command(&["enroll"]), token).ok();
    host.switch();
    (fleet, host, server)
}

/// While the host has the bad file, the server answers with `status`, or with nothing.
fn break_while_bad(server: &Server, host: &Host, status: Option<&'static str>) {
    let path = host.root.join("etc/net.conf");
    server.intercept(Some(Arc::new(move |_, _, stream| {
        std::fs::read(&path).is_ok_and(|text| text == b"bad")
            && status.is_none_or(|it| answer(stream, it, b""))
    })));
}

#[test]
#[ignore = "takes a minute"]
fn a_release_that_cuts_the_host_off_goes_back_and_is_blamed_the_second_time() {
    let (fleet, host, server) = on_the_web();
    break_while_bad(&server, &host, None);
    publish(&fleet, &[(CONFIG, "bad")]);
    for cause in ["download", "cut_off"] {
        host.fetch(&["switch"])
            .fails()
            .says("no mirror has answered")
            .says("switching back");
        assert_eq!(host.root.read("etc/net.conf"), "good");
        assert_eq!(status(&host)["cause"], cause);
    }
    host.fetch(&["switch"])
        .fails()
        .says("the next try is after");
}

#[test]
#[ignore = "takes half a minute"]
fn a_run_that_was_killed_before_it_asked_leaves_the_question_to_the_next() {
    let (fleet, host, server) = on_the_web();
    break_while_bad(&server, &host, None);
    fleet.site.script(
        "roles/web/scripts/post",
        "cd \"$IMPRINT_ROOT\"; [ -e once ] || { touch once; kill -9 $PPID; }",
    );
    publish(&fleet, &[(CONFIG, "bad")]);
    assert_eq!(host.fetch(&["switch"]).code, None);
    host.fetch(&["switch"]).fails().says("switching back");
    assert_eq!(host.root.read("etc/net.conf"), "good");
}

#[test]
fn any_answer_shows_the_way_back_and_a_later_outage_undoes_nothing() {
    let (fleet, host, server) = on_the_web();
    break_while_bad(&server, &host, Some("503 Service Unavailable"));
    publish(&fleet, &[(CONFIG, "bad")]);
    host.switch();
    break_while_bad(&server, &host, None);
    host.fetch(&["switch"]).fails().never_says("switching back");
    assert_eq!(host.root.read("etc/net.conf"), "bad");
    assert_eq!(status(&host)["cause"], "download");
}

#[test]
fn a_cache_may_serve_the_previous_head_for_a_moment() {
    let (fleet, host, server) = on_the_web();
    let previous = fleet.mirror.read("head");
    publish(&fleet, &[(CONFIG, "better")]);
    host.switch();
    let count = AtomicUsize::new(0);
    server.intercept(Some(Arc::new(move |_, _, stream| {
        count.fetch_add(1, Ordering::Relaxed) < 3 && answer(stream, "200 OK", previous.as_bytes())
    })));
    host.switch().says("generation 2 is up to date");
}

/// Starts a switch that has to be confirmed, and returns it with the word that it waits for.
fn awaiting(host: &Host) -> (Child, String) {
    let mut switch = host
        .command(&["switch"])
        .env("IMPRINT_CONFIRM", "1")
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(switch.stderr.as_mut().unwrap())
        .lines()
        .map(Result::unwrap);
    let word = lines
        .find_map(|line| Some(line.split_once("fetch confirm ")?.1.to_owned()))
        .unwrap();
    (switch, word)
}

#[test]
fn a_switch_that_is_confirmed_stays() {
    let (fleet, host, _server) = on_the_web();
    publish(&fleet, &[(CONFIG, "better")]);
    let (mut switch, word) = awaiting(&host);
    host.fetch(&["confirm", "another"]).fails();
    host.fetch(&["confirm", &word]).ok();
    assert!(switch.wait().unwrap().success());
    Run::of(host.command(&["switch"]).env("IMPRINT_CONFIRM", "1"))
        .ok()
        .never_says("waiting");
}

#[test]
#[ignore = "takes half a minute"]
fn a_switch_that_nobody_confirms_goes_back_and_no_poll_takes_it_again() {
    let (fleet, host, _server) = on_the_web();
    publish(&fleet, &[(CONFIG, "no ssh")]);
    let (mut switch, word) = awaiting(&host);
    assert_eq!(switch.wait().unwrap().code(), Some(1));
    host.fetch(&["confirm", &word]).fails();
    host.fetch(&["switch"]).fails().says("imprint poke");
    assert_eq!(host.root.read("etc/net.conf"), "good");
}

/// Starts a switch to a bad file, and sends `signals` while the script `name` runs. Returns its exit code.
fn signalled(name: &str, signals: &[&str]) -> Option<i32> {
    let check = "checks: {net: {run: 'grep -q good \"$IMPRINT_ROOT/etc/net.conf\"'}}";
    let (fleet, host) = site(&[(ROLE, check), (CONFIG, "good")]);
    host.switch();
    let wait = "cd \"$IMPRINT_ROOT\"; touch waiting; until [ -e go ]; do sleep 0.05; done";
    fleet
        .site
        .script(&format!("roles/web/scripts/{name}"), wait);
    publish(&fleet, &[(CONFIG, "bad")]);
    let mut switch = host
        .command(&["switch"])
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    while !host.root.has("waiting") {
        std::thread::sleep(Duration::from_millis(20));
    }
    // The terminal is gone too.
    drop(switch.stderr.take());
    for signal in signals {
        Run::of(Command::new("kill").args([signal, &&*switch.id().to_string()])).ok();
        std::thread::sleep(Duration::from_millis(200));
    }
    if signals.len() == 1 {
        host.root.write("go", "");
    }
    let code = switch.wait().unwrap().code();

    assert_eq!(host.root.read("etc/net.conf"), "good", "{name} {signals:?}");
    assert_eq!(
        host.fetch(&["log"]).ok().output().contains("switch-back"),
        name == "post",
        "{name} {signals:?}"
    );
    code
}

#[test]
fn no_signal_leaves_a_commit_without_its_verdict() {
    for signals in [
        &["-HUP"][..],
        &["-TSTP"],
        &["-INT"],
        &["-QUIT"],
        &["-TERM"],
        &["-INT", "-INT"],
    ] {
        assert_eq!(signalled("post", signals), Some(1), "{signals:?}");
    }
}

#[test]
fn a_terminal_that_takes_no_more_output_does_not_hold_up_the_verdict() {
    let check = "{run: 'grep -q good \"$IMPRINT_ROOT/etc/net.conf\"'}";
    // More than a pipe holds.
    let steps = String::from_iter((0..12).map(|it| format!("  s{it}: {{run: seq 9999}}\n")));
    let (fleet, host) = site(&[(CONFIG, "good")]);
    host.switch();
    publish(
        &fleet,
        &[
            (ROLE, &format!("checks: {{net: {check}}}\nsteps:\n{steps}")),
            (CONFIG, "bad"),
        ],
    );
    let switch = host
        .command(&["switch"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let has_gone_back = (0..300).any(|_| {
        std::thread::sleep(Duration::from_millis(100));
        host.fetch(&["log"]).output().contains("switch-back")
    });
    let printed = String::from_utf8(switch.wait_with_output().unwrap().stderr).unwrap();
    assert!(has_gone_back);
    assert_eq!(printed.matches("| 9999\n").count(), 12);
    assert!(
        printed
            .lines()
            .last()
            .unwrap()
            .starts_with("error: the check")
    );
}

#[test]
fn a_parent_that_ignores_sigchld_fails_no_script() {
    let (_fleet, host) = site(&[(ROLE, "steps: {a: {run: 'true'}}")]);
    under(
        &["bash", "-c", "trap '' CHLD; exec \"$@\"", "bash"],
        &host,
        &["switch"],
    )
    .ok();
}

#[test]
fn a_signal_before_the_commit_gives_the_switch_up() {
    for signals in [&["-INT"][..], &["-TERM"], &["-TERM", "-INT"]] {
        assert_eq!(signalled("pre", signals), Some(1), "{signals:?}");
    }
}

fn atomic_site() -> (Fleet, Host) {
    site(&[
        (ROLE, "dirs: {/srv/app: {source: app/, atomic: true}}"),
        ("roles/web/app/page", "one"),
    ])
}

#[test]
fn a_stray_of_any_name_or_depth_is_saved_and_removed() {
    let (fleet, host) = atomic_site();
    host.switch();
    let strays = [
        "echo TEXT >\"$(printf 'up\\rload\\nx')\"",
        "mkdir \"$(printf 'caf\\351')\"; echo TEXT >\"$(printf 'caf\\351/\\033[2J')\"",
        "echo TEXT >\"$(printf '\\351%.0s' $(seq 255))\"",
        "ln -s \"$(printf 'caf\\351')\" link; mkfifo pipe; echo TEXT >file",
        "p=$(printf 'd/%.0s' $(seq 1100)); mkdir -p $p; echo TEXT >$p/file",
        "p=$(printf 'folder/%.0s' $(seq 500)); mkdir -p a/$p b/$p; echo TEXT >b/$p/file; mv b a/$p",
    ];
    for (number, stray) in strays.iter().enumerate() {
        let text = format!("precious-{number}");
        let make = || {
            Run::of(
                Command::new("sh")
                    .args(["-ec", &stray.replace("TEXT", &text)])
                    .current_dir(host.root.join("srv/app")),
            )
            .ok()
        };
        let names = || {
            std::fs::read_dir(host.root.join("srv/app"))
                .unwrap()
                .count()
        };
        make();
        host.switch().never_says("\x1b");
        assert!(names() == 1 && state_holds(&host, &text), "{stray}");
        make();
        publish(&fleet, &[("roles/web/app/page", &text.to_uppercase())]);
        host.switch();
        make();
        host.fetch(&["rollback"]).ok();
        assert_eq!(
            (names(), &*host.root.read("srv/app/page")),
            (1, "one"),
            "{stray}"
        );
        host.fetch(&["verify"]).ok();
    }
}

#[test]
fn an_odd_name_that_was_there_before_comes_back() {
    let (_fleet, host) = atomic_site();
    host.root.write("srv/app/plain", "");
    let odd = host
        .root
        .join("srv/app")
        .join(OsStr::from_bytes(b"caf\xe9\n"));
    std::fs::write(&odd, "own").unwrap();
    host.switch().says("caf\\xe9\\x0a");
    assert!(!odd.exists());
    host.fetch(&["rollback"]).ok();
    assert_eq!(std::fs::read(odd).unwrap(), b"own");
}
