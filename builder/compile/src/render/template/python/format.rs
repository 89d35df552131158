//! `%` and the `format` filter.
//!
//! The engine does the formatting. It would print `True` and `None`, so whatever is to appear as
//! text is made text first.

use super::mutable::Guarded;
use crate::render::template::errors::invalid;
use crate::render::template::print::{literal, require_defined, text_value};
use minijinja::formatting::{FormatStyle, format};
use minijinja::value::{Value, ValueKind};
use minijinja::{Error, State};

/// The `%` operator, with text on its left.
pub(crate) fn percent(
    state: &mut State<'_, '_>,
    pattern: &str,
    values: &Value,
) -> Result<Value, Error> {
    let values = Guarded::unwrap(values);
    let arguments = if values.is_tuple() {
        values.try_iter()?.collect()
    } else {
        vec![values]
    };
    printf(state, pattern, &arguments)
}

/// Fills in `%s` and its kin from `arguments`, or `%(name)s` from the one map that they hold.
pub(crate) fn printf(
    state: &mut State<'_, '_>,
    pattern: &str,
    arguments: &[Value],
) -> Result<Value, Error> {
    let mut filled = String::new();
    let mut unused = arguments.iter();
    let mut rest = pattern;
    while let Some((before, after)) = rest.split_once('%') {
        filled.push_str(before);
        let named = after.strip_prefix('(').and_then(|it| it.split_once(')'));
        let after = named.map_or(after, |(_, after)| after);
        let conversion =
            after.trim_start_matches(|c: char| c.is_ascii_digit() || "-+ #.*hlL".contains(c));
        let options = &after[..after.len() - conversion.len()];
        let mut characters = conversion.chars();
        let conversion = characters
            .next()
            .ok_or_else(|| invalid("the format ends within a `%`"))?;
        rest = characters.as_str();
        if conversion == '%' {
            filled.push('%');
            continue;
        }
        let options = &*fill_stars(options, &mut unused)?;
        let value = match named {
            Some((name, _)) => arguments
                .first()
                .map(|map| map.get_attr(name))
                .transpose()?,
            None => unused.next().cloned(),
        };
        let value = value.ok_or_else(|| invalid("the format needs more values"))?;
        require_defined(state, &value)?;
        let (conversion, value) = match conversion {
            'r' => ('s', literal(&value)?.into()),
            's' => ('s', text_value(state, &value)?),
            'd' | 'i' | 'u' if value.is_number() => ('d', state.apply_filter("int", &[value])?),
            other => (other, value),
        };
        filled += &match (options, value.as_str()) {
            ("", Some(text)) if conversion == 's' => text.to_owned(),
            _ => format(
                FormatStyle::Printf,
                &format!("%{options}{conversion}"),
                &[value],
            )?,
        };
    }
    if unused.any(|value| value.kind() != ValueKind::Map) {
        return Err(invalid("the format has no place for some of the values"));
    }
    Ok((filled + rest).into())
}

/// Puts the next of `values` in place of each `*` that stands for a width or precision.
fn fill_stars(options: &str, values: &mut std::slice::Iter<'_, Value>) -> Result<String, Error> {
    let mut filled = String::new();
    for character in options.chars() {
        if character != '*' {
            filled.push(character);
            continue;
        }
        let value = values.next().filter(|it| it.is_integer());
        let number = i64::try_from(
            value
                .ok_or_else(|| invalid("a `*` in a format needs an integer"))?
                .clone(),
        )?;
        // A negative width aligns to the left, and a negative precision is 0.
        let number = if filled.ends_with('.') {
            number.max(0)
        } else {
            number
        };
        filled += &number.to_string();
    }
    Ok(filled)
}
