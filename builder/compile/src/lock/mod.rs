//! The lock: exact versions of all packages, and each host's share of them.
//!
//! Only [`resolve`] runs a program or uses the network. All else reads `imprint.lock` alone.

mod file;
pub(crate) mod index;
mod repository;
mod request;
pub mod resolve;
mod rpm_index;
mod share;
mod version;

pub use file::FILE_NAME;
pub(crate) use file::Locked;
pub(crate) use repository::{Origin, Repository, SigningKeys};
pub(crate) use request::Declared;
pub(crate) use share::Share;

use crate::assemble::AssembledScope;
use file::Lock;
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_data::memo::Memo;
use imprint_format::action::Work;
use imprint_site::Site;
use imprint_site::classify::Classified;
use request::{Request, os_of};
use share::{RUN_LOCK, Selection};
use std::collections::BTreeSet;
use std::sync::Arc;

const CACHED_SHARES: usize = 1024;

/// A system's name, and the repositories and stated versions of a host.
type SelectionKey = (String, BTreeSet<String>, Vec<String>);

/// A site's lock, with the shares that hosts have in common.
pub(crate) struct SiteLock {
    lock: Lock,
    selections: Memo<SelectionKey, Arc<Selection>>,
    shares: Memo<(SelectionKey, Vec<String>), Arc<Share>>,
}

impl SiteLock {
    /// `None` if the site has none.
    pub(crate) fn open(site: &Site) -> Result<Option<Self>, Diagnostics> {
        Ok(Lock::read(&site.root)?.map(Self::new))
    }

    fn new(lock: Lock) -> Self {
        Self {
            lock,
            selections: Memo::bounded(CACHED_SHARES),
            shares: Memo::bounded(CACHED_SHARES),
        }
    }

    /// When its versions were last brought up to date, in seconds since 1970.
    pub(crate) fn updated(&self) -> u64 {
        self.lock.updated.as_second().try_into().unwrap_or_default()
    }

    /// Gives each scope its share, or fails if the lock does not cover what the host has `declared`.
    pub(crate) fn add_shares(
        &self,
        site: &Site,
        host: &Classified,
        declared: &Declared,
        scopes: &mut [AssembledScope],
    ) -> Result<(), Diagnostics> {
        let Some(request) = Request::new(host, declared, &site.settings.lock)? else {
            let systems = self.lock.systems.keys();
            return Ok(check_needs_no_lock(os_of(host), declared, systems)?);
        };
        let system = self.lock.systems.get(&request.system).ok_or_else(|| {
            Diagnostic::error(format!("the lock has nothing for {}", request.system))
                .at(request.span())
                .help(RUN_LOCK)
        })?;
        let key = (
            request.system.clone(),
            system.combination(&request)?,
            request.pins(),
        );
        let select = || Arc::new(system.select(&request.platform, &key.1, &key.2));
        let selection = self.selections.get_or_make(&key, select);
        system.check_covers(&selection, &request)?;
        for scope in scopes {
            let of_steps = scope
                .actions
                .steps
                .iter()
                .flat_map(|step| match &step.work {
                    Work::Packages(packages) => &packages[..],
                    Work::Run(_) | Work::Typed { .. } => &[],
                });
            let packages = scope.actions.packages.iter().chain(of_steps);
            let roots = packages
                .filter(|package| !package.absent)
                .map(|package| request.platform.key_of_declared(&package.name))
                .chain(request.also.iter().map(|it| it.key.clone()));
            let key = (key.clone(), roots.collect::<Vec<_>>());
            let share = || Arc::new(system.share(&request.platform, &selection, &key.1));
            scope.share = Some(self.shares.get_or_make(&key, share));
        }
        Ok(())
    }
}

/// Fails if a host with no repositories would take packages from its own, although its OS is locked.
fn check_needs_no_lock<'a>(
    os: &str,
    declared: &Declared,
    mut systems: impl Iterator<Item = &'a String>,
) -> Result<(), Diagnostic> {
    let is_locked = systems.any(|name| name.rsplit_once(' ').is_some_and(|it| it.0 == os));
    match declared.packages.iter().find(|it| is_locked && !it.absent) {
        None => Ok(()),
        Some(package) => Err(Diagnostic::error(format!(
            "the host has no repositories to lock {} from, although its OS is locked",
            package.name
        ))
        .at(&package.span)
        .help("declare `repositories` in the OS's layer, and run `imprint lock`")),
    }
}
