//! Keeps a build from taking away the last login that the site gives a host.

use super::{Publisher, Records};
use anyhow::{Result, ensure};
use imprint_compile::Objects;
use imprint_compile::record::HostRecord;
use imprint_data::text::name_some;

/// Fails if `next` does that to any host. One that `next` leaves out keeps what it has.
pub(super) fn check(publisher: &Publisher, next: &Records) -> Result<()> {
    let without_login: Vec<&HostRecord> = publisher
        .records
        .values()
        .filter(|old| {
            next.get(&old.name)
                .is_some_and(|new| new.id != old.id && new.login == Some(false))
        })
        .collect();
    let losses = publisher.mirror.map_parallel(&without_login, |old| {
        // A bundle that the mirror has lost must not keep a build from replacing it.
        let open = || {
            old.open(&publisher.sealer, publisher.read(&old.bundle).ok()?)
                .ok()
        };
        Ok(old.has_login(open).then(|| old.name.clone()))
    })?;
    let hosts: Vec<String> = losses.into_iter().flatten().collect();
    ensure!(
        hosts.is_empty(),
        "this would take away the last login that the site gives {}; \
         give a user `ssh_keys` or a `password`, or pass --allow-lockout",
        name_some(&hosts, hosts.len())
    );
    Ok(())
}
