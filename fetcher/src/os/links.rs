//! Where a path really is, once the symlinks on the way to it are followed.
//!
//! A link never leads out of the managed tree. One that an ordinary user owns is followed only to
//! something of that user's, so that nobody can aim root's writes.

use crate::os::disk::{Disk, split};
use anyhow::{Result, bail, ensure};
use std::collections::{BTreeSet, HashMap};

const MAX_LINKS: usize = 40;

pub struct Locator<'a> {
    disk: &'a Disk,
    /// Says which links are imprint's to replace, and so not to be followed.
    is_ours: &'a dyn Fn(&str) -> bool,
    known: HashMap<String, String>,
    pub followed: BTreeSet<String>,
}

/// The real place of `path`, following its last part too.
pub fn follow(disk: &Disk, path: &str) -> Result<String> {
    Locator::new(disk, &|_| false).through(path)
}

/// The real place of `path`, whose last part may itself be a link.
pub fn up_to(disk: &Disk, path: &str) -> Result<String> {
    Locator::new(disk, &|_| false).up_to(path)
}

impl<'a> Locator<'a> {
    pub fn new(disk: &'a Disk, is_ours: &'a dyn Fn(&str) -> bool) -> Self {
        Self {
            disk,
            is_ours,
            known: HashMap::new(),
            followed: BTreeSet::new(),
        }
    }

    pub fn up_to(&mut self, path: &str) -> Result<String> {
        let (folder, name) = split(path);
        Ok([&self.through(folder)?, "/", name].concat())
    }

    pub fn through(&mut self, path: &str) -> Result<String> {
        if path.is_empty() {
            return Ok(String::new());
        }
        if let Some(place) = self.known.get(path) {
            return Ok(place.clone());
        }
        let link = self.up_to(path)?;
        let place = self.chase(link, &mut 0)?;
        self.known.insert(path.to_owned(), place.clone());
        Ok(place)
    }

    /// Like [`Self::through`], but a link that leads to no folder, or may not be followed, is itself the place.
    pub fn folder(&mut self, path: &str) -> Result<String> {
        let link = self.up_to(path)?;
        let disk = self.disk;
        let is_folder = |place: &String| {
            disk.stat(place)
                .ok()
                .flatten()
                .is_some_and(|it| it.is_directory())
        };
        let place = self.through(path).ok().filter(is_folder).unwrap_or(link);
        self.known.insert(path.to_owned(), place.clone());
        Ok(place)
    }

    fn chase(&mut self, link: String, links: &mut usize) -> Result<String> {
        let Some(stat) = self
            .disk
            .stat(&link)?
            .filter(|stat| stat.is_symlink() && !(self.is_ours)(&link))
        else {
            return Ok(link);
        };
        *links += 1;
        ensure!(*links <= MAX_LINKS, "{link} is in a loop of symlinks");
        let target = self.disk.read_link(&link)?;
        let mut place = if target.starts_with('/') {
            String::new()
        } else {
            split(&link).0.to_owned()
        };
        for part in target.split('/') {
            place = match part {
                "" | "." => place,
                ".." => split(&place).0.to_owned(),
                name => self.chase(format!("{place}/{name}"), links)?,
            };
        }
        let owner = stat.attrs.uid;
        let trusted = owner == 0 || !self.disk.is_privileged();
        if !trusted
            && (place.is_empty()
                || self
                    .disk
                    .stat(&place)?
                    .is_none_or(|found| found.attrs.uid != owner))
        {
            bail!(
                "{link} is a symlink of user {owner} to {target}, which is not that user's, so it is not followed"
            );
        }
        self.followed.insert(link);
        Ok(place)
    }
}
