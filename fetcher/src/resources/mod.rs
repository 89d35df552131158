//! What a generation asks of a host besides files: accounts, packages, services and the site's
//! own scripts. Each is changed with the system's own tools.

pub mod accounts;
mod course;
pub mod labels;
pub mod packages;
pub mod schedule;
pub mod scripts;
mod services;

pub use course::{Course, Purpose};
pub use services::add_linked_units;

use crate::files::desired::{Implied, Sources};
use crate::files::plan::Plan;
use crate::files::target::Target;
use crate::os::disk::Epoch;
use crate::os::machine::Machine;
use crate::remote::download::Download;
use crate::state::fault::{Blame, Fault};
use crate::state::generation::Generation;
use crate::state::{Owed, State, StateFile};
use imprint_format::due::Due;
use scripts::Runner;

/// Every kind of resource. Within one [`Pass`] they take their turns in this order.
pub const KINDS: &[&dyn Resource] = &[
    &accounts::Accounts,
    &packages::Packages,
    &services::Services,
];

/// A kind of thing that a generation declares and a switch brings into line.
///
/// No method has a default, so that a new kind has to answer each question.
pub trait Resource {
    /// The files that it adds to those of `generation`.
    fn implied_files<'a>(
        &self,
        machine: &Machine,
        state: &State,
        generation: &'a Generation,
        course: Course,
    ) -> anyhow::Result<Vec<Implied<'a>>>;

    /// Files of the host whose change means that a poll has to run every pass again.
    fn watched_files(&self, generation: &Generation) -> &'static [&'static str];

    /// Does its part of one pass before the commit.
    fn prepare(&self, pass: Pass, context: &mut Context, course: Course) -> Result<(), Fault>;

    /// Adds what a commit makes due to `state`, which is written with that commit.
    fn add_owed(&self, due: &Due, state: &mut State);

    /// Does its part at one moment after the commit.
    fn activate(
        &self,
        moment: Moment,
        context: &mut Context,
        activation: &mut Activation,
    ) -> Result<(), Fault>;

    /// Says in words what it would do, for a dry run.
    fn preview(&self, outlook: &Outlook) -> Result<Preview, Fault>;
}

/// The moments before a commit at which resources can act, in order.
#[derive(Clone, Copy)]
pub enum Pass<'a> {
    /// The time to download, and to refuse. Nothing may change yet.
    Gather(&'a Download<'a>),
    /// Nothing has changed yet, so this is the time to record how things were.
    Start,
    /// The `early` files are in place.
    BeforePackages,
    Packages(&'a Download<'a>),
    AfterPackages,
    /// The validators have passed, and this plan is about to be committed.
    BeforeCommit(&'a Plan),
}

/// The moments after a commit at which resources can act, in order.
#[derive(Clone, Copy)]
pub enum Moment {
    /// The new files are in place, and none of the site's scripts has run on them.
    Committed,
    /// The `post` scripts have run. A poll that finds no drift has only this moment.
    AfterPost,
    /// The steps and checks have run. `fetch check` has only this moment, so it is for looking.
    AfterChecks,
    /// Every check has passed, so the host will not switch back. Now is the time for what cannot be undone.
    Confirmed,
}

/// What a resource works on.
pub struct Context<'a, 'm> {
    pub machine: &'m Machine,
    /// The generation that the host is going to, or is on.
    pub generation: &'a Generation,
    pub state: &'a mut StateFile<'m>,
}

/// What a dry run knows.
pub struct Outlook<'a> {
    pub machine: &'a Machine,
    pub generation: &'a Generation,
    pub course: Course<'a>,
    pub download: &'a Download<'a>,
    pub state: &'a State,
    pub due: &'a Due<'a>,
    /// What the commit would leave to be done.
    pub owed: &'a Owed,
}

/// What has happened since the commit.
#[derive(Default)]
pub struct Activation {
    /// A scope that has one goes no further, and keeps what it still owes. The others go on.
    pub faults: Vec<Fault>,
    /// When the services were last seen to be up. Any later program may have changed that.
    services_seen_in: Option<Epoch>,
    undeclared: services::Undeclared,
}

/// What a resource would do, in words.
#[derive(Default)]
pub struct Preview {
    pub before_commit: Vec<String>,
    pub after_commit: Vec<String>,
    pub once_confirmed: Vec<String>,
}

impl Activation {
    /// Whether the scope of `environment` is to go no further.
    pub fn has_failed(&self, environment: &str) -> bool {
        self.setbacks()
            .any(|fault| fault.blames(environment) || fault.blame == Blame::AnyScope)
    }

    pub fn has_any_failed(&self) -> bool {
        self.setbacks().next().is_some()
    }

    /// Does `work` for the runner's scope unless that has failed, and notes a fault.
    pub fn attempt(
        &mut self,
        runner: &Runner,
        work: impl FnOnce() -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        if !self.has_failed(&runner.scope.environment) {
            self.faults.extend(Fault::catch(work())?);
        }
        Ok(())
    }

    fn setbacks(&self) -> impl Iterator<Item = &Fault> {
        self.faults.iter().filter(|fault| !fault.only_reports())
    }
}

/// Gives each kind its turn at `moment`.
pub fn activate(
    moment: Moment,
    mut context: Context,
    activation: &mut Activation,
) -> Result<(), Fault> {
    for kind in KINDS {
        let fault = Fault::catch(kind.activate(moment, &mut context, activation))?;
        activation.faults.extend(fault);
    }
    Ok(())
}

/// The files of `generation`, with those that its resources imply or watch. It wipes nothing.
pub fn file_sources<'a>(
    machine: &'a Machine,
    state: &State,
    generation: &'a Generation,
    course: Course,
    target: &'a Target,
) -> anyhow::Result<Sources<'a>> {
    let mut sources = Sources {
        generation,
        target,
        implied: Vec::new(),
        watched: Vec::new(),
        wipe: Vec::new(),
        is_as_shipped: Box::new(|path, stat| packages::is_as_shipped(machine, path, stat)),
    };
    for kind in KINDS {
        sources
            .implied
            .extend(kind.implied_files(machine, state, generation, course)?);
        sources.watched.extend(kind.watched_files(generation));
    }
    Ok(sources)
}
