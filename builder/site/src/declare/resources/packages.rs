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
        /// `false` keeps imprint from lowering it or what it needs, as a database's data may demand.
        rollback: Option<bool>,
    }
}
