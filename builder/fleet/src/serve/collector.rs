//! The server's state: the live roster, and the reports that it has accepted.

use crate::checkins::{self, IGNORED_FILE, SealedReport};
use crate::inbox::{self, Inbox, Rejection, Verified};
use crate::status::FleetStatus;
use anyhow::{Context, Result};
use imprint_format::head::{HEAD_PATH, MAX_HEAD_BYTES};
use imprint_format::{Digest, Locator};
use imprint_publish::clock;
use imprint_publish::keys::Keyring;
use imprint_publish::mirror::Mirror;
use imprint_publish::release::LiveHead;
use imprint_publish::release::roster::{Member, Roster};
use imprint_site::settings::CheckinSettings;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Default)]
struct View {
    head: Option<LiveHead>,
    roster: Roster,
    positions: HashMap<Locator, usize>,
}

impl View {
    fn member(&self, name: &Locator) -> Option<&Member> {
        self.roster.members.get(*self.positions.get(name)?)
    }
}

pub(crate) struct Collector {
    pub mirror: Mirror,
    keys: Keyring,
    folder: PathBuf,
    view: Mutex<Arc<View>>,
    inbox: Mutex<Inbox>,
    /// Held while the view is brought up to date.
    follow_lock: Mutex<()>,
    /// One for each first byte of a name. A report is checked, written and recorded under its lock.
    name_locks: [Mutex<()>; 256],
}

impl Collector {
    pub(crate) fn open(mirror: Mirror, keys: Keyring, folder: PathBuf) -> Result<Self> {
        let read = || {
            fs::create_dir_all(&folder)
                .map_err(Into::into)
                .and_then(|()| checkins::read_folder(&folder, |_| false))
        };
        let mut inbox = Inbox::default();
        inbox.ignored = read()
            .with_context(|| format!("cannot keep check-ins in {}", folder.display()))?
            .ignored;
        let name_locks = std::array::from_fn(|_| Mutex::default());
        Ok(Self {
            mirror,
            keys,
            folder,
            view: Mutex::default(),
            inbox: inbox.into(),
            follow_lock: Mutex::default(),
            name_locks,
        })
    }

    fn view(&self) -> Arc<View> {
        self.view.lock().clone()
    }

    /// Takes up the mirror's release if that has changed, with the stored reports of its new hosts.
    pub(crate) fn follow_mirror(&self) -> Result<()> {
        let _follow_lock = self.follow_lock.lock();
        let old = self.view();
        let stored = self.mirror.read(HEAD_PATH, MAX_HEAD_BYTES)?;
        if stored.is_none_or(|stored| {
            old.head
                .as_ref()
                .is_some_and(|head| head.bytes() == stored.bytes)
        }) {
            return Ok(());
        }
        let head = LiveHead::require(&self.mirror, &self.keys)?;
        let roster = Roster::read(&self.mirror, &self.keys, &head)?;
        let new_hosts = inbox::checkin_index(
            roster
                .members
                .iter()
                .filter(|it| old.member(&it.checkin.name).is_none()),
        );
        if !new_hosts.is_empty() {
            let mut stored = Inbox::default();
            let listing = checkins::read_folder(&self.folder, |name| new_hosts.contains_key(name))?;
            stored.verify_and_add(self.keys.fleet(), &new_hosts, listing.reports);
            self.inbox.lock().merge(stored);
        }
        let positions = roster
            .members
            .iter()
            .enumerate()
            .map(|(at, member)| (member.checkin.name, at))
            .collect();
        *self.view.lock() = Arc::new(View {
            head: Some(head),
            roster,
            positions,
        });
        Ok(())
    }

    /// Verifies and stores a report. The outer error is a failure of the server itself.
    pub(crate) fn accept(&self, name: Locator, sealed: Vec<u8>) -> Result<Result<(), Rejection>> {
        if self.view().member(&name).is_none() {
            // A new host may report before the next regular read of the mirror. That read also logs
            // any error.
            let _ = self.follow_mirror();
        }
        let envelope = SealedReport {
            name,
            received: Some(clock::now()),
            sealed,
        };
        let new = match Verified::new(self.keys.fleet(), self.view().member(&name), envelope) {
            Ok(new) => new,
            Err(rejection) => return self.reject(rejection).map(Err),
        };
        let _name_lock = self.name_locks[usize::from(name.0[0])].lock();
        if !self.inbox.lock().is_newer(&new) {
            return self.reject(Rejection::Replayed).map(Err);
        }
        self.write(&file_name(&new), &new.envelope.sealed)?;
        let evicted = self.inbox.lock().insert(new.into());
        evicted
            .map(|old| fs::remove_file(self.folder.join(file_name(&old))))
            .transpose()?;
        Ok(Ok(()))
    }

    pub(crate) fn reject(&self, rejection: Rejection) -> Result<Rejection> {
        let mut inbox = self.inbox.lock();
        inbox.ignored.count(rejection);
        self.write(IGNORED_FILE, &serde_json::to_vec(&inbox.ignored)?)?;
        Ok(rejection)
    }

    /// Readers never see half a file. There is no sync: each poll of a host replaces its report.
    fn write(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let staged = self.folder.join(format!(".{name}.new"));
        fs::write(&staged, bytes)?;
        fs::rename(staged, self.folder.join(name))
    }

    pub(crate) fn newest(&self, name: &Locator) -> Option<Arc<Verified>> {
        self.inbox.lock().newest(name).cloned()
    }

    /// A copy of the inbox, so that a slow reader does not block check-ins.
    pub(crate) fn inbox(&self) -> Inbox {
        self.inbox.lock().clone()
    }

    pub(crate) fn with_status<T>(
        &self,
        settings: &CheckinSettings,
        work: impl FnOnce(&FleetStatus<'_>) -> T,
    ) -> T {
        let view = self.view();
        let inbox = self.inbox();
        work(&FleetStatus::new(
            self.keys.fleet(),
            view.head.as_ref(),
            &view.roster,
            &inbox,
            settings,
        ))
    }

    pub(crate) fn has_release(&self) -> bool {
        self.view().head.is_some()
    }
}

/// The name of a report's file. The host chooses its instance, so only a hash of that is used.
fn file_name(verified: &Verified) -> String {
    format!(
        "{}.{}",
        verified.envelope.name,
        Digest::of(verified.report.instance.as_bytes()).short()
    )
}
