//! Links among the unit files: those that the site ships, and units that are kept elsewhere.

use crate::os::disk::split;
use crate::os::links::{self, Locator, Rule};
use crate::os::machine::Machine;
use crate::os::node::Attrs;
use crate::state::manifest;
use anyhow::Result;
use imprint_format::due::Changes;
use imprint_format::due::units::unit_name;

/// Where `systemctl` makes and removes links.
const FOLDER: &str = "/etc/systemd/system";

/// A link as it was found.
pub struct KeptLink {
    path: String,
    target: String,
    attrs: Attrs,
}

/// The links that `systemctl disable` may remove, though `enable` did not make them: the managed
/// ones, and that which stands for the unit file of `service`.
pub fn to_keep(machine: &Machine, service: &str) -> Result<Vec<KeptLink>> {
    let folder = links::follow(&machine.disk, FOLDER)? + "/";
    let manifest = manifest::load(machine)?;
    let managed = manifest
        .iter()
        .filter(|(path, record)| record.is_managed() && path.as_str().starts_with(&folder))
        .filter(|(_, record)| !record.node.is_absent())
        .map(|(path, _)| path.to_string());
    let mut kept = Vec::new();
    for path in managed.chain([folder.clone() + &unit_name(service)]) {
        if let Some(stat) = machine.disk.stat(&path)?.filter(|it| it.is_symlink()) {
            kept.push(KeptLink {
                target: machine.disk.read_link(&path)?,
                attrs: stat.attrs,
                path,
            });
        }
    }
    Ok(kept)
}

/// Makes again those that have gone.
pub fn put_back(machine: &Machine, kept: &[KeptLink]) -> Result<()> {
    let disk = &machine.disk;
    for link in kept {
        if !disk.has(&link.path)? {
            disk.make_folders(split(&link.path).0, 0o755)?;
            disk.symlink(&link.path, &link.target, link.attrs)?;
        }
    }
    Ok(())
}

/// The unit files and drop-ins that are links, and lead to or through one of `changes`.
pub fn leading_to(machine: &Machine, changes: &Changes) -> Vec<String> {
    let disk = &machine.disk;
    let list = |folder: &str| {
        let place = links::follow(disk, folder).ok();
        let names = place.and_then(|place| disk.list(&place).ok());
        Vec::from_iter(names.iter().flatten().map(|it| format!("{folder}/{it}")))
    };
    let mut paths = list(FOLDER);
    let drop_in_folders = paths.iter().filter(|path| path.ends_with(".d"));
    let drop_ins = Vec::from_iter(drop_in_folders.flat_map(|folder| list(folder)));
    paths.extend(drop_ins);
    paths.retain(|path| {
        let mut locator = Locator::new(disk, &|_, _| Rule::AsFound);
        let Ok(place) = locator.file(path) else {
            return false;
        };
        let mut changed = changes.0.iter().map(|change| change.real.as_str());
        place != *path && changed.any(|it| it == place || locator.followed.contains(it))
    });
    paths
}
