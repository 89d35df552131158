//! Daemons that the site does not declare, but that a switch starts, restarts or reloads all the same:
//! by a script or step, or as a part of another unit, as PostgreSQL's clusters are of `postgresql`.

use super::init::{self, Activity, Daemon, InitSystem, Starter, Status};
use super::{converge, declared, settle};
use crate::os::output;
use crate::resources::{Activation, Context};
use crate::state::State;
use crate::state::fault::{Blame, Fault};
use imprint_format::checkin::{Cause, StepState};
use imprint_format::due::ServiceVerb;
use std::collections::BTreeSet;

/// What one run knows of them.
#[derive(Default)]
pub struct Undeclared {
    /// All daemons as they were before the run told any of them anything. `None` if no change is on trial.
    before: Option<Vec<Daemon>>,
    /// The real names of those that are judged elsewhere, or have been already.
    pub(super) judged: BTreeSet<String>,
    has_followed_up: bool,
}

/// Straight after a commit, notes how the daemons stand.
pub fn look_before(context: &mut Context, activation: &mut Activation) -> Result<(), Fault> {
    let state = &context.state;
    let is_on_trial = state.verdict.fallback().is_some() && may_tell_any(state);
    let has_work = is_on_trial || !state.failing.undeclared.is_empty();
    let Some(init) = has_work.then(|| init::find(context.machine)).flatten() else {
        return Ok(());
    };
    // On the way back, the `post` script that reloads such a daemon has to find it running.
    start_fallen(&*init, state)?;
    if is_on_trial {
        activation.undeclared.before = Some(init.daemons()?);
    }
    Ok(())
}

/// Starts those that an earlier change has brought down, and then does as [`observe`].
pub fn converge(context: &mut Context, activation: &mut Activation) -> Result<(), Fault> {
    let fallen = &mut context.state.failing.undeclared;
    fallen.retain(|name| !activation.undeclared.judged.contains(name));
    if let Some(init) = (!fallen.is_empty())
        .then(|| init::find(context.machine))
        .flatten()
    {
        start_fallen(&*init, context.state)?;
    }
    observe(context, activation)
}

/// Sees that those which this run has touched stay up, and whether those that fell earlier are back.
pub fn observe(context: &mut Context, activation: &mut Activation) -> Result<(), Fault> {
    let Context {
        machine,
        generation,
        state,
    } = context;
    let Activation {
        faults, undeclared, ..
    } = activation;
    let has_work = undeclared.before.is_some() || !state.failing.undeclared.is_empty();
    let Some(init) = has_work.then(|| init::find(machine)).flatten() else {
        return Ok(());
    };
    if !undeclared.has_followed_up {
        undeclared.has_followed_up = true;
        let down = watch(&*init, fallen(&*init, state)?)?;
        state.failing.undeclared = down.iter().map(|(name, _)| name.clone()).collect();
        for (name, why) in down {
            let fault = converge::down_fault(&*init, &name, &why, Blame::AnyScope);
            faults.push(Fault {
                cause: Cause::Unwell,
                ..fault
            });
            undeclared.judged.insert(name);
        }
    }
    let Some(before) = &undeclared.before else {
        return Ok(());
    };
    let earlier = |name: &str| before.iter().find(|it| it.status.name == name);
    let declared = declared(generation);
    let touched = init.daemons()?.into_iter().filter(|now| {
        let name = now.status.name.as_str();
        !undeclared.judged.contains(name)
            && !declared.contains_key(name)
            && is_touched(earlier(name), now)
    });
    for (name, why) in watch(&*init, touched.map(|it| it.status).collect())? {
        faults.push(converge::down_fault(&*init, &name, &why, Blame::AnyScope));
        if earlier(&name).is_some_and(|it| it.status.activity == Activity::Running) {
            state.failing.undeclared.insert(name.clone());
            state.save()?;
        } else {
            // If it were left failed, the next try of this release would not be blamed for it.
            let status = Status {
                name: name.clone(),
                ..Status::default()
            };
            output::warn_if_failed(init.tell(ServiceVerb::Stop, &status)?.checked());
        }
        undeclared.judged.insert(name);
    }
    Ok(())
}

/// Whether the run has a script, step or service to see to.
fn may_tell_any(state: &State) -> bool {
    let owed = &state.owed;
    let mut steps = state.steps.values().flat_map(|steps| steps.values());
    !owed.posts.is_empty()
        || !owed.services.is_empty()
        || !owed.unit_files.is_empty()
        || steps.any(|step| step.state != StepState::Completed)
}

/// Whether a daemon that was sound has been started or reloaded since. One that was in trouble
/// already, or was about to start as at boot, does not count against a change.
fn is_touched(before: Option<&Daemon>, now: &Daemon) -> bool {
    if before.is_some_and(|it| !it.is_steady) {
        return false;
    }
    let was_running = before.is_some_and(|it| it.status.activity == Activity::Running);
    let is_started = now.started_at > before.map_or(0, |it| it.started_at);
    let is_reloaded =
        now.reloaded_by.is_some() && now.reloaded_by != before.and_then(|it| it.reloaded_by);
    (is_started || is_reloaded) && (was_running || !now.has_trigger)
}

fn fallen(init: &dyn InitSystem, state: &State) -> Result<Vec<Status>, Fault> {
    let names = state.failing.undeclared.iter().map(String::as_str);
    let mut statuses = init.statuses(&Vec::from_iter(names))?;
    statuses.retain(|status| status.exists);
    Ok(statuses)
}

/// One that someone has stopped or reset since is left so. Whether a start worked is seen later.
fn start_fallen(init: &dyn InitSystem, state: &State) -> Result<(), Fault> {
    for status in fallen(init, state)? {
        if matches!(status.activity, Activity::Failed(_) | Activity::Restarting) {
            output::progress(format!("telling the service {} to start", status.name));
            init.tell(ServiceVerb::Start, &status)?;
        }
    }
    Ok(())
}

/// The site does not say that they are to run, so a clean stop is no failure.
fn watch(init: &dyn InitSystem, mut statuses: Vec<Status>) -> Result<Vec<(String, String)>, Fault> {
    for status in &mut statuses {
        status.starter = Starter::Demand;
    }
    settle::watch(init, statuses)
}
