//! Where a path really is, once the symlinks on the way to it are followed.
//!
//! A link never leads out of the managed tree. One that an ordinary user owns is followed only to
//! something of that user's, so that nobody can aim root's writes.

use crate::os::disk::{Disk, split};
use anyhow::{Result, bail, ensure};
use std::collections::{BTreeSet, HashMap};

const MAX_LINKS: usize = 40;

/// A symlink, which need not be on the disk.
pub struct Link {
    pub target: String,
    pub owner: u32,
}

/// What a path is wanted as.
#[derive(Clone, Copy)]
pub enum Usage {
    File,
    Folder,
}

/// What to do at one name on the way.
pub enum Rule {
    /// Follow it if it is a link.
    AsFound,
    /// It is itself the place.
    Stop,
    /// Go on as if it were this link.
    Follow(Link),
    /// The same, unless that leads to no folder.
    FollowToFolder(Link),
}

pub struct Locator<'a> {
    disk: &'a Disk,
    rule: &'a dyn Fn(&str, Usage) -> Rule,
    known: HashMap<String, String>,
    pub followed: BTreeSet<String>,
}

/// The real place of `path`, following its last part too.
pub fn follow(disk: &Disk, path: &str) -> Result<String> {
    Locator::new(disk, &|_, _| Rule::AsFound).through(path)
}

/// The real place of `path`, whose last part may itself be a link.
pub fn up_to(disk: &Disk, path: &str) -> Result<String> {
    Locator::new(disk, &|_, _| Rule::AsFound).up_to(path)
}

impl<'a> Locator<'a> {
    pub fn new(disk: &'a Disk, rule: &'a dyn Fn(&str, Usage) -> Rule) -> Self {
        Self {
            disk,
            rule,
            known: HashMap::new(),
            followed: BTreeSet::new(),
        }
    }

    pub fn up_to(&mut self, path: &str) -> Result<String> {
        let (folder, name) = split(path);
        Ok([&self.through(folder)?, "/", name].concat())
    }

    /// The real place of a file, following its last part too.
    pub fn file(&mut self, path: &str) -> Result<String> {
        let link = self.up_to(path)?;
        self.chase(link, Usage::File, &mut 0)
    }

    /// The same for a folder.
    pub fn through(&mut self, path: &str) -> Result<String> {
        if path.is_empty() {
            return Ok(String::new());
        }
        if let Some(place) = self.known.get(path) {
            return Ok(place.clone());
        }
        let link = self.up_to(path)?;
        let place = self.chase(link, Usage::Folder, &mut 0)?;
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
        self.followed.remove(&place);
        self.known.insert(path.to_owned(), place.clone());
        Ok(place)
    }

    fn chase(&mut self, link: String, usage: Usage, links: &mut usize) -> Result<String> {
        match (self.rule)(&link, usage) {
            Rule::Stop => Ok(link),
            Rule::AsFound => match self.disk.stat(&link)?.filter(|stat| stat.is_symlink()) {
                Some(stat) => {
                    let found = Link {
                        target: self.disk.read_link(&link)?,
                        owner: stat.attrs.uid,
                    };
                    self.go_through(link, &found, usage, links)
                }
                None => Ok(link),
            },
            Rule::Follow(former) => self.go_through(link, &former, usage, links),
            Rule::FollowToFolder(former) => {
                let place = self.go_through(link.clone(), &former, usage, links).ok();
                let place = place.filter(|place| {
                    self.disk
                        .stat(place)
                        .ok()
                        .flatten()
                        .is_some_and(|it| it.is_directory())
                });
                if place.is_none() {
                    self.followed.remove(&link);
                }
                Ok(place.unwrap_or(link))
            }
        }
    }

    fn go_through(
        &mut self,
        link: String,
        Link { target, owner }: &Link,
        usage: Usage,
        links: &mut usize,
    ) -> Result<String> {
        let owner = *owner;
        *links += 1;
        ensure!(*links <= MAX_LINKS, "{link} is in a loop of symlinks");
        let mut place = if target.starts_with('/') {
            String::new()
        } else {
            split(&link).0.to_owned()
        };
        let mut parts = target.split('/').peekable();
        while let Some(part) = parts.next() {
            let usage = if parts.peek().is_some() {
                Usage::Folder
            } else {
                usage
            };
            place = match part {
                "" | "." => place,
                ".." => split(&place).0.to_owned(),
                name => self.chase(format!("{place}/{name}"), usage, links)?,
            };
        }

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
