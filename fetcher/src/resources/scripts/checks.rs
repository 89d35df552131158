//! Health checks. After a change they judge it. At any other time they only report.

use super::Runner;
use crate::os::output;
use crate::state::fault::Fault;
use crate::state::generation::{StoredScope, digest_of};
use crate::state::{FailingCheck, State};
use imprint_format::Digest;
use imprint_format::action::Check;
use imprint_format::checkin::Cause;
use imprint_format::due::PathList;
use std::time::Duration;

/// Why the checks of a scope are being run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Occasion {
    /// They judge a change.
    Change,
    /// The costly ones are left out, unless they are failing.
    Poll,
    /// Someone has asked for all of them.
    Request,
}

/// Differs for a check that is new or has changed, and whose failure so always counts.
pub fn identity(stored: &StoredScope, check: &Check) -> Digest {
    let uses = stored
        .scope
        .layers
        .iter()
        .find(|layer| layer.name == check.layer)
        .map(|layer| &layer.uses);
    let helpers = stored
        .scripts
        .get(&*check.layer)
        .filter(|_| check.run.shell.contains("IMPRINT_SCRIPTS"));
    let uses = uses.filter(|_| helpers.is_some() || check.run.shell.contains("IMPRINT_"));
    digest_of(&(
        &check.name,
        &check.run,
        check.retries,
        check.interval,
        check.timeout,
        uses,
        helpers,
    ))
}

/// Runs those checks of one scope that are `wanted` on this occasion, and records which fail.
/// It stops at the first failure that counts against a change.
pub fn run(
    state: &mut State,
    runner: &Runner,
    stored: &StoredScope,
    occasion: Occasion,
    wanted: impl Fn(&Check) -> bool,
) -> Result<Vec<Fault>, Fault> {
    let environment = &stored.scope.environment;
    // Until a change has been judged, a failure must not pass for one that was there before it.
    let may_record = state.verdict.fallback().is_none() || !state.owed.checks.contains(environment);
    let mut faults = Vec::new();
    for check in stored.scope.checks.iter().filter(|check| wanted(check)) {
        let identity = identity(stored, check);
        let is_this = |it: &FailingCheck| it.environment == *environment && it.identity == identity;
        let was_failing = state.failing.checks.iter().any(is_this);
        if occasion == Occasion::Poll && check.only_after_change && !was_failing {
            continue;
        }
        if occasion != Occasion::Poll {
            output::progress(format!("running {}", title(runner, check)));
        }
        let fault = Fault::catch(run_with_retries(runner, check))?;
        state.failing.checks.retain(|it| !is_this(it));
        let Some(fault) = fault else { continue };
        if may_record || was_failing {
            state.failing.checks.push(FailingCheck {
                environment: environment.clone(),
                identity,
                error: output::describe(&fault),
            });
        }
        if occasion == Occasion::Change && !was_failing {
            faults.push(fault);
            break;
        }
        let note = if occasion == Occasion::Change {
            ", as it did before this change"
        } else {
            ""
        };
        faults.push(Fault {
            cause: Cause::Unwell,
            message: fault.message + note,
            ..fault
        });
    }
    Ok(faults)
}

/// The errors of those checks of `stored` that failed when they were last run.
pub fn failing<'a>(
    state: &'a State,
    stored: &'a StoredScope,
) -> impl Iterator<Item = &'a FailingCheck> {
    let is_declared = |it: &FailingCheck| {
        stored
            .scope
            .checks
            .iter()
            .any(|check| identity(stored, check) == it.identity)
    };
    state
        .failing
        .checks
        .iter()
        .filter(move |it| it.environment == stored.scope.environment && is_declared(it))
}

fn title(runner: &Runner, check: &Check) -> String {
    runner.title(&format!("the check {}", check.name))
}

fn run_with_retries(runner: &Runner, check: &Check) -> Result<(), Fault> {
    let title = title(runner, check);
    let attempt = || {
        runner.run(
            runner
                .prepare_command(&title, &check.layer, &check.run, &PathList::new())?
                .timeout(check.timeout),
        )
    };
    let mut finished = attempt()?;
    for _ in 0..check.retries {
        if finished.succeeded() || finished.was_interrupted() {
            break;
        }
        std::thread::sleep(Duration::from_secs(check.interval));
        finished = attempt()?;
    }
    runner.judge(finished, Cause::Check)
}
