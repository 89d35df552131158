//! Taking turns with the other hosts of a role, through check-ins alone.
//!
//! Safety: a host first publishes a claim, and then reads every other host of its pools. Of two
//! that claim at once, at least one sees the other.
//!
//! Cost: hosts queue by name, and one that finds another ahead of it reads no further. So only the
//! head of a queue reads the whole pool. A pool with a limit of N has N queues.

use crate::os::{clock, output, parallel};
use crate::remote::Remote;
use crate::remote::mirror::MirrorError;
use crate::remote::mirror::http::{CONNECTIONS, StoredCheckin};
use crate::remote::peers::report_age;
use crate::remote::poll::Offer;
use crate::state::fault::Fault;
use crate::switch::session::Host;
use anyhow::Context;
use imprint_format::PackId;
use imprint_format::checkin::{DEFAULT_OVERDUE, MAX_REPORT_BYTES, Outcome, Report};
use imprint_format::maintenance::{Maintenance, Pool, PoolHost, RebootStage};
use std::sync::Mutex;
use std::time::Duration;

const DAMAGED: &str = "the list of the role's hosts is damaged";
const LISTS_FILE: &str = "cache/pools.json";
/// How often to look again while a rival that has to give way still has its claim.
const RIVAL_TRIES: usize = 5;
const RIVAL_PAUSE: Duration = Duration::from_secs(1);

/// The hosts of each pool, by the pieces that they came in.
type Lists = Vec<(Vec<PackId>, Vec<PoolHost>)>;

/// What a host's check-in means for the others.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Presence {
    Available,
    Queued,
    Claiming,
    Rebooting,
    Failing,
    Held,
    Silent,
}

/// The host's pools, and the place where their check-ins are.
pub(super) struct Turn<'a> {
    host: &'a Host<'a>,
    url: &'a str,
    maintenance: &'a Maintenance,
    lists: Lists,
}

impl<'a> Turn<'a> {
    pub(super) fn open(
        host: &'a Host<'a>,
        url: &'a str,
        maintenance: &'a Maintenance,
        offer: &Offer,
    ) -> Result<Self, Fault> {
        let pools = &maintenance.pools;
        let mut lists: Lists = host
            .machine
            .load(LISTS_FILE)
            .ok()
            .flatten()
            .unwrap_or_default();
        if !lists
            .iter()
            .map(|it| &it.0)
            .eq(pools.iter().map(|it| &it.hosts))
        {
            lists.clear();
            let download = host.download(&offer.open.deliveries);
            for pool in pools {
                let mut json = Vec::new();
                for id in &pool.hosts {
                    let (pack, _) = download.pack(*id, None)?;
                    json.extend_from_slice(pack.piece().context(DAMAGED)?);
                }
                let hosts = serde_json::from_slice(&json).context(DAMAGED)?;
                lists.push((pool.hosts.clone(), hosts));
            }
            output::warn_if_failed(host.machine.save(LISTS_FILE, &lists));
        }
        Ok(Self {
            host,
            url,
            maintenance,
            lists,
        })
    }

    /// Each pool with its hosts, and this host's place among them.
    fn pools(&self) -> impl Iterator<Item = (&Pool, &[PoolHost], usize)> {
        let name = &self.host.remote.token.host;
        let pools = self.maintenance.pools.iter().zip(&self.lists);
        pools.map(move |(pool, (_, hosts))| {
            let place = hosts.partition_point(|it| it.host < *name);
            (pool, &hosts[..], place)
        })
    }

    fn own_entry(&self) -> anyhow::Result<&PoolHost> {
        let own = self.pools().find_map(|(_, hosts, place)| hosts.get(place));
        own.filter(|it| it.host == self.host.remote.token.host)
            .context(DAMAGED)
    }

    /// What the host has to wait for before it may even claim its turn, in words.
    pub(super) fn ahead(&self) -> Result<Option<String>, Fault> {
        if is_silenced(self.own_entry()?) {
            return Ok(Some("the end of its silence".to_owned()));
        }
        for (pool, hosts, place) in self.pools() {
            let lane = pool.limit.max(1);
            for peer in hosts[..place].iter().rev().skip(lane - 1).step_by(lane) {
                let presence = self.presence(peer)?;
                if let Presence::Queued | Presence::Claiming | Presence::Rebooting = presence {
                    return Ok(Some(describe(pool, peer, presence)));
                }
            }
        }
        Ok(None)
    }

    /// What keeps the host from rebooting, now that it has sent `claim`.
    pub(super) fn obstacle(&self, claim: &Report) -> Result<Option<String>, Fault> {
        // A command that delivers late, or a cache, would hide the claim from the others too.
        let stored = self.read(self.own_entry()?)?;
        if stored.is_none_or(|(report, _)| report.sequence != claim.sequence) {
            return Ok(Some("its own check-in to be readable".to_owned()));
        }
        for (pool, hosts, _) in self.pools() {
            let mut away = self.away(pool, hosts)?;
            for _ in 0..RIVAL_TRIES {
                let gives_way = |(peer, presence): &(&PoolHost, Presence)| {
                    *presence == Presence::Claiming && peer.host > claim.host
                };
                if away.len() < pool.limit || !away.iter().any(gives_way) {
                    break;
                }
                std::thread::sleep(RIVAL_PAUSE);
                away = self.away(pool, hosts)?;
            }
            let first = away.iter().min_by_key(|(peer, _)| &peer.host);
            if let Some((peer, presence)) = first.filter(|_| away.len() >= pool.limit) {
                return Ok(Some(describe(pool, peer, *presence)));
            }
        }
        Ok(None)
    }

    /// The other hosts that may be out of service. It stops reading once they reach the limit.
    fn away<'h>(
        &self,
        pool: &Pool,
        hosts: &'h [PoolHost],
    ) -> Result<Vec<(&'h PoolHost, Presence)>, Fault> {
        let remote = &self.host.remote;
        let url = self.url;
        let overdue = self.overdue();
        let others = Vec::from_iter(hosts.iter().filter(|it| it.host != remote.token.host));
        let away = Mutex::new(Vec::new());
        let stopped: Result<(), Option<MirrorError>> =
            parallel::try_each(&others, CONNECTIONS, |peer| {
                let presence = read_presence(remote, url, overdue, peer).map_err(Some)?;
                let mut away = parallel::locked(&away);
                if !matches!(presence, Presence::Available | Presence::Queued) {
                    away.push((*peer, presence));
                }
                if away.len() >= pool.limit {
                    return Err(None);
                }
                Ok(())
            });
        match stopped {
            Err(Some(error)) => Err(error.into()),
            _ => Ok(std::mem::take(&mut parallel::locked(&away))),
        }
    }

    fn overdue(&self) -> u64 {
        self.maintenance.overdue.unwrap_or(DEFAULT_OVERDUE)
    }

    fn presence(&self, peer: &PoolHost) -> Result<Presence, MirrorError> {
        read_presence(&self.host.remote, self.url, self.overdue(), peer)
    }

    fn read(&self, peer: &PoolHost) -> Result<Option<(Report, u64)>, MirrorError> {
        read_report(&self.host.remote, self.url, peer)
    }
}

fn is_silenced(peer: &PoolHost) -> bool {
    clock::now() < peer.silenced_until
}

/// A host's report and its age, if it has one that opens.
fn read_report(
    remote: &Remote,
    url: &str,
    peer: &PoolHost,
) -> Result<Option<(Report, u64)>, MirrorError> {
    let name = peer.checkin.name.to_string();
    let stored = remote.client.get_checkin(url, &name, MAX_REPORT_BYTES)?;
    Ok(stored.and_then(|StoredCheckin { sealed, age }| {
        let report = peer.checkin.open(remote.token.fleet(), sealed).ok()?;
        let age = report_age(report.time, clock::now(), age);
        Some((report, age))
    }))
}

fn read_presence(
    remote: &Remote,
    url: &str,
    overdue: u64,
    peer: &PoolHost,
) -> Result<Presence, MirrorError> {
    if is_silenced(peer) {
        return Ok(Presence::Available);
    }
    let fresh = read_report(remote, url, peer)?.filter(|(_, age)| *age <= overdue);
    Ok(fresh.map_or(Presence::Silent, |(report, _)| presence_of(&report)))
}

fn presence_of(report: &Report) -> Presence {
    match report.reboot.as_ref().map(|reboot| reboot.stage) {
        _ if matches!(report.outcome, Outcome::Failed | Outcome::Degraded) => Presence::Failing,
        // No check runs on a held host, so it may be down for all that is known.
        _ if report.outcome == Outcome::Held => Presence::Held,
        None | Some(RebootStage::Needed | RebootStage::Scheduled) => Presence::Available,
        Some(RebootStage::Queued) => Presence::Queued,
        Some(RebootStage::Claiming) => Presence::Claiming,
        Some(RebootStage::Rebooting | RebootStage::Other) => Presence::Rebooting,
        Some(RebootStage::Stuck) => Presence::Failing,
    }
}

fn describe(pool: &Pool, peer: &PoolHost, presence: Presence) -> String {
    let how = match presence {
        Presence::Available | Presence::Queued => "ahead of it",
        Presence::Claiming | Presence::Rebooting => "rebooting",
        Presence::Failing => "failing",
        Presence::Held => "held",
        Presence::Silent => "silent",
    };
    format!("{} of the role {}, which is {how}", peer.host, pool.role)
}
