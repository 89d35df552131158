//! What a commit records of the move to its goal: the number, the state and the log entry.

use super::goal::Goal;
use crate::os::clock;
use crate::os::machine::Machine;
use crate::resources::Purpose;
use crate::state::generation::Generation;
use crate::state::history::{Event, EventKind};
use crate::state::phase::Verdict;
use crate::state::{Declined, State, WayBack};
use anyhow::Result;
use imprint_format::due::Rerun;
use imprint_format::is_default;

/// Another try at the same thing keeps its number, so that retries do not pile up generations.
pub fn next_number(machine: &Machine, state: &State, generation: &Generation) -> Result<u64> {
    let last = if state.newest == state.current {
        None
    } else {
        Generation::find(machine, state.newest)?
    };
    let is_retry = |last: Generation| {
        last.failure.is_some()
            && last.parent == generation.parent
            && last.identity() == generation.identity()
    };
    Ok(if last.is_some_and(is_retry) {
        state.newest
    } else {
        state.newest + 1
    })
}

/// Moves `state` from the generation `left` to the goal, which has its number.
pub fn arrive(state: &mut State, left: &Generation, goal: &Goal) {
    let generation = &goal.generation;
    state.current = generation.number;
    state.newest = state.newest.max(generation.number);
    state.phase.note_commit();
    if goal.rerun == Rerun::Everything || left.number == 0 {
        state.rerun_at = clock::now();
    }
    match goal.purpose {
        Purpose::Switch => state.irreversible.note_commit(generation.number),
        // What the host goes back to has been reachable before.
        Purpose::SwitchBack | Purpose::Rollback if generation.number != left.number => {
            state.owed.way_back = WayBack::default()
        }
        Purpose::SwitchBack | Purpose::Rollback | Purpose::Repair => {}
    }
    match goal.purpose {
        Purpose::Switch if state.is_at_rest() => state.verdict.end_trial(),
        Purpose::Switch => {
            state.verdict = Verdict::OnTrial {
                fallback: goal.base,
            }
        }
        Purpose::SwitchBack if generation.number != left.number => state.verdict.end_trial(),
        Purpose::SwitchBack | Purpose::Repair => {}
        Purpose::Rollback => {
            decline_rolled_back(state, left, generation);
            state
                .irreversible
                .forget_crossed(left, generation, goal.base);
            state.verdict.end_trial();
            if is_default(&state.owed) {
                state.verdict.recover();
            }
        }
    }
}

/// Keeps the next poll from taking again what a rollback has left.
fn decline_rolled_back(state: &mut State, left: &Generation, generation: &Generation) {
    state
        .declined
        .retain(|it| it.content != generation.content(&it.environment));
    for environment in left.differences(generation) {
        let content = left.content(&environment);
        state
            .declined
            .retain(|it| it.environment != environment || it.content != content);
        state.declined.push(Declined {
            environment,
            content,
            failure: None,
        });
    }
}

pub fn event(left: &Generation, goal: &Goal) -> Event {
    let Generation { number, serial, .. } = goal.generation;
    let event = |kind, message: &str| Event::new(kind, number, message);
    match goal.purpose {
        Purpose::Switch if goal.returning.is_empty() => {
            event(EventKind::Switch, &format!("release {serial}"))
        }
        Purpose::Switch => {
            let names: Vec<String> = goal
                .returning
                .iter()
                .map(|name| format!("`{name}`"))
                .collect();
            event(
                EventKind::Switch,
                &format!("release {serial}, except for {}", names.join(", ")),
            )
        }
        Purpose::Repair if goal.is_new => {
            event(EventKind::Switch, "a fix script gave another result")
        }
        Purpose::Repair => event(
            EventKind::Repair,
            "the host no longer matched its generation",
        ),
        Purpose::SwitchBack if number == left.number => {
            event(EventKind::Repair, "a switch failed before its commit")
        }
        Purpose::SwitchBack => event(
            EventKind::SwitchBack,
            &format!("generation {} failed", left.number),
        ),
        Purpose::Rollback => event(
            EventKind::Rollback,
            &format!("from generation {}", left.number),
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use imprint_format::bundle::Deliveries;

    #[test]
    fn a_commit_starts_and_ends_trials() {
        use {Purpose::*, Verdict::*};
        let degraded = |fallback| Degraded {
            reason: "why".into(),
            fallback,
        };
        // The host is on generation 2.
        for (before, purpose, to, owes, expected) in [
            (Confirmed, Switch, 3, true, OnTrial { fallback: 2 }),
            (Confirmed, Switch, 3, false, Confirmed),
            (degraded(None), Switch, 3, true, OnTrial { fallback: 2 }),
            (
                OnTrial { fallback: 1 },
                Repair,
                2,
                true,
                OnTrial { fallback: 1 },
            ),
            (
                OnTrial { fallback: 1 },
                SwitchBack,
                2,
                true,
                OnTrial { fallback: 1 },
            ),
            (OnTrial { fallback: 1 }, SwitchBack, 1, true, Confirmed),
            (degraded(Some(1)), SwitchBack, 1, true, degraded(None)),
            (degraded(Some(1)), Rollback, 1, true, degraded(None)),
            (degraded(Some(1)), Rollback, 1, false, Confirmed),
        ] {
            let mut state = State {
                current: 2,
                verdict: before.clone(),
                ..State::default()
            };
            state.owed.daemon_reload = owes;
            let numbered = |number| Generation {
                number,
                ..Generation::default()
            };
            let deliveries = Deliveries::new();
            let goal = Goal {
                base: 2,
                ..Goal::existing(purpose, numbered(to), &deliveries)
            };
            arrive(&mut state, &numbered(2), &goal);
            assert_eq!(
                (state.current, state.verdict),
                (to, expected),
                "{before:?} {purpose:?} {to} {owes}"
            );
        }
    }
}
