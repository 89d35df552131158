//! References outside the parameters: in declared paths, names and commands.

use super::Rules;
use super::compile::{Compiler, scalar_form};
use super::resolve::{Reported, Resolver, Shallow};
use super::syntax::Piece;
use super::term::{Form, Term, Text};
use crate::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::value::{Map, Value};
use crate::yaml::YamlNode;

/// A value that is compiled once and evaluated for each host. A clone shares everything.
#[derive(Clone)]
pub struct Expression(Term);

/// A part of a string: literal text, or what a reference in it gave.
#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Literal(String),
    /// Always text or a secret.
    Value(Value),
}

impl Expression {
    /// Any node, with native scalars.
    pub fn compile(node: &YamlNode) -> Result<Self, Diagnostics> {
        Compiler::run(&Rules::NATIVE, |compiler| {
            compiler.literal(node, node.span.clone())
        })
        .map(Self)
    }

    /// A string, however it looks. `span` is where it was written.
    pub fn text(text: &str, span: &Span) -> Result<Self, Diagnostic> {
        Self::text_with_rules(text, span, &Rules::NATIVE)
    }

    /// Like [`Expression::text`], in the syntax that `rules` choose.
    pub fn text_with_rules(text: &str, span: &Span, rules: &Rules) -> Result<Self, Diagnostic> {
        Ok(Self(Term::new(
            scalar_form(text.into(), span, rules)?,
            Some(span.clone()),
        )))
    }

    /// The value, if it has no references.
    pub(crate) fn constant(&self) -> Option<Value> {
        self.0.fixed_value()
    }

    /// Where it was written.
    pub fn span(&self) -> Option<&Span> {
        self.0.span()
    }

    /// A lone reference keeps its type. `built_in` is as for [`super::Tree::resolve`].
    pub fn evaluate(&self, parameters: &Map, built_in: &Map) -> Result<Value, Diagnostics> {
        self.constant()
            .map_or_else(|| resolver(parameters, built_in).evaluate(self), Ok)
    }

    /// For a shell command, where what references give must stay apart from the command's own text.
    pub fn parts(&self, parameters: &Map, built_in: &Map) -> Result<Vec<Part>, Diagnostics> {
        let mut resolver = resolver(parameters, built_in);
        let Form::Text(Text { pieces, .. }) = self.0.form() else {
            return Ok(vec![Part::Literal(resolver.evaluate(self)?.to_string())]);
        };
        let part = |piece: &Piece| match piece {
            Piece::Literal(text) => Ok(Part::Literal(text.clone())),
            _ => {
                let text = resolver.join(std::slice::from_ref(piece));
                resolver.report_failure(text).map(Part::Value)
            }
        };
        let parts: Result<Vec<Part>, Reported> = pieces.iter().map(part).collect();
        resolver.finish(parts)
    }
}

impl std::fmt::Debug for Expression {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.span().map(Span::text).fmt(f)
    }
}

impl<'a> Resolver<'a> {
    /// Evaluates `expression` against this resolver's parameters.
    pub fn evaluate(&mut self, expression: &'a Expression) -> Result<Value, Diagnostics> {
        let value = self.value(&expression.0);
        self.finish(value)
    }
}

fn resolver<'a>(parameters: &Map, built_in: &'a Map) -> Resolver<'a> {
    Resolver::over(Shallow::Value(parameters.clone().into()), &Rules::NATIVE)
        .with_built_in(built_in)
}
