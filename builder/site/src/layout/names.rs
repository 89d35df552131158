//! Hosts by their full or short names, in any letter case.

use std::sync::Arc;

use foldhash::HashMap;

use crate::classify::short_name;
use imprint_data::diagnostic::Diagnostic;

#[derive(Default)]
pub(crate) struct HostNames {
    /// In lower case, sorted.
    pub all: Vec<Arc<str>>,
    by_short_name: HashMap<String, Vec<Arc<str>>>,
}

impl HostNames {
    pub(crate) fn new<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut all: Vec<Arc<str>> = names
            .into_iter()
            .map(|name| name.to_lowercase().into())
            .collect();
        all.sort_unstable();
        all.dedup();
        let mut by_short_name: HashMap<String, Vec<Arc<str>>> = HashMap::default();
        all.iter().for_each(|name| {
            by_short_name
                .entry(short_name(name).to_owned())
                .or_default()
                .push(name.clone())
        });
        Self { all, by_short_name }
    }

    /// The hosts that `name` could mean.
    pub(crate) fn matching(&self, name: &str) -> &[Arc<str>] {
        let name = name.to_lowercase();
        match self.all.binary_search_by(|host| (**host).cmp(&name)) {
            Ok(position) => &self.all[position..=position],
            Err(_) => self.by_short_name.get(&name).map_or(&[], Vec::as_slice),
        }
    }

    /// The error for a name that could mean more than one host.
    pub(crate) fn ambiguity(&self, name: &str) -> Option<Diagnostic> {
        let [one, other, ..] = self.matching(name) else {
            return None;
        };
        Some(
            Diagnostic::error(format!("`{name}` could mean {one} or {other}"))
                .help("write the full name"),
        )
    }
}
