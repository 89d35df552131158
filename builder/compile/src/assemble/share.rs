//! Environments that share a host.
//!
//! Each is resolved whole, general layers and all. What they then have in common from those layers
//! moves to a scope of its own, so that it is done once and outlasts any one environment.

use super::AssembledScope;
use super::clashes::same_content;
use crate::lock::Declared;
use crate::render::{Dependencies, Files, Item};
use imprint_format::action::Step;
use imprint_format::bundle;
use imprint_site::classify::Classified;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

/// Moves what all the scopes have from general layers into a common scope with no environment, and
/// puts that first.
pub(crate) fn extract_common(
    host: &Classified,
    mut scopes: Vec<AssembledScope>,
) -> Vec<AssembledScope> {
    let is_general_role = |name: &str| {
        host.scopes
            .iter()
            .all(|scope| scope.role(name).is_some_and(|role| !role.per_environment))
    };
    let roles = extract(
        &mut scopes,
        |it| &mut it.roles,
        |role| is_general_role(role),
    );
    let mut renamed = BTreeMap::new();
    for scope in &mut scopes {
        renamed.extend(
            scope
                .actions
                .renamed
                .extract_if(.., |role, _| roles.contains(role)),
        );
    }
    let is_general = |layer: &&bundle::Layer| {
        let per_environment = host
            .scopes
            .iter()
            .flat_map(|scope| &scope.layers)
            .any(|it| it.name == layer.name && it.per_environment);
        !per_environment
            && layer.role.as_deref().is_none_or(is_general_role)
            && scopes.iter().all(|it| it.actions.layers.contains(layer))
    };
    let layers: Vec<_> = scopes
        .iter()
        .take(1)
        .flat_map(|it| &it.actions.layers)
        .filter(is_general)
        .cloned()
        .collect();
    let general: HashSet<Arc<str>> = layers.iter().map(|layer| layer.name.clone()).collect();

    let services = extract(
        &mut scopes,
        |it| &mut it.services,
        |it| general.contains(&it.layer),
    );
    let validators = extract(
        &mut scopes,
        |it| &mut it.validators,
        |it| general.contains(&it.layer),
    );
    let checks = extract(
        &mut scopes,
        |it| &mut it.checks,
        |it| general.contains(&it.layer),
    );
    // Accounts and packages stay in every scope too: doing them twice is harmless, and `--only` may
    // need them.
    let groups = in_all(&mut scopes, |it| &mut it.groups, |_| true);
    let users = in_all(&mut scopes, |it| &mut it.users, |_| true);
    let packages = in_all(&mut scopes, |it| &mut it.packages, |_| true);
    let movable = movable_steps(&mut scopes, &general);
    let steps = extract(
        &mut scopes,
        |it| &mut it.steps,
        |it| movable.contains(&it.name),
    );
    let files = extract_files(&mut scopes, &general, &steps);
    let secrets = in_all(&mut scopes, |it| &mut it.secrets, |_| true);
    let actions = bundle::Scope {
        environment: String::new(),
        roles,
        renamed,
        layers,
        groups,
        users,
        packages,
        services,
        validators,
        steps,
        checks,
        secrets,
        // Only an environment has these.
        wipe: Vec::new(),
        sweep: Vec::new(),
        waits: BTreeMap::new(),
        // Packing fills these in.
        packs: Vec::new(),
        pieces: Vec::new(),
        catalogue: Vec::new(),
        content: None,
    };
    let common = AssembledScope {
        actions,
        files,
        waits: BTreeMap::new(),
        dependencies: Dependencies::default(),
        depends_on_fleet: false,
        for_lock: Declared::default(),
        share: None,
    };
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

/// Order holds only within a scope, so steps that are tied to each other move together or not at
/// all.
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
    common_steps: &[Step],
) -> Files {
    let by_identity = |scope: &AssembledScope| {
        scope
            .files
            .iter()
            .map(|item| (item.header.identity, item.clone()))
            .collect::<HashMap<_, _>>()
    };
    let all: Vec<_> = scopes.iter().map(by_identity).collect();
    let is_common = |item: &Item| {
        let from_general = item.entry().map_or_else(
            || {
                item.script().is_some_and(|it| {
                    general.contains(&it.layer) || (!common_steps.is_empty() && is_type(item))
                })
            },
            |entry| entry.layers.iter().all(|layer| general.contains(layer)),
        );
        from_general
            && all.iter().all(|items| {
                items
                    .get(&item.header.identity)
                    .is_some_and(|other| same_content(item, other))
            })
    };
    let common = scopes
        .first()
        .map(|scope| filtered(&scope.files, is_common))
        .unwrap_or_default();
    let moved: HashSet<_> = common.iter().map(|item| item.header.identity).collect();
    for scope in scopes {
        let staying = scope
            .files
            .iter()
            .filter(|item| !moved.contains(&item.header.identity));
        // A layer's scripts must also be where a path that it contributes to is.
        let cited: HashSet<&Arc<str>> = staying
            .filter_map(Item::entry)
            .flat_map(|entry| &entry.layers)
            .collect();
        let stays = |item: &Item| {
            !moved.contains(&item.header.identity)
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
