//! Running ssh and alert commands, which must not see the signing key.

use anyhow::{Context, Result, bail};
use imprint_common::process::{self, RunError};
use imprint_publish::keys::KeySource;
use std::fs::File;
use std::io::{self, Write};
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

/// The temporary files that a program prints to.
pub(crate) struct Output {
    stdout: File,
    stderr: File,
}

impl Output {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self {
            stdout: tempfile::tempfile()?,
            stderr: tempfile::tempfile()?,
        })
    }

    /// The end of both streams so far. With a terminal, ssh merges one into the other.
    pub(crate) fn tails(&self) -> impl Iterator<Item = String> {
        [&self.stdout, &self.stderr]
            .into_iter()
            .filter_map(|file| Some(process::tail(file, MAX_KEPT_OUTPUT).ok()?.text))
    }
}

pub(crate) fn last_line(text: &str) -> Option<&str> {
    text.lines().map(str::trim).rfind(|line| !line.is_empty())
}

/// Runs `command` for at most `limit`. The input may be a token, so it goes through a pipe and
/// never to a disk.
pub(crate) fn run(command: Command, input: Vec<u8>, limit: Duration) -> Result<Finished> {
    run_into(command, input, limit, &Output::new()?)
}

/// Like [`run`], but `output` can be read meanwhile.
pub(crate) fn run_into(
    mut command: Command,
    input: Vec<u8>,
    limit: Duration,
    output: &Output,
) -> Result<Finished> {
    let Output { stdout, stderr } = output;
    let (reader, mut writer) = io::pipe()?;
    command
        .env_remove(KeySource::VARIABLE)
        .stdin(reader)
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?);
    std::thread::spawn(move || writer.write_all(&input));
    let program = command.get_program().to_owned();
    let status = match process::run(command, &[stdout, stderr], limit) {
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
        stdout: process::tail(stdout, MAX_KEPT_OUTPUT)?.text,
        stderr: process::tail(stderr, MAX_KEPT_OUTPUT)?.text,
    })
}
