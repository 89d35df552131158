//! The layers that set a parameter, and the references that it follows.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use serde::Serialize;

use super::{BOLD, Place, Row, print_rows, shortened};
use crate::cli::view;
use imprint_data::diagnostic::Diagnostics;
use imprint_data::engine::overlay::{self, Rules};
use imprint_data::engine::{Action, Trace};
use imprint_data::text::escaped;
use imprint_data::value::{Map, Value};
use imprint_site::Site;
use imprint_site::classify::{Classified, HostScope};
use imprint_site::resolve::{Values, layer_trees, resolve};

const MAX_FOLLOWED: usize = 100;

#[derive(Serialize)]
pub struct Explained {
    #[serde(flatten)]
    asked: Parameter,
    /// Each parameter that it refers to, directly or not, once.
    references: Vec<Parameter>,
    references_left_out: usize,
}

#[derive(Serialize)]
struct Parameter {
    key: String,
    /// Absent if a later layer removed it, or if a reference falls back on its default.
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Value>,
    layers: Vec<Setting>,
    refers_to: Vec<String>,
}

#[derive(Serialize)]
struct Setting {
    layer: Arc<str>,
    #[serde(flatten)]
    place: Place,
    action: Action,
    used: bool,
}

struct Tracer<'a> {
    site: &'a Site,
    host: &'a Classified,
    scope: &'a HostScope,
    values: Values,
}

pub fn explain(
    site: &Site,
    host: &Classified,
    scope: &HostScope,
    key: &str,
) -> Result<Explained, Diagnostics> {
    let (values, path) = match resolve(site, &host.identity, scope) {
        Ok(values) => {
            let path = view::parse_key(key, |path| values.get(path).is_some());
            (values, path)
        }
        Err(problems) => {
            let (path, _) = view::imported_parameter(site, host, key).ok_or(problems)?;
            (
                Values {
                    parameters: Map::default(),
                    built_in: Map::default(),
                },
                path,
            )
        }
    };
    let tracer = Tracer {
        site,
        host,
        scope,
        values,
    };
    let (asked, references) = tracer.parameter(&path)?;
    if asked.value.is_none() && !tracer.was_removed(&asked, &path) {
        return Err(view::no_parameter(&tracer.values.parameters, &path).into());
    }
    let mut seen: HashSet<Vec<String>> = references.iter().cloned().chain([path]).collect();
    let mut waiting = VecDeque::from(references);
    let mut followed = Vec::new();
    while let Some(path) = waiting.pop_front_if(|_| followed.len() < MAX_FOLLOWED) {
        let (parameter, references) = tracer.parameter(&path)?;
        waiting.extend(
            references
                .into_iter()
                .filter(|path| seen.insert(path.clone())),
        );
        followed.push(parameter);
    }
    Ok(Explained {
        asked,
        references: followed,
        references_left_out: waiting.len(),
    })
}

impl Tracer<'_> {
    /// Also gives the paths that it refers to, each once.
    fn parameter(&self, path: &[String]) -> Result<(Parameter, Vec<Vec<String>>), Diagnostics> {
        let Trace {
            settings,
            mut references,
        } = self.trace(path)?;
        let mut seen = HashSet::new();
        references.retain(|path| seen.insert(path.clone()));
        let layers = settings.into_iter().map(|it| Setting {
            place: Place::of(&it.span),
            layer: it.layer,
            action: it.action,
            used: it.used,
        });
        let refers_to = references.iter().map(|path| path.join(":")).collect();
        Ok((
            Parameter {
                key: path.join(":"),
                value: self.value(path),
                layers: layers.collect(),
                refers_to,
            },
            references,
        ))
    }

    fn value(&self, path: &[String]) -> Option<Value> {
        let imported = || view::imported_value(self.site, self.host, path);
        self.values
            .parameters
            .get_path(path)
            .or_else(|| self.values.get(path))
            .cloned()
            .or_else(imported)
    }

    /// Whether one layer set it and a later one replaced what was above it.
    fn was_removed(&self, parameter: &Parameter, path: &[String]) -> bool {
        let spells_it = |setting: &Setting| {
            path.last()
                .is_some_and(|key| setting.place.quoted.contains(key))
        };
        parameter
            .layers
            .iter()
            .any(|setting| !setting.used && spells_it(setting))
    }

    fn trace(&self, path: &[String]) -> Result<Trace, Diagnostics> {
        let names = self
            .scope
            .layers
            .iter()
            .map(|layer| layer.name.clone())
            .cycle();
        let layers: Vec<_> = names.zip(layer_trees(self.scope).cloned()).collect();
        let mut trace = overlay::trace(
            &layers,
            path,
            &Rules::NATIVE,
            &self.values.parameters,
            &self.values.built_in,
        );
        let theirs = self
            .site
            .trace_imported(&self.host.identity.name, self.scope, path)?;
        if !theirs.settings.is_empty() {
            let adds_up = self.value(path).is_some_and(|value| value.depth() > 0);
            trace
                .settings
                .iter_mut()
                .for_each(|ours| ours.used &= adds_up && ours.action != Action::Default);
            trace.references.retain(|_| adds_up);
        }
        trace.settings.extend(theirs.settings);
        trace.references.extend(theirs.references);
        Ok(trace)
    }
}

impl Explained {
    pub fn print(&self) {
        self.asked.print();
        for parameter in &self.references {
            anstream::println!();
            parameter.print();
        }
        if self.references_left_out > 0 {
            anstream::println!(
                "\n{} more references are not followed",
                self.references_left_out
            );
        }
    }
}

impl Parameter {
    fn print(&self) {
        match self
            .value
            .as_ref()
            .and_then(|value| serde_json::to_string(value).ok())
        {
            Some(value) => anstream::println!(
                "{BOLD}{}{BOLD:#} = {}",
                escaped(&self.key),
                escaped(&shortened(&value))
            ),
            None => anstream::println!("{BOLD}{}{BOLD:#} is not set", escaped(&self.key)),
        }
        let in_use = self.layers.iter().filter(|setting| setting.used).count();
        let row = |setting: &Setting| {
            let outcome = match (setting.used, setting.action) {
                (false, _) => "overridden",
                (true, _) if self.value.is_none() => "removes it",
                (true, _) if in_use > 1 => "merged",
                (true, Action::Default) => "wins, as the default",
                (true, Action::Constant) => "wins, as a constant",
                (true, _) => "wins",
            };
            Row {
                counts: setting.used,
                outcome: outcome.to_owned(),
                columns: setting.place.columns(),
            }
        };
        print_rows(&self.layers.iter().map(row).collect::<Vec<_>>());
        if self.layers.is_empty() && self.value.is_some() {
            anstream::println!("  built in");
        }
        if !self.refers_to.is_empty() {
            anstream::println!(
                "  refers to {}",
                escaped(&shortened(&self.refers_to.join(", ")))
            );
        }
    }
}
