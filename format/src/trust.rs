//! What a host believes, and the steps by which a head may change that.
//! The numbers are those of "Verifying a head" in `SPEC.md`.

use crate::envelope::Signed;
use crate::head::{Head, HeadFile, HeadPosition, MAX_LINEAGE};
use crate::keys::KeySet;
use crate::{Digest, FORMAT, Link, Object, Refusal};
use serde::{Deserialize, Serialize};

/// Bounds the downloads that an unverified head can ask for.
pub const MAX_ROTATIONS: u32 = 1024;
const MAX_KEY_SET_BYTES: u64 = 16 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trust {
    pub keys: KeySet,
    pub keys_link: Link,
    /// The lowest serial to accept.
    pub serial: u64,
    /// The head that had this serial, once one was seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub head: Option<Digest>,
    /// The serials that were accepted before it under these keys, oldest first. They show that a
    /// revert was made from a history which lacks one of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<u64>,
}

/// A head whose signatures and serial passed. Only [`Trust::accept`] makes one.
#[derive(Clone, Debug)]
pub struct TrustedHead {
    head: Head,
    expires: u64,
    trust: Trust,
}

impl Trust {
    /// Starts from a key set that the caller got by a safe way.
    pub fn new(keys: &Signed<KeySet>, serial: u64) -> Self {
        Self {
            keys: keys.unverified().clone(),
            keys_link: keys.to_object().link(),
            serial,
            head: None,
            earlier: Vec::new(),
        }
    }

    /// Verifies `file`, calling `download` for each key set that is newer than the trusted one.
    /// A host goes on to call [`TrustedHead::check_fresh`]; a builder may read an expired head.
    pub fn accept<E: From<Refusal>>(
        &self,
        file: &HeadFile,
        download: impl FnMut(&Link) -> Result<Object, E>,
    ) -> Result<TrustedHead, E> {
        let head = file.head.unverified();
        // 1. The fleet.
        if head.fleet != self.keys.fleet {
            return Err(Refusal::OtherFleet {
                expected: self.keys.fleet.clone(),
                found: head.fleet.clone(),
            }
            .into());
        }
        // 2. The keys.
        let keys = self.follow_rotations(head, download)?;
        // 3. The signatures.
        keys.check_threshold(&file.head)?;
        // 4. The serial. New keys start afresh, or a stolen key could use up every serial for good.
        let digest = file.head.digest();
        if keys.version == self.keys.version {
            self.check_serial(head.serial, digest)?;
        }
        self.check_lineage(head)?;
        // 5. The expiry.
        let renewers = [&keys.signers[..], &keys.refreshers[..]].concat();
        let renewal = file.renewal.as_ref();
        let renewal =
            renewal.filter(|it| it.unverified().head == digest && it.count_signers(&renewers) > 0);
        let expires = head
            .expires
            .max(renewal.map_or(0, |it| it.unverified().expires));
        let trust = Trust {
            earlier: self.earlier_than(head),
            keys,
            keys_link: head.keys,
            serial: head.serial,
            head: Some(digest),
        };
        Ok(TrustedHead {
            head: head.clone(),
            expires,
            trust,
        })
    }

    fn follow_rotations<E: From<Refusal>>(
        &self,
        head: &Head,
        mut download: impl FnMut(&Link) -> Result<Object, E>,
    ) -> Result<KeySet, E> {
        let trusted = self.keys.version;
        let found = head.keys_version;
        let rotations = found
            .checked_sub(trusted)
            .ok_or(Refusal::OldKeys { trusted, found })?;
        let mut newer = Vec::new();
        let mut link = head.keys;
        for _ in 0..rotations {
            if rotations > MAX_ROTATIONS || link.size > MAX_KEY_SET_BYTES {
                return Err(Refusal::ForeignKeys.into());
            }
            let keys = Signed::<KeySet>::parse(download(&link)?.bytes()).map_err(Refusal::from)?;
            link = keys.unverified().previous.ok_or(Refusal::ForeignKeys)?;
            newer.push(keys);
        }
        if link != self.keys_link {
            return Err(Refusal::ForeignKeys.into());
        }
        let mut keys = &self.keys;
        for next in newer.iter().rev() {
            keys.check_successor(next)?;
            keys = next.unverified();
        }
        Ok(keys.clone())
    }

    /// The newest head that was seen. Its serial is 0 if there was none.
    pub fn position(&self) -> HeadPosition {
        HeadPosition {
            keys_version: self.keys.version,
            serial: self.serial,
        }
    }

    /// The serials to remember once `head` is accepted.
    fn earlier_than(&self, head: &Head) -> Vec<u64> {
        // What a stolen key signed must not count against the keys that replace it.
        if head.keys_version != self.keys.version {
            return Vec::new();
        }
        let mut earlier = self.earlier.clone();
        if self.head.is_some() && self.serial < head.serial {
            earlier.push(self.serial);
        }
        earlier.split_off(earlier.len().saturating_sub(MAX_LINEAGE))
    }

    /// Refuses content that was carried over past a head that was seen.
    fn check_lineage(&self, head: &Head) -> Result<(), Refusal> {
        let Some(first) = head.made_from.first().filter(|_| self.serial != 0) else {
            return Ok(());
        };
        let is_passed_over = |serial: &&u64| {
            let seen = HeadPosition {
                keys_version: self.keys.version,
                serial: **serial,
            };
            seen > *first && seen != head.position() && !head.made_from.contains(&seen)
        };
        match self
            .earlier
            .iter()
            .chain([&self.serial])
            .rfind(is_passed_over)
        {
            Some(&seen) => Err(Refusal::MadeFromOld {
                seen,
                found: first.serial,
            }),
            None => Ok(()),
        }
    }

    fn check_serial(&self, serial: u64, digest: Digest) -> Result<(), Refusal> {
        if serial < self.serial {
            return Err(Refusal::OldSerial {
                seen: self.serial,
                found: serial,
            });
        }
        if serial == self.serial && self.head.is_some_and(|seen| seen != digest) {
            return Err(Refusal::SerialReused(serial));
        }
        Ok(())
    }
}

impl TrustedHead {
    pub fn head(&self) -> &Head {
        &self.head
    }

    /// When the head expires, counting a valid renewal.
    pub fn expires(&self) -> u64 {
        self.expires
    }

    pub fn check_fresh(&self, now: u64) -> Result<(), Refusal> {
        if now > self.expires {
            return Err(Refusal::Expired {
                expires: self.expires,
                now,
            });
        }
        Ok(())
    }

    pub fn release(&self) -> Result<Link, Refusal> {
        self.head
            .releases
            .get(&FORMAT)
            .copied()
            .ok_or(Refusal::UnknownFormat)
    }

    /// What to believe from now on.
    pub fn trust(&self) -> &Trust {
        &self.trust
    }
}
