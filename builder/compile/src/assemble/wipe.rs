//! What `to_be_wiped` removes: the `dirs` of the environment's roles, and the `files` that they
//! `keep`. Their other files go, or go back, as any file does when its role leaves.

use super::AssembledScope;
use crate::lower::declared_paths;
use crate::render::{PathKind, Statement};
use imprint_data::diagnostic::Diagnostics;
use imprint_format::HostPath;
use imprint_site::Site;
use imprint_site::classify::Classified;
use imprint_site::declare::RESOURCE_KINDS;
use imprint_site::resolve::resolve;
use std::collections::BTreeSet;

pub(crate) fn add_wipes(site: &Site, host: &Classified, scopes: &mut [AssembledScope]) {
    for classified in host.scopes.iter().filter(|scope| scope.is_wiped()) {
        let environment = classified.environment.as_deref();
        let mut paths = BTreeSet::new();
        for possible in site.possible_scopes(host, classified.environment.as_ref()) {
            // A role that this host could not have held has left nothing on it.
            let Ok(values) = resolve(site, &host.identity, &possible) else {
                continue;
            };
            let layers = possible
                .layers
                .iter()
                .filter(|layer| layer.per_environment || layer.role().is_some());
            let statements = layers.flat_map(|layer| {
                declared_paths(
                    layer,
                    RESOURCE_KINDS.dirs,
                    RESOURCE_KINDS.files,
                    &values,
                    &mut Diagnostics::new(),
                )
            });
            paths.extend(
                statements
                    .filter(|it| outlives_role(it) && belongs_here(site, it, environment))
                    .map(|it| it.path),
            );
        }
        let claimed: Vec<&HostPath> = scopes
            .iter()
            .flat_map(|scope| scope.files.iter())
            .filter_map(|it| Some(&it.entry()?.path))
            .collect();
        paths.retain(|path| {
            !path.is_system_folder() && !claimed.iter().any(|it| it.is_within(path))
        });
        if let Some(scope) = scopes
            .iter_mut()
            .find(|scope| scope.environment() == environment)
        {
            scope.actions.wipe = paths.into_iter().collect();
        }
    }
}

fn outlives_role(statement: &Statement) -> bool {
    match &statement.subject {
        PathKind::Dir(_) => true,
        _ => statement
            .file()
            .is_some_and(|file| file.keep == Some(true) && file.append != Some(true)),
    }
}

/// Whether wiping `environment` may remove the path. That of a role which only other environments
/// use stays, unless the path has this environment's name in it.
fn belongs_here(site: &Site, statement: &Statement, environment: Option<&str>) -> bool {
    let Some(role) = statement
        .layer
        .role()
        .filter(|_| !statement.layer.per_environment)
    else {
        return true;
    };
    let scopes = site.census().hosts().iter().flat_map(|host| &host.scopes);
    let used_in: BTreeSet<Option<&str>> = scopes
        .filter(|scope| scope.role(role).is_some())
        .map(|scope| scope.environment.as_deref())
        .collect();
    used_in.is_empty()
        || used_in.contains(&environment)
        || environment.is_some_and(|name| statement.path.as_str().contains(name))
}
