//! Changing one account, with `useradd` and its kin. Each change is recorded before it is made.

use super::observed::{EXPIRED, Fields, Observed};
use crate::os::machine::{Machine, Mode};
use crate::os::process::{Finished, Program};
use crate::os::{output, user_processes};
use crate::resources::services;
use crate::state::StateFile;
use crate::state::accounts::{Account, AccountRecords, Field, FormerField, Kind, Retired};
use crate::state::fault::{Blame, Fault};
use crate::state::generation::Generation;
use crate::state::history::{Event, EventKind};
use imprint_format::checkin::Cause;

/// `usermod` and `userdel` exit so when the user has processes.
const USER_IS_BUSY: i32 = 8;

/// How changes get into the undo log.
#[derive(Clone, Copy, PartialEq)]
pub enum Logging {
    /// They are for a commit that takes the host to another generation.
    Leaving,
    /// They complete the current generation.
    Arrived,
    /// They only repair drift, which no rollback should bring back.
    Off,
}

/// Where changes go.
pub enum Effect<'a, 'm> {
    Host(&'a mut StateFile<'m>, Logging),
    /// They are only described. The records are a copy.
    Preview(Box<AccountRecords>, &'a mut Vec<String>),
}

/// One account, and what is to become of it.
pub struct Change<'a> {
    pub environment: &'a str,
    pub account: &'a Account,
    pub wanted: &'a Fields,
}

pub struct Tools<'a, 'm> {
    pub machine: &'m Machine,
    pub observed: Observed<'m>,
    effect: Effect<'a, 'm>,
}

impl<'a, 'm> Tools<'a, 'm> {
    /// `None` where accounts cannot be changed.
    pub fn open(machine: &'m Machine, effect: Effect<'a, 'm>) -> Result<Option<Self>, Fault> {
        let observed = Observed::read(machine)?;
        Ok(observed.accounts.are_manageable().then_some(Self {
            machine,
            observed,
            effect,
        }))
    }

    pub fn records(&self) -> &AccountRecords {
        match &self.effect {
            Effect::Host(state, _) => &state.accounts,
            Effect::Preview(records, _) => records,
        }
    }

    pub fn records_mut(&mut self) -> &mut AccountRecords {
        match &mut self.effect {
            Effect::Host(state, _) => &mut state.accounts,
            Effect::Preview(records, _) => records,
        }
    }

    /// Makes an account. `options` are further ones for `useradd` or `groupadd`.
    pub fn create(&mut self, change: &Change, options: &[&str]) -> Result<(), Fault> {
        let &Change {
            environment,
            account,
            wanted,
        } = change;
        let mut made = vec![account.clone()];
        let own_group = Account::group(&account.name);
        if account.kind == Kind::User
            && wanted.get(&Field::Group).is_none()
            && !self.observed.has(&own_group)
        {
            made.push(own_group);
        }
        for account in &made {
            self.note_old_value(environment, account, &Field::Id, None)?;
        }
        // An earlier account of this name left a record of the groups that it had, but not of those that it lacked.
        for group in wanted.groups() {
            self.note_old_value(environment, account, &Field::Member(group), None)?;
        }
        let tool = if account.kind == Kind::User {
            "useradd"
        } else {
            "groupadd"
        };
        let mut arguments = arguments(account.kind, &Fields::default(), wanted);
        arguments.extend(options.iter().map(|it| (*it).to_owned()));
        self.run_for(change, tool, &arguments)
    }

    /// Changes the fields of an account that exists.
    pub fn update(&mut self, change: &Change) -> Result<(), Fault> {
        let Change {
            account, wanted, ..
        } = change;
        let found = self.observed.fields(account);
        if found == **wanted {
            return Ok(());
        }
        self.note_old_values(change, &found)?;
        if account.kind == Kind::Group {
            // `groupmod` gives the new gid to the users whose primary group this is.
            for user in self.observed.primary_users_of(&account.name) {
                let old = found.get(&Field::Id);
                self.note_old_value(
                    change.environment,
                    &Account::user(&user),
                    &Field::Group,
                    old,
                )?;
            }
        }
        let tool = if account.kind == Kind::User {
            "usermod"
        } else {
            "groupmod"
        };
        self.run_for(change, tool, &arguments(account.kind, &found, wanted))
    }

    /// Removes an account, and ends a user's processes. `undone` is as in [`Retired`].
    pub fn remove(
        &mut self,
        environment: &str,
        account: &Account,
        undone: bool,
    ) -> Result<(), Fault> {
        let change = Change {
            environment,
            account,
            wanted: &Fields::default(),
        };
        // `userdel` takes the user's own group along, if nobody else is in it.
        let own_group = Account::group(&account.name);
        let own_group = Some(own_group).filter(|it| {
            account.kind == Kind::User
                && self.observed.fields(it).get(&Field::Id)
                    == self.observed.fields(account).get(&Field::Group)
        });
        for account in own_group.iter().chain([account]) {
            let found = self.observed.fields(account);
            self.note_old_values(&Change { account, ..change }, &found)?;
            if let Some(id) = found.id() {
                self.retire(account, id, undone);
            }
        }
        if account.kind == Kind::Group {
            let members: Vec<Account> = self
                .observed
                .users_of(&account.name)
                .iter()
                .map(|name| Account::user(name))
                .collect();
            let membership = Field::Member(account.name.clone());
            for member in members {
                let old = self.observed.fields(&member);
                self.note_old_value(environment, &member, &membership, old.get(&membership))?;
            }
        }
        self.run_for(
            &change,
            if account.kind == Kind::User {
                "userdel"
            } else {
                "groupdel"
            },
            &[],
        )
    }

    /// Notes that `account` is about to lose `id`. `undone` is as in [`Retired`].
    pub fn retire(&mut self, account: &Account, id: u32, undone: bool) {
        let shared = self.observed.holders(account.kind, id).count() > 1;
        self.records_mut().retire(Retired {
            account: account.clone(),
            id,
            undone,
            shared,
        });
    }

    /// Notes that the accounts are no longer as the current generation has them, until the next commit.
    pub fn begin_leaving(&mut self) -> Result<(), Fault> {
        if let Effect::Host(state, Logging::Leaving) = &mut self.effect
            && !state.accounts.undo.is_leaving()
        {
            let current = state.current;
            state
                .accounts
                .undo
                .begin_leaving(current, &Generation::numbers(self.machine)?);
        }
        Ok(())
    }

    fn note_old_values(&mut self, change: &Change, found: &Fields) -> Result<(), Fault> {
        let Change {
            environment,
            account,
            wanted,
        } = change;
        let mut changing = found.differences(wanted);
        if changing.contains(&Field::Password) {
            // `chpasswd` sets it to today.
            changing.insert(&Field::PasswordDate);
        }
        for field in changing {
            self.note_old_value(environment, account, field, found.get(field))?;
        }
        let (old, new) = (found.get(&Field::Expiry), wanted.get(&Field::Expiry));
        if account.kind == Kind::User && old != new {
            let before = old.filter(|_| new == Some(EXPIRED)).map(str::to_owned);
            self.records_mut()
                .users
                .entry(account.name.clone())
                .or_default()
                .expiry_before = before;
        }
        Ok(())
    }

    fn note_old_value(
        &mut self,
        environment: &str,
        account: &Account,
        field: &Field,
        old: Option<&str>,
    ) -> Result<(), Fault> {
        self.begin_leaving()?;
        if let Effect::Host(state, Logging::Leaving | Logging::Arrived) = &mut self.effect {
            let former = FormerField {
                account: account.clone(),
                field: field.clone(),
                old: old.map(str::to_owned),
            };
            state.accounts.undo.add(environment, former);
        }
        Ok(())
    }

    fn run_for(&mut self, change: &Change, tool: &str, arguments: &[String]) -> Result<(), Fault> {
        let &Change {
            environment,
            account,
            wanted,
        } = change;
        let found = self.observed.fields(account);
        let headline = |new: &Fields| match found.describe_change(new, account.kind) {
            fields if fields.is_empty() => format!("{tool} for {}", account.name),
            fields => format!("{tool} for {}: {fields}", account.name),
        };
        let state = match &mut self.effect {
            Effect::Host(state, _) => state,
            Effect::Preview(_, lines) => {
                lines.push(format!("run {}", headline(wanted)));
                self.observed.pretend(account, wanted);
                return Ok(());
            }
        };
        state.save()?;
        output::progress(format!("running {}", headline(wanted)));
        let checked = |finished: Finished| {
            finished.checked().map_err(|failure| {
                Fault::of_program(
                    Blame::Scope(environment.to_owned()),
                    Cause::Account,
                    failure,
                )
            })
        };
        if !arguments.is_empty() || !found.exist() || !wanted.exist() {
            let arguments: Vec<&str> = arguments
                .iter()
                .map(String::as_str)
                .chain(["--", &account.name])
                .collect();
            let run = || program(self.machine, tool, &arguments).run();
            let live_uid = found
                .id()
                .filter(|_| account.kind == Kind::User && self.machine.mode == Mode::Live);
            let mut finished = run()?;
            if let Some(uid) = live_uid.filter(|_| finished.code() == Some(USER_IS_BUSY)) {
                services::stop_for_now(self.machine, state, &user_processes::units(uid))?;
                if !wanted.exist() && self.observed.holders(Kind::User, uid).count() == 1 {
                    // Someone who is to lose access must not keep it by staying logged in.
                    user_processes::end(uid);
                }
                finished = run()?;
            }
            if account.kind == Kind::User
                && finished.code() == Some(USER_IS_BUSY)
                && !wanted.exist()
            {
                // What is left belongs to another name for the same uid, or cannot be killed.
                finished =
                    program(self.machine, tool, &[&["--force"], &arguments[..]].concat()).run()?;
            }
            checked(finished)?;
        }
        if let Some(hash) = wanted
            .get(&Field::Password)
            .filter(|it| found.get(&Field::Password) != Some(it))
        {
            // On standard input, no process list shows it.
            checked(
                program(self.machine, "chpasswd", &["--encrypted"])
                    .input(format!("{}:{hash}\n", account.name))
                    .run()?,
            )?;
        }
        let ageing = ageing_arguments(&found, wanted);
        if !ageing.is_empty() {
            let arguments: Vec<&str> = ageing
                .iter()
                .map(String::as_str)
                .chain(["--", &account.name])
                .collect();
            checked(program(self.machine, "chage", &arguments).run()?)?;
        }
        self.observed = Observed::read(self.machine)?;
        let message = format!("ran {}", headline(&self.observed.fields(account)));
        Event::new(EventKind::Account, state.current, &message).log(self.machine);
        Ok(())
    }
}

fn program<'m>(machine: &'m Machine, tool: &str, arguments: &[&str]) -> Program<'m> {
    let root = machine.disk.root().to_string_lossy();
    let place = if machine.mode == Mode::Live {
        &[][..]
    } else {
        &["--root", &root]
    };
    Program::outside(machine, tool, &[place, arguments].concat())
}

/// The options of `chage` that give a password the date and ageing that `wanted` has.
fn ageing_arguments(found: &Fields, wanted: &Fields) -> Vec<String> {
    let changed = |field: Field| {
        wanted
            .get(&field)
            .filter(|it| found.get(&field) != Some(it))
    };
    let date = changed(Field::PasswordDate).map(|day| ("lastday", day));
    let limits = changed(Field::Ageing)
        .into_iter()
        .flat_map(|it| it.split(':'));
    ["mindays", "maxdays", "warndays", "inactive"]
        .into_iter()
        .zip(limits)
        .chain(date)
        .map(|(name, days)| format!("--{name}={}", if days.is_empty() { "-1" } else { days }))
        .collect()
}

/// The options that give an account the fields `wanted`, its password aside.
fn arguments(kind: Kind, found: &Fields, wanted: &Fields) -> Vec<String> {
    let option = |field: &Field| {
        let name = match field {
            Field::Id if kind == Kind::User => "uid",
            Field::Id | Field::Group => "gid",
            Field::Comment => "comment",
            Field::Home => "home",
            Field::Shell => "shell",
            Field::Expiry => "expiredate",
            Field::Member(_) => {
                return Some(format!(
                    "--groups={}",
                    Vec::from_iter(wanted.groups()).join(",")
                ));
            }
            Field::Password | Field::PasswordDate | Field::Ageing => return None,
        };

        Some(format!("--{name}={}", wanted.get(field)?))
    };
    let mut options: Vec<String> = found
        .differences(wanted)
        .into_iter()
        .filter_map(option)
        .collect();
    options.dedup();
    options
}
