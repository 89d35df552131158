//! Shell scripts on many hosts at once, through the user's own `ssh`.

use super::process::{self, Finished, last_line};
use anyhow::Result;
use imprint_data::text::single_quoted;
use rayon::prelude::*;
use serde::Serialize;
use std::num::NonZeroUsize;
use std::process::Command;
use std::time::Duration;

const AS_ROOT: &str = r#"[ "$(id -u)" = 0 ] || set -- sudo -n "$@"; exec "$@""#;
const SWITCH: &str = "PATH=/usr/local/sbin:/usr/sbin:$PATH; exec fetch switch";

pub struct Ssh {
    /// Shell text, such as `ssh -F config`.
    pub command: String,
    pub user: Option<String>,
    pub jobs: NonZeroUsize,
    pub timeout: Duration,
}

#[derive(Serialize)]
pub struct HostResult {
    pub name: String,
    pub ok: bool,
    pub message: String,
}

impl Ssh {
    /// `arguments` reach the script as `$1` and on, whatever is in them.
    pub fn run(
        &self,
        address: &str,
        script: &str,
        arguments: &[&str],
        input: Vec<u8>,
    ) -> Result<Finished> {
        let words = ["sh", "-c", script, "imprint"]
            .into_iter()
            .chain(arguments.iter().copied());
        let mut command = Command::new("sh");
        command
            .arg("-c")
            .arg(format!(r#"exec {} "$@""#, self.command))
            .arg("ssh");
        command.args(["-o", "BatchMode=yes", "-o", "ConnectTimeout=15"]);
        command.args(self.user.iter().flat_map(|user| ["-l", user]));
        command
            .arg("--")
            .arg(address)
            .arg(words.map(single_quoted).collect::<Vec<_>>().join(" "));
        process::run(command, input, self.timeout)
    }

    /// Uses sudo unless the login is root's.
    pub(crate) fn run_as_root(
        &self,
        address: &str,
        script: &str,
        arguments: &[&str],
        input: Vec<u8>,
    ) -> Result<Finished> {
        self.run(
            address,
            AS_ROOT,
            &[&["sh", "-c", script, "imprint"], arguments].concat(),
            input,
        )
    }

    pub fn switch(&self, address: &str) -> Result<Finished> {
        self.run_as_root(address, SWITCH, &[], Vec::new())
    }

    /// `on_update` gets each result as it comes; the list is in the order of `hosts`.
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
