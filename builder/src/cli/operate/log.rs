//! `imprint log`.

use super::config::{MirrorOption, SiteConfig};
use super::print::{Format, warn_of_expiry};
use crate::cli::error::Result;
use anyhow::Context;
use imprint_data::text::{count, printable, table};
use imprint_publish::clock;
use imprint_publish::keys::{Keyring, Part};
use imprint_publish::mirror::Mirror;
use imprint_publish::release::history::Entry;
use imprint_publish::release::roster::Roster;
use imprint_publish::release::{Ledger, LiveHead, Records, changed_hosts};
use serde_json::{Value, json};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// Show this release, with every host that it changed
    serial: Option<u64>,
    /// How many releases to list
    #[arg(short = 'n', long, value_name = "COUNT", default_value_t = 30)]
    limit: usize,
    #[command(flatten)]
    mirror: MirrorOption,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub fn run(self, config: &SiteConfig) -> Result<ExitCode> {
        let mirror = config.mirror(&self.mirror)?;
        let keys = config.keyring()?;
        let head = LiveHead::require(&mirror, &keys)?;
        warn_of_expiry(&head);
        if let Some(serial) = self.serial {
            let entry = complete_entry(&mirror, &keys, &head, serial)?;
            self.format.print(&to_json(&entry), || {
                format!("{}\n{}", list(&[&entry]), entry.changed.join("\n"))
            })?;
            return Ok(ExitCode::SUCCESS);
        }
        let history = match keys.private.has(Part::Sealing) {
            true => {
                Ledger::read(&mirror, &keys.sealer()?, head.release()?)?
                    .journal
                    .history
            }
            false => Roster::read(&mirror, &keys, &head)?.history,
        };
        let entries: Vec<&Entry> = history.iter().rev().take(self.limit).collect();
        let releases: Vec<Value> = entries.iter().copied().map(to_json).collect();
        self.format.print(
            &json!({"expires": head.trusted().expires(), "releases": releases}),
            || list(&entries),
        )?;
        Ok(ExitCode::SUCCESS)
    }
}

/// An entry with all its changed hosts. The history names only the first few, so the rest come from
/// comparing two ledgers.
fn complete_entry(mirror: &Mirror, keys: &Keyring, head: &LiveHead, serial: u64) -> Result<Entry> {
    let sealer = keys.sealer()?;
    let journal = Ledger::read(mirror, &sealer, head.release()?)?.journal;
    let mut entry = journal.entry(serial)?.clone();
    if entry.changed.len() < entry.hosts_changed {
        let records = |entry: &Entry| {
            let ledger = entry
                .release
                .and_then(|link| Ledger::read_if_kept(mirror, &sealer, link).transpose());
            ledger
                .with_context(|| format!("`imprint gc` has removed release {}", entry.serial))??
                .records(mirror, &sealer)
        };
        let before = journal
            .history
            .iter()
            .take_while(|earlier| earlier.serial != serial)
            .last();
        let before = before.map_or(Ok(Records::new()), records)?;
        let after = records(&entry)?;
        entry.changed = changed_hosts(&before, &after)
            .into_iter()
            .map(Into::into)
            .collect();
    }
    Ok(entry)
}

fn to_json(entry: &Entry) -> Value {
    let mut value = json!(entry);
    value["commit"] = json!(entry.source.as_ref().map(|source| &source.commit));
    value
}

fn list(entries: &[&Entry]) -> String {
    let row = |entry: &&Entry| {
        let commit = entry
            .source
            .as_ref()
            .map(|it| format!("{:.12}{}", it.commit, if it.dirty { "+" } else { "" }));
        let hosts = count(entry.hosts_changed, "host");
        [
            entry.serial.to_string(),
            clock::timestamp(entry.time),
            commit.unwrap_or_else(|| "-".into()),
            format!(
                "{}{}",
                entry.action,
                if entry.urgent { ", urgent" } else { "" }
            ),
            if (1..=3).contains(&entry.hosts_changed) {
                format!("{hosts}: {}", entry.changed.join(", "))
            } else {
                hosts
            },
            entry
                .source
                .as_ref()
                .map(|source| printable(&source.subject))
                .unwrap_or_default(),
        ]
    };
    let titles = ["SERIAL", "TIME", "COMMIT", "ACTION", "CHANGED", "SUBJECT"].map(String::from);
    table(&Vec::from_iter(
        [titles].into_iter().chain(entries.iter().map(row)),
    ))
}
