//! `repositories:`.

use super::Overlay;
use imprint_data::typed::Spanned;
use schemars::JsonSchema;
use serde::Deserialize;

resource! {
    /// A source of packages: for apt if it has `suites`, and otherwise for dnf.
    Repository {
        /// An `http:`, `https:` or `file:` URL.
        url: Option<Spanned<String>>,
        /// For apt, such as `bookworm`. A flat repository has a path that ends in a slash, such as `./`.
        suites: Option<Vec<Spanned<String>>>,
        /// For apt, such as `main`.
        components: Option<Vec<Spanned<String>>>,
        /// For apt, those that it has. The first is taken for a host with no `architecture` fact.
        architectures: Option<Vec<Spanned<String>>>,
        /// A file of a layer's folder, with the OpenPGP keys that may sign it.
        key: Option<Spanned<String>>,
        /// `true` accepts an index that is not signed.
        trusted: Option<bool>,
        /// For apt, `false` accepts an index that has expired, as a snapshot's has.
        check_valid_until: Option<bool>,
        absent: Option<bool>,
    }
}
