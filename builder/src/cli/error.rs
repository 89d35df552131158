//! The ways in which a command can fail, each of which is reported differently.

use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_publish::release::build::CompileError;
use std::{fmt, io};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// It is not a `std::error::Error`, so `?` cannot hide one inside an `anyhow::Error`.
pub enum Error {
    /// The command line is wrong in a way that only the site's settings show.
    Usage(clap::Error),
    /// The site has errors, which are shown with their source lines.
    Site(Diagnostics),
    /// Whatever read standard output has stopped, as `head` does.
    ClosedPipe,
    Other(anyhow::Error),
}

impl Error {
    /// For a failure to write to standard output. A broken pipe anywhere else is a real error.
    pub fn of_output(why: io::Error) -> Self {
        match why.kind() {
            io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => why.into(),
        }
    }
}

/// `anyhow`'s macros, for a function that returns our [`Result`].
macro_rules! bail {
    ($($message:tt)*) => {
        return Err(anyhow::anyhow!($($message)*).into())
    };
}

macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            $crate::cli::error::bail!($($message)*);
        }
    };
}

pub(crate) use {bail, ensure};

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Usage(usage) => usage.fmt(f),
            Self::Site(problems) => problems.fmt(f),
            Self::ClosedPipe => f.write_str("standard output is closed"),
            Self::Other(why) => write!(f, "{why:#}"),
        }
    }
}

impl From<Diagnostics> for Error {
    fn from(problems: Diagnostics) -> Self {
        Self::Site(problems)
    }
}

impl From<Diagnostic> for Error {
    fn from(problem: Diagnostic) -> Self {
        Self::Site(problem.into())
    }
}

impl From<CompileError> for Error {
    fn from(error: CompileError) -> Self {
        match error {
            CompileError::Site(problems) => Self::Site(problems),
            CompileError::Other(why) => Self::Other(why),
        }
    }
}

impl From<anyhow::Error> for Error {
    fn from(why: anyhow::Error) -> Self {
        Self::Other(why)
    }
}

impl From<io::Error> for Error {
    fn from(why: io::Error) -> Self {
        Self::Other(why.into())
    }
}

impl From<serde_json::Error> for Error {
    fn from(why: serde_json::Error) -> Self {
        Self::Other(why.into())
    }
}
