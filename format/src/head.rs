//! `head`, the one file of a mirror that changes.

use crate::encoding::base64_bytes;
use crate::envelope::{Signed, Statement};
use crate::{Digest, FormatError, Link};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub const HEAD_PATH: &str = "head";
pub const MAX_HEAD_BYTES: u64 = 64 << 10;
/// Keeps `head` small, however many releases go by without a whole build.
pub const MAX_LINEAGE: usize = 100;

/// Times are seconds since 1970.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    pub fleet: String,
    pub serial: u64,
    pub created: u64,
    pub expires: u64,
    pub keys_version: u32,
    pub keys: Link,
    /// One release per format version, so that an old fetcher can still find its upgrade.
    pub releases: BTreeMap<u32, Link>,
    /// If it carries content over: the heads that the content came through, oldest first. The
    /// builder read them from the mirror, so only a host can tell that they were stale.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub made_from: Vec<HeadPosition>,
}

/// Where a head stands among all of its fleet's. Later ones compare as greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HeadPosition {
    pub keys_version: u32,
    pub serial: u64,
}

impl Head {
    pub fn position(&self) -> HeadPosition {
        HeadPosition {
            keys_version: self.keys_version,
            serial: self.serial,
        }
    }

    /// The `made_from` of a head that carries this one's content over.
    pub fn lineage(&self) -> Vec<HeadPosition> {
        let dropped = (self.made_from.len() + 1).saturating_sub(MAX_LINEAGE);
        let kept = self.made_from.iter().skip(dropped).copied();
        kept.chain([self.position()]).collect()
    }
}

impl Statement for Head {
    const KIND: &'static str = "head";
}

/// A later expiry for one exact head. It is all that a refresh-only key can say.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Renewal {
    pub head: Digest,
    pub expires: u64,
    /// Sealed for builders: the newest commit that was found to give this same release.
    #[serde(default, skip_serializing_if = "Vec::is_empty", with = "base64_bytes")]
    pub source: Vec<u8>,
}

impl Statement for Renewal {
    const KIND: &'static str = "renewal";
}

/// The contents of `head`, not yet verified.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeadFile {
    pub head: Signed<Head>,
    pub renewal: Option<Signed<Renewal>>,
}

impl HeadFile {
    #[inline]
    pub fn parse(bytes: &[u8]) -> Result<Self, FormatError> {
        if bytes.len() as u64 > MAX_HEAD_BYTES {
            return Err(FormatError::TooLarge {
                what: Head::KIND,
                limit: MAX_HEAD_BYTES,
            });
        }
        let (head, rest) = Signed::parse_front(bytes)?;
        let renewal = (!rest.is_empty())
            .then(|| Signed::parse(rest))
            .transpose()?;
        Ok(Self { head, renewal })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let renewal = self
            .renewal
            .as_ref()
            .map(Signed::to_string)
            .unwrap_or_default();
        format!("{}{renewal}", self.head).into_bytes()
    }
}
