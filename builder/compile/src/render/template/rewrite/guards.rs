//! Guards against the mistakes that the engine lets pass in slices and in calls of macros.

use super::{Rewrite, end};
use minijinja::machinery::ast::{self, CallArg, Expr};

impl Rewrite<'_> {
    /// The operand of a slice, which must not be null.
    pub(super) fn sliced(&mut self, operand: &Expr<'_>) {
        let may_be_null = match operand {
            Expr::Const(it) => it.value.is_none(),
            Expr::List(_) | Expr::Map(_) | Expr::Tuple(_) | Expr::Slice(_) => false,
            _ => true,
        };
        let Some(start) = self.start(operand).filter(|_| may_be_null) else {
            return self.expression(operand);
        };
        self.insert(start, "(");
        self.expression(operand);
        self.insert(self.operator_after(operand), "|_not_null)");
    }

    /// One without parentheses gets them, or those that are added within it would be taken for the
    /// test's own.
    pub(super) fn test_arguments(&mut self, test: &ast::Spanned<ast::Test<'_>>) {
        let last = test.span().end_offset as usize;
        let bare = match &test.args[..] {
            [CallArg::Pos(only)] if end(only) == last => self.start(only),
            _ => None,
        };
        let Some(start) = bare else {
            return self.arguments(&test.args);
        };
        self.insert(start, "(");
        self.arguments(&test.args);
        self.insert(last, ")");
    }

    /// Adds the statements by which `macros` tells an undefined argument from a missing one.
    pub(super) fn named_macro(&mut self, definition: &ast::Spanned<ast::Macro<'_>>) {
        let Some(last_default) = definition.defaults.last() else {
            return self.macro_definition(definition);
        };
        self.expressions(&definition.defaults);
        let rest = self.source.get(end(last_default)..).unwrap_or_default();
        let rest = rest.trim_start_matches(|c: char| "),".contains(c) || c.is_whitespace());
        let end_of_tag = self.source.len() - rest.len();
        let required = definition
            .args
            .len()
            .saturating_sub(definition.defaults.len());
        for parameter in &definition.args[required..] {
            if let Expr::Var(it) = parameter {
                self.insert(end_of_tag, &format!("%}}{{% set {0} = {0}|_given ", it.id));
            }
        }
        self.statements(&definition.body);
        let name = definition.name;
        let wrap = format!(" %}}{{% set {name} = {name}|_with_defaults({required}) ");
        self.insert(definition.span().end_offset as usize, &wrap);
    }
}
