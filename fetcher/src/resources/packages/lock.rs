//! The host's share of the site's lock: which versions it is to have, and their archives in the mirror.

use super::archives::Archives;
use super::installed::Installed;
use super::manager::{WORK_FOLDER, refusal};
use crate::os::disk::split;
use crate::os::machine::Machine;
use crate::os::parallel;
use crate::remote::download::Download;
use crate::remote::mirror::MirrorError;
use crate::state::fault::Fault;
use crate::state::packages::PackageVersion;
use crate::state::store::Store;
use anyhow::{Context, Result};
use imprint_format::bundle::Scope;
use imprint_format::catalogue::{Archive, ArchiveKind, Catalogue};
use imprint_format::checkin::PackageReport;
use imprint_format::{HostPath, PackId};
use std::collections::BTreeSet;
use std::io::Write;

const DOWNLOADS_AT_ONCE: usize = 4;

/// The catalogues of a generation's scopes. There are none if the site has no lock.
#[derive(Default)]
pub struct Lock {
    catalogues: Vec<Catalogue>,
}

impl Lock {
    pub fn load<'a>(store: &Store, scopes: impl Iterator<Item = &'a Scope>) -> Result<Self> {
        let distinct: BTreeSet<&[PackId]> = scopes
            .map(|scope| &scope.catalogue[..])
            .filter(|pieces| !pieces.is_empty())
            .collect();
        let mut catalogues = Vec::new();
        for pieces in distinct {
            let mut bytes = Vec::new();
            for piece in pieces {
                bytes.extend_from_slice(store.pack(*piece)?.piece()?);
            }
            catalogues.push(
                serde_json::from_slice(&bytes).context("cannot read the catalogue of packages")?,
            );
        }
        Ok(Self { catalogues })
    }

    pub fn is_empty(&self) -> bool {
        self.catalogues.is_empty()
    }

    /// Refuses a lock that was made for another kind of host.
    pub fn check_fits(&self, kind: ArchiveKind, native: &str) -> Result<(), Fault> {
        if self.catalogues.iter().any(|it| it.kind != kind) {
            let why = "the site's lock is for another package manager than this host's; check the host's `os`";
            return Err(refusal(why.to_owned()));
        }
        let architectures = self.archives().map(|it| it.architecture.as_str());
        let architectures: BTreeSet<&str> = architectures
            .filter(|it| !["all", "noarch"].contains(it))
            .collect();
        match architectures.first() {
            Some(other) if !architectures.contains(native) => Err(refusal(format!(
                "the site's lock is for {other}, and this host is {native}; state its `architecture` fact, and run `imprint lock`"
            ))),
            _ => Ok(()),
        }
    }

    pub fn versions(&self) -> impl Iterator<Item = PackageVersion> {
        self.archives().map(id_of)
    }

    pub fn has(&self, id: &PackageVersion) -> bool {
        self.find(id).is_some()
    }

    /// Writes each catalogue's index to a folder, and returns those. Their archives are links to
    /// the kept ones, which lead nowhere until [`Self::download`] has got them.
    pub fn write_repositories(&self, archives: Archives) -> Result<Vec<String>> {
        let Machine { disk, .. } = archives.machine;
        let parent = archives.machine.state_path(&format!("{WORK_FOLDER}/lock"));
        disk.remove(&parent)?;
        let mut folders = Vec::new();
        for (number, catalogue) in self.catalogues.iter().enumerate() {
            let folder: HostPath = format!("{parent}/{number}").parse()?;
            for (name, text) in &catalogue.index {
                let path = folder.join(name)?;
                disk.make_folders(split(path.as_str()).0, 0o700)?;
                disk.overwrite(path.as_str(), text.as_bytes())?;
            }
            for archive in &catalogue.archives {
                let link = folder.join(&archive.file)?;
                disk.symlink(
                    link.as_str(),
                    &archives.path(&id_of(archive)),
                    disk.own(0o777),
                )?;
            }
            folders.push(folder.to_string());
        }
        Ok(folders)
    }

    /// Keeps those of `versions` that the lock has and the host lacks.
    pub fn download(
        &self,
        download: &Download,
        archives: Archives,
        versions: &[&PackageVersion],
    ) -> Result<(), MirrorError> {
        let missing = versions.iter().filter(|id| !archives.has(id));
        let missing: Vec<&Archive> = missing.filter_map(|id| self.find(id)).collect();
        parallel::try_each(&missing, DOWNLOADS_AT_ONCE, |archive| {
            let mut failure = None;
            let written = archives.add(&id_of(archive), |file| {
                for (id, sealed) in &archive.pieces {
                    let (pack, _) = download.pack(*id, Some(sealed)).map_err(|error| {
                        failure = Some(error);
                        std::io::Error::other("the download failed")
                    })?;
                    file.write_all(pack.piece().map_err(std::io::Error::other)?)?;
                }
                Ok(())
            });
            failure.map_or(written.map_err(MirrorError::from), Err)
        })
    }

    /// Which installed packages the lock does not vouch for.
    pub fn report(&self, installed: &Installed) -> PackageReport {
        if self.is_empty() {
            return PackageReport::default();
        }
        let keys: BTreeSet<String> = self.versions().map(|id| installed.key_of(&id)).collect();
        let mut outside =
            Vec::from_iter(installed.iter().filter(|(_, entry)| !self.has(&entry.id)));
        outside.sort_by_key(|(key, _)| !keys.contains(*key));
        let names = outside
            .iter()
            .map(|(key, entry)| format!("{key} {}", entry.id.version));
        PackageReport {
            outside_lock: names.take(PackageReport::MAX_NAMES).collect(),
            outside_lock_count: outside.len(),
            need_restart: Vec::new(),
        }
    }

    fn archives(&self) -> impl Iterator<Item = &Archive> {
        self.catalogues.iter().flat_map(|it| &it.archives)
    }

    fn find(&self, id: &PackageVersion) -> Option<&Archive> {
        self.archives().find(|it| {
            it.name == id.name && it.version == id.version && it.architecture == id.architecture
        })
    }
}

fn id_of(archive: &Archive) -> PackageVersion {
    PackageVersion {
        name: archive.name.clone(),
        architecture: archive.architecture.clone(),
        version: archive.version.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_for_another_kind_of_host_is_refused() {
        let lock = |architectures: &str| {
            let archive = |it: &str| serde_json::json!({"name": "a", "architecture": it, "version": "1", "file": "a", "pieces": []});
            let archives = Vec::from_iter(architectures.split(' ').map(archive));
            let catalogue = serde_json::json!({"kind": "deb", "index": {}, "archives": archives});
            Lock {
                catalogues: vec![serde_json::from_value(catalogue).unwrap()],
            }
        };
        for (architectures, fits) in [
            ("all", true),
            ("all arm64 armhf", true),
            ("all amd64", false),
        ] {
            assert_eq!(
                lock(architectures)
                    .check_fits(ArchiveKind::Deb, "arm64")
                    .is_ok(),
                fits
            );
        }
        assert!(lock("all").check_fits(ArchiveKind::Rpm, "arm64").is_err());
    }
}
