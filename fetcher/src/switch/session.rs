//! What one run of `fetch` works with.

use super::goal::Safeguards;
use crate::files::journal;
use crate::os::machine::Machine;

use crate::remote::Remote;
use crate::remote::download::Download;
use crate::remote::poll::Offer;
use crate::resources::scripts::Setting;
use crate::state::StateFile;
use crate::state::generation::Generation;
use crate::state::history::LoggedChange;
use crate::state::store::Store;
use anyhow::Result;
use imprint_format::bundle::Deliveries;
use std::cell::Cell;
use std::fs::File;

/// An enrolled machine.
pub struct Host<'m> {
    pub machine: &'m Machine,
    pub store: Store<'m>,
    pub remote: Remote,
    /// The last check-in failed, so those about progress are not worth waiting for.
    pub(super) collector_is_down: Cell<bool>,
}

impl<'m> Host<'m> {
    pub fn new(machine: &'m Machine, remote: Remote) -> Self {
        Self {
            machine,
            store: Store::new(machine),
            remote,
            collector_is_down: Cell::new(false),
        }
    }

    /// What the last poll found.
    pub fn cached_offer(&self) -> Option<Offer> {
        Offer::cached(self.machine, &self.remote.token)
    }

    pub fn download<'a>(&'a self, deliveries: &'a Deliveries) -> Download<'a> {
        Download {
            remote: &self.remote,
            store: &self.store,
            deliveries,
        }
    }

    pub(super) fn script_setting(&self) -> Setting<'_> {
        Setting {
            store: &self.store,
            host_name: &self.remote.token.host,
        }
    }
}

/// The lock, and the state that it guards.
pub struct Session<'h> {
    pub host: &'h Host<'h>,
    pub state: StateFile<'h>,
    /// The generation that `state.current` numbers.
    pub current: Generation,
    /// The paths that this run has changed.
    pub changes: Vec<LoggedChange>,
    pub(super) safeguards: Safeguards,
    _lock: File,
}

impl<'h> Session<'h> {
    /// Takes the lock, and finishes any commit that was interrupted.
    pub fn open(host: &'h Host<'h>) -> Result<Self> {
        let mut session = Self::open_as_is(host)?;
        session.recover()?;
        Ok(session)
    }

    /// Takes the lock, for a command that must not change the host.
    pub fn open_as_is(host: &'h Host<'h>) -> Result<Self> {
        let lock = host.machine.lock()?;
        let state = StateFile::open(host.machine)?;
        // After a power cut within a commit, the state can be ahead of its generation's file.
        let current = match Generation::load(host.machine, state.current) {
            Err(_) if journal::is_unfinished(host.machine)? => Generation::default(),
            current => current?,
        };
        Ok(Self {
            host,
            state,
            current,
            changes: Vec::new(),
            safeguards: Safeguards::default(),
            _lock: lock,
        })
    }

    /// Finishes or takes back a commit that did not get through.
    pub fn recover(&mut self) -> Result<()> {
        if journal::recover(&self.host.store)? {
            self.state.reload_if_replaced()?;
            self.current = Generation::load(self.host.machine, self.state.current)?;
        }
        Ok(())
    }
}
