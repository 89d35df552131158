//! What the host holds now, at every path that is or was managed.

use crate::disk::Disk;
use crate::node::{Node, Xattrs};
use crate::state::manifest::{Manifest, Record};
use crate::state::stamps::Stamps;
use crate::sys;
use crate::wants::{Reason, Want, Wants};
use anyhow::Result;
use imprint_format::HostPath;
use imprint_format::entry::EntryKind;
use std::collections::{BTreeMap, BTreeSet};

pub type Observed<'a> = BTreeMap<HostPath, Live<'a>>;

#[derive(Default)]
pub struct Live<'a> {
    pub want: Option<&'a Want>,
    pub record: Option<&'a Record>,
    pub node: Node,
    pub size: u64,
    /// How many names it holds, if it is a folder that may have to go or be exchanged.
    pub children: Option<usize>,
    /// Only of what is about to be managed for the first time.
    pub xattrs: Xattrs,
}

/// Reads only the files that `known` cannot vouch for. Returns new stamps for all that it saw.
pub fn observe<'a>(
    disk: &Disk,
    wants: &'a Wants,
    manifest: &'a Manifest,
    known: &Stamps,
) -> Result<(Observed<'a>, Stamps)> {
    let leaving = manifest.iter().filter(|(path, record)| !record.released && !wants.paths.contains_key(*path));
    let leaving =
        leaving.filter(|_| !wants.partial).flat_map(|(path, _)| path.parent().into_iter().chain([path.clone()]));
    let paths: BTreeSet<HostPath> = wants.paths.keys().cloned().chain(leaving).collect();
    let is_atomic = |path: &str| wants.paths.get(path).is_some_and(|want| *want.kind() == EntryKind::AtomicDirectory);

    let clock = sys::file_clock();
    let (mut observed, mut stamps) = (Vec::with_capacity(paths.len()), Stamps::default());
    for path in paths {
        let name = path.as_str();
        let (want, record) = (wants.paths.get(name), manifest.get(name));
        let Some(stat) = disk.stat(name)? else {
            stamps.note(name, None, None, clock);
            observed.push((path, Live { want, record, ..Live::default() }));
            continue;
        };
        let mut live = Live {
            node: disk.node(name, &stat, known.digest(name, &stat))?,
            want,
            record,
            size: stat.size,
            ..Live::default()
        };
        let exclusive = stat.is_directory() && path.ancestors().chain([name]).any(is_atomic);
        if stat.is_directory() && !exclusive {
            stamps.note_folder(name, &stat);
        } else {
            stamps.note(name, Some(&stat), live.node.digest(), clock);
        }
        if exclusive || stat.is_directory() && want.map_or(record.is_some(), |want| !want.kind().is_directory()) {
            live.children = Some(disk.list(name)?.len());
        }
        let is_adopted = record.is_none() && want.is_some_and(|want| want.reason != Reason::Parent);
        if is_adopted && (stat.is_file() || stat.is_directory()) {
            live.xattrs = disk.xattrs(name)?;
        }
        observed.push((path, live));
    }
    for path in &wants.watched {
        stamps.note(path, disk.stat(path)?.as_ref(), None, clock);
    }
    Ok((observed.into_iter().collect(), stamps))
}
