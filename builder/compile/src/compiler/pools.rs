//! The lists from which the hosts of a role learn how to read each other's check-ins.

use super::Job;
use crate::assemble::Host;
use crate::pack::{PackSink, pack_file};
use imprint_data::diagnostic::Diagnostic;
use imprint_data::fingerprint::Fingerprint;
use imprint_data::memo::Memo;
use imprint_format::Digest;
use imprint_format::bundle::Bundle;
use imprint_format::checkin::CheckinReader;
use imprint_format::maintenance::PoolHost;
use imprint_site::layer::{FileContent, SiteFile};
use std::sync::Arc;

/// Makes each list once, for all the hosts that are in it.
pub(super) struct PoolLists<'a> {
    job: &'a Job<'a>,
    lists: Memo<Digest, Arc<SiteFile>>,
    /// Stands for the revocations so far, each of which gives a host other keys.
    epochs: Digest,
}

impl<'a> PoolLists<'a> {
    pub(super) fn new(job: &'a Job<'a>) -> Self {
        let mut epochs = Fingerprint::new();
        for (host, epoch) in job.epochs {
            epochs.text(host).number((*epoch).into());
        }
        Self {
            job,
            lists: Memo::default(),
            epochs: epochs.finish(),
        }
    }

    /// Adds to the fingerprint of a host that has pools what else their lists depend on.
    pub(super) fn fingerprint(&self, host: Digest) -> Digest {
        Fingerprint::new().digest(host).digest(self.epochs).finish()
    }

    /// Fills in the `hosts` of the bundle's pools.
    pub(super) fn add(
        &self,
        host: &Host,
        bundle: &mut Bundle,
        sink: &dyn PackSink,
    ) -> Result<(), Diagnostic> {
        let maintenance = bundle.settings.maintenance.iter_mut();
        for pool in maintenance.flat_map(|it| &mut it.pools) {
            let members = host.maintenance.members.get(&pool.digest);
            let list = self.lists.get_or_make(&pool.digest, || {
                let members = members.into_iter().flat_map(|members| members.iter());
                let hosts = members.map(|(name, silenced_until)| PoolHost {
                    host: name.to_string(),
                    checkin: CheckinReader::of(&self.job.host_key(name)),
                    silenced_until: *silenced_until,
                });
                let json = serde_json::json!(Vec::from_iter(hosts)).to_string();
                let content = FileContent::Memory(json.into_bytes().into());
                SiteFile::new("the hosts of a role", content)
            });
            pool.hosts = pack_file(&list, sink)?;
        }
        Ok(())
    }
}
