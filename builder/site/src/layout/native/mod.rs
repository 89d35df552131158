//! imprint's own layout. With an [`Inventory`], that gives the hosts and the layers give their
//! files.

mod checks;
mod hierarchy;
mod hosts;
mod stack;
mod store;

pub(crate) use hierarchy::DEFAULT_HIERARCHY;

use super::LayoutSpec;
use super::recognise::TopLevel;
use super::recognise::{Sign, Strength};
use super::{Inventory, InventoryHost, Layout, ad_hoc};
use super::{LayoutInput, listing};
use crate::classify::{Classified, HostScope, Identity, RoleAssigner};
use crate::classify::{check_name, os_names};
use crate::layer::{Layer, LayerKind};

use hierarchy::AppliesTo;
use hierarchy::{Bindings, Pattern};
use hosts::HostIndex;
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_data::value::Map;
use stack::Stack;
use std::collections::BTreeSet;
use store::LayerStore;

use std::sync::{Arc, OnceLock};

pub(super) const SPEC: LayoutSpec = LayoutSpec {
    description: "a native site",
    marked_by: "imprint.yml",
    signs: &[
        Sign {
            strength: Strength::Strong,
            find: find_native_hosts,
        },
        Sign {
            strength: Strength::Fallback,
            find: |top| Ok(top.yaml("imprint")),
        },
    ],
    needs_fleet_name: true,
    open: |input| Ok(Box::new(Native::open(input, None)?)),
};

/// The layout of a tree whose hosts and parameters come from another tool's `inventory`.
pub(super) fn with_inventory(
    input: &LayoutInput<'_>,
    inventory: impl Inventory + 'static,
) -> Result<Box<dyn Layout>, Diagnostics> {
    Ok(Box::new(Native::open(input, Some(Box::new(inventory)))?))
}

fn find_native_hosts(top: &TopLevel<'_>) -> Result<Option<String>, Diagnostic> {
    if top.yaml("imprint").is_none() {
        return Ok(None);
    }
    if let Some(hosts) = top.folder(&["hosts"]) {
        return Ok(Some(hosts));
    }
    let environments = listing::folders(top.root, "environments")?;
    let mut folders = environments
        .iter()
        .map(|name| format!("environments/{name}/hosts"));
    Ok(folders.find(|folder| top.root.join(folder).is_dir()))
}

struct Native {
    hierarchy: Vec<Pattern>,
    /// The position in `hierarchy` of the first pattern for roles.
    role_position: usize,
    store: LayerStore,
    index: HostIndex,
    /// As they are spelled on disk.
    environments: Vec<Arc<str>>,
    roles: OnceLock<BTreeSet<Arc<str>>>,
}

/// What a host's own files, or its inventory, say of it.
struct HostSources {
    identity: Identity,
    layers: Vec<Arc<Layer>>,
    home: Option<Arc<str>>,
    node: InventoryHost,
    problems: Diagnostics,
}

impl Native {
    fn open(
        input: &LayoutInput<'_>,
        inventory: Option<Box<dyn Inventory>>,
    ) -> Result<Self, Diagnostics> {
        let hierarchy = hierarchy::parse(input.hierarchy)?;
        let role_position = hierarchy
            .iter()
            .position(Pattern::is_for_roles)
            .unwrap_or(hierarchy.len());
        let store = LayerStore::new(input, inventory);
        let listing = store
            .folders
            .find("environments")
            .map(|place| store.folders.list(&place.path))
            .unwrap_or_default();
        let environments: Vec<Arc<str>> = listing
            .values()
            .filter(|it| !it.is_other_file())
            .map(|it| it.name().into())
            .collect();
        let index = if store.inventory.is_none() {
            HostIndex::read(&store, &environments)
        } else {
            HostIndex::default()
        };
        Ok(Self {
            hierarchy,
            role_position,
            store,
            index,
            environments,
            roles: OnceLock::new(),
        })
    }

    fn read_host(&self, host: &Arc<str>, given: Option<Arc<Layer>>) -> HostSources {
        let mut problems = Diagnostics::new();
        let mut node = self
            .store
            .inventory
            .as_ref()
            .and_then(|it| problems.ok_or_report(it.identify(host)))
            .unwrap_or_default();
        problems.append(std::mem::take(&mut node.warnings));
        let mut identity = Identity {
            os: node.os.clone(),
            facts: node.facts.clone(),
            ..Identity::named(host)
        };
        let environment_folders = self
            .index
            .environment_folders
            .get(host)
            .map_or(&[][..], Vec::as_slice);
        let general = given.or_else(|| {
            self.store.layer(
                &format!("hosts/{host}"),
                || LayerKind::Host,
                AppliesTo::WholeHost,
            )
        });
        let stated = general
            .as_ref()
            .and_then(|layer| self.stated_environment(layer, &mut problems));
        let home = stated.or(node.environment.clone()).or(environment_folders
            .first()
            .filter(|_| environment_folders.len() == 1)
            .cloned());
        let mut layers: Vec<Arc<Layer>> = general.into_iter().collect();
        for environment in environment_folders {
            let name = format!("environments/{environment}/hosts/{host}");
            let Some(layer) =
                self.store
                    .layer(&name, || LayerKind::Host, AppliesTo::OneEnvironment)
            else {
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
            if layer.roles_uncertain {
                problems.append(layer.problems.clone());
            }
        }
        HostSources {
            identity,
            layers,
            home,
            node,
            problems,
        }
    }

    /// The environment that a host's file names, spelled as its folder is if it has one.
    fn stated_environment(&self, layer: &Layer, problems: &mut Diagnostics) -> Option<Arc<str>> {
        let stated = layer.declared.environment.as_ref()?;
        problems.ok_or_report(
            check_name("environment", stated).map_err(|problem| problem.at(&stated.span)),
        )?;
        problems.extend(
            self.unknown_environment(stated)
                .map(|it| it.at(&stated.span)),
        );
        let mut environments = self.environments.iter();
        let known = environments.find(|name| name.eq_ignore_ascii_case(stated));
        Some(known.cloned().unwrap_or_else(|| stated.as_str().into()))
    }

    /// Whether the site's own hierarchy has a layer for `environment`, outside `environments/`.
    fn has_layer_elsewhere(&self, environment: &str) -> bool {
        let bindings = Bindings {
            host: &Identity::named(&Identity::AD_HOC_NAME.into()),
            systems: &[],
            environment: Some(environment),
            role: None,
        };
        self.hierarchy
            .iter()
            .filter(|pattern| pattern.applies_to() == AppliesTo::OneEnvironment)
            .flat_map(|pattern| pattern.names(&bindings))
            .any(|name| self.store.folders.find(&name).is_some())
    }

    fn classify_sources(&self, mut own: HostSources) -> Classified {
        let systems = self.systems(&own.identity);
        let mut environments: BTreeSet<&Arc<str>> = self
            .environments
            .iter()
            .filter(|name| self.environment_includes(name, &own))
            .collect();
        environments.extend(
            own.home
                .iter()
                .chain(own.node.elsewhere.iter().map(|(name, _)| name)),
        );
        let scope = |environment: Option<&Arc<str>>| {
            let stack = Stack::new(self, &own.identity, &systems, environment, &own.layers);
            let attributes = stack.attributes();
            let opted_in = stack.opted_in();
            let mut assigner = RoleAssigner::new(&attributes, &stack, &opted_in);
            let in_own_environment = own.home.is_none() || own.home.as_ref() == environment;
            let elsewhere = own
                .node
                .elsewhere
                .iter()
                .filter(|(name, _)| Some(name) == environment);
            for (role, span) in own
                .node
                .roles
                .iter()
                .filter(|_| in_own_environment)
                .chain(elsewhere.flat_map(|(_, roles)| roles))
            {
                assigner.give(role, span.as_ref(), stack.role_rank() + 1);
            }
            stack.apply_rules(&mut assigner, in_own_environment);
            stack.finish(assigner)
        };
        let mut scopes: Vec<HostScope> = environments
            .into_iter()
            .map(|name| scope(Some(name)))
            .collect();
        if scopes.is_empty() {
            scopes.push(scope(None));
        }
        own.problems
            .extend(checks::unused_settings(&own.layers, &scopes));
        Classified {
            identity: own.identity,
            scopes,
            problems: own.problems,
        }
    }

    /// Whether `environment` has the host, besides the one that the host names itself. A glob or a
    /// fact never draws in a host that has its own: `web-*` in staging must not reach production.
    fn environment_includes(&self, environment: &Arc<str>, own: &HostSources) -> bool {
        let filed_here = self
            .index
            .environment_folders
            .get(&own.identity.name)
            .is_some_and(|all| all.contains(environment));
        let attributes = stack::attributes(&own.identity, Some(environment));
        let layer = self.environment_layer(environment);
        let mut rules = layer.iter().flat_map(|layer| &layer.declared.assign.all);
        (filed_here && own.home.is_none())
            || rules.any(|rule| {
                rule.matches(&attributes)
                    .is_some_and(|it| it.by_name || own.home.is_none())
                    && rule.exception(&attributes).is_none()
            })
    }

    fn environment_layer(&self, environment: &str) -> Option<Arc<Layer>> {
        self.store.layer(
            &format!("environments/{environment}"),
            || LayerKind::Other,
            AppliesTo::OneEnvironment,
        )
    }

    /// `rocky/9.3` gives `rocky`, `rocky/9` and `rocky/9.3`, each after the systems that it `has`.
    fn systems(&self, host: &Identity) -> Vec<String> {
        let mut systems = Vec::new();
        let mut seen = Vec::new();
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
        for name in os_names(os).map(str::to_lowercase) {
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
                .filter_map(|it| {
                    self.store
                        .layer(&it, || LayerKind::Os, AppliesTo::WholeHost)
                });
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
                .flat_map(|it| self.store.discover(it));
            layers.filter_map(|layer| layer.role().cloned()).collect()
        })
    }
}

impl Layout for Native {
    fn hosts(&self) -> &[Arc<str>] {
        self.store
            .inventory
            .as_ref()
            .map_or(&self.index.names, |inventory| inventory.hosts())
    }

    fn classify(&self, host: &Arc<str>) -> Classified {
        self.classify_sources(self.read_host(host, None))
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
            .flat_map(|pattern| self.store.discover(pattern))
            .collect()
    }

    fn check(&self) -> Diagnostics {
        self.check_site()
    }

    fn environments(&self) -> Vec<Arc<str>> {
        self.environments.clone()
    }

    fn unreadable_environments(&self) -> Vec<Arc<str>> {
        let unreadable = |name: &&Arc<str>| {
            self.environment_layer(name)
                .is_some_and(|layer| layer.roles_uncertain)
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
        let attributes = stack.attributes();
        let with_role = |role: Option<&Arc<str>>| {
            let mut assigner = RoleAssigner::new(&attributes, &stack, &[]);
            role.into_iter()
                .for_each(|role| assigner.give(role, None, usize::MAX));
            stack.finish(assigner)
        };
        self.role_names()
            .iter()
            .map(Some)
            .chain([None])
            .map(with_role)
            .collect()
    }

    fn classify_ad_hoc(&self, facts: &Map) -> Result<Classified, Diagnostic> {
        let layer = self
            .store
            .inventory
            .is_none()
            .then(|| Arc::new(ad_hoc::native_layer(facts)));
        Ok(self.classify_sources(self.read_host(&Identity::AD_HOC_NAME.into(), layer)))
    }

    fn classify_new(&self, host: &Arc<str>, layer: Layer) -> Option<Classified> {
        let classify = || self.classify_sources(self.read_host(host, Some(Arc::new(layer))));
        self.store.inventory.is_none().then(classify)
    }

    fn inventory(&self) -> Option<&dyn Inventory> {
        self.store.inventory.as_deref()
    }
}
