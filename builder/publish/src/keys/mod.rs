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

pub struct Keyring {
    pub public: PublicKeys,
    pub chain: Chain,
    pub private: PrivateKeys,
}

impl Keyring {
    /// Refuses a `keys.yml` that says one thing and has signed another.
    pub fn new(public: PublicKeys, private: PrivateKeys) -> Result<Self> {
        let chain = public.chain()?;
        public.check_signed(&chain)?;
        Ok(Self {
            public,
            chain,
            private,
        })
    }

    pub fn fleet(&self) -> &str {
        &self.public.fleet
    }

    /// A wrong sealing secret would give a release that no host can open, so `keys.yml` vouches for it.
    pub fn sealer(&self) -> Result<Sealer> {
        let mut sealers = self
            .private
            .of(Part::Sealing)
            .map(|secret| Sealer::new(self.fleet(), secret.clone()));
        sealers
            .find(|sealer| self.public.sealing.matches(&sealer.status_key()))
            .ok_or_else(|| self.lacks(Part::Sealing))
    }

    pub fn status_key(&self) -> Result<Key> {
        match self
            .private
            .of(Part::Status)
            .find(|key| self.public.sealing.matches(key))
        {
            Some(key) => Ok(key.clone()),
            None if self.private.has(Part::Sealing) => Ok(self.sealer()?.status_key()),
            None => Err(self.lacks(Part::Status)),
        }
    }

    pub fn vault(&self) -> Vault {
        Vault::new(self.private.identities().to_vec())
    }

    /// The keys of one kind in `keys.yml` whose private halves the caller has, by name.
    pub fn held(&self, part: Part) -> Vec<(String, PrivateKeys)> {
        let half = |(name, key): (String, String)| {
            Some((name, self.private.half_of(part, &key, self.fleet())?))
        };
        self.public
            .named(part)
            .into_iter()
            .filter_map(half)
            .collect()
    }

    /// Fails unless the caller can sign as one of `signers`.
    pub fn require(&self, part: Part, signers: &[PublicKey]) -> Result<()> {
        self.private
            .among(signers)
            .next()
            .map(drop)
            .ok_or_else(|| self.lacks(part))
    }

    /// Signs as every one of `signers` that the caller can, which must be at least one.
    pub fn sign<T: Statement>(
        &self,
        statement: &mut Signed<T>,
        signers: &[PublicKey],
    ) -> Result<()> {
        self.require(Part::Signer, signers)?;
        self.private
            .among(signers)
            .for_each(|key| statement.sign(&key));
        Ok(())
    }

    pub fn lacks(&self, part: Part) -> anyhow::Error {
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
