//! The processes of one user on the running system, as Linux shows them in `/proc`.

use rustix::process::{Pid, Signal, kill_process};
use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

/// How long processes get to end after each signal.
const GRACE: Duration = Duration::from_secs(3);

/// The systemd services in which `uid` has processes.
pub fn units(uid: u32) -> BTreeSet<String> {
    let mut units = BTreeSet::new();
    for pid in find(uid) {
        let groups = fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap_or_default();
        units.extend(
            groups
                .split(['/', '\n'])
                .filter(|it| it.ends_with(".service"))
                .map(str::to_owned),
        );
    }
    units
}

/// Asks them to end, and then kills those that have not.
pub fn end(uid: u32) {
    for signal in [Signal::TERM, Signal::KILL] {
        let start = Instant::now();
        let mut signalled = BTreeSet::new();
        while let left @ [_, ..] = &find(uid)[..]
            && start.elapsed() < GRACE
        {
            for pid in left
                .iter()
                .filter(|pid| signalled.insert(**pid))
                .filter_map(|pid| Pid::from_raw(*pid))
            {
                // It may have ended meanwhile.
                let _ = kill_process(pid, signal);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

/// In a container or chroot the same number is another user, so those are left out.
fn find(uid: u32) -> Vec<i32> {
    let identity = |path: &str| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
    let own_accounts = identity("/etc/passwd");
    let uid = uid.to_string();
    let is_users = |pid: &i32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        let ids = status.lines().find_map(|line| line.strip_prefix("Uid:"));
        ids.and_then(|ids| ids.split_whitespace().next()) == Some(&uid)
            && identity(&format!("/proc/{pid}/root/etc/passwd")) == own_accounts
    };
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|it| it.file_name().to_str()?.parse().ok())
        .filter(is_users)
        .collect()
}
