//! Steps: which are due, running them in order, and how far each has come.

use super::{Changes, waits};
use crate::fault::Fault;
use crate::run::Program;
use crate::run::script::Runner;
use crate::session::Session;
use crate::state::generation::Generation;
use crate::state::{State, StepRecord};
use crate::system::packages;
use crate::transition::Goal;
use crate::{checkin, clock};
use anyhow::Result;
use imprint_format::action::{Stage, Step, TYPES_LAYER, Work};
use imprint_format::bundle::Scope;
use imprint_format::checkin::{StepReport, StepState};

/// Marks the steps of one stage that are due as new.
pub fn schedule(state: &mut State, old: &Generation, goal: &Goal, stage: Stage, changes: &Changes) {
    for scope in goal.generation.scopes() {
        let environment = &scope.environment;
        if stage == Stage::StartLoad && goal.leaves_waiting(state, environment) {
            continue;
        }
        let kin = goal
            .generation
            .ancestry(environment, old)
            .map(|share| &share.scope.environment);
        let kin: Vec<&String> = [environment].into_iter().chain(kin).collect();
        for step in scope.steps.iter().filter(|step| step.stage == stage) {
            let earlier = kin
                .iter()
                .find_map(|name| state.steps.get(*name)?.get(&step.name));
            let record = scheduled(step, earlier, changes, goal.rerun);
            state
                .steps
                .entry(environment.clone())
                .or_default()
                .insert(step.name.clone(), record);
        }
    }
}

fn scheduled(
    step: &Step,
    earlier: Option<&StepRecord>,
    changes: &Changes,
    rerun: bool,
) -> StepRecord {
    let unfinished = earlier.filter(|record| record.state != StepState::Completed);
    let is_same = earlier.is_some_and(|record| record.digest == step.digest);
    let spent = step.once && earlier.is_some_and(|record| record.spent);
    let mut changed = changes.within(&step.on_change);
    let is_called_for = if step.on_change.is_empty() {
        !is_same
    } else {
        !changed.is_empty()
    };
    let is_due = !spent && (rerun || is_called_for || unfinished.is_some());
    changed.extend(
        unfinished
            .iter()
            .flat_map(|record| record.changed.iter().cloned()),
    );
    let unfinished = unfinished.filter(|_| is_same && is_due);
    StepRecord {
        digest: step.digest,
        state: if is_due {
            StepState::New
        } else {
            StepState::Completed
        },
        spent,
        changed: if is_due { changed } else { Default::default() },
        waiting_for: unfinished.and_then(|record| record.waiting_for.clone()),
        waiting_since: unfinished.and_then(|record| record.waiting_since),
    }
}

/// Drops the records of steps that the goal does not have. One that may run only once is remembered.
pub fn forget_others(state: &mut State, goal: &Goal) {
    let mut all = std::mem::take(&mut state.steps);
    for (environment, records) in all
        .iter_mut()
        .filter(|(name, _)| !goal.leaves_waiting(state, name))
    {
        let steps = goal
            .generation
            .share(environment)
            .map_or(&[][..], |share| &share.scope.steps);
        records.retain(|name, record| record.spent || steps.iter().any(|step| step.name == *name));
    }
    all.retain(|_, records| !records.is_empty());
    state.steps = all;
}

/// Runs what is due and need not wait. Returns whether all steps of the stage have completed.
pub fn run(session: &mut Session, runner: &Runner, stage: Stage) -> Result<bool> {
    let environment = &runner.scope.environment;
    let mut all_completed = true;
    for step in runner.scope.steps.iter().filter(|step| step.stage == stage) {
        let Some(mut record) = record(&session.state, environment, &step.name).cloned() else {
            continue;
        };
        if record.state == StepState::Completed {
            continue;
        }
        let set = |session: &mut Session, record: &StepRecord| {
            session
                .state
                .steps
                .entry(environment.clone())
                .or_default()
                .insert(step.name.clone(), record.clone());
            session.save()
        };
        let is_open = |name: &&String| {
            self::record(&session.state, environment, name)
                .is_some_and(|it| it.state != StepState::Completed)
        };
        let earlier = step
            .after
            .iter()
            .find(is_open)
            .map(|name| format!("the step {name}"));
        record.waiting_for = earlier.or_else(|| waits::unmet(session, runner.scope, step));
        if record.waiting_for.is_some() {
            record.waiting_since.get_or_insert_with(clock::now);
            all_completed = false;
            set(session, &record)?;
            continue;
        }
        (record.state, record.waiting_since) = (StepState::Processing, None);
        set(session, &record)?;
        checkin::progress(session);
        let result = Fault::catch(perform(session, runner, step, &record))?;
        record.state = if result.is_ok() {
            StepState::Completed
        } else {
            StepState::Failed
        };
        record.spent = step.once && result.is_ok();
        record.changed.retain(|_| result.is_err());
        set(session, &record)?;
        result?;
    }
    Ok(all_completed)
}

fn perform(session: &mut Session, runner: &Runner, step: &Step, record: &StepRecord) -> Result<()> {
    let title = runner.title(&format!("the step {}", step.name));
    let place = |program| placed(runner, step, program);
    if let Some(when) = &step.when {
        let title = runner.title(&format!("the condition of the step {}", step.name));
        let finished = runner.run(place(runner.prepare_command(
            &title,
            &step.layer,
            when,
            &record.changed,
        )?))?;
        match finished.code() {
            Some(0) => {}
            Some(_) => return Ok(()),
            // It gave no answer, which is not the same as no.
            None => return runner.conclude(finished),
        }
    }
    let program = match &step.work {
        Work::Packages(list) => {
            return packages::converge(
                session,
                &list
                    .iter()
                    .map(|it| (runner.scope.environment.as_str(), it))
                    .collect::<Vec<_>>(),
            );
        }
        Work::Run(command) => {
            runner.prepare_command(&title, &step.layer, command, &record.changed)?
        }
        Work::Typed { name, data } => runner
            .prepare_script(&title, &step.layer, TYPES_LAYER, name, &record.changed)?
            .input(data.as_str()),
    };
    runner.complete(&title, place(program))
}

fn placed<'a>(runner: &Runner, step: &Step, program: Program<'a>) -> Program<'a> {
    let program = program
        .timeout(step.timeout.unwrap_or(runner.timeout))
        .env("IMPRINT_STEP", &step.name);
    match &step.directory {
        Some(directory) => program.directory(runner.visible(directory.as_str())),
        None => program,
    }
}

fn record<'a>(state: &'a State, environment: &str, name: &str) -> Option<&'a StepRecord> {
    state.steps.get(environment)?.get(name)
}

/// A step that the host has not come to in this form is new.
pub fn reports(state: &State, scope: &Scope, is_committed: bool) -> Vec<StepReport> {
    let report = |step: &Step| {
        let record = record(state, &scope.environment, &step.name);
        let record = record.filter(|it| {
            it.digest == step.digest && (is_committed || step.stage == Stage::StartLoad)
        });
        StepReport {
            name: step.name.clone(),
            state: record.map_or(StepState::New, |record| record.state),
            waiting_for: record.and_then(|record| record.waiting_for.clone()),
            overdue_at: record
                .and_then(|record| Some(record.waiting_since?.saturating_add(step.timeout?))),
        }
    };
    scope.steps.iter().map(report).collect()
}
