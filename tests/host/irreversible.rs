//! Steps after which there is no going back.

use crate::support::*;
use imprint_tests::{Fleet, Host};

const ROLE: &str = "roles/web/init.yml";
const CODE: &str = "roles/web/root/etc/code";

fn upgraded_to(role: &str) -> (Fleet, Host) {
    let (fleet, host) = site(&[(CODE, "one")]);
    host.switch();
    publish(&fleet, &[(ROLE, role), (CODE, "two")]);
    (fleet, host)
}

#[test]
fn a_failure_goes_back_only_until_the_step_has_started() {
    let migrate = "migrate: {run: 'true', irreversible: true}";
    let early = "migrate: {run: 'true', irreversible: true, stage: start_load}";
    for (role, stays) in [
        (
            format!("steps: {{{migrate}}}\nchecks: {{app: {{run: 'false'}}}}"),
            true,
        ),
        (
            format!("steps: {{{migrate}, later: {{run: 'false'}}}}"),
            true,
        ),
        (
            format!("steps: {{{}}}", migrate.replace("'true'", "'false'")),
            true,
        ),
        (
            format!(
                "steps: {{{}}}",
                migrate.replace('}', ", directory: /missing}")
            ),
            false,
        ),
        (
            format!("steps: {{earlier: {{run: 'false'}}, {migrate}}}"),
            false,
        ),
        (
            format!(
                "steps: {{{}}}\nchecks: {{app: {{run: 'false'}}}}",
                migrate.replace('}', ", when: 'exit 1'}")
            ),
            false,
        ),
        (
            format!("steps: {{{early}}}\nchecks: {{app: {{run: 'false'}}}}"),
            true,
        ),
        (
            format!("steps: {{{}}}", early.replace("'true'", "'false'")),
            true,
        ),
        (
            format!("steps: {{{early}}}\nfiles: {{/etc/code: {{validate: 'false {{}}'}}}}"),
            true,
        ),
        (
            format!("steps: {{{migrate}}}\nfiles: {{/etc/code: {{validate: 'false {{}}'}}}}"),
            false,
        ),
    ] {
        let (_fleet, host) = upgraded_to(&role);
        let first = host.fetch(&["switch"]).fails();
        assert_eq!(
            first.output().contains("irreversible step web/migrate"),
            stays,
            "{role}\n{}",
            first.output()
        );
        host.fetch(&["switch"]).fails();
        assert_eq!(
            host.root.read("etc/code"),
            if stays { "two" } else { "one" },
            "{role}"
        );
    }
}

#[test]
fn a_kill_during_the_step_does_not_open_the_way_back() {
    let run = "cd \"$IMPRINT_ROOT\"; [ -e started ] || { touch started; kill -9 $PPID; }; false";
    let (_fleet, host) = upgraded_to(&format!(
        "steps: {{migrate: {{run: '{run}', irreversible: true}}}}"
    ));
    assert_eq!(host.fetch(&["switch"]).code, None);
    host.fetch(&["switch"]).fails().says("not switching back");
    assert_eq!(host.root.read("etc/code"), "two");
}

#[test]
fn a_rollback_across_it_takes_force_and_later_releases_go_back_as_ever() {
    let role = "steps: {migrate: {run: 'true', irreversible: true}}\n";
    let (fleet, host) = upgraded_to(role);
    host.switch();
    publish(
        &fleet,
        &[
            (ROLE, &format!("{role}checks: {{app: {{run: 'false'}}}}")),
            (CODE, "bad"),
        ],
    );
    host.fetch(&["switch"]).fails().says("; switching back");
    publish(&fleet, &[(ROLE, role), (CODE, "three")]);
    host.switch();

    host.fetch(&["rollback", "1"])
        .fails()
        .says("web/migrate")
        .says("--force");
    host.fetch(&["rollback", "0", "--dry-run"])
        .ok()
        .says("web/migrate");
    assert_eq!(host.root.read("etc/code"), "three");
    host.fetch(&["rollback"]).ok();
    host.fetch(&["rollback"]).fails();
    assert_eq!(host.root.read("etc/code"), "two");
    host.fetch(&["rollback", "--force"]).ok();
    host.fetch(&["rollback"]).ok();
    assert!(!host.root.has("etc/code"));
}

#[test]
fn going_back_never_runs_it() {
    let step = r#"run: 'cat "$IMPRINT_ROOT/etc/code" >>"$IMPRINT_ROOT/migrated"', irreversible: true, on_change: [/etc/code]"#;
    let role = format!("steps: {{migrate: {{{step}}}}}");
    let (fleet, host) = upgraded_to(&role);
    host.switch();
    publish(&fleet, &[(CODE, "three")]);
    host.switch();
    host.fetch(&["rollback", "--force"]).ok();
    assert_eq!(host.root.read("migrated"), "twothree");

    // This release fails before its migration, and is switched back.
    fleet.site.script("roles/web/scripts/post", "false");
    publish(&fleet, &[(CODE, "four")]);
    host.fetch(&["switch"]).fails().says("switching back");
    assert_eq!(host.root.read("etc/code"), "two");
    assert_eq!(host.root.read("migrated"), "twothree");
}
