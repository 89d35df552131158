//! All of a scope's files and scripts, as far as they are known before any value is read.
//! Hosts with the same layers and declarations share one plan.

use super::Statement;
use super::compose::compose;
use super::draft::{Draft, Part};
use super::item::{Body, Chunk, FileUse, Item, Listed, Listing, check_size};
use super::vet::vet;
use imprint_data::diagnostic::Diagnostics;
use imprint_data::fingerprint::Fingerprint;
use imprint_format::Digest;
use imprint_format::entry::{EntryKind, Script};
use imprint_site::classify::HostScope;
use imprint_site::layer::{HOOKS, Layer, LayerKind, Treatment};
use std::path::Path;
use std::sync::Arc;

pub(crate) struct FilePlan {
    /// The same for every host that has the plan.
    pub fixed: Arc<[Item]>,
    pub varying: Vec<Recipe>,
    pub problems: Diagnostics,
}

/// An item that has a template, a secret or `content` in it.
pub(crate) struct Recipe {
    /// Its body is still empty.
    pub item: Item,
    pub parts: Vec<Part>,
    /// Where its errors point. An item with nothing to render has none.
    pub place: Option<String>,
}

impl FilePlan {
    pub(crate) fn new(root: &Path, scope: &HostScope, statements: &[Statement]) -> Self {
        let mut problems = Diagnostics::new();
        let mut drafts = compose(root, scope, statements, &mut problems);
        vet(&mut drafts, scope, &mut problems);
        let scripts = scope.active_layers().flat_map(script_recipes);
        let mut fixed = Vec::new();
        let mut varying = Vec::new();
        for mut recipe in drafts.into_values().filter_map(file_recipe).chain(scripts) {
            let joined = recipe
                .parts
                .iter()
                .filter(|part| recipe.parts.len() > 1 || part.treatment.part);
            problems.extend(joined.filter_map(|part| check_size(part.file.as_ref()?).err()));
            match recipe.parts.iter().map(Part::fixed_chunk).collect() {
                Some(chunks) => {
                    recipe.item.body.chunks = chunks;
                    fixed.push(recipe.item);
                }
                None => varying.push(recipe),
            }
        }
        Self {
            fixed: fixed.into(),
            varying,
            problems,
        }
    }

    /// Equal for scopes that would get equal plans. There is none if a host's own layer has a part in it.
    pub(crate) fn key(scope: &HostScope, statements: &[Statement]) -> Option<Digest> {
        let mut print = Fingerprint::new();
        for layer in scope
            .layers
            .iter()
            .filter(|layer| !layer.contents().tree.files.is_empty())
        {
            print.number(address(layer)?);
        }
        for role in &scope.roles {
            role.includes
                .iter()
                .fold(print.tag(0).text(&role.name), |print, inner| {
                    print.tag(1).text(inner)
                });
        }
        for statement in statements {
            statement.identify(print.tag(2).number(address(&statement.layer)?));
        }
        Some(print.finish())
    }
}

/// Shared layers live as long as the site, so no other can take their address.
fn address(layer: &Arc<Layer>) -> Option<u64> {
    (layer.kind != LayerKind::Host).then(|| Arc::as_ptr(layer).addr() as u64)
}

impl Part {
    pub(crate) fn fixed_chunk(&self) -> Option<Chunk> {
        let file = self
            .file
            .clone()
            .filter(|_| !self.treatment.template && !self.treatment.encrypted)?;
        Some(if self.treatment.part {
            Chunk::Text(file)
        } else {
            Chunk::File(file)
        })
    }
}

fn pack_of(layer: &Layer) -> Option<Arc<str>> {
    (layer.kind != LayerKind::Host).then(|| layer.name.clone())
}

fn file_recipe(draft: Draft) -> Option<Recipe> {
    let giver = draft.giver()?;
    let own = draft
        .history
        .iter()
        .any(|it| it.layer.kind == LayerKind::Host);
    let layer = pack_of(&giver.layer).filter(|_| !own);
    let varies = draft.parts.iter().any(|part| part.fixed_chunk().is_none());
    let place = varies.then(|| giver.place());
    let mut entry = draft.entry;
    if matches!(entry.kind, EntryKind::Symlink(_) | EntryKind::Absent) {
        entry.mode = None;
    }
    let purpose = match entry
        .mode
        .map_or(entry.executable, |mode| mode & 0o100 != 0)
    {
        _ if draft.is_crontab => FileUse::Crontab,
        true => FileUse::Executable,
        false => FileUse::Data,
    };
    let item = Item {
        listed: Listed::new(Listing::Entry(entry)),
        body: Body {
            chunks: Vec::new(),
            purpose,
        },
        layer,
    };
    Some(Recipe {
        item,
        parts: draft.parts,
        place,
    })
}

fn script_recipes(layer: &Arc<Layer>) -> impl Iterator<Item = Recipe> {
    layer.contents().scripts.iter().map(|script| {
        let listing = Script {
            layer: layer.name.clone(),
            name: script.name.clone(),
            secret: false,
            pieces: Vec::new(),
        };
        let purpose = if HOOKS.contains(&&*script.name) {
            FileUse::Hook
        } else {
            FileUse::Executable
        };
        let treatment = Treatment {
            encrypted: script.encrypted,
            ..Treatment::default()
        };
        Recipe {
            item: Item {
                listed: Listed::new(Listing::Script(listing)),
                body: Body {
                    chunks: Vec::new(),
                    purpose,
                },
                layer: pack_of(layer),
            },
            parts: vec![Part {
                file: Some(script.file.clone()),
                treatment,
                statement: None,
                role: None,
            }],
            place: Some(script.file.name.to_string()),
        }
    })
}
