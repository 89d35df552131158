//! The host's report as Prometheus text.

use crate::os::machine::Machine;
use crate::os::{links, output};
use crate::state::trust::StoredTrust;
use anyhow::Result;
use imprint_common::prometheus::Metrics;
use imprint_format::checkin::{Outcome, Report};
use imprint_format::token::Token;
use std::io::Write;

/// Where the node exporter's packages read text files, and a place that can be linked to any other.
const FOLDERS: [&str; 3] = [
    "/etc/imprint/metrics.d",
    "/var/lib/prometheus/node-exporter",
    "/var/lib/node_exporter/textfile_collector",
];
const OUTCOMES: [Outcome; 5] = [
    Outcome::Healthy,
    Outcome::Pending,
    Outcome::Held,
    Outcome::Failed,
    Outcome::Degraded,
];

/// `expires` is when the mirror's head does.
pub fn text(report: &Report, expires: Option<u64>) -> String {
    let mut metrics = Metrics::default();
    metrics
        .gauge("last_run_timestamp_seconds", "When fetch last ran.")
        .sample(&[], report.time);
    metrics.gauge("outcome", "How the last run ended.");
    let state = super::report::state_word(report);
    let words = OUTCOMES.map(output::word);
    for word in words.iter().map(String::as_str).chain(["scheduled"]) {
        metrics.sample(&[("outcome", word)], (word == state).into());
    }
    metrics
        .gauge("reboot_needed", "Whether the host needs a reboot.")
        .sample(&[], report.reboot.is_some().into());
    metrics
        .gauge("generation", "The current generation.")
        .sample(&[], report.generation);
    metrics
        .gauge(
            "release_serial",
            "The newest release that the host has verified.",
        )
        .sample(&[], report.serial);
    metrics
        .gauge("drifted_paths", "Paths that the last run found changed.")
        .sample(&[], report.drift.len() as u64);
    metrics.gauge(
        "head_expiry_timestamp_seconds",
        "When the mirror's head expires.",
    );
    if let Some(expires) = expires {
        metrics.sample(&[], expires);
    }
    metrics.into_text()
}

/// Writes `imprint.prom` to the first of the usual folders that exists.
pub(super) fn write_textfile(machine: &Machine, token: &Token, report: &Report) -> Result<()> {
    let Some(folder) = FOLDERS.into_iter().find(|folder| machine.has(folder)) else {
        return Ok(());
    };
    let path = format!("{}/imprint.prom", links::follow(&machine.disk, folder)?);
    let text = text(report, StoredTrust::load(machine, token)?.expires);
    Ok(machine
        .disk
        .replace_with(&path, 0o644, |file| file.write_all(text.as_bytes()))?)
}
