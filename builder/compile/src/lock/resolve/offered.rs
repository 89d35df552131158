//! All the packages that a solver can choose from.

use super::relations;
use crate::lock::Locked;
use crate::lock::request::Platform;
use std::collections::BTreeMap;
use std::sync::Arc;

pub(super) struct Offered {
    platform: Platform,
    /// The versions of each, by [`Platform::key`].
    by_key: BTreeMap<String, Vec<Arc<Locked>>>,
}

impl Offered {
    pub(super) fn new(platform: &Platform) -> Self {
        Self {
            platform: platform.clone(),
            by_key: BTreeMap::new(),
        }
    }

    /// The first archive of a version stands. A later repository that has the same bytes is noted
    /// as one more place to get them.
    pub(super) fn add(&mut self, package: Locked) {
        let key = self.platform.key(&package.name, &package.architecture);
        let versions = self.by_key.entry(key).or_default();
        match versions.iter_mut().find(|it| it.id() == package.id()) {
            None => versions.push(package.into()),
            Some(known) if known.sha256 == package.sha256 => {
                Arc::make_mut(known).from.extend(package.from);
            }
            Some(_) => {}
        }
    }

    pub(super) fn versions(&self, key: &str) -> &[Arc<Locked>] {
        self.by_key.get(key).map_or(&[], Vec::as_slice)
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &String> {
        self.by_key.keys()
    }

    pub(super) fn all(&self) -> impl Iterator<Item = (&String, &Arc<Locked>)> {
        let keys = self.by_key.iter();
        keys.flat_map(|(key, versions)| versions.iter().map(move |it| (key, it)))
    }

    /// The keys of the packages that answer to `name`.
    pub(super) fn providers(&self, name: &str) -> Vec<&String> {
        let provides = |package: &Locked| {
            package.field("Provides").contains(name)
                && relations::provided(package).any(|it| it == name)
        };
        let found = self.all().filter(|(_, package)| provides(package));
        let mut keys: Vec<_> = found.map(|(key, _)| key).collect();
        keys.dedup();
        keys
    }
}
