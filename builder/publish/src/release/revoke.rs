//! Taking a host's key out of use.

use super::history::Action;
use super::{Draft, Published, Publisher, past};
use anyhow::Result;
use imprint_compile::Objects;
use imprint_compile::record::framing_for;
use imprint_format::checkin::CheckinReader;
use std::collections::BTreeSet;

/// Publishes the current release again, with the host's bundle under its new key.
pub fn publish(publisher: &Publisher, host: &str, epoch: u32) -> Result<Published> {
    let mut journal = publisher.journal.clone();
    journal.epochs.insert(host.to_owned(), epoch);
    publisher.publish(Draft {
        records: publisher.records.clone(),
        journal,
        action: Action::Revoke {
            host: host.to_owned(),
        },
        source: None,
        undo: publisher.undo(),
        urgent: [host.to_owned()].into(),
    })
}

/// The secrets that the host was ever sent. `None` if no release had the host.
pub fn exposed_secrets(publisher: &Publisher, host: &str) -> Option<BTreeSet<String>> {
    past::secrets_of(publisher, host)
}

/// Seals the bundles of revoked hosts with their new keys. Every draft passes through here, so no
/// revert or carried-over host brings an old key back.
pub(super) fn reseal_revoked(publisher: &Publisher, draft: &mut Draft) -> Result<()> {
    for (host, &epoch) in &draft.journal.epochs {
        let Some(record) = draft
            .records
            .get_mut(host)
            .filter(|record| record.epoch < epoch)
        else {
            continue;
        };
        let open = publisher.open_bundle(record)?;
        let key = publisher.sealer.host_key(host, epoch);
        let encoded = open.bundle.encode(&key).marked(record.urgent);
        let framing = framing_for(&record.secrets);
        let sealed = encoded.seal(publisher.keys.fleet(), &key, &open.deliveries, framing)?;
        record.epoch = epoch;
        record.id = encoded.id;
        record.bundle = sealed.link();
        record.checkin = CheckinReader::of(&key);
        record.output_key = record.output_key.as_ref().map(|_| key.output_key());
        record.inputs = None;
        publisher.write(sealed)?;
    }
    Ok(())
}
