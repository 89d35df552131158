//! The host's users and groups, as its account files have them.

use crate::fault::Fault;
use crate::machine::{Machine, Mode};
use crate::run::Program;
use crate::state::generation::Generation;
use crate::state::store::Content;
use crate::target::Item;
use crate::wants::Wants;
use anyhow::{Result, bail};
use imprint_format::HostPath;
use imprint_format::entry::{Entry, EntryKind};
use std::collections::HashMap;
use std::sync::Arc;

pub const ACCOUNT_FILES: [&str; 4] = ["/etc/passwd", "/etc/shadow", "/etc/group", "/etc/gshadow"];

/// The fields of each line, by the first.
pub(super) type Table = HashMap<String, Vec<String>>;

pub struct Accounts<'a> {
    machine: &'a Machine,
    pub(super) users: Table,
    pub(super) groups: Table,
}

/// The ids of the owners and groups that a generation's files name.
#[derive(Default)]
pub struct Owners {
    pub users: HashMap<Arc<str>, u32>,
    pub groups: HashMap<Arc<str>, u32>,
    unknown: Option<Fault>,
}

impl Owners {
    pub fn check(&self) -> Result<()> {
        self.unknown
            .iter()
            .try_for_each(|fault| bail!(fault.clone()))
    }
}

pub(super) fn parse(text: &str) -> impl Iterator<Item = (String, Vec<String>)> {
    // The first line for a name counts, so it has to be the last into a map.
    text.lines().rev().filter_map(|line| {
        Some((
            line.split_once(':')?.0.to_owned(),
            line.split(':').map(str::to_owned).collect(),
        ))
    })
}

pub(super) fn read_table(machine: &Machine, path: &str) -> Result<Table> {
    Ok(parse(&machine.read_text(path)?.unwrap_or_default()).collect())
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

    /// Takes in an account file, or text for one, that the same commit is to bring.
    pub fn foresee(&mut self, path: &str, bytes: &[u8], is_whole: bool) {
        let table = match path {
            "/etc/passwd" => &mut self.users,
            "/etc/group" => &mut self.groups,
            _ => return,
        };
        let lines: Table = parse(&String::from_utf8_lossy(bytes)).collect();
        let lines: Vec<_> = lines
            .into_iter()
            .filter(|(name, _)| is_whole || !table.contains_key(name))
            .collect();
        table.extend(lines);
    }

    pub fn uid(&self, name: &str) -> Option<u32> {
        self.id(&self.users, "passwd", name)
    }

    pub fn gid(&self, name: &str) -> Option<u32> {
        self.id(&self.groups, "group", name)
    }

    fn id(&self, table: &Table, database: &str, name: &str) -> Option<u32> {
        let listed = || self.fields(table, database, name)?.get(2)?.parse().ok();
        name.parse()
            .ok()
            .or_else(listed)
            .or((name == "root").then_some(0))
            .filter(|id| *id != u32::MAX)
    }

    pub(super) fn user(&self, name: &str) -> Option<Vec<String>> {
        self.fields(&self.users, "passwd", name)
    }

    /// A running system may also know names from a directory service.
    fn fields(&self, table: &Table, database: &str, name: &str) -> Option<Vec<String>> {
        let remote = || {
            let answer = Program::tool(self.machine, "getent", &["--", database, name])
                .timeout(30)
                .ask()
                .ok()?;
            parse(&answer.output).next().map(|(_, fields)| fields)
        };
        table
            .get(name)
            .cloned()
            .or_else(|| (self.machine.mode == Mode::Live).then(remote).flatten())
    }

    pub fn owners(&self, wants: &Wants) -> Owners {
        let mut owners = Owners::default();
        let mut asked = std::collections::HashSet::new();
        for (path, want) in wants
            .paths
            .iter()
            .filter(|(_, want)| *want.kind() != EntryKind::Absent)
        {
            for (name, is_user) in [
                (&want.item.entry.owner, true),
                (&want.item.entry.group, false),
            ] {
                let Some(name) = name.as_ref().filter(|name| asked.insert((*name, is_user))) else {
                    continue;
                };
                let (id, known) = if is_user {
                    (self.uid(name), &mut owners.users)
                } else {
                    (self.gid(name), &mut owners.groups)
                };
                known.extend(id.map(|id| (name.clone(), id)));
                if id.is_none() && self.are_manageable() {
                    let why = format!(
                        "{path} is to belong to the {} `{name}`, which this host does not have",
                        if is_user { "user" } else { "group" }
                    );
                    owners
                        .unknown
                        .get_or_insert(Fault::new(want.environment(), why));
                }
            }
        }
        owners
    }

    /// `~/.ssh/authorized_keys` for each user whose keys the site states, and the environment that does.
    pub fn key_files(&self, generation: &Generation) -> Result<Vec<(String, Item)>> {
        let mut items = Vec::new();
        for (environment, user) in super::users::declared_users(generation) {
            let Some(keys) = user.ssh_keys.as_ref().filter(|_| !user.absent) else {
                continue;
            };
            let fields = self.user(&user.name).unwrap_or_default();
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
                    mode: Some(mode),
                    owner,
                    group,
                    ..Entry::new(path, kind)
                }
            };
            let content = Some(Content::of(
                keys.iter()
                    .flat_map(|key| [key.trim_end(), "\n"])
                    .collect::<String>()
                    .into(),
            ));
            items.push((
                environment.to_owned(),
                Item {
                    entry: entry(folder.join("authorized_keys")?, EntryKind::File, 0o600),
                    content,
                },
            ));
            items.push((
                environment.to_owned(),
                Item {
                    entry: entry(folder, EntryKind::Directory, 0o700),
                    content: None,
                },
            ));
        }
        Ok(items)
    }
}
