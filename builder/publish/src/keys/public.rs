//! `keys.yml`. Its upper part says by name which keys are wanted; `key_sets` is what has been
//! signed.

use super::{Chain, Part, PrivateKeys};
use anyhow::{Context, Result, anyhow, ensure};
use imprint_data::files::replace_durably;
use imprint_format::envelope::Signed;
use imprint_format::keys::{KeySet, PublicKey};
use imprint_format::seal::Key;
use imprint_site::secret::Recipient;
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::num::NonZeroUsize;
use std::path::Path;

/// The name of the file, in the site's top folder.
pub const KEYS_FILE: &str = "keys.yml";
const FIRST_NAME: &str = "main";

/// The content of `keys.yml`.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PublicKeys {
    pub fleet: String,
    pub threshold: NonZeroUsize,
    pub signers: BTreeMap<String, PublicKey>,
    #[serde(default)]
    pub(crate) refreshers: BTreeMap<String, PublicKey>,
    #[serde(default)]
    pub(crate) recovery: BTreeMap<String, PublicKey>,
    #[serde(default)]
    pub(crate) recipients: BTreeMap<String, String>,
    pub sealing: Sealing,
    /// The lowest epoch of each revoked host, which holds even if the mirror is lost.
    #[serde(default)]
    pub revoked: BTreeMap<String, u32>,
    pub(crate) key_sets: Vec<String>,
}

/// Identifies the sealing secret without revealing it.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sealing {
    /// Comes from the status key, so that both it and the sealing secret can be checked.
    pub fingerprint: String,
    /// The first key set under which this secret is used.
    pub since: u32,
}

impl Sealing {
    /// Whether `status_key` derives from this sealing secret.
    pub fn matches(&self, status_key: &Key) -> bool {
        fingerprint(status_key) == self.fingerprint
    }
}

pub(super) fn fingerprint(status_key: &Key) -> String {
    status_key.mac("fingerprint", &[]).short()
}

impl PublicKeys {
    /// Makes all the keys that a new fleet needs.
    pub fn generate(fleet: &str) -> Result<(Self, PrivateKeys)> {
        let (mut private, fingerprint) = PrivateKeys::generate(Part::Sealing, fleet)?;
        let mut public = Self {
            fleet: fleet.to_owned(),
            threshold: NonZeroUsize::MIN,
            signers: BTreeMap::new(),
            refreshers: BTreeMap::new(),
            recovery: BTreeMap::new(),
            recipients: BTreeMap::new(),
            sealing: Sealing {
                fingerprint,
                since: 1,
            },
            revoked: BTreeMap::new(),
            key_sets: Vec::new(),
        };
        for part in [Part::Signer, Part::Refresher, Part::Secrets] {
            let (private_key, key) = PrivateKeys::generate(part, fleet)?;
            public.insert(part, FIRST_NAME, &key)?;
            private.merge(private_key);
        }
        public.sign(&private)?;
        Ok((public, private))
    }

    /// The keys of one kind as text, by name. The sealing and status keys have no name.
    pub fn named(&self, part: Part) -> BTreeMap<String, String> {
        let keys = match part {
            Part::Signer => &self.signers,
            Part::Refresher => &self.refreshers,
            Part::Recovery => &self.recovery,
            Part::Secrets => return self.recipients.clone(),
            Part::Sealing | Part::Status => {
                return [(String::new(), self.sealing.fingerprint.clone())].into();
            }
        };
        keys.iter()
            .map(|(name, key)| (name.clone(), key.to_string()))
            .collect()
    }

    /// Adds or replaces a named key. It takes effect with [`Self::sign`].
    pub fn insert(&mut self, part: Part, name: &str, key: &str) -> Result<()> {
        if part == Part::Secrets {
            self.recipients.insert(name.to_owned(), key.to_owned());
            return self.recipients().map(drop);
        }
        self.signing_keys(part)?
            .insert(name.to_owned(), key.parse()?);
        Ok(())
    }

    /// Removes a named key. It takes effect with [`Self::sign`].
    pub fn remove(&mut self, part: Part, name: &str) -> Result<()> {
        let found = match part {
            Part::Secrets => self.recipients.remove(name).is_some(),
            _ => self.signing_keys(part)?.remove(name).is_some(),
        };
        ensure!(
            found,
            "{KEYS_FILE} has no `{part}` key named `{name}`; `imprint keys list` has the names"
        );
        Ok(())
    }

    fn signing_keys(&mut self, part: Part) -> Result<&mut BTreeMap<String, PublicKey>> {
        match part {
            Part::Signer => Ok(&mut self.signers),
            Part::Refresher => Ok(&mut self.refreshers),
            Part::Recovery => Ok(&mut self.recovery),
            _ => Err(anyhow!(
                "a fleet has just one `{part}` key; `imprint keys export {part}` gives a copy"
            )),
        }
    }

    /// Writes `keys.yml`.
    pub fn save(&self, site: &Path) -> Result<()> {
        replace_durably(&site.join(KEYS_FILE), self.to_string().as_bytes(), 0o644)
            .with_context(|| format!("cannot write {KEYS_FILE}"))
    }

    /// Verifies the signed key sets.
    pub fn chain(&self) -> Result<Chain> {
        Chain::parse(&self.key_sets)
            .with_context(|| format!("the `key_sets` of {KEYS_FILE} are damaged"))
    }

    /// The keys that secrets are encrypted to.
    pub fn recipients(&self) -> Result<Vec<Recipient>> {
        ensure!(
            !self.recipients.is_empty(),
            "{KEYS_FILE} has no `recipients` to encrypt to"
        );
        let parse = |(name, text): (&String, &String)| {
            text.parse().map_err(|why| {
                anyhow!("recipient `{name}` of {KEYS_FILE} is not an `age1...` key: {why}")
            })
        };
        self.recipients.iter().map(parse).collect()
    }

    pub(super) fn check_signed(&self, chain: &Chain) -> Result<()> {
        let newest = chain.pending().unwrap_or(chain.current()).unverified();
        ensure!(
            self.is_same_as(newest),
            "{KEYS_FILE} has changes that nobody has signed; run `imprint keys sign`"
        );
        Ok(())
    }

    /// Makes a key set of the listed keys unless there is one, and signs it with each of the
    /// `private` keys that may.
    pub fn sign(&mut self, private: &PrivateKeys) -> Result<Chain> {
        let distinct = self.signers.values().collect::<BTreeSet<_>>().len();
        let threshold = self.threshold.get();
        ensure!(
            threshold <= distinct,
            "that would leave {distinct} signer(s) for a threshold of {threshold}"
        );
        let chain = if self.key_sets.is_empty() {
            Chain::start(countersign(
                Signed::new(self.wanted(1, None)),
                None,
                private,
            ))?
        } else {
            self.extend(self.chain()?, private)?
        };
        self.key_sets = chain.to_texts();
        Ok(chain)
    }

    fn extend(&self, mut chain: Chain, private: &PrivateKeys) -> Result<Chain> {
        ensure!(
            self.fleet == chain.keys().fleet,
            "a fleet cannot be renamed, since every token names it"
        );
        if self.is_same_as(chain.keys()) {
            chain.withdraw();
            return Ok(chain);
        }
        let next = chain
            .pending()
            .filter(|pending| self.is_same_as(pending.unverified()))
            .cloned();
        let fresh = || {
            Signed::new(self.wanted(
                chain.keys().version + 1,
                Some(chain.current().to_object().link()),
            ))
        };
        let next = countersign(next.unwrap_or_else(fresh), Some(chain.keys()), private);
        chain.propose(next)?;
        Ok(chain)
    }

    fn wanted(&self, version: u32, previous: Option<imprint_format::Link>) -> KeySet {
        let sorted = |keys: &BTreeMap<String, PublicKey>| {
            Vec::from_iter(BTreeSet::from_iter(keys.values().copied()))
        };
        KeySet {
            fleet: self.fleet.clone(),
            version,
            previous,
            signers: sorted(&self.signers),
            threshold: self.threshold,
            refreshers: sorted(&self.refreshers),
            recovery: sorted(&self.recovery),
        }
    }

    fn is_same_as(&self, keys: &KeySet) -> bool {
        *keys == self.wanted(keys.version, keys.previous) && keys.version >= self.sealing.since
    }
}

fn countersign(
    mut next: Signed<KeySet>,
    before: Option<&KeySet>,
    private: &PrivateKeys,
) -> Signed<KeySet> {
    let approvers = before
        .iter()
        .flat_map(|keys| keys.signers.iter().chain(&keys.recovery));
    let wanted: Vec<PublicKey> = approvers
        .chain(&next.unverified().signers)
        .copied()
        .collect();
    private
        .signing_keys_for(&wanted)
        .for_each(|key| next.sign(&key));
    next
}

impl Display for PublicKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "# Public keys, written by `imprint keys`. Commit this file."
        )?;
        writeln!(
            f,
            "fleet: {}\nthreshold: {}",
            quoted(&self.fleet),
            self.threshold
        )?;
        write_map(f, "signers", &self.signers, quoted)?;
        write_map(f, "refreshers", &self.refreshers, quoted)?;
        write_map(f, "recovery", &self.recovery, quoted)?;
        write_map(f, "recipients", &self.recipients, quoted)?;
        writeln!(
            f,
            "sealing: {{fingerprint: {}, since: {}}}",
            quoted(&self.sealing.fingerprint),
            self.sealing.since
        )?;
        write_map(f, "revoked", &self.revoked, u32::to_string)?;
        writeln!(f, "key_sets:")?;
        for text in &self.key_sets {
            writeln!(f, "  - |")?;
            text.lines()
                .try_for_each(|line| writeln!(f, "    {line}"))?;
        }
        Ok(())
    }
}

fn write_map<T>(
    f: &mut fmt::Formatter<'_>,
    title: &str,
    map: &BTreeMap<String, T>,
    show: fn(&T) -> String,
) -> fmt::Result {
    if !map.is_empty() {
        writeln!(f, "{title}:")?;
    }
    map.iter()
        .try_for_each(|(name, value)| writeln!(f, "  {}: {}", quoted(name), show(value)))
}

/// A JSON string is a YAML string.
fn quoted(text: &impl Display) -> String {
    serde_json::Value::from(text.to_string()).to_string()
}
