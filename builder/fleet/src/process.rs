//! Running another program for a limited time.

use anyhow::{Context, Result, bail};
use imprint_publish::keys::KeySource;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

const MAX_KEPT_OUTPUT: u64 = 64 << 10;

/// The end of what a program printed.
pub struct Finished {
    pub status: ExitStatus,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Finished {
    /// The last line on standard error, else on standard output, else the exit status.
    pub(crate) fn complaint(&self) -> String {
        last_line(&self.stderr)
            .or(last_line(&self.stdout))
            .map_or_else(|| self.status.to_string(), str::to_owned)
    }
}

pub(crate) fn last_line(text: &str) -> Option<&str> {
    text.lines().map(str::trim).rfind(|line| !line.is_empty())
}

/// Output goes to files, so that a daemon which inherits them holds nothing up. Input may be a
/// token, so it goes through a pipe.
pub(crate) fn run(mut command: Command, input: Vec<u8>, limit: Duration) -> Result<Finished> {
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let (reader, mut writer) = std::io::pipe()?;
    command
        .env_remove(KeySource::VARIABLE)
        .stdin(reader)
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?);
    let mut child = command
        .spawn()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    drop(command);
    std::thread::spawn(move || writer.write_all(&input));
    let started = Instant::now();
    while started.elapsed() < limit {
        if let Some(status) = child.try_wait()? {
            return Ok(Finished {
                status,
                stdout: tail(stdout)?,
                stderr: tail(stderr)?,
            });
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    child.kill()?;
    child.wait()?;
    bail!(
        "it did not finish within {}",
        imprint_publish::clock::roughly(limit.as_secs())
    )
}

fn tail(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(
        file.metadata()?.len().saturating_sub(MAX_KEPT_OUTPUT),
    ))?;
    file.take(MAX_KEPT_OUTPUT).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
