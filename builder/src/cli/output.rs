//! Results go to standard output, and all else to standard error. Print with `anstream`'s macros,
//! which respect `NO_COLOR` and are quiet on a closed pipe.

use super::error::{Error, Result};
use anstyle::{AnsiColor, Style};
use imprint_data::diagnostic::Diagnostics;
use imprint_data::text::is_hidden;
use std::io::{BufWriter, Write};

pub const ERROR: Style = AnsiColor::Red.on_default().bold();

pub fn problems(problems: &Diagnostics) {
    if !problems.is_empty() {
        anstream::eprintln!("{}", problems.render());
    }
}

/// Prints warnings, and fails on errors.
pub fn warn_or_fail(found: Diagnostics) -> Result<(), Diagnostics> {
    if found.has_errors() {
        return Err(found);
    }
    problems(&found);
    Ok(())
}

pub fn json(value: &impl serde::Serialize) -> Result<()> {
    let mut out = BufWriter::new(std::io::stdout().lock());
    write_json(&mut out, value).map_err(|why| Error::of_output(why.into()))?;
    writeln!(out)
        .and_then(|()| out.flush())
        .map_err(Error::of_output)
}

/// Compact JSON that is safe on a terminal.
fn write_json(out: impl Write, value: &impl serde::Serialize) -> serde_json::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(
        out,
        TerminalSafe,
    ))
}

/// JSON must escape only ASCII's control characters, but terminals act on others too.
struct TerminalSafe;

impl serde_json::ser::Formatter for TerminalSafe {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> std::io::Result<()> {
        if text.bytes().all(|byte| byte < 0x7f) {
            return out.write_all(text.as_bytes());
        }
        text.chars()
            .try_for_each(|character| match is_hidden(character) {
                true => write!(out, "\\u{:04x}", u32::from(character)),
                false => write!(out, "{character}"),
            })
    }
}

/// Writes bytes just as they are.
pub fn bytes(bytes: &[u8]) -> Result<()> {
    let mut out = std::io::stdout().lock();
    out.write_all(bytes)
        .and_then(|()| out.flush())
        .map_err(Error::of_output)
}
