//! Past each limit comes an error that names the file, within a fixed amount of memory.

use std::process::Command;

use imprint_tests::{Fleet, Run};

use crate::tree;

const MEMORY_KIB: usize = 768 << 10;

#[track_caller]
fn assert_refused(fleet: &Fleet, file: &str, cause: &str) {
    let imprint = fleet.command(&["show", "n"]);
    let mut capped = Command::new("sh");
    capped.args([
        "-c",
        &format!("ulimit -d {MEMORY_KIB} && exec \"$@\""),
        "sh",
    ]);
    // The allocator would otherwise reserve more address space than the cap, without using it.
    capped
        .arg(imprint.get_program())
        .args(imprint.get_args())
        .env("MIMALLOC_ARENA_RESERVE", "32MiB");
    Run::of(&mut capped).fails().says(file).says(cause);
}

/// `count` lines, in each of which `@` is its number and `%%` the next.
fn chain(count: usize, line: &str) -> String {
    (0..count)
        .map(|n| {
            line.replace('@', &n.to_string())
                .replace("%%", &(n + 1).to_string())
                + "\n"
        })
        .collect()
}

fn reclass(parameters: &str) -> Fleet {
    tree(&[("nodes/n.yml", &format!("parameters:\n{parameters}"))])
}

fn hiera(data: &str) -> Fleet {
    tree(&[
        ("hiera.yaml", "version: 5"),
        ("facts/n.yaml", ""),
        ("data/common.yaml", data),
    ])
}

#[test]
fn yaml_nesting_aliases_and_size() {
    assert_refused(
        &reclass(&format!(" a: {}", "[".repeat(100_000))),
        "nodes/n.yml:2",
        "limit",
    );
    let laughs = format!(
        " a0: &a0 x\n{}",
        chain(40, " a%%: &a%% [*a@, *a@, *a@, *a@]")
    );
    assert_refused(&reclass(&laughs), "nodes/n.yml:", "limit of 1000000 values");
    let long = format!(
        "a0: &a0 {}\n{}",
        "x".repeat(100_000),
        chain(12, "a%%: &a%% [*a@, *a@]")
    );
    assert_refused(&hiera(&long), "data/common.yaml:", "limit of 64 MiB");
    assert_refused(
        &reclass(&"#".repeat(17 << 20)),
        "nodes/n.yml",
        "limit of 16 MiB",
    );
}

#[test]
fn reclass_references_and_classes() {
    for doubling in [" a@: ${a%%}${a%%}", " a@: ['${a%%}', '${a%%}']"] {
        assert_refused(
            &reclass(&(chain(60, doubling) + " a60: x")),
            "nodes/n.yml:",
            "limit of 64 MiB",
        );
    }
    assert_refused(
        &reclass(&(chain(2000, " a@: ${a%%}") + " a2000: x")),
        "nodes/n.yml:",
        "limit of 256",
    );
    let layer = format!(
        "parameters:\n{} a60: {{list: [x]}}",
        chain(60, " a@: ${a%%}")
    );
    let merged_with_itself = tree(&[
        ("nodes/n.yml", &format!("classes: [c]\n{layer}")),
        ("classes/c.yml", &layer),
    ]);
    assert_refused(&merged_with_itself, "nodes/n.yml:", "limit of 64 MiB");
    let endless = "parameters: {a: {list: [x], y: '${m}', z: '${m}'}, m: '${a}'}";
    let endless = tree(&[
        ("nodes/n.yml", "{classes: [c], parameters: {m: '${a}'}}"),
        ("classes/c.yml", endless),
    ]);
    assert_refused(&endless, ".yml:1", "limit");
    assert_refused(
        &reclass(&format!(" a: {}", "${".repeat(10_000))),
        "nodes/n.yml:2",
        "limit of 16",
    );
    let fleet = tree(&[("nodes/n.yml", "classes: [c0]")]);
    for n in 0..200 {
        fleet.site.write(
            &format!("classes/c{n}.yml"),
            format!("classes: [c{}]", n + 1),
        );
    }
    assert_refused(&fleet, "classes/c127.yml", "limit of 128");
    fleet.site.symlink("classes/again", ".");
    assert_refused(&fleet, "classes/again", "symlink");
}

#[test]
fn hiera_interpolation() {
    for doubling in [
        "a@: \"%{lookup('a%%')}%{lookup('a%%')}\"",
        "a@: [\"%{alias('a%%')}\", \"%{alias('a%%')}\"]",
    ] {
        assert_refused(
            &hiera(&(chain(60, doubling) + "a60: x")),
            "data/common.yaml:",
            "limit of 64 MiB",
        );
    }
    assert_refused(
        &hiera(&chain(2000, "a@: \"%{lookup('a%%')}\"")),
        "data/common.yaml:",
        "limit of 256",
    );
}

#[test]
fn tuttle_tokens() {
    let conf =
        |defines: String| tree(&[("lab/Roles.conf", &format!("role a\n  hosts n\n{defines}"))]);
    assert_refused(
        &conf(chain(60, "define a@ $tuttle:a%%$$tuttle:a%%$") + "define a60 x"),
        "lab/Roles.conf:",
        "limit of 64 MiB",
    );
    assert_refused(
        &conf(chain(500, "define a@ $tuttle:a%%$") + "define a500 x"),
        "lab/Roles.conf:",
        "limit of 64",
    );
}
