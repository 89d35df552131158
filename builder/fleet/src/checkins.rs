//! The places where check-ins lie, and reading them from there, unverified.
//!
//! A folder has a file `NAME` for each host, or `NAME.ANYTHING` for each of its machines.

use super::inbox::{CheckinIndex, Ignored};
use anyhow::{Context, Result};
use imprint_format::Locator;
use imprint_format::checkin::MAX_REPORT_BYTES;
use imprint_format::seal::Key;
use imprint_publish::clock;
use imprint_publish::mirror::{Location, Lookup, Mirror, Web};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind, Read};
use std::path::Path;
use std::sync::Once;

/// Where `imprint serve` keeps count of the reports that it turned away.
pub(crate) const IGNORED_FILE: &str = ".ignored.json";
pub(crate) const LISTING_TYPE: &str = "application/vnd.imprint.checkins+json";
pub(crate) const CREDENTIAL_HEADER: &str = "imprint-credential";
const MAX_LISTING_BYTES: u64 = 4 << 30;

/// A report as it was stored, not yet verified.
#[derive(Clone, Serialize, Deserialize)]
pub struct SealedReport {
    pub name: Locator,
    pub(crate) received: Option<u64>,
    #[serde(with = "base64_text")]
    pub(crate) sealed: Vec<u8>,
}

/// All the reports in one place. `imprint serve` sends this in one answer.
#[derive(Serialize, Deserialize)]
pub struct Listing<E = SealedReport> {
    pub ignored: Ignored,
    pub(crate) reports: Vec<E>,
}

/// Shows `imprint serve` that the caller has the status key, without giving the key away.
pub(crate) fn listing_credential(status_key: &Key) -> String {
    status_key.mac("listing", &[]).to_string()
}

/// Reads check-ins from a folder, a web server or a bucket.
pub struct Checkins {
    place: Mirror,
    credential: String,
    warned: Once,
}

impl Checkins {
    /// Prepares to read from `location`, without contacting it.
    pub fn open(location: Location, status_key: &Key) -> Result<Self> {
        Ok(Self {
            place: Mirror::open(location)?,
            credential: listing_credential(status_key),
            warned: Once::new(),
        })
    }

    /// Where the check-ins are.
    pub fn location(&self) -> &Location {
        self.place.location()
    }

    /// The reports of `wanted`.
    pub fn read(&self, wanted: &CheckinIndex<'_>) -> Result<Listing> {
        let mut listing = self.read_matching(wanted, |name| wanted.contains_key(name))?;
        listing
            .reports
            .retain(|envelope| wanted.contains_key(&envelope.name));
        Ok(listing)
    }

    /// Like [`Self::read`], but includes reports under unknown names where the place can be listed.
    pub fn read_all(&self, fleet: &CheckinIndex<'_>) -> Result<Listing> {
        self.read_matching(fleet, |_| true)
    }

    fn read_matching(
        &self,
        wanted: &CheckinIndex<'_>,
        matches: impl Fn(&Locator) -> bool,
    ) -> Result<Listing> {
        let listing = match self.location() {
            Location::Folder(folder) => read_folder(folder, matches).map(Some),
            Location::Web(url) => self.read_listing(&Web::new(url.clone())),
            Location::Bucket(_) => Ok(None),
        };
        match listing
            .with_context(|| format!("cannot read the check-ins at {}", self.location()))?
        {
            Some(listing) => Ok(listing),
            None => self.read_each(wanted),
        }
    }

    /// Asks for all reports at once. `None` from any server but `imprint serve`.
    fn read_listing(&self, server: &Web) -> Result<Option<Listing>> {
        let response = server.get("", &[(CREDENTIAL_HEADER, &self.credential)])?;
        if response.body().mime_type() != Some(LISTING_TYPE) {
            return Ok(None);
        }
        Ok(Some(serde_json::from_reader(BufReader::new(
            response.into_body().into_reader().take(MAX_LISTING_BYTES),
        ))?))
    }

    fn read_each(&self, wanted: &CheckinIndex<'_>) -> Result<Listing> {
        let names = Vec::from_iter(wanted.keys().copied());
        let lookups = self.place.map_parallel(&names, |name| {
            self.place.look_up(&name.to_string(), MAX_REPORT_BYTES)
        })?;
        let is_forbidden = |lookup: &Lookup| matches!(lookup, Lookup::Forbidden(_));
        if !lookups.is_empty() && lookups.iter().all(is_forbidden) {
            self.warned.call_once(|| anstream::eprintln!("warning: {} answers 403 for every check-in that was asked for; they are missing, or may not be read", self.location()));
        }
        let reports = names
            .into_iter()
            .zip(lookups)
            .filter_map(|(name, lookup)| match lookup {
                Lookup::Found(file) => Some(SealedReport {
                    name,
                    received: file.modified,
                    sealed: file.bytes,
                }),
                Lookup::Missing | Lookup::Forbidden(_) => None,
            });
        Ok(Listing {
            ignored: Ignored::default(),
            reports: reports.collect(),
        })
    }
}

pub(crate) fn read_folder(folder: &Path, wanted: impl Fn(&Locator) -> bool) -> Result<Listing> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry
            .file_name()
            .to_str()
            .and_then(|name| name.split('.').next()?.parse().ok())
            .filter(&wanted);
        if let Some(name) = name.filter(|_| entry.file_type().is_ok_and(|kind| kind.is_file())) {
            files.push((name, entry.path()));
        }
    }
    let read = files
        .par_iter()
        .filter_map(|(name, path)| match read_file(*name, path) {
            Err(why) if why.kind() == ErrorKind::NotFound => None,
            read => Some(read.with_context(|| path.display().to_string())),
        });
    let ignored = fs::read(folder.join(IGNORED_FILE))
        .ok()
        .and_then(|json| serde_json::from_slice(&json).ok());
    Ok(Listing {
        ignored: ignored.unwrap_or_default(),
        reports: read.collect::<Result<_>>()?,
    })
}

fn read_file(name: Locator, path: &Path) -> io::Result<SealedReport> {
    let mut file = File::open(path)?;
    let metadata = file.metadata()?;
    let mut sealed = Vec::with_capacity(metadata.len().min(MAX_REPORT_BYTES) as usize + 1);
    (&mut file)
        .take(MAX_REPORT_BYTES + 1)
        .read_to_end(&mut sealed)?;
    Ok(SealedReport {
        name,
        received: Some(clock::seconds(metadata.modified()?)),
        sealed,
    })
}

mod base64_text {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub(super) fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD
            .decode(String::deserialize(deserializer)?)
            .map_err(D::Error::custom)
    }
}
