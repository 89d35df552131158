//! Results go to standard output, and all else to standard error. Print with `anstream`'s macros,
//! which respect `NO_COLOR` and are quiet on a closed pipe.

use anstyle::{AnsiColor, Style};
use imprint_data::diagnostic::Diagnostics;
use std::io::{BufWriter, ErrorKind, Write};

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

pub fn json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    let mut out = BufWriter::new(std::io::stdout().lock());
    serde_json::to_writer(&mut out, value)?;
    Ok(writeln!(out).and_then(|()| out.flush())?)
}

/// Only for an error that came straight from a write: a broken connection to a mirror has context.
pub(super) fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let outermost = error.chain().next();
    let of_json = || {
        outermost?
            .downcast_ref::<serde_json::Error>()?
            .io_error_kind()
    };
    outermost
        .and_then(|it| it.downcast_ref::<std::io::Error>())
        .map(std::io::Error::kind)
        .or_else(of_json)
        == Some(ErrorKind::BrokenPipe)
}
