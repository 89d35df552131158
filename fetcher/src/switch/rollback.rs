//! `fetch rollback`: back to an earlier generation, from the store alone.

use super::goal::Goal;
use super::session::Session;
use super::transition::{self, Outcome};
use crate::os::machine::Machine;
use crate::os::{clock, output};
use crate::resources::Purpose;
use crate::state::State;
use crate::state::fault::Fault;
use crate::state::generation::{self, Generation};
use anyhow::{Context, Result, bail, ensure};
use imprint_format::bundle::Deliveries;

/// Takes the host to `goal`. A failing script does not stop that, but is the error afterwards.
pub fn rollback(session: &mut Session, goal: &Goal) -> Result<(), Fault> {
    session.state.phase.end_waits(|_| true);
    let faults = match transition::run(session, goal) {
        Outcome::Arrived(faults) => faults,
        Outcome::Waiting(environment) => {
            return Err(anyhow::anyhow!("`{environment}` waits for other hosts").into());
        }
        Outcome::Rejected(fault) | Outcome::Aborted(fault) => {
            let _ = session.recover();
            return Err(fault);
        }
    };
    // A package that cannot be had offline does not spoil the rollback.
    let (serious, minor): (Vec<_>, Vec<_>) =
        faults.into_iter().partition(Fault::counts_against_bundle);
    minor
        .iter()
        .for_each(|fault| output::warning(&fault.message));
    if let Some(fault) = serious.into_iter().next() {
        let message = format!(
            "rolled back to generation {}, but it is not healthy: {fault}",
            session.state.current
        );
        return Err(Fault { message, ..fault });
    }
    session.state.verdict.recover();
    Ok(session.state.save()?)
}

/// Refuses a rollback across an irreversible step.
pub fn check_reversible(state: &State, current: &Generation, goal: &Goal) -> Result<()> {
    if let Some(barrier) = state
        .irreversible
        .crossed(current, &goal.generation, goal.base)
    {
        bail!(
            "the irreversible step {} has run since generation {}; undo what it did, then use --force",
            barrier.step,
            goal.base
        );
    }
    Ok(())
}

/// The way from `current` to generation `number`, or else to the previous one, for `only` one
/// environment or for all.
pub fn goal<'a>(
    machine: &Machine,
    current: &Generation,
    number: Option<u64>,
    only: Option<&str>,
    deliveries: &'a Deliveries,
) -> Result<Goal<'a>> {
    ensure!(
        number.is_some() || current.number != 0,
        "the host is on generation 0, and there is nothing before it"
    );
    let previous = only
        .and_then(|name| current.scope(name))
        .map_or(current.parent, |stored| stored.previous);
    let source = match number {
        Some(number) => Generation::load(machine, number)?,
        None => Generation::find(machine, previous)?.with_context(|| {
            format!("generation {previous} has been removed; name one from `fetch list`")
        })?,
    };
    let Some(only) = only else {
        return Ok(Goal::existing(Purpose::Rollback, source, deliveries));
    };
    ensure!(
        current.scope(only).or(source.scope(only)).is_some(),
        "this host is not in the environment `{only}`"
    );
    let others = current
        .scopes
        .iter()
        .filter(|stored| stored.scope.environment != only);
    let scopes = generation::in_order(others.chain(source.scope(only)).cloned().collect());
    let mixed = Generation {
        parent: current.number,
        time: clock::now(),
        bundle: None,
        scopes,
        failure: None,
        ..current.clone()
    };
    Ok(if mixed.identity() == current.identity() {
        Goal::existing(Purpose::Rollback, current.clone(), deliveries)
    } else if mixed.identity() == source.identity() || !current.is_shared() && !source.is_shared() {
        Goal::existing(Purpose::Rollback, source, deliveries)
    } else {
        Goal::new(
            Purpose::Rollback,
            mixed,
            source.number,
            [only.to_owned()].into(),
            deliveries,
        )
    })
}
