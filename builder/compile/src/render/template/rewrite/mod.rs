//! Rewrites a template's source, where the engine's syntax must behave differently.
//!
//! The engine lets filters be replaced, but not its operators. So these become calls of the
//! filters in `filters::operators`:
//!
//! | Written                | Run                                          | So that                  |
//! |------------------------|----------------------------------------------|--------------------------|
//! | `a ~ b`                | `a\|_text ~ b\|_text`                        | both print as they would |
//! | `a % b`                | `a\|_percent(b)`                             | it can format text       |
//! | `a.b[c] \| default`    | `a\|_lookup("b")\|_lookup(c) \| default`     | `a` may be missing       |
//! | `a < b`                | `(a)\|_ordered('<', b)`                      | their kinds must agree   |
//! | `a == b`, `a in b`     | `a\|_compared == b\|_compared`               | a secret's use is seen   |
//! | `for a in b`           | `for a in b\|_not_null`                      | null is no empty list    |
//! | `a[1:]`                | `(a\|_not_null)[1:]`                         | the same                 |
//! | `extends a`            | `extends a\|_extended`                       | it cannot name itself    |
//! | `[a]`, `set b = a`     | `([a]\|_kept)`, `set b = (a)\|_kept`         | `append` can change it   |
//!
//! No line break is added or removed, and [`Rewrite::original`] maps places back for errors.

mod comparisons;
mod guards;

use super::engine::syntax;
use imprint_data::diagnostic::Diagnostic;
use minijinja::machinery::ast::{self, BinOpKind, CallArg, Expr, Stmt};
use minijinja::machinery::{Token, parse, tokenize};
use std::ops::Range;

/// The engine's parser and compiler recurse once for each of these, with no limit of their own.
const MAX_NESTING: usize = 500;

/// The changes to one source, in order.
pub(super) struct Rewrite<'a> {
    source: &'a str,
    edits: Vec<(Range<usize>, String)>,
    /// The statement that is being visited is in a loop's body, with nothing but `if` between.
    may_leave_loop: bool,
    /// The offset of a `break` or `continue` that is anywhere else.
    stray_jump: Option<usize>,
}

/// Why the engine cannot be trusted to run a template.
pub(super) struct Refusal {
    pub offset: usize,
    pub problem: Diagnostic,
}

impl<'a> Rewrite<'a> {
    /// A source with a syntax error stays as it is, for the engine to report.
    pub(super) fn of(source: &'a str) -> Result<Self, Refusal> {
        check_nesting(source)?;
        let mut rewrite = Self {
            source,
            edits: Vec::new(),
            may_leave_loop: false,
            stray_jump: None,
        };
        if let Ok(template) = parse(source, "", syntax()) {
            rewrite.statement(&template);
        }
        // The engine would leave the block open, and then panic or swallow the rest of the file.
        if let Some(offset) = rewrite.stray_jump {
            let problem = Diagnostic::error(
                "`break` and `continue` must be in the body of a loop, and in no block but `if`",
            )
            .help("move it out of the `with`, `filter`, `set`, `autoescape` or `else` block");
            return Err(Refusal { offset, problem });
        }
        // The sort is stable, so edits at one place stay in the order of the text that they add.
        rewrite.edits.sort_by_key(|(range, _)| range.start);
        Ok(rewrite)
    }

    pub(super) fn text(&self) -> String {
        let mut text = String::with_capacity(self.source.len());
        let mut copied = 0;
        for (range, replacement) in &self.edits {
            text.push_str(self.source.get(copied..range.start).unwrap_or_default());
            text.push_str(replacement);
            copied = range.end;
        }
        text + self.source.get(copied..).unwrap_or_default()
    }

    /// The place in the source of an offset in [`Self::text`].
    pub(super) fn original(&self, mut offset: usize) -> usize {
        for (range, replacement) in &self.edits {
            if offset <= range.start {
                break;
            }
            offset = (offset + range.len())
                .saturating_sub(replacement.len())
                .max(range.start);
        }
        offset.min(self.source.len())
    }

    fn insert(&mut self, at: usize, text: &str) {
        self.replace(at..at, text);
    }

    fn replace(&mut self, range: Range<usize>, text: &str) {
        self.edits.push((range, text.to_owned()));
    }

    /// The offset of the operator that follows `operand`, past any closing parentheses.
    fn operator_after(&self, operand: &Expr<'_>) -> usize {
        let rest = self.source.get(end(operand)..).unwrap_or_default();
        let rest = rest.trim_start_matches(|c: char| c == ')' || c.is_whitespace());
        self.source.len() - rest.len()
    }

    fn statements(&mut self, statements: &[Stmt<'_>]) {
        statements.iter().for_each(|it| self.statement(it));
    }

    fn statement(&mut self, statement: &Stmt<'_>) {
        let may_leave_loop = self.may_leave_loop;
        if let Stmt::WithBlock(_) | Stmt::SetBlock(_) | Stmt::FilterBlock(_) | Stmt::AutoEscape(_) =
            statement
        {
            self.may_leave_loop = false;
        }
        match statement {
            Stmt::Template(it) => self.statements(&it.children),
            Stmt::EmitExpr(it) => self.expression(&it.expr),
            Stmt::ForLoop(it) => {
                self.expression(&it.iter);
                if let Expr::Var(_)
                | Expr::GetAttr(_)
                | Expr::GetItem(_)
                | Expr::Call(_)
                | Expr::Filter(_) = it.iter
                {
                    self.insert(end(&it.iter), "|_not_null ");
                }
                self.expressions(&it.filter_expr);
                self.may_leave_loop = true;
                self.statements(&it.body);
                self.may_leave_loop = may_leave_loop;
                self.statements(&it.else_body);
            }
            Stmt::IfCond(it) => {
                self.expression(&it.expr);
                self.statements(&it.true_body);
                self.statements(&it.false_body);
            }
            Stmt::WithBlock(it) => {
                self.expressions(it.assignments.iter().map(|(_, value)| value));
                self.statements(&it.body);
            }
            Stmt::Set(it) => self.assignment(it),
            Stmt::SetBlock(it) => {
                self.expressions(&it.filter);
                self.statements(&it.body);
            }
            Stmt::AutoEscape(it) => self.statements(&it.body),
            Stmt::FilterBlock(it) => {
                self.expression(&it.filter);
                self.statements(&it.body);
            }
            Stmt::Block(it) => self.statements(&it.body),
            Stmt::Import(it) => self.expression(&it.expr),
            Stmt::FromImport(it) => self.expression(&it.expr),
            Stmt::Extends(it) => {
                self.expression(&it.name);
                if matches!(it.name, Expr::Const(_) | Expr::Var(_)) {
                    self.insert(end(&it.name), "|_extended ");
                }
            }
            Stmt::Include(it) => self.expression(&it.name),
            Stmt::Macro(it) => self.named_macro(it),
            Stmt::CallBlock(it) => {
                self.call(&it.call);
                self.macro_definition(&it.macro_decl);
            }
            Stmt::Do(it) => self.call(&it.call),
            Stmt::Continue(it) => self.jump(it.span().start_offset as usize),
            Stmt::Break(it) => self.jump(it.span().start_offset as usize),
            Stmt::EmitRaw(_) => {}
        }
        self.may_leave_loop = may_leave_loop;
    }

    fn jump(&mut self, offset: usize) {
        if !self.may_leave_loop {
            self.stray_jump.get_or_insert(offset);
        }
    }

    fn macro_definition(&mut self, definition: &ast::Macro<'_>) {
        self.expressions(&definition.defaults);
        self.statements(&definition.body);
    }

    fn assignment(&mut self, set: &ast::Spanned<ast::Set<'_>>) {
        let filter = match (&set.target, &set.expr) {
            (_, Expr::Const(_) | Expr::List(_) | Expr::Map(_)) => None,
            (Expr::GetAttr(_), _) => Some(")|_kept_in_namespace "),
            _ => Some(")|_kept "),
        };
        let start = set.span().start_offset as usize;
        let equals = self.source.get(start..).and_then(|rest| rest.find('='));
        let Some((filter, equals)) = filter.zip(equals) else {
            return self.expression(&set.expr);
        };
        self.insert(start + equals + 1, "(");
        self.expression(&set.expr);
        self.insert(set.span().end_offset as usize, filter);
    }

    fn expressions<'e, 's: 'e>(&mut self, all: impl IntoIterator<Item = &'e Expr<'s>>) {
        all.into_iter().for_each(|it| self.expression(it));
    }

    fn expression(&mut self, expression: &Expr<'_>) {
        match expression {
            Expr::Var(_) | Expr::Const(_) => {}
            Expr::Slice(it) => {
                self.sliced(&it.expr);
                self.expressions([&it.start, &it.stop, &it.step].into_iter().flatten());
            }
            Expr::UnaryOp(it) => self.expression(&it.expr),
            Expr::BinOp(it) => self.binary(it),
            Expr::Compare(it) => {
                let others = Vec::from_iter(it.ops.iter().map(|op| &op.expr));
                self.comparison(&it.expr, &others, end(expression));
            }
            Expr::IfExpr(it) => {
                self.expressions([&it.true_expr, &it.test_expr]);
                self.expressions(&it.false_expr);
            }
            Expr::Filter(it) => {
                match &it.expr {
                    Some(operand) if matches!(it.name, "default" | "d") => self.optional(operand),
                    operand => self.expressions(operand),
                }
                self.arguments(&it.args);
            }
            Expr::Test(it) => {
                match it.name {
                    "defined" | "undefined" => self.optional(&it.expr),
                    _ => self.expression(&it.expr),
                }
                self.test_arguments(it);
            }
            Expr::GetAttr(it) => self.expression(&it.expr),
            Expr::GetItem(it) => self.expressions([&it.expr, &it.subscript_expr]),
            Expr::Call(it) => self.call(it),
            Expr::Tuple(it) => self.expressions(&it.items),
            Expr::List(it) => self.literal(expression, &it.items),
            Expr::Map(it) => self.literal(expression, it.keys.iter().chain(&it.values)),
        }
    }

    fn literal<'e, 's: 'e>(
        &mut self,
        whole: &Expr<'_>,
        parts: impl IntoIterator<Item = &'e Expr<'s>>,
    ) {
        self.insert(whole.span().start_offset as usize, "(");
        self.expressions(parts);
        self.insert(end(whole), "|_kept)");
    }

    fn arguments(&mut self, arguments: &[CallArg<'_>]) {
        self.expressions(arguments.iter().map(|argument| match argument {
            CallArg::Pos(it)
            | CallArg::Kwarg(_, it)
            | CallArg::PosSplat(it)
            | CallArg::KwargSplat(it) => it,
        }));
    }

    fn call(&mut self, call: &ast::Spanned<ast::Call<'_>>) {
        self.expression(&call.expr);
        // The engine's `loop.cycle` divides by the number of its arguments.
        let is_cycle = matches!(&call.expr, Expr::GetAttr(method) if method.name == "cycle");
        if is_cycle && !call.args.iter().any(|it| matches!(it, CallArg::Pos(_))) {
            self.insert(self.operator_after(&call.expr) + 1, "*_at_least_one(");
            self.arguments(&call.args);
            self.insert(call.span().end_offset as usize, ")");
        } else {
            self.arguments(&call.args);
        }
    }

    fn binary(&mut self, operation: &ast::Spanned<ast::BinOp<'_>>) {
        let ast::BinOp { op, left, right } = &**operation;
        let operator = self.operator_after(left);
        let last = operation.span().end_offset as usize;
        if let BinOpKind::Eq
        | BinOpKind::Ne
        | BinOpKind::In
        | BinOpKind::Lt
        | BinOpKind::Lte
        | BinOpKind::Gt
        | BinOpKind::Gte = op
        {
            return self.comparison(left, &[right], last);
        }
        self.expression(left);
        match op {
            BinOpKind::Concat => {
                self.as_text(left, operator);
                self.expression(right);
                self.as_text(right, last);
            }
            BinOpKind::Rem if self.takes_filter(left, operator) => {
                self.replace(operator..operator + 1, "|_percent(");
                self.expression(right);
                self.insert(last, ")");
            }
            _ => self.expression(right),
        }
    }

    /// `at` is the end of `operand` with its parentheses.
    fn as_text(&mut self, operand: &Expr<'_>, at: usize) {
        let is_text = matches!(operand, Expr::Const(it) if it.value.as_str().is_some());
        if !is_text && self.takes_filter(operand, at) {
            self.insert(at, "|_text ");
        }
    }

    /// Whether a filter at `at` would get all of `operand`, and not only its last factor.
    fn takes_filter(&self, operand: &Expr<'_>, at: usize) -> bool {
        let Expr::BinOp(operation) = operand else {
            return true;
        };
        let between = self.source.get(end(operand)..at).unwrap_or_default();
        between.contains(')')
            || (matches!(operation.op, BinOpKind::Rem)
                && self.takes_filter(&operation.left, self.operator_after(&operation.left)))
    }

    /// Makes a chain of lookups undefined, and not an error, if any link is missing.
    fn optional(&mut self, operand: &Expr<'_>) {
        match parent(operand) {
            Some(
                Expr::Var(_)
                | Expr::GetAttr(_)
                | Expr::GetItem(_)
                | Expr::Call(_)
                | Expr::Filter(_),
            ) => self.lookups(operand),
            _ => self.expression(operand),
        }
    }

    fn lookups(&mut self, link: &Expr<'_>) {
        let Some(parent) = parent(link) else {
            return self.expression(link);
        };
        self.lookups(parent);
        let operator = self.operator_after(parent);
        self.replace(operator..operator + 1, "|_lookup(");
        let last = end(link);
        match link {
            Expr::GetAttr(it) => {
                self.replace(last - it.name.len()..last, &format!("'{}')", it.name))
            }
            Expr::GetItem(it) if self.source.as_bytes().get(operator) == Some(&b'[') => {
                self.expression(&it.subscript_expr);
                self.replace(last - 1..last, ")");
            }
            // Such as `list.0`.
            _ => self.insert(last, ")"),
        }
    }
}

fn parent<'e, 's>(link: &'e Expr<'s>) -> Option<&'e Expr<'s>> {
    match link {
        Expr::GetAttr(it) => Some(&it.expr),
        Expr::GetItem(it) => Some(&it.expr),
        _ => None,
    }
}

/// The engine records the end of every expression exactly, but not the start.
fn end(expression: &Expr<'_>) -> usize {
    expression.span().end_offset as usize
}

/// Bounds the depth of the syntax tree from the tokens alone.
fn check_nesting(source: &str) -> Result<(), Refusal> {
    // The operators so far in each open bracket, and the branches of each open `if`.
    let mut operators = vec![0];
    let mut branches = Vec::new();
    let mut starts_tag = false;
    for (token, span) in tokenize(source, false, syntax()).map_while(Result::ok) {
        let innermost = operators.len() - 1;
        match token {
            Token::Ident("if") if starts_tag => branches.push(0),
            Token::Ident("elif") if starts_tag => {
                branches.last_mut().into_iter().for_each(|it| *it += 1)
            }
            Token::Ident("endif") if starts_tag => drop(branches.pop()),
            Token::VariableEnd | Token::BlockEnd | Token::Comma => operators[innermost] = 0,
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => {
                operators[innermost] += 1;
                operators.push(0);
            }
            Token::ParenClose | Token::BracketClose | Token::BraceClose => {
                operators.truncate(innermost.max(1))
            }
            Token::Ident("not" | "and" | "or" | "if" | "is") => operators[innermost] += 1,
            Token::TemplateData(_)
            | Token::Ident(_)
            | Token::Str(_)
            | Token::String(_)
            | Token::Int(_)
            | Token::Float(_) => {}
            _ => operators[innermost] += 1,
        }
        starts_tag = matches!(token, Token::BlockStart);
        if operators.iter().chain(&branches).sum::<usize>() > MAX_NESTING {
            let message = format!(
                "the template nests more than the limit of {MAX_NESTING} operators or branches"
            );
            return Err(Refusal {
                offset: span.start_offset as usize,
                problem: Diagnostic::error(message),
            });
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::Rewrite;

    #[test]
    fn only_expressions_change_and_places_map_back() {
        let cases = [
            ("a ~ b % c {# [a] #}{% raw %}{{ a ~ b }}{% endraw %}", None),
            ("{{ 'a ~ b' }}{{ a * 2 % 3 }}", None),
            (
                "{{ (a or b) ~ c.d }}",
                Some("{{ (a or b) |_text ~ c.d|_text  }}"),
            ),
            (
                "{{ a%b%(c) ~ 'é' }}",
                Some("{{ a|_percent(b)|_percent((c)) |_text ~ 'é' }}"),
            ),
            (
                "{{ a.b[c].0|d }}",
                Some("{{ a|_lookup('b')|_lookup(c)|_lookup(0)|d }}"),
            ),
            (
                "{{ (-a + 1) * 2 <= b < 3 }}",
                Some("{{ ((-a + 1) * 2 )|_ordered('<=', b ,'<', 3) }}"),
            ),
            (
                "{{ a not in b }}",
                Some("{{ a |_compared not in b|_compared  }}"),
            ),
            (
                "{% set a=[b]+c-%}",
                Some("{% set a=(([b]|_kept)+c)|_kept -%}"),
            ),
        ];
        for (source, expected) in cases {
            let rewrite = Rewrite::of(source).ok().unwrap();
            let text = rewrite.text();
            assert_eq!(text, expected.unwrap_or(source));
            assert_eq!(rewrite.original(text.len() - 1), source.len() - 1);
        }
    }
}
