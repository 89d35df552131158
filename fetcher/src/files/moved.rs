//! Following a managed folder that someone has moved, leaving a link in its place.

use super::sorted::below;
use crate::os::disk::Disk;
use crate::os::links::{self, Locator, Rule};
use crate::os::node::Node;
use crate::state::manifest::{Manifest, Original, Record};
use crate::state::snapshot::Snapshot;
use imprint_format::HostPath;

/// Moves each record to where its path is now. Returns whether any has moved.
pub fn update_manifest(disk: &Disk, manifest: &mut Manifest) -> bool {
    let rule = |path: &str, _| match manifest.get(path).filter(|record| record.is_managed()) {
        Some(record) if !record.node.is_directory() => Rule::Stop,
        // All that is not the site's would be removed from there, so it has to be the same folder.
        Some(record) if record.atomic && !holds_the_same(disk, manifest, path) => Rule::Stop,
        _ => Rule::AsFound,
    };
    let mut locator = Locator::new(disk, &rule);
    let moved = manifest.iter().filter_map(|(path, record)| {
        let place = if record.node.is_directory() {
            locator.folder(path.as_str())
        } else {
            locator.up_to(path.as_str())
        };
        let place: HostPath = place
            .ok()
            .filter(|place| place != path.as_str())?
            .parse()
            .ok()?;
        let is_free = manifest.get(&place).is_none_or(|other| !other.is_managed());
        (is_free
            && place
                .parent()
                .is_none_or(|folder| disk.has(folder.as_str()).unwrap_or_default()))
        .then(|| (path.clone(), place))
    });
    let moved: Vec<(HostPath, HostPath)> = moved.collect();
    for (path, place) in &moved {
        let Some(mut record) = manifest.remove(path) else {
            continue;
        };
        // Its link would dangle if the folder went when it is let go.
        if disk
            .stat(path.as_str())
            .ok()
            .flatten()
            .is_some_and(|stat| stat.is_symlink())
            && !record.original.node.is_directory()
        {
            record.original = Original {
                node: record.node.clone(),
                ..Original::default()
            };
        }
        record.alias.get_or_insert_with(|| path.clone());
        manifest.insert(place.clone(), record);
    }
    !moved.is_empty()
}

/// A snapshot may be from before the move, and a private file must not lose its mode by that.
pub fn update_snapshot(disk: &Disk, manifest: &Manifest, snapshot: &mut Snapshot) {
    let is_ours = |path: &str| {
        manifest.get(path).is_some_and(Record::is_managed) || snapshot.replaced_links.contains(path)
    };
    let rule = |path: &str, _| {
        if is_ours(path) {
            Rule::Stop
        } else {
            Rule::AsFound
        }
    };
    let mut locator = Locator::new(disk, &rule);
    let moved = snapshot.attrs.iter().filter_map(|(path, attrs)| {
        Some((locator.folder(path.as_str()).ok()?.parse().ok()?, *attrs))
    });
    for (place, attrs) in moved.collect::<Vec<(HostPath, _)>>() {
        snapshot.attrs.entry(place).or_insert(attrs);
    }
}

/// Whether `link` leads to an empty folder, or to one with a file that imprint had below `link`.
fn holds_the_same(disk: &Disk, manifest: &Manifest, link: &str) -> bool {
    let is_link = disk
        .stat(link)
        .ok()
        .flatten()
        .is_some_and(|stat| stat.is_symlink());
    let Some(folder) = is_link.then(|| links::follow(disk, link).ok()).flatten() else {
        return !is_link;
    };
    let is_there = |path: &HostPath, node: &Node| {
        node.digest().is_some_and(|digest| {
            disk.digest(&[&folder, &path.as_str()[link.len()..]].concat())
                .is_ok_and(|found| found == digest)
        })
    };
    below(manifest, link).any(|(path, record)| is_there(path, &record.node))
        || disk.list(&folder).is_ok_and(|names| names.is_empty())
}
