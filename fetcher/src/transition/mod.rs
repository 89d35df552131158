//! The one path from what the host holds to a generation: for a switch, a rollback, a repair and a
//! switch-back alike. The numbers are those of "Switch protocol" in `SPEC.md`.

mod arrival;
pub mod roles;

use crate::activate::{self, Changes, owed, steps};
use crate::download::Download;
use crate::fault::Fault;
use crate::files::{Files, Move, Survey};
use crate::plan::Retreat;
use crate::run::script::{self, Runner};
use crate::session::{Host, Session};
use crate::state::generation::Generation;
use crate::state::history::Event;
use crate::state::stamps::Stamps;
use crate::state::store::Damaged;
use crate::state::{State, reserve};
use crate::system::{packages, services, users};
use crate::target::Target;
use crate::{clock, fix, say, validate};
use anyhow::{Result, bail};
use imprint_format::action::Stage;
use imprint_format::bundle::Deliveries;
use std::collections::BTreeSet;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Switch,
    Repair,
    SwitchBack,
    Rollback,
}

#[derive(Clone)]
pub struct Goal<'a> {
    pub purpose: Purpose,
    pub generation: Generation,
    /// It has yet to get a number.
    pub is_new: bool,
    /// The generation to go back to, wholly or for `returning`.
    pub base: u64,
    /// Of a new generation, the environments that are as in `base`.
    pub returning: BTreeSet<String>,
    /// Run every script, changed or not.
    pub rerun: bool,
    pub deliveries: &'a Deliveries,
}

/// A scope's `start_load` steps wait for other hosts, so nothing was committed.
#[derive(Debug, thiserror::Error)]
#[error("waiting for other hosts")]
pub struct Waiting(pub String);

impl<'a> Goal<'a> {
    /// To a generation that the host already has.
    pub fn existing(purpose: Purpose, generation: Generation, deliveries: &'a Deliveries) -> Self {
        let (base, returning) = (generation.number, BTreeSet::new());
        Self {
            purpose,
            generation,
            is_new: false,
            base,
            returning,
            rerun: false,
            deliveries,
        }
    }

    /// Whether `environment` is going back because it failed, and not because someone asked.
    fn is_taken_back(&self, environment: &str) -> bool {
        self.purpose == Purpose::SwitchBack
            || self.purpose == Purpose::Switch && self.returning.contains(environment)
    }

    /// Whether the step records of `environment` belong to an offer that waits, and not to this goal.
    pub fn leaves_waiting(&self, state: &State, environment: &str) -> bool {
        state.waiting.contains(environment)
            && (self.purpose != Purpose::Switch || self.returning.contains(environment))
    }

    pub fn retreat(&self, session: &Session) -> Result<Option<Retreat>> {
        let has_left = self.base != session.state.current || session.state.early;
        let is_whole = !self.is_new && self.base == self.generation.number;
        if !has_left || !is_whole && self.returning.is_empty() {
            return Ok(None);
        }
        let modes = session
            .host
            .machine
            .load(&Generation::modes_file(self.base))?
            .unwrap_or_default();
        Ok(Some(Retreat {
            environments: (!is_whole).then(|| self.returning.clone()),
            modes,
        }))
    }
}

/// Returns the faults that did not stop it. One that did, before the commit, is the error.
pub fn run(session: &mut Session, goal: &Goal) -> Result<Vec<Fault>> {
    let result = run_once(session, goal.clone());
    let Some(Damaged(pack)) = result.as_ref().err().and_then(|error| error.downcast_ref()) else {
        return result;
    };
    say::warning(format!("{pack} is damaged; getting it again"));
    session.recover()?;
    session.host.machine.disk.remove(pack)?;
    run_once(session, goal.clone())
}

fn run_once(session: &mut Session, mut goal: Goal) -> Result<Vec<Fault>> {
    let (host, timeout) = (session.host, session.script_timeout());
    let mut stamps = Stamps::load(host.machine);
    let stays = !goal.is_new && goal.generation.number == session.state.current;
    if stays
        && !goal.rerun
        && session.state.is_at_rest()
        && stamps.are_settled(host.machine, session.state.commits)
    {
        return activate::at_rest(session);
    }
    if goal.purpose != Purpose::Switch {
        reserve::release_if_short(host.machine)?;
    }
    let mut faults = Faults {
        goal: &goal.clone(),
        tolerated: Vec::new(),
    };

    // 1. Get and verify everything. Only then run anything.
    Download {
        host,
        deliveries: goal.deliveries,
    }
    .generation(&goal.generation, &stamps)?;
    let (mut files, mut target) = Files::open(session, &mut goal, stamps)?;
    script::check_possible(host.machine, &goal.generation)?;
    let mut survey = files.survey(&goal.generation, &target)?;
    let changes = Changes::of(&survey.plan, &goal.generation).with(&session.state.changed_early);
    let due = |runner: &Runner| owed::due_layers(&session.current, &goal, runner, &changes);
    let due: Vec<_> = runners(host, &goal.generation, &target, timeout)
        .iter()
        .map(due)
        .collect();

    if session.state.prepared != Some(goal.generation.identity()) {
        // 2. Uninstall the roles that go, with their files still in place.
        roles::uninstall(session, &goal, &mut faults)?;
        // 3. Early files, accounts, packages, `pre`, and the steps that go before the commit.
        services::note_how_found(session, &goal.generation)?;
        if commit_early(session, &mut files, &goal, &target)? {
            survey = files.survey(&goal.generation, &target)?;
        }
        faults.sort(users::converge(host.machine, &goal.generation, false))?;
        faults.sort(packages::converge(
            session,
            &packages::declared(&goal.generation),
        ))?;
        faults.sort(users::converge(host.machine, &goal.generation, true))?;
        for (runner, layers) in runners(host, &goal.generation, &target, timeout)
            .iter()
            .zip(&due)
        {
            layers.iter().try_for_each(|(layer, changed)| {
                faults.sort(runner.script(layer, "pre", changed))
            })?;
        }
        steps::schedule(
            &mut session.state,
            &session.current,
            &goal,
            Stage::StartLoad,
            &changes,
        );
    }
    start_load(session, &goal, &target, &mut faults)?;

    // 4. `fix`, then look again, and let the validators judge the result.
    if run_fixes(session, &mut goal, &mut target, &changes)? || survey.is_stale() {
        survey = files.survey(&goal.generation, &target)?;
    }
    let runners = runners(host, &goal.generation, &target, timeout);
    let unvalidated = run_validators(session, &goal, &survey, &runners)?;

    // 5. Install the roles that come, and stop the services that go.
    let uninstalled = roles::install(session, &goal, &runners, &changes, &mut faults)?;
    services::retire(session, &goal.generation, &survey.plan)?;
    if survey.is_stale() {
        survey = files.survey(&goal.generation, &target)?;
    }
    faults.sort(survey.owners.check())?;

    // 6. Commit the files, together with all that is then owed.
    let mut state = session.state.clone();
    owed::add(&mut state, &session.current, &goal, &runners, &survey.plan);
    state.owed.validators.extend(unvalidated);
    state.dismantled = uninstalled;
    survey.plan.warnings.iter().for_each(say::warning);
    let next = arrival::record(session, &goal, state)?;
    files.commit(session, survey.plan, next)?;
    let _ = files.settle(session, faults.tolerated.is_empty());

    // 7. `post`, services and steps. 8. Health checks.
    faults.tolerated.extend(activate::run(session, &runners)?);
    Ok(faults.tolerated)
}

/// A fault stops a switch. It must not keep a host from going back or from being repaired.
struct Faults<'a> {
    goal: &'a Goal<'a>,
    tolerated: Vec<Fault>,
}

impl Faults<'_> {
    fn sort(&mut self, result: Result<()>) -> Result<()> {
        match Fault::catch(result)? {
            Err(fault)
                if self.goal.purpose == Purpose::Switch
                    && !self.goal.is_taken_back(&fault.environment) =>
            {
                bail!(fault)
            }
            result => self.tolerated.extend(result.err()),
        }
        Ok(())
    }
}

pub fn runners<'a>(
    host: &'a Host,
    generation: &'a Generation,
    target: &'a Target,
    timeout: u64,
) -> Vec<Runner<'a>> {
    generation
        .scopes()
        .zip(&target.scopes)
        .map(|(scope, files)| Runner {
            host,
            scope,
            files,
            timeout,
        })
        .collect()
}

/// Returns whether it changed anything.
fn commit_early(
    session: &mut Session,
    files: &mut Files,
    goal: &Goal,
    target: &Target,
) -> Result<bool> {
    if !matches!(goal.purpose, Purpose::Switch | Purpose::Repair) {
        return Ok(false);
    }
    let Some(Survey { plan, .. }) = files
        .survey_early(&goal.generation, target)?
        .filter(|it| !it.plan.changes.is_empty())
    else {
        return Ok(false);
    };
    let mut state = session.state.clone();
    state.early |= goal.purpose == Purpose::Switch;
    state
        .changed_early
        .extend(Changes::of(&plan, &goal.generation).into_paths());
    let event = Event::new("early", state.current, "put early files in place");
    files
        .commit(
            session,
            plan,
            Move {
                state,
                generation: None,
                is_new: false,
                event,
            },
        )
        .map(|()| true)
}

fn start_load(
    session: &mut Session,
    goal: &Goal,
    target: &Target,
    faults: &mut Faults,
) -> Result<()> {
    for runner in runners(
        session.host,
        &goal.generation,
        target,
        session.script_timeout(),
    ) {
        let environment = &runner.scope.environment;
        if goal.leaves_waiting(&session.state, environment) {
            continue;
        }
        let mut finished = true;
        faults.sort(steps::run(session, &runner, Stage::StartLoad).map(|all| finished = all))?;
        if !finished && goal.purpose == Purpose::Switch && !goal.is_taken_back(environment) {
            session.state.prepared = Some(goal.generation.identity());
            session.state.waiting.insert(environment.clone());
            session.save()?;
            bail!(Waiting(environment.clone()));
        }
        session.state.waiting.remove(environment);
    }
    Ok(())
}

/// Returns whether any script ran.
fn run_fixes(
    session: &Session,
    goal: &mut Goal,
    target: &mut Target,
    changes: &Changes,
) -> Result<bool> {
    let before = crate::run::programs_run();
    for (share, files) in goal.generation.shares.iter_mut().zip(&mut target.scopes) {
        let changed = |layer: &str| changes.of_layer(&share.scope.environment, layer);
        let running = fix::Running {
            timeout: session.script_timeout(),
            changed: &changed,
        };
        let known = if goal.rerun { &[] } else { &share.fixes[..] };
        share.fixes = fix::apply(session.host, share, files, known, Some(&running))?;
    }
    if goal.rerun && !goal.is_new && goal.generation.shares != session.current.shares {
        (goal.is_new, goal.generation.parent, goal.generation.time) =
            (true, session.state.current, clock::now());
    }
    Ok(before != crate::run::programs_run())
}

/// What the host has run on before needs no validator, and a broken one must not bar the way back.
fn run_validators(
    session: &Session,
    goal: &Goal,
    survey: &Survey,
    runners: &[Runner],
) -> Result<BTreeSet<String>> {
    let changes = Changes::of(&survey.plan, &goal.generation).with(&session.state.changed_early);
    let is_forward =
        goal.purpose == Purpose::Switch || goal.purpose == Purpose::Repair && !session.state.early;
    let is_due = |runner: &&Runner| {
        let (environment, validators) = (&runner.scope.environment, &runner.scope.validators);
        let is_new = session
            .current
            .share(environment)
            .is_none_or(|share| share.scope.validators != *validators);
        let is_touched = goal.rerun || is_new || changes.concern(environment);
        is_forward && !validators.is_empty() && is_touched && !goal.is_taken_back(environment)
    };
    let due: Vec<Runner> = runners.iter().filter(is_due).copied().collect();
    validate::before_commit(session.host, &survey.plan, &changes, &due)
}

/// At boot, takes back the early files of a switch that never came to its commit. What is then owed
/// is left to the next switch.
pub fn undo_early_files(session: &mut Session) -> Result<()> {
    if !session.state.early || session.state.prepared.is_some() {
        return Ok(());
    }
    let (host, deliveries) = (session.host, Deliveries::new());
    let mut goal = Goal::existing(Purpose::Repair, session.current.clone(), &deliveries);
    let (mut files, target) = Files::open(session, &mut goal, Stamps::load(host.machine))?;
    let plan = files.survey(&goal.generation, &target)?.plan;
    let mut state = session.state.clone();
    owed::add(
        &mut state,
        &session.current,
        &goal,
        &runners(host, &goal.generation, &target, 0),
        &plan,
    );
    let next = arrival::record(session, &goal, state)?;
    files.commit(session, plan, next)
}
