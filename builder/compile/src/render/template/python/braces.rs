//! `str.format`. The engine pads and rounds each field, but has no `!r`, `!s` or `%`, and would
//! print `True` and `None`.

use crate::render::template::arguments;
use crate::render::template::errors::invalid;
use crate::render::template::print::literal;
use minijinja::formatting::{FormatStyle, format};
use minijinja::value::{Value, ValueKind};
use minijinja::{Error, ErrorKind};

pub(super) fn fill(pattern: &str, arguments: &[Value]) -> Result<Value, Error> {
    let (positional, named) = arguments::split(arguments);
    let mut fields = Fields {
        positional,
        named,
        unnumbered: 0,
        has_numbered: false,
    };
    let mut filled = String::new();
    let mut rest = pattern;
    while let Some(at) = rest.find(['{', '}']) {
        filled.push_str(&rest[..at]);
        rest = &rest[at..];
        if rest.starts_with("{{") || rest.starts_with("}}") {
            filled.push_str(&rest[..1]);
            rest = &rest[2..];
            continue;
        }
        let (field, after) = rest
            .strip_prefix('{')
            .and_then(|it| it.split_once('}'))
            .ok_or_else(|| invalid("the format has a brace without its partner"))?;
        filled += &fields.text(field)?;
        rest = after;
    }
    Ok((filled + rest).into())
}

struct Fields<'a> {
    positional: &'a [Value],
    named: Vec<(String, Value)>,
    /// How many fields so far had neither a number nor a name.
    unnumbered: usize,
    has_numbered: bool,
}

impl Fields<'_> {
    /// `field` is `NAME[!CONVERSION][:OPTIONS]`.
    fn text(&mut self, field: &str) -> Result<String, Error> {
        // A key in brackets may have a colon, as Hiera's do.
        let mut in_brackets = false;
        let end_of_name = field.find(|character: char| {
            in_brackets = character == '[' || (in_brackets && character != ']');
            !in_brackets && "!:".contains(character)
        });
        let (name, rest) = field.split_at(end_of_name.unwrap_or(field.len()));
        let (conversion, options) = rest.split_once(':').unwrap_or((rest, ""));
        let value = self.value(name)?;
        let value = match (conversion, value.kind()) {
            ("", ValueKind::Number) | ("" | "!s", ValueKind::String) => value,
            ("" | "!s" | "!r", _) => literal(&value)?.into(),
            _ => return Err(invalid("a format converts only with `!r` or `!s`")),
        };
        match options.strip_suffix('%') {
            Some(options) => percentage(options, value),
            None => formatted(options, value),
        }
    }

    /// `name` is such as nothing, `0`, `db.port` or `0[port]`.
    fn value(&mut self, name: &str) -> Result<Value, Error> {
        let (first, mut path) = name.split_at(name.find(['.', '[']).unwrap_or(name.len()));
        let found = if first.is_empty() {
            self.unnumbered += 1;
            self.positional.get(self.unnumbered - 1)
        } else if let Ok(position) = first.parse::<usize>() {
            self.has_numbered = true;
            self.positional.get(position)
        } else {
            self.named.iter().find(|it| it.0 == first).map(|it| &it.1)
        };
        if self.has_numbered && self.unnumbered > 0 {
            return Err(invalid("the format mixes `{}` with numbered fields"));
        }
        let mut value = found
            .ok_or_else(|| invalid("the format needs more values"))?
            .clone();
        while !path.is_empty() {
            let step = match path.strip_prefix('.') {
                Some(rest) => Some(rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()))),
                None => path.strip_prefix('[').and_then(|it| it.split_once(']')),
            };
            let (key, rest) =
                step.ok_or_else(|| invalid("a field of the format has a malformed name"))?;
            value = match key.parse() {
                Ok(index) => value.get_item_by_index(index)?,
                Err(_) => value.get_attr(key)?,
            };
            path = rest;
        }
        if value.is_undefined() {
            return Err(ErrorKind::UndefinedError.into());
        }
        Ok(value)
    }
}

fn formatted(options: &str, value: Value) -> Result<String, Error> {
    format(FormatStyle::StrFormat, &format!("{{:{options}}}"), &[value])
}

/// `options` are `[[FILL]ALIGN][SIGN][#][0][WIDTH][,][.PRECISION]`, and the width counts the `%`.
fn percentage(options: &str, value: Value) -> Result<String, Error> {
    let number = Value::from(f64::try_from(value)? * 100.0);
    let aligns = options
        .char_indices()
        .take(2)
        .filter(|it| "<>^=".contains(it.1));
    let (alignment, rest) = options.split_at(aligns.last().map_or(0, |it| it.0 + 1));
    let from_width = rest.trim_start_matches(['+', '-', ' ', '#', '0']);
    let flags = &rest[..rest.len() - from_width.len()];
    let precision = from_width.trim_start_matches(|it: char| it.is_ascii_digit());
    let width = &from_width[..from_width.len() - precision.len()];
    if alignment.ends_with(['<', '^']) {
        let text = formatted(&format!("{flags}{precision}f"), number)? + "%";
        return formatted(&format!("{alignment}{width}"), text.into());
    }
    let narrower = width.parse::<usize>().ok().filter(|it| *it > 1);
    let narrower = narrower.map(|it| (it - 1).to_string()).unwrap_or_default();
    Ok(formatted(&format!("{alignment}{flags}{narrower}{precision}f"), number)? + "%")
}
