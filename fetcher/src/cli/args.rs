//! The arguments of every command.

use crate::switch::follow::Options;
use clap::{Parser, Subcommand};
use std::path::PathBuf;

/// Verifies this host's imprint configuration, switches to it, and rolls it back.
#[derive(Parser)]
#[command(
    name = "fetch",
    version,
    after_help = "\
Example:
  fetch enroll <token && fetch switch

Exit codes: 0 done or nothing to do, 1 failed, 2 wrong usage, 3 degraded (switching back failed too)."
)]
pub struct Args {
    /// Manage this tree, and leave the running system alone
    #[arg(long, global = true, value_name = "DIR", default_value = "/")]
    pub root: PathBuf,
    /// Run scripts outside the tree; they find it in IMPRINT_ROOT
    #[arg(long, global = true)]
    pub no_chroot: bool,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Give up on a server that is silent for this long
    #[arg(
        long,
        global = true,
        value_name = "SECONDS",
        default_value_t = 20,
        env = "IMPRINT_TIMEOUT"
    )]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=86_400))]
    pub timeout: u64,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Read this host's token from standard input
    #[command(
        after_help = "Example:\n  imprint enroll web1 --mirror https://cfg.example.com | ssh root@web1 fetch enroll"
    )]
    Enroll,
    /// Take the newest release, and repair any drift
    #[command(
        after_help = "Examples:\n  fetch switch\n  fetch switch --dry-run\n  fetch switch --from /mnt/usb/web1.tar"
    )]
    Switch(Switch),
    /// Go back to an earlier generation, without the network
    #[command(
        after_help = "Examples:\n  fetch rollback\n  fetch rollback 0    # as the host was before imprint"
    )]
    Rollback(Rollback),
    /// See whether the services are up and the checks pass, and change nothing
    #[command(after_help = "Example:\n  fetch check || fetch log -n 1")]
    Check {
        /// Also run the checks that have `poll: false`
        #[arg(long)]
        all: bool,
    },
    /// List the generations
    #[command(after_help = "Example:\n  fetch list")]
    List,
    /// Show how the host stands, without asking the mirror
    #[command(after_help = "Example:\n  fetch status --json")]
    Status {
        /// Print it as Prometheus metrics
        #[arg(long)]
        prometheus: bool,
    },
    /// Show line by line what a switch, or a rollback to GEN, would change
    #[command(after_help = "Examples:\n  fetch diff\n  fetch diff --local\n  fetch diff 3")]
    Diff(Diff),
    /// Hash every managed file and the whole store again, and change nothing
    #[command(after_help = "Example:\n  fetch verify || fetch diff --local")]
    Verify,
    /// Show what changed, when and why
    #[command(after_help = "Examples:\n  fetch log\n  fetch log /etc/nginx")]
    Log {
        /// Only events that changed this path, or something below it
        path: Option<String>,
        /// Only the last N events
        #[arg(short = 'n', long, value_name = "N")]
        last: Option<usize>,
    },
    /// Stop switching and repairing until `fetch resume`
    #[command(after_help = "Example:\n  fetch hold \"debugging the disk\"")]
    Hold {
        /// Why, for `fetch status` and `imprint status` to show
        reason: Vec<String>,
        #[arg(long = "reason", hide = true)]
        reason_flag: Option<String>,
    },
    /// End a hold
    #[command(after_help = "Example:\n  fetch resume")]
    Resume,
    /// Stop reporting a file whose lines beside an appended part you have looked at
    #[command(after_help = "Example:\n  fetch accept /etc/hosts")]
    Accept {
        /// The file
        path: String,
    },
    /// Remove old generations; the current one, the one before it and generation 0 always stay
    #[command(
        after_help = "Examples:\n  fetch gc --keep 20\n  fetch gc --saved    # after a secret has leaked"
    )]
    Gc {
        /// Also keep the newest N generations
        #[arg(long, value_name = "N", default_value_t = 0)]
        keep: usize,
        /// Also remove the saved copies of local edits
        #[arg(long)]
        saved: bool,
        /// Only say what would go
        #[arg(long)]
        dry_run: bool,
    },
    /// Print this host's facts, ready for its file in the site
    #[command(after_help = "Example:\n  ssh root@web1 fetch facts >hosts/web1.yml")]
    Facts,
    /// Poll on a schedule, and recover at boot
    #[command(after_help = "Example:\n  fetch install")]
    Install {
        /// Take the schedule away again
        #[arg(long)]
        remove: bool,
    },
    /// Finish or take back a commit that was interrupted, and run nothing
    #[command(after_help = "Example:\n  fetch recover")]
    Recover,
    /// Tell a waiting switch that the host can still be reached
    #[command(hide = true)]
    Confirm { word: String },
    /// Show that this binary can read the host's state and its mirror
    #[command(hide = true)]
    SelfTest {
        #[arg(long)]
        offline: bool,
    },
}

#[derive(clap::Args)]
pub struct Switch {
    /// Only say what would change
    #[arg(long)]
    pub dry_run: bool,
    /// Take a bundle that was rolled back, has failed or waits for the window, and read every file again
    #[arg(long)]
    pub force: bool,
    /// Run no check or validator, for this run only
    #[arg(long)]
    pub skip_checks: bool,
    /// Switch only this environment
    #[arg(long, value_name = "ENV")]
    pub only: Option<String>,
    /// Read a file from `imprint export` in place of the mirror
    #[arg(long, value_name = "FILE")]
    pub from: Option<PathBuf>,
    /// While steps wait for other hosts, keep trying for this long
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    pub wait: u64,
}

#[derive(clap::Args)]
pub struct Rollback {
    /// The generation to go to [default: the previous one]
    #[arg(value_name = "GEN")]
    pub generation: Option<u64>,
    /// Go back even across an irreversible step
    #[arg(long)]
    pub force: bool,
    /// Roll back only this environment
    #[arg(long, value_name = "ENV")]
    pub only: Option<String>,
    /// Only say what would change
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(clap::Args)]
pub struct Diff {
    /// Compare the host with this generation
    #[arg(value_name = "GEN")]
    pub generation: Option<u64>,
    /// Only this environment
    #[arg(long, value_name = "ENV")]
    pub only: Option<String>,
    /// Compare the host with its current generation
    #[arg(long, conflicts_with = "generation")]
    pub local: bool,
}

impl Switch {
    pub fn options(&self) -> Options {
        Options {
            force: self.force,
            only: self.only.clone(),
            skip_checks: self.skip_checks,
            // It is a variable, and no flag, because a `fetch` that does not know it must still switch.
            await_confirmation: std::env::var_os("IMPRINT_CONFIRM")
                .is_some_and(|value| value == "1"),
        }
    }
}
