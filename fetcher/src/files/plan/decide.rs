//! What one path is to hold.

use super::Inputs;
use super::append::{self, ExistingCopy, Removal};
use crate::files::desired::{DesiredPath, Reason};
use crate::files::observed::ObservedPath;
use crate::os::accounts::ACCOUNT_FILES;
use crate::os::node::{Body, Node, Xattrs};
use crate::state::manifest::{Kept, Original, Record, Standing};
use crate::state::snapshot::usual_attrs;
use crate::state::store::Content;
use anyhow::{Result, ensure};
use imprint_format::entry::EntryKind;
use std::collections::BTreeSet;

#[derive(Default)]
pub(super) struct Decision {
    pub after: Node,
    pub content: Option<Content>,
    /// If `None`, those of what is replaced are kept.
    pub xattrs: Option<Xattrs>,
    pub record: Option<Record>,
    /// Besides what the path holds now.
    pub saves: Vec<Content>,
    pub drift: bool,
    /// The hashes of lines that stay although they may be edits of appended text.
    pub disputed: BTreeSet<u64>,
    pub warning: Option<String>,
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
            (Some(want), _) => self.manage(live, want),
            (None, Some(record)) if record.is_managed() && has_parent() => {
                self.release(live, record)
            }
            (None, Some(record)) if record.is_managed() => {
                Ok(self.release_without_folder(live, record))
            }
            (None, record) => Ok(Decision::leave(live, record.cloned())),
        }
    }

    fn manage(&self, live: &ObservedPath, want: &DesiredPath) -> Result<Decision> {
        let path = &live.path;
        let entry = &want.item.entry;
        let managed = live.managed();
        let has_attrs_to_restore = self
            .restore
            .is_some_and(|it| it.snapshot.attrs.contains_key(path));
        match want.reason {
            Reason::Wiped => return Ok(wipe(live)),
            Reason::Revoked => return Ok(self.revoke(live, want)),
            Reason::Parent
                if managed.is_none() && live.node.is_directory() && !has_attrs_to_restore =>
            {
                return Ok(Decision::leave(live, live.record.cloned()));
            }
            // A generation that the host goes back to has had its folder here before.
            Reason::Parent => ensure!(
                live.record.is_some() || live.node.is_absent() || self.restore.is_some(),
                "{path} is in the way of a directory"
            ),
            Reason::Declared | Reason::Fixed | Reason::Keys | Reason::Inherited | Reason::Stray => {
            }
        }
        let is_inside = matches!(want.reason, Reason::Stray | Reason::Inherited);
        ensure!(
            live.node.body != Body::Special || is_inside,
            "{path} is a device, socket or pipe, which is left alone"
        );

        let mut decision = Decision {
            content: want.item.content.clone(),
            ..Decision::default()
        };
        let was_spared = self
            .restore
            .is_some_and(|it| it.snapshot.spared.contains(path) && it.covers(&want.claims));
        let mut record = Record {
            node: Node::default(),
            original: self.original(live, want, &mut decision),
            claims: want.claims.clone(),
            alias: (entry.path != *path).then(|| entry.path.clone()),
            appended: None,
            own_text: managed
                .filter(|_| live.shipped.is_none())
                .and_then(|record| record.own_text),
            written_under: self.written_under(live)?,
            kept: kept(live, &mut decision),
            secret: entry.secret,
            keep: entry.keep,
            executable: entry.executable,
            atomic: entry.kind == EntryKind::AtomicDirectory,
            grants_access: want.reason == Reason::Keys && entry.kind.has_bytes(),
            attrs_changed: live.record.is_some_and(|record| record.attrs_changed),
            standing: if was_spared {
                Standing::Spared
            } else {
                Standing::Managed
            },
        };
        if let (EntryKind::Append, Some(text)) = (&entry.kind, &want.item.content) {
            self.append(live, text, &mut record, &mut decision)?;
        } else if let Some(managed) =
            managed.filter(|it| it.appended.is_some() && live.node.digest().is_some())
        {
            // The host may have changed its own lines since, and they come back when it gets the file again.
            let own = Content::of(self.without_our_text(live, managed)?.rest);
            let is_as_at_first = record
                .original
                .node
                .digest()
                .map_or(own.size == 0, |digest| digest == own.digest);
            record.own_text = (!is_as_at_first).then_some(own.digest);
            decision.saves.extend((!is_as_at_first).then_some(own));
            if !managed.attrs_changed {
                // The host has chosen these itself.
                record.written_under = Some(live.node.attrs);
            }
        }
        if record.appended.is_none() && record.own_text.is_none() {
            record.written_under = None;
        }
        let body = match (&entry.kind, &decision.content) {
            (_, Some(content)) => Body::File(content.digest),
            (EntryKind::Symlink(target), _) => Body::Symlink(target.clone()),
            (kind, _) if kind.is_directory() => Body::Directory,
            _ => Body::Absent,
        };
        if !live.node.has_kind_of(&body) && record.original.node.has_kind_of(&body) {
            decision.xattrs = Some(record.original.xattrs.clone());
        }
        decision.after = Node {
            attrs: self.attrs(live, want, &record.original.node, &body),
            body,
        };
        let wanted = decision.after.attrs;
        if let Some(private) = record
            .written_under
            .filter(|it| record.appended.is_some() && wanted.reveals_more_than(*it))
        {
            decision.keep_private(live, Self::stated_over(entry, wanted, private));
        }
        decision.drift |= want.reason == Reason::Stray && managed.is_none()
            || managed.is_some_and(|managed| has_drifted(live, managed, &decision.after));
        let last = match managed {
            _ if !live.node.is_absent() => live.node.attrs,
            Some(record) => record.node.attrs,
            None => usual_attrs(&decision.after.body, self.own),
        };
        record.attrs_changed |= decision.after.attrs != last;
        record.node = decision.after.clone();
        decision.record =
            Some(record).filter(|record| !is_inside || !record.original.node.is_absent());
        Ok(decision)
    }

    /// Removes a file of keys, and notes it as one that was let go, so that generation 0 gives it back.
    fn revoke(&self, live: &ObservedPath, want: &DesiredPath) -> Decision {
        if live.node.is_directory() || live.node.body == Body::Special {
            return Decision::leave(live, live.record.cloned());
        }
        let mut decision = Decision::default();
        decision.record = Some(Record {
            original: self.original(live, want, &mut decision),
            grants_access: true,
            standing: Standing::Released,
            ..Record::default()
        });
        decision
    }

    /// The one record of what a path was before.
    fn original(
        &self,
        live: &ObservedPath,
        want: &DesiredPath,
        decision: &mut Decision,
    ) -> Original {
        if let Some(shipped) = &live.shipped {
            decision.saves.push(shipped.content.clone());
            return shipped.original.clone();
        }
        match live.record {
            Some(record) => record.original.clone(),
            None if want.reason == Reason::Stray || live.node.body == Body::Special => Original {
                time: self.time,
                ..Original::default()
            },
            None => Original {
                node: live.node.clone(),
                xattrs: live.xattrs.clone(),
                time: self.time,
            },
        }
    }

    fn append(
        &self,
        live: &ObservedPath,
        text: &Content,
        record: &mut Record,
        decision: &mut Decision,
    ) -> Result<()> {
        let mut text = self.store.read(text)?;
        append::end_line(&mut text);
        let saved = Content::of(text.clone());
        let mut file = self.live_bytes(live)?;
        let same = live
            .managed()
            .and_then(|it| it.appended.as_ref())
            .filter(|appended| appended.text == saved.digest);
        record.appended = same.and_then(|earlier| append::find_whole(&file, &text, earlier));
        if record.appended.is_none() {
            if let Some(managed) = live.managed().filter(|_| live.shipped.is_none()) {
                let own = self.without_our_text(live, managed)?;
                file = own.rest;
                decision.disputed = own.disputed;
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
        // The host's own lines are in the file again.
        record.own_text = None;
        decision.content = Some(Content::of(file));
        Ok(())
    }

    /// The host's own part of a file that imprint has been managing.
    pub(super) fn without_our_text(&self, live: &ObservedPath, record: &Record) -> Result<Removal> {
        let saved = |digest| anyhow::Ok(self.store.read(&self.store.saved(digest)?)?);
        let rest = match &record.appended {
            Some(appended) => {
                return Ok(append::remove(
                    &self.live_bytes(live)?,
                    &saved(appended.text)?,
                    appended,
                ));
            }
            None if ACCOUNT_FILES.contains(&live.path.as_str()) => self.live_bytes(live)?,
            None => record
                .own_text
                .or(record.original.node.digest())
                .map_or(Ok(Vec::new()), saved)?,
        };
        Ok(Removal {
            rest,
            ..Removal::default()
        })
    }

    fn live_bytes(&self, live: &ObservedPath) -> Result<Vec<u8>> {
        live.content()
            .map_or(Ok(Vec::new()), |content| Ok(self.store.read(&content)?))
    }
}

/// The original is not the environment's to wipe, so generation 0 still gives it back, as it does for a kept file.
fn wipe(live: &ObservedPath) -> Decision {
    let record = live.record.filter(|it| !it.original.node.is_absent());
    Decision {
        record: record.map(|record| Record {
            original: record.original.clone(),
            claims: record.claims.clone(),
            alias: record.alias.clone(),
            keep: true,
            attrs_changed: true,
            standing: Standing::Released,
            ..Record::default()
        }),
        ..Decision::default()
    }
}

/// What to give back if the host returns to a generation in which the path was only kept.
fn kept(live: &ObservedPath, decision: &mut Decision) -> Option<Kept> {
    let record = live.record?;
    if !record.is_kept() || live.node.body == Body::Special {
        return record.kept.clone();
    }
    decision.saves.extend(live.content());
    Some(Kept {
        node: live.node.clone(),
        secret: record.secret,
    })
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
