//! Keeps the values that a template prints into a crontab from meaning anything to cron.
//!
//! In a job, cron takes `%` for the end of the command, and `\%` for `%`. Debian's also takes `\\`
//! for `\`, and cronie does not. None of that holds in a comment or a variable. Which kind of line
//! a value is on shows only in the finished text, so [`mark`] hides those characters in each value,
//! and [`finish`] writes them out.

use super::objects::Render;
use imprint_data::diagnostic::Diagnostic;
use imprint_data::typed::ShellPiece;
use imprint_data::value::Value;
use minijinja::Error;

/// Unicode sets these aside for a program's own use.
const PERCENT: char = '\u{fdd0}';
const BACKSLASH: char = '\u{fdd1}';

const LINE_BREAK: &str = "a line break cannot be written into a crontab";

pub(super) fn mark(value: &str) -> Result<String, Error> {
    check_one_line(value).map(|()| hidden(value))
}

fn hidden(value: &str) -> String {
    let hide = |character| match character {
        '%' => PERCENT,
        '\\' => BACKSLASH,
        other => other,
    };
    value.chars().map(hide).collect()
}

pub(super) fn check_one_line(value: &str) -> Result<(), Error> {
    if value.contains(['\n', '\r']) {
        return Err(Render::fail_plainly(
            Diagnostic::error(LINE_BREAK)
                .help("`| trim` removes one at the end; write `| safe` for whole lines that are meant for cron"),
        ));
    }
    Ok(())
}

/// A crontab from the `content` of a declaration. A reference that has its line to itself stands for
/// whole lines, which are meant for cron.
pub(crate) fn of_content(
    pieces: &[ShellPiece],
    mut text_of: impl FnMut(&Value) -> Result<String, Diagnostic>,
) -> Result<String, Diagnostic> {
    let advice = "give the reference a line of its own, or use a template";
    let mut marked = String::new();
    for (position, piece) in pieces.iter().enumerate() {
        let value = match piece {
            ShellPiece::Text(text) => {
                marked.push_str(text);
                continue;
            }
            ShellPiece::Value(value) => text_of(value)?,
        };
        let starts_line = marked.is_empty() || marked.ends_with('\n');
        let ends_line = pieces
            .get(position + 1)
            .is_none_or(|next| matches!(next, ShellPiece::Text(text) if text.starts_with('\n')));
        if starts_line && ends_line {
            marked.push_str(&value);
        } else if value.contains(['\n', '\r']) {
            return Err(Diagnostic::error(LINE_BREAK).help(advice));
        } else {
            marked.push_str(&hidden(&value));
        }
    }
    write_lines(&marked).map_err(|problem| problem.help(advice))
}

pub(super) fn finish(marked: &str) -> Result<String, Diagnostic> {
    write_lines(marked).map_err(|problem| {
        problem.help("write `| cron_quote` to pass the value as it is, or `| safe` if it is already escaped for cron")
    })
}

fn write_lines(marked: &str) -> Result<String, Diagnostic> {
    let mut text = String::with_capacity(marked.len());
    for (number, line) in (1..).zip(marked.split_inclusive('\n')) {
        let is_job = line
            .trim_start()
            .starts_with(|c: char| c.is_ascii_digit() || "*@-~".contains(c));
        if !is_job {
            text.extend(line.chars().map(unmarked));
        } else if write_job(line, &mut text).is_none() {
            let message =
                format!("cron would drop a backslash of a value on line {number} of the crontab");
            return Err(Diagnostic::error(message));
        }
    }
    Ok(text)
}

/// `None` if there is no way to write the line that every cron reads alike.
fn write_job(line: &str, out: &mut String) -> Option<()> {
    let mut quote = None;
    let mut previous = ' ';
    let mut escaped = false;
    for character in line.chars() {
        let plain = unmarked(character);
        let involves_value = previous == BACKSLASH || character != plain;
        if unmarked(previous) == '\\' && matches!(plain, '\\' | '%') && involves_value {
            // An empty string keeps two backslashes apart, and the shell drops it.
            (plain == '\\' && quote == Some('\'')).then(|| out.push_str("''"))?;
        }
        if character == PERCENT {
            out.push('\\');
        }
        out.push(plain);
        match (quote, plain) {
            _ if escaped => {}
            (None, '\'' | '"') => quote = Some(plain),
            (Some(open), _) if open == plain => quote = None,
            _ => {}
        }
        escaped = !escaped && plain == '\\' && quote != Some('\'');
        previous = character;
    }
    Some(())
}

fn unmarked(character: char) -> char {
    match character {
        PERCENT => '%',
        BACKSLASH => '\\',
        other => other,
    }
}
