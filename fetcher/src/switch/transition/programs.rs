//! The site's own programs that run before a commit: `pre`, `start_load` steps, `fix` and validators.

use super::Transition;
use crate::files::plan::Plan;
use crate::os::clock;
use crate::resources::Purpose;
use crate::resources::scripts::steps::{self, Fleet, Progress, Standing};
use crate::resources::scripts::{Runner, fix, validators};
use crate::state::fault::Fault;
use crate::switch::session::Session;
use crate::switch::{goal, report};
use imprint_format::action::Stage;
use imprint_format::due::{Changes, Rerun};
use std::collections::BTreeSet;

impl Transition<'_, '_> {
    pub(super) fn run_pre_scripts(&mut self, changes: &Changes) -> Result<(), Fault> {
        let due = self.goal.due(&self.session.current, changes);
        for runner in self
            .session
            .host
            .script_setting()
            .runners(&self.goal.generation, &self.target)
        {
            for (layer, changed) in due.layers(&runner.scope.environment) {
                self.tolerated.extend(self.goal.tolerate(runner.script(
                    &layer.name,
                    "pre",
                    &changed,
                ))?);
            }
        }
        Ok(())
    }

    /// Returns the environment whose steps have to wait for other hosts, if one does.
    pub(super) fn run_start_load_steps(&mut self) -> Result<Option<String>, Fault> {
        let Session {
            host,
            state,
            current,
            ..
        } = &mut *self.session;
        let fleet = Fleet {
            remote: &host.remote,
            report_progress: &|state| report::send_progress(host, state, current),
        };
        let generation = self.goal.generation.clone();
        let standing = if self.goal.purpose == Purpose::Switch {
            Standing::Offered
        } else {
            Standing::Committed
        };
        for runner in host.script_setting().runners(&generation, &self.target) {
            let environment = &runner.scope.environment;
            if self.goal.leaves_waiting(&state.phase, environment) {
                continue;
            }
            let result = steps::run(state, &runner, Stage::StartLoad, standing, &fleet);
            self.goal.pin(state);
            match result {
                Ok(Progress::Waiting) if self.goal.advances(environment) => {
                    state
                        .phase
                        .wait(environment, self.goal.generation.identity());
                    state.save()?;
                    return Ok(Some(environment.clone()));
                }
                result => self.tolerated.extend(self.goal.tolerate(result.map(drop))?),
            }
            state.phase.end_waits(|name| name == environment);
        }
        Ok(None)
    }

    pub(super) fn run_fix_scripts(&mut self, changes: &Changes) -> Result<(), Fault> {
        let Session {
            host,
            state,
            current,
            ..
        } = &*self.session;
        let due = self.goal.due(current, changes);
        let mut results = Vec::new();
        for (stored, files) in self
            .goal
            .generation
            .scopes
            .iter()
            .zip(&mut self.target.scopes)
        {
            let changed = |layer: &str| due.paths_of_layer(&stored.scope.environment, layer);
            let running = fix::Running {
                setting: host.script_setting(),
                changed: &changed,
            };
            let known = if self.goal.rerun == Rerun::Everything {
                &[]
            } else {
                &stored.fixes[..]
            };
            results.push(fix::apply(
                &host.store,
                stored,
                files,
                known,
                Some(&running),
            )?);
        }
        let goal = &mut self.goal;
        for (stored, fixes) in goal.generation.scopes.iter_mut().zip(results) {
            stored.fixes = fixes;
        }
        // A rerun that gives other files makes a generation, so that it can be rolled back.
        if goal.rerun == Rerun::Everything
            && !goal.is_new
            && goal.generation.scopes != current.scopes
        {
            goal.is_new = true;
            goal.generation.parent = state.current;
            goal.generation.time = clock::now();
        }
        Ok(())
    }

    /// Returns the environments whose validators can only run after the commit.
    pub(super) fn run_validators(&mut self, plan: &Plan) -> Result<BTreeSet<String>, Fault> {
        let Session {
            host,
            state,
            current,
            safeguards,
            ..
        } = &*self.session;
        if safeguards.skips_checks {
            return Ok(BTreeSet::new());
        }
        // What the host has run on before needs no validator, and a broken one must not bar the way back.
        let is_forward = match self.goal.purpose {
            Purpose::Switch => true,
            Purpose::Repair => !state.phase.has_early_files(),
            Purpose::SwitchBack | Purpose::Rollback => false,
        };
        let changes = goal::changes(plan, state);
        let due = self.goal.due(current, &changes);
        let is_due = |it: &Runner| {
            is_forward
                && due.validators(it.scope)
                && !self.goal.is_taken_back(&it.scope.environment)
        };
        let mut runners = host
            .script_setting()
            .runners(&self.goal.generation, &self.target);
        runners.retain(is_due);
        match validators::before_commit(&host.store, plan, &due, &runners) {
            // The files have to go in, but nothing is reloaded on them until the validators pass.
            Err(fault) if self.goal.pinned.iter().any(|name| fault.blames(name)) => {
                self.tolerated.push(fault);
                Ok(runners
                    .iter()
                    .map(|runner| runner.scope.environment.clone())
                    .collect())
            }
            result => result,
        }
    }
}
