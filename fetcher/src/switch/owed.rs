//! What a commit leaves to be done: what it makes due, and what earlier runs have not finished.

use super::goal::{self, Goal};
use crate::files::plan::Plan;
use crate::files::target::{ScopeFiles, Target};
use crate::os::machine::Machine;
use crate::resources::scripts::steps;
use crate::resources::{self, labels};
use crate::state::generation::Generation;
use crate::state::{Owed, State};
use imprint_format::action::Stage;
use imprint_format::bundle::Scope;
use imprint_format::checkin::StepState;
use imprint_format::due::{Due, PathList};
use std::collections::BTreeMap;

/// Marks the `start_load` steps that are due.
pub fn schedule_start_load<'a>(state: &mut State, goal: &'a Goal, due: &Due<'a>) {
    for scope in goal.generation.declarations() {
        if !goal.leaves_waiting(&state.phase, &scope.environment) {
            schedule(state, goal, due, scope, Stage::StartLoad);
        }
    }
}

fn schedule<'a>(state: &mut State, goal: &Goal, due: &Due<'a>, scope: &'a Scope, stage: Stage) {
    steps::schedule(state, due, scope, stage);
    if goal.goes_back(&scope.environment, state.current) {
        steps::pass_over_irreversible(state, scope, stage);
    }
}

/// `before`, with all that is owed once `plan` has taken the host from `current` to `goal`.
pub fn after_commit(
    machine: &Machine,
    before: &State,
    current: &Generation,
    goal: &Goal,
    target: &Target,
    plan: &Plan,
) -> State {
    let changes = goal::changes(plan, before);
    let due = goal.due(current, &changes);
    let mut state = before.clone();
    state.changed_early.clear();
    state.disputed.forget_settled(machine);

    for scope in goal.generation.declarations() {
        schedule(&mut state, goal, &due, scope, Stage::PostLoad);
    }
    steps::forget_others(&mut state, &goal.generation, |name| {
        goal.leaves_waiting(&before.phase, name)
    });
    for kind in resources::KINDS {
        kind.add_owed(&due, &mut state);
    }
    resources::add_linked_units(machine, &changes, &mut state.owed);
    labels::add_owed(machine, plan, &mut state.owed);
    state
        .owed
        .validators
        .retain(|name| goal.generation.content(name) == current.content(name));

    // These are kept by environment, and may have moved to another.
    state.owed.posts.clear();
    state.owed.checks.clear();
    for (scope, files) in goal.generation.declarations().zip(&target.scopes) {
        let posts = posts(scope, files, &due, &before.owed);
        if !posts.is_empty() {
            state.owed.posts.insert(scope.environment.clone(), posts);
        }
        let mut steps = state
            .steps
            .get(&scope.environment)
            .into_iter()
            .flat_map(BTreeMap::values);
        let has_steps_to_run = steps.any(|record| record.state != StepState::Completed);
        let predecessors = due.predecessors(&scope.environment);
        let was_unchecked = predecessors
            .iter()
            .any(|it| before.owed.checks.contains(&it.scope.environment));
        if !scope.checks.is_empty() && (due.checks(scope) || has_steps_to_run || was_unchecked) {
            state.owed.checks.insert(scope.environment.clone());
        }
    }
    state
}

/// The layers of one scope whose `post` is owed, with their changed paths.
fn posts(
    scope: &Scope,
    files: &ScopeFiles,
    due: &Due,
    earlier: &Owed,
) -> BTreeMap<String, PathList> {
    let newly_due = due
        .layers(&scope.environment)
        .into_iter()
        .map(|(layer, changed)| (layer.name.to_string(), changed));
    let predecessors = due.predecessors(&scope.environment).into_iter();
    let still_owed = predecessors
        .filter_map(|it| earlier.posts.get(&it.scope.environment).cloned())
        .flatten();
    let mut posts: BTreeMap<String, PathList> = BTreeMap::new();
    for (layer, changed) in newly_due
        .chain(still_owed)
        .filter(|(layer, _)| files.has_script(layer, "post"))
    {
        posts.entry(layer).or_default().extend(changed);
    }
    posts
}
