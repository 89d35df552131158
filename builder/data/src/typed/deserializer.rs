//! The serde side of [`super::deserialize_valid_parts`].

use super::{Input, References, Shape, capture};
use crate::diagnostic::{Diagnostic, Span};
use serde::de::{self, DeserializeSeed, IntoDeserializer, Visitor};
use std::fmt;
use std::sync::Arc;

/// Names a map entry. The name is needed because all keys from one reference share a place.
type EntryId = (Span, Arc<str>);

#[derive(Debug)]
pub(crate) struct Failure {
    pub diagnostic: Diagnostic,
    /// The innermost map entry that holds the error.
    pub entry: Option<EntryId>,
    pub missing_key: bool,
}

impl Failure {
    fn at(mut self, span: &Span) -> Self {
        if self.diagnostic.path().is_none() {
            self.diagnostic = self.diagnostic.at(span);
        }
        self
    }

    fn within(mut self, entry: &EntryId) -> Self {
        self.entry.get_or_insert_with(|| entry.clone());
        self.at(&entry.0)
    }
}

impl From<Diagnostic> for Failure {
    fn from(diagnostic: Diagnostic) -> Self {
        Self {
            diagnostic,
            entry: None,
            missing_key: false,
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.diagnostic.fmt(f)
    }
}

impl std::error::Error for Failure {}

impl de::Error for Failure {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Diagnostic::error(message.to_string()).into()
    }

    fn unknown_variant(name: &str, known: &'static [&'static str]) -> Self {
        unknown("value", name, known).into()
    }

    fn missing_field(name: &'static str) -> Self {
        Self {
            missing_key: true,
            ..Self::custom(format!("`{name}` is missing"))
        }
    }
}

fn unknown(what: &str, name: &str, known: &[&str]) -> Diagnostic {
    let list = known
        .iter()
        .map(|name| format!("`{name}`"))
        .collect::<Vec<_>>()
        .join(", ");
    Diagnostic::error(format!("unknown {what} `{name}`"))
        .suggest(name, known)
        .note(format!("expected one of {list}"))
}

#[derive(Clone, Copy)]
pub(super) struct Rules<'a> {
    pub references: References<'a>,
    pub left_out: &'a [EntryId],
}

pub(crate) struct Deserializer<'a> {
    pub input: Input,
    pub rules: Rules<'a>,
    pub ignored: &'a [&'a str],
}

impl<'a> Deserializer<'a> {
    fn inner(input: Input, rules: Rules<'a>) -> Self {
        Self {
            input,
            rules,
            ignored: &[],
        }
    }

    fn evaluated(&self) -> Result<Input, Diagnostic> {
        self.input.clone().evaluated(self.rules.references)
    }

    fn scalar<T: std::str::FromStr>(&self, what: &str) -> Result<T, Diagnostic> {
        let input = self.evaluated()?;
        input
            .text()
            .ok()
            .and_then(|text| text.parse().ok())
            .ok_or_else(|| input.expected(what))
    }

    fn placed<T>(&self, result: Result<T, Failure>) -> Result<T, Failure> {
        result.map_err(|failure| failure.at(self.input.span()))
    }

    fn entries(&self, fields: Option<&'static [&'static str]>) -> Result<Entries<'a>, Diagnostic> {
        let input = self.evaluated()?;
        let entries = match input.shape() {
            Shape::Map(entries) => entries,
            Shape::Nothing => Vec::new(),
            _ => return Err(input.expected("a map of `key: value` lines")),
        };
        Ok(Entries {
            entries: entries.into_iter(),
            current: None,
            fields,
            rules: self.rules,
            ignored: self.ignored,
        })
    }
}

macro_rules! numbers {
    ($visit:ident, $what:literal: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
            self.placed(visitor.$visit(self.scalar($what)?))
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Deserializer<'_> {
    type Error = Failure;

    numbers!(visit_u64, "a whole number that is not negative": deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    numbers!(visit_i64, "a whole number": deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);
    numbers!(visit_f64, "a number": deserialize_f32 deserialize_f64);
    serde::forward_to_deserialize_any!(char bytes byte_buf unit unit_struct tuple tuple_struct);

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        match self.evaluated()?.shape() {
            Shape::Nothing => self.placed(visitor.visit_unit()),
            Shape::Scalar(_) | Shape::Secret => self.deserialize_str(visitor),
            Shape::List(_) => self.deserialize_seq(visitor),
            Shape::Map(_) => self.deserialize_map(visitor),
        }
    }

    /// `yes` and `no` are not ambiguous where only a boolean can stand.
    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        let input = self.evaluated()?;
        match input
            .text()
            .ok()
            .and_then(|text| super::scalars::boolean(&text))
        {
            Some(value) => visitor.visit_bool(value),
            None => Err(input.expected("`true` or `false`").into()),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        self.placed(visitor.visit_str(&self.evaluated()?.text()?))
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        self.deserialize_str(visitor)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        self.deserialize_str(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        visitor.visit_unit()
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        match self.evaluated().map(|input| input.shape()) {
            Ok(Shape::Nothing) => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Failure> {
        let span = self.input.span().clone();
        capture::capture(name, &self.input, self.rules.references)?;
        visitor
            .visit_newtype_struct(self)
            .map_err(|failure| failure.at(&span))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        let items = self.input.clone().items(self.rules.references)?.into_iter();
        self.placed(visitor.visit_seq(Items {
            items,
            rules: self.rules,
        }))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        self.placed(visitor.visit_map(self.entries(None)?))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Failure> {
        self.placed(visitor.visit_map(self.entries(Some(fields))?))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Failure> {
        self.placed(visitor.visit_enum(self.evaluated()?.text()?.into_deserializer()))
    }
}

struct Items<'a> {
    items: std::vec::IntoIter<Input>,
    rules: Rules<'a>,
}

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Failure;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Failure> {
        let Some(item) = self.items.next() else {
            return Ok(None);
        };
        let span = item.span().clone();
        seed.deserialize(Deserializer::inner(item, self.rules))
            .map(Some)
            .map_err(|failure| failure.at(&span))
    }
}

struct Entries<'a> {
    entries: std::vec::IntoIter<(Input, Input)>,
    current: Option<(EntryId, Input)>,
    fields: Option<&'static [&'static str]>,
    rules: Rules<'a>,
    ignored: &'a [&'a str],
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Failure;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Failure> {
        for (key, value) in self.entries.by_ref() {
            let id: EntryId = (key.span().clone(), key.text()?);
            if self.rules.left_out.contains(&id) || self.ignored.contains(&&*id.1) {
                continue;
            }
            if let Some(fields) = self.fields.filter(|fields| !fields.contains(&&*id.1)) {
                return Err(Failure::from(unknown("key", &id.1, fields)).within(&id));
            }
            if matches!(self.rules.references, References::Skip)
                && (key.is_reference() || value.is_reference())
            {
                continue;
            }
            let key = seed
                .deserialize(Deserializer::inner(key, self.rules))
                .map_err(|failure| failure.within(&id));
            self.current = Some((id, value));
            return key.map(Some);
        }
        Ok(None)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Failure> {
        let (id, value) = self
            .current
            .take()
            .ok_or_else(|| Diagnostic::error("a value has no key"))?;
        let span = value.span().clone();
        seed.deserialize(Deserializer::inner(value, self.rules))
            .map_err(|failure| failure.at(&span).within(&id))
    }
}
