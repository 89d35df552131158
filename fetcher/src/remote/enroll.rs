//! `fetch enroll`: giving a host its identity.

use super::poll;
use crate::os::machine::Machine;
use crate::state::State;
use crate::state::history::{Event, EventKind};
use crate::state::trust::{StoredTrust, TRUST_FILE};
use anyhow::Result;
use imprint_format::Digest;
use imprint_format::token::Token;

const INSTANCE_FILE: &str = "instance";

pub fn enroll(machine: &Machine, token: &Token) -> Result<()> {
    let _lock = machine.lock()?;
    let current = State::load(machine)?.current;
    // The same token again, or one that was printed earlier, must not undo what the host has seen.
    let is_same_host = machine
        .token()
        .is_ok_and(|earlier| earlier.key == token.key);
    let is_ahead_of_token = |StoredTrust { trust, .. }: &StoredTrust| {
        trust.keys_link == token.trust.keys_link && trust.serial >= token.trust.serial
            || is_same_host && trust.keys.version > token.trust.keys.version
    };
    if !machine
        .load(TRUST_FILE)
        .ok()
        .flatten()
        .is_some_and(|stored| is_ahead_of_token(&stored))
    {
        machine.save(TRUST_FILE, &StoredTrust::of_token(token))?;
    }
    if !machine.disk.has(&machine.state_path(INSTANCE_FILE))? {
        machine.save(INSTANCE_FILE, &getrandom::u64()?)?;
    }
    poll::forget_offer(machine)?;
    machine.disk.make_folders(&machine.settings_folder, 0o755)?;
    machine.disk.replace(
        &machine.settings_path("token"),
        0o600,
        format!("{}\n", token.encode()).as_bytes(),
    )?;
    Event::new(
        EventKind::Enroll,
        current,
        &format!("as {} of {}", token.host, token.fleet()),
    )
    .log(machine);
    Ok(())
}

/// Tells apart machines that share a token, even if they were cloned after they were enrolled.
pub fn instance(machine: &Machine) -> Digest {
    let parts = [&machine.state_path(INSTANCE_FILE), "/etc/machine-id"]
        .map(|path| machine.read_text(path).ok().flatten());
    Digest::of(parts.into_iter().flatten().collect::<String>().as_bytes())
}
