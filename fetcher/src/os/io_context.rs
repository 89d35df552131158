//! I/O errors that say what was being done and keep their kind, so that a caller can tell a full
//! disk from any other failure.

use std::io;

pub trait Doing<T> {
    /// Puts `what`, such as "cannot write /etc/motd", before the error's own text.
    fn doing(self, what: impl FnOnce() -> String) -> io::Result<T>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, what: impl FnOnce() -> String) -> io::Result<T> {
        self.map_err(|error| {
            let error = error.into();
            io::Error::new(error.kind(), format!("{}: {error}", what()))
        })
    }
}

/// Fails with the text of `why` unless `condition` holds.
pub fn require(condition: bool, why: impl FnOnce() -> String) -> io::Result<()> {
    if condition {
        Ok(())
    } else {
        Err(io::Error::other(why()))
    }
}
