//! What the host holds now, at every path that is or was managed.

use super::packaged::Shipped;
use crate::files::desired::{Desired, DesiredPath, Reason};
use crate::files::sorted::Cursor;
use crate::os::disk::Disk;
use crate::os::node::{Node, Xattrs};
use crate::os::sys;
use crate::state::manifest::{Manifest, Record};
use crate::state::stamps::{Seen, Stamps};
use anyhow::Result;
use imprint_format::HostPath;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The stamps, and how far they can be relied on.
#[derive(Clone, Copy)]
pub enum Known<'a> {
    /// They have just been found to match, so a file that has one need not be looked at.
    Current(&'a Stamps),
    /// A file that still matches its stamp need not be read.
    Earlier(&'a Stamps),
}

/// What was found at each path, and its new stamp.
pub struct Observed<'a> {
    /// Sorted.
    pub paths: Vec<ObservedPath<'a>>,
    pub stamps: BTreeMap<Arc<str>, Seen>,
}

/// What one path holds now, beside what it is to hold and what imprint last made of it.
pub struct ObservedPath<'a> {
    pub path: HostPath,
    pub want: Option<&'a DesiredPath>,
    pub record: Option<&'a Record>,
    /// It is an atomic directory, or lies in one.
    pub is_exclusive: bool,
    pub node: Node,
    pub size: u64,
    /// How many names it holds, if it is a folder that may have to go.
    pub children: Option<usize>,
    /// Only of what is about to be managed for the first time.
    pub xattrs: Xattrs,
    /// A newer original, which a package has brought.
    pub shipped: Option<Box<Shipped>>,
}

/// Looks at every path, and reads only the files that may have changed.
pub fn observe<'a>(
    disk: &Disk,
    desired: &'a Desired,
    manifest: &'a Manifest,
    known: Known,
) -> Result<Observed<'a>> {
    let are_current = matches!(known, Known::Current(_));
    let (Known::Current(known) | Known::Earlier(known)) = known;
    let paths = paths(desired, manifest);
    let clock = sys::file_clock();
    let atomic: Vec<&HostPath> = desired.atomic_folders().collect();
    let mut wanted = Cursor::new(&desired.paths);
    let mut records = Cursor::new(manifest);
    let mut known = Cursor::new(&known.seen);
    let mut lives = Vec::with_capacity(paths.len());
    let mut stamps = Vec::with_capacity(paths.len());
    let mut absent: Option<HostPath> = None;
    for path in paths {
        let want = wanted.seek(path.as_str());
        let record = records.seek(path.as_str());
        let seen = known.seek(path.as_str());
        let is_exclusive = atomic.iter().any(|folder| path.is_within(folder));
        let mut live = ObservedPath {
            path,
            want,
            record,
            is_exclusive,
            node: Node::default(),
            size: 0,
            children: None,
            xattrs: Xattrs::new(),
            shipped: None,
        };
        let seen = match seen.zip(
            seen.filter(|_| are_current && record.is_some())
                .and_then(Seen::file),
        ) {
            Some((seen, (node, size))) => {
                live.node = node;
                live.size = size;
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
    for path in &desired.watched {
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
fn paths(desired: &Desired, manifest: &Manifest) -> Vec<HostPath> {
    let mut wanted = Cursor::new(&desired.paths);
    let leaving = manifest.iter().filter(|(path, it)| {
        !desired.partial && it.is_managed() && wanted.seek(path.as_str()).is_none()
    });
    let leaving = leaving.flat_map(|(path, _)| path.parent().into_iter().chain([path.clone()]));
    let mut paths: Vec<HostPath> = desired.paths.keys().cloned().chain(leaving).collect();
    paths.sort();
    paths.dedup();
    paths
}

impl<'a> ObservedPath<'a> {
    /// Its record, unless that is of a path which has been let go.
    pub fn managed(&self) -> Option<&'a Record> {
        self.record.filter(|record| record.is_managed())
    }

    fn look(&mut self, disk: &Disk, known: Option<&Seen>, clock: i128) -> Result<Seen> {
        let path = self.path.as_str();
        let want = self.want;
        let record = self.record;
        let Some(stat) = disk.stat(path)? else {
            return Ok(Seen::new(None, None, clock));
        };
        self.node = disk.node(path, &stat, known.and_then(|seen| seen.digest(&stat)))?;
        self.size = stat.size;
        let may_go = want.map_or(record.is_some(), |want| !want.kind().is_directory());
        if stat.is_directory() && !self.is_exclusive && may_go {
            self.children = Some(disk.list(path)?.len());
        }
        let is_adopted = record.is_none()
            && want.is_some_and(|want| want.reason != Reason::Parent || stat.is_file());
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
