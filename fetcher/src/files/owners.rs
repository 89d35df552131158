//! The ids of the users and groups that are to own files.

use super::desired::Desired;
use crate::os::accounts::{self, ACCOUNT_FILES, Accounts};
use crate::state::fault::Fault;
use crate::state::store::Store;
use anyhow::Result;
use imprint_format::checkin::Cause;
use imprint_format::entry::EntryKind;
use std::collections::HashMap;
use std::sync::Arc;

/// Each name that a generation's files have, with its id if the host knows it.
#[derive(Default)]
pub struct Owners {
    pub users: HashMap<Arc<str>, Option<u32>>,
    pub groups: HashMap<Arc<str>, Option<u32>>,
    unknown: Option<Fault>,
}

impl Owners {
    pub fn look_up(desired: &Desired, accounts: &Accounts) -> Self {
        let mut owners = Self::default();
        for (path, wanted) in desired
            .paths
            .iter()
            .filter(|(_, it)| *it.kind() != EntryKind::Absent)
        {
            let entry = &wanted.item.entry;
            let is_unknown = |name: &&Arc<str>,
                              known: &mut HashMap<_, Option<u32>>,
                              find: &dyn Fn(&str) -> _| {
                known
                    .entry(Arc::clone(name))
                    .or_insert_with(|| find(name))
                    .is_none()
            };
            let user = entry
                .owner
                .as_ref()
                .filter(|name| is_unknown(name, &mut owners.users, &|it| accounts.uid(it)));
            let group = entry
                .group
                .as_ref()
                .filter(|name| is_unknown(name, &mut owners.groups, &|it| accounts.gid(it)));
            let unknown = user
                .map(|name| ("user", name))
                .or(group.map(|name| ("group", name)));
            if let Some((kind, name)) =
                unknown.filter(|_| accounts.are_manageable() && owners.unknown.is_none())
            {
                let why = format!(
                    "{path} is to belong to the {kind} `{name}`, which this host does not have"
                );
                owners.unknown = Some(Fault::in_scope(wanted.environment(), Cause::Account, why));
            }
        }
        owners
    }

    /// Fails if the host lacks one of them. Until the commit, a package or script may yet make it.
    pub fn check(&self) -> Result<(), Fault> {
        self.unknown.clone().map_or(Ok(()), Err)
    }
}

/// Adds the accounts that the same commit brings, by shipping an account file or a part of one.
pub fn add_shipped_accounts(
    accounts: &mut Accounts,
    desired: &Desired,
    store: &Store,
) -> Result<()> {
    for path in ACCOUNT_FILES {
        let Some((wanted, table)) = desired.paths.get(path).zip(accounts.table_of(path)) else {
            continue;
        };
        let Some(content) = &wanted.item.content else {
            continue;
        };
        for (name, fields) in accounts::parse(&String::from_utf8_lossy(&store.read(content)?)) {
            // Appended lines come last, so the host's own line for a name still counts.
            if *wanted.kind() == EntryKind::File || !table.contains_key(&name) {
                table.insert(name, fields);
            }
        }
    }
    Ok(())
}
