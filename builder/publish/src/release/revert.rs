//! Publishing an earlier release again, under a new serial.

use super::history::Action;
use super::reverted::Reverted;
use super::{Draft, Ledger, Published, Publisher, Urgency, changed_hosts, irreversible};
use crate::mirror::LockKind;
use anyhow::{Context, Result, ensure};
use imprint_data::text::name_some;

/// Whether a revert may go back across an irreversible step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Crossing {
    Refused,
    Forced,
}

/// Publishes the release `serial` again. The default is the one before the last change, so each
/// further call goes further back.
pub fn publish(
    publisher: &Publisher,
    serial: Option<u64>,
    crossing: Crossing,
    urgency: Urgency,
) -> Result<Published> {
    let (current, bad) = publisher.current()?;
    let serial = serial
        .or(publisher.undo())
        .context("there is no earlier release to go back to")?;
    ensure!(serial != current, "release {serial} is the current one");
    let entry = publisher.journal.entry(serial)?;

    // `gc` removes a release before its parts, so one that exists under this lock is complete.
    let _lock = publisher.mirror.lock(LockKind::Publish)?;
    let read = |link| Ledger::read_if_kept(publisher.mirror, &publisher.sealer, link).transpose();
    let target = entry
        .release
        .and_then(read)
        .with_context(|| format!("`imprint gc` has removed release {serial}"))??;

    let records = target.records(publisher.mirror, &publisher.sealer)?;
    if crossing == Crossing::Refused {
        let changed = changed_hosts(&records, &publisher.records);
        let steps = irreversible::steps_between(publisher, &records, &publisher.records, &changed)?;
        ensure!(
            steps.is_empty(),
            "since release {serial}, hosts may have run an irreversible step ({}); publish a fix, or pass --force",
            name_some(&steps, steps.len())
        );
    }

    let mut journal = publisher.journal.clone();
    journal.record_revert(Reverted {
        serial: current,
        bad,
        good: target.link,
    });
    publisher.publish(Draft {
        urgent: urgency.between(&publisher.records, &records),
        records,
        journal,
        action: Action::Revert { to: serial },
        source: entry.source.clone(),
        undo: entry.undo,
    })
}
