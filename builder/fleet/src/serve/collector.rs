//! The server's knowledge: the live roster, and the reports that it has taken.

use crate::checkins::{self, Envelope, IGNORED_FILE};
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
    places: HashMap<Locator, usize>,
}

impl View {
    fn member(&self, name: &Locator) -> Option<&Member> {
        self.roster.members.get(*self.places.get(name)?)
    }
}

pub(crate) struct Collector {
    pub mirror: Mirror,
    keys: Keyring,
    folder: PathBuf,
    view: Mutex<Arc<View>>,
    inbox: Mutex<Inbox>,
    /// Held while the view is brought up to date.
    following: Mutex<()>,
    /// By a name's first byte. Keeps the check, the write and the record of one report together.
    turns: [Mutex<()>; 256],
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
        let turns = std::array::from_fn(|_| Mutex::default());
        Ok(Self {
            mirror,
            keys,
            folder,
            view: Mutex::default(),
            inbox: inbox.into(),
            following: Mutex::default(),
            turns,
        })
    }

    fn view(&self) -> Arc<View> {
        self.view.lock().clone()
    }

    /// Takes up the mirror's release if that has changed, with the stored reports of its new hosts.
    pub(crate) fn follow_mirror(&self) -> Result<()> {
        let _following = self.following.lock();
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
        let newcomers = inbox::directory(
            roster
                .members
                .iter()
                .filter(|it| old.member(&it.checkin.name).is_none()),
        );
        if !newcomers.is_empty() {
            let mut stored = Inbox::default();
            let listing = checkins::read_folder(&self.folder, |name| newcomers.contains_key(name))?;
            stored.absorb(self.keys.fleet(), &newcomers, listing.reports);
            self.inbox.lock().merge(stored);
        }
        let places = roster
            .members
            .iter()
            .enumerate()
            .map(|(at, member)| (member.checkin.name, at))
            .collect();
        *self.view.lock() = Arc::new(View {
            head: Some(head),
            roster,
            places,
        });
        Ok(())
    }

    /// The outer error is the server's own trouble.
    pub(crate) fn accept(&self, name: Locator, sealed: Vec<u8>) -> Result<Result<(), Rejection>> {
        if self.view().member(&name).is_none() {
            // A new host may be quicker than the regular look at the mirror, which reports any trouble.
            let _ = self.follow_mirror();
        }
        let envelope = Envelope {
            name,
            received: Some(clock::now()),
            sealed,
        };
        let new = match Verified::new(self.keys.fleet(), self.view().member(&name), envelope) {
            Ok(new) => new,
            Err(rejection) => return self.reject(rejection).map(Err),
        };
        let _turn = self.turns[usize::from(name.0[0])].lock();
        if !self.inbox.lock().is_news(&new) {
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

    /// A copy, so that a slow reader holds up no host.
    pub(crate) fn inbox(&self) -> Inbox {
        self.inbox.lock().clone()
    }

    pub(crate) fn with_status<T>(
        &self,
        settings: &CheckinSettings,
        work: impl FnOnce(&FleetStatus<'_>) -> T,
    ) -> T {
        let (view, inbox) = (self.view(), self.inbox());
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

/// The instance is a host's own text, so only its hash goes into a path.
fn file_name(verified: &Verified) -> String {
    format!(
        "{}.{}",
        verified.envelope.name,
        Digest::of(verified.report.instance.as_bytes()).short()
    )
}
