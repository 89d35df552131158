//! Self-upgrade. The site's `fetch` is kept in the state folder, and the installed one hands over
//! to it, so that no file of a package is ever changed.

use crate::disk::Disk;
use crate::download::Download;
use crate::machine::{Machine, Mode};
use crate::poll::{self, Believed, Offer};
use crate::run::Program;
use crate::session::Host;
use crate::state::generation::Generation;
use crate::state::history::Event;
use crate::state::{State, manifest};
use crate::{clock, say};
use anyhow::{Context, Result, anyhow, bail, ensure};
use imprint_format::PackId;
use serde::{Deserialize, Serialize};
use std::io::Write;
use std::os::unix::process::CommandExt;

const PROGRAM_FILE: &str = "fetch";
const RECORD_FILE: &str = "fetcher.json";
/// Set for the program that was handed over to, so that it does not hand over again.
const HANDED_OVER: &str = "IMPRINT_UPGRADED";
const RETRY_AFTER: u64 = 3600;
const TRIAL_TIMEOUT: u64 = 120;

/// The binary that was last tried.
#[derive(Serialize, Deserialize)]
struct Tried {
    pieces: Vec<PackId>,
    time: u64,
    error: Option<String>,
}

/// Becomes the site's `fetch`, if the host has one. It returns only if that cannot be.
pub fn hand_over(machine: &Machine) {
    if std::env::var_os(HANDED_OVER).is_none()
        && machine
            .disk
            .has(&machine.state_path(PROGRAM_FILE))
            .unwrap_or(false)
    {
        exec(machine);
    }
}

fn exec(machine: &Machine) {
    // Chrooted, nothing from the tree is to run outside it.
    if machine.mode != Mode::Chroot {
        let program = machine.disk.outside(&machine.state_path(PROGRAM_FILE));
        let umask = rustix::process::umask(rustix::fs::Mode::from_bits_truncate(0o022));
        let error = std::process::Command::new(&program)
            .arg0("fetch")
            .args(std::env::args_os().skip(1))
            .env(HANDED_OVER, "1")
            .exec();
        rustix::process::umask(umask);
        say::warning(format!(
            "cannot run {}: {error}; going on without it",
            program.display()
        ));
    }
}

/// Takes the `fetch` that the offer names, and lets it do the rest of this run.
pub fn take(host: &Host, offer: &Offer, retry: bool, offline: bool) -> Result<()> {
    let (machine, path) = (host.machine, host.machine.state_path(PROGRAM_FILE));
    let platform = format!("{}-{}", std::env::consts::ARCH, std::env::consts::OS);
    if machine.mode == Mode::Chroot {
        return Ok(());
    }
    let Some(pieces) = offer.open.bundle.settings.fetchers.get(&platform) else {
        return machine.disk.remove(&path);
    };
    match machine
        .load::<Tried>(RECORD_FILE)?
        .filter(|tried| tried.pieces == *pieces)
    {
        Some(Tried { error: None, .. }) if machine.disk.has(&path)? => return Ok(()),
        Some(Tried {
            error: Some(error),
            time,
            ..
        }) if !retry && clock::now().abs_diff(time) < RETRY_AFTER => {
            bail!(error)
        }
        _ => {}
    }
    let download = Download {
        host,
        deliveries: &offer.open.deliveries,
    };
    let fill = |file: &mut std::fs::File| {
        pieces
            .iter()
            .try_for_each(|id| Ok(file.write_all(download.pack(*id, None)?.0.piece()?)?))
    };
    let record = |error| {
        machine.save(
            RECORD_FILE,
            &Tried {
                pieces: pieces.clone(),
                time: clock::now(),
                error,
            },
        )
    };
    let approve = || {
        machine.disk.sync()?;
        let trial = try_out(host, offer, &Disk::sibling(&path), offline)
            .context("the new fetcher does not work, so the old one stays");
        trial.or_else(|error| record(Some(say::describe(&error))).and(Err(error)))
    };
    machine.disk.replace_with(&path, 0o700, fill, approve)?;
    record(None)?;
    say::progress("upgraded fetch; running the new one");
    Event::new(
        "upgrade",
        State::load(machine)?.current,
        &format!("the fetcher of release {}", offer.serial),
    )
    .log(machine);
    exec(machine);
    Ok(())
}

/// A fetcher that can read this host's state and its mirror can also fetch its own successor.
fn try_out(host: &Host, offer: &Offer, program: &str, offline: bool) -> Result<()> {
    let disk = &host.machine.disk;
    let trial = Program::script(
        host.machine,
        "its self-test".to_owned(),
        disk.outside(program),
    )
    .env(HANDED_OVER, "1");
    let trial = trial.args([
        "--no-chroot".as_ref(),
        "--root".as_ref(),
        disk.root().as_os_str(),
        "self-test".as_ref(),
    ]);
    let answer = trial
        .args(offline.then_some("--offline"))
        .timeout(TRIAL_TIMEOUT)
        .run()?
        .checked("")
        .map_err(|fault| anyhow!(fault.message))?;
    ensure!(
        answer.contains(&offer.open.id.to_string()),
        "its self-test did not name this host's bundle"
    );
    Ok(())
}

/// The other side of [`try_out`]. It takes no lock and writes nothing.
pub fn self_test(host: &Host, offline: bool) -> Result<String> {
    let machine = host.machine;
    Generation::load(machine, State::load(machine)?.current)?;
    manifest::load(machine)?;
    if !offline {
        poll::read_head(&host.mirrors, &Believed::load(machine, &host.token)?.trust)?;
    }
    Ok(Offer::cached(machine, &host.token)
        .context("there is no bundle to read")?
        .open
        .id
        .to_string())
}
