//! Checks a host's parameters against the `variables:` of its layers.

use super::{Values, layer_trees};
use crate::classify::HostScope;
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_data::engine::overlay::origins;
use imprint_data::value::key_path;

/// Reports each parameter that breaks its declaration, or is required and missing.
pub fn check_variables(scope: &HostScope, values: &Values, problems: &mut Diagnostics) {
    for (key, variable) in scope
        .active_layers()
        .flat_map(|layer| &layer.declared.variables.by_key)
    {
        let path = key_path(key);
        match values
            .parameters
            .get_path(&path)
            .filter(|value| !value.is_null())
        {
            Some(value) => {
                let Some(must) = variable.violation(value) else {
                    continue;
                };
                let set_at = origins(layer_trees(scope), &path)
                    .pop()
                    .map(|origin| origin.span);
                let problem = Diagnostic::error(format!("`{key}` must be {must}"));
                let shown: String = value.to_string().chars().take(60).collect();
                let problem = match &set_at {
                    Some(span) => problem.at(span).also(&variable.span, "declared here"),
                    None => problem.at(&variable.span),
                };
                problems.push(problem.label(format!("it is {}: {shown}", value.kind())));
            }
            None if variable.required => {
                let own_file = scope
                    .layers
                    .last()
                    .and_then(|layer| layer.file_name())
                    .unwrap_or("the host's file");
                let problem =
                    Diagnostic::error(format!("`{key}` is required, and no layer sets it"))
                        .at(&variable.span);
                problems.push(problem.help(format!(
                    "set it under `parameters:`, for example in {own_file}"
                )));
            }
            None => {}
        }
    }
}
