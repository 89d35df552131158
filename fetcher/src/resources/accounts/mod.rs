//! Users and groups.

mod converge;
mod declared;
mod ids;
mod keys;
mod observed;
mod removal;
mod tools;

use super::{Activation, Context, Course, Moment, Outlook, Pass, Preview, Purpose, Resource};
use crate::files::desired::Implied;
use crate::os::accounts::ACCOUNT_FILES;
use crate::os::machine::Machine;
use crate::os::output;
use crate::state::State;
use crate::state::fault::Fault;
use crate::state::generation::Generation;
use converge::Converge;
use imprint_format::checkin::Cause;
use imprint_format::due::Due;
use tools::{Effect, Logging, Tools};

pub struct Accounts;

impl Resource for Accounts {
    fn implied_files<'a>(
        &self,
        machine: &Machine,
        state: &State,
        generation: &'a Generation,
        course: Course,
    ) -> anyhow::Result<Vec<Implied<'a>>> {
        keys::files(machine, &state.accounts, generation, course)
    }

    fn watched_files(&self, _: &Generation) -> &'static [&'static str] {
        // The owners of files depend on these too, so they count even where no account is declared.
        &ACCOUNT_FILES
    }

    fn prepare(&self, pass: Pass, context: &mut Context, course: Course) -> Result<(), Fault> {
        let generation = context.generation;
        let is_due = match pass {
            Pass::Start => course.purpose == Purpose::Switch,
            Pass::BeforePackages => {
                course.purpose == Purpose::Switch
                    && generation.declarations().any(|it| !it.packages.is_empty())
            }
            Pass::AfterPackages => true,
            Pass::Gather(_) | Pass::Packages(_) | Pass::BeforeCommit(_) => false,
        };
        if !is_due || is_idle(context.state, generation, course) {
            return Ok(());
        }
        let logging = if course.stays() {
            Logging::Off
        } else {
            Logging::Leaving
        };
        match (
            Tools::open(context.machine, Effect::Host(context.state, logging))?,
            pass,
        ) {
            (Some(tools), Pass::Start) => Converge::new(tools, generation, course).end_access(),
            (Some(tools), Pass::BeforePackages) => {
                Converge::new(tools, generation, course).reserve_ids()
            }
            (Some(tools), _) => Converge::new(tools, generation, course).run(),
            (None, Pass::Start | Pass::BeforePackages) => Ok(()),
            (None, _) => {
                output::progress("skipping users and groups, which need root and an /etc/passwd");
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
        if !matches!(moment, Moment::Confirmed) || !context.state.accounts.removing {
            return Ok(());
        }
        let Some(mut tools) = Tools::open(
            context.machine,
            Effect::Host(context.state, Logging::Arrived),
        )?
        else {
            return Ok(());
        };
        let removed = removal::remove_absent(&mut tools, context.generation);
        context.state.save()?;
        // The release has passed its checks, so it stays, and the next poll tries again.
        removed.map_err(|fault| Fault {
            cause: Cause::Unwell,
            ..fault
        })
    }

    fn preview(&self, outlook: &Outlook) -> Result<Preview, Fault> {
        let &Outlook {
            machine,
            generation,
            state,
            course,
            ..
        } = outlook;
        let mut preview = Preview::default();
        let records = || Box::new(state.accounts.clone());
        if let Some(tools) = Tools::open(
            machine,
            Effect::Preview(records(), &mut preview.before_commit),
        )? {
            Converge::new(tools, generation, course).run()?;
        }
        if let Some(mut tools) = Tools::open(
            machine,
            Effect::Preview(records(), &mut preview.once_confirmed),
        )? {
            removal::remove_absent(&mut tools, generation)?;
        }
        Ok(preview)
    }
}

/// Lets the leavers in again whom the current generation declares, and the mirror now does too.
pub fn note_offer(state: &mut State, current: &Generation, offered: &Generation) {
    if state.accounts.locked_out.is_empty() {
        return;
    }
    for (environment, user) in declared::users(current) {
        if !user.absent
            && offered.content(environment) == current.content(environment)
            && state.accounts.locked_out.remove(&user.name).is_some()
        {
            state.accounts.reopening = true;
        }
    }
}

/// Whether there is nothing to declare, delete or undo, so that no account file need be read.
fn is_idle(state: &State, generation: &Generation, course: Course) -> bool {
    let mut scopes = generation.declarations().chain(course.from.declarations());
    scopes.all(|scope| scope.users.is_empty() && scope.groups.is_empty())
        && state
            .accounts
            .undo
            .since(course.base, course.from.number)
            .next()
            .is_none()
}
