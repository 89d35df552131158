//! Disk space that is set aside, so that going back works on a full disk.

use crate::os::machine::Machine;
use anyhow::Result;

const RESERVE_FILE: &str = "cache/reserve";
const MIN_BYTES: u64 = 1 << 20;
const MAX_BYTES: u64 = 64 << 20;

/// Sets aside room to write `bytes`, and the state's own files.
pub fn keep(machine: &Machine, bytes: u64) -> Result<()> {
    let path = machine.state_path(RESERVE_FILE);
    let size = bytes.saturating_add(MIN_BYTES).min(MAX_BYTES);
    // Taking the last of the disk would cause the trouble that this is for.
    if machine.disk.free_bytes(&machine.state_folder)? > 2 * size {
        machine.disk.open_to_append(&path)?;
        machine.disk.allocate(&path, size)?;
    }
    Ok(())
}

pub fn release_if_short(machine: &Machine) -> Result<()> {
    if machine.disk.free_bytes(&machine.state_folder)? < MAX_BYTES {
        machine.disk.remove(&machine.state_path(RESERVE_FILE))?;
    }
    Ok(())
}
