//! A reclass inventory: nodes that include classes, merged by the overlay engine.

mod ancestry;
mod config;
mod entity;
mod exports;
mod mappings;

use super::LayoutSpec;
use super::native;
use super::recognise::TopLevel;
use super::recognise::{Sign, Strength};
use crate::classify::Identity;
use std::collections::hash_map::Entry;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::listing::{self, YAML};
use super::{Inventory, InventoryHost, RECENT_HOSTS, ad_hoc};
use crate::options::SiteOptions;
use ancestry::Ancestry;
use config::Config;
use entity::Entity;
use exports::{Exports, View};
use imprint_data::diagnostic::{Diagnostic, Diagnostics, SourceFile};
use imprint_data::engine::Trace;
use imprint_data::engine::overlay::{self, MergeCache, Resolver};
use imprint_data::memo::Memo;
use imprint_data::value::Map;

pub(super) const SPEC: LayoutSpec = LayoutSpec {
    description: "a reclass inventory",
    marked_by: "reclass-config.yml, or nodes/",
    signs: &[
        Sign {
            strength: Strength::Certain,
            find: |top| {
                Ok(top
                    .yaml("reclass-config")
                    .or_else(|| find_nodes_and_classes(top)))
            },
        },
        Sign {
            strength: Strength::Likely,
            find: |top| Ok(top.folder(&["nodes"])),
        },
    ],
    needs_fleet_name: false,
    open: |input| native::with_inventory(input, Reclass::open(input.root, input.options)?),
};

pub(super) struct Reclass {
    root: Arc<Path>,
    config: Config,
    /// The nodes' names, sorted.
    names: Vec<Arc<str>>,
    /// Each node's file within the nodes folder.
    nodes: HashMap<Arc<str>, String>,
    classes: HashMap<Arc<str>, Class>,
    ad_hoc_facts: Option<Map>,
    recent: Memo<String, Result<Arc<Ancestry>, Diagnostics>>,
    merges: MergeCache,
    exports: Exports,
}

struct Class {
    path: String,
    entity: OnceLock<Result<Arc<Entity>, Diagnostics>>,
}

impl Reclass {
    pub(super) fn open(root: &Arc<Path>, options: &SiteOptions) -> Result<Self, Diagnostic> {
        let config = Config::read(root)?;
        if !root.join(&config.nodes).is_dir() {
            let problem =
                Diagnostic::error("the folder of nodes does not exist").in_file(&config.nodes);
            return Err(problem.help("set `nodes_uri` in reclass-config.yml"));
        }
        let nodes = index(root, &config.nodes, |stem| {
            let composed = config.compose_node_name && !stem.starts_with('_');
            if composed {
                stem.replace('/', ".")
            } else {
                listing::file_name(stem).to_owned()
            }
        })?;
        let classes = index(root, &config.classes, |stem| {
            stem.strip_suffix("/init").unwrap_or(stem).replace('/', ".")
        })?;
        let class = |path: String| Class {
            path: listing::join(&config.classes, &path),
            entity: OnceLock::new(),
        };
        let mut names: Vec<_> = nodes.keys().cloned().collect();
        names.sort_unstable();
        Ok(Self {
            root: root.clone(),
            names,
            nodes,
            classes: classes
                .into_iter()
                .map(|(name, path)| (name, class(path)))
                .collect(),
            ad_hoc_facts: options.ad_hoc_facts.clone(),
            recent: Memo::bounded(RECENT_HOSTS),
            merges: MergeCache::default(),
            exports: Exports::default(),
            config,
        })
    }

    fn class(&self, name: &Arc<str>) -> Result<Option<Arc<Entity>>, Diagnostics> {
        let Some(class) = self.classes.get(name) else {
            return Ok(None);
        };
        let read = || {
            Entity::parse(
                &SourceFile::read(&self.root, &class.path)?,
                name,
                &self.config.rules,
            )
            .map(Arc::new)
        };
        class.entity.get_or_init(read).clone().map(Some)
    }

    /// Reads a node, and gives its path as class mappings see it.
    fn node(&self, name: &str) -> Result<(Entity, &str), Diagnostics> {
        let (source, path) = match (self.nodes.get(name), &self.ad_hoc_facts) {
            (Some(path), _) => (
                SourceFile::read(&self.root, listing::join(&self.config.nodes, path))?,
                path.as_str(),
            ),
            (None, Some(facts)) => (ad_hoc_node(facts), Identity::AD_HOC_NAME),
            (None, None) => {
                return Err(Diagnostic::error(format!("there is no node `{name}`")).into());
            }
        };
        Ok((
            Entity::parse(&source, &name.into(), &self.config.rules)?,
            listing::stem(path, &YAML).unwrap_or(path),
        ))
    }

    fn environment_of(&self, node: &Entity) -> Arc<str> {
        node.environment
            .clone()
            .unwrap_or_else(|| self.config.default_environment.as_str().into())
    }

    fn ancestry(&self, name: &str) -> Result<Arc<Ancestry>, Diagnostics> {
        self.recent.get_or_make(name, || {
            let (node, path) = self.node(name)?;
            Ancestry::of(self, node, path).map(Arc::new)
        })
    }
}

impl Inventory for Reclass {
    fn hosts(&self) -> &[Arc<str>] {
        &self.names
    }

    fn identify(&self, host: &str) -> Result<InventoryHost, Diagnostics> {
        let ancestry = self.ancestry(host)?;
        Ok(InventoryHost {
            environment: Some(ancestry.environment.clone()),
            facts: Map::from_iter([("classes", ancestry.class_names().into_iter().collect())]),
            roles: ancestry.applications(),
            warnings: ancestry.warnings.clone(),
            ..InventoryHost::default()
        })
    }

    fn parameters(&self, host: &str, _: Option<&str>) -> Result<Map, Diagnostics> {
        let ancestry = self.ancestry(host)?;
        let parameters = ancestry.parameters(self);
        let exports = ancestry.exports(self);
        // In reclass, one `+AllEnvs` widens all of a node's queries.
        let scope = (!ancestry.asks_all_environments()).then(|| ancestry.environment.clone());
        let view = View {
            inventory: self,
            scope,
        };
        let mut resolver = Resolver::new(&parameters, &self.config.rules).with_inventory(&view);
        let values = resolver.resolve(&parameters);
        resolver.resolve(&exports).and(values)
    }

    fn trace(
        &self,
        host: &str,
        environment: Option<&str>,
        path: &[String],
    ) -> Result<Trace, Diagnostics> {
        let parameters = self.parameters(host, environment)?;
        Ok(overlay::trace(
            &self.ancestry(host)?.layers(),
            path,
            &self.config.rules,
            &parameters,
            &Map::default(),
        ))
    }

    fn owns(&self, path: &str) -> bool {
        let is_data = listing::stem(path, &YAML).is_some();
        is_data
            && [&self.config.nodes, &self.config.classes]
                .iter()
                .any(|folder| Path::new(path).starts_with(folder))
    }
}

/// The YAML files below `folder`, by the names that `name_of` makes of their paths.
fn index(
    root: &Path,
    folder: &str,
    name_of: impl Fn(&str) -> String,
) -> Result<HashMap<Arc<str>, String>, Diagnostic> {
    let mut index: HashMap<Arc<str>, String> = HashMap::default();
    for path in listing::files(root, folder, listing::MAX_DEPTH)? {
        let Some(stem) = listing::stem(&path, &YAML) else {
            continue;
        };
        match index.entry(name_of(stem).into()) {
            Entry::Vacant(vacant) => drop(vacant.insert(path)),
            Entry::Occupied(first) => {
                let [one, other] = [first.get(), &path].map(|path| listing::join(folder, path));
                return Err(listing::defined_twice(first.key(), &one, &other));
            }
        }
    }
    Ok(index)
}

fn ad_hoc_node(facts: &Map) -> Arc<SourceFile> {
    let others = facts
        .iter()
        .filter(|(name, _)| !matches!(&***name, "classes" | "environment"));
    ad_hoc::file(Map::from_iter([
        ("classes", ad_hoc::list(facts, "classes")),
        (
            "environment",
            facts.get("environment").cloned().unwrap_or_default(),
        ),
        (
            "parameters",
            others
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect::<Map>()
                .into(),
        ),
    ]))
}

/// A Hiera tree may keep its data in folders with the same names.
fn find_nodes_and_classes(top: &TopLevel<'_>) -> Option<String> {
    top.folder(&["classes"])?;
    top.folder(&["nodes"])
        .filter(|_| top.yaml("hiera").is_none())
}
