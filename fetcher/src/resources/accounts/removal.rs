//! Removing users and groups, and sparing those that something else still needs.

use super::declared;
use super::observed::{EXPIRED, Observed};
use super::tools::{Change, Tools};
use crate::os::output;
use crate::state::accounts::{Account, Field, Kind};
use crate::state::fault::Fault;
use crate::state::generation::Generation;
use crate::state::manifest;

/// dpkg refuses to install anything while this file names an account that is missing.
const DPKG_OWNERS: &str = "/var/lib/dpkg/statoverride";

#[derive(Clone, Copy, PartialEq)]
pub enum Why {
    /// The site says so.
    Absent,
    /// The host goes back to before the account was made.
    Undone,
    /// The same, for a user who was given a group of their name that was there already.
    UndoneWithoutGroup,
}

/// The accounts that `generation` declares absent and the host has, each with its environment.
pub fn due<'a>(
    observed: &Observed,
    generation: &'a Generation,
) -> impl Iterator<Item = (&'a str, Account)> {
    let users = declared::users(generation)
        .into_iter()
        .filter(|(_, user)| user.absent && user.name != "root");
    let users = users.map(|(environment, user)| (environment, Account::user(&user.name)));
    let groups = declared::groups(generation).filter(|(_, group)| group.absent);
    let groups = groups.map(|(environment, group)| (environment, Account::group(&group.name)));
    users
        .chain(groups)
        .filter(|(_, account)| observed.has(account))
}

/// Removes all that is declared absent.
pub fn remove_absent(tools: &mut Tools, generation: &Generation) -> Result<(), Fault> {
    let mut result = Ok(());
    for (environment, account) in Vec::from_iter(due(&tools.observed, generation)) {
        result = result.and(remove(
            tools,
            generation,
            environment,
            &account,
            Why::Absent,
        ));
    }
    tools.records_mut().removing = result.is_err();
    result
}

pub fn remove(
    tools: &mut Tools,
    generation: &Generation,
    environment: &str,
    account: &Account,
    why: Why,
) -> Result<(), Fault> {
    let mut found = tools.observed.fields(account);
    if !found.exist() {
        return Ok(());
    }
    if is_needed_by_dpkg(tools, account)? {
        output::warning(format!(
            "{} is not removed, because {DPKG_OWNERS} names it",
            account.name
        ));
        if account.kind == Kind::User {
            found.set(Field::Expiry, Some(EXPIRED.to_owned()));
        }
        return tools.update(&Change {
            environment,
            account,
            wanted: &found,
        });
    }
    let undone = why != Why::Absent;
    let group = Account::group(&account.name);
    if account.kind == Kind::Group {
        if let Some(user) = tools
            .observed
            .primary_users_of(&group.name)
            .first()
            .filter(|_| why == Why::Absent)
        {
            output::warning(format!(
                "the group {} is not removed, because it is the primary group of {user}",
                group.name
            ));
            return Ok(());
        }
        let is_used = undone
            && (is_named(generation, &group) || !tools.observed.users_of(&group.name).is_empty());
        return if is_used {
            Ok(())
        } else {
            tools.remove(environment, account, undone)
        };
    }
    // `userdel` takes the group of the user's name along, and has no option not to.
    let group_fields = tools.observed.fields(&group);
    let is_wanted = why == Why::UndoneWithoutGroup
        || is_named(generation, &group)
        || is_needed_by_dpkg(tools, &group)?
        || tools
            .observed
            .users_of(&group.name)
            .iter()
            .any(|user| *user != account.name)
        || why == Why::Absent && owns_managed_path(tools, group_fields.id())?;
    tools.remove(environment, account, undone)?;
    if is_wanted && group_fields.exist() && !tools.observed.has(&group) {
        tools.create(
            &Change {
                environment,
                account: &group,
                wanted: &group_fields,
            },
            &[],
        )?;
    }
    Ok(())
}

fn is_named(generation: &Generation, group: &Account) -> bool {
    let users = declared::users(generation);
    let of_users = users
        .iter()
        .filter(|(_, user)| !user.absent)
        .flat_map(|(_, user)| user.group.iter().chain(user.groups.iter().flatten()));
    let declared = declared::groups(generation)
        .filter(|(_, it)| !it.absent)
        .map(|(_, it)| &it.name);
    declared.chain(of_users).any(|name| *name == group.name)
}

fn owns_managed_path(tools: &Tools, gid: Option<u32>) -> Result<bool, Fault> {
    let manifest = manifest::load(tools.machine)?;
    Ok(manifest
        .values()
        .any(|record| record.is_managed() && Some(record.node.attrs.gid) == gid))
}

fn is_needed_by_dpkg(tools: &Tools, account: &Account) -> Result<bool, Fault> {
    let column = if account.kind == Kind::User { 0 } else { 1 };
    let lines = tools.machine.read_text(DPKG_OWNERS)?.unwrap_or_default();
    Ok(lines
        .lines()
        .any(|line| line.split(' ').nth(column) == Some(&account.name)))
}
