//! The users and groups that all scopes together declare.

use crate::state::generation::Generation;
use imprint_format::action::{Group, User};

/// One for each name, with the first environment that declares it.
pub fn users(generation: &Generation) -> Vec<(&str, User)> {
    let mut users: Vec<(&str, User)> = Vec::new();
    for scope in generation.declarations() {
        let earlier = users.len();
        for user in scope.users.iter().cloned() {
            match users
                .iter_mut()
                .take(earlier)
                .find(|(_, first)| first.name == user.name)
            {
                None => users.push((&scope.environment, user)),
                Some((_, first)) => *first = merged(std::mem::take(first), user),
            }
        }
    }
    users
}

/// Each with its environment. Several may declare the same.
pub fn groups(generation: &Generation) -> impl Iterator<Item = (&str, &Group)> {
    generation.declarations().flat_map(|scope| {
        scope
            .groups
            .iter()
            .map(|group| (&*scope.environment, group))
    })
}

/// Where environments differ, groups and keys add up, and the first to state any other field wins.
fn merged(first: User, second: User) -> User {
    let both = |one: Option<Vec<String>>, other: Option<Vec<String>>| match (one, other) {
        (Some(one), Some(other)) => Some(
            one.iter()
                .chain(other.iter().filter(|it| !one.contains(it)))
                .cloned()
                .collect(),
        ),
        (one, other) => one.or(other),
    };
    User {
        name: first.name,
        absent: first.absent && second.absent,
        uid: first.uid.or(second.uid),
        group: first.group.or(second.group),
        groups: both(first.groups, second.groups),
        comment: first.comment.or(second.comment),
        home: first.home.or(second.home),
        shell: first.shell.or(second.shell),
        password: first.password.or(second.password),
        ssh_keys: both(first.ssh_keys, second.ssh_keys),
        system: first.system,
    }
}
