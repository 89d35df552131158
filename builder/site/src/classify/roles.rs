//! From the rules of a host's layers to the ordered list of its roles.

use super::{HostScope, Role, RuleEffect, RuleMatch, WIPE_ROLE};
use crate::declare::HostAttributes;
use crate::layer::{Layer, LayerKind};
use imprint_data::diagnostic::{Diagnostic, Span};
use imprint_data::typed::Spanned;
use indexmap::IndexMap;
use std::sync::Arc;

const MAX_ROLE_DEPTH: usize = 100;

/// How a layout finds what it has for a role.
pub(crate) trait RoleLayers {
    /// The role's layers for this host. It may have none.
    fn layers(&self, role: &str) -> Vec<Arc<Layer>>;

    /// The error for a role that the site does not have.
    fn unknown(&self, role: &str) -> Option<Diagnostic>;

    /// The role that `a::b` includes by its name alone.
    fn parent<'a>(&self, role: &'a str) -> Option<&'a str> {
        role.rsplit_once("::").map(|(parent, _)| parent)
    }
}

#[derive(Clone)]
struct Assignment {
    span: Option<Span>,
    /// The position of its layer. An exclusion takes back only what has its rank or a lower one.
    rank: usize,
    per_environment: bool,
    by_name: bool,
}

impl Assignment {
    fn of_layer(layer: &Layer, span: &Span, rank: usize, by_name: bool) -> Self {
        Self {
            span: Some(span.clone()),
            rank,
            per_environment: layer.per_environment,
            by_name,
        }
    }
}

/// Collects rules from the most general layer to the most specific.
pub(crate) struct RoleAssigner<'a> {
    host: &'a HostAttributes<'a>,
    source: &'a dyn RoleLayers,
    opted_in: &'a [Spanned<String>],
    given: IndexMap<Arc<str>, Assignment>,
    excluded: IndexMap<Arc<str>, usize>,
    scope: HostScope,
}

impl<'a> RoleAssigner<'a> {
    pub(crate) fn new(
        host: &'a HostAttributes<'a>,
        source: &'a dyn RoleLayers,
        opted_in: &'a [Spanned<String>],
    ) -> Self {
        Self {
            host,
            source,
            opted_in,
            given: IndexMap::new(),
            excluded: IndexMap::new(),
            scope: HostScope::default(),
        }
    }

    /// Gives a role outright.
    pub(crate) fn give(&mut self, role: &str, span: Option<&Span>, rank: usize) {
        self.assign(
            role,
            Assignment {
                span: span.cloned(),
                rank,
                per_environment: false,
                by_name: true,
            },
        );
    }

    /// Applies a layer's `roles`, `assign` and `exclude`, in that order.
    pub(crate) fn apply(&mut self, layer: &Layer, rank: usize) {
        self.give_listed_roles(layer, rank);
        self.apply_rules(layer, rank);
    }

    /// Applies a layer's `roles`.
    pub(crate) fn give_listed_roles(&mut self, layer: &Layer, rank: usize) {
        let by_name = layer.kind == LayerKind::Host;
        for role in &layer.declared.roles {
            self.assign(role, Assignment::of_layer(layer, &role.span, rank, by_name));
        }
    }

    /// Applies a layer's `assign`, and then its `exclude`.
    pub(crate) fn apply_rules(&mut self, layer: &Layer, rank: usize) {
        for rule in &layer.declared.assign.all {
            let Some(found) = rule.matches(self.host) else {
                continue;
            };
            let role: &str = &rule.role;
            let optional = || {
                rule.optional
                    || self
                        .source
                        .layers(role)
                        .iter()
                        .any(|layer| layer.declared.optional)
            };
            if let Some(exception) = rule.exception(self.host) {
                self.record(role, RuleEffect::Excepted, Some(exception));
            } else if optional() && !self.opted_in.iter().any(|wanted| wanted.value == role) {
                self.record(role, RuleEffect::Offered, Some(found.span));
            } else if self.is_known(role, Some(&rule.role.span)) {
                self.assign(
                    role,
                    Assignment::of_layer(layer, found.span, rank, found.by_name),
                );
            }
        }
        self.exclude(layer, rank);
    }

    /// Adds the roles that the assigned ones include, and returns the scope. `role_rank` is the
    /// rank of role layers among the others.
    pub(crate) fn finish(mut self, role_rank: usize) -> HostScope {
        let rule_matches = self.scope.rule_matches.len();
        self.expand_all();
        let layers: Vec<_> = self
            .scope
            .roles
            .iter()
            .flat_map(|role| self.source.layers(&role.name))
            .collect();
        if layers
            .iter()
            .any(|layer| !layer.declared.exclude.all.is_empty())
        {
            self.scope.roles.clear();
            self.scope.rule_matches.truncate(rule_matches);
            layers
                .iter()
                .for_each(|layer| self.exclude(layer, role_rank));
            self.expand_all();
        }
        self.check_wipe();
        self.scope
    }

    fn assign(&mut self, role: &str, assignment: Assignment) {
        self.record(role, RuleEffect::Given, assignment.span.as_ref());
        let known = self
            .given
            .entry(role.into())
            .or_insert_with(|| assignment.clone());
        *known = Assignment {
            per_environment: known.per_environment && assignment.per_environment,
            by_name: known.by_name || assignment.by_name,
            ..assignment
        };
    }

    fn exclude(&mut self, layer: &Layer, rank: usize) {
        for rule in &layer.declared.exclude.all {
            if let Some(found) = rule
                .matches(self.host)
                .filter(|_| rule.exception(self.host).is_none())
                && self.is_known(&rule.role, Some(&rule.role.span))
            {
                self.record(&rule.role, RuleEffect::Excluded, Some(found.span));
                let highest = self.excluded.entry(rule.role.as_str().into()).or_default();
                *highest = rank.max(*highest);
            }
        }
    }

    fn expand_all(&mut self) {
        for (role, assignment) in self.given.clone() {
            self.expand(&role, &assignment, &mut Vec::new());
        }
    }

    /// Whether the host holds `role` afterwards. `chain` is the roles that led here.
    fn expand(
        &mut self,
        role: &Arc<str>,
        assignment: &Assignment,
        chain: &mut Vec<Arc<str>>,
    ) -> bool {
        if self
            .excluded
            .get(role)
            .is_some_and(|rank| *rank >= assignment.rank)
        {
            return false;
        }
        if let Some(by) = chain.last() {
            self.record(
                role,
                RuleEffect::IncludedBy(by.clone()),
                assignment.span.as_ref(),
            );
        }
        if self.scope.role(role).is_some() {
            if !assignment.per_environment {
                self.make_general(role);
            }
            return true;
        }
        if chain.contains(role) || chain.len() >= MAX_ROLE_DEPTH {
            let message = match chain.iter().position(|name| name == role) {
                Some(start) => format!(
                    "roles include each other: {} -> {role}",
                    chain[start..].join(" -> ")
                ),
                None => format!("roles nest deeper than the limit of {MAX_ROLE_DEPTH}"),
            };
            self.fail(Diagnostic::error(message).at(assignment.span.as_ref()));
            return false;
        }
        // `a::b` includes `a` by its name, and the site need not define `a`.
        let implied = chain
            .last()
            .is_some_and(|by| self.source.parent(by) == Some(role));
        if !implied && !self.is_known(role, assignment.span.as_ref()) {
            return false;
        }
        let layers = self.source.layers(role);
        let parent = self
            .source
            .parent(role)
            .map(|parent| (parent, assignment.span.as_ref()));
        let stated = layers
            .iter()
            .flat_map(|layer| &layer.declared.has)
            .map(|has| (has.as_str(), Some(&has.span)));
        chain.push(role.clone());
        let mut includes = Vec::new();
        for (inner, span) in parent.into_iter().chain(stated) {
            let inner = Arc::from(inner);
            if self.expand(
                &inner,
                &Assignment {
                    span: span.cloned(),
                    ..*assignment
                },
                chain,
            ) {
                includes.push(inner);
            }
        }
        chain.pop();
        self.scope.roles.push(Role {
            name: role.clone(),
            includes,
            per_environment: assignment.per_environment,
        });
        true
    }

    fn make_general(&mut self, name: &str) {
        let role = self
            .scope
            .roles
            .iter_mut()
            .find(|role| &*role.name == name && role.per_environment);
        let Some(role) = role else { return };
        role.per_environment = false;
        role.includes
            .clone()
            .iter()
            .for_each(|inner| self.make_general(inner));
    }

    /// Guards against wiping by accident: the role must be given by exact host name, and be the
    /// host's only one.
    fn check_wipe(&mut self) {
        if !self.scope.is_wiped() {
            return;
        }
        let rule = |role: &str| {
            self.scope
                .rule_matches
                .iter()
                .rfind(|it| &*it.role == role)
                .and_then(|it| it.span.as_ref())
        };
        let problem = match self.scope.roles.iter().rfind(|role| &*role.name != WIPE_ROLE) {
            _ if !self.given.get(WIPE_ROLE).is_some_and(|assignment| assignment.by_name) => {
                Diagnostic::error(format!("`{WIPE_ROLE}` must be given to a host by its exact name"))
            }
            Some(other) => Diagnostic::error(format!("`{WIPE_ROLE}` cannot stand beside the role `{}`", other.name))
                .also(rule(&other.name), "given here")
                .help("take the host's other roles away first, with `exclude` if a general rule gives them"),
            None => return,
        };
        self.scope.problems.push(problem.at(rule(WIPE_ROLE)));
    }

    fn is_known(&mut self, role: &str, span: Option<&Span>) -> bool {
        let problem = self.source.unknown(role).filter(|_| role != WIPE_ROLE);
        problem.map(|problem| self.fail(problem.at(span))).is_none()
    }

    fn fail(&mut self, problem: Diagnostic) {
        self.scope.roles_uncertain = true;
        self.scope.problems.push(problem);
    }

    fn record(&mut self, role: &str, effect: RuleEffect, span: Option<&Span>) {
        self.scope.rule_matches.push(RuleMatch {
            role: role.into(),
            effect,
            span: span.cloned(),
        });
    }
}
