use crate::support::*;
use imprint_tests::{Fleet, Run};

fn set_secrets(fleet: &Fleet, value: &str, key: &str) {
    let secret = Run::with_input(&mut fleet.command(&["secret", "encrypt"]), value)
        .ok()
        .stdout;
    fleet.site.write(
        "common/init.yml",
        format!("parameters:\n  password: {secret}"),
    );
    let path = fleet.site.join("roles/web/root/etc/tls.key.age");
    let _ = std::fs::remove_file(&path);
    fleet.site.write("roles/web/root/etc/plain", "");
    Run::with_input(
        &mut fleet.command(&["secret", "encrypt", "--to", path.to_str().unwrap()]),
        key,
    )
    .ok();
}

const ROLE: (&str, &str) = (
    "roles/web/init.yml",
    "uses: [password]\nfiles: {/etc/db: {content: 'pass=${password}'}}",
);

#[test]
fn a_secret_is_in_no_output_diff_log_or_world_readable_file() {
    let (fleet, host) = site_with(&[ROLE], |fleet| {
        set_secrets(fleet, "canary-one", "first\ncanary-key-one\n")
    });
    host.root.write("etc/db", "canary-stock");
    let mut runs = vec![host.fetch(&["diff"]).ok(), host.switch()];
    assert_eq!(
        [host.root.mode("etc/db"), host.root.mode("etc/tls.key")],
        [0o600; 2]
    );

    set_secrets(&fleet, "canary-two", "first\ncanary-key-two\n");
    for name in ["pre", "post"] {
        let body = "cd \"$IMPRINT_ROOT\"; echo \"with $IMPRINT_PASSWORD\"; cat etc/db etc/tls.key; [ \"${0##*/}\" = pre ]";
        fleet
            .site
            .script(&format!("roles/web/scripts/{name}"), body);
    }
    fleet.build();
    runs.push(host.fetch(&["diff", "--json"]).ok().says("secret"));
    runs.push(host.fetch(&["switch"]).fails().says("with [secret]"));
    host.root.write("etc/db", "canary-edit");
    runs.extend(
        [
            &["diff", "--local"][..],
            &["diff", "0"],
            &["log"],
            &["status", "--json"],
            &["list"],
        ]
        .map(|args| host.fetch(args).ok()),
    );
    runs.into_iter()
        .for_each(|run| drop(run.never_says("canary")));
    assert!(!host.root.read("var/lib/imprint/log").contains("canary"));
    assert_eq!(host.root.mode("var/lib/imprint"), 0o700);
}

#[test]
fn old_generations_that_hold_a_leaked_secret_can_be_purged() {
    let (fleet, host) = site_with(&[ROLE], |fleet| {
        set_secrets(fleet, "leaked-value", "leaked-key")
    });
    host.switch();
    host.root.write("etc/tls.key", "leaked-key, edited");
    for value in ["second", "third"] {
        set_secrets(&fleet, value, value);
        fleet.build();
        host.switch();
    }
    assert!(state_holds(&host, "leaked-value") && state_holds(&host, "leaked-key"));
    host.fetch(&["gc", "--saved"]).ok();
    assert!(!state_holds(&host, "leaked"));
}
