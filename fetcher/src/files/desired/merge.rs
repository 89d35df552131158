//! Taking in what each scope declares, where several may mean the same real path.

use super::{Desired, DesiredPath, Implied, Reason, Sources};
use crate::files::plan::append;
use crate::files::target::Item;
use crate::os::accounts::ACCOUNT_FILES;
use crate::os::disk::split;
use crate::os::machine::Machine;
use crate::state::store::{Content, Store};
use anyhow::{Result, bail, ensure};
use imprint_format::HostPath;
use imprint_format::bundle::GENERAL_SCOPE;
use imprint_format::due::Claim;
use imprint_format::entry::{Entry, EntryKind};
use imprint_format::path::is_within;
use std::collections::btree_map;
use std::sync::Arc;

impl DesiredPath {
    /// How the site spells it, and for which environment.
    fn describe(&self) -> String {
        let path = &self.item.entry.path;
        match self.environment() {
            _ if self.reason == Reason::Keys => format!("as {path} for a user's `ssh_keys`"),
            GENERAL_SCOPE => format!("as {path}"),
            environment => format!("as {path} in {environment}"),
        }
    }
}

impl Desired {
    pub(super) fn add(&mut self, store: &Store, place: HostPath, want: DesiredPath) -> Result<()> {
        guard(store.machine, &place, want.kind())?;
        let first = match self.paths.entry(place.clone()) {
            btree_map::Entry::Occupied(first) => first.into_mut(),
            btree_map::Entry::Vacant(free) => {
                free.insert(want);
                return Ok(());
            }
        };
        let one = &first.item;
        let other = &want.item;
        let shape = |item: &Item| {
            let entry = &item.entry;
            (
                entry.kind.clone(),
                item.digest(),
                entry.mode,
                entry.owner.clone(),
                entry.group.clone(),
                entry.executable,
            )
        };
        let appends = |item: &Item| item.entry.kind == EntryKind::Append;
        if shape(one) == shape(other) || first.reason == Reason::Fixed && !appends(other) {
            // The first stands for both.
        } else if want.reason == Reason::Fixed && !appends(one) && !appends(other) {
            first.item = want.item;
            first.reason = want.reason;
        } else if one.entry.kind.has_bytes() && appends(other) {
            first.item = joined(store, one, other)?;
        } else if other.entry.kind.has_bytes() && appends(one) {
            first.item = joined(store, other, one)?;
        } else {
            bail!(
                "{place} is declared in two ways: {}, and {}",
                first.describe(),
                want.describe()
            );
        }
        first.claims.extend(want.claims);
        Ok(())
    }
}

/// Every scope's entries, folders first, since where those lead decides where their files go.
pub(super) fn declared(sources: &Sources) -> Vec<DesiredPath> {
    let mut declared = Vec::new();
    for (scope, files) in sources
        .generation
        .declarations()
        .zip(&sources.target.scopes)
    {
        let environment: Arc<str> = scope.environment.as_str().into();
        declared.extend(files.items().map(|item| {
            let claims = Claim::of_entry(&environment, &item.entry);
            let reason = if files.fixed.contains_key(&item.entry.path) {
                Reason::Fixed
            } else {
                Reason::Declared
            };
            DesiredPath {
                item: item.clone(),
                claims,
                reason,
            }
        }));
    }
    for Implied {
        environment,
        item,
        reason,
    } in &sources.implied
    {
        // A folder that the site declares itself stays as the site has it.
        let is_declared = |want: &DesiredPath| want.item.entry.path == item.entry.path;
        if !item.entry.kind.is_directory() || !declared.iter().any(is_declared) {
            let claims = vec![Claim::of_scope(environment)];
            declared.push(DesiredPath {
                item: item.clone(),
                claims,
                reason: *reason,
            });
        }
    }
    let folder = |want: &DesiredPath| {
        want.kind()
            .is_directory()
            .then(|| want.item.entry.path.as_str().len())
    };
    declared.sort_by_key(|want| folder(want).unwrap_or(usize::MAX));
    declared
}

/// `first` with the text of `second` after it.
fn joined(store: &Store, first: &Item, second: &Item) -> Result<Arc<Item>> {
    let mut bytes = Vec::new();
    for content in [first, second]
        .into_iter()
        .filter_map(|item| item.content.as_ref())
    {
        append::end_line(&mut bytes);
        store.write(content, &mut bytes)?;
    }
    let one = first.entry.clone();
    let other = second.entry.clone();
    let entry = Entry {
        mode: one.mode.or(other.mode),
        owner: one.owner.or(other.owner),
        group: one.group.or(other.group),
        secret: one.secret || other.secret,
        early: one.early || other.early,
        ..one
    };
    Ok(Arc::new(Item {
        entry,
        content: Some(Content::of(bytes)),
    }))
}

/// Refuses what would damage imprint's own files, or lock everyone out.
pub(super) fn guard(machine: &Machine, place: &HostPath, kind: &EntryKind) -> Result<()> {
    let place = place.as_str();
    let state = &machine.state_folder;
    let settings = &machine.settings_folder;
    let covers_ours =
        (is_within(state, place) || is_within(settings, place)) && *kind != EntryKind::Directory;
    let is_token = split(place) == (settings, "token");
    ensure!(
        !is_within(place, state) && !covers_ours && !is_token,
        "{place} is where imprint keeps its own files"
    );
    let is_account_file = ACCOUNT_FILES.contains(&place);
    ensure!(
        !is_account_file || kind.has_bytes(),
        "{place} holds the accounts, so it can only be a file"
    );
    Ok(())
}
