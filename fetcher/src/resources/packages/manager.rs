//! What imprint asks of a package manager, which does all the solving and installing itself.

use super::installed::Installed;
use super::{apt, dnf};
use crate::files::target::Item;
use crate::os::machine::Machine;
use crate::os::process::{Finished, Program};
use crate::os::release::Os;
use crate::state::StateFile;
use crate::state::fault::{Blame, Fault};
use crate::state::packages::{Change, PackageVersion};
use anyhow::Result;
use imprint_format::catalogue::ArchiveKind;
use imprint_format::checkin::Cause;
use std::cmp::Ordering;

/// Every package manager. The first that the host has is used, unless a later one is its OS's own.
const MANAGERS: &[&dyn PackageManager] = &[&apt::Apt, &dnf::Dnf];
/// In the state folder, for the settings and indexes of one solver.
pub const WORK_FOLDER: &str = "cache/packages";
/// For one run of a package manager, in seconds.
const TIMEOUT: u64 = 3600;

pub trait PackageManager {
    /// The program by which it is recognised.
    fn program(&self) -> &'static str;

    /// The families of systems, as `ID_LIKE` names them, whose own manager it is.
    fn os_families(&self) -> &'static [&'static str];

    fn archive_kind(&self) -> ArchiveKind;

    fn installed(&self, machine: &Machine) -> Result<Installed, Fault>;

    /// How version `one` compares with `other`.
    fn compare(&self, machine: &Machine, one: &str, other: &str) -> Result<Ordering, Fault>;

    /// The names of all that these installed packages depend on directly, alternatives included.
    fn requirements(&self, machine: &Machine, keys: &[&str]) -> Result<Vec<String>, Fault>;

    /// Those of `others` whose files the installed packages `keys` are allowed to take over.
    fn replaced_by(
        &self,
        machine: &Machine,
        keys: &[&str],
        others: &[&PackageVersion],
    ) -> Result<Vec<PackageVersion>, Fault>;

    /// Installs the archive of a version that is installed already.
    fn reinstall(&self, machine: &Machine, archive: &str) -> Result<(), Fault>;

    /// The paths of these installed packages, one on each line.
    fn files(&self, machine: &Machine, keys: &[&str]) -> Result<String, Fault>;

    /// Whether an installed package has the file `path`, and it is unchanged.
    fn is_as_shipped(&self, machine: &Machine, path: &str) -> std::io::Result<bool>;

    /// The managed file that keeps an upgrade by anybody from moving `pins`.
    fn pin_file(&self, machine: &Machine, pins: &[Pin]) -> Result<Item>;

    fn solver<'a>(&self, setting: Setting<'a>) -> Result<Box<dyn Solver + 'a>>;

    /// Whether a run of it, by anybody, was cut off, so that it will do nothing before [`Self::settle`].
    fn is_interrupted(&self, machine: &Machine) -> bool;

    /// Waits until no other package manager is at work, and finishes what one has left half done.
    fn settle(&self, machine: &Machine) -> Result<(), Fault>;

    /// Completes an interrupted transaction from its archives, with no solving.
    fn complete(&self, machine: &Machine, changes: &[Change]) -> Result<(), Fault>;

    /// Clears up after a transaction, in this run or an interrupted one, and owes a start to each
    /// daemon that a package was kept from starting.
    fn finish(&self, machine: &Machine, state: &mut StateFile) -> Result<()>;
}

/// A package manager, set up to take packages from one source.
pub trait Solver {
    /// Gets the newest indexes.
    fn refresh(&self) -> Result<(), Fault>;

    /// Every version that the source has of the packages with these keys.
    fn available(&self, keys: &[&str]) -> Result<Vec<PackageVersion>, Fault>;

    /// Whether `name`, which no package has, may be ordered as something that packages provide.
    fn may_be_provided(&self, name: &str) -> Result<bool, Fault>;

    /// All that `orders` would change. The fault's output has the package manager's reasons.
    fn simulate(&self, orders: &[Order]) -> Result<Vec<Change>, Fault>;

    /// Downloads what `orders` need into the package manager's own cache.
    fn fill_cache(&self, orders: &[Order]) -> Result<(), Fault>;

    /// The folders of that cache.
    fn cache_folders(&self) -> Result<Vec<String>>;

    /// Downloads `versions`, which are available, and returns the folder that has them.
    fn download(&self, versions: &[&PackageVersion]) -> Result<String, Fault>;

    /// Carries out `orders`, which were simulated to make `changes`.
    fn apply(&self, orders: &[Order], changes: &[Change]) -> Result<(), Fault>;
}

/// What a [`Solver`] works with.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub machine: &'a Machine,
    pub installed: &'a Installed,
    pub source: Source<'a>,
    /// Those of the generation that the host is going to, whose pin file is not in place yet.
    pub pins: &'a [Pin<'a>],
    /// Keys that the site wants installed.
    pub wanted: &'a [String],
    /// Keys that the site marks `absent`, and that are not installed.
    pub unwanted: &'a [String],
}

/// Where packages come from.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// The repositories that the host is set up with.
    Repositories,
    /// These folders, each with an index, and nothing else. There may be none.
    Folders(&'a [String]),
}

/// A package whose version the site states.
pub struct Pin<'a> {
    pub name: &'a str,
    pub version: &'a str,
}

/// One thing that a transaction is asked for.
#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    /// The version that the package manager prefers, of a package or of something provided.
    Install(String),
    /// This version, from the source or because it is installed already.
    InstallVersion(PackageVersion),
    /// The archive at this path.
    InstallArchive(String),
    Remove(PackageVersion),
}

/// `None` without root, too.
pub fn find(machine: &Machine) -> Result<Option<&'static dyn PackageManager>> {
    let os = Os::read(machine)?;
    let is_native = |manager: &&dyn PackageManager| {
        os.as_ref().is_some_and(|os| {
            manager
                .os_families()
                .iter()
                .any(|family| os.is_of_family(family))
        })
    };
    let mut usable = MANAGERS
        .iter()
        .copied()
        .filter(|it| machine.disk.is_privileged() && machine.has_program(it.program()));
    Ok(usable.clone().find(is_native).or_else(|| usable.next()))
}

/// A run of a package manager. Messages name it by `words` alone, whatever is added to them.
pub fn tool<'m>(machine: &'m Machine, words: &[&str]) -> Program<'m> {
    let (program, arguments) = words.split_first().unwrap_or((&"", &[]));
    Program::tool(machine, program, arguments)
        .timeout(TIMEOUT)
        .with_proxies()
        .env("NEEDRESTART_SUSPEND", "1")
}

/// What a package manager printed, if it succeeded.
pub fn output_of(finished: Finished) -> Result<String, Fault> {
    finished
        .checked()
        .map_err(|failure| Fault::of_program(Blame::AnyScope, Cause::Package, failure))
}

/// A fault of packages, for the caller to blame on a scope.
pub fn refusal(message: String) -> Fault {
    Fault::new(Blame::AnyScope, Cause::Package, message)
}

/// The fault of a simulation. It is not shown yet, since the caller may try other orders.
pub fn unsolvable(program: &str, output: &str) -> Fault {
    Fault {
        output: output.to_owned(),
        ..refusal(format!("{program} finds no way to change the packages"))
    }
}
