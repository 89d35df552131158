//! A cache of how each path looked when it was last read, so that a poll need read no file.
//!
//! A stamp includes the inode and the change time, which no edit can put back.

use super::binary;
use crate::os::disk::{Disk, Stat};
use crate::os::machine::Machine;
use crate::os::node::{Attrs, Body, Node};
use crate::os::parallel;
use anyhow::Result;
use imprint_format::{Digest, PackId};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

const STAMPS_FILE: &str = "cache/stamps";
/// A smaller batch would take less time than starting a thread for it.
const PATHS_IN_A_BATCH: usize = 1024;
const THREADS: usize = 4;

#[derive(Default)]
pub struct Stamps {
    /// The count of commits at which every path was as its generation wants it, if it was.
    converged_at: Option<u64>,
    pub seen: BTreeMap<Arc<str>, Seen>,
    /// The packs of this generation and the one before, as they were when last checked and synced.
    packs: HashMap<PackId, Stamp>,
}

/// How one path looked.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Seen {
    stamp: Option<Stamp>,
    digest: Option<Digest>,
    /// False if the path was changed so lately that a further change could get the same time.
    is_reliable: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Stamp {
    inode: u64,
    attrs: Attrs,
    /// The size and two times. `None` for a folder whose other contents are not imprint's business.
    contents: Option<(u64, u64, u64)>,
}

impl Stamp {
    fn of(stat: &Stat) -> Self {
        let contents = Some((stat.size, stat.modified as u64, stat.changed as u64));
        Self {
            contents,
            ..Self::without_contents(stat)
        }
    }

    fn without_contents(stat: &Stat) -> Self {
        Self {
            inode: stat.inode,
            attrs: stat.attrs,
            contents: None,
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
        let is_reliable = stat.is_none_or(|stat| latest(stat.changed) < clock);
        Self {
            stamp: stat.map(Stamp::of),
            digest,
            is_reliable,
        }
    }

    /// Of a folder, but not of what comes and goes in it.
    pub fn folder(stat: &Stat) -> Self {
        Self {
            stamp: Some(Stamp::without_contents(stat)),
            digest: None,
            is_reliable: true,
        }
    }

    /// The digest of a file that has surely not changed since it was read.
    pub fn digest(&self, stat: &Stat) -> Option<Digest> {
        self.digest
            .filter(|_| self.is_reliable && self.matches(Some(stat)))
    }

    /// The file and its size, if the stamp is that of a file and can be relied on.
    pub fn file(&self) -> Option<(Node, u64)> {
        let stamp = self.stamp.filter(|_| self.is_reliable)?;
        Some((
            Node {
                body: Body::File(self.digest?),
                attrs: stamp.attrs,
            },
            stamp.contents?.0,
        ))
    }

    fn matches(&self, stat: Option<&Stat>) -> bool {
        let is_plain_folder =
            |stat: &Stat| stat.is_directory() && self.stamp.is_none_or(|it| it.contents.is_none());
        self.stamp
            == stat.map(|stat| {
                if is_plain_folder(stat) {
                    Stamp::without_contents(stat)
                } else {
                    Stamp::of(stat)
                }
            })
    }

    /// The quick look follows links, but a link among the folders above would fail that folder's own stamp.
    fn still_matches(&self, disk: &Disk, path: &str) -> bool {
        self.stamp.is_some() && self.matches(disk.stat_by_path(path).as_ref())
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
        let (converged_at, seen, packs): (_, Vec<(Arc<str>, Seen)>, _) =
            binary::decode(&bytes).unwrap_or_default();
        Self {
            converged_at,
            seen: seen.into_iter().collect(),
            packs,
        }
    }

    pub fn save(&mut self, machine: &Machine, converged_at: Option<u64>) -> Result<()> {
        self.converged_at = converged_at;
        let bytes = binary::encode(&(converged_at, &self.seen, &self.packs))?;
        Ok(machine
            .disk
            .overwrite(&machine.state_path(STAMPS_FILE), &bytes)?)
    }

    /// Whether the pack is unchanged since it was last checked.
    pub fn is_pack_unchanged(&self, id: PackId, stat: &Stat) -> bool {
        self.packs.get(&id) == Some(&Stamp::of(stat))
    }

    /// Notes a pack that is whole and synced. If its file changes, the next poll checks everything.
    pub fn note_pack(&mut self, id: PackId, path: &str, stat: Option<&Stat>) {
        self.packs.extend(stat.map(|stat| (id, Stamp::of(stat))));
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
    pub fn show_no_drift(&mut self, machine: &Machine, commits: u64) -> bool {
        let disk = &machine.disk;
        let clock = crate::os::sys::file_clock();
        if self.converged_at != Some(commits) || !self.all_match(disk) {
            return false;
        }
        let mut has_read = false;
        for (path, seen) in self.seen.iter_mut().filter(|(_, seen)| !seen.is_reliable) {
            let stat = disk.stat(path).ok().flatten();
            let holds = seen
                .digest
                .is_some_and(|digest| disk.digest(path).is_ok_and(|found| found == digest));
            if !holds || !seen.matches(stat.as_ref()) {
                return false;
            }
            *seen = Seen::new(stat.as_ref(), seen.digest, clock);
            has_read = true;
        }
        if has_read {
            let _ = self.save(machine, self.converged_at);
        }
        true
    }
}
