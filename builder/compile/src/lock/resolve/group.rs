//! Solves the requests of all hosts that have the same repositories.

use super::apt::Apt;
use super::dnf::Dnf;
use super::offered::Offered;
use super::pool::{Pool, Solution};
use super::solver::{Problem, Setup, Solver};
use super::{Asked, Update, companions};
use crate::lock::file::System;
use crate::lock::request::{Request, Wanted};
use crate::lock::share::Selection;
use crate::lock::{Locked, Origin, Repository, version};
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_data::text::{escaped_lines, name_some};
use imprint_format::catalogue::ArchiveKind;
use rayon::prelude::*;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

/// Equal for requests whose indexes are fetched and verified alike.
pub(super) fn key(request: &Request) -> Vec<String> {
    let describe = |repository: &Repository| {
        let keys = repository.keys.as_ref().map(|keys| &*keys.file.name);
        format!("{} {}", repository.configuration(keys), repository.trusted)
    };
    request.repositories.iter().map(describe).collect()
}

pub(super) struct Group<'a> {
    members: &'a [Asked],
    /// What they have in common is taken from this one.
    first: &'a Request,
    repositories: Vec<(String, &'a Repository)>,
    ids: BTreeSet<String>,
    earlier: &'a System,
    /// The earlier lock without the versions that may move.
    held: System,
    update: &'a Update,
}

impl<'a> Group<'a> {
    /// `None` without members.
    pub(super) fn new(
        members: &'a [Asked],
        all_repositories: &BTreeMap<String, Origin>,
        earlier: &'a System,
        update: &'a Update,
    ) -> Option<Self> {
        let first = &members.first()?.request;
        let with_id = |repository: &'a Repository| {
            let (id, _) = all_repositories
                .iter()
                .find(|it| *it.1 == repository.origin)?;
            Some((id.clone(), repository))
        };
        let repositories: Vec<_> = first.repositories.iter().filter_map(with_id).collect();
        let ids: BTreeSet<String> = repositories.iter().map(|it| it.0.clone()).collect();
        let is_named = |package: &&Arc<Locked>| match update {
            Update::Nothing => false,
            Update::Everything => true,
            Update::Packages(names) => names
                .iter()
                .any(|name| *name == package.name || name == package.source_name()),
        };
        let released = earlier.packages.iter().filter(is_named);
        let released: HashSet<&str> = released.map(|it| it.source_name()).collect();
        let mut held = earlier.clone();
        held.packages
            .retain(|it| !released.contains(it.source_name()));
        Some(Self {
            members,
            first,
            repositories,
            ids,
            earlier,
            held,
            update,
        })
    }

    /// Fetches and verifies the indexes.
    pub(super) fn open(&self, problems: &mut Diagnostics) -> Result<Box<dyn Solver>, Diagnostic> {
        let platform = &self.first.platform;
        let requests = self.members.iter().map(|it| &it.request);
        let wanted = requests.flat_map(|it| it.wanted.iter().chain(&it.also));
        // A stated version cannot move, so it needs no upstream to stay.
        let is_stated = |package: &&Arc<Locked>| {
            let key = platform.key(&package.name, &package.architecture);
            let mut stated = wanted
                .clone()
                .filter(|it| it.key == key)
                .flat_map(|it| &it.version);
            stated.any(|stated| version::is_stated(&package.version, stated))
        };
        let stated = self.earlier.packages.iter().filter(is_stated);
        let stated: HashSet<&String> = stated.map(|it| &it.source).collect();
        let spare = self.earlier.packages.iter();
        let setup = Setup {
            platform,
            repositories: &self.repositories,
            foreign: wanted
                .clone()
                .filter_map(|it| platform.foreign_architecture(&it.key))
                .collect(),
            held: self.as_offered(self.held.packages.iter()),
            spare: self.as_offered(spare.filter(|it| stated.contains(&it.source))),
        };
        let mut warnings = Vec::new();
        let solver: anyhow::Result<Box<dyn Solver>> = match platform.kind {
            ArchiveKind::Deb => Apt::open(setup, &mut warnings).map(|it| Box::new(it) as _),
            ArchiveKind::Rpm => Dnf::open(setup).map(|it| Box::new(it) as _),
        };
        let warnings = warnings.iter().map(|it| escaped_lines(it));
        problems.extend(warnings.map(Diagnostic::warning));
        solver.map_err(|why| {
            let said = escaped_lines(&format!("{why:#}"));
            let mut repositories = self.first.repositories.iter();
            let blamed = repositories.find(|it| said.contains(it.origin.url.trim_end_matches('/')));
            Diagnostic::error(format!(
                "cannot read the repositories of {}",
                self.first.system
            ))
            .at(blamed.map(|it| &it.span).or(self.first.span()))
            .note(said)
        })
    }

    /// Those of `packages` that are from these repositories, without the earlier choices.
    fn as_offered<'p>(&self, packages: impl Iterator<Item = &'p Arc<Locked>>) -> Vec<Locked> {
        let fresh = |package: &Arc<Locked>| {
            let mut from = package.from.clone();
            from.retain(|id, _| self.ids.contains(id));
            (!from.is_empty()).then(|| Locked {
                from,
                brings: BTreeSet::new(),
                pinned_by: BTreeSet::new(),
                only_pinned: false,
                companion: false,
                ..Locked::clone(package)
            })
        };
        packages.filter_map(fresh).collect()
    }

    /// Solves the base, then each request on top of that, and records all in `pool`.
    pub(super) fn solve(&self, solver: &dyn Solver, pool: &mut Pool) -> Result<(), Diagnostics> {
        let mut solutions = vec![self.solve_base(solver)?];
        let base = solutions[0].chosen.clone();
        // Each stands alone, since a host may have it installed beside anything or not at all.
        let alone = self.first.also.iter().map(|wanted| Request {
            wanted: vec![wanted.clone()],
            absent: Vec::new(),
            ..self.first.clone()
        });
        let of_hosts = self.members.iter();
        let mut requests: Vec<_> = alone.map(|request| (None, request)).collect();
        requests.extend(of_hosts.map(|it| (Some(&it.host), it.request.clone())));
        let solved: Vec<_> = requests
            .par_iter()
            .map(|(_, request)| self.solve_request(solver, request, &base))
            .collect();
        let mut problems = Diagnostics::new();
        for ((host, _), solution) in requests.iter().zip(solved) {
            match (solution, host) {
                (Ok(solution), _) => solutions.push(solution),
                (Err(found), Some(host)) => problems.append(found.for_host(host)),
                (Err(found), None) => problems.append(found),
            }
        }
        problems.into_result(())?;
        let held = self.held.select(&self.first.platform, &self.ids, &[]);
        let companions = companions::find(solver.offered(), &solutions, &held);
        pool.add(&self.ids, solutions, companions);
        Ok(())
    }

    fn solve_base(&self, solver: &dyn Solver) -> Result<Solution, Diagnostic> {
        let request = Request {
            wanted: Vec::new(),
            absent: Vec::new(),
            also: Vec::new(),
            ..self.first.clone()
        };
        let versions = self.versions(solver.offered(), &request, &[]);
        let mut base = solver.base();
        // What upstream has made essential since then comes with the next update.
        let has_base = base.iter().any(|key| self.earlier.base.contains(key));
        if has_base && !matches!(self.update, Update::Everything) {
            base.retain(|key| self.earlier.base.contains(key));
        }
        let problem = Problem {
            install: base.iter().map(String::as_str).collect(),
            versions: &versions,
            absent: &[],
        };
        let failed = |why| self.unsolved("the base system", why).at(request.span());
        let chosen = self.by_key(solver.solve(&problem).map_err(failed)?);
        solver.assume_installed(&chosen).map_err(failed)?;
        Ok(Solution {
            request,
            base,
            pinned: Vec::new(),
            installed: chosen.clone(),
            chosen,
        })
    }

    fn solve_request(
        &self,
        solver: &dyn Solver,
        request: &Request,
        base: &Selection,
    ) -> Result<Solution, Diagnostics> {
        let offered = solver.offered();
        let mut problems = Diagnostics::new();
        let mut pinned = Vec::new();
        let mut install = Vec::new();
        for wanted in &request.wanted {
            let key = problems.ok_or_report(self.to_install(offered, request, base, wanted));
            let Some(key) = key.flatten() else { continue };
            install.push((key, wanted));
            if let Some((pin, stated)) = wanted.pin().zip(wanted.version.as_ref()) {
                let package = self.stated_version(offered, request, wanted, stated);
                pinned.extend(problems.ok_or_report(package).map(|it| (pin, it)));
            }
        }
        problems.into_result(())?;
        let versions = self.versions(offered, request, &pinned);
        let solve = |install: &[(&str, &Wanted)]| {
            solver.solve(&Problem {
                install: install.iter().map(|it| it.0).collect(),
                versions: &versions,
                absent: &request.absent,
            })
        };
        let mut chosen = self.by_key(solve(&install).map_err(|why| {
            // The one to name is the first that cannot join those before it.
            let lengths = Vec::from_iter(1..install.len());
            let solvable = lengths.partition_point(|length| solve(&install[..*length]).is_ok());
            let wanted = install.get(solvable).map(|it| it.1);
            self.unsolved(wanted.map_or("the packages", |it| &it.key), why)
                .at(wanted.map(|it| &it.span))
        })?);
        let mut installed = base.clone();
        chosen.retain(|key, it| base.get(key).is_none_or(|known| known.id() != it.id()));
        installed.extend(chosen.clone());
        Ok(Solution {
            request: request.clone(),
            base: BTreeSet::new(),
            pinned,
            installed,
            chosen,
        })
    }

    /// The package to name to the solver, so that it never takes a name for a pattern. There is
    /// none for a name that the base or another declared package provides.
    fn to_install<'o>(
        &self,
        offered: &'o Offered,
        request: &Request,
        base: &Selection,
        wanted: &'o Wanted,
    ) -> Result<Option<&'o str>, Diagnostic> {
        let Wanted { key, version, span } = wanted;
        if !offered.versions(key).is_empty() {
            return Ok(Some(key));
        }
        let providers = offered.providers(key);
        let is_there = |key: &&String| {
            base.contains_key(*key) || request.wanted.iter().any(|it| it.key == **key)
        };
        let earlier = self.earlier.provided.get(key);
        let was_chosen = |key: &&&String| earlier.is_some_and(|it| it.contains(**key));
        let problem = match &providers[..] {
            [] => Diagnostic::error(format!("no repository of {} has {key}", request.system))
                .suggest(key, offered.keys()),
            [only] if version.is_none() => return Ok(Some(only)),
            _ if version.is_none() && providers.iter().any(is_there) => return Ok(None),
            _ => match providers
                .iter()
                .find(was_chosen)
                .filter(|_| version.is_none())
            {
                Some(chosen) => return Ok(Some(chosen)),
                None => {
                    Diagnostic::error(format!("{key} is only a name that packages provide")).help(
                        format!("declare one of {}", name_some(&providers, providers.len())),
                    )
                }
            },
        };
        Err(problem.at(span))
    }

    /// The held version if that is the stated one, and otherwise the highest that is.
    fn stated_version(
        &self,
        offered: &Offered,
        request: &Request,
        wanted: &Wanted,
        stated: &str,
    ) -> Result<Arc<Locked>, Diagnostic> {
        let held = self
            .held
            .select(&request.platform, &self.ids, &request.pins());
        let is_held = |it: &Locked| {
            held.get(&wanted.key)
                .is_some_and(|held| held.id() == it.id())
        };
        let versions = offered.versions(&wanted.key);
        let matching = versions
            .iter()
            .filter(|it| version::is_stated(&it.version, stated));
        let best = matching.max_by(|one, other| {
            let by_version = version::compare(request.platform.kind, &one.version, &other.version);
            is_held(one).cmp(&is_held(other)).then(by_version)
        });
        best.cloned().ok_or_else(|| {
            let versions = Vec::from_iter(versions.iter().map(|it| &it.version));
            let Wanted { key, span, .. } = wanted;
            Diagnostic::error(format!(
                "no repository of {} has {key} {stated}",
                request.system
            ))
            .at(span)
            .note(format!(
                "they have {}",
                name_some(&versions, versions.len())
            ))
        })
    }

    /// The versions that the solver is bound to: those of the sources that are pinned or held.
    fn versions(
        &self,
        offered: &Offered,
        request: &Request,
        pinned: &[(String, Arc<Locked>)],
    ) -> Selection {
        let held = self
            .held
            .select(&request.platform, &self.ids, &request.pins());
        let of_sources = |packages: Vec<&Arc<Locked>>| {
            let sources: HashSet<&String> = packages.iter().map(|it| &it.source).collect();
            let siblings = offered.all().filter(|(_, it)| sources.contains(&it.source));
            let mut all: Vec<_> = siblings.map(|(_, it)| it.clone()).collect();
            // Of two for one key, the later stands.
            let kind = request.platform.kind;
            all.sort_by(|one, other| version::compare(kind, &one.version, &other.version));
            all.extend(packages.into_iter().cloned());
            self.by_key(all)
        };
        let mut versions = of_sources(held.values().collect());
        versions.extend(of_sources(pinned.iter().map(|it| &it.1).collect()));
        versions
    }

    fn by_key(&self, packages: Vec<Arc<Locked>>) -> Selection {
        let platform = &self.first.platform;
        let keyed = |it: Arc<Locked>| (platform.key(&it.name, &it.architecture), it);
        packages.into_iter().map(keyed).collect()
    }

    fn unsolved(&self, what: &str, why: anyhow::Error) -> Diagnostic {
        let problem = Diagnostic::error(format!("cannot install {what} on {}", self.first.system))
            .note(escaped_lines(&format!("{why:#}")));
        match self.held.packages.is_empty() {
            true => problem,
            false => problem.help(
                "if it needs a newer version of a locked package, name that one to `imprint lock --update`",
            ),
        }
    }
}
