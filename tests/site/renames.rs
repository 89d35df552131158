//! `renamed_from` on roles and steps.

use crate::inspect::commit;
use imprint_tests::{Fleet, Host};

const HINT: &str = "looks like a rename";

fn log(word: &str) -> String {
    format!("echo {word} >>\"$IMPRINT_ROOT/ran\"")
}

/// Writes a role with scripts and two steps, each of which notes that it ran.
fn write_role(fleet: &Fleet, path: &str, renamed_from: &str) {
    let steps = format!(
        "steps:\n  create:\n    once: true\n    run: {}\n  tune:\n    run: {}",
        log("create"),
        log("tune")
    );
    fleet.site.write(
        &format!("roles/{path}/init.yml"),
        format!("renamed_from: [{renamed_from}]\n{steps}"),
    );
    for script in ["install", "uninstall"] {
        fleet
            .site
            .script(&format!("roles/{path}/scripts/{script}"), &log(script));
    }
}

/// A host that has switched to the site as it is, with an empty log.
fn switched(fleet: &Fleet) -> Host {
    fleet.build();
    let host = fleet.enroll("h");
    host.switch();
    assert!(host.root.read("ran").contains("create"));
    host.root.write("ran", "");
    host
}

#[test]
fn a_chain_of_renames_and_the_way_back_run_nothing() {
    let fleet = Fleet::new(&[("hosts/h.yml", "roles: a::inner")]);
    write_role(&fleet, "a", "");
    write_role(&fleet, "a/inner", "");
    let host = switched(&fleet);
    let late = switched(&fleet);

    fleet
        .site
        .remove("roles")
        .write("hosts/h.yml", "roles: b::inner");
    write_role(&fleet, "b", "a");
    write_role(&fleet, "b/inner", "");
    fleet.build();
    host.switch();

    fleet
        .site
        .remove("roles")
        .write("hosts/h.yml", "roles: c::core");
    write_role(&fleet, "c", "b, a");
    write_role(&fleet, "c/core", "c::inner");
    fleet.build();
    host.switch();
    late.switch();

    for generation in ["2", "1", "3", "1"] {
        host.fetch(&["rollback", generation]).ok();
    }
    late.fetch(&["rollback"]).ok();
    assert_eq!(host.root.read("ran"), "");
    assert_eq!(late.root.read("ran"), "");
}

#[test]
fn a_step_keeps_its_history_under_a_new_name_and_in_another_role() {
    for once in [true, false] {
        let step = |name: &str, former: &str| {
            format!(
                "steps:\n  {name}:\n    once: {once}\n    renamed_from: [{former}]\n    run: {}",
                log("create")
            )
        };
        let fleet = Fleet::new(&[
            ("hosts/h.yml", "roles: [a, b]"),
            ("common.yml", &step("first", "")),
            ("roles/a.yml", ""),
            ("roles/b.yml", ""),
        ]);
        let host = switched(&fleet);
        let moves = [
            ("common.yml", "roles/a.yml", "second", "/first"),
            ("roles/a.yml", "roles/a.yml", "third", "second"),
            ("roles/a.yml", "roles/b.yml", "third", "a/third"),
        ];
        for (from, to, name, former) in moves {
            commit(&fleet);
            fleet.site.write(from, "").write(to, step(name, ""));
            fleet
                .imprint(&["diff"])
                .ok()
                .says(&format!("`renamed_from: [{former}]`"));
            fleet.site.write(to, step(name, former));
            fleet
                .imprint(&["diff"])
                .ok()
                .never_says(HINT)
                .never_says("will run");
            fleet.build();
            host.switch();
        }
        for generation in ["3", "2", "1"] {
            host.fetch(&["rollback", generation]).ok();
        }
        assert_eq!(host.root.read("ran"), "");
    }
}

#[test]
fn diff_points_out_a_renamed_role_and_the_mend_alone_reaches_the_host() {
    let fleet = Fleet::new(&[
        ("hosts/h.yml", "roles: old"),
        ("roles/unlike/root/etc/x", ""),
    ]);
    write_role(&fleet, "old", "");
    let host = switched(&fleet);
    commit(&fleet);
    fleet
        .site
        .remove("roles/old")
        .write("hosts/h.yml", "roles: unlike");
    fleet.imprint(&["diff"]).ok().never_says(HINT);

    fleet.site.write("hosts/h.yml", "roles: new");
    write_role(&fleet, "new", "");
    let diff = fleet.imprint(&["diff"]).ok().says("`renamed_from: [old]`");
    assert_eq!(diff.stdout.matches(HINT).count(), 1);
    fleet.build();

    write_role(&fleet, "new", "old");
    fleet
        .imprint(&["diff"])
        .ok()
        .never_says(HINT)
        .never_says("will run");
    fleet.build().says("1 changed");
    host.switch();
    assert_eq!(host.root.read("ran"), "");
}

#[test]
fn a_name_that_cannot_be_inherited_is_an_error() {
    let cases = [
        ("renamed_from: b", "", "the role `b`, which still exists"),
        ("renamed_from: a", "", "the role `a`, which still exists"),
        (
            "renamed_from: x",
            "renamed_from: x",
            "both `a` and `b` are renamed from the role `x`",
        ),
        ("renamed_from: db/x", "", "`db/x` is not the name of a role"),
        (
            "steps: {s: {run: x, renamed_from: t}, t: {run: y}}",
            "",
            "the step `a/t`, which still exists",
        ),
        (
            "steps: {s: {run: x, renamed_from: u}, t: {run: y, renamed_from: u}}",
            "",
            "both `a/s` and `a/t` are renamed from the step `a/u`",
        ),
    ];
    for (a, b, message) in cases {
        let fleet = Fleet::new(&[
            ("hosts/h.yml", "roles: a"),
            ("roles/a.yml", a),
            ("roles/b.yml", b),
        ]);
        let run = fleet.imprint(&["check"]).fails().says(".yml:1");
        assert_eq!(run.output().matches(message).count(), 1, "{}", run.output());
    }
}
