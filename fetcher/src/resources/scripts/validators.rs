//! Validators, which judge the new files before the host has them.

use super::Runner;
use crate::files::journal::Action;
use crate::files::plan::Plan;
use crate::files::stage::{InPlace, Staging};
use crate::os::output;
use crate::os::sys::{self, Previewed};
use crate::state::fault::Fault;
use crate::state::store::Store;
use anyhow::Context;
use imprint_format::action::Validator;
use imprint_format::checkin::Cause;
use imprint_format::due::{Due, PathList};
use std::collections::BTreeSet;

const FILE_VARIABLE: &str = "IMPRINT_FILE";

/// Runs the validators of `runners` on the staged plan. Returns the environments whose validators
/// need the files at their real paths, where no mount namespace could show them there.
pub fn before_commit(
    store: &Store,
    plan: &Plan,
    due: &Due,
    runners: &[Runner],
) -> Result<BTreeSet<String>, Fault> {
    if runners.is_empty() {
        return Ok(BTreeSet::new());
    }
    let machine = store.machine;
    let disk = &store.machine.disk;
    let staging = Staging::lay_out(store, plan, &[], InPlace::Only(&[]))?;
    staging.write(store)?;
    let previewed = staging.journal.operations.iter().filter_map(|operation| {
        let staged = match operation.action {
            Action::SetAttrs { .. } | Action::Prune => return None,
            Action::Remove | Action::Wipe => None,
            _ => Some(disk.outside(&operation.new)),
        };
        Some(Previewed {
            path: disk.outside(&operation.path),
            staged,
        })
    });
    let scratch = machine.state_path("cache/preview");
    disk.make_folders(&scratch, 0o700)?;

    let changed = |runner: &Runner| due.paths_of_scope(&runner.scope.environment);
    let at_real_paths = || {
        runners
            .iter()
            .try_for_each(|runner| run(runner, &changed(runner), |it| Some(it.path.to_string())))
    };
    let result = sys::with_preview(
        &disk.outside(&scratch),
        &previewed.collect::<Vec<_>>(),
        at_real_paths,
    );
    let deferred = match result.context("cannot show the new files to the validators")? {
        Some(result) => result.map(|()| BTreeSet::new()),
        None => {
            let staged = |it: &Validator| {
                staging
                    .staged_path(&it.path)
                    .unwrap_or(it.path.as_str())
                    .to_owned()
            };
            let ran = runners.iter().try_for_each(|runner| {
                run(runner, &changed(runner), |it| {
                    names_file(it).then(|| staged(it))
                })
            });
            let rest = runners
                .iter()
                .filter(|runner| !runner.scope.validators.iter().all(names_file));
            ran.map(|()| {
                rest.map(|runner| runner.scope.environment.clone())
                    .collect()
            })
        }
    };
    staging.journal.abandon(machine)?;
    deferred
}

/// Runs the validators on the files in their places, for a scope that has not passed them all yet.
pub fn after_commit(runner: &Runner) -> Result<(), Fault> {
    run(runner, &PathList::new(), |validator| {
        Some(validator.path.to_string())
    })
}

fn names_file(validator: &Validator) -> bool {
    validator.run.shell.contains(FILE_VARIABLE)
}

/// Runs each validator for which `file` says where its file is.
fn run(
    runner: &Runner,
    changed: &PathList,
    file: impl Fn(&Validator) -> Option<String>,
) -> Result<(), Fault> {
    let mut done = Vec::new();
    for validator in &runner.scope.validators {
        let Some(file) = file(validator).filter(|_| !done.contains(&&validator.run)) else {
            continue;
        };
        done.extend((!names_file(validator)).then_some(&validator.run));
        let title = runner.title(&format!("the validator of {}", validator.path));
        output::progress(format!("running {title}"));
        let program = runner.prepare_command(&title, &validator.layer, &validator.run, changed)?;
        let finished = runner.run(program.env(FILE_VARIABLE, runner.visible(&file)))?;
        runner.judge(finished, Cause::Validator)?;
    }
    Ok(())
}
