//! Making or changing an account, with an id that is nobody else's.

use super::{Converge, fault};
use crate::resources::accounts::ids;
use crate::resources::accounts::observed::Fields;
use crate::resources::accounts::tools::Change;
use crate::state::accounts::{Account, Field, Kind};
use crate::state::fault::Fault;
use imprint_format::action::Group;

impl Converge<'_, '_> {
    /// Puts the id that the site states into `wanted`, unless that would hand over another's files.
    pub(super) fn state_id(
        &self,
        environment: &str,
        account: &Account,
        id: Option<u32>,
        wanted: &mut Fields,
    ) -> Result<(), Fault> {
        let Some(id) = id.filter(|id| wanted.id() != Some(*id)) else {
            return Ok(());
        };
        if let Some(former) = ids::former_holder(self.tools.records(), account, id) {
            let kind = if account.kind == Kind::User {
                "uid"
            } else {
                "gid"
            };
            let why = format!(
                "the {kind} {id} belonged to {}, whose files {} would get; choose another",
                former.account.name, account.name
            );
            return Err(fault(environment, why));
        }
        wanted.set(Field::Id, Some(id.to_string()));
        Ok(())
    }

    /// Makes the account or changes it.
    pub(super) fn apply(
        &mut self,
        environment: &str,
        account: &Account,
        mut wanted: Fields,
        is_system: bool,
    ) -> Result<(), Fault> {
        if self.tools.observed.has(account) {
            return self.tools.update(&Change {
                environment,
                account,
                wanted: &wanted,
            });
        }
        if wanted.id().is_none() {
            let id = ids::choose(
                self.tools.machine,
                &self.tools.observed,
                self.tools.records(),
                account,
                is_system,
            )?;
            wanted.set(Field::Id, id.map(|id| id.to_string()));
        }
        let mut options = Vec::from_iter(is_system.then_some("--system"));
        if account.kind == Kind::User {
            // An account that a rollback brings back has left its home where it was.
            let is_restored = self.undone(account).exist();
            options.push(
                if !is_restored && (!is_system || wanted.get(&Field::Home).is_some()) {
                    "--create-home"
                } else {
                    "--no-create-home"
                },
            );
            if wanted.get(&Field::Group).is_none() {
                wanted.set(
                    Field::Group,
                    self.own_group(environment, &account.name, wanted.id(), is_system)?,
                );
            }
        }
        self.tools.create(
            &Change {
                environment,
                account,
                wanted: &wanted,
            },
            &options,
        )
    }

    /// The gid of the group that has a new user's name. With `None`, `useradd` makes that group.
    fn own_group(
        &mut self,
        environment: &str,
        name: &str,
        uid: Option<u32>,
        is_system: bool,
    ) -> Result<Option<String>, Fault> {
        let group = Account::group(name);
        let records = self.tools.records();
        // `useradd` knows nothing of the gids that have been retired.
        if !self.tools.observed.has(&group) && !records.retired.is_empty() {
            let is_free = |gid: &u32| {
                self.tools
                    .observed
                    .holders(Kind::Group, *gid)
                    .next()
                    .is_none()
                    && ids::former_holder(records, &group, *gid).is_none()
            };
            let gid = records
                .retired_id(&group)
                .into_iter()
                .chain(uid)
                .find(is_free);
            self.group(
                environment,
                &Group {
                    name: name.to_owned(),
                    gid,
                    system: is_system,
                    absent: false,
                },
            )?;
        }
        Ok(self.gid(name))
    }
}
