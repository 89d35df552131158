//! `max_unavailable`: hosts that stand in for each other must not all change at once.

use crate::status::{HostStatus, State};
use imprint_format::checkin::Cause;
use imprint_site::Site;
use std::collections::{BTreeMap, BTreeSet};

/// The hosts that hold a role with a `max_unavailable`, in one environment.
pub(super) struct Pool {
    pub role: String,
    pub hosts: BTreeSet<String>,
    /// At least 1.
    pub limit: usize,
}

/// The hosts whose steps each host waits for.
pub(super) type Peers = BTreeMap<String, BTreeSet<String>>;

/// The site's pools. For a host, the role's most specific layer gives the limit; for a pool, the
/// lowest limit among its hosts holds.
pub(super) fn of_site(site: &Site) -> Vec<Pool> {
    let mut holders = BTreeMap::<_, (BTreeSet<&str>, Vec<_>)>::new();
    for host in site.census().hosts() {
        for scope in &host.scopes {
            for role in &scope.roles {
                let layers = scope.layers.iter().rev();
                let limit = layers
                    .filter(|layer| layer.role() == Some(&role.name))
                    .find_map(|layer| layer.declared.max_unavailable.as_ref());
                let (hosts, limits) = holders.entry((&scope.environment, &role.name)).or_default();
                hosts.insert(&host.identity.name);
                limits.extend(limit);
            }
        }
    }
    let pools = holders
        .into_iter()
        .filter_map(|((_, role), (hosts, limits))| {
            Some(Pool {
                limit: limits.iter().map(|limit| limit.of(hosts.len())).min()?,
                role: role.to_string(),
                hosts: hosts.into_iter().map(Into::into).collect(),
            })
        });
    pools.collect()
}

impl Pool {
    /// Whether one wave may not have all of `hosts`.
    pub(super) fn is_exceeded_by(&self, hosts: &[&str]) -> bool {
        hosts
            .iter()
            .filter(|host| self.hosts.contains(**host))
            .count()
            > self.limit
    }

    /// The hosts that are `down`, if a working host in `wave` would then be one too many. A wave
    /// that has only hosts which are down makes nothing worse, and may be their fix.
    pub(super) fn blockers<'a>(
        &'a self,
        wave: &[String],
        down: &'a BTreeSet<String>,
    ) -> Option<Vec<&'a str>> {
        let working = wave
            .iter()
            .filter(|host| self.hosts.contains(*host) && !down.contains(*host))
            .count();
        let down: Vec<&str> = self.hosts.intersection(down).map(String::as_str).collect();
        (working > 0 && working + down.len() > self.limit).then_some(down)
    }
}

/// Whether a host may be out of service. One that has switched back, or cannot download, is not.
pub(super) fn is_down(host: &HostStatus<'_>) -> bool {
    match host.state {
        State::Pending => host.report.is_some_and(crate::maintenance::is_rebooting),
        State::Degraded | State::Overdue => true,
        State::Failed => host
            .report
            .is_some_and(|report| report.irreversible || report.cause == Some(Cause::Unwell)),
        _ => false,
    }
}

/// Cuts a wave into as many as the pools need. A host goes no earlier than its `peers`, or it would
/// wait for steps that they have not been given.
pub(super) fn split<'a>(wave: &[&'a str], pools: &[Pool], peers: &Peers) -> Vec<Vec<&'a str>> {
    let mut parts: Vec<Vec<&str>> = Vec::new();
    let mut part_of = BTreeMap::<&str, usize>::new();
    // How many hosts each part has of each pool.
    let mut taken = BTreeMap::<(usize, usize), usize>::new();
    let peers_of = |host: &str| peers.get(host).into_iter().flatten().map(String::as_str);
    let mut left = wave.to_vec();
    while !left.is_empty() {
        let unplaced: BTreeSet<&str> = left.iter().copied().collect();
        let is_ready = |host: &mut &str| !peers_of(host).any(|peer| unplaced.contains(peer));
        let mut ready: Vec<&str> = left.extract_if(.., is_ready).collect();
        if ready.is_empty() {
            // Hosts that wait for each other in a circle have no better order.
            ready = std::mem::take(&mut left);
        }
        for host in ready {
            let own = || {
                pools
                    .iter()
                    .enumerate()
                    .filter(|(_, pool)| pool.hosts.contains(host))
            };
            let mut part = peers_of(host)
                .filter_map(|peer| part_of.get(peer).copied())
                .max()
                .unwrap_or(0);
            while own().any(|(index, pool)| taken.get(&(part, index)) == Some(&pool.limit)) {
                part += 1;
            }
            own().for_each(|(index, _)| *taken.entry((part, index)).or_default() += 1);
            part_of.insert(host, part);
            parts.resize(parts.len().max(part + 1), Vec::new());
            parts[part].push(host);
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each host is one letter.
    fn names(letters: &str) -> BTreeSet<String> {
        letters.chars().map(String::from).collect()
    }

    fn pool(hosts: &str, limit: usize) -> Pool {
        Pool {
            role: "role".into(),
            hosts: names(hosts),
            limit,
        }
    }

    #[test]
    fn a_wave_is_cut_so_that_no_part_exceeds_a_pool_or_runs_ahead_of_its_peers() {
        for (pools, waits, expected) in [
            (vec![], vec![], "abcde"),
            (vec![pool("ab", 1)], vec![], "acde b"),
            (vec![pool("abcde", 2)], vec![], "ab cd e"),
            (
                vec![pool("ab", 1), pool("bc", 1), pool("cd", 1)],
                vec![],
                "ace bd",
            ),
            (vec![pool("az", 1)], vec![], "abcde"),
            (vec![pool("de", 1)], vec![("a", "de"), ("b", "a")], "cd eab"),
            (vec![pool("ab", 1)], vec![("a", "e"), ("b", "ez")], "cdea b"),
            (vec![pool("ab", 1)], vec![("c", "d"), ("d", "c")], "aecd b"),
        ] {
            let peers = waits
                .iter()
                .map(|(host, peers)| (host.to_string(), names(peers)));
            let parts = split(&["a", "b", "c", "d", "e"], &pools, &peers.collect());
            let parts: Vec<String> = parts.iter().map(|part| part.concat()).collect();
            assert_eq!(parts.join(" "), expected);
        }
    }

    #[test]
    fn hosts_that_are_down_count_against_the_limit() {
        for (limit, wave, down, blockers) in [
            (1, "a", "", None),
            (1, "a", "b", Some("b")),
            (1, "a", "z", None),
            (1, "a", "ab", None),
            (1, "z", "ab", None),
            (2, "a", "b", None),
            (2, "ab", "b", None),
            (2, "ab", "c", Some("c")),
        ] {
            let pool = pool("abc", limit);
            let down = names(down);
            let found = pool.blockers(&Vec::from_iter(names(wave)), &down);
            assert_eq!(
                found.map(|hosts| hosts.concat()).as_deref(),
                blockers,
                "{wave} {down:?}"
            );
        }
    }
}
