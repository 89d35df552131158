use crate::support::{Scenario, contains, fleet_of};
use imprint_tests::{Fleet, Run, Tree};
use std::process::Command;

const CANARY: &str = "canary-5f1d9c0b7e";
const KEY_FILE: &str = "site/roles/db/root/etc/db.key.age";

fn encrypt(fleet: &Fleet, plain: &str, options: &[&str]) -> String {
    Run::with_input(fleet.command(&["secret", "encrypt"]).args(options), plain)
        .ok()
        .stdout
        .trim()
        .to_owned()
}

/// `web1` uses a secret value and a secret file. `web2` could read the value, but does not.
fn fleet_with_secrets() -> Fleet {
    let fleet = fleet_of(2);
    let value = encrypt(&fleet, &format!("{CANARY}\n"), &[]);
    fleet.site.write(
        "common/init.yml",
        format!("parameters:\n  db:\n    password: {value} # keep me\n"),
    );
    fleet
        .site
        .write("hosts/web1.yml", "roles: [db]\n")
        .write("roles/db/init.yml", "uses: [\"db:password\"]\n");
    fleet.site.write(
        "roles/db/root/etc/db.conf.j2",
        "password={{ db.password }};\n",
    );
    fleet.site.script(
        "roles/db/scripts/post",
        r#"cat "$IMPRINT_ROOT/etc/db.conf""#,
    );
    encrypt(&fleet, &format!("key {CANARY}\n"), &["--to", KEY_FILE]);
    fleet
}

fn holders(tree: &Tree) -> Vec<String> {
    tree.files()
        .into_iter()
        .filter(|(_, bytes)| contains(bytes, CANARY))
        .map(|(path, _)| path)
        .collect()
}

#[test]
fn a_secret_is_only_in_its_own_files_and_the_private_store() {
    let fleet = fleet_with_secrets();
    std::fs::create_dir(fleet.scratch.join("checkins")).unwrap();
    let options = [
        "--mirror",
        "mirror",
        "--checkin-command",
        r#"cat >"checkins/$IMPRINT_CHECKIN_NAME""#,
    ];
    let user = fleet.enroll_with("web1", &options);
    let bystander = fleet.enroll_with("web2", &options);
    fleet.commit("Start");
    fleet.build().never_says(CANARY);
    user.fetch(&["switch", "--dry-run"]).ok().never_says(CANARY);
    user.switch().never_says(CANARY);
    bystander.switch();
    assert_eq!(
        user.root.read("etc/db.conf"),
        format!("password={CANARY};\n")
    );
    assert_eq!(
        ["etc/db.conf", "etc/db.key"].map(|path| user.root.mode(path)),
        [0o600; 2]
    );

    user.root
        .write("etc/db.conf", format!("password={CANARY}; edited\n"));
    for command in ["diff", "verify", "status", "switch", "log", "list"] {
        user.fetch(&[command]).never_says(CANARY);
    }
    encrypt(&fleet, &format!("new key {CANARY}\n"), &["--to", KEY_FILE]);
    let reading: [&[&str]; 6] = [
        &["check"],
        &["show", "web1", "--json"],
        &["explain", "web1", "db:password"],
        &["explain", "web1", "/etc/db.conf"],
        &["diff"],
        &["render", "web1", "rendered"],
    ];
    for args in reading {
        fleet.imprint(args).ok().never_says(CANARY);
    }
    for args in [
        &["diff"][..],
        &["log"],
        &["export", "web1", "--to", "web1.tar"],
        &["status", "--checkins", "checkins", "--html"],
    ] {
        fleet.on_mirror(args).ok().never_says(CANARY);
    }
    fleet
        .on_mirror(&["revoke", "web1"])
        .ok()
        .says("db.key.age")
        .says("common/init.yml")
        .never_says(CANARY);
    fleet.on_mirror(&["revoke", "web2"]).ok().says("no secrets");

    let mut outside_store = holders(&fleet.scratch);
    outside_store
        .retain(|path| !path.starts_with("host0/var/lib/imprint/") || path.contains("log"));
    assert_eq!(outside_store, ["host0/etc/db.conf", "host0/etc/db.key"]);
    assert_eq!(user.root.mode("var/lib/imprint"), 0o700);
}

#[test]
fn a_build_without_the_identity_is_an_error() {
    let fleet = fleet_with_secrets();
    fleet
        .imprint(&["keys", "export", "signer", "sealing", "--to", "blind.key"])
        .ok();
    fleet
        .with_key("blind.key", &["build", "--to", "mirror"])
        .fails()
        .says("`secrets` part");
    assert!(!fleet.scratch.has("mirror"));
}

#[test]
fn edit_changes_one_secret_and_nothing_around_it() {
    let fleet = fleet_with_secrets();
    let other = encrypt(&fleet, "other", &[]);
    let text = format!(
        "\u{feff}{}  other: {other}\n",
        fleet.site.read("common/init.yml")
    )
    .replace('\n', "\r\n");
    fleet.site.write("common/init.yml", &text);
    fleet.scratch.script(
        "my editor",
        r#"sed s/canary/parrot/ "$1" >"$1.new"; echo "$(cat "$1.new")" >"$1""#,
    );
    let edit = |args: &[&str], editor: &str| {
        Run::of(
            fleet
                .command(&["secret", "edit"])
                .args(args)
                .env("EDITOR", editor),
        )
    };
    let decrypt = |args: &[&str]| {
        fleet
            .imprint(&[&["secret", "decrypt"], args].concat())
            .ok()
            .stdout
    };
    let password = ["site/common/init.yml", "db:password"];

    fleet
        .imprint(&["secret", "encrypt", "--to", KEY_FILE])
        .fails()
        .says("empty");
    edit(&password[..1], "true").fails().says("2 secrets");
    edit(&password, "false").fails();
    edit(&password, "true").ok();
    assert_eq!(fleet.site.read("common/init.yml"), text);
    edit(&password, "'./my editor'").ok();
    edit(&[KEY_FILE], "'./my editor'").ok();
    let parrot = CANARY.replace("canary", "parrot");
    assert_eq!(
        [decrypt(&password), decrypt(&[KEY_FILE])],
        [parrot.clone(), format!("key {parrot}\n")]
    );
    assert!(
        fleet
            .site
            .read("common/init.yml")
            .ends_with(&format!(" # keep me\r\n  other: {other}\r\n"))
    );
}

#[test]
fn rekey_moves_every_form_of_secret_to_the_new_recipients() {
    let fleet = fleet_with_secrets();
    let armor = fleet.scratch.read(KEY_FILE);
    let block = armor.trim().replace('\n', "\r\n    ");
    fleet.site.write(
        "hosts/web2.yml",
        format!(
            "parameters:\r\n  block: !secret |\r\n    {block}\r\n  quoted: !secret {armor:?}\r\n"
        ),
    );
    fleet
        .site
        .write("hosts/web2/root/etc/both.j2", "{{ block }}{{ quoted }}");
    fleet
        .imprint(&[
            "keys", "export", "signer", "sealing", "secrets", "--to", "old.key",
        ])
        .ok();
    fleet
        .imprint(&["keys", "rotate", "secrets"])
        .ok()
        .says("secret rekey");
    fleet
        .imprint(&[
            "keys", "export", "signer", "sealing", "secrets", "--to", "new.key",
        ])
        .ok();
    fleet
        .with_key("new.key", &["build", "--to", "mirror"])
        .fails()
        .says("not encrypted to this key");

    fleet.site.write("roles/db/root/etc/zz.age", "plain");
    fleet.imprint(&["secret", "rekey"]).fails().says("zz.age");
    assert_eq!(fleet.scratch.read(KEY_FILE), armor);
    fleet.site.remove("roles/db/root/etc/zz.age");
    fleet
        .imprint(&["secret", "rekey"])
        .ok()
        .says("4 secrets in 3 files");
    fleet
        .with_key("old.key", &["build", "--to", "mirror"])
        .fails();
    fleet.with_key("new.key", &["build", "--to", "mirror"]).ok();
    let host = fleet.enroll("web2");
    host.switch();
    assert_eq!(
        host.root.read("etc/both"),
        format!("key {CANARY}\n").repeat(2)
    );
}

#[test]
#[ignore = "needs age"]
fn the_stock_age_reads_and_writes_the_same_secrets() {
    let fleet = fleet_with_secrets();
    let age = |args: &[&str], input: &str| {
        Run::with_input(
            Command::new("age")
                .args(args)
                .current_dir(fleet.scratch.path()),
            input,
        )
        .ok()
    };
    fleet
        .imprint(&["keys", "export", "secrets", "--to", "identity"])
        .ok();
    age(&["-d", "-i", "identity", KEY_FILE], "").says(CANARY);

    let listed = fleet.imprint(&["keys", "list"]).ok().stdout;
    let recipient = listed
        .split_whitespace()
        .find(|word| word.starts_with("age1"))
        .unwrap();
    age(&["-r", recipient, "-o", KEY_FILE], "from age\n");
    fleet.build();
    let host = fleet.enroll("web1");
    host.switch();
    assert_eq!(host.root.read("etc/db.key"), "from age\n");
}
