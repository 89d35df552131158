//! The scripts, reloads and steps that a host will run, by the rules of the switch protocol.

use super::files::Touched;
use super::view::View;
use super::{Action, Change, Kind};
use imprint_data::diagnostic::Diagnostic;
use imprint_format::HostPath;
use imprint_format::bundle::{Bundle, Scope};
use std::collections::BTreeSet;
use std::sync::Arc;

pub(crate) fn predict(
    old: &View<'_>,
    new: &View<'_>,
    touched: &Touched,
    changes: &mut Vec<Change>,
) -> Result<(), Diagnostic> {
    if changes.is_empty() {
        return Ok(());
    }
    let mut runs = BTreeSet::new();
    let is_touched = |watched: &[HostPath]| {
        touched
            .paths
            .iter()
            .any(|path| watched.iter().any(|it| path.is_within(it)))
    };
    let new_hooks = hooks(new)?;
    for scope in &new.bundle.scopes {
        let earlier = counterparts(scope, &new.bundle, &old.bundle);
        for layer in &scope.layers {
            let is_new_role = layer
                .role
                .as_ref()
                .is_some_and(|role| !holds(&earlier, role));
            let changed = touched.layers.contains(&layer.name)
                || !earlier.iter().any(|it| it.layers.contains(layer));
            let due = [
                ("pre", changed),
                ("fix", changed),
                ("install", is_new_role),
                ("post", changed),
            ];
            let due = due.iter().filter(|(hook, due)| {
                *due && new_hooks.contains(&(layer.name.clone(), hook.to_string()))
            });
            runs.extend(due.map(|(hook, _)| format!("{hook} script of {}", layer.name)));
        }
        for service in &scope.services {
            let was_running = earlier
                .iter()
                .flat_map(|it| &it.services)
                .find(|it| it.name == service.name)
                .map(|it| it.running);
            let verb = match (was_running, service.running) {
                (Some(false), false) => continue,
                (_, false) => "stop",
                (None | Some(false), true) => "start",
                _ if is_touched(&service.restart) => "restart",
                _ if is_touched(&service.reload) => "reload",
                _ => continue,
            };
            runs.insert(format!("{verb} {}", service.name));
        }
        for step in &scope.steps {
            let was = earlier
                .iter()
                .flat_map(|it| &it.steps)
                .find(|it| it.name == step.name);
            let due = if step.on_change.is_empty() {
                was.is_none_or(|it| it.digest != step.digest)
            } else {
                is_touched(&step.on_change)
            };
            runs.extend(
                (due && !(step.once && was.is_some())).then(|| format!("step {}", step.name)),
            );
        }
    }
    for scope in &old.bundle.scopes {
        let later = counterparts(scope, &old.bundle, &new.bundle);
        for layer in scope
            .layers
            .iter()
            .filter(|layer| layer.role.as_ref().is_some_and(|role| !holds(&later, role)))
        {
            let has_script = hooks(old)?.contains(&(layer.name.clone(), "uninstall".into()));
            runs.extend(has_script.then(|| format!("uninstall script of {}", layer.name)));
        }
        let stays = |name: &str| {
            new.bundle
                .scopes
                .iter()
                .flat_map(|it| &it.services)
                .any(|it| it.name == name)
        };
        runs.extend(
            scope
                .services
                .iter()
                .filter(|it| !stays(&it.name))
                .map(|it| format!("stop {}", it.name)),
        );
    }
    changes.extend(
        runs.into_iter()
            .map(|run| Change::new(Kind::Run, run, Action::Added)),
    );
    Ok(())
}

/// The scopes of `other` that stand for `scope`. A host that moves to another environment keeps its roles.
fn counterparts<'a>(scope: &Scope, own: &Bundle, other: &'a Bundle) -> Vec<&'a Scope> {
    let moves = own.scopes.len() == 1 && other.scopes.len() == 1;
    let stands_for = |it: &&Scope| {
        moves
            || it.environment == scope.environment
            || it.environment.is_empty()
            || scope.environment.is_empty()
    };
    other.scopes.iter().filter(stands_for).collect()
}

fn holds(scopes: &[&Scope], role: &str) -> bool {
    scopes
        .iter()
        .flat_map(|scope| &scope.roles)
        .any(|held| held == role)
}

/// Layers and the names of their scripts.
fn hooks(view: &View<'_>) -> Result<BTreeSet<(Arc<str>, String)>, Diagnostic> {
    let mut hooks = BTreeSet::new();
    for id in view.listing_packs() {
        hooks.extend(
            view.open(id)?
                .scripts
                .iter()
                .map(|(script, _)| (script.layer.clone(), script.name.clone())),
        );
    }
    Ok(hooks)
}
