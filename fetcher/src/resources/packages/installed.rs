//! The packages that a host has, and what a declared name and version mean.

use crate::state::packages::PackageVersion;
use imprint_format::action::Package;
use imprint_format::catalogue::ArchiveKind;
use imprint_format::package_version::is_stated;
use std::collections::BTreeMap;

/// What can follow the last dot of an RPM package's name.
const RPM_ARCHITECTURES: [&str; 10] = [
    "noarch", "x86_64", "i386", "i586", "i686", "aarch64", "armv7hl", "ppc64le", "s390x", "riscv64",
];

/// One installed package.
#[derive(Debug)]
pub struct Entry {
    pub id: PackageVersion,
    /// It is wholly installed and configured.
    pub is_sound: bool,
    /// Somebody has told the package manager to leave it as it is.
    pub is_held: bool,
    /// The other names that it answers to.
    pub provides: Vec<String>,
}

pub struct Installed {
    kind: ArchiveKind,
    /// The host's own architecture.
    native: String,
    /// By key. An RPM system can have several kernels under one.
    entries: BTreeMap<String, Vec<Entry>>,
}

impl Installed {
    pub fn new(kind: ArchiveKind, native: &str, entries: Vec<Entry>) -> Self {
        let mut installed = Self {
            kind,
            native: native.to_owned(),
            entries: BTreeMap::new(),
        };
        for entry in entries {
            let key = installed.key_of(&entry.id);
            installed.entries.entry(key).or_default().push(entry);
        }
        installed
    }

    pub fn native_architecture(&self) -> &str {
        &self.native
    }

    pub fn key_of(&self, id: &PackageVersion) -> String {
        self.key(&id.name, Some(&id.architecture))
    }

    /// The key of the package that the site calls `declared`.
    pub fn key_of_name(&self, declared: &str) -> String {
        let (name, architecture) = self.split(declared);
        self.key(name, architecture)
    }

    fn key(&self, name: &str, architecture: Option<&str>) -> String {
        let own = [self.native.as_str(), "all", "any", "native", "noarch"];
        match (architecture.filter(|it| !own.contains(it)), self.kind) {
            (None, _) => name.to_owned(),
            (Some(architecture), ArchiveKind::Deb) => format!("{name}:{architecture}"),
            (Some(architecture), ArchiveKind::Rpm) => format!("{name}.{architecture}"),
        }
    }

    fn split<'a>(&self, declared: &'a str) -> (&'a str, Option<&'a str>) {
        let parts = match self.kind {
            ArchiveKind::Deb => declared.split_once(':'),
            ArchiveKind::Rpm => declared
                .rsplit_once('.')
                .filter(|(_, end)| RPM_ARCHITECTURES.contains(end)),
        };
        parts.map_or((declared, None), |(name, end)| (name, Some(end)))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Entry)> {
        self.entries
            .iter()
            .flat_map(|(key, entries)| entries.iter().map(move |it| (key.as_str(), it)))
    }

    pub fn all(&self, key: &str) -> &[Entry] {
        self.entries.get(key).map_or(&[], Vec::as_slice)
    }

    pub fn version(&self, key: &str) -> Option<&PackageVersion> {
        self.all(key).last().map(|entry| &entry.id)
    }

    /// Whether `key` is at `version`, sound or not. `None` stands for not installed.
    pub fn is_at(&self, key: &str, version: Option<&PackageVersion>) -> bool {
        match version {
            Some(version) => self.all(key).iter().any(|entry| entry.id == *version),
            None => self.all(key).is_empty(),
        }
    }

    pub fn is_sound(&self, key: &str) -> bool {
        self.all(key).iter().all(|entry| entry.is_sound)
    }

    pub fn is_held(&self, key: &str) -> bool {
        self.all(key).iter().any(|entry| entry.is_held)
    }

    /// The keys of the packages that are called `name`, or provide it.
    pub fn answering_to<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.iter()
            .filter(move |(_, it)| it.id.name == name || it.provides.iter().any(|it| it == name))
            .map(|(key, _)| key)
    }

    pub fn satisfies(&self, declared: &Package) -> bool {
        let key = self.key_of_name(&declared.name);
        match self.all(&key) {
            [] if declared.absent => true,
            // A name with an architecture is a real package's.
            [] => {
                let provides = |it: &Entry| it.is_sound && it.provides.contains(&declared.name);
                declared.version.is_none() && self.iter().any(|(_, entry)| provides(entry))
            }
            entries => entries
                .iter()
                .any(|entry| entry.is_sound && allows(declared, Some(&entry.id))),
        }
    }
}

/// Whether the package that `declared` names may be at `version`.
pub fn allows(declared: &Package, version: Option<&PackageVersion>) -> bool {
    match (version, &declared.version) {
        (None, _) => declared.absent,
        (Some(_), _) if declared.absent => false,
        (Some(found), Some(stated)) => is_stated(&found.version, stated),
        (Some(_), None) => true,
    }
}

/// `found`, less those parts that `stated` leaves out, so that the two can be compared.
pub fn cut_like<'a>(found: &'a str, stated: &str) -> &'a str {
    let found = match found.split_once(':') {
        Some((_, rest)) if !stated.contains(':') => rest,
        _ => found,
    };
    match found.rsplit_once('-') {
        Some((upstream, _)) if !stated.contains('-') => upstream,
        _ => found,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(kind: ArchiveKind, native: &str, packages: &[&str]) -> Installed {
        let entry = |text: &&str| {
            let words: Vec<&str> = text.split(' ').collect();
            Entry {
                id: PackageVersion {
                    name: words[0].to_owned(),
                    architecture: words[1].to_owned(),
                    version: words[2].to_owned(),
                },
                is_sound: words[0] != "broken",
                is_held: false,
                provides: words[3..].iter().map(|it| it.to_string()).collect(),
            }
        };
        Installed::new(kind, native, packages.iter().map(entry).collect())
    }

    fn declared(text: &str) -> Package {
        let (name, version) = text.split_once('=').unwrap_or((text, ""));
        Package {
            name: name.trim_start_matches('-').to_owned(),
            version: (!version.is_empty()).then(|| version.to_owned()),
            absent: name.starts_with('-'),
            never_lowered: false,
        }
    }

    #[test]
    fn names_and_versions_mean_just_what_they_say() {
        let debian = [
            "git amd64 1:2.39.5-0+deb12u2",
            "tool all 1.20-1",
            "mawk amd64 1 awk",
            "libold i386 1",
            "broken all 1",
        ];
        let rocky = [
            "greeter noarch 1.0-1",
            "python3.11 x86_64 3",
            "glibc i686 2",
        ];
        for (installed, met, unmet) in [
            (
                host(ArchiveKind::Deb, "amd64", &debian),
                "git git:amd64 git=2.39.5 git=1:2.39.5 git=2.39.5-0+deb12u2 tool:amd64 tool=0:1.20 \
                 awk -awk libold:i386 -libold -git:i386",
                "git:i386 git=2.39 git=2:2.39.5 git=2.39.5-0 tool=1.2 awk=1 libold -git broken -broken gi",
            ),
            (
                host(ArchiveKind::Rpm, "x86_64", &rocky),
                "greeter greeter.noarch greeter=1.0 python3.11 python3.11.x86_64 glibc.i686",
                "greeter.i686 greeter-1.0 python3 glibc",
            ),
        ] {
            for text in met.split(' ') {
                assert!(installed.satisfies(&declared(text)), "{text}");
            }
            for text in unmet.split(' ') {
                assert!(!installed.satisfies(&declared(text)), "{text}");
            }
        }
    }
}
