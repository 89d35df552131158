//! What a person is told about a wrong site.

use crate::inspect::{refused, site};
use imprint_tests::Fleet;

#[test]
fn one_run_reports_every_error_with_its_line() {
    refused(&[
        (
            "roles/web/init.yml",
            "parameters: {web: {port: 80}}\npackges: [nginx]\nusers:\n  a: {uid: many}\n  b: {shel: /bin/sh}\n",
        ),
        ("roles/web/root/etc/site.j2", "# header\nlisten {{ web.prot }};\n"),
        ("roles/unused/root/etc/x.j2", "{% if %}"),
        ("hosts/a.yml", "roles: [web, wbe]\n"),
        ("hosts/b.yml", "parameters:\n  debug: no\n"),
        ("hosts/c.yml", "roles: []\nroles: [web]\n"),
        ("hosts/d.yml", "parameters:\n  url: ${nowhere}\n"),
        ("hosts/e.yml", "roles: [web\n"),
    ])
    .says("roles/web/init.yml:2:1")
    .says("did you mean `packages`?")
    .says("roles/web/init.yml:4:12")
    .says("did you mean `shell`?")
    .says("roles/web/root/etc/site.j2:2")
    .says("listen {{ web.prot }};")
    .says("did you mean `web.port`?")
    .says("roles/unused/root/etc/x.j2:1")
    .says("hosts/a.yml:1:14")
    .says("did you mean `web`?")
    .says("hosts/b.yml:2:10")
    .says("hosts/c.yml:2:1")
    .says("hosts/d.yml:2")
    .says("hosts/e.yml");
}

#[test]
fn one_error_on_many_hosts_is_shown_once() {
    let fleet = site(&[("common/root/etc/motd.j2", "{{ missing }}")]);
    for number in 0..42 {
        fleet.site.write(&format!("hosts/h{number}.yml"), "");
    }
    let run = fleet.imprint(&["check"]).fails().says("41 more hosts");
    assert_eq!(run.stderr.matches("error:").count(), 1);
    let report = fleet.imprint(&["check", "--json"]).fails().json();
    assert_eq!(
        (
            &report["problems"][0]["line"],
            &report["problems"][0]["host_count"]
        ),
        (&1.into(), &42.into())
    );
}

#[test]
fn a_build_with_any_error_publishes_nothing() {
    let fleet = Fleet::new(&[
        ("hosts/a/root/etc/x", "1"),
        ("hosts/b.yml", "roles: nothing"),
    ]);
    let build = || fleet.imprint(&["build", "--to", fleet.mirror.as_str()]);
    build().fails();
    assert!(!fleet.mirror.has(""));
    fleet.site.write("hosts/b.yml", "");
    build().ok();
    let published = fleet.mirror.files();
    fleet
        .site
        .write("hosts/a/root/etc/x", "2")
        .write("roles/unused.yml", "nonsense: 1");
    build().fails().says("roles/unused.yml:1");
    assert!(fleet.mirror.files() == published);
}

#[test]
fn what_would_be_silently_ignored_is_an_error() {
    refused(&[("hosts/h.yml", ""), ("hosts/h.yaml", "")]).says("same name");
    refused(&[("hosts/h.yml", ""), ("hosts/h/init.yml", "")]).says("keep one");
    refused(&[("hosts/ny/web1.yml", "")]).says("hosts/ny/web1.yml would not be read");
    refused(&[("roles/web.yml", "os: debian")]).says("only a host");
    refused(&[("roles/web.yml", "roles: [web]")]).says("`has`");
    refused(&[("common/scripts/install", "true")]).says("only a role");
    refused(&[("hosts/h.yml", "uses: ['web:port']")]).says("no parameter `web:port`");
    refused(&[("hosts/h.yml", "parameters: {step: 1}\nuses: [step]")])
        .says("IMPRINT_STEP, which scripts get already");
    refused(&[(
        "hosts/h.yml",
        "parameters: {m: {one: 1}}\nfiles: {'/${item:key}': {each: '${m}', content: x}}",
    )])
    .says("`item` has no key `key`, but name, value");
    refused(&[("hosts/h.yml", "services: {a: {reload: '/etc/a/*'}}")]).says("glob");
    refused(&[("hosts/h.yml", "files: {/a: {content: !secret forgotten}}")])
        .says("not age-encrypted");
    refused(&[("imprint.yml", "name: test\nmirorr: /x")]).says("did you mean `mirror`?");
    site(&[("common/scripts/pots", "true")])
        .imprint(&["check"])
        .ok()
        .says("did you mean `post`?");
}

#[test]
fn a_variable_error_points_at_the_value_and_the_declaration() {
    let role = r#"variables:
  "web:port": {type: int, default: 80, min: 1, max: 65535}
  "web:names": {type: list of string, default: [a]}
  "web:level": {one_of: [low, high], required: true}
"#;
    let check = |parameters: &str| {
        site(&[
            ("roles/web.yml", role),
            (
                "hosts/h.yml",
                &format!("roles: web\nparameters:\n  web: {parameters}"),
            ),
        ])
        .imprint(&["check"])
    };
    check("{level: low}").ok();
    check("{level: low, port: 70000}")
        .fails()
        .says("at most 65535")
        .says("hosts/h.yml:3")
        .says("roles/web.yml:2");
    check("{level: low, port: http}")
        .fails()
        .says("must be an integer");
    check("{level: low, names: [1]}")
        .fails()
        .says("each a string");
    check("{level: medium}").fails().says("one of low, high");
    check("{}")
        .fails()
        .says("`web:level` is required")
        .says("roles/web.yml:4");
}

#[test]
fn a_default_is_the_lowest_priority_and_is_replaced_whole() {
    let fleet = site(&[
        ("common.yml", "parameters: {port: 1, names: [b]}"),
        (
            "roles/r.yml",
            "variables: {port: {default: 2}, names: {default: [a]}, url: {default: 'x:${port}'}}",
        ),
        ("hosts/h.yml", "roles: r"),
    ]);
    assert_eq!(
        crate::inspect::show(&fleet, "h")["parameters"],
        serde_json::json!({"port": 1, "names": ["b"], "url": "x:1"})
    );
}
