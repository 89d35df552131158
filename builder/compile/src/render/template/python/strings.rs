//! The methods of strings that the engine lacks, or has otherwise than Python.

use super::braces;
use super::collections::from_end;
use super::mutable::List;
use crate::render::template::arguments::{Argument, bind};
use crate::render::template::errors::invalid;
use crate::render::template::print;
use minijinja::value::{Tuple, Value};
use minijinja::{Error, State};

/// `None` for a method that is not here.
pub(super) fn call(
    state: &mut State<'_, '_>,
    text: &str,
    method: &str,
    arguments: &[Value],
) -> Result<Option<Value>, Error> {
    let plain = |result: Value| bind(arguments, []).map(|[]| result);
    Ok(Some(match method {
        "ljust" | "rjust" | "center" => {
            let [width, fill] = bind(arguments, ["width", "fillchar"])?;
            width.required()?;
            let fill = fill.optional_text()?.unwrap_or(" ");
            if fill.chars().count() != 1 {
                return Err(invalid("the fill must be one character"));
            }
            let alignment = match method {
                "ljust" => Alignment::Left,
                "rjust" => Alignment::Right,
                _ => Alignment::Center,
            };
            padded(text, width.size_or(state, 0)?, fill, alignment).into()
        }
        "zfill" => {
            let [width] = bind(arguments, ["width"])?;
            width.required()?;
            let (sign, digits) = text.split_at(usize::from(text.starts_with(['+', '-'])));
            let width = width.size_or(state, 0)?.saturating_sub(sign.len());
            format!("{sign}{}", padded(digits, width, "0", Alignment::Right)).into()
        }
        "split" | "rsplit" => {
            let [separator, limit] = bind(arguments, ["sep", "maxsplit"])?;
            let limit = usize::try_from(limit.number_or(-1)?).map_or(usize::MAX, |it| it + 1);
            let side = if method == "split" {
                Side::Start
            } else {
                Side::End
            };
            list(split(text, separator.optional_text()?, limit, side)?)
        }
        "splitlines" => {
            let [keep_ends] = bind(arguments, ["keepends"])?;
            let whole = |(line, end): (&str, &str)| match keep_ends.is_true() {
                true => format!("{line}{end}"),
                false => line.to_owned(),
            };
            list(lines(text).map(whole))
        }
        "partition" | "rpartition" => {
            let [separator] = bind(arguments, ["sep"])?;
            let separator = not_empty(separator.text()?)?;
            let (found, otherwise) = match method {
                "partition" => (text.split_once(separator), [text, "", ""]),
                _ => (text.rsplit_once(separator), ["", "", text]),
            };
            let parts = found.map_or(otherwise, |(before, after)| [before, separator, after]);
            Tuple::from(parts.map(Value::from).to_vec()).into()
        }
        "removeprefix" => {
            let [prefix] = bind(arguments, ["prefix"])?;
            text.strip_prefix(prefix.text()?).unwrap_or(text).into()
        }
        "removesuffix" => {
            let [suffix] = bind(arguments, ["suffix"])?;
            text.strip_suffix(suffix.text()?).unwrap_or(text).into()
        }
        "find" | "rfind" | "index" | "rindex" | "count" => search(text, method, arguments)?,
        "startswith" | "endswith" if arguments.len() > 1 => {
            let [affix, start, end] = bind(arguments, ["prefix", "start", "end"])?;
            match window(text, &start, &end)? {
                Some((_, part)) => {
                    Value::from(part).call_method(state, method, &[affix.required()?.clone()])?
                }
                None => false.into(),
            }
        }
        "expandtabs" => {
            let [size] = bind(arguments, ["tabsize"])?;
            with_tabs_expanded(text, size.size_or(state, 8)?).into()
        }
        "join" => {
            let [items] = bind(arguments, ["iterable"])?;
            state.apply_filter("join", &[items.required()?.clone(), text.into()])?
        }
        "replace" => {
            let [old, new, count] = bind(arguments, ["old", "new", "count"])?;
            let count = usize::try_from(count.number_or(-1)?).unwrap_or(usize::MAX);
            text.replacen(old.text()?, &print::text(state, new.required()?)?, count)
                .into()
        }
        "format" => braces::fill(text, arguments)?,
        "title" => plain(titled(text).into())?,
        "istitle" => plain((text.chars().any(is_cased) && titled(text) == text).into())?,
        "swapcase" => plain(text.chars().map(other_case).collect::<String>().into())?,
        "casefold" => plain(
            text.to_uppercase()
                .chars()
                .flat_map(char::to_lowercase)
                .collect::<String>()
                .into(),
        )?,
        "isdecimal" => {
            plain((!text.is_empty() && text.chars().all(|c| c.is_ascii_digit())).into())?
        }
        "isidentifier" => {
            let starts_well = text.starts_with(|c: char| c.is_alphabetic() || c == '_');
            plain((starts_well && text.chars().all(is_word_character)).into())?
        }
        _ => return Ok(None),
    }))
}

#[derive(Clone, Copy)]
pub(crate) enum Alignment {
    Left,
    Right,
    Center,
}

pub(crate) fn padded(text: &str, width: usize, fill: &str, alignment: Alignment) -> String {
    let room = width.saturating_sub(text.chars().count());
    let before = match alignment {
        Alignment::Left => 0,
        Alignment::Right => room,
        // Python puts an odd space on the left only if the width is odd.
        Alignment::Center => room / 2 + (room & width & 1),
    };
    format!(
        "{}{text}{}",
        fill.repeat(before),
        fill.repeat(room - before)
    )
}

pub(crate) fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// Each line, and what ends it.
pub(crate) fn lines(mut rest: &str) -> impl Iterator<Item = (&str, &str)> {
    let ends_line =
        |c: char| matches!(c, '\n'..='\r' | '\x1c'..='\x1e' | '\u{85}' | '\u{2028}' | '\u{2029}');
    std::iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let (line, after) = rest.split_at(rest.find(ends_line).unwrap_or(rest.len()));
        let length = match after.starts_with("\r\n") {
            true => 2,
            false => after.chars().next().map_or(0, char::len_utf8),
        };
        rest = &after[length..];
        Some((line, &after[..length]))
    })
}

fn list(items: impl IntoIterator<Item = impl Into<Value>>) -> Value {
    Value::from_object(List::of(Vec::from_iter(items.into_iter().map(Into::into))))
}

fn not_empty(separator: &str) -> Result<&str, Error> {
    Some(separator)
        .filter(|it| !it.is_empty())
        .ok_or_else(|| invalid("the separator is empty"))
}

/// Where splitting begins.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Start,
    End,
}

/// At most `limit` pieces. Without a separator, any run of whitespace is one.
fn split<'a>(
    text: &'a str,
    separator: Option<&str>,
    limit: usize,
    side: Side,
) -> Result<Vec<&'a str>, Error> {
    let mut pieces: Vec<&str> = match (separator.map(not_empty).transpose()?, side) {
        (Some(separator), Side::Start) => text.splitn(limit, separator).collect(),
        (Some(separator), Side::End) => text.rsplitn(limit, separator).collect(),
        (None, _) => words(text, limit, side),
    };
    if side == Side::End {
        pieces.reverse();
    }
    Ok(pieces)
}

fn words(mut rest: &str, limit: usize, side: Side) -> Vec<&str> {
    let mut words = Vec::new();
    loop {
        let next;
        match side {
            Side::Start => {
                rest = rest.trim_start();
                next = rest.split_once(char::is_whitespace);
            }
            Side::End => {
                rest = rest.trim_end();
                next = rest
                    .rsplit_once(char::is_whitespace)
                    .map(|(before, word)| (word, before));
            }
        }
        let Some((word, after)) = next.filter(|_| words.len() + 1 < limit) else {
            words.extend(Some(rest).filter(|it| !it.is_empty()));
            return words;
        };
        words.push(word);
        rest = after;
    }
}

fn search(text: &str, method: &str, arguments: &[Value]) -> Result<Value, Error> {
    let [wanted, start, end] = bind(arguments, ["sub", "start", "end"])?;
    let wanted = wanted.text()?;
    let window = window(text, &start, &end)?;
    if method == "count" {
        return Ok(window
            .map_or(0, |(_, part)| part.matches(wanted).count())
            .into());
    }
    let position = window.and_then(|(skipped, part)| {
        let offset = match method {
            "find" | "index" => part.find(wanted),
            _ => part.rfind(wanted),
        };
        Some(skipped + part[..offset?].chars().count())
    });
    match (position, method) {
        (Some(position), _) => Ok(position.into()),
        (None, "find" | "rfind") => Ok((-1).into()),
        (None, _) => Err(invalid("the text has no such part")),
    }
}

/// `text[start:end]`, and how many characters come before it. `None` if it ends before it starts.
fn window<'a>(
    text: &'a str,
    start: &Argument,
    end: &Argument,
) -> Result<Option<(usize, &'a str)>, Error> {
    let length = text.chars().count();
    let start = from_end(start.number_or(0)?, length).max(0) as usize;
    let end = (from_end(end.number_or(i64::MAX)?, length).max(0) as usize).min(length);
    Ok((start <= end).then(|| (start, &text[offset_of(text, start)..offset_of(text, end)])))
}

/// The offset after so many characters, or else the length.
pub(crate) fn offset_of(text: &str, characters: usize) -> usize {
    text.char_indices()
        .nth(characters)
        .map_or(text.len(), |(offset, _)| offset)
}

fn with_tabs_expanded(text: &str, size: usize) -> String {
    let mut expanded = String::new();
    let mut column = 0;
    for character in text.chars() {
        if character == '\t' {
            let spaces = if size == 0 { 0 } else { size - column % size };
            expanded.push_str(&" ".repeat(spaces));
            column += spaces;
        } else {
            expanded.push(character);
            column = if matches!(character, '\n' | '\r') {
                0
            } else {
                column + 1
            };
        }
    }
    expanded
}

fn is_cased(character: char) -> bool {
    character.is_lowercase() || character.is_uppercase()
}

/// Unlike the filter, the method starts a word after anything that is not a letter.
fn titled(text: &str) -> String {
    let mut titled = String::new();
    let mut is_within_word = false;
    for character in text.chars() {
        if is_within_word {
            titled.extend(character.to_lowercase());
        } else {
            titled.extend(character.to_uppercase());
        }
        is_within_word = is_cased(character);
    }
    titled
}

fn other_case(character: char) -> String {
    if character.is_lowercase() {
        character.to_uppercase().to_string()
    } else {
        character.to_lowercase().to_string()
    }
}
