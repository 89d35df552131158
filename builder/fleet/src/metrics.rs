//! The fleet's status for monitoring systems.

use super::status::{FleetStatus, State};
use imprint_common::prometheus::Metrics;

/// Prometheus's text format. Only hosts with a problem get a series of their own.
pub fn prometheus(status: &FleetStatus<'_>) -> String {
    let fleet = ("fleet", status.fleet);
    let mut metrics = Metrics::default();
    metrics.gauge("hosts", "Hosts in each state.");
    for (state, count) in &status.summary {
        metrics.sample(&[fleet, ("state", &state.to_string())], *count as u64);
    }
    metrics.gauge(
        "host_problem",
        "A host that is degraded, failed or overdue.",
    );
    for host in status.hosts.iter().filter(|host| host.state.is_problem()) {
        metrics.sample(
            &[
                fleet,
                ("host", host.name),
                ("state", &host.state.to_string()),
            ],
            1,
        );
    }
    metrics
        .gauge("hosts_needing_reboot", "Hosts that need a reboot.")
        .sample(&[fleet], status.needing_reboot().count() as u64);
    metrics.gauge("checkins_ignored", "Reports that were not believed.");
    for (reason, count) in status.ignored.by_reason() {
        metrics.sample(&[fleet, ("reason", reason)], count);
    }
    // `fetch` writes these two as well, without the label. node_exporter refuses a name that has two
    // help texts, so they must stay word for word as in every released `fetch`.
    metrics.gauge(
        "release_serial",
        "The newest release that the host has verified.",
    );
    if let Some(serial) = status.serial {
        metrics.sample(&[fleet], serial);
    }
    metrics.gauge(
        "head_expiry_timestamp_seconds",
        "When the mirror's head expires.",
    );
    if let Some(expires) = status.expires {
        metrics.sample(&[fleet], expires);
    }
    metrics.into_text()
}

/// The line and exit code of a Nagios plugin.
pub fn nagios(status: &FleetStatus<'_>) -> (String, u8) {
    let any = |states: &[State]| {
        status
            .summary
            .iter()
            .any(|(state, count)| *count > 0 && states.contains(state))
    };
    let expired = status.expires.is_some_and(|expires| expires < status.time);
    let (word, code) = if expired || any(&[State::Degraded, State::Failed, State::Overdue]) {
        ("CRITICAL", 2)
    } else if status.warning.is_some() || any(&[State::Held, State::NeverSeen]) {
        ("WARNING", 1)
    } else {
        ("OK", 0)
    };
    let warning = status
        .warning
        .as_ref()
        .map(|warning| format!("; {warning}"))
        .unwrap_or_default();
    let figures: Vec<String> = status
        .summary
        .iter()
        .map(|(state, count)| format!("{state}={count}"))
        .collect();
    (
        format!(
            "IMPRINT {word} - {}{warning} | {}",
            status.describe_summary(),
            figures.join(" ")
        ),
        code,
    )
}
