use crate::support::*;
use imprint_tests::{Fleet, Run};
use std::time::{Duration, Instant};

const ROLE: &str = "roles/web/init.yml";
const CONFIG: &str = "roles/web/root/etc/app.conf";

fn note_all(fleet: &Fleet, role: &str) {
    for name in ["pre", "fix", "install", "post", "uninstall"] {
        let seen = "$(cat \"$IMPRINT_ROOT/etc/app.conf\" 2>/dev/null)";
        fleet.site.script(
            &format!("roles/{role}/scripts/{name}"),
            &note(&format!("{name} $IMPRINT_ROLE {seen}")),
        );
    }
}

#[test]
fn scripts_run_in_order_and_roles_are_installed_and_uninstalled_on_rollback_too() {
    let (fleet, host) = site_with(&[(ROLE, "has: [base]"), (CONFIG, "web")], |fleet| {
        ["base", "web", "db"]
            .iter()
            .for_each(|role| note_all(fleet, role));
    });
    host.switch();
    let arrival = [
        "pre base",
        "pre web",
        "fix base",
        "fix web",
        "install base",
        "install web",
        "post base web",
        "post web web",
    ];
    assert_eq!(ran(&host), arrival);
    host.switch();
    assert!(ran(&host).is_empty());

    publish(&fleet, &[("hosts/web1.yml", "roles: [db]")]);
    host.switch();
    assert_eq!(
        ran(&host),
        [
            "uninstall web web",
            "uninstall base web",
            "pre db web",
            "fix db web",
            "install db web",
            "post db"
        ]
    );
    host.fetch(&["rollback"]).ok();
    assert_eq!(
        ran(&host),
        [
            "uninstall db",
            "pre base",
            "pre web",
            "install base",
            "install web",
            "post base web",
            "post web web"
        ]
    );
}

#[test]
fn a_script_runs_only_when_its_layers_paths_scripts_or_values_change() {
    let files = [
        (ROLE, "uses: [port]"),
        ("common/init.yml", "parameters: {port: 80, other: 1}"),
        (CONFIG, "1"),
    ];
    let (fleet, host) = site_with(&files, |fleet| {
        fleet
            .site
            .script("roles/web/scripts/post", "\"$(dirname \"$0\")/lib/helper\"");
        fleet.site.write(
            "roles/web/scripts/lib/helper",
            format!(
                "#!/bin/sh\n{}",
                note("$IMPRINT_HOST $IMPRINT_PORT $(cat \"$IMPRINT_CHANGED_FILE\")")
            ),
        );
    });
    host.switch();
    assert_eq!(ran(&host), ["web1 80 /etc/app.conf"]);
    for (path, text, expected) in [
        ("common/root/etc/motd", "other layer", &[][..]),
        ("common/init.yml", "parameters: {port: 80, other: 2}", &[]),
        ("common/init.yml", "parameters: {port: 81}", &["web1 81"]),
        ("roles/web/scripts/lib/more", "", &["web1 81"]),
        (CONFIG, "2", &["web1 81 /etc/app.conf"]),
    ] {
        publish(&fleet, &[(path, text)]);
        host.switch();
        assert_eq!(ran(&host), expected, "{path}");
    }
}

#[test]
fn what_fix_did_is_reproduced_by_repair_and_rollback() {
    let (fleet, host) = site_with(
        &[
            (CONFIG, "one\n"),
            ("roles/web/root/etc/dropped", ""),
            ("common/root/etc/foreign", ""),
        ],
        |fleet| {
            let body = "[ \"$PWD\" = \"$IMPRINT_STAGE\" ] && [ ! -e etc/foreign ] || exit 1\n\
                    echo $$ >>etc/app.conf; chmod 640 etc/app.conf; rm etc/dropped; mkdir -m 700 made; ln -s app.conf etc/link";
            fleet
                .site
                .script("roles/web/scripts/fix", &format!("{body}\n{}", note("fix")));
        },
    );
    host.switch();
    let fixed = snapshot(&host);
    assert!(
        fixed["etc/app.conf"].starts_with("file 640 one\n") && !fixed.contains_key("etc/dropped")
    );
    assert_eq!(
        (&*fixed["made"], &*fixed["etc/link"]),
        ("folder 700", "link app.conf")
    );
    publish(&fleet, &[(CONFIG, "two\n")]);
    host.switch();
    assert_eq!(ran(&host), ["fix", "fix"]);

    host.fetch(&["gc", "--saved"]).ok();
    host.fetch(&["rollback"]).ok();
    host.root.remove("etc/app.conf");
    host.switch();
    assert_eq!((snapshot(&host), ran(&host)), (fixed, vec![]));
}

#[test]
fn early_files_are_in_place_for_pre_and_go_again_if_the_switch_fails() {
    let (_fleet, host) = site_with(
        &[
            (
                ROLE,
                "files: {/etc/repo/list: {content: early, early: true}}",
            ),
            (CONFIG, "late"),
        ],
        |fleet| {
            fleet.site.script(
                "roles/web/scripts/pre",
                &format!(
                    "cd \"$IMPRINT_ROOT\"; {}; exit 1",
                    note("$(cat etc/repo/list etc/app.conf)")
                ),
            );
        },
    );
    let before = snapshot(&host);
    host.fetch(&["switch"]).fails();
    assert_eq!(
        (ran(&host), snapshot(&host)),
        (vec!["early".to_owned()], before)
    );
}

#[test]
fn a_crash_after_an_early_file_does_not_lose_what_its_change_calls_for() {
    let role = format!(
        "files: {{/etc/app.conf: {{early: true}}}}\nsteps: {{a: {{run: '{}', on_change: [/etc/]}}}}",
        note("step")
    );
    let (fleet, host) = site_with(&[(ROLE, &role), (CONFIG, "1")], |fleet| {
        fleet.site.script(
            "roles/web/scripts/pre",
            "! rm \"$IMPRINT_ROOT/crash\" || kill -9 $PPID",
        );
    });
    host.switch();
    ran(&host);
    host.root.write("crash", "");
    publish(&fleet, &[(CONFIG, "2")]);
    assert_eq!(host.fetch(&["switch"]).code, None);
    host.switch();
    assert_eq!(ran(&host), ["step"]);
}

#[test]
fn a_script_that_starts_a_daemon_does_not_hang_the_run() {
    let (_fleet, host) = site_with(&[], |fleet| {
        let daemon = format!(
            "while [ -d \"$IMPRINT_ROOT\" ] && [ ! -e \"$IMPRINT_ROOT/go\" ]; do sleep 0.05; done; echo alive && {}",
            note("alive")
        );
        fleet
            .site
            .script("roles/web/scripts/post", &format!("({daemon}) &"));
    });
    host.switch();
    host.root.write("go", "");
    eventually(|| host.root.has("ran"));
}

#[test]
fn a_hanging_script_is_named_and_ended_with_its_process_group() {
    let (_fleet, host) = site_with(
        &[("imprint.yml", "name: test\nscript_timeout: 1s")],
        |fleet| {
            fleet.site.script(
                "roles/web/scripts/pre",
                &format!("sleep 600 & {}; echo still here; wait", note("$!")),
            );
        },
    );
    host.fetch(&["switch"])
        .fails()
        .says("the pre script of roles/web timed out after 1 s")
        .says("still here");
    let child = ran(&host).remove(0);
    eventually(|| {
        let state = Run::of(
            std::process::Command::new("sh").args(["-c", &format!("cat /proc/{child}/stat")]),
        )
        .stdout;
        state.is_empty() || state.contains(") Z")
    });
}

#[test]
fn a_script_that_stops_the_agent_leaves_a_state_that_the_next_run_finishes() {
    let (_fleet, host) = site_with(
        &[
            (CONFIG, "1"),
            (
                ROLE,
                &format!("steps: {{last: {{run: '{}'}}}}", note("step")),
            ),
        ],
        |fleet| {
            let once = "[ -e \"$IMPRINT_ROOT/stopped\" ] || { touch \"$IMPRINT_ROOT/stopped\"; kill -9 $PPID; exit; }";
            fleet.site.script(
                "roles/web/scripts/post",
                &format!("{once}\n{}", note("post")),
            );
        },
    );
    assert_eq!(host.fetch(&["switch"]).code, None);
    assert_eq!(status(&host)["outcome"], "pending");
    host.switch();
    assert_eq!(
        (ran(&host), generation(&host)),
        (vec!["post".into(), "step".into()], 1)
    );
}

#[test]
fn a_script_that_always_stops_the_agent_is_not_run_for_ever() {
    let (_fleet, host) = site_with(&[], |fleet| {
        _ = fleet.site.script("roles/web/scripts/post", "kill -9 $PPID")
    });
    assert_eq!(
        [host.fetch(&["switch"]).code, host.fetch(&["switch"]).code],
        [None, None]
    );
    host.switch().says("taking it as done");
    host.switch().says("up to date");
}

#[test]
fn a_script_that_calls_fetch_does_not_wait_for_itself() {
    let fetch = format!(
        "'{}' --root \"$IMPRINT_ROOT\"",
        imprint_tests::binary("fetch").display()
    );
    let (_fleet, host) = site_with(&[], |fleet| {
        _ = fleet.site.script(
            "roles/web/scripts/pre",
            &format!("{fetch} status && {fetch} hold"),
        )
    });
    host.fetch(&["switch"])
        .fails()
        .says("a script cannot run this");
}

#[test]
fn a_validator_judges_the_staged_file_and_stops_a_bad_one() {
    let role = "files: {/etc/app.conf: {validate: 'grep -q good {}'}}";
    let (fleet, host) = site(&[(ROLE, role), (CONFIG, "good")]);
    host.switch();
    let before = snapshot(&host);
    publish(&fleet, &[(CONFIG, "bad"), ("roles/web/root/etc/other", "")]);
    host.fetch(&["switch"])
        .fails()
        .says("the validator of /etc/app.conf failed");
    assert_eq!(snapshot(&host), before);
}

#[test]
fn a_validator_of_real_paths_sees_every_new_file_of_the_scope() {
    let role = "files: {/etc/app.conf: {validate: '! grep -q bad \"$IMPRINT_ROOT\"/etc/app.d/*'}}";
    let (fleet, host) = site(&[
        (ROLE, role),
        (CONFIG, ""),
        ("roles/web/root/etc/app.d/one", "good"),
    ]);
    host.switch();
    let before = snapshot(&host);
    publish(&fleet, &[("roles/web/root/etc/app.d/two", "bad")]);
    host.fetch(&["switch"]).fails().says("validator");
    assert_eq!(snapshot(&host), before);
}

#[test]
fn a_reboot_file_runs_everything_once_more() {
    let steps = format!(
        "steps: {{each: {{run: '{}'}}, single: {{run: '{}', once: true}}}}",
        note("each"),
        note("single")
    );
    let (_fleet, host) = site_with(&[(ROLE, &steps)], |fleet| note_all(fleet, "web"));
    host.switch();
    ran(&host);
    host.root.write("etc/imprint/.reboot", "");
    host.switch();
    host.switch();
    assert_eq!(ran(&host), ["pre web", "fix web", "post web", "each"]);
    assert!(!host.root.has("etc/imprint/.reboot") && generation(&host) == 1);
}

#[test]
fn the_site_can_have_everything_run_again_periodically() {
    let (_fleet, host) = site_with(
        &[("imprint.yml", "name: test\npoll: {rerun: 1s}")],
        |fleet| {
            fleet.site.script("roles/web/scripts/post", &note("post"));
        },
    );
    host.switch();
    ran(&host);
    eventually(|| {
        host.switch()
            .says("generation 1")
            .stderr
            .contains("running the post script")
    });
}

fn eventually(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(
            started.elapsed() < Duration::from_secs(60),
            "it never happened"
        );
        std::thread::sleep(Duration::from_millis(100));
    }
}
