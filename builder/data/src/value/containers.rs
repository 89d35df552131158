//! Lists and insertion-ordered maps.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use indexmap::IndexSet;
use serde::{Serialize, Serializer};

use super::{Summary, Value};

/// An immutable list, which derefs to a slice. A clone shares the items.
#[derive(Clone)]
pub struct List(Arc<ListData>);

struct ListData {
    items: Vec<Value>,
    summary: Summary,
}

impl List {
    pub(super) fn summary(&self) -> Summary {
        self.0.summary
    }
}

impl From<Vec<Value>> for List {
    fn from(items: Vec<Value>) -> Self {
        Self(Arc::new(ListData {
            summary: Summary::container(&items, 0),
            items,
        }))
    }
}

impl Deref for List {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0.items
    }
}

impl PartialEq for List {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || **self == **other
    }
}

impl fmt::Debug for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.items.fmt(f)
    }
}

/// The keys of a map, kept apart from its values so that maps of one shape share them.
#[derive(Clone, Debug, Default)]
pub struct Keys {
    names: IndexSet<Arc<str>, foldhash::fast::RandomState>,
    bytes: usize,
}

impl Keys {
    /// Where `key` is, in the order of insertion.
    pub fn position(&self, key: &str) -> Option<usize> {
        self.names.get_index_of(key)
    }

    /// The key's position, and whether it is new.
    pub fn insert(&mut self, key: Arc<str>) -> (usize, bool) {
        let bytes = key.len();
        let (position, new) = self.names.insert_full(key);
        self.bytes += if new { bytes } else { 0 };
        (position, new)
    }

    /// The keys, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Arc<str>> {
        self.names.iter()
    }
}

/// An immutable map that keeps its keys in order. A clone shares the entries.
#[derive(Clone)]
pub struct Map(Arc<MapData>);

struct MapData {
    keys: Arc<Keys>,
    values: Vec<Value>,
    summary: Summary,
}

impl Map {
    /// Pairs `keys` with `values` by position.
    pub fn from_parts(keys: Arc<Keys>, values: Vec<Value>) -> Self {
        debug_assert_eq!(keys.names.len(), values.len());
        Self(Arc::new(MapData {
            summary: Summary::container(&values, keys.bytes),
            keys,
            values,
        }))
    }

    /// How many entries it has.
    pub fn len(&self) -> usize {
        self.0.values.len()
    }

    /// Whether it has no entries.
    pub fn is_empty(&self) -> bool {
        self.0.values.is_empty()
    }

    /// The value under `key`.
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.0.values.get(self.0.keys.position(key)?)
    }

    /// The value at `path`, through nested maps and lists.
    pub fn get_path(&self, path: &[impl AsRef<str>]) -> Option<&Value> {
        let (first, rest) = path.split_first()?;
        self.get(first.as_ref())?.get_path(rest)
    }

    /// The entries, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Arc<str>, &Value)> {
        self.keys().zip(self.values())
    }

    /// The keys, in order.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = &Arc<str>> {
        self.0.keys.iter()
    }

    /// Its keys, for [`Map::from_parts`] to build another map of the same shape.
    pub fn shared_keys(&self) -> &Arc<Keys> {
        &self.0.keys
    }

    /// The values, in the order of their keys.
    pub fn values(&self) -> &[Value] {
        &self.0.values
    }

    /// This map with the entries of `other` added or replacing its own.
    pub fn overlaid(&self, other: &Map) -> Map {
        self.iter()
            .chain(other.iter())
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    }

    pub(super) fn summary(&self) -> Summary {
        self.0.summary
    }
}

impl Default for Map {
    fn default() -> Self {
        Self::from_parts(Arc::default(), Vec::new())
    }
}

/// A repeated key keeps its first position and its last value.
impl<K: Into<Arc<str>>> FromIterator<(K, Value)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, Value)>>(entries: I) -> Self {
        let entries = entries.into_iter();
        let mut keys = Keys::default();
        let mut values = Vec::with_capacity(entries.size_hint().0);
        keys.names.reserve(values.capacity());
        for (key, value) in entries {
            match keys.insert(key.into()) {
                (_, true) => values.push(value),
                (position, false) => values[position] = value,
            }
        }
        Self::from_parts(Arc::new(keys), values)
    }
}

/// Order counts, since it shows in whatever is rendered from the map.
impl PartialEq for Map {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.iter().eq(other.iter())
    }
}

impl Serialize for Map {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl fmt::Debug for Map {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
