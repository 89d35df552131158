//! A cache of how each path looked when it was last read, so that a poll need read no file.
//!
//! A stamp includes the inode and the change time, which no edit can put back.

use crate::disk::{Disk, Stat};
use crate::machine::Machine;
use anyhow::Result;
use imprint_format::{Digest, PackId};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;

const STAMPS_FILE: &str = "cache/stamps";

#[derive(Default, Serialize, Deserialize)]
pub struct Stamps {
    /// After this commit, these paths were as its generation wants them.
    settled: Option<u64>,
    seen: HashMap<String, Seen>,
    /// The packs of this generation and the one before, as they were when last checked and synced.
    packs: HashMap<[u8; 32], Stamp>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Seen {
    stamp: Option<Stamp>,
    digest: Option<[u8; 32]>,
    /// False if the path was changed so lately that a further change could get the same time.
    sure: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Stamp {
    inode: u64,
    attrs: [u32; 3],
    /// `None` for a folder whose other contents are not imprint's business.
    contents: Option<(u64, u64, u64)>,
}

impl Stamp {
    fn of(stat: &Stat, with_contents: bool) -> Self {
        let contents = with_contents.then_some((stat.size, stat.modified as u64, stat.changed as u64));
        Self { inode: stat.inode, attrs: stat.attrs.into(), contents }
    }
}

impl Seen {
    fn matches(&self, stat: Option<&Stat>) -> bool {
        let with_contents = |stat: &Stat| !stat.is_directory() || self.stamp.is_some_and(|it| it.contents.is_some());
        self.stamp == stat.map(|stat| Stamp::of(stat, with_contents(stat)))
    }
}

impl Stamps {
    /// A cache that is missing or torn is empty.
    pub fn load(machine: &Machine) -> Self {
        let bytes = machine.disk.read(&machine.state_path(STAMPS_FILE)).ok().flatten().unwrap_or_default();
        let whole = bytes.split_first_chunk().filter(|(digest, body)| Digest::of(body).0 == **digest);
        whole.and_then(|(_, body)| postcard::from_bytes(body).ok()).unwrap_or_default()
    }

    pub fn save(&mut self, machine: &Machine, settled: Option<u64>) -> Result<()> {
        self.settled = settled;
        let body = postcard::to_allocvec(self)?;
        machine.disk.overwrite(&machine.state_path(STAMPS_FILE), &[&Digest::of(&body).0[..], &body].concat())
    }

    /// Notes a path. `clock` is the file clock from before anything else could have changed it unseen.
    pub fn note(&mut self, path: &str, stat: Option<&Stat>, digest: Option<Digest>, clock: i128) {
        // A time in whole seconds may come from a filesystem that has no finer ones.
        let latest = |time: i128| if time % 1_000_000_000 == 0 { time + 2_000_000_000 } else { time };
        let sure = stat.is_none_or(|stat| latest(stat.changed) < clock);
        let seen = Seen { stamp: stat.map(|stat| Stamp::of(stat, true)), digest: digest.map(|it| it.0), sure };
        self.seen.insert(path.to_owned(), seen);
    }

    /// Notes a folder, but not what comes and goes in it.
    pub fn note_folder(&mut self, path: &str, stat: &Stat) {
        self.seen.insert(path.to_owned(), Seen { stamp: Some(Stamp::of(stat, false)), digest: None, sure: true });
    }

    /// The digest of a file that has surely not changed since it was read.
    pub fn digest(&self, path: &str, stat: &Stat) -> Option<Digest> {
        self.seen.get(path).filter(|seen| seen.sure && seen.matches(Some(stat)))?.digest.map(Digest)
    }

    pub fn vouches_for_pack(&self, id: PackId, stat: &Stat) -> bool {
        self.packs.get(&id.0) == Some(&Stamp::of(stat, true))
    }

    /// Notes a pack that is whole and synced. Any change to it ends the rest of a settled host.
    pub fn note_pack(&mut self, id: PackId, path: &str, stat: Option<&Stat>) {
        self.packs.extend(stat.map(|stat| (id.0, Stamp::of(stat, true))));
        self.note(path, stat, None, i128::MAX);
    }

    pub fn retain_packs(&mut self, is_kept: impl Fn(PackId) -> bool) {
        self.packs.retain(|id, _| is_kept(PackId(*id)));
    }

    /// Takes what a new look at all paths has seen.
    pub fn renew(&mut self, fresh: Self) {
        self.seen = fresh.seen;
    }

    /// Whether everything is still as it was left after commit number `commits`.
    pub fn are_settled(&mut self, machine: &Machine, commits: u64) -> bool {
        if self.settled != Some(commits) {
            return false;
        }
        let clock = crate::sys::file_clock();
        let mut confirmed = Vec::new();
        for (path, seen) in &self.seen {
            if seen.sure && seen.stamp.is_some() && seen.matches(machine.disk.glance(path).as_ref()) {
                continue;
            }
            match machine.disk.stat(path) {
                Ok(stat) if seen.matches(stat.as_ref()) && seen.sure => {}
                Ok(stat) if seen.matches(stat.as_ref()) && still_holds(&machine.disk, path, seen) => {
                    confirmed.push((path.clone(), stat, seen.digest.map(Digest)));
                }
                _ => return false,
            }
        }
        for (path, stat, digest) in &confirmed {
            self.note(path, stat.as_ref(), *digest, clock);
        }
        if !confirmed.is_empty() {
            let _ = self.save(machine, self.settled);
        }
        true
    }
}

fn still_holds(disk: &Disk, path: &str, seen: &Seen) -> bool {
    seen.digest.is_some_and(|digest| disk.digest(path).is_ok_and(|found| found.0 == digest))
}
