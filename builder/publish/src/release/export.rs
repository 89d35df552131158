//! One host's share of a mirror, as a tar with the same layout.

use super::{Ledger, LiveHead, archives};
use crate::keys::Keyring;
use crate::mirror::{Mirror, ObjectTotals};
use anyhow::{Context, Result, ensure};
use imprint_format::bundle::OpenBundle;
use imprint_format::envelope::Signed;
use imprint_format::head::HEAD_PATH;
use imprint_format::keys::KeySet;
use imprint_format::{Link, Object};
use std::collections::BTreeSet;
use std::io::Write;

/// Writes all that `host` needs of the release `head` to `output`.
pub fn export(
    mirror: &Mirror,
    keys: &Keyring,
    head: &LiveHead,
    host: &str,
    output: impl Write,
) -> Result<ObjectTotals> {
    let sealer = keys.sealer()?;
    let ledger = Ledger::read(mirror, &sealer, head.release()?)?;
    let epoch = ledger.journal.epoch(host);
    let revoked = keys
        .public
        .revoked
        .get(host)
        .is_some_and(|floor| *floor > epoch);
    ensure!(
        !revoked,
        "{host} was revoked since the last release; publish first"
    );
    let key = sealer.host_key(host, epoch);

    let mut links = BTreeSet::from([ledger.link]);
    let mut visit = |link: &Link| -> Result<Object> {
        links.insert(*link);
        mirror.object(link)
    };
    // All key sets, for a host that has missed some.
    let mut next = Some(head.head().keys);
    while let Some(link) = next {
        next = Signed::<KeySet>::parse(visit(&link)?.bytes())?
            .unverified()
            .previous;
    }
    let bundle = ledger.release.find(&key.locator(), &mut visit)?;
    let bundle = bundle.with_context(|| format!("the release has no host `{host}`"))?;
    let open = OpenBundle::open(visit(&bundle)?, keys.fleet(), host, &key)?;
    links.extend(open.links());
    links.extend(archives::links(mirror, &open, |_| true)?);

    let mut archive = tar::Builder::new(output);
    let mut append = |path: &str, bytes: &[u8]| {
        let mut header = tar::Header::new_ustar();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        header.set_mtime(head.head().created);
        archive.append_data(&mut header, path, bytes)
    };
    append(HEAD_PATH, head.bytes())?;
    for link in &links {
        append(&link.path(), mirror.object(link)?.bytes())?;
    }
    archive.into_inner()?.flush()?;
    Ok(links.iter().map(|link| link.size).collect())
}
