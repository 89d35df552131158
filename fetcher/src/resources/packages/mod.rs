//! Packages: changed in one batch, and only when some are not as declared.

mod apt;
mod dnf;
mod installed;

use super::{Activation, Context, Course, Moment, Outlook, Pass, Preview, Resource};
use crate::files::target::Item;
use crate::os::disk::Stat;
use crate::os::machine::{Machine, Mode};
use crate::os::process::{Program, ProgramFailure};
use crate::os::release::Os;
use crate::os::{links, output};
use crate::state::fault::{Blame, Fault};
use crate::state::generation::Generation;
use crate::state::{State, StateFile};
use imprint_format::action::Package;
use imprint_format::checkin::Cause;
use imprint_format::due::Due;
use installed::Installed;
use std::sync::Arc;

/// Every package manager. The first that the host has is used, unless a later one is its OS's own.
const MANAGERS: &[&dyn PackageManager] = &[&apt::Apt, &dnf::DNF, &dnf::YUM];
const DATABASES: &[&str] = &[
    "/var/lib/dpkg/status",
    "/var/lib/rpm/rpmdb.sqlite",
    "/var/lib/rpm/Packages",
    "/usr/lib/sysimage/rpm/rpmdb.sqlite",
];
/// For one run of a package manager, in seconds.
const TIMEOUT: u64 = 3600;

/// A tool that installs and removes packages. It does all the solving itself.
trait PackageManager {
    /// The program by which it is recognised.
    fn program(&self) -> &'static str;

    /// The families of systems, as `ID_LIKE` names them, whose own manager it is.
    fn os_families(&self) -> &'static [&'static str];

    /// A query that prints what [`Installed::parse`] reads.
    fn list_installed<'m>(&self, machine: &'m Machine) -> Program<'m>;

    /// The name under which that query lists a declared package.
    fn listed_name<'a>(&self, package: &'a Package) -> &'a str;

    /// Whether an installed package has the file `path`, and it is unchanged.
    fn is_as_shipped(&self, machine: &Machine, path: &str) -> std::io::Result<bool>;

    /// Installs and removes `packages`, as each says. The inner error is the tool's own refusal.
    fn change(
        &self,
        machine: &Machine,
        packages: &[&Package],
    ) -> anyhow::Result<Result<(), ProgramFailure>>;

    /// Clears up after [`Self::change`], in this run or an interrupted one, and owes a start to each
    /// daemon that a package was kept from starting.
    fn finish(&self, machine: &Machine, state: &mut StateFile) -> anyhow::Result<()>;
}

/// A package, and the environment that declares it.
pub type Declared<'a> = (&'a str, &'a Package);

pub struct Packages;

impl Resource for Packages {
    fn implied_files<'a>(
        &self,
        _: &Machine,
        _: &State,
        _: &'a Generation,
        _: Course,
    ) -> anyhow::Result<Vec<(&'a str, Arc<Item>)>> {
        Ok(Vec::new())
    }

    fn watched_files(&self, generation: &Generation) -> &'static [&'static str] {
        if declared(generation).is_empty() {
            &[]
        } else {
            DATABASES
        }
    }

    fn prepare(&self, pass: Pass, context: &mut Context, _: Course) -> Result<(), Fault> {
        match pass {
            Pass::Packages => apply(
                context.machine,
                context.state,
                &declared(context.generation),
            ),
            Pass::Start | Pass::BeforePackages | Pass::AfterPackages | Pass::BeforeCommit(_) => {
                Ok(())
            }
        }
    }

    fn add_owed(&self, _: &Due, _: &mut State) {}

    fn activate(&self, _: Moment, _: &mut Context, _: &mut Activation) -> Result<(), Fault> {
        Ok(())
    }

    fn preview(&self, outlook: &Outlook) -> Result<Preview, Fault> {
        let &Outlook {
            machine,
            generation,
            ..
        } = outlook;
        let packages = declared(generation);
        let Some(manager) = find_manager(machine)?.filter(|_| !packages.is_empty()) else {
            return Ok(Preview::default());
        };
        let describe = |(_, package): &Declared| {
            format!(
                "{} the package {}",
                if package.absent { "remove" } else { "install" },
                package.name
            )
        };
        let before_commit = out_of_date(manager, machine, &packages)?
            .iter()
            .map(describe)
            .collect();
        Ok(Preview {
            before_commit,
            ..Preview::default()
        })
    }
}

fn declared(generation: &Generation) -> Vec<Declared<'_>> {
    let scopes = generation.declarations();
    scopes
        .flat_map(|scope| {
            scope
                .packages
                .iter()
                .map(|it| (scope.environment.as_str(), it))
        })
        .collect()
}

/// Brings `packages` into line.
pub(super) fn apply(
    machine: &Machine,
    state: &mut StateFile,
    packages: &[Declared],
) -> Result<(), Fault> {
    let Some((environment, _)) = packages.first() else {
        return Ok(());
    };
    let Some(manager) = find_manager(machine)? else {
        if machine.mode == Mode::Live {
            return Err(Fault::in_scope(
                environment,
                Cause::Package,
                "packages need root, and apt or dnf".into(),
            ));
        }
        output::progress("skipping packages, which need root, and apt or dnf in the tree");
        return Ok(());
    };
    let to_change = out_of_date(manager, machine, packages)?;
    let mut result = change(manager, machine, &to_change);
    // One environment's bad package must not cost the others theirs.
    let batches: Vec<_> = to_change.chunk_by(|one, other| one.0 == other.0).collect();
    if result.is_err() && batches.len() > 1 {
        let results: Vec<_> = batches
            .iter()
            .map(|batch| change(manager, machine, batch))
            .collect();
        result = results.into_iter().collect();
    }
    manager.finish(machine, state)?;
    result
}

/// Whether the file at `path` is exactly what an installed package ships.
pub(super) fn is_as_shipped(machine: &Machine, path: &str, stat: &Stat) -> bool {
    // Asking is slow, and most edits are newer than the package manager's last run.
    let database = |path: &&str| {
        machine
            .disk
            .stat(&links::follow(&machine.disk, path).ok()?)
            .ok()?
    };
    DATABASES
        .iter()
        .filter_map(database)
        .any(|database| database.changed >= stat.changed)
        && find_manager(machine)
            .ok()
            .flatten()
            .is_some_and(|manager| manager.is_as_shipped(machine, path).unwrap_or_default())
}

/// `None` without root, too.
fn find_manager(machine: &Machine) -> anyhow::Result<Option<&'static dyn PackageManager>> {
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

/// Those of `packages` that are not as declared.
fn out_of_date<'a>(
    manager: &dyn PackageManager,
    machine: &Machine,
    packages: &[Declared<'a>],
) -> Result<Vec<Declared<'a>>, Fault> {
    let listing = manager.list_installed(machine).query()?.checked();
    let listing =
        listing.map_err(|failure| Fault::of_program(Blame::AnyScope, Cause::Package, failure))?;
    let installed = Installed::parse(&listing);
    Ok(packages
        .iter()
        .filter(|(_, it)| !installed.satisfies(manager.listed_name(it), it))
        .copied()
        .collect())
}

fn change(
    manager: &dyn PackageManager,
    machine: &Machine,
    batch: &[Declared],
) -> Result<(), Fault> {
    let Some((environment, _)) = batch.first() else {
        return Ok(());
    };
    let packages: Vec<&Package> = batch.iter().map(|(_, package)| *package).collect();
    let blame = Blame::Scope((*environment).to_owned());
    manager
        .change(machine, &packages)?
        .map_err(|failure| Fault::of_program(blame, Cause::Package, failure))?;
    match out_of_date(manager, machine, batch)?.first() {
        Some((environment, package)) => {
            let why = format!("the package {} is still not as declared", package.name);
            Err(Fault::in_scope(environment, Cause::Package, why))
        }
        None => Ok(()),
    }
}

fn announce(arguments: &[String]) {
    output::progress(format!("changing packages: {}", arguments.join(" ")));
}

/// A run of a package manager, with `options` and then the `packages` as it spells them.
fn tool<'m>(
    machine: &'m Machine,
    program: &str,
    options: &[&str],
    packages: &[String],
) -> Program<'m> {
    let args: Vec<&str> = options
        .iter()
        .copied()
        .chain(packages.iter().map(String::as_str))
        .collect();
    Program::tool(machine, program, &args)
        .timeout(TIMEOUT)
        .with_proxies()
        .env("NEEDRESTART_SUSPEND", "1")
}
