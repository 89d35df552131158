//! Bringing the packages into line: first back, where the host goes back, and then forward.

use super::back::{self, WayBack};
use super::forward::{self, Request};
use super::manager::refusal;
use super::survey::Survey;
use super::takeover;
use super::transaction::{self, Timing};
use crate::os::output;
use crate::resources::{Course, Purpose};
use crate::state::fault::{Blame, Fault};
use crate::state::generation::Generation;
use crate::state::packages::{Change, PackageRecords, PackageVersion};
use crate::state::{StateFile, history};
use imprint_format::action::Package;
use imprint_format::bundle::GENERAL_SCOPE;
use imprint_format::checkin::Cause;
use imprint_format::due::ServiceAction;
use imprint_format::due::units::unit_name;
use std::collections::{BTreeMap, BTreeSet};

/// Going back leaves this much of the disk for the files, which matter more.
const ROOM_FOR_FILES: u64 = 64 << 20;
/// About how much larger than its archive a package is.
const EXPANSION: u64 = 4;

pub fn run(
    survey: &mut Survey,
    state: &mut StateFile,
    generation: &Generation,
    course: Course,
) -> Result<(), Fault> {
    let timing = if course.stays() {
        Timing::Arrived
    } else {
        Timing::BeforeCommit
    };
    let owed_before = state.owed.services.clone();
    transaction::recover(survey, state)?;
    note_intentions(survey, &mut state.packages, generation, course)?;
    let mut first = go_back(survey, state, timing).err();
    // A new release decides afresh, and what was still to be put back must not hold it up for ever.
    if generation
        .declarations()
        .all(|it| course.advances(&it.environment))
        && course.purpose == Purpose::Switch
    {
        for key in std::mem::take(&mut state.packages.returning).into_keys() {
            let version = survey.installed.version(&key).map(|it| it.version.clone());
            history::notice(
                survey.machine,
                state.current,
                &format!("giving up on putting back the package {key}"),
            );
            state.packages.stayed.extend(version.map(|it| (key, it)));
        }
        first
            .take()
            .inspect(|fault| output::warning(&fault.message));
    }
    // Each environment has its own transaction, so that it can fail and go back by itself.
    for (position, scope) in generation.declarations().enumerate() {
        let request = request(survey, &state.packages, &scope.packages, position)?;
        let fault = Fault::catch(go_forward(
            survey,
            state,
            &request,
            &scope.environment,
            timing,
        ))?;
        first = first.or(fault.map(|it| blamed(it, &scope.environment)));
    }
    spare_opted_out(state, generation, &owed_before);
    if course.purpose == Purpose::Switch {
        report_holds(survey, state);
    }
    state.packages.report = survey.lock.report(&survey.installed);
    first.map_or(Ok(()), Err)
}

/// Takes back the restarts that packages' own scripts have asked for, where a service opts out.
fn spare_opted_out(
    state: &mut StateFile,
    generation: &Generation,
    owed_before: &BTreeMap<String, ServiceAction>,
) {
    let services = generation.declarations().flat_map(|it| &it.services);
    let opted_out = services.filter(|it| it.keeps_old_libraries);
    let units = Vec::from_iter(opted_out.map(|it| unit_name(&it.name)));
    let is_kept =
        |name: &String| owed_before.contains_key(name) || !units.contains(&unit_name(name));
    state.owed.services.retain(|name, _| is_kept(name));
    state.owed.starts.retain(is_kept);
}

fn report_holds(survey: &Survey, state: &StateFile) {
    for id in survey.lock.versions() {
        let key = survey.installed.key_of(&id);
        if survey.installed.is_held(&key) && !survey.installed.is_at(&key, Some(&id)) {
            let message = format!(
                "the package {key} is on hold, so it does not get the lock's version {}",
                id.version
            );
            history::notice(survey.machine, state.current, &message);
        }
    }
}

/// What the scope at `position` needs. The lock's versions come with the first.
pub fn request<'a>(
    survey: &Survey,
    records: &PackageRecords,
    packages: &'a [Package],
    position: usize,
) -> Result<Request<'a>, Fault> {
    let mut request = Request {
        unmet: forward::unmet(survey, records, packages)?,
        raises: Vec::new(),
    };
    if position == 0 {
        request.raises = forward::raises(survey)?;
    }
    // Going back has yet to deal with these, and it alone knows which are safe to lower.
    let is_returning = |key: String| records.returning.contains_key(&key);
    request.unmet.retain(|it| !is_returning(survey.key(it)));
    request
        .raises
        .retain(|id| !is_returning(survey.installed.key_of(id)));
    Ok(request)
}

/// Takes note of the generation's marks, and of what is to be put back.
pub fn note_intentions(
    survey: &Survey,
    records: &mut PackageRecords,
    generation: &Generation,
    course: Course,
) -> Result<(), Fault> {
    for scope in generation.declarations() {
        let former = course
            .from
            .scope(&scope.environment)
            .map(|it| &it.scope.packages);
        for package in &scope.packages {
            let is_news = former.is_none_or(|former| !former.contains(package));
            if is_news && course.advances(&scope.environment) {
                records.never_lowered.remove(&survey.key(package));
                records.stayed.remove(&survey.key(package));
                if package.version.is_some()
                    && !survey.installed.satisfies(package)
                    && survey.lock.is_empty()
                {
                    let returns = back::from_pin(survey, records, &scope.environment, package)?;
                    records.returning.extend(returns);
                }
            }
        }
    }
    let marked = survey
        .declared
        .iter()
        .chain(&survey.of_steps)
        .filter(|it| it.never_lowered);
    records
        .never_lowered
        .extend(marked.map(|it| survey.key(it)));

    let first = generation.declarations().next();
    let lowered = back::from_lock(
        survey,
        records,
        first.map_or(GENERAL_SCOPE, |it| &it.environment),
    )?;
    let restored = back::from_history(records, course);
    records.returning.extend(lowered);
    records.returning.extend(restored);
    let wanted = back::wanted(survey, records, records.returning.iter());
    records
        .returning
        .retain(|key, _| wanted.iter().any(|it| it.key == *key));
    Ok(())
}

/// A fault that is not the host's own or the mirror's becomes that of `environment`.
pub fn blamed(fault: Fault, environment: &str) -> Fault {
    match fault.blame {
        Blame::Nobody => fault,
        Blame::AnyScope | Blame::Scope(_) => Fault {
            blame: Blame::Scope(environment.to_owned()),
            ..fault
        },
    }
}

pub fn go_forward(
    survey: &mut Survey,
    state: &mut StateFile,
    request: &Request,
    environment: &str,
    timing: Timing,
) -> Result<(), Fault> {
    if request.is_empty() {
        return Ok(());
    }
    if survey.installed.iter().any(|(_, entry)| !entry.is_sound)
        || survey.manager.is_interrupted(survey.machine)
    {
        survey.manager.settle(survey.machine)?;
        survey.manager.finish(survey.machine, state)?;
        survey.look_again()?;
    }
    let plan = prepare(survey, &state.packages, request)?;
    // Removing one package can take away what another declaration was met by.
    let mut expected = survey.declared.clone();
    expected.retain(|it| survey.installed.satisfies(it));
    expected.extend(&request.unmet);
    let limits = survey.limits()?;
    let result = transaction::run(
        survey,
        state,
        &*survey.solver(&limits)?,
        &plan,
        environment,
        timing,
    );
    survey.look_again()?;
    // A package that fails on its way in will fail again, so the release waits before its next try.
    let has_changed = plan
        .changes
        .iter()
        .any(|it| !survey.installed.is_at(&it.key, it.from.as_ref()));
    result.map_err(|fault| match fault.cause {
        Cause::Package if has_changed && timing == Timing::BeforeCommit => Fault {
            cause: Cause::Script,
            ..fault
        },
        _ => fault,
    })?;
    output::warn_if_failed(takeover::keep_archives(survey, &plan.changes));
    match expected.iter().find(|it| !survey.installed.satisfies(it)) {
        Some(package) => Err(refusal(format!(
            "the package {} is not as declared after the change",
            package.name
        ))),
        None => Ok(()),
    }
}

/// Plans the transaction for `request`, and gets its archives. It changes no package.
pub fn prepare(
    survey: &Survey,
    records: &PackageRecords,
    request: &Request,
) -> Result<forward::Plan, Fault> {
    let limits = survey.limits()?;
    let solver = survey.solver(&limits)?;
    forward::refresh(&*solver, request)?;
    let plan = forward::plan(survey, records, &*solver, request)
        .inspect_err(|fault| output::quote(&fault.output))?;
    transaction::keep_archives(survey, &*solver, &plan)?;
    transaction::keep_original_archives(survey, &plan)?;
    Ok(plan)
}

/// Puts back what is `returning`. What fails for now stays there, for a later poll.
pub fn go_back(survey: &mut Survey, state: &mut StateFile, timing: Timing) -> Result<(), Fault> {
    let environments: BTreeSet<String> = state
        .packages
        .returning
        .values()
        .map(|it| it.environment.clone())
        .collect();
    // The general scope sorts first, and what it brought may be needed until the others have gone.
    for environment in environments.iter().rev() {
        // Whatever the trouble is, it must not keep the files from going back.
        let wanted = wanted_for(survey, &state.packages, environment);
        let result = go_back_for(survey, state, wanted, environment, timing).inspect_err(|_| {
            // Removals come first, and one that fails would keep every other package where it is.
            let mut wanted = wanted_for(survey, &state.packages, environment);
            if wanted.extract_if(.., |it| it.to.is_none()).count() > 0 {
                let stayed = state.packages.stayed.clone();
                let _ = go_back_for(survey, state, wanted, environment, timing);
                state.packages.stayed = stayed;
            }
        });
        result.map_err(|fault| Fault {
            blame: Blame::Scope(environment.clone()),
            cause: Cause::Package,
            message: format!("cannot put packages back yet: {fault}"),
            ..fault
        })?;
        state
            .packages
            .returning
            .retain(|_, it| it.environment != *environment);
    }
    Ok(())
}

fn go_back_for(
    survey: &mut Survey,
    state: &mut StateFile,
    wanted: Vec<Change>,
    environment: &str,
    timing: Timing,
) -> Result<(), Fault> {
    if wanted.is_empty() {
        return Ok(());
    }
    let machine = survey.machine;
    let archives = survey.archives();
    let versions: Vec<&PackageVersion> = wanted.iter().filter_map(|it| it.to.as_ref()).collect();
    if survey.manager.is_interrupted(machine) {
        survey.manager.settle(machine)?;
    }
    // A lock that has been lowered may name a version which this host has never had.
    output::warn_if_failed(survey.lock.download(survey.download, archives, &versions));
    let needed: u64 = versions.iter().filter_map(|id| archives.size(id)).sum();
    let room = needed
        .saturating_mul(EXPANSION)
        .saturating_add(ROOM_FOR_FILES);
    if machine.disk.free_bytes(&machine.state_folder)? < room {
        return Err(refusal("the disk is too full".to_owned()));
    }
    let limits = survey.limits_with(Some(Vec::new()));
    let solver = survey.solver(&limits)?;
    let WayBack { plan, left_out } = back::plan(survey, &state.packages, &*solver, wanted)?;
    for (change, why) in &left_out {
        if state
            .packages
            .returning
            .get(&change.key)
            .is_some_and(|it| it.is_stated)
        {
            continue;
        }
        history::notice(machine, state.current, &format!("did not {change}: {why}"));
        let version = change
            .from
            .iter()
            .map(|it| (change.key.clone(), it.version.clone()));
        state.packages.stayed.extend(version);
    }
    if plan.changes.is_empty() {
        return Ok(());
    }
    let robbed = takeover::victims(survey, &plan.changes)?;
    let result = transaction::run(survey, state, &*solver, &plan, environment, timing);
    drop(solver);
    survey.look_again()?;
    result?;
    takeover::give_back(survey, state, &robbed)
}

fn wanted_for(survey: &Survey, records: &PackageRecords, environment: &str) -> Vec<Change> {
    let returning = &records.returning;
    back::wanted(
        survey,
        records,
        returning
            .iter()
            .filter(|(_, it)| it.environment == environment),
    )
}
