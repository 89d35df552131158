//! Running other programs, each in its own process group and with a time limit.

use super::machine::{LOCK_VARIABLE, Machine, Mode, SYSTEM_PATH};
use super::{output, signals, sys};
use imprint_common::process::{self, MAX_OUTPUT_BYTES, RunError};
use imprint_http::PROXY_VARIABLES;
use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io::{ErrorKind, Result, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

/// In seconds.
const DEFAULT_TIMEOUT: u64 = 600;
const SHOWN_BYTES: u64 = 16 << 10;

/// A program that is ready to run.
pub struct Program<'a> {
    machine: &'a Machine,
    /// For people, such as "the post script of roles/web".
    title: String,
    command: Command,
    chroot: bool,
    directory: Vec<u8>,
    input: Option<Vec<u8>>,
    timeout: u64,
    is_interruptible: bool,
}

/// A program that did not succeed.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ProgramFailure {
    pub message: String,
    /// The end of what it printed, with secrets blanked.
    pub output: String,
}

/// How a program ended.
pub struct Finished {
    title: String,
    /// `Err` says why it has none.
    status: std::result::Result<ExitStatus, String>,
    was_interrupted: bool,
    pub output: String,
}

impl<'a> Program<'a> {
    /// Runs where scripts do: in the tree, unless `--no-chroot` was given.
    pub fn script(machine: &'a Machine, title: String, program: impl AsRef<OsStr>) -> Self {
        let mut command = Command::new(program);
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.as_bytes().starts_with(b"IMPRINT_"))
        {
            command.env_remove(name);
        }
        // The mirror's proxy would take a check's request for localhost, and stay with any daemon
        // that a script starts.
        for name in PROXY_VARIABLES {
            command.env_remove(name);
        }
        let inherited = std::env::var("PATH").ok().filter(|path| !path.is_empty());
        command.env(
            "PATH",
            inherited.map_or(SYSTEM_PATH.to_owned(), |path| {
                format!("{path}:{SYSTEM_PATH}")
            }),
        );
        command.env(LOCK_VARIABLE, machine.disk.root());
        let chroot = machine.mode == Mode::Chroot;
        let directory = if chroot {
            b"/".to_vec()
        } else {
            machine.disk.root().as_os_str().as_bytes().to_vec()
        };
        Self {
            machine,
            title,
            command,
            chroot,
            directory,
            input: None,
            timeout: DEFAULT_TIMEOUT,
            is_interruptible: false,
        }
    }

    /// One of the tree's own tools, which always runs in the tree.
    pub fn tool(machine: &'a Machine, program: &str, args: &[&str]) -> Self {
        let mut tool = Self::outside(machine, program, args);
        tool.chroot = machine.mode != Mode::Live;
        tool
    }

    /// One of the running system's tools.
    pub fn outside(machine: &'a Machine, program: &str, args: &[&str]) -> Self {
        let mut tool = Self::script(
            machine,
            format!("`{}`", [&[program], args].concat().join(" ")),
            program,
        );
        tool.chroot = false;
        tool.directory = b"/".to_vec();
        tool.args(args).env("LC_ALL", "C")
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Passes on the proxy variables, to a program that reaches servers on behalf of `fetch`.
    pub fn with_proxies(mut self) -> Self {
        for name in PROXY_VARIABLES {
            self.command
                .envs(std::env::var_os(name).map(|value| (name, value)));
        }
        self
    }

    pub fn directory(self, directory: impl AsRef<OsStr>) -> Self {
        Self {
            directory: directory.as_ref().as_bytes().to_vec(),
            ..self
        }
    }

    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self {
            input: Some(input.into()),
            ..self
        }
    }

    pub fn timeout(self, timeout: u64) -> Self {
        Self { timeout, ..self }
    }

    /// A second SIGINT or SIGTERM ends it. A package manager or `systemctl` is never ended so.
    pub fn interruptible(self) -> Self {
        Self {
            is_interruptible: true,
            ..self
        }
    }

    /// Runs a program that may change the host, and keeps the end of all that it printed.
    pub fn run(self) -> Result<Finished> {
        self.run_after(|| ())
    }

    /// Like [`Self::run`], calling `last` when nothing is left to do but start the program.
    pub fn run_after(self, last: impl FnOnce()) -> Result<Finished> {
        let machine = self.machine;
        let path = self.machine.state_path("cache/output");
        machine.disk.remove(&path)?;
        let output = machine.disk.open_to_append(&path)?;
        machine.disk.remove(&path)?;
        last();
        let finished = self.finish(&output, output.try_clone()?.into(), SHOWN_BYTES);
        machine.disk.invalidate();
        finished
    }

    /// Runs a program that changes nothing, and keeps its standard output. It needs no disk.
    pub fn query(self) -> Result<Finished> {
        self.finish(&sys::memory_file()?, Stdio::null(), MAX_OUTPUT_BYTES)
    }

    /// Like [`Self::query`], and keeps its errors too.
    pub fn query_with_errors(self) -> Result<Finished> {
        let output = sys::memory_file()?;
        self.finish(&output, output.try_clone()?.into(), MAX_OUTPUT_BYTES)
    }

    fn finish(mut self, output: &File, errors: Stdio, kept_bytes: u64) -> Result<Finished> {
        let mut input = sys::memory_file()?;
        input
            .write_all(self.input.as_deref().unwrap_or_default())
            .and_then(|()| input.rewind())?;
        self.command
            .stdin(input)
            .stdout(output.try_clone()?)
            .stderr(errors);
        let root = self
            .chroot
            .then(|| CString::new(self.machine.disk.root().as_os_str().as_bytes()))
            .transpose()?;
        let directory = CString::new(self.directory)?;
        let enter = move || {
            rustix::process::setsid()?;
            rustix::process::umask(rustix::fs::Mode::from_bits_truncate(0o022));
            root.as_deref().map(rustix::process::chroot).transpose()?;
            Ok(rustix::process::chdir(directory.as_c_str())?)
        };
        // SAFETY: `enter` only makes system calls, on strings that were built before the fork.
        unsafe { self.command.pre_exec(enter) };
        let is_interrupted = || self.is_interruptible && signals::take_request_to_end_script();
        let status = process::run_unless(
            self.command,
            &[output],
            Duration::from_secs(self.timeout),
            &is_interrupted,
        );
        let was_interrupted = matches!(status, Err(RunError::Interrupted));
        let status = status.map_err(|error| match error {
            RunError::Start(cause) if cause.kind() == ErrorKind::NotFound => {
                let place = if self.chroot {
                    " in the root; see --no-chroot"
                } else {
                    ""
                };
                format!("cannot start: it, its interpreter or its directory is missing{place}")
            }
            error => error.to_string(),
        });
        // Where the output is cut, it may start with the second half of a secret, which would not be recognised.
        let margin = output::longest_secret();
        let tail = process::tail(output, kept_bytes + margin as u64)?;
        let output = if tail.is_cut {
            let text = output::redact(&tail.text);
            format!("...{}", &text[text.ceil_char_boundary(margin)..])
        } else {
            tail.text
        };
        Ok(Finished {
            title: self.title,
            status,
            was_interrupted,
            output,
        })
    }
}

impl Finished {
    /// `None` if it did not start, timed out or was killed.
    pub fn code(&self) -> Option<i32> {
        self.status.as_ref().ok()?.code()
    }

    pub fn was_interrupted(&self) -> bool {
        self.was_interrupted
    }

    /// Whether a signal ended it that `fetch` did not send.
    pub fn was_signalled(&self) -> bool {
        self.status.as_ref().is_ok_and(|it| it.signal().is_some())
    }

    pub fn succeeded(&self) -> bool {
        self.code() == Some(0)
    }

    /// Prints its output, set off from that of `fetch`.
    pub fn show(&self) {
        output::quote(&self.output);
    }

    /// Its output if it succeeded. If not, the output is shown.
    pub fn checked(self) -> std::result::Result<String, ProgramFailure> {
        let how = match &self.status {
            Ok(status) if status.success() => return Ok(self.output),
            Ok(status) => match status.code() {
                Some(code) => format!("failed with exit status {code}"),
                None => format!(
                    "was killed by signal {}",
                    status.signal().unwrap_or_default()
                ),
            },
            Err(why) => why.clone(),
        };
        self.show();
        Err(ProgramFailure {
            message: format!("{} {how}", self.title),
            output: output::redact(&self.output),
        })
    }
}
