use crate::support::{MOTD, Scenario, fleet_of, motd_after_switch};
use imprint_format::token::Token;
use imprint_tests::{Fleet, Run, binary};
use std::net::TcpListener;
use std::process::Command;

#[test]
fn the_key_file_is_private_and_never_replaced_or_put_in_the_site() {
    let fleet = fleet_of(1);
    assert_eq!(fleet.scratch.mode("site.key"), 0o600);
    let key = fleet.scratch.read("site.key");
    fleet
        .with_key("other.key", &["keys", "new"])
        .fails()
        .says("keys.yml exists");

    fleet.site.remove("keys.yml");
    fleet
        .imprint(&["keys", "new"])
        .fails()
        .says("never overwritten");
    assert_eq!(fleet.scratch.read("site.key"), key);
    fleet.scratch.symlink("door", "site");
    for inside in ["site/a.key", "door/a.key", "nowhere/../site/deep/a.key"] {
        fleet
            .with_key(inside, &["keys", "new"])
            .fails()
            .says("inside the site");
    }
    assert_eq!(
        Vec::from_iter(fleet.site.files().into_keys()),
        [MOTD, "hosts/web1.yml", "imprint.yml"]
    );
}

#[test]
fn keys_come_from_the_configuration_folder_or_the_environment() {
    let fleet = Fleet::bare();
    fleet
        .site
        .write("imprint.yml", "name: test\n")
        .write("hosts/web1.yml", "");
    let run = |args: &[&str], key: Option<&str>| {
        let mut command = Command::new(binary("imprint"));
        command
            .env_clear()
            .env("HOME", fleet.scratch.path())
            .envs(key.map(|key| ("IMPRINT_KEY", key)));
        Run::of(command.current_dir(fleet.site.path()).args(args))
    };
    let build = ["build", "--to", fleet.mirror.as_str()];
    run(&["keys", "new"], None).ok();
    run(&build, None).ok();

    let for_ci = run(&["keys", "export", "signer", "sealing"], None)
        .ok()
        .stdout;
    fleet.scratch.remove(".config/imprint/test.key");
    run(&build, None).fails().says("there is no key file");
    run(&build, Some("")).fails().says("IMPRINT_KEY must hold");
    for text in [
        for_ci.replace('\n', " "),
        format!("\u{feff}{}", for_ci.replace('\n', "\r\n")),
    ] {
        run(&build, Some(&text)).ok();
    }
    run(&build, Some(&for_ci[..30]))
        .fails()
        .says("line 1")
        .never_says(&for_ci[10..30]);
}

#[test]
fn another_fleets_sealing_secret_publishes_nothing() {
    let fleet = fleet_of(1);
    let other = fleet_of(1);
    let mixed = fleet.imprint(&["keys", "export", "signer"]).ok().stdout
        + &other.imprint(&["keys", "export", "sealing"]).ok().stdout;
    fleet.scratch.write("mixed.key", mixed);
    fleet
        .with_key("mixed.key", &["build", "--to", "mirror"])
        .fails()
        .says("`sealing` part is not one");
    assert!(!fleet.scratch.has("mirror"));

    other.build();
    fleet
        .imprint(&["build", "--to", other.mirror.as_str()])
        .fails()
        .says("cannot verify the head");
}

#[test]
fn keys_yml_survives_an_editor_but_not_an_unsigned_change() {
    let fleet = fleet_of(1);
    let host = fleet.enroll("web1");
    let keys = fleet.site.read("keys.yml");
    fleet.site.write(
        "keys.yml",
        format!("\u{feff}{}", keys.trim_end().replace('\n', "\r\n")),
    );
    fleet.build();
    assert_eq!(motd_after_switch(&host), "one");

    fleet
        .site
        .write("keys.yml", keys.replace("threshold", "treshold"));
    fleet.on_mirror(&["build"]).fails().says("keys.yml:3");
    fleet
        .site
        .write("keys.yml", keys.replacen("refreshers:", "recovery:", 1));
    fleet
        .on_mirror(&["build"])
        .fails()
        .says("nobody has signed");
    fleet.imprint(&["keys", "sign"]).ok();
    fleet.publish_motd("two");
    assert_eq!(motd_after_switch(&host), "two");
}

#[test]
fn a_host_that_slept_through_three_rotations_and_a_gc_catches_up() {
    let fleet = fleet_of(1);
    fleet.build();
    let host = fleet.enroll("web1");
    host.switch();
    let old_key = fleet.scratch.read("site.key");
    let old_public = fleet.site.read("keys.yml");
    for text in ["two", "three", "four"] {
        fleet.imprint(&["keys", "rotate"]).ok();
        fleet.publish_motd(text);
    }
    fleet.on_mirror(&["gc", "--keep", "1"]).ok();
    assert_eq!(motd_after_switch(&host), "four");

    fleet.scratch.write("old.key", old_key);
    fleet
        .with_key("old.key", &["build", "--to", "mirror"])
        .fails()
        .says("`signer` part is not one");
    fleet
        .site
        .write("keys.yml", old_public)
        .write(MOTD, "stolen\n");
    fleet
        .with_key("old.key", &["build", "--to", "mirror"])
        .fails()
        .says("keys.yml is older");
    fleet.mirror.remove("head");
    fleet.with_key("old.key", &["build", "--to", "mirror"]).ok();
    host.fetch(&["switch"]).fails();
    assert_eq!(host.root.read("etc/motd"), "four\n");
}

#[test]
fn the_recovery_key_replaces_a_lost_signer() {
    let fleet = fleet_of(1);
    fleet
        .imprint(&["keys", "add", "recovery", "safe", "--to", "recovery.key"])
        .ok();
    fleet.build();
    let host = fleet.enroll("web1");
    fleet
        .imprint(&["keys", "export", "sealing", "--to", "rest.key"])
        .ok();
    fleet.scratch.remove("site.key");

    fleet
        .with_key("rest.key", &["keys", "rotate", "signer", "main"])
        .exits(3);
    fleet
        .with_key("rest.key", &["build", "--to", "mirror"])
        .fails();
    fleet.with_key("recovery.key", &["keys", "sign"]).ok();
    fleet.site.write(MOTD, "two\n");
    fleet
        .with_key("rest.key", &["build", "--to", "mirror"])
        .ok();
    assert_eq!(motd_after_switch(&host), "two");
}

#[test]
fn a_new_sealing_secret_needs_new_tokens() {
    let fleet = fleet_of(1);
    fleet.build();
    let old = fleet.enroll("web1");
    old.switch();
    fleet
        .imprint(&["keys", "rotate", "sealing"])
        .ok()
        .says("new token");
    let new = fleet.enroll("web1");
    fleet.publish_motd("two");
    assert_eq!(motd_after_switch(&new), "two");
    old.fetch(&["switch"]).fails();
    assert_eq!(old.root.read("etc/motd"), "one\n");
}

#[test]
fn a_revoked_token_gets_nothing_from_a_revert_or_a_rebuilt_mirror() {
    let fleet = fleet_of(2);
    let secret = Run::with_input(&mut fleet.command(&["secret", "encrypt"]), "hunter2")
        .ok()
        .stdout;
    fleet.site.write(
        "hosts/web1.yml",
        format!("parameters:\n  password: {secret}"),
    );
    fleet
        .site
        .write("hosts/web1/root/etc/password.j2", "{{ password }}");
    let first = fleet.publish_motd("one");
    fleet.site.remove("hosts/web1");
    fleet.publish_motd("two");
    let stolen = fleet.enroll("web1");
    let other = fleet.enroll("web2");
    stolen.switch();

    fleet
        .on_mirror(&["revoke", "web1"])
        .ok()
        .says("hosts/web1.yml");
    fleet.on_mirror(&["revoke", "wbe2"]).fails().says("web2");
    let fresh = fleet.enroll("web1");
    assert_eq!([&fresh, &other].map(motd_after_switch), ["two", "two"]);
    stolen.fetch(&["switch"]).fails();

    fleet.on_mirror(&["revert", &first.to_string()]).ok();
    assert_eq!([&fresh, &other].map(motd_after_switch), ["one", "one"]);
    stolen.fetch(&["switch"]).fails();
    assert_eq!(stolen.root.read("etc/motd"), "two\n");

    fleet.scratch.remove("mirror");
    let early = fleet.enroll("web1");
    let unused = fleet.blank_host();
    let revoked = fleet.site.read("keys.yml");
    fleet
        .site
        .write("keys.yml", revoked.replace("\"web1\": 1", "\"web1\": 0"));
    Run::with_input(
        &mut unused.command(&["enroll"]),
        fleet.on_mirror(&["enroll", "web1"]).ok().stdout,
    )
    .ok();
    fleet.site.write("keys.yml", revoked);
    fleet.publish_motd("three");
    assert_eq!(motd_after_switch(&early), "three");
    unused.fetch(&["switch"]).fails();
}

#[test]
fn an_epoch_stays_when_keys_yml_forgets_it() {
    let fleet = fleet_of(1);
    let before = fleet.site.read("keys.yml");
    let stolen = fleet.enroll("web1");
    fleet.imprint(&["revoke", "web1"]).ok().says("next build");
    fleet.build();
    fleet.site.write("keys.yml", before);
    fleet.publish_motd("two");
    stolen.fetch(&["switch"]).fails();
    assert_eq!(motd_after_switch(&fleet.enroll("web1")), "two");
}

#[test]
fn a_token_needs_no_release_and_no_answer() {
    let fleet = fleet_of(1);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let dead = format!("http://{}", silent.local_addr().unwrap());
    let run = fleet
        .imprint(&["enroll", "web1", "--mirror", &dead, "--mirror", "mirror"])
        .ok()
        .says("does not answer");
    assert_eq!(run.stdout.lines().count(), 1);
    assert_eq!(
        Token::parse(&run.stdout).unwrap().mirrors,
        [dead.clone(), fleet.mirror_url()]
    );
    let host = fleet.enroll_with("web1", &["--mirror", "a mirror #1"]);
    fleet.imprint(&["build", "--to", "a mirror #1"]).ok();
    assert_eq!(motd_after_switch(&host), "one");

    fleet.on_mirror(&["enroll", "wbe1"]).fails().says("web1");
    fleet
        .imprint(&["enroll", "web1", "--mirror", "s3://bucket"])
        .fails()
        .says("https://");
    fleet.imprint(&["enroll", "web1"]).exits(2);
}
