//! How layers give files.

use crate::inspect::{refused, render, show, site};
use imprint_tests::Fleet;
use serde_json::json;

#[test]
fn the_default_hierarchy_goes_from_general_to_specific() {
    let layers = [
        "common",
        "os/rhel",
        "os/rocky",
        "os/rocky/9",
        "domains/ny.example.com",
        "environments/prod",
        "roles/base",
        "roles/db",
        "roles/db/postgres",
        "os/rocky/roles/db",
        "environments/prod/roles/db",
        "hosts/db1.ny.example.com",
        "environments/prod/hosts/db1.ny.example.com",
    ];
    let fleet = site(&[]);
    for layer in layers {
        let own = match layer {
            "os/rocky" => "has: rhel",
            "roles/db" => "has: base",
            "hosts/db1.ny.example.com" => "os: rocky/9\nenvironment: prod\nroles: db::postgres",
            _ => "",
        };
        fleet.site.write(
            &format!("{layer}/init.yml"),
            format!("{own}\nparameters: {{seen: [{layer}], last: {layer}}}"),
        );
        fleet
            .site
            .write(&format!("{layer}/root/etc/seen.part"), layer);
    }
    let shown = show(&fleet, "db1");
    assert_eq!(shown["roles"], json!(["base", "db", "db::postgres"]));
    assert_eq!(
        shown["parameters"],
        json!({"seen": layers, "last": layers[12]})
    );
    assert_eq!(render(&fleet, "db1").read("etc/seen"), layers.join("\n"));
}

#[test]
fn a_stated_hierarchy_can_use_facts() {
    let fleet = site(&[
        (
            "imprint.yml",
            "name: test\nhierarchy: [common, 'racks/r${facts:rack}', 'roles/${role}', 'hosts/${name}']",
        ),
        ("common.yml", "parameters: {switch: none}"),
        ("racks/r7.yml", "parameters: {switch: seven}"),
        ("hosts/a.yml", "facts: {rack: 7}"),
        ("hosts/b.yml", ""),
    ]);
    assert_eq!(show(&fleet, "a")["parameters"]["switch"], "seven");
    assert_eq!(show(&fleet, "b")["parameters"]["switch"], "none");
    fleet.site.write("racks/r8.yml", "paramters: {}");
    fleet.imprint(&["check"]).fails().says("racks/r8.yml:1");
}

#[test]
fn a_whole_replaces_and_a_part_appends() {
    let fleet = site(&[
        ("common/root/etc/a", "common\n"),
        ("common/root/etc/b.whole", "common\n"),
        ("roles/web/root/etc/a.part.j2", "{{ host.name }}\n"),
        ("roles/web/root/etc/b.part", "role\n"),
        ("hosts/h/root/etc/b", "host\n"),
        ("hosts/h/root/etc/literal.j2.whole", "{{ kept }}"),
        ("hosts/h.yml", "roles: web"),
    ]);
    let files = render(&fleet, "h");
    assert_eq!(files.read("etc/a"), "common\nh\n");
    assert_eq!(files.read("etc/b"), "host\n");
    assert_eq!(files.read("etc/literal.j2"), "{{ kept }}");
}

#[test]
fn unrelated_roles_cannot_give_different_files_for_one_path() {
    let fleet = site(&[
        ("roles/a/root/etc/x", "a"),
        ("roles/b/root/etc/x", "b"),
        ("hosts/h.yml", "roles: [a, b]"),
    ]);
    fleet
        .imprint(&["check"])
        .fails()
        .says("roles/a/root/etc/x")
        .says("roles/b/root/etc/x");
    fleet.site.write("roles/b/init.yml", "has: a");
    assert_eq!(render(&fleet, "h").read("etc/x"), "b");
    fleet
        .site
        .remove("roles/b/init.yml")
        .write("hosts/h/root/etc/x", "host");
    assert_eq!(render(&fleet, "h").read("etc/x"), "host");
    fleet
        .site
        .remove("hosts/h")
        .write("roles/b/root/etc/x", "a");
    fleet.imprint(&["check"]).ok();
}

#[test]
fn declared_files_take_sources_content_and_each() {
    let role = r#"
parameters: {sites: [{name: a, port: 1}, {name: b, port: 2}], zones: {x: 10, y: 20}}
files:
  "/etc/sites/${item:name}": {each: "${sites}", source: site.j2, mode: 640}
  "/etc/zones/${item:name}": {each: "${zones}", content: "${item:value} on ${host:short}"}
  /etc/link: {link: ../run/x}
  /etc/gone: {absent: true}
dirs:
  /srv/app/: {source: tree, mode: 0750, file_mode: 0600}
"#;
    let fleet = site(&[
        ("common/root/etc/gone", "x"),
        ("roles/web/init.yml", role),
        ("roles/web/site.j2", "role {{ item.port }}"),
        ("roles/web/tree/lib/a.j2", "{{ host.short }}"),
        ("roles/zzz/site.j2", "another role's"),
        ("hosts/h.example.com.yml", "roles: [web, zzz]"),
        ("hosts/special/init.yml", "roles: web"),
        ("hosts/special/site.j2", "host {{ item.port }}"),
    ]);
    let files = render(&fleet, "h");
    assert_eq!(
        (files.read("etc/sites/b"), files.mode("etc/sites/b")),
        ("role 2".into(), 0o640)
    );
    assert_eq!(files.read("etc/zones/y"), "20 on h");
    assert_eq!(
        std::fs::read_link(files.join("etc/link")).unwrap().to_str(),
        Some("../run/x")
    );
    assert!(!files.has("etc/gone"));
    assert_eq!(
        (
            files.read("srv/app/lib/a"),
            files.mode("srv/app/lib"),
            files.mode("srv/app/lib/a")
        ),
        ("h".into(), 0o750, 0o600)
    );
    assert_eq!(render(&fleet, "special").read("etc/sites/a"), "host 1");
}

#[test]
fn links_programs_and_big_binary_files_reach_the_host_unchanged() {
    let mut random = fastrand::Rng::with_seed(1);
    let big: Vec<u8> = (0..9_000_001).map(|_| random.u8(..)).collect();
    let fleet = Fleet::new(&[
        ("hosts/h.yml", ""),
        ("common/root/var/empty/.gitkeep", ""),
        ("common/root/etc/nothing", ""),
    ]);
    fleet
        .site
        .write("common/root/opt/big.bin", &big)
        .write("common/root/opt/small.bin", b"\0\xff\r\n");
    fleet
        .site
        .symlink("common/root/etc/localtime", "/usr/share/zoneinfo/UTC")
        .script("common/root/bin/tool", "true");
    fleet.build();
    let host = fleet.enroll("h");
    host.switch();
    assert!(std::fs::read(host.root.join("opt/big.bin")).unwrap() == big);
    assert_eq!(
        std::fs::read(host.root.join("opt/small.bin")).unwrap(),
        b"\0\xff\r\n"
    );
    assert_eq!(
        std::fs::read_link(host.root.join("etc/localtime"))
            .unwrap()
            .to_str(),
        Some("/usr/share/zoneinfo/UTC")
    );
    assert_eq!(
        (host.root.mode("bin/tool"), host.root.read("etc/nothing")),
        (0o755, String::new())
    );
    assert_eq!(
        std::fs::read_dir(host.root.join("var/empty"))
            .unwrap()
            .count(),
        0
    );
}

#[test]
fn a_symlink_cannot_pull_in_the_build_machines_files() {
    let declared = ("roles/web/init.yml", "files: {/etc/x: {source: leak}}");
    for (link, target, other) in [
        ("roles/web/leak", "outside/secret", declared),
        ("roles/web/leak", "site/.git/config", declared),
        (
            "roles/web/scripts/post",
            "outside/secret",
            ("roles/web/init.yml", ""),
        ),
        (
            "roles/web/init.yml",
            "outside/secret",
            ("roles/web/root/a", ""),
        ),
        ("roles/web/root", "outside", ("roles/web/init.yml", "")),
        ("roles/web", "outside", ("common.yml", "")),
        (
            "roles/web/inc",
            "outside/secret",
            ("roles/web/root/a.j2", "{% include 'inc' %}"),
        ),
    ] {
        let fleet = site(&[
            ("hosts/h.yml", "roles: web"),
            (".git/config", "canary: 1"),
            other,
        ]);
        fleet.scratch.write("outside/secret", "canary: 1");
        fleet
            .site
            .symlink(link, fleet.scratch.join(target).to_str().unwrap());
        fleet
            .imprint(&["check"])
            .fails()
            .says("leads out of the site")
            .never_says("canary");
    }
    refused(&[(
        "hosts/h.yml",
        "files: {/etc/x: {source: ../../../../etc/passwd}}",
    )])
    .says("no layer has");
}

#[test]
fn a_name_that_cron_or_sudo_would_skip_is_caught() {
    refused(&[("hosts/h/root/etc/cron.d/backup.sh", "")])
        .says("cron would ignore /etc/cron.d/backup.sh");
    refused(&[("hosts/h/root/etc/sudoers.d/first.last", "")]).says("sudo would ignore");
    refused(&[
        ("hosts/h/init.yml", "environment: v1.2\ncrontabs: job"),
        ("hosts/h/cron.job", ""),
    ])
    .says("/etc/cron.d/v1.2-job");
}

#[test]
fn paths_that_cannot_be_held_are_refused() {
    refused(&[("common/root/etc/x", ""), ("hosts/h/root/etc/x/y", "")])
        .says("/etc/x/y is inside /etc/x");
    refused(&[("hosts/h.yml", "files: {/etc/../x: {content: a}}")])
        .says("hosts/h.yml:1")
        .says("`..`");
    refused(&[("hosts/h.yml", "files: {etc/x: {content: a}}")]).says("does not start with `/`");
    refused(&[("hosts/h/root/var/lib/imprint/state", "")]).says("belongs to `fetch`");
    refused(&[
        ("hosts/h/root/etc/motd", ""),
        ("hosts/h.yml", "files: {/etc/mtod: {mode: 600}}"),
    ])
    .says("did you mean `/etc/motd`?");
}
