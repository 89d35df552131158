//! Looking at the host's health at times when no change is being judged.

use super::session::Host;
use crate::files::target::Target;
use crate::resources::scripts::checks::{self, Occasion};
use crate::resources::scripts::{fix, steps};
use crate::resources::{self, Activation, Context, Moment};
use crate::state::fault::Fault;
use crate::state::generation::{Generation, StoredScope};
use crate::state::{State, StateFile};
use imprint_format::action::Check;

/// What becomes of the checks that have opted out of polls.
#[derive(Clone, Copy, PartialEq)]
pub enum CostlyChecks {
    Run,
    OnlyIfFailing,
}

/// After a run that skipped the checks, the next one makes up for all of them.
pub(super) fn next_occasion(state: &State) -> Occasion {
    if state.skipped_checks {
        Occasion::Request
    } else {
        Occasion::Poll
    }
}

/// Runs the `wanted` checks of each scope whose steps have completed. They only report.
pub(super) fn run_checks(
    host: &Host,
    state: &mut State,
    current: &Generation,
    occasion: Occasion,
    wanted: impl Fn(&StoredScope, &Check) -> bool,
) -> Result<Vec<Fault>, Fault> {
    // Most polls of a host without checks open no pack at all.
    if !current.scopes.iter().any(|stored| {
        stored
            .scope
            .checks
            .iter()
            .any(|check| wanted(stored, check))
    }) {
        return Ok(Vec::new());
    }
    let mut target = Target::load(&host.store, current)?;
    for (stored, files) in current.scopes.iter().zip(&mut target.scopes) {
        fix::apply(&host.store, stored, files, &stored.fixes, None)?;
    }
    target.hide_secrets(&host.store)?;
    let mut faults = Vec::new();
    for (runner, stored) in host
        .script_setting()
        .runners(current, &target)
        .iter()
        .zip(&current.scopes)
    {
        if steps::have_completed(state, &stored.scope) {
            faults.extend(checks::run(state, runner, stored, occasion, |check| {
                wanted(stored, check)
            })?);
        }
    }
    Ok(faults)
}

/// Finds out which checks fail just before a switch, so that neither it nor the switch back is
/// blamed for them.
pub(super) fn take_baseline(
    host: &Host,
    state: &mut StateFile,
    current: &Generation,
) -> Result<(), Fault> {
    run_checks(host, state, current, Occasion::Poll, |_, _| true)?;
    Ok(state.save()?)
}

/// `fetch check`: looks at the services and runs the checks, and changes nothing on the host.
pub fn check<'m>(
    host: &Host<'m>,
    state: &mut StateFile<'m>,
    current: &Generation,
    costly: CostlyChecks,
) -> Result<Vec<Fault>, Fault> {
    let mut activation = Activation::default();
    resources::activate(
        Moment::AfterChecks,
        Context {
            machine: host.machine,
            generation: current,
            state,
        },
        &mut activation,
    )?;
    let failing: Vec<_> = state.failing.checks.iter().map(|it| it.identity).collect();
    let wanted = |stored: &StoredScope, check: &Check| {
        costly == CostlyChecks::Run
            || !check.only_after_change
            || failing.contains(&checks::identity(stored, check))
    };
    activation
        .faults
        .extend(run_checks(host, state, current, Occasion::Request, wanted)?);
    state.skipped_checks &= costly == CostlyChecks::OnlyIfFailing
        && current
            .declarations()
            .flat_map(|it| &it.checks)
            .any(|it| it.only_after_change);
    state.save()?;
    Ok(activation.faults)
}

/// Why the host is not well, as far as it was last seen: one error for each check or service of
/// the scope that is failing.
pub(super) fn complaints<'a>(
    state: &'a State,
    stored: &'a StoredScope,
) -> impl Iterator<Item = &'a str> {
    let services = stored
        .scope
        .services
        .iter()
        .filter(|service| service.running)
        .filter_map(|service| state.failing.services.get(&service.name));
    let checks = checks::failing(state, stored).filter(|_| !state.skipped_checks);
    services
        .chain(checks.map(|check| &check.error))
        .map(String::as_str)
}

/// Forgets the failures of checks and services that `current` does not have.
pub(super) fn forget_others(state: &mut State, current: &Generation) {
    let declared = current
        .scopes
        .iter()
        .flat_map(|stored| checks::failing(state, stored));
    state.failing.checks = declared.cloned().collect();
    let is_declared = |name: &String| {
        current
            .declarations()
            .flat_map(|it| &it.services)
            .any(|it| it.name == *name && it.running)
    };
    state.failing.services.retain(|name, _| is_declared(name));
}
