//! Environments that share a host.

use crate::support::*;
use imprint_tests::{Fleet, Host};

const ROLE: &str = r#"
files:
  "/srv/${host:environment}/version": {content: "${version}"}
dirs: {"/var/log/${host:environment}": {}}
checks: {well: {run: '! grep -q bad "$IMPRINT_ROOT/srv/$IMPRINT_ENVIRONMENT/version"'}}
crontabs: [job]
"#;

fn environment(version: &str) -> String {
    format!("assign: {{app: [web1]}}\nparameters: {{version: {version}}}\n")
}

fn set_versions(fleet: &Fleet, alpha: &str, gamma: &str) {
    publish(
        fleet,
        &[
            ("environments/alpha.yml", &environment(alpha)),
            ("environments/gamma.yml", &environment(gamma)),
        ],
    );
}

fn versions(host: &Host) -> [String; 2] {
    ["alpha", "gamma"].map(|name| {
        std::fs::read_to_string(host.root.join(&format!("srv/{name}/version"))).unwrap_or_default()
    })
}

fn alpha_only() -> (Fleet, Host) {
    let files = [
        ("hosts/web1.yml", ""),
        ("roles/app/init.yml", ROLE),
        ("roles/app/cron.job", "* * * * * root true\n"),
        ("environments/alpha.yml", &environment("a1")),
        (
            "common/init.yml",
            &format!("steps: {{first: {{run: '{}', once: true}}}}", note("once")),
        ),
        ("common/root/etc/motd", "common"),
    ];
    let (fleet, host) = site_with(&files, |fleet| {
        for name in ["install", "uninstall"] {
            fleet.site.script(
                &format!("roles/app/scripts/{name}"),
                &note(&format!("{name} $IMPRINT_ENVIRONMENT")),
            );
        }
    });
    host.switch();
    assert_eq!(ran(&host), ["install alpha", "once"]);
    (fleet, host)
}

fn shared() -> (Fleet, Host) {
    let (fleet, host) = alpha_only();
    set_versions(&fleet, "a1", "g1");
    host.switch();
    assert_eq!(ran(&host), ["install gamma"]);
    (fleet, host)
}

#[test]
fn one_environment_can_be_switched_and_rolled_back_alone() {
    let (fleet, host) = shared();
    set_versions(&fleet, "a2", "g2");
    host.fetch(&["switch", "--only", "gamma"]).ok();
    assert_eq!(versions(&host), ["a1", "g2"]);
    set_versions(&fleet, "a2", "g3");
    host.switch();
    for expected in ["g2", "g1"] {
        host.fetch(&["rollback", "--only", "gamma"]).ok();
        assert_eq!(versions(&host), ["a2", expected]);
    }
    set_versions(&fleet, "a3", "g3");
    host.switch().says("rolled back");
    assert_eq!(versions(&host), ["a3", "g1"]);
    host.fetch(&["switch", "--only", "beta"])
        .fails()
        .says("not in the environment `beta`");
    assert!(ran(&host).is_empty());
}

#[test]
fn a_failing_environment_does_not_take_the_others_back() {
    let (fleet, host) = shared();
    set_versions(&fleet, "bad", "g2");
    host.fetch(&["switch"]).fails().says("app/well (alpha)");
    assert_eq!(versions(&host), ["a1", "g2"]);
    host.fetch(&["status"])
        .ok()
        .says("alpha: failed")
        .says("gamma: healthy");
    set_versions(&fleet, "bad", "g3");
    host.fetch(&["switch"]).fails().never_says("switching back");
    assert_eq!(versions(&host), ["a1", "g3"]);

    let fresh = fleet.enroll("web1");
    fresh.fetch(&["switch"]).fails();
    assert_eq!(
        (versions(&fresh), fresh.root.read("etc/motd")),
        (["".into(), "g3".into()], "common".into())
    );
}

#[test]
fn a_general_change_that_breaks_an_environment_is_taken_back() {
    let (fleet, host) = shared();
    let check = "checks: {motd: {run: '! grep -q bad \"$IMPRINT_ROOT/etc/motd\"'}}";
    publish(&fleet, &[("environments/gamma/roles/app.yml", check)]);
    host.switch();
    fleet.site.write("common/root/etc/motd", "bad");
    set_versions(&fleet, "a2", "g1");
    host.fetch(&["switch"]).fails();
    assert_eq!(
        (versions(&host), host.root.read("etc/motd")),
        (["a2".into(), "g1".into()], "common".into())
    );
}

#[test]
fn leaving_an_environment_removes_its_crontabs_and_keeps_its_logs() {
    let (fleet, host) = shared();
    host.root.write("var/log/gamma/today.log", "");
    publish(&fleet, &[("environments/gamma.yml", "")]);
    host.switch();
    assert_eq!(ran(&host), ["uninstall gamma"]);
    let paths = [
        "etc/cron.d/gamma-job",
        "etc/cron.d/alpha-job",
        "var/log/gamma/today.log",
        "etc/motd",
    ];
    assert_eq!(
        paths.map(|path| host.root.has(path)),
        [false, true, true, true]
    );
}

#[test]
fn wiping_removes_an_environments_declared_paths_and_no_others() {
    let (fleet, host) = shared();
    host.root
        .write("var/log/gamma/old/today.log", "")
        .write("var/log/alpha/today.log", "");
    publish(
        &fleet,
        &[(
            "environments/gamma.yml",
            "assign: {to_be_wiped: [web1]}\nparameters: {version: x}",
        )],
    );
    host.switch();
    assert_eq!(
        ["var/log/gamma", "srv/gamma", "var/log/alpha/today.log"].map(|path| host.root.has(path)),
        [false, false, true]
    );
    host.switch().says("up to date");
}

#[test]
fn a_host_that_moves_to_another_environment_keeps_its_roles() {
    let (fleet, host) = alpha_only();
    publish(
        &fleet,
        &[
            ("environments/alpha.yml", ""),
            ("environments/gamma.yml", &environment("g1")),
        ],
    );
    host.switch();
    host.fetch(&["rollback"]).ok();
    host.switch();
    assert_eq!(versions(&host), ["a1", ""]);
    publish(&fleet, &[("environments/gamma.yml", &environment("g2"))]);
    host.switch();
    assert_eq!(
        (versions(&host), ran(&host)),
        (["".into(), "g2".into()], vec![])
    );
}
