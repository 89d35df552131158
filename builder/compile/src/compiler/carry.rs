//! Carries a host's broken environments over from the previous release.

use super::Job;
use crate::assemble::{Host, environment_of};
use crate::logins::KeyFiles;
use imprint_format::Digest;
use imprint_format::bundle::{Bundle, Deliveries, OpenBundle};
use imprint_format::entry::{Entry, EntryKind};
use std::collections::HashMap;

/// Adds the broken environments' old scopes to `bundle`, and their files to `key_files`. Returns
/// `None` if those cannot be read, or conflict with the new ones.
pub(crate) fn carry_over(
    job: &Job<'_>,
    host: &Host,
    previous: &OpenBundle,
    bundle: &mut Bundle,
    deliveries: &mut Deliveries,
    key_files: &mut KeyFiles,
) -> Option<()> {
    let items = host.scopes.iter().flat_map(|scope| scope.files.iter());
    let new: HashMap<_, _> = items
        .filter_map(|item| Some((&item.entry()?.path, item)))
        .collect();
    for scope in previous
        .bundle
        .scopes
        .iter()
        .filter(|scope| host.is_broken(environment_of(scope)))
    {
        for id in &scope.packs {
            let pack = job.old_pack(*id, previous.deliveries.get(id)?)?;
            for (old, bytes) in pack.contents().ok()?.entries {
                key_files.add(&old, bytes);
                let Some((item, entry)) = new
                    .get(&old.path)
                    .and_then(|item| Some((item, item.entry()?)))
                else {
                    continue;
                };
                let both_append = old.kind == EntryKind::Append && entry.kind == EntryKind::Append;
                let same_content = *entry
                    == Entry {
                        layers: entry.layers.clone(),
                        ..old
                    }
                    && item.body.digest().ok() == Some(Digest::of(bytes));
                (both_append || same_content).then_some(())?;
            }
        }
        for id in scope.packs.iter().chain(&scope.pieces) {
            deliveries
                .entry(*id)
                .or_insert(previous.deliveries.get(id)?.clone());
        }
        bundle.scopes.push(scope.clone());
    }
    bundle.settings.maintenance = previous.bundle.settings.maintenance.clone();
    let pools = bundle.settings.maintenance.iter().flat_map(|it| &it.pools);
    for id in pools.flat_map(|pool| &pool.hosts) {
        deliveries.insert(*id, previous.deliveries.get(id)?.clone());
    }
    bundle
        .scopes
        .sort_by(|one, other| one.environment.cmp(&other.environment));
    Some(())
}
