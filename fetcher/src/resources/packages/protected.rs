//! The packages that imprint never lowers or removes by itself.

use super::installed::Installed;
use super::manager::PackageManager;
use crate::os::machine::Machine;
use crate::state::fault::Fault;
use std::collections::BTreeSet;

/// libc, kernels, boot loaders, dbus and the package managers, as Debian and RHEL name them.
/// A star at the end stands for any text.
const VITAL: &str = "libc6 libc6-* libc-bin glibc glibc-* \
    linux-image-* linux-modules-* linux-signed-* kernel kernel-* proxmox-kernel-* \
    grub* shim-* systemd-boot* u-boot* \
    dbus dbus-* libdbus-1-* \
    apt libapt-pkg* dpkg dnf dnf5 dnf-data python3-dnf libdnf* rpm rpm-libs yum imprint-fetch";

/// Whether a host may not boot, or may not be mended, once this package has been lowered or removed.
/// What these need stays too, but only where the package manager finds that their versions need it.
pub fn is_vital(name: &str) -> bool {
    VITAL.split_whitespace().any(|pattern| {
        pattern
            .strip_suffix('*')
            .map_or(pattern == name, |start| name.starts_with(start))
    })
}

/// The installed ones of `marked`, and all that they depend on, at whatever version. A package that
/// the site marks is often only a name for the one that holds the data.
pub fn with_dependencies(
    machine: &Machine,
    manager: &dyn PackageManager,
    installed: &Installed,
    marked: &BTreeSet<String>,
) -> Result<BTreeSet<String>, Fault> {
    let mut all = BTreeSet::new();
    let mut names = Vec::from_iter(marked.iter().cloned());
    loop {
        let answering = names.iter().flat_map(|name| {
            let by_key = installed.version(name).map(|_| name.as_str());
            installed.answering_to(name).chain(by_key)
        });
        let new: Vec<&str> = answering
            .filter(|key| all.insert((*key).to_owned()))
            .collect();
        if new.is_empty() {
            return Ok(all);
        }
        let mut required = manager.requirements(machine, &new)?;
        required.sort();
        required.dedup();
        names = required;
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_a_host_cannot_do_without_is_vital() {
        for name in [
            "libc6",
            "glibc-common",
            "linux-image-6.1.0-9-amd64",
            "kernel-core",
            "grub2-pc",
            "dbus",
            "apt",
        ] {
            assert!(super::is_vital(name), "{name}");
        }
        for name in [
            "libcap2",
            "kerneloops",
            "shimmer",
            "aptitude",
            "dnsmasq",
            "openssl",
        ] {
            assert!(!super::is_vital(name), "{name}");
        }
    }
}
