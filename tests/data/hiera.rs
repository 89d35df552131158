use imprint_tests::Fleet;
use serde_json::json;

use crate::{Files, show, tree, value};

const CONFIG: &str = "version: 5
defaults:
  datadir: data
  data_hash: yaml_data
hierarchy:
  - name: node
    path: nodes/%{trusted.certname}.yaml
  - name: region
    path: region/%{region}.json
    data_hash: json_data
  - name: environment
    path: environment/%{environment}.yaml
  - name: common
    glob: common/*.yaml
";

pub const REGIONS: Files = &[
    ("hiera.yaml", CONFIG),
    (
        "data/common/base.yaml",
        "lookup_options:\n  classes:\n    merge: unique\n  ^ntp:\n    merge: deep\nclasses:\n- ntp\nntp::config:\n  servers:\n  - pool\n  burst: no\nsize: small\nmotd: \"%{facts.os.name} in %{lookup('zone')}\"\n",
    ),
    (
        "data/region/north.json",
        "{\"zone\": \"north-1a\", \"ntp::config\": {\"servers\": [\"north\"]}}\n",
    ),
    ("data/environment/live.yaml", "size: large\n"),
    (
        "data/nodes/web1.example.com.yaml",
        "classes:\n- web::shop\n",
    ),
    (
        "facts/web1.example.com.yaml",
        "region: north\nenvironment: live\nos:\n  name: Debian\n  release:\n    major: '12'\n",
    ),
    (
        "facts/db1.example.com.json",
        "{\"name\": \"db1.example.com\", \"values\": {\"os\": {\"name\": \"RedHat\"}}}\n",
    ),
];

#[test]
fn every_key_is_looked_up_with_its_own_merge() {
    let fleet = tree(REGIONS);
    let web = show(&fleet, "web1");
    assert_eq!(web["roles"], json!(["web::shop", "ntp"]));
    assert_eq!(
        (&web["os"], &web["environment"]),
        (&json!("debian/12"), &json!("live"))
    );
    let expected = json!({
        "classes": ["web::shop", "ntp"], "size": "large", "zone": "north-1a", "motd": "Debian in north-1a",
        "ntp::config": {"servers": ["pool", "north"], "burst": false},
    });
    assert_eq!(web["parameters"], expected);
    assert_eq!(value(&fleet, "db1", "motd"), "RedHat in ");
    assert_eq!(value(&fleet, "web1", "ntp::config.servers.1"), "north");
}

#[test]
fn facts_can_come_from_the_command_line_or_another_folder() {
    let fleet = tree(REGIONS);
    fleet.site.remove("facts");
    fleet
        .imprint(&["show", "--all"])
        .fails()
        .says("no hosts")
        .says("--facts");
    let asked = [
        "show",
        "--fact",
        "region=north",
        "--fact",
        "os.name=Alpine",
        "motd",
    ];
    assert_eq!(fleet.imprint(&asked).ok().stdout, "Alpine in north-1a\n");
    assert_eq!(
        fleet
            .imprint(&[
                "show",
                "--fact",
                "region=x",
                "--environment",
                "live",
                "size"
            ])
            .ok()
            .stdout,
        "large\n"
    );
    fleet
        .scratch
        .write("elsewhere/app1.yaml", "region: north\n");
    assert_eq!(
        fleet
            .imprint(&["--facts", "elsewhere", "show", "app1", "zone"])
            .ok()
            .stdout,
        "north-1a\n"
    );
}

#[test]
fn role_folders_give_a_hierarchy_its_files() {
    let fleet = Fleet::new(REGIONS);
    fleet.site.write(
        "roles/ntp/init.yml",
        "files: {/etc/ntp.server: {content: '${ntp::config:servers:0}'}}",
    );
    fleet
        .site
        .write("roles/web/shop/root/etc/motd.j2", "{{ motd }}\n");
    fleet.site.write(
        "roles/ntp/root/etc/ntp.conf.j2",
        "{{ lookup('ntp::config').servers | join(' ') }}",
    );
    fleet.site.write("os/debian/root/etc/flavour", "apt\n");
    fleet.build();
    let web = fleet.enroll("web1");
    let db = fleet.enroll("db1");
    web.switch();
    db.switch();
    assert_eq!(web.root.read("etc/motd"), "Debian in north-1a\n");
    assert_eq!(db.root.read("etc/ntp.server"), "pool");
    assert_eq!(
        [&web, &db].map(|host| host.root.read("etc/ntp.conf")),
        ["pool north", "pool"]
    );
    assert!(web.root.has("etc/flavour") && !db.root.has("etc/flavour") && !db.root.has("etc/motd"));

    fleet
        .site
        .write("imprint.yml", "name: test\nroles_key: size\n");
    assert_eq!(show(&fleet, "web1")["roles"], json!(["large"]));
}

#[test]
fn other_backends_and_ciphertext_are_refused_by_name() {
    let fleet = tree(REGIONS);
    fleet.site.write(
        "hiera.yaml",
        format!("{CONFIG}  - {{name: vault, lookup_key: hiera_vault}}\n"),
    );
    fleet
        .imprint(&["show", "web1"])
        .fails()
        .says("`hiera_vault`")
        .says("hiera.yaml:15");

    fleet.site.write(
        "hiera.yaml",
        format!("{CONFIG}  - {{name: safe, lookup_key: eyaml_lookup_key, path: safe.eyaml}}\n"),
    );
    fleet.site.write(
        "data/safe.eyaml",
        "user: app\npassword: ENC[PKCS7,TUlJQmVRWUpLb1pJaHZjTkFRY0Q=]\n",
    );
    let refused = fleet
        .imprint(&["show", "web1"])
        .fails()
        .says("eyaml_lookup_key")
        .says("data/safe.eyaml:2");
    assert_eq!(refused.stdout, "");
    assert_eq!(value(&fleet, "web1", "user"), "app");
}

#[test]
fn errors_name_the_file_the_line_and_the_chain() {
    let fleet = tree(REGIONS);
    let refused = |data: &str| {
        fleet.site.write("data/common/more.yaml", data);
        fleet.imprint(&["show", "web1"]).fails()
    };
    refused("a: \"%{lookup('b')}\"\nb: \"%{alias('a')}\"\n")
        .says("a -> b -> a")
        .says("more.yaml:2:5");
    refused("a: \"x%{alias('size')}\"\n")
        .says("whole value")
        .says("more.yaml:1:6");
    refused("a: \"%{lokup('size')}\"\n").says("did you mean `lookup`?");
    refused("lookup_options: {size: {merge: hash}}\n")
        .says("takes maps")
        .says("live.yaml:1:1")
        .says("base.yaml:12:1");
    refused("lookup_options:\n  size: {merge: sideways}\n")
        .says("`sideways`")
        .says("more.yaml:2:3");
    fleet.site.write("hiera.yaml", ":backends: [yaml]\n");
    refused("").says("version: 5");
}

#[test]
fn neither_a_fact_nor_a_link_leads_out_of_the_site() {
    let fleet = tree(REGIONS);
    fleet
        .scratch
        .write("outside.json", "{\"zone\": \"stolen\"}");
    fleet
        .site
        .write("facts/spy.yaml", "region: ../../../outside\n");
    fleet
        .imprint(&["show", "spy"])
        .fails()
        .says("leads out of the site")
        .never_says("stolen");
    fleet.site.symlink(
        "data/common/link.yaml",
        fleet.scratch.join("outside.json").to_str().unwrap(),
    );
    fleet
        .imprint(&["show", "web1"])
        .fails()
        .says("leads out of the site")
        .never_says("stolen");
}

#[test]
fn a_sensitive_value_is_a_secret_wherever_it_goes() {
    let options = "lookup_options: {'^secret_': {convert_to: Sensitive, merge: first}}";
    let data = format!(
        "{options}\nsecret_word: canary-overridden\nsecret_pin: 987654\n\
         secret_map: {{keys: [canary-key], locked: false}}\nsame: \"%{{alias('secret_word')}}\"\n"
    );
    let template = "{{ same }} {{ secret_pin }} {{ secret_map['keys'][0] }}\
                    {% if secret_map.locked %} locked{% endif %}";
    let levels = "{version: 5, hierarchy: [{name: a, paths: [own.yaml, common.yaml]}]}";
    let fleet = imprint_tests::Fleet::new(&[
        ("hiera.yaml", levels),
        ("facts/h.json", r#"{"kernel": "Linux"}"#),
        ("data/common.yaml", &data),
        ("data/own.yaml", "{port: 80, secret_word: canary-word}"),
        ("common/root/etc/conf.j2", template),
    ]);
    fleet.build();
    let host = fleet.enroll("h");
    host.switch();
    assert_eq!(host.root.read("etc/conf"), "canary-word 987654 canary-key");
    assert_eq!(host.root.mode("etc/conf"), 0o600);

    let own = "{port: 80, secret_word: canary-next}";
    fleet.site.write("data/own.yaml", own);
    let commands: [&[&str]; 9] = [
        &["show", "h"],
        &["show", "h", "--json"],
        &["explain", "h", "secret_word"],
        &["explain", "h", "secret_map", "--json"],
        &["explain", "h", "same"],
        &["explain", "h", "port"],
        &["inventory", "puppet", "h"],
        &["diff", "--mirror", "mirror"],
        &["render", "h", "rendered"],
    ];
    for args in commands {
        let run = fleet.imprint(args).ok();
        run.never_says("canary").never_says("987654");
    }
    assert!(!fleet.scratch.read("rendered/etc/conf").contains("canary"));
    fleet.build().says("1 changed");

    let broken = "secret_word: canary-%{nosuch('x')}";
    fleet.site.write("data/own.yaml", broken);
    let check = fleet.imprint(&["check"]).fails();
    check.says("data/own.yaml").never_says("canary");
}
