//! Trying what was chosen, and switching back whatever fails.

use super::choice::Choice;
use super::goal::{Goal, Purpose};
use super::session::Session;
use super::transition::{self, Outcome};
use crate::os::machine::Machine;
use crate::os::output;
use crate::resources::scripts::steps::{self, Standing};
use crate::state::fault::Fault;
use crate::state::generation::Generation;
use crate::state::history::{Event, EventKind};
use crate::state::{State, StateFile};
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
        let mut reverts_more = false;
        for fault in &faults {
            reverts_more |= decline_culprits(&mut session.state, &mut choice, fault, standing);
        }
        let Some(fault) = faults.first().filter(|_| reverts_more) else {
            return conclude(
                &mut session.state,
                &session.current,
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
    first: Option<Fault>,
    remaining: Vec<Fault>,
    standing: Standing,
) -> Result<(), Fault> {
    // A package that cannot be had stays as it is, which is not a failure to go back.
    let spoils_way_back = |fault: &&Fault| {
        first.is_some() && (fault.counts_against_bundle() || standing == Standing::Offered)
    };
    let second = remaining.iter().find(spoils_way_back);
    if let Some(fault) = second {
        state.verdict.degrade(output::redact(&format!(
            "switching back failed too: {fault}"
        )));
    } else if remaining.is_empty() {
        state.verdict.recover();
    }
    if state.is_at_rest() || !remaining.is_empty() {
        state.verdict.end_trial();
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
