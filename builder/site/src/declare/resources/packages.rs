//! `packages:`.

use super::Overlay;
use schemars::JsonSchema;
use serde::Deserialize;

resource! {
    /// A package to install or remove.
    Package {
        /// The exact version, as the package manager spells it.
        version: Option<String>,
        absent: Option<bool>,
    }
}
