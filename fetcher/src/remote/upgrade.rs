//! Self-upgrade. The site's `fetch` is kept in the state folder, and the installed one hands over
//! to it, so that no file of a package is ever changed.

use super::Remote;
use super::download::Download;
use super::poll::{self, Offer};
use crate::os::machine::{Machine, Mode};
use crate::os::process::Program;
use crate::os::{clock, disk, output};
use crate::state::fault::{Blame, Fault};
use crate::state::generation::Generation;
use crate::state::history::{Event, EventKind};
use crate::state::store::Store;
use crate::state::trust::StoredTrust;
use crate::state::{State, manifest};
use anyhow::{Context, Result, ensure};
use imprint_format::PackId;
use imprint_format::checkin::Cause;
use serde::{Deserialize, Serialize};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

const PROGRAM_FILE: &str = "fetch";
const RECORD_FILE: &str = "fetcher.json";
/// Set for the program that was handed over to, so that it does not hand over again. Its value is
/// the path of the installed program, or `1` if that is version 0.1.0.
const HANDED_OVER: &str = "IMPRINT_UPGRADED";
const RETRY_AFTER: u64 = 3600;
const SELF_TEST_TIMEOUT: u64 = 120;

/// When to try again a binary that has failed its self-test.
#[derive(Clone, Copy, PartialEq)]
pub enum Retry {
    Now,
    AfterPause,
}

/// The binary that was last tried.
#[derive(Serialize, Deserialize)]
struct Tried {
    pieces: Vec<PackId>,
    time: u64,
    error: Option<String>,
}

/// Becomes the site's `fetch`, if the host has one. It returns only if that cannot be.
pub fn hand_over(machine: &Machine) {
    if std::env::var_os(HANDED_OVER).is_none() && has_upgrade(machine) {
        exec(machine);
    }
}

fn has_upgrade(machine: &Machine) -> bool {
    machine
        .disk
        .has(&machine.program_path(PROGRAM_FILE))
        .unwrap_or_default()
}

/// The program that the administrator or the timer started.
fn installed_program() -> PathBuf {
    let handed_over_by = std::env::var_os(HANDED_OVER).map(PathBuf::from);
    handed_over_by
        .or_else(|| std::env::current_exe().ok())
        .unwrap_or_else(|| "1".into())
}

fn exec(machine: &Machine) {
    // Chrooted, nothing from the tree is to run outside it.
    if machine.mode == Mode::Chroot {
        return;
    }
    let program = machine.disk.outside(&machine.program_path(PROGRAM_FILE));
    let umask = rustix::process::umask(rustix::fs::Mode::from_bits_truncate(0o022));
    let mut command = std::process::Command::new(&program);
    command
        .arg0("fetch")
        .args(std::env::args_os().skip(1))
        .env(HANDED_OVER, installed_program());
    let error = command.exec();
    rustix::process::umask(umask);
    output::warning(format!(
        "cannot run {}: {error}; going on without it",
        program.display()
    ));
}

/// Takes the `fetch` that the offer names, and lets it do the rest of this run.
pub fn take(store: &Store, remote: &Remote, offer: &Offer, retry: Retry) -> Result<(), Fault> {
    let machine = store.machine;
    let path = machine.program_path(PROGRAM_FILE);
    let platform = format!("{}-{}", std::env::consts::ARCH, std::env::consts::OS);
    if machine.mode == Mode::Chroot {
        return Ok(());
    }
    let Some(pieces) = offer.open.bundle.settings.fetchers.get(&platform) else {
        return Ok(return_to_installed(machine, remote, offer)?);
    };
    let failed = |error: String| Fault::new(Blame::Nobody, Cause::Fetcher, error);
    match machine
        .load::<Tried>(RECORD_FILE)?
        .filter(|tried| tried.pieces == *pieces)
    {
        Some(Tried { error: None, .. }) if has_upgrade(machine) => return Ok(()),
        Some(Tried {
            error: Some(error),
            time,
            ..
        }) if retry == Retry::AfterPause && clock::now().abs_diff(time) < RETRY_AFTER => {
            return Err(failed(error));
        }
        _ => {}
    }

    let download = Download {
        remote,
        store,
        deliveries: &offer.open.deliveries,
    };
    let mut binary = Vec::new();
    for id in pieces {
        binary.extend_from_slice(download.pack(*id, None)?.0.piece()?);
    }
    machine.disk.make_folders(disk::split(&path).0, 0o700)?;
    let candidate = machine
        .disk
        .write_beside(&path, 0o700, |file| file.write_all(&binary))?;
    machine.disk.sync()?;
    let tested = run_self_test(machine, remote, offer, &machine.disk.outside(&candidate));
    let error = tested
        .context("the new fetcher does not work, so the old one stays")
        .err();
    let error = error.as_ref().map(output::describe);
    match error {
        Some(_) => machine.disk.remove(&candidate)?,
        None => machine.disk.rename(&candidate, &path)?,
    }
    machine.save(
        RECORD_FILE,
        &Tried {
            pieces: pieces.clone(),
            time: clock::now(),
            error: error.clone(),
        },
    )?;
    if let Some(error) = error {
        return Err(failed(error));
    }
    output::progress("upgraded fetch; running the new one");
    let message = format!("the fetcher of release {}", offer.serial);
    Event::new(EventKind::Upgrade, State::load(machine)?.current, &message).log(machine);
    exec(machine);
    Ok(())
}

/// The site names no fetcher any more. The upgraded one stays all the same if the installed one is
/// too old to read what it has written, since the host would then be stuck.
fn return_to_installed(machine: &Machine, remote: &Remote, offer: &Offer) -> io::Result<()> {
    let installed = installed_program();
    if has_upgrade(machine)
        && installed.is_absolute()
        && run_self_test(machine, remote, offer, &installed).is_ok()
    {
        machine.disk.remove(&machine.program_path(PROGRAM_FILE))?;
    }
    Ok(())
}

/// A fetcher that can read this host's state and its mirror can also fetch its own successor.
fn run_self_test(machine: &Machine, remote: &Remote, offer: &Offer, program: &Path) -> Result<()> {
    let test = Program::script(machine, "its self-test".to_owned(), program)
        .with_proxies()
        .env(HANDED_OVER, "1")
        .args(["--no-chroot", "--root"])
        .args([machine.disk.root()])
        .args(["self-test"])
        .args(remote.mirrors.is_export().then_some("--offline"))
        .timeout(SELF_TEST_TIMEOUT);
    let answer = test.run()?.checked()?;
    ensure!(
        answer.contains(&offer.open.id.to_string()),
        "its self-test did not name this host's bundle"
    );
    Ok(())
}

/// The first half of a self-test: reads the state, and returns the id of the bundle on offer.
/// It takes no lock and writes nothing.
pub fn test_state(machine: &Machine, remote: &Remote) -> Result<String> {
    Generation::load(machine, State::load(machine)?.current)?;
    manifest::load(machine)?;
    let offer = Offer::cached(machine, &remote.token).context("there is no bundle to read")?;
    Ok(offer.open.id.to_string())
}

/// The second half: reads and verifies the mirror's head.
pub fn test_mirror(machine: &Machine, remote: &Remote) -> Result<(), Fault> {
    poll::read_head(
        &remote.mirrors,
        &StoredTrust::load(machine, &remote.token)?.trust,
    )?;
    Ok(())
}
