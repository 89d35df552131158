//! The host's report as Prometheus text.

use crate::locate;
use crate::machine::Machine;
use crate::say::word;
use anyhow::Result;
use imprint_format::checkin::{Outcome, Report};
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

pub fn text(report: &Report, expires: Option<u64>) -> String {
    let gauge = |name: &str, help: &str, samples: &[(String, u64)]| {
        let samples = samples
            .iter()
            .map(|(labels, value)| format!("imprint_{name}{labels} {value}\n"));
        format!(
            "# HELP imprint_{name} {help}\n# TYPE imprint_{name} gauge\n{}",
            samples.collect::<String>()
        )
    };
    let plain = |value: u64| [(String::new(), value)];
    let outcomes = OUTCOMES.map(|outcome| {
        (
            format!("{{outcome=\"{}\"}}", word(outcome)),
            (outcome == report.outcome).into(),
        )
    });
    [
        gauge(
            "last_run_timestamp_seconds",
            "When fetch last ran.",
            &plain(report.time),
        ),
        gauge("outcome", "How the last run ended.", &outcomes),
        gauge(
            "generation",
            "The current generation.",
            &plain(report.generation),
        ),
        gauge(
            "release_serial",
            "The newest release that the host has verified.",
            &plain(report.serial),
        ),
        gauge(
            "drifted_paths",
            "Paths that the last run found changed.",
            &plain(report.drift.len() as u64),
        ),
        gauge(
            "head_expiry_timestamp_seconds",
            "When the mirror's head expires.",
            &Vec::from_iter(expires.into_iter().flat_map(plain)),
        ),
    ]
    .concat()
}

/// Writes `imprint.prom` to the first of the usual folders that exists.
pub fn write_textfile(machine: &Machine, text: impl FnOnce() -> Result<String>) -> Result<()> {
    let Some(folder) = FOLDERS.into_iter().find(|folder| machine.has(folder)) else {
        return Ok(());
    };
    let (path, text) = (
        format!("{}/imprint.prom", locate::follow(&machine.disk, folder)?),
        text()?,
    );
    machine.disk.replace_with(
        &path,
        0o644,
        |file| Ok(file.write_all(text.as_bytes())?),
        || Ok(()),
    )
}
