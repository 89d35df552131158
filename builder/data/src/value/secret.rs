//! Text with encrypted parts. Only rendering decrypts it.

use std::fmt;
use std::sync::Arc;

use super::{REDACTED, Value};
use crate::diagnostic::Span;

/// Text of which at least one part is encrypted or sensitive.
#[derive(Clone, PartialEq)]
pub struct Secret(Arc<[SecretPart]>);

/// One part of a [`Secret`].
#[derive(Clone, PartialEq)]
pub enum SecretPart {
    Plain(Arc<str>),
    /// `armor` is the text that followed `!secret`.
    Encrypted {
        armor: Arc<str>,
        span: Span,
    },
    /// Text or a number that lies in the site unencrypted, and that Hiera marks `Sensitive`.
    Sensitive {
        value: Value,
        span: Span,
    },
}

impl Secret {
    pub(crate) fn encrypted(armor: Arc<str>, span: Span) -> Self {
        Self(Arc::new([SecretPart::Encrypted { armor, span }]))
    }

    /// `value`, with each text and number in it made a secret. Keys, booleans and nulls stay.
    pub(crate) fn make_sensitive(value: &Value, span: &Span) -> Value {
        match value {
            Value::Null | Value::Bool(_) | Value::Secret(_) => value.clone(),
            Value::List(items) => {
                let items = items.iter();
                items.map(|item| Self::make_sensitive(item, span)).collect()
            }
            Value::Map(map) => {
                let entries = map.iter();
                let hidden = entries.map(|(key, it)| (key.clone(), Self::make_sensitive(it, span)));
                Value::Map(hidden.collect())
            }
            _ => Value::Secret(Self(Arc::new([SecretPart::Sensitive {
                value: value.clone(),
                span: span.clone(),
            }]))),
        }
    }

    /// The number, if this is a sensitive one.
    pub fn number(&self) -> Option<&Value> {
        match self.parts() {
            [SecretPart::Sensitive { value, .. }] if value.as_str().is_none() => Some(value),
            _ => None,
        }
    }

    /// The parts, in order.
    pub fn parts(&self) -> &[SecretPart] {
        &self.0
    }

    pub(super) fn stored_len(&self) -> usize {
        let length = |part: &SecretPart| match part {
            SecretPart::Plain(text) | SecretPart::Encrypted { armor: text, .. } => {
                size_of::<SecretPart>() + text.len()
            }
            SecretPart::Sensitive { value, .. } => size_of::<SecretPart>() + value.expanded_size(),
        };
        self.0.iter().map(length).sum()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(REDACTED)
    }
}

/// Joins pieces into a string, which is a secret if any piece was.
pub(crate) struct TextBuilder {
    parts: Vec<SecretPart>,
    text: String,
}

impl Default for TextBuilder {
    fn default() -> Self {
        const USUAL_BYTES: usize = 64;
        Self {
            parts: Vec::new(),
            text: String::with_capacity(USUAL_BYTES),
        }
    }
}

impl TextBuilder {
    /// Where plain text is appended.
    pub(crate) fn text(&mut self) -> &mut String {
        &mut self.text
    }

    pub(crate) fn push_secret(&mut self, secret: &Secret) {
        self.end_plain_part();
        self.parts.extend_from_slice(secret.parts());
    }

    pub(crate) fn finish(mut self) -> Value {
        if self.parts.is_empty() {
            return self.text.into();
        }
        self.end_plain_part();
        Secret(self.parts.into()).into()
    }

    fn end_plain_part(&mut self) {
        if !self.text.is_empty() {
            self.parts
                .push(SecretPart::Plain(std::mem::take(&mut self.text).into()));
        }
    }
}
