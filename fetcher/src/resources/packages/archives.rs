//! The archives that a host keeps, so that it can put packages back with no network.

use super::manager::Solver;
use crate::os::links;
use crate::os::machine::Machine;
use crate::state::packages::{ARCHIVES_FOLDER, PackageVersion};
use anyhow::Result;
use imprint_format::catalogue::ArchiveKind;
use std::fs::File;

pub fn path(machine: &Machine, kind: ArchiveKind, id: &PackageVersion) -> String {
    machine.state_path(&format!("{ARCHIVES_FOLDER}/{}", id.file_name(kind)))
}

#[derive(Clone, Copy)]
pub struct Archives<'a> {
    pub machine: &'a Machine,
    pub kind: ArchiveKind,
}

impl Archives<'_> {
    pub fn path(&self, id: &PackageVersion) -> String {
        path(self.machine, self.kind, id)
    }

    /// `None` if it is not kept.
    pub fn size(&self, id: &PackageVersion) -> Option<u64> {
        Some(self.machine.disk.stat(&self.path(id)).ok()??.size)
    }

    pub fn has(&self, id: &PackageVersion) -> bool {
        self.size(id).is_some()
    }

    /// Keeps what `fill` writes. A power cut never leaves a part of it under its name.
    pub fn add(
        &self,
        id: &PackageVersion,
        fill: impl FnOnce(&mut File) -> std::io::Result<()>,
    ) -> Result<()> {
        let disk = &self.machine.disk;
        disk.make_folders(&self.machine.state_path(ARCHIVES_FOLDER), 0o700)?;
        let path = self.path(id);
        let sibling = disk.write_beside(&path, 0o600, |file| {
            fill(file)?;
            file.sync_data()
        })?;
        Ok(disk.rename(&sibling, &path)?)
    }

    /// Where one of `folders` has the archive.
    pub fn find_in(&self, folders: &[String], id: &PackageVersion) -> Option<String> {
        let disk = &self.machine.disk;
        let name = id.file_name(self.kind);
        folders
            .iter()
            .filter_map(|folder| links::follow(disk, &format!("{folder}/{name}")).ok())
            .find(|path| {
                disk.stat(path)
                    .is_ok_and(|it| it.is_some_and(|it| it.is_file()))
            })
    }

    /// Keeps those of `versions` that the package manager has in its cache.
    pub fn take_cached(&self, solver: &dyn Solver, versions: &[&PackageVersion]) -> Result<()> {
        self.copy_from(&solver.cache_folders()?, versions).map(drop)
    }

    /// Keeps those of `versions` that are missing and can be downloaded.
    pub fn download(&self, solver: &dyn Solver, versions: &[&PackageVersion]) -> Result<()> {
        let missing = Vec::from_iter(versions.iter().copied().filter(|id| !self.has(id)));
        if missing.is_empty() {
            return Ok(());
        }
        let folder = solver
            .download(&missing)
            .map_err(|fault| anyhow::anyhow!("{fault}"))?;
        for source in self.copy_from(&[folder], &missing)? {
            self.machine.disk.remove(&source)?;
        }
        Ok(())
    }

    /// Returns the files that it has copied.
    fn copy_from(&self, folders: &[String], versions: &[&PackageVersion]) -> Result<Vec<String>> {
        let mut copied = Vec::new();
        for id in versions.iter().filter(|id| !self.has(id)) {
            if let Some(path) = self.find_in(folders, id) {
                let mut source = self.machine.disk.open_file(&path)?;
                self.add(id, |file| std::io::copy(&mut source, file).map(drop))?;
                copied.push(path);
            }
        }
        Ok(copied)
    }
}
