//! `init`, `adopt`, `host add`, and the help.

use crate::inspect::{render, show, site};
use imprint_tests::{Fleet, Run, Tree, binary};
use serde_json::json;
use std::process::Command;

#[test]
fn init_gives_a_site_that_checks_and_builds() {
    let fleet = Fleet::bare();
    fleet.imprint(&["init"]).ok();
    fleet.imprint(&["check"]).ok().never_says("warning");
    fleet.imprint(&["keys", "new"]).ok();
    fleet.build();
    fleet.site.write("hosts/web1.yml", "# mine");
    fleet.imprint(&["init"]).fails().says("exists already");
    assert_eq!(fleet.site.read("hosts/web1.yml"), "# mine");
}

#[test]
fn adopt_keeps_the_mode_and_the_layers_own_text() {
    for layer in [
        "",
        "# note",
        "files:\n    /old: {content: x}  # note\n",
        "files: {/old: {content: x}}\r\n",
        "\u{feff}files:\n",
        "---\nuses: []\n...\n",
    ] {
        let fleet = site(&[("roles/web.yml", layer), ("hosts/h.yml", "roles: web")]);
        let machine = Tree::new(fleet.scratch.join("machine"));
        machine
            .write("etc/app/a b.j2", "{{ as is }}")
            .chmod("etc/app/a b.j2", 0o604)
            .symlink("etc/app/link", "a");
        let adopt = || {
            fleet.imprint(&[
                "adopt",
                "/etc/app",
                "--to",
                "roles/web",
                "--root",
                machine.as_str(),
            ])
        };
        adopt().ok();
        let files = render(&fleet, "h");
        assert_eq!(
            (files.read("etc/app/a b.j2"), files.mode("etc/app/a b.j2")),
            ("{{ as is }}".into(), 0o604)
        );
        assert!(
            files.has("etc/app/link")
                && fleet.site.read("roles/web.yml").contains("# note") == layer.contains("# note")
        );
        adopt().fails().says("already");
    }
}

#[test]
fn adopt_encrypts_a_file_that_not_everyone_may_read() {
    let fleet = Fleet::new(&[("hosts/h.yml", "")]);
    let machine = Tree::new(fleet.scratch.join("machine"));
    machine.write("etc/key", "canary").chmod("etc/key", 0o640);
    fleet
        .imprint(&[
            "adopt",
            "/etc/key",
            "--to",
            "hosts/h",
            "--root",
            machine.as_str(),
        ])
        .ok();
    assert!(
        !fleet
            .site
            .files()
            .values()
            .any(|bytes| String::from_utf8_lossy(bytes).contains("canary"))
    );
    fleet.build();
    let host = fleet.enroll("h");
    host.switch();
    assert_eq!(
        (host.root.read("etc/key"), host.root.mode("etc/key")),
        ("canary".into(), 0o640)
    );
    fleet
        .imprint(&[
            "adopt",
            "/etc/key",
            "--to",
            "role/web",
            "--root",
            machine.as_str(),
        ])
        .fails()
        .says("not a layer");
}

fn site_with_questions() -> Fleet {
    site(&[
        ("common.yml", "assign: {gpu: ['*']}"),
        (
            "roles/gpu.yml",
            "optional: true\nvariables: {cards: {type: list of int, required: true}}",
        ),
        (
            "roles/web.yml",
            "variables:\n  web:port: {type: int, default: 80, max: 999, ask: true}\n  web:label: {type: string, ask: true}",
        ),
    ])
}

#[test]
fn host_add_asks_until_the_answers_fit() {
    let fleet = site_with_questions();
    let run = Run::with_input(
        &mut fleet.command(&["host", "add", "New1", "--role", "web"]),
        "y\n1, 2\n8080\n81\nno\n",
    );
    run.ok()
        .says("optional role gpu")
        .says("must be at most 999");
    let shown = show(&fleet, "new1");
    assert_eq!(shown["roles"], json!(["gpu", "web"]));
    assert_eq!(
        shown["parameters"],
        json!({"cards": [1, 2], "web": {"port": 81, "label": "no"}})
    );
}

#[test]
fn host_add_takes_options_and_writes_nothing_that_is_wrong() {
    let fleet = site_with_questions();
    let add = |options: &[&str]| {
        fleet.imprint(&[&["host", "add", "h", "--role", "web"], options].concat())
    };
    add(&["--set", "web:port=1000"]).fails().says("at most 999");
    add(&["--with", "gpu"]).fails().says("`cards` is required");
    assert!(!fleet.site.has("hosts/h.yml"));
    add(&[
        "--with",
        "gpu",
        "--set",
        "cards=3",
        "--set",
        "web:label=${x} #1: 'a'",
    ])
    .ok();
    assert_eq!(
        show(&fleet, "h")["parameters"],
        json!({"cards": [3], "web": {"port": 80, "label": "${x} #1: 'a'"}})
    );
    add(&[]).fails().says("already");
}

#[test]
fn every_commands_help_has_an_example() {
    fn check(program: &str, path: &[&str]) -> usize {
        let help = Run::of(Command::new(binary(program)).args(path).arg("--help"))
            .ok()
            .says("Example")
            .stdout;
        let listed = help
            .lines()
            .skip_while(|line| *line != "Commands:")
            .skip(1)
            .take_while(|line| !line.is_empty());
        let names = listed
            .filter(|line| !line.starts_with("   "))
            .filter_map(|line| line.split_whitespace().next());
        1 + names
            .filter(|name| *name != "help")
            .map(|name| check(program, &[path, &[name]].concat()))
            .sum::<usize>()
    }
    assert!(check("imprint", &[]) > 25 && check("fetch", &[]) > 10);
}

#[test]
fn a_closed_pipe_is_quiet() {
    let fleet = site(&[("hosts/h.yml", "")]);
    for arguments in [
        &["show", "--all", "--json"][..],
        &["check"],
        &["roles", "--json"],
        &["schema"],
        &["completions", "bash"],
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = fleet.command(arguments).stdout(writer).output().unwrap();
        assert_eq!(
            (
                output.status.code(),
                String::from_utf8_lossy(&output.stderr)
            ),
            (Some(0), "".into()),
            "{arguments:?}"
        );
    }
}
