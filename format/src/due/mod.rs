//! What a change makes due on a host: the table "Is due when" of `SPEC.md`.
//!
//! `imprint diff` predicts with these rules, and `fetch` acts on them.

mod changes;
mod services;
#[cfg(test)]
mod tests;
pub mod units;

pub use changes::{ChangedPath, Changes, Claim, PathList};
pub use services::{ServiceAction, ServiceVerb};

use crate::Digest;
use crate::action::Step;
use crate::bundle::{GENERAL_SCOPE, Layer, Scope};
use crate::encoding::to_json;
use std::collections::BTreeMap;

/// For each layer that has scripts, its [`scripts_digest`].
pub type ScriptDigests = BTreeMap<String, Digest>;

/// Changes when one of a layer's scripts or `uses` values does. `scripts` are sorted by name.
pub fn scripts_digest(layer: &Layer, scripts: &[(&str, Digest)]) -> Digest {
    Digest::of(to_json(&(scripts, &layer.uses)).as_bytes())
}

/// One scope, as it is before a change or after it.
#[derive(Clone, Copy)]
pub struct Version<'a> {
    pub scope: &'a Scope,
    pub scripts: &'a ScriptDigests,
}

/// Whether things run only if the change calls for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rerun {
    OnlyChanged,
    /// Every script, step, validator and check runs, except `install` and `once` steps.
    Everything,
}

/// What a host remembers of a step's last run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepHistory {
    Never,
    /// It became due, and has not completed.
    Unfinished,
    /// It completed in the form that has this digest.
    Completed(Digest),
    /// It completed as a `once` step.
    CompletedOnce(Digest),
}

/// A change from the scopes `old` to the scopes `new`, which touches the paths `changes`.
pub struct Due<'a> {
    pub old: Vec<Version<'a>>,
    pub new: Vec<Version<'a>>,
    pub changes: &'a Changes,
    pub rerun: Rerun,
}

impl<'a> Due<'a> {
    /// The old scopes that may have held what `environment` holds now, its namesake first.
    pub fn predecessors(&self, environment: &str) -> Vec<Version<'a>> {
        counterparts(environment, &self.new, &self.old)
    }

    /// The old scope that had `role`, which `environment` has now, and what it called the role.
    /// `None` means that `install` is due.
    pub fn former_holder(&self, environment: &str, role: &str) -> Option<(&'a Scope, &'a str)> {
        holder(environment, role, &self.new, &self.old)
    }

    /// The roles whose `install` is due, in the order to run them.
    pub fn added_roles(&self) -> Vec<(&'a Scope, &'a str)> {
        roles_only_in(&self.new, &self.old)
    }

    /// The roles whose `uninstall` is due, in the order to run them: the last role first.
    pub fn removed_roles(&self) -> Vec<(&'a Scope, &'a str)> {
        let mut roles = roles_only_in(&self.old, &self.new);
        roles.reverse();
        roles
    }

    /// The layers of a new scope whose `pre` and `post` are due, in order, with their changed paths.
    pub fn layers(&self, environment: &str) -> Vec<(&'a Layer, PathList)> {
        let Some(Version { scope, scripts }) = find(&self.new, environment) else {
            return Vec::new();
        };
        let predecessors = self.predecessors(environment);
        let due = scope.layers.iter().filter_map(|layer| {
            let digest = scripts.get(&*layer.name)?;
            let has_run = predecessors.iter().any(|old| {
                let is_counterpart = |it: &&Layer| {
                    it.name == layer.name
                        || it.role.as_deref().zip(layer.role.as_deref()).is_some_and(
                            |(former, role)| is_renaming((old.scope, former), (scope, role)),
                        )
                };
                old.scope
                    .layers
                    .iter()
                    .filter(is_counterpart)
                    .any(|it| old.scripts.get(&*it.name) == Some(digest))
            });
            let paths = self.paths_of_layer(environment, &layer.name);
            (self.reruns() || !has_run || !paths.is_empty()).then_some((layer, paths))
        });
        due.collect()
    }

    /// The names under which the host may remember `step` of `environment`, its present one first.
    pub fn step_names(&self, environment: &str, step: &'a Step) -> Vec<&'a str> {
        // A rollback meets a renaming from its other side.
        let old_steps = self
            .predecessors(environment)
            .into_iter()
            .flat_map(|old| &old.scope.steps);
        let later = old_steps
            .filter(|old| old.renamed_from.contains(&step.name))
            .map(|old| &old.name);
        std::iter::once(&step.name)
            .chain(&step.renamed_from)
            .chain(later)
            .map(String::as_str)
            .collect()
    }

    /// Whether `step` is to run.
    pub fn step(&self, step: &Step, history: StepHistory) -> bool {
        let last_digest = match history {
            StepHistory::CompletedOnce(_) if step.once => return false,
            StepHistory::Unfinished => return true,
            StepHistory::Never => None,
            StepHistory::Completed(digest) | StepHistory::CompletedOnce(digest) => Some(digest),
        };
        let is_called_for = if step.on_change.is_empty() {
            last_digest != Some(step.digest)
        } else {
            !self.changes.within(&step.on_change).is_empty()
        };
        self.reruns() || is_called_for
    }

    /// Whether the validators of the new `scope` are to run.
    pub fn validators(&self, scope: &Scope) -> bool {
        let old = find(&self.old, &scope.environment);
        let are_new = old.is_none_or(|old| old.scope.validators != scope.validators);
        !scope.validators.is_empty()
            && (self.reruns() || are_new || self.touches(&scope.environment))
    }

    /// Whether the change is to be judged by the checks of the new `scope`.
    pub fn checks(&self, scope: &Scope) -> bool {
        let differs = |name: &str| {
            let content = |side: &[Version]| find(side, name).map(|it| it.scope.content_digest());
            content(&self.old) != content(&self.new)
        };
        let name = scope.environment.as_str();
        self.reruns() || differs(name) || differs(GENERAL_SCOPE) || self.touches(name)
    }

    /// The changed paths to which one layer contributes.
    pub fn paths_of_layer(&self, environment: &str, layer: &str) -> PathList {
        self.changes
            .claimed(|claim| *claim.layer == *layer && self.is_by(claim, environment))
    }

    /// The changed paths of one scope.
    pub fn paths_of_scope(&self, environment: &str) -> PathList {
        self.changes.claimed(|claim| self.is_by(claim, environment))
    }

    fn touches(&self, environment: &str) -> bool {
        let mut claims = self.changes.0.iter().flat_map(|it| &it.claims);
        claims.any(|claim| self.is_by(claim, environment)) || self.changes.touch_general_scope()
    }

    /// A host's only scope owns every claim, whatever its environment used to be called.
    fn is_by(&self, claim: &Claim, environment: &str) -> bool {
        self.new.len() <= 1 || *claim.environment == *environment
    }

    fn reruns(&self) -> bool {
        self.rerun == Rerun::Everything
    }
}

fn find<'a>(side: &[Version<'a>], environment: &str) -> Option<Version<'a>> {
    side.iter()
        .find(|it| it.scope.environment == environment)
        .copied()
}

/// The scopes of `other` that stand for `environment` of `own`. Roles, layers and steps move
/// between scopes when a host changes its only environment, or gains or loses a second one.
fn counterparts<'a>(environment: &str, own: &[Version], other: &[Version<'a>]) -> Vec<Version<'a>> {
    let is_renamed = own.len() <= 1 && other.len() <= 1;
    let others = other.iter().filter(|it| {
        let name = &it.scope.environment;
        name != environment && (is_renamed || name == GENERAL_SCOPE || environment == GENERAL_SCOPE)
    });
    find(other, environment)
        .into_iter()
        .chain(others.copied())
        .collect()
}

/// Whether two roles are one under two names, whichever is the newer.
fn is_renaming(one: (&Scope, &str), other: (&Scope, &str)) -> bool {
    one.0.has_renamed(other.1, one.1) || other.0.has_renamed(one.1, other.1)
}

/// The scope of `other` that holds the `role` which `environment` holds in `own`, and its name there.
fn holder<'a>(
    environment: &str,
    role: &str,
    own: &[Version],
    other: &[Version<'a>],
) -> Option<(&'a Scope, &'a str)> {
    let own_scope = find(own, environment)?.scope;
    // A scope that has a role on both sides keeps it, and cannot also have passed it on.
    let keeps = |name: &str, held: &str| {
        find(own, name).is_some_and(|it| it.scope.roles.iter().any(|it| it == held))
    };
    let mut held = counterparts(environment, own, other)
        .into_iter()
        .flat_map(|it| {
            it.scope
                .roles
                .iter()
                .map(move |held| (it.scope, held.as_str()))
        });
    held.find(|&(scope, held)| {
        if held == role {
            scope.environment == environment || !keeps(&scope.environment, held)
        } else {
            is_renaming((own_scope, role), (scope, held)) && !keeps(&scope.environment, held)
        }
    })
}

fn roles_only_in<'a>(own: &[Version<'a>], other: &[Version]) -> Vec<(&'a Scope, &'a str)> {
    let roles = own
        .iter()
        .flat_map(|it| it.scope.roles.iter().map(|role| (it.scope, role.as_str())));
    roles
        .filter(|(scope, role)| holder(&scope.environment, role, own, other).is_none())
        .collect()
}
