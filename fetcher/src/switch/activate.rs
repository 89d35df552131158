//! After a commit: doing what is owed, and seeing whether the host is healthy.

use super::report;
use super::session::Host;
use crate::files::target::Target;
use crate::os::machine::Machine;
use crate::resources::scripts::steps::{self, Fleet, Progress};
use crate::resources::scripts::{Runner, checks, validators};
use crate::resources::{self, Activation, Context, labels};
use crate::state::StateFile;
use crate::state::fault::Fault;
use crate::state::generation::Generation;
use imprint_format::action::Stage;
use std::time::{Duration, Instant};

/// A reload returns before the daemon has taken it, and a check made at once would pass on the old
/// configuration.
const SETTLING: Duration = Duration::from_secs(1);

/// Returns the faults of scopes. A scope that fails goes no further, and the others go on.
pub fn run<'m>(
    host: &Host<'m>,
    state: &mut StateFile<'m>,
    current: &Generation,
    target: &Target,
) -> Result<Vec<Fault>, Fault> {
    let runners = host.script_setting(state).runners(current, target);
    let mut activation = Activation::default();
    labels::apply(host.machine, &mut state.owed)?;
    for runner in &runners {
        activation
            .faults
            .extend(Fault::catch(validate_and_post(state, runner))?);
    }
    activate_resources(
        Context {
            machine: host.machine,
            generation: current,
            state,
        },
        &mut activation,
    )?;

    let fleet = Fleet {
        remote: &host.remote,
        report_progress: &|state| report::send_progress(host, state, current),
    };
    for runner in &runners {
        if !activation.has_failed(&runner.scope.environment) {
            activation.faults.extend(Fault::catch(steps_and_checks(
                state,
                runner,
                &fleet,
                activation.last_start,
            ))?);
        }
    }
    state.save()?;
    Ok(activation.faults)
}

/// With nothing owed and no file changed, a service may still have stopped.
pub fn at_rest<'m>(
    machine: &'m Machine,
    state: &mut StateFile<'m>,
    current: &Generation,
) -> Result<Vec<Fault>, Fault> {
    let mut activation = Activation::default();
    activate_resources(
        Context {
            machine,
            generation: current,
            state,
        },
        &mut activation,
    )?;
    state.save()?;
    Ok(activation.faults)
}

fn activate_resources(mut context: Context, activation: &mut Activation) -> Result<(), Fault> {
    for kind in resources::KINDS {
        let fault = Fault::catch(kind.activate(&mut context, activation))?;
        activation.faults.extend(fault);
    }
    Ok(())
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

fn steps_and_checks(
    state: &mut StateFile,
    runner: &Runner,
    fleet: &Fleet,
    last_start: Option<Instant>,
) -> Result<(), Fault> {
    let environment = &runner.scope.environment;
    let progress = steps::run(state, runner, Stage::PostLoad, fleet)?;
    if progress == Progress::Completed && state.owed.checks.contains(environment) {
        state.save()?;
        if let Some(started) = last_start {
            std::thread::sleep(SETTLING.saturating_sub(started.elapsed()));
        }
        runner
            .scope
            .checks
            .iter()
            .try_for_each(|check| checks::run(runner, check))?;
        state.owed.checks.remove(environment);
    }
    Ok(())
}
