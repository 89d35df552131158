//! Takes the secrets out of the diff of a file that holds some.

use crate::assemble::Host;
use crate::render::{Item, PLACEHOLDER_PATTERN};
use imprint_data::value::REDACTED;

use std::borrow::Cow;
use std::collections::HashSet;

/// How the secrets in both sides of a comparison are written.
#[derive(Clone, Copy)]
pub(super) enum Secrets<'a> {
    Placeholders,
    Plain {
        /// The same host, assembled with placeholders.
        public: &'a Host,
        values: &'a [&'a str],
    },
}

/// `text` with every placeholder the same, whichever ciphertext it stands for.
pub(super) fn without_placeholders(text: &str) -> Cow<'_, str> {
    PLACEHOLDER_PATTERN.replace_all(text, REDACTED)
}

impl Secrets<'_> {
    /// Blanks the unified `diff` of the file for whose items `is_it` holds.
    ///
    /// A template can turn a secret into something that no search would find, so among plain secrets
    /// a line is shown only if the site gives it without a key too.
    pub(super) fn blank(self, diff: &str, is_it: &dyn Fn(&Item) -> bool) -> String {
        let Self::Plain { public, values } = self else {
            return without_placeholders(diff).into_owned();
        };
        let items = public.scopes.iter().flat_map(|scope| scope.files.iter());
        let texts: Vec<String> = items
            .filter(|item| is_it(item))
            .filter_map(|item| item.body.read().ok())
            .map(|bytes| without_placeholders(&String::from_utf8_lossy(&bytes)).into_owned())
            .collect();
        let known: HashSet<&str> = texts
            .iter()
            .flat_map(|it| it.split_terminator('\n'))
            .collect();
        let blank_line = |line: &str| {
            let Some(text) = line.strip_prefix([' ', '+', '-']) else {
                let is_note = line.starts_with("@@ ") || line.starts_with("\\ No newline");
                // A carriage return ends a line of the diff too, and what follows may be anything.
                return format!(
                    "{}\n",
                    if is_note && !line.contains('\r') {
                        line
                    } else {
                        REDACTED
                    }
                );
            };
            let blanked = values
                .iter()
                .fold(text.to_owned(), |it, value| it.replace(value, REDACTED));
            let shown = [text, &blanked].into_iter().find(|it| known.contains(it));
            format!("{}{}\n", &line[..1], shown.unwrap_or(REDACTED))
        };
        diff.split_terminator('\n').map(blank_line).collect()
    }
}
