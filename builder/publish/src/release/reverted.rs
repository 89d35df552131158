//! Keeps the next build from quietly undoing a revert.

use super::{Publisher, Records, changed_hosts};
use anyhow::{Error, Result, bail};
use imprint_compile::record::{HostRecord, catalogues_of};
use imprint_compile::{Objects, Pieces, open_catalogue};

use imprint_data::memo::Memo;
use imprint_data::text::name_some;
use imprint_format::bundle::{Delivery, OpenBundle};
use imprint_format::{Digest, Link, PackId};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::HashSet;
use std::sync::Arc;

/// How many packs' items are remembered. Most hosts share most of their packs.
const REMEMBERED_PACKS: usize = 4096;

/// A digest for each file and script of a pack.
type PackItems = Memo<PackId, Result<Arc<[Digest]>, String>>;

/// A release that was taken back, and the one that took its place.
#[derive(Clone, Serialize, Deserialize)]
pub struct Reverted {
    pub serial: u64,
    pub bad: Link,
    pub good: Link,
}

impl Reverted {
    /// Fails if `next` gives some host all of the change that was taken back from it.
    pub fn check(&self, publisher: &Publisher, next: &Records) -> Result<()> {
        let bad = publisher.records_of(self.bad)?;
        let good = publisher.records_of(self.good)?;
        let id = |records: &Records, host: &str| records.get(host).map(|record| record.id);
        let mut candidates = changed_hosts(&good, &bad);
        candidates.retain(|host| id(next, host) != id(&publisher.records, host));

        let known = PackItems::bounded(REMEMBERED_PACKS);
        let is_affected = |host: &str| match [&good, &bad, next].map(|records| records.get(host)) {
            _ if id(next, host) == id(&bad, host) => Ok(true),
            [Some(good), Some(bad), Some(next)] => {
                repeats_change(publisher, &known, [good, bad, next])
            }
            _ => Ok(false),
        };
        let verdicts = candidates
            .par_iter()
            .map(|host| Ok(is_affected(host)?.then_some(*host)));
        let affected: Vec<&str> = verdicts
            .filter_map(Result::transpose)
            .collect::<Result<_>>()?;
        if !affected.is_empty() {
            bail!(
                "release {} was reverted, and this would bring its change back to {}; fix the site, or pass --allow-reverted",
                self.serial,
                name_some(&affected, affected.len()),
            );
        }
        Ok(())
    }
}

/// Whether `next` has all that `bad` added to `good`, and none of what it removed.
fn repeats_change(
    publisher: &Publisher,
    known: &PackItems,
    versions: [&HostRecord; 3],
) -> Result<bool> {
    let open = |record: &&HostRecord| publisher.open_bundle(record);
    let bundles = versions.iter().map(open).collect::<Result<Vec<_>>>()?;
    let in_all = |pack: &PackId| {
        bundles
            .iter()
            .all(|bundle| bundle.deliveries.contains_key(pack))
    };
    let items = bundles
        .iter()
        .map(|bundle| items(publisher, known, bundle, in_all))
        .collect::<Result<Vec<_>>>()?;
    let [good, bad, next] = &items[..] else {
        return Ok(false);
    };
    Ok(good != bad
        && good
            .symmetric_difference(bad)
            .all(|item| next.contains(item) == bad.contains(item)))
}

/// A digest for each file, script, action and setting of a bundle.
fn items(
    publisher: &Publisher,
    known: &PackItems,
    open: &OpenBundle,
    skip: impl Fn(&PackId) -> bool,
) -> Result<HashSet<Digest>> {
    let mut items = HashSet::from([digest(json!([open.bundle.os, open.bundle.settings]), &[])]);
    for scope in &open.bundle.scopes {
        // A catalogue counts package by package, so that one more change to it hides no other.
        let mut fields = scope.clone();
        fields.pieces.retain(|it| !scope.catalogue.contains(it));
        fields.catalogue.clear();
        let fields = json!(fields);
        for (field, list) in fields
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(field, _)| *field != "packs")
        {
            let elements = list.as_array().into_iter().flatten();
            items.extend(
                elements.map(|element| digest(json!([scope.environment, field, element]), &[])),
            );
        }
        for (id, delivery) in open
            .deliveries
            .iter()
            .filter(|(id, _)| scope.packs.contains(id) && !skip(id))
        {
            let read = || pack_items(publisher, *id, delivery).map_err(|why| format!("{why:#}"));
            items.extend(known.get_or_race(id, read).map_err(Error::msg)?.iter());
        }
    }
    for pieces in catalogues_of(&open.bundle, &open.deliveries) {
        let Some((first, _)) = pieces.first() else {
            continue;
        };
        let read = || catalogue_items(publisher, &pieces).map_err(|why| format!("{why:#}"));
        // A catalogue of several pieces may share its first with another.
        let archives = match pieces.len() {
            1 => known.get_or_race(first, read),
            _ => read(),
        };
        items.extend(archives.map_err(Error::msg)?.iter());
    }
    Ok(items)
}

fn catalogue_items(publisher: &Publisher, pieces: &Pieces) -> Result<Arc<[Digest]>> {
    let catalogue = open_catalogue(&|link| publisher.read(link), publisher.keys.fleet(), pieces)?;
    let archives = catalogue.archives.iter();
    Ok(archives
        .map(|it| digest(json!([it.file, it.sha256]), &[]))
        .collect())
}

fn pack_items(publisher: &Publisher, id: PackId, delivery: &Delivery) -> Result<Arc<[Digest]>> {
    let pack = publisher.open_pack(id, delivery)?;
    let contents = pack.contents()?;
    let entries = contents
        .entries
        .iter()
        .map(|(entry, bytes)| digest(json!(entry), bytes));
    let scripts = contents
        .scripts
        .iter()
        .map(|(script, bytes)| digest(json!(script), bytes));
    Ok(entries.chain(scripts).collect())
}

fn digest(item: Value, bytes: &[u8]) -> Digest {
    Digest::of(&[item.to_string().as_bytes(), bytes].concat())
}
