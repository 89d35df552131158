//! Before a commit: giving each account the fields that its generation calls for.
//!
//! An account starts from what the host has. Over that go the old values of what is being undone,
//! and over those the declaration.

mod apply;
mod going_back;
mod leavers;
mod names;
mod present;

pub use leavers::lets_in;

use super::tools::Tools;
use super::{declared, removal};
use crate::resources::Course;
use crate::state::accounts::{Account, Field, Kind};
use crate::state::fault::Fault;
use crate::state::generation::Generation;
use imprint_format::action::User;
use imprint_format::checkin::Cause;
use std::collections::BTreeMap;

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
        for (environment, user) in self.deleted_users() {
            self.attempt(|it| it.deleted(environment, &user))?;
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
}

fn fault(environment: &str, why: String) -> Fault {
    Fault::in_scope(environment, Cause::Account, why)
}
