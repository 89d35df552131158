//! Urgent releases, which pass over a host's window.
//!
//! The mark is sealed with the host's bundle, outside what its id covers. So it reaches only the
//! hosts that the release is for, and every later release repeats it for a host that missed it.

use super::{Draft, Publisher, Records, changed_hosts};
use anyhow::Result;
use imprint_compile::Objects;
use imprint_compile::record::{HostRecord, framing_for};
use imprint_format::maintenance::Urgent;
use rayon::prelude::*;
use std::collections::BTreeSet;

/// Whether a release waits for the windows of its hosts.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Urgency {
    #[default]
    Ordinary,
    Urgent,
}

impl Urgency {
    /// Those of `hosts` for which the release is urgent.
    pub fn among(self, hosts: impl IntoIterator<Item = impl ToString>) -> BTreeSet<String> {
        let urgent = hosts.into_iter().filter(|_| self == Self::Urgent);
        urgent.map(|host| host.to_string()).collect()
    }

    /// An urgent release is for the hosts that it changes. If it changes none, it is there to
    /// hurry what was published before, to every host.
    pub(super) fn between(self, live: &Records, next: &Records) -> BTreeSet<String> {
        match changed_hosts(live, next) {
            changed if changed.is_empty() => self.among(next.keys()),
            changed => self.among(changed),
        }
    }
}

/// Gives each host of the draft its mark: a new one, or the one that it has on the mirror.
pub(super) fn mark(publisher: &Publisher, draft: &mut Draft) -> Result<()> {
    let urgent = &draft.urgent;
    draft.records.par_iter_mut().try_for_each(|(host, record)| {
        let mark = match urgent.contains(host) {
            true => Some(Urgent {
                serial: publisher.serial,
                bundle: record.id,
            }),
            false => publisher.records.get(host).and_then(|live| live.urgent),
        };
        let is_new = std::mem::replace(&mut record.urgent, mark) != mark;
        if is_new && record.switch_in_window {
            reseal(publisher, record)?;
        }
        Ok(())
    })
}

fn reseal(publisher: &Publisher, record: &mut HostRecord) -> Result<()> {
    let open = publisher.open_bundle(record)?;
    let key = publisher.sealer.host_key(&record.name, record.epoch);
    let encoded = open.bundle.encode(&key).marked(record.urgent);
    let framing = framing_for(&record.secrets);
    let sealed = encoded.seal(publisher.keys.fleet(), &key, &open.deliveries, framing)?;
    record.bundle = sealed.link();
    publisher.write(sealed)
}
