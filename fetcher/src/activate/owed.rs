//! What a commit leaves to be done.

use super::{Changes, steps};
use crate::machine::Mode;
use crate::plan::Plan;
use crate::run::script::{Changed, Runner};
use crate::state::generation::Generation;
use crate::state::{Nudge, State};
use crate::transition::Goal;
use imprint_format::action::Stage;
use imprint_format::checkin::StepState;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// The layers whose scripts are to run, in order, each with its changed paths.
pub fn due_layers(
    old: &Generation,
    goal: &Goal,
    runner: &Runner,
    changes: &Changes,
) -> Vec<(Arc<str>, Changed)> {
    let environment = &runner.scope.environment;
    let programs = goal
        .generation
        .share(environment)
        .map(|share| &share.programs);
    let due = runner.scope.layers.iter().filter_map(|layer| {
        let program = programs?.get(&*layer.name)?;
        let is_known = goal
            .generation
            .ancestry(environment, old)
            .any(|it| it.programs.get(&*layer.name) == Some(program));
        let changed = changes.of_layer(environment, &layer.name);
        (goal.rerun || !is_known || !changed.is_empty()).then(|| (layer.name.clone(), changed))
    });
    due.collect()
}

/// Adds what `plan` calls for.
pub fn add(state: &mut State, old: &Generation, goal: &Goal, runners: &[Runner], plan: &Plan) {
    let new = &goal.generation;
    let changes = Changes::of(plan, new).with(&std::mem::take(&mut state.changed_early));
    add_for_services(state, old, new, &changes);
    steps::schedule(state, old, goal, Stage::PostLoad, &changes);
    steps::forget_others(state, goal);

    let earlier = std::mem::take(&mut state.owed.posts);
    let unchecked = std::mem::take(&mut state.owed.checks);
    state
        .owed
        .validators
        .retain(|name| new.content(name) == old.content(name));
    for runner in runners {
        let environment = &runner.scope.environment;
        let kin: Vec<&String> = new
            .ancestry(environment, old)
            .map(|share| &share.scope.environment)
            .collect();
        let unpaid = kin.iter().filter_map(|name| earlier.get(*name)).flatten();
        let unpaid = unpaid.map(|(layer, changed)| (layer.as_str().into(), changed.clone()));
        let mut posts: BTreeMap<String, Changed> = BTreeMap::new();
        for (layer, changed) in due_layers(old, goal, runner, &changes)
            .into_iter()
            .chain(unpaid)
        {
            if runner.files.has_script(&layer, "post") {
                posts.entry(layer.to_string()).or_default().extend(changed);
            }
        }
        let has_steps = state
            .steps
            .get(environment)
            .is_some_and(|it| it.values().any(|it| it.state != StepState::Completed));
        let differs = [environment, ""]
            .iter()
            .any(|name| new.content(name) != old.content(name));
        let is_touched = goal.rerun || differs || has_steps || changes.concern(environment);
        if !runner.scope.checks.is_empty()
            && (is_touched || kin.iter().any(|name| unchecked.contains(*name)))
        {
            state.owed.checks.insert(environment.clone());
        }
        state
            .owed
            .posts
            .extend((!posts.is_empty()).then(|| (environment.clone(), posts)));
    }

    let has_selinux = |runner: &Runner| {
        runner.host.machine.mode == Mode::Live && runner.host.machine.has("/sys/fs/selinux/enforce")
    };
    if runners.first().is_some_and(has_selinux) {
        let created = plan
            .changes
            .iter()
            .filter(|it| !it.after.is_absent() && !it.before.is_like(&it.after.body));
        state
            .owed
            .labels
            .extend(created.map(|change| change.path.to_string()));
    }
}

/// A service that is no longer declared may go on running, so the old lists count too.
fn add_for_services(state: &mut State, old: &Generation, new: &Generation, changes: &Changes) {
    let known: BTreeSet<&String> = old
        .scopes()
        .flat_map(|scope| &scope.services)
        .map(|service| &service.name)
        .collect();
    for service in old
        .scopes()
        .chain(new.scopes())
        .flat_map(|scope| &scope.services)
    {
        if !changes.within(&service.restart).is_empty() {
            state.owed.nudge(&service.name, Nudge::Restart);
        } else if !changes.within(&service.reload).is_empty() {
            state.owed.nudge(&service.name, Nudge::Reload);
        } else if !known.contains(&service.name) {
            state.owed.nudge(&service.name, Nudge::Start);
        }
    }
    state.owed.daemon_reload |= changes
        .paths()
        .any(|path| crate::system::services::is_unit_path(path.as_str()));
}
