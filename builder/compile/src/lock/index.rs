//! The index files of a catalogue, written from the lock alone.

use super::{Locked, rpm_index};
use imprint_format::catalogue::ArchiveKind;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The fields of an index that the lock keeps: those that bear on what is installed, and when.
pub(super) fn fields(kind: ArchiveKind) -> &'static [&'static str] {
    match kind {
        ArchiveKind::Deb => &[
            "Essential",
            "Protected",
            "Important",
            "Priority",
            "Section",
            "Multi-Arch",
            "Installed-Size",
            "Provides",
            "Pre-Depends",
            "Depends",
            "Recommends",
            "Conflicts",
            "Breaks",
            "Replaces",
        ],
        ArchiveKind::Rpm => &rpm_index::FIELDS,
    }
}

/// The index of a repository that has just `packages`, by relative path.
pub(crate) fn files(kind: ArchiveKind, packages: &[Arc<Locked>]) -> BTreeMap<String, String> {
    match kind {
        ArchiveKind::Deb => {
            let entry = |package: &Arc<Locked>| {
                let (name, version, architecture) = package.id();
                format!(
                    "{}Filename: ./{}\nSize: {}\nSHA256: {}\n\n",
                    control(package),
                    kind.file_name(name, version, architecture),
                    package.size,
                    package.sha256
                )
            };
            [("Packages".to_owned(), packages.iter().map(entry).collect())].into()
        }
        ArchiveKind::Rpm => rpm_index::files(packages),
    }
}

/// The lines that a `Packages` file and dpkg's status have in common.
pub(super) fn control(package: &Locked) -> String {
    let (name, version, architecture) = package.id();
    let mut text = format!("Package: {name}\nVersion: {version}\nArchitecture: {architecture}\n");
    if let Some((source, source_version)) = package.source.split_once(' ') {
        text += &format!("Source: {source} ({source_version})\n");
    }
    for (field, value) in &package.index {
        text += &format!("{field}: {value}\n");
    }
    text
}
