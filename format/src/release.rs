//! A release: the index from each host's locator to its bundle.

use crate::encoding::{base64_bytes, from_json, to_json};
use crate::{Digest, FormatError, Link, Locator, Object};
use serde::{Deserialize, Serialize};

/// A fleet of up to this many hosts has its index inside the release, which saves a request.
const MAX_INLINE_HOSTS: usize = 32;
const LOCATOR_BYTES: usize = 16;
const LINK_BYTES: usize = 36;
const ROW_BYTES: usize = LOCATOR_BYTES + LINK_BYTES;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Release {
    index: Index,
    /// Sealed for builders: fingerprints, epochs and history.
    pub ledger: Link,
    /// Sealed for those who read check-ins.
    pub roster: Link,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Index {
    Hosts(#[serde(with = "base64_bytes")] Vec<u8>),
    Shards(#[serde(with = "base64_bytes")] Vec<u8>),
}

impl Release {
    /// Returns the release and the index shards that it links to.
    pub fn new(mut hosts: Vec<(Locator, Link)>, ledger: Link, roster: Link) -> (Self, Vec<Object>) {
        hosts.sort_unstable();
        let mut tables = vec![Vec::new(); shard_count(hosts.len())];
        let count = tables.len();
        for (locator, link) in &hosts {
            tables[shard_of(locator, count)]
                .extend(locator.0.iter().copied().chain(link_to_bytes(link)));
        }
        if count == 1 {
            return (
                Self {
                    index: Index::Hosts(tables.concat()),
                    ledger,
                    roster,
                },
                Vec::new(),
            );
        }
        let shards: Vec<Object> = tables.into_iter().map(Object::new).collect();
        let links = shards
            .iter()
            .flat_map(|shard| link_to_bytes(&shard.link()))
            .collect();
        (
            Self {
                index: Index::Shards(links),
                ledger,
                roster,
            },
            shards,
        )
    }

    #[inline]
    pub fn parse(object: &Object) -> Result<Self, FormatError> {
        from_json("release", object.bytes())
    }

    pub fn to_object(&self) -> Object {
        Object::new(to_json(self).into_bytes())
    }

    pub fn shards(&self) -> Result<Vec<Link>, FormatError> {
        match &self.index {
            Index::Hosts(_) => Ok(Vec::new()),
            Index::Shards(links) => rows::<LINK_BYTES>(links)?
                .iter()
                .map(|link| link_from_bytes(link))
                .collect(),
        }
    }

    /// The link to a host's bundle. `download` is called at most once, for a shard.
    pub fn find<E: From<FormatError>>(
        &self,
        locator: &Locator,
        download: impl FnOnce(&Link) -> Result<Object, E>,
    ) -> Result<Option<Link>, E> {
        if let Index::Hosts(table) = &self.index {
            return Ok(find_in_table(table, locator)?);
        }
        let shards = self.shards()?;
        match shards.get(shard_of(locator, shards.len())) {
            Some(shard) => Ok(find_in_table(download(shard)?.bytes(), locator)?),
            None => Ok(None),
        }
    }
}

/// About the square root, which makes a host's two downloads smallest together.
/// A power of two changes seldom, so most shards outlive a release.
pub fn shard_count(hosts: usize) -> usize {
    if hosts <= MAX_INLINE_HOSTS {
        1
    } else {
        hosts.isqrt().next_power_of_two().min(1 << 16)
    }
}

pub fn shard_of(locator: &Locator, shards: usize) -> usize {
    (usize::from(u16::from_be_bytes([locator.0[0], locator.0[1]])) * shards) >> 16
}

fn find_in_table(table: &[u8], locator: &Locator) -> Result<Option<Link>, FormatError> {
    let link = rows::<ROW_BYTES>(table)?
        .iter()
        .find_map(|row| row.strip_prefix(&locator.0));
    link.map(link_from_bytes).transpose()
}

fn rows<const WIDTH: usize>(table: &[u8]) -> Result<&[[u8; WIDTH]], FormatError> {
    match table.as_chunks() {
        (rows, []) => Ok(rows),
        _ => Err(broken_row()),
    }
}

fn link_to_bytes(link: &Link) -> impl Iterator<Item = u8> + use<> {
    let size = u32::try_from(link.size).unwrap_or(u32::MAX);
    link.hash.0.into_iter().chain(size.to_be_bytes())
}

fn link_from_bytes(bytes: &[u8]) -> Result<Link, FormatError> {
    let (hash, size) = bytes
        .first_chunk()
        .zip(bytes.last_chunk())
        .ok_or_else(broken_row)?;
    Link::new(Digest(*hash), u32::from_be_bytes(*size).into())
}

fn broken_row() -> FormatError {
    FormatError::malformed("release", "its index ends within a row")
}
