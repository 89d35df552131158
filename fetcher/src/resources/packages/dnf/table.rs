//! Reading the table in which dnf shows a transaction. It has no other way to tell one.

use super::version;
use crate::resources::packages::installed::Installed;
use crate::state::packages::{Change, PackageVersion};

/// Name, architecture, version, repository and size. A small size has no unit after it.
const WORDS_IN_ROW: usize = 5;

/// `None` if dnf came to no transaction.
pub fn changes(output: &str, installed: &Installed) -> Option<Vec<Change>> {
    let Some((table, _)) = output.split_once("\nTransaction Summary") else {
        return output.contains("Nothing to do.").then(Vec::new);
    };
    let mut changes = Vec::new();
    let mut heading = "";
    let mut row: Vec<&str> = Vec::new();
    for line in table.lines() {
        if !line.starts_with(' ') {
            heading = line;
            row.clear();
            continue;
        }
        // A row with a long name goes on in the next line.
        row.extend(line.split_whitespace());
        let (verb, id) = match row[..] {
            ["replacing", full_name, old] => {
                let (name, architecture) = full_name.rsplit_once('.')?;
                ("Removing", version(name, architecture, old))
            }
            ["replacing", name, architecture, old, ..] => {
                ("Removing", version(name, architecture, old))
            }
            [name, architecture, new, ..] if row.len() >= WORDS_IN_ROW => (
                heading.split([' ', ':']).next()?,
                version(name, architecture, new),
            ),
            _ => continue,
        };
        row.clear();
        add(&mut changes, verb, id, installed);
    }
    Some(changes)
}

fn add(changes: &mut Vec<Change>, verb: &str, id: PackageVersion, installed: &Installed) {
    let key = installed.key_of(&id);
    let is_known = changes.iter().any(|it| it.from.as_ref() == Some(&id));
    let (from, to) = match verb {
        "Installing" => (None, Some(id)),
        "Upgrading" | "Downgrading" => (installed.version(&key).cloned(), Some(id)),
        "Removing" if !is_known => (Some(id), None),
        _ => return,
    };
    changes.push(Change { key, from, to });
}

#[cfg(test)]
mod tests {
    use super::*;
    use imprint_format::catalogue::ArchiveKind;

    #[test]
    fn every_kind_of_row_is_read() {
        let listing = "tool x86_64 1.0-1\nold noarch 0:3-1\nuser noarch 1-1";
        let entries = listing.lines().filter_map(super::super::entry).collect();
        let installed = Installed::new(ArchiveKind::Rpm, "x86_64", entries);
        let output = "Dependencies resolved.
=====
 Package   Architecture   Version   Repository   Size
=====
Upgrading:
 tool      x86_64  2:2.0-1  base  5.9 k
     replacing  old.noarch 3-1
Installing weak dependencies:
 a-very-long-name-that-wraps
           i686    1-1.el9  base  12 M
Removing dependent packages:
 user      noarch  1-1      @base  4  
Skipping packages with conflicts:
 other     noarch  1-1      base  4 k

Transaction Summary
=====";
        let said = changes(output, &installed)
            .unwrap()
            .into_iter()
            .map(|it| it.to_string());
        assert_eq!(
            Vec::from_iter(said),
            [
                "change the package tool 1.0-1 -> 2:2.0-1",
                "remove the package old 3-1",
                "install the package a-very-long-name-that-wraps.i686 1-1.el9",
                "remove the package user 1-1"
            ]
        );
        assert_eq!(changes("Nothing to do.\n", &installed), Some(Vec::new()));
        assert_eq!(changes("Error: Unable to find a match\n", &installed), None);
    }
}
