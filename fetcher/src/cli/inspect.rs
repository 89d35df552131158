//! The commands that compare the host with something, and change nothing.

use super::args::{Rollback, Switch};
use crate::diff::{self, Forecast};
use crate::download::Download;
use crate::say;
use crate::session::{Host, Session};
use crate::state::generation::Generation;
use crate::state::manifest;
use crate::state::stamps::Stamps;
use crate::switch::{self, Options};
use crate::transition::{Goal, Purpose};
use anyhow::Result;
use imprint_format::bundle::Deliveries;
use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::process::ExitCode;

pub fn dry_run(host: &Host, args: &Switch, json: bool) -> Result<ExitCode> {
    let (session, mut offer) = (Session::open_as_is(host)?, None);
    if let Some(hold) = &session.state.hold {
        say::progress(format!(
            "the host is held, so a switch would wait for `fetch resume`: {}",
            hold.reason
        ));
    }
    let goal = switch::preview(&session, &args.options(), &mut offer)?;
    show(&session, goal, false, json)
}

pub fn rollback(host: &Host, args: &Rollback, with_diffs: bool, json: bool) -> Result<ExitCode> {
    let (session, deliveries) = (Session::open_as_is(host)?, Deliveries::new());
    let goal = crate::rollback::goal(&session, args.generation, args.only.as_deref(), &deliveries)?;
    show(&session, goal, with_diffs, json)
}

pub fn diff(
    host: &Host,
    generation: Option<u64>,
    only: Option<String>,
    local: bool,
    json: bool,
) -> Result<ExitCode> {
    if generation.is_some() {
        return rollback(
            host,
            &Rollback {
                generation,
                only,
                dry_run: true,
            },
            true,
            json,
        );
    }
    let (session, deliveries, mut offer) = (Session::open_as_is(host)?, Deliveries::new(), None);
    let offered = (!local).then(|| {
        switch::preview(
            &session,
            &Options {
                only,
                ..Options::default()
            },
            &mut offer,
        )
    });
    let offered = offered.transpose().inspect_err(|error| {
        say::warning(format!(
            "{}; comparing with the current generation",
            say::describe(error)
        ));
    });
    show(
        &session,
        offered
            .ok()
            .flatten()
            .unwrap_or_else(|| repair(&session, &deliveries)),
        true,
        json,
    )
}

fn repair<'a>(session: &Session, deliveries: &'a Deliveries) -> Goal<'a> {
    Goal::existing(Purpose::Repair, session.current.clone(), deliveries)
}

fn show(session: &Session, goal: Goal, with_diffs: bool, json: bool) -> Result<ExitCode> {
    let (host, stamps) = (session.host, Stamps::load(session.host.machine));
    Download {
        host,
        deliveries: goal.deliveries,
    }
    .generation(&goal.generation, &stamps)?;
    let forecast = diff::forecast(session, goal, stamps, with_diffs)?;
    if json {
        return say::json(&forecast).map(|()| ExitCode::SUCCESS);
    }
    let Forecast { changes, actions } = &forecast;
    let colour = std::io::stdout().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    for described in changes {
        say::result(described.change.describe(host.machine));
        if let Some(diff) = described.diff.as_deref().filter(|diff| !diff.is_empty()) {
            say::verbatim(
                &say::redact(diff)
                    .lines()
                    .map(|line| paint(line, colour))
                    .collect::<Vec<_>>()
                    .join("\n"),
            );
        }
    }
    actions
        .iter()
        .for_each(|action| say::result(format!("would {action}")));
    say::result(if changes.is_empty() {
        "no path would change".to_owned()
    } else {
        format!("{} would change", say::count(changes.len(), "path"))
    });
    Ok(ExitCode::SUCCESS)
}

fn paint(line: &str, colour: bool) -> String {
    match line.chars().next() {
        Some('+') if colour => format!("\x1b[32m{line}\x1b[0m"),
        Some('-') if colour => format!("\x1b[31m{line}\x1b[0m"),
        _ => line.to_owned(),
    }
}

/// The paths that a repair would change, for a host that is held.
pub fn drift(session: &Session) -> Vec<String> {
    let (machine, deliveries) = (session.host.machine, Deliveries::new());
    let mut stamps = Stamps::load(machine);
    if stamps.are_settled(machine, session.state.commits) {
        return Vec::new();
    }
    let forecast = say::warn_if_failed(diff::forecast(
        session,
        repair(session, &deliveries),
        stamps,
        false,
    ));
    forecast
        .into_iter()
        .flat_map(|forecast| forecast.changes)
        .map(|described| described.change.path)
        .collect()
}

pub fn verify(host: &Host, json: bool) -> Result<ExitCode> {
    let (session, deliveries) = (Session::open_as_is(host)?, Deliveries::new());
    let damaged = damaged_files(host)?;
    let drift = match diff::forecast(
        &session,
        repair(&session, &deliveries),
        Stamps::default(),
        false,
    ) {
        Err(error) if !damaged.is_empty() => {
            say::warn_if_failed(Err(error.context("cannot compare the files"))).unwrap_or_default()
        }
        forecast => forecast?.changes,
    };
    let is_sound = drift.is_empty() && damaged.is_empty();
    if json {
        say::json(
            &serde_json::json!({"ok": is_sound, "generation": session.state.current, "drift": drift, "damaged": damaged}),
        )?;
    } else if is_sound {
        say::result(format!(
            "the host matches generation {}, and its store is whole",
            session.state.current
        ));
    } else {
        drift.iter().for_each(|it| {
            say::result(format!(
                "drift   {} (a switch would {} it)",
                it.change.path, it.change.action
            ))
        });
        damaged
            .iter()
            .for_each(|path| say::result(format!("damaged {path}")));
        say::progress(
            "error: the host does not match its generation; `fetch switch --force` mends what it can",
        );
    }
    Ok(if is_sound {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// The files of the store that some generation needs and cannot have.
fn damaged_files(host: &Host) -> Result<Vec<String>> {
    let (machine, store) = (host.machine, &host.store);
    let manifest = manifest::load(machine)?;
    let (mut packs, mut saved, mut damaged) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
    saved.extend(manifest.values().flat_map(|record| record.saved_files()));
    for number in Generation::numbers(machine)? {
        let generation = Generation::load(machine, number);
        damaged.extend(
            generation
                .is_err()
                .then(|| machine.state_path(&Generation::file(number))),
        );
        for share in generation.iter().flat_map(|generation| &generation.shares) {
            packs.extend(share.packs.keys().copied());
            saved.extend(share.fixes.iter().flat_map(|fix| fix.saved_files()));
        }
    }
    damaged.extend(
        packs
            .into_iter()
            .filter(|id| store.pack(*id).is_err())
            .map(|id| store.pack_path(id)),
    );
    damaged.extend(
        saved
            .into_iter()
            .filter(|digest| !store.has_saved(*digest))
            .map(|digest| store.saved_path(digest)),
    );
    Ok(damaged)
}
