//! Hands the operands of comparisons to the filters in `filters::compare`.

use super::Rewrite;
use minijinja::machinery::ast::{Expr, UnaryOpKind};

impl Rewrite<'_> {
    /// A comparison of `first` with the `others` in turn, which ends at the offset `last`.
    pub(super) fn comparison(&mut self, first: &Expr<'_>, others: &[&Expr<'_>], last: usize) {
        let operands = [&[first], others].concat();
        let operators: Vec<usize> = (operands.iter().take(others.len()))
            .map(|operand| self.operator_after(operand))
            .collect();
        let orderings: Option<Vec<_>> = operators.iter().map(|at| self.ordering(*at)).collect();
        let Some((orderings, start)) = orderings.zip(self.start(first)) else {
            for (operand, at) in operands
                .into_iter()
                .zip(operators.into_iter().chain([last]))
            {
                self.expression(operand);
                if !matches!(operand, Expr::Const(_) | Expr::Test(_)) {
                    self.insert(at, "|_compared ");
                }
            }
            return;
        };
        self.insert(start, "(");
        self.expression(first);
        let mut joint = ")|_ordered(";
        for ((at, ordering), operand) in operators.into_iter().zip(orderings).zip(others) {
            self.replace(at..at + ordering.len(), &format!("{joint}'{ordering}',"));
            self.expression(operand);
            joint = ",";
        }
        self.insert(last, ")");
    }

    /// The operator at the offset `at`, if it is one of order.
    fn ordering(&self, at: usize) -> Option<&'static str> {
        let rest = self.source.get(at..)?;
        ["<=", ">=", "<", ">"]
            .into_iter()
            .find(|operator| rest.starts_with(operator))
    }

    /// Where `expression` starts, but for any opening parentheses. One more of those may go on
    /// either side of them.
    pub(super) fn start(&self, expression: &Expr<'_>) -> Option<usize> {
        let first = match expression {
            Expr::Var(_) | Expr::Const(_) | Expr::List(_) | Expr::Map(_) => {
                return Some(expression.span().start_offset as usize);
            }
            Expr::UnaryOp(it) if matches!(it.op, UnaryOpKind::Neg) => {
                return self.source.get(..self.start(&it.expr)?)?.rfind('-');
            }
            Expr::UnaryOp(_) => return None,
            Expr::Slice(it) => &it.expr,
            Expr::BinOp(it) => &it.left,
            Expr::Compare(it) => &it.expr,
            Expr::IfExpr(it) => &it.true_expr,
            Expr::Filter(it) => it.expr.as_ref()?,
            Expr::Test(it) => &it.expr,
            Expr::GetAttr(it) => &it.expr,
            Expr::GetItem(it) => &it.expr,
            Expr::Call(it) => &it.expr,
            Expr::Tuple(it) => it.items.first()?,
        };
        self.start(first)
    }
}
