//! Users' SSH keys, which become managed files.

use super::{converge, declared};
use crate::files::desired::{Implied, Reason};
use crate::files::target::Item;
use crate::os::accounts::Accounts;
use crate::os::links;
use crate::os::machine::Machine;
use crate::resources::Course;
use crate::state::accounts::{Account, AccountRecords};
use crate::state::generation::Generation;
use crate::state::store::Content;
use anyhow::Result;
use imprint_format::HostPath;
use imprint_format::entry::{Entry, EntryKind};
use std::sync::Arc;

/// `~/.ssh/authorized_keys` and its folder for each user whose keys the site states.
pub fn files<'a>(
    machine: &Machine,
    records: &AccountRecords,
    generation: &'a Generation,
    course: Course,
) -> Result<Vec<Implied<'a>>> {
    let mut users = declared::users(generation);
    users.retain(|(environment, user)| {
        let stays_out =
            records.locked_out.contains_key(&user.name) && !converge::lets_in(course, environment);
        user.ssh_keys.is_some() && !user.absent && !stays_out
    });
    if users.is_empty() {
        return Ok(Vec::new());
    }
    let accounts = Accounts::read(machine)?;
    let mut items = Vec::new();
    for (environment, user) in users {
        let remembered = || records.directory_entry(&Account::user(&user.name)).cloned();
        let fields = accounts
            .user(&user.name)
            .or_else(remembered)
            .unwrap_or_default();
        let usual = if user.name == "root" {
            "/root".to_owned()
        } else {
            format!("/home/{}", user.name)
        };
        let home = user
            .home
            .as_ref()
            .map(HostPath::to_string)
            .or(fields.get(5).cloned())
            .unwrap_or(usual);
        let folder: HostPath = format!("{}/.ssh", home.trim_end_matches('/')).parse()?;
        let entry = |path, kind, mode| {
            let [owner, group] = [2, 3].map(|at| fields.get(at).map(|id| id.as_str().into()));
            Entry {
                mode,
                owner,
                group,
                ..Entry::new(path, kind)
            }
        };
        let text: String = user
            .ssh_keys
            .iter()
            .flatten()
            .flat_map(|key| [key.trim_end(), "\n"])
            .collect();
        let file = Item {
            entry: entry(
                folder.join("authorized_keys")?,
                EntryKind::File,
                Some(0o600),
            ),
            content: Some(Content::of(text.into())),
        };
        // `useradd` makes no home for a user of a directory service, nor `usermod` a new one.
        // As a mere parent of the keys it would be root's.
        if let Some(home) = folder.parent().filter(|home| is_missing(machine, home)) {
            let entry = entry(home, EntryKind::Directory, None);
            items.push(Implied {
                environment,
                item: Arc::new(Item {
                    entry,
                    content: None,
                }),
                reason: Reason::Keys,
            });
        }
        let folder = Item {
            entry: entry(folder, EntryKind::Directory, Some(0o700)),
            content: None,
        };
        items.extend([file, folder].map(|item| Implied {
            environment,
            item: Arc::new(item),
            reason: Reason::Keys,
        }));
    }
    Ok(items)
}

fn is_missing(machine: &Machine, path: &HostPath) -> bool {
    let disk = &machine.disk;
    links::up_to(disk, path.as_str()).is_ok_and(|place| disk.has(&place).is_ok_and(|has| !has))
}
