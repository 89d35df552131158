//! What one path is to hold.

use super::append::ExistingCopy;
use super::{Inputs, append};
use crate::files::desired::{DesiredPath, Reason};
use crate::files::observed::ObservedPath;
use crate::os::accounts::ACCOUNT_FILES;
use crate::os::node::{Attrs, Body, Node, Xattrs};
use crate::state::manifest::{Original, Record};
use crate::state::store::Content;
use anyhow::{Result, ensure};
use imprint_format::entry::EntryKind;

#[derive(Default)]
pub(super) struct Decision {
    pub after: Node,
    pub content: Option<Content>,
    pub xattrs: Option<Xattrs>,
    pub record: Option<Record>,
    /// Besides what the path holds now.
    pub saves: Vec<Content>,
    pub drift: bool,
}

impl Decision {
    pub fn leave(live: &ObservedPath, record: Option<Record>) -> Self {
        Self {
            after: live.node.clone(),
            record,
            ..Self::default()
        }
    }

    pub fn changes_nothing(&self, live: &ObservedPath) -> bool {
        self.after == live.node && self.record.as_ref() == live.record && self.saves.is_empty()
    }
}

impl Inputs<'_> {
    pub(super) fn decide(
        &self,
        live: &ObservedPath,
        has_parent: impl Fn() -> bool,
    ) -> Result<Decision> {
        match (live.want, live.record) {
            (Some(want), record) => self.manage(live, want, record),
            (None, Some(record)) if !record.released => self.release(live, record, has_parent()),
            (None, record) => Ok(Decision::leave(live, record.cloned())),
        }
    }

    fn manage(
        &self,
        live: &ObservedPath,
        want: &DesiredPath,
        earlier: Option<&Record>,
    ) -> Result<Decision> {
        let path = &live.path;
        let entry = &want.item.entry;
        let managed = earlier.filter(|record| !record.released);
        match want.reason {
            Reason::Wiped => return Ok(Decision::default()),
            Reason::Parent if managed.is_none() && live.node.is_directory() => {
                return Ok(Decision::leave(live, earlier.cloned()));
            }
            Reason::Parent => {
                ensure!(
                    earlier.is_some() || live.node.is_absent(),
                    "{path} is in the way of a directory"
                )
            }
            _ => {}
        }
        let is_inside = matches!(want.reason, Reason::Stray | Reason::Inherited);
        ensure!(
            live.node.body != Body::Special || is_inside,
            "{path} is a device, socket or pipe, which is left alone"
        );

        let original = match earlier {
            Some(record) => record.original.clone(),
            None if want.reason == Reason::Stray || live.node.body == Body::Special => {
                Original::default()
            }
            None => Original {
                node: live.node.clone(),
                xattrs: live.xattrs.clone(),
            },
        };
        let mut record = Record {
            original,
            claims: want.claims.clone(),
            alias: (entry.path != *path).then(|| entry.path.clone()),
            secret: entry.secret,
            keep: entry.keep,
            executable: entry.executable,
            atomic: entry.kind == EntryKind::AtomicDirectory,
            attrs_changed: earlier.is_some_and(|record| record.attrs_changed),
            ..Record::default()
        };
        let mut decision = Decision {
            content: want.item.content.clone(),
            ..Decision::default()
        };
        if let (EntryKind::Append, Some(text)) = (&entry.kind, &want.item.content) {
            self.append(live, text, managed, &mut record, &mut decision)?;
        } else if let Some(managed) =
            managed.filter(|it| it.appended.is_some() && live.node.digest().is_some())
        {
            // The file was the host's until now, so this is what it held before it was managed.
            let own = Content::of(self.own_bytes(live, managed)?);
            if own.size > 0 || !record.original.node.is_absent() {
                record.original.node = Node {
                    body: Body::File(own.digest),
                    attrs: live.node.attrs,
                };
                decision.saves.push(own);
            }
        }
        let body = match (&entry.kind, &decision.content) {
            (_, Some(content)) => Body::File(content.digest),
            (EntryKind::Symlink(target), _) => Body::Symlink(target.clone()),
            (kind, _) if kind.is_directory() => Body::Directory,
            _ => Body::Absent,
        };
        decision.after = Node {
            attrs: self.attrs(live, want, managed, &body),
            body,
        };
        decision.drift |= want.reason == Reason::Stray && managed.is_none()
            || managed.is_some_and(|managed| has_drifted(live, managed, &decision.after));
        record.node = decision.after.clone();
        decision.record =
            Some(record).filter(|record| !is_inside || !record.original.node.is_absent());
        Ok(decision)
    }

    /// What the site does not state stays as the host has it, or as it had it when going back.
    fn attrs(
        &self,
        live: &ObservedPath,
        want: &DesiredPath,
        managed: Option<&Record>,
        body: &Body,
    ) -> Attrs {
        let entry = &want.item.entry;
        let present = Some(&live.node).filter(|node| node.has_kind_of(body));
        let mut base = present
            .or(managed
                .map(|it| &it.node)
                .filter(|node| node.has_kind_of(body)))
            .map(|node| node.attrs);
        let has_changed_since =
            present.is_none() || managed.is_none_or(|record| record.attrs_changed);
        if let Some(restore) = self
            .restore
            .filter(|it| has_changed_since && it.covers(&want.claims))
        {
            base = restore.modes.get(&live.path).copied();
        } else if let Some(base) = base
            .as_mut()
            .filter(|_| managed.is_some_and(|it| it.executable) && !entry.executable)
        {
            base.mode &= if entry.kind.has_bytes() { !0o111 } else { !0 };
        }
        let mode = match body {
            Body::Absent => return Attrs::default(),
            Body::Symlink(_) => 0o777,
            _ => entry.mode_on_host(base.map(|attrs| attrs.mode)),
        };
        if !self.is_privileged {
            return Attrs {
                mode,
                ..present.map_or(self.own, |node| node.attrs)
            };
        }
        let base = base.unwrap_or(self.own);
        let uid = entry
            .owner
            .as_ref()
            .and_then(|name| *self.owners.users.get(name)?);
        let gid = entry
            .group
            .as_ref()
            .and_then(|name| *self.owners.groups.get(name)?);
        Attrs {
            mode,
            uid: uid.unwrap_or(base.uid),
            gid: gid.unwrap_or(base.gid),
        }
    }

    fn append(
        &self,
        live: &ObservedPath,
        text: &Content,
        managed: Option<&Record>,
        record: &mut Record,
        decision: &mut Decision,
    ) -> Result<()> {
        let mut text = self.store.read(text)?;
        append::end_line(&mut text);
        let mut file = self.live_bytes(live)?;
        let saved = Content::of(text.clone());
        let same = managed
            .and_then(|it| it.appended.as_ref())
            .filter(|appended| appended.text == saved.digest);
        if same.is_some() && append::holds(&file, &text) {
            record.appended = same.cloned();
        } else {
            if let Some(managed) = managed {
                file = self.own_bytes(live, managed)?;
            }
            decision.drift = same.is_some();
            let existing = if same.is_some() {
                ExistingCopy::Ignore
            } else {
                ExistingCopy::Adopt
            };
            record.appended = Some(append::add(&mut file, &text, existing));
            decision.saves.push(saved);
        }
        decision.content = Some(Content::of(file));
        Ok(())
    }

    /// The host's own part of a file that imprint has been managing.
    fn own_bytes(&self, live: &ObservedPath, record: &Record) -> Result<Vec<u8>> {
        let saved = |digest| Ok(self.store.read(&self.store.saved(digest)?)?);
        match (&record.appended, record.original.node.digest()) {
            (Some(appended), _) => Ok(append::remove(
                &self.live_bytes(live)?,
                &saved(appended.text)?,
                appended,
            )),
            _ if ACCOUNT_FILES.contains(&live.path.as_str()) => self.live_bytes(live),
            (None, original) => original.map_or(Ok(Vec::new()), saved),
        }
    }

    fn live_bytes(&self, live: &ObservedPath) -> Result<Vec<u8>> {
        live.content()
            .map_or(Ok(Vec::new()), |content| Ok(self.store.read(&content)?))
    }

    /// Takes a path that is no longer wanted back to generation 0.
    fn release(&self, live: &ObservedPath, record: &Record, has_parent: bool) -> Result<Decision> {
        let path = &live.path;
        let original = &record.original.node;
        let is_account_file = ACCOUNT_FILES.contains(&path.as_str());
        // Going back undoes the overwriting of a kept file, but never deletes one.
        let is_undone =
            self.restore.is_some_and(|it| it.covers(&record.claims)) && !original.is_absent();
        if !has_parent {
            // A folder that the site has replaced may come back, and its files with it.
            let is_replaced = |folder| {
                self.desired
                    .paths
                    .get(folder)
                    .is_some_and(|want| !want.kind().is_directory())
            };
            let record = Record {
                node: Node::default(),
                appended: None,
                ..record.clone()
            };
            let waits = !original.is_absent() && path.ancestors().any(is_replaced);
            if !record.keep || live.node.is_absent() {
                return Ok(Decision {
                    record: waits.then_some(record),
                    ..Decision::default()
                });
            }
        }
        if record.keep && !is_undone || is_account_file && record.appended.is_none() {
            return Ok(Decision::leave(
                live,
                Some(Record {
                    released: true,
                    ..record.clone()
                }),
            ));
        }
        let is_foreign = record.node.is_directory() || record.appended.is_some();
        if live.node.body == Body::Special
            || is_foreign && !live.node.has_kind_of(&record.node.body)
        {
            return Ok(Decision::leave(live, None));
        }

        let mut decision = Decision {
            after: original.clone(),
            ..Decision::default()
        };
        if record.appended.is_some() {
            let own = Content::of(self.own_bytes(live, record)?);
            if own.size > 0 || !original.is_absent() || is_account_file {
                let attrs = if original.is_absent() || is_account_file {
                    live.node.attrs
                } else {
                    original.attrs
                };
                decision.after = Node {
                    body: Body::File(own.digest),
                    attrs,
                };
                decision.content = Some(own);
            }
        } else if let Some(digest) = original.digest() {
            decision.content = Some(self.store.saved(digest)?);
        }
        if !live.node.has_kind_of(&decision.after.body) {
            decision.xattrs = Some(record.original.xattrs.clone());
        } else if !record.attrs_changed && record.node.has_kind_of(&original.body) {
            decision.after.attrs = live.node.attrs;
        }
        decision.drift = record.appended.is_none()
            && !live.node.is_absent()
            && live.node.body != record.node.body;
        Ok(decision)
    }
}

/// Whether something else has changed what imprint is now to change back, or to overwrite.
fn has_drifted(live: &ObservedPath, managed: &Record, after: &Node) -> bool {
    let [now, left, wanted] =
        [live.node.attrs, managed.node.attrs, after.attrs].map(<[u32; 3]>::from);
    let mut attrs = now.iter().zip(left).zip(wanted);
    managed.appended.is_none() && live.node.body != managed.node.body
        || live.node.has_kind_of(&after.body)
            && attrs.any(|((now, left), wanted)| *now != left && *now != wanted)
}
