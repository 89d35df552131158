//! What a path gets when it is no longer managed.

use super::Inputs;
use super::decide::Decision;
use crate::files::observed::ObservedPath;
use crate::os::accounts::ACCOUNT_FILES;
use crate::os::node::{Attrs, Body, Node};
use crate::state::manifest::{Kept, Record, Standing};
use crate::state::store::Content;
use anyhow::Result;

impl Inputs<'_> {
    /// Lets go of a path whose folder is not to be there.
    pub(super) fn release_without_folder(&self, live: &ObservedPath, record: &Record) -> Decision {
        if record.keep && !live.node.is_absent() {
            return Decision::leave(
                live,
                Some(Record {
                    standing: Standing::Released,
                    ..record.clone()
                }),
            );
        }
        // A folder that the site has replaced may come back, and its files with it.
        let is_replaced = |folder| {
            self.desired
                .paths
                .get(folder)
                .is_some_and(|want| !want.kind().is_directory())
        };
        let waits = !record.original.node.is_absent() && live.path.ancestors().any(is_replaced);
        let lost = record.original.node.digest();
        let record = Record {
            node: Node::default(),
            appended: None,
            standing: Standing::Managed,
            ..record.clone()
        };
        Decision {
            record: waits.then_some(record),
            warning: lost.filter(|_| !waits).map(|digest| {
                format!(
                    "{} is not put back, since its folder has gone; what it held is in {}/{digest}",
                    live.path,
                    self.store.machine.state_path("saved")
                )
            }),
            ..Decision::default()
        }
    }

    /// Takes a path that is no longer wanted back to what it was before.
    pub(super) fn release(&self, live: &ObservedPath, record: &Record) -> Result<Decision> {
        let is_account_file = ACCOUNT_FILES.contains(&live.path.as_str());
        let restore = self.restore.filter(|it| it.covers(&record.claims));
        let released = |node: &Node| Record {
            node: node.clone(),
            standing: Standing::Released,
            ..record.clone()
        };
        let was_kept = restore.is_some_and(|it| it.snapshot.kept.contains(&live.path));
        // A part leaves the host's lines in place, and those are newer than the copy.
        if let Some(kept) = record.kept.as_ref().filter(|_| {
            was_kept && record.appended.is_none() && !is_account_file && !record.grants_access
        }) {
            return self.back_to_kept(record, kept);
        }
        // Going back undoes the overwriting of a kept file, but never deletes one.
        let is_undone = restore.is_some() && !record.original.node.is_absent();
        if record.keep && !is_undone || is_account_file && record.appended.is_none() {
            return Ok(Decision::leave(live, Some(released(&record.node))));
        }
        let is_foreign = record.node.is_directory() || record.appended.is_some();
        if live.node.body == Body::Special
            || is_foreign && !live.node.has_kind_of(&record.node.body)
        {
            return Ok(Decision::leave(live, None));
        }
        let mut decision = self.back_to_original(live, record)?;
        // Keys that the site had replaced come back only with a generation from before it did.
        if record.grants_access
            && !decision.after.is_absent()
            && restore.is_none_or(|it| it.snapshot.keys.contains(&live.path))
        {
            decision = Decision {
                record: Some(released(&Node::default())),
                ..Decision::default()
            };
        }
        decision.drift = record.appended.is_none()
            && !live.node.is_absent()
            && live.node.body != record.node.body
            && decision.after.body != live.node.body;
        Ok(decision)
    }

    fn back_to_kept(&self, record: &Record, kept: &Kept) -> Result<Decision> {
        let content = kept.node.digest().map(|digest| self.store.saved(digest));
        Ok(Decision {
            after: kept.node.clone(),
            content: content.transpose()?,
            record: Some(Record {
                node: kept.node.clone(),
                secret: kept.secret,
                keep: true,
                atomic: false,
                standing: Standing::Released,
                ..record.clone()
            }),
            ..Decision::default()
        })
    }

    fn back_to_original(&self, live: &ObservedPath, record: &Record) -> Result<Decision> {
        let original = live
            .shipped
            .as_ref()
            .map_or(&record.original, |shipped| &shipped.original);
        let mut decision = Decision {
            after: original.node.clone(),
            ..Decision::default()
        };
        let mut own = record
            .own_text
            .map(|digest| self.store.saved(digest))
            .transpose()?;
        if record.appended.is_some() {
            let removal = self.without_our_text(live, record)?;
            decision.disputed = removal.disputed;
            let text = Content::of(removal.rest);
            let is_as_at_first = record
                .original
                .node
                .digest()
                .map_or(text.size == 0, |digest| digest == text.digest);
            own = (!is_as_at_first || ACCOUNT_FILES.contains(&live.path.as_str())).then_some(text);
        }
        let private = self.written_under(live)?.filter(|_| own.is_some());
        // What the host has written itself comes before a package's newer file.
        decision.content = match (own, &live.shipped, original.node.digest()) {
            (Some(own), ..) => Some(own),
            (None, Some(shipped), _) => Some(shipped.content.clone()),
            (None, None, digest) => digest.map(|digest| self.store.saved(digest)).transpose()?,
        };
        if let Some(content) = &decision.content {
            decision.after.body = Body::File(content.digest);
        }
        // While the host's own content was in place, the host was free to change its owner and mode.
        let was_the_hosts = record.appended.is_some() || live.node.body == decision.after.body;
        let had_another_kind = !original.node.has_kind_of(&decision.after.body);
        if had_another_kind && !live.node.has_kind_of(&decision.after.body) {
            // Only lines of the host are left of a file that imprint made, and its mode is no longer known.
            decision.after.attrs = Attrs {
                mode: 0o600,
                ..self.own
            };
        } else if had_another_kind
            || was_the_hosts && !record.attrs_changed
            || ACCOUNT_FILES.contains(&live.path.as_str())
        {
            decision.after.attrs = live.node.attrs;
        } else {
            decision.xattrs = Some(original.xattrs.clone());
        }
        if let Some(private) = private.filter(|it| decision.after.attrs.reveals_more_than(*it)) {
            decision.keep_private(live, private);
        }
        Ok(decision)
    }
}
