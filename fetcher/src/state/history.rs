//! The log of what changed, when and why: a line of JSON for each event.

use crate::os::machine::Machine;
use crate::os::{clock, output};
use anyhow::Result;
use imprint_format::Digest;
use imprint_format::is_default;
use serde::{Deserialize, Serialize};
use std::io::{BufRead, BufReader, Write};

const LOG_FILE: &str = "log";
/// Each time that the log has grown by so many bytes, it loses the repairs that are neither early nor recent.
const THINNED_EVERY: u64 = 1 << 20;
const REPAIRS_KEPT_AT_EACH_END: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EventKind {
    Enroll,
    Early,
    Switch,
    Repair,
    SwitchBack,
    Rollback,
    Failure,
    Hold,
    Resume,
    Gc,
    Upgrade,
    SkipChecks,
    Reboot,
    /// A user or group was made, changed or removed.
    Account,
    /// A transaction of the package manager. Its `output` has a line for each change.
    Packages,
    /// Something that an administrator has to know, and may have to act on.
    Notice,
}

/// One line of the log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub time: u64,
    pub kind: EventKind,
    pub generation: u64,
    pub message: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub changes: Vec<LoggedChange>,
    /// The last output of a script that failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub output: String,
}

/// One path that an event changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoggedChange {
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
    pub fn new(kind: EventKind, generation: u64, message: &str) -> Self {
        let time = clock::now();
        let message = output::redact(message);
        Self {
            time,
            kind,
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
            let mut log = machine.disk.open_to_append(&machine.state_path(LOG_FILE))?;
            let length = log.metadata()?.len();
            log.write_all(line.as_bytes())?;
            if length / THINNED_EVERY < (length + line.len() as u64) / THINNED_EVERY {
                thin(machine)?;
            }
            anyhow::Ok(())
        };
        output::warn_if_failed(append());
    }
}

impl LoggedChange {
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

/// Warns of something now, and keeps it in the log for whoever did not see the run.
pub fn notice(machine: &Machine, generation: u64, message: &str) {
    output::warning(message);
    Event::new(EventKind::Notice, generation, message).log(machine);
}

fn thin(machine: &Machine) -> Result<()> {
    let mut events: Vec<Event> = read(machine)?.collect();
    let repairs = events
        .iter()
        .filter(|event| event.kind == EventKind::Repair)
        .count();
    let dropped = REPAIRS_KEPT_AT_EACH_END..repairs.saturating_sub(REPAIRS_KEPT_AT_EACH_END);
    if !dropped.is_empty() {
        let mut numbers = 0..;
        events.retain(|event| {
            event.kind != EventKind::Repair
                || numbers.next().is_none_or(|it| !dropped.contains(&it))
        });
        let lines = events
            .iter()
            .map(serde_json::to_string)
            .collect::<Result<Vec<_>, _>>()?;
        machine.disk.replace(
            &machine.state_path(LOG_FILE),
            0o600,
            lines.join("\n").as_bytes(),
        )?;
    }
    Ok(())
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
