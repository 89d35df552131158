//! Ending the access of users who are absent or deleted, and keeping them out.

use super::{Converge, fault};
use crate::resources::accounts::observed::{EXPIRED, Fields};
use crate::resources::accounts::{declared, ids};
use crate::resources::{Course, Purpose};
use crate::state::accounts::{Account, Field, Kind};
use crate::state::fault::Fault;
use imprint_format::action::User;

/// The password of an account that nobody can log in to with one.
const NO_PASSWORD: &str = "!";

impl<'a> Converge<'a, '_> {
    /// Shuts out the people who leave, before anything else in the release can fail.
    pub fn end_access(mut self) -> Result<(), Fault> {
        let absent = self.users.iter().filter(|(_, user)| user.absent).cloned();
        for (environment, user) in Vec::from_iter(self.deleted_users().into_iter().chain(absent)) {
            let fields = self.tools.observed.fields(&Account::user(&user.name));
            if !self.course.advances(environment) || !self.is_person(&user, &fields)? {
                continue;
            }
            if user.absent {
                self.attempt(|it| it.absent(environment, &user))?;
            } else {
                self.attempt(|it| it.deleted(environment, &user))?;
            }
        }
        self.first_fault.map_or(Ok(()), Err)
    }

    /// Those whom the host's generation declares and the new release does not.
    pub(super) fn deleted_users(&self) -> Vec<(&'a str, User)> {
        let mut users = declared::users(self.course.from);
        users.retain(|(environment, user)| {
            !user.absent
                && self.course.advances(environment)
                && self.users.iter().all(|(_, it)| it.name != user.name)
        });
        users
    }

    /// Expires the account. It is removed once the checks have passed.
    pub(super) fn absent(&mut self, environment: &str, user: &User) -> Result<(), Fault> {
        let account = Account::user(&user.name);
        let mut wanted = self.tools.observed.fields(&account);
        if wanted.id() == Some(0) && user.name == "root" {
            return Err(fault(
                environment,
                "the user root cannot be absent".to_owned(),
            ));
        }
        if !wanted.exist() {
            return Ok(());
        }
        if self.was_made_since(&account) {
            return self.unmake(&account);
        }
        // A switch-back has to leave a daemon's account in working order.
        if self.course.advances(environment) && self.is_person(user, &wanted)? {
            self.lock_out(environment, &user.name)?;
        }
        wanted.set(Field::Expiry, Some(EXPIRED.to_owned()));
        self.apply(environment, &account, wanted, false)
    }

    /// Ends the access that the site gave to a user whom it no longer declares. Keys go as files do.
    pub(super) fn deleted(&mut self, environment: &str, user: &User) -> Result<(), Fault> {
        let account = Account::user(&user.name);
        let mut wanted = self.tools.observed.fields(&account);
        if !wanted.exist() {
            return Ok(());
        }
        let is_person = self.is_person(user, &wanted)?;
        let record = self.record(&user.name);
        if is_person && record.made {
            wanted.set(Field::Expiry, Some(EXPIRED.to_owned()));
            wanted.set(Field::Password, Some(NO_PASSWORD.to_owned()));
            wanted.set_groups([]);
        } else {
            wanted.set_groups(&wanted.groups() - &record.given_groups);
            let primary = record.primary_group.clone();
            if let Some(gid) = primary
                .filter(|it| wanted.get(&Field::Group) == Some(&it.given))
                .and_then(|it| self.fallback_gid(&user.name, it.own))
            {
                wanted.set(Field::Group, Some(gid));
            }
        }
        if is_person {
            self.lock_out(environment, &user.name)?;
        }
        self.apply(environment, &account, wanted, false)
    }

    /// The primary group for a user who loses the site's. One of the user's own name gives no access to anything else.
    fn fallback_gid(&self, name: &str, former: String) -> Option<String> {
        let observed = &self.tools.observed;
        match observed.fields(&Account::group(name)).id() {
            Some(gid) => Some(gid.to_string()),
            None => observed
                .holders(Kind::Group, former.parse().ok()?)
                .next()
                .map(|_| former),
        }
    }

    fn lock_out(&mut self, environment: &str, name: &str) -> Result<(), Fault> {
        let locked_out = &mut self.tools.records_mut().locked_out;
        if locked_out
            .insert(name.to_owned(), environment.to_owned())
            .is_none()
        {
            // Even if no field changes and the release then fails, a commit has to take the keys away.
            self.tools.begin_leaving()?;
        }
        Ok(())
    }

    fn is_person(&self, user: &User, fields: &Fields) -> Result<bool, Fault> {
        let was_system = declared::users(self.course.from)
            .iter()
            .any(|(_, it)| it.name == user.name && it.system);
        Ok(!user.system
            && !was_system
            && ids::is_personal(self.tools.machine, fields.id().unwrap_or(0))?)
    }

    /// Only a new release that declares a leaver, or someone who asks for a rollback, lets them in again.
    pub(super) fn stays_out(&mut self, environment: &str, name: &str) -> bool {
        let locked_out = &mut self.tools.records_mut().locked_out;
        if lets_in(self.course, environment) {
            locked_out.remove(name);
        }
        locked_out.contains_key(name)
    }
}

/// Whether going this way ends the lock-out of a leaver whom `environment` declares.
pub fn lets_in(course: Course, environment: &str) -> bool {
    course.advances(environment)
        || course.purpose == Purpose::Rollback && course.restores(environment)
}
