//! Unary and binary operators, LIKE and CASE.

use super::expr::once;
use super::literal::number;
use datafusion::logical_expr::Operator;
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, UnaryOperator, Value};

use super::Planner;
use super::call::plain_args;
use super::scope::Env;
use crate::googlesql::functions::compare::{self, all, compare, guarded};
use crate::googlesql::functions::{self, arithmetic, conditional};
use crate::googlesql::mistake::{Mistake, Planned, refuse};
use crate::googlesql::typed::{Typed, supertype};
use crate::googlesql::types::Type;

/// The operands of a chain of one operator, such as `a AND b AND c`.
pub(super) fn operands<'a>(
    mut expr: &'a ast::Expr,
    operator: &BinaryOperator,
) -> Vec<&'a ast::Expr> {
    let mut operands = Vec::new();
    while let ast::Expr::BinaryOp { left, op, right } = expr
        && op == operator
    {
        operands.push(&**right);
        expr = left;
    }
    operands.push(expr);
    operands.reverse();
    operands
}

pub(super) fn negated_if(negated: bool, condition: Typed) -> Typed {
    if negated { Typed::bool(!condition.expr) } else { condition }
}

impl Planner<'_> {
    pub(super) fn unary(
        &self,
        operator: &UnaryOperator,
        operand: &ast::Expr,
        env: Env,
    ) -> Planned<Typed> {
        match (operator, operand) {
            (
                UnaryOperator::Minus,
                ast::Expr::Value(ast::ValueWithSpan { value: Value::Number(digits, _), .. }),
            ) => number(&format!("-{digits}")),
            (UnaryOperator::Minus, _) => arithmetic::negate(self.expr(operand, env)?),
            (UnaryOperator::Plus, _) => self.expr(operand, env),
            (UnaryOperator::Not, _) => Ok(Typed::bool(!self.condition(operand, env)?)),
            (UnaryOperator::BitwiseNot, _) => {
                arithmetic::bitwise(Operator::BitwiseXor, self.expr(operand, env)?, Typed::int(-1))
            }
            _ => Err(Mistake::unsupported(format!("The operator {operator}"))),
        }
    }

    pub(super) fn binary(
        &self,
        whole: &ast::Expr,
        left: &ast::Expr,
        operator: &BinaryOperator,
        right: &ast::Expr,
        env: Env,
    ) -> Planned<Typed> {
        use BinaryOperator as Sql;
        let (operator, apply): (_, fn(_, _, _) -> _) = match operator {
            Sql::And | Sql::Or => {
                let conditions = operands(whole, operator)
                    .into_iter()
                    .map(|operand| self.condition(operand, env));
                let operator = if *operator == Sql::And { Operator::And } else { Operator::Or };
                return Ok(Typed::bool(all(
                    operator,
                    guarded(operator, conditions.collect::<Planned<_>>()?),
                )));
            }
            Sql::StringConcat => {
                let operands = self.exprs(operands(whole, operator), env)?;
                let any_array = operands.iter().any(|operand| operand.kind.element().is_some());
                return functions::call(
                    if any_array { "ARRAY_CONCAT" } else { "CONCAT" },
                    operands,
                );
            }
            Sql::Plus => (Operator::Plus, arithmetic::binary),
            Sql::Minus => (Operator::Minus, arithmetic::binary),
            Sql::Multiply => (Operator::Multiply, arithmetic::binary),
            Sql::Divide => (Operator::Divide, arithmetic::binary),
            Sql::Eq => (Operator::Eq, compare),
            Sql::NotEq => (Operator::NotEq, compare),
            Sql::Lt => (Operator::Lt, compare),
            Sql::LtEq => (Operator::LtEq, compare),
            Sql::Gt => (Operator::Gt, compare),
            Sql::GtEq => (Operator::GtEq, compare),
            Sql::BitwiseAnd => (Operator::BitwiseAnd, arithmetic::bitwise),
            Sql::BitwiseOr => (Operator::BitwiseOr, arithmetic::bitwise),
            Sql::BitwiseXor => (Operator::BitwiseXor, arithmetic::bitwise),
            Sql::PGBitwiseShiftLeft => (Operator::BitwiseShiftLeft, arithmetic::bitwise),
            Sql::PGBitwiseShiftRight => (Operator::BitwiseShiftRight, arithmetic::bitwise),
            Sql::Modulo => refuse!("GoogleSQL has no operator %; use MOD(x, y)"),
            other => return Err(Mistake::unsupported(format!("The operator {other}"))),
        };
        apply(operator, self.expr(left, env)?, self.expr(right, env)?)
    }

    /// LIKE, with one pattern or with ANY, SOME or ALL of a list.
    pub(super) fn like(
        &self,
        text: Typed,
        negated: bool,
        any: bool,
        pattern: &ast::Expr,
        env: Env,
    ) -> Planned<Typed> {
        let quantified = if let ast::Expr::Function(call) = pattern {
            plain_args(call).map(|args| (call.name.to_string().to_ascii_uppercase(), args))
        } else {
            None
        };
        let (operator, patterns) = match (pattern, quantified) {
            (ast::Expr::Tuple(patterns), _) if any => (Operator::Or, patterns.iter().collect()),
            (_, Some((name, patterns))) if name == "SOME" => (Operator::Or, patterns),
            (_, Some((name, patterns))) if name == "ALL" => (Operator::And, patterns),
            _ => (Operator::Or, vec![pattern]),
        };
        let matches = |pattern| {
            Ok(negated_if(negated, compare::like(text.clone(), self.expr(pattern, env)?)?).expr)
        };
        Ok(Typed::bool(all(operator, patterns.into_iter().map(matches).collect::<Planned<_>>()?)))
    }

    pub(super) fn case(
        &self,
        operand: Option<&ast::Expr>,
        branches: &[ast::CaseWhen],
        otherwise: Option<&ast::Expr>,
        env: Env,
    ) -> Planned<Typed> {
        let results = self.exprs(branches.iter().map(|branch| &branch.result), env)?;
        let otherwise = otherwise.map(|otherwise| self.expr(otherwise, env)).transpose()?;
        let whens = branches.iter().map(|branch| &branch.condition);
        let Some(operand) = operand else {
            let conditions =
                whens.map(|when| self.condition(when, env)).collect::<Planned<Vec<_>>>()?;
            return conditional::case(conditions.into_iter().zip(results).collect(), otherwise);
        };
        let (operand, whens) = (self.expr(operand, env)?, self.exprs(whens, env)?);
        let kind = supertype(std::iter::once(&operand).chain(&whens))?;
        if operand.expr.is_volatile() && matches!(kind, Type::Int64 | Type::String | Type::Bool) {
            let whens = whens
                .into_iter()
                .map(|when| Ok(when.coerce(&kind)?.expr))
                .collect::<Planned<Vec<_>>>()?;
            return conditional::switch(
                Some(operand.coerce(&kind)?.expr),
                whens.into_iter().zip(results).collect(),
                otherwise,
            );
        }
        let operand = once(operand, "CASE")?;
        let conditions = whens
            .into_iter()
            .map(|when| Ok(compare(Operator::Eq, operand.clone(), when)?.expr))
            .collect::<Planned<Vec<_>>>()?;
        conditional::case(conditions.into_iter().zip(results).collect(), otherwise)
    }
}
