//! Follows a reference to what it names.

use std::sync::Arc;

use super::Tree;
use super::resolve::{Failure, Reported, Resolver, Shallow};
use super::syntax::{Name, Piece, Reference, split_name};
use super::term::Form;
use crate::diagnostic::{Diagnostic, Diagnostics, SourceFile, Span, nearest};
use crate::text::name_some;
use crate::value::Value;
use crate::yaml::{self, Dialect};

/// A reference to a parameter that does not exist. Its error is built late, since most are
/// overwritten or have a default.
pub(super) struct Missing {
    path: Vec<String>,
    span: Span,
    /// Where the search ended: how many keys were found, and what they led to.
    dead_ends: Vec<(usize, Shallow)>,
}

impl Missing {
    pub(crate) fn describe(&self) -> Diagnostic {
        let problem = Diagnostic::error(format!("there is no parameter `{}`", self.path.join(":")))
            .at(&self.span);
        let found = self
            .dead_ends
            .iter()
            .map(|(found, _)| *found)
            .max()
            .unwrap_or_default();
        let mut ends = self
            .dead_ends
            .iter()
            .filter(|(depth, _)| *depth == found)
            .map(|(_, shallow)| shallow);
        let (parent, rest) = self.path.split_at(found);
        let Some((key, below)) = rest.split_first() else {
            return problem;
        };
        if let Some(meant) = nearest(key, ends.clone().flat_map(Shallow::keys)) {
            let path = [parent, &[meant.to_string()], below].concat();
            return problem.label(format!("did you mean `{}`?", path.join(":")));
        }
        match ends.next() {
            _ if parent.is_empty() => {
                problem.help(r"set it in a layer, or write `\${` for a literal `${`")
            }
            Some(shallow) if !shallow.is_map() => {
                problem.label(format!("`{}` is {}", parent.join(":"), shallow.kind()))
            }
            shallow => {
                let keys: Vec<&Arc<str>> = shallow.into_iter().flat_map(Shallow::keys).collect();
                let others = if keys.is_empty() {
                    String::new()
                } else {
                    format!(", but {}", name_some(&keys, keys.len()))
                };
                problem.label(format!("`{}` has no key `{key}`{others}", parent.join(":")))
            }
        }
    }
}

impl Shallow {
    pub(crate) fn is_map(&self) -> bool {
        match self {
            Self::Value(value) => value.as_map().is_some(),
            Self::Container(term) => term.as_map().is_some(),
        }
    }

    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Value(value) => value.kind(),
            Self::Container(_) if self.is_map() => "a map",
            Self::Container(_) => "a list",
        }
    }

    fn keys(&self) -> impl Iterator<Item = &Arc<str>> {
        let keys = match self {
            Self::Value(value) => value.as_map().map(|map| map.shared_keys()),
            Self::Container(term) => term.as_map().map(|map| &map.keys),
        };
        keys.into_iter().flat_map(|keys| keys.iter())
    }
}

impl<'a> Resolver<'a> {
    /// The value at `path` in `tree`, resolving nothing else.
    pub fn value_at(
        &mut self,
        tree: &'a Tree,
        path: &[String],
    ) -> Result<Option<Value>, Diagnostics> {
        let found = self.descend(Shallow::Container(tree.0.clone()), path);
        let value =
            found.and_then(|found| found.ok().map(|shallow| self.complete(shallow)).transpose());
        self.finish(value)
    }

    pub(super) fn follow(&mut self, reference: &Reference) -> Result<Shallow, Failure> {
        let found = match &reference.name {
            Name::Fixed(path) => self.find(path, &reference.span),
            Name::Computed(pieces) => {
                let name = self.join(pieces);
                let Value::String(name) = self.report_failure(name)? else {
                    let problem =
                        Diagnostic::error("a secret cannot be part of a parameter's name");
                    return Err(self.report(problem.at(&reference.span)).into());
                };
                self.find(&split_name(&name, self.rules), &reference.span)
            }
        };
        match (found, &reference.default) {
            (Err(Failure::Missing(_)), Some(default)) => self.default(default),
            (found, _) => found,
        }
    }

    /// A default is read as YAML, so `${port::80}` is a number.
    fn default(&mut self, pieces: &[Piece]) -> Result<Shallow, Failure> {
        if let [only @ Piece::Reference(_)] = pieces {
            return self.piece(only);
        }
        let text = self.join(pieces)?;
        let typed = text.as_str().and_then(|text| {
            let node = yaml::parse(&SourceFile::new("", text), Dialect::Native);
            node.and_then(|node| node.to_value(Dialect::Native)).ok()
        });
        Ok(Shallow::Value(typed.unwrap_or(text)))
    }

    pub(super) fn find(&mut self, path: &[String], span: &Span) -> Result<Shallow, Failure> {
        let built_in = match self.built_in {
            Some(values) => Some(self.descend(Shallow::Value(values.clone().into()), path)?),
            None => None,
        };
        let dead_end = match built_in {
            Some(Ok(Shallow::Value(Value::Map(root)))) if path.len() == 1 => {
                let beside = match self.descend(self.parameters.clone(), path)? {
                    Ok(shallow) => self.complete(shallow)?,
                    Err(_) => Value::Null,
                };
                return Ok(Shallow::Value(
                    beside
                        .as_map()
                        .map_or(root.clone(), |own| own.overlaid(&root))
                        .into(),
                ));
            }
            Some(Ok(found)) => return Ok(found),
            Some(Err(dead_end)) => Some(dead_end),
            None => None,
        };
        self.descend(self.parameters.clone(), path)?
            .map_err(|last| {
                let dead_ends = dead_end.into_iter().chain([last]).collect();
                Failure::Missing(Box::new(Missing {
                    path: path.to_vec(),
                    span: span.clone(),
                    dead_ends,
                }))
            })
    }

    /// What `path` leads to, or else how many of its keys were found and where they led.
    fn descend(
        &mut self,
        mut shallow: Shallow,
        path: &[String],
    ) -> Result<Result<Shallow, (usize, Shallow)>, Reported> {
        for (depth, key) in path.iter().enumerate() {
            // reclass looks through a list but never takes an item of one.
            let may_index = !self.rules.reclass || depth + 1 < path.len();
            let child = match &shallow {
                Shallow::Value(Value::Map(map)) => map.get(key).cloned().map(Shallow::Value),
                Shallow::Value(Value::List(items)) if may_index => {
                    item(items, key).cloned().map(Shallow::Value)
                }
                Shallow::Value(_) => None,
                Shallow::Container(term) => {
                    let child = match term.form() {
                        Form::Map(map) => map.get(key),
                        Form::List(items) if may_index => item(items, key),
                        _ => None,
                    };
                    child.map(|child| self.shallow(child)).transpose()?
                }
            };
            match child {
                Some(child) => shallow = child,
                None => return Ok(Err((depth, shallow))),
            }
        }
        Ok(Ok(shallow))
    }
}

/// A negative index counts from the end.
fn item<'a, T>(items: &'a [T], index: &str) -> Option<&'a T> {
    let index: isize = index.parse().ok()?;
    items.get(
        usize::try_from(index)
            .ok()
            .or_else(|| items.len().checked_add_signed(index))?,
    )
}
