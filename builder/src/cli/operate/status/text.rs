//! The status as people read it.

use super::packages;
use imprint_data::text::{count, name_some, printable, table, word};
use imprint_fleet::status::{FleetStatus, HostStatus};
use imprint_format::checkin::{Report, ScopeReport};
use imprint_publish::clock;
use imprint_publish::release::history::Action;

/// The table of hosts, then the summary, which thus stays on the screen for a large fleet.
pub fn fleet(status: &FleetStatus<'_>) -> String {
    let mut hosts: Vec<&HostStatus<'_>> = status.hosts.iter().collect();
    hosts.sort_by_key(|host| std::cmp::Reverse(host.state));
    let row = |host: &&HostStatus<'_>| {
        let generation = host
            .report
            .map_or("-".into(), |report| report.generation.to_string());
        [
            host.name.to_owned(),
            host.state.to_string(),
            generation,
            ago(host.last_seen, status.time),
            host.note.clone().unwrap_or_default(),
        ]
    };
    let titles = ["HOST", "STATE", "GEN", "SEEN", "NOTE"].map(String::from);
    let mut lines = vec![
        table(&Vec::from_iter(
            [titles].into_iter().chain(hosts.iter().map(row)),
        )),
        String::new(),
    ];
    for failure in &status.failures {
        let hosts = &failure.hosts;
        lines.push(format!(
            "{} ({}): {}",
            count(hosts.len(), "host"),
            name_some(hosts, hosts.len()),
            failure.error
        ));
    }
    lines.extend(packages::summary(status));
    let ignored = status
        .ignored
        .by_reason()
        .into_iter()
        .filter(|(_, count)| *count > 0);
    let ignored: Vec<String> = ignored
        .map(|(reason, count)| format!("{count} {reason}"))
        .collect();
    if !ignored.is_empty() {
        lines.push(format!("ignored check-ins: {}", ignored.join(", ")));
    }
    let rebooting = Vec::from_iter(status.needing_reboot().map(|host| host.name));
    if !rebooting.is_empty() {
        let names = name_some(&rebooting, rebooting.len());
        lines.push(format!("reboot needed: {names}"));
    }
    if let Some(latest) = status.history.last() {
        let wave =
            matches!(latest.action, Action::Wave { .. }).then(|| format!(" ({})", latest.action));
        let serial = latest.serial;
        let wave = wave.unwrap_or_default();
        lines.push(format!(
            "{}, release {serial}{wave}: {}",
            status.fleet,
            status.describe_summary()
        ));
    }
    lines.join("\n")
}

/// One host in detail.
pub fn host(host: &HostStatus<'_>, now: u64) -> String {
    let mut fields = vec![
        ("host", host.name.to_owned()),
        ("state", host.state.to_string()),
        ("note", host.note.clone().unwrap_or_default()),
        ("seen", ago(host.last_seen, now)),
        ("environments", host.environments.join(", ")),
        ("roles", host.roles.join(", ")),
        ("should have", host.wanted.short()),
    ];
    fields.extend(host.report.into_iter().flat_map(report_fields));
    let machines = host.instances.iter();
    fields.extend(machines.map(|it| {
        (
            "machine",
            format!(
                "{} {}, {}",
                it.instance,
                it.state,
                ago(Some(it.last_seen), now)
            ),
        )
    }));
    let output = host.output.iter().flat_map(|text| text.lines());
    fields.extend(output.map(|line| ("output", line.to_owned())));
    let rows = fields.into_iter().filter(|(_, value)| !value.is_empty());
    table(&Vec::from_iter(
        rows.map(|(name, value)| [name.to_owned(), printable(&value)]),
    ))
}

fn report_fields(report: &Report) -> Vec<(&'static str, String)> {
    let mut fields = vec![
        (
            "has bundle",
            report.bundle.map(|id| id.short()).unwrap_or_default(),
        ),
        ("generation", report.generation.to_string()),
        ("release", report.serial.to_string()),
        ("fetcher", report.fetcher.clone()),
        ("cause", report.cause.map(word).unwrap_or_default()),
        ("hold", report.hold.clone().unwrap_or_default()),
    ];
    fields.extend(report.reboot.iter().map(|it| ("reboot", it.describe())));
    fields.extend(report.drift.iter().map(|path| ("drift", path.clone())));
    fields.extend(packages::fields(&report.packages));
    for step in report.scopes.iter().flat_map(|scope| &scope.steps) {
        let waiting = step
            .waiting_for
            .as_ref()
            .map(|what| format!(", waits for {what}"))
            .unwrap_or_default();
        fields.push((
            "step",
            format!("{}: {}{waiting}", step.name, word(step.state)),
        ));
    }
    let unlisted: usize = report.scopes.iter().map(ScopeReport::unlisted_steps).sum();
    if unlisted > 0 {
        fields.push((
            "step",
            format!("{unlisted} more; `fetch status` on the host lists them"),
        ));
    }
    fields.extend(
        report
            .facts
            .iter()
            .map(|(name, value)| ("fact", format!("{name}: {value}"))),
    );
    fields
}

fn ago(time: Option<u64>, now: u64) -> String {
    time.map_or("never".into(), |time| {
        format!("{} ago", clock::roughly(now.saturating_sub(time)))
    })
}
