//! The documents of the ledger and the roster: JSON, compressed, then sealed.

use crate::mirror::Mirror;
use anyhow::{Context, Result, ensure};
use imprint_format::compress::{compress, decompress};
use imprint_format::id::MAX_OBJECT_BYTES;
use imprint_format::seal::{Key, Kind, Sealer};
use imprint_format::{Link, Object};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The first byte of each document.
const VERSION: u8 = 1;
const MAX_DOCUMENT_BYTES: u64 = 8 * MAX_OBJECT_BYTES;

pub(crate) struct DocumentCipher<'a> {
    kind: Kind,
    key: Key,
    fleet: &'a str,
}

impl<'a> DocumentCipher<'a> {
    pub(crate) fn ledger(sealer: &'a Sealer) -> Self {
        Self {
            kind: Kind::Ledger,
            key: sealer.ledger_key(),
            fleet: sealer.fleet(),
        }
    }

    pub(crate) fn roster(status_key: Key, fleet: &'a str) -> Self {
        Self {
            kind: Kind::Roster,
            key: status_key,
            fleet,
        }
    }

    pub(crate) fn seal(&self, document: &impl Serialize) -> Result<Object> {
        let json = serde_json::to_vec(document)?;
        let object = self.key.seal(
            self.kind,
            self.fleet,
            [&[VERSION], &compress(&json)[..]].concat(),
        );
        let fits =
            json.len() as u64 <= MAX_DOCUMENT_BYTES && object.link().size <= MAX_OBJECT_BYTES;
        ensure!(
            fits,
            "a part of the {} is too large for one object",
            self.kind.label()
        );
        Ok(object)
    }

    pub(crate) fn open<T: DeserializeOwned>(&self, object: Object) -> Result<T> {
        let what = self.kind.label();
        let plain = self.key.open(self.kind, self.fleet, object)?;
        let frame = plain
            .strip_prefix(&[VERSION])
            .with_context(|| format!("a newer imprint wrote the {what}"))?;
        serde_json::from_slice(&decompress(what, frame, MAX_DOCUMENT_BYTES)?)
            .with_context(|| format!("bad {what}"))
    }

    pub(crate) fn read<T: DeserializeOwned>(&self, mirror: &Mirror, link: &Link) -> Result<T> {
        self.open(mirror.object(link)?)
    }
}
