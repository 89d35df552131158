//! The key sets of a fleet, from the first on.

use anyhow::{Context, Result, ensure};
use imprint_format::envelope::Signed;
use imprint_format::keys::KeySet;

/// Every key set of a fleet. Each approved one was verified against the one before it.
#[derive(Clone)]
pub struct Chain {
    earlier: Vec<Signed<KeySet>>,
    current: Signed<KeySet>,
    /// The next set, while it lacks signatures.
    pending: Option<Signed<KeySet>>,
}

impl Chain {
    /// Starts a chain from key set 1, which must meet its own threshold.
    pub fn start(first: Signed<KeySet>) -> Result<Self> {
        first.unverified().check_threshold(&first)?;
        ensure!(
            first.unverified().version == 1,
            "the first key set is missing"
        );
        Ok(Self {
            earlier: Vec::new(),
            current: first,
            pending: None,
        })
    }

    /// Reads and verifies the `key_sets` of `keys.yml`, oldest first.
    pub fn parse(texts: &[String]) -> Result<Self> {
        let mut sets = texts
            .iter()
            .map(|text| Signed::<KeySet>::parse(format!("{}\n", text.trim()).as_bytes()));
        let mut chain = Self::start(sets.next().context("there are none")??)?;
        for set in sets {
            ensure!(
                chain.pending.is_none(),
                "key set {} lacks signatures",
                chain.keys().version + 1
            );
            chain.propose(set?)?;
        }
        Ok(chain)
    }

    /// Takes the place of any pending set, and comes into force if it has its signatures.
    pub(crate) fn propose(&mut self, next: Signed<KeySet>) -> Result<()> {
        let follows = next.unverified().previous == Some(self.current.to_object().link());
        ensure!(
            follows,
            "key set {} does not follow the one before it",
            next.unverified().version
        );
        self.pending = match self.keys().check_successor(&next) {
            Ok(()) => {
                self.earlier
                    .push(std::mem::replace(&mut self.current, next));
                None
            }
            Err(_) => Some(next),
        };
        Ok(())
    }

    /// Drops the pending set.
    pub(crate) fn withdraw(&mut self) {
        self.pending = None;
    }

    /// The set in force.
    pub fn current(&self) -> &Signed<KeySet> {
        &self.current
    }

    /// The content of the set in force.
    pub fn keys(&self) -> &KeySet {
        self.current.unverified()
    }

    /// The next set, while it lacks signatures.
    pub fn pending(&self) -> Option<&Signed<KeySet>> {
        self.pending.as_ref()
    }

    /// The sets that are or were in force, oldest first.
    pub(crate) fn approved(&self) -> impl Iterator<Item = &Signed<KeySet>> {
        self.earlier.iter().chain([&self.current])
    }

    /// The sets as `keys.yml` stores them.
    pub fn to_texts(&self) -> Vec<String> {
        self.approved()
            .chain(&self.pending)
            .map(Signed::to_string)
            .collect()
    }
}
