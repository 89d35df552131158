//! The owner and mode that a path is to have.

use super::Inputs;
use crate::files::desired::{DesiredPath, Reason};
use crate::files::observed::ObservedPath;
use crate::os::node::{Attrs, Body, Node};
use crate::state::snapshot::usual_attrs;
use imprint_format::entry::{Entry, EntryKind};

impl Inputs<'_> {
    /// What the site states, laid over what the host has, or had when it is going back.
    pub(super) fn attrs(
        &self,
        live: &ObservedPath,
        want: &DesiredPath,
        original: &Node,
        body: &Body,
    ) -> Attrs {
        let entry = &want.item.entry;
        let unstated = self.unstated(live, want, original, body);
        let mode = match body {
            Body::Absent => return Attrs::default(),
            Body::Symlink(_) => 0o777,
            _ => entry.mode_on_host(unstated.map(|attrs| attrs.mode)),
        };
        if !self.is_privileged {
            return Attrs {
                mode,
                ..if live.node.has_kind_of(body) {
                    live.node.attrs
                } else {
                    self.own
                }
            };
        }
        let unstated = unstated.unwrap_or(self.own);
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
            uid: uid.unwrap_or(unstated.uid),
            gid: gid.unwrap_or(unstated.gid),
        }
    }

    /// What the site states, laid over `unstated`. `wanted` has the stated owner and group as ids.
    pub(super) fn stated_over(entry: &Entry, wanted: Attrs, unstated: Attrs) -> Attrs {
        Attrs {
            mode: entry.mode_on_host(Some(unstated.mode)),
            uid: entry.owner.as_ref().map_or(unstated.uid, |_| wanted.uid),
            gid: entry.group.as_ref().map_or(unstated.gid, |_| wanted.gid),
        }
    }

    /// `None` for a path that has never been of this kind.
    fn unstated(
        &self,
        live: &ObservedPath,
        want: &DesiredPath,
        original: &Node,
        body: &Body,
    ) -> Option<Attrs> {
        let entry = &want.item.entry;
        let managed = live.managed();
        let of_kind = |node: &Node| node.has_kind_of(body).then_some(node.attrs);
        let at_first = of_kind(original);
        let is_part = entry.kind == EntryKind::Append;
        let was_part = managed.is_some_and(|record| record.appended.is_some());

        // If imprint has changed nothing that a mode protects, the host's own change to it stands.
        let has_same_content =
            live.node.body == *body || is_part && was_part && of_kind(&live.node).is_some();
        let is_untouched = has_same_content && managed.is_some_and(|record| !record.attrs_changed);
        if let Some(restore) = self
            .restore
            .filter(|it| !is_untouched && (want.claims.is_empty() || it.covers(&want.claims)))
        {
            // A folder that was only a parent is not in the snapshot, and version 1 left some files out.
            let is_stricter = |attrs: &Attrs| attrs.mode & !usual_attrs(body, self.own).mode == 0;
            let fallback =
                at_first.filter(|attrs| want.reason == Reason::Parent || is_stricter(attrs));
            return restore.snapshot.attrs.get(&live.path).copied().or(fallback);
        }
        // The host's own text comes back with the mode that protected it.
        if is_part && !was_part && managed.is_some() && at_first.is_some() {
            return at_first;
        }
        let mut attrs = of_kind(&live.node)
            .or(managed.and_then(|record| of_kind(&record.node)))
            .or(at_first)?;
        if managed.is_some_and(|record| record.executable)
            && !entry.executable
            && entry.kind.has_bytes()
        {
            attrs.mode &= !0o111;
        }
        Some(attrs)
    }
}
