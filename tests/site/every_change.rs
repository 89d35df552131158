//! `diff` and incremental builds miss no change.

use crate::incremental::{HOSTS, edit, random_site};
use crate::inspect::{bundle_in, commit, secret, token};
use fastrand::Rng;
use imprint_tests::{Fleet, Run, binary};
use serde_json::Value;
use std::collections::BTreeSet;
use std::process::Command;

fn names(list: &Value) -> BTreeSet<&str> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|it| it.as_str().unwrap())
        .collect()
}

fn encrypt(fleet: &Fleet, path: &str, text: &str) {
    fleet.scratch.write("plain", text);
    fleet.site.write(path, "").remove(path);
    let target = format!("{}/{path}", fleet.site.as_str());
    fleet
        .imprint(&["secret", "encrypt", "plain", "--to", &target])
        .ok();
}

/// The edits of the incremental test, and those that a comparison of files' contents would miss.
fn subtle_edit(fleet: &Fleet, random: &mut Rng) {
    let number = random.u8(..3);
    match random.u8(..12) {
        0 => {
            let places =
                ["common", "roles/web", "hosts/e"].map(|it| format!("{it}/root/etc/moved"));
            for place in places.iter().filter(|place| fleet.site.has(place)) {
                fleet.site.remove(place);
            }
            fleet.site.write(&places[usize::from(number)], "same");
        }
        1 => drop(fleet.site.write("library/included", number.to_string())),
        2 => drop(
            fleet
                .site
                .write("roles/lb/app/index.bak", number.to_string()),
        ),
        3 => {
            let value = secret(fleet, &"x".repeat(usize::from(number) + 1));
            fleet.site.write(
                "domains/y.net/init.yml",
                format!("parameters: {{password: {value}}}"),
            );
        }
        4 => drop(fleet.site.write("README", number.to_string())),
        _ => edit(fleet, random),
    }
}

#[test]
fn diff_names_exactly_the_hosts_that_a_full_build_changes() {
    let seeds = std::env::var("IMPRINT_TEST_SEEDS").map_or(2, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let mut random = Rng::with_seed(seed);
        let fleet = random_site(&mut random);
        fleet
            .site
            .write("roles/web/root/etc/linking.j2", "{% include 'link' %}")
            .symlink("roles/web/root/etc/link", "../../../../library/included")
            .write("library/included", "")
            .write("roles/lb/app/index", "")
            .write(
                "common/root/etc/length.j2",
                "{{ password | default('') | length }}",
            );
        let declared =
            fleet.site.read("roles/lb/init.yml") + "\ndirs: {/srv: {source: app, verbatim: true}}";
        fleet.site.write("roles/lb/init.yml", declared);
        // Every other site has a template that only a key can read.
        let has_encrypted_template = seed % 2 == 1;
        if has_encrypted_template {
            let text = "{{ port | default(0) }} {% include 'piece' %} {{ hosts('lb') | join }}";
            encrypt(&fleet, "domains/x.net/root/etc/hidden.j2.age", text);
        }
        fleet.build();
        let tokens = HOSTS.map(|name| token(&fleet, name));
        let bundles = || {
            tokens
                .each_ref()
                .map(|it| bundle_in(&fleet.mirror, it).bundle)
        };
        for round in 0..20 {
            fleet.site.write("round", round.to_string());
            commit(&fleet);
            let before = bundles();
            subtle_edit(&fleet, &mut random);
            let keyless = fleet.imprint(&["diff", "--json"]).ok().json();
            let mirror = fleet.mirror.as_str();
            let with_key = fleet
                .imprint(&["diff", "--json", "--mirror", mirror])
                .ok()
                .json();
            fleet.build();
            let incremental = bundles();
            fleet.imprint(&["build", "--full", "--to", mirror]).ok();
            let after = bundles();
            let place = format!("seed {seed}, round {round}: {keyless}");
            assert_eq!(incremental, after, "{place}");
            let positions = (0..HOSTS.len()).filter(|at| before[*at] != after[*at]);
            let changed: BTreeSet<&str> = positions.map(|at| HOSTS[at]).collect();
            assert_eq!(names(&with_key["hosts_changed"]), changed, "{place}");
            assert!(names(&with_key["hosts_uncertain"]).is_empty(), "{place}");
            let uncertain = names(&keyless["hosts_uncertain"]);
            assert_eq!(
                names(&keyless["hosts_changed"]),
                &changed | &uncertain,
                "{place}"
            );
            let has_secret = |host: &&str| {
                host.ends_with("y.net") || (has_encrypted_template && host.ends_with("x.net"))
            };
            assert!(uncertain.iter().all(has_secret), "{place}");
        }
    }
}

#[test]
fn an_encrypted_template_may_change_with_all_that_it_can_read() {
    let fleet = Fleet::new(&[
        ("hosts/h.yml", "parameters: {db: one}"),
        ("hosts/h/limits", "1"),
        ("hosts/web.yml", "roles: web"),
        ("hosts/idle.yml", ""),
        ("roles/web.yml", ""),
    ]);
    encrypt(&fleet, "hosts/h/root/etc/app.j2.age", "{{ db }}");
    commit(&fleet);
    fleet.scratch.remove("site.key");
    for (path, text, is_named) in [
        ("hosts/h.yml", "parameters: {db: two}", true),
        ("hosts/h/limits", "2", true),
        ("hosts/web.yml", "roles: web\nfacts: {ip: 1}", true),
        ("hosts/h.yml", "parameters: {db: two} # a comment", false),
        ("hosts/idle.yml", "facts: {ip: 1}", false),
    ] {
        fleet.site.write(path, text);
        let run = fleet.imprint(&["diff"]).ok();
        match is_named {
            true => run
                .says("? file /etc/app may change")
                .says("1 of 3 hosts may change"),
            false => run.says("No changes"),
        };
        commit(&fleet);
    }
}

#[test]
fn a_host_changes_with_those_that_it_waits_for() {
    let fleet = Fleet::new(&[
        (
            "imprint.yml",
            "name: test\ncheckin: {url: 'http://127.0.0.1:1'}",
        ),
        (
            "hosts/app.yml",
            "steps: {start: {run: 'true', after: [db/start]}}",
        ),
        ("hosts/db.yml", "roles: db"),
        ("roles/db.yml", "steps: {start: {run: 'true'}}"),
    ]);
    commit(&fleet);
    fleet.build();
    let comparisons = [&["diff"][..], &["diff", "--mirror", fleet.mirror.as_str()]];
    for arguments in comparisons {
        fleet.imprint(arguments).ok().says("No changes");
    }
    fleet.site.write("hosts/db/root/etc/motd", "");
    for arguments in comparisons {
        fleet
            .imprint(arguments)
            .ok()
            .says("2 of 2 hosts")
            .says("it waits for");
    }
    fleet.build().says("2 changed");
}

#[test]
fn a_file_with_a_secret_shows_its_diff_without_the_secret_in_any_form() {
    let template = "port={{ port }}\nkey={{ key }}\nloud={{ key | upper }}\nend\n";
    let fleet = Fleet::new(&[("common/root/etc/app.j2", template)]);
    let set = |port: u16, key: &str| {
        fleet.site.write(
            "hosts/h.yml",
            format!("parameters: {{port: {port}, key: {key}}}"),
        );
    };
    let old = secret(&fleet, "canary-old");
    set(80, &old);
    commit(&fleet);
    fleet.build();
    for key in [old, secret(&fleet, "canary-new")] {
        set(81, &key);
        fleet.imprint(&["diff"]).ok().says("-port=80");
        for arguments in [&["diff"][..], &["diff", "--mirror", fleet.mirror.as_str()]] {
            let run = fleet
                .imprint(arguments)
                .ok()
                .says("+port=81")
                .says("key=<secret>");
            run.never_says("canary").never_says("CANARY");
        }
    }
    fleet.site.write("common/root/etc/app.j2", "end\n");
    let run = fleet
        .imprint(&["diff", "--mirror", fleet.mirror.as_str()])
        .ok();
    run.says(" end").never_says("canary").never_says("CANARY");
}

#[test]
fn another_build_of_imprint_with_the_same_version_compiles_every_host() {
    let fleet = Fleet::new(&[]);
    let mut program = std::fs::read(binary("imprint")).unwrap();
    program.extend(b"another build");
    fleet.scratch.write("other", program).chmod("other", 0o755);
    // Only a build that compiles the host needs the key to its secret.
    fleet.site.write(
        "hosts/h.yml",
        format!("files: {{/key: {{content: {}}}}}", secret(&fleet, "x")),
    );
    fleet.build();
    let keys = fleet
        .imprint(&["keys", "export", "signer", "sealing"])
        .ok()
        .stdout;
    fleet.scratch.write("site.key", keys);
    fleet.build().says("nothing changed");
    let same = fleet.command(&["build", "--to", fleet.mirror.as_str()]);
    let mut other = Command::new("sh");
    other
        .args(["-c", r#"exec ./other "$@""#, "sh"])
        .args(same.get_args());
    other
        .env("HOME", fleet.scratch.path())
        .current_dir(fleet.scratch.path());
    Run::of(&mut other).fails().says("hosts/h.yml:1");
}
