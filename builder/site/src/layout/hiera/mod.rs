//! A Hiera 5 hierarchy, whose hosts are the files of a facts folder.

mod config;
mod facts;
mod glob;
mod hierarchy;

use super::LayoutSpec;
use super::recognise::{Sign, Strength};
use super::{LayoutInput, native};
use crate::classify::Identity;
use std::sync::Arc;

use super::{Inventory, InventoryHost, RECENT_HOSTS, Roles, listing};

use facts::FactsFolder;
use hierarchy::Hierarchy;
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_data::engine::Trace;
use imprint_data::engine::lookup::{Level, Lookup, Patterns};
use imprint_data::memo::Memo;
use imprint_data::value::{Map, Value};

const DEFAULT_ROLES_KEYS: [&str; 2] = ["roles", "classes"];

pub(super) const SPEC: LayoutSpec = LayoutSpec {
    description: "a Hiera 5 hierarchy",
    marked_by: "hiera.yaml",
    signs: &[Sign {
        strength: Strength::Certain,
        find: |top| Ok(top.yaml("hiera")),
    }],
    needs_fleet_name: false,
    open: |input| native::with_inventory(input, Hiera::open(input)?),
};

pub(super) struct Hiera {
    hierarchy: Hierarchy,
    facts: FactsFolder,
    names: Vec<Arc<str>>,
    roles_key: Option<String>,
    ad_hoc_facts: Option<Map>,
    patterns: Patterns,
    recent: Memo<String, Result<Arc<Host>, Diagnostic>>,
}

struct Host {
    facts: Map,
    scope: Map,
    levels: Vec<Level>,
    warnings: Diagnostics,
}

impl Hiera {
    fn open(input: &LayoutInput<'_>) -> Result<Self, Diagnostic> {
        let LayoutInput { root, options, .. } = *input;
        let source = listing::read_yaml_if_present(root, "hiera")?;
        let source = source.ok_or_else(|| {
            Diagnostic::error("a Hiera tree needs this file").in_file("hiera.yaml")
        })?;
        let hierarchy = Hierarchy::new(root.clone(), config::parse(&source)?);
        let facts = FactsFolder::open(root, options.facts.as_deref())?;
        let names = facts.hosts();
        if names.is_empty() && options.ad_hoc_facts.is_none() {
            let help = "save `facter --json` of each as facts/HOST.json, or name another folder with `--facts`; \
                        `show` and `explain` can also take `--fact NAME=VALUE`";
            return Err(Diagnostic::error("the Hiera tree has no hosts").help(help));
        }
        Ok(Self {
            hierarchy,
            facts,
            names,
            roles_key: input.roles_key.map(str::to_owned),
            ad_hoc_facts: options.ad_hoc_facts.clone(),
            patterns: Patterns::default(),
            recent: Memo::bounded(RECENT_HOSTS),
        })
    }

    fn host(&self, name: &str) -> Result<Arc<Host>, Diagnostic> {
        self.recent.get_or_make(name, || {
            let facts = match &self.ad_hoc_facts {
                Some(facts) if name == Identity::AD_HOC_NAME => facts.clone(),
                _ => self.facts.read(name)?,
            };
            let scope = facts::scope(name, &facts);
            let mut warnings = Diagnostics::new();
            let levels = self.hierarchy.levels(name, &scope, &mut warnings)?;
            Ok(Arc::new(Host {
                facts,
                scope,
                levels,
                warnings,
            }))
        })
    }

    fn lookup<'a>(&self, host: &'a Host) -> Result<Lookup<'a>, Diagnostic> {
        Lookup::new(&host.levels, &host.scope, &self.patterns)
    }

    /// A default key that holds something other than names has some other purpose in this tree.
    fn roles(&self, host: &Host) -> Result<Roles, Diagnostic> {
        let mut lookup = self.lookup(host)?;
        let chosen = self.roles_key.as_deref();
        for key in chosen.map_or(DEFAULT_ROLES_KEYS.to_vec(), |key| vec![key]) {
            let Some(value) = lookup.get(&key.into())?.filter(|value| !value.is_null()) else {
                continue;
            };
            let data: Vec<_> = host
                .levels
                .iter()
                .flatten()
                .flatten()
                .filter_map(|file| file.get(key))
                .collect();
            let items = value
                .as_list()
                .map_or(std::slice::from_ref(&value), |list| list);
            let role = |item: &Value| {
                let name = item.as_str()?;
                let written = data.iter().find_map(|entry| entry.locate_item(name));
                Some((
                    name.into(),
                    written.or(data.first().map(|entry| &entry.span)).cloned(),
                ))
            };
            match items
                .iter()
                .filter(|item| item.as_str() != Some(""))
                .map(role)
                .collect()
            {
                Some(roles) => return Ok(roles),
                None if chosen.is_none() => {}
                None => {
                    let problem = Diagnostic::error(format!(
                        "`{key}` must be a role's name, or a list of them"
                    ));
                    return Err(problem.at(data.first().map(|entry| &entry.span)));
                }
            }
        }
        Ok(Roles::new())
    }
}

impl Inventory for Hiera {
    fn hosts(&self) -> &[Arc<str>] {
        &self.names
    }

    fn identify(&self, host: &str) -> Result<InventoryHost, Diagnostics> {
        let host = self.host(host)?;
        Ok(InventoryHost {
            environment: Some(facts::environment(&host.facts)),
            os: facts::os(&host.facts),
            facts: host.facts.clone(),
            roles: self.roles(&host)?,
            warnings: host.warnings.clone(),
            ..InventoryHost::default()
        })
    }

    fn parameters(&self, host: &str, _: Option<&str>) -> Result<Map, Diagnostics> {
        self.lookup(&*self.host(host)?)?.all()
    }

    fn parameter(&self, host: &str, key: &str) -> Option<Value> {
        self.lookup(&*self.host(host).ok()?)
            .ok()?
            .get(&key.into())
            .ok()?
    }

    fn trace(&self, host: &str, _: Option<&str>, path: &[String]) -> Result<Trace, Diagnostics> {
        Ok(self.lookup(&*self.host(host)?)?.trace(path)?)
    }
}
