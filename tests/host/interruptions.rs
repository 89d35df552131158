//! Killing `fetch` at each disk operation in turn, and failing each with a full disk and an I/O error.

use crate::support::*;
use imprint_tests::Host;

/// Runs `args` on copies of `start`, each with another fault, and then switches with the mirror down.
/// The host must then match one of `ends`: a snapshot, and the last line that `post` must have noted.
fn interrupt_everywhere(
    releases: &TwoReleases,
    start: &Host,
    args: &[&str],
    ends: &[(&Snapshot, Option<&str>)],
    then: impl Fn(&Host),
) {
    let stride = if is_thorough() { 1 } else { 13 };
    let mut points = 0;
    for (offset, kind) in ["kill", "enospc", "eio"].into_iter().enumerate() {
        for number in (1 + 4 * offset % stride..).step_by(stride) {
            let host = copy_of(&releases.fleet, start);
            let fault = format!("{kind}:{number}");
            let hit = with_fault(&host, args, &fault);
            if !hit.stderr.contains("injected fault") {
                assert!(
                    number > 10,
                    "this fetch has no fault hooks: {}",
                    hit.output()
                );
                break;
            }
            let next = with_mirror_down(&releases.fleet, || host.fetch(&["switch"]).fails());
            let found = snapshot(&host);
            let context = format!("{fault}\n{}\n{}", hit.output(), next.output());
            let Some((_, owed)) = ends.iter().find(|(end, _)| **end == found) else {
                panic!("a mixture after {context}{found:#?}")
            };
            assert!(
                owed.is_none_or(|owed| ran(&host).last().is_some_and(|last| last == owed)),
                "no post after {context}"
            );
            assert!(
                hit.code != Some(0) || found == *ends[ends.len() - 1].0,
                "a false success after {context}"
            );
            assert!(hit.code != Some(101), "a panic after {context}");
            then(&host);
            host.root.remove("");
            points += 1;
        }
    }
    println!("{points} faults in fetch {}", args.join(" "));
}

#[test]
fn a_switch_ends_wholly_old_or_wholly_new() {
    let releases = TwoReleases::new();
    interrupt_everywhere(
        &releases,
        &releases.host,
        &["switch"],
        &[(&releases.old, None), (&releases.new, Some("post two"))],
        |host| {
            host.switch();
            assert_eq!(snapshot(host), releases.new);
            host.fetch(&["rollback", "1"]).ok();
            assert_eq!(snapshot(host), releases.old);
            host.fetch(&["rollback", "0"]).ok();
            assert_eq!(snapshot(host), releases.original);
        },
    );
}

#[test]
fn a_rollback_ends_wholly_old_or_wholly_new() {
    let releases = TwoReleases::new();
    releases.host.switch();
    ran(&releases.host);
    interrupt_everywhere(
        &releases,
        &releases.host,
        &["rollback"],
        &[(&releases.new, None), (&releases.old, Some("post one"))],
        |host| {
            let before = snapshot(host);
            host.switch();
            assert_eq!(snapshot(host), before);
        },
    );
}

#[test]
fn a_repair_is_finished_and_loses_no_edit() {
    let releases = TwoReleases::new();
    releases.host.switch();
    ran(&releases.host);
    releases
        .host
        .root
        .write("etc/version", "an edit")
        .write("srv/app/stray", "a stray")
        .remove("opt")
        .chmod("srv/data", 0o777);
    interrupt_everywhere(
        &releases,
        &releases.host,
        &["switch"],
        &[(&releases.new, Some("post two"))],
        |host| {
            assert!(state_holds(host, "an edit") && state_holds(host, "a stray"));
        },
    );
}

/// A copy of the host that was killed just after its last commit became certain.
fn just_committed(releases: &TwoReleases) -> Host {
    let is_committed = |host: &Host| {
        let journal = std::fs::read_to_string(host.root.join("var/lib/imprint/journal.committed"));
        journal.is_ok_and(|journal| journal.contains("/etc/version"))
    };
    let killed_at = |number: usize| {
        let host = copy_of(&releases.fleet, &releases.host);
        assert_eq!(
            with_fault(&host, &["switch"], &format!("kill:{number}")).code,
            None
        );
        host
    };
    let rough = (100..)
        .step_by(25)
        .find(|number| is_committed(&killed_at(*number)))
        .unwrap();
    (rough - 24..)
        .step_by(3)
        .map(killed_at)
        .find(is_committed)
        .unwrap()
}

#[test]
fn a_recovery_can_itself_be_interrupted() {
    let releases = TwoReleases::new();
    interrupt_everywhere(
        &releases,
        &just_committed(&releases),
        &["recover"],
        &[(&releases.new, Some("post two"))],
        |_| (),
    );
}

#[test]
fn what_was_written_between_a_crash_and_its_recovery_is_not_lost() {
    let releases = TwoReleases::new();
    let host = just_committed(&releases);
    host.root
        .remove("opt/becomes-folder")
        .write("opt/becomes-folder/data", "a daemon's data");
    host.root
        .write("etc/version", "a late edit")
        .write("srv/app/upload", "a late upload");
    host.switch();
    assert_eq!(
        [
            host.root.read("opt/becomes-folder/data"),
            host.root.read("opt/becomes-folder/inner")
        ],
        ["a daemon's data", "inner"]
    );
    assert!(state_holds(&host, "a late edit") && state_holds(&host, "a late upload"));
}

/// It needs no hooks, so it also runs on a release binary.
#[test]
fn a_kill_at_a_random_moment_ends_wholly_old_or_wholly_new() {
    let releases = TwoReleases::new();
    let timed = copy_of(&releases.fleet, &releases.host);
    let started = std::time::Instant::now();
    timed.switch();
    let whole_run = started.elapsed();
    let mut random = fastrand::Rng::with_seed(1);
    let rounds = if is_thorough() { 300 } else { 10 };
    let mut killed = 0;
    for _ in 0..rounds {
        let host = copy_of(&releases.fleet, &releases.host);
        let silent = std::process::Stdio::null;
        let mut child = host
            .command(&["switch"])
            .stdout(silent())
            .stderr(silent())
            .spawn()
            .unwrap();
        std::thread::sleep(whole_run.mul_f64(random.f64()));
        child.kill().unwrap();
        killed += usize::from(child.wait().unwrap().code().is_none());
        with_mirror_down(&releases.fleet, || host.fetch(&["switch"]).fails());
        let found = snapshot(&host);
        assert!(
            found == releases.old
                || found == releases.new && ran(&host).contains(&"post two".to_owned()),
            "{found:#?}"
        );
    }
    println!("{killed} of {rounds} runs were killed");
}
