//! Keeps the next build from quietly undoing a revert.

use super::{Publisher, Records, changed_hosts};
use anyhow::{Result, bail};
use imprint_compile::record::HostRecord;

use imprint_data::text::name_some;
use imprint_format::bundle::OpenBundle;
use imprint_format::{Digest, Link, PackId};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::HashSet;

/// Bundle ids are compared for all hosts, but contents for only this many, of different roles.
const MAX_OPENED_HOSTS: usize = 32;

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

        let mut affected: Vec<&str> = candidates
            .iter()
            .copied()
            .filter(|host| id(next, host) == id(&bad, host))
            .collect();
        if affected.is_empty() {
            let mut kinds = HashSet::new();
            let versions = candidates
                .iter()
                .filter_map(|host| Some([good.get(*host)?, bad.get(*host)?, next.get(*host)?]));
            let unlike = versions.filter(|[_, bad, _]| kinds.insert(json!(bad.scopes).to_string()));
            for [good, bad, next] in unlike.take(MAX_OPENED_HOSTS) {
                if repeats_change(publisher, [good, bad, next])? {
                    affected.push(&next.name);
                }
            }
        }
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
fn repeats_change(publisher: &Publisher, versions: [&HostRecord; 3]) -> Result<bool> {
    let open = |record: &&HostRecord| publisher.open_bundle(record);
    let bundles = versions.iter().map(open).collect::<Result<Vec<_>>>()?;
    let in_all = |pack: &PackId| {
        bundles
            .iter()
            .all(|bundle| bundle.deliveries.contains_key(pack))
    };
    let items = bundles
        .iter()
        .map(|bundle| items(publisher, bundle, in_all))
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
    open: &OpenBundle,
    skip: impl Fn(&PackId) -> bool,
) -> Result<HashSet<Digest>> {
    let digest =
        |item: Value, bytes: &[u8]| Digest::of(&[item.to_string().as_bytes(), bytes].concat());
    let mut items = HashSet::from([digest(json!([open.bundle.os, open.bundle.settings]), &[])]);
    for scope in &open.bundle.scopes {
        let fields = json!(scope);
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
            let pack = publisher.open_pack(*id, delivery)?;
            let contents = pack.contents()?;
            items.extend(
                contents
                    .entries
                    .iter()
                    .map(|(entry, bytes)| digest(json!(entry), bytes)),
            );
            items.extend(
                contents
                    .scripts
                    .iter()
                    .map(|(script, bytes)| digest(json!(script), bytes)),
            );
        }
    }
    Ok(items)
}
