//! A head that waits for more signatures, in the mirror's file `proposal`. Hosts never read it.
//!
//! Its first line names the head that it would replace.

use super::{LiveHead, Outcome};
use crate::keys::Keyring;
use crate::mirror::{LockKind, Mirror, StoredFile};
use anyhow::{Context, Result, ensure};
use imprint_format::envelope::Signed;
use imprint_format::head::{Head, HeadFile, MAX_HEAD_BYTES};
use imprint_format::{Digest, FORMAT, Link};

const PATH: &str = "proposal";

/// A head that follows the live one, and that at least one current signer has signed.
pub struct Proposal {
    base: Option<LiveHead>,
    stored: StoredFile,
    head: Signed<Head>,
}

/// Writes a proposal, replacing any earlier one.
pub(super) fn store(mirror: &Mirror, base: Option<&LiveHead>, head: Signed<Head>) -> Result<()> {
    write(
        mirror,
        mirror.read(PATH, MAX_HEAD_BYTES)?.as_ref(),
        base,
        &head,
    )
}

fn write(
    mirror: &Mirror,
    expected: Option<&StoredFile>,
    base: Option<&LiveHead>,
    head: &Signed<Head>,
) -> Result<()> {
    let swapped = mirror.writer()?.compare_and_swap(
        PATH,
        expected,
        format!("{}{head}", first_line(base)).into_bytes(),
    )?;
    ensure!(
        swapped,
        "somebody else changed the proposal meanwhile; run it again"
    );
    Ok(())
}

fn first_line(base: Option<&LiveHead>) -> String {
    let digest = base.and_then(|head| head.trusted().trust().head);
    format!(
        "replaces {}\n",
        digest.map_or("nothing".into(), |digest| digest.to_string())
    )
}

impl Proposal {
    /// `None` if there is none, or a release has overtaken it.
    pub fn read(mirror: &Mirror, keys: &Keyring) -> Result<Option<Self>> {
        let Some(stored) = mirror.read(PATH, MAX_HEAD_BYTES)? else {
            return Ok(None);
        };
        let base = LiveHead::read(mirror, keys)?;
        let Some(text) = stored
            .bytes
            .strip_prefix(first_line(base.as_ref()).as_bytes())
        else {
            return Ok(None);
        };
        let head = Signed::<Head>::parse(text).context("the proposal is damaged")?;
        ensure!(
            head.unverified().keys == keys.chain.current().to_object().link()
                && head.count_signers(&keys.chain.keys().signers) > 0,
            "no signer of this site's current key set made the proposal; update the site, or build again"
        );
        let older = |base: &Head| {
            base.keys == head.unverified().keys && base.serial >= head.unverified().serial
        };
        ensure!(
            !base.as_ref().map(LiveHead::head).is_some_and(older),
            "the proposal is older than the live release"
        );
        Ok(Some(Self { base, stored, head }))
    }

    /// The proposed head.
    pub fn head(&self) -> &Head {
        self.head.unverified()
    }

    /// The link to the proposed release.
    pub fn release(&self) -> Result<Link> {
        self.head()
            .releases
            .get(&FORMAT)
            .copied()
            .context("the proposal is in a newer format")
    }

    /// What names the proposal. It covers all that hosts would get.
    pub fn digest(&self) -> Digest {
        self.head.digest()
    }

    /// The head that it would replace.
    pub(super) fn base(&self) -> Option<&LiveHead> {
        self.base.as_ref()
    }

    /// Adds the caller's signatures, and publishes if they are the last ones needed.
    pub fn sign(mut self, mirror: &Mirror, keys: &Keyring) -> Result<Outcome> {
        let set = keys.chain.keys();
        keys.sign(&mut self.head, &set.signers)?;
        let lock = mirror.lock(LockKind::Publish)?;
        if set.check_threshold(&self.head).is_err() {
            write(mirror, Some(&self.stored), self.base.as_ref(), &self.head)?;
            return Ok(Outcome::Proposed);
        }
        // Had another proposal replaced this one, `gc` could have removed it since.
        mirror.object(&self.release()?)?;
        lock.confirm()?;
        LiveHead::replace(
            self.base.as_ref(),
            mirror,
            keys,
            &HeadFile {
                head: self.head,
                renewal: None,
            },
        )?;
        mirror.writer()?.remove(PATH)?;
        Ok(Outcome::Published)
    }
}
