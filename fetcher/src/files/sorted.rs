//! Finding paths in maps that are sorted by them.

use imprint_format::HostPath;
use std::borrow::Borrow;
use std::cmp::Ordering;
use std::collections::btree_map::{BTreeMap, Iter};
use std::iter::Peekable;
use std::ops::Bound;

/// The entries of `map` that lie below `folder`.
pub fn below<'a, T>(
    map: &'a BTreeMap<HostPath, T>,
    folder: &str,
) -> impl Iterator<Item = (&'a HostPath, &'a T)> + use<'a, T> {
    // `0` is the character after `/`.
    let first = format!("{folder}/");
    let end = format!("{folder}0");
    map.range::<str, _>((
        Bound::Included(first.as_str()),
        Bound::Excluded(end.as_str()),
    ))
}

/// Looks up paths that come in rising order, in one pass over a map.
pub struct Cursor<'a, K, V>(Peekable<Iter<'a, K, V>>);

impl<'a, K: Borrow<str>, V> Cursor<'a, K, V> {
    pub fn new(map: &'a BTreeMap<K, V>) -> Self {
        Self(map.iter().peekable())
    }

    pub fn seek(&mut self, path: &str) -> Option<&'a V> {
        loop {
            match self.0.peek()?.0.borrow().cmp(path) {
                Ordering::Less => self.0.next(),
                Ordering::Equal => return self.0.next().map(|(_, value)| value),
                Ordering::Greater => return None,
            };
        }
    }
}
