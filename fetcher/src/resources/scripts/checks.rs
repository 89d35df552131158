//! Health checks.

use super::Runner;
use crate::os::output;
use crate::state::fault::Fault;
use imprint_format::action::Check;
use imprint_format::checkin::Cause;
use imprint_format::due::PathList;
use std::time::Duration;

/// Runs a check until it passes or its retries are used up.
pub fn run(runner: &Runner, check: &Check) -> Result<(), Fault> {
    let title = runner.title(&format!("the check {}", check.name));
    output::progress(format!("running {title}"));
    let attempt = || {
        runner.run(
            runner
                .prepare_command(&title, &check.layer, &check.run, &PathList::new())?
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
    runner.judge(finished, Cause::Check)
}
