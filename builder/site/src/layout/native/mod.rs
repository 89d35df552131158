//! imprint's own layout. With an [`Inventory`], that gives the hosts and the layers give their files.

mod hierarchy;
mod hosts;
mod shelf;
mod stack;

pub use hierarchy::DEFAULT_HIERARCHY;
pub use hosts::check_name;

use super::{Inventory, InventoryHost, Layout, supposed};
use crate::classify::{Claims, Classified, HostScope, Identity, Ruling, WIPE_ROLE, short_name};
use crate::layer::{Layer, LayerKind};
use crate::settings::Settings;
use hierarchy::{Bindings, Pattern};
use hosts::HostIndex;
use imprint_data::diagnostic::{Diagnostic, Diagnostics, nearest};
use imprint_data::value::Map;
use shelf::Shelf;
use stack::Stack;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::{Arc, OnceLock};

pub struct Native {
    hierarchy: Vec<Pattern>,
    /// Of the first pattern for roles.
    role_position: usize,
    shelf: Shelf,
    index: HostIndex,
    /// As they are spelled on disk.
    environments: Vec<Arc<str>>,
    roles: OnceLock<BTreeSet<Arc<str>>>,
}

/// What a host's own files, or its inventory, say of it.
struct Own {
    identity: Identity,
    layers: Vec<Arc<Layer>>,
    home: Option<Arc<str>>,
    node: InventoryHost,
    problems: Diagnostics,
}

impl Native {
    pub fn open(
        root: &Arc<Path>,
        settings: &Settings,
        inventory: Option<Box<dyn Inventory>>,
    ) -> Result<Self, Diagnostics> {
        let hierarchy = hierarchy::parse(settings.hierarchy.as_deref())?;
        let role_position = hierarchy
            .iter()
            .position(Pattern::is_for_roles)
            .unwrap_or(hierarchy.len());
        let shelf = Shelf::new(root, inventory);
        let listing = shelf
            .folders
            .find("environments")
            .map(|place| shelf.folders.list(&place.path))
            .unwrap_or_default();
        let environments: Vec<Arc<str>> = listing
            .values()
            .filter(|it| !it.is_other_file())
            .map(|it| it.name().into())
            .collect();
        let index = if shelf.inventory.is_none() {
            HostIndex::read(&shelf, &environments)
        } else {
            HostIndex::default()
        };
        Ok(Self {
            hierarchy,
            role_position,
            shelf,
            index,
            environments,
            roles: OnceLock::new(),
        })
    }

    /// Classifies a host that has no file yet, as if `layer` were its file.
    pub(crate) fn classify_new(&self, host: &Arc<str>, layer: Layer) -> Classified {
        self.classify_own(self.read_own(host, Some(Arc::new(layer))))
    }

    fn read_own(&self, host: &Arc<str>, given: Option<Arc<Layer>>) -> Own {
        let mut problems = Diagnostics::new();
        let mut node = self
            .shelf
            .inventory
            .as_ref()
            .and_then(|it| problems.keep(it.identify(host)))
            .unwrap_or_default();
        problems.append(std::mem::take(&mut node.warnings));
        let mut identity = Identity {
            os: node.os.clone(),
            facts: node.facts.clone(),
            ..Identity::named(host)
        };
        let filed_under = self
            .index
            .filed_under
            .get(host)
            .map_or(&[][..], Vec::as_slice);
        let general = given.or_else(|| {
            self.shelf
                .layer(&format!("hosts/{host}"), || LayerKind::Host, false)
        });
        let stated = general
            .as_ref()
            .and_then(|layer| self.stated_environment(layer, &mut problems));
        let home = stated.or(node.environment.clone()).or(filed_under
            .first()
            .filter(|_| filed_under.len() == 1)
            .cloned());
        let mut layers: Vec<Arc<Layer>> = general.into_iter().collect();
        for environment in filed_under {
            let name = format!("environments/{environment}/hosts/{host}");
            let Some(layer) = self.shelf.layer(&name, || LayerKind::Host, true) else {
                continue;
            };
            if self
                .stated_environment(&layer, &mut problems)
                .is_some_and(|stated| stated != *environment)
            {
                let problem = Diagnostic::error(format!(
                    "this file is in the folder of environment {environment}"
                ));
                problems.push(problem.at(layer.declared.environment.as_ref().map(|it| &it.span)));
            }
            layers.push(layer);
        }
        for layer in &layers {
            hosts::describe(&mut identity, layer, &mut problems);
            if layer.unsure {
                problems.append(layer.problems.clone());
            }
        }
        Own {
            identity,
            layers,
            home,
            node,
            problems,
        }
    }

    /// As it is spelled on disk, if it is there.
    fn stated_environment(&self, layer: &Layer, problems: &mut Diagnostics) -> Option<Arc<str>> {
        let stated = layer.declared.environment.as_ref()?;
        problems
            .keep(check_name("environment", stated).map_err(|problem| problem.at(&stated.span)))?;
        let known = self
            .environments
            .iter()
            .find(|name| name.eq_ignore_ascii_case(stated));
        if let Some(meant) = nearest(stated, &self.environments).filter(|_| known.is_none()) {
            let problem = Diagnostic::warning(format!(
                "the site has nothing for environment `{}`",
                stated.value
            ));
            problems.push(
                problem
                    .at(&stated.span)
                    .label(format!("did you mean `{meant}`?")),
            );
        }
        Some(known.cloned().unwrap_or_else(|| stated.as_str().into()))
    }

    fn classify_own(&self, mut own: Own) -> Classified {
        let systems = self.systems(&own.identity);
        let mut environments: BTreeSet<&Arc<str>> = self
            .environments
            .iter()
            .filter(|name| self.takes_in(name, &own))
            .collect();
        environments.extend(
            own.home
                .iter()
                .chain(own.node.elsewhere.iter().map(|(name, _)| name)),
        );
        let scope = |environment: Option<&Arc<str>>| {
            let stack = Stack::new(self, &own.identity, &systems, environment, &own.layers);
            let (subject, opted_in) = (stack.subject(), stack.opted_in());
            let mut claims = Claims::new(&subject, &stack, &opted_in);
            let at_home = own.home.is_none() || own.home.as_ref() == environment;
            let elsewhere = own
                .node
                .elsewhere
                .iter()
                .filter(|(name, _)| Some(name) == environment);
            for (role, span) in own
                .node
                .roles
                .iter()
                .filter(|_| at_home)
                .chain(elsewhere.flat_map(|(_, roles)| roles))
            {
                claims.give(role, span.as_ref(), stack.role_rank() + 1);
            }
            stack.apply_rules(&mut claims, at_home);
            stack.finish(claims)
        };
        let mut scopes: Vec<HostScope> = environments
            .into_iter()
            .map(|name| scope(Some(name)))
            .collect();
        if scopes.is_empty() {
            scopes.push(scope(None));
        }
        own.problems.extend(stray_statements(&own.layers, &scopes));
        Classified {
            identity: own.identity,
            scopes,
            problems: own.problems,
        }
    }

    /// Whether `environment` has the host, besides the one that the host names itself. A glob or a
    /// fact never draws in a host that has its own: `web-*` in staging must not reach production.
    fn takes_in(&self, environment: &Arc<str>, own: &Own) -> bool {
        let filed_here = self
            .index
            .filed_under
            .get(&own.identity.name)
            .is_some_and(|all| all.contains(environment));
        let subject = stack::subject(&own.identity, Some(environment));
        let layer = self.environment_layer(environment);
        let mut rules = layer.iter().flat_map(|layer| &layer.declared.assign.all);
        (filed_here && own.home.is_none())
            || rules.any(|rule| {
                rule.matches(&subject)
                    .is_some_and(|it| it.by_name || own.home.is_none())
                    && rule.exception(&subject).is_none()
            })
    }

    fn environment_layer(&self, environment: &str) -> Option<Arc<Layer>> {
        self.shelf.layer(
            &format!("environments/{environment}"),
            || LayerKind::Other,
            true,
        )
    }

    /// `rocky/9` gives `rocky` and `rocky/9`, each after the systems that it `has`.
    fn systems(&self, host: &Identity) -> Vec<String> {
        let (mut systems, mut seen) = (Vec::new(), Vec::new());
        host.os
            .iter()
            .for_each(|os| self.add_system(host, os, &mut seen, &mut systems));
        systems
    }

    fn add_system(
        &self,
        host: &Identity,
        os: &str,
        seen: &mut Vec<String>,
        systems: &mut Vec<String>,
    ) {
        let ends = os.match_indices('/').map(|(at, _)| at).chain([os.len()]);
        for name in ends.map(|end| os[..end].to_lowercase()) {
            if seen.contains(&name) {
                continue;
            }
            seen.push(name.clone());
            let bindings = Bindings {
                host,
                systems: std::slice::from_ref(&name),
                environment: None,
                role: None,
            };
            let patterns = self
                .hierarchy
                .iter()
                .filter(|it| !it.is_for_roles() && it.kind(None) == LayerKind::Os);
            let layers = patterns
                .flat_map(|it| it.names(&bindings))
                .filter_map(|it| self.shelf.layer(&it, || LayerKind::Os, false));
            for layer in layers {
                layer
                    .declared
                    .has
                    .iter()
                    .for_each(|other| self.add_system(host, other, seen, systems));
            }
            systems.push(name);
        }
    }

    fn role_names(&self) -> &BTreeSet<Arc<str>> {
        self.roles.get_or_init(|| {
            let layers = self
                .hierarchy
                .iter()
                .filter(|it| it.is_for_roles())
                .flat_map(|it| self.shelf.discover(it));
            layers.filter_map(|layer| layer.role().cloned()).collect()
        })
    }

    fn unknown_role(&self, role: &str) -> Option<Diagnostic> {
        // A role within another's folder may have nothing that tells it from a source.
        let path = format!("roles/{}", role.replace("::", "/"));
        let is_on_disk = || {
            self.shelf
                .folders
                .find(&path)
                .is_some_and(|place| place.path == path)
        };
        let is_reserved = role
            .split("::")
            .skip(1)
            .any(|part| shelf::RESERVED.contains(&part));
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

    /// A rule for a host or role that does not exist would silently do nothing.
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
                .filter(|_| self.shelf.inventory.is_none());
            problems.extend(problem.map(|problem| problem.at(&role.span)));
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
                .shelf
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

/// What a host's own files say to no effect.
fn stray_statements(own: &[Arc<Layer>], scopes: &[HostScope]) -> Vec<Diagnostic> {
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
            let verdicts = scopes.iter().flat_map(|scope| &scope.verdicts);
            if !verdicts
                .clone()
                .any(|verdict| *verdict.role == wanted.value)
            {
                let offered = verdicts
                    .filter(|it| it.ruling == Ruling::Offered)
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

impl Layout for Native {
    fn hosts(&self) -> &[Arc<str>] {
        self.shelf
            .inventory
            .as_ref()
            .map_or(&self.index.names, |inventory| inventory.hosts())
    }

    fn classify(&self, host: &Arc<str>) -> Classified {
        self.classify_own(self.read_own(host, None))
    }

    fn roles(&self) -> Vec<Arc<str>> {
        self.role_names().iter().cloned().collect()
    }

    fn shared_layers(&self) -> Vec<Arc<Layer>> {
        let shared = self
            .hierarchy
            .iter()
            .filter(|pattern| pattern.is_for_roles() || pattern.kind(None) != LayerKind::Host);
        shared
            .flat_map(|pattern| self.shelf.discover(pattern))
            .collect()
    }

    fn check(&self) -> Diagnostics {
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

    fn unreadable_environments(&self) -> Vec<Arc<str>> {
        let unreadable = |name: &&Arc<str>| {
            self.environment_layer(name)
                .is_some_and(|layer| layer.unsure)
        };
        self.environments
            .iter()
            .filter(unreadable)
            .cloned()
            .collect()
    }

    fn possible_scopes(&self, host: &Classified, environment: Option<&Arc<str>>) -> Vec<HostScope> {
        let systems = self.systems(&host.identity);
        let stack = Stack::new(self, &host.identity, &systems, environment, &[]);
        let subject = stack.subject();
        let with_role = |role: Option<&Arc<str>>| {
            let mut claims = Claims::new(&subject, &stack, &[]);
            role.into_iter()
                .for_each(|role| claims.give(role, None, usize::MAX));
            stack.finish(claims)
        };
        self.role_names()
            .iter()
            .map(Some)
            .chain([None])
            .map(with_role)
            .collect()
    }

    fn classify_supposed(&self, facts: &Map) -> Result<Classified, Diagnostic> {
        let name = supposed::NAME.into();
        Ok(match self.shelf.inventory {
            Some(_) => self.classify(&name),
            None => self.classify_new(&name, supposed::native_layer(facts)),
        })
    }

    fn as_native(&self) -> Option<&Native> {
        self.shelf.inventory.is_none().then_some(self)
    }

    fn inventory(&self) -> Option<&dyn Inventory> {
        self.shelf.inventory.as_deref()
    }
}
