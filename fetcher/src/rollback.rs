//! `fetch rollback`: back to an earlier generation, from the store alone.

use crate::clock;
use crate::fault::Weight;
use crate::say;
use crate::session::Session;
use crate::state::generation::{self, Generation};
use crate::transition::{self, Goal, Purpose};
use anyhow::{Context, Result, ensure};
use imprint_format::bundle::Deliveries;

pub fn rollback(session: &mut Session, goal: &Goal) -> Result<()> {
    session.state.waiting.clear();
    session.state.prepared = None;
    let faults = transition::run(session, goal).inspect_err(|_| drop(session.recover()))?;
    // A package that cannot be had offline does not spoil the rollback.
    let (minor, grave): (Vec<_>, Vec<_>) = faults
        .into_iter()
        .partition(|fault| fault.weight == Weight::None);
    minor.iter().for_each(|fault| say::warning(&fault.message));
    if let Some(fault) = grave.into_iter().next() {
        return Err(fault).context(format!(
            "rolled back to generation {}, but it is not healthy",
            session.state.current
        ));
    }
    session.state.degraded = None;
    session.save()
}

pub fn goal<'a>(
    session: &Session,
    number: Option<u64>,
    only: Option<&str>,
    deliveries: &'a Deliveries,
) -> Result<Goal<'a>> {
    let (machine, current) = (session.host.machine, &session.current);
    ensure!(
        number.is_some() || current.number != 0,
        "the host is on generation 0, and there is nothing before it"
    );
    let previous = only
        .and_then(|name| current.share(name))
        .map_or(current.parent, |share| share.previous);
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
        current.share(only).or(source.share(only)).is_some(),
        "this host is not in the environment `{only}`"
    );
    let others = current
        .shares
        .iter()
        .filter(|share| share.scope.environment != only);
    let shares = generation::in_order(others.chain(source.share(only)).cloned().collect());
    let mixed = Generation {
        parent: current.number,
        time: clock::now(),
        bundle: None,
        shares,
        failure: None,
        ..current.clone()
    };
    Ok(if mixed.identity() == current.identity() {
        Goal::existing(Purpose::Rollback, current.clone(), deliveries)
    } else if mixed.identity() == source.identity() || !current.is_shared() && !source.is_shared() {
        Goal::existing(Purpose::Rollback, source, deliveries)
    } else {
        let (base, returning) = (source.number, [only.to_owned()].into());
        Goal {
            is_new: true,
            base,
            returning,
            ..Goal::existing(Purpose::Rollback, mixed, deliveries)
        }
    })
}
