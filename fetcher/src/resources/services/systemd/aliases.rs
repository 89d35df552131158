//! Finding a unit by an alias whose link is not there.

use crate::os::links;
use crate::os::machine::Machine;
use imprint_format::due::units::{UNIT_FOLDERS, unit_name};

/// The unit whose `[Install]` section gives it the name `alias`.
pub fn real_name(machine: &Machine, alias: &str) -> Option<String> {
    let alias = unit_name(alias);
    let (_, kind) = alias.rsplit_once('.')?;
    let has_alias = |path: &str| {
        let text = machine.read_text(path).ok().flatten().unwrap_or_default();
        let mut settings = text.lines().filter_map(|line| line.split_once('='));
        settings.any(|(key, names)| {
            key.trim() == "Alias" && names.split_whitespace().any(|name| name == alias)
        })
    };
    UNIT_FOLDERS
        .iter()
        .filter_map(|folder| links::follow(&machine.disk, folder).ok())
        .find_map(|folder| {
            let names = machine.disk.list(&folder).ok()?;
            names.into_iter().find(|name| {
                *name != alias && name.ends_with(kind) && has_alias(&format!("{folder}/{name}"))
            })
        })
}
