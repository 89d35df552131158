//! The rules that gave a host a role, or withheld it.

use std::sync::Arc;

use serde::Serialize;

use super::{BOLD, Place, Row, print_rows};
use imprint_site::Site;
use imprint_site::classify::{HostScope, RuleEffect, RuleMatch};

#[derive(Serialize)]
pub struct Explained {
    name: String,
    held: bool,
    /// In the order in which they were applied. Those for the roles that include it follow its own.
    rules: Vec<Rule>,
}

#[derive(Serialize)]
struct Rule {
    role: Arc<str>,
    ruling: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    by: Option<Arc<str>>,
    #[serde(flatten)]
    place: Option<Place>,
}

/// Where to look for a role's name.
#[derive(Clone, Copy, PartialEq)]
pub enum Search {
    /// Only in the rules that matched this host, which is quick.
    MatchedRules,
    WholeSite,
}

/// `None` if `name` is not a role.
pub fn explain(site: &Site, scope: &HostScope, name: &str, search: Search) -> Option<Explained> {
    let mut roles: Vec<Arc<str>> = vec![name.into()];
    let mut rules: Vec<Rule> = Vec::new();
    let mut next = 0;
    while let Some(role) = roles.get(next).cloned() {
        for rule in scope
            .rule_matches
            .iter()
            .filter(|matched| matched.role == role)
            .map(Rule::of)
        {
            roles.extend(rule.by.clone().filter(|outer| !roles.contains(outer)));
            rules.push(rule);
        }
        next += 1;
    }
    let is_role = !rules.is_empty()
        || (search == Search::WholeSite && site.roles().iter().any(|role| &**role == name));
    is_role.then(|| Explained {
        name: name.to_owned(),
        held: scope.role(name).is_some(),
        rules,
    })
}

impl Rule {
    fn of(matched: &RuleMatch) -> Self {
        let (ruling, by) = match &matched.effect {
            RuleEffect::Given => ("given", None),
            RuleEffect::IncludedBy(outer) => ("included", Some(outer.clone())),
            RuleEffect::Offered => ("offered", None),
            RuleEffect::Excluded => ("excluded", None),
            RuleEffect::Excepted => ("excepted", None),
        };
        Self {
            role: matched.role.clone(),
            ruling,
            by,
            place: matched.span.as_ref().map(Place::of),
        }
    }
}

impl Explained {
    pub fn print(&self) {
        let outcome = if self.held { "is held" } else { "is not held" };
        anstream::println!("{BOLD}role {}{BOLD:#} {outcome}", self.name);
        let row = |rule: &Rule| {
            let by = rule
                .by
                .as_ref()
                .map(|outer| format!(" by {outer}"))
                .unwrap_or_default();
            let columns = rule.place.as_ref().map(Place::columns).unwrap_or_default();
            Row {
                counts: true,
                outcome: format!("{} {}{by}", rule.role, rule.ruling),
                columns,
            }
        };
        print_rows(&self.rules.iter().map(row).collect::<Vec<_>>());
        match self.rules.last() {
            None => anstream::println!("  no rule gives it to this host"),
            Some(last) if !self.held && last.ruling == "offered" => {
                anstream::println!(
                    "  it is optional: the host takes it with `with: [{}]`",
                    self.name
                );
            }
            Some(_) => {}
        }
    }
}
