//! Users and groups.

mod declared;
mod keys;
mod tools;

use super::{Activation, Context, Moment, Pass, Preview, Resource};
use crate::files::target::Item;
use crate::os::accounts::ACCOUNT_FILES;
use crate::os::machine::Machine;
use crate::state::fault::Fault;
use crate::state::generation::Generation;
use crate::state::{Owed, State};
use imprint_format::due::Due;
use std::sync::Arc;
use tools::MissingGroups;

pub struct Accounts;

impl Resource for Accounts {
    fn implied_files<'a>(
        &self,
        machine: &Machine,
        generation: &'a Generation,
    ) -> anyhow::Result<Vec<(&'a str, Arc<Item>)>> {
        keys::files(machine, generation)
    }

    fn watched_files(&self, _: &Generation) -> &'static [&'static str] {
        // The owners of files depend on these too, so they count even where no account is declared.
        &ACCOUNT_FILES
    }

    fn prepare(&self, pass: Pass, context: &mut Context) -> Result<(), Fault> {
        let missing_groups = match pass {
            Pass::BeforePackages => MissingGroups::Skip,
            Pass::AfterPackages => MissingGroups::Create,
            Pass::Start | Pass::Packages | Pass::BeforeCommit(_) => return Ok(()),
        };
        tools::apply(context.machine, context.generation, missing_groups)
    }

    fn add_owed(&self, _: &Due, _: &mut State) {}

    fn activate(&self, _: Moment, _: &mut Context, _: &mut Activation) -> Result<(), Fault> {
        Ok(())
    }

    fn preview(
        &self,
        machine: &Machine,
        generation: &Generation,
        _: &Due,
        _: &Owed,
    ) -> Result<Preview, Fault> {
        Ok(Preview {
            before_commit: tools::preview(machine, generation)?,
            after_commit: Vec::new(),
        })
    }
}
