//! The simplifications that we make, in place of DataFusion's.
//!
//! Its `SimplifyExpressions` merges IN lists as if they held no NULL and no column, and turns a CASE
//! into ANDs and ORs that evaluate every branch. Either can change an answer.

use datafusion::arrow::array::Array;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, Volatility, lit};

use super::functions::compare::all;
use super::functions::time_range;
use super::typed::evaluate;

/// A longer array stays a call, since plans are hashed and printed with their literals in them.
const LONGEST_LITERAL: usize = 1_000;

/// Computes what is constant.
pub(super) fn fold_constants(expr: Expr) -> Result<Expr> {
    rewrite(expr, |part| folded(part).or_else(|| without_constant_side(part)))
}

/// Turns `DATE(time) = day`, and the like, into a range of the time, by which a scan can skip.
pub(super) fn use_time_ranges(condition: Expr) -> Result<Expr> {
    rewrite(condition, as_range)
}

fn rewrite(expr: Expr, simpler: impl Fn(&Expr) -> Option<Expr>) -> Result<Expr> {
    Ok(expr
        .transform_up(|part| Ok(simpler(&part).map_or(Transformed::no(part), Transformed::yes)))?
        .data)
}

/// A constant that fails stays as it is, since no row may ever reach it.
fn folded(expr: &Expr) -> Option<Expr> {
    let mut constant = match expr {
        Expr::ScalarFunction(call) => call.func.signature().volatility == Volatility::Immutable,
        Expr::Literal(..)
        | Expr::Column(_)
        | Expr::Placeholder(_)
        | Expr::AggregateFunction(_)
        | Expr::WindowFunction(_) => false,
        _ => true,
    };
    let _ = expr.apply_children(|child| {
        constant &= matches!(child, Expr::Literal(..));
        Ok(TreeNodeRecursion::Continue)
    });
    let value = constant.then(|| evaluate(expr).ok())??;
    (!matches!(&value, ScalarValue::List(list) if list.values().len() > LONGEST_LITERAL))
        .then(|| lit(value))
}

/// `TRUE AND x`, `TRUE OR x`, and the like, as in `@name IS NULL OR name = @name`.
fn without_constant_side(expr: &Expr) -> Option<Expr> {
    let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) =
        expr
    else {
        return None;
    };
    let (truth, other) = match (&**left, &**right) {
        (Expr::Literal(ScalarValue::Boolean(Some(truth)), _), other)
        | (other, Expr::Literal(ScalarValue::Boolean(Some(truth)), _)) => (*truth, other),
        _ => return None,
    };
    // An aggregate makes its query one of groups, even where its value is not needed.
    let needed = truth == (*op == Operator::And);
    let has_aggregate =
        || other.exists(|part| Ok(matches!(part, Expr::AggregateFunction(_)))).unwrap_or(true);
    if needed { Some(other.clone()) } else { (!has_aggregate()).then(|| lit(truth)) }
}

fn as_range(expr: &Expr) -> Option<Expr> {
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            match (left.as_literal(), right.as_literal()) {
                (None, Some(value)) => compared(left, *op, value),
                (Some(value), None) => compared(right, op.swap()?, value),
                _ => None,
            }
        }
        Expr::InList(list) if !list.negated && list.list.len() <= LONGEST_LITERAL => {
            let ranges = list
                .list
                .iter()
                .map(|value| compared(&list.expr, Operator::Eq, value.as_literal()?));
            Some(all(Operator::Or, ranges.collect::<Option<_>>()?))
        }
        _ => None,
    }
}

fn compared(call: &Expr, operator: Operator, value: &ScalarValue) -> Option<Expr> {
    use Operator::{And, Eq, Gt, GtEq, Lt, LtEq};
    let (time, range) =
        matches!(operator, Eq | Gt | GtEq | Lt | LtEq).then(|| time_range(call, value))??;
    let [start, end] = [range.start, range.end]
        .map(|micros| lit(ScalarValue::TimestampMicrosecond(Some(micros), Some("UTC".into()))));
    let compared = match operator {
        Lt => time.lt(start),
        LtEq => time.lt(end),
        Gt => time.gt_eq(end),
        GtEq => time.gt_eq(start),
        _ => all(And, vec![time.clone().gt_eq(start), time.lt(end)]),
    };
    // The time may itself be such a function of another.
    use_time_ranges(compared).ok()
}
