//! All of a scope's files and scripts, as far as they are known before any value is read.
//! Hosts with the same layers and declarations share one plan.

use super::compose::compose;
use super::draft::{OpenMode, Part, PathDraft};
use super::item::{Body, Chunk, FileUse, Item, ItemHeader, Listing, check_size};
use super::validate::validate;
use super::{Destination, Statement, ignored};
use imprint_data::diagnostic::Diagnostics;
use imprint_data::fingerprint::Fingerprint;
use imprint_format::Digest;
use imprint_format::entry::{EntryKind, Script};
use imprint_site::classify::HostScope;
use imprint_site::layer::{HOOKS, Layer, LayerKind, Suffixes};
use std::path::Path;
use std::sync::Arc;

pub(crate) struct FilePlan {
    /// The same for every host that has the plan.
    pub fixed: Arc<[Item]>,
    pub varying: Vec<PendingItem>,
    pub problems: Diagnostics,
}

/// An item that has a template, a secret or `content` in it.
pub(crate) struct PendingItem {
    /// Its body is still empty.
    pub item: Item,
    pub open_mode: Option<OpenMode>,
    pub parts: Vec<Part>,
    pub destination: Destination,
    /// Where its errors point. An item that can have no error has none.
    pub place: Option<String>,
}

impl FilePlan {
    pub(crate) fn new(root: &Path, scope: &HostScope, statements: &[Statement]) -> Self {
        let mut problems = Diagnostics::new();
        let mut drafts = compose(root, scope, statements, &mut problems);
        validate(&mut drafts, scope, &mut problems);
        let scripts = scope.active_layers().flat_map(pending_scripts);
        let mut fixed = Vec::new();
        let mut varying = Vec::new();
        for mut pending in drafts.into_values().filter_map(pending_file).chain(scripts) {
            let joined = pending
                .parts
                .iter()
                .filter(|part| pending.parts.len() > 1 || part.suffixes.part);
            problems.extend(joined.filter_map(|part| check_size(part.file.as_ref()?).err()));
            let files = pending.parts.iter().filter_map(|part| part.file.as_ref());
            problems.extend(files.filter_map(|file| file.check_no_private_key().err()));
            match pending.parts.iter().map(Part::fixed_chunk).collect() {
                Some(chunks) => {
                    pending.item.body.chunks = chunks;
                    problems.ok_or_report(ignored::check_lines(
                        &pending.item,
                        pending.place.as_deref().unwrap_or_default(),
                    ));
                    fixed.push(pending.item);
                }
                None => varying.push(pending),
            }
        }
        Self {
            fixed: fixed.into(),
            varying,
            problems,
        }
    }

    /// Equal for scopes that would get equal plans. There is none if a host's own layer has a part
    /// in it.
    pub(crate) fn key(scope: &HostScope, statements: &[Statement]) -> Option<Digest> {
        let mut fingerprint = Fingerprint::new();
        for layer in scope
            .layers
            .iter()
            .filter(|layer| !layer.contents().tree.is_empty())
        {
            fingerprint.number(address(layer)?);
        }
        for role in &scope.roles {
            role.includes
                .iter()
                .fold(fingerprint.tag(0).text(&role.name), |fingerprint, inner| {
                    fingerprint.tag(1).text(inner)
                });
        }
        for statement in statements {
            statement.hash_into(fingerprint.tag(2).number(address(&statement.layer)?));
        }
        Some(fingerprint.finish())
    }
}

/// Identifies a shared layer by its address. Such layers live as long as the site, so no address is
/// reused.
fn address(layer: &Arc<Layer>) -> Option<u64> {
    (layer.kind != LayerKind::Host).then(|| Arc::as_ptr(layer).addr() as u64)
}

impl Part {
    pub(crate) fn fixed_chunk(&self) -> Option<Chunk> {
        let file = self
            .file
            .clone()
            .filter(|_| !self.suffixes.template && !self.suffixes.encrypted)?;
        Some(if self.suffixes.part {
            Chunk::Text(file)
        } else {
            Chunk::File(file)
        })
    }
}

fn pack_of(layer: &Layer) -> Option<Arc<str>> {
    (layer.kind != LayerKind::Host).then(|| layer.name.clone())
}

fn pending_file(draft: PathDraft) -> Option<PendingItem> {
    let provider = draft.provider()?;
    let own = draft
        .history
        .iter()
        .any(|it| it.layer.kind == LayerKind::Host);
    let layer = pack_of(&provider.layer).filter(|_| !own);
    let varies = draft.parts.iter().any(|part| part.fixed_chunk().is_none());
    let destination = if ignored::is_crontab(&draft.entry.path) {
        Destination::Crontab
    } else {
        Destination::Text
    };
    let place = (varies || destination == Destination::Crontab).then(|| provider.place());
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
        header: ItemHeader::new(Listing::Entry(entry)),
        body: Body {
            chunks: Vec::new(),
            purpose,
        },
        layer,
    };
    Some(PendingItem {
        open_mode: draft.open_mode,
        item,
        parts: draft.parts,
        destination,
        place,
    })
}

fn pending_scripts(layer: &Arc<Layer>) -> impl Iterator<Item = PendingItem> {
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
        let suffixes = Suffixes {
            encrypted: script.encrypted,
            ..Suffixes::default()
        };
        PendingItem {
            open_mode: None,
            item: Item {
                header: ItemHeader::new(Listing::Script(listing)),
                body: Body {
                    chunks: Vec::new(),
                    purpose,
                },
                layer: pack_of(layer),
            },
            parts: vec![Part {
                file: Some(script.file.clone()),
                suffixes,
                statement: None,
                role: None,
            }],
            destination: Destination::Text,
            place: Some(script.file.name.to_string()),
        }
    })
}
