//! Running ssh and alert commands, which must not see the signing key.

use anyhow::{Context, Result, bail};
use imprint_common::process::{self, RunError};
use imprint_publish::keys::KeySource;
use std::io::Write;
use std::process::{Command, ExitStatus};
use std::time::Duration;

const MAX_KEPT_OUTPUT: u64 = 64 << 10;

/// The end of what a program printed.
pub struct Finished {
    pub status: ExitStatus,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Finished {
    /// The last line on standard error, else on standard output, else the exit status.
    pub(crate) fn failure_message(&self) -> String {
        last_line(&self.stderr)
            .or(last_line(&self.stdout))
            .map_or_else(|| self.status.to_string(), str::to_owned)
    }
}

pub(crate) fn last_line(text: &str) -> Option<&str> {
    text.lines().map(str::trim).rfind(|line| !line.is_empty())
}

/// Runs `command` for at most `limit`. The input may be a token, so it goes through a pipe and
/// never to a disk.
pub(crate) fn run(mut command: Command, input: Vec<u8>, limit: Duration) -> Result<Finished> {
    let stdout = tempfile::tempfile()?;
    let stderr = tempfile::tempfile()?;
    let (reader, mut writer) = std::io::pipe()?;
    command
        .env_remove(KeySource::VARIABLE)
        .stdin(reader)
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?);
    std::thread::spawn(move || writer.write_all(&input));
    let program = command.get_program().to_owned();
    let status = match process::run(command, &[&stdout, &stderr], limit) {
        Ok(status) => status,
        Err(RunError::TimedOut(_) | RunError::Interrupted) => bail!(
            "it did not finish within {}",
            imprint_publish::clock::roughly(limit.as_secs())
        ),
        Err(RunError::Start(error) | RunError::Wait(error)) => {
            return Err(error).with_context(|| format!("cannot run {}", program.display()));
        }
    };
    Ok(Finished {
        status,
        stdout: process::tail(&stdout, MAX_KEPT_OUTPUT)?.text,
        stderr: process::tail(&stderr, MAX_KEPT_OUTPUT)?.text,
    })
}
