//! A record of what a template read. If another host has the same answers, it gets the same text.

use super::Context;
use imprint_data::fingerprint::Fingerprint;
use imprint_data::value::Value;
use std::sync::Arc;

/// 0 is the globals, and any other number the result of that read, counting from 1.
pub(crate) type NodeId = u32;
pub(crate) const GLOBALS: NodeId = 0;

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Trace {
    reads: Vec<Read>,
    /// The names in `reads`, end to end, which saves an allocation for each.
    names: String,
}

#[derive(Clone, Copy, PartialEq)]
struct Read {
    kind: ReadKind,
    of: NodeId,
    name_end: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ReadKind {
    /// A map's entry or a list's item.
    Entry,
    /// The keys of a map, or the length of a list.
    Keys,
    Hosts,
    /// The name is that of the template wanted, a line feed, and that of the one that wants it.
    Include,
}

/// What a template's reads would give for some host.
pub(crate) struct Answers {
    pub key: Fingerprint,
    /// Some of it is particular to the host.
    pub host_specific: bool,
}

/// How far [`Trace::replay`] goes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Replay {
    Whole,
    /// Stops at the first answer that is particular to the host. The key is then of no use.
    UntilHostSpecific,
}

#[derive(Clone, Copy)]
enum Ownership<'a> {
    Shared,
    /// The host's own layer sets these keys within it.
    Mixed(&'a Value),
    HostSpecific,
}

impl<'a> Ownership<'a> {
    fn of(self, key: &str) -> Self {
        let Self::Mixed(Value::Map(stated)) = self else {
            return self;
        };
        match stated.get(key) {
            Some(inner @ Value::Map(_)) => Self::Mixed(inner),
            Some(_) => Self::HostSpecific,
            None if stated
                .keys()
                .any(|it| it.strip_prefix(['~', '=']) == Some(key)) =>
            {
                Self::HostSpecific
            }
            None => Self::Shared,
        }
    }
}

impl Trace {
    pub(crate) fn with_room() -> Self {
        Self {
            reads: Vec::with_capacity(32),
            names: String::with_capacity(256),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.reads.len()
    }

    pub(crate) fn record(&mut self, kind: ReadKind, of: NodeId, name: &str) -> NodeId {
        self.names.push_str(name);
        self.reads.push(Read {
            kind,
            of,
            name_end: self.names.len() as u32,
        });
        self.reads.len() as NodeId
    }

    /// The keys that lead to a node.
    pub(crate) fn path(&self, mut node: NodeId) -> Vec<&str> {
        let mut path = Vec::new();
        while let Some((read, name)) = (node as usize)
            .checked_sub(1)
            .and_then(|position| self.step(position))
        {
            path.insert(0, name);
            node = read.of;
        }
        path
    }

    /// Makes the same reads for another host, without running the template.
    pub(crate) fn replay(
        &self,
        context: &Context,
        item: Option<&Value>,
        role: Option<&Arc<str>>,
        extent: Replay,
    ) -> Answers {
        let mut answers = Answers {
            key: Fingerprint::new(),
            host_specific: false,
        };
        let mut nodes: Vec<(Option<&Value>, Ownership<'_>)> =
            vec![(None, Ownership::Mixed(&context.host_specific))];
        for (read, name) in self.steps() {
            let (value, ownership) = nodes
                .get(read.of as usize)
                .copied()
                .unwrap_or((None, Ownership::Shared));
            let mut result = (None, Ownership::Shared);
            let key = &mut answers.key;
            match (read.kind, value) {
                (ReadKind::Entry, _) => {
                    let found = if read.of == GLOBALS {
                        context.global(name, item)
                    } else {
                        value.and_then(|it| it.get(name))
                    };
                    result = (found, ownership.of(name));
                    answers.host_specific |= matches!(result.1, Ownership::HostSpecific);
                    match found {
                        Some(Value::Map(_)) => key.tag(b'm'),
                        Some(Value::List(_)) => key.tag(b'l'),
                        Some(leaf) => key.value(leaf),
                        None => key.tag(b'?'),
                    }
                }
                (ReadKind::Keys, Some(Value::Map(map))) => map
                    .keys()
                    .fold(key.number(map.len() as u64), |key, name| key.text(name)),
                (ReadKind::Keys, list) => key.number(
                    list.and_then(Value::as_list)
                        .map_or(0, |it| it.len() as u64),
                ),
                (ReadKind::Hosts, _) => key.maybe_text(context.scope().environment.as_deref()),
                (ReadKind::Include, _) => {
                    let file = name
                        .split_once('\n')
                        .and_then(|(name, from)| context.included(name, from, role));
                    key.number(file.map_or(u64::MAX, |file| file.id))
                }
            };
            if answers.host_specific && extent == Replay::UntilHostSpecific {
                break;
            }
            nodes.push(result);
        }
        answers
    }

    fn step(&self, position: usize) -> Option<(Read, &str)> {
        let read = *self.reads.get(position)?;
        let start = self.reads[..position].last().map_or(0, |it| it.name_end);
        Some((
            read,
            self.names.get(start as usize..read.name_end as usize)?,
        ))
    }

    fn steps(&self) -> impl Iterator<Item = (Read, &str)> {
        (0..self.reads.len()).map_while(|position| self.step(position))
    }
}
