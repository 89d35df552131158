//! `fix` scripts: each edits a false root of its layer's files, and the generation records the
//! result, so that a repair or a rollback gives the same files without running it again.

use super::{Runner, Setting};
use crate::files::target::{Item, ScopeFiles};
use crate::os::accounts::Accounts;
use crate::os::disk::{Disk, split};
use crate::os::node::{Attrs, Body, Node, Xattrs};
use crate::os::output;
use crate::state::fault::Fault;
use crate::state::generation::{Fix, FixEdits, StoredScope, digest_of};
use crate::state::store::{Content, Origin, Store};
use anyhow::Result;
use imprint_format::checkin::Cause;
use imprint_format::due::PathList;
use imprint_format::entry::{Entry, EntryKind};
use imprint_format::{Digest, HostPath};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

/// How to run the scripts that have no recorded result.
pub struct Running<'a> {
    pub setting: Setting<'a>,
    /// The changed paths of a layer.
    pub changed: &'a dyn Fn(&str) -> PathList,
}

/// Lays the results of a scope's `fix` scripts over its files. Those in `known` are used where their
/// input is the same. The other scripts are run if `running` says how, and skipped if not.
pub fn apply(
    store: &Store,
    stored: &StoredScope,
    files: &mut ScopeFiles,
    known: &[Fix],
    running: Option<&Running>,
) -> Result<Vec<Fix>, Fault> {
    files.fixed.clear();
    let mut fixes = Vec::new();
    for layer in stored.scope.layers.iter().map(|layer| &layer.name) {
        if !files.has_script(layer, "fix") {
            continue;
        }
        let items = files.items_of(layer);
        let listed: Vec<_> = items
            .iter()
            .map(|item| (&item.entry, item.digest()))
            .collect();
        let input = digest_of(&(layer, stored.scripts.get(&**layer), listed));
        let fix = match (known.iter().find(|fix| fix.input == input), running) {
            (Some(fix), _) => fix.clone(),
            (None, Some(running)) => {
                let runner = running.setting.runner(stored, files);
                let edits = run(&runner, layer, &items, &(running.changed)(layer));
                runner.clear()?;
                Fix {
                    input,
                    edits: edits?,
                }
            }
            (None, None) => continue,
        };
        for (path, edit) in &fix.edits {
            let shipped = items
                .binary_search_by(|item| item.entry.path.cmp(path))
                .ok()
                .and_then(|at| items.get(at));
            let item = |(entry, saved): &(Entry, Option<Digest>)| {
                let content = saved.map(|digest| store.saved(digest)).transpose()?;
                let content =
                    content.or_else(|| shipped?.content.clone().filter(|_| entry.kind.has_bytes()));
                anyhow::Ok(Arc::new(Item {
                    entry: entry.clone(),
                    content,
                }))
            };
            files
                .fixed
                .insert(path.clone(), edit.as_ref().map(item).transpose()?);
        }
        fixes.push(fix);
    }
    Ok(fixes)
}

/// Writes `items` below `root`, as a host that had none of them would get them.
pub(super) fn write_false_root(store: &Store, root: &str, items: &[Arc<Item>]) -> Result<()> {
    let disk = &store.machine.disk;
    let accounts = Accounts::read(store.machine)?;
    for Item { entry, content } in items
        .iter()
        .map(Arc::as_ref)
        .filter(|it| it.entry.kind != EntryKind::Absent)
    {
        let path = format!("{root}{}", entry.path);
        let own = disk.own(entry.mode_on_host(None));
        let uid = entry
            .owner
            .as_ref()
            .and_then(|name| accounts.uid(name))
            .unwrap_or(own.uid);
        let gid = entry
            .group
            .as_ref()
            .and_then(|name| accounts.gid(name))
            .unwrap_or(own.gid);
        let attrs = Attrs { uid, gid, ..own };
        disk.make_folders(split(&path).0, 0o755)?;
        match (&entry.kind, content) {
            (_, Some(content)) => {
                disk.create(&path, attrs, &Xattrs::new(), |file| {
                    store.write(content, file)
                })?;
            }
            (EntryKind::Symlink(target), _) => disk.symlink(&path, target, attrs)?,
            _ => disk
                .make_folder(&path, 0o700)
                .and_then(|()| disk.set_folder_attrs(&path, attrs, &Xattrs::new()))?,
        }
    }
    Ok(())
}

fn run(
    runner: &Runner,
    layer: &Arc<str>,
    items: &[Arc<Item>],
    changed: &PathList,
) -> Result<FixEdits, Fault> {
    let store = runner.store;
    let root = runner.stage();
    let title = runner.title(&format!("the fix script of {layer}"));
    let program = runner
        .prepare_script(&title, layer, layer, "fix", changed)?
        .directory(runner.visible(&root));
    let before = scan(&store.machine.disk, &root)?;
    output::progress(format!("running {title}"));
    runner.show_and_judge(program.run()?)?;
    let after = scan(&store.machine.disk, &root)?;

    let shipped: HashMap<&HostPath, &Entry> = items
        .iter()
        .map(|item| (&item.entry.path, &item.entry))
        .collect();
    let removed = before
        .keys()
        .filter(|path| !after.contains_key(*path) && shipped.contains_key(path));
    let mut edits = FixEdits::new();
    edits.extend(removed.map(|path| (path.clone(), None)));
    for (path, (node, size)) in &after {
        let earlier = before.get(path).map(|(node, _)| node);
        if earlier == Some(node) {
            continue;
        }
        if node.body == Body::Special {
            let why = format!("{title} made {path} a device, socket or pipe");
            return Err(Fault::in_scope(
                &runner.scope.environment,
                Cause::Script,
                why,
            ));
        }
        // What it made of a secret may be one too.
        let secret = node.attrs.mode & 0o007 == 0 && items.iter().any(|item| item.entry.secret);
        let new = || Entry {
            layers: vec![layer.clone()],
            secret,
            ..Entry::new(path.clone(), EntryKind::File)
        };
        let entry = edited(
            shipped.get(path).map_or_else(new, |&entry| entry.clone()),
            earlier,
            node,
            &store.machine.disk,
        );
        let digest = node
            .digest()
            .filter(|_| earlier.is_none_or(|earlier| earlier.body != node.body));
        if let Some(digest) = digest {
            store.save(&Content {
                digest,
                size: *size,
                origin: Origin::Live(format!("{root}{path}").parse()?),
            })?;
        }
        edits.insert(path.clone(), Some((entry, digest)));
    }
    Ok(edits)
}

/// States whatever the script changed, and leaves the rest as the site has it.
fn edited(mut entry: Entry, before: Option<&Node>, after: &Node, disk: &Disk) -> Entry {
    entry.kind = match &after.body {
        Body::Symlink(target) => EntryKind::Symlink(target.clone()),
        Body::Directory if !entry.kind.is_directory() => EntryKind::Directory,
        Body::File(_) if !entry.kind.has_bytes() => EntryKind::File,
        _ => entry.kind,
    };
    let usual = disk.own(if after.is_directory() { 0o755 } else { 0o644 });
    let before = before
        .filter(|before| before.has_kind_of(&after.body))
        .map_or(usual, |before| before.attrs);
    let number = |old: u32, new: u32| (old != new).then(|| new.to_string().into());
    entry.mode = Some(after.attrs.mode)
        .filter(|mode| *mode != before.mode)
        .or(entry.mode);
    entry.owner = number(before.uid, after.attrs.uid).or(entry.owner);
    entry.group = number(before.gid, after.attrs.gid).or(entry.group);
    entry
}

fn scan(disk: &Disk, root: &str) -> Result<BTreeMap<HostPath, (Node, u64)>> {
    let found = disk.walk(root)?.into_iter();
    found
        .map(|(path, stat)| {
            Ok((
                path[root.len()..].parse()?,
                (disk.node(&path, &stat, None)?, stat.size),
            ))
        })
        .collect()
}
