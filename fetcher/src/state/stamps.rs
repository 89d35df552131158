//! A cache of how each path looked when it was last read, so that a poll need read no file.
//!
//! A stamp includes the inode and the change time, which no edit can put back.

use super::binary;
use crate::disk::{Disk, Stat};
use crate::machine::Machine;
use crate::node::{Attrs, Body, Node};
use crate::parallel;
use anyhow::Result;
use imprint_format::{Digest, PackId};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

const STAMPS_FILE: &str = "cache/stamps";
/// Fewer do not repay a thread.
const PATHS_IN_A_BATCH: usize = 1024;
const THREADS: usize = 4;

#[derive(Default)]
pub struct Stamps {
    /// After this commit, these paths were as its generation wants them.
    settled: Option<u64>,
    pub seen: BTreeMap<Arc<str>, Seen>,
    /// The packs of this generation and the one before, as they were when last checked and synced.
    packs: HashMap<PackId, Stamp>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Seen {
    stamp: Option<Stamp>,
    digest: Option<Digest>,
    /// False if the path was changed so lately that a further change could get the same time.
    sure: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Stamp {
    inode: u64,
    attrs: Attrs,
    /// The size and two times. `None` for a folder whose other contents are not imprint's business.
    contents: Option<(u64, u64, u64)>,
}

impl Stamp {
    fn of(stat: &Stat, with_contents: bool) -> Self {
        let contents =
            with_contents.then_some((stat.size, stat.modified as u64, stat.changed as u64));
        Self {
            inode: stat.inode,
            attrs: stat.attrs,
            contents,
        }
    }
}

impl Seen {
    /// `clock` is the file clock from before anything else could have changed the path unseen.
    pub fn new(stat: Option<&Stat>, digest: Option<Digest>, clock: i128) -> Self {
        // A time in whole seconds may come from a filesystem that has no finer ones.
        let latest = |time: i128| {
            if time % 1_000_000_000 == 0 {
                time + 2_000_000_000
            } else {
                time
            }
        };
        let sure = stat.is_none_or(|stat| latest(stat.changed) < clock);
        Self {
            stamp: stat.map(|stat| Stamp::of(stat, true)),
            digest,
            sure,
        }
    }

    /// Of a folder, but not of what comes and goes in it.
    pub fn folder(stat: &Stat) -> Self {
        Self {
            stamp: Some(Stamp::of(stat, false)),
            digest: None,
            sure: true,
        }
    }

    /// The digest of a file that has surely not changed since it was read.
    pub fn digest(&self, stat: &Stat) -> Option<Digest> {
        self.digest
            .filter(|_| self.sure && self.matches(Some(stat)))
    }

    /// The file that this is surely of, and its size.
    pub fn file(&self) -> Option<(Node, u64)> {
        let stamp = self.stamp.filter(|_| self.sure)?;
        Some((
            Node {
                body: Body::File(self.digest?),
                attrs: stamp.attrs,
            },
            stamp.contents?.0,
        ))
    }

    fn matches(&self, stat: Option<&Stat>) -> bool {
        let with_contents = |stat: &Stat| {
            !stat.is_directory() || self.stamp.is_some_and(|it| it.contents.is_some())
        };
        self.stamp == stat.map(|stat| Stamp::of(stat, with_contents(stat)))
    }

    /// A glance follows links, but a link among the folders above would fail that folder's own stamp.
    fn still_matches(&self, disk: &Disk, path: &str) -> bool {
        self.stamp.is_some() && self.matches(disk.glance(path).as_ref())
            || disk
                .stat(path)
                .is_ok_and(|stat| self.matches(stat.as_ref()))
    }
}

impl Stamps {
    /// A cache that is missing or torn is empty.
    pub fn load(machine: &Machine) -> Self {
        let bytes = machine
            .disk
            .read(&machine.state_path(STAMPS_FILE))
            .ok()
            .flatten()
            .unwrap_or_default();
        let (settled, seen, packs): (_, Vec<(Arc<str>, Seen)>, _) =
            binary::decode(&bytes).unwrap_or_default();
        Self {
            settled,
            seen: seen.into_iter().collect(),
            packs,
        }
    }

    pub fn save(&mut self, machine: &Machine, settled: Option<u64>) -> Result<()> {
        self.settled = settled;
        machine.disk.overwrite(
            &machine.state_path(STAMPS_FILE),
            &binary::encode(&(settled, &self.seen, &self.packs))?,
        )
    }

    pub fn vouches_for_pack(&self, id: PackId, stat: &Stat) -> bool {
        self.packs.get(&id) == Some(&Stamp::of(stat, true))
    }

    /// Notes a pack that is whole and synced. Any change to it ends the rest of a settled host.
    pub fn note_pack(&mut self, id: PackId, path: &str, stat: Option<&Stat>) {
        self.packs
            .extend(stat.map(|stat| (id, Stamp::of(stat, true))));
        self.seen
            .insert(path.into(), Seen::new(stat, None, i128::MAX));
    }

    pub fn retain_packs(&mut self, is_kept: impl Fn(PackId) -> bool) {
        self.packs.retain(|id, _| is_kept(*id));
    }

    /// Whether every path still has its stamp.
    pub fn all_match(&self, disk: &Disk) -> bool {
        let all: Vec<_> = self.seen.iter().collect();
        let check = |batch: &&[(&Arc<str>, &Seen)]| {
            batch
                .iter()
                .all(|(path, seen)| seen.still_matches(disk, path))
                .then_some(())
                .ok_or(())
        };
        parallel::try_each(
            &all.chunks(PATHS_IN_A_BATCH).collect::<Vec<_>>(),
            THREADS,
            check,
        )
        .is_ok()
    }

    /// Whether everything is still as it was left after commit number `commits`.
    pub fn are_settled(&mut self, machine: &Machine, commits: u64) -> bool {
        let (disk, clock) = (&machine.disk, crate::sys::file_clock());
        if self.settled != Some(commits) || !self.all_match(disk) {
            return false;
        }
        let mut has_read = false;
        for (path, seen) in self.seen.iter_mut().filter(|(_, seen)| !seen.sure) {
            let stat = disk.stat(path).ok().flatten();
            let holds = seen
                .digest
                .is_some_and(|digest| disk.digest(path).is_ok_and(|found| found == digest));
            if !holds || !seen.matches(stat.as_ref()) {
                return false;
            }
            (*seen, has_read) = (Seen::new(stat.as_ref(), seen.digest, clock), true);
        }
        if has_read {
            let _ = self.save(machine, self.settled);
        }
        true
    }
}
