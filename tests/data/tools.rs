//! `imprint inventory`, and the real tools that read it.

use std::process::Command;

use imprint_tests::{Fleet, Run, binary, repository};
use serde_json::json;

use crate::{hiera, reports, terraform, tree};

/// An executable that runs `imprint inventory TOOL` on the site, as the recipes have it.
fn wrapper(fleet: &Fleet, tool: &str) -> String {
    let command = format!(
        "exec '{}' -C '{}' inventory {tool} \"$@\"",
        binary("imprint").display(),
        fleet.site.as_str()
    );
    fleet
        .scratch
        .script("wrapper", &command)
        .join("wrapper")
        .to_str()
        .unwrap()
        .to_owned()
}

/// These tools probe the network when they start, so they get none.
fn isolated(fleet: &Fleet, arguments: &[&str]) -> Command {
    let mut command = Command::new("unshare");
    command
        .arg("-rn")
        .args(arguments)
        .current_dir(fleet.scratch.path());
    command
        .env("HOME", fleet.scratch.path())
        .env("LC_ALL", "C.UTF-8");
    command
}

#[test]
fn terraform_gets_only_strings() {
    let fleet = tree(reports::SITE);
    let ask = |query: &str| Run::with_input(&mut fleet.command(&["inventory", "terraform"]), query);
    let flat = ask(r#"{"host": "web1", "environment": "live"}"#)
        .ok()
        .json();
    assert!(
        flat.as_object()
            .unwrap()
            .values()
            .all(|value| value.is_string())
    );
    assert_eq!(
        (&flat["web:port"], &flat["web:names"]),
        (&json!("8080"), &json!(r#"["www","shop"]"#))
    );
    assert_eq!(ask(r#"{"role": "web"}"#).ok().json()["web:port"], "80");
    ask(r#"{"host": "web9"}"#).fails().says("no host `web9`");
    ask("host=web1").fails().says("JSON object");
}

#[test]
fn salt_gets_a_pillar_and_a_top_file() {
    let fleet = tree(hiera::REGIONS);
    assert_eq!(
        fleet
            .imprint(&["inventory", "salt-pillar", "web1.example.com"])
            .ok()
            .json()["size"],
        "large"
    );
    let top = json!({"live": {"web1.example.com": ["web.shop", "ntp"]}, "production": {"db1.example.com": ["ntp"]}});
    assert_eq!(fleet.imprint(&["inventory", "salt-top"]).ok().json(), top);
}

#[test]
fn a_secret_is_left_out_and_never_passed_off_as_its_placeholder() {
    let fleet = tree(&[(
        "nodes/n.yml",
        "parameters: {db: {user: app, password: !secret abc}}",
    )]);
    for tool in [
        &["ansible", "--list"][..],
        &["puppet", "n"],
        &["salt-pillar", "n"],
    ] {
        let run = fleet
            .imprint(&[&["inventory"], tool].concat())
            .ok()
            .says("`db:password` is secret");
        assert!(
            run.stdout.contains(r#""db":{"user":"app"}"#),
            "{}",
            run.stdout
        );
    }
}

#[test]
#[ignore = "needs ansible-inventory"]
fn ansible_reads_the_inventory() {
    let fleet = tree(reports::SITE);
    fleet.site.write("hosts/idle.yml", "exclude: [monitor]");
    let script = wrapper(&fleet, "ansible");
    let read = Run::of(&mut isolated(
        &fleet,
        &["ansible-inventory", "-i", &script, "--list"],
    ))
    .ok()
    .never_says("WARNING")
    .json();
    assert_eq!(
        (&read["web"]["hosts"], &read["env_test"]["hosts"]),
        (&json!(["web1.example.com"]), &json!(["db1.example.com"]))
    );
    assert_eq!(read["ungrouped"]["hosts"], json!(["idle"]));
    assert_eq!(
        read["_meta"]["hostvars"]["web1.example.com"]["web"]["port"],
        8080
    );
}

#[test]
#[ignore = "needs puppet"]
fn puppet_applies_the_classes_and_parameters() {
    let fleet = tree(hiera::REGIONS);
    let manifest = "class ntp(Hash $config) { notice(\"servers ${config['servers']}\") }\n\
                    class web::shop { notice(\"${::motd} is ${::size}\") }\n";
    fleet
        .scratch
        .write("site.pp", manifest)
        .write("code/environments/live/manifests/.keep", "");
    fleet
        .scratch
        .write("code/environments/production/manifests/.keep", "");
    let folders = [
        "confdir",
        "vardir",
        "logdir",
        "rundir",
        "publicdir",
        "ssldir",
    ]
    .map(|name| format!("--{name}={}", fleet.scratch.as_str()));
    let code = format!("--codedir={}/code", fleet.scratch.as_str());
    let script = wrapper(&fleet, "puppet");
    let apply = [
        "puppet",
        "apply",
        "--noop",
        "--certname=web1.example.com",
        "--node_terminus=exec",
        "--external_nodes",
    ];
    let own_files = "--no-manage_internal_file_permissions";
    let run = Run::of(
        isolated(&fleet, &apply)
            .args([&script, &code])
            .args(folders)
            .args([own_files, "site.pp"]),
    );
    run.ok()
        .says("servers [pool, north]")
        .says("Debian in north-1a is large");
}

#[test]
#[ignore = "needs tofu"]
fn opentofu_merges_the_hierarchy_to_the_same_values() {
    let fleet = tree(terraform::FARM);
    let scalars = "- yes\n- n\n- 0644\n- 0o17\n- 0x1F\n- 1e3\n- 1.0\n- 1.10\n- 1_000\n- 1:30\n- 2020-1-2\n- 2020-01-02 03:04:05\n- ~";
    fleet.site.write(
        "north.yaml",
        format!("scalars:\n{scalars}\nbase: &b {{a: 1}}\nlate: {{a: 2, <<: *b}}\n"),
    );
    let files = terraform::FARM
        .iter()
        .map(|(path, _)| format!("yamldecode(file(\"site/{path}\"))"))
        .collect::<Vec<_>>();
    let expression = format!("jsonencode(merge({}))", files.join(", "));
    let printed = Run::with_input(&mut isolated(&fleet, &["tofu", "console"]), expression)
        .ok()
        .stdout;
    let merged: String = serde_json::from_str(printed.trim().lines().last().unwrap()).unwrap();
    assert_eq!(
        crate::show(&fleet, "sql1")["parameters"],
        serde_json::from_str::<serde_json::Value>(&merged).unwrap()
    );
}

#[test]
#[ignore = "needs tofu, and the `external` provider in the folder TOFU_PLUGINS"]
fn opentofu_reads_a_host_by_the_documented_recipe() {
    let host = "environment: prod\nparameters: {web: {port: 8080}, disks: [sda, sdb]}";
    let fleet = tree(&[("imprint.yml", "name: test\n"), ("hosts/web1.yml", host)]);
    let page = std::fs::read_to_string(repository().join("docs/other-tools.md")).unwrap();
    let recipe = page
        .split_once("```hcl")
        .unwrap()
        .1
        .split_once("```")
        .unwrap()
        .0;
    let around = r#"
        terraform {
          required_providers { external = { source = "registry.terraform.io/hashicorp/external" } }
        }
        output "read" { value = [local.port, local.disks] }
    "#;
    fleet.scratch.write("main.tf", format!("{recipe}{around}"));
    let path = format!(
        "{}:{}",
        binary("").display(),
        std::env::var("PATH").unwrap()
    );
    let tofu = |arguments: &[&str]| {
        Run::of(
            isolated(&fleet, &["tofu"])
                .args(arguments)
                .env("PATH", &path),
        )
        .ok()
    };
    tofu(&[
        "init",
        "-plugin-dir",
        &std::env::var("TOFU_PLUGINS").unwrap(),
    ]);
    tofu(&["apply", "-auto-approve"]);
    assert_eq!(
        tofu(&["output", "-json", "read"]).json(),
        json!(["8080", ["sda", "sdb"]])
    );
}

/// A native site whose host `web1` has a secret, and a plain parameter beside it.
fn site_with_secret() -> Fleet {
    let fleet = Fleet::new(&[]);
    let secret = Run::with_input(&mut fleet.command(&["secret", "encrypt"]), "hunter2").ok();
    let parameters = "parameters:\n  db:\n    port: 5432\n    password:";
    let host = format!("{parameters} {}", secret.stdout);
    fleet.site.write("hosts/web1.yml", host);
    fleet
}

#[test]
fn a_warning_never_joins_an_answer() {
    let fleet = site_with_secret();
    let pillar = wrapper(&fleet, "salt-pillar");
    let run = |text: &str| Run::of(Command::new("sh").args(["-c", text, &pillar]));
    run(r#""$0" web1"#).ok().says("`db:password` is secret");
    let joined = run(r#""$0" web1 2>&1"#).ok().json();
    assert_eq!(joined, json!({"db": {"port": 5432}}));
    run(r#""$0" web9 2>&1"#).fails().says("web9");
}

#[test]
#[ignore = "needs salt-call"]
fn salt_reads_the_pillar_of_a_host_with_a_secret_by_the_documented_recipe() {
    let fleet = site_with_secret();
    let page = std::fs::read_to_string(repository().join("docs/other-tools.md")).unwrap();
    let (_, recipe) = page.split_once("# /etc/salt/master\n").unwrap();
    let (recipe, _) = recipe.split_once("```").unwrap();
    let command = format!("{} -C {}", binary("imprint").display(), fleet.site.as_str());
    let recipe = recipe.replace("imprint -C /srv/site", &command);
    let root = fleet.scratch.join("salt");
    let settings = format!("id: web1\nroot_dir: {}\n{recipe}", root.display());
    fleet.scratch.write("salt/minion", settings);
    let call = ["salt-call", "--local", "-c", "salt", "--out", "json"];
    let answer = Run::of(isolated(&fleet, &call).args(["pillar.get", "db", "unmask=True"]));
    assert_eq!(answer.ok().json()["local"], json!({"port": 5432}));
}
