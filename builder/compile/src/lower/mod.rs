//! Lowers a scope's declarations to statements about paths, and to the few kinds of action that a host knows.

mod order;
mod shell;
mod statement;
mod steps;
mod system;

pub(crate) use order::{OrderedStep, ordered_steps, sort};
pub(crate) use statement::{Statement, Subject, declared_paths};
pub(crate) use system::check_account_name;

use crate::render::{Consulted, Context, Item, Renderer};
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_data::typed::{Shell, ShellPiece, Spanned};
use imprint_data::value::key_path;
use imprint_format::action::Command;
use imprint_format::bundle;
use imprint_site::classify::HostScope;
use imprint_site::declare::{LayerFile, Named, Overlay, Section};
use imprint_site::layer::Layer;
use imprint_site::resolve::Values;
use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Scripts get these from `fetch`, so no parameter may take their names.
const RESERVED_VARIABLES: &[&str] = &[
    "ROOT",
    "HOST",
    "ROLE",
    "LAYER",
    "ENVIRONMENT",
    "STAGE",
    "SCRIPTS",
    "STEP",
    "FILE",
    "CHANGED",
    "CHANGED_FILE",
    "LOCKED",
];

pub struct Lowered {
    /// Still without packs, secrets and waits.
    pub scope: bundle::Scope,
    pub statements: Vec<Statement>,
    /// The executables of the step types that it uses.
    pub(crate) programs: Vec<Item>,
    /// By the names in the steps' `waits`.
    pub(crate) awaited: BTreeMap<String, Spanned<Awaited>>,
}

/// Something that other hosts must bring about.
#[derive(Clone)]
pub(crate) enum Awaited {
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

/// All that the layers say about one name.
pub(crate) struct Merged<T> {
    pub body: T,
    /// The first layer to declare it.
    pub layer: Arc<Layer>,
    pub last: Named<T>,
}

struct Lowering<'a> {
    renderer: &'a Renderer,
    context: &'a Arc<Context>,
    consulted: &'a mut Consulted,
    problems: &'a mut Diagnostics,
    programs: Vec<Item>,
    awaited: BTreeMap<String, Spanned<Awaited>>,
}

pub fn lower(
    renderer: &Renderer,
    context: &Arc<Context>,
    consulted: &mut Consulted,
    problems: &mut Diagnostics,
) -> Lowered {
    let mut lowering = Lowering {
        renderer,
        context,
        consulted,
        problems,
        programs: Vec::new(),
        awaited: BTreeMap::new(),
    };
    let classified = context.scope();
    let mut statements = lowering.statements();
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
        groups: lowering.groups(),
        users: lowering.users(),
        packages: lowering.packages(),
        services: lowering.services(&mut statements),
        validators: lowering.validators(&statements),
        steps: lowering.steps(),
        checks: lowering.checks(),
        sweep: classified.sweep.clone(),
        ..bundle::Scope::default()
    };
    Lowered {
        scope,
        statements,
        programs: lowering.programs,
        awaited: lowering.awaited,
    }
}

/// Lays each layer's declarations over those with the same key in earlier layers.
fn merge<T: Overlay + DeserializeOwned>(
    scope: &HostScope,
    values: &Values,
    problems: &mut Diagnostics,
    section: fn(&LayerFile) -> &Section<T>,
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

/// Two roles may each have a step `start`. Another layer reaches one of them as `ROLE/start`.
fn within_role(layer: &Layer, name: &Arc<str>) -> Arc<str> {
    layer
        .role()
        .filter(|_| !name.contains('/'))
        .map_or_else(|| name.clone(), |role| format!("{role}/{name}").into())
}

impl Lowering<'_> {
    fn merge<T: Overlay + DeserializeOwned>(
        &mut self,
        section: fn(&LayerFile) -> &Section<T>,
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

    fn lower_each<T: Overlay + DeserializeOwned, Action>(
        &mut self,
        section: fn(&LayerFile) -> &Section<T>,
        mut lower: impl FnMut(&mut Self, Merged<T>) -> Result<Action, Diagnostic>,
    ) -> Vec<Action> {
        let merged = self.merge(section, |_, name| name.clone());
        let lower = |merged: Merged<T>| {
            let action = lower(self, merged);
            self.problems.keep(action)
        };
        merged.into_values().filter_map(lower).collect()
    }

    fn layer(&mut self, layer: &Layer) -> bundle::Layer {
        let mut uses = BTreeMap::new();
        for key in &layer.declared.uses {
            let used = self.used_value(key).and_then(|(variable, value)| {
                match uses.insert(variable.clone(), value.clone()) {
                    Some(other) if other != value => Err(Diagnostic::error(format!(
                        "another parameter is passed as {variable} too"
                    ))),
                    _ => Ok(()),
                }
            });
            self.problems.extend(used.err().map(|problem| {
                if problem.path().is_some() {
                    problem
                } else {
                    problem.at(&key.span)
                }
            }));
        }
        bundle::Layer {
            name: layer.name.clone(),
            role: layer.role().cloned(),
            uses,
        }
    }

    /// `web:port` is passed as `IMPRINT_WEB_PORT`.
    fn used_value(&mut self, key: &str) -> Result<(String, String), Diagnostic> {
        let (path, values) = (key_path(key), &self.context.values);
        let value = values.get(&path).ok_or_else(|| {
            let (name, above) = path
                .split_last()
                .map_or((key, &[][..]), |(name, above)| (name.as_str(), above));
            let siblings = if above.is_empty() {
                Some(&values.parameters)
            } else {
                values.get(above).and_then(|it| it.as_map())
            };
            Diagnostic::error(format!("no parameter `{key}`"))
                .suggest(name, siblings.iter().flat_map(|map| map.keys()))
        })?;
        let name = path
            .join("_")
            .replace("::", "_")
            .replace(|c: char| !c.is_ascii_alphanumeric(), "_")
            .to_ascii_uppercase();
        if RESERVED_VARIABLES.contains(&&*name) {
            return Err(Diagnostic::error(format!(
                "`{key}` would be passed as IMPRINT_{name}, which scripts get already"
            )));
        }
        let text = if value.is_null() {
            String::new()
        } else {
            self.renderer
                .revealer
                .text(value, &mut self.consulted.secrets)?
        };
        match text.contains('\0') {
            true => Err(Diagnostic::error(
                "a value with a NUL cannot be passed to a script",
            )),
            false => Ok((format!("IMPRINT_{name}"), text)),
        }
    }

    fn command(&mut self, shell: &Shell, validates: bool) -> Result<Command, Diagnostic> {
        let mut builder = shell::CommandBuilder::default();
        for piece in &shell.pieces {
            let added = match piece {
                ShellPiece::Text(text) if validates => builder.validator_text(text),
                ShellPiece::Text(text) => {
                    builder.text(text);
                    Ok(())
                }
                ShellPiece::Value(value) => builder.value(
                    self.renderer
                        .revealer
                        .text(value, &mut self.consulted.secrets)?,
                ),
            };
            added.map_err(|why| Diagnostic::error(why).at(&shell.span))?;
        }
        Ok(builder.finish())
    }
}
