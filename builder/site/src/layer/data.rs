//! A layer's parameters and defaults, compiled for the overlay engine.

use crate::declare::LayerFile;
use imprint_data::diagnostic::Diagnostics;
use imprint_data::engine::overlay::{Rules, Tree};
use imprint_data::value::key_path;

/// The values that a layer gives, with their references unresolved.
pub struct LayerData {
    pub(crate) defaults: Tree,
    pub parameters: Tree,
    /// Some of it could not be read. References are then not resolved, since they would give false
    /// errors.
    pub(crate) incomplete: bool,
}

impl LayerData {
    pub(super) fn compile(declared: &LayerFile, problems: &mut Diagnostics) -> Self {
        let variables = declared.variables.by_key.iter();
        let defaults = variables
            .filter_map(|(key, variable)| Some((key_path(key), &variable.default.as_ref()?.0)));
        let defaults = problems.ok_or_report(Tree::defaults(defaults));
        let parameters = declared
            .parameters
            .as_ref()
            .map(|raw| Tree::compile(&raw.0, &Rules::NATIVE));
        let parameters = problems.ok_or_report(parameters.transpose());
        Self {
            incomplete: defaults.is_none() || parameters.is_none(),
            defaults: defaults.unwrap_or_default(),
            parameters: parameters.flatten().unwrap_or_default(),
        }
    }
}
