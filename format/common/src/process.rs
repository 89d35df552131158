//! Running another program for a limited time.
//!
//! Its output should go to files. A daemon that it starts can then neither keep the caller
//! waiting, as it would by holding a pipe, nor die of a closed one.

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::process::{Command, ExitStatus};
use std::sync::mpsc;
use std::time::{Duration, Instant};

/// Output beyond this is dropped while the program runs, so that it cannot fill the disk.
pub const MAX_OUTPUT_BYTES: u64 = 32 << 20;
/// How long a program has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
/// How often the clock and the size of the output are looked at.
const TICK: Duration = Duration::from_millis(100);

/// Why a program has no exit status.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error("cannot start: {0}")]
    Start(io::Error),
    #[error("timed out after {} s, and was killed", .0.as_secs())]
    TimedOut(Duration),
    #[error("was interrupted")]
    Interrupted,
    #[error("cannot be waited for: {0}")]
    Wait(io::Error),
}

/// Runs `command`, which writes to the files `outputs`, and waits for it but not for anything that
/// it leaves running. After `limit` it is killed, with its process group if it leads one.
pub fn run(command: Command, outputs: &[&File], limit: Duration) -> Result<ExitStatus, RunError> {
    run_unless(command, outputs, limit, &|| false)
}

/// Like [`run`], but it is also killed as soon as `is_interrupted` holds.
pub fn run_unless(
    mut command: Command,
    outputs: &[&File],
    limit: Duration,
    is_interrupted: &dyn Fn() -> bool,
) -> Result<ExitStatus, RunError> {
    let mut child = command.spawn().map_err(RunError::Start)?;
    // It holds our copies of the child's descriptors, and a pipe among them would never close.
    drop(command);
    let pid = Pid::from_child(&child);
    let started = Instant::now();
    let (sender, exit) = mpsc::channel();
    std::thread::Builder::new()
        .spawn(move || sender.send(child.wait()))
        .map_err(RunError::Wait)?;
    let error = loop {
        if let Ok(status) = exit.recv_timeout(TICK) {
            return status.map_err(RunError::Wait);
        }
        if started.elapsed() >= limit {
            break RunError::TimedOut(limit);
        }
        if is_interrupted() {
            break RunError::Interrupted;
        }
        for output in outputs {
            let _ = drop_old_output(output);
        }
    };
    let _ = kill_process_group(pid, Signal::TERM).or_else(|_| kill_process(pid, Signal::TERM));
    let has_exited = exit.recv_timeout(GRACE).is_ok();
    if kill_process_group(pid, Signal::KILL).is_err() && !has_exited {
        let _ = kill_process(pid, Signal::KILL);
    }
    Err(error)
}

/// Frees the blocks of all but the end, which is what says why a program failed.
fn drop_old_output(output: &File) -> io::Result<()> {
    let length = output.metadata()?.len();
    if length <= MAX_OUTPUT_BYTES {
        return Ok(());
    }
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{FallocateFlags, fallocate};
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        if fallocate(output, hole, 0, length - MAX_OUTPUT_BYTES).is_ok() {
            return Ok(());
        }
    }
    output.set_len(0)
}

/// The end of what a program printed.
pub struct Tail {
    pub text: String,
    /// There was more before it, so it may start in the middle of a line.
    pub is_cut: bool,
}

/// Reads the last `limit` bytes of `output`.
pub fn tail(output: &File, limit: u64) -> io::Result<Tail> {
    let length = output.metadata()?.len();
    let start = length.saturating_sub(limit);
    let mut bytes = vec![0; usize::try_from(length - start).map_err(io::Error::other)?];
    output.read_exact_at(&mut bytes, start)?;
    Ok(Tail {
        text: String::from_utf8_lossy(&bytes).into_owned(),
        is_cut: start > 0,
    })
}
