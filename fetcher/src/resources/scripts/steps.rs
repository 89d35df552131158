//! Steps: which are due, running them in order, and how far each has come.

use super::Runner;
use crate::os::clock;
use crate::os::process::Program;
use crate::remote::download::Download;
use crate::remote::{Remote, checkin, peers};
use crate::resources::packages;
use crate::resources::packages::Timing;
use crate::state::fault::Fault;
use crate::state::generation::Generation;
use crate::state::{State, StateFile, StepRecord};
use imprint_format::action::{Stage, Step, TYPES_LAYER, Work};
use imprint_format::bundle::Deliveries;
use imprint_format::bundle::Scope;
use imprint_format::checkin::{Cause, StepReport, StepState};
use imprint_format::due::{Due, PathList, StepHistory};

/// How steps hear from other hosts, and are heard by them.
pub struct Fleet<'a> {
    pub remote: &'a Remote,
    /// Called just before a step starts.
    pub report_progress: &'a dyn Fn(&State),
}

/// How far the steps of one stage have come.
#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    Completed,
    /// Some wait for other hosts.
    Waiting,
}

/// Whether a scope is the host's own, or only on offer.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Committed,
    /// At most its `start_load` steps have run.
    Offered,
}

/// Gives each step of one scope and stage a record that says whether it is due.
pub fn schedule<'a>(state: &mut State, due: &Due<'a>, scope: &'a Scope, stage: Stage) {
    let predecessors = due.predecessors(&scope.environment);
    for step in scope.steps.iter().filter(|step| step.stage == stage) {
        let mut holders = std::iter::once(scope).chain(predecessors.iter().map(|it| it.scope));
        let names = due.step_names(&scope.environment, step);
        let earlier = holders.find_map(|holder| {
            names
                .iter()
                .find_map(|name| find(state, &holder.environment, name))
        });
        let record = next_record(step, earlier, due);
        state
            .steps
            .entry(scope.environment.clone())
            .or_default()
            .insert(step.name.clone(), record);
    }
}

/// Counts the irreversible steps as done. An old migration must not run on what a newer one has left.
pub fn pass_over_irreversible(state: &mut State, scope: &Scope, stage: Stage) {
    let Some(records) = state.steps.get_mut(&scope.environment) else {
        return;
    };
    for step in scope
        .steps
        .iter()
        .filter(|it| it.irreversible && it.stage == stage)
    {
        if let Some(record) = records.get_mut(&step.name) {
            record.state = StepState::Completed;
            record.changed.clear();
            record.waiting_for = None;
            record.waiting_since = None;
        }
    }
}

fn next_record(step: &Step, earlier: Option<&StepRecord>, due: &Due) -> StepRecord {
    let history = match earlier {
        None => StepHistory::Never,
        Some(record) if record.completed_once && step.once => {
            StepHistory::CompletedOnce(record.digest)
        }
        Some(record) if record.state == StepState::Completed => {
            StepHistory::Completed(record.digest)
        }
        Some(_) => StepHistory::Unfinished,
    };
    let mut record = StepRecord {
        digest: step.digest,
        state: StepState::Completed,
        completed_once: matches!(history, StepHistory::CompletedOnce(_)),
        changed: PathList::new(),
        waiting_for: None,
        waiting_since: None,
    };
    if due.step(step, history) {
        record.state = StepState::New;
        record.changed = due.changes.within(&step.on_change);
    }
    if let Some(earlier) = earlier.filter(|_| history == StepHistory::Unfinished) {
        record.changed.extend(earlier.changed.iter().cloned());
        if earlier.digest == step.digest {
            record.waiting_for = earlier.waiting_for.clone();
            record.waiting_since = earlier.waiting_since;
        }
    }
    record
}

/// Drops the records of steps that `generation` does not have, in the environments that are not
/// `spared`. A `once` step that has completed is remembered for good.
pub fn forget_others(state: &mut State, generation: &Generation, spared: impl Fn(&str) -> bool) {
    for (environment, records) in state.steps.iter_mut().filter(|(name, _)| !spared(name)) {
        let steps = generation
            .scope(environment)
            .map_or(&[][..], |stored| &stored.scope.steps);
        records.retain(|name, record| {
            record.completed_once || steps.iter().any(|step| step.name == *name)
        });
    }
    state.steps.retain(|_, records| !records.is_empty());
}

/// Runs the steps of one stage that are due and need not wait.
pub fn run(
    state: &mut StateFile,
    runner: &Runner,
    stage: Stage,
    standing: Standing,
    fleet: &Fleet,
) -> Result<Progress, Fault> {
    let environment = &runner.scope.environment;
    let generation = (standing == Standing::Committed).then_some(state.current);
    let mut progress = Progress::Completed;
    for step in runner.scope.steps.iter().filter(|step| step.stage == stage) {
        let Some(mut record) = unfinished(state, environment, &step.name).cloned() else {
            continue;
        };
        let save = |state: &mut StateFile, record: &StepRecord| {
            state
                .steps
                .entry(environment.clone())
                .or_default()
                .insert(step.name.clone(), record.clone());
            state.save()
        };
        let earlier = step
            .after
            .iter()
            .find(|name| unfinished(state, environment, name).is_some());
        record.waiting_for = match earlier {
            Some(name) => Some(format!("the step {name}")),
            None => peers::waiting_for(
                fleet.remote,
                checkin::address(fleet.remote, state),
                runner.scope,
                step,
            ),
        };
        if record.waiting_for.is_some() {
            record.waiting_since.get_or_insert_with(clock::now);
            progress = Progress::Waiting;
            save(state, &record)?;
            continue;
        }
        record.state = StepState::Processing;
        record.waiting_since = None;

        save(state, &record)?;
        (fleet.report_progress)(state);

        if let Some(fault) = Fault::catch(perform(
            state,
            runner,
            step,
            &record.changed,
            fleet,
            generation,
        ))? {
            record.state = StepState::Failed;
            save(state, &record)?;
            return Err(fault);
        }
        record.state = StepState::Completed;
        record.completed_once = step.once;
        record.changed.clear();
        save(state, &record)?;
    }
    Ok(progress)
}

/// `generation` is the one that the step runs for, if that has been committed.
fn perform(
    state: &mut StateFile,
    runner: &Runner,
    step: &Step,
    changed: &PathList,
    fleet: &Fleet,
    generation: Option<u64>,
) -> Result<(), Fault> {
    if let Some(when) = &step.when {
        let title = runner.title(&format!("the condition of the step {}", step.name));
        let condition = runner.prepare_command(&title, &step.layer, when, changed)?;
        let finished = runner.run(for_step(runner, step, condition))?;
        match finished.code() {
            Some(0) => {}
            Some(_) => return Ok(()),
            // It gave no answer, which is not the same as no.
            None => return runner.show_and_judge(finished),
        }
    }
    let title = runner.title(&format!("the step {}", step.name));
    if step.irreversible {
        check_directory(runner, step, &title)?;
        state.irreversible.add(runner.scope, &step.name, generation);
        state.save()?;
    }
    let program = match &step.work {
        Work::Packages(list) => {
            let download = Download {
                remote: fleet.remote,
                store: runner.store,
                deliveries: &Deliveries::new(),
            };
            let timing = generation.map_or(Timing::BeforeCommit, |_| Timing::Arrived);
            return packages::apply_step(&download, state, runner.scope, list, timing);
        }
        Work::Run(command) => runner.prepare_command(&title, &step.layer, command, changed)?,
        Work::Typed { name, data } => runner
            .prepare_script(&title, &step.layer, TYPES_LAYER, name, changed)?
            .input(data.as_str()),
    };
    runner.complete(&title, for_step(runner, step, program))
}

/// A step that cannot even start has done nothing that would bar the way back.
fn check_directory(runner: &Runner, step: &Step, title: &str) -> Result<(), Fault> {
    let machine = runner.store.machine;
    // An absolute link leads to one place in a chroot, and to another outside it.
    let is_missing = |path: &&str| !machine.has(path) && !machine.disk.outside(path).exists();
    let directory = step.directory.as_ref().map(|it| it.as_str());
    match directory.filter(is_missing) {
        Some(path) => Err(Fault::in_scope(
            &runner.scope.environment,
            Cause::Script,
            format!("{title} cannot start: there is no directory {path}"),
        )),
        None => Ok(()),
    }
}

/// Gives `program` the step's name, directory and time limit.
fn for_step<'a>(runner: &Runner, step: &Step, program: Program<'a>) -> Program<'a> {
    let program = program
        .timeout(step.timeout.unwrap_or(runner.timeout))
        .env("IMPRINT_STEP", &step.name);
    match &step.directory {
        Some(directory) => program.directory(runner.visible(directory.as_str())),
        None => program,
    }
}

/// Whether no step of `scope` is due, waiting or failed.
pub fn have_completed(state: &State, scope: &Scope) -> bool {
    scope
        .steps
        .iter()
        .all(|step| unfinished(state, &scope.environment, &step.name).is_none())
}

/// Whether an irreversible step of `scope` has yet to run.
pub fn has_irreversible_due(state: &State, scope: &Scope) -> bool {
    scope.steps.iter().any(|step| {
        step.irreversible && unfinished(state, &scope.environment, &step.name).is_some()
    })
}

fn find<'a>(state: &'a State, environment: &str, name: &str) -> Option<&'a StepRecord> {
    state.steps.get(environment)?.get(name)
}

fn unfinished<'a>(state: &'a State, environment: &str, name: &str) -> Option<&'a StepRecord> {
    find(state, environment, name).filter(|record| record.state != StepState::Completed)
}

/// How far each step of `scope` has come. One that the host has not reached in this form is new.
pub fn reports(state: &State, scope: &Scope, standing: Standing) -> Vec<StepReport> {
    let report = |step: &Step| {
        let is_reached = standing == Standing::Committed || step.stage == Stage::StartLoad;
        let record = find(state, &scope.environment, &step.name)
            .filter(|it| it.digest == step.digest && is_reached);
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
