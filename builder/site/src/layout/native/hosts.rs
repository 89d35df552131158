//! Which hosts a native site has, and what their own files say that they are.

use super::store::LayerStore;
use crate::classify::Identity;
use crate::classify::check_name;
use crate::layer::Layer;
use crate::layout::LayerLocation;
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_data::typed::Spanned;
use imprint_data::value::Value;
use imprint_data::yaml::Dialect;
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Default)]
pub(crate) struct HostIndex {
    /// Sorted, in lower case.
    pub names: Vec<Arc<str>>,
    /// For each host that has a file in `environments/NAME/hosts/`, those names.
    pub environment_folders: BTreeMap<Arc<str>, Vec<Arc<str>>>,
    pub problems: Diagnostics,
}

impl HostIndex {
    pub(crate) fn read(store: &LayerStore, environments: &[Arc<str>]) -> Self {
        let mut index = Self::default();
        index.names = index.read_folder(store, "hosts");
        for environment in environments {
            for name in index.read_folder(store, &format!("environments/{environment}/hosts")) {
                index
                    .environment_folders
                    .entry(name)
                    .or_default()
                    .push(environment.clone());
            }
        }
        index
            .names
            .extend(index.environment_folders.keys().cloned());
        index.names.sort();
        index.names.dedup();
        index
    }

    fn read_folder(&mut self, store: &LayerStore, folder: &str) -> Vec<Arc<str>> {
        let Some(folder) = store.folders.find(folder) else {
            return Vec::new();
        };
        self.problems.extend(folder.problem);
        let mut names = Vec::new();
        for (name, place) in store
            .folders
            .list(&folder.path)
            .iter()
            .filter(|_| folder.is_folder)
        {
            match find_problem(store, name, place) {
                Some(problem) => self
                    .problems
                    .push(problem.in_file(place.file().unwrap_or_else(|| place.path.clone()))),
                None if place.is_other_file() => {}
                None => names.push(name.as_str().into()),
            }
        }
        names
    }
}

fn find_problem(store: &LayerStore, name: &str, place: &LayerLocation) -> Option<Diagnostic> {
    if place.is_other_file() {
        let is_note = name.starts_with("readme") || name.ends_with(".md") || name.ends_with(".txt");
        return (!is_note).then(|| {
            Diagnostic::warning("this is not a host, since its name does not end in `.yml`")
        });
    }
    if place.is_folder && place.file().is_none() {
        let inside = store.folders.list(&place.path);
        if !["init", "root", "scripts"]
            .iter()
            .any(|name| inside.contains_key(*name))
            && let Some(file) = inside.values().find_map(LayerLocation::file)
        {
            return Some(Diagnostic::error(format!(
                "hosts cannot be grouped in folders, so {file} would not be read"
            )));
        }
    }
    check_name("host", name).err()
}

/// Overrides `identity` with the OS, domain and facts in a host's layer.
pub(crate) fn describe(identity: &mut Identity, layer: &Layer, problems: &mut Diagnostics) {
    let lowered = |text: &Spanned<String>| Arc::from(text.trim_matches('/').to_lowercase());
    identity.os = layer
        .declared
        .os
        .as_ref()
        .map(lowered)
        .or(identity.os.take());
    identity.domain = layer
        .declared
        .domain
        .as_ref()
        .map(lowered)
        .or(identity.domain.take());
    let Some(facts) = &layer.declared.facts else {
        return;
    };
    let read = facts
        .0
        .entries()
        .and_then(|_| facts.0.to_value(Dialect::Native));
    if let Some(Value::Map(facts)) = problems.ok_or_report(read) {
        identity.facts = if identity.facts.is_empty() {
            facts
        } else {
            identity.facts.overlaid(&facts)
        };
    }
}
