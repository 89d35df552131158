//! Shell scripts on many hosts at once, through the user's own `ssh`.
//!
//! A release may shut out new connections while the one that brought it stays open. So a `fetch
//! switch` that is started here waits for a second connection, and goes back if none comes.

use super::process::{self, Finished, Output, last_line};
use anyhow::{Result, anyhow, bail};
use imprint_data::text::single_quoted;
use rayon::prelude::*;
use serde::Serialize;
use std::num::NonZeroUsize;
use std::process::Command;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

const AS_ROOT: &str = r#"[ "$(id -u)" = 0 ] || set -- sudo -n "$@"; exec "$@""#;
const SWITCH: &str =
    "PATH=/usr/local/sbin:/usr/sbin:$PATH; export IMPRINT_CONFIRM=1; exec fetch switch";
const CONFIRM: &str = r#"PATH=/usr/local/sbin:/usr/sbin:$PATH; exec fetch confirm "$1""#;
/// `fetch switch` prints a line of this and a nonce when it starts to wait.
const CONFIRM_PROMPT: &str = "waiting for a new connection: fetch confirm ";
/// How long it then waits.
const CONFIRM_WITHIN: Duration = Duration::from_secs(30);
const CONFIRM_RETRY_AFTER: Duration = Duration::from_secs(1);
/// The exit status of ssh when it could not log in.
const SSH_FAILED: i32 = 255;
const READ_OUTPUT_EVERY: Duration = Duration::from_millis(100);

/// How to log in to hosts.
pub struct Ssh {
    /// Shell text, such as `ssh -F config`.
    pub command: String,
    pub user: Option<String>,
    /// How many hosts to work on at a time.
    pub jobs: NonZeroUsize,
    /// How long each command may take.
    pub timeout: Duration,
}

/// What came of the work on one host.
#[derive(Serialize)]
pub struct HostResult {
    pub name: String,
    pub ok: bool,
    pub message: String,
}

/// Whether ssh may reuse a master connection.
#[derive(Clone, Copy)]
enum Connection {
    Any,
    New,
}

impl Ssh {
    /// Runs `script` as the user who logs in.
    pub(crate) fn run(&self, address: &str, script: &str, input: Vec<u8>) -> Result<Finished> {
        process::run(
            self.command(address, Connection::Any, script, &[]),
            input,
            self.timeout,
        )
    }

    /// Runs `fetch switch`, and confirms it by a new connection.
    pub fn switch(&self, address: &str) -> Result<Finished> {
        self.run_and_confirm(address, SWITCH, &[], Vec::new())
    }

    /// Runs as root a `script` that calls `fetch switch`, and confirms each switch that asks for
    /// it.
    pub(crate) fn run_and_confirm(
        &self,
        address: &str,
        script: &str,
        arguments: &[&str],
        input: Vec<u8>,
    ) -> Result<Finished> {
        let command = self.root_command(address, Connection::Any, script, arguments);
        let output = &Output::new()?;
        let (running, ended) = mpsc::channel();
        let (finished, confirmed) = std::thread::scope(|threads| {
            let confirmer = threads.spawn(move || self.confirm_each(address, output, &ended));
            let finished = process::run_into(command, input, self.timeout, output);
            drop(running);
            (finished, confirmer.join())
        });
        match (finished, confirmed) {
            (Ok(failed), Ok(Err(why))) if !failed.status.success() => {
                bail!("{} (the new connection: {why:#})", failed.failure_message())
            }
            (Err(first), Ok(Err(why))) => bail!("{first:#} (the new connection: {why:#})"),
            (finished, _) => finished,
        }
    }

    /// Answers the prompts in `output` until `ended` closes. An error says why the last could not
    /// be.
    fn confirm_each(&self, address: &str, output: &Output, ended: &Receiver<()>) -> Result<()> {
        let runs_after = |pause| ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout);
        let mut answered = Vec::new();
        let mut result = Ok(());
        while runs_after(READ_OUTPUT_EVERY) {
            let mut nonces = output
                .tails()
                .filter_map(|text| last_nonce(&text).map(str::to_owned));
            let Some(nonce) = nonces.find(|nonce| !answered.contains(nonce)) else {
                continue;
            };
            // The switch may have restarted sshd, which then refuses connections for a moment.
            let started = Instant::now();
            loop {
                match self.confirm(address, &nonce) {
                    Ok(done) if done.status.success() => {
                        result = Ok(());
                        break;
                    }
                    // A login that works only after the host has gone back must not hide why the others failed.
                    Ok(failed) if result.is_err() && failed.status.code() != Some(SSH_FAILED) => {}
                    Ok(failed) => result = Err(anyhow!(failed.failure_message())),
                    Err(why) => result = Err(why),
                }
                if started.elapsed() >= CONFIRM_WITHIN || !runs_after(CONFIRM_RETRY_AFTER) {
                    break;
                }
            }
            answered.push(nonce);
        }
        result
    }

    fn confirm(&self, address: &str, nonce: &str) -> Result<Finished> {
        let command = self.root_command(address, Connection::New, CONFIRM, &[nonce]);
        process::run(command, Vec::new(), CONFIRM_WITHIN)
    }

    /// Uses sudo unless the login is root's.
    fn root_command(
        &self,
        address: &str,
        connection: Connection,
        script: &str,
        arguments: &[&str],
    ) -> Command {
        let inner = [&["sh", "-c", script, "imprint"], arguments].concat();
        self.command(address, connection, AS_ROOT, &inner)
    }

    /// `arguments` reach the script as `$1` and on, whatever is in them.
    fn command(
        &self,
        address: &str,
        connection: Connection,
        script: &str,
        arguments: &[&str],
    ) -> Command {
        let mut command = Command::new("sh");
        command
            .arg("-c")
            .arg(format!(r#"exec {} "$@""#, self.command))
            .arg("ssh");
        command.args(["-o", "BatchMode=yes"]);
        match connection {
            Connection::Any => command.args(["-o", "ConnectTimeout=15"]),
            // Unlike `-o ControlPath`, `-S` overrides an option that the user's command has.
            Connection::New => command.args(["-o", "ConnectTimeout=8", "-S", "none"]),
        };
        command.args(self.user.iter().flat_map(|user| ["-l", user]));
        let words = ["sh", "-c", script, "imprint"]
            .into_iter()
            .chain(arguments.iter().copied());
        command
            .arg("--")
            .arg(address)
            .arg(Vec::from_iter(words.map(single_quoted)).join(" "));
        command
    }

    /// Does `work` for each host, and calls `on_update` as each one finishes. The results are in
    /// the order of `hosts`.
    pub fn each<T: Sync>(
        &self,
        hosts: &[(String, T)],
        work: impl Fn(&T) -> Result<Finished> + Sync,
        on_update: impl Fn(&HostResult) + Sync,
    ) -> Result<Vec<HostResult>> {
        let visit = |(name, host): &(String, T)| {
            let (ok, message) = match work(host) {
                Ok(done) if done.status.success() => {
                    (true, last_line(&done.stdout).unwrap_or("done").to_owned())
                }
                Ok(failed) => (false, failed.failure_message()),
                Err(why) => (false, format!("{why:#}")),
            };
            let result = HostResult {
                name: name.clone(),
                ok,
                message,
            };
            on_update(&result);
            result
        };
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(self.jobs.get().min(hosts.len()))
            .build()?;
        Ok(pool.install(|| hosts.par_iter().with_max_len(1).map(visit).collect()))
    }
}

/// The nonce of the last prompt whose line is complete.
fn last_nonce(output: &str) -> Option<&str> {
    let (complete, _) = output.rsplit_once('\n')?;
    complete
        .lines()
        .rev()
        .find_map(|line| line.trim_end().strip_prefix(CONFIRM_PROMPT))
}
