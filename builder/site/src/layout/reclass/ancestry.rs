//! A node's classes, depth first and each once, and what they merge to.

use std::sync::Arc;

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

use super::Reclass;
use super::entity::{ClassName, Entity};
use crate::layout::Roles;
use imprint_data::diagnostic::{Diagnostic, Diagnostics, Span};
use imprint_data::engine::overlay::{Resolver, Tree};
use imprint_data::python;
use imprint_data::value::{Map, Value};

const MAX_CLASS_DEPTH: usize = 128;
const AUTOMATIC_KEY: &str = "_reclass_";

pub(crate) struct Ancestry {
    node: Entity,
    pub environment: Arc<str>,
    /// In the order in which they merge.
    classes: Vec<Arc<Entity>>,
    /// `_reclass_`, which merges after the classes that mappings gave, and how many of those there
    /// are.
    automatic: Option<(usize, Tree)>,
    mapped: Vec<ClassName>,
    pub warnings: Diagnostics,
}

/// The state of the depth-first walk through a node's classes.
#[derive(Default)]
struct ClassWalk {
    done: HashSet<Arc<str>>,
    open: Vec<(Arc<str>, Span)>,
}

impl Ancestry {
    /// `path` is the node's file within the nodes folder, without its extension.
    pub(crate) fn of(
        inventory: &Reclass,
        mut node: Entity,
        path: &str,
    ) -> Result<Self, Diagnostics> {
        let config = &inventory.config;
        let mut mapped = Vec::new();
        let matched = match config.mappings_match_path {
            // reclass's path for a node at the top of the folder starts so, and patterns are
            // written to that.
            true if !path.contains('/') && !config.compose_node_name => &format!("./{path}"),
            true => path,
            false => &node.name,
        };
        for mapping in &config.mappings {
            for class in mapping.classes_for(matched)? {
                mapped.push(ClassName::new(class.into(), &mapping.span, &config.rules)?);
            }
        }
        let own = std::mem::take(&mut node.classes);
        let mut ancestry = Self {
            environment: inventory.environment_of(&node),
            warnings: node.warnings.iter().cloned().collect(),
            node,
            classes: Vec::new(),
            automatic: None,
            mapped: Vec::new(),
        };
        let mut walk = ClassWalk::default();
        ancestry.include(inventory, &mapped, &mut walk)?;
        let automatic = if config.automatic_parameters {
            ancestry.automatic_parameters()
        } else {
            Tree::default()
        };
        ancestry.automatic = Some((ancestry.classes.len(), automatic));
        ancestry.include(inventory, &own, &mut walk)?;
        ancestry.mapped = mapped;
        ancestry.node.classes = own;
        Ok(ancestry)
    }

    pub(crate) fn applications(&self) -> Roles {
        let mut applications = IndexMap::<_, _, RandomState>::default();
        for entity in self.entities() {
            entity
                .removed_applications
                .iter()
                .for_each(|removed| drop(applications.shift_remove(removed)));
            applications.extend(
                entity
                    .applications
                    .iter()
                    .map(|(name, span)| (name.clone(), Some(span.clone()))),
            );
        }
        applications.into_iter().collect()
    }

    /// As reclass lists them: the names as they were written, entity by entity.
    pub(crate) fn class_names(&self) -> Vec<Arc<str>> {
        let (by_mapping, own) = self.split_classes();
        let all = by_mapping
            .iter()
            .flat_map(|entity| &entity.classes)
            .chain(&self.mapped);
        let all = all
            .chain(own.iter().flat_map(|entity| &entity.classes))
            .chain(&self.node.classes);
        all.map(|class| class.written.clone())
            .collect::<IndexSet<_, RandomState>>()
            .into_iter()
            .collect()
    }

    pub(crate) fn asks_all_environments(&self) -> bool {
        self.entities().any(|entity| entity.asks_all_environments)
    }

    /// The parameters of each class and of the node, by name.
    pub(crate) fn layers(&self) -> Vec<(Arc<str>, Tree)> {
        self.entities()
            .map(|entity| (entity.name.clone(), entity.parameters.clone()))
            .collect()
    }

    pub(crate) fn parameters(&self, inventory: &Reclass) -> Tree {
        self.merged_under(inventory, &self.node.parameters)
    }

    pub(crate) fn exports(&self, inventory: &Reclass) -> Tree {
        inventory
            .merges
            .merge(self.classes.iter().map(|class| &class.exports))
            .merged(&self.node.exports)
    }

    fn entities(&self) -> impl Iterator<Item = &Entity> {
        self.classes.iter().map(Arc::as_ref).chain([&self.node])
    }

    fn split_classes(&self) -> (&[Arc<Entity>], &[Arc<Entity>]) {
        self.classes
            .split_at(self.automatic.as_ref().map_or(0, |(position, _)| *position))
    }

    /// The classes so far and `_reclass_`, with `top` on them.
    fn merged_under(&self, inventory: &Reclass, top: &Tree) -> Tree {
        let shared = |classes: &[Arc<Entity>]| {
            inventory
                .merges
                .merge(classes.iter().map(|class| &class.parameters))
        };
        let automatic = self
            .automatic
            .as_ref()
            .map(|(_, tree)| tree.clone())
            .unwrap_or_default();
        // `_reclass_` differs for each node. Unless a class touches it, it can wait until the
        // shared merges are done.
        let classes = shared(&self.classes);
        if !classes.has_key(AUTOMATIC_KEY) {
            return classes.merged(&automatic.merged(top));
        }
        let (by_mapping, own) = self.split_classes();
        own.iter()
            .fold(shared(by_mapping).merged(&automatic), |tree, class| {
                tree.merged(&class.parameters)
            })
            .merged(top)
    }

    fn automatic_parameters(&self) -> Tree {
        let full = &self.node.name;
        let name = Map::from_iter([
            ("full", full.clone().into()),
            ("short", full.rsplit('.').next().into()),
            ("path", full.replace('.', "/").into()),
            ("parts", full.split('.').collect()),
        ]);
        let reclass = Map::from_iter([
            ("name", name.into()),
            ("environment", self.environment.clone().into()),
        ]);
        Tree::from_values(&Map::from_iter([(AUTOMATIC_KEY, Value::from(reclass))]))
    }

    fn include(
        &mut self,
        inventory: &Reclass,
        classes: &[ClassName],
        walk: &mut ClassWalk,
    ) -> Result<(), Diagnostics> {
        for class in classes {
            let name = self.name_of(inventory, class)?;
            if walk.done.contains(&name) {
                continue;
            }
            walk.check(&name, &class.span)?;
            let Some(entity) = inventory.class(&name)? else {
                self.report_missing_class(inventory, &name, &class.span, walk)?;
                continue;
            };
            walk.open.push((name.clone(), class.span.clone()));
            self.include(inventory, &entity.classes, walk)?;
            walk.open.pop();
            walk.done.insert(name);
            self.warnings.extend(entity.warnings.iter().cloned());
            self.classes.push(entity);
        }
        Ok(())
    }

    fn name_of(&self, inventory: &Reclass, class: &ClassName) -> Result<Arc<str>, Diagnostics> {
        let Some(computed) = &class.computed else {
            return Ok(class.written.clone());
        };
        let so_far = self.merged_under(inventory, &Tree::default());
        let name = Resolver::new(&so_far, &inventory.config.rules)
            .evaluate(computed)
            .map_err(|problems| {
                let note = "a class name can use only the parameters of the classes before it";
                problems
                    .iter()
                    .map(|problem| problem.clone().note(note))
                    .collect::<Diagnostics>()
            })?;
        Ok(python::to_text(&name).into())
    }

    fn report_missing_class(
        &mut self,
        inventory: &Reclass,
        name: &str,
        span: &Span,
        walk: &ClassWalk,
    ) -> Result<(), Diagnostic> {
        let config = &inventory.config;
        let problem = Diagnostic::error(format!("there is no class `{name}`")).at(span);
        if !config
            .optional_classes
            .iter()
            .any(|pattern| pattern.is_match(name).unwrap_or(false))
        {
            return Err(walk.with_chain(problem.suggest(name, inventory.classes.keys()), 0));
        }
        if config.warn_of_missing_classes {
            self.warnings.push(
                problem
                    .into_warning()
                    .label("skipped, as `ignore_class_notfound` allows"),
            );
        }
        Ok(())
    }
}

impl ClassWalk {
    fn check(&self, name: &Arc<str>, span: &Span) -> Result<(), Diagnostic> {
        if let Some(start) = self.open.iter().position(|(open, _)| open == name) {
            let cycle: Vec<&str> = self.open[start..]
                .iter()
                .map(|(name, _)| &**name)
                .chain([&**name])
                .collect();
            let problem =
                Diagnostic::error(format!("a class includes itself: {}", cycle.join(" -> ")));
            return Err(self.with_chain(problem.at(span), start));
        }
        if self.open.len() >= MAX_CLASS_DEPTH {
            return Err(Diagnostic::error(format!(
                "classes nest deeper than the limit of {MAX_CLASS_DEPTH}"
            ))
            .at(span));
        }
        Ok(())
    }

    fn with_chain(&self, problem: Diagnostic, start: usize) -> Diagnostic {
        let chain = self.open.iter().skip(start).rev();
        chain.fold(problem, |problem, (name, span)| {
            problem.also(span, format!("`{name}` is included here"))
        })
    }
}
