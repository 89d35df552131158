//! The head that a mirror has now.

use super::commit::CommitPosition;
use crate::clock;
use crate::keys::{KEYS_FILE, Keyring, Part};
use crate::mirror::{Mirror, StoredFile};
use anyhow::{Context, Result, bail, ensure};
use imprint_format::envelope::Signed;
use imprint_format::head::{HEAD_PATH, Head, HeadFile, MAX_HEAD_BYTES, Renewal};
use imprint_format::seal::{Kind, Sealer};
use imprint_format::{Link, Object, Trust, TrustedHead};

/// How many times to try writing a head that only a concurrent refresh has got in the way of.
const MAX_SWAPS: usize = 5;
/// The most that one renewal adds to a head's life, in seconds from now.
pub const MAX_RENEWAL: u64 = 365 * 86_400;

/// A mirror's head, verified against `keys.yml`. It may have expired.
#[derive(Clone)]
pub struct LiveHead {
    stored: StoredFile,
    file: HeadFile,
    trusted: TrustedHead,
}

impl LiveHead {
    /// Reads and verifies the head. `None` if nothing was published yet.
    pub fn read(mirror: &Mirror, keys: &Keyring) -> Result<Option<Self>> {
        let Some(stored) = mirror.read(HEAD_PATH, MAX_HEAD_BYTES)? else {
            return Ok(None);
        };
        let verify = || {
            let file = HeadFile::parse(&stored.bytes)?;
            let version = file.head.unverified().keys_version;
            let known = keys
                .chain
                .approved()
                .find(|set| set.unverified().version == version);
            let trust = Trust::new(known.unwrap_or(keys.chain.current()), 0);
            let trusted = trust.accept(&file, |link| mirror.object(link))?;
            anyhow::Ok(Self {
                stored,
                file,
                trusted,
            })
        };
        verify().map(Some).with_context(|| {
            format!(
                "{KEYS_FILE} cannot verify the head of {}",
                mirror.location()
            )
        })
    }

    /// Like [`Self::read`], but a mirror with no release is an error.
    pub fn require(mirror: &Mirror, keys: &Keyring) -> Result<Self> {
        Self::read(mirror, keys)?
            .with_context(|| format!("{} has no release yet", mirror.location()))
    }

    /// The signed statement's content.
    pub fn head(&self) -> &Head {
        self.trusted.head()
    }

    /// The head as a host would accept it.
    pub fn trusted(&self) -> &TrustedHead {
        &self.trusted
    }

    /// The file as the mirror has it.
    pub fn bytes(&self) -> &[u8] {
        &self.stored.bytes
    }

    /// The link to the release.
    pub fn release(&self) -> Result<Link> {
        Ok(self.trusted.release()?)
    }

    /// Whether the sealing secret in use now can open this release.
    pub(crate) fn is_readable(&self, keys: &Keyring) -> bool {
        self.head().keys_version >= keys.public.sealing.since
    }

    /// Whether hosts refuse it for its age.
    pub fn has_expired(&self) -> bool {
        self.trusted.check_fresh(clock::now()).is_err()
    }

    /// Fails for an expired head. A mirror can put back any old head, and expiry is the one sign of
    /// that which needs no memory.
    pub(super) fn check_may_extend(&self) -> Result<()> {
        ensure!(
            !self.has_expired(),
            "the mirror's head expired at {}, so it is neither renewed nor carried over; \
             publish the whole site with `imprint build`",
            clock::timestamp(self.trusted.expires())
        );
        Ok(())
    }

    /// A warning, in the last third of the head's life and after it.
    pub fn expiry_warning(&self, now: u64) -> Option<String> {
        let lifetime = self.head().expires.saturating_sub(self.head().created);
        let expires = self.trusted.expires();
        match expires.checked_sub(now) {
            Some(left) if left > lifetime / 3 => None,
            Some(left) => Some(format!(
                "the head expires in {}; run `imprint refresh`",
                clock::roughly(left)
            )),
            None => Some(format!(
                "the head expired {} ago, so hosts stay as they are; run `imprint build`",
                clock::roughly(now - expires)
            )),
        }
    }

    /// The commit that a build without changes recorded in the renewal.
    pub(crate) fn renewal_position(&self, sealer: &Sealer) -> Option<CommitPosition> {
        let plain = sealer
            .ledger_key()
            .open(
                Kind::Ledger,
                sealer.fleet(),
                Object::new(self.renewal_source().to_vec()),
            )
            .ok()?;
        let (serial, position): (u64, CommitPosition) = serde_json::from_slice(&plain).ok()?;
        (serial == self.head().serial).then_some(position)
    }

    fn renewal_source(&self) -> &[u8] {
        self.file
            .renewal
            .as_ref()
            .map_or(&[], |renewal| &renewal.unverified().source)
    }

    /// Extends the head's life, notes `position` if there is one, and returns when it now expires.
    pub fn renew(
        &self,
        mirror: &Mirror,
        keys: &Keyring,
        lifetime: u64,
        position: Option<&CommitPosition>,
    ) -> Result<u64> {
        self.check_may_extend()?;
        let source = match position {
            Some(position) => {
                let plain = serde_json::to_vec(&(self.head().serial, position))?;
                keys.sealer()?
                    .ledger_key()
                    .seal(Kind::Ledger, keys.fleet(), plain)
                    .into_bytes()
            }
            None => self.renewal_source().to_vec(),
        };
        let expires = clock::now()
            .saturating_add(lifetime.min(MAX_RENEWAL))
            .max(self.trusted.expires());
        let mut renewal = Signed::new(Renewal {
            head: self.file.head.digest(),
            expires,
            source,
        });
        let set = &self.trusted.trust().keys;
        let renewers = [&set.refreshers[..], &set.signers].concat();
        keys.require(Part::Refresher, &renewers)?;
        keys.private
            .signing_keys_for(&renewers)
            .take(1)
            .for_each(|key| renewal.sign(&key));
        Self::replace(
            Some(self),
            mirror,
            keys,
            &HeadFile {
                head: self.file.head.clone(),
                renewal: Some(renewal),
            },
        )?;
        Ok(expires)
    }

    /// Writes `next` only if the mirror still has the release `base`.
    pub(super) fn replace(
        base: Option<&Self>,
        mirror: &Mirror,
        keys: &Keyring,
        next: &HeadFile,
    ) -> Result<()> {
        let bytes = next.to_bytes();
        ensure!(
            bytes.len() as u64 <= MAX_HEAD_BYTES,
            "the head would be too large for hosts"
        );
        let mut found = base.cloned();
        for _ in 0..MAX_SWAPS {
            let swapped = mirror.writer()?.compare_and_swap(
                HEAD_PATH,
                found.as_ref().map(|it| &it.stored),
                bytes.clone(),
            );
            if swapped.with_context(|| format!("cannot write the head of {}", mirror.location()))? {
                return Ok(());
            }
            found = Self::read(mirror, keys)?;
            if !base.zip(found.as_ref()).is_some_and(|(a, b)| {
                a.file.head == b.file.head && a.renewal_source() == b.renewal_source()
            }) {
                break;
            }
        }
        bail!(
            "another release reached {} first, so this one was not published; run it again",
            mirror.location()
        )
    }
}
