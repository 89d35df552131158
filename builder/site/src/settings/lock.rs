//! `lock:` in `imprint.yml`.

use imprint_data::typed::Spanned;
use schemars::JsonSchema;
use serde::Deserialize;
use std::collections::BTreeMap;

/// What `imprint.lock` covers besides the declared packages.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LockSettings {
    /// Packages to patch wherever they are installed, by OS: `debian`, `debian/12` or `debian/12 arm64`.
    pub also: BTreeMap<String, Vec<Spanned<String>>>,
}
