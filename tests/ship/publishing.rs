use crate::server::{Background, Server};
use crate::support::{MOTD, Scenario, fleet_of, motd_after_switch, wait_until};
use imprint_tests::{Fleet, Run};
use std::fs::File;
use std::process::{Command, Stdio};

fn objects(fleet: &Fleet) -> usize {
    walkdir::WalkDir::new(fleet.mirror.join("objects"))
        .min_depth(2)
        .into_iter()
        .count()
}

#[test]
fn a_broken_site_leaves_no_trace() {
    let fleet = fleet_of(2);
    fleet
        .site
        .write("hosts/web2/root/etc/broken.j2", "{{ nothing }}");
    fleet.on_mirror(&["build"]).fails().says("broken.j2");
    assert!(!fleet.scratch.has("mirror"));
}

#[test]
fn keep_going_carries_a_broken_host_over() {
    let fleet = fleet_of(2);
    fleet.build();
    fleet
        .site
        .write("hosts/web2/root/etc/broken.j2", "{{ nothing }}")
        .write(MOTD, "two\n");
    fleet
        .on_mirror(&["build", "--keep-going"])
        .fails()
        .says("broken.j2")
        .says("published");
    assert_eq!(
        ["web1", "web2"].map(|name| motd_after_switch(&fleet.enroll(name))),
        ["two", "one"]
    );
}

#[test]
fn a_build_writes_only_what_changed() {
    let fleet = fleet_of(100);
    fleet.build();
    let before = fleet.mirror.files();
    fleet.build().says("nothing changed");
    assert!(fleet.mirror.files() == before);

    fleet.site.write("hosts/web7/root/etc/own", "mine\n");
    let published = fleet.on_mirror(&["build", "--json"]).ok().json();
    assert_eq!(published["changed"], serde_json::json!(["web7"]));
    let added = fleet.mirror.files().len() - before.len();
    assert_eq!(published["written"]["objects"], added);
    assert!(added <= 10, "{added} objects");
}

#[test]
fn a_web_server_can_read_the_mirror_under_any_umask() {
    let fleet = fleet_of(1);
    let build = fleet.command(&[
        "build",
        "--to",
        fleet.mirror.join("deep/er").to_str().unwrap(),
    ]);
    Run::of(
        Command::new("sh")
            .args(["-c", r#"umask 077; exec "$@""#, "sh"])
            .arg(build.get_program())
            .args(build.get_args()),
    )
    .ok();
    for entry in walkdir::WalkDir::new(fleet.mirror.path()) {
        let entry = entry.unwrap();
        let mode = std::os::unix::fs::MetadataExt::mode(&entry.path().metadata().unwrap()) & 0o777;
        assert_eq!(
            mode,
            if entry.file_type().is_dir() {
                0o755
            } else {
                0o644
            },
            "{entry:?}"
        );
    }
}

#[test]
fn a_folder_in_imprint_yml_is_below_the_site() {
    let fleet = fleet_of(1);
    fleet.imprint(&["build"]).exits(2).says("--to");
    fleet
        .site
        .write("imprint.yml", "name: test\nmirror: ../mirror\n");
    fleet.imprint(&["build"]).ok();
    assert_eq!(motd_after_switch(&fleet.enroll_with("web1", &[])), "one");
    let server = Server::start(&fleet);
    fleet
        .imprint(&["build", "--to", &server.url("")])
        .fails()
        .says("can only be read");
    fleet
        .imprint(&["build", "--to", &format!("ftp://{}", server.address)])
        .fails()
        .says("s3://");
    fleet.site.write("imprint.yml", "name: other\n");
    fleet.on_mirror(&["build"]).fails().says("fleet `test`");
}

#[test]
fn repair_restores_any_damaged_object() {
    let fleet = fleet_of(1);
    let host = fleet.enroll("web1");
    fleet.build();
    for path in fleet
        .mirror
        .files()
        .keys()
        .filter(|path| path.starts_with("objects/"))
    {
        fleet.mirror.write(
            path,
            vec![0; fleet.mirror.join(path).metadata().unwrap().len() as usize],
        );
    }
    host.fetch(&["switch"]).fails();
    fleet.on_mirror(&["build"]).fails().says("--repair");
    fleet.on_mirror(&["build", "--repair"]).ok();
    assert_eq!(motd_after_switch(&host), "one");
    fleet.on_mirror(&["gc"]).ok();
}

/// Starts a build of `text` and returns once it has compiled and waits for the lock that `gc` takes.
fn blocked_build(fleet: &Fleet, text: &str) -> Background {
    fleet.site.write(MOTD, format!("{text}\n"));
    let log = File::create(fleet.scratch.join(text)).unwrap();
    let build = Background::start(
        fleet
            .command(&["build", "--to", "mirror"])
            .stdout(Stdio::null())
            .stderr(log),
    );
    wait_until("the build is ready to publish", || {
        fleet.scratch.read(text).contains("waiting for")
    });
    build
}

#[test]
fn of_two_builds_at_once_one_wins_and_the_other_says_so() {
    let fleet = fleet_of(1);
    fleet.build();
    let gate = File::open(fleet.mirror.join("objects")).unwrap();
    gate.lock().unwrap();
    let builds = ["left", "right"].map(|text| (text, blocked_build(&fleet, text)));
    gate.unlock().unwrap();
    let mut results = builds.map(|(text, mut build)| (build.0.wait().unwrap().code(), text));
    results.sort();
    let [(Some(0), winner), (Some(1), loser)] = results else {
        panic!("{results:?}")
    };
    assert!(
        fleet
            .scratch
            .read(loser)
            .contains("another release reached")
    );
    assert_eq!(motd_after_switch(&fleet.enroll("web1")), winner);
}

#[test]
fn a_refresh_does_not_make_a_build_fail() {
    let fleet = fleet_of(1);
    fleet.build();
    let gate = File::open(fleet.mirror.join("objects")).unwrap();
    gate.lock().unwrap();
    let mut build = blocked_build(&fleet, "two");
    fleet.on_mirror(&["refresh"]).ok();
    gate.unlock().unwrap();
    assert!(build.0.wait().unwrap().success());
    assert_eq!(motd_after_switch(&fleet.enroll("web1")), "two");
}

#[test]
fn gc_waits_for_a_build_that_has_uploaded_but_not_published() {
    let fleet = fleet_of(1);
    fleet.build();
    let before = objects(&fleet);
    let gate = File::open(fleet.mirror.path()).unwrap();
    gate.lock().unwrap();
    fleet.site.write(MOTD, "two\n");
    let mut build = Background::start(
        fleet
            .command(&["build", "--to", "mirror"])
            .stdout(Stdio::null()),
    );
    wait_until("objects arrive", || objects(&fleet) > before);
    let mut gc = fleet.command(&["gc", "--mirror", "mirror", "--keep", "1"]);
    let mut gc = Background::start(
        gc.stdout(Stdio::null())
            .stderr(File::create(fleet.scratch.join("gc")).unwrap()),
    );
    wait_until("gc gives way", || {
        fleet.scratch.read("gc").contains("waiting for")
    });
    gate.unlock().unwrap();
    assert!(build.0.wait().unwrap().success() && gc.0.wait().unwrap().success());
    assert_eq!(motd_after_switch(&fleet.enroll("web1")), "two");
}

/// strace kills the builder on entering its nth call of one kind, for each n that a build reaches.
#[test]
#[ignore = "needs strace"]
fn a_builder_killed_at_any_write_leaves_a_whole_release() {
    let fleet = fleet_of(2);
    fleet.build();
    let host = fleet.enroll("web1");
    let mut live = "one".to_owned();
    let mut kills = 0;
    let calls = [
        "mkdir", "fchmod", "write", "rename", "renameat", "fsync", "flock",
    ];
    // Each thread has its own count, so the workers, which write first, would hide the main thread.
    for (call, threads) in calls
        .into_iter()
        .flat_map(|call| [(call, "-f"), (call, "-q")])
    {
        for nth in 1.. {
            let text = format!("{call} {nth} {threads}");
            fleet.site.write(MOTD, format!("{text}\n"));
            let build = fleet.command(&["build", "--to", fleet.mirror.as_str()]);
            let mut strace = Command::new("strace");
            strace.args([
                threads,
                "-o",
                "/dev/null",
                "-e",
                &format!("inject=?{call}:signal=KILL:when={nth}"),
            ]);
            let run = Run::of(
                strace
                    .env("RAYON_NUM_THREADS", "1")
                    .arg(build.get_program())
                    .args(build.get_args()),
            );
            let found = motd_after_switch(&host);
            assert!(
                found == text || found == live && run.code != Some(0),
                "{found:?} after {text}"
            );
            live = found;
            if run.code == Some(0) {
                break;
            }
            assert_eq!(run.code, None, "{}", run.output());
            kills += 1;
        }
    }
    assert!(kills > 25, "only {kills} builds were killed");
    fleet.on_mirror(&["gc", "--keep", "1"]).ok();
    assert_eq!(motd_after_switch(&fleet.enroll("web2")), live);
    assert!(
        fleet.mirror.files().keys().all(|path| !path.contains('.')),
        "{:?}",
        fleet.mirror.files().keys()
    );
}

#[test]
fn an_older_commit_is_refused_in_a_shallow_clone_too() {
    let fleet = fleet_of(1);
    let old = fleet.commit("Start");
    fleet.site.write(MOTD, "two\n");
    let new = fleet.commit("Say two");
    fleet.build();
    assert_eq!(fleet.releases()[0]["commit"], new);

    fleet.git(&["checkout", "-q", "-b", "late", &old]);
    fleet.on_mirror(&["build"]).fails().says("--allow-older");
    fleet.git(&[
        "clone",
        "-q",
        "--depth=1",
        "-b",
        "late",
        &format!("file://{}", fleet.site.as_str()),
        "../shallow",
    ]);
    let build = ["build", "--to", "mirror", "-C", "shallow"];
    fleet.imprint(&build).fails().says("--allow-older");
    fleet
        .imprint(&[&build[..], &["--allow-older"]].concat())
        .ok();
    assert_eq!(motd_after_switch(&fleet.enroll("web1")), "one");
}

#[test]
fn a_commit_that_changed_no_host_still_shuts_out_older_ones() {
    let fleet = fleet_of(1);
    fleet.commit("Start");
    fleet.build();
    fleet.site.write(MOTD, "mistake\n");
    let mistake = fleet.commit("Make a mistake");
    fleet.site.write(MOTD, "one\n");
    fleet.commit("Take it back");
    let before = objects(&fleet);
    fleet.build().says("nothing changed");
    assert_eq!(objects(&fleet), before);
    fleet.on_mirror(&["refresh"]).ok();
    assert!(fleet.mirror.read("head").len() < 1000);
    assert_eq!(motd_after_switch(&fleet.enroll("web1")), "one");

    fleet.git(&["checkout", "-q", &mistake]);
    fleet.on_mirror(&["build"]).fails().says("older");
}

#[test]
fn an_export_is_applied_under_the_same_checks() {
    let fleet = fleet_of(40);
    let nowhere = ["--mirror", "nowhere"];
    let host = fleet.enroll_with("web1", &nowhere);
    let other = fleet.enroll_with("web2", &nowhere);
    fleet.site.write(
        "hosts/web2/root/etc/big",
        Vec::from_iter((0..100_000).map(|_| fastrand::u8(..))),
    );
    fleet.build();
    fleet.on_mirror(&["export", "web1", "--to", "old.tar"]).ok();
    fleet.imprint(&["keys", "rotate"]).ok();
    fleet.publish_motd("two");
    fleet
        .scratch
        .write("new.tar", "")
        .symlink("link.tar", "new.tar");
    fleet
        .on_mirror(&["export", "web1", "--to", "link.tar"])
        .ok();
    assert!(fleet.scratch.join("new.tar").metadata().unwrap().len() < 50_000);

    other.fetch(&["switch", "--from", "new.tar"]).fails();
    host.fetch(&["switch", "--from", "new.tar"]).ok();
    host.fetch(&["switch", "--from", "old.tar"]).fails();
    assert_eq!(host.root.read("etc/motd"), "two\n");
}
