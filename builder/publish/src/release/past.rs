//! What the ledger remembers of hosts beyond the present release: which have left, and which
//! secrets each was ever sent. Every release hands it on, so `gc` removes none of it.

use super::{Draft, Ledger, Publisher, Records};
use anyhow::{Result, ensure};
use imprint_compile::record::HostRecord;
use imprint_data::text::name_some;
use std::collections::{BTreeMap, BTreeSet, HashSet};

/// What all releases so far gave one host.
#[derive(Default)]
struct Given {
    epoch: u32,
    secrets: BTreeSet<String>,
}

impl Given {
    fn add(&mut self, record: &HostRecord) {
        self.epoch = self.epoch.max(record.epoch);
        let secrets = record.secrets.iter().chain(&record.former_secrets);
        self.secrets.extend(secrets.cloned());
    }
}

/// Every host that a release has had.
fn all_hosts(publisher: &Publisher) -> BTreeMap<String, Given> {
    let journal = &publisher.journal;
    let mut hosts: BTreeMap<String, Given> = BTreeMap::new();
    for (host, secrets) in &journal.departed_secrets {
        let given = Given {
            epoch: journal.departed.get(host).copied().unwrap_or_default(),
            secrets: secrets.clone(),
        };
        hosts.insert(host.clone(), given);
    }
    let mut add = |record: &HostRecord| hosts.entry(record.name.clone()).or_default().add(record);
    publisher.records.values().for_each(&mut add);
    if !journal.covers_past {
        read_kept_releases(publisher, add);
    }
    hosts
}

/// Passes over what is collected or damaged, since that must not keep a build from going ahead.
fn read_kept_releases(publisher: &Publisher, mut take: impl FnMut(&HostRecord)) {
    let Publisher { mirror, sealer, .. } = publisher;
    let mut seen = HashSet::new();
    let history = publisher.journal.history.iter();
    for link in history.filter_map(|entry| entry.release) {
        let Ok(Ledger { mut shards, .. }) = Ledger::read(mirror, sealer, link) else {
            continue;
        };
        shards.retain(|shard| seen.insert(shard.records));
        let read = mirror.map_parallel(&shards, |shard| {
            Ok(shard.read(mirror, sealer).unwrap_or_default())
        });
        read.iter().flatten().flatten().for_each(&mut take);
    }
}

/// The secrets that any release gave the host. `None` if none had the host.
pub(super) fn secrets_of(publisher: &Publisher, host: &str) -> Option<BTreeSet<String>> {
    all_hosts(publisher).remove(host).map(|given| given.secrets)
}

/// Works into the draft what it would otherwise forget.
pub(super) fn remember(publisher: &Publisher, draft: &mut Draft) {
    let journal = &mut draft.journal;
    for (host, Given { epoch, mut secrets }) in all_hosts(publisher) {
        if let Some(record) = draft.records.get_mut(&host) {
            secrets.retain(|secret| record.secrets.binary_search(secret).is_err());
            record.former_secrets = secrets.into_iter().collect();
            journal.departed_secrets.remove(&host);
            continue;
        }
        // One that left earlier is noted already, unless a rollout is about to bring it back.
        if publisher.records.contains_key(&host) || !journal.covers_past {
            journal.departed.insert(host.clone(), epoch);
        }
        journal.departed_secrets.insert(host, secrets);
    }
    journal.covers_past = true;
}

/// Fails if the token of a host that left would open something new in `next`, unless it
/// `may_keep_token`.
pub(super) fn check_returning(
    publisher: &Publisher,
    next: &Records,
    may_keep_token: impl Fn(&str) -> bool,
) -> Result<()> {
    let live = &publisher.records;
    let mut departed = publisher.journal.departed.clone();
    if !publisher.journal.covers_past && next.keys().any(|host| !live.contains_key(host)) {
        let gone = all_hosts(publisher).into_iter();
        departed.extend(
            gone.filter(|(host, _)| !live.contains_key(host))
                .map(|(host, given)| (host, given.epoch)),
        );
    }
    let opens_something_new = |host: &String, epoch: u32| {
        next.get(host).is_some_and(|record| {
            record.epoch <= epoch && live.get(host).is_none_or(|old| old.id != record.id)
        })
    };
    departed.retain(|host, epoch| opens_something_new(host, *epoch) && !may_keep_token(host));
    let hosts: Vec<String> = departed.into_keys().collect();
    ensure!(
        hosts.is_empty(),
        "a host of the same name has left the fleet before, and its token would open the bundle of {}. \
         For a new machine, run `imprint revoke HOST` and then enrol it; for the same one, pass --same-machine HOST",
        name_some(&hosts, hosts.len())
    );
    Ok(())
}
