//! Lowers a scope's declarations to statements about paths, and to the few kinds of action that a
//! host knows.

mod accounts;
mod checks;
mod files;
mod layers;
mod order;
mod packages;
mod renames;
mod repositories;
mod services;
mod shell;
mod steps;

pub(crate) use files::declared_paths;
pub(crate) use order::{OrderedStep, ordered_steps, topological_sort};
pub(crate) use renames::check_role_renames;

use crate::lock::Declared;
use crate::render::{Context, Dependencies, Item, Renderer, Statement};
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_data::typed::{Shell, ShellPiece, Spanned};
use shell::CommandBuilder;

use imprint_format::action::Command;
use imprint_format::bundle;
use imprint_site::classify::HostScope;
use imprint_site::declare::{Named, Overlay, RESOURCE_KINDS, ResourceKinds, SectionOf};
use imprint_site::layer::Layer;
use imprint_site::resolve::Values;
use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) struct Lowered {
    /// Still without packs, secrets and waits.
    pub scope: bundle::Scope,
    pub statements: Vec<Statement>,
    /// The executables of the step types that it uses.
    pub programs: Vec<Item>,
    /// By the names in the steps' `waits`.
    pub awaited: BTreeMap<String, Spanned<WaitTarget>>,
    pub for_lock: Declared,
}

/// What a step waits for on other hosts.
#[derive(Clone)]
pub(crate) enum WaitTarget {
    Step {
        role: String,
        step: String,
        by: Arc<str>,
    },
    /// `by` is the role that needs them.
    Members {
        role: String,
        min: usize,
        max: Option<usize>,
        by: Option<Arc<str>>,
    },
}

/// The declarations of one name in all layers, merged.
pub(crate) struct Merged<T> {
    pub body: T,
    /// The first layer to declare it.
    pub layer: Arc<Layer>,
    pub last: Named<T>,
}

struct Lowering<'a> {
    renderer: &'a Renderer,
    context: &'a Arc<Context>,
    dependencies: &'a mut Dependencies,
    problems: &'a mut Diagnostics,
    programs: Vec<Item>,
    awaited: BTreeMap<String, Spanned<WaitTarget>>,
    for_lock: Declared,
}

pub(crate) fn lower(
    renderer: &Renderer,
    context: &Arc<Context>,
    dependencies: &mut Dependencies,
    problems: &mut Diagnostics,
) -> Lowered {
    let mut lowering = Lowering {
        renderer,
        context,
        dependencies,
        problems,
        programs: Vec::new(),
        awaited: BTreeMap::new(),
        for_lock: Declared::default(),
    };
    let classified = context.scope();
    // Neither this pattern nor the struct below has a `..`, so the compiler asks for each new kind.
    let ResourceKinds {
        needs,
        repositories,
        packages,
        groups,
        users,
        files,
        dirs,
        services,
        crontabs,
        steps,
        checks,
    } = RESOURCE_KINDS;
    // These come first, so that `files:` can say more about the same paths.
    let mut statements = Vec::new();
    lowering.for_lock.repositories = lowering.repositories(repositories, &mut statements);
    statements.extend(lowering.paths(dirs, files));
    statements.extend(lowering.crontabs(crontabs));
    lowering.check_renamed_roles();
    let renamed = lowering.renamed_roles();
    let scope = bundle::Scope {
        environment: classified.environment_name().to_owned(),
        roles: classified
            .roles
            .iter()
            .map(|role| role.name.to_string())
            .collect(),

        layers: classified
            .active_layers()
            .map(|layer| lowering.layer(layer))
            .collect(),
        groups: lowering.groups(groups),
        users: lowering.users(users),
        packages: lowering.packages(packages),
        services: lowering.services(services, &mut statements),
        validators: lowering.validators(&statements),
        steps: lowering.steps(steps, needs, &renamed),
        checks: lowering.checks(checks),
        renamed,
        sweep: classified.sweep.clone(),
        // Later stages fill these in.
        packs: Vec::new(),
        pieces: Vec::new(),
        catalogue: Vec::new(),
        wipe: Vec::new(),
        secrets: Vec::new(),
        content: None,
        waits: BTreeMap::new(),
    };
    Lowered {
        scope,
        statements,
        programs: lowering.programs,
        awaited: lowering.awaited,
        for_lock: lowering.for_lock,
    }
}

/// Lays each layer's declarations over those with the same key in earlier layers.
fn merge<T: Overlay + DeserializeOwned>(
    scope: &HostScope,
    values: &Values,
    problems: &mut Diagnostics,
    section: SectionOf<T>,
    key: fn(&Layer, &Arc<str>) -> Arc<str>,
) -> IndexMap<Arc<str>, Merged<T>> {
    let mut merged: IndexMap<Arc<str>, Merged<T>> = IndexMap::new();
    for layer in scope.active_layers() {
        for named in section(&layer.declared).evaluate(values, problems) {
            let key = key(layer, &named.name);
            match merged.get_mut(&key).filter(|_| !named.replaces) {
                Some(earlier) => {
                    earlier.body.overlay(&named.body);
                    earlier.last = named;
                }
                None => drop(merged.insert(
                    key,
                    Merged {
                        body: T::clone(&named.body),
                        layer: layer.clone(),
                        last: named,
                    },
                )),
            }
        }
    }
    merged
}

/// The key of a name that is local to its role. Two roles may each have a step `start`, which other
/// layers call `ROLE/start`.
fn within_role(layer: &Layer, name: &Arc<str>) -> Arc<str> {
    layer
        .role()
        .filter(|_| !name.contains('/'))
        .map_or_else(|| name.clone(), |role| format!("{role}/{name}").into())
}

impl Lowering<'_> {
    fn merge<T: Overlay + DeserializeOwned>(
        &mut self,
        section: SectionOf<T>,
        key: fn(&Layer, &Arc<str>) -> Arc<str>,
    ) -> IndexMap<Arc<str>, Merged<T>> {
        merge(
            self.context.scope(),
            &self.context.values,
            self.problems,
            section,
            key,
        )
    }

    fn command(&mut self, shell: &Shell) -> Result<Command, Diagnostic> {
        self.build_command(shell, |builder, text| {
            builder.text(text);
            Ok(())
        })
    }

    /// A command in which `{}` stands for the staged file.
    fn validator_command(&mut self, shell: &Shell) -> Result<Command, Diagnostic> {
        self.build_command(shell, CommandBuilder::validator_text)
    }

    fn build_command(
        &mut self,
        shell: &Shell,
        add_text: fn(&mut CommandBuilder, &str) -> Result<(), &'static str>,
    ) -> Result<Command, Diagnostic> {
        let mut builder = CommandBuilder::default();
        for piece in &shell.pieces {
            let added = match piece {
                ShellPiece::Text(text) => add_text(&mut builder, text),
                ShellPiece::Value(value) => builder.value(
                    self.renderer
                        .secret_mode
                        .text(value, &mut self.dependencies.secrets)?,
                ),
            };
            added.map_err(|why| Diagnostic::error(why).at(&shell.span))?;
        }
        Ok(builder.finish())
    }

    /// Merges the declarations of a section by name, and lowers each. One with an error is left
    /// out.
    fn lower_each<T: Overlay + DeserializeOwned, Action>(
        &mut self,
        section: SectionOf<T>,
        mut lower: impl FnMut(&mut Self, Merged<T>) -> Result<Action, Diagnostic>,
    ) -> Vec<Action> {
        let merged = self.merge(section, |_, name| name.clone());
        let lower = |merged: Merged<T>| {
            let action = lower(self, merged);
            self.problems.ok_or_report(action)
        };
        merged.into_values().filter_map(lower).collect()
    }
}
