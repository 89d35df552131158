//! Which host gets a release in which wave.

use anyhow::{Context, Result};
use imprint_format::Digest;
use imprint_publish::release::{Records, changed_hosts};
use imprint_site::settings::Wave;
use std::collections::BTreeSet;

/// No wave is empty. The same inputs give the same plan, which is how a rollout resumes.
pub struct WavePlan {
    pub waves: Vec<Vec<String>>,
    pub(crate) digest: Digest,
}

impl WavePlan {
    /// `base` is the release before the rollout; `live` differs from it once a wave is out.
    pub fn new(
        settings: &[Wave],
        base: &Records,
        live: &Records,
        target: &Records,
    ) -> Result<Self> {
        let changed = BTreeSet::from_iter(
            [base, live]
                .into_iter()
                .flat_map(|old| changed_hosts(old, target)),
        );
        let (mut left, gone): (Vec<&str>, Vec<&str>) = changed
            .into_iter()
            .partition(|host| target.contains_key(*host));
        // By hash, so that a share is spread over roles and sites, and is the same every time.
        left.sort_by_cached_key(|host| Digest::of(host.as_bytes()));
        let total = left.len();
        let mut waves = Vec::new();
        for wave in settings {
            let mut take = |count: usize| left.drain(..count.min(left.len())).collect();
            waves.push(match wave {
                Wave::Percent(percent) => take((total * percent.get()).div_ceil(100)),
                Wave::Count(count) => take(count.get()),
                Wave::Rest => take(total),
                Wave::Hosts(selector) => {
                    let hosts = target
                        .values()
                        .map(|record| (record.name.as_str(), record.scopes.as_slice()));
                    selector
                        .check(hosts)
                        .context("a wave of `rollout` is empty")?;
                    let matches = |host: &mut &str| {
                        target
                            .get(*host)
                            .is_some_and(|it| selector.matches(host, &it.scopes))
                    };
                    left.extract_if(.., matches).collect()
                }
            });
        }
        waves.push(left);
        waves.retain(|wave: &Vec<&str>| !wave.is_empty());
        match waves.last_mut() {
            Some(last) => last.extend(gone),
            None => waves.extend(Some(gone).filter(|gone| !gone.is_empty())),
        }
        waves.iter_mut().for_each(|wave| wave.sort_unstable());

        let with_ids = |wave: &Vec<&str>| {
            Vec::from_iter(wave.iter().map(|host| target.get(*host).map(|it| it.id)))
        };
        let digest = Digest::of(&serde_json::to_vec(&(
            &waves,
            Vec::from_iter(waves.iter().map(with_ids)),
        ))?);
        Ok(Self {
            waves: waves
                .into_iter()
                .map(|wave| wave.into_iter().map(Into::into).collect())
                .collect(),
            digest,
        })
    }
}
