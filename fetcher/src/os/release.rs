//! Which operating system the managed tree holds.

use crate::os::machine::Machine;
use anyhow::{Result, ensure};

/// In lower case.
#[derive(Debug, PartialEq)]
pub struct Os {
    pub id: String,
    pub like: Vec<String>,
    pub version: Option<String>,
}

impl Os {
    pub fn read(machine: &Machine) -> Result<Option<Self>> {
        for path in ["/etc/os-release", "/usr/lib/os-release"] {
            if let Some(text) = machine.read_text(path)? {
                return Ok(Self::from_os_release(&text));
            }
        }
        Ok(machine
            .read_text("/etc/redhat-release")?
            .and_then(|text| Self::from_redhat_release(&text)))
    }

    fn from_os_release(text: &str) -> Option<Self> {
        let field = |name: &str| {
            let value = text
                .lines()
                .rev()
                .find_map(|line| line.trim().strip_prefix(name)?.strip_prefix('='))?;
            Some(value.trim_matches(['"', '\'']).to_lowercase())
        };
        let like = field("ID_LIKE")
            .unwrap_or_default()
            .split_whitespace()
            .map(str::to_owned)
            .collect();
        Some(Self {
            id: field("ID")?,
            like,
            version: field("VERSION_ID"),
        })
    }

    /// Such as `CentOS release 4.2 (Final)`.
    fn from_redhat_release(text: &str) -> Option<Self> {
        let text = text.to_lowercase();
        let (name, rest) = text.split_once(" release ")?;
        let id = if name.starts_with("red hat") {
            "rhel"
        } else {
            name.split_whitespace().next()?
        };
        let like = vec!["rhel".to_owned(), "fedora".to_owned()];
        Some(Self {
            id: id.to_owned(),
            like,
            version: rest.split_whitespace().next().map(str::to_owned),
        })
    }

    /// As a site would name it: without the part of its version that an update changes.
    pub fn lasting_name(&self) -> String {
        // These name a release by two numbers, such as 24.04 or 3.19.
        let has_two_numbers = matches!(&*self.id, "ubuntu" | "pop" | "nixos" | "alpine");
        let numbers: Vec<&str> = self
            .version
            .iter()
            .flat_map(|version| version.split('.'))
            .take(if has_two_numbers { 2 } else { 1 })
            .collect();
        match numbers.first() {
            // A rolling release has a date for its version, such as 20250131.
            Some(first) if (1..8).contains(&first.len()) => {
                format!("{}/{}", self.id, numbers.join("."))
            }
            _ => self.id.clone(),
        }
    }

    fn name(&self) -> String {
        self.version.as_ref().map_or_else(
            || self.id.clone(),
            |version| format!("{}/{version}", self.id),
        )
    }

    pub fn is_of_family(&self, name: &str) -> bool {
        self.id == name || self.like.iter().any(|like| like == name)
    }

    fn is(&self, wanted: &str) -> bool {
        let wanted = wanted.to_lowercase();
        let (name, version) = wanted
            .split_once('/')
            .map_or((&*wanted, None), |(name, version)| (name, Some(version)));
        let name = if name == "redhat" { "rhel" } else { name };
        let Some(version) = version else {
            return self.is_of_family(name);
        };
        // Either may be the more exact: CentOS 7.9 calls itself 7, and a site calls Rocky 9.3 9.
        let agrees = |found: &String| {
            found
                .split('.')
                .zip(version.split('.'))
                .all(|(one, other)| one == other)
        };
        self.id == name && self.version.as_ref().is_none_or(agrees)
    }
}

/// A tree that does not say what it is, such as an empty one, takes any bundle.
pub fn check(machine: &Machine, wanted: Option<&str>) -> Result<()> {
    let Some(wanted) = wanted else { return Ok(()) };
    if let Some(os) = Os::read(machine)? {
        ensure!(
            os.is(wanted),
            "the bundle was built for {wanted}, but this host runs {}",
            os.name()
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::Os;

    #[test]
    fn the_name_for_a_site_survives_an_update_and_not_an_upgrade() {
        let os = |id: &str, version: &str| {
            Os::from_os_release(&format!("ID={id}\nVERSION_ID={version}")).unwrap()
        };
        for (id, version, name, updated, upgraded) in [
            ("rocky", "9.3", "rocky/9", "9.10", Some("10.0")),
            ("debian", "12", "debian/12", "12", Some("13")),
            ("ubuntu", "24.04", "ubuntu/24.04", "24.04", Some("24.10")),
            ("alpine", "3.19.1", "alpine/3.19", "3.19.4", Some("3.20.0")),
            ("arch", "20250126.0.3", "arch", "20250202.0.1", None),
        ] {
            assert_eq!(os(id, version).lasting_name(), name);
            assert!(os(id, updated).is(name));
            assert!(upgraded.is_none_or(|version| !os(id, version).is(name)));
        }
    }

    #[test]
    fn names_match_by_family_and_by_whole_version_numbers() {
        let rocky = Os::from_os_release(
            "ID=\"rocky\"\r\nID_LIKE=\"rhel centos\"\r\nVERSION_ID=\"9.3\"\r\n",
        )
        .unwrap();
        let centos = Os::from_redhat_release("CentOS release 4.2 (Final)\n").unwrap();
        for (os, name, expected) in [
            (&rocky, "Rocky/9", true),
            (&rocky, "rocky/9.3", true),
            (&rocky, "rhel", true),
            (&rocky, "rocky/9.30", false),
            (&rocky, "rhel/9", false),
            (&rocky, "debian", false),
            (&centos, "CentOS/4.2", true),
            (&centos, "CentOS/5", false),
        ] {
            assert_eq!(os.is(name), expected, "{name}");
        }
    }
}
