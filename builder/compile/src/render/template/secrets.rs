//! The secrets that a template reads, and which of them end up in what it gives.
//!
//! Reading is not using: a loop over a map reads every host's key, and prints one. A host must not
//! be sent the others, not even to blank them in its output.

use crate::render::UsedSecrets;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use imprint_data::diagnostic::Span;
use std::collections::{BTreeMap, BTreeSet};

/// A secret of this many bytes is not in a file by chance.
const UNMISTAKABLE_BYTES: usize = 16;

/// What one run of a template has read.
#[derive(Default)]
pub(crate) struct SecretReads {
    /// The places in the site of each text.
    places: BTreeMap<String, BTreeSet<String>>,
    /// The texts for which this run gets others.
    masked: BTreeSet<String>,
}

impl SecretReads {
    /// For a run that is to show whether `texts` matter.
    pub(super) fn masking(texts: &[&str]) -> Self {
        Self {
            masked: texts.iter().map(|&text| text.to_owned()).collect(),
            ..Self::default()
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    /// Notes a read, and returns what the template is to see.
    pub(super) fn read(&mut self, text: String, span: &Span) -> String {
        let shown = match self.masked.contains(&text) {
            true => text.chars().map(other_than).collect(),
            false => text.clone(),
        };
        self.places.entry(text).or_default().insert(span.place());
        shown
    }

    /// All that was read, for a run on placeholders, which cannot show what matters.
    pub(super) fn all_places(&self) -> UsedSecrets {
        UsedSecrets {
            places: self.places.values().flatten().cloned().collect(),
            values: BTreeSet::new(),
        }
    }

    /// The secrets on which `output` depends. `matter` tells whether it changes when some are masked.
    pub(super) fn used_in(&self, output: &[u8], matter: impl Fn(&[&str]) -> bool) -> UsedSecrets {
        let output = String::from_utf8_lossy(output);
        let (mut needed, unsure): (Vec<&str>, Vec<&str>) = (self.places.keys())
            .map(String::as_str)
            .partition(|text| text.len() >= UNMISTAKABLE_BYTES && output.contains(text));
        add_those_that_matter(&unsure, &matter, &mut needed);
        let mut used = UsedSecrets::default();
        for text in needed {
            used.places.extend(self.places[text].iter().cloned());
            // A file that has only a piece of a secret, or its length, does not give away the rest.
            if holds_whole(&output, text) {
                used.values.insert(text.to_owned());
            }
        }
        used
    }
}

fn other_than(character: char) -> char {
    if character == '~' { '^' } else { '~' }
}

/// Halves `texts`, so that a few among many take a few runs.
fn add_those_that_matter<'a>(
    texts: &[&'a str],
    matter: &impl Fn(&[&str]) -> bool,
    needed: &mut Vec<&'a str>,
) {
    if texts.is_empty() || !matter(texts) {
        return;
    }
    if let [text] = texts {
        return needed.push(text);
    }
    let (first, second) = texts.split_at(texts.len() / 2);
    let before = needed.len();
    add_those_that_matter(first, matter, needed);
    add_those_that_matter(second, matter, needed);
    // They matter only together, as two that are compared with each other may.
    if needed.len() == before {
        needed.extend(texts);
    }
}

/// Whether `output` has all of `text`, even if quoted, indented or encoded.
fn holds_whole(output: &str, text: &str) -> bool {
    let letters = |text: &str| String::from_iter(text.chars().filter(|it| it.is_alphanumeric()));
    let as_json = serde_json::Value::from(text).to_string();
    // `tojson` also escapes what would mean something in HTML.
    let as_json = "<>&'".chars().fold(as_json, |json, it| {
        json.replace(it, &format!("\\u{:04x}", u32::from(it)))
    });
    let as_url = minijinja::filters::urlencode(&text.into()).unwrap_or_default();
    let has_letters_of = |form: &str| {
        let wanted = letters(form);
        !wanted.is_empty() && letters(output).contains(&wanted)
    };
    output.contains(text.trim())
        || output.contains(&BASE64_STANDARD.encode(text))
        || [text, &as_json, &as_url].into_iter().any(has_letters_of)
}
