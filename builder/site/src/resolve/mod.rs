//! From a classified host to its values.

mod variables;

use crate::classify::{HostScope, Identity};
use crate::layer::LayerKind;
use crate::site::Site;
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_data::engine::overlay::{Expression, Part, Rules, Tree};
use imprint_data::typed::{Evaluate, ShellPiece};
use imprint_data::value::{Keys, Map, Value};
use imprint_data::yaml::YamlNode;
use std::sync::{Arc, LazyLock};

pub use variables::check_variables;

/// All that references and templates can read in one scope of one host.
#[derive(Clone, Debug)]
pub struct Values {
    pub parameters: Map,
    /// `host`, and `item` within an `each`.
    pub built_in: Map,
}

/// Merges a scope's layers and resolves their references. Fails with the scope's own errors if they
/// leave its parameters unknown.
pub fn resolve(site: &Site, host: &Identity, scope: &HostScope) -> Result<Values, Diagnostics> {
    if scope.layers.iter().any(|layer| layer.data.incomplete) {
        return Err(scope.all_problems());
    }
    let built_in = built_in(host, scope);
    let shared = scope
        .layers
        .iter()
        .take_while(|layer| layer.kind != LayerKind::Host)
        .count();
    let trees = layer_trees(scope);
    // Only merges of shared layers are cached. All defaults merge first, so if a host's own layer
    // has any, which is rare, the cache covers just the shared layers' defaults.
    let cached = if scope.layers[shared..]
        .iter()
        .all(|it| it.data.defaults.is_empty())
    {
        scope.layers.len() + shared
    } else {
        shared
    };
    let tree = trees
        .clone()
        .skip(cached)
        .fold(site.merges.merge(trees.take(cached)), |tree, later| {
            tree.merged(later)
        });
    let parameters = match site.imported_parameters(&host.name, scope)? {
        None => tree.resolve(&Rules::NATIVE, &built_in)?,
        Some(imported) if tree.is_empty() => imported,
        Some(imported) => tree
            .merged(&Tree::from_values(&imported))
            .resolve(&Rules::NATIVE, &built_in)?,
    };
    Ok(Values {
        parameters,
        built_in,
    })
}

/// What is merged, from the lowest priority up: each layer's defaults, and then each layer's
/// parameters.
pub fn layer_trees(scope: &HostScope) -> impl Iterator<Item = &Tree> + Clone {
    let layers = scope.layers.iter();
    layers
        .clone()
        .map(|layer| &layer.data.defaults)
        .chain(layers.map(|layer| &layer.data.parameters))
}

/// The value of `host`.
pub fn describe_host(host: &Identity, scope: &HostScope) -> Map {
    static KEYS: LazyLock<Arc<Keys>> = LazyLock::new(|| {
        let names = [
            "name",
            "short",
            "domain",
            "os",
            "environment",
            "roles",
            "facts",
        ];
        Map::from_iter(names.map(|name| (name, Value::Null)))
            .shared_keys()
            .clone()
    });
    let values = vec![
        host.name.clone().into(),
        host.short().into(),
        host.domain.clone().into(),
        host.os.clone().into(),
        scope.environment.clone().into(),
        scope.roles.iter().map(|role| role.name.clone()).collect(),
        host.facts.clone().into(),
    ];
    Map::from_parts(KEYS.clone(), values)
}

fn built_in(host: &Identity, scope: &HostScope) -> Map {
    Map::from_iter([("host", describe_host(host, scope).into())])
}

impl Values {
    pub(crate) fn with_item(&self, item: Value) -> Self {
        Self {
            parameters: self.parameters.clone(),
            built_in: self.built_in.overlaid(&Map::from_iter([("item", item)])),
        }
    }

    /// The value at `path`. A built-in one wins over a parameter.
    pub fn get(&self, path: &[String]) -> Option<&Value> {
        self.built_in
            .get_path(path)
            .or_else(|| self.parameters.get_path(path))
    }
}

impl Evaluate for Values {
    fn value(&self, node: &YamlNode) -> Result<Value, Diagnostic> {
        Expression::compile(node)
            .and_then(|it| it.evaluate(&self.parameters, &self.built_in))
            .map_err(first)
    }

    fn pieces(&self, node: &YamlNode) -> Result<Vec<ShellPiece>, Diagnostic> {
        let parts =
            Expression::text(node.text()?, &node.span)?.parts(&self.parameters, &self.built_in);
        let piece = |part: Part| match part {
            Part::Literal(text) => ShellPiece::Text(text),
            Part::Value(value) => ShellPiece::Value(value),
        };
        Ok(parts.map_err(first)?.into_iter().map(piece).collect())
    }

    fn with_item(&self, item: Value) -> Box<dyn Evaluate + '_> {
        Box::new(Values::with_item(self, item))
    }
}

fn first(problems: Diagnostics) -> Diagnostic {
    problems
        .iter()
        .next()
        .cloned()
        .unwrap_or_else(|| Diagnostic::error("the reference cannot be resolved"))
}
