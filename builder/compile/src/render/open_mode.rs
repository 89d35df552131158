//! Keeps a secret from being opened to everyone by a mode that was stated for other content.

use super::plan::PendingItem;
use super::{Context, RenderedChunk, compose};
use imprint_data::diagnostic::{Diagnostic, Span};
use imprint_data::value::{SecretPart, Value};
use imprint_data::yaml::Dialect;
use imprint_site::layer::Layer;
use std::sync::Arc;

/// Fails if everyone could read a secret, by a mode that was not stated for it.
pub(super) fn check(
    context: &Context,
    pending: &PendingItem,
    made: &[RenderedChunk],
) -> Result<(), Diagnostic> {
    let Some((mode, entry)) = pending.open_mode.as_ref().zip(pending.item.entry()) else {
        return Ok(());
    };
    let by_part = || {
        let mut unforeseen = pending.parts.iter().zip(made).skip(mode.parts);
        let (part, _) = unforeseen.find(|(_, made)| made.secret)?;
        let file = part.file.as_ref().map(|file| file.name.to_string());
        Some(file.or(pending.place.clone()).unwrap_or_default())
    };
    let by_include = || {
        let mut included = made.iter().flat_map(|it| &it.included);
        let file =
            included.find(|file| compose::comes_after(context.scope(), file, &mode.layer))?;
        Some(file.name.to_string())
    };
    let by_parameter = || later_layer_with_secret(context, &mode.layer, made);
    let Some(origin) = by_part().or_else(by_include).or_else(by_parameter) else {
        return Ok(());
    };
    let path = &entry.path;
    Err(Diagnostic::error(format!(
        "everyone could read the secret in {path}, by a mode that was stated for other content"
    ))
    .at(&mode.span)
    .note(format!("the secret comes by {origin}"))
    .help(format!(
        "state the mode in that layer too, such as `files: {{{path}: {{mode: 0600}}}}`"
    )))
}

/// The file of the last layer after `layer` that holds, or refers to, a secret which `made` read.
fn later_layer_with_secret(
    context: &Context,
    layer: &Arc<Layer>,
    made: &[RenderedChunk],
) -> Option<String> {
    let mut read = Vec::new();
    for value in made.iter().flat_map(|it| &it.secret_values) {
        add_secrets(value, &mut read);
    }
    let parameters = Value::from(context.values.parameters.clone());
    let layers = context.scope().layers.iter().rev();
    let mut later = layers.take_while(|it| !Arc::ptr_eq(it, layer));
    later.find_map(|later| {
        let file = later.file_name()?;
        let mut given = Vec::new();
        let stated = later.declared.parameters.as_ref();
        if let Some(stated) = stated.and_then(|it| it.0.to_value(Dialect::Native).ok()) {
            add_stated_secrets(&stated, &parameters, &mut given);
        }
        let is_its = |span: &Span| span.path() == file || given.contains(span);
        read.iter().any(is_its).then(|| file.to_owned())
    })
}

/// Adds the secrets that `resolved` has under the keys which a layer has `stated`.
fn add_stated_secrets(stated: &Value, resolved: &Value, found: &mut Vec<Span>) {
    let Value::Map(stated) = stated else {
        return add_secrets(resolved, found);
    };
    for (key, inner) in stated.iter() {
        if let Some(resolved) = resolved.get(key.trim_start_matches(['~', '='])) {
            add_stated_secrets(inner, resolved, found);
        }
    }
}

/// Adds where each secret within `value` is written.
fn add_secrets(value: &Value, found: &mut Vec<Span>) {
    match value {
        Value::List(items) => items.iter().for_each(|it| add_secrets(it, found)),
        Value::Map(map) => map.iter().for_each(|(_, it)| add_secrets(it, found)),
        Value::Secret(secret) => {
            found.extend(secret.parts().iter().filter_map(|part| match part {
                SecretPart::Encrypted { span, .. } | SecretPart::Sensitive { span, .. } => {
                    Some(span.clone())
                }
                SecretPart::Plain(_) => None,
            }))
        }
        _ => {}
    }
}
