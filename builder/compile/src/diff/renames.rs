//! Points out a role or step that seems to have been renamed without `renamed_from`.

use super::view::View;
use super::{Action, Change, Kind};
use imprint_data::diagnostic::Diagnostic;
use imprint_format::Digest;
use imprint_format::action::Step;
use imprint_format::bundle::Scope;
use imprint_format::due::Due;
use std::collections::HashSet;

/// Something about a role that stays the same when it is renamed.
#[derive(PartialEq, Eq, Hash)]
enum Feature {
    Path(String),
    Script(Digest),
    Service(String),
    StepName(String),
    StepWork(Digest),
}

/// Adds a hint to each added role or step that is much like one that goes.
pub(super) fn point_out(
    old: &View<'_>,
    new: &View<'_>,
    due: &Due<'_>,
    changes: &mut [Change],
) -> Result<(), Diagnostic> {
    let mut hinted_roles = Vec::new();
    let removed = due.removed_roles();
    for (scope, role) in due
        .added_roles()
        .into_iter()
        .filter(|_| !removed.is_empty())
    {
        let features = features_of(new, scope, role)?;
        let mut alike = Vec::new();
        for &(former_scope, former) in &removed {
            let former_features = features_of(old, former_scope, former)?;
            let common = features.intersection(&former_features).count();
            if common > 0 && 2 * common >= features.len().min(former_features.len()) {
                alike.push((common, former));
            }
        }
        if let Some((_, former)) = alike.into_iter().max() {
            let hint = hint(
                former,
                "it runs no `uninstall` or `install`, and repeats no step",
            );
            add_detail(changes, Kind::Role, scope, role, hint);
            hinted_roles.push((former, role));
        }
    }
    for scope in due.new.iter().map(|version| version.scope) {
        let predecessors = due.predecessors(&scope.environment);
        let old_steps = || predecessors.iter().flat_map(|it| &it.scope.steps);
        let continues = |step: &Step, earlier: &Step| {
            due.step_names(&scope.environment, step)
                .contains(&earlier.name.as_str())
        };
        for step in &scope.steps {
            let is_gone = |earlier: &Step| !scope.steps.iter().any(|it| continues(it, earlier));
            let is_new = !old_steps().any(|earlier| continues(step, earlier));
            let Some(former) =
                old_steps().find(|it| is_new && it.digest == step.digest && is_gone(it))
            else {
                continue;
            };
            let (former_role, former_name) = role_and_name(former);
            let (role, name) = role_and_name(step);
            let stated = if former_role == role || hinted_roles.contains(&(former_role, role)) {
                former_name.to_owned()
            } else {
                format!("{former_role}/{former_name}")
            };
            if stated != name {
                let hint = hint(&stated, "it does not run again");
                add_detail(changes, Kind::Step, scope, &step.name, hint);
            }
        }
    }
    Ok(())
}

fn hint(former: &str, gain: &str) -> String {
    format!("this looks like a rename; with `renamed_from: [{former}]`, {gain}")
}

/// The role is empty for a step outside roles.
fn role_and_name(step: &Step) -> (&str, &str) {
    step.name.rsplit_once('/').unwrap_or(("", &step.name))
}

fn features_of(view: &View<'_>, scope: &Scope, role: &str) -> Result<HashSet<Feature>, Diagnostic> {
    let is_its = |layer: &str| scope.layers_of_role(role).any(|it| it == layer);
    let mut features = HashSet::new();
    for step in scope.steps.iter().filter(|it| is_its(&it.layer)) {
        features.insert(Feature::StepName(role_and_name(step).1.to_owned()));
        features.insert(Feature::StepWork(step.digest));
    }
    for service in scope.services.iter().filter(|it| is_its(&it.layer)) {
        features.insert(Feature::Service(service.name.clone()));
    }
    for id in &scope.packs {
        let pack = view.open(id)?;
        for (entry, _) in &pack.entries {
            if entry.layers.iter().any(|layer| is_its(layer)) {
                features.insert(Feature::Path(entry.path.to_string()));
            }
        }
        for (_, bytes) in pack.scripts.iter().filter(|(it, _)| is_its(&it.layer)) {
            features.insert(Feature::Script(Digest::of(bytes)));
        }
    }
    Ok(features)
}

fn add_detail(changes: &mut [Change], kind: Kind, scope: &Scope, name: &str, detail: String) {
    // On a shared host, the name of a change says which environment it is in.
    let on_shared_host = format!("{name} in {}", scope.environment);
    let added = changes.iter_mut().find(|it| {
        it.kind == kind
            && it.action == Action::Added
            && (it.name == name || it.name == on_shared_host)
    });
    if let Some(change) = added {
        change.details.push(detail);
    }
}
