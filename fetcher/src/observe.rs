//! What the host holds now, at every path that is or was managed.

use crate::disk::Disk;
use crate::node::{Node, Xattrs};
use crate::sorted::Cursor;
use crate::state::manifest::{Manifest, Record};
use crate::state::stamps::{Seen, Stamps};
use crate::sys;
use crate::wants::{Reason, Want, Wants};
use anyhow::Result;
use imprint_format::HostPath;
use std::collections::BTreeMap;
use std::sync::Arc;

pub struct Observed<'a> {
    /// Sorted.
    pub paths: Vec<Live<'a>>,
    pub stamps: BTreeMap<Arc<str>, Seen>,
}

pub struct Live<'a> {
    pub path: HostPath,
    pub want: Option<&'a Want>,
    pub record: Option<&'a Record>,
    /// It is an atomic directory, or lies in one.
    pub is_exclusive: bool,
    pub node: Node,
    pub size: u64,
    /// How many names it holds, if it is a folder that may have to go or be exchanged.
    pub children: Option<usize>,
    /// Only of what is about to be managed for the first time.
    pub xattrs: Xattrs,
}

/// Reads only the files that `known` cannot vouch for. If all its stamps `are_fresh`, which is to say that they
/// have just been found to match, those files are not looked at again either.
pub fn observe<'a>(
    disk: &Disk,
    wants: &'a Wants,
    manifest: &'a Manifest,
    known: &Stamps,
    are_fresh: bool,
) -> Result<Observed<'a>> {
    let (paths, clock) = (paths(wants, manifest), sys::file_clock());
    let atomic: Vec<&HostPath> = wants.atomic_folders().collect();
    let (mut wanted, mut records, mut known) = (
        Cursor::new(&wants.paths),
        Cursor::new(manifest),
        Cursor::new(&known.seen),
    );
    let (mut lives, mut stamps) = (
        Vec::with_capacity(paths.len()),
        Vec::with_capacity(paths.len()),
    );
    let mut absent: Option<HostPath> = None;
    for path in paths {
        let (want, record, seen) = (
            wanted.seek(path.as_str()),
            records.seek(path.as_str()),
            known.seek(path.as_str()),
        );
        let is_exclusive = atomic.iter().any(|folder| path.is_within(folder));
        let (node, size, children, xattrs) = Default::default();
        let mut live = Live {
            path,
            want,
            record,
            is_exclusive,
            node,
            size,
            children,
            xattrs,
        };
        let seen = match seen.zip(
            seen.filter(|_| are_fresh && record.is_some())
                .and_then(Seen::file),
        ) {
            Some((seen, file)) => {
                (live.node, live.size) = file;
                *seen
            }
            None if absent
                .as_ref()
                .is_some_and(|folder| live.path.is_within(folder)) =>
            {
                Seen::new(None, None, clock)
            }
            None => {
                let seen = live.look(disk, seen, clock)?;
                absent = live.node.is_absent().then(|| live.path.clone());
                seen
            }
        };
        stamps.push((live.path.clone().into(), seen));
        lives.push(live);
    }
    let mut stamps: BTreeMap<Arc<str>, Seen> = stamps.into_iter().collect();
    for path in &wants.watched {
        stamps.insert(
            path.as_str().into(),
            Seen::new(disk.stat(path)?.as_ref(), None, clock),
        );
    }
    Ok(Observed {
        paths: lives,
        stamps,
    })
}

/// Those that are wanted, those that no longer are, and the folders of those.
fn paths(wants: &Wants, manifest: &Manifest) -> Vec<HostPath> {
    let mut wanted = Cursor::new(&wants.paths);
    let leaving = manifest.iter().filter(|(path, it)| {
        !wants.partial && !it.released && wanted.seek(path.as_str()).is_none()
    });
    let leaving = leaving.flat_map(|(path, _)| path.parent().into_iter().chain([path.clone()]));
    let mut paths: Vec<HostPath> = wants.paths.keys().cloned().chain(leaving).collect();
    paths.sort();
    paths.dedup();
    paths
}

impl Live<'_> {
    fn look(&mut self, disk: &Disk, known: Option<&Seen>, clock: i128) -> Result<Seen> {
        let (path, want, record) = (self.path.as_str(), self.want, self.record);
        let Some(stat) = disk.stat(path)? else {
            return Ok(Seen::new(None, None, clock));
        };
        (self.node, self.size) = (
            disk.node(path, &stat, known.and_then(|seen| seen.digest(&stat)))?,
            stat.size,
        );
        let may_go = want.map_or(record.is_some(), |want| !want.kind().is_directory());
        if stat.is_directory() && (self.is_exclusive || may_go) {
            self.children = Some(disk.list(path)?.len());
        }
        let is_adopted = record.is_none() && want.is_some_and(|want| want.reason != Reason::Parent);
        if is_adopted && (stat.is_file() || stat.is_directory()) {
            self.xattrs = disk.xattrs(path)?;
        }
        Ok(if stat.is_directory() && !self.is_exclusive {
            Seen::folder(&stat)
        } else {
            Seen::new(Some(&stat), self.node.digest(), clock)
        })
    }
}
