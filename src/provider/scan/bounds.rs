//! What filters say outright: the names that a column may have, and the times that may pass.

use std::collections::BTreeSet;

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

/// The only values of a STRING column that can pass all the filters, if they list any.
pub(in crate::provider) fn literals(filters: &[Expr], column: &str) -> Option<BTreeSet<String>> {
    let lists =
        filters.iter().flat_map(split_conjunction).filter_map(|filter| listed(filter, column));
    lists.reduce(|a, b| &a & &b)
}

fn listed(filter: &Expr, column: &str) -> Option<BTreeSet<String>> {
    let is_column = |expr: &Expr| matches!(expr, Expr::Column(named) if named.name == column);
    let text = |expr: &Expr| Some(expr.as_literal()?.try_as_str()??.to_owned());
    match filter {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            Operator::Eq if is_column(left) => Some([text(right)?].into()),
            Operator::Eq if is_column(right) => Some([text(left)?].into()),
            Operator::Or => {
                let side = |side| literals(std::slice::from_ref(side), column);
                Some(&side(left)? | &side(right)?)
            }
            _ => None,
        },
        Expr::InList(list) if !list.negated && is_column(&list.expr) => {
            list.list.iter().map(text).collect()
        }
        _ => None,
    }
}

/// A range of microseconds that includes both ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Window {
    pub first: i64,
    pub last: i64,
}

impl Window {
    pub(crate) const ALL: Self = Self { first: i64::MIN, last: i64::MAX };

    /// The times that pass `filter`, if all that it does is compare `column` with a constant.
    pub(crate) fn of(filter: &Expr, column: &str) -> Option<Self> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = filter else {
            return None;
        };
        let (op, nanos) = match (is_time(left, column), is_time(right, column)) {
            (true, _) => (*op, nanoseconds(right.as_literal()?)?),
            (_, true) => (op.swap()?, nanoseconds(left.as_literal()?)?),
            _ => return None,
        };
        let floor = i64::try_from(nanos.div_euclid(1000)).ok()?;
        let ceiling = floor.checked_add(i64::from(nanos % 1000 != 0))?;
        Some(match op {
            Operator::Eq => Self { first: ceiling, last: floor },
            Operator::GtEq => Self { first: ceiling, ..Self::ALL },
            Operator::Gt => Self { first: floor.checked_add(1)?, ..Self::ALL },
            Operator::LtEq => Self { last: floor, ..Self::ALL },
            Operator::Lt => Self { last: ceiling.checked_sub(1)?, ..Self::ALL },
            _ => return None,
        })
    }

    pub(crate) fn and(self, other: Self) -> Self {
        Self { first: self.first.max(other.first), last: self.last.min(other.last) }
    }

    pub(super) fn overlaps(self, first: i64, last: i64) -> bool {
        self.first.max(first) <= self.last.min(last)
    }

    pub(super) fn covers(self, first: i64, last: i64) -> bool {
        self.first <= first && last <= self.last
    }
}

/// Whether `expr` is the column, or a cast of it that keeps each instant. A host's SQL makes one
/// when it compares the column with a literal in nanoseconds.
fn is_time(expr: &Expr, column: &str) -> bool {
    match expr {
        Expr::Column(named) => named.name == column,
        Expr::Cast(cast) => {
            matches!(
                cast.field.data_type(),
                DataType::Timestamp(TimeUnit::Microsecond | TimeUnit::Nanosecond, _)
            ) && matches!(&*cast.expr, Expr::Column(named) if named.name == column)
        }
        _ => false,
    }
}

fn nanoseconds(literal: &ScalarValue) -> Option<i128> {
    match literal {
        ScalarValue::TimestampMicrosecond(Some(micros), _) => Some(i128::from(*micros) * 1000),
        ScalarValue::TimestampNanosecond(Some(nanos), _) => Some(i128::from(*nanos)),
        _ => None,
    }
}
