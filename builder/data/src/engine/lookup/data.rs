//! One data file, parsed once and shared by every host that reads it.

use std::sync::Arc;

use indexmap::IndexMap;

use super::interpolate;
use crate::diagnostic::{Diagnostic, Span};
use crate::value::Value;
use crate::yaml::{Dialect, Kind, Tag, YamlNode};

/// The top-level keys of one Hiera data file.
#[derive(Default)]
pub struct DataFile(IndexMap<Arc<str>, DataEntry, foldhash::fast::RandomState>);

/// The value of one top-level key, before interpolation.
pub struct DataEntry {
    pub value: Value,
    /// Where the key is.
    pub span: Span,
    pub(super) node: YamlNode,
    pub(super) interpolates: bool,
    /// The error for a lookup that reaches this value, if eyaml encrypted a part of it.
    pub(super) ciphertext: Option<Diagnostic>,
}

impl DataFile {
    /// Reads a parsed file, which must be a map.
    pub fn new(root: &YamlNode, dialect: Dialect) -> Result<Self, Diagnostic> {
        let mut data = IndexMap::default();
        for entry in root.entries()? {
            let value = entry.value.to_value(dialect)?;
            let ciphertext = find_scalar(&entry.value, &is_ciphertext).map(|span| {
                Diagnostic::error(format!(
                    "`{}` is encrypted for `eyaml_lookup_key`, which imprint cannot run",
                    entry.name
                ))
                .at(&span.narrowed_to("ENC["))
                .help("encrypt it with `imprint secret` instead, as a `!secret` value")
            });
            let interpolates = find_scalar(&entry.value, &|text| text.contains("%{")).is_some();
            // Ruby reads `:name` as a symbol, which Puppet turns back into a name.
            let symbol = entry
                .name
                .strip_prefix(':')
                .filter(|_| entry.key.as_scalar().is_some_and(|key| key.plain));
            let name = symbol.map_or_else(|| entry.name.clone(), Arc::from);
            data.insert(
                name,
                DataEntry {
                    value,
                    span: entry.span(),
                    node: entry.value.clone(),
                    interpolates,
                    ciphertext,
                },
            );
        }
        Ok(Self(data))
    }

    /// The value of a top-level key.
    pub fn get(&self, key: &str) -> Option<&DataEntry> {
        self.0.get(key)
    }

    /// The top-level keys, in the order of the file.
    pub fn keys(&self) -> impl Iterator<Item = &Arc<str>> {
        self.0.keys()
    }
}

impl DataEntry {
    /// Keeps the value out of every line that is quoted from its file.
    pub(super) fn conceal(&self) {
        let mut unvisited = vec![&self.node];
        while let Some(node) = unvisited.pop() {
            match &node.kind {
                Kind::Scalar(_) => node.span.conceal(),
                Kind::List(items) => unvisited.extend(items.iter()),
                Kind::Map(entries) => unvisited.extend(entries.iter().map(|entry| &entry.value)),
            }
        }
    }

    /// Where `text` is written, as this value or as an item of it.
    pub fn locate_item(&self, text: &str) -> Option<&Span> {
        self.node
            .items()
            .iter()
            .find(|item| item.as_scalar().is_some_and(|it| &*it.text == text))
            .map(|item| &item.span)
    }

    /// Where the deepest key of `path` that this value has is written, and how many keys that is.
    pub(super) fn locate(&self, path: &[String]) -> (Span, usize) {
        self.node
            .locate(path)
            .unwrap_or_else(|| (self.span.clone(), 0))
    }

    /// The key paths that `lookup`, `hiera` and `alias` read, at `path` and below.
    pub(super) fn references(&self, path: &[String]) -> Vec<Vec<String>> {
        let mut found = Vec::new();
        let mut unvisited = Vec::from_iter(self.value.get_path(path));
        while let Some(value) = unvisited.pop() {
            match value {
                Value::String(text) => found.extend(interpolate::looked_up_keys(text)),
                Value::List(items) => unvisited.extend(items.iter().rev()),
                Value::Map(map) => unvisited.extend(map.values().iter().rev()),
                _ => {}
            }
        }
        found
    }
}

/// `ENC[PKCS7,...]`, or eyaml's older form without the method.
fn is_ciphertext(text: &str) -> bool {
    const SHORTEST_CIPHERTEXT: usize = 16;
    text.split("ENC[")
        .skip(1)
        .filter_map(|rest| rest.split_once(']'))
        .any(|(inside, _)| {
            let is_base64 =
                |c: char| c.is_ascii_alphanumeric() || c.is_ascii_whitespace() || "+/=".contains(c);
            match inside.split_once(',') {
                Some((method, _)) => method.starts_with(|c: char| c.is_ascii_uppercase()),
                None => inside.len() >= SHORTEST_CIPHERTEXT && inside.chars().all(is_base64),
            }
        })
}

fn find_scalar<'a>(node: &'a YamlNode, test: &impl Fn(&str) -> bool) -> Option<&'a Span> {
    match &node.kind {
        Kind::Scalar(scalar) => {
            (scalar.tag != Some(Tag::Secret) && test(&scalar.text)).then_some(&node.span)
        }
        Kind::List(items) => items.iter().find_map(|item| find_scalar(item, test)),
        Kind::Map(entries) => entries.iter().find_map(|entry| {
            find_scalar(&entry.key, test).or_else(|| find_scalar(&entry.value, test))
        }),
    }
}
