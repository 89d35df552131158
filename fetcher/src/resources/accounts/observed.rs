//! The host's users and groups as sets of fields, and how two such sets differ.

use crate::os::accounts::{Accounts, Table, read_table};
use crate::os::machine::Machine;
use crate::state::accounts::{Account, Field, Kind};
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};

/// The expiry date of an account that imprint has closed. Some tools read 0 as "never".
pub const EXPIRED: &str = "1";

/// All that is known of one account. One that does not exist has no fields.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fields(pub BTreeMap<Field, String>);

/// The account files, as they were when they were read.
pub struct Observed<'m> {
    pub accounts: Accounts<'m>,
    shadow: Table,
    /// The further groups of each user.
    memberships: BTreeMap<String, Vec<String>>,
}

impl<'m> Observed<'m> {
    pub fn read(machine: &'m Machine) -> Result<Self> {
        let accounts = Accounts::read(machine)?;
        let mut memberships: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (group, fields) in &accounts.groups {
            for member in fields
                .get(3)
                .into_iter()
                .flat_map(|list| list.split_terminator(','))
            {
                memberships
                    .entry(member.to_owned())
                    .or_default()
                    .push(group.clone());
            }
        }
        let shadow = if accounts.are_manageable() {
            read_table(machine, "/etc/shadow")?
        } else {
            Table::new()
        };
        Ok(Self {
            accounts,
            shadow,
            memberships,
        })
    }

    pub fn table(&self, kind: Kind) -> &Table {
        match kind {
            Kind::User => &self.accounts.users,
            Kind::Group => &self.accounts.groups,
        }
    }

    pub fn has(&self, account: &Account) -> bool {
        self.table(account.kind).contains_key(&account.name)
    }

    /// The local account that has this id.
    pub fn holders(&self, kind: Kind, id: u32) -> impl Iterator<Item = &String> {
        let has_it = move |(_, fields): &(&String, &Vec<String>)| {
            fields.get(2).is_some_and(|it| it.parse() == Ok(id))
        };
        self.table(kind).iter().filter(has_it).map(|(name, _)| name)
    }

    /// The users who have `group` as their primary group.
    pub fn primary_users_of(&self, group: &str) -> BTreeSet<String> {
        let gid = self
            .accounts
            .groups
            .get(group)
            .and_then(|fields| fields.get(2));
        let users = self.accounts.users.iter();
        users
            .filter(|(_, fields)| gid.is_some() && fields.get(3) == gid)
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// Those, and the users who have it as a further group.
    pub fn users_of(&self, group: &str) -> BTreeSet<String> {
        let further = self
            .memberships
            .iter()
            .filter(|(_, groups)| groups.iter().any(|it| it == group));
        let mut users = self.primary_users_of(group);
        users.extend(further.map(|(name, _)| name.clone()));
        users
    }

    /// For a dry run, takes it that `account` has been made or removed.
    pub fn pretend(&mut self, account: &Account, fields: &Fields) {
        let table = match account.kind {
            Kind::User => &mut self.accounts.users,
            Kind::Group => &mut self.accounts.groups,
        };
        if fields.exist() {
            let id = fields.get(&Field::Id).unwrap_or_default().to_owned();
            table.entry(account.name.clone()).or_insert(vec![
                account.name.clone(),
                String::new(),
                id,
            ]);
        } else {
            table.remove(&account.name);
        }
    }

    pub fn fields(&self, account: &Account) -> Fields {
        let mut fields = Fields::default();
        let Some(entry) = self.table(account.kind).get(&account.name) else {
            return fields;
        };
        fields.set(Field::Id, entry.get(2).cloned());
        if account.kind == Kind::User {
            for (field, column) in [
                (Field::Group, 3),
                (Field::Comment, 4),
                (Field::Home, 5),
                (Field::Shell, 6),
            ] {
                fields.set(field, entry.get(column).cloned());
            }
            let shadow = self.shadow.get(&account.name);
            fields.set(Field::Password, shadow.unwrap_or(entry).get(1).cloned());
            fields.set(
                Field::Expiry,
                Some(shadow.and_then(|it| it.get(7)).cloned().unwrap_or_default()),
            );
            fields.set(
                Field::PasswordDate,
                shadow.and_then(|it| it.get(2)).cloned(),
            );
            fields.set(
                Field::Ageing,
                shadow.and_then(|it| Some(it.get(3..7)?.join(":"))),
            );
            fields.set_groups(
                self.memberships
                    .get(&account.name)
                    .into_iter()
                    .flatten()
                    .cloned(),
            );
        }
        fields
    }
}

impl Fields {
    pub fn exist(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn get(&self, field: &Field) -> Option<&str> {
        self.0.get(field).map(String::as_str)
    }

    pub fn id(&self) -> Option<u32> {
        self.get(&Field::Id)?.parse().ok()
    }

    pub fn set(&mut self, field: Field, value: Option<String>) {
        match value {
            Some(value) => self.0.insert(field, value),
            None => self.0.remove(&field),
        };
    }

    /// The user's further groups.
    pub fn groups(&self) -> BTreeSet<String> {
        let group = |field: &Field| match field {
            Field::Member(group) => Some(group.clone()),
            _ => None,
        };
        self.0.keys().filter_map(group).collect()
    }

    pub fn set_groups(&mut self, groups: impl IntoIterator<Item = String>) {
        self.0.retain(|field, _| !matches!(field, Field::Member(_)));
        self.0.extend(
            groups
                .into_iter()
                .map(|group| (Field::Member(group), String::new())),
        );
    }

    /// The fields that `other` has otherwise.
    pub fn differences<'a>(&'a self, other: &'a Self) -> BTreeSet<&'a Field> {
        self.0
            .keys()
            .chain(other.0.keys())
            .filter(|field| self.get(field) != other.get(field))
            .collect()
    }

    /// Each field that differs in `new`, with both values. No password is shown.
    pub fn describe_change(&self, new: &Self, kind: Kind) -> String {
        let mut parts = Vec::new();
        for field in self.differences(new) {
            let value = |fields: &Self| match (field, fields.get(field).unwrap_or_default()) {
                (Field::Member(_), _) => {
                    format!("[{}]", Vec::from_iter(fields.groups()).join(", "))
                }
                (Field::Expiry, "") => "never".to_owned(),
                (Field::Expiry, EXPIRED) => "expired".to_owned(),
                (Field::Expiry, days) => days
                    .parse()
                    .map_or(days.to_owned(), crate::os::clock::show_day),
                (Field::Comment, text) | (_, text @ "") => format!("{text:?}"),
                (_, text) => text.to_owned(),
            };
            let name = match field {
                Field::Id if kind == Kind::User => "uid",
                Field::Id | Field::Group => "gid",
                Field::Comment => "comment",
                Field::Home => "home",
                Field::Shell => "shell",
                Field::Password => "password",
                // These only ever go back together with the password.
                Field::PasswordDate | Field::Ageing => continue,
                Field::Expiry => "expiry",
                Field::Member(_) => "groups",
            };
            parts.push(match (self.exist(), new.exist()) {
                (_, true) if *field == Field::Password => "password (not shown)".to_owned(),
                (true, true) => format!("{name} {} -> {}", value(self), value(new)),
                (false, _) => format!("{name} {}", value(new)),
                (true, false) if *field == Field::Id => format!("{name} {}", value(self)),
                (true, false) => continue,
            });
        }
        // Each further group is a field, and all are shown as one list.
        parts.dedup();
        parts.join(", ")
    }
}
