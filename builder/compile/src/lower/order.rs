//! Which steps a scope has, and in which order they run.

use super::{Merged, merge, within_role};
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_data::typed::{Shell, ShellPiece, Spanned};
use imprint_site::classify::HostScope;
use imprint_site::declare::{SectionOf, Stage, Step};
use imprint_site::resolve::Values;
use indexmap::IndexMap;
use std::collections::BTreeSet;
use std::sync::Arc;

pub(crate) struct OrderedStep {
    pub name: Arc<str>,
    pub declared: Merged<Step>,
    /// Steps of this host.
    pub after: Vec<Arc<str>>,
    /// `ROLE/NAME`, for steps that the other hosts of that role must have completed.
    pub elsewhere: Vec<Spanned<String>>,
}

/// Where a step comes, relative to one that it names.
#[derive(Clone, Copy, PartialEq)]
enum Order {
    Before,
    After,
}

/// In the order of their declarations, as far as `before`, `after` and `stage` allow.
pub(crate) fn ordered_steps(
    section: SectionOf<Step>,
    scope: &HostScope,
    values: &Values,
    problems: &mut Diagnostics,
) -> Vec<OrderedStep> {
    let steps = merge(scope, values, problems, section, within_role);
    let wanted: Vec<bool> = steps
        .values()
        .map(|step| {
            problems
                .ok_or_report(is_wanted(&step.body))
                .unwrap_or(false)
        })
        .collect();
    let mut earlier: Vec<BTreeSet<usize>> = vec![BTreeSet::new(); steps.len()];
    let mut elsewhere: Vec<Vec<Spanned<String>>> = vec![Vec::new(); steps.len()];
    for (this, (own_name, step)) in steps
        .iter()
        .enumerate()
        .filter(|(position, _)| wanted[*position])
    {
        let after = step.body.after.iter().map(|name| (name, Order::After));
        let before = step.body.before.iter().map(|name| (name, Order::Before));
        for (name, order) in after.chain(before) {
            let remote = order == Order::After && name.contains('/');
            if remote {
                elsewhere[this].push(name.clone());
            }
            let other = if remote {
                steps.get_index_of(name.as_str())
            } else {
                problems.ok_or_report(find(&steps, own_name, name))
            };
            let Some(other) = other.filter(|other| wanted[*other]) else {
                continue;
            };
            let (first, second) = match order {
                Order::After => (other, this),
                Order::Before => (this, other),
            };
            if is_early(&steps[second].body) && !is_early(&steps[first].body) {
                problems.push(
                    Diagnostic::error("a `start_load` step cannot come after a `post_load` one")
                        .at(&name.span),
                );
            }
            earlier[second].insert(first);
        }
    }
    let names: Vec<Arc<str>> = steps.keys().cloned().collect();
    let mut starts: Vec<usize> = (0..steps.len())
        .filter(|position| wanted[*position])
        .collect();
    starts.sort_by_key(|position| !is_early(&steps[*position].body));
    let order = topological_sort(&starts, &earlier).unwrap_or_else(|cycle| {
        let path: Vec<&str> = cycle.iter().map(|position| &*names[*position]).collect();
        let problem =
            Diagnostic::error(format!("steps wait for each other: {}", path.join(" -> ")));
        problems.push(problem.at(cycle.first().map(|position| &steps[*position].last.span)));
        Vec::new()
    });
    let mut declared: Vec<Option<Merged<Step>>> = steps.into_values().map(Some).collect();
    let take = |position: usize| {
        Some(OrderedStep {
            name: names[position].clone(),
            declared: declared[position].take()?,
            after: earlier[position]
                .iter()
                .map(|other| names[*other].clone())
                .collect(),
            elsewhere: std::mem::take(&mut elsewhere[position]),
        })
    };
    order.into_iter().filter_map(take).collect()
}

fn is_early(step: &Step) -> bool {
    step.stage == Some(Stage::StartLoad)
}

fn is_wanted(step: &Step) -> Result<bool, Diagnostic> {
    Ok(step.absent != Some(true)
        && step
            .when
            .as_ref()
            .map(known_at_build)
            .transpose()?
            .flatten()
            != Some(false))
}

/// The answer to a `when`, unless it is a command for the host to run.
pub(super) fn known_at_build(when: &Shell) -> Result<Option<bool>, Diagnostic> {
    match &when.pieces[..] {
        // A bare `yes` is read as true. As a command it would never end.
        [ShellPiece::Text(text)] => Ok(imprint_data::typed::boolean(text.trim())),
        [ShellPiece::Value(value)] => imprint_data::typed::boolean(&value.to_string())
            .map(Some)
            .ok_or_else(|| {
                Diagnostic::error("a lone reference in `when` must be true or false").at(&when.span)
            }),
        _ => Ok(None),
    }
}

/// Finds the step that `name` means: one of the same role, else one outside roles, else the only
/// one of that name.
fn find(
    steps: &IndexMap<Arc<str>, Merged<Step>>,
    from: &str,
    name: &Spanned<String>,
) -> Result<usize, Diagnostic> {
    let short = |full: &'_ str| full.rsplit('/').next().unwrap_or_default().to_owned();
    let in_role = from
        .rsplit_once('/')
        .and_then(|(role, _)| steps.get_index_of(format!("{role}/{}", name.value).as_str()));
    if let Some(position) = in_role.or_else(|| steps.get_index_of(name.as_str())) {
        return Ok(position);
    }
    let problem = match steps
        .keys()
        .enumerate()
        .filter(|(_, full)| short(full) == name.value)
        .collect::<Vec<_>>()[..]
    {
        [(position, _)] => return Ok(position),
        [(_, one), (_, other), ..] => {
            Diagnostic::error(format!("`{}` could mean `{one}` or `{other}`", name.value))
        }
        [] => Diagnostic::error(format!("the host has no step `{}`", name.value))
            .suggest(name, steps.keys().map(|full| short(full))),
    };
    Err(problem.at(&name.span))
}

/// Orders nodes so that each follows its `earlier` ones, and each of `starts` comes as early as it
/// can. The error is a cycle.
pub(crate) fn topological_sort(
    starts: &[usize],
    earlier: &[BTreeSet<usize>],
) -> Result<Vec<usize>, Vec<usize>> {
    let mut order = indexmap::IndexSet::new();
    for &start in starts {
        let mut path = indexmap::IndexSet::from([start]);
        while let Some(&last) = path.last() {
            match earlier[last].iter().find(|other| !order.contains(*other)) {
                Some(&next) => {
                    if let (first, false) = path.insert_full(next) {
                        return Err(path.iter().skip(first).copied().chain([next]).collect());
                    }
                }
                None => order.extend(path.pop()),
            }
        }
    }
    Ok(order.into_iter().collect())
}
