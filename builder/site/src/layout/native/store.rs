//! Reads the layers of a native site by name, each shared one only once.

use super::hierarchy::AppliesTo;
use super::hierarchy::{Part, Pattern};
use crate::checkout::Checkout;
use crate::layer::{Folder, HOOKS, Layer, LayerKind};
use crate::layout::{Folders, Inventory, LayerLocation, LayoutInput};
use imprint_data::diagnostic::{Diagnostic, SourceFile};
use imprint_data::memo::Memo;
use std::path::Path;
use std::sync::Arc;

/// Within a layer's folder, these are never layers themselves.
pub(crate) const RESERVED: [&str; 3] = ["root", "scripts", "init"];
/// Only a loop of symlinks goes deeper.
const MAX_NAME_DEPTH: usize = 16;

pub(crate) struct LayerStore {
    root: Arc<Path>,
    checkout: Arc<Checkout>,
    pub folders: Folders,
    pub inventory: Option<Box<dyn Inventory>>,
    shared: Memo<String, Option<Arc<Layer>>>,
}

impl LayerStore {
    pub(crate) fn new(input: &LayoutInput<'_>, inventory: Option<Box<dyn Inventory>>) -> Self {
        Self {
            root: input.root.clone(),
            checkout: input.checkout.clone(),
            folders: Folders::new(input.root),
            inventory,
            shared: Memo::default(),
        }
    }

    pub(crate) fn layer(
        &self,
        name: &str,
        kind: impl Fn() -> LayerKind,
        applies_to: AppliesTo,
    ) -> Option<Arc<Layer>> {
        let read = || self.read(name, kind(), applies_to).map(Arc::new);
        match kind() {
            LayerKind::Host => read(),
            _ => self.shared.get_or_make(name, read),
        }
    }

    fn read(&self, name: &str, kind: LayerKind, applies_to: AppliesTo) -> Option<Layer> {
        let place = self
            .folders
            .find(name)
            .filter(|place| self.is_layer(place))?;
        if let LayerKind::Role(role) = &kind
            && role
                .split("::")
                .zip(0..)
                .any(|(part, at)| at > 0 && RESERVED.contains(&part))
        {
            return None;
        }
        let source = self.yaml_of(&place).and_then(|file| {
            file.map(|file| SourceFile::read(&self.root, file))
                .transpose()
        });
        let folder = Folder {
            site: self.root.clone(),
            checkout: self.checkout.clone(),
            path: place.path.clone(),
            endings_required: false,
        };
        let mut layer = Layer::read(&place.path, kind, source, place.is_folder.then_some(folder));
        layer.per_environment = applies_to == AppliesTo::OneEnvironment;
        Some(layer)
    }

    /// Beside another tool's data, a layer must be a folder with its own `root/`, `scripts/` or
    /// `init.yml`.
    fn is_layer(&self, place: &LayerLocation) -> bool {
        let Some(inventory) = &self.inventory else {
            return true;
        };
        let ours = |name: &str| {
            self.folders
                .list(&place.path)
                .get(name)
                .is_some_and(|it| !inventory.owns(&it.path))
        };
        place.is_unreadable() || (place.is_folder && RESERVED.iter().any(|name| ours(name)))
    }

    fn yaml_of(&self, place: &LayerLocation) -> Result<Option<String>, Diagnostic> {
        let ours = |file: &String| {
            self.inventory
                .as_ref()
                .is_none_or(|inventory| !inventory.owns(file))
        };
        let init = place
            .is_folder
            .then(|| self.folders.list(&place.path).get("init").cloned())
            .flatten();
        if let Some(problem) = place
            .problem
            .as_ref()
            .or(init.as_ref().and_then(|init| init.problem.as_ref()))
        {
            return Err(problem.clone());
        }
        match (
            place.file().filter(|_| self.inventory.is_none()),
            init.and_then(|init| init.file()).filter(ours),
        ) {
            (Some(file), Some(init)) => Err(Diagnostic::error(format!(
                "{init} is for this layer too; keep one of them"
            ))
            .in_file(file)),
            (file, init) => Ok(file.or(init)),
        }
    }

    /// Every layer on disk that `pattern` could name for some host.
    pub(crate) fn discover(&self, pattern: &Pattern) -> Vec<Arc<Layer>> {
        let mut found: Vec<(String, Option<Arc<str>>)> = vec![(String::new(), None)];
        for part in pattern.parts() {
            let extend = |(path, role): (String, Option<Arc<str>>)| match part {
                Part::Text(text) => vec![(format!("{path}{text}"), role)],
                _ => {
                    let role_of =
                        |name: &str| (*part == Part::Role).then(|| name.replace('/', "::").into());
                    let names = self.names_in(&path, part, 0).into_iter();
                    names
                        .map(|name| (format!("{path}{name}"), role_of(&name).or(role.clone())))
                        .collect()
                }
            };
            found = found.into_iter().flat_map(extend).collect();
        }
        let layer = |(name, role): &(String, Option<Arc<str>>)| {
            self.layer(name, || pattern.kind(role.as_ref()), pattern.applies_to())
        };
        found.iter().filter_map(layer).collect()
    }

    /// What may follow `start`, which ends in a slash or in the first letters of a name.
    fn names_in(&self, start: &str, part: &Part, depth: usize) -> Vec<String> {
        let (folder, prefix) = start.rsplit_once('/').unwrap_or(("", start));
        let folder = if folder.is_empty() {
            Some(LayerLocation::default())
        } else {
            self.folders.find(folder)
        };
        let Some(folder) = folder.filter(|_| depth < MAX_NAME_DEPTH) else {
            return Vec::new();
        };
        let mut names = Vec::new();
        for place in self
            .folders
            .list(&folder.path)
            .values()
            .filter(|place| !place.is_other_file())
        {
            let Some(name) = place.name().strip_prefix(prefix) else {
                continue;
            };
            if depth > 0 && (RESERVED.contains(&name) || name == "roles") {
                continue;
            }
            // Only these names have several parts, as `debian/12` and `db/postgres` do.
            let descend = matches!(part, Part::Os | Part::Role) && place.is_folder;
            let inner = if descend {
                self.names_in(&format!("{}/", place.path), part, depth + 1)
            } else {
                Vec::new()
            };
            if depth == 0 || !inner.is_empty() || self.looks_like_layer(place) {
                names.push(name.to_owned());
            }
            names.extend(inner.iter().map(|inner| format!("{name}/{inner}")));
        }
        names
    }

    /// A file or folder inside a role may just as well be one of its sources, so it must show that
    /// it is a layer.
    fn looks_like_layer(&self, place: &LayerLocation) -> bool {
        let has = |name: &str| place.is_folder && self.folders.list(&place.path).contains_key(name);
        let has_hook = || {
            let is_hook = |name: &String| {
                name.split('.')
                    .next()
                    .is_some_and(|stem| HOOKS.contains(&stem))
            };
            has("scripts")
                && self
                    .folders
                    .list(&format!("{}/scripts", place.path))
                    .keys()
                    .any(is_hook)
        };
        let only_our_keys = |file: String| {
            let node =
                imprint_data::yaml::read(&self.root, file, imprint_data::yaml::Dialect::Native);
            node.is_ok_and(|node| {
                imprint_data::typed::from_node::<crate::declare::LayerFile>(&node).is_ok()
            })
        };
        place.problem.is_none()
            && (has("init") || has("root") || has_hook() || place.file().is_some_and(only_our_keys))
    }
}
