//! The commands that compare the host with something, and change nothing.

use super::args::{Diff, Rollback, Switch};
use super::{Exit, Format};
use crate::os::output;
use crate::resources::Purpose;
use crate::state::generation::Generation;
use crate::state::stamps::Stamps;
use crate::state::store::Store;
use crate::state::{disputed, manifest};
use crate::switch::follow::{self, Options};
use crate::switch::goal::Goal;
use crate::switch::health::{self, CostlyChecks};
use crate::switch::preview::{self, Detail, DryRun};
use crate::switch::session::{Host, Session};
use crate::switch::{reboot, report};
use anyhow::Result;
use imprint_format::bundle::Deliveries;
use serde_json::json;
use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::process::ExitCode;

/// For goals that need only the store.
static NO_DELIVERIES: Deliveries = Deliveries::new();

pub fn switch(host: &Host, args: &Switch, format: Format) -> Exit {
    let session = Session::open_as_is(host)?;
    if let Some(hold) = &session.state.hold {
        output::progress(format!(
            "the host is held, so a switch would wait for `fetch resume`: {}",
            hold.reason
        ));
    }
    let mut offer = None;
    let goal = follow::goal(&session, &args.options(), &mut offer)?;
    let exit = show(&session, goal, Detail::Paths, format);
    let settings = offer.map(|offer| offer.open.bundle.settings);
    let maintenance = settings.and_then(|settings| settings.maintenance);
    if let Some(note) = reboot::predict(host.machine, &session.state, maintenance.as_ref()) {
        output::progress(note);
    }
    exit
}

pub fn rollback(host: &Host, args: &Rollback, detail: Detail, format: Format) -> Exit {
    let session = Session::open_as_is(host)?;
    let only = args.only.as_deref();
    let goal = crate::switch::rollback::goal(
        host.machine,
        &session.current,
        args.generation,
        only,
        &NO_DELIVERIES,
    )?;
    if !args.force {
        output::warn_if_failed(crate::switch::rollback::check_reversible(
            &session.state,
            &session.current,
            &goal,
        ));
    }
    show(&session, goal, detail, format)
}

pub fn diff(host: &Host, args: &Diff, format: Format) -> Exit {
    let only = args.only.clone();
    if args.generation.is_some() {
        return rollback(
            host,
            &Rollback {
                generation: args.generation,
                only,
                force: true,
                dry_run: true,
            },
            Detail::Diffs,
            format,
        );
    }
    let session = Session::open_as_is(host)?;
    let mut offer = None;
    let goal = if args.local {
        repair(&session)
    } else {
        follow::goal(
            &session,
            &Options {
                only,
                ..Options::default()
            },
            &mut offer,
        )
        .unwrap_or_else(|fault| {
            output::warning(format!(
                "{}; comparing with the current generation",
                output::describe(&fault)
            ));
            repair(&session)
        })
    };
    show(&session, goal, Detail::Diffs, format)
}

fn repair(session: &Session) -> Goal<'static> {
    Goal::existing(Purpose::Repair, session.current.clone(), &NO_DELIVERIES)
}

fn show(session: &Session, goal: Goal, detail: Detail, format: Format) -> Exit {
    let host = session.host;
    let stamps = Stamps::load(host.machine);
    host.download(goal.deliveries)
        .generation(&goal.generation, &stamps)?;
    let dry_run = preview::dry_run(session, goal, stamps, detail)?;
    if format == Format::Json {
        output::json(&dry_run)?;
        return Ok(ExitCode::SUCCESS);
    }
    let DryRun { changes, actions } = &dry_run;
    for described in changes {
        output::result(described.change.describe(host.machine));
        if let Some(diff) = described.diff.as_deref().filter(|diff| !diff.is_empty()) {
            output::verbatim(&coloured(&output::redact(diff)));
        }
    }
    actions
        .iter()
        .for_each(|action| output::result(format!("would {action}")));
    match changes.len() {
        0 => format.done("no path would change"),
        count => format.done(&format!("{} would change", output::count(count, "path"))),
    }
}

fn coloured(diff: &str) -> String {
    let has_colour = std::io::stdout().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let paint = |line: &str| match line.chars().next() {
        Some('+') if has_colour => format!("\x1b[32m{line}\x1b[0m"),
        Some('-') if has_colour => format!("\x1b[31m{line}\x1b[0m"),
        _ => line.to_owned(),
    };
    diff.lines().map(paint).collect::<Vec<_>>().join("\n")
}

/// The paths that a repair would change, for a host that is held.
pub fn drift(session: &Session) -> Vec<String> {
    let machine = session.host.machine;
    let mut stamps = Stamps::load(machine);
    if stamps.show_no_drift(machine, session.state.commits) {
        return Vec::new();
    }
    let dry_run = output::warn_if_failed(preview::dry_run(
        session,
        repair(session),
        stamps,
        Detail::Paths,
    ));
    dry_run
        .into_iter()
        .flat_map(|it| it.changes)
        .map(|described| described.change.path)
        .collect()
}

pub fn check(host: &Host, costly: CostlyChecks, format: Format) -> Exit {
    let mut session = Session::open(host)?;
    let faults = health::check(host, &mut session.state, &session.current, costly)?;
    let held_drift = if session.state.hold.is_some() {
        drift(&session)
    } else {
        Vec::new()
    };
    report::finish_run(
        &session,
        host.cached_offer().as_ref(),
        faults.first().or(report::mirror_trouble(host).as_ref()),
        held_drift,
    )?;
    let errors: Vec<String> = faults.iter().map(output::describe).collect();
    errors
        .iter()
        .for_each(|error| output::progress(format!("error: {error}")));
    let generation = session.state.current;
    let message = match errors.len() {
        0 => format!("the services and checks of generation {generation} are well"),
        count => format!(
            "{} on generation {generation}",
            output::count(count, "failure")
        ),
    };
    format.print(
        &message,
        &json!({"ok": errors.is_empty(), "generation": generation, "errors": errors}),
    )?;
    Ok(if errors.is_empty() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

pub fn verify(host: &Host, format: Format) -> Exit {
    let session = Session::open_as_is(host)?;
    let generation = session.state.current;
    let damaged = damaged_files(&host.store)?;
    let drift = match preview::dry_run(&session, repair(&session), Stamps::default(), Detail::Paths)
    {
        Err(fault) if !damaged.is_empty() => {
            output::warning(format!(
                "cannot compare the files: {}",
                output::describe(&fault)
            ));
            Vec::new()
        }
        dry_run => dry_run?.changes,
    };
    let in_doubt: Vec<_> = session.state.disputed.open(host.machine).collect();
    let is_sound = drift.is_empty() && damaged.is_empty() && in_doubt.is_empty();
    let json = json!({"ok": is_sound, "generation": generation, "drift": drift, "damaged": damaged, "in_doubt": in_doubt});
    if is_sound {
        return format.print(
            &format!("the host matches generation {generation}, and its store is whole"),
            &json,
        );
    }
    let drifted = drift.iter().map(|it| {
        format!(
            "drift   {} (a switch would {} it)",
            it.change.path, it.change.action
        )
    });
    let drifted = drifted.chain(
        in_doubt
            .iter()
            .map(|path| format!("doubt   {}", disputed::advice(path))),
    );
    let lines: Vec<String> = drifted
        .chain(damaged.iter().map(|path| format!("damaged {path}")))
        .collect();
    format.print(&lines.join("\n"), &json)?;
    if format == Format::Text {
        output::progress(
            "error: the host does not match its generation; `fetch switch --force` repairs what it can",
        );
    }
    Ok(ExitCode::FAILURE)
}

/// The files of the store that some generation needs and cannot have.
fn damaged_files(store: &Store) -> Result<Vec<String>> {
    let machine = store.machine;
    let mut saved: BTreeSet<_> = manifest::load(machine)?
        .values()
        .flat_map(|record| record.saved_files())
        .collect();
    let mut packs = BTreeSet::new();
    let mut damaged = Vec::new();
    for number in Generation::numbers(machine)? {
        let Ok(generation) = Generation::load(machine, number) else {
            damaged.push(machine.state_path(&Generation::file(number)));
            continue;
        };
        for stored in &generation.scopes {
            packs.extend(stored.packs.keys().copied());
            saved.extend(stored.saved_files());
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
