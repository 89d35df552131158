//! What `imprint status` remembers between runs.
//!
//! A plain web server lets anybody put an old report over a newer one. Only a reader that has seen
//! the newer one can tell.

use super::checkins::{Listing, SealedReport};
use super::inbox::{CheckinIndex, Inbox, Rejection, Verified};
use anyhow::Result;
use imprint_format::Locator;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::HashSet;
use std::io::{BufWriter, Write};
use std::path::Path;

const FILE: &str = "reports.json";

#[derive(Serialize, Deserialize)]
struct Remembered<'a> {
    instance: Cow<'a, str>,
    sequence: u64,
    envelope: Cow<'a, SealedReport>,
}

/// The newest report of each machine, as an earlier run saw them.
#[derive(Default)]
pub struct Memory(Vec<Remembered<'static>>);

impl Memory {
    /// Reads the memory in `folder`. A missing or damaged file gives an empty one.
    pub fn load(folder: &Path) -> Self {
        let json = std::fs::read(folder.join(FILE)).ok();
        Self(
            json.and_then(|json| serde_json::from_slice(&json).ok())
                .unwrap_or_default(),
        )
    }

    /// Verifies `listing`, preferring a remembered report that is newer. A host whose file was
    /// removed is forgotten.
    pub fn reconcile(
        self,
        fleet: &str,
        checkin_index: &CheckinIndex<'_>,
        listing: Listing,
    ) -> Inbox {
        let listed: HashSet<Locator> = listing
            .reports
            .iter()
            .map(|envelope| envelope.name)
            .collect();
        let mut inbox = Inbox::default();
        inbox.ignored = listing.ignored;
        inbox.verify_and_add(fleet, checkin_index, listing.reports);
        for old in self
            .0
            .into_iter()
            .filter(|old| listed.contains(&old.envelope.name))
        {
            let found = inbox.sequence(&old.envelope.name, &old.instance);
            if found.is_none_or(|found| found < old.sequence)
                && let Ok(old) = Verified::new(
                    fleet,
                    checkin_index.get(&old.envelope.name).copied(),
                    old.envelope.into_owned(),
                )
            {
                found.inspect(|_| inbox.ignored.count(Rejection::Replayed));
                inbox.insert(old.into());
            }
        }
        inbox
    }

    /// Remembers `inbox` in `folder`.
    pub fn save(folder: &Path, inbox: &Inbox) -> Result<()> {
        let remembered = inbox.all().map(|held| Remembered {
            instance: Cow::Borrowed(&held.report.instance),
            sequence: held.report.sequence,
            envelope: Cow::Borrowed(&held.envelope),
        });
        std::fs::create_dir_all(folder)?;
        let staged = tempfile::NamedTempFile::new_in(folder)?;
        let mut writer = BufWriter::with_capacity(1 << 20, staged.as_file());
        serde_json::to_writer(&mut writer, &remembered.collect::<Vec<_>>())?;
        writer.flush()?;
        drop(writer);
        staged.persist(folder.join(FILE))?;
        Ok(())
    }
}
