//! Keeping a signal from stopping `fetch` between a change and the verdict on it.
//!
//! Until [`defer`] is called, signals do what they always do: the host is as it was, and safe.

use super::{output, terminal};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;
use std::io;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

// Signals go to the process as a whole, so this is the process's own state.
static IS_DEFERRING: AtomicBool = AtomicBool::new(false);
static STOP_IS_REQUESTED: AtomicBool = AtomicBool::new(false);
static SCRIPT_IS_TO_END: AtomicBool = AtomicBool::new(false);

/// Whether a later run comes by itself to finish what this one leaves.
#[derive(Clone, Copy, PartialEq)]
pub enum NextRun {
    Scheduled,
    NotScheduled,
}

/// A parent that ignores SIGCHLD passes that on, and then no program's exit status could be had.
pub fn keep_exit_statuses() {
    // SAFETY: this installs no handler, and only asks for the default.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}

/// From now on a lost or frozen terminal and Ctrl-Z are ignored, and SIGINT, SIGQUIT and SIGTERM
/// only ask for a stop.
pub fn defer(next_run: NextRun) -> io::Result<()> {
    if IS_DEFERRING.swap(true, Ordering::Relaxed) {
        return Ok(());
    }
    terminal::stop_blocking()?;
    let mut signals = Signals::new([SIGHUP, SIGTSTP, SIGINT, SIGQUIT, SIGTERM])?;
    let listen = move || {
        for signal in signals
            .forever()
            .filter(|signal| ![SIGHUP, SIGTSTP].contains(signal))
        {
            // While a machine shuts down, its services and network go, and would fail a good release.
            if signal == SIGTERM
                && (next_run == NextRun::Scheduled && is_a_unit() || is_shutting_down())
            {
                let _ = emulate_default_handler(signal);
            }
            if STOP_IS_REQUESTED.swap(true, Ordering::Relaxed) {
                SCRIPT_IS_TO_END.store(true, Ordering::Relaxed);
            } else {
                output::progress(
                    "stopping as soon as the host is safe; signal again to end the script that is running",
                );
            }
        }
    };
    std::thread::Builder::new().spawn(listen).map(drop)
}

/// Whether someone has asked `fetch` to stop.
pub fn stop_is_requested() -> bool {
    STOP_IS_REQUESTED.load(Ordering::Relaxed)
}

/// True once for each further signal, so that the scripts of a switch-back get their turn.
pub fn take_request_to_end_script() -> bool {
    SCRIPT_IS_TO_END.swap(false, Ordering::Relaxed)
}

/// systemd started this run, and will kill it outright if it does not stop when it is told.
fn is_a_unit() -> bool {
    std::env::var_os("INVOCATION_ID").is_some() && std::os::unix::process::parent_id() == 1
}

fn is_shutting_down() -> bool {
    let answer = |program: &str, args: &[&str]| {
        Command::new(program)
            .args(args)
            .output()
            .map(|it| it.stdout)
            .unwrap_or_default()
    };
    answer("systemctl", &["is-system-running"]).starts_with(b"stopping")
        || matches!(
            answer("runlevel", &[]).trim_ascii().last(),
            Some(b'0' | b'6')
        )
}
