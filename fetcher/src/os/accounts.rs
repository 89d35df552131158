//! The host's users and groups, as its account files and directory services have them.

use super::machine::{Machine, Mode};
use super::process::Program;
use anyhow::Result;
use std::collections::HashMap;

pub const ACCOUNT_FILES: [&str; 4] = ["/etc/passwd", "/etc/shadow", "/etc/group", "/etc/gshadow"];
const LOOKUP_TIMEOUT: u64 = 30;

/// The fields of each line of an account file, by the name in its first.
pub type Table = HashMap<String, Vec<String>>;

/// `/etc/passwd` and `/etc/group`, as they were when they were read.
pub struct Accounts<'a> {
    machine: &'a Machine,
    pub users: Table,
    pub groups: Table,
}

pub fn parse(text: &str) -> Table {
    let entry = |line: &str| {
        Some((
            line.split_once(':')?.0.to_owned(),
            line.split(':').map(str::to_owned).collect(),
        ))
    };
    // The first line for a name counts, so it has to be the last into the map.
    text.lines().rev().filter_map(entry).collect()
}

/// A file that is missing has no entries.
pub fn read_table(machine: &Machine, path: &str) -> Result<Table> {
    Ok(parse(&machine.read_text(path)?.unwrap_or_default()))
}

impl<'a> Accounts<'a> {
    pub fn read(machine: &'a Machine) -> Result<Self> {
        Ok(Self {
            machine,
            users: read_table(machine, "/etc/passwd")?,
            groups: read_table(machine, "/etc/group")?,
        })
    }

    /// Without root, or in a tree that has no accounts, everything belongs to the caller.
    pub fn are_manageable(&self) -> bool {
        self.machine.disk.is_privileged() && !self.users.is_empty()
    }

    /// The table that was read from `path`, if any was.
    pub fn table_of(&mut self, path: &str) -> Option<&mut Table> {
        match path {
            "/etc/passwd" => Some(&mut self.users),
            "/etc/group" => Some(&mut self.groups),
            _ => None,
        }
    }

    /// The id of a user who is given by name or by number.
    pub fn uid(&self, name: &str) -> Option<u32> {
        self.id(&self.users, "passwd", name)
    }

    /// The id of a group that is given by name or by number.
    pub fn gid(&self, name: &str) -> Option<u32> {
        self.id(&self.groups, "group", name)
    }

    /// The fields of a user's `passwd` entry.
    pub fn user(&self, name: &str) -> Option<Vec<String>> {
        self.fields(&self.users, "passwd", name)
    }

    /// The fields of a group's entry.
    pub fn group(&self, name: &str) -> Option<Vec<String>> {
        self.fields(&self.groups, "group", name)
    }

    fn id(&self, table: &Table, database: &str, name: &str) -> Option<u32> {
        let listed = || self.fields(table, database, name)?.get(2)?.parse().ok();
        name.parse()
            .ok()
            .or_else(listed)
            .or((name == "root").then_some(0))
            .filter(|id| *id != u32::MAX)
    }

    /// A running system may also know names from a directory service.
    fn fields(&self, table: &Table, database: &str, name: &str) -> Option<Vec<String>> {
        let remote = || {
            let getent = Program::tool(self.machine, "getent", &["--", database, name]);
            parse(&getent.timeout(LOOKUP_TIMEOUT).query().ok()?.output)
                .into_values()
                .next()
        };
        table
            .get(name)
            .cloned()
            .or_else(|| (self.machine.mode == Mode::Live).then(remote).flatten())
    }
}
