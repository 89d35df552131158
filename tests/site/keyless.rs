//! `check` and `diff` have placeholders where a build has secrets.

use crate::inspect::{commit, secret};
use imprint_tests::Fleet;

fn site_with_secrets() -> Fleet {
    let fleet = Fleet::new(&[("hosts/h.yml", "parameters: {n: 1, by_port: {'5432': db}}")]);
    let secrets = [
        ("encoded", "aGk="),
        ("port", "5432"),
        ("login", "ada:hunter2"),
        ("flag", "yes"),
    ];
    let lines = secrets.map(|(name, plain)| format!("  {name}: {}\n", secret(&fleet, plain)));
    fleet.site.write(
        "common/init.yml",
        format!("parameters:\n{}", lines.concat()),
    );
    fleet
}

#[test]
fn a_site_that_builds_passes_check() {
    let fleet = site_with_secrets();
    let templates = [
        "{{ encoded | b64decode }}",
        "{{ port | int + 1 }}",
        "{{ '%05d' % (port | int) }}",
        "{{ port | float }}",
        "{{ flag | bool }}",
        "{{ nope | default(1) }}\n{{ login.split(':')[1] }}",
        "{% set user, password = login.split(':') %}{{ password }}",
        "{{ login.index(':') }}",
        "{{ by_port[port] }}",
        "{% set it = port %}{{ it }}{{ it | int }}",
    ];
    for (number, template) in templates.iter().enumerate() {
        fleet
            .site
            .write(&format!("common/root/{number}.j2"), template);
    }
    fleet.site.write(
        "common/root/etc/cron.d/job.j2",
        "{{ port[:1] | int }} * * * * root true\n",
    );
    fleet.build();
    fleet.imprint(&["check"]).ok().says("only a build reads");
    fleet.site.remove("common/root/etc");
    fleet.imprint(&["check"]).ok().never_says("warning");

    for condition in [
        "flag != 'yes'",
        "':' not in login",
        "login | length > 12",
        "port is ne '5432'",
    ] {
        let template = format!("{{% if {condition} %}}{{{{ unset }}}}{{% endif %}}");
        fleet.site.write("common/root/branch.j2", template);
        fleet.build();
        fleet
            .imprint(&["check"])
            .ok()
            .says("warning")
            .says("`unset`");
    }
}

#[test]
fn a_mistake_beside_a_secret_is_still_an_error() {
    let fleet = site_with_secrets();
    for template in [
        "{{ login }}{{ nope }}",
        "{% if login %}{{ login | quote }}{{ nope }}{% endif %}",
        "{{ encoded | b64decode | tojson }}{{ nope }}",
        "{{ login | upper }}{{ n | nope }}",
    ] {
        fleet.site.write("common/root/a.j2", template);
        fleet.imprint(&["check"]).fails().says("common/root/a.j2:1");
    }
}

#[test]
fn diff_misses_no_change_behind_a_look_into_a_secret() {
    for template in [
        "{{ port | int + n }}",
        "{% if flag == 'yes' %}{{ n }}{% endif %}",
    ] {
        let fleet = site_with_secrets();
        fleet.site.write("common/root/a.j2", template);
        commit(&fleet);
        fleet.imprint(&["diff"]).ok().says("No changes");
        fleet.site.write("hosts/h.yml", "parameters: {n: 2}");
        fleet
            .imprint(&["diff"])
            .ok()
            .says("/a may change")
            .says("looks into a secret");
    }
}

#[test]
fn diff_blanks_a_secret_that_a_filter_has_encoded() {
    let fleet = site_with_secrets();
    commit(&fleet);
    let filters = ["b64encode", "upper", "urlencode", "tojson"];
    let template = filters
        .map(|it| format!("{{{{ login | {it} }}}}"))
        .join(" ");
    fleet.site.write("common/root/a.j2", template);
    fleet
        .imprint(&["diff"])
        .ok()
        .says(r#"+<secret> <secret> <secret> "<secret>""#);
}
