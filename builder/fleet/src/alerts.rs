//! One alert when something goes wrong, and one when it is right again.
//!
//! Hosts that change together share a message, so that an outage is one mail and not thousands.

use super::process;
use super::status::{FleetStatus, HostStatus, State};
use anyhow::{Context, Result, ensure};
use imprint_data::files::{read_bounded, replace_durably};
use imprint_data::text::name_some;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

const FILE: &str = ".alerts.json";
const MAX_FILE_BYTES: u64 = 1 << 30;
const COMMAND_LIMIT: Duration = Duration::from_secs(60);

/// What has been announced and has not recovered.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct OpenAlerts {
    hosts: BTreeSet<String>,
    /// Those of them that were announced as having failed after an irreversible step.
    #[serde(default)]
    irreversible: BTreeSet<String>,
    head_expiring: bool,
}

struct Alerter<'a> {
    command: &'a str,
    site: &'a Path,
    fleet: &'a str,
}

/// Runs `command` in `site` for each change since the last call with this `folder`.
/// An alert that could not be sent is tried again by the next call.
pub fn notify(status: &FleetStatus<'_>, command: &str, site: &Path, folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)?;
    let lock = File::open(folder)?;
    lock.lock()?;
    let path = folder.join(FILE);
    let before: OpenAlerts = match read_bounded(&path, MAX_FILE_BYTES)? {
        Some(json) => serde_json::from_slice(&json)
            .with_context(|| format!("{} is damaged", path.display()))?,
        None => OpenAlerts::default(),
    };
    let mut open = before.clone();
    let sent = Alerter {
        command,
        site,
        fleet: status.fleet,
    }
    .send_changes(status, &mut open);
    if open != before {
        replace_durably(&path, &serde_json::to_vec(&open)?, 0o600)?;
    }
    sent.context("the `notify` command failed")
}

impl Alerter<'_> {
    fn send_changes(&self, status: &FleetStatus<'_>, open: &mut OpenAlerts) -> Result<()> {
        // Hosts that were silenced or removed get no recovery alert.
        let is_open = |host: &&HostStatus<'_>| {
            open.hosts.contains(host.name) && host.state != State::Silenced
        };
        let known: Vec<_> = status.hosts.iter().filter(is_open).collect();
        open.hosts = known.iter().map(|host| host.name.to_owned()).collect();
        open.irreversible.retain(|name| open.hosts.contains(name));

        // A failure after an irreversible step needs a person, even if the host was failing before.
        let is_irreversible =
            |host: &HostStatus<'_>| host.report.is_some_and(|report| report.irreversible);
        let is_news = |host: &&HostStatus<'_>| {
            !open.hosts.contains(host.name)
                || is_irreversible(host) && !open.irreversible.contains(host.name)
        };
        let problems: Vec<_> = status
            .hosts
            .iter()
            .filter(|host| host.state.is_problem())
            .filter(is_news)
            .collect();
        let states: BTreeSet<String> = problems.iter().map(|host| host.state.to_string()).collect();
        self.send_about("problem", &Vec::from_iter(states).join(" or "), &problems)?;
        for host in problems {
            open.hosts.insert(host.name.to_owned());
            if is_irreversible(host) {
                open.irreversible.insert(host.name.to_owned());
            }
        }

        let recovered: Vec<_> = known
            .into_iter()
            .filter(|it| !it.state.is_problem() && it.report.is_some())
            .collect();
        self.send_about("recovery", "recovered", &recovered)?;
        for host in recovered {
            open.hosts.remove(host.name);
            open.irreversible.remove(host.name);
        }

        match (&status.warning, open.head_expiring) {
            (Some(warning), false) => self.send("problem", warning, None)?,
            (None, true) => self.send("recovery", "the head was renewed", None)?,
            _ => {}
        }
        open.head_expiring = status.warning.is_some();
        Ok(())
    }

    fn send_about(&self, event: &str, verb: &str, hosts: &[&HostStatus<'_>]) -> Result<()> {
        if hosts.is_empty() {
            return Ok(());
        }
        let names: Vec<&str> = hosts.iter().map(|host| host.name).collect();
        let line = |host: &&HostStatus<'_>| match &host.note {
            Some(note) => format!("{} {} {note}\n", host.name, host.state),
            None => format!("{} {}\n", host.name, host.state),
        };
        self.send(
            event,
            &format!("{} {verb}", name_some(&names, names.len())),
            Some(hosts.iter().map(line).collect()),
        )
    }

    fn send(&self, event: &str, subject: &str, details: Option<String>) -> Result<()> {
        let subject = format!("imprint {}: {subject}", self.fleet);
        let body = details.unwrap_or_else(|| format!("{subject}\n"));
        let mut command = Command::new("sh");
        command.arg("-c").arg(self.command).current_dir(self.site);
        command
            .env("IMPRINT_FLEET", self.fleet)
            .env("IMPRINT_EVENT", event)
            .env("IMPRINT_SUBJECT", subject);
        let finished = process::run(command, body.into_bytes(), COMMAND_LIMIT)?;
        ensure!(finished.status.success(), finished.failure_message());
        Ok(())
    }
}
