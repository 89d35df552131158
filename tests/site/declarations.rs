//! What accounts, packages, services and steps become in a bundle.

use crate::inspect::{refused, render, scopes};
use imprint_tests::Fleet;
use serde_json::json;

#[test]
fn a_later_layer_changes_single_fields() {
    let fleet = Fleet::new(&[
        (
            "common.yml",
            "users: {a: {uid: 5, groups: [x], ssh_keys: [k1]}, b: {uid: 6, ssh_keys: [k1]}}\npackages: [vim, telnet]",
        ),
        (
            "hosts/h.yml",
            "users: {a: {groups: y, shell: /bin/sh}, ~b: {ssh_keys: []}}\npackages: [{name: telnet, absent: true}, {name: git, version: 2.10}]",
        ),
    ]);
    let scope = &scopes(&fleet, "h")[0];
    assert_eq!(
        scope["users"],
        json!([{"name": "a", "uid": 5, "groups": ["x", "y"], "shell": "/bin/sh", "ssh_keys": ["k1"]}, {"name": "b", "ssh_keys": []}])
    );
    assert_eq!(
        scope["packages"],
        json!([{"name": "vim"}, {"name": "telnet", "absent": true}, {"name": "git", "version": "2.10"}])
    );
}

#[test]
fn a_version_that_is_none_is_refused() {
    let check = |version: &str| {
        let host = format!("packages: [{{name: tool, version: '{version}'}}]");
        Fleet::new(&[("hosts/h.yml", &host)]).imprint(&["check"])
    };
    for version in ["latest", "v1.2", "1.x", "1.2-", "a:1", "1:2:3"] {
        check(version)
            .fails()
            .says("is not a package version")
            .says("hosts/h.yml:1");
    }
    for version in ["1", "1:2.39.5-0+deb12u2", "2.0~rc1", "1^git1-1.el9"] {
        check(version).ok();
    }
}

#[test]
fn declarations_can_come_from_parameters() {
    let host = "parameters: {team: {a: {uid: 5}}, tools: [vim, git]}\nusers: '${team}'\npackages: [curl, '${tools}']";
    let scope = &scopes(&Fleet::new(&[("hosts/h.yml", host)]), "h")[0];
    assert_eq!(scope["users"], json!([{"name": "a", "uid": 5}]));
    assert_eq!(
        scope["packages"],
        json!([{"name": "curl"}, {"name": "vim"}, {"name": "git"}])
    );
}

#[test]
fn names_that_a_tool_would_take_for_more_are_refused() {
    for declaration in [
        "packages: ['--purge']",
        "packages: [sudo-]",
        "packages: ['a b']",
        "services: ['a;b']",
        "users: {'-r': {}}",
        "users: {a: {comment: \"x\\nroot::0:0\"}}",
        "users: {a: {ssh_keys: [\"k1\\nk2\"]}}",
        "users: {root: {absent: true}}",
        "files: {/x: {content: a, owner: 'a b'}}",
    ] {
        refused(&[("hosts/h.yml", declaration)]).says("hosts/h.yml:1");
    }
    refused(&[("hosts/h.yml", "users: {root: {password: hunter2}}")])
        .says("must be a hash")
        .never_says("hunter2");
}

#[test]
fn units_init_scripts_and_crontabs_become_files() {
    let fleet = Fleet::new(&[
        (
            "roles/app/init.yml",
            "services: {'app-${host:environment}': {unit: app.service.j2}, old: {init: old.sh, state: stopped}}\ncrontabs: tidy",
        ),
        (
            "roles/app/app.service.j2",
            "[Unit]\nDescription={{ host.environment }}\n",
        ),
        ("roles/app/old.sh", "#!/bin/sh\n"),
        (
            "roles/app/cron.tidy",
            "0 * * * * root tidy {{ host.environment }}",
        ),
        ("hosts/h.yml", "environment: alpha\nroles: app"),
    ]);
    let files = render(&fleet, "h");
    assert_eq!(
        files.read("etc/systemd/system/app-alpha.service"),
        "[Unit]\nDescription=alpha\n"
    );
    assert_eq!(files.mode("etc/init.d/old"), 0o755);
    assert_eq!(
        files.read("etc/cron.d/alpha-tidy"),
        "0 * * * * root tidy alpha\n"
    );
    let services = &scopes(&fleet, "h")[0]["services"];
    assert_eq!(
        services[0]["restart"],
        json!(["/etc/systemd/system/app-alpha.service"])
    );
    assert_eq!(
        (&services[1]["running"], &services[1]["enabled"]),
        (&json!(false), &json!(false))
    );
}

#[test]
fn steps_are_ordered_at_build() {
    let steps = "steps:\n  last: {run: a, after: middle}\n  middle: {run: b}\n  first: {run: c, before: middle}\n  early: {run: d, stage: start_load}\n  off: {run: e, when: '${wanted}'}";
    let fleet = Fleet::new(&[
        ("roles/r.yml", steps),
        ("hosts/h.yml", "roles: r\nparameters: {wanted: false}"),
    ]);
    let scope = scopes(&fleet, "h");
    let names: Vec<_> = scope[0]["steps"]
        .as_array()
        .unwrap()
        .iter()
        .map(|step| step["name"].clone())
        .collect();
    assert_eq!(names, ["r/early", "r/first", "r/middle", "r/last"]);
    refused(&[(
        "hosts/h.yml",
        "steps: {a: {run: x, after: b}, b: {run: x, after: c}, c: {run: x, after: a}}",
    )])
    .says("a -> b -> c -> a");
    refused(&[(
        "hosts/h.yml",
        "steps: {a: {run: x, after: bb}, b: {run: x}}",
    )])
    .says("did you mean `b`?");
    refused(&[(
        "hosts/h.yml",
        "steps: {a: {run: x, after: b, stage: start_load}, b: {run: x}}",
    )])
    .says("cannot come after");
}

#[test]
fn values_reach_commands_scripts_and_step_types_as_data() {
    let hostile = r#"a  b'"; touch $IMPRINT_ROOT/hacked; $(touch $IMPRINT_ROOT/hacked)"#;
    let role = r#"
uses: ["app:text"]
steps:
  shell: {run: "printf '%s|' ${app:text} \"${app:text}\" '${app:text}' > $IMPRINT_ROOT/shell"}
  typed: {type: note, data: {text: "${app:text}"}}
"#;
    let fleet = Fleet::new(&[
        ("roles/app/init.yml", role),
        (
            "roles/app/scripts/post",
            "printf %s \"$IMPRINT_APP_TEXT\" > $IMPRINT_ROOT/script",
        ),
        ("types/note.sh", "#!/bin/sh\ncat > $IMPRINT_ROOT/typed"),
        (
            "hosts/h.yml",
            &format!(
                "roles: app\nparameters: {{app: {{text: {}}}}}",
                json!(hostile)
            ),
        ),
    ]);
    fleet.build();
    let host = fleet.enroll("h");
    host.switch();
    assert_eq!(host.root.read("shell"), format!("{hostile}|").repeat(3));
    assert_eq!(host.root.read("script"), hostile);
    assert_eq!(
        host.root.read("typed"),
        json!({"text": hostile}).to_string()
    );
    assert!(!host.root.has("hacked"));
}
