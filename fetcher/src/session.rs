//! What one run of `fetch` works with.

use crate::machine::Machine;
use crate::mirror::Mirrors;
use crate::mirror::http::Client;
use crate::run::DEFAULT_TIMEOUT;
use crate::state::generation::Generation;
use crate::state::history::Logged;
use crate::state::store::Store;
use crate::state::{STATE_FILE, State};
use crate::{journal, say};
use anyhow::Result;
use imprint_format::token::Token;
use std::fs::File;
use std::path::Path;
use std::time::Duration;

/// An enrolled machine. Nothing in it changes during a run.
pub struct Host<'m> {
    pub machine: &'m Machine,
    pub token: Token,
    pub store: Store<'m>,
    pub mirrors: Mirrors,
    pub client: Client,
}

impl<'m> Host<'m> {
    /// With `from`, that exported file stands in for the token's mirrors.
    pub fn open(machine: &'m Machine, patience: Duration, from: Option<&Path>) -> Result<Self> {
        let (token, client) = (machine.token()?, Client::new(patience));
        let mirrors = match from {
            Some(file) => Mirrors::from_archive(file, client.clone())?,
            None => Mirrors::new(&token.mirrors, client.clone()),
        };
        Ok(Self {
            machine,
            token,
            store: Store::new(machine),
            mirrors,
            client,
        })
    }
}

/// The lock, and the state that it guards.
pub struct Session<'h> {
    pub host: &'h Host<'h>,
    pub state: State,
    pub current: Generation,
    /// What this run has changed.
    pub changes: Vec<Logged>,
    /// A check-in has failed, so those about progress are not worth waiting for.
    pub collector_is_down: bool,
    on_disk: State,
    _lock: File,
}

impl<'h> Session<'h> {
    /// Takes the lock, and finishes any commit that was interrupted.
    pub fn open(host: &'h Host<'h>) -> Result<Self> {
        let mut session = Self::open_as_is(host)?;
        session.recover()?;
        Ok(session)
    }

    pub fn open_as_is(host: &'h Host<'h>) -> Result<Self> {
        let lock = host.machine.lock()?;
        let state = State::load(host.machine)?;
        // After a power cut within a commit, the state can be ahead of its generation's file.
        let current = match Generation::load(host.machine, state.current) {
            Err(_) if journal::is_unfinished(host.machine)? => Generation::default(),
            current => current?,
        };
        Ok(Self {
            host,
            on_disk: state.clone(),
            state,
            current,
            changes: Vec::new(),
            collector_is_down: false,
            _lock: lock,
        })
    }

    pub fn recover(&mut self) -> Result<()> {
        let machine = self.host.machine;
        if journal::recover(machine, &self.host.store)? {
            let state = State::load(machine)?;
            if state != self.on_disk {
                self.state = state.clone();
                self.on_disk = state;
            }
            self.current = Generation::load(machine, self.state.current)?;
        }
        Ok(())
    }

    /// Writes the state, if it has changed.
    pub fn save(&mut self) -> Result<()> {
        if self.state != self.on_disk {
            self.host.machine.save(STATE_FILE, &self.state)?;
            self.on_disk = self.state.clone();
        }
        Ok(())
    }

    /// Takes note of a commit, which has written `state`.
    pub fn committed(&mut self, state: State, changes: Vec<Logged>) {
        for change in changes.iter().filter(|change| change.drift) {
            say::warning(format!("drift: {}", change.describe(self.host.machine)));
        }
        self.changes.extend(changes);
        self.on_disk = state.clone();
        self.state = state;
    }

    pub fn script_timeout(&self) -> u64 {
        self.state
            .settings
            .as_ref()
            .map_or(DEFAULT_TIMEOUT, |settings| settings.script_timeout)
    }
}
