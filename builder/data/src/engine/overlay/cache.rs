//! Hosts share their first layers, so those are merged once.

use parking_lot::RwLock;

use foldhash::HashMap;

use super::Tree;

/// Merges that are remembered at most, counted by the entries of their top-level maps.
const CAPACITY: usize = 2_000_000;
const COST_OF_A_MERGE: usize = 64;

/// Caches merged trees, for all the hosts of a site.
#[derive(Default)]
pub struct MergeCache(RwLock<Merges>);

#[derive(Default)]
struct Merges {
    by_addresses: HashMap<(usize, usize), Merge>,
    cost: usize,
}

struct Merge {
    result: Tree,
    /// Held so that no other tree can take their addresses.
    _inputs: [Tree; 2],
}

impl MergeCache {
    /// Merges layers that many hosts share, from general to specific. A host's own layer goes on
    /// top with [`Tree::merged`], since the cache keeps its inputs alive.
    pub fn merge<'a>(&self, layers: impl IntoIterator<Item = &'a Tree>) -> Tree {
        layers.into_iter().fold(Tree::default(), |earlier, later| {
            self.merge_two(earlier, later)
        })
    }

    fn merge_two(&self, earlier: Tree, later: &Tree) -> Tree {
        if earlier.is_empty() || later.is_empty() {
            return earlier.merged(later);
        }
        let addresses = (earlier.0.address(), later.0.address());
        if let Some(known) = self.0.read().by_addresses.get(&addresses) {
            return known.result.clone();
        }
        let result = earlier.merged(later);
        let mut merges = self.0.write();
        if merges.cost > CAPACITY {
            return result;
        }
        merges.cost += COST_OF_A_MERGE + result.0.as_map().map_or(0, |map| map.children.len());
        let merge = Merge {
            result,
            _inputs: [earlier, later.clone()],
        };
        merges
            .by_addresses
            .entry(addresses)
            .or_insert(merge)
            .result
            .clone()
    }
}
