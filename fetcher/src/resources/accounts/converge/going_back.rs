//! Undoing what has changed since the generation that the host goes back to.

use super::Converge;
use crate::resources::accounts::observed::Fields;
use crate::resources::accounts::removal;
use crate::state::accounts::{Account, Field, Kind};
use crate::state::fault::Fault;

impl Converge<'_, '_> {
    /// The account's fields, with those of the generation that the host goes back to.
    pub(super) fn undone(&self, account: &Account) -> Fields {
        let mut fields = self.tools.observed.fields(account);
        let Some(undo) = self
            .undo
            .get(account)
            .filter(|_| !self.was_made_since(account))
        else {
            return fields;
        };
        if fields.exist() || undo.old.contains_key(&Field::Id) {
            for (field, old) in &undo.old {
                fields.set(field.clone(), old.clone());
            }
        }
        let groups = fields
            .groups()
            .into_iter()
            .filter(|name| self.tools.observed.has(&Account::group(name)));
        fields.set_groups(groups.collect::<Vec<_>>());
        fields
    }

    pub(super) fn was_made_since(&self, account: &Account) -> bool {
        self.undo
            .get(account)
            .is_some_and(|undo| undo.old.get(&Field::Id) == Some(&None))
    }

    /// Takes away an account that the generation which the host goes back to did not have.
    pub(super) fn unmake(&mut self, account: &Account) -> Result<(), Fault> {
        let why = if self.was_made_since(&Account::group(&account.name)) {
            removal::Why::Undone
        } else {
            removal::Why::UndoneWithoutGroup
        };
        match self
            .undo
            .get(account)
            .filter(|_| self.was_made_since(account))
        {
            Some(undo) => removal::remove(
                &mut self.tools,
                self.generation,
                &undo.environment,
                account,
                why,
            ),
            None => Ok(()),
        }
    }

    /// Undoes the changes to an account that the generation does not declare.
    pub(super) fn restore(&mut self, account: &Account) -> Result<(), Fault> {
        let Some(environment) = self.undo.get(account).map(|undo| undo.environment.clone()) else {
            return Ok(());
        };
        let wanted = self.undone(account);
        if !wanted.exist()
            || account.kind == Kind::User && self.stays_out(&environment, &account.name)
        {
            return Ok(());
        }
        self.apply(&environment, account, wanted, false)
    }
}
