//! From a mirror's `head` to this host's verified bundle.

use super::Remote;
use super::mirror::{MirrorError, Mirrors};
use crate::os::machine::Machine;
use crate::os::{clock, output};
use crate::state::generation::{self, Generation, StoredScope, hide_secrets};
use crate::state::trust::{StoredTrust, TRUST_FILE};
use anyhow::{Context, Result};
use imprint_format::bundle::OpenBundle;
use imprint_format::head::{HEAD_PATH, HeadFile, MAX_HEAD_BYTES};
use imprint_format::release::Release;
use imprint_format::token::Token;
use imprint_format::{Link, Object, Refusal, Trust, TrustedHead};
use serde::{Deserialize, Serialize};
use std::sync::atomic::Ordering;

const OFFER_FILE: &str = "cache/offer";
/// A head is announced as expiring in the last quarter of its life, and at most this long before.
const MAX_NOTICE: u64 = 7 * 24 * 3600;

/// The bundle that a release has for this host.
pub struct Offer {
    pub serial: u64,
    pub open: OpenBundle,
}

/// The links that the last poll followed. In the cache file, the sealed bundle comes after them.
#[derive(PartialEq, Serialize, Deserialize)]
struct CachedLinks {
    serial: u64,
    release: Link,
    bundle: Link,
}

/// Verifies the newest head, and gets this host's bundle unless the cache has it.
pub fn poll(machine: &Machine, remote: &Remote) -> Result<Offer, MirrorError> {
    let Remote { token, mirrors, .. } = remote;
    let stored = StoredTrust::load(machine, token)?;
    let head = read_head(mirrors, &stored.trust)?;
    remote
        .has_polled
        .store(!mirrors.is_export(), Ordering::Relaxed);
    let newer = StoredTrust {
        trust: head.trust().clone(),
        expires: Some(head.expires()),
    };
    if newer != stored {
        machine.save(TRUST_FILE, &newer)?;
    }
    warn_of_expiry(&head);

    let serial = head.head().serial;
    let release = head.release()?;
    let cached = read_cache(machine);
    let link = match &cached {
        Some((links, _)) if links.release == release => links.bundle,
        _ => find_bundle(token, mirrors, &release, serial)?,
    };
    let links = CachedLinks {
        serial,
        release,
        bundle: link,
    };
    let is_new = cached.as_ref().is_none_or(|(known, _)| *known != links);
    let object = match cached {
        Some((_, object)) if object.link() == link => object,
        _ => mirrors.object(&link)?,
    };
    if is_new {
        let bytes = [
            serde_json::to_string(&links)
                .map_err(anyhow::Error::from)?
                .as_bytes(),
            b"\n",
            object.bytes(),
        ]
        .concat();
        output::warn_if_failed(
            machine
                .disk
                .overwrite(&machine.state_path(OFFER_FILE), &bytes),
        );
    }
    Ok(Offer::open(token, serial, object)?)
}

pub fn read_head(mirrors: &Mirrors, trust: &Trust) -> Result<TrustedHead, MirrorError> {
    mirrors.first(|mirror| {
        let file = HeadFile::parse(&mirrors.read(mirror, HEAD_PATH, MAX_HEAD_BYTES)?)
            .map_err(Refusal::from)?;
        let head = trust.accept(&file, |link| mirrors.object_from(mirror, link))?;
        head.check_fresh(clock::now())?;
        Ok(head)
    })
}

fn find_bundle(
    token: &Token,
    mirrors: &Mirrors,
    release: &Link,
    serial: u64,
) -> Result<Link, MirrorError> {
    let release = Release::parse(&mirrors.object(release)?)?;
    let link = release.find(&token.key.locator(), |shard| mirrors.object(shard))?;
    Ok(link.with_context(|| {
        format!(
            "release {serial} has no bundle for {}: it was removed or revoked",
            token.host
        )
    })?)
}

fn warn_of_expiry(head: &TrustedHead) {
    let notice = MAX_NOTICE.min(head.head().expires.saturating_sub(head.head().created) / 4);
    if head.expires().saturating_sub(clock::now()) <= notice {
        let when = clock::show(head.expires());
        output::warning(format!(
            "the mirror's head expires at {when}; publish, or run `imprint refresh`"
        ));
    }
}

fn read_cache(machine: &Machine) -> Option<(CachedLinks, Object)> {
    let bytes = machine.disk.read(&machine.state_path(OFFER_FILE)).ok()??;
    let mut parts = bytes.splitn(2, |&byte| byte == b'\n');
    let links: CachedLinks = serde_json::from_slice(parts.next()?).ok()?;
    let object = links.bundle.verify(parts.next()?.to_vec()).ok()?;
    Some((links, object))
}

/// Makes the next poll start afresh, as it must with another token.
pub fn forget_offer(machine: &Machine) -> Result<()> {
    Ok(machine.disk.remove(&machine.state_path(OFFER_FILE))?)
}

impl Offer {
    /// What the last poll found.
    pub fn cached(machine: &Machine, token: &Token) -> Option<Self> {
        let (links, object) = read_cache(machine)?;
        Self::open(token, links.serial, object).ok()
    }

    fn open(token: &Token, serial: u64, object: Object) -> Result<Self> {
        let open = OpenBundle::open(object, token.fleet(), &token.host, &token.key)?;
        open.bundle.scopes.iter().for_each(hide_secrets);
        Ok(Self { serial, open })
    }

    /// The offer as the generation to follow `base`. It has no number yet.
    pub fn generation(&self, base: &Generation) -> Generation {
        let stored = |scope: &imprint_format::bundle::Scope| {
            let delivery = |id| Some((id, self.open.deliveries.get(&id)?.whole.clone()));
            let packs = scope
                .packs
                .iter()
                .chain(&scope.pieces)
                .copied()
                .filter_map(delivery)
                .collect();
            StoredScope {
                scope: scope.clone(),
                previous: base.number,
                packs,
                scripts: Default::default(),
                fixes: Vec::new(),
                script_timeout: Some(self.open.bundle.settings.script_timeout),
            }
        };
        let scopes = generation::in_order(self.open.bundle.scopes.iter().map(stored).collect());
        let serial = self.serial;
        let bundle = Some(self.open.id);
        Generation {
            number: 0,
            parent: base.number,
            time: clock::now(),
            serial,
            bundle,
            scopes,
            failure: None,
        }
    }
}
