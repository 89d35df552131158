//! The log of what changed, when and why: a line of JSON for each event.

use crate::machine::Machine;
use anyhow::Result;
use imprint_format::Digest;
use imprint_format::is_default;
use serde::{Deserialize, Serialize};
use std::io::{BufRead, BufReader, Write};

const LOG_FILE: &str = "log";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub time: u64,
    pub kind: String,
    pub generation: u64,
    pub message: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub changes: Vec<Logged>,
    /// The last output of a script that failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub output: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Logged {
    pub action: String,
    pub path: String,
    /// It had been changed by something other than imprint.
    #[serde(default, skip_serializing_if = "is_default")]
    pub drift: bool,
    /// The name, among the saved files, of what it held.
    #[serde(default, skip_serializing_if = "is_default")]
    pub saved: Option<Digest>,
}

impl Event {
    pub fn new(kind: &str, generation: u64, message: &str) -> Self {
        let (time, message) = (crate::clock::now(), crate::say::redact(message));
        Self {
            time,
            kind: kind.to_owned(),
            generation,
            message,
            changes: Vec::new(),
            output: String::new(),
        }
    }

    /// A log that cannot be written must not stop a rollback.
    pub fn log(&self, machine: &Machine) {
        let append = || {
            // The line break comes first, to end a line that a crash left torn.
            let line = format!("\n{}", serde_json::to_string(self)?);
            Ok(machine
                .disk
                .open_to_append(&machine.state_path(LOG_FILE))?
                .write_all(line.as_bytes())?)
        };
        crate::say::warn_if_failed(append());
    }
}

impl Logged {
    pub fn describe(&self, machine: &Machine) -> String {
        let note = match (self.drift, self.saved) {
            (true, Some(saved)) => format!(
                " (local edit, saved as {}/saved/{saved})",
                machine.state_folder
            ),
            (true, None) => " (changed locally)".to_owned(),
            (false, _) => String::new(),
        };
        format!("{:<6} {}{note}", self.action, self.path)
    }
}

/// Oldest first.
pub fn read(machine: &Machine) -> Result<impl Iterator<Item = Event>> {
    let file = machine
        .disk
        .open_if_present(&machine.state_path(LOG_FILE))?;
    let lines = file
        .into_iter()
        .flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok));
    Ok(lines.filter_map(|line| serde_json::from_slice(&line).ok()))
}
