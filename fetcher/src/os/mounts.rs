//! Who has a file or folder bind-mounted, as containers do. Such a mount keeps to the inode, so
//! it does not see a new version that is renamed into place.

use super::disk::{Disk, split};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// For each of `paths` that is bind-mounted somewhere, who sees it where, in words.
pub fn bind_mounts_of<'a>(disk: &Disk, paths: &[&'a str]) -> BTreeMap<&'a str, Vec<String>> {
    let mut found: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    if paths.is_empty() {
        return found;
    }
    let names: HashSet<&str> = paths.iter().map(|path| split(path).1).collect();
    for process in one_process_of_each_namespace() {
        let table = fs::read(format!("/proc/{process}/mountinfo")).unwrap_or_default();
        for line in String::from_utf8_lossy(&table).lines() {
            let mut fields = line.split(' ').skip(3).map(unescape);
            let Some((source, place)) = fields.next().zip(fields.next()) else {
                continue;
            };
            // Only a mount of the same name is looked at, so that a dead network mount is never touched.
            let name = split(&source).1;
            let Some(mounted) = names
                .contains(name)
                .then(|| identity(format!("/proc/{process}/root{place}")))
                .flatten()
            else {
                continue;
            };
            for path in paths.iter().filter(|path| {
                split(path).1 == name && identity(disk.outside(path)) == Some(mounted)
            }) {
                let program =
                    fs::read_to_string(format!("/proc/{process}/comm")).unwrap_or_default();
                found.entry(path).or_default().push(format!(
                    "{} (process {process}) at {place}",
                    program.trim_end()
                ));
            }
        }
    }
    found
}

fn one_process_of_each_namespace() -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let processes = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let mut seen = BTreeSet::new();
    processes
        .filter(|process| {
            fs::read_link(format!("/proc/{process}/ns/mnt")).is_ok_and(|it| seen.insert(it))
        })
        .collect()
}

fn identity(path: impl AsRef<Path>) -> Option<(u64, u64)> {
    fs::symlink_metadata(path)
        .ok()
        .map(|found| (found.dev(), found.ino()))
}

/// A managed path cannot have the other two characters that `mountinfo` escapes.
fn unescape(field: &str) -> String {
    field.replace(r"\040", " ").replace(r"\134", r"\")
}
