//! The state, as a run reads, changes and saves it.

use super::{REACHED_FILE, STATE_FILE, State};
use crate::os::machine::Machine;
use anyhow::Result;
use std::ops::{Deref, DerefMut};

/// A [`State`] that knows whether it differs from its file.
pub struct StateFile<'m> {
    machine: &'m Machine,
    state: State,
    on_disk: State,
}

impl<'m> StateFile<'m> {
    pub fn open(machine: &'m Machine) -> Result<Self> {
        let state = State::load(machine)?;
        Ok(Self {
            machine,
            on_disk: state.clone(),
            state,
        })
    }

    /// Writes the state durably, if it has changed.
    pub fn save(&mut self) -> Result<()> {
        if self.state != self.on_disk {
            self.machine.save(STATE_FILE, &self.state)?;
            self.on_disk = self.state.clone();
        }
        Ok(())
    }

    /// Notes that a mirror has answered since the last commit. Every switch ends so, and this saves
    /// it a durable write: if a power cut loses the note, the next run only asks the mirror again.
    pub fn note_mirror_reached(&mut self) {
        let path = self.machine.state_path(REACHED_FILE);
        if self
            .machine
            .disk
            .overwrite(&path, self.state.commits.to_string().as_bytes())
            .is_ok()
        {
            self.on_disk.note_mirror_reached();
        }
        self.state.note_mirror_reached();
    }

    /// Takes note that a commit has written `state`.
    pub fn note_written(&mut self, state: State) {
        self.on_disk = state.clone();
        self.state = state;
    }

    /// Takes over what a recovered commit has written. If that wrote nothing, unsaved changes stay.
    pub fn reload_if_replaced(&mut self) -> Result<()> {
        let state = State::load(self.machine)?;
        if state != self.on_disk {
            self.note_written(state);
        }
        Ok(())
    }
}

impl Deref for StateFile<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        &self.state
    }
}

impl DerefMut for StateFile<'_> {
    fn deref_mut(&mut self) -> &mut State {
        &mut self.state
    }
}
