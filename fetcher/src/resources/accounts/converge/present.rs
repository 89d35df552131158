//! Giving a declared user or group the fields that the site states.

use super::{Converge, fault};
use crate::resources::accounts::declared;
use crate::resources::accounts::observed::EXPIRED;
use crate::state::accounts::{Account, Field, PrimaryGroup, UserRecord};
use crate::state::fault::Fault;
use imprint_format::action::{Group, User};

impl Converge<'_, '_> {
    pub(super) fn group(&mut self, environment: &str, group: &Group) -> Result<(), Fault> {
        let account = Account::group(&group.name);
        if group.absent || self.is_in_directory(&account) {
            return Ok(());
        }
        let mut wanted = self.undone(&account);
        self.state_id(environment, &account, group.gid, &mut wanted)?;
        self.apply(environment, &account, wanted, group.system)
    }

    pub(super) fn present(&mut self, environment: &str, user: &User) -> Result<(), Fault> {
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

        let found = self.tools.observed.fields(&account);
        let record = self.record(&user.name);
        record.made |= is_new;
        if let (Some(own), Some(given)) = (found.get(&Field::Group), wanted.get(&Field::Group))
            && user.group.is_some()
            && !record.made
        {
            let own = record
                .primary_group
                .take()
                .map_or(own.to_owned(), |it| it.own);
            let given = given.to_owned();
            record.primary_group = (own != given).then_some(PrimaryGroup { own, given });
        }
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

    /// The user's record, which is begun if there is none.
    pub(super) fn record(&mut self, name: &str) -> &mut UserRecord {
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
}
