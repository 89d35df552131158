//! Restarting the services whose files or libraries a package has replaced.

use super::manager::PackageManager;
use crate::os::machine::{Machine, Mode};
use crate::os::{links, mapped_code};
use crate::resources::{Context, services};
use crate::state::fault::Fault;
use crate::state::history;
use crate::state::packages::{OutdatedProcess, PackageRecords, Replaced};
use imprint_format::HostPath;
use imprint_format::checkin::PackageReport;
use imprint_format::due::ServiceAction;
use imprint_format::path::is_within;
use std::collections::BTreeSet;

/// Owes services what the packages that were replaced call for.
pub fn owe(
    manager: &dyn PackageManager,
    context: &mut Context,
    replaced: &Replaced,
) -> Result<(), Fault> {
    owe_to_watchers(manager, context, replaced)?;
    if context.machine.mode != Mode::Live {
        return Ok(());
    }
    let processes = mapped_code::outdated(replaced.since);
    let units = processes
        .iter()
        .filter_map(|it| it.unit.as_deref())
        .collect();
    let restarting = services::owe_restarts(context, &units)?;
    let records = &mut context.state.packages;
    records
        .outdated
        .retain(|it| is_alive(it) && processes.iter().all(|new| new.pid != it.pid));
    let mut others = BTreeSet::new();
    for process in &processes {
        let name = process.unit.as_ref().unwrap_or(&process.program);
        others.extend((!restarting.contains(name)).then_some(name.as_str()));
        records.outdated.push(OutdatedProcess {
            name: name.clone(),
            pid: process.pid,
            started: process.started,
        });
    }
    if !others.is_empty() {
        let names = Vec::from_iter(others).join(", ");
        let message = format!(
            "these still run code that a package has replaced, and need a restart: {names}"
        );
        history::notice(context.machine, context.state.current, &message);
    }
    Ok(())
}

/// What a check-in says about packages.
pub fn report(records: &PackageRecords) -> PackageReport {
    let alive = records.outdated.iter().filter(|it| is_alive(it));
    let names: BTreeSet<&String> = alive.map(|it| &it.name).collect();
    PackageReport {
        need_restart: names
            .into_iter()
            .take(PackageReport::MAX_NAMES)
            .cloned()
            .collect(),
        ..records.report.clone()
    }
}

fn is_alive(process: &OutdatedProcess) -> bool {
    mapped_code::start_of(process.pid) == Some(process.started)
}

fn owe_to_watchers(
    manager: &dyn PackageManager,
    context: &mut Context,
    replaced: &Replaced,
) -> Result<(), Fault> {
    let machine = context.machine;
    let services = context
        .generation
        .declarations()
        .flat_map(|it| &it.services);
    let watchers =
        Vec::from_iter(services.filter(|it| !it.reload.is_empty() || !it.restart.is_empty()));
    if watchers.is_empty() {
        return Ok(());
    }
    let keys = Vec::from_iter(replaced.keys.iter().map(String::as_str));
    let files = manager.files(machine, &keys)?;
    let is_touched = |watched: &HostPath| {
        let real = links::follow(&machine.disk, watched.as_str()).unwrap_or_default();
        // A package may list a file of /usr/lib under /lib, which is a link to it.
        let names = [
            Some(watched.as_str()),
            Some(&real),
            real.strip_prefix("/usr"),
        ];
        let names = Vec::from_iter(names.into_iter().flatten().filter(|it| !it.is_empty()));
        let mut below = files
            .lines()
            .filter(|file| names.iter().any(|it| is_within(file, it)));
        below.any(|file| was_written(machine, file, replaced.since))
    };
    for service in watchers {
        for (paths, action) in [
            (&service.reload, ServiceAction::Reload),
            (&service.restart, ServiceAction::Restart),
        ] {
            if paths.iter().any(is_touched) {
                context.state.owed.add_service_action(&service.name, action);
            }
        }
    }
    Ok(())
}

/// A package also lists its folders, and the configuration files that it has left as they were.
fn was_written(machine: &Machine, path: &str, since: u64) -> bool {
    let stat = links::up_to(&machine.disk, path)
        .ok()
        .and_then(|it| machine.disk.stat(&it).ok()?);
    stat.is_some_and(|stat| !stat.is_directory() && stat.changed >= since.into())
}
