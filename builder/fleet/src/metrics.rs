//! The fleet's status for monitoring systems.

use super::status::{FleetStatus, State};
use std::fmt::Write;

/// Prometheus's text format. Only hosts with a problem get a series of their own.
pub fn prometheus(status: &FleetStatus<'_>) -> String {
    let mut text = String::new();
    let mut gauge = |name: &str, help: &str, samples: &mut dyn Iterator<Item = (String, u64)>| {
        // Writing to a string cannot fail.
        let _ = writeln!(
            text,
            "# HELP imprint_{name} {help}\n# TYPE imprint_{name} gauge"
        );
        for (labels, value) in samples {
            let _ = writeln!(
                text,
                "imprint_{name}{{{}{labels}}} {value}",
                label("fleet", status.fleet)
            );
        }
    };
    let and = |name: &str, value: &str| format!(",{}", label(name, value));
    let mut states = status
        .summary
        .iter()
        .map(|(state, count)| (and("state", &state.to_string()), *count as u64));
    gauge("hosts", "Hosts in each state.", &mut states);
    let problems = status.hosts.iter().filter(|host| host.state.is_problem());
    let mut problems = problems.map(|host| {
        (
            and("host", host.name) + &and("state", &host.state.to_string()),
            1,
        )
    });
    gauge(
        "host_problem",
        "A host that is degraded, failed or overdue.",
        &mut problems,
    );
    let mut ignored = status
        .ignored
        .by_reason()
        .into_iter()
        .map(|(reason, count)| (and("reason", reason), count));
    gauge(
        "checkins_ignored",
        "Reports that were not believed.",
        &mut ignored,
    );
    let alone = |value: Option<u64>| value.into_iter().map(|value| (String::new(), value));
    gauge(
        "release_serial",
        "The serial of the live release.",
        &mut alone(status.serial),
    );
    gauge(
        "head_expiry_timestamp_seconds",
        "When hosts stop accepting the head.",
        &mut alone(status.expires),
    );
    text
}

fn label(name: &str, value: &str) -> String {
    format!(
        "{name}=\"{}\"",
        value
            .replace('\\', r"\\")
            .replace('"', "\\\"")
            .replace('\n', r"\n")
    )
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
