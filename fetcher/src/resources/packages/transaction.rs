//! Carrying out a planned transaction so that it can be undone, and finishing an interrupted one.

use super::forward::Plan;
use super::installed::Installed;
use super::manager::{Solver, refusal};
use super::survey::Survey;
use crate::os::{clock, output};
use crate::state::StateFile;
use crate::state::fault::Fault;
use crate::state::generation::Generation;
use crate::state::history::{Event, EventKind};
use crate::state::packages::{Change, PackageVersion, Pending, Replaced};
use std::time::Duration;

/// Files get their times from a clock that lags the real one by a few milliseconds.
const FILE_CLOCK_LAG: Duration = Duration::from_millis(20);

/// Which generation a transaction belongs to.
#[derive(Clone, Copy, PartialEq)]
pub enum Timing {
    /// The one that the host is going to.
    BeforeCommit,
    /// The one that it is on.
    Arrived,
}

/// Gets the archive of each version that `plan` installs, and if it can, of each that it replaces.
pub fn keep_archives(survey: &Survey, solver: &dyn Solver, plan: &Plan) -> Result<(), Fault> {
    let archives = survey.archives();
    let new: Vec<&PackageVersion> = plan
        .changes
        .iter()
        .filter_map(|it| it.to.as_ref())
        .collect();
    let old: Vec<&PackageVersion> = plan
        .changes
        .iter()
        .filter_map(|it| it.from.as_ref())
        .collect();
    archives.take_cached(solver, &old)?;
    if survey.lock.is_empty() && !new.is_empty() {
        solver.fill_cache(&plan.orders)?;
        archives.take_cached(solver, &new)?;
        // Those of a repository on the host's own disk are not cached.
        archives.download(solver, &new)?;
    }
    survey
        .lock
        .download(survey.download, archives, &[new, old.clone()].concat())?;
    // The mirror may have let these go.
    let _ = survey.former_lock.download(survey.download, archives, &old);
    let missing = Vec::from_iter(old.into_iter().filter(|id| !archives.has(id)));
    if survey.lock.is_empty() {
        archives.download(solver, &offered(survey, solver, &missing)?)?;
    }
    Ok(())
}

/// With a lock, the host's own repositories are asked only for the versions that it came with.
pub fn keep_original_archives(survey: &Survey, plan: &Plan) -> Result<(), Fault> {
    if survey.lock.is_empty() {
        return Ok(());
    }
    keep_from_repositories(
        survey,
        plan.changes.iter().filter_map(|it| it.from.as_ref()),
    )
}

/// Keeps those of `versions` that the host's own repositories still have.
pub fn keep_from_repositories<'v>(
    survey: &Survey,
    versions: impl Iterator<Item = &'v PackageVersion>,
) -> Result<(), Fault> {
    let missing = Vec::from_iter(versions.filter(|id| !survey.archives().has(id)));
    if missing.is_empty() {
        return Ok(());
    }
    let limits = survey.limits_with(None);
    let solver = survey.solver(&limits)?;
    Ok(survey
        .archives()
        .download(&*solver, &offered(survey, &*solver, &missing)?)?)
}

/// Those of `versions` that the solver's source lists.
pub fn offered<'v>(
    survey: &Survey,
    solver: &dyn Solver,
    versions: &[&'v PackageVersion],
) -> Result<Vec<&'v PackageVersion>, Fault> {
    let key = |id: &PackageVersion| survey.installed.key_of(id);
    let keys = Vec::from_iter(versions.iter().map(|id| key(id)));
    let available = solver.available(&Vec::from_iter(keys.iter().map(String::as_str)))?;
    let is_offered = |id: &&PackageVersion| {
        available
            .iter()
            .any(|it| it.version == id.version && key(it) == key(id))
    };
    Ok(versions.iter().copied().filter(is_offered).collect())
}

/// A change in words, with a warning if the archive that would undo it is not `at_hand`.
pub fn describe(change: &Change, at_hand: impl Fn(&PackageVersion) -> bool) -> String {
    match &change.from {
        Some(from) if !at_hand(from) => format!(
            "{change} (not reversible: the archive of {} cannot be had)",
            from.version
        ),
        _ => change.to_string(),
    }
}

/// Runs `plan`, and records whatever came of it.
pub fn run(
    survey: &Survey,
    state: &mut StateFile,
    solver: &dyn Solver,
    plan: &Plan,
    environment: &str,
    timing: Timing,
) -> Result<(), Fault> {
    let machine = survey.machine;
    if timing == Timing::BeforeCommit {
        let current = state.current;
        state
            .packages
            .undo
            .begin_leaving(current, &Generation::numbers(machine)?);
    }
    let started = clock::since_epoch().saturating_sub(FILE_CLOCK_LAG);
    state.packages.pending = Some(Pending {
        environment: environment.to_owned(),
        changes: plan.changes.clone(),
        started: u64::try_from(started.as_nanos()).unwrap_or(u64::MAX),
    });
    state.save()?;
    let at_hand = |id: &PackageVersion| survey.archives().has(id);
    let lines = Vec::from_iter(plan.changes.iter().map(|it| describe(it, at_hand)));
    lines.iter().for_each(output::progress);
    log(survey, state, "starting to change packages", &lines);

    let result = solver.apply(&plan.orders, &plan.changes);
    let installed = survey.manager.installed(machine)?;
    let missed = conclude(survey, state, &installed)?;
    match (result, missed.first()) {
        // Its exit status also counts packages that were broken before, and are none of ours.
        (Err(fault), None) if !plan.changes.is_empty() => {
            output::warning(format!("{fault}, but it has made every change"));
            Ok(())
        }
        (Ok(()), Some(change)) => Err(refusal(format!("the package manager did not {change}"))),
        (Err(fault), Some(change)) => Err(Fault {
            message: format!("could not {change}: {fault}"),
            ..fault
        }),
        (result, None) => result,
    }
}

/// Finishes the transaction that an earlier run left, if any of it was done.
pub fn recover(survey: &mut Survey, state: &mut StateFile) -> Result<(), Fault> {
    let Some(Pending { changes, .. }) = state.packages.pending.clone() else {
        return Ok(());
    };
    output::progress("finishing the change to packages that was interrupted");
    survey.manager.settle(survey.machine)?;
    survey.look_again()?;
    let installed = &survey.installed;
    let is_untouched = |it: &Change| {
        installed.is_at(&it.key, it.from.as_ref())
            && installed.is_sound(&it.key)
            && (it.to.is_none() || !installed.is_at(&it.key, it.to.as_ref()))
    };
    // What somebody has changed since the interruption is theirs.
    let is_ours = |it: &&Change| {
        [&it.from, &it.to, &None]
            .iter()
            .any(|version| installed.is_at(&it.key, version.as_ref()))
    };
    if !changes.iter().all(is_untouched) {
        let changes = Vec::from_iter(changes.iter().filter(is_ours).cloned());
        output::warn_if_failed(survey.manager.complete(survey.machine, &changes));
        survey.look_again()?;
    }
    conclude(survey, state, &survey.installed).map(drop)
}

/// Records what the pending transaction has done, as `installed` shows it. Returns the rest.
fn conclude(
    survey: &Survey,
    state: &mut StateFile,
    installed: &Installed,
) -> Result<Vec<Change>, Fault> {
    let records = &mut state.packages;
    let Some(Pending {
        environment,
        changes,
        started,
    }) = records.pending.take()
    else {
        return Ok(Vec::new());
    };
    let mut missed = Vec::new();
    for change in changes {
        let Change { key, from, to } = &change;
        let has_happened = match to {
            Some(to) => installed.is_at(key, Some(to)),
            None => !installed.is_at(key, from.as_ref()),
        };
        if has_happened && from != to {
            records.record(&environment, started, &change);
            let fresh = || Replaced {
                keys: Default::default(),
                since: started,
            };
            records
                .replaced
                .get_or_insert_with(fresh)
                .keys
                .insert(key.clone());
        }
        if !has_happened || !installed.is_sound(key) {
            missed.push(change);
        }
    }
    if !missed.is_empty() {
        let lines = Vec::from_iter(missed.iter().map(Change::to_string));
        log(
            survey,
            state,
            "these changes to packages were not completed",
            &lines,
        );
    }
    survey.manager.finish(survey.machine, state)?;
    state.save()?;
    Ok(missed)
}

fn log(survey: &Survey, state: &StateFile, message: &str, lines: &[String]) {
    if !lines.is_empty() {
        let event = Event::new(EventKind::Packages, state.current, message);
        Event {
            output: lines.join("\n"),
            ..event
        }
        .log(survey.machine);
    }
}
