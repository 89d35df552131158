//! What has to go although no entry names it: strays, revoked keys, and what is swept or wiped.

use super::merge::guard;
use super::{Desired, DesiredPath, Reason};
use crate::files::plan::Restore;
use crate::files::sorted::below;
use crate::os::disk::split;
use crate::os::machine::Machine;
use crate::os::{links, output};
use crate::state::manifest::Manifest;
use anyhow::{Result, ensure};
use imprint_format::HostPath;
use imprint_format::due::Claim;
use imprint_format::entry::{Entry, EntryKind};

impl Desired {
    /// Takes keys away again that an earlier rollback has given back to the host.
    pub(super) fn add_revoked(
        &mut self,
        machine: &Machine,
        restore: &Restore,
        manifest: &Manifest,
    ) {
        // Whose they were is no longer known, so only the whole host's going back takes them.
        for path in restore
            .snapshot
            .revoked
            .iter()
            .filter(|_| restore.environments.is_none())
        {
            let is_recorded = manifest.get(path).is_some_and(|it| it.grants_access);
            // The user may have put a link on the way since.
            let is_in_place = links::up_to(&machine.disk, path.as_str())
                .is_ok_and(|place| place == path.as_str());
            if is_in_place && !is_recorded {
                let entry = Entry::new(path.clone(), EntryKind::Absent);
                self.paths
                    .entry(path.clone())
                    .or_insert(DesiredPath::derived(entry, Vec::new(), Reason::Revoked));
            }
        }
    }

    pub(super) fn add_strays(
        &mut self,
        machine: &Machine,
        root: &HostPath,
        manifest: &Manifest,
    ) -> Result<()> {
        let Some(owner) = self.paths.get(root).cloned() else {
            return Ok(());
        };
        let taken_over = manifest
            .get(root)
            .is_some_and(|record| record.atomic && record.is_managed());
        let mut found: Vec<HostPath> = below(manifest, root.as_str())
            .map(|(path, _)| path.clone())
            .collect();
        for (path, stat) in machine.disk.walk(root.as_str())? {
            let is_mount = stat.is_directory() && machine.disk.obstacles(&path).mount_point;
            ensure!(!is_mount, "cannot exchange {root}: {path} is a mount point");
            match path.parse() {
                Ok(path) => found.push(path),
                Err(_) => self.unlisted.push((root.clone(), path)),
            }
        }
        for path in found {
            self.paths.entry(path.clone()).or_insert_with(|| {
                let Entry { keep, secret, .. } = owner.item.entry;
                let entry = Entry {
                    keep,
                    secret,
                    ..Entry::new(path, EntryKind::Absent)
                };
                DesiredPath::derived(
                    entry,
                    owner.claims.clone(),
                    if taken_over {
                        Reason::Stray
                    } else {
                        Reason::Inherited
                    },
                )
            });
        }
        Ok(())
    }

    pub(super) fn add_swept(
        &mut self,
        machine: &Machine,
        prefix: &str,
        environment: &str,
        manifest: &Manifest,
    ) -> Result<()> {
        let folder = split(prefix).0;
        let listed = machine
            .disk
            .list(folder)?
            .into_iter()
            .map(|name| format!("{folder}/{name}"));
        let recorded = below(manifest, folder)
            .filter(|(_, record)| record.is_managed())
            .map(|(path, _)| path.to_string());
        for path in listed
            .chain(recorded)
            .filter(|path| path.starts_with(prefix))
        {
            let Ok(path) = path.parse::<HostPath>() else {
                continue;
            };
            if guard(machine, &path, &EntryKind::Absent).is_ok() {
                // `keep`, so that it stays away when the host leaves the environment.
                let entry = Entry {
                    keep: true,
                    ..Entry::new(path.clone(), EntryKind::Absent)
                };
                let claims = vec![Claim::of_scope(environment)];
                self.paths.entry(path).or_insert(DesiredPath::derived(
                    entry,
                    claims,
                    Reason::Inherited,
                ));
            }
        }
        self.watched.insert(folder.to_owned());
        Ok(())
    }

    /// Adds the removal of `path`, around whatever must stay.
    pub(super) fn wipe(&mut self, machine: &Machine, path: HostPath) -> Result<()> {
        let disk = &machine.disk;
        if path.is_system_folder() || guard(machine, &path, &EntryKind::Absent).is_err() {
            output::warning(format!("{path} belongs to the system, so it is not wiped"));
            return Ok(());
        }
        let is_mount = |path: &str| disk.obstacles(path).mount_point;

        let holds_mount = is_mount(path.as_str())
            || disk
                .walk(path.as_str())?
                .iter()
                .any(|(path, _)| is_mount(path));
        if holds_mount || self.paths.contains_key(&path) {
            for name in disk.list(path.as_str())? {
                let Ok(inner) = path.join(&name) else {
                    output::warning(format!("{path}/{name} is too long a path to be wiped"));
                    continue;
                };
                if !is_mount(inner.as_str()) {
                    self.wipe(machine, inner)?;
                }
            }
            return Ok(());
        }
        self.paths.insert(
            path.clone(),
            DesiredPath::derived(
                Entry::new(path, EntryKind::Absent),
                Vec::new(),
                Reason::Wiped,
            ),
        );
        Ok(())
    }
}
