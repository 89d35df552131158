//! `fetch list` and `fetch log`. They take no lock, so they work during a switch.

use super::{Exit, Format};
use crate::os::machine::Machine;
use crate::os::{clock, output};
use crate::state::State;
use crate::state::generation::Generation;
use crate::state::history::{self, Event};
use imprint_format::bundle::GENERAL_SCOPE;
use imprint_format::path::is_within;
use serde_json::json;
use std::collections::VecDeque;
use std::process::ExitCode;

/// Of one event's paths, in the whole log. Naming a path, or `--json`, shows all.
const MAX_LISTED: usize = 20;

pub fn list(machine: &Machine, format: Format) -> Exit {
    let current = State::load(machine)?.current;
    let numbers = std::iter::once(0).chain(Generation::numbers(machine)?);
    let mut rows = Vec::new();
    let mut lines = vec![format!(
        "{:>6}  {:<20}  {:<10}  ROLES",
        "GEN", "MADE", "RELEASE"
    )];
    for generation in
        numbers.filter_map(|number| output::warn_if_failed(Generation::load(machine, number)))
    {
        let Generation {
            number,
            parent,
            time,
            serial,
            bundle,
            failure,
            ..
        } = &generation;
        let roles = roles(&generation);
        let is_current = *number == current;
        let label = format!("{}{number}", if is_current { "* " } else { "" });
        let failed = failure
            .as_ref()
            .map(|failure| format!("  (switched back: {failure})"))
            .unwrap_or_default();
        lines.push(match number {
            0 => format!("{label:>6}  as the host was before imprint"),
            _ => format!(
                "{label:>6}  {}  {serial:<10}  {}{failed}",
                clock::show(*time),
                roles.join(" ")
            ),
        });
        rows.push(json!({
            "generation": number, "current": is_current, "previous": parent, "time": time,
            "serial": serial, "bundle": bundle, "roles": roles, "failure": failure,
        }));
    }
    format.print(
        &lines.join("\n"),
        &json!({"current": current, "generations": rows}),
    )
}

/// On a shared host, each role has its environment before it.
pub fn roles(generation: &Generation) -> Vec<String> {
    let named = generation.declarations().flat_map(|scope| {
        let is_named = generation.is_shared() && scope.environment != GENERAL_SCOPE;
        let prefix = if is_named {
            format!("{}/", scope.environment)
        } else {
            String::new()
        };
        scope
            .roles
            .iter()
            .map(move |role| format!("{prefix}{role}"))
    });
    named.collect()
}

pub fn log(machine: &Machine, path: Option<&str>, last: Option<usize>, format: Format) -> Exit {
    let folder = path.map(|path| path.trim_end_matches('/'));
    let mut events: VecDeque<Event> = VecDeque::new();
    for mut event in history::read(machine)? {
        event
            .changes
            .retain(|change| folder.is_none_or(|folder| is_within(&change.path, folder)));
        events.extend((path.is_none() || !event.changes.is_empty()).then_some(event));
        if last.is_some_and(|last| events.len() > last) {
            events.pop_front();
        }
    }
    let limit = if path.is_some() {
        usize::MAX
    } else {
        MAX_LISTED
    };
    match format {
        Format::Json => output::json(&json!({"events": events}))?,
        Format::Text => events
            .iter()
            .for_each(|event| output::result(describe(machine, event, limit))),
    }
    Ok(ExitCode::SUCCESS)
}

/// Lists the first `limit` paths, and every one that had drifted.
fn describe(machine: &Machine, event: &Event, limit: usize) -> String {
    let Event {
        time,
        kind,
        generation,
        message,
        changes,
        output,
    } = event;
    let mut lines = vec![format!(
        "{}  {}, generation {generation}: {message}",
        clock::show(*time),
        output::word(kind)
    )];
    let listed = changes
        .iter()
        .enumerate()
        .filter(|(index, change)| *index < limit || change.drift);
    lines.extend(listed.map(|(_, change)| format!("    {}", change.describe(machine))));
    let more = changes.len() + 1 - lines.len();
    lines.extend((more > 0).then(|| format!("    and {more} more; `fetch log /` lists all")));
    lines.extend(output.lines().map(|line| format!("    | {line}")));
    lines.join("\n")
}
