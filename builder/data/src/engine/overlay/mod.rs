//! reclass's rules: layers merge deeply, and then `${references}` are resolved.
//!
//! A file is compiled once into a [`Tree`]. Merging shares every subtree that the later layer
//! leaves alone, and a subtree without references keeps its resolved value, so a host pays only for
//! what differs from the layers that it shares.

mod cache;
mod compile;
mod expression;
mod lookup;
mod merge;
mod origin;
mod query;
mod resolve;
mod stack;
mod syntax;
mod term;

use std::sync::{Arc, LazyLock};

use crate::diagnostic::{Diagnostics, Span};
use crate::value::{Map, Value};
use crate::yaml::{Dialect, YamlNode};
use compile::Compiler;
use term::{Mode, Term};

pub use cache::MergeCache;
pub use expression::{Expression, Part};
pub use origin::{origins, trace};
pub(crate) use query::Operand;
pub use query::{Comparison, Connective, Inventory, Query};
pub use resolve::Resolver;

/// Where native sites and reclass inventories differ, and reclass's own settings.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// PyYAML's scalars, `$[queries]`, `${name::default}`, and values in text as Python prints
    /// them.
    pub reclass: bool,
    pub allow_none_override: bool,
    pub allow_scalar_over_dict: bool,
    pub allow_scalar_over_list: bool,
    pub allow_list_over_scalar: bool,
    pub allow_dict_over_scalar: bool,
    pub strict_constant_parameters: bool,
    pub ignore_overwritten_missing_references: bool,
}

impl Rules {
    /// reclass with its default settings.
    pub const RECLASS: Self = Self {
        reclass: true,
        allow_none_override: false,
        allow_scalar_over_dict: false,
        allow_scalar_over_list: false,
        allow_list_over_scalar: false,
        allow_dict_over_scalar: false,
        strict_constant_parameters: true,
        ignore_overwritten_missing_references: true,
    };

    /// A native site.
    pub const NATIVE: Self = Self {
        reclass: false,
        allow_none_override: true,
        ..Self::RECLASS
    };

    fn dialect(&self) -> Dialect {
        if self.reclass {
            Dialect::PyYaml
        } else {
            Dialect::Native
        }
    }
}

/// The parameters of one layer, or of several merged, with their references unresolved.
/// A clone shares everything.
#[derive(Clone)]
pub struct Tree(Term);

impl Tree {
    /// `node` is a map, or null for an empty one.
    pub fn compile(node: &YamlNode, rules: &Rules) -> Result<Self, Diagnostics> {
        if node.entries()?.is_empty() {
            return Ok(Self::default());
        }
        Compiler::run(rules, |compiler| compiler.merged(node, node.span.clone())).map(Self)
    }

    /// Native defaults by key path, to be merged first. Whatever a layer sets there replaces them.
    pub fn defaults<'a, P: AsRef<[String]>>(
        defaults: impl IntoIterator<Item = (P, &'a YamlNode)>,
    ) -> Result<Self, Diagnostics> {
        let nest = |compiler: &mut Compiler, path: &[String], node: &YamlNode| {
            let default = Term::step(Mode::Default, compiler.literal(node, node.span.clone()));
            path.iter().rfold(default, |inner, key| {
                merge::map_of([(key.as_str().into(), inner)], Some(&node.span))
            })
        };
        let all = Compiler::run(&Rules::NATIVE, |compiler| {
            let each = defaults
                .into_iter()
                .map(|(path, node)| nest(compiler, path.as_ref(), node));
            merge::merge_all(&each.collect::<Vec<_>>())
        })?;
        Ok(all.map(Self).unwrap_or_default())
    }

    /// Values that are final: nothing in them is read as a reference.
    pub fn from_values(values: &Map) -> Self {
        Self(Term::of_values(values))
    }

    /// Like [`Tree::from_values`], with the place that set each value.
    pub fn from_placed_values(values: impl IntoIterator<Item = (Arc<str>, Value, Span)>) -> Self {
        Self(merge::map_of(
            values
                .into_iter()
                .map(|(key, value, span)| (key, Term::value(value, Some(&span)))),
            None,
        ))
    }

    /// Whether it sets nothing.
    pub fn is_empty(&self) -> bool {
        self.0.as_map().is_some_and(|map| map.children.is_empty())
    }

    /// Whether it sets the top-level `key`.
    pub fn has_key(&self, key: &str) -> bool {
        self.0.as_map().is_some_and(|map| map.get(key).is_some())
    }

    /// Whether it holds a query with `+AllEnvs`.
    pub fn asks_all_environments(&self) -> bool {
        self.0.any_piece(
            &mut |piece| matches!(piece, syntax::Piece::Query(query) if query.all_environments),
        )
    }

    /// This tree with `later` on top. A conflict between them is reported when it is resolved.
    pub fn merged(&self, later: &Tree) -> Tree {
        match (self.is_empty(), later.is_empty()) {
            (_, true) => self.clone(),
            (true, _) => later.clone(),
            _ => Self(merge::merge(&self.0, &later.0)),
        }
    }

    /// Resolves every reference, or gives every error.
    ///
    /// References can also read `built_in`, such as `{host: {name: ...}}`, which is not part of the
    /// result. It wins over the parameters, which may add keys beside its own.
    pub fn resolve(&self, rules: &Rules, built_in: &Map) -> Result<Map, Diagnostics> {
        Resolver::new(self, rules)
            .with_built_in(built_in)
            .resolve(self)
    }
}

impl Default for Tree {
    fn default() -> Self {
        static EMPTY: LazyLock<Tree> = LazyLock::new(|| Tree::from_values(&Map::default()));
        EMPTY.clone()
    }
}

fn into_map(value: Value) -> Map {
    match value {
        Value::Map(map) => map,
        _ => Map::default(),
    }
}

#[cfg(test)]
mod tests;
