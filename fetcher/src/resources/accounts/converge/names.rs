//! What a name stands for: a local account, or one of a directory service.

use super::Converge;
use crate::state::accounts::{Account, Kind};
use std::collections::BTreeSet;

impl Converge<'_, '_> {
    /// Those of `groups`, given by name or number, that are local. A directory's are not ours to change.
    pub(super) fn local_groups(&self, groups: &[String]) -> BTreeSet<String> {
        let observed = &self.tools.observed;
        let local = |name: &String| match name.parse() {
            Ok(gid) => observed.holders(Kind::Group, gid).min().cloned(),
            Err(_) => observed.has(&Account::group(name)).then(|| name.clone()),
        };
        groups.iter().filter_map(local).collect()
    }

    /// Of a group that is given by name or number. In a dry run, one that is yet to be made has only its name.
    pub(super) fn gid(&mut self, name: &str) -> Option<String> {
        let account = Account::group(name);
        if self.tools.observed.has(&account) {
            return Some(
                self.tools
                    .observed
                    .accounts
                    .gid(name)
                    .map_or(name.to_owned(), |gid| gid.to_string()),
            );
        }
        if name.parse::<u32>().is_ok() {
            return Some(name.to_owned());
        }
        self.is_in_directory(&account)
            .then(|| {
                self.tools
                    .records()
                    .directory_entry(&account)?
                    .get(2)
                    .cloned()
            })
            .flatten()
    }

    /// A directory service that is down looks like one that lacks the name, so its answers are kept.
    pub(super) fn is_in_directory(&mut self, account: &Account) -> bool {
        if self.tools.observed.has(account) {
            return false;
        }
        let accounts = &self.tools.observed.accounts;
        let entry = if account.kind == Kind::User {
            accounts.user(&account.name)
        } else {
            accounts.group(&account.name)
        };
        if let Some(mut entry) = entry {
            // Some directories give out password hashes.
            entry.iter_mut().skip(1).take(1).for_each(String::clear);
            entry.truncate(if account.kind == Kind::User { 7 } else { 3 });
            self.tools
                .records_mut()
                .directory
                .entry(account.kind)
                .or_default()
                .insert(account.name.clone(), entry);
        }
        self.tools.records().directory_entry(account).is_some()
    }
}
