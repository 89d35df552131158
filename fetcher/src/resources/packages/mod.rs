//! Packages. Each transaction is simulated first, and the host keeps the archives that undo it.

mod apt;
mod archives;
mod back;
mod converge;
mod dnf;
mod forward;
mod installed;
mod lock;
mod manager;
mod preview;
mod protected;
mod restarts;
mod survey;
mod takeover;
mod transaction;

pub use restarts::report;
pub use transaction::Timing;

use super::{Activation, Context, Course, Moment, Outlook, Pass, Preview, Purpose, Resource};
use crate::files::desired::{Implied, Reason};
use crate::os::disk::Stat;
use crate::os::machine::{Machine, Mode};
use crate::os::{links, output};
use crate::remote::download::Download;
use crate::state::fault::{Blame, Fault};
use crate::state::generation::Generation;
use crate::state::{State, StateFile};
use imprint_format::action::Package;
use imprint_format::bundle::Scope;
use imprint_format::checkin::Cause;
use imprint_format::due::Due;
use manager::PackageManager;
use std::sync::Arc;
use survey::Survey;

const DATABASES: &[&str] = &[
    "/var/lib/dpkg/status",
    "/var/lib/rpm/rpmdb.sqlite",
    "/var/lib/rpm/Packages",
    "/usr/lib/sysimage/rpm/rpmdb.sqlite",
];

pub struct Packages;

impl Resource for Packages {
    fn implied_files<'a>(
        &self,
        machine: &Machine,
        _: &State,
        generation: &'a Generation,
        _: Course,
    ) -> anyhow::Result<Vec<Implied<'a>>> {
        let has_pins = |scope: &&Scope| scope.packages.iter().any(|it| it.version.is_some());
        let Some(scope) = generation.declarations().find(has_pins) else {
            return Ok(Vec::new());
        };
        let pins = survey::pins(generation.declarations().flat_map(|it| &it.packages));
        let file = manager::find(machine)?.map(|it| it.pin_file(machine, &pins));
        Ok(Vec::from_iter(file.transpose()?.map(|item| Implied {
            environment: &scope.environment,
            item: Arc::new(item),
            reason: Reason::Declared,
        })))
    }

    fn watched_files(&self, generation: &Generation) -> &'static [&'static str] {
        if generation.declarations().any(has_packages) {
            DATABASES
        } else {
            &[]
        }
    }

    fn prepare(&self, pass: Pass, context: &mut Context, course: Course) -> Result<(), Fault> {
        match pass {
            Pass::Gather(download) => gather(download, context, course),
            Pass::Packages(download) => {
                let result = apply(download, context, course);
                // Trouble with packages never keeps the files from going back, or from being repaired.
                let advances = |it: &Scope| course.advances(&it.environment);
                if context.generation.declarations().any(advances) {
                    return result;
                }
                result.map_err(|fault| Fault {
                    blame: match fault.blame {
                        Blame::Nobody => Blame::AnyScope,
                        blame => blame,
                    },
                    cause: Cause::Package,
                    ..fault
                })
            }
            Pass::Start | Pass::BeforePackages | Pass::AfterPackages | Pass::BeforeCommit(_) => {
                Ok(())
            }
        }
    }

    fn add_owed(&self, _: &Due, _: &mut State) {}

    fn activate(
        &self,
        moment: Moment,
        context: &mut Context,
        _: &mut Activation,
    ) -> Result<(), Fault> {
        if matches!(moment, Moment::AfterPost)
            && let Some(replaced) = context.state.packages.replaced.clone()
        {
            if let Some(manager) = manager::find(context.machine)? {
                restarts::owe(manager, context, &replaced)?;
            }
            context.state.packages.replaced = None;
        }
        Ok(())
    }

    fn preview(&self, outlook: &Outlook) -> Result<Preview, Fault> {
        let &Outlook {
            machine,
            generation,
            course,
            state,
            download,
            ..
        } = outlook;
        let is_due = has_work(state, generation, course);
        let Some(manager) = is_due
            .then(|| manager::find(machine))
            .transpose()?
            .flatten()
        else {
            return Ok(Preview::default());
        };
        let survey = survey_for(manager, download, generation, course)?;
        Ok(Preview {
            before_commit: preview::actions(&survey, outlook)?,
            ..Preview::default()
        })
    }
}

fn has_packages(scope: &Scope) -> bool {
    !scope.packages.is_empty() || !scope.catalogue.is_empty()
}

/// Whether there is anything to declare, finish or undo. If not, no package manager is run.
fn has_work(state: &State, generation: &Generation, course: Course) -> bool {
    let records = &state.packages;
    generation.declarations().any(has_packages)
        || records.pending.is_some()
        || !records.returning.is_empty()
        || records.report.outside_lock_count > 0
        || records
            .undo
            .since(course.base, course.from.number)
            .next()
            .is_some()
}

fn survey_for<'a>(
    manager: &'static dyn PackageManager,
    download: &'a Download<'a>,
    generation: &'a Generation,
    course: Course,
) -> Result<Survey<'a>, Fault> {
    let scopes = Vec::from_iter(generation.declarations());
    Survey::new(
        manager,
        download,
        &scopes,
        &Vec::from_iter(course.from.declarations()),
    )
}

/// `None` in a tree where packages are skipped.
fn required_manager(machine: &Machine) -> Result<Option<&'static dyn PackageManager>, Fault> {
    let manager = manager::find(machine)?;
    if manager.is_none() {
        if machine.mode == Mode::Live {
            return Err(manager::refusal(
                "packages need root, and apt or dnf".to_owned(),
            ));
        }
        output::progress("skipping packages, which need root, and apt or dnf in the tree");
    }
    Ok(manager)
}

/// With a lock, all that a switch needs is known and downloaded before anything changes.
fn gather(download: &Download, context: &mut Context, course: Course) -> Result<(), Fault> {
    let generation = context.generation;
    let is_due = course.purpose == Purpose::Switch
        && !context.state.packages.are_unsettled()
        && generation.declarations().any(|it| !it.catalogue.is_empty());
    let Some(manager) = is_due
        .then(|| manager::find(context.machine))
        .transpose()?
        .flatten()
    else {
        return Ok(());
    };
    let survey = survey_for(manager, download, generation, course)?;
    let mut records = context.state.packages.clone();
    converge::note_intentions(&survey, &mut records, generation, course)?;
    // What follows a step back can only be planned once that has been taken.
    if !records.returning.is_empty() {
        return Ok(());
    }
    let scopes = generation.declarations().enumerate();
    for (position, scope) in scopes.filter(|(_, it)| course.advances(&it.environment)) {
        let mut request = converge::request(&survey, &records, &scope.packages, position)?;
        if !request.is_empty() {
            request.raises = forward::raises(&survey)?;
            converge::prepare(&survey, &records, &request)
                .map_err(|fault| converge::blamed(fault, &scope.environment))?;
        }
    }
    Ok(())
}

fn apply(download: &Download, context: &mut Context, course: Course) -> Result<(), Fault> {
    let generation = context.generation;
    if !has_work(context.state, generation, course) {
        return Ok(());
    }
    let Some(manager) = required_manager(context.machine)? else {
        return Ok(());
    };
    // What a rollback has yet to put back belongs to the current generation, and not to the next.
    let records = &context.state.packages;
    if course.purpose == Purpose::Switch
        && !records.returning.is_empty()
        && !records.are_unsettled()
    {
        let mut survey = survey_for(manager, download, course.from, course)?;
        output::warn_if_failed(converge::go_back(
            &mut survey,
            context.state,
            Timing::Arrived,
        ));
    }
    let mut survey = survey_for(manager, download, generation, course)?;
    converge::run(&mut survey, context.state, generation, course)
}

/// Does a step of `scope` that asks for `packages`.
pub(super) fn apply_step(
    download: &Download,
    state: &mut StateFile,
    scope: &Scope,
    packages: &[Package],
    timing: Timing,
) -> Result<(), Fault> {
    let mut apply = || {
        let Some(manager) = required_manager(download.store.machine)? else {
            return Ok(());
        };
        let mut survey = Survey::new(manager, download, &[scope], &[])?;
        transaction::recover(&mut survey, state)?;
        let marked = packages.iter().filter(|it| it.never_lowered);
        state
            .packages
            .never_lowered
            .extend(marked.map(|it| survey.key(it)));
        let request = forward::Request {
            unmet: forward::unmet(&survey, &state.packages, packages)?,
            raises: Vec::new(),
        };
        converge::go_forward(&mut survey, state, &request, &scope.environment, timing)
    };
    apply().map_err(|fault| converge::blamed(fault, &scope.environment))
}

/// Whether the file at `path` is exactly what an installed package ships.
pub(super) fn is_as_shipped(machine: &Machine, path: &str, stat: &Stat) -> bool {
    // Asking is slow, and most edits are newer than the package manager's last run.
    let database = |path: &&str| {
        machine
            .disk
            .stat(&links::follow(&machine.disk, path).ok()?)
            .ok()?
    };
    DATABASES
        .iter()
        .filter_map(database)
        .any(|database| database.changed >= stat.changed)
        && manager::find(machine)
            .ok()
            .flatten()
            .is_some_and(|manager| manager.is_as_shipped(machine, path).unwrap_or_default())
}
