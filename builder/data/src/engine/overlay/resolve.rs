//! Resolves terms on demand, each at most once.

use std::sync::Arc;

use foldhash::HashMap;

use super::lookup::Missing;
use super::query::{Inventory, Operand, Query};
use super::syntax::Piece;
use super::term::{Form, Term, Text};
use super::{Rules, Tree, into_map};
use crate::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::engine::{MAX_REFERENCE_DEPTH, MAX_RESOLVED_BYTES, too_deep, too_large, within_limits};
use crate::python;
use crate::value::{Map, TextBuilder, Value};

/// The longest chain of references that an error draws.
const MAX_SHOWN_LINKS: usize = 8;

/// Resolves references against one host's parameters.
pub struct Resolver<'a> {
    pub(super) parameters: Shallow,
    pub(super) built_in: Option<&'a Map>,
    pub(super) rules: &'a Rules,
    inventory: Option<&'a dyn Inventory>,
    /// These two caches are keyed by the term's address. No address is reused, since each term is
    /// kept alive by a borrowed tree or by the caches.
    shallow_values: HashMap<usize, Progress<Shallow>>,
    values: HashMap<usize, Progress<Value>>,
    texts: HashMap<Arc<str>, Shallow>,
    /// The terms being worked on, outermost first.
    pending: Vec<Term>,
    allocated: usize,
    problems: Diagnostics,
}

/// A term resolved just far enough to know whether it is a scalar, a list or a map. Looking into a
/// map needs no more than that, so two maps may refer to parts of each other.
#[derive(Clone)]
pub(super) enum Shallow {
    Value(Value),
    /// A list or map with references in it.
    Container(Term),
}

enum Progress<T> {
    Started,
    Done(T),
    Failed,
}

/// An error that has already been added to the resolver's problems.
pub(super) struct Reported;

pub(super) enum Failure {
    Reported,
    /// Not an error yet: a later layer may replace the value.
    Missing(Box<Missing>),
}

impl From<Reported> for Failure {
    fn from(_: Reported) -> Self {
        Self::Reported
    }
}

impl<'a> Resolver<'a> {
    /// A resolver whose references read `parameters`.
    pub fn new(parameters: &'a Tree, rules: &'a Rules) -> Self {
        Self::over(Shallow::Container(parameters.0.clone()), rules)
    }

    pub(super) fn over(parameters: Shallow, rules: &'a Rules) -> Self {
        Self {
            parameters,
            built_in: None,
            rules,
            inventory: None,
            shallow_values: HashMap::default(),
            values: HashMap::default(),
            texts: HashMap::default(),
            pending: Vec::new(),
            allocated: 0,
            problems: Diagnostics::new(),
        }
    }

    pub(crate) fn with_built_in(self, built_in: &'a Map) -> Self {
        Self {
            built_in: Some(built_in),
            ..self
        }
    }

    /// Lets queries ask `inventory`. Without one, a query is an error.
    pub fn with_inventory(self, inventory: &'a dyn Inventory) -> Self {
        Self {
            inventory: Some(inventory),
            ..self
        }
    }

    /// All of `tree`: the parameters themselves, or another tree that refers to them.
    pub fn resolve(&mut self, tree: &'a Tree) -> Result<Map, Diagnostics> {
        let value = self.value(&tree.0);
        self.finish(value).map(into_map)
    }

    pub(super) fn finish<T>(&mut self, result: Result<T, Reported>) -> Result<T, Diagnostics> {
        result.map_err(|Reported| self.problems.clone())
    }

    pub(super) fn report(&mut self, problem: Diagnostic) -> Reported {
        let chain = self
            .pending
            .iter()
            .rev()
            .skip(1)
            .filter(|term| is_link(term));
        let chain = chain.take(MAX_SHOWN_LINKS);
        self.problems.push(chain.fold(problem, |problem, term| {
            problem.also(term.span(), "needed by this")
        }));
        Reported
    }

    pub(super) fn report_failure<T>(&mut self, result: Result<T, Failure>) -> Result<T, Reported> {
        result.map_err(|failure| match failure {
            Failure::Reported => Reported,
            Failure::Missing(missing) => self.report(missing.describe()),
        })
    }

    /// Counts memory that references made this host take.
    pub(super) fn allocate(&mut self, bytes: usize, span: Option<&Span>) -> Result<(), Reported> {
        let before = self.allocated;
        self.allocated = before.saturating_add(bytes);
        match (
            before > MAX_RESOLVED_BYTES,
            self.allocated > MAX_RESOLVED_BYTES,
        ) {
            (true, _) => Err(Reported),
            (_, true) => Err(self.report(too_large().at(span))),
            _ => Ok(()),
        }
    }

    pub(super) fn value(&mut self, term: &Term) -> Result<Value, Reported> {
        if let Some(value) = term.fixed_value() {
            return Ok(value);
        }
        match term.form() {
            Form::List(_) | Form::Map(_) => {
                self.once(term, |this| &mut this.values, |this| this.container(term))
            }
            _ => self
                .shallow(term)
                .and_then(|shallow| self.complete(shallow)),
        }
    }

    pub(super) fn shallow(&mut self, term: &Term) -> Result<Shallow, Reported> {
        match term.form() {
            Form::Value(value) => Ok(Shallow::Value(value.clone())),
            Form::List(_) | Form::Map(_) => Ok(Shallow::Container(term.clone())),
            Form::Outcome(inner) => self.once(
                term,
                |this| &mut this.shallow_values,
                |this| this.shallow(inner),
            ),
            Form::Stack(steps) => self.once(
                term,
                |this| &mut this.shallow_values,
                |this| this.fold(steps),
            ),
            Form::Text(text) => match self.texts.get(&*text.written) {
                Some(known) => Ok(known.clone()),
                None => self.once(
                    term,
                    |this| &mut this.shallow_values,
                    |this| this.new_text(text),
                ),
            },
        }
    }

    /// Resolves a string and caches the result. A failure is not cached, so that each place that
    /// has the string is reported.
    fn new_text(&mut self, text: &Text) -> Result<Shallow, Reported> {
        let shallow = self.text(&text.pieces);
        let shallow = self.report_failure(shallow)?;
        self.texts.insert(text.written.clone(), shallow.clone());
        Ok(shallow)
    }

    pub(super) fn complete(&mut self, shallow: Shallow) -> Result<Value, Reported> {
        match shallow {
            Shallow::Value(value) => Ok(value),
            Shallow::Container(term) => self.value(&term),
        }
    }

    fn container(&mut self, term: &Term) -> Result<Value, Reported> {
        let value = match term.form() {
            Form::Map(map) => Map::from_parts(map.keys.clone(), self.each(&map.children)?).into(),
            Form::List(items) => self.each(items)?.into(),
            _ => self.value(term)?,
        };
        within_limits(value).map_err(|problem| self.report(problem.at(term.span())))
    }

    /// Resolves every term, continuing after a failure so that all errors are reported.
    fn each(&mut self, terms: &[Term]) -> Result<Vec<Value>, Reported> {
        let mut values = Vec::with_capacity(terms.len());
        for term in terms {
            match term.form() {
                Form::Value(value) => values.push(value.clone()),
                _ => values.extend(self.value(term).ok()),
            }
        }
        if values.len() == terms.len() {
            Ok(values)
        } else {
            Err(Reported)
        }
    }

    fn once<T: Clone>(
        &mut self,
        term: &Term,
        table: impl Fn(&mut Self) -> &mut HashMap<usize, Progress<T>>,
        work: impl FnOnce(&mut Self) -> Result<T, Reported>,
    ) -> Result<T, Reported> {
        match table(self).get(&term.address()) {
            Some(Progress::Done(known)) => return Ok(known.clone()),
            Some(Progress::Failed) => return Err(Reported),
            Some(Progress::Started) => return Err(self.cycle(term)),
            None => {}
        }
        if self.pending.len() >= MAX_REFERENCE_DEPTH {
            return Err(self.report(too_deep().at(term.span())));
        }
        table(self).insert(term.address(), Progress::Started);
        self.pending.push(term.clone());
        let result = work(self);
        self.pending.pop();
        let progress = result
            .as_ref()
            .map_or(Progress::Failed, |done| Progress::Done(done.clone()));
        table(self).insert(term.address(), progress);
        result
    }

    fn cycle(&mut self, start: &Term) -> Reported {
        let links = self
            .pending
            .iter()
            .skip_while(|term| term.address() != start.address())
            .skip(1);
        let problem = Diagnostic::error("a value refers to itself")
            .at(start.span())
            .label("the cycle starts here");
        let links = links.take(MAX_SHOWN_LINKS);
        self.problems.push(links.fold(problem, |problem, term| {
            problem.also(term.span(), "and goes through this")
        }));
        Reported
    }

    /// A lone reference keeps its type. Anything else is text.
    pub(super) fn text(&mut self, pieces: &[Piece]) -> Result<Shallow, Failure> {
        match pieces {
            [only] => self.piece(only),
            _ => self.join(pieces).map(Shallow::Value),
        }
    }

    pub(super) fn piece(&mut self, piece: &Piece) -> Result<Shallow, Failure> {
        match piece {
            Piece::Literal(text) => Ok(Shallow::Value(text.as_str().into())),
            Piece::Reference(reference) => self.follow(reference),
            Piece::Query(query) => self.ask(query).map(Shallow::Value),
        }
    }

    pub(super) fn join(&mut self, pieces: &[Piece]) -> Result<Value, Failure> {
        let mut joined = TextBuilder::default();
        for piece in pieces {
            let span = match piece {
                Piece::Literal(text) => {
                    joined.text().push_str(text);
                    continue;
                }
                Piece::Reference(reference) => &reference.span,
                Piece::Query(query) => &query.span,
            };
            let shallow = self.piece(piece)?;
            let value = self.complete(shallow)?;
            self.allocate(value.expanded_size(), Some(span))?;
            self.append(&value, &mut joined)
                .map_err(|problem| self.report(problem.at(span)))?;
        }
        Ok(joined.finish())
    }

    fn append(&self, value: &Value, joined: &mut TextBuilder) -> Result<(), Diagnostic> {
        match value {
            Value::Secret(secret) => joined.push_secret(secret),
            Value::String(text) => joined.text().push_str(text),
            _ if self.rules.reclass && value.contains_secret() => {
                return Err(Diagnostic::error(format!(
                    "{} that holds a secret cannot be part of a text",
                    value.kind()
                )));
            }
            _ if self.rules.reclass => python::write_text(value, joined.text()),
            Value::Null | Value::List(_) | Value::Map(_) => {
                return Err(Diagnostic::error(format!(
                    "this is {}, which cannot be part of a text",
                    value.kind()
                )));
            }
            _ => joined.text().push_str(&value.to_string()),
        }
        Ok(())
    }

    fn ask(&mut self, query: &Query) -> Result<Value, Failure> {
        query.check().map_err(|problem| self.report(problem))?;
        let Some(inventory) = self.inventory else {
            let problem = Diagnostic::error("an export or a class name cannot depend on a query");
            return Err(self.report(problem.at(&query.span)).into());
        };
        let mut operands = Vec::new();
        for comparison in &query.comparisons {
            operands.push(match &comparison.operand {
                Operand::Literal(value) => value.clone(),
                Operand::Parameter(path) => {
                    let shallow = self.find(path, &query.span)?;
                    self.complete(shallow)?
                }
            });
        }
        if operands.iter().any(Value::contains_secret) {
            return Err(self
                .report(Diagnostic::error("a query cannot compare a secret").at(&query.span))
                .into());
        }
        let answer = inventory.answer(query, &operands);
        self.problems.ok_or_report(answer).ok_or(Failure::Reported)
    }
}

fn is_link(term: &Term) -> bool {
    matches!(term.form(), Form::Text(_) | Form::Stack(_))
}
