//! One environment: its declarations, and the layers that they become.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use indexmap::{IndexMap, IndexSet};

use super::conf::{Conf, canonical_role};
use super::role::RoleBuilder;
use super::tokens::Expander;
use crate::classify::{HostScope, Identity, RoleAssigner, RoleLayers};
use crate::declare::{HostAttributes, LayerFile};
use crate::layer::{Contents, Layer, LayerKind};
use imprint_data::diagnostic::{Diagnostic, Diagnostics, Span};
use imprint_data::engine::overlay::Tree;
use imprint_data::memo::Memo;
use imprint_data::typed::Spanned;

pub(crate) struct Environment {
    pub conf: Conf,
    /// For each role, the roles that have it directly.
    included_by: HashMap<Arc<str>, Vec<Arc<str>>>,
    members: Memo<String, Arc<[String]>>,
    layers: OnceLock<Layers>,
}

pub(crate) struct Layers {
    /// Its parameters are the environment's tokens.
    pub general: Arc<Layer>,
    pub by_role: IndexMap<Arc<str>, Arc<Layer>>,
    /// The problems of every role, since Tuttle does nothing with an environment that has any
    /// error.
    pub problems: Diagnostics,
}

impl Environment {
    pub(crate) fn new(conf: Conf) -> Self {
        let mut included_by: HashMap<Arc<str>, Vec<Arc<str>>> = HashMap::default();
        for (name, role) in &conf.roles {
            role.has.iter().for_each(|(inner, _)| {
                included_by
                    .entry(inner.clone())
                    .or_default()
                    .push(name.clone())
            });
        }
        Self {
            conf,
            included_by,
            members: Memo::default(),
            layers: OnceLock::new(),
        }
    }

    /// Those that are declared, and those that only a `has` names.
    pub(crate) fn roles(&self) -> impl Iterator<Item = &Arc<str>> {
        self.conf.roles.keys().chain(self.included_by.keys())
    }

    /// `known_roles` are those of all environments.
    pub(crate) fn layers(&self, root: &Path, known_roles: &BTreeSet<Arc<str>>) -> &Layers {
        self.layers.get_or_init(|| {
            let members = |role: &str| {
                known_roles
                    .contains(canonical_role(role))
                    .then(|| self.members(canonical_role(role)))
            };
            let expander = self.conf.definitions.expander(Some(&members));
            let mut problems = self.conf.problems.clone();
            let general = self.general_layer(&expander, &mut problems);
            let role_layer = |role: &Arc<str>| {
                (
                    role.clone(),
                    self.role_layer(root, role, &expander, &mut problems),
                )
            };
            let by_role = self.conf.roles.keys().map(role_layer).collect();
            problems.append(expander.warnings.take());
            Layers {
                general,
                by_role,
                problems,
            }
        })
    }

    /// As their names are written, sorted.
    fn members(&self, role: &str) -> Arc<[String]> {
        self.members.get_or_make(role, || {
            let mut hosts_with_role = IndexSet::from([role]);
            let mut next = 0;
            while let Some(&role) = hosts_with_role.get_index(next) {
                hosts_with_role.extend(
                    self.included_by
                        .get(role)
                        .into_iter()
                        .flatten()
                        .map(|outer| &**outer),
                );
                next += 1;
            }
            let hosts = hosts_with_role
                .iter()
                .filter_map(|role| self.conf.roles.get(*role))
                .flat_map(|role| &role.hosts);
            hosts
                .map(|(name, _)| name.clone())
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect()
        })
    }

    fn general_layer(&self, expander: &Expander, problems: &mut Diagnostics) -> Arc<Layer> {
        let mut layer = self.layer(
            &self.conf.name,
            LayerKind::Other,
            LayerFile::default(),
            Contents::default(),
        );
        let tokens = expander.all().into_iter();
        let tokens = tokens.filter_map(|(name, value, span)| {
            Some((
                name.into(),
                problems.ok_or_report(value)?.into(),
                span.clone(),
            ))
        });
        layer.data.parameters = Tree::from_placed_values(tokens);
        Arc::new(layer)
    }

    fn role_layer(
        &self,
        root: &Path,
        role: &Arc<str>,
        expander: &Expander,
        problems: &mut Diagnostics,
    ) -> Arc<Layer> {
        let name = format!("{}/{role}", self.conf.name);
        let declaration = &self.conf.roles[role];
        let (mut declared, contents, found) =
            RoleBuilder::new(root, &self.conf, expander, &name).build(&declaration.installs);
        problems.append(found);
        for (inner, span) in &declaration.has {
            if !self.conf.roles.contains_key(inner) {
                let warning = Diagnostic::warning(format!(
                    "the role `{inner}` is not declared, so it installs nothing"
                ));
                problems.push(warning.at(span).suggest(inner, self.conf.roles.keys()));
            }
            declared.has.push(Spanned {
                value: inner.to_string(),
                span: span.clone(),
            });
        }
        Arc::new(self.layer(&name, LayerKind::Role(role.clone()), declared, contents))
    }

    fn layer(&self, name: &str, kind: LayerKind, declared: LayerFile, contents: Contents) -> Layer {
        let mut layer = Layer::from_parts(
            name,
            kind,
            declared,
            contents,
            self.conf.fingerprint.finish(),
        );
        layer.per_environment = true;
        layer
    }
}

impl Layers {
    pub(crate) fn scope<'a>(
        &self,
        host: &Identity,
        roles: impl IntoIterator<Item = (&'a str, Option<&'a Span>)>,
    ) -> HostScope {
        let built_in_facts = ["os", "domain", "environment"].map(|name| (name, None));
        let attributes = HostAttributes {
            name: &host.name,
            short: host.short(),
            facts: &host.facts,
            built_in_facts,
        };
        let mut assigner = RoleAssigner::new(&attributes, self, &[]);
        roles
            .into_iter()
            .for_each(|(role, span)| assigner.give(role, span, 1));
        let mut scope = assigner.finish(0);
        scope
            .roles
            .iter_mut()
            .for_each(|role| role.per_environment = true);
        scope.layers.push(self.general.clone());
        scope.layers.extend(
            scope
                .roles
                .iter()
                .filter_map(|role| self.by_role.get(&role.name).cloned()),
        );
        scope.environment = Some(self.general.name.clone());
        if self.problems.has_errors() {
            scope.problems.append(self.problems.clone());
        }
        scope
    }
}

impl RoleLayers for Layers {
    fn layers(&self, role: &str) -> Vec<Arc<Layer>> {
        Vec::from_iter(self.by_role.get(role).cloned())
    }

    fn unknown(&self, _: &str) -> Option<Diagnostic> {
        None
    }

    fn parent<'a>(&self, _: &'a str) -> Option<&'a str> {
        None
    }
}
