//! Keeping packages from starting their daemons before the daemons' files are in place.

use crate::os::links;
use crate::os::machine::Machine;
use crate::os::process::Program;
use crate::state::StateFile;
use anyhow::Result;
use imprint_format::due::ServiceAction;

const POLICY_PATH: &str = "/usr/sbin/policy-rc.d";
/// Where the policy lists what it has forbidden.
const DEFERRED_FILE: &str = "cache/deferred";
/// Debian asks this before it starts a daemon. Without the variable it forbids nothing, so a copy
/// that a crash leaves behind does no harm.
const POLICY: &str = r#"#!/bin/sh
# imprint keeps daemons from starting until their configuration is in place.
[ -n "$IMPRINT_DEFERRED" ] || exit 0
[ "$1" != --quiet ] || shift
[ "$2" != stop ] || exit 0
echo "$1 $2" >>"$IMPRINT_DEFERRED"
exit 101
"#;

/// Puts the policy in place, unless the host has its own.
pub fn defer(machine: &Machine) -> Result<()> {
    let policy = links::up_to(&machine.disk, POLICY_PATH)?;
    if !machine.disk.has(&policy)? {
        machine.disk.replace(&policy, 0o755, POLICY.as_bytes())?;
    }
    Ok(())
}

/// Makes the policy apply to `program`.
pub fn deferring<'m>(machine: &Machine, program: Program<'m>) -> Program<'m> {
    program.env("IMPRINT_DEFERRED", machine.state_path(DEFERRED_FILE))
}

/// Owes each daemon what it was denied, and takes the policy away.
pub fn collect(machine: &Machine, state: &mut StateFile) -> Result<()> {
    let deferred = machine.state_path(DEFERRED_FILE);
    for line in machine.read_text(&deferred)?.unwrap_or_default().lines() {
        let Some((name, verb)) = line.split_once(' ') else {
            continue;
        };
        let name = name.strip_suffix(".service").unwrap_or(name);
        let restarts = verb.contains("restart") || verb.contains("reload");
        let action = if restarts {
            ServiceAction::Restart
        } else {
            ServiceAction::Start
        };
        state.owed.add_service_action(name, action);
        // Unlike `try-restart`, this starts a daemon that is not running, as after a reinstallation.
        if verb == "restart" {
            state.owed.starts.insert(name.to_owned());
        }
    }
    state.save()?;
    let policy = links::up_to(&machine.disk, POLICY_PATH)?;
    let found = machine.disk.read(&policy);
    if found.is_ok_and(|found| found.as_deref() == Some(POLICY.as_bytes())) {
        machine.disk.remove(&policy)?;
    }
    Ok(machine.disk.remove(&deferred)?)
}
