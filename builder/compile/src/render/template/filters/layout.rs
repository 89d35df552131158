//! Jinja's filters that lay text out, which the engine lacks or has otherwise.

use super::add;
use crate::render::template::arguments::bind;
use crate::render::template::errors::invalid;
use crate::render::template::print::text;
use crate::render::template::python::strings::{
    Alignment, is_word_character, lines, offset_of, padded,
};
use minijinja::value::Value;
use minijinja::{Environment, Error, State};

pub(super) fn add_to(engine: &mut Environment<'static>) {
    add(engine, "indent", indent);
    add(engine, "truncate", truncate);
    add(engine, "wordwrap", wordwrap);
    add(engine, "filesizeformat", file_size);
    add(engine, "center", |state, value, arguments| {
        let [width] = bind(arguments, ["width"])?;
        Ok(padded(
            &text(state, value)?,
            width.size_or(state, 80)?,
            " ",
            Alignment::Center,
        )
        .into())
    });
    add(engine, "wordcount", |state, value, arguments| {
        let [] = bind(arguments, [])?;
        let text = text(state, value)?;
        let words = text.split(|c| !is_word_character(c));
        Ok(words.filter(|word| !word.is_empty()).count().into())
    });
}

fn indent(state: &mut State<'_, '_>, value: &Value, arguments: &[Value]) -> Result<Value, Error> {
    let [width, first, blank] = bind(arguments, ["width", "first", "blank"])?;
    let margin = match width.given().and_then(Value::as_str) {
        Some(margin) => margin.to_owned(),
        None => " ".repeat(width.size_or(state, 4)?),
    };
    // With this line break added, one at the end of the text is kept.
    let text = format!("{}\n", text(state, value)?);
    let mut indented = String::new();
    for (position, (line, _)) in lines(&text).enumerate() {
        let has_margin = match position {
            0 => first.is_true(),
            _ => blank.is_true() || !line.is_empty(),
        };
        indented.push_str(if position == 0 { "" } else { "\n" });
        indented.push_str(if has_margin { &margin } else { "" });
        indented.push_str(line);
    }
    Ok(if value.is_safe() {
        Value::from_safe_string(indented)
    } else {
        indented.into()
    })
}

fn truncate(state: &mut State<'_, '_>, value: &Value, arguments: &[Value]) -> Result<Value, Error> {
    let [length, cut_words, end, leeway] =
        bind(arguments, ["length", "killwords", "end", "leeway"])?;
    let text = text(state, value)?;
    let end = end.optional_text()?.unwrap_or("...");
    let length = length.size_or(state, 255)?;
    let room = length.checked_sub(end.chars().count());
    let room = room.ok_or_else(|| invalid("the length leaves no room for the ending"))?;
    if text.chars().count() <= length + leeway.size_or(state, 5)? {
        return Ok(text.into());
    }
    let kept = &text[..offset_of(&text, room)];
    let whole_words = kept.rsplit_once(' ').filter(|_| !cut_words.is_true());
    Ok(format!("{}{end}", whole_words.map_or(kept, |(words, _)| words)).into())
}

fn file_size(
    state: &mut State<'_, '_>,
    value: &Value,
    arguments: &[Value],
) -> Result<Value, Error> {
    let [binary] = bind(arguments, ["binary"])?;
    let bytes = f64::try_from(state.apply_filter("float", std::slice::from_ref(value))?)?;
    let (base, units) = match binary.is_true() {
        true => (
            1024.0,
            ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB", "ZiB", "YiB"],
        ),
        false => (1000.0, ["kB", "MB", "GB", "TB", "PB", "EB", "ZB", "YB"]),
    };
    if bytes < base {
        let unit = if bytes == 1.0 { "Byte" } else { "Bytes" };
        return Ok(format!("{} {unit}", bytes as i64).into());
    }
    let mut size = bytes / base;
    let mut unit = 0;
    while size >= base && unit + 1 < units.len() {
        size /= base;
        unit += 1;
    }
    Ok(format!("{size:.1} {}", units[unit]).into())
}

fn wordwrap(state: &mut State<'_, '_>, value: &Value, arguments: &[Value]) -> Result<Value, Error> {
    let [width, long_words, line_break, hyphens] = bind(
        arguments,
        [
            "width",
            "break_long_words",
            "wrapstring",
            "break_on_hyphens",
        ],
    )?;
    let wrapper = Wrapper {
        width: width.size_or(state, 79)?,
        breaks_long_words: !long_words.is_false(),
        breaks_on_hyphens: !hyphens.is_false(),
    };
    if wrapper.width == 0 {
        return Err(invalid("the width must be at least 1"));
    }
    let line_break = line_break.optional_text()?.unwrap_or("\n");
    let text = text(state, value)?;
    let paragraphs =
        lines(&text).map(|(line, _)| wrapper.wrap(&Vec::from_iter(line.chars())).join(line_break));
    Ok(Vec::from_iter(paragraphs).join(line_break).into())
}

/// Breaks lines where Python's `textwrap` does. The crates for this choose other places.
struct Wrapper {
    width: usize,
    breaks_long_words: bool,
    breaks_on_hyphens: bool,
}

impl Wrapper {
    fn wrap(&self, text: &[char]) -> Vec<String> {
        let is_blank = |chunk: &[char]| chunk.iter().all(|c| c.is_whitespace());
        let mut chunks = self.chunks(text);
        chunks.reverse();
        let mut lines = Vec::new();
        while !chunks.is_empty() {
            if !lines.is_empty() {
                chunks.pop_if(|chunk| is_blank(chunk));
            }
            let mut line = Vec::new();
            let mut room = self.width;
            while let Some(chunk) = chunks.pop_if(|chunk| chunk.len() <= room) {
                room -= chunk.len();
                line.push(chunk);
            }
            if let Some(long) = chunks.last_mut().filter(|chunk| chunk.len() > self.width) {
                if self.breaks_long_words {
                    let (head, tail) = long.split_at(self.break_within(&long[..room]));
                    line.push(head);
                    *long = tail;
                } else if line.is_empty() {
                    line.extend(chunks.pop());
                }
            }
            line.pop_if(|chunk| is_blank(chunk));
            if !line.is_empty() {
                lines.push(line.into_iter().flatten().collect());
            }
        }
        lines
    }

    /// How much to take of the start of a long word: up to its last hyphen, or else all.
    fn break_within(&self, start: &[char]) -> usize {
        let hyphen = start.iter().rposition(|c| *c == '-');
        hyphen
            .filter(|at| self.breaks_on_hyphens && start[..*at].iter().any(|c| *c != '-'))
            .map_or(start.len(), |at| at + 1)
    }

    /// Words and runs of spaces, between which a line may break.
    fn chunks<'a>(&self, text: &'a [char]) -> Vec<&'a [char]> {
        let mut chunks = Vec::new();
        let mut start = 0;
        for at in 1..=text.len() {
            let is_boundary = at == text.len()
                || text[at - 1].is_ascii_whitespace() != text[at].is_ascii_whitespace()
                || (self.breaks_on_hyphens && is_hyphen_break(&text[..at], &text[at..]));
            if is_boundary {
                chunks.push(&text[start..at]);
                start = at;
            }
        }
        chunks
    }
}

/// A line may break after a hyphen between letters, and on either side of a dash between words.
fn is_hyphen_break(before: &[char], after: &[char]) -> bool {
    let is_letter = |c: &char| is_word_character(*c) && !c.is_numeric();
    let ends_word =
        |c: Option<&char>| c.is_some_and(|c| is_word_character(*c) || "!\"'&.,?".contains(*c));
    let starts_word = |c: Option<&char>| c.is_some_and(|c| is_word_character(*c));
    match (before, after) {
        ([.., last], ['-', '-', ..]) if *last != '-' => {
            ends_word(Some(last)) && starts_word(after.iter().find(|c| **c != '-'))
        }
        ([.., '-', '-'], _) => {
            starts_word(after.first()) && ends_word(before.iter().rfind(|c| **c != '-'))
        }
        (
            [.., one, '-', two, '-'] | [.., one, two, '-'],
            [three, '-', four, ..] | [three, four, ..],
        ) => [one, two, three, four].into_iter().all(is_letter),
        _ => false,
    }
}
