use imprint_tests::{Fleet, Run};
use serde_json::json;

use crate::{Files, show, tree, value};

/// A shop with a production site in Lisbon and a development site in Oslo.
pub const SHOP: Files = &[
    (
        "classes/location/oslo.yml",
        "parameters:\n  timezone: Europe/Oslo\n  ntp:\n    server: time.no.example.com\n",
    ),
    (
        "classes/location/lisbon.yml",
        "parameters:\n  timezone: Europe/Lisbon\n  ntp:\n    server: time.pt.example.com\n",
    ),
    (
        "classes/tier/front.yml",
        "applications:\n- httpd\n- shop\nparameters:\n  httpd:\n    bind: 0.0.0.0\n  shop:\n    version: 3.5\n    database: db.example.com\n    banner: Shop ${shop:version} in ${timezone}\n",
    ),
    (
        "classes/tier/store.yml",
        "applications:\n- mariadb\nparameters:\n  mariadb:\n    bind: 0.0.0.0\n",
    ),
    (
        "nodes/live/front1.lis.example.com.yml",
        "classes:\n- tier.front\n- location.lisbon\n",
    ),
    (
        "nodes/dev/all1.osl.example.com.yml",
        "classes:\n- tier.front\n- tier.store\n- location.oslo\nparameters:\n  shop:\n    database: localhost\n",
    ),
];

#[test]
fn a_node_merges_its_classes_depth_first() {
    let node = show(&tree(SHOP), "all1.osl.example.com");
    assert_eq!(node["roles"], json!(["httpd", "shop", "mariadb"]));
    let shop =
        json!({"version": 3.5, "database": "localhost", "banner": "Shop 3.5 in Europe/Oslo"});
    assert_eq!(node["parameters"]["shop"], shop);
    assert_eq!(
        node["parameters"]["_reclass_"]["name"]["full"],
        "all1.osl.example.com"
    );
    assert_eq!(node["environment"], "base");
}

#[test]
fn role_folders_give_an_inventory_its_files() {
    let fleet = Fleet::new(SHOP);
    fleet.site.write(
        "roles/shop/root/etc/shop.conf.j2",
        "db={{ shop.database }} ntp={{ ntp.server }}\n",
    );
    fleet.site.script(
        "roles/mariadb/scripts/install",
        "touch \"$IMPRINT_ROOT/installed\"",
    );
    fleet
        .site
        .write("common/root/etc/timezone.j2", "{{ timezone }}\n");
    fleet.build();
    let dev = fleet.enroll("all1");
    let live = fleet.enroll("front1");
    dev.switch();
    live.switch();
    assert_eq!(
        dev.root.read("etc/shop.conf"),
        "db=localhost ntp=time.no.example.com\n"
    );
    assert_eq!(live.root.read("etc/timezone"), "Europe/Lisbon\n");
    assert!(dev.root.has("installed") && !live.root.has("installed"));

    fleet.site.write(
        "classes/location/lisbon.yml",
        "parameters: {timezone: UTC, ntp: {server: pool}}",
    );
    fleet.build();
    live.switch();
    assert_eq!(
        live.root.read("etc/shop.conf"),
        "db=db.example.com ntp=pool\n"
    );
}

#[test]
fn a_secret_in_a_class_reaches_the_host_and_no_report() {
    let fleet = Fleet::new(&[("nodes/db1.yml", "{classes: [db], applications: [db]}")]);
    let secret = Run::with_input(&mut fleet.command(&["secret", "encrypt"]), "hunter2")
        .ok()
        .stdout;
    fleet.site.write(
        "classes/db.yml",
        format!("parameters:\n  url: db://app:${{password}}@db\n  password: {secret}"),
    );
    fleet
        .site
        .write("roles/db/root/etc/db.url.j2", "{{ url }}\n");
    assert_eq!(value(&fleet, "db1", "url"), "<secret>");
    fleet.build();
    let host = fleet.enroll("db1");
    host.switch();
    assert_eq!(
        (host.root.read("etc/db.url"), host.root.mode("etc/db.url")),
        ("db://app:hunter2@db\n".into(), 0o600)
    );
}

#[test]
fn queries_see_the_exports_of_their_environment() {
    let asks = "peers: '$[ exports:ip if exports:tier == self:tier and exports:ip != self:ip ]'";
    let fleet = tree(&[
        (
            "classes/member.yml",
            &format!("exports: {{ip: '${{ip}}', tier: '${{tier}}'}}\nparameters: {{{asks}}}"),
        ),
        (
            "nodes/a.yml",
            "{classes: [member], parameters: {ip: 1, tier: web}}",
        ),
        (
            "nodes/b.yml",
            "{classes: [member], parameters: {ip: 2, tier: web}}",
        ),
        (
            "nodes/c.yml",
            "{classes: [member], parameters: {ip: 3, tier: db}}",
        ),
        (
            "nodes/d.yml",
            "{classes: [member], environment: lab, parameters: {ip: 4, tier: web}}",
        ),
        (
            "nodes/e.yml",
            "parameters: {all: '$[ +AllEnvs if exports:tier == web ]'}",
        ),
    ]);
    assert_eq!(value(&fleet, "a", "peers"), json!({"b": 2}));
    assert_eq!(value(&fleet, "d", "peers"), json!({}));
    assert_eq!(value(&fleet, "e", "all"), json!(["a", "b", "d"]));

    fleet
        .site
        .write("nodes/f.yml", "exports: {ip: '${nowhere}'}");
    fleet
        .imprint(&["show", "a"])
        .fails()
        .says("nodes/f.yml:1:16")
        .says("this query needs it");
    assert_eq!(value(&fleet, "e", "all"), json!(["a", "b", "d"]));
}

#[test]
fn the_config_file_moves_names_and_maps_nodes() {
    let config = "inventory_base_uri: /srv/reclass\nnodes_uri: targets\ncompose_node_name: true\n\
                  ignore_class_notfound: true\nclass_mappings: ['/^(\\w+)\\./ zone.\\\\1 optional']\n";
    let fleet = tree(&[
        ("reclass-config.yml", config),
        (
            "classes/zone/eu.yml",
            "parameters: {zone: eu, port: '${unset::80}'}",
        ),
        ("targets/eu/web.yml", ""),
    ]);
    fleet
        .imprint(&["show", "eu.web", "port"])
        .ok()
        .says("80")
        .says("warning")
        .says("no class `optional`");
    fleet
        .site
        .write("reclass-config.yml", "storage_type: yaml_git\n");
    fleet
        .imprint(&["show", "eu.web"])
        .fails()
        .says("yaml_git")
        .says("reclass-config.yml:1");
}

#[test]
fn a_duplicate_key_keeps_the_last_with_a_warning_and_tabs_stay() {
    let fleet = tree(&[(
        "nodes/n.yml",
        "parameters:\n  a: 1\n  a: 2\n  b: \"${a}\\t${a}\"\n",
    )]);
    let run = fleet
        .imprint(&["show", "n", "b", "--json"])
        .ok()
        .says("nodes/n.yml:3:3")
        .says("appears twice");
    assert_eq!(run.json(), "2\t2");
}

#[test]
fn errors_name_the_file_the_line_and_the_chain() {
    let fleet = tree(&[
        ("classes/a.yml", "classes:\n- b\n"),
        ("classes/b.yml", "classes:\n- a\n"),
        ("classes/web.yml", "classes:\n- bsae\n"),
        (
            "classes/base.yml",
            "parameters:\n  url: ${address}\n  address: x:${prot}\n  port: 80\n",
        ),
        ("nodes/looped.yml", "classes: [a]"),
        ("nodes/lost.yml", "classes: [web]"),
        ("nodes/one.yml", "classes: [base]"),
        ("nodes/two.yml", "classes: [base]"),
        ("nodes/sums.yml", "parameters: {script: 'echo $[1+2]'}"),
    ]);
    let refused = |host| fleet.imprint(&["show", host]).fails();
    refused("looped")
        .says("a -> b -> a")
        .says("classes/b.yml:2:3")
        .says("classes/a.yml:2:3");
    refused("lost")
        .says("classes/web.yml:2:3")
        .says("did you mean `base`?")
        .says("nodes/lost.yml:1:11");
    refused("one")
        .says("classes/base.yml:3:14")
        .says("did you mean `port`?")
        .says("url: ${address}");
    refused("sums").says("query cannot be read");
    refused("--all").says("the same error on 1 more host");
}
