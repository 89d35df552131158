//! What a check-in says about the host's window and its reboots.

use imprint_data::text::printable;
use imprint_format::checkin::{Outcome, Report};
use imprint_format::maintenance::RebootStage;
use imprint_publish::clock;

/// One line about what the host has put off or still needs, which is safe to print.
pub(crate) fn note(report: &Report) -> Option<String> {
    let scheduled = report.scheduled.map(|scheduled| {
        let time = clock::timestamp(scheduled.at);
        format!("the {} is scheduled for {time}", scheduled.what())
    });
    scheduled.or_else(|| Some(printable(&report.reboot.as_ref()?.describe())))
}

fn stage(report: &Report) -> Option<RebootStage> {
    report.reboot.as_ref().map(|reboot| reboot.stage)
}

/// Whether the host has gone down for a reboot, and has yet to show that it is well.
pub(crate) fn is_rebooting(report: &Report) -> bool {
    stage(report) == Some(RebootStage::Rebooting)
}

/// Whether all that keeps the host from being healthy is a reboot that waits for its window.
pub(crate) fn is_reboot_scheduled(report: &Report) -> bool {
    stage(report) == Some(RebootStage::Scheduled)
}

/// Whether the host's checks have passed, and only a reboot is left.
pub(crate) fn is_well_until_reboot(report: &Report) -> bool {
    report.outcome == Outcome::Pending
        && stage(report).is_some_and(|stage| stage != RebootStage::Needed)
}
