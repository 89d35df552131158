//! Which processes of the running system use a program or library that has been replaced on disk.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

/// Where packages put code. Elsewhere, programs map temporary files of their own and remove them.
const CODE_FOLDERS: [&str; 5] = ["/usr/", "/lib", "/bin/", "/sbin/", "/opt/"];

/// A process, as Linux shows it in `/proc`.
pub struct Process {
    pub pid: u32,
    pub started: u64,
    pub program: String,
    /// The systemd service that it belongs to.
    pub unit: Option<String>,
}

/// The processes with code that was removed, or replaced since `since`, in nanoseconds.
/// Those of containers have other files under the same names, and are left out.
pub fn outdated(since: u64) -> Vec<Process> {
    let identity = |path: &str| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
    let own_system = identity("/usr");
    let mut verdicts: HashMap<(String, String), bool> = HashMap::new();
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|it| it.file_name().to_str()?.parse::<u32>().ok());
    pids.filter(|pid| *pid != std::process::id())
        .filter(|pid| identity(&format!("/proc/{pid}/root/usr")) == own_system)
        .filter(|pid| {
            let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
            let maps = String::from_utf8_lossy(&maps);
            maps.lines().filter_map(code_of).any(|(inode, path)| {
                *verdicts
                    .entry((inode.to_owned(), path.to_owned()))
                    .or_insert_with(|| is_replaced(inode, path, since))
            })
        })
        .filter_map(describe)
        .collect()
}

/// When the process started, in ticks since the boot. `None` if there is no such process.
pub fn start_of(pid: u32) -> Option<u64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    // The program's name comes before these fields, in brackets, and may hold anything.
    let (_, fields) = stat.rsplit_once(')')?;
    fields.split_whitespace().nth(19)?.parse().ok()
}

/// The inode and path in a line of `maps`, if that is for a package's code.
fn code_of(line: &str) -> Option<(&str, &str)> {
    let [_, permissions, _, _, inode, path] = line.splitn(6, ' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let path = path.trim_start();
    let is_code = permissions.contains('x') && CODE_FOLDERS.iter().any(|it| path.starts_with(it));
    is_code.then_some((inode, path))
}

fn is_replaced(inode: &str, path: &str, since: u64) -> bool {
    let name = path.strip_suffix(" (deleted)").unwrap_or(path);
    fs::metadata(name).map_or(true, |file| {
        let changed = i128::from(file.ctime()) * 1_000_000_000 + i128::from(file.ctime_nsec());
        // On an overlay, the mark of deletion may be missing.
        changed >= since.into() && (name != path || file.ino().to_string() != inode)
    })
}

fn describe(pid: u32) -> Option<Process> {
    let groups = fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?;
    let unit = groups
        .split(['/', '\n'])
        .find(|it| it.ends_with(".service"));
    let program = fs::read(format!("/proc/{pid}/comm")).ok()?;
    Some(Process {
        pid,
        started: start_of(pid)?,
        program: String::from_utf8_lossy(&program).trim().to_owned(),
        unit: unit.map(str::to_owned),
    })
}
