//! Lets tests interrupt and record disk operations. A release build has none of it.
//!
//! `IMPRINT_FAULT=kill:N`, `enospc:N` or `eio:N` hits the Nth operation. `IMPRINT_TRACE=FILE` gets
//! a line of JSON for each operation that succeeded.

use serde_json::Value;

#[cfg(debug_assertions)]
pub fn before() -> std::io::Result<()> {
    use rustix::io::Errno;
    use rustix::process::{Signal, getpid, kill_process};
    use std::sync::atomic::{AtomicUsize, Ordering};

    static COUNT: AtomicUsize = AtomicUsize::new(1);
    let number = COUNT.fetch_add(1, Ordering::Relaxed);
    let fault = std::env::var("IMPRINT_FAULT").unwrap_or_default();
    let Some(kind) = fault.strip_suffix(&format!(":{number}")) else {
        return Ok(());
    };
    crate::os::output::progress("injected fault");
    match kind {
        "kill" => Ok(kill_process(getpid(), Signal::KILL)?),
        "enospc" => Err(Errno::NOSPC.into()),
        _ => Err(Errno::IO.into()),
    }
}

#[cfg(debug_assertions)]
pub fn record(event: impl FnOnce() -> Value) {
    use std::io::Write;
    if let Some(path) = std::env::var_os("IMPRINT_TRACE") {
        let trace = std::fs::File::options()
            .create(true)
            .append(true)
            .open(path);
        let _ = trace.and_then(|mut trace| trace.write_all(format!("{}\n", event()).as_bytes()));
    }
}

#[cfg(not(debug_assertions))]
pub fn before() -> std::io::Result<()> {
    Ok(())
}

#[cfg(not(debug_assertions))]
pub fn record(_: impl FnOnce() -> Value) {}
