//! Removing the objects that no retained release needs.

use super::ledger::Shard;
use super::proposal::Proposal;
use super::{Journal, Ledger, LiveHead, archives};
use crate::clock;
use crate::keys::Keyring;
use crate::mirror::{LockKind, Mirror, ObjectFile, ObjectTotals};
use anyhow::{Context, Result, ensure};
use imprint_format::Link;
use imprint_format::seal::Sealer;
use parking_lot::Mutex;
use serde::Serialize;
use std::collections::{BTreeSet, HashSet};

/// Which releases to keep.
pub struct Retention {
    /// This many of the newest releases stay, the live one among them.
    pub releases: usize,
    /// So does each that was live within this many seconds.
    pub seconds: Option<u64>,
}

/// What was kept and removed.
#[derive(Serialize)]
pub struct GcSummary {
    pub releases: usize,
    pub kept: ObjectTotals,
    pub removed: ObjectTotals,
}

/// Removes the objects that no retained release needs, or in a dry run only counts them.
pub fn collect(
    mirror: &Mirror,
    keys: &Keyring,
    retention: &Retention,
    dry_run: bool,
) -> Result<GcSummary> {
    let sealer = keys.sealer()?;
    let writer = mirror.writer()?;
    // Taking the lock would make a folder where there is no mirror.
    LiveHead::require(mirror, keys)?;
    let lock = mirror.lock(LockKind::Gc)?;
    let head = LiveHead::require(mirror, keys)?;
    ensure!(
        head.head().releases.len() == 1,
        "the mirror has releases in a format that this imprint does not know"
    );
    ensure!(
        head.head().keys_version <= keys.chain.keys().version,
        "the mirror has newer keys; update the site"
    );

    let live = Ledger::read(mirror, &sealer, head.release()?)?;
    let mut roots = retained(&live.journal, retention);
    if let Some(proposal) = Proposal::read(mirror, keys)? {
        let proposed = Ledger::read(mirror, &sealer, proposal.release()?)?;
        roots.extend(retained(
            &proposed.journal,
            &Retention {
                releases: 1,
                seconds: None,
            },
        ));
    }
    let roots = mirror.map_parallel(&Vec::from_iter(roots), |link| {
        Ledger::read_if_kept(mirror, &sealer, *link)
    })?;
    let roots: Vec<Ledger> = roots.into_iter().flatten().collect();
    let needed = reachable(mirror, &sealer, &roots)
        .context("a retained release is damaged, so nothing was removed")?;
    let key_sets = keys.chain.approved().map(|set| set.to_object().link());
    let needed: HashSet<String> = needed
        .into_iter()
        .chain(key_sets)
        .map(|link| link.path())
        .collect();

    let objects = writer
        .list_objects()?
        .into_iter()
        .filter(|file| is_object(&file.path));
    let (kept, garbage): (Vec<ObjectFile>, Vec<ObjectFile>) =
        objects.partition(|file| needed.contains(&file.path));
    let amount = |files: &[ObjectFile]| files.iter().map(|file| file.size).collect();
    let summary = GcSummary {
        releases: roots.len(),
        kept: amount(&kept),
        removed: amount(&garbage),
    };
    if !dry_run {
        // A release is removed before its parts, so an interrupted run leaves none incomplete.
        let releases: HashSet<String> = live
            .journal
            .history
            .iter()
            .filter_map(|it| Some(it.release?.path()))
            .collect();
        let (first, then): (Vec<ObjectFile>, Vec<ObjectFile>) = garbage
            .into_iter()
            .partition(|it| releases.contains(&it.path));
        mirror.remove_all(&first, &*lock)?;
        mirror.remove_all(&then, &*lock)?;
    }
    Ok(summary)
}

fn retained(journal: &Journal, retention: &Retention) -> BTreeSet<Link> {
    let since = retention
        .seconds
        .map(|seconds| clock::now().saturating_sub(seconds));
    let newer = journal
        .history
        .iter()
        .filter(|entry| since.is_some_and(|since| entry.time >= since))
        .count();
    // The release before the first of those was live within the time too.
    let recent = journal
        .history
        .iter()
        .rev()
        .take(retention.releases.max(newer + 1))
        .filter_map(|entry| entry.release);
    let reverted = journal
        .reverted
        .iter()
        .flat_map(|reverted| [reverted.bad, reverted.good]);
    let rollout = journal.rollout.iter().map(|rollout| rollout.base);
    recent.chain(reverted).chain(rollout).collect()
}

/// Reads each shard, bundle and catalogue once, however many releases share it.
fn reachable(mirror: &Mirror, sealer: &Sealer, roots: &[Ledger]) -> Result<HashSet<Link>> {
    let mut links = HashSet::new();
    let mut shards: Vec<Shard> = Vec::new();
    for root in roots {
        links.extend(
            [root.link, root.release.ledger, root.release.roster]
                .into_iter()
                .chain(root.release.shards()?),
        );
        links.extend(root.shards.iter().map(|shard| shard.roster));
        shards.extend(
            root.shards
                .iter()
                .filter(|shard| links.insert(shard.records)),
        );
    }
    let shared = Mutex::new(links);
    let catalogues = Mutex::new(HashSet::new());
    mirror.map_parallel(&shards, |shard| {
        let mut records = shard.read(mirror, sealer)?;
        records.retain(|record| shared.lock().insert(record.bundle));
        mirror.map_parallel(&records, |record| {
            let open = record.open(sealer, mirror.object(&record.bundle)?)?;
            let archives = archives::links(mirror, &open, |it| catalogues.lock().insert(it))?;
            shared.lock().extend(open.links().chain(archives));
            Ok(())
        })
    })?;
    Ok(shared.into_inner())
}

/// Whether a file is an object, or what a killed build left of one. Other files stay.
fn is_object(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default();
    name.len() >= 62
        && name
            .bytes()
            .all(|byte| byte.is_ascii_hexdigit() || byte == b'.')
}
