//! Which host gets a release in which wave.

use super::pools::{self, Peers, Pool};
use anyhow::{Context, Result};
use imprint_format::Digest;
use imprint_publish::release::{Records, changed_hosts};
use imprint_site::settings::Wave;
use std::collections::BTreeSet;

/// The hosts of each wave. No wave is empty.
pub struct WavePlan {
    pub waves: Vec<Vec<String>>,
    /// Identifies the waves and their bundles, so that a rollout can tell whether it may resume.
    pub(super) digest: Digest,
    /// The hosts that were left out of shares and numbers, because they had never checked in.
    pub(super) never_seen: BTreeSet<String>,
}

/// All that a plan follows from. The same inputs give the same plan.
pub(super) struct Planner<'a> {
    pub settings: &'a [Wave],
    /// The release before the rollout.
    pub base: &'a Records,
    /// The mirror's release, which differs from `base` once a wave is out.
    pub live: &'a Records,
    pub target: &'a Records,
    pub pools: &'a [Pool],
    /// Finds whom some hosts wait for in `target`.
    pub peers: &'a dyn Fn(&[&str]) -> Result<Peers>,
}

impl Planner<'_> {
    /// The hosts that the rollout adds, changes or removes.
    pub(super) fn changed_hosts(&self) -> BTreeSet<&str> {
        let olds = [self.base, self.live].into_iter();
        olds.flat_map(|old| changed_hosts(old, self.target))
            .collect()
    }

    pub(super) fn plan(&self, never_seen: &BTreeSet<String>) -> Result<WavePlan> {
        let (changing, removed): (Vec<&str>, Vec<&str>) = self
            .changed_hosts()
            .into_iter()
            .partition(|host| self.target.contains_key(*host));
        let mut waves = Vec::new();
        for wave in self.choose_waves(changing, never_seen)? {
            if self.pools.iter().any(|pool| pool.is_exceeded_by(&wave)) {
                waves.extend(pools::split(&wave, self.pools, &(self.peers)(&wave)?));
            } else if !wave.is_empty() {
                waves.push(wave);
            }
        }
        match waves.last_mut() {
            Some(last) => last.extend(removed),
            None if removed.is_empty() => {}
            None => waves.push(removed),
        }
        waves.iter_mut().for_each(|wave| wave.sort_unstable());

        let ids_of = |wave: &Vec<&str>| {
            Vec::from_iter(
                wave.iter()
                    .map(|host| self.target.get(*host).map(|it| it.id)),
            )
        };
        let ids = Vec::from_iter(waves.iter().map(ids_of));
        Ok(WavePlan {
            digest: Digest::of(&serde_json::to_vec(&(&waves, ids))?),
            waves: waves
                .into_iter()
                .map(|wave| wave.into_iter().map(Into::into).collect())
                .collect(),
            never_seen: never_seen.clone(),
        })
    }

    /// The waves as the settings describe them, and then one of the hosts that are left.
    fn choose_waves<'h>(
        &self,
        mut left: Vec<&'h str>,
        never_seen: &BTreeSet<String>,
    ) -> Result<Vec<Vec<&'h str>>> {
        // The hash spreads a share over roles and sites, in the same way every time. A host that
        // has never checked in would be no use as a canary, so it comes last and is not counted.
        left.sort_by_cached_key(|host| (never_seen.contains(*host), Digest::of(host.as_bytes())));
        let count_seen = |hosts: &[&str]| hosts.partition_point(|host| !never_seen.contains(*host));
        let total = count_seen(&left);
        let mut waves = Vec::new();
        for wave in self.settings {
            let available = count_seen(&left);
            let mut take = |count: usize| left.drain(..count.min(available)).collect();
            waves.push(match wave {
                Wave::Percent(percent) => take((total * percent.get()).div_ceil(100)),
                Wave::Count(count) => take(count.get()),
                Wave::Rest => std::mem::take(&mut left),
                Wave::Hosts(selector) => {
                    let hosts = self
                        .target
                        .values()
                        .map(|record| (record.name.as_str(), record.scopes.as_slice()));
                    selector
                        .check(hosts)
                        .context("a wave of `rollout` is empty")?;
                    let matches = |host: &mut &str| {
                        self.target
                            .get(*host)
                            .is_some_and(|it| selector.matches(host, &it.scopes))
                    };
                    left.extract_if(.., matches).collect()
                }
            });
        }
        waves.push(left);
        Ok(waves)
    }
}
