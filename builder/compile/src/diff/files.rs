//! Changes to files and scripts. Only the packs that differ are opened.

use super::blank::{Secrets, without_placeholders};
use super::revision::NOT_IN_GIT;
use super::view::{Opened, View};
use super::{Action, Change, Kind};
use crate::render::Item;
use imprint_common::diff;
use imprint_data::diagnostic::Diagnostic;
use imprint_format::due::{ChangedPath, Changes, Claim};
use imprint_format::entry::{Entry, EntryKind};
use imprint_format::{Digest, HostPath, PackId};
use imprint_site::checkout::LfsPointer;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

#[derive(Clone, Copy, Default, PartialEq)]
struct Content<'a> {
    bytes: &'a [u8],
    pieces: &'a [PackId],
    secret: bool,
}

/// Adds the differences to `changes`, and returns the paths that a host would change.
pub(super) fn compare(
    old: &View<'_>,
    new: &View<'_>,
    secrets: Secrets<'_>,
    changes: &mut Vec<Change>,
) -> Result<Changes, Diagnostic> {
    let before = only_in(old, new)?;
    let after = only_in(new, old)?;
    let mut touched: BTreeMap<HostPath, Vec<Claim>> = BTreeMap::new();
    for (path, (was, is)) in pair(
        &before,
        &after,
        |pack| &pack.entries,
        |it| it.0.path.clone(),
    ) {
        let mut change = Change::new(Kind::File, &path, action(was, is));
        change.details = details(was.map(|it| &it.0), is.map(|it| &it.0));
        let [from, to] = [was, is].map(|side| {
            side.map(|(entry, bytes)| Content {
                bytes,
                pieces: &entry.pieces,
                secret: entry.secret,
            })
        });
        let is_it = |item: &Item| item.entry().is_some_and(|it| it.path == path);
        describe_content(
            new,
            from,
            to,
            &|diff| secrets.blank(diff, &is_it),
            &mut change,
        );
        if change.action != Action::Changed || !change.details.is_empty() || change.diff.is_some() {
            touched.insert(path, Vec::new());
            changes.push(change);
        }
    }
    for ((layer, name), (was, is)) in pair(
        &before,
        &after,
        |pack| &pack.scripts,
        |it| (it.0.layer.clone(), it.0.name.clone()),
    ) {
        let [from, to] = [was, is].map(|side| {
            side.map(|(script, bytes)| Content {
                bytes,
                pieces: &script.pieces,
                secret: script.secret,
            })
        });
        if from != to {
            let mut change = Change::new(Kind::Script, format!("{layer}: {name}"), action(was, is));
            let is_it = |item: &Item| {
                item.script()
                    .is_some_and(|it| it.layer == layer && it.name == name)
            };
            describe_content(
                new,
                from,
                to,
                &|diff| secrets.blank(diff, &is_it),
                &mut change,
            );
            changes.push(change);
        }
    }
    for (environment, pack) in before.iter().chain(&after) {
        for (entry, _) in &pack.entries {
            if let Some(claims) = touched.get_mut(&entry.path) {
                claims.extend(Claim::of_entry(environment, entry));
            }
        }
    }
    let changed = |(path, claims): (HostPath, _)| ChangedPath {
        declared: path.clone(),
        real: path,
        claims,
    };
    Ok(Changes(touched.into_iter().map(changed).collect()))
}

/// A pack, and the environment whose scope lists it.
type ScopePack = (Arc<str>, Arc<Opened>);

fn only_in(one: &View<'_>, other: &View<'_>) -> Result<Vec<ScopePack>, Diagnostic> {
    let common: HashSet<&PackId> = other.listing_packs().collect();
    // On a shared host, a path that leaves one scope may live on in another's unchanged pack.
    let shared = one.bundle.scopes.len() > 1 || other.bundle.scopes.len() > 1;
    let mut packs = Vec::new();
    for scope in &one.bundle.scopes {
        for id in scope
            .packs
            .iter()
            .filter(|id| shared || !common.contains(id))
        {
            packs.push((scope.environment.as_str().into(), one.open(id)?));
        }
    }
    Ok(packs)
}

type Sides<'a, T> = (Option<&'a T>, Option<&'a T>);

/// Several scopes may append to one path, so what both sides have is set aside first.
fn pair<'a, T: PartialEq, K: Ord + Clone>(
    before: &'a [ScopePack],
    after: &'a [ScopePack],
    list: fn(&Opened) -> &Vec<T>,
    key: fn(&T) -> K,
) -> Vec<(K, Sides<'a, T>)> {
    let mut by_key: BTreeMap<K, [Vec<&T>; 2]> = BTreeMap::new();
    for (side, packs) in [before, after].into_iter().enumerate() {
        for item in packs.iter().flat_map(|(_, pack)| list(pack)) {
            by_key.entry(key(item)).or_default()[side].push(item);
        }
    }
    let mut pairs = Vec::new();
    for (key, [old, new]) in by_key {
        let mut gone = old.iter().copied().filter(|item| !new.contains(item));
        let mut come = new.iter().copied().filter(|item| !old.contains(item));
        let sides = std::iter::repeat_with(|| (gone.next(), come.next()))
            .take_while(|(was, is)| was.is_some() || is.is_some());
        pairs.extend(sides.map(|sides| (key.clone(), sides)));
    }
    pairs
}

pub(crate) fn action<T>(was: Option<T>, is: Option<T>) -> Action {
    match (was, is) {
        (None, _) => Action::Added,
        (_, None) => Action::Removed,
        _ => Action::Changed,
    }
}

fn details(was: Option<&Entry>, is: Option<&Entry>) -> Vec<String> {
    let Some(is) = is else {
        let outcome = was.map(|it| {
            if it.keep {
                "it stays on the host"
            } else {
                "it goes back to what the host had"
            }
        });
        return outcome.into_iter().map(str::to_owned).collect();
    };
    let blank = Entry::new(is.path.clone(), EntryKind::File);
    let changed = attributes(was.unwrap_or(&blank))
        .into_iter()
        .zip(attributes(is))
        .filter(|(from, to)| from != to);
    let describe = |((name, from), (_, to))| {
        if was.is_some() {
            format!("{name}: {from} -> {to}")
        } else {
            format!("{name}: {to}")
        }
    };
    // The layers decide whose scripts see the file, and a `fix` script may rewrite it.
    let moved = was.filter(|was| was.layers != is.layers).map(|was| {
        format!(
            "layers: {} -> {}",
            was.layers.join(", "),
            is.layers.join(", ")
        )
    });
    changed.map(describe).chain(moved).collect()
}

fn attributes(entry: &Entry) -> [(&'static str, String); 8] {
    // The path names the change, `pieces` are compared as content, and `layers` only if it stays.
    let Entry {
        path: _,
        layers: _,
        pieces: _,
        kind,
        mode,
        owner,
        group,
        executable,
        secret,
        early,
        keep,
    } = entry;
    let stated = |value: Option<String>| value.unwrap_or_else(|| "unstated".into());
    let kind = match kind {
        EntryKind::File => "file".into(),
        EntryKind::Append => "appended to the host's own file".into(),
        EntryKind::Directory => "directory".into(),
        EntryKind::AtomicDirectory => "atomic directory".into(),
        EntryKind::Symlink(target) => format!("link to {target}"),
        EntryKind::Absent => "absent".into(),
    };
    [
        ("kind", kind),
        ("mode", stated(mode.map(|mode| format!("{mode:04o}")))),
        ("owner", stated(owner.as_deref().map(str::to_owned))),
        ("group", stated(group.as_deref().map(str::to_owned))),
        ("executable", executable.to_string()),
        ("secret", secret.to_string()),
        ("early", early.to_string()),
        ("keep", keep.to_string()),
    ]
}

/// `blank` takes the secrets out of a unified diff.
fn describe_content(
    view: &View<'_>,
    from: Option<Content<'_>>,
    to: Option<Content<'_>>,
    blank: &dyn Fn(&str) -> String,
    change: &mut Change,
) {
    let Some(to) = to else { return };
    let from = from.unwrap_or_default();
    if (from.bytes, from.pieces) == (to.bytes, to.pieces) {
        return;
    }
    let is_only_difference = change.action == Action::Changed && change.details.is_empty();
    let is_large = !from.pieces.is_empty() || !to.pieces.is_empty();
    let is_secret = from.secret || to.secret;
    let detail = match diff::as_text(from.bytes).zip(diff::as_text(to.bytes)) {
        _ if from.bytes == NOT_IN_GIT.as_bytes() => {
            change.certain = !is_only_difference;
            "git ignores it, so the revision has nothing to compare it with".into()
        }
        _ if LfsPointer::parse(from.bytes).is_some() => {
            "the content differs, and Git LFS has not fetched the old one".into()
        }
        Some((old, new)) if is_secret && !is_large => {
            let is_same = without_placeholders(old) == without_placeholders(new);
            change.certain = !(is_same && is_only_difference);
            change.diff = Some(blank(&diff::unified(old, new)).into());
            match is_same {
                true => "a secret in it was encrypted anew".into(),
                false => "its secrets are blanked".into(),
            }
        }
        _ if is_secret => "the content is secret, and differs".into(),
        _ if is_large => "the content is large, and differs".into(),
        None => format!("binary: {} -> {} bytes", from.bytes.len(), to.bytes.len()),
        Some((old, new)) => {
            let unified = || diff::unified(old, new).into();
            let texts = (Digest::of(from.bytes), Digest::of(to.bytes));
            change.diff = Some(view.packs.diffs.get_or_make(&texts, unified));
            return;
        }
    };
    change.details.push(detail);
}
