//! Trying what was chosen, and switching back whatever fails.

use super::choice::Choice;
use super::goal::Goal;
use super::health;
use super::session::Session;
use super::transition::{self, Outcome};
use crate::os::machine::Machine;
use crate::os::output;
use crate::resources::Purpose;
use crate::resources::scripts::steps::{self, Standing};
use crate::state::fault::Fault;
use crate::state::generation::Generation;
use crate::state::history::{Event, EventKind};
use crate::state::{State, StateFile, WayBack};
use imprint_format::bundle::Deliveries;
use imprint_format::due::Rerun;

/// Switches each chosen environment, and reverts those that fail. The error is the first fault.
pub fn attempt(
    session: &mut Session,
    mut choice: Choice,
    deliveries: &Deliveries,
    mut rerun: Rerun,
) -> Result<(), Fault> {
    // The first fault for which something was reverted.
    let mut first: Option<Fault> = None;
    loop {
        let when_unchanged = if first.is_some() {
            Purpose::SwitchBack
        } else {
            Purpose::Repair
        };
        let mut goal = choice.goal(&session.current, when_unchanged, deliveries);
        goal.rerun = std::mem::replace(&mut rerun, Rerun::OnlyChanged);
        let faults = match transition::run(session, &goal) {
            Outcome::Arrived(faults) => faults,
            Outcome::Rejected(fault) => vec![fault],
            Outcome::Aborted(fault) => return Err(abort(session, &goal, first, fault)),
            Outcome::Waiting(environment) => {
                // The other environments need not wait with it.
                if choice.leave_out(&environment).is_empty()
                    || choice.changes_nothing(&session.current)
                {
                    return first.map_or(Ok(()), Err);
                }
                continue;
            }
        };
        session.recover()?;
        let is_committed = session.current.identity() == goal.generation.identity();
        let standing = if is_committed {
            Standing::Committed
        } else {
            Standing::Offered
        };
        choice.pin(&session.state);
        let mut reverted_for = None;
        for fault in faults.iter().filter(|fault| !fault.only_reports()) {
            if decline_culprits(&mut session.state, &mut choice, fault, standing) {
                reverted_for.get_or_insert(fault);
            }
        }
        let Some(fault) = reverted_for else {
            let faults = faults
                .into_iter()
                .map(|fault| explain_stay(&session.state, &choice, fault))
                .collect();
            return conclude(
                &mut session.state,
                &session.current,
                &choice,
                first,
                faults,
                standing,
            );
        };
        session.state.save()?;
        if is_committed && session.current.number != choice.base.number {
            mark_failed(session.host.machine, &session.current, fault);
            output::progress(format!("{fault}; switching back"));
        }
        first.get_or_insert_with(|| fault.clone());
    }
}

/// Repairs the current generation and does what is owed. One that has yet to pass its checks is
/// switched back if it fails them.
pub fn repair(session: &mut Session, deliveries: &Deliveries, rerun: Rerun) -> Result<(), Fault> {
    let base = match session.state.verdict.fallback() {
        Some(number) => Generation::load(session.host.machine, number)?,
        None => session.current.clone(),
    };
    attempt(
        session,
        Choice::new(base, session.current.clone()),
        deliveries,
        rerun,
    )
}

/// Leaves out what could have caused `fault`. Returns whether that is anything new.
fn decline_culprits(
    state: &mut State,
    choice: &mut Choice,
    fault: &Fault,
    standing: Standing,
) -> bool {
    let culprits = choice.leave_out_blamed(&fault.blame);
    for environment in &culprits {
        let scope = choice
            .offered
            .scope(environment)
            .map(|stored| &stored.scope);
        let steps = scope
            .map(|scope| steps::reports(state, scope, standing))
            .unwrap_or_default();
        choice.decline(state, environment, fault, steps);
        state.phase.end_waits(|name| name == environment);
        state.phase.forget_prepared();
    }
    !culprits.is_empty()
}

/// Adds to a fault's message that nothing was taken back for it, if an irreversible step is why.
fn explain_stay(state: &State, choice: &Choice, fault: Fault) -> Fault {
    match state
        .irreversible
        .pinning(choice.base.number, &choice.offered)
        .next()
    {
        Some(barrier) if choice.is_pinned(&fault.blame) && !fault.only_reports() => Fault {
            message: format!(
                "{fault}; not switching back, since the irreversible step {} has started",
                barrier.step
            ),
            ..fault
        },
        _ => fault,
    }
}

fn mark_failed(machine: &Machine, current: &Generation, fault: &Fault) {
    let generation = Generation {
        failure: Some(output::redact(&fault.message)),
        ..current.clone()
    };
    output::warn_if_failed(machine.save(&Generation::file(generation.number), &generation));
    let event = Event::new(EventKind::Failure, generation.number, &fault.message);
    Event {
        output: fault.output.clone(),
        ..event
    }
    .log(machine);
}

/// Ends an attempt in which nothing more can be reverted for the `remaining` faults.
fn conclude(
    state: &mut StateFile,
    current: &Generation,
    choice: &Choice,
    first: Option<Fault>,
    mut remaining: Vec<Fault>,
    standing: Standing,
) -> Result<(), Fault> {
    remaining.sort_by_key(Fault::only_reports);
    // A package that cannot be had stays as it is, which is not a failure to go back.
    let spoils_way_back = |fault: &&Fault| {
        let is_tolerated = fault.only_reports() || choice.is_pinned(&fault.blame);
        first.is_some()
            && !is_tolerated
            && (fault.counts_against_bundle() || standing == Standing::Offered)
    };
    let second = remaining.iter().find(spoils_way_back);
    if let Some(fault) = second {
        state.verdict.degrade(output::redact(&format!(
            "switching back failed too: {fault}"
        )));
    } else if remaining.is_empty() {
        state.verdict.recover();
    }
    if state.is_at_rest() || remaining.iter().any(|fault| !fault.only_reports()) {
        state.verdict.end_trial();
        state.owed.way_back = WayBack::default();
        health::forget_others(state, current);
    }
    state
        .declined
        .retain(|it| it.content != current.content(&it.environment));
    state.save()?;
    match (first, second) {
        (Some(first), Some(second)) => Err(both(first, second)),
        (first, _) => first.or(remaining.into_iter().next()).map_or(Ok(()), Err),
    }
}

/// After a `fault` that is no scope's, such as a full disk, undoes what preparing has done.
/// Once the commit is through, the next run finishes what is owed.
fn abort(session: &mut Session, goal: &Goal, first: Option<Fault>, fault: Fault) -> Fault {
    let left = session.current.number;
    let is_recovered = output::warn_if_failed(session.recover()).is_some();
    let is_uncommitted = is_recovered
        && session.current.number == left
        && session.current.identity() != goal.generation.identity();
    if is_uncommitted && goal.purpose != Purpose::SwitchBack {
        let back = Goal::existing(
            Purpose::SwitchBack,
            session.current.clone(),
            goal.deliveries,
        );
        if !matches!(transition::run(session, &back), Outcome::Arrived(_)) {
            output::warn_if_failed(session.recover());
        }
    }
    let Some(first) = first else { return fault };
    if is_uncommitted {
        session.state.verdict.degrade(format!(
            "switching back failed too: {}",
            output::describe(&fault)
        ));
        output::warn_if_failed(session.state.save());
    }
    both(first, &fault)
}

fn both(first: Fault, second: &Fault) -> Fault {
    Fault {
        message: format!("{first}; switching back failed too: {second}"),
        output: second.output.clone(),
        ..first
    }
}
