//! `fix` scripts: each edits a false root of its layer's files, and the generation records the
//! result, so that a repair or a rollback gives the same files without running it again.

use crate::disk::split;
use crate::fault::Fault;
use crate::node::{Attrs, Body, Node, Xattrs};
use crate::run::script::{Changed, Runner};
use crate::say;
use crate::session::Host;
use crate::state::generation::{Share, digest_of};
use crate::state::store::{Content, Source};
use crate::system::accounts::Accounts;
use crate::target::{Item, ScopeFiles};
use anyhow::{Result, bail};
use imprint_format::entry::{Entry, EntryKind};
use imprint_format::{Digest, HostPath};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fix {
    /// Of all that the script was given.
    input: Digest,
    edits: Edits,
}

/// Each path that a script changed, with its entry and saved bytes, or `None` if it removed the path.
type Edits = BTreeMap<HostPath, Option<(Entry, Option<Digest>)>>;

impl Fix {
    pub fn saved_files(&self) -> impl Iterator<Item = Digest> {
        self.edits
            .values()
            .flatten()
            .filter_map(|(_, digest)| *digest)
    }
}

/// How to run the scripts that have no recorded result.
pub struct Running<'a> {
    pub timeout: u64,
    pub changed: &'a dyn Fn(&str) -> Changed,
}

/// Lays the results of a scope's `fix` scripts over its files. Those in `known` are used where their
/// input is the same. The other scripts are run if `running` says how, and skipped if not.
pub fn apply(
    host: &Host,
    share: &Share,
    files: &mut ScopeFiles,
    known: &[Fix],
    running: Option<&Running>,
) -> Result<Vec<Fix>> {
    files.fixed.clear();
    let mut fixes = Vec::new();
    for layer in share.scope.layers.iter().map(|layer| &layer.name) {
        if !files.has_script(layer, "fix") {
            continue;
        }
        let items = files.items_of(layer);
        let listed: Vec<_> = items
            .iter()
            .map(|item| (&item.entry, item.digest()))
            .collect();
        let input = digest_of(&(layer, share.programs.get(&**layer), listed));
        let fix = match (known.iter().find(|fix| fix.input == input), running) {
            (Some(fix), _) => fix.clone(),
            (None, Some(running)) => {
                let runner = Runner {
                    host,
                    scope: &share.scope,
                    files,
                    timeout: running.timeout,
                };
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
                let content = saved.map(|digest| host.store.saved(digest)).transpose()?;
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
pub fn write_false_root(host: &Host, root: &str, items: &[Arc<Item>]) -> Result<()> {
    let disk = &host.machine.disk;
    let accounts = Accounts::read(host.machine)?;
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
                    host.store.write(content, file)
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

fn run(runner: &Runner, layer: &Arc<str>, items: &[Arc<Item>], changed: &Changed) -> Result<Edits> {
    let (host, root) = (runner.host, runner.stage());
    let title = runner.title(&format!("the fix script of {layer}"));
    let program = runner
        .prepare_script(&title, layer, layer, "fix", changed)?
        .directory(runner.visible(&root));
    let before = scan(host, &root)?;
    say::progress(format!("running {title}"));
    runner.conclude(program.run()?)?;
    let after = scan(host, &root)?;

    let shipped: HashMap<&HostPath, &Entry> = items
        .iter()
        .map(|item| (&item.entry.path, &item.entry))
        .collect();
    let removed = before
        .keys()
        .filter(|path| !after.contains_key(*path) && shipped.contains_key(path));
    let mut edits = Edits::new();
    edits.extend(removed.map(|path| (path.clone(), None)));
    for (path, (node, size)) in &after {
        let earlier = before.get(path).map(|(node, _)| node);
        if earlier == Some(node) {
            continue;
        }
        if node.body == Body::Special {
            bail!(Fault::new(
                &runner.scope.environment,
                format!("{title} made {path} a device, socket or pipe")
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
            host,
        );
        let digest = node
            .digest()
            .filter(|_| earlier.is_none_or(|earlier| earlier.body != node.body));
        if let Some(digest) = digest {
            host.store.save(&Content {
                digest,
                size: *size,
                source: Source::Live(format!("{root}{path}").parse()?),
            })?;
        }
        edits.insert(path.clone(), Some((entry, digest)));
    }
    Ok(edits)
}

/// States whatever the script changed, and leaves the rest as the site has it.
fn edited(mut entry: Entry, before: Option<&Node>, after: &Node, host: &Host) -> Entry {
    entry.kind = match &after.body {
        Body::Symlink(target) => EntryKind::Symlink(target.clone()),
        Body::Directory if !entry.kind.is_directory() => EntryKind::Directory,
        Body::File(_) if !entry.kind.has_bytes() => EntryKind::File,
        _ => entry.kind,
    };
    let usual = host
        .machine
        .disk
        .own(if after.is_directory() { 0o755 } else { 0o644 });
    let before = before
        .filter(|before| before.is_like(&after.body))
        .map_or(usual, |before| before.attrs);
    let number = |old: u32, new: u32| (old != new).then(|| new.to_string().into());
    entry.mode = Some(after.attrs.mode)
        .filter(|mode| *mode != before.mode)
        .or(entry.mode);
    entry.owner = number(before.uid, after.attrs.uid).or(entry.owner);
    entry.group = number(before.gid, after.attrs.gid).or(entry.group);
    entry
}

fn scan(host: &Host, root: &str) -> Result<BTreeMap<HostPath, (Node, u64)>> {
    let disk = &host.machine.disk;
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
