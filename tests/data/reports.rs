//! `show`, `explain` and `hosts` on a native site.

use imprint_tests::Fleet;
use serde_json::{Value, json};

use crate::{Files, hiera, reclass, show, tree};

pub const SITE: Files = &[
    ("imprint.yml", "name: test\n"),
    (
        "common/init.yml",
        "parameters:\n  web:\n    port: 80\n    names: [www]\n  version: '1.10'\n  answer: 'no'\n  mode: 0644\n\
         assign:\n  monitor: ['*']\n  vlan: [{provisioning: kvm}]\n",
    ),
    ("common/root/etc/sudoers", "root ALL\n"),
    ("roles/monitor.yml", ""),
    ("roles/vlan.yml", ""),
    ("roles/base.yml", ""),
    (
        "roles/web/init.yml",
        "has: [base]\nparameters:\n  web:\n    url: http://${host:name}:${web:port}\n    names: [shop]\n\
         files:\n  /etc/sudoers: {mode: 0440}\n",
    ),
    ("roles/web/root/etc/sudoers.part", "%web ALL\n"),
    (
        "hosts/web1.example.com.yml",
        "os: debian/12\nenvironment: live\nroles: [web]\nfacts: {provisioning: kvm}\nparameters:\n  web:\n    port: 8080\n",
    ),
    (
        "hosts/db1.example.com.yml",
        "environment: test\nexclude: [monitor]\nparameters:\n  ~web: {}\n",
    ),
];

/// `FILE:LINE` of each layer, with `!` before one that is overridden.
fn places(explained: &Value) -> Vec<String> {
    let place = |layer: &Value| {
        format!(
            "{}{}:{}",
            if layer["used"] == true { "" } else { "!" },
            layer["file"].as_str().unwrap(),
            layer["line"]
        )
    };
    explained["layers"]
        .as_array()
        .unwrap()
        .iter()
        .map(place)
        .collect()
}

fn explain(fleet: &Fleet, host: &str, subject: &str) -> Value {
    fleet
        .imprint(&["explain", host, subject, "--json"])
        .ok()
        .json()
}

#[test]
fn show_prints_yaml_that_reads_back_as_the_same_values() {
    let fleet = tree(SITE);
    let yaml = fleet.imprint(&["show", "web1"]).ok().stdout;
    let reread = tree(&[("nodes/n.yml", &yaml)]);
    let mut parameters = show(&reread, "n")["parameters"].clone();
    parameters.as_object_mut().unwrap().remove("_reclass_");
    assert_eq!(parameters, show(&fleet, "web1")["parameters"]);
}

#[test]
fn show_gives_one_key_every_host_or_a_host_of_facts() {
    let fleet = tree(SITE);
    assert_eq!(
        fleet.imprint(&["show", "WEB1", "web:url"]).ok().stdout,
        "http://web1.example.com:8080\n"
    );
    fleet
        .imprint(&["show", "web1", "web:prot"])
        .fails()
        .says("did you mean `web:port`?");
    fleet
        .imprint(&["show", "web1", "--environment", "test"])
        .fails()
        .says("it is in: live");
    let all = fleet
        .imprint(&["show", "--all", "web:port", "--json"])
        .ok()
        .json_lines();
    assert_eq!(
        all,
        [
            json!({"name": "db1.example.com", "value": null}),
            json!({"name": "web1.example.com", "value": 8080})
        ]
    );
    let unlisted = fleet
        .imprint(&[
            "show",
            "--fact",
            "role=web",
            "--fact",
            "provisioning=kvm",
            "--json",
        ])
        .ok()
        .json();
    assert_eq!(unlisted["roles"], json!(["monitor", "vlan", "base", "web"]));
    fleet.imprint(&["show"]).exits(2);
}

#[test]
fn show_all_prints_the_sound_hosts_and_fails_for_the_others() {
    let fleet = tree(SITE);
    fleet.site.write("hosts/bad.yml", "parameters: {a: '${b}'}");
    assert_eq!(
        fleet
            .imprint(&["show", "--all", "--json"])
            .fails()
            .says("host bad")
            .json_lines()
            .len(),
        2
    );
}

#[test]
fn explain_says_which_layer_won_and_follows_references() {
    let fleet = tree(SITE);
    let url = explain(&fleet, "web1", "web:url");
    assert_eq!(
        (places(&url), &url["refers_to"]),
        (
            vec!["roles/web/init.yml:4".into()],
            &json!(["host:name", "web:port"])
        )
    );
    assert_eq!(
        places(&url["references"][1]),
        ["!common/init.yml:3", "hosts/web1.example.com.yml:7"]
    );
    assert_eq!(
        places(&explain(&fleet, "web1", "web:names")),
        ["common/init.yml:4", "roles/web/init.yml:5"]
    );
    let text = "web:port = 8080\n  overridden  common/init.yml:3             port: 80\n  wins        hosts/web1.example.com.yml:7  port: 8080\n";
    assert_eq!(
        fleet.imprint(&["explain", "web1", "web:port"]).ok().stdout,
        text
    );
    fleet
        .imprint(&["explain", "db1", "web:port"])
        .ok()
        .says("is not set")
        .says("removes it");
    fleet
        .imprint(&["explain", "web1", "web:prot"])
        .fails()
        .says("did you mean `web:port`?");
}

#[test]
fn explain_works_in_reclass_and_hiera() {
    let database = explain(&tree(reclass::SHOP), "all1", "shop:database");
    assert_eq!(
        places(&database),
        [
            "!classes/tier/front.yml:9",
            "nodes/dev/all1.osl.example.com.yml:7"
        ]
    );
    let fleet = tree(hiera::REGIONS);
    assert_eq!(
        places(&explain(&fleet, "web1", "size")),
        ["!data/common/base.yaml:12", "data/environment/live.yaml:1"]
    );
    assert_eq!(
        places(&explain(&fleet, "web1", "ntp::config:servers")),
        ["data/common/base.yaml:9", "data/region/north.json:1"]
    );
    assert_eq!(
        explain(&fleet, "web1", "motd")["references"][0]["value"],
        "north-1a"
    );
    fleet
        .imprint(&["explain", "--fact", "environment=live", "size"])
        .ok()
        .says("live.yaml:1");
    fleet
        .imprint(&["explain", "web1", "web::shop"])
        .ok()
        .says("data/nodes/web1.example.com.yaml:2");
}

#[test]
fn explain_covers_files_and_roles() {
    let fleet = tree(SITE);
    let explain = |host, subject| fleet.imprint(&["explain", host, subject]);
    explain("web1", "/etc/sudoers")
        .ok()
        .says("mode 0440")
        .says("common/root/etc/sudoers")
        .says("roles/web/root/etc/sudoers.part");
    explain("web1", "/etc/sudoer")
        .fails()
        .says("did you mean `/etc/sudoers`?");
    explain("web1", "base")
        .ok()
        .says("included by web")
        .says("hosts/web1.example.com.yml:3");
    explain("db1", "monitor")
        .ok()
        .says("is not held")
        .says("common/init.yml:9")
        .says("excluded");
    explain("db1", "vlan").ok().says("no rule gives it");
}

#[test]
fn hosts_filters_by_role_environment_and_fact() {
    let fleet = tree(SITE);
    let listed = |filter: &[&str]| fleet.imprint(&[&["hosts"], filter].concat()).ok().stdout;
    assert_eq!(listed(&[]), "db1.example.com\nweb1.example.com\n");
    assert_eq!(listed(&["--environment", "test"]), "db1.example.com\n");
    for filter in [
        ["--role", "base"],
        ["--fact", "provisioning=kvm"],
        ["--fact", "os=debian"],
    ] {
        assert_eq!(listed(&filter), "web1.example.com\n");
    }
    assert_eq!(listed(&["--role", "web", "--environment", "test"]), "");
    assert_eq!(
        fleet.imprint(&["hosts", "--json"]).ok().json()[1]["environments"],
        json!(["live"])
    );
    fleet
        .imprint(&["hosts", "--role", "wbe"])
        .fails()
        .says("did you mean `web`?");
}
