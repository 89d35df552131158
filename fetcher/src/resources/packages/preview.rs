//! What a dry run says about packages. It simulates, and downloads no archive.

use super::back;
use super::converge;
use super::forward::{self, Request};
use super::survey::Survey;
use super::transaction::{describe, offered};
use crate::os::output;
use crate::resources::{Outlook, Purpose};
use crate::state::fault::Fault;
use crate::state::packages::{PackageRecords, PackageVersion};

pub fn actions(survey: &Survey, outlook: &Outlook) -> Result<Vec<String>, Fault> {
    let &Outlook {
        generation,
        course,
        state,
        ..
    } = outlook;
    let mut records = state.packages.clone();
    converge::note_intentions(survey, &mut records, generation, course)?;
    let mut actions = Vec::new();
    let wanted = back::wanted(survey, &records, records.returning.iter());
    if !wanted.is_empty() {
        let limits = survey.limits_with(Some(Vec::new()));
        let way = back::plan(survey, &records, &*survey.solver(&limits)?, wanted)?;
        actions.extend(way.plan.changes.iter().map(ToString::to_string));
        actions.extend(
            way.left_out
                .iter()
                .map(|(change, why)| format!("not {change}: {why}")),
        );
    }
    for (position, scope) in generation.declarations().enumerate() {
        let request = converge::request(survey, &records, &scope.packages, position)?;

        if request.is_empty() {
            continue;
        }
        let planned = forward_actions(survey, &records, &request, course.purpose);
        // Scopes share some of their packages.
        for action in planned.or_else(|fault| unplanned(survey, &request, fault))? {
            if !actions.contains(&action) {
                actions.push(action);
            }
        }
    }
    Ok(actions)
}

fn forward_actions(
    survey: &Survey,
    records: &PackageRecords,
    request: &Request,
    purpose: Purpose,
) -> Result<Vec<String>, Fault> {
    let limits = survey.limits()?;
    let solver = survey.solver(&limits)?;
    // `fetch status` and a rollback have to work with no network.
    if purpose == Purpose::Switch {
        forward::refresh(&*solver, request)?;
    }
    let plan = forward::plan(survey, records, &*solver, request)?;
    let archives = survey.archives();
    let caches = solver.cache_folders()?;
    let old: Vec<&PackageVersion> = plan
        .changes
        .iter()
        .filter_map(|it| it.from.as_ref())
        .collect();
    let own_limits = survey.limits_with(None);
    let offered = offered(survey, &*survey.solver(&own_limits)?, &old)?;
    let at_hand = |id: &PackageVersion| {
        archives.has(id)
            || archives.find_in(&caches, id).is_some()
            || survey.former_lock.has(id)
            || offered.contains(&id)
    };
    Ok(plan
        .changes
        .iter()
        .map(|change| describe(change, at_hand))
        .collect())
}

/// An `early` file may yet bring the repository that is missing, so this is no error.
fn unplanned(survey: &Survey, request: &Request, fault: Fault) -> Result<Vec<String>, Fault> {
    let fault = Fault::catch(Err(fault))?;
    fault.iter().for_each(|it| output::quote(&it.output));
    let mut actions = Vec::from_iter(request.unmet.iter().map(|package| {
        let verb = if package.absent { "remove" } else { "install" };
        format!("{verb} the package {}", package.name)
    }));
    let is_certain = !survey.lock.is_empty() || request.only_removes();
    let proviso = if is_certain {
        ""
    } else {
        ", unless `early` files change the repositories"
    };
    actions.extend(fault.map(|it| format!("fail{proviso}: {it}")));
    Ok(actions)
}
