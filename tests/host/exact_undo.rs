//! Every sequence of up to three declarations of one path, over each thing that a host may have
//! there, and every rollback among them.

use crate::support::*;
use imprint_tests::{Fleet, Host, Tree};
use std::os::unix::fs::{MetadataExt, lchown};

const DEPTH: usize = 3;
/// `MODE` and `TEXT` differ from one release to the next.
const DECLARATIONS: [(&str, &str); 8] = [
    ("whole", "files: {/srv/x: {content: TEXT MODE}}"),
    ("part", "files: {/srv/x: {content: TEXT, append: true}}"),
    ("link", "files: {/srv/x: {link: TEXT}}"),
    ("absent", "files: {/srv/x: {absent: true}}"),
    ("folder", "dirs: {/srv/x: {atomic: false MODE}}"),
    ("atomic", "dirs: {/srv/x: {source: TEXT/, atomic: true}}"),
    ("below", "files: {/srv/x/inner: {content: TEXT MODE}}"),
    ("none", ""),
];
/// These leave a link or a full folder of the host in place, but do not bring one back.
const DEPEND_ON_HISTORY: [&str; 3] = ["absent", "folder", "below"];
/// Going from each of four generations to each other one.
const TOUR: [usize; 12] = [2, 1, 0, 1, 2, 0, 2, 3, 1, 3, 0, 3];

struct Enumeration {
    fleet: Fleet,
    /// What the host holds if a declaration is its first. `None` if it refuses that.
    direct: Vec<Option<Snapshot>>,
    /// Picks the sample, where not all are tried.
    random: fastrand::Rng,
    sequences: usize,
    wrong: Vec<String>,
}

fn is_root(fleet: &Fleet) -> bool {
    fleet.scratch.path().metadata().unwrap().uid() == 0
}

/// Exports each declaration once for each place in a sequence, so that serials rise along any.
fn export_releases(fleet: &Fleet) {
    let owner = if is_root(fleet) { ", owner: '7:8'" } else { "" };
    for (step, mode) in ["", &format!(", mode: '0750'{owner}"), ""]
        .iter()
        .enumerate()
    {
        let text = format!("v{step}");
        for (name, declaration) in DECLARATIONS {
            let declaration = declaration.replace(" MODE", mode).replace("TEXT", &text);
            publish(
                fleet,
                &[
                    ("roles/web/init.yml", &declaration),
                    (&format!("roles/web/{text}/inner"), &text),
                    ("roles/web/root/etc/step", &text),
                ],
            );
            let archive = fleet.scratch.join(&format!("{step}-{name}.tar"));
            fleet
                .imprint(&[
                    "export",
                    "web1",
                    "--mirror",
                    fleet.mirror.as_str(),
                    "--to",
                    archive.to_str().unwrap(),
                ])
                .ok();
        }
    }
}

/// Kinds and bytes, without the release's number. What a mode is when none is stated depends on history.
fn shape(snapshot: &Snapshot) -> Vec<String> {
    let describe = |(path, what): (&String, &String)| {
        let what = what
            .rsplit_once(", of ")
            .unwrap()
            .0
            .replace("v1", "v0")
            .replace("v2", "v0");
        let mut words: Vec<&str> = what.splitn(3, ' ').collect();
        if words[0] != "link" {
            words.remove(1);
        }
        format!("{path}: {}", words.join(" "))
    };
    snapshot.iter().map(describe).collect()
}

impl Enumeration {
    /// A copy of `host` after a switch. `Err` has the message of a refusal, which must change nothing.
    fn switched(&mut self, host: &Host, step: usize, name: &str) -> Result<Host, String> {
        let copy = copy_of(&self.fleet, host);
        let archive = self.fleet.scratch.join(&format!("{step}-{name}.tar"));
        let run = copy.fetch(&["switch", "--from", archive.to_str().unwrap()]);
        if run.code == Some(0) {
            return Ok(copy);
        }
        assert_eq!(with_owners(&copy), with_owners(host), "{}", run.output());
        copy.root.remove("");
        Err(run.output())
    }

    fn extend(&mut self, host: &Host, story: &[&str], held: &[Snapshot]) {
        let step = story.len();
        for (index, (name, _)) in DECLARATIONS.into_iter().enumerate() {
            self.sequences += 1;
            if !is_thorough() && self.random.usize(..DECLARATIONS.len()) > 1 {
                continue;
            }
            let story = [story, &[name]].concat();
            let next = match self.switched(host, step, name) {
                Ok(next) => next,
                Err(why) if self.direct[index].is_some() => {
                    self.wrong.push(format!("{story:?} is refused: {why}"));
                    continue;
                }
                Err(_) => continue,
            };
            let held = [held, &[with_owners(&next)]].concat();
            if name == "none"
                && held[step + 1]
                    .iter()
                    .any(|(path, what)| path != "etc/step" && held[0].get(path) != Some(what))
            {
                self.wrong
                    .push(format!("{story:?} lets go of {:?}", held[step + 1]));
            } else if !DEPEND_ON_HISTORY.contains(&name)
                && self.direct[index]
                    .as_ref()
                    .is_some_and(|it| shape(it) != shape(&held[step + 1]))
            {
                self.wrong
                    .push(format!("{story:?} gives {:?}", held[step + 1]));
            }
            if step + 1 < DEPTH {
                self.extend(&next, &story, &held);
            }
            self.tour(&next, &story, &held);
            next.root.remove("");
        }
    }

    fn tour(&mut self, host: &Host, story: &[&str], held: &[Snapshot]) {
        let mut way = vec![story.len()];
        for number in TOUR.into_iter().filter(|number| *number < held.len()) {
            if way.last() == Some(&number) {
                continue;
            }
            way.push(number);
            let run = host.fetch(&["rollback", &number.to_string()]);
            let found = with_owners(host);
            if run.code != Some(0) || found != held[number] {
                let differing = |one: &Snapshot, other: &Snapshot| {
                    Snapshot::from_iter(
                        one.clone()
                            .into_iter()
                            .filter(|(path, what)| other.get(path) != Some(what)),
                    )
                };
                let why = run
                    .stderr
                    .lines()
                    .find(|line| line.starts_with("error"))
                    .unwrap_or_default();
                self.wrong.push(format!(
                    "{story:?} by {way:?} gives {:?}, not {:?} {why}",
                    differing(&found, &held[number]),
                    differing(&held[number], &found)
                ));
                return;
            }
        }
    }
}

fn enumerate(before: impl FnOnce(&Tree)) {
    let (fleet, host) = site(&[]);
    export_releases(&fleet);
    host.root
        .write("etc/passwd", "root:x:0:0::/root:/bin/sh\n")
        .write("srv/other", "");
    before(&host.root);
    if is_root(&fleet) {
        // Only root's links are followed to anywhere.
        let found = walkdir::WalkDir::new(host.root.join("srv"))
            .min_depth(1)
            .into_iter()
            .flatten();
        for entry in found.filter(|it| !it.path_is_symlink()) {
            lchown(entry.path(), Some(5), Some(6)).unwrap();
        }
    }
    let mut all = Enumeration {
        fleet,
        direct: Vec::new(),
        random: fastrand::Rng::with_seed(1),
        sequences: 0,
        wrong: Vec::new(),
    };
    all.direct = DECLARATIONS
        .iter()
        .map(|(name, _)| all.switched(&host, 0, name).ok().map(|it| with_owners(&it)))
        .collect();
    assert!(all.direct.iter().flatten().count() >= 5, "{:?}", all.direct);
    all.extend(&host, &[], &[with_owners(&host)]);
    assert!(
        all.wrong.is_empty(),
        "{} of {} are wrong:\n{}",
        all.wrong.len(),
        all.sequences,
        all.wrong.join("\n")
    );
    if is_thorough() {
        println!("{} sequences", all.sequences);
    }
}

#[test]
fn over_nothing() {
    enumerate(|_| ());
}

#[test]
fn over_a_private_file() {
    enumerate(|root| _ = root.write("srv/x", "private\n").chmod("srv/x", 0o600));
}

#[test]
fn over_a_link_to_a_file() {
    enumerate(|root| {
        _ = root
            .write("srv/real", "private\n")
            .chmod("srv/real", 0o600)
            .symlink("srv/x", "real")
    });
}

#[test]
fn over_a_link_to_a_folder() {
    enumerate(|root| {
        _ = root
            .write("srv/real/inner", "private\n")
            .chmod("srv/real", 0o700)
            .symlink("srv/x", "real")
    });
}

#[test]
fn over_a_dangling_link() {
    enumerate(|root| _ = root.symlink("srv/x", "nowhere"));
}

#[test]
fn over_an_empty_folder() {
    enumerate(|root| {
        _ = root
            .write("srv/x/gone", "")
            .remove("srv/x/gone")
            .chmod("srv/x", 0o700)
    });
}

#[test]
fn over_a_folder_with_files() {
    enumerate(|root| {
        root.write("srv/x/inner", "private\n")
            .chmod("srv/x/inner", 0o600)
            .write("srv/x/data", "data")
            .chmod("srv/x", 0o700);
    });
}
