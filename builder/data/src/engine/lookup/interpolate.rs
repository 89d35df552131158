//! `%{variable}` and `%{function('argument')}`.

use std::sync::Arc;

use super::{Answer, Lookup, key, ruby};
use crate::diagnostic::{Diagnostic, Span};
use crate::engine::{MAX_RESOLVED_BYTES, too_large, within_limits};
use crate::value::{Map, TextBuilder, Value};

/// What Puppet prints in place of a `Sensitive` value.
const SENSITIVE: &str = "Sensitive [value redacted]";
/// An error in a longer value is reported at its start, which keeps interpolation linear.
const MAX_SEARCHED_BYTES: usize = 64 << 10;

enum Expression<'a> {
    Empty,
    Variable(&'a str),
    Call {
        function: &'a str,
        argument: &'a str,
    },
}

/// The text before the next `%{...}`, all of that, and the text after it.
fn next_token(text: &str) -> Option<(&str, &str, &str)> {
    let (before, from) = text.split_at(text.find("%{")?);
    let (token, after) = from.split_at(from.find('}')? + 1);
    Some((before, token, after))
}

fn parse(token: &str) -> Expression<'_> {
    let inside = token
        .strip_prefix("%{")
        .unwrap_or(token)
        .trim_end_matches('}')
        .trim();
    if matches!(inside, "" | "::" | "\"\"" | "''" | "\"::\"" | "'::'") {
        return Expression::Empty;
    }
    let call = inside
        .strip_suffix(')')
        .and_then(|call| call.split_once('('))
        .and_then(|(function, quoted)| {
            let quote = quoted.chars().next().filter(|c| matches!(c, '"' | '\''))?;
            let argument = quoted[1..]
                .strip_suffix(quote)
                .filter(|text| !text.is_empty() && !text.contains(quote))?;
            let is_name = !function.is_empty()
                && function
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || c == '_');
            is_name.then_some(Expression::Call { function, argument })
        });
    call.unwrap_or(Expression::Variable(inside))
}

pub(super) fn looked_up_keys(mut text: &str) -> Vec<Vec<String>> {
    let mut keys = Vec::new();
    while let Some((_, token, after)) = next_token(text) {
        if let Expression::Call {
            function: "lookup" | "hiera" | "alias",
            argument,
        } = parse(token)
            && let Ok((root, below)) = key::split(argument)
        {
            keys.push([root].into_iter().chain(below).map(str::to_owned).collect());
        }
        text = after;
    }
    keys
}

impl Lookup<'_> {
    /// A path of the hierarchy, where functions are not allowed.
    pub fn interpolate_path(&mut self, path: &str, span: &Span) -> Result<String, Diagnostic> {
        let mut rest = path;
        while let Some((_, token, after)) = next_token(rest) {
            if matches!(parse(token), Expression::Call { .. }) {
                return Err(Diagnostic::error("hiera.yaml cannot call functions")
                    .at(&span.narrowed_to(token)));
            }
            rest = after;
        }
        Ok(self.interpolate_text(path, span)?.to_string())
    }

    /// The variable with this dotted name, or null.
    pub fn variable(&self, name: &str) -> Result<Value, Diagnostic> {
        let (root, below) = key::split(name)?;
        let Some(value) = self.scope.get(root.strip_prefix("::").unwrap_or(root)) else {
            return Ok(Value::Null);
        };
        Ok(key::dig(value, &below)?.cloned().unwrap_or_default())
    }

    pub(super) fn interpolate(&mut self, value: &Value, span: &Span) -> Result<Value, Diagnostic> {
        let container = match value {
            Value::String(text) if text.contains("%{") => return self.interpolate_text(text, span),
            Value::List(items) => {
                self.allocate(items.len() * size_of::<Value>(), span)?;
                self.deeper(Some(span), |this| {
                    items
                        .iter()
                        .map(|item| this.interpolate(item, span))
                        .collect()
                })?
            }
            Value::Map(map) => {
                self.allocate(map.len() * size_of::<Value>(), span)?;
                self.deeper(Some(span), |this| this.interpolate_map(map, span))?
                    .into()
            }
            _ => return Ok(value.clone()),
        };
        within_limits(container).map_err(|problem| problem.at(span))
    }

    fn interpolate_map(&mut self, map: &Map, span: &Span) -> Result<Map, Diagnostic> {
        let values = map
            .values()
            .iter()
            .map(|item| self.interpolate(item, span))
            .collect::<Result<Vec<_>, _>>()?;
        if !map.keys().any(|key| key.contains("%{")) {
            return Ok(Map::from_parts(map.shared_keys().clone(), values));
        }
        let entry = |(key, value): (&Arc<str>, Value)| match self.interpolate_text(key, span)? {
            key if key.contains_secret() => {
                Err(Diagnostic::error("a key cannot be a secret").at(span))
            }
            key => Ok((key.to_string(), value)),
        };
        map.keys().zip(values).map(entry).collect()
    }

    fn interpolate_text(&mut self, text: &str, span: &Span) -> Result<Value, Diagnostic> {
        let mut joined = TextBuilder::default();
        let mut rest = text;
        while let Some((before, token, after)) = next_token(rest) {
            joined.text().push_str(before);
            rest = after;
            let span = &if span.range().len() > MAX_SEARCHED_BYTES {
                span.clone()
            } else {
                span.narrowed_to(token)
            };
            let expression = parse(token);
            if let Expression::Call {
                function: "alias",
                argument,
            } = expression
            {
                if token != text {
                    let problem = Diagnostic::error("`alias` must be the whole value").at(span);
                    return Err(problem.help("use `lookup` inside a text"));
                }
                return self.look_up(argument, span).map(|answer| answer.value);
            }
            let value = self.evaluate(&expression, span)?;
            self.allocate(token.len() + value.expanded_size(), span)?;
            ruby::append(&value, &mut joined).map_err(|problem| problem.at(span))?;
        }
        joined.text().push_str(rest);
        Ok(joined.finish())
    }

    fn evaluate(&mut self, expression: &Expression, span: &Span) -> Result<Value, Diagnostic> {
        let (name, value) = match *expression {
            Expression::Empty => return Ok(Value::Null),
            Expression::Variable(name)
            | Expression::Call {
                function: "scope",
                argument: name,
            } => (
                name,
                self.variable(name).map_err(|problem| problem.at(span))?,
            ),
            Expression::Call {
                function: "literal",
                argument,
            } => (argument, argument.into()),
            Expression::Call {
                function: "lookup" | "hiera",
                argument,
            } => match self.look_up(argument, span)? {
                answer if answer.sensitive => return Ok(SENSITIVE.into()),
                answer => (argument, answer.value),
            },
            Expression::Call { function, .. } => {
                let problem =
                    Diagnostic::error(format!("`{function}` is not an interpolation function"))
                        .at(span);
                return Err(
                    problem.suggest(function, ["lookup", "hiera", "alias", "literal", "scope"])
                );
            }
        };
        if value.depth() == 0 && !value.as_str().is_some_and(|text| text.contains("%{")) {
            return Ok(value);
        }
        // Puppet interpolates the result once more.
        self.without_cycle(&format!("%{{{name}}}").into(), Some(span), |this| {
            this.interpolate(&value, span)
        })
    }

    /// The value of a dotted key, which is empty text if there is none.
    fn look_up(&mut self, dotted: &str, span: &Span) -> Result<Answer, Diagnostic> {
        let missing = || Answer {
            value: "".into(),
            sensitive: false,
        };
        let (root, below) = key::split(dotted).map_err(|problem| problem.at(span))?;
        let Some(answer) = self.answer(&root.into(), Some(span))? else {
            return Ok(missing());
        };
        let found = key::dig(&answer.value, &below).map_err(|problem| problem.at(span))?;
        Ok(found.map_or_else(missing, |value| Answer {
            value: value.clone(),
            sensitive: answer.sensitive,
        }))
    }

    fn allocate(&mut self, bytes: usize, span: &Span) -> Result<(), Diagnostic> {
        self.allocated = self.allocated.saturating_add(bytes);
        if self.allocated > MAX_RESOLVED_BYTES {
            Err(too_large().at(span))
        } else {
            Ok(())
        }
    }
}
