//! The one path from what the host holds to a generation: for a switch, a rollback, a repair and a
//! switch-back alike. The numbers are those of "Switch protocol" in `SPEC.md`.

mod programs;

use super::goal::{self, Goal, Safeguards};
use super::session::Session;
use super::{activate, owed, record, roles};
use crate::files::plan::Plan;
use crate::files::target::Target;
use crate::files::{Commit, Files, Survey};
use crate::os::output;
use crate::os::signals::{self, NextRun};
use crate::resources::Purpose;
use crate::resources::scripts;
use crate::resources::{self, Context, Pass, labels};
use crate::state::fault::{Blame, Fault};
use crate::state::history::{Event, EventKind};
use crate::state::stamps::Stamps;
use crate::state::{State, reserve};
use imprint_format::bundle::Deliveries;
use imprint_format::due::Rerun;

/// How a transition ended.
#[derive(Debug)]
pub enum Outcome {
    /// The host has the goal's files. These faults came after the commit, or did not stop it.
    Arrived(Vec<Fault>),
    /// The `start_load` steps of this environment wait for other hosts, so nothing was committed.
    Waiting(String),
    /// A scope's fault stopped it.
    Rejected(Fault),
    /// Something that is no scope's fault stopped it, before the commit or after.
    Aborted(Fault),
}

/// Takes the host to `goal`.
pub fn run(session: &mut Session, goal: &Goal) -> Outcome {
    let mut result = run_once(session, goal);
    let damaged = session.host.store.take_damaged();
    if result
        .as_ref()
        .is_err_and(|fault| fault.blame == Blame::Nobody)
        && !damaged.is_empty()
    {
        result = session.recover().map_err(Fault::from).and_then(|()| {
            for path in damaged
                .into_iter()
                .map(|id| session.host.store.pack_path(id))
            {
                output::warning(format!("{path} is damaged; getting it again"));
                session.host.machine.disk.remove(&path)?;
            }
            run_once(session, goal)
        });
    }
    result.unwrap_or_else(|fault| match fault.blame {
        Blame::Nobody => Outcome::Aborted(fault),
        Blame::Scope(_) | Blame::AnyScope => Outcome::Rejected(fault),
    })
}

fn run_once(session: &mut Session, goal: &Goal) -> Result<Outcome, Fault> {
    let host = session.host;
    let mut stamps = Stamps::load(host.machine);
    let stays = !goal.is_new
        && goal.generation.number == session.state.current
        && goal.rerun == Rerun::OnlyChanged;
    if stays
        && session.state.is_at_rest()
        && stamps.show_no_drift(host.machine, session.state.commits)
    {
        return activate::at_rest(
            host,
            &mut session.state,
            &session.current,
            session.safeguards,
        )
        .map(Outcome::Arrived);
    }
    if goal.purpose != Purpose::Switch {
        reserve::release_if_short(host.machine)?;
    }
    // 1. Get and verify everything. Only then run anything.
    host.download(goal.deliveries)
        .generation(&goal.generation, &stamps)?;
    signals::defer(if session.state.scheduled {
        NextRun::Scheduled
    } else {
        NextRun::NotScheduled
    })?;
    Transition::open(session, goal.clone(), stamps)?.run()
}

/// At boot, leaves the host wholly on its generation, with labelled files. It runs none of the
/// site's scripts: what is owed is left to the next switch.
pub fn finish_boot(session: &mut Session) -> Result<(), Fault> {
    undo_early_files(session)?;
    labels::apply(session.host.machine, &mut session.state.owed)?;
    Ok(session.state.save()?)
}

/// Takes back the early files of a switch that never came to its commit.
fn undo_early_files(session: &mut Session) -> Result<(), Fault> {
    if !session.state.phase.has_early_files() || session.state.phase.prepared().is_some() {
        return Ok(());
    }
    let deliveries = Deliveries::new();
    let goal = Goal::existing(Purpose::Repair, session.current.clone(), &deliveries);
    let stamps = Stamps::load(session.host.machine);
    let mut transition = Transition::open(session, goal, stamps)?;
    let plan = transition.survey()?.plan;
    let state = transition.state_after(&plan);
    transition.commit(plan, state)
}

/// One transition under way. Its methods hand each stage just the parts that it needs.
struct Transition<'s, 'h> {
    session: &'s mut Session<'h>,
    goal: Goal<'s>,
    files: Files<'h>,
    target: Target,
    /// The faults that have not stopped it.
    tolerated: Vec<Fault>,
}

impl<'s, 'h> Transition<'s, 'h> {
    fn open(
        session: &'s mut Session<'h>,
        mut goal: Goal<'s>,
        stamps: Stamps,
    ) -> Result<Self, Fault> {
        goal.pin(&session.state);
        let (files, target) = goal.open_files(
            &session.host.store,
            &session.state,
            &session.current,
            stamps,
        )?;
        Ok(Self {
            session,
            goal,
            files,
            target,
            tolerated: Vec::new(),
        })
    }

    fn run(mut self) -> Result<Outcome, Fault> {
        let host = self.session.host;
        scripts::check_possible(host.machine, &self.goal.generation)?;
        let mut survey = self.survey()?;
        let changes = goal::changes(&survey.plan, &self.session.state);

        if self.session.state.phase.prepared() != Some(self.goal.generation.identity()) {
            let download = host.download(self.goal.deliveries);
            if let Err(fault) = self.prepare_resources(Pass::Gather(&download)) {
                // Leavers are shut out even by a release that goes no further.
                self.prepare_resources(Pass::Start)?;
                return Err(fault);
            }
            // 2. Uninstall the roles that go, with their files still in place.
            let faults = roles::uninstall(
                host,
                &mut self.session.state,
                &self.session.current,
                &self.goal,
            )?;
            self.tolerated.extend(faults);
            // 3. Early files, accounts, packages, `pre`, and the steps that go before the commit.
            self.prepare_resources(Pass::Start)?;
            if self.commit_early_files()? {
                survey = self.survey()?;
            }
            for pass in [
                Pass::BeforePackages,
                Pass::Packages(&download),
                Pass::AfterPackages,
            ] {
                self.stop_if_asked()?;
                self.prepare_resources(pass)?;
            }
            self.run_pre_scripts(&changes)?;
            owed::schedule_start_load(
                &mut self.session.state,
                &self.goal,
                &self.goal.due(&self.session.current, &changes),
            );
        }
        self.stop_if_asked()?;
        if let Some(environment) = self.run_start_load_steps()? {
            return Ok(Outcome::Waiting(environment));
        }

        // 4. `fix`, then look again, and let the validators judge the result.
        self.run_fix_scripts(&changes)?;
        let survey = self.refresh(survey)?;
        let unvalidated = self.run_validators(&survey.plan)?;
        self.stop_if_asked()?;

        // 5. Install the roles that come, and stop the services that go.
        let runners = host
            .script_setting()
            .runners(&self.goal.generation, &self.target);
        let due = self.goal.due(&self.session.current, &changes);
        let installed = roles::install(&self.session.state, &self.goal, &due, &runners)?;
        self.tolerated.extend(installed.faults);
        self.prepare_resources(Pass::BeforeCommit(&survey.plan))?;
        let survey = self.refresh(survey)?;
        self.tolerate(survey.owners.check())?;

        // 6. Commit the files, together with all that is then owed.
        let mut state = self.state_after(&survey.plan);
        state.owed.validators.extend(unvalidated);
        state.uninstalled = installed.still_owed;
        let left = self.session.current.number;
        let stays = self.goal.course(&self.session.current).stays();
        state.accounts.undo.note_commit(left, stays);
        state.packages.undo.note_commit(left, stays);
        if self.goal.purpose == Purpose::Switch {
            let Safeguards {
                needs_mirror,
                awaits_confirmation,
                ..
            } = self.session.safeguards;
            state.owed.way_back.mirror |= needs_mirror;
            state.owed.way_back.ssh = awaits_confirmation;
        }
        survey.plan.warnings.iter().for_each(output::warning);
        self.commit(survey.plan, state)?;
        let Self {
            session,
            files,
            target,
            mut tolerated,
            ..
        } = self;
        let _ = files.save_stamps(
            &session.current,
            tolerated.is_empty().then_some(session.state.commits),
        );

        // 7. `post`, services and steps. 8. Health checks.
        tolerated.extend(activate::run(
            host,
            &mut session.state,
            &session.current,
            &target,
            session.safeguards,
        )?);
        Ok(Outcome::Arrived(tolerated))
    }

    fn survey(&mut self) -> Result<Survey, Fault> {
        self.goal.survey(
            &self.session.host.store,
            &self.session.state,
            &self.session.current,
            &mut self.files,
            &self.target,
        )
    }

    /// Before its commit a switch can still be given up, unless an irreversible step has started.
    fn stop_if_asked(&self) -> Result<(), Fault> {
        if signals::stop_is_requested()
            && self.goal.purpose == Purpose::Switch
            && self.goal.pinned.is_empty()
        {
            return Err(anyhow::anyhow!("stopped by a signal, before the commit").into());
        }
        Ok(())
    }

    /// Looks again if a program has run since `survey` was made.
    fn refresh(&mut self, survey: Survey) -> Result<Survey, Fault> {
        if survey.is_stale(&self.session.host.machine.disk) {
            self.survey()
        } else {
            Ok(survey)
        }
    }

    fn tolerate(&mut self, result: Result<(), Fault>) -> Result<(), Fault> {
        self.tolerated.extend(self.goal.tolerate(result)?);
        Ok(())
    }

    fn prepare_resources(&mut self, pass: Pass) -> Result<(), Fault> {
        let machine = self.session.host.machine;
        let mut context = Context {
            machine,
            generation: &self.goal.generation,
            state: &mut self.session.state,
        };
        for kind in resources::KINDS {
            self.tolerated.extend(self.goal.tolerate(kind.prepare(
                pass,
                &mut context,
                self.goal.course(&self.session.current),
            ))?);
        }
        Ok(())
    }

    /// Returns whether it changed anything.
    fn commit_early_files(&mut self) -> Result<bool, Fault> {
        let Session {
            host,
            state,
            current,
            changes,
            ..
        } = &mut *self.session;
        if !matches!(self.goal.purpose, Purpose::Switch | Purpose::Repair)
            || !self.target.has_early_files()
        {
            return Ok(false);
        }
        let plan = self
            .files
            .survey_early(&resources::file_sources(
                host.machine,
                state,
                &self.goal.generation,
                self.goal.course(current),
                &self.target,
            )?)?
            .plan;
        if plan.changes.is_empty() {
            return Ok(false);
        }
        let mut next = state.clone();
        if self.goal.purpose == Purpose::Switch {
            next.phase.note_early_files();
        }
        next.changed_early.extend(plan.changed_paths());
        labels::add_owed(host.machine, &plan, &mut next.owed);
        let event = Event::new(EventKind::Early, next.current, "put early files in place");
        changes.extend(self.files.commit(
            state,
            current,
            plan,
            Commit {
                state: next,
                new_generation: None,
                event,
            },
        )?);
        labels::apply(host.machine, &mut state.owed)?;
        Ok(true)
    }

    /// The state with all that `plan` leaves to be done.
    fn state_after(&self, plan: &Plan) -> State {
        let Session {
            host,
            state,
            current,
            ..
        } = &*self.session;
        owed::after_commit(host.machine, state, current, &self.goal, &self.target, plan)
    }

    fn commit(&mut self, plan: Plan, mut next: State) -> Result<(), Fault> {
        let Session {
            host,
            state,
            current,
            changes,
            ..
        } = &mut *self.session;
        let goal = &mut self.goal;
        if goal.is_new {
            goal.generation.number = record::next_number(host.machine, state, &goal.generation)?;
        }
        record::arrive(&mut next, current, goal);
        let commit = Commit {
            state: next,
            new_generation: goal.is_new.then_some(&goal.generation),
            event: record::event(current, goal),
        };
        changes.extend(self.files.commit(state, current, plan, commit)?);
        if goal.generation.number != current.number {
            *current = goal.generation.clone();
        }
        Ok(())
    }
}
