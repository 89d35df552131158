//! Making sure that a new release has not cut the host off from whoever could repair it.

use super::session::Host;
use crate::os::machine::Machine;
use crate::os::output;
use crate::state::fault::{Blame, Fault};
use anyhow::{Result, ensure};
use imprint_format::checkin::Cause;
use std::time::{Duration, Instant};

/// How long the mirror, or a new ssh connection, may take to get through.
const LIMIT: Duration = Duration::from_secs(30);
/// Well within the limit, so that a network which is just coming up gets several tries.
const ONE_TRY: Duration = Duration::from_secs(10);
const PAUSE_BETWEEN_TRIES: Duration = Duration::from_secs(1);
const PAUSE_BETWEEN_LOOKS: Duration = Duration::from_millis(50);
/// It holds the word that confirms, for as long as a switch waits. Confirming removes it.
const AWAITED_FILE: &str = "cache/awaited";

/// Fails unless one of the host's mirrors answers within the limit.
pub fn reach_mirror(host: &Host) -> Result<(), Fault> {
    let started = Instant::now();
    let mut has_warned = false;
    while let Some(left) = LIMIT.checked_sub(started.elapsed()) {
        if host
            .remote
            .any_mirror_answers(host.machine, ONE_TRY.min(left))
        {
            return Ok(());
        }
        if !std::mem::replace(&mut has_warned, true) {
            output::progress(format!(
                "no mirror answers any more; trying for {} s",
                LIMIT.as_secs()
            ));
        }
        std::thread::sleep(PAUSE_BETWEEN_TRIES);
    }
    let message = format!(
        "no mirror has answered for {} s since the switch",
        LIMIT.as_secs()
    );
    Err(Fault::new(Blame::AnyScope, Cause::CutOff, message))
}

/// Fails unless someone runs [`confirm`] within the limit, as `imprint poke` does over a new connection.
pub fn await_confirmation(machine: &Machine) -> Result<(), Fault> {
    let path = machine.state_path(AWAITED_FILE);
    let word = format!("{:016x}", getrandom::u64().map_err(anyhow::Error::from)?);
    machine.disk.overwrite(&path, word.as_bytes())?;
    output::progress(format!(
        "waiting for a new connection: fetch confirm {word}"
    ));
    let started = Instant::now();
    while started.elapsed() < LIMIT {
        if !machine.disk.has(&path)? {
            return Ok(());
        }
        std::thread::sleep(PAUSE_BETWEEN_LOOKS);
    }
    machine.disk.remove(&path)?;
    let message = format!(
        "no new ssh connection has arrived for {} s since the switch",
        LIMIT.as_secs()
    );
    Err(Fault::new(Blame::AnyScope, Cause::Unconfirmed, message))
}

/// Tells the switch that waits for `word` that the host can still be reached. It takes no lock.
pub fn confirm(machine: &Machine, word: &str) -> Result<()> {
    let path = machine.state_path(AWAITED_FILE);
    ensure!(
        machine.disk.read(&path)?.as_deref() == Some(word.as_bytes()),
        "no switch is waiting for that word"
    );
    Ok(machine.disk.remove(&path)?)
}
