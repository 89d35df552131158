//! A fleet's keys: the public ones in `keys.yml`, and whichever private ones the caller has.

mod chain;
mod private;
mod public;
mod source;

pub use chain::Chain;
pub use private::{Part, PrivateKeys};
pub use public::{KEYS_FILE, PublicKeys};

pub use source::KeySource;

use anyhow::{Result, anyhow};
use imprint_format::envelope::{Signed, Statement};
use imprint_format::keys::PublicKey;
use imprint_format::seal::{Key, Sealer};
use imprint_site::secret::Vault;

/// The fleet's verified public keys, with the caller's private ones.
pub struct Keyring {
    pub public: PublicKeys,
    pub chain: Chain,
    pub private: PrivateKeys,
}

impl Keyring {
    /// Fails if the keys that `keys.yml` lists are not those of its signed key sets.
    pub fn new(public: PublicKeys, private: PrivateKeys) -> Result<Self> {
        let chain = public.chain()?;
        public.check_signed(&chain)?;
        Ok(Self {
            public,
            chain,
            private,
        })
    }

    /// The fleet's name.
    pub fn fleet(&self) -> &str {
        &self.public.fleet
    }

    /// The sealing secret. It is checked against the fingerprint in `keys.yml`, because a wrong one
    /// would give a release that no host can open.
    pub fn sealer(&self) -> Result<Sealer> {
        let mut sealers = self
            .private
            .of(Part::Sealing)
            .map(|secret| Sealer::new(self.fleet(), secret.clone()));
        sealers
            .find(|sealer| self.public.sealing.matches(&sealer.status_key()))
            .ok_or_else(|| self.missing_part_error(Part::Sealing))
    }

    /// The key that reads check-ins, which is derived from the sealing secret if need be.
    pub fn status_key(&self) -> Result<Key> {
        match self
            .private
            .of(Part::Status)
            .find(|key| self.public.sealing.matches(key))
        {
            Some(key) => Ok(key.clone()),
            None if self.private.has(Part::Sealing) => Ok(self.sealer()?.status_key()),
            None => Err(self.missing_part_error(Part::Status)),
        }
    }

    /// Decrypts the site's secrets with the caller's keys.
    pub fn vault(&self) -> Vault {
        Vault::new(self.private.identities().to_vec())
    }

    /// The keys of one kind in `keys.yml` whose private halves the caller has, by name.
    pub fn held(&self, part: Part) -> Vec<(String, PrivateKeys)> {
        let private_key = |(name, key): (String, String)| {
            Some((
                name,
                self.private.private_key_for(part, &key, self.fleet())?,
            ))
        };
        self.public
            .named(part)
            .into_iter()
            .filter_map(private_key)
            .collect()
    }

    /// Fails unless the caller can sign as one of `signers`.
    pub fn require(&self, part: Part, signers: &[PublicKey]) -> Result<()> {
        self.private
            .signing_keys_for(signers)
            .next()
            .map(drop)
            .ok_or_else(|| self.missing_part_error(part))
    }

    /// Signs as every one of `signers` that the caller can, which must be at least one.
    pub fn sign<T: Statement>(
        &self,
        statement: &mut Signed<T>,
        signers: &[PublicKey],
    ) -> Result<()> {
        self.require(Part::Signer, signers)?;
        self.private
            .signing_keys_for(signers)
            .for_each(|key| statement.sign(&key));
        Ok(())
    }

    /// The error for a caller who has no usable key of this kind.
    pub fn missing_part_error(&self, part: Part) -> anyhow::Error {
        if self.private.has(part) {
            return anyhow!(
                "the key's `{part}` part is not one that {KEYS_FILE} names: it is another fleet's, or was replaced"
            );
        }
        anyhow!(
            "this needs a key with a `{part}` part; `imprint keys export` makes one from the full key"
        )
    }
}
