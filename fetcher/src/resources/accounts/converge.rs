//! Before a commit: giving each account the fields that its generation calls for.
//!
//! An account starts from what the host has. Over that go the old values of what is being undone,
//! and over those the declaration.

use super::observed::{EXPIRED, Fields};
use super::tools::{Change, Tools};
use super::{declared, ids, removal};
use crate::resources::{Course, Purpose};
use crate::state::accounts::{Account, Field, Kind, UserRecord};
use crate::state::fault::Fault;
use crate::state::generation::Generation;
use imprint_format::action::{Group, User};
use imprint_format::checkin::Cause;
use std::collections::{BTreeMap, BTreeSet};

/// The password of an account that nobody can log in to with one.
const NO_PASSWORD: &str = "!";

/// What an account had on the generation that the host goes back to, where that has changed since.
struct Undo {
    environment: String,
    old: BTreeMap<Field, Option<String>>,
}

pub struct Converge<'a, 'm> {
    tools: Tools<'a, 'm>,
    generation: &'a Generation,
    course: Course<'a>,
    users: Vec<(&'a str, User)>,
    undo: BTreeMap<Account, Undo>,
    /// One account that cannot be changed does not keep the others from changing.
    first_fault: Option<Fault>,
}

impl<'a, 'm> Converge<'a, 'm> {
    pub fn new(tools: Tools<'a, 'm>, generation: &'a Generation, course: Course<'a>) -> Self {
        let mut undo: BTreeMap<Account, Undo> = BTreeMap::new();
        let changes = tools.records().undo.since(course.base, course.from.number);
        for entry in changes.filter(|entry| course.restores(&entry.environment)) {
            let fresh = || Undo {
                environment: entry.environment.clone(),
                old: BTreeMap::new(),
            };
            let old = &mut undo.entry(entry.account.clone()).or_insert_with(fresh).old;
            old.entry(entry.field.clone())
                .or_insert_with(|| entry.old.clone());
        }
        Self {
            tools,
            generation,
            course,
            users: declared::users(generation),
            undo,
            first_fault: None,
        }
    }

    /// Makes the missing accounts whose ids the site states, so that packages use those ids.
    /// A package makes any other account of its own as it sees fit.
    pub fn reserve_ids(mut self) -> Result<(), Fault> {
        for (environment, group) in declared::groups(self.generation) {
            if group.gid.is_some() && !self.tools.observed.has(&Account::group(&group.name)) {
                self.group(environment, group)?;
            }
        }
        for (environment, user) in std::mem::take(&mut self.users) {
            let has_group = user
                .group
                .as_ref()
                .is_none_or(|name| self.gid(name).is_some());
            if user.uid.is_some()
                && has_group
                && !user.absent
                && !self.tools.observed.has(&Account::user(&user.name))
            {
                self.present(
                    environment,
                    &User {
                        groups: None,
                        ..user
                    },
                )?;
            }
        }
        Ok(())
    }

    pub fn run(mut self) -> Result<(), Fault> {
        let users = self.users.clone();
        let is_declared = |name: &str| users.iter().any(|(_, user)| user.name == name);
        let (undeclared_users, groups): (Vec<Account>, Vec<Account>) = self
            .undo
            .keys()
            .filter(|it| it.kind == Kind::Group || !is_declared(&it.name))
            .cloned()
            .partition(|it| it.kind == Kind::User);
        // Access ends first, and what goes may have an id that something else needs.
        for (environment, user) in declared::users(self.course.from) {
            if !is_declared(&user.name) && !user.absent && self.course.advances(environment) {
                self.attempt(|it| it.deleted(environment, &user))?;
            }
        }
        for (environment, user) in users.iter().filter(|(_, user)| user.absent) {
            self.attempt(|it| it.absent(environment, user))?;
        }
        for account in &undeclared_users {
            self.attempt(|it| it.unmake(account))?;
        }
        for (environment, group) in declared::groups(self.generation) {
            self.attempt(|it| it.group(environment, group))?;
        }
        let is_undeclared = |account: &&Account| {
            declared::groups(self.generation).all(|(_, it)| it.name != account.name)
        };
        let groups: Vec<&Account> = groups.iter().filter(is_undeclared).collect();
        for account in groups.iter().copied().chain(&undeclared_users) {
            self.attempt(|it| it.restore(account))?;
        }
        for (environment, user) in users.iter().filter(|(_, user)| !user.absent) {
            self.attempt(|it| it.present(environment, user))?;
        }
        for account in groups {
            self.attempt(|it| it.unmake(account))?;
        }
        let removing = removal::due(&self.tools.observed, self.generation)
            .next()
            .is_some();
        let records = self.tools.records_mut();
        records.removing = removing;
        records.reopening = false;
        self.first_fault.map_or(Ok(()), Err)
    }

    fn attempt(&mut self, work: impl FnOnce(&mut Self) -> Result<(), Fault>) -> Result<(), Fault> {
        let fault = Fault::catch(work(self))?;
        self.first_fault = self.first_fault.take().or(fault);
        Ok(())
    }

    /// The account's fields, with those of the generation that the host goes back to.
    fn undone(&self, account: &Account) -> Fields {
        let mut fields = self.tools.observed.fields(account);
        let Some(undo) = self
            .undo
            .get(account)
            .filter(|_| !self.was_made_since(account))
        else {
            return fields;
        };
        if fields.exist() || undo.old.contains_key(&Field::Id) {
            for (field, old) in &undo.old {
                fields.set(field.clone(), old.clone());
            }
        }
        let groups = fields
            .groups()
            .into_iter()
            .filter(|name| self.tools.observed.has(&Account::group(name)));
        fields.set_groups(groups.collect::<Vec<_>>());
        fields
    }

    fn was_made_since(&self, account: &Account) -> bool {
        self.undo
            .get(account)
            .is_some_and(|undo| undo.old.get(&Field::Id) == Some(&None))
    }

    /// Takes away an account that the generation which the host goes back to did not have.
    fn unmake(&mut self, account: &Account) -> Result<(), Fault> {
        match self
            .undo
            .get(account)
            .filter(|_| self.was_made_since(account))
        {
            Some(undo) => removal::remove(
                &mut self.tools,
                self.generation,
                &undo.environment,
                account,
                removal::Why::Undone,
            ),
            None => Ok(()),
        }
    }

    /// Undoes the changes to an account that the generation does not declare.
    fn restore(&mut self, account: &Account) -> Result<(), Fault> {
        let Some(environment) = self.undo.get(account).map(|undo| undo.environment.clone()) else {
            return Ok(());
        };
        let wanted = self.undone(account);
        if !wanted.exist()
            || account.kind == Kind::User && self.stays_out(&environment, &account.name)
        {
            return Ok(());
        }
        self.apply(&environment, account, wanted, false)
    }

    fn group(&mut self, environment: &str, group: &Group) -> Result<(), Fault> {
        let account = Account::group(&group.name);
        if group.absent || self.is_in_directory(&account) {
            return Ok(());
        }
        let mut wanted = self.undone(&account);
        self.state_id(environment, &account, group.gid, &mut wanted)?;
        self.apply(environment, &account, wanted, group.system)
    }

    fn present(&mut self, environment: &str, user: &User) -> Result<(), Fault> {
        let account = Account::user(&user.name);
        if self.is_in_directory(&account) || self.stays_out(environment, &user.name) {
            return Ok(());
        }
        if user
            .password
            .as_ref()
            .is_some_and(|hash| hash.contains([':', '\n']))
        {
            return Err(fault(
                environment,
                format!("the password of {} is not a crypt(3) hash", user.name),
            ));
        }
        let is_absent = |name: &String| {
            declared::groups(self.generation).any(|(_, it)| it.absent && it.name == *name)
        };
        let named: Vec<&String> = user
            .group
            .iter()
            .chain(user.groups.iter().flatten())
            .filter(|name| !is_absent(name))
            .collect();
        for name in named {
            if self.gid(name).is_none() {
                self.group(
                    environment,
                    &Group {
                        name: name.clone(),
                        ..Group::default()
                    },
                )?;
            }
        }

        let mut wanted = self.undone(&account);
        let is_new = !wanted.exist();
        self.state_id(environment, &account, user.uid, &mut wanted)?;
        let group = user
            .group
            .as_ref()
            .map(|name| self.gid(name).unwrap_or(name.clone()));
        for (field, stated) in [
            (Field::Group, group),
            (Field::Comment, user.comment.clone()),
            (Field::Home, user.home.as_ref().map(ToString::to_string)),
            (Field::Shell, user.shell.as_ref().map(ToString::to_string)),
            (Field::Password, user.password.clone()),
        ] {
            wanted.0.extend(stated.map(|value| (field, value)));
        }
        if let Some(groups) = &user.groups {
            wanted.set_groups(self.local_groups(groups));
        }

        let record = self.record(&user.name);
        record.made |= is_new;
        if user.groups.is_some() {
            record.given_groups = &wanted.groups() - &record.own_groups;
        }
        let expiry_before = record.expiry_before.clone();
        let restores_expiry = self
            .undo
            .get(&account)
            .is_some_and(|undo| undo.old.contains_key(&Field::Expiry));
        if wanted.get(&Field::Expiry) == Some(EXPIRED)
            && !restores_expiry
            && expiry_before.is_some()
        {
            wanted.set(Field::Expiry, expiry_before);
        }
        self.apply(environment, &account, wanted, user.system)
    }

    /// Expires the account. It is removed once the checks have passed.
    fn absent(&mut self, environment: &str, user: &User) -> Result<(), Fault> {
        let account = Account::user(&user.name);
        let mut wanted = self.tools.observed.fields(&account);
        if wanted.id() == Some(0) && user.name == "root" {
            return Err(fault(
                environment,
                "the user root cannot be absent".to_owned(),
            ));
        }
        if !wanted.exist() {
            return Ok(());
        }
        if self.was_made_since(&account) {
            return self.unmake(&account);
        }
        // A switch-back has to leave a daemon's account in working order.
        if self.course.advances(environment) && self.is_person(user, &wanted)? {
            self.tools
                .records_mut()
                .locked_out
                .insert(user.name.clone(), environment.to_owned());
        }
        wanted.set(Field::Expiry, Some(EXPIRED.to_owned()));
        self.apply(environment, &account, wanted, false)
    }

    /// Ends the access that the site gave to a user whom it no longer declares. Keys go as files do.
    fn deleted(&mut self, environment: &str, user: &User) -> Result<(), Fault> {
        let account = Account::user(&user.name);
        let mut wanted = self.tools.observed.fields(&account);
        if !wanted.exist() {
            return Ok(());
        }
        let is_person = self.is_person(user, &wanted)?;
        let record = self.record(&user.name);
        if is_person && record.made {
            wanted.set(Field::Expiry, Some(EXPIRED.to_owned()));
            wanted.set(Field::Password, Some(NO_PASSWORD.to_owned()));
            wanted.set_groups([]);
        } else {
            wanted.set_groups(&wanted.groups() - &record.given_groups);
        }
        if is_person {
            self.tools
                .records_mut()
                .locked_out
                .insert(user.name.clone(), environment.to_owned());
        }
        self.apply(environment, &account, wanted, false)
    }

    fn is_person(&self, user: &User, fields: &Fields) -> Result<bool, Fault> {
        let was_system = declared::users(self.course.from)
            .iter()
            .any(|(_, it)| it.name == user.name && it.system);
        Ok(!user.system
            && !was_system
            && ids::is_personal(self.tools.machine, fields.id().unwrap_or(0))?)
    }

    /// Only a new release that declares a leaver, or someone who asks for a rollback, lets them in again.
    fn stays_out(&mut self, environment: &str, name: &str) -> bool {
        let locked_out = &mut self.tools.records_mut().locked_out;
        if lets_in(self.course, environment) {
            locked_out.remove(name);
        }
        locked_out.contains_key(name)
    }

    /// The user's record, which is begun if there is none.
    fn record(&mut self, name: &str) -> &mut UserRecord {
        let fresh = (!self.tools.records().users.contains_key(name)).then(|| {
            // Version 0.1.0 kept no records, so the groups that it has given are those that it was told to.
            let earlier = declared::users(self.course.from)
                .into_iter()
                .find(|(_, user)| user.name == name);
            let given_groups = self.local_groups(
                &earlier
                    .and_then(|(_, user)| user.groups)
                    .unwrap_or_default(),
            );
            let held = self.tools.observed.fields(&Account::user(name)).groups();
            UserRecord {
                own_groups: &held - &given_groups,
                given_groups,
                ..UserRecord::default()
            }
        });
        self.tools
            .records_mut()
            .users
            .entry(name.to_owned())
            .or_insert(fresh.unwrap_or_default())
    }

    /// Those of `groups`, given by name or number, that are local. A directory's are not ours to change.
    fn local_groups(&self, groups: &[String]) -> BTreeSet<String> {
        let observed = &self.tools.observed;
        let local = |name: &String| match name.parse() {
            Ok(gid) => observed.holders(Kind::Group, gid).min().cloned(),
            Err(_) => observed.has(&Account::group(name)).then(|| name.clone()),
        };
        groups.iter().filter_map(local).collect()
    }

    /// Of a group that is given by name or number. In a dry run, one that is yet to be made has only its name.
    fn gid(&mut self, name: &str) -> Option<String> {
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
    fn is_in_directory(&mut self, account: &Account) -> bool {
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

    /// Puts the id that the site states into `wanted`, unless that would hand over another's files.
    fn state_id(
        &self,
        environment: &str,
        account: &Account,
        id: Option<u32>,
        wanted: &mut Fields,
    ) -> Result<(), Fault> {
        let Some(id) = id.filter(|id| wanted.id() != Some(*id)) else {
            return Ok(());
        };
        if let Some(former) = ids::former_holder(self.tools.records(), account, id) {
            let kind = if account.kind == Kind::User {
                "uid"
            } else {
                "gid"
            };
            let why = format!(
                "the {kind} {id} belonged to {}, whose files {} would get; choose another",
                former.account.name, account.name
            );
            return Err(fault(environment, why));
        }
        wanted.set(Field::Id, Some(id.to_string()));
        Ok(())
    }

    /// Makes the account or changes it.
    fn apply(
        &mut self,
        environment: &str,
        account: &Account,
        mut wanted: Fields,
        is_system: bool,
    ) -> Result<(), Fault> {
        if self.tools.observed.has(account) {
            return self.tools.update(&Change {
                environment,
                account,
                wanted: &wanted,
            });
        }
        if wanted.id().is_none() {
            let id = ids::choose(
                self.tools.machine,
                &self.tools.observed,
                self.tools.records(),
                account,
                is_system,
            )?;
            wanted.set(Field::Id, id.map(|id| id.to_string()));
        }
        let mut options = Vec::from_iter(is_system.then_some("--system"));
        if account.kind == Kind::User {
            // An account that a rollback brings back has left its home where it was.
            let is_restored = self.undone(account).exist();
            options.push(
                if !is_restored && (!is_system || wanted.get(&Field::Home).is_some()) {
                    "--create-home"
                } else {
                    "--no-create-home"
                },
            );
            if wanted.get(&Field::Group).is_none() {
                wanted.set(
                    Field::Group,
                    self.own_group(environment, &account.name, wanted.id(), is_system)?,
                );
            }
        }
        self.tools.create(
            &Change {
                environment,
                account,
                wanted: &wanted,
            },
            &options,
        )
    }

    /// The gid of the group that has a new user's name. With `None`, `useradd` makes that group.
    fn own_group(
        &mut self,
        environment: &str,
        name: &str,
        uid: Option<u32>,
        is_system: bool,
    ) -> Result<Option<String>, Fault> {
        let group = Account::group(name);
        let records = self.tools.records();
        // `useradd` knows nothing of the gids that have been retired.
        if !self.tools.observed.has(&group) && !records.retired.is_empty() {
            let is_free = |gid: &u32| {
                self.tools
                    .observed
                    .holders(Kind::Group, *gid)
                    .next()
                    .is_none()
                    && ids::former_holder(records, &group, *gid).is_none()
            };
            let gid = records
                .retired_id(&group)
                .into_iter()
                .chain(uid)
                .find(is_free);
            self.group(
                environment,
                &Group {
                    name: name.to_owned(),
                    gid,
                    system: is_system,
                    absent: false,
                },
            )?;
        }
        Ok(self.gid(name))
    }
}

/// Whether going this way ends the lock-out of a leaver whom `environment` declares.
pub fn lets_in(course: Course, environment: &str) -> bool {
    course.advances(environment)
        || course.purpose == Purpose::Rollback && course.restores(environment)
}

fn fault(environment: &str, why: String) -> Fault {
    Fault::in_scope(environment, Cause::Account, why)
}
