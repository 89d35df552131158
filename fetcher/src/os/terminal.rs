//! Writing to standard output and error, whose reader may have stopped reading.
//!
//! A release that drops an ssh session's packets sends no SIGHUP. The terminal just fills up, and a
//! plain write would then keep `fetch` from switching back.

use super::parallel::locked;
use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

/// How long the run waits for one write before it goes on without it.
const PATIENCE: Duration = Duration::from_secs(1);

static BACKLOG: OnceLock<Mutex<Backlog>> = OnceLock::new();

#[derive(Clone, Copy)]
pub enum Stream {
    Output,
    Error,
}

/// Text on its way through the thread that writes.
struct Backlog {
    texts: Sender<(Stream, String)>,
    receipts: Receiver<()>,
    unwritten: usize,
}

/// From now on, what cannot be written at once is kept in memory, and written in order when it can be.
pub fn stop_blocking() -> io::Result<()> {
    let (texts, queue) = mpsc::channel::<(Stream, String)>();
    let (written, receipts) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        for (stream, text) in queue {
            write_now(stream, &text);
            let _ = written.send(());
        }
    })?;
    let _ = BACKLOG.set(Mutex::new(Backlog {
        texts,
        receipts,
        unwritten: 0,
    }));
    Ok(())
}

pub fn write(stream: Stream, text: String) {
    let Some(mut backlog) = BACKLOG.get().map(locked) else {
        return write_now(stream, &text);
    };
    backlog.unwritten -= backlog.receipts.try_iter().count();
    if backlog.texts.send((stream, text)).is_err() {
        return;
    }
    let is_written = backlog.unwritten == 0 && backlog.receipts.recv_timeout(PATIENCE).is_ok();
    if !is_written {
        backlog.unwritten += 1;
    }
}

/// Waits until all has been written. It is for the very end, when the host is safe and the lock is free.
pub fn finish() {
    if let Some(mut backlog) = BACKLOG.get().map(locked) {
        while backlog.unwritten > 0 && backlog.receipts.recv().is_ok() {
            backlog.unwritten -= 1;
        }
    }
}

/// A closed pipe must not stop a switch, so errors are ignored.
fn write_now(stream: Stream, text: &str) {
    let _ = match stream {
        Stream::Output => io::stdout().write_all(text.as_bytes()),
        Stream::Error => io::stderr().write_all(text.as_bytes()),
    };
}
