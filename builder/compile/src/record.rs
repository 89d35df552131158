//! What a release remembers of each host, so that the next build need not compile it again.

use crate::compiler::Pieces;
use crate::logins::KeyFiles;
use imprint_format::bundle::{Bundle, Deliveries, OpenBundle};
use imprint_format::checkin::CheckinReader;
use imprint_format::compress::Framing;
use imprint_format::maintenance::Urgent;
use imprint_format::seal::{Key, Sealer};
use imprint_format::{BundleId, Digest, Link, Object};
use imprint_site::select::ScopeRecord;
use serde::{Deserialize, Serialize};

/// One host of a release.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostRecord {
    pub name: String,
    pub epoch: u32,
    pub id: BundleId,
    pub bundle: Link,
    pub scopes: Vec<ScopeRecord>,
    /// Where in the site the secrets are that the host can read, sorted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
    /// Whether the site gives the host a login. Version 0.1.0 did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub login: Option<bool>,
    /// Those that only earlier releases gave it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_secrets: Vec<String>,
    pub checkin: CheckinReader,
    /// Opens the script output in its reports, if the site has it send any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_key: Option<Key>,
    /// Its bundle has an irreversible step.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub irreversible: bool,
    /// Those of its bundle, through which a later build finds the archives that the mirror has.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub catalogues: Vec<Pieces>,
    /// When the lock that it was built from was last updated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lock_updated: Option<u64>,
    /// A window holds back its switches, so its bundle is sealed with `urgent`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub switch_in_window: bool,
    /// The last release that was urgent for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub urgent: Option<Urgent>,
    /// Without it, the host is always compiled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs: Option<Inputs>,
}

impl HostRecord {
    /// Whether the site gave the host a login. If the record does not say, the users of the bundle
    /// from `open` do.
    pub fn has_login(&self, open: impl FnOnce() -> Option<OpenBundle>) -> bool {
        self.login.unwrap_or_else(|| {
            open().is_some_and(|it| KeyFiles::default().give_login(&it.bundle.scopes))
        })
    }

    /// Decrypts the host's bundle, given the object that `bundle` links to.
    pub fn open(&self, sealer: &Sealer, object: Object) -> anyhow::Result<OpenBundle> {
        Ok(OpenBundle::open(
            object,
            sealer.fleet(),
            &self.name,
            &sealer.host_key(&self.name, self.epoch),
        )?)
    }
}

/// The catalogue of each scope that has one.
pub fn catalogues_of(bundle: &Bundle, deliveries: &Deliveries) -> Vec<Pieces> {
    let piece = |id: &_| Some((*id, deliveries.get(id)?.whole.clone()));
    let scopes = bundle.scopes.iter().filter(|it| !it.catalogue.is_empty());
    scopes
        .map(|scope| scope.catalogue.iter().filter_map(piece).collect())
        .collect()
}

/// How to frame the bundle of a host that has these secrets. Even one that is only in a file counts,
/// since the bundle has the key and the hash of its pack.
pub fn framing_for(secrets: &[String]) -> Framing {
    if secrets.is_empty() {
        Framing::Compressed
    } else {
        Framing::Stored
    }
}

/// What a bundle was made from. While that stays the same, the bundle is reused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inputs {
    /// A hash of all that the bundle was made from, including the answers to `asked`.
    pub digest: Digest,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub asked: Vec<RoleQuery>,
}

/// A template's call of `hosts()`: which hosts hold a role in an environment.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RoleQuery {
    #[serde(with = "empty_if_none")]
    pub environment: Option<String>,
    pub role: String,
}

/// Stored records spell "no environment" as the empty name.
mod empty_if_none {
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(
        name: &Option<String>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(name.as_deref().unwrap_or_default())
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<String>, D::Error> {
        String::deserialize(deserializer).map(|name| Some(name).filter(|name| !name.is_empty()))
    }
}
