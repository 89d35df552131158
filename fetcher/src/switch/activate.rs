//! After a commit: doing what is owed, and seeing whether the host is healthy.

use super::goal::Safeguards;
use super::session::Host;
use super::{health, report, way_back};
use crate::files::target::Target;
use crate::resources::scripts::checks::{self, Occasion};
use crate::resources::scripts::steps::{self, Fleet, Progress, Standing};
use crate::resources::scripts::{Runner, validators};
use crate::resources::{self, Activation, Context, Moment, labels};
use crate::state::StateFile;
use crate::state::fault::Fault;
use crate::state::generation::{Generation, StoredScope};
use imprint_format::action::Stage;
use imprint_format::checkin::Cause;

/// Returns the faults of scopes. A scope that fails goes no further, and the others go on.
pub fn run<'m>(
    host: &Host<'m>,
    state: &mut StateFile<'m>,
    current: &Generation,
    target: &Target,
    safeguards: Safeguards,
) -> Result<Vec<Fault>, Fault> {
    let runners = host.script_setting().runners(current, target);
    let mut activation = Activation::default();
    if safeguards.skips_checks {
        state.owed.validators.clear();
        state.owed.checks.clear();
    }
    labels::apply(host.machine, &mut state.owed)?;
    resources::activate(
        Moment::Committed,
        Context {
            machine: host.machine,
            generation: current,
            state,
        },
        &mut activation,
    )?;
    for runner in &runners {
        activation.attempt(runner, || validate_and_post(state, runner))?;
    }
    resources::activate(
        Moment::AfterPost,
        Context {
            machine: host.machine,
            generation: current,
            state,
        },
        &mut activation,
    )?;

    // After an irreversible step it would be too late to find that the host is cut off.
    let is_last_chance = current
        .declarations()
        .any(|scope| steps::has_irreversible_due(state, scope));
    if is_last_chance && state.owed.way_back.mirror && !activation.has_any_failed() {
        activation.faults.extend(way_back::reach_mirror(host).err());
    }
    let fleet = Fleet {
        remote: &host.remote,
        report_progress: &|state| report::send_progress(host, state, current),
    };
    for (runner, stored) in runners.iter().zip(&current.scopes) {
        let mut progress = Progress::Waiting;
        activation.attempt(runner, || {
            steps::run(state, runner, Stage::PostLoad, Standing::Committed, &fleet)
                .map(|it| progress = it)
        })?;
        if progress == Progress::Completed && !safeguards.skips_checks {
            activation.faults.extend(run_checks(state, runner, stored)?);
        }
    }
    resources::activate(
        Moment::AfterChecks,
        Context {
            machine: host.machine,
            generation: current,
            state,
        },
        &mut activation,
    )?;

    // After a crash nobody is there to confirm any more, so only the run that was asked to waits.
    if std::mem::take(&mut state.owed.way_back.ssh)
        && safeguards.awaits_confirmation
        && !activation.has_any_failed()
    {
        activation
            .faults
            .extend(Fault::catch(way_back::await_confirmation(host.machine))?);
    }
    state.skipped_checks = safeguards.skips_checks;
    // A failure is saved together with its consequence, so that a kill in between cannot confirm it.
    if !activation.has_any_failed() {
        state.save()?;
    }
    if state.owed.way_back.mirror && !activation.has_any_failed() {
        match way_back::reach_mirror(host) {
            Ok(()) => state.note_mirror_reached(),
            Err(fault) => activation.faults.push(fault),
        }
    }
    confirm(host, state, current, &mut activation)?;
    Ok(activation.faults)
}

/// Lets the resources do what cannot be undone, unless the host may yet switch back.
fn confirm<'m>(
    host: &Host<'m>,
    state: &mut StateFile<'m>,
    current: &Generation,
    activation: &mut Activation,
) -> Result<(), Fault> {
    if activation.has_any_failed() || state.skipped_checks || !state.is_at_rest() {
        return Ok(());
    }
    resources::activate(
        Moment::Confirmed,
        Context {
            machine: host.machine,
            generation: current,
            state,
        },
        activation,
    )
}

/// With nothing owed and no file changed, a service may still have stopped, or a check may fail.
pub fn at_rest<'m>(
    host: &Host<'m>,
    state: &mut StateFile<'m>,
    current: &Generation,
    safeguards: Safeguards,
) -> Result<Vec<Fault>, Fault> {
    let mut activation = Activation::default();
    resources::activate(
        Moment::AfterPost,
        Context {
            machine: host.machine,
            generation: current,
            state,
        },
        &mut activation,
    )?;
    if !safeguards.skips_checks {
        let occasion = health::next_occasion(state);
        activation.faults.extend(health::run_checks(
            host,
            state,
            current,
            occasion,
            |_, _| true,
        )?);
    }
    state.skipped_checks = safeguards.skips_checks;
    state.save()?;
    confirm(host, state, current, &mut activation)?;
    Ok(activation.faults)
}

fn validate_and_post(state: &mut StateFile, runner: &Runner) -> Result<(), Fault> {
    let environment = &runner.scope.environment;
    if state.owed.validators.contains(environment) {
        validators::after_commit(runner)?;
        state.owed.validators.remove(environment);
    }
    for layer in &runner.scope.layers {
        let Some(posts) = state.owed.posts.get_mut(environment) else {
            break;
        };
        if let Some(changed) = posts.get(&*layer.name) {
            runner.script(&layer.name, "post", changed)?;
            posts.remove(&*layer.name);
            state.owed.posts.retain(|_, posts| !posts.is_empty());
            state.save()?;
        }
    }
    Ok(())
}

fn run_checks(
    state: &mut StateFile,
    runner: &Runner,
    stored: &StoredScope,
) -> Result<Vec<Fault>, Fault> {
    let environment = &runner.scope.environment;
    let occasion = if state.owed.checks.contains(environment) {
        Occasion::Change
    } else {
        health::next_occasion(state)
    };
    state.save()?;
    let faults = checks::run(state, runner, stored, occasion, |_| true)?;
    // A change that has failed its check stays unjudged until it is taken back, even across a crash.
    let has_failed_trial =
        state.verdict.fallback().is_some() && faults.iter().any(|it| it.cause == Cause::Check);
    if !has_failed_trial {
        state.owed.checks.remove(environment);
    }
    Ok(faults)
}
