//! The scripts, reloads and steps that a host will run, if it is just as the old bundle has it.

use super::view::View;
use super::{Action, Change, Kind, renames};
use imprint_data::diagnostic::Diagnostic;
use imprint_format::Digest;
use imprint_format::action::Step;
use imprint_format::bundle::Scope;
use imprint_format::due::{self, Changes, Due, Rerun, ScriptDigests, StepHistory, Version};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// The scripts of one scope.
struct Scripts {
    /// By layer, and then by name.
    files: BTreeMap<Arc<str>, BTreeMap<String, Digest>>,
    digests: ScriptDigests,
}

/// Adds a change for each thing that will run. `paths` are those that the host will change.
pub(crate) fn predict(
    old: &View<'_>,
    new: &View<'_>,
    paths: &Changes,
    changes: &mut Vec<Change>,
) -> Result<(), Diagnostic> {
    if changes.is_empty() {
        return Ok(());
    }
    let old_scripts = scripts_of(old)?;
    let new_scripts = scripts_of(new)?;
    let due = Due {
        old: versions(old, &old_scripts),
        new: versions(new, &new_scripts),
        changes: paths,
        rerun: Rerun::OnlyChanged,
    };

    renames::point_out(old, new, &due, changes)?;

    let mut runs = BTreeSet::new();
    for (scope, role) in due.removed_roles() {
        runs.extend(
            scope
                .layers_of_role(role)
                .filter_map(|layer| script(&old_scripts, scope, layer, "uninstall")),
        );
    }
    for (scope, role) in due.added_roles() {
        runs.extend(
            scope
                .layers_of_role(role)
                .filter_map(|layer| script(&new_scripts, scope, layer, "install")),
        );
    }
    for scope in &new.bundle.scopes {
        for (layer, _) in due.layers(&scope.environment) {
            runs.extend(
                ["pre", "fix", "post"]
                    .iter()
                    .filter_map(|name| script(&new_scripts, scope, &layer.name, name)),
            );
        }
        let steps = scope
            .steps
            .iter()
            .filter(|step| due.step(step, history(&due, scope, step)));
        runs.extend(steps.map(|step| format!("step {}", step.name)));
    }
    runs.extend(
        due.service_verbs()
            .iter()
            .map(|(name, verb)| format!("{verb} {name}")),
    );
    let certain = changes.iter().any(|change| change.certain);
    changes.extend(runs.into_iter().map(|run| Change {
        certain,
        ..Change::new(Kind::Run, run, Action::Added)
    }));
    Ok(())
}

/// What the host remembers of `step`, taking it that the old bundle's steps have all completed.
fn history<'a>(due: &Due<'a>, scope: &Scope, step: &'a Step) -> StepHistory {
    let predecessors = due.predecessors(&scope.environment);
    let names = due.step_names(&scope.environment, step);
    match predecessors
        .iter()
        .flat_map(|it| &it.scope.steps)
        .find(|it| names.contains(&it.name.as_str()))
    {
        None => StepHistory::Never,
        Some(earlier) if earlier.once => StepHistory::CompletedOnce(earlier.digest),
        Some(earlier) => StepHistory::Completed(earlier.digest),
    }
}

/// Such as "post script of roles/web", if the layer has that script.
fn script(all: &BTreeMap<&str, Scripts>, scope: &Scope, layer: &str, name: &str) -> Option<String> {
    all.get(scope.environment.as_str())?
        .files
        .get(layer)?
        .get(name)?;
    Some(format!("{name} script of {layer}"))
}

fn versions<'a>(view: &'a View<'_>, all: &'a BTreeMap<&str, Scripts>) -> Vec<Version<'a>> {
    let version = |scope: &'a Scope| {
        Some(Version {
            scope,
            scripts: &all.get(scope.environment.as_str())?.digests,
        })
    };
    view.bundle.scopes.iter().filter_map(version).collect()
}

/// By environment.
fn scripts_of<'a>(view: &'a View<'_>) -> Result<BTreeMap<&'a str, Scripts>, Diagnostic> {
    let mut all = BTreeMap::new();
    for scope in &view.bundle.scopes {
        let mut files: BTreeMap<Arc<str>, BTreeMap<String, Digest>> = BTreeMap::new();
        for id in &scope.packs {
            for (script, bytes) in &view.open(id)?.scripts {
                // A big script has its bytes in pieces, whose ids stand for them.
                let pieces: String = script.pieces.iter().map(ToString::to_string).collect();
                let digest = Digest::of(&[bytes, pieces.as_bytes()].concat());
                files
                    .entry(script.layer.clone())
                    .or_default()
                    .insert(script.name.clone(), digest);
            }
        }
        let digests = scope.layers.iter().filter_map(|layer| {
            let scripts: Vec<_> = files
                .get(&layer.name)?
                .iter()
                .map(|(name, it)| (name.as_str(), *it))
                .collect();
            Some((layer.name.to_string(), due::scripts_digest(layer, &scripts)))
        });
        let digests = digests.collect();
        all.insert(scope.environment.as_str(), Scripts { files, digests });
    }
    Ok(all)
}
