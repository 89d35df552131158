//! The manual's own commands.

use imprint_tests::{Fleet, Run, binary, repository};
use std::process::Command;

/// Runs the `sh` blocks in one shell. Each line of a `text` block must be in the output of the block before it.
#[test]
fn the_tutorial_does_what_it_says() {
    let page = std::fs::read_to_string(repository().join("docs/tutorial.md")).unwrap();
    let blocks: Vec<(&str, &str)> = page
        .split("```")
        .skip(1)
        .step_by(2)
        .map(|block| block.split_once('\n').unwrap())
        .collect();
    let script: String = blocks
        .iter()
        .filter(|(kind, _)| *kind == "sh")
        .map(|(_, text)| format!("echo @@block\n{text}"))
        .collect();
    let home = Fleet::bare();
    home.scratch.write(
        ".gitconfig",
        "[user]\nname = test\nemail = test@example.com\n",
    );
    let path = format!(
        "{}:{}",
        binary("imprint").with_file_name("").display(),
        std::env::var("PATH").unwrap()
    );
    let mut shell = Command::new("sh");
    shell
        .env_clear()
        .env("HOME", home.scratch.path())
        .env("PATH", path)
        .current_dir(home.site.path());
    let run = Run::of(shell.arg("-ec").arg(format!("exec 2>&1\n{script}"))).ok();
    let mut outputs = run.stdout.split("@@block");
    let mut output = outputs.next().unwrap();
    let mut checked = 0;
    for (kind, text) in blocks {
        if kind == "sh" {
            output = outputs.next().unwrap();
            continue;
        }
        for line in text.lines() {
            assert!(output.contains(line), "no {line:?} in\n{output}");
            checked += 1;
        }
    }
    assert!(checked > 5);
}

#[test]
#[ignore = "needs Puppet, and a network namespace with only loopback"]
fn the_documented_puppet_type_applies_a_manifest() {
    let program = std::fs::read_to_string(repository().join("site/types/puppet")).unwrap();
    assert!(
        std::fs::read_to_string(repository().join("docs/from-vcl.md"))
            .unwrap()
            .contains(&program)
    );
    let fleet = Fleet::new(&[
        ("types/puppet", &program),
        (
            "roles/app/init.yml",
            "variables: {port: {type: int, default: 80}}\nsteps: {config: {type: puppet, source: app.pp.j2}}",
        ),
        ("hosts/h.yml", "roles: app"),
    ]);
    let manifest = |path: &str| {
        format!(
            "file {{ '{}': content => 'port {{{{ port }}}}' }}\n",
            fleet.scratch.join(path).display()
        )
    };
    fleet.site.write("roles/app/app.pp.j2", manifest("applied"));
    fleet.build();
    let host = fleet.enroll("h");
    host.switch();
    assert_eq!(fleet.scratch.read("applied"), "port 80");
    fleet
        .site
        .write("roles/app/app.pp.j2", manifest("no/such/folder"));
    fleet.build();
    host.fetch(&["switch"]).fails().says("app/config");
}
