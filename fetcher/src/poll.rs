//! From a mirror's `head` to this host's verified bundle.

use crate::machine::Machine;
use crate::mirror::Mirrors;
use crate::state::generation::{self, Generation, Share, hide_secrets};
use crate::{clock, say};
use anyhow::{Context, Result};
use imprint_format::bundle::OpenBundle;
use imprint_format::head::{HEAD_PATH, HeadFile, MAX_HEAD_BYTES};
use imprint_format::release::Release;
use imprint_format::token::Token;
use imprint_format::{Link, Object, Refusal, Trust, TrustedHead};
use serde::{Deserialize, Serialize};

pub const TRUST_FILE: &str = "trust.json";
const OFFER_FILE: &str = "cache/offer";
/// A head is announced as expiring in the last quarter of its life, and at most this long before.
const MAX_NOTICE: u64 = 7 * 24 * 3600;

/// What the host believes about its fleet.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Believed {
    pub trust: Trust,
    pub expires: Option<u64>,
}

impl Believed {
    pub fn load(machine: &Machine, token: &Token) -> Result<Self> {
        Ok(machine.load(TRUST_FILE)?.unwrap_or_else(|| Self {
            trust: token.trust.clone(),
            expires: None,
        }))
    }
}

/// The bundle that a release has for this host.
pub struct Offer {
    pub serial: u64,
    pub open: OpenBundle,
}

/// Where the last poll ended. In the cache, the sealed bundle follows it.
#[derive(PartialEq, Serialize, Deserialize)]
struct Trail {
    serial: u64,
    release: Link,
    bundle: Link,
}

pub fn poll(machine: &Machine, token: &Token, mirrors: &Mirrors) -> Result<Offer> {
    let believed = Believed::load(machine, token)?;
    let head = read_head(mirrors, &believed.trust)?;
    let newer = Believed {
        trust: head.trust().clone(),
        expires: Some(head.expires()),
    };
    if newer != believed {
        machine.save(TRUST_FILE, &newer)?;
    }
    warn_of_expiry(&head);

    let (serial, release) = (head.head().serial, head.release()?);
    let cached = read_cache(machine);
    let link = match &cached {
        Some((trail, _)) if trail.release == release => trail.bundle,
        _ => find_bundle(token, mirrors, &release, serial)?,
    };
    let trail = Trail {
        serial,
        release,
        bundle: link,
    };
    let is_new = cached.as_ref().is_none_or(|(known, _)| *known != trail);
    let object = match cached {
        Some((_, object)) if object.link() == link => object,
        _ => mirrors.object(&link)?,
    };
    if is_new {
        let bytes = [
            serde_json::to_string(&trail)?.as_bytes(),
            b"\n",
            object.bytes(),
        ]
        .concat();
        say::warn_if_failed(
            machine
                .disk
                .overwrite(&machine.state_path(OFFER_FILE), &bytes),
        );
    }
    Offer::open(token, serial, object)
}

pub fn read_head(mirrors: &Mirrors, trust: &Trust) -> Result<TrustedHead> {
    mirrors.first(|mirror| {
        let file = HeadFile::parse(&mirrors.read(mirror, HEAD_PATH, MAX_HEAD_BYTES)?)
            .map_err(Refusal::from)?;
        let head = trust.accept(&file, |link| mirrors.object_from(mirror, link))?;
        head.check_fresh(clock::now())?;
        Ok(head)
    })
}

fn find_bundle(token: &Token, mirrors: &Mirrors, release: &Link, serial: u64) -> Result<Link> {
    let release = Release::parse(&mirrors.object(release)?)?;
    let link = release.find(&token.key.locator(), |shard| mirrors.object(shard))?;
    link.with_context(|| {
        format!(
            "release {serial} has no bundle for {}: it was removed or revoked",
            token.host
        )
    })
}

fn warn_of_expiry(head: &TrustedHead) {
    let notice = MAX_NOTICE.min(head.head().expires.saturating_sub(head.head().created) / 4);
    if head.expires().saturating_sub(clock::now()) <= notice {
        let when = clock::show(head.expires());
        say::warning(format!(
            "the mirror's head expires at {when}; publish, or run `imprint refresh`"
        ));
    }
}

fn read_cache(machine: &Machine) -> Option<(Trail, Object)> {
    let bytes = machine.disk.read(&machine.state_path(OFFER_FILE)).ok()??;
    let mut parts = bytes.splitn(2, |&byte| byte == b'\n');
    let trail: Trail = serde_json::from_slice(parts.next()?).ok()?;
    let object = trail.bundle.verify(parts.next()?.to_vec()).ok()?;
    Some((trail, object))
}

/// Makes the next poll start afresh, as it must with another token.
pub fn forget_offer(machine: &Machine) -> Result<()> {
    machine.disk.remove(&machine.state_path(OFFER_FILE))
}

impl Offer {
    /// What the last poll found.
    pub fn cached(machine: &Machine, token: &Token) -> Option<Self> {
        let (trail, object) = read_cache(machine)?;
        Self::open(token, trail.serial, object).ok()
    }

    fn open(token: &Token, serial: u64, object: Object) -> Result<Self> {
        let open = OpenBundle::open(object, token.fleet(), &token.host, &token.key)?;
        open.bundle.scopes.iter().for_each(hide_secrets);
        Ok(Self { serial, open })
    }

    /// The offer as the generation to follow `base`. It has no number yet.
    pub fn generation(&self, base: &Generation) -> Generation {
        let share = |scope: &imprint_format::bundle::Scope| {
            let delivery = |id| Some((id, self.open.deliveries.get(&id)?.whole.clone()));
            let packs = scope
                .packs
                .iter()
                .chain(&scope.pieces)
                .copied()
                .filter_map(delivery)
                .collect();
            Share {
                scope: scope.clone(),
                previous: base.number,
                packs,
                programs: Default::default(),
                fixes: Vec::new(),
            }
        };
        let shares = generation::in_order(self.open.bundle.scopes.iter().map(share).collect());
        let (serial, bundle) = (self.serial, Some(self.open.id));
        Generation {
            number: 0,
            parent: base.number,
            time: clock::now(),
            serial,
            bundle,
            shares,
            failure: None,
        }
    }
}
