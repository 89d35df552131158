//! Steps that wait for other hosts, and roles that need them.

use crate::lower::{WaitTarget, ordered_steps, topological_sort};
use crate::render::Context;
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_data::memo::Memo;
use imprint_data::typed::Spanned;
use imprint_format::action::Step;
use imprint_site::Site;
use imprint_site::classify::Classified;
use imprint_site::declare::RESOURCE_KINDS;
use imprint_site::resolve::resolve;
use indexmap::IndexSet;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// A wait whose peers are names, not yet keys.
#[derive(Clone)]
pub(crate) struct PeerWait {
    pub step: Option<String>,
    pub min: usize,
    pub peers: Vec<Arc<str>>,
}

/// From each step of a host to the steps that it comes after, here or elsewhere.
type StepGraph = BTreeMap<Arc<str>, Vec<Arc<str>>>;

type HostInEnvironment = (Arc<str>, Option<String>);

#[derive(Default)]
pub(crate) struct Cluster {
    /// `None` is a host with errors.
    step_graphs: Memo<HostInEnvironment, Option<Arc<StepGraph>>>,
}

impl Cluster {
    /// Works out whom each wait is for, and removes from `steps` the waits that have nobody to wait
    /// for.
    pub(crate) fn waits(
        &self,
        site: &Site,
        context: &Context,
        awaited: &BTreeMap<String, Spanned<WaitTarget>>,
        steps: &mut [Step],
        problems: &mut Diagnostics,
    ) -> BTreeMap<String, PeerWait> {
        let mut waits = BTreeMap::new();
        for (name, awaited) in awaited {
            let wanted = steps.iter().any(|step| step.waits.contains(name));
            let wait =
                self.wait(site, context, awaited)
                    .and_then(|wait| match wait.filter(|_| wanted) {
                        Some(_) if site.settings.checkin.url.is_none() => Err(no_address(awaited)),
                        wait => Ok(wait),
                    });
            waits.extend(
                problems
                    .ok_or_report(wait.map_err(|problem| problem.at(&awaited.span)))
                    .flatten()
                    .map(|wait| (name.clone(), wait)),
            );
        }
        steps
            .iter_mut()
            .for_each(|step| step.waits.retain(|name| waits.contains_key(name)));
        waits
    }

    fn wait(
        &self,
        site: &Site,
        context: &Context,
        awaited: &WaitTarget,
    ) -> Result<Option<PeerWait>, Diagnostic> {
        let environment = context.scope().environment.as_deref();
        let is_other = |host: &&Arc<Classified>| host.identity.name != context.host.identity.name;
        let (step, peers, min): (_, Vec<_>, _) = match awaited {
            WaitTarget::Step { role, step, by } => {
                let hosts_with_step = self.hosts_with_step(site, environment, role, step)?;
                self.check_for_cycle(site, context, by)?;
                let peers: Vec<_> = hosts_with_step.into_iter().filter(is_other).collect();
                let all = peers.len();
                (Some(step.clone()), peers, all)
            }
            WaitTarget::Members { role, min, max, by } => {
                let hosts_with_role = site.census().hosts_with_role(environment, role)?;
                check_count(role, hosts_with_role.len(), *min, *max)?;
                // A member that waits for the same thing is not healthy until the waiting is over.
                let waits_too = |host: &Classified| {
                    host.scopes.iter().any(|it| {
                        it.environment.as_deref() == environment
                            && by.as_ref().is_none_or(|by| it.role(by).is_some())
                    })
                };
                let peers: Vec<_> = hosts_with_role
                    .iter()
                    .filter(is_other)
                    .filter(|host| !waits_too(host))
                    .collect();
                let min = min.saturating_sub(hosts_with_role.len() - peers.len());
                (None, peers, min)
            }
        };
        Ok((min > 0).then(|| PeerWait {
            step,
            min,
            peers: peers
                .iter()
                .map(|host| host.identity.name.clone())
                .collect(),
        }))
    }

    /// The hosts of `role` that have `step`.
    fn hosts_with_step<'a>(
        &self,
        site: &'a Site,
        environment: Option<&str>,
        role: &str,
        step: &str,
    ) -> Result<Vec<&'a Arc<Classified>>, Diagnostic> {
        let hosts_with_role = site.census().hosts_with_role(environment, role)?;
        let mut hosts_with_step = Vec::new();
        let mut others = BTreeSet::new();
        for host in hosts_with_role {
            let step_graph = self.step_graph(site, host, environment)?;
            match step_graph.contains_key(step) {
                true => hosts_with_step.push(host),
                false => others.extend(step_graph.keys().cloned()),
            }
        }
        match (hosts_with_role, &hosts_with_step[..]) {
            ([], _) => Err(Diagnostic::error(format!(
                "no host in this environment holds `{role}`, so the wait would never end"
            ))),
            (_, []) => {
                Err(Diagnostic::error(format!("no host has the step `{step}`"))
                    .suggest(step, others))
            }
            _ => Ok(hosts_with_step),
        }
    }

    fn step_graph(
        &self,
        site: &Site,
        host: &Classified,
        environment: Option<&str>,
    ) -> Result<Arc<StepGraph>, Diagnostic> {
        let make = || {
            let scope = host
                .scopes
                .iter()
                .find(|scope| scope.environment.as_deref() == environment)?;
            let steps = ordered_steps(
                RESOURCE_KINDS.steps,
                scope,
                &resolve(site, &host.identity, scope).ok()?,
                &mut Diagnostics::new(),
            );
            let earlier = |step: crate::lower::OrderedStep| {
                (
                    step.name,
                    step.after
                        .into_iter()
                        .chain(step.elsewhere.iter().map(|name| name.as_str().into()))
                        .collect(),
                )
            };
            Some(Arc::new(steps.into_iter().map(earlier).collect()))
        };
        let key = (host.identity.name.clone(), environment.map(str::to_owned));
        self.step_graphs.get_or_make(&key, make).ok_or_else(|| {
            Diagnostic::error(format!(
                "cannot tell which steps host {} has, since it has errors",
                host.identity.name
            ))
        })
    }

    /// Follows the step `start` across hosts, looking for a cycle. One host of each role stands for
    /// all of them.
    fn check_for_cycle(
        &self,
        site: &Site,
        context: &Context,
        start: &Arc<str>,
    ) -> Result<(), Diagnostic> {
        let environment = context.scope().environment.as_deref();
        let mut steps = IndexSet::from([start.clone()]);
        let mut found_on = vec![self.step_graph(site, &context.host, environment)?];
        let mut earlier: Vec<BTreeSet<usize>> = Vec::new();
        while let Some((step, step_graph)) = steps
            .get_index(earlier.len())
            .cloned()
            .zip(found_on.get(earlier.len()).cloned())
        {
            let mut links = BTreeSet::new();
            for other in step_graph.get(&step).into_iter().flatten() {
                let (position, new) = steps.insert_full(other.clone());
                links.insert(position);
                if new {
                    let role = other
                        .rsplit_once('/')
                        .filter(|_| !step_graph.contains_key(other))
                        .map(|(role, _)| role);
                    let runner = role.and_then(|role| {
                        self.hosts_with_step(site, environment, role, other)
                            .ok()?
                            .first()
                            .copied()
                    });
                    found_on.push(runner.map_or(Ok(step_graph.clone()), |host| {
                        self.step_graph(site, host, environment)
                    })?);
                }
            }
            earlier.push(links);
        }
        topological_sort(&[0], &earlier).map(drop).map_err(|cycle| {
            let path: Vec<&str> = cycle.iter().map(|position| &*steps[*position]).collect();
            Diagnostic::error(format!(
                "steps wait for each other across hosts: {}",
                path.join(" -> ")
            ))
        })
    }
}

fn check_count(role: &str, count: usize, min: usize, max: Option<usize>) -> Result<(), Diagnostic> {
    let bound = match max {
        _ if count < min => format!("at least {min}"),
        Some(max) if count > max => format!("at most {max}"),
        _ => return Ok(()),
    };
    Err(Diagnostic::error(format!(
        "{bound} hosts must hold `{role}` in this environment, but {count} do"
    )))
}

fn no_address(awaited: &WaitTarget) -> Diagnostic {
    let problem = Diagnostic::error("waiting for other hosts needs a check-in address")
        .help("set `checkin: {url: ...}` in imprint.yml");
    match awaited {
        WaitTarget::Step { .. } => {
            problem.note("to come after a step of this host only, name it without its role")
        }
        WaitTarget::Members { .. } => problem,
    }
}
