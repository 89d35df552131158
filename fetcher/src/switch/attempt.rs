//! Trying what was chosen, and switching back whatever fails.

use super::choice::Choice;
use crate::activate::steps;
use crate::fault::{Fault, Weight};
use crate::say;
use crate::session::Session;
use crate::state::generation::Generation;
use crate::state::history::Event;
use crate::transition::{self, Goal, Purpose, Waiting};
use anyhow::{Result, anyhow};
use imprint_format::bundle::Deliveries;

/// Ends on as much of the offer as works. The error is the first fault.
pub fn attempt(
    session: &mut Session,
    mut choice: Choice,
    deliveries: &Deliveries,
    mut rerun: bool,
) -> Result<()> {
    let mut first: Option<anyhow::Error> = None;
    let mut has_given_way = false;
    loop {
        let goal = Goal {
            rerun: std::mem::take(&mut rerun),
            ..goal(session, &choice, has_given_way, deliveries)
        };
        let faults =
            match transition::run(session, &goal).map_err(|error| error.downcast::<Fault>()) {
                Ok(faults) => faults,
                Err(Ok(fault)) => vec![fault],
                Err(Err(error)) => match error.downcast_ref::<Waiting>() {
                    Some(Waiting(environment)) => {
                        let is_alone = choice.set_aside(environment).is_empty()
                            || choice.wanted().identity() == session.current.identity();
                        if is_alone {
                            return first.map_or(Ok(()), Err);
                        }
                        continue;
                    }
                    None => return Err(abort(session, &goal, first, error)),
                },
            };
        session.recover()?;
        let is_committed = session.current.identity() == goal.generation.identity();
        let mut gives_way = false;
        for fault in &faults {
            gives_way |= blame(session, &mut choice, fault, is_committed);
        }
        if !gives_way {
            // A package that cannot be had stays as it is, which is not a failure to go back.
            let grave = faults
                .iter()
                .find(|fault| has_given_way && (fault.weight != Weight::None || !is_committed));
            return conclude(session, first, grave.cloned(), faults);
        }
        session.save()?;
        if let Some(fault) = faults.into_iter().next() {
            if is_committed && session.current.number != choice.base.number {
                mark_failed(session, &fault);
                say::progress(format!("{fault}; switching back"));
            }
            first.get_or_insert(fault.into());
        }
        has_given_way = true;
    }
}

fn goal<'a>(
    session: &Session,
    choice: &Choice,
    has_given_way: bool,
    deliveries: &'a Deliveries,
) -> Goal<'a> {
    let wanted = choice.wanted();
    let purpose = if has_given_way {
        Purpose::SwitchBack
    } else {
        Purpose::Repair
    };
    if wanted.identity() == session.current.identity() {
        Goal::existing(purpose, session.current.clone(), deliveries)
    } else if wanted.identity() == choice.base.identity() {
        Goal::existing(Purpose::SwitchBack, choice.base.clone(), deliveries)
    } else {
        let (base, returning) = (choice.base.number, choice.aside.clone());
        Goal {
            is_new: true,
            base,
            returning,
            ..Goal::existing(Purpose::Switch, wanted, deliveries)
        }
    }
}

/// Returns whether anything more is set aside for it.
fn blame(session: &mut Session, choice: &mut Choice, fault: &Fault, is_committed: bool) -> bool {
    let culprits = choice.set_aside(&fault.environment);
    for environment in &culprits {
        let scope = choice.offered.share(environment).map(|share| &share.scope);
        let steps = scope
            .map(|scope| steps::reports(&session.state, scope, is_committed))
            .unwrap_or_default();
        choice.decline(&mut session.state, environment, fault, steps);
        session.state.waiting.remove(environment);
        session.state.prepared = None;
    }
    !culprits.is_empty()
}

fn mark_failed(session: &Session, fault: &Fault) {
    let generation = Generation {
        failure: Some(say::redact(&fault.message)),
        ..session.current.clone()
    };
    say::warn_if_failed(
        session
            .host
            .machine
            .save(&Generation::file(generation.number), &generation),
    );
    let event = Event::new("failure", generation.number, &fault.message);
    Event {
        output: fault.output.clone(),
        ..event
    }
    .log(session.host.machine);
}

/// `remaining` are the faults that nothing more can be taken back for. A `grave` one spoilt the way back.
fn conclude(
    session: &mut Session,
    first: Option<anyhow::Error>,
    grave: Option<Fault>,
    remaining: Vec<Fault>,
) -> Result<()> {
    let (state, current) = (&mut session.state, &session.current);
    if let Some(fault) = &grave {
        state.degraded = Some(say::redact(&format!("switching back failed too: {fault}")));
    } else if remaining.is_empty() {
        state.degraded = None;
    }
    if state.is_at_rest() || !remaining.is_empty() {
        state.fallback = None;
    }
    state
        .declined
        .retain(|it| it.content != current.content(&it.environment));
    session.save()?;
    match (first, grave) {
        (Some(first), Some(fault)) => Err(anyhow!("{first:#}; switching back failed too: {fault}")),
        (first, _) => first
            .or(remaining.into_iter().next().map(Into::into))
            .map_or(Ok(()), Err),
    }
}

/// After an error that is no scope's fault, such as a full disk, undoes what preparing has done.
/// Once the commit is through, the next run finishes what is owed.
fn abort(
    session: &mut Session,
    goal: &Goal,
    first: Option<anyhow::Error>,
    error: anyhow::Error,
) -> anyhow::Error {
    let left = session.current.number;
    let is_recovered = say::warn_if_failed(session.recover()).is_some();
    let is_uncommitted =
        session.current.number == left && session.current.identity() != goal.generation.identity();
    if is_recovered && is_uncommitted && goal.purpose != Purpose::SwitchBack {
        let back = Goal::existing(
            Purpose::SwitchBack,
            session.current.clone(),
            goal.deliveries,
        );
        if transition::run(session, &back).is_err() {
            say::warn_if_failed(session.recover());
        }
    }
    let Some(first) = first else { return error };
    if is_recovered && is_uncommitted {
        session.state.degraded = Some(format!(
            "switching back failed too: {}",
            say::describe(&error)
        ));
        say::warn_if_failed(session.save());
    }
    anyhow!("{first:#}; switching back failed too: {error:#}")
}

/// Repairs the current generation and does what is owed. One that has yet to pass its checks is
/// switched back if it fails them.
pub fn settle(session: &mut Session, deliveries: &Deliveries, rerun: bool) -> Result<()> {
    let fallback = session
        .state
        .fallback
        .map(|number| Generation::load(session.host.machine, number))
        .transpose()?;
    let choice = Choice::new(
        fallback.unwrap_or_else(|| session.current.clone()),
        session.current.clone(),
    );
    attempt(session, choice, deliveries, rerun)
}
