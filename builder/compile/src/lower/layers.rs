//! Layers as a host knows them, with the parameters that `uses:` passes to their scripts.

use super::Lowering;
use imprint_data::diagnostic::Diagnostic;
use imprint_data::value::key_path;
use imprint_format::bundle;
use imprint_site::layer::Layer;
use std::collections::BTreeMap;

/// Scripts get these from `fetch`, so no parameter may take their names.
const RESERVED_VARIABLES: &[&str] = &[
    "ROOT",
    "HOST",
    "ROLE",
    "LAYER",
    "ENVIRONMENT",
    "STAGE",
    "SCRIPTS",
    "STEP",
    "FILE",
    "CHANGED",
    "CHANGED_FILE",
    "LOCKED",
];

impl Lowering<'_> {
    pub(super) fn layer(&mut self, layer: &Layer) -> bundle::Layer {
        let mut uses = BTreeMap::new();
        for key in &layer.declared.uses {
            let used = self.used_value(key).and_then(|(variable, value)| {
                match uses.insert(variable.clone(), value.clone()) {
                    Some(other) if other != value => Err(Diagnostic::error(format!(
                        "another parameter is passed as {variable} too"
                    ))),
                    _ => Ok(()),
                }
            });
            self.problems.extend(used.err().map(|problem| {
                if problem.path().is_some() {
                    problem
                } else {
                    problem.at(&key.span)
                }
            }));
        }
        bundle::Layer {
            name: layer.name.clone(),
            role: layer.role().cloned(),
            uses,
        }
    }

    /// `web:port` is passed as `IMPRINT_WEB_PORT`.
    fn used_value(&mut self, key: &str) -> Result<(String, String), Diagnostic> {
        let path = key_path(key);
        let values = &self.context.values;
        let value = values.get(&path).ok_or_else(|| {
            let (name, above) = path
                .split_last()
                .map_or((key, &[][..]), |(name, above)| (name.as_str(), above));
            let siblings = if above.is_empty() {
                Some(&values.parameters)
            } else {
                values.get(above).and_then(|it| it.as_map())
            };
            Diagnostic::error(format!("no parameter `{key}`"))
                .suggest(name, siblings.iter().flat_map(|map| map.keys()))
        })?;
        let name = path
            .join("_")
            .replace("::", "_")
            .replace(|c: char| !c.is_ascii_alphanumeric(), "_")
            .to_ascii_uppercase();
        if RESERVED_VARIABLES.contains(&&*name) {
            return Err(Diagnostic::error(format!(
                "`{key}` would be passed as IMPRINT_{name}, which scripts get already"
            )));
        }
        let text = if value.is_null() {
            String::new()
        } else {
            self.renderer
                .secret_mode
                .text(value, &mut self.dependencies.secrets)?
        };
        match text.contains('\0') {
            true => Err(Diagnostic::error(
                "a value with a NUL cannot be passed to a script",
            )),
            false => Ok((format!("IMPRINT_{name}"), text)),
        }
    }
}
