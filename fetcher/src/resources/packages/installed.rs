//! The packages that a host has.

use imprint_format::action::Package;
use std::collections::{HashMap, HashSet};

#[derive(Default)]
pub struct Installed<'a> {
    versions: HashMap<&'a str, Vec<&'a str>>,
    /// The other names that they answer to.
    provided: HashSet<&'a str>,
}

impl<'a> Installed<'a> {
    /// Each line has a status, a name, a version and a list of provided names, parted by tabs.
    pub fn parse(listing: &'a str) -> Self {
        let mut installed = Self::default();
        for line in listing.lines() {
            if let ["installed", name, version, provides] = line.split('\t').collect::<Vec<_>>()[..]
            {
                installed.versions.entry(name).or_default().push(version);
                installed.provided.extend(
                    provides
                        .split(',')
                        .filter_map(|it| it.split_whitespace().next()),
                );
            }
        }
        installed
    }

    /// Whether the package that is listed as `name` is as `declared`.
    pub fn satisfies(&self, name: &str, declared: &Package) -> bool {
        match (self.versions.get(name), &declared.version) {
            (found, _) if declared.absent => found.is_none(),
            (Some(found), Some(wanted)) => found.iter().any(|version| is_version(version, wanted)),
            (found, None) => found.is_some() || self.provided.contains(name),
            (None, Some(_)) => false,
        }
    }
}

/// A version may be stated without its epoch or revision, or end in `*`.
fn is_version(found: &str, wanted: &str) -> bool {
    let [found, wanted] =
        [found, wanted].map(|version| version.split_once(':').map_or(version, |(_, rest)| rest));
    match wanted.strip_suffix('*') {
        Some(start) => found.starts_with(start),
        None => found
            .strip_prefix(wanted)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('-')),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_declaration_is_met_by_name_version_or_provided_name() {
        let installed = Installed::parse(
            "installed\tmawk\t1:1.3.4-2\tawk, nawk (= 1)\nconfig-files\tgone\t1\t\n",
        );
        for (name, version, absent, expected) in [
            ("mawk", None, false, true),
            ("nawk", None, false, true),
            ("gone", None, false, false),
            ("gone", None, true, true),
            ("mawk", None, true, false),
            ("awk", None, true, true),
            ("mawk", Some("1.3.4"), false, true),
            ("mawk", Some("1:1.3.4-2"), false, true),
            ("mawk", Some("1.3"), false, false),
            ("mawk", Some("1.3*"), false, true),
            ("awk", Some("1"), false, false),
        ] {
            let declared = Package {
                never_lowered: false,
                name: name.into(),
                version: version.map(Into::into),
                absent,
            };
            assert_eq!(
                installed.satisfies(name, &declared),
                expected,
                "{declared:?}"
            );
        }
    }
}
