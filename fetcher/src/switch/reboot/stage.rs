//! How far a reboot has come, from what is known of the host. Nothing here touches it.

use crate::os::clock;
use crate::state::maintenance::{MaintenanceRecord, Need};

/// After this long on the same boot, a reboot is not going to happen.
const LONGEST_SHUTDOWN: u64 = 15 * 60;
/// A need that returns within this time of a reboot comes from the boot itself.
const SETTLING_TIME: u64 = 3600;
const DAY: u64 = 24 * 3600;
/// The last guard against a loop, for a host that finds a new reason at every boot.
pub(super) const MAX_REBOOTS_A_DAY: usize = 3;

/// Where a host stands with its reboot, whatever its window and its health.
#[derive(Debug, PartialEq)]
pub(super) enum Progress {
    /// It needs none.
    Idle,
    /// It needs one, which may well help.
    Due,
    /// It has asked for one, and has yet to be checked on the new boot.
    UnderWay,
    /// It needs one, and asking again would be no use.
    Stuck(String),
}

pub(super) fn progress(
    record: &MaintenanceRecord,
    needs: &[Need],
    boot: Option<&str>,
    now: u64,
) -> Progress {
    let last = record.reboot.as_ref();
    let unchecked = last.filter(|last| !last.is_checked);
    let has_not_happened = unchecked.filter(|last| {
        let is_late = now.abs_diff(last.time) > LONGEST_SHUTDOWN;
        boot == Some(&last.boot) && (is_late || last.error.is_some())
    });
    let has_not_helped = last.filter(|last| {
        let is_old = |need: &Need| last.needs.iter().any(|old| old.origin == need.origin);
        needs.iter().all(is_old)
    });
    let times = record.reboot_times.iter();
    let today = times.filter(|time| now.abs_diff(**time) < DAY).count();
    if unchecked.is_some() && has_not_happened.is_none() {
        Progress::UnderWay
    } else if needs.is_empty() {
        Progress::Idle
    } else if let Some(last) = has_not_happened {
        Progress::Stuck(last.error.clone().unwrap_or_else(|| {
            let time = clock::show(last.time);
            format!("the one that it asked for at {time} has not happened")
        }))
    } else if let Some(last) = has_not_helped {
        let time = clock::show(last.time);
        Progress::Stuck(format!("the one at {time} has not helped"))
    } else if today >= MAX_REBOOTS_A_DAY {
        Progress::Stuck(format!("it has had {today} within a day"))
    } else {
        Progress::Due
    }
}

/// Whether a host that is [`Progress::Idle`] can forget its last reboot.
pub(super) fn has_settled(record: &MaintenanceRecord, now: u64) -> bool {
    let last = record.reboot.as_ref();
    last.is_some_and(|last| !last.is_checked || now.abs_diff(last.time) > SETTLING_TIME)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::maintenance::Reboot;

    fn needs(origins: &str) -> Vec<Need> {
        let need = |origin: &str| Need {
            reason: String::new(),
            origin: origin.to_owned(),
        };
        origins.split_whitespace().map(need).collect()
    }

    #[test]
    fn a_host_reboots_once_for_each_reason() {
        // What became of a reboot for the reason `a` at time 0, the reasons now, and the time.
        for (history, now_needs, now, expected) in [
            ("none", "", 0, "Idle"),
            ("none", "a", 0, "Due"),
            ("asked", "a", 60, "UnderWay"),
            ("asked", "a b", 1000, "has not happened"),
            ("asked", "", 1000, "Idle"),
            ("refused", "a", 1, "no such command"),
            ("booted", "", 60, "UnderWay"),
            ("booted", "a", DAY, "UnderWay"),
            ("checked", "", 60, "Idle"),
            ("checked", "a", 60, "has not helped"),
            ("checked", "a", 9 * DAY, "has not helped"),
            ("checked", "a b", 60, "Due"),
            ("thrice", "b", 60, "3 within a day"),
            ("thrice", "b", DAY, "Due"),
        ] {
            let is_checked = ["checked", "thrice"].contains(&history);
            let reboot = Reboot {
                boot: "old".into(),
                time: 0,
                needs: needs("a"),
                error: (history == "refused").then(|| "no such command".into()),
                is_checked,
            };
            let record = MaintenanceRecord {
                urgent_taken: None,
                reboot: (history != "none").then_some(reboot),
                reboot_times: vec![0; if history == "thrice" { 3 } else { 1 }],
            };
            let boot = match is_checked || history == "booted" {
                true => "new",
                false => "old",
            };
            let found = progress(&record, &needs(now_needs), Some(boot), now);
            let found = format!("{found:?}");
            assert!(found.contains(expected), "{history} {now_needs}: {found}");
        }
    }
}
