//! Running other programs, each in its own process group and with a time limit.

pub mod script;

use crate::fault::Fault;
use crate::machine::{LOCK_VARIABLE, Machine, Mode};
use crate::{say, sys};
use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group};
use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

pub const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
pub const DEFAULT_TIMEOUT: u64 = 600;
const SHOWN_BYTES: u64 = 16 << 10;
/// Output beyond this is dropped while the program runs, so that it cannot fill the disk.
const MAX_OUTPUT_BYTES: u64 = 32 << 20;
const GRACE: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_millis(100);

static PROGRAMS_RUN: AtomicUsize = AtomicUsize::new(0);

/// Counts the programs that may have changed the host.
pub fn programs_run() -> usize {
    PROGRAMS_RUN.load(Ordering::Relaxed)
}

pub struct Program<'a> {
    machine: &'a Machine,
    /// For people, such as "the post script of roles/web".
    title: String,
    command: Command,
    chroot: bool,
    directory: Vec<u8>,
    input: Option<Vec<u8>>,
    timeout: u64,
}

pub struct Finished {
    title: String,
    /// `Err` says why it has none.
    status: Result<ExitStatus, String>,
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
        (tool.chroot, tool.directory) = (false, b"/".to_vec());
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

    /// Runs a program that may change the host, and keeps the end of all that it printed.
    ///
    /// The output goes to a file: a daemon that it starts can then neither keep this waiting, as
    /// it would by holding a pipe, nor die of a closed one.
    pub fn run(self) -> Result<Finished> {
        self.run_after(|| ())
    }

    /// Like [`Self::run`], calling `last` when nothing is left to do but start the program.
    pub fn run_after(self, last: impl FnOnce()) -> Result<Finished> {
        let (machine, path) = (self.machine, self.machine.state_path("cache/output"));
        machine.disk.remove(&path)?;
        let output = machine.disk.open_to_append(&path)?;
        machine.disk.remove(&path)?;
        last();
        PROGRAMS_RUN.fetch_add(1, Ordering::Relaxed);
        let finished = self.finish(&output, output.try_clone()?.into(), SHOWN_BYTES);
        machine.disk.forget_folders();
        finished
    }

    /// Runs a program that changes nothing, and keeps its standard output. It needs no disk.
    pub fn ask(self) -> Result<Finished> {
        self.finish(&sys::memory_file()?, Stdio::null(), MAX_OUTPUT_BYTES)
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
        let status = match unsafe { self.command.pre_exec(enter) }.spawn() {
            Ok(child) => wait(child, output, self.timeout)
                .with_context(|| format!("cannot wait for {}", self.title))?,
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                let place = if self.chroot {
                    " in the root; see --no-chroot"
                } else {
                    ""
                };
                Err(format!(
                    "cannot start: it, its interpreter or its directory is missing{place}"
                ))
            }
            Err(error) => Err(format!("cannot start: {error}")),
        };
        Ok(Finished {
            title: self.title,
            status,
            output: tail(output, kept_bytes)?,
        })
    }
}

/// Waits for the program itself, not for anything that it leaves running.
fn wait(mut child: Child, output: &File, timeout: u64) -> Result<Result<ExitStatus, String>> {
    let (group, started) = (Pid::from_child(&child), Instant::now());
    let (sender, exit) = mpsc::channel();
    std::thread::Builder::new().spawn(move || sender.send(child.wait()))?;
    while started.elapsed() < Duration::from_secs(timeout) {
        if let Ok(status) = exit.recv_timeout(TICK) {
            return Ok(Ok(status?));
        }
        if output.metadata()?.len() > MAX_OUTPUT_BYTES {
            output.set_len(0)?;
        }
    }
    let _ = kill_process_group(group, Signal::TERM);
    let _ = exit.recv_timeout(GRACE);
    let _ = kill_process_group(group, Signal::KILL);
    Ok(Err(format!("timed out after {timeout} s, and was killed")))
}

fn tail(output: &File, limit: u64) -> Result<String> {
    let length = output.metadata()?.len();
    let start = length.saturating_sub(limit);
    let mut bytes = vec![0; usize::try_from(length - start)?];
    output.read_exact_at(&mut bytes, start)?;
    let text = String::from_utf8_lossy(&bytes);
    // Half a line could hold half a secret, which would not be recognised.
    Ok(if start == 0 {
        &text
    } else {
        text.split_once('\n').map_or("", |(_, rest)| rest)
    }
    .to_owned())
}

impl Finished {
    pub fn code(&self) -> Option<i32> {
        self.status.as_ref().ok()?.code()
    }

    pub fn succeeded(&self) -> bool {
        self.code() == Some(0)
    }

    pub fn show(&self) {
        let text = say::redact(&self.output);
        if !text.trim().is_empty() {
            say::progress(
                text.lines()
                    .map(|line| format!("  | {line}"))
                    .collect::<Vec<_>>()
                    .join("\n"),
            );
        }
    }

    /// Its output if it succeeded. If not, the output is shown, and `environment` is blamed.
    pub fn checked(self, environment: &str) -> Result<String, Fault> {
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
        Err(Fault {
            output: say::redact(&self.output),
            ..Fault::new(environment, format!("{} {how}", self.title))
        })
    }
}
