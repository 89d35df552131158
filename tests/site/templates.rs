use crate::inspect::{refused, render, secret, site};
use imprint_tests::Fleet;

fn output(parameters: &str, template: &str) -> String {
    render(
        &site(&[
            ("hosts/h.yml", &format!("parameters: {parameters}")),
            ("common/root/out.html.j2", template),
        ]),
        "h",
    )
    .read("out.html")
}

#[test]
fn values_come_out_as_they_were_typed() {
    let parameters = "{version: 1.10, mode: 0644, ports: 22:22, on: true, nothing: , tag: '<b>&'}";
    assert_eq!(
        output(
            parameters,
            "{{ version }} {{ mode }} {{ ports }} {{ on }} [{{ nothing | default('', true) }}] {{ tag }}\n"
        ),
        "1.10 0644 22:22 true [] <b>&\n"
    );
    assert_eq!(
        output(
            "{a: 'no', m: {80: x, k: [1]}}",
            "{{ a | bool }} {{ m[80] }} {{ m.k[-1] }} {{ m.items() | length }} {{ m | tojson }}"
        ),
        r#"false x 1 2 {"80": "x", "k": [1]}"#
    );
}

#[test]
fn quoting_filters_keep_text_text() {
    let parameters = r#"{v: "it's 100% $HOME"}"#;
    assert_eq!(
        output(parameters, "{{ v | quote }}"),
        r"'it'\''s 100% $HOME'"
    );
    assert_eq!(
        output(parameters, "{{ v | cron_quote }}"),
        r"'it'\''s 100'\%' $HOME'"
    );
    assert_eq!(
        output(parameters, "{{ v | unit_quote }}"),
        r#""it's 100%% $$HOME""#
    );
}

#[test]
fn an_include_is_found_in_the_most_specific_layer() {
    let fleet = site(&[
        (
            "common/root/out.j2",
            "{% from 'macros.j2' import twice %}{% include 'piece.j2' %} {{ twice('x') }}",
        ),
        (
            "common/macros.j2",
            "{% macro twice(text) %}{{ text }}{{ text }}{% endmacro %}",
        ),
        ("common/piece.j2", "common"),
        ("roles/web/piece.j2", "web"),
        ("hosts/a.yml", ""),
        ("hosts/b.yml", "roles: web"),
    ]);
    assert_eq!(
        (
            render(&fleet, "a").read("out"),
            render(&fleet, "b").read("out")
        ),
        ("common xx".into(), "web xx".into())
    );
}

/// One build renders each template once for each set of values that it reads, which must not mix hosts up.
#[test]
fn a_template_extends_another() {
    let fleet = site(&[
        ("common/base.j2", "<{% block a %}1{% endblock %}>"),
        (
            "hosts/h/root/out.j2",
            "{% extends 'base.j2' %}{% block a %}{{ super() }}2{% endblock %}",
        ),
    ]);
    assert_eq!(render(&fleet, "h").read("out"), "<12>");
}

#[test]
fn hosts_that_share_a_template_each_get_their_own_text() {
    let template = "{% if a.on %}{{ a.x }}{% else %}{{ b | default('none') }}{% endif %} {{ list | length }} {{ map | list }} {% include 'piece' %}";
    let fleet = Fleet::new(&[
        (
            "common/init.yml",
            "parameters: {a: {on: false, x: 1}, list: [], map: {}}",
        ),
        ("common/root/out.j2", template),
        ("common/piece", "common"),
        ("roles/r6/piece", "own"),
    ]);
    let variants = [
        "{}",
        "{a: {on: true}}",
        "{a: {on: true, x: 2}}",
        "{b: set}",
        "{list: [1]}",
        "{map: {k: 1}}",
        "{}",
    ];
    for (number, parameters) in variants.iter().enumerate() {
        fleet.site.write(
            &format!("roles/r{number}/init.yml"),
            format!("parameters: {parameters}"),
        );
        fleet
            .site
            .write(&format!("hosts/h{number}.yml"), format!("roles: r{number}"));
    }
    fleet.build();
    let mut seen = std::collections::BTreeSet::new();
    for name in (0..variants.len()).map(|number| format!("h{number}")) {
        let host = fleet.enroll(&name);
        host.switch();
        assert_eq!(host.root.read("out"), render(&fleet, &name).read("out"));
        seen.insert(host.root.read("out"));
    }
    assert_eq!(seen.len(), variants.len());
}

#[test]
fn hosts_lists_the_holders_of_a_role_in_this_environment() {
    let fleet = Fleet::new(&[
        (
            "roles/lb/root/out.j2",
            "{% for h in hosts('web') %}{{ h.name }} {{ h.facts.ip }} {{ h.parameters.port }};{% endfor %}{{ hosts('web', 'test') | join }}",
        ),
        ("roles/web/shop.yml", ""),
        ("hosts/lb.yml", "environment: prod\nroles: lb"),
        (
            "hosts/b.yml",
            "environment: prod\nroles: web::shop\nfacts: {ip: 2}\nparameters: {port: 81}",
        ),
        (
            "hosts/a.yml",
            "environment: prod\nroles: web\nfacts: {ip: 1}",
        ),
        ("hosts/c.yml", "environment: test\nroles: web"),
    ]);
    fleet.site.write(
        "roles/web/init.yml",
        format!(
            "parameters: {{port: 80, token: {}}}",
            secret(&fleet, "canary")
        ),
    );
    assert_eq!(render(&fleet, "lb").read("out"), "a 1 80;b 2 81;c");

    fleet.site.write(
        "roles/lb/root/out.j2",
        "{{ hosts('web')[0].parameters.token }}",
    );
    fleet
        .imprint(&["build", "--to", fleet.mirror.as_str()])
        .fails()
        .says("`hosts()` gives all that a host has but its secrets")
        .never_says("canary");
    fleet
        .site
        .write("roles/lb/root/out.j2", "{{ hosts('wbe') }}");
    fleet
        .imprint(&["check"])
        .fails()
        .says("roles/lb/root/out.j2:1")
        .says("did you mean `web`?");
}

#[test]
fn a_parameter_named_hosts_does_not_hide_the_function() {
    let fleet = site(&[
        ("roles/r.yml", "parameters: {hosts: [x]}"),
        ("hosts/h.yml", "roles: r"),
        ("common/root/out.j2", "{{ hosts[0] }} {{ hosts('r')[0] }}"),
    ]);
    assert_eq!(render(&fleet, "h").read("out"), "x h");
}

#[test]
fn an_error_after_reading_a_secret_does_not_show_it() {
    let fleet = Fleet::new(&[("common/root/out.j2", "{{ password | bool }}")]);
    fleet.site.write(
        "hosts/h.yml",
        format!("parameters: {{password: {}}}", secret(&fleet, "canary")),
    );
    fleet
        .imprint(&["build", "--to", fleet.mirror.as_str()])
        .fails()
        .says("common/root/out.j2:1")
        .never_says("canary");
}

#[test]
fn runaway_templates_are_stopped() {
    let run = |template: &str| {
        refused(&[("hosts/h.yml", ""), ("common/root/out.j2", template)]).says("common/root/out.j2")
    };
    run("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}")
        .says("limit");
    run("{% for a in range(9999) %}{{ 'x' * 99999 }}{% endfor %}").says("64 MiB");
    run("{% set a = namespace(s='x') %}{% for _ in range(60) %}{% set a.s = a.s ~ a.s %}{% endfor %}").says("256 MiB");
    run("{% include 'root/out.j2' %}").says("recursion");
}
