//! After a commit: doing what is owed, and seeing whether the host is healthy.

mod changes;
pub mod owed;
pub mod steps;
mod waits;

pub use changes::{Changes, Touched};

use crate::fault::{Fault, Weight};
use crate::run::Program;
use crate::run::script::{Changed, Runner};
use crate::session::Session;
use crate::system::services;
use crate::{say, validate};
use anyhow::Result;
use imprint_format::action::{Check, Stage};
use std::time::{Duration, Instant};

/// A reload returns before the daemon has taken it, and a check made at once would pass on the old
/// configuration.
const SETTLING: Duration = Duration::from_secs(1);

/// A scope that fails goes no further, and keeps what it still owes. The others go on.
pub fn run(session: &mut Session, runners: &[Runner]) -> Result<Vec<Fault>> {
    let mut faults: Vec<Fault> = Vec::new();
    label(session)?;
    for runner in runners {
        faults.extend(Fault::catch(validate_and_post(session, runner))?.err());
    }
    let programs_run = crate::run::programs_run();
    let service_faults = services::converge(session, &faults)?;
    faults.extend(service_faults);
    let checks_from = Instant::now()
        + if programs_run == crate::run::programs_run() {
            Duration::ZERO
        } else {
            SETTLING
        };
    for runner in runners {
        if faults
            .iter()
            .all(|fault| fault.environment != runner.scope.environment)
        {
            faults.extend(Fault::catch(steps_and_checks(session, runner, checks_from))?.err());
        }
    }
    session.save().map(|()| faults)
}

/// With nothing owed and no file changed, a service may still have stopped.
pub fn at_rest(session: &mut Session) -> Result<Vec<Fault>> {
    let faults = services::converge(session, &[])?;
    session.save().map(|()| faults)
}

/// A new path was made under another name, so SELinux's rules for its own have not been applied.
fn label(session: &mut Session) -> Result<()> {
    let paths = std::mem::take(&mut session.state.owed.labels);
    if !paths.is_empty() {
        let list: String = paths.iter().flat_map(|path| [path, "\n"]).collect();
        let restorecon =
            Program::tool(session.host.machine, "restorecon", &["-i", "-f", "-"]).input(list);
        say::warn_if_failed(restorecon.run()?.checked("").map_err(Into::into));
    }
    Ok(())
}

fn validate_and_post(session: &mut Session, runner: &Runner) -> Result<()> {
    let environment = &runner.scope.environment;
    if session.state.owed.validators.contains(environment) {
        validate::after_commit(runner)?;
        session.state.owed.validators.remove(environment);
    }
    for layer in &runner.scope.layers {
        let Some(posts) = session.state.owed.posts.get_mut(environment) else {
            break;
        };
        if let Some(changed) = posts.get(&*layer.name) {
            runner.script(&layer.name, "post", changed)?;
            posts.remove(&*layer.name);
            session
                .state
                .owed
                .posts
                .retain(|_, posts| !posts.is_empty());
            session.save()?;
        }
    }
    Ok(())
}

fn steps_and_checks(session: &mut Session, runner: &Runner, checks_from: Instant) -> Result<()> {
    let environment = &runner.scope.environment;
    if steps::run(session, runner, Stage::PostLoad)?
        && session.state.owed.checks.contains(environment)
    {
        session.save()?;
        std::thread::sleep(checks_from.saturating_duration_since(Instant::now()));
        runner
            .scope
            .checks
            .iter()
            .try_for_each(|it| check(runner, it))?;
        session.state.owed.checks.remove(environment);
    }
    Ok(())
}

fn check(runner: &Runner, check: &Check) -> Result<()> {
    let title = runner.title(&format!("the check {}", check.name));
    say::progress(format!("running {title}"));
    let attempt = || {
        runner.run(
            runner
                .prepare_command(&title, &check.layer, &check.run, &Changed::new())?
                .timeout(check.timeout),
        )
    };
    let mut finished = attempt()?;
    for _ in 0..check.retries {
        if finished.succeeded() {
            break;
        }
        std::thread::sleep(Duration::from_secs(check.interval));
        finished = attempt()?;
    }
    Ok(finished
        .checked(&runner.scope.environment)
        .map(drop)
        .map_err(|fault| Fault {
            weight: Weight::Heavy,
            ..fault
        })?)
}
