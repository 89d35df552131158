//! `uninstall` and `install`, for the roles that a host loses and gains.

use super::{Faults, Goal};
use crate::activate::Changes;
use crate::download::Download;
use crate::run::script::{Changed, Runner};
use crate::session::Session;
use crate::state::generation::{Generation, Share};
use crate::state::stamps::Stamps;
use crate::target::Target;
use anyhow::Result;
use imprint_format::bundle::Scope;
use std::collections::BTreeSet;

/// Last role first. A switch-back never uninstalls: that could destroy data that a role had adopted.
pub(super) fn uninstall(session: &mut Session, goal: &Goal, faults: &mut Faults) -> Result<()> {
    let (host, old) = (session.host, session.current.clone());
    let goes = |share: &Share, role: &str| {
        let environment = &share.scope.environment;
        let has_scripts =
            layers(&share.scope, role).any(|layer| share.programs.contains_key(layer));
        has_scripts
            && holder(&old, environment, role, &goal.generation).is_none()
            && !goal.is_taken_back(environment)
    };
    if !old
        .shares
        .iter()
        .any(|share| share.scope.roles.iter().any(|role| goes(share, role)))
    {
        return Ok(());
    }
    Download {
        host,
        deliveries: goal.deliveries,
    }
    .generation(&old, &Stamps::load(host.machine))?;
    let target = Target::load(&host.store, &old)?;
    target.hide_secrets(&host.store)?;
    for (share, files) in old.shares.iter().zip(&target.scopes).rev() {
        let runner = Runner {
            host,
            scope: &share.scope,
            files,
            timeout: session.script_timeout(),
        };
        for role in share
            .scope
            .roles
            .iter()
            .rev()
            .filter(|role| goes(share, role))
        {
            for layer in layers(&share.scope, role)
                .rev()
                .filter(|layer| files.has_script(layer, "uninstall"))
            {
                session
                    .state
                    .dismantled
                    .insert((share.scope.environment.clone(), role.clone()));
                session.save()?;
                let changed: Changed = files
                    .items_of(layer)
                    .iter()
                    .map(|item| item.entry.path.to_string())
                    .collect();
                faults.sort(runner.script(layer, "uninstall", &changed))?;
            }
        }
    }
    Ok(())
}

/// Returns the roles whose `install` failed, and so is still owed.
pub(super) fn install(
    session: &Session,
    goal: &Goal,
    runners: &[Runner],
    changes: &Changes,
    faults: &mut Faults,
) -> Result<BTreeSet<(String, String)>> {
    let mut failed = BTreeSet::new();
    for runner in runners {
        let environment = &runner.scope.environment;
        for role in &runner.scope.roles {
            let held = holder(&goal.generation, environment, role, &session.current);
            if held.is_some_and(|held| {
                !session
                    .state
                    .dismantled
                    .contains(&(held.to_owned(), role.clone()))
            }) {
                continue;
            }
            for layer in layers(runner.scope, role) {
                let result = runner.script(layer, "install", &changes.of_layer(environment, layer));
                failed.extend(result.is_err().then(|| (environment.clone(), role.clone())));
                faults.sort(result)?;
            }
        }
    }
    Ok(failed)
}

/// The roles that would go and come, in words.
pub fn forecast(session: &Session, goal: &Goal) -> Vec<String> {
    let lacking = |one: &Generation, other: &Generation, verb: &str| -> Vec<String> {
        let roles = one.scopes().flat_map(|scope| {
            scope
                .roles
                .iter()
                .map(move |role| (&scope.environment, role))
        });
        let roles =
            roles.filter(|(environment, role)| holder(one, environment, role, other).is_none());
        roles
            .map(|(_, role)| format!("{verb} the role {role}"))
            .collect()
    };
    let (old, new) = (&session.current, &goal.generation);
    [lacking(old, new, "uninstall"), lacking(new, old, "install")].concat()
}

/// The environment of `other` that holds the role which `environment` holds in `generation`.
fn holder<'a>(
    generation: &Generation,
    environment: &str,
    role: &str,
    other: &'a Generation,
) -> Option<&'a str> {
    let has_role = |share: &Share| share.scope.roles.iter().any(|held| held == role);
    let is_free = |name: &str| name == environment || !generation.share(name).is_some_and(has_role);
    let mut holders = generation
        .ancestry(environment, other)
        .filter(|share| has_role(share));
    holders
        .find(|share| is_free(&share.scope.environment))
        .map(|share| share.scope.environment.as_str())
}

fn layers<'a>(scope: &'a Scope, role: &'a str) -> impl DoubleEndedIterator<Item = &'a str> {
    scope
        .layers
        .iter()
        .filter(move |layer| layer.role.as_deref() == Some(role))
        .map(|layer| &*layer.name)
}
