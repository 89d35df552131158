//! A host that exists only as `--fact` options.

use std::sync::Arc;

use crate::diagnostic::Source;
use crate::layer::{Layer, LayerKind};
use crate::value::{Map, Value};

/// No real host can have this name.
pub const NAME: &str = "";

/// A host file that holds `content`.
pub(super) fn file(content: Map) -> Arc<Source> {
    Source::new("--fact", Value::from(content).to_string())
}

/// The fact `name`, split at commas.
pub(super) fn list(facts: &Map, name: &str) -> Value {
    facts
        .get(name)
        .iter()
        .flat_map(|value| value.as_str())
        .flat_map(|text| text.split(','))
        .collect()
}

pub(super) fn native_layer(facts: &Map) -> Layer {
    let traits = ["os", "environment", "domain"].map(|name| Some((name, facts.get(name)?.clone())));
    let roles = list(
        facts,
        if facts.get("role").is_some() {
            "role"
        } else {
            "roles"
        },
    );
    let content = traits
        .into_iter()
        .flatten()
        .chain([("roles", roles), ("facts", facts.clone().into())]);
    Layer::read(
        &format!("hosts/{NAME}"),
        LayerKind::Host,
        Ok(Some(file(content.collect()))),
        None,
    )
}
