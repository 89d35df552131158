//! Finds names in a native site that refer to nothing, and settings that have no effect.

use super::{Native, store};
use crate::classify::{HostScope, RuleEffect, WIPE_ROLE, short_name};
use crate::layer::{Layer, LayerKind};
use crate::layout::Layout;
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

impl Native {
    pub(super) fn check_site(&self) -> Diagnostics {
        let mut problems = self.index.problems.clone();
        let layers = self.shared_layers();
        let mut hosts: HashMap<String, Vec<&Arc<str>>> = HashMap::new();
        for host in self.hosts() {
            for name in BTreeSet::from([&**host, short_name(host)]) {
                hosts.entry(name.to_lowercase()).or_default().push(host);
            }
        }
        layers
            .iter()
            .for_each(|layer| self.check_rules(layer, &hosts, &mut problems));
        problems
    }

    /// The error for a role that the site does not define.
    pub(super) fn unknown_role(&self, role: &str) -> Option<Diagnostic> {
        // A role inside another role's folder may look just like a folder of source files, so
        // discovery can miss it.
        let path = format!("roles/{}", role.replace("::", "/"));
        let is_on_disk = || {
            self.store
                .folders
                .find(&path)
                .is_some_and(|place| place.path == path)
        };
        let is_reserved = role
            .split("::")
            .skip(1)
            .any(|part| store::RESERVED.contains(&part));
        let is_known = role == WIPE_ROLE
            || self.role_names().contains(role)
            || (is_on_disk() && !is_reserved && !role.contains('/'));
        (!is_known).then(|| {
            Diagnostic::unknown_role(role, self.role_names()).note(format!(
                "a role is a file or folder such as roles/{}.yml",
                role.replace("::", "/")
            ))
        })
    }

    /// The error for an environment that the site does not define. In a site that has no files for
    /// any environment, the name is only a label.
    pub(super) fn unknown_environment(&self, name: &str) -> Option<Diagnostic> {
        let is_known = self.environments.is_empty()
            || self
                .environments
                .iter()
                .any(|it| it.eq_ignore_ascii_case(name))
            || self.has_layer_elsewhere(name);
        (!is_known).then(|| {
            Diagnostic::error(format!("the site has no environment `{name}`"))
                .suggest(name, &self.environments)
                .note(format!(
                    "an environment is a file such as environments/{name}.yml, which may be empty"
                ))
        })
    }

    /// Reports rules for a host, environment or role that does not exist, which would silently do nothing.
    fn check_rules(
        &self,
        layer: &Layer,
        hosts: &HashMap<String, Vec<&Arc<str>>>,
        problems: &mut Diagnostics,
    ) {
        let declared = &layer.declared;
        let rules = declared.assign.all.iter().chain(&declared.exclude.all);
        let included = declared.has.iter().filter(|_| layer.role().is_some());
        for role in rules
            .clone()
            .map(|rule| &rule.role)
            .chain(&declared.roles)
            .chain(included)
        {
            let problem = self
                .unknown_role(role)
                .filter(|_| self.store.inventory.is_none());
            problems.extend(problem.map(|problem| problem.at(&role.span)));
        }
        // An inventory has environments of its own.
        let native_rules = rules.clone().filter(|_| self.store.inventory.is_none());
        for (name, span) in native_rules.flat_map(|rule| rule.environments()) {
            problems.extend(self.unknown_environment(name).map(|it| it.at(span)));
        }
        for (name, span) in rules.flat_map(|rule| rule.names()) {
            let problem = match hosts.get(name).map(Vec::as_slice) {
                Some([one, other, ..]) => {
                    Diagnostic::error(format!("`{name}` could mean {one} or {other}"))
                }
                Some(_) => continue,
                None => Diagnostic::error(format!("unknown host `{name}`"))
                    .suggest(name, hosts.keys())
                    .note(format!(
                        "a host is a file such as hosts/{name}.yml, which may be empty"
                    )),
            };
            problems.push(problem.at(span));
        }
        for other in declared.has.iter().filter(|_| layer.kind == LayerKind::Os) {
            if self
                .store
                .folders
                .find(&format!("os/{}", other.value))
                .is_none()
            {
                problems.push(
                    Diagnostic::warning(format!("the site has nothing in os/{}", other.value))
                        .at(&other.span),
                );
            }
        }
    }
}

/// Finds what a host's own files say that has no effect.
pub(super) fn unused_settings(own: &[Arc<Layer>], scopes: &[HostScope]) -> Vec<Diagnostic> {
    let mut problems = Vec::new();
    for layer in own {
        if !scopes
            .iter()
            .flat_map(|scope| &scope.layers)
            .any(|used| used.name == layer.name)
        {
            let problem = Diagnostic::warning(
                "this layer is not used, since the host is not in its environment",
            );
            problems.push(problem.in_file(layer.file_name().unwrap_or(&layer.name)));
        }
        for wanted in &layer.declared.with {
            let rule_matches = scopes.iter().flat_map(|scope| &scope.rule_matches);
            if !rule_matches
                .clone()
                .any(|matched| *matched.role == wanted.value)
            {
                let offered = rule_matches
                    .filter(|it| it.effect == RuleEffect::Offered)
                    .map(|it| &it.role);
                let problem = Diagnostic::error(format!(
                    "no rule offers the role `{}` to this host",
                    wanted.value
                ));
                problems.push(
                    problem
                        .at(&wanted.span)
                        .suggest(wanted, offered)
                        .help("list it under `roles` to take it anyway"),
                );
            }
        }
    }
    problems
}
