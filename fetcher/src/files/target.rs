//! What a generation's packs list: its files and scripts, scope by scope.

use crate::os::output;
use crate::state::generation::Generation;
use crate::state::store::{Content, Store};
use anyhow::{Result, ensure};
use imprint_format::bundle::Scope;
use imprint_format::due::{self, ScriptDigests};
use imprint_format::entry::{Entry, Script};
use imprint_format::{Digest, HostPath};
use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;

/// A bigger secret is data, not something that a script would quote a line of.
const MAX_HIDDEN_BYTES: u64 = 4 << 20;

/// In the order of the generation's scopes.
pub struct Target {
    pub scopes: Vec<ScopeFiles>,
}

/// The files and scripts of one scope.
#[derive(Default)]
pub struct ScopeFiles {
    /// Sorted by path.
    shipped: Vec<Arc<Item>>,
    /// What `fix` scripts made of some paths. `None` is a path that they removed.
    pub fixed: BTreeMap<HostPath, Option<Arc<Item>>>,
    /// By layer and name.
    pub scripts: BTreeMap<Arc<str>, BTreeMap<String, (Script, Content)>>,
}

/// An entry, and its bytes if it has any.
pub struct Item {
    pub entry: Entry,
    pub content: Option<Content>,
}

impl Item {
    pub fn digest(&self) -> Option<Digest> {
        self.content.as_ref().map(|content| content.digest)
    }
}

impl Target {
    pub fn load(store: &Store, generation: &Generation) -> Result<Self> {
        Ok(Self {
            scopes: generation
                .declarations()
                .map(|scope| ScopeFiles::load(store, scope))
                .collect::<Result<_>>()?,
        })
    }

    /// Whether any file is to be in place before accounts and packages.
    pub fn has_early_files(&self) -> bool {
        self.scopes
            .iter()
            .flat_map(ScopeFiles::items)
            .any(|item| item.entry.early)
    }

    /// Has the lines of its secret files and scripts blanked in all output.
    pub fn hide_secrets(&self, store: &Store) -> Result<()> {
        for files in &self.scopes {
            let items = files
                .items()
                .filter(|item| item.entry.secret)
                .filter_map(|item| item.content.as_ref());
            let scripts = files
                .scripts
                .values()
                .flat_map(BTreeMap::values)
                .filter(|(script, _)| script.secret);
            items
                .chain(scripts.map(|(_, content)| content))
                .try_for_each(|content| hide_content(store, content))?;
        }
        Ok(())
    }
}

pub fn hide_content(store: &Store, content: &Content) -> Result<()> {
    if content.size <= MAX_HIDDEN_BYTES {
        hide_lines_of(&store.read(content)?[..])?;
    }
    Ok(())
}

pub fn hide_lines_of(file: impl Read) -> Result<()> {
    let mut bytes = Vec::new();
    file.take(MAX_HIDDEN_BYTES).read_to_end(&mut bytes)?;
    output::hide_lines(&String::from_utf8_lossy(&bytes));
    Ok(())
}

fn sort(items: &mut [Arc<Item>]) {
    items.sort_by(|one, other| one.entry.path.cmp(&other.entry.path));
}

impl ScopeFiles {
    fn load(store: &Store, scope: &Scope) -> Result<Self> {
        let mut files = Self::default();
        for &pack in &scope.packs {
            let listing = store.listing(pack)?;
            for (entry, span) in listing.entries {
                let content = entry
                    .kind
                    .has_bytes()
                    .then(|| Content::packed(pack, span, &entry.pieces));
                files.shipped.push(Arc::new(Item { entry, content }));
            }
            for (script, span) in listing.scripts {
                let content = Content::packed(pack, span, &script.pieces);
                files
                    .scripts
                    .entry(script.layer.clone())
                    .or_default()
                    .insert(script.name.clone(), (script, content));
            }
        }
        sort(&mut files.shipped);
        for [one, next] in files.shipped.array_windows() {
            ensure!(
                one.entry.path != next.entry.path,
                "the bundle lists {} twice",
                one.entry.path
            );
        }
        Ok(files)
    }

    /// Its entries, as any `fix` scripts have left them.
    pub fn items(&self) -> impl Iterator<Item = &Arc<Item>> {
        let untouched = self
            .shipped
            .iter()
            .filter(|item| !self.fixed.contains_key(&item.entry.path));
        untouched.chain(self.fixed.values().flatten())
    }

    /// Sorted by path.
    pub fn items_of(&self, layer: &str) -> Vec<Arc<Item>> {
        let of_layer = self
            .items()
            .filter(|item| item.entry.layers.iter().any(|name| **name == *layer));
        let mut items: Vec<_> = of_layer.cloned().collect();
        sort(&mut items);
        items
    }

    pub fn has_script(&self, layer: &str, name: &str) -> bool {
        self.scripts
            .get(layer)
            .is_some_and(|scripts| scripts.contains_key(name))
    }

    /// What tells whether each layer's scripts have changed.
    pub fn script_digests(&self, scope: &Scope) -> ScriptDigests {
        let digests = scope.layers.iter().filter_map(|layer| {
            let scripts = self.scripts.get(&layer.name)?.iter();
            let scripts: Vec<_> = scripts
                .map(|(name, (_, content))| (name.as_str(), content.digest))
                .collect();
            Some((layer.name.to_string(), due::scripts_digest(layer, &scripts)))
        });
        digests.collect()
    }
}
