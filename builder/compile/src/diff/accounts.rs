//! What a host will do about a user who loses access.

use super::{Action, Change, Kind};
use imprint_format::action::User;
use imprint_format::bundle::Bundle;

const EXPIRED_AND_REMOVED: &str = "the account is expired, and removed once the checks have passed; \
    that ends its processes, and its home folder stays";
const IF_MADE: &str = "if imprint made this account, it is expired, \
    and loses its password, keys and further groups";
const IF_FOUND: &str = "if it was there before imprint, \
    it loses only the keys and groups that the site gave it";
const SYSTEM: &str = "as a system account, it loses only the keys and groups that the site gave it";
const NOTHING_RETURNS: &str = "keys or a password that the site had replaced do not come back";
const KEYS_REMOVED: &str =
    "the site's keys are removed, and those that they replaced do not come back";

const FIELD_STAYS: &str =
    "a password, shell or groups that are no longer stated stay as the host has them";

/// Adds the consequences to each change of a user.
pub(super) fn explain(old: &Bundle, new: &Bundle, changes: &mut [Change]) {
    for change in changes.iter_mut().filter(|it| it.kind == Kind::User) {
        let was = find(old, &change.name);
        let is = find(new, &change.name);
        let stays = was.zip(is).filter(|(was, is)| drops_a_field(was, is));
        let lines = consequences(was, is)
            .iter()
            .chain(stays.map(|_| &FIELD_STAYS));
        change.details.extend(lines.map(ToString::to_string));
    }
}

/// The warning that a host is left without a login.
pub(super) fn lockout() -> Change {
    let warning = "WARNING: this takes away the last login that the site gives the host; \
        a build stops unless it has --allow-lockout";
    Change {
        details: vec![warning.to_owned()],
        ..Change::new(Kind::Host, "login", Action::Changed)
    }
}

fn find<'a>(bundle: &'a Bundle, name: &str) -> Option<&'a User> {
    let mut users = bundle.scopes.iter().flat_map(|scope| &scope.users);
    users.find(|user| user.name == name)
}

/// Whether the site stops stating a field that gives or bars access, which is easily taken for undoing it.
fn drops_a_field(was: &User, is: &User) -> bool {
    let stated = |user: &User| {
        [
            user.password.is_some(),
            user.shell.is_some(),
            user.group.is_some(),
            user.groups.is_some(),
        ]
    };
    let mut fields = stated(was).into_iter().zip(stated(is));
    !is.absent && fields.any(|(was_stated, is_stated)| was_stated && !is_stated)
}

fn consequences(was: Option<&User>, is: Option<&User>) -> &'static [&'static str] {
    match (was.filter(|was| !was.absent), is) {
        (_, Some(is)) if is.absent => &[EXPIRED_AND_REMOVED],
        (Some(was), None) if was.system => &[SYSTEM, NOTHING_RETURNS],
        // Only the host knows who made the account.
        (Some(_), None) => &[IF_MADE, IF_FOUND, NOTHING_RETURNS],
        (Some(was), Some(is)) if was.ssh_keys.is_some() && is.ssh_keys.is_none() => &[KEYS_REMOVED],
        _ => &[],
    }
}
