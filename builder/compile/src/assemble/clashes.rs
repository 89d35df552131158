//! Finds what the environments that share a host want differently.

use super::AssembledScope;
use crate::render::Item;
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_format::action::Service;
use imprint_format::bundle;
use imprint_format::entry::{Entry, EntryKind};
use std::collections::{BTreeMap, HashMap};

/// What two environments want differently.
pub(crate) fn clashes(scopes: &[AssembledScope]) -> Diagnostics {
    let mut problems = Diagnostics::new();
    for (position, one) in scopes
        .iter()
        .enumerate()
        .take(scopes.len().saturating_sub(1))
    {
        let entries: BTreeMap<&str, &Item> = one
            .files
            .iter()
            .filter_map(|it| Some((it.entry()?.path.as_str(), it)))
            .collect();
        for other in &scopes[position + 1..] {
            let ours = &one.actions;
            let theirs = &other.actions;
            let clash = |what: String| {
                Diagnostic::error(format!(
                    "environments {} and {} claim {what} differently",
                    ours.environment, theirs.environment
                ))
                .help("give each environment its own, with `${host:environment}` in the name")
            };
            for (item, entry) in other.files.iter().filter_map(|it| Some((it, it.entry()?))) {
                let Some((conflict, other_entry)) = conflict(&entries, item, entry) else {
                    continue;
                };
                let layers = |it: &Entry| it.layers.join(", ");
                let problem = clash(conflict.to_owned()).note(format!(
                    "it comes from {} and from {}",
                    layers(other_entry),
                    layers(entry)
                ));
                problems.push(problem);
            }
            problems.extend(differing_resources(ours, theirs).into_iter().map(clash));
        }
    }
    problems
}

/// The host-wide resources that two environments both declare, but differently.
fn differing_resources(ours: &bundle::Scope, theirs: &bundle::Scope) -> Vec<String> {
    let bundle::Scope {
        groups,
        users,
        packages,
        services,
        // Each environment has its own of these, so they cannot clash.
        environment: _,
        roles: _,
        renamed: _,
        layers: _,
        validators: _,
        steps: _,
        checks: _,
        wipe: _,
        sweep: _,
        secrets: _,
        content: _,
        waits: _,
        // Files are compared before they are packed.
        packs: _,
        pieces: _,
        catalogue: _,
    } = ours;
    let same_state = |one: &Service, other: &Service| {
        let Service {
            running,
            enabled,
            name: _,
            layer: _,
            reload: _,
            restart: _,
            keeps_old_libraries: _,
        } = one;
        *running == other.running && *enabled == other.enabled
    };
    let users = differing(users, &theirs.users, |it| &it.name, PartialEq::eq);
    let groups = differing(groups, &theirs.groups, |it| &it.name, PartialEq::eq);
    let packages = differing(packages, &theirs.packages, |it| &it.name, PartialEq::eq);
    let services = differing(services, &theirs.services, |it| &it.name, same_state);
    let mut names = Vec::new();
    names.extend(users.map(|name| format!("the user {name}")));
    names.extend(groups.map(|name| format!("the group {name}")));
    names.extend(packages.map(|name| format!("the package {name}")));
    names.extend(services.map(|name| format!("the service {name}")));
    names
}

/// The entry of another scope that conflicts with `entry`, and the path that they both want.
fn conflict<'a>(
    others: &BTreeMap<&'a str, &'a Item>,
    item: &Item,
    entry: &'a Entry,
) -> Option<(&'a str, &'a Entry)> {
    let path = entry.path.as_str();
    if let Some(other) = others.get(path) {
        let both_append =
            entry.kind == EntryKind::Append && other.entry()?.kind == EntryKind::Append;
        return (!both_append && !same_content(item, other)).then_some((path, other.entry()?));
    }
    let is_closed = |it: &Entry| it.kind != EntryKind::Directory;
    let above = entry
        .path
        .ancestors()
        .filter_map(|folder| others.get(folder)?.entry())
        .find(|it| is_closed(it));
    let below = || {
        let inside = format!("{path}/");
        let first = others
            .range::<str, _>((
                std::ops::Bound::Included(&*inside),
                std::ops::Bound::Unbounded,
            ))
            .next();
        first
            .filter(|it| it.0.starts_with(&inside) && is_closed(entry))?
            .1
            .entry()
    };
    above
        .map(|it| (it.path.as_str(), it))
        .or_else(|| Some((path, below()?)))
}

/// Whether two items put the same thing on a host, whichever layers they come from.
pub(super) fn same_content(one: &Item, other: &Item) -> bool {
    let unattributed = |item: &Item| {
        item.entry().map(|entry| Entry {
            layers: Vec::new(),
            ..entry.clone()
        })
    };
    let same_listing = one.header.identity == other.header.identity
        || (one.entry().is_some() && unattributed(one) == unattributed(other));
    same_listing && one.body.digest().ok() == other.body.digest().ok()
}

fn differing<'a, T>(
    ours: &'a [T],
    theirs: &'a [T],
    name: fn(&T) -> &String,
    same: fn(&T, &T) -> bool,
) -> impl Iterator<Item = &'a String> {
    let theirs: HashMap<&String, &T> = theirs.iter().map(|it| (name(it), it)).collect();
    ours.iter()
        .filter(move |it| theirs.get(name(it)).is_some_and(|other| !same(it, other)))
        .map(name)
}
