//! Keeping private what the host wrote in a file while few could read it.
//!
//! The host's lines stay when a part goes. They may hold a password, or a copy of the part's
//! secret, so the file does not get an earlier owner and mode back if those would reveal them.

use super::decide::Decision;
use super::{Inputs, append};
use crate::files::observed::ObservedPath;
use crate::os::node::Attrs;
use anyhow::Result;

impl Inputs<'_> {
    /// The owner and mode that protect the host's own lines of a file, if it has added any.
    pub(super) fn written_under(&self, live: &ObservedPath) -> Result<Option<Attrs>> {
        let Some(record) = live.record else {
            return Ok(None);
        };
        let now = live.node.attrs;
        Ok(match &record.appended {
            _ if live.node.digest().is_none() => record.written_under,
            _ if !record.is_managed() => {
                (live.node.body != record.original.node.body).then_some(now)
            }
            None => record.written_under,
            Some(appended)
                if live.node.body != record.node.body
                    && append::has_new_line(
                        &self.without_our_text(live, record)?.rest,
                        appended,
                    ) =>
            {
                Some(now)
            }
            // The site or the host may have opened the file on purpose since.
            Some(_) => record
                .written_under
                .filter(|it| !now.reveals_more_than(*it)),
        })
    }
}

impl Decision {
    /// Gives the file the attributes `private`, in place of those that would reveal the host's lines.
    pub(super) fn keep_private(&mut self, live: &ObservedPath, private: Attrs) {
        if self.after.attrs != private {
            self.after.attrs = private;
            self.xattrs = None;
            self.warning = Some(format!(
                "{} keeps mode {:04o} and owner {}:{}, since it has lines that were written while it was private",
                live.path, private.mode, private.uid, private.gid
            ));
        }
    }
}
