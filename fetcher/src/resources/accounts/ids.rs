//! Choosing uids and gids, so that nobody inherits the files of an account that was removed.

use super::observed::Observed;
use crate::os::machine::Machine;
use crate::state::accounts::{Account, AccountRecords, Kind, Retired};
use anyhow::{Context, Result};
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

/// An id for `account`, which is about to be made. With `None`, the system's tools may choose.
pub fn choose(
    machine: &Machine,
    observed: &Observed,
    records: &AccountRecords,
    account: &Account,
    is_system: bool,
) -> Result<Option<u32>> {
    let own = records
        .retired_id(account)
        .filter(|id| observed.holders(account.kind, *id).next().is_none());
    if own.is_some() || records.retired.is_empty() {
        return Ok(own);
    }
    // A user's own group gets the same number, so it has to be free for both.
    let entries = observed
        .accounts
        .users
        .values()
        .chain(observed.accounts.groups.values());
    let in_use = entries.filter_map(|fields| fields.get(2)?.parse().ok());
    let taken: BTreeSet<u32> = in_use
        .chain(records.retired.iter().map(|it| it.id))
        .collect();
    let range = range(machine, account.kind, is_system)?;
    let is_free = |id: &u32| !taken.contains(id);
    // This is the order of `useradd`, and keeps clear of Debian's `adduser --system`, which counts up.
    let id = if is_system {
        range.rev().find(is_free)
    } else {
        let highest = taken
            .iter()
            .copied()
            .rfind(|id| range.contains(id))
            .unwrap_or(*range.start());
        (highest..=*range.end()).chain(range).find(is_free)
    };
    id.map(Some)
        .with_context(|| format!("no id is left for {}", account.name))
}

/// The other account that had `id` until the site removed it, or gave it another.
pub fn former_holder<'a>(
    records: &'a AccountRecords,
    account: &Account,
    id: u32,
) -> Option<&'a Retired> {
    records.retired.iter().find(|it| {
        it.id == id && it.account.kind == account.kind && it.account != *account && !it.undone
    })
}

/// Whether `uid` is one that the host gives to people.
pub fn is_personal(machine: &Machine, uid: u32) -> Result<bool> {
    Ok(uid >= *range(machine, Kind::User, false)?.start() && uid != NOBODY)
}

const NOBODY: u32 = 65534;

/// As `/etc/login.defs` has it.
fn range(machine: &Machine, kind: Kind, is_system: bool) -> Result<RangeInclusive<u32>> {
    let settings = machine.read_text("/etc/login.defs")?.unwrap_or_default();
    let id = if kind == Kind::User { "UID" } else { "GID" };
    let setting = |name: String| {
        settings
            .lines()
            .rev()
            .find_map(|line| line.trim().strip_prefix(&name)?.trim().parse::<u32>().ok())
    };
    let first_personal = setting(format!("{id}_MIN")).unwrap_or(1000);
    Ok(if is_system {
        setting(format!("SYS_{id}_MIN")).unwrap_or(101)
            ..=setting(format!("SYS_{id}_MAX")).unwrap_or(first_personal.saturating_sub(1))
    } else {
        first_personal..=setting(format!("{id}_MAX")).unwrap_or(60000)
    })
}
