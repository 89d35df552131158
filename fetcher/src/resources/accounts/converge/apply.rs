//! Making or changing an account, with an id that is nobody else's.

use super::{Converge, fault};
use crate::resources::accounts::ids;
use crate::resources::accounts::observed::Fields;
use crate::resources::accounts::tools::Change;
use crate::state::accounts::{Account, Field, Kind, Retired};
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
        let holder = self
            .tools
            .observed
            .holders(account.kind, id)
            .filter(|name| **name != account.name)
            .min();
        let former = ids::former_holder(self.tools.records(), account, id);
        // On the way back, its holder may be about to lose it.
        let owner = match (holder.filter(|_| self.course.advances(environment)), former) {
            (Some(name), _) => Some(format!("belongs to {name}")),
            (None, former) => former.map(|it| format!("belonged to {}", it.account.name)),
        };
        if let Some(owner) = owner {
            let kind = if account.kind == Kind::User {
                "uid"
            } else {
                "gid"
            };
            let why = format!(
                "the {kind} {id} {owner}, whose files {} would get; choose another",
                account.name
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
            let id = self.tools.observed.fields(account).id();
            if let Some(id) = id.filter(|id| Some(*id) != wanted.id()) {
                let undone = !self.course.advances(environment);
                self.tools.retire(account, id, undone);
            }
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
        let is_restored = self.undone(account).exist();
        let was_shared =
            |it: &Retired| it.shared && it.account == *account && Some(it.id) == wanted.id();
        if is_restored && self.tools.records().retired.iter().any(was_shared) {
            options.push("--non-unique");
        }
        if account.kind == Kind::User {
            // An account that a rollback brings back has left its home where it was.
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
                let was_anothers = |it: &Retired| {
                    it.id == *gid && it.account.kind == Kind::Group && it.account != group
                };
                self.tools
                    .observed
                    .holders(Kind::Group, *gid)
                    .next()
                    .is_none()
                    && !records.retired.iter().any(was_anothers)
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
