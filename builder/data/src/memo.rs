//! A cache that threads share, in which each value is computed once.

use parking_lot::RwLock;
use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::{Arc, OnceLock};

/// A thread-safe cache. The default one has no size limit.
pub struct Memo<K, V> {
    cells: RwLock<foldhash::HashMap<K, Arc<OnceLock<V>>>>,
    capacity: usize,
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self::bounded(usize::MAX)
    }
}

impl<K, V> Memo<K, V> {
    /// A cache that is cleared when it is full, so that keys which are never used again cannot fill
    /// the memory.
    pub fn bounded(capacity: usize) -> Self {
        Self {
            cells: RwLock::default(),
            capacity,
        }
    }
}

impl<K: Hash + Eq, V: Clone> Memo<K, V> {
    /// The value for `key`, computed by `make` if it is missing. Other threads that want `key`
    /// wait, so `make` must not use rayon, which could run one of those waiters on this very
    /// thread.
    pub fn get_or_make<Q>(&self, key: &Q, make: impl FnOnce() -> V) -> V
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        if let Some(value) = self.get(key) {
            return value;
        }
        let cell = {
            let mut cells = self.cells.write();
            if cells.len() >= self.capacity {
                cells.clear();
            }
            cells.entry(key.to_owned()).or_default().clone()
        };
        cell.get_or_init(make).clone()
    }

    /// Like [`Memo::get_or_make`], but no thread waits, so `make` may use rayon. Several threads
    /// may each compute the value, and the first is kept.
    pub fn get_or_race<Q>(&self, key: &Q, make: impl FnOnce() -> V) -> V
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        self.get(key).unwrap_or_else(|| {
            let made = make();
            self.get_or_make(key, || made)
        })
    }

    fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.cells.read().get(key)?.get().cloned()
    }
}
