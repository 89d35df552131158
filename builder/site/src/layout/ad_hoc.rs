//! A host that exists only as `--fact` options.

use crate::classify::Identity;
use std::sync::Arc;

use crate::layer::{Layer, LayerKind};
use imprint_data::diagnostic::SourceFile;
use imprint_data::value::{Map, Value};

/// A host file that holds `content`.
pub(super) fn file(content: Map) -> Arc<SourceFile> {
    SourceFile::new("--fact", Value::from(content).to_string())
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
    let built_in_facts =
        ["os", "environment", "domain"].map(|name| Some((name, facts.get(name)?.clone())));
    let roles = list(
        facts,
        if facts.get("role").is_some() {
            "role"
        } else {
            "roles"
        },
    );
    let content = built_in_facts
        .into_iter()
        .flatten()
        .chain([("roles", roles), ("facts", facts.clone().into())]);
    Layer::read(
        &format!("hosts/{}", Identity::AD_HOC_NAME),
        LayerKind::Host,
        Ok(Some(file(content.collect()))),
        None,
    )
}
