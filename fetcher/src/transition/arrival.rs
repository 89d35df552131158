//! The state, generation and log entry that a commit records.

use super::{Goal, Purpose};
use crate::clock;
use crate::files::Move;
use crate::session::Session;
use crate::state::generation::Generation;
use crate::state::history::Event;
use crate::state::{Declined, State};
use anyhow::Result;
use imprint_format::is_default;

pub(super) fn record(session: &Session, goal: &Goal, mut state: State) -> Result<Move> {
    let (left, mut generation) = (&session.current, goal.generation.clone());
    if goal.is_new {
        generation.number = number(session, &generation)?;
        state.newest = state.newest.max(generation.number);
    }
    (state.current, state.early, state.prepared) = (generation.number, false, None);
    if goal.rerun || left.number == 0 {
        state.rerun_at = clock::now();
    }
    let is_move = generation.number != left.number;
    match goal.purpose {
        Purpose::Switch => state.fallback = (!state.is_at_rest()).then_some(goal.base),
        Purpose::Repair => {}
        Purpose::SwitchBack => state.fallback = state.fallback.filter(|_| !is_move),
        Purpose::Rollback => {
            let differing = left.differences(&generation);
            state
                .declined
                .retain(|it| it.content != generation.content(&it.environment));
            state.declined.retain(|it| {
                !differing.contains(&it.environment) || it.content != left.content(&it.environment)
            });
            let declined = |environment: String| Declined {
                content: left.content(&environment),
                environment,
                failure: None,
            };
            state.declined.extend(differing.into_iter().map(declined));
            state.fallback = None;
        }
    }
    if is_default(&state.owed) && goal.purpose == Purpose::Rollback {
        state.degraded = None;
    }

    let (from, serial) = (left.number, generation.serial);
    let (kind, message) = match goal.purpose {
        Purpose::Switch if goal.returning.is_empty() => ("switch", format!("release {serial}")),
        Purpose::Switch => (
            "switch",
            format!("release {serial}, except for {}", names(&goal.returning)),
        ),
        Purpose::Repair if goal.is_new => ("switch", "a fix script gave another result".to_owned()),
        Purpose::Repair => (
            "repair",
            "the host no longer matched its generation".to_owned(),
        ),
        Purpose::SwitchBack if is_move => ("switch-back", format!("generation {from} failed")),
        Purpose::SwitchBack => ("repair", "a switch failed before its commit".to_owned()),
        Purpose::Rollback => ("rollback", format!("from generation {from}")),
    };
    let event = Event::new(kind, generation.number, &message);
    Ok(Move {
        state,
        generation: is_move.then_some(generation),
        is_new: goal.is_new,
        event,
    })
}

/// Another try at the same thing keeps its number, so that retries do not pile up generations.
fn number(session: &Session, generation: &Generation) -> Result<u64> {
    let newest = session.state.newest;
    let last = Some(newest).filter(|newest| *newest != session.state.current);
    let last = last
        .map(|newest| Generation::find(session.host.machine, newest))
        .transpose()?
        .flatten();
    let is_retry = |last: Generation| {
        last.failure.is_some()
            && last.parent == generation.parent
            && last.identity() == generation.identity()
    };
    Ok(if last.is_some_and(is_retry) {
        newest
    } else {
        newest + 1
    })
}

fn names(environments: &std::collections::BTreeSet<String>) -> String {
    environments
        .iter()
        .map(|name| format!("`{name}`"))
        .collect::<Vec<_>>()
        .join(", ")
}
