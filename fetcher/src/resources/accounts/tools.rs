//! Making users and groups as declared, one entry at a time, with `useradd` and its kin.

use super::declared;
use crate::os::accounts::{Accounts, read_table};
use crate::os::machine::{Machine, Mode};
use crate::os::output;
use crate::os::process::{Finished, Program};
use crate::state::fault::{Blame, Fault};
use crate::state::generation::Generation;
use imprint_format::action::{Group, User};
use imprint_format::checkin::Cause;
use std::collections::HashSet;

/// `userdel` exits so when the user has processes.
const USER_IS_BUSY: i32 = 8;

/// What to do about a user's group that the host lacks and the site does not declare.
#[derive(Clone, Copy, PartialEq)]
pub enum MissingGroups {
    /// A package may yet bring it.
    Skip,
    Create,
}

/// Brings the users and groups of `generation` into line.
pub fn apply(
    machine: &Machine,
    generation: &Generation,
    missing_groups: MissingGroups,
) -> Result<(), Fault> {
    walk(machine, generation, missing_groups, None)
}

/// What [`apply`] would do, in words.
pub fn preview(machine: &Machine, generation: &Generation) -> Result<Vec<String>, Fault> {
    let mut commands = Vec::new();
    walk(
        machine,
        generation,
        MissingGroups::Create,
        Some(&mut commands),
    )
    .map(|()| commands)
}

fn walk(
    machine: &Machine,
    generation: &Generation,
    missing_groups: MissingGroups,
    preview: Option<&mut Vec<String>>,
) -> Result<(), Fault> {
    let creates_groups = missing_groups == MissingGroups::Create;
    let users = declared::users(generation);
    let groups = generation
        .declarations()
        .flat_map(|scope| scope.groups.iter().map(|group| (&scope.environment, group)));
    let (absent_groups, groups): (Vec<_>, Vec<_>) = groups.partition(|(_, group)| group.absent);
    if users.is_empty() && groups.is_empty() && absent_groups.is_empty() {
        return Ok(());
    }
    let mut tools = Tools {
        machine,
        accounts: Accounts::read(machine)?,
        creates_groups,
        preview,
    };
    if !tools.accounts.are_manageable() {
        if creates_groups {
            output::progress("skipping users and groups, which need root and an /etc/passwd");
        }
        return Ok(());
    }
    groups
        .iter()
        .try_for_each(|(environment, group)| tools.group(environment, group))?;
    // Those that go come first, since one that comes may be taking over an id.
    let (absent, present): (Vec<_>, Vec<_>) = users.iter().partition(|(_, user)| user.absent);
    absent
        .iter()
        .try_for_each(|(environment, user)| tools.remove_user(environment, user))?;
    for (environment, user) in &present {
        let named = user.group.iter().chain(user.groups.iter().flatten());
        for name in named
            .filter(|name| creates_groups && !absent_groups.iter().any(|(_, it)| it.name == **name))
        {
            if tools.accounts.gid(name).is_none() {
                tools.group(
                    environment,
                    &Group {
                        name: name.clone(),
                        ..Group::default()
                    },
                )?;
            }
        }
        tools.user(environment, user)?;
    }
    tools.passwords(&present)?;
    absent_groups
        .iter()
        .try_for_each(|(environment, group)| tools.group(environment, group))
}

struct Tools<'a> {
    machine: &'a Machine,
    accounts: Accounts<'a>,
    creates_groups: bool,
    /// If given, commands are noted here and not run.
    preview: Option<&'a mut Vec<String>>,
}

impl Tools<'_> {
    fn group(&mut self, environment: &str, group: &Group) -> Result<(), Fault> {
        let gid = group.gid.map(|gid| format!("--gid={gid}"));
        let found = self
            .accounts
            .groups
            .get(&group.name)
            .map(|_| self.accounts.gid(&group.name));
        let (tool, options): (_, Vec<String>) = match found {
            Some(_) if group.absent => ("groupdel", Vec::new()),
            Some(found) if group.gid.is_some_and(|gid| Some(gid) != found) => {
                ("groupmod", gid.into_iter().collect())
            }
            None if !group.absent && self.accounts.gid(&group.name).is_none() => (
                "groupadd",
                gid.into_iter()
                    .chain(group.system.then(|| "--system".to_owned()))
                    .collect(),
            ),
            _ => return Ok(()),
        };
        self.change(environment, tool, &options, &group.name)
    }

    fn remove_user(&mut self, environment: &str, user: &User) -> Result<(), Fault> {
        if !self.accounts.users.contains_key(&user.name) {
            return Ok(());
        }
        if user.name == "root" {
            return Err(Fault::in_scope(
                environment,
                Cause::Account,
                "the user root cannot be absent".to_owned(),
            ));
        }
        // Someone who is to lose access must not keep it by staying logged in.
        match self.run("userdel", &["--", &user.name], "", &user.name)? {
            Some(it) if it.code() == Some(USER_IS_BUSY) => {
                self.change(environment, "userdel", &["--force".into()], &user.name)
            }
            finished => checked(finished, environment),
        }
    }

    fn user(&mut self, environment: &str, user: &User) -> Result<(), Fault> {
        let accounts = &self.accounts;
        let found = accounts.users.get(&user.name);
        let is_known = |group: &&String| self.creates_groups || accounts.gid(group).is_some();
        let is_remote = found.is_none() && accounts.user(&user.name).is_some();
        if is_remote || !user.group.iter().all(|group| is_known(&group)) {
            return Ok(());
        }
        // `useradd` would fail to make the user's own group if the site has declared it.
        let own_group =
            Some(&user.name).filter(|name| found.is_none() && accounts.groups.contains_key(*name));
        let group = user.group.as_ref().or(own_group);
        let stated = [
            ("uid", 2, user.uid.map(|uid| uid.to_string())),
            (
                "gid",
                3,
                group.map(|name| {
                    accounts
                        .gid(name)
                        .map_or_else(|| name.clone(), |gid| gid.to_string())
                }),
            ),
            ("comment", 4, user.comment.clone()),
            ("home", 5, user.home.as_ref().map(ToString::to_string)),
            ("shell", 6, user.shell.as_ref().map(ToString::to_string)),
        ];
        let differing = stated.into_iter().filter_map(|(option, field, value)| {
            value
                .filter(|value| found.and_then(|fields| fields.get(field)) != Some(value))
                .map(|value| format!("--{option}={value}"))
        });
        let mut options: Vec<String> = differing.collect();
        if let Some(groups) = &user.groups {
            let is_member = |fields: &Vec<String>| {
                fields
                    .get(3)
                    .is_some_and(|list| list.split(',').any(|it| it == user.name))
            };
            let held = accounts
                .groups
                .iter()
                .filter(|(_, fields)| is_member(fields))
                .map(|(name, _)| accounts.gid(name));
            let wanted: Vec<&str> = groups.iter().filter(is_known).map(String::as_str).collect();
            if held.collect::<HashSet<_>>()
                != wanted.iter().map(|name| accounts.gid(name)).collect()
            {
                options.push(format!("--groups={}", wanted.join(",")));
            }
        }
        if found.is_some() {
            return if options.is_empty() {
                Ok(())
            } else {
                self.change(environment, "usermod", &options, &user.name)
            };
        }
        options.extend(user.system.then(|| "--system".to_owned()));
        options.extend((!user.system || user.home.is_some()).then(|| "--create-home".to_owned()));
        self.change(environment, "useradd", &options, &user.name)
    }

    /// A hash goes on standard input, where no process list shows it.
    fn passwords(&mut self, users: &[&(&str, User)]) -> Result<(), Fault> {
        let shadow = read_table(self.machine, "/etc/shadow")?;
        for (environment, user) in users {
            let Some((hash, fields)) = user
                .password
                .as_ref()
                .zip(self.accounts.users.get(&user.name))
            else {
                continue;
            };
            if hash.contains([':', '\n']) {
                let why = format!("the password of {} is not a crypt(3) hash", user.name);
                return Err(Fault::in_scope(environment, Cause::Account, why));
            }
            if shadow.get(&user.name).unwrap_or(fields).get(1) != Some(hash) {
                let line = format!("{}:{hash}\n", user.name);
                checked(
                    self.run("chpasswd", &["--encrypted"], &line, &user.name)?,
                    environment,
                )?;
            }
        }
        Ok(())
    }

    fn change(
        &mut self,
        environment: &str,
        tool: &str,
        options: &[String],
        name: &str,
    ) -> Result<(), Fault> {
        let args: Vec<&str> = options
            .iter()
            .map(String::as_str)
            .chain(["--", name])
            .collect();
        checked(self.run(tool, &args, "", name)?, environment)
    }

    fn run(
        &mut self,
        tool: &str,
        args: &[&str],
        input: &str,
        name: &str,
    ) -> Result<Option<Finished>, Fault> {
        if let Some(preview) = &mut self.preview {
            preview.push(format!("run {tool} for {name}"));
            return Ok(None);
        }
        output::progress(format!("running {tool} for {name}"));
        let root = self.machine.disk.root().to_string_lossy();
        let place = if self.machine.mode == Mode::Live {
            &[][..]
        } else {
            &["--root", &root]
        };
        let finished = Program::outside(self.machine, tool, &[place, args].concat())
            .input(input)
            .run()?;
        self.accounts = Accounts::read(self.machine)?;
        Ok(Some(finished))
    }
}

fn checked(finished: Option<Finished>, environment: &str) -> Result<(), Fault> {
    let failure = finished.and_then(|finished| finished.checked().err());
    failure.map_or(Ok(()), |failure| {
        Err(Fault::of_program(
            Blame::Scope(environment.to_owned()),
            Cause::Account,
            failure,
        ))
    })
}
