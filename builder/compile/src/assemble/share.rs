//! Environments that share a host.
//!
//! Each is resolved whole, general layers and all. What they then have in common from those layers
//! moves to a scope of its own, so that it is done once and outlasts any one environment.

use super::AssembledScope;
use crate::render::{Files, Item};
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_format::action::Step;
use imprint_format::bundle;
use imprint_format::entry::{Entry, EntryKind};
use imprint_site::classify::Classified;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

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
            let (ours, theirs) = (&one.actions, &other.actions);
            let clash = |what: String| {
                Diagnostic::error(format!(
                    "environments {} and {} claim {what} differently",
                    ours.environment, theirs.environment
                ))
                .help("give each environment its own, with `${host:environment}` in the name")
            };
            for (item, entry) in other.files.iter().filter_map(|it| Some((it, it.entry()?))) {
                let Some((rival, rival_entry)) = rival(&entries, item, entry) else {
                    continue;
                };
                let layers = |it: &Entry| it.layers.join(", ");
                let problem = clash(rival.to_owned()).note(format!(
                    "it comes from {} and from {}",
                    layers(rival_entry),
                    layers(entry)
                ));
                problems.push(problem);
            }
            let users = differing(&ours.users, &theirs.users, |it| &it.name, |a, b| a == b)
                .map(|name| format!("the user {name}"));
            let groups = differing(&ours.groups, &theirs.groups, |it| &it.name, |a, b| a == b)
                .map(|name| format!("the group {name}"));
            let packages = differing(
                &ours.packages,
                &theirs.packages,
                |it| &it.name,
                |a, b| a == b,
            )
            .map(|name| format!("the package {name}"));
            let services = differing(
                &ours.services,
                &theirs.services,
                |it| &it.name,
                |a, b| (a.running, a.enabled) == (b.running, b.enabled),
            );
            problems.extend(
                users
                    .chain(groups)
                    .chain(packages)
                    .chain(services.map(|name| format!("the service {name}")))
                    .map(clash),
            );
        }
    }
    problems
}

/// The entry of another scope that cannot stand beside `entry`, and the path that they both want.
fn rival<'a>(
    others: &BTreeMap<&'a str, &'a Item>,
    item: &Item,
    entry: &'a Entry,
) -> Option<(&'a str, &'a Entry)> {
    let path = entry.path.as_str();
    if let Some(other) = others.get(path) {
        let both_append =
            entry.kind == EntryKind::Append && other.entry()?.kind == EntryKind::Append;
        return (!both_append && !alike(item, other)).then_some((path, other.entry()?));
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

fn alike(one: &Item, other: &Item) -> bool {
    let unattributed = |item: &Item| {
        item.entry().map(|entry| Entry {
            layers: Vec::new(),
            ..entry.clone()
        })
    };
    let same_listing = one.listed.identity == other.listed.identity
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

/// Puts the common scope, which has no name, in front.
pub(crate) fn factor(host: &Classified, mut scopes: Vec<AssembledScope>) -> Vec<AssembledScope> {
    let mut common = AssembledScope::default();
    let is_general_role = |name: &str| {
        host.scopes
            .iter()
            .all(|scope| scope.role(name).is_some_and(|role| !role.environmental))
    };
    common.actions.roles = extract(
        &mut scopes,
        |it| &mut it.roles,
        |role| is_general_role(role),
    );
    let is_general = |layer: &&bundle::Layer| {
        let environmental = host
            .scopes
            .iter()
            .flat_map(|scope| &scope.layers)
            .any(|it| it.name == layer.name && it.environmental);
        !environmental
            && layer.role.as_deref().is_none_or(is_general_role)
            && scopes.iter().all(|it| it.actions.layers.contains(layer))
    };
    common.actions.layers = scopes
        .iter()
        .take(1)
        .flat_map(|it| &it.actions.layers)
        .filter(is_general)
        .cloned()
        .collect();
    let general: HashSet<Arc<str>> = common
        .actions
        .layers
        .iter()
        .map(|layer| layer.name.clone())
        .collect();

    common.actions.services = extract(
        &mut scopes,
        |it| &mut it.services,
        |it| general.contains(&it.layer),
    );
    common.actions.validators = extract(
        &mut scopes,
        |it| &mut it.validators,
        |it| general.contains(&it.layer),
    );
    common.actions.checks = extract(
        &mut scopes,
        |it| &mut it.checks,
        |it| general.contains(&it.layer),
    );
    // Accounts and packages stay in every scope too: doing them twice is harmless, and `--only` may need them.
    common.actions.groups = in_all(&mut scopes, |it| &mut it.groups, |_| true);
    common.actions.users = in_all(&mut scopes, |it| &mut it.users, |_| true);
    common.actions.packages = in_all(&mut scopes, |it| &mut it.packages, |_| true);
    let movable = movable_steps(&mut scopes, &general);
    common.actions.steps = extract(
        &mut scopes,
        |it| &mut it.steps,
        |it| movable.contains(&it.name),
    );
    common.files = extract_files(&mut scopes, &general, !common.actions.steps.is_empty());
    common.actions.secrets = scopes
        .iter()
        .take(1)
        .flat_map(|it| &it.actions.secrets)
        .cloned()
        .collect();
    common
        .actions
        .secrets
        .retain(|secret| scopes.iter().all(|it| it.actions.secrets.contains(secret)));
    scopes.insert(0, common);
    scopes
}

fn in_all<T: Clone + PartialEq>(
    scopes: &mut [AssembledScope],
    list: fn(&mut bundle::Scope) -> &mut Vec<T>,
    wanted: impl Fn(&T) -> bool,
) -> Vec<T> {
    let Some((first, rest)) = scopes.split_first_mut() else {
        return Vec::new();
    };
    let everywhere = |it: &&T| {
        wanted(it)
            && rest
                .iter_mut()
                .all(|scope| list(&mut scope.actions).contains(it))
    };
    list(&mut first.actions)
        .iter()
        .filter(everywhere)
        .cloned()
        .collect()
}

fn extract<T: Clone + PartialEq>(
    scopes: &mut [AssembledScope],
    list: fn(&mut bundle::Scope) -> &mut Vec<T>,
    wanted: impl Fn(&T) -> bool,
) -> Vec<T> {
    let common = in_all(scopes, list, wanted);
    scopes
        .iter_mut()
        .for_each(|scope| list(&mut scope.actions).retain(|it| !common.contains(it)));
    common
}

/// Order holds only within a scope, so steps that are tied to each other move together or not at all.
fn movable_steps(scopes: &mut [AssembledScope], general: &HashSet<Arc<str>>) -> HashSet<String> {
    let candidates = in_all(
        scopes,
        |it| &mut it.steps,
        |step| general.contains(&step.layer) && step.waits.is_empty(),
    );
    let mut movable: HashSet<String> = candidates.into_iter().map(|step| step.name).collect();
    let steps: Vec<&Step> = scopes
        .iter()
        .flat_map(|scope| &scope.actions.steps)
        .collect();
    let ties = steps
        .iter()
        .flat_map(|step| step.after.iter().map(|other| (&step.name, other)));
    while let Some((one, other)) = ties
        .clone()
        .find(|(one, other)| movable.contains(*one) != movable.contains(*other))
    {
        movable.retain(|name| name != one && name != other);
    }
    movable
}

fn extract_files(
    scopes: &mut [AssembledScope],
    general: &HashSet<Arc<str>>,
    with_types: bool,
) -> Files {
    let by_identity = |scope: &AssembledScope| {
        scope
            .files
            .iter()
            .map(|item| (item.listed.identity, item.clone()))
            .collect::<HashMap<_, _>>()
    };
    let all: Vec<_> = scopes.iter().map(by_identity).collect();
    let is_common = |item: &Item| {
        let from_general = item.entry().map_or_else(
            || {
                item.script()
                    .is_some_and(|it| general.contains(&it.layer) || (with_types && is_type(item)))
            },
            |entry| entry.layers.iter().all(|layer| general.contains(layer)),
        );
        from_general
            && all.iter().all(|items| {
                items
                    .get(&item.listed.identity)
                    .is_some_and(|other| alike(item, other))
            })
    };
    let common = scopes
        .first()
        .map(|scope| filtered(&scope.files, is_common))
        .unwrap_or_default();
    let moved: HashSet<_> = common.iter().map(|item| item.listed.identity).collect();
    for scope in scopes {
        let staying = scope
            .files
            .iter()
            .filter(|item| !moved.contains(&item.listed.identity));
        // A layer's scripts must also be where a path that it contributes to is.
        let cited: HashSet<&Arc<str>> = staying
            .filter_map(Item::entry)
            .flat_map(|entry| &entry.layers)
            .collect();
        let stays = |item: &Item| {
            !moved.contains(&item.listed.identity)
                || is_type(item)
                || item.script().is_some_and(|it| cited.contains(&it.layer))
        };
        scope.files = filtered(&scope.files, stays);
    }
    common
}

fn is_type(item: &Item) -> bool {
    item.script()
        .is_some_and(|script| &*script.layer == imprint_format::action::TYPES_LAYER)
}

fn filtered(files: &Files, wanted: impl Fn(&Item) -> bool) -> Files {
    let fixed = files
        .fixed
        .iter()
        .filter(|item| wanted(item))
        .cloned()
        .collect();
    Files {
        fixed,
        shared: false,
        varying: files
            .varying
            .iter()
            .filter(|item| wanted(item))
            .cloned()
            .collect(),
    }
}
