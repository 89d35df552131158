//! `renamed_from`: the names that roles and steps have had.

use super::Lowering;
use super::order::OrderedStep;
use crate::arguments::distinct;
use imprint_data::diagnostic::{Diagnostic, Span};
use imprint_format::action::Step;
use imprint_site::layer::Layer;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

/// A role or step says that it used to be called `former`.
struct Claim<'a> {
    name: &'a str,
    former: &'a str,
    span: &'a Span,
}

/// What is wrong with the `renamed_from` of the roles in `layers`.
pub(crate) fn check_role_renames(
    layers: &[Arc<Layer>],
    exists: impl Fn(&str) -> bool,
) -> Vec<Diagnostic> {
    let claims = || layers.iter().flat_map(|layer| claims_of(layer));
    let misspelled = claims()
        .filter(|claim| claim.former.is_empty() || claim.former.contains('/'))
        .map(|claim| {
            Diagnostic::error(format!("`{}` is not the name of a role", claim.former))
                .at(claim.span)
                .help("the role in roles/db/postgres is `db::postgres`")
        });
    misspelled
        .chain(check_claims("role", claims(), exists))
        .collect()
}

fn claims_of(layer: &Layer) -> impl Iterator<Item = Claim<'_>> {
    layer.declared.renamed_from.iter().filter_map(|former| {
        Some(Claim {
            name: layer.role()?,
            former,
            span: &former.span,
        })
    })
}

/// A history can go to only one heir, and only once its owner is gone.
fn check_claims<'a>(
    kind: &str,
    claims: impl Iterator<Item = Claim<'a>>,
    exists: impl Fn(&str) -> bool,
) -> Vec<Diagnostic> {
    let mut heirs: HashMap<&str, (&str, &Span)> = HashMap::new();
    let mut problems = Vec::new();
    for Claim { name, former, span } in claims {
        let (first, first_span) = *heirs.entry(former).or_insert((name, span));
        if exists(former) {
            let message =
                format!("`{name}` is renamed from the {kind} `{former}`, which still exists");
            let help =
                format!("remove what is left of `{former}`, or take it out of `renamed_from`");
            problems.push(Diagnostic::error(message).at(span).help(help));
        } else if first != name {
            let message =
                format!("both `{first}` and `{name}` are renamed from the {kind} `{former}`");
            problems.push(
                Diagnostic::error(message)
                    .at(span)
                    .also(first_span, "also here")
                    .help("only one of them can carry on its history"),
            );
        }
    }
    problems
}

impl Lowering<'_> {
    /// Checks the scope's own roles, which in some layouts the site does not list.
    pub(super) fn check_renamed_roles(&mut self) {
        let scope = self.context.scope();
        let is_held = |role: &str| scope.role(role).is_some();
        self.problems
            .extend(check_role_renames(&scope.layers, is_held));
    }

    /// The former names of the scope's roles. A nested role is renamed with its parent.
    pub(super) fn renamed_roles(&self) -> BTreeMap<String, Vec<String>> {
        let scope = self.context.scope();
        let claims: Vec<Claim<'_>> = scope
            .active_layers()
            .flat_map(|layer| claims_of(layer))
            .collect();
        let mut renamed: BTreeMap<String, Vec<String>> = BTreeMap::new();
        if claims.is_empty() {
            return renamed;
        }
        let is_free =
            |name: &String| scope.role(name).is_none() && claims.iter().all(|it| it.former != name);
        // A role comes after its parent.
        for role in &scope.roles {
            let mut names: Vec<String> = claims
                .iter()
                .filter(|claim| claim.name == &*role.name)
                .map(|claim| claim.former.to_owned())
                .collect();
            let inherited: Vec<String> = std::iter::once(&*role.name)
                .chain(names.iter().map(String::as_str))
                .filter_map(|name| name.rsplit_once("::"))
                .flat_map(|(parent, own)| {
                    let parents = renamed.get(parent).into_iter().flatten();
                    parents.map(move |former| format!("{former}::{own}"))
                })
                .filter(is_free)
                .collect();
            names.extend(inherited);
            if !names.is_empty() {
                renamed.insert(role.name.to_string(), distinct(names));
            }
        }
        renamed
    }

    /// Where each of `steps` is declared, for [`Self::check_renamed_steps`].
    pub(super) fn places(steps: &[OrderedStep]) -> HashMap<Arc<str>, Span> {
        steps
            .iter()
            .map(|step| (step.name.clone(), step.declared.last.span.clone()))
            .collect()
    }

    pub(super) fn check_renamed_steps(&mut self, steps: &[Step], places: &HashMap<Arc<str>, Span>) {
        let claims = steps.iter().flat_map(|step| {
            step.renamed_from.iter().filter_map(|former| {
                Some(Claim {
                    name: &step.name,
                    former,
                    span: places.get(step.name.as_str())?,
                })
            })
        });
        let exists = |name: &str| places.contains_key(name);
        self.problems.extend(check_claims("step", claims, exists));
    }
}

/// All that the step `name` may have been called, under each name that its role has had.
pub(super) fn former_step_names(
    name: &str,
    stated: &[String],
    renamed_roles: &BTreeMap<String, Vec<String>>,
) -> Vec<String> {
    let (role, own) = name
        .rsplit_once('/')
        .map_or((None, name), |(role, own)| (Some(role), own));
    let former_roles = role
        .and_then(|role| renamed_roles.get(role))
        .into_iter()
        .flatten();
    let roles: Vec<&str> = role
        .into_iter()
        .chain(former_roles.map(String::as_str))
        .collect();
    let mut names = Vec::new();
    for former in std::iter::once(own).chain(stated.iter().map(String::as_str)) {
        // A step that has moved from another role names that role. A leading `/` stands for none.
        if former.contains('/') || roles.is_empty() {
            names.push(former.trim_start_matches('/').to_owned());
        } else {
            names.extend(roles.iter().map(|role| format!("{role}/{former}")));
        }
    }
    names.retain(|former| former != name);
    distinct(names)
}
