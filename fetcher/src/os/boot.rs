//! Which boot the host is on, and whether it has a newer kernel than the one that it runs.
//!
//! All of it is read from the tree's own `/proc`, so a tree that is not running has neither.

use super::links;
use super::machine::{Machine, Mode};
use std::os::unix::fs::MetadataExt;

/// Any of these shows a container, whose kernel is not its own.
const CONTAINER_SIGNS: [&str; 3] = [
    "/run/systemd/container",
    "/run/.containerenv",
    "/.dockerenv",
];
/// Of the start time in `/proc/PID/stat`, among the fields after the program's name.
const START_TIME_FIELD: usize = 19;

fn read_proc(machine: &Machine, name: &str) -> Option<String> {
    let text = std::fs::read_to_string(machine.disk.outside(&format!("/proc/{name}"))).ok()?;
    Some(text.trim().to_owned())
}

/// Differs after each boot. A container may keep its host's boot id, but its init starts anew.
pub fn id(machine: &Machine) -> Option<String> {
    let kernel = read_proc(machine, "sys/kernel/random/boot_id")?;
    let stat = read_proc(machine, "1/stat").unwrap_or_default();
    let fields = stat.rsplit(')').next().unwrap_or_default();
    let started = fields.split_whitespace().nth(START_TIME_FIELD);
    Some(format!("{kernel} {}", started.unwrap_or_default()))
}

/// Whether the tree is the one that init runs in, and not a chroot that somebody has entered.
pub fn is_booted_tree(machine: &Machine) -> bool {
    let place = |path| std::fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
    machine.mode == Mode::Live && place("/proc/1/root").is_some_and(|it| Some(it) == place("/"))
}

/// The release of the newest installed kernel, if that is newer than the one that runs.
pub fn newer_kernel(machine: &Machine) -> Option<String> {
    let running = read_proc(machine, "sys/kernel/osrelease")?;
    let folder = links::follow(&machine.disk, "/lib/modules").ok()?;
    // A kernel that was removed can leave its modules behind.
    let has_image = |release: &&String| {
        [
            format!("{folder}/{release}/vmlinuz"),
            format!("/boot/vmlinuz-{release}"),
            format!("/boot/vmlinux-{release}"),
        ]
        .iter()
        .any(|path| machine.has(path))
    };
    let releases = machine.disk.list(&folder).ok()?;
    let newer = releases.iter().filter(|it| is_newer(it, &running));
    let newest = newer.filter(has_image).max_by_key(|it| version(it))?;
    let is_container = CONTAINER_SIGNS.iter().any(|path| machine.has(path));
    (!is_container).then(|| newest.clone())
}

fn is_newer(release: &str, running: &str) -> bool {
    flavour(release) == flavour(running) && version(release) > version(running)
}

/// What tells apart the kernels that can be installed side by side: `cloud-amd64`, or `debug`.
fn flavour(release: &str) -> (Vec<&str>, Option<&str>) {
    let is_word = |part: &&str| part.starts_with(|letter: char| letter.is_ascii_alphabetic());
    let variant = release.rsplit_once('+').map(|(_, end)| end);
    (
        release.split('-').filter(is_word).collect(),
        variant.filter(|end| !end.contains('-')),
    )
}

/// The runs of digits and of letters. As for rpm, a number is newer than any word.
fn version(release: &str) -> Vec<Option<u64>> {
    let kind = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_alphabetic());
    let runs = release.as_bytes().chunk_by(|a, b| kind(a) == kind(b));
    runs.filter(|run| run.iter().all(u8::is_ascii_alphanumeric))
        .map(|run| std::str::from_utf8(run).ok()?.parse().ok())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::is_newer;

    #[test]
    fn a_kernel_is_newer_only_within_its_flavour() {
        for (older, newer) in [
            ("6.1.0-9-amd64", "6.1.0-18-amd64"),
            ("6.1.0-18-cloud-amd64", "6.12.38+deb13-cloud-amd64"),
            ("6.12.9+deb13-amd64", "6.12.38+deb13+1-amd64"),
            ("5.15.0-99-generic", "5.15.0-100-generic"),
            ("5.14.0-427.el9.x86_64", "5.14.0-427.2.1.el9_4.x86_64"),
            ("5.14.0-70.13.1.el9_0.x86_64", "5.14.0-362.el9.x86_64"),
        ] {
            assert!(is_newer(newer, older), "{newer}");
            assert!(!is_newer(older, newer), "{older}");
            assert!(!is_newer(newer, newer), "{newer}");
        }
        for (running, other) in [
            ("6.1.0-9-amd64", "6.1.0-18-rt-amd64"),
            ("5.15.0-99-generic", "5.15.0-1050-aws"),
            ("5.14.0-70.el9.x86_64", "5.14.0-70.el9.x86_64+debug"),
            ("6.6.1-arch1-1", "extramodules"),
        ] {
            assert!(!is_newer(other, running), "{other}");
        }
    }
}
