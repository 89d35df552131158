//! A template that takes too much memory is one host's error, however it grows.

use imprint_tests::Fleet;

const TOO_MUCH: &str = "the template takes more than the limit of 256 MiB of memory";

/// `big` is a megabyte of text, and `nested` a list that holds it 2^40 times at almost no cost.
const PRELUDE: &str = "{% set big = 'x' * 1000000 %}{% set n = namespace(s=big, nested=[big]) %}\
    {% for _ in range(40) %}{% set n.nested = [n.nested, n.nested] %}{% endfor %}\
    {% set nested = n.nested %}";

const DOUBLING: &str = "{% for _ in range(40) %}{% set n.s = n.s ~ n.s %}{% endfor %}";

fn runaway(growth: &str) -> String {
    format!("{PRELUDE}{growth}")
}

#[test]
fn every_kind_of_growth_is_reported_in_json() {
    let kinds = [
        DOUBLING,
        "{% for _ in range(40) %}{% set n.s = n.s + n.s %}{% endfor %}",
        "{% set all = [big * 99, big * 99, big * 99] %}",
        "{% set all = ([big] * 9999) | join %}",
        "{% set all = ''.join([big] * 9999) %}",
        "{% set all = nested ~ '' %}",
        "{% set all = ([big] * 9999) | tojson %}",
        "{% set all = '{:9999999999}'.format('x') %}",
        "{% set all = big | indent(500000000, true) %}",
        "{% set all = big | replace('x', 'x' * 500) %}",
        "{% set all = big | regex_replace('x', big) %}",
        "{% set all %}{% for _ in range(999) %}{{ big }}{% endfor %}{% endset %}",
        "{% macro all() %}{{ big * 60 }}{{ all() }}{% endmacro %}{{ all() | length }}",
        "{% include 'doubling.j2' %}",
    ];
    for growth in kinds {
        let fleet = Fleet::new(&[
            ("hosts/sound.yml", ""),
            ("hosts/h/root/out.j2", &runaway(growth)),
            ("hosts/h/doubling.j2", DOUBLING),
        ]);
        let report = fleet.imprint(&["check", "--json"]).exits(1).json();
        let problems = report["problems"].as_array().unwrap();
        assert_eq!(problems.len(), 1, "{growth}: {report}");
        assert_eq!(problems[0]["message"], TOO_MUCH, "{growth}");
        assert_eq!(problems[0]["file"], "hosts/h/root/out.j2", "{growth}");
        assert_eq!(problems[0]["hosts"], serde_json::json!(["h"]), "{growth}");
    }
}

#[test]
fn keep_going_publishes_the_other_hosts() {
    let fleet = Fleet::new(&[("common/root/etc/motd.j2", "one")]);
    // More hosts run away than a template is tried on.
    let runaways = ["a", "b", "c", "d", "e", "f", "g", "h"];
    for name in runaways {
        fleet
            .site
            .write(&format!("hosts/{name}.yml"), "roles: [greedy]");
    }
    fleet
        .site
        .write("hosts/sound.yml", "")
        .write("roles/greedy/root/out.j2", "");
    fleet.build();

    fleet
        .site
        .write("common/root/etc/motd.j2", "two")
        .write("roles/greedy/root/out.j2", runaway(DOUBLING));
    let mirror = fleet.mirror_url();
    fleet
        .imprint(&["build", "--to", &mirror, "--keep-going"])
        .exits(1)
        .says(TOO_MUCH);
    for (name, motd) in [("sound", "two"), ("a", "one"), ("h", "one")] {
        let host = fleet.enroll(name);
        host.switch();
        assert_eq!(host.root.read("etc/motd"), motd, "{name}");
    }
}

#[test]
fn the_data_of_a_step_has_the_same_limit() {
    let fleet = Fleet::new(&[
        (
            "hosts/h/init.yml",
            "steps: {load: {type: sql, source: data.j2}}",
        ),
        (
            "hosts/h/data.j2",
            &runaway("{{ '{:9999999999}'.format('x') }}"),
        ),
        ("types/sql", "#!/bin/sh\n"),
    ]);
    fleet.imprint(&["check"]).exits(1).says(TOO_MUCH);
    fleet
        .imprint(&["explain", "h", "/etc/motd"])
        .exits(1)
        .says(TOO_MUCH);
}
