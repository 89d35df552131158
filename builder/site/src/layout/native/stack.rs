//! The layers of one host in one environment.

use super::Native;
use super::hierarchy::{Bindings, Pattern};
use crate::classify::{HostScope, Identity, RoleAssigner, RoleLayers};
use crate::declare::HostAttributes;
use crate::layer::{Layer, LayerKind};
use imprint_data::diagnostic::Diagnostic;
use imprint_data::typed::Spanned;
use std::cell::RefCell;
use std::sync::Arc;

/// Layers, each with the position of its pattern in the hierarchy.
type Ranked = Vec<(usize, Arc<Layer>)>;

pub(crate) struct Stack<'a> {
    site: &'a Native,
    bindings: Bindings<'a>,
    environment: Option<&'a Arc<str>>,
    /// The layers that are not roles'.
    general: Ranked,
    of_roles: RefCell<foldhash::HashMap<Arc<str>, Ranked>>,
}

impl<'a> Stack<'a> {
    /// `own` is the host's layers that have been read already.
    pub(crate) fn new(
        site: &'a Native,
        host: &'a Identity,
        systems: &'a [String],
        environment: Option<&'a Arc<str>>,
        own: &[Arc<Layer>],
    ) -> Self {
        let bindings = Bindings {
            host,
            systems,
            environment: environment.map(|name| &**name),
            role: None,
        };
        let mut general = Vec::new();
        for (rank, pattern) in site
            .hierarchy
            .iter()
            .enumerate()
            .filter(|(_, pattern)| !pattern.is_for_roles())
        {
            for name in pattern.names(&bindings) {
                let read = own
                    .iter()
                    .find(|layer| layer.name.eq_ignore_ascii_case(&name))
                    .cloned();
                let layer = read.or_else(|| {
                    site.store
                        .layer(&name, || pattern.kind(None), pattern.applies_to())
                });
                general.extend(layer.map(|layer| (rank, layer)));
            }
        }
        Self {
            site,
            bindings,
            environment,
            general,
            of_roles: RefCell::default(),
        }
    }

    pub(crate) fn attributes(&self) -> HostAttributes<'a> {
        attributes(self.bindings.host, self.bindings.environment)
    }

    /// `in_own_environment` says that the roles in `hosts/NAME.yml` are meant for this environment.
    pub(crate) fn apply_rules(&self, assigner: &mut RoleAssigner<'_>, in_own_environment: bool) {
        let mut rank = 0;
        for (position, layer) in &self.general {
            rank += 1;
            let rank = if *position < self.site.role_position {
                rank
            } else {
                rank + self.role_rank()
            };
            if in_own_environment || layer.per_environment || layer.kind != LayerKind::Host {
                assigner.give_listed_roles(layer, rank);
            }
            assigner.apply_rules(layer, rank);
        }
    }

    /// Above the rank of every layer that comes before the roles, and below that of the others.
    pub(crate) fn role_rank(&self) -> usize {
        self.general
            .iter()
            .filter(|(position, _)| *position < self.site.role_position)
            .count()
            + 1
    }

    pub(crate) fn opted_in(&self) -> Vec<Spanned<String>> {
        self.general
            .iter()
            .flat_map(|(_, layer)| &layer.declared.with)
            .cloned()
            .collect()
    }

    pub(crate) fn finish(&self, assigner: RoleAssigner<'_>) -> HostScope {
        let mut scope = assigner.finish(self.role_rank());
        let mut layers = self.general.clone();
        layers.extend(
            scope
                .roles
                .iter()
                .flat_map(|role| self.ranked_layers(&role.name)),
        );
        layers.sort_by_key(|(position, _)| *position);
        for (_, layer) in layers {
            if !scope
                .layers
                .iter()
                .any(|earlier| earlier.name == layer.name)
            {
                scope.roles_uncertain |= layer.roles_uncertain;
                scope.layers.push(layer);
            }
        }
        scope.environment = self.environment.cloned();
        scope
    }

    fn ranked_layers(&self, role: &str) -> Ranked {
        if let Some(known) = self.of_roles.borrow().get(role) {
            return known.clone();
        }
        let role: Arc<str> = role.into();
        let nested = role.replace("::", "/");
        let patterns = self
            .site
            .hierarchy
            .iter()
            .enumerate()
            .filter(|(_, pattern)| pattern.is_for_roles());
        let find = |(position, pattern): (usize, &Pattern)| {
            let mut layers = self.role_layers(pattern, &role, &nested);
            if layers.is_empty() && nested != *role {
                layers = self.role_layers(pattern, &role, &role);
            }
            layers.into_iter().map(move |layer| (position, layer))
        };
        let layers: Vec<_> = if role.contains('/') {
            Vec::new()
        } else {
            patterns.flat_map(find).collect()
        };
        self.of_roles.borrow_mut().insert(role, layers.clone());
        layers
    }

    fn role_layers(&self, pattern: &Pattern, role: &Arc<str>, path: &str) -> Vec<Arc<Layer>> {
        let names = pattern.names(&Bindings {
            role: Some(path),
            ..self.bindings
        });
        let read = |name: &String| {
            self.site
                .store
                .layer(name, || pattern.kind(Some(role)), pattern.applies_to())
        };
        // Unlike other names, a role's must be spelled exactly: `hosts()` and the host's state go
        // by it.
        names
            .iter()
            .filter_map(read)
            .filter(|layer| layer.name.contains(path))
            .collect()
    }
}

impl RoleLayers for Stack<'_> {
    fn layers(&self, role: &str) -> Vec<Arc<Layer>> {
        self.ranked_layers(role)
            .into_iter()
            .map(|(_, layer)| layer)
            .collect()
    }

    /// A role from another tool's inventory is valid without any layer.
    fn unknown(&self, role: &str) -> Option<Diagnostic> {
        let known = self.site.store.inventory.is_some() || !self.ranked_layers(role).is_empty();
        if known {
            None
        } else {
            self.site.unknown_role(role)
        }
    }

    /// Another tool's list of roles stays as it is, unless the parent has files to give.
    fn parent<'r>(&self, role: &'r str) -> Option<&'r str> {
        let parent = role.rsplit_once("::")?.0;
        (self.site.store.inventory.is_none() || !self.ranked_layers(parent).is_empty())
            .then_some(parent)
    }
}

pub(crate) fn attributes<'a>(
    host: &'a Identity,
    environment: Option<&'a str>,
) -> HostAttributes<'a> {
    let built_in_facts = [
        ("os", host.os.as_deref()),
        ("domain", host.domain.as_deref()),
        ("environment", environment),
    ];
    HostAttributes {
        name: &host.name,
        short: host.short(),
        facts: &host.facts,
        built_in_facts,
    }
}
