//! Functions that choose among their arguments.

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::compute::{is_null, nullif};
use datafusion::common::exec_err;
use datafusion::logical_expr::expr::Case;
use datafusion::logical_expr::{Expr, Operator};

use super::Function;
use super::Param::{Bool, More, Same, String};
use super::call::Call;
use super::compare::{comparable, compare};
use super::datum::Datum;
use crate::googlesql::mistake::{Planned, refuse};
use crate::googlesql::typed::{Typed, supertype};
use crate::googlesql::types::Type;

pub(super) const FUNCTIONS: &[Function] = &[
    ("IF", &[&[Bool, Same, Same]], |mut call| {
        let otherwise = call.args.pop();
        case(
            Vec::from_iter(call.args.pop().map(|then| (call.args.remove(0).expr, then))),
            otherwise,
        )
    }),
    ("IFNULL", &[&[Same, Same]], |call| coalesce(call.args)),
    ("COALESCE", &[&[Same, More]], |call| coalesce(call.args)),
    ("NULLIF", &[&[Same, Same]], |mut call| null_if(call.args.remove(0), call.args.remove(0))),
    ("GREATEST", &[&[Same, More]], |call| extreme(call, std::cmp::Ordering::Greater)),
    ("LEAST", &[&[Same, More]], |call| extreme(call, std::cmp::Ordering::Less)),
    // Volatile, so that it is not evaluated before a row reaches it.
    ("ERROR", &[&[String]], |call| {
        call.volatile().rows_with_nulls(Type::Null, |row| exec_err!("{}", row[0].text()))
    }),
];

/// The value of the first branch whose condition is true. No other branch is evaluated.
pub(in crate::googlesql) fn case(
    branches: Vec<(Expr, Typed)>,
    otherwise: Option<Typed>,
) -> Planned<Typed> {
    switch(None, branches, otherwise)
}

/// With an `operand`, a branch is taken if that equals its condition.
pub(in crate::googlesql) fn switch(
    operand: Option<Expr>,
    branches: Vec<(Expr, Typed)>,
    otherwise: Option<Typed>,
) -> Planned<Typed> {
    let kind = supertype(branches.iter().map(|(_, then)| then).chain(&otherwise))?;
    let result = |value: Typed| Planned::Ok(Box::new(value.coerce(&kind)?.expr));
    let branches = branches
        .into_iter()
        .map(|(when, then)| Ok((Box::new(when), result(then)?)))
        .collect::<Planned<_>>()?;
    let case = Case::new(operand.map(Box::new), branches, otherwise.map(result).transpose()?);
    Ok(Typed::new(Expr::Case(case), kind))
}

pub(in crate::googlesql) fn coalesce(mut values: Vec<Typed>) -> Planned<Typed> {
    let is_cheap = |value: &Typed| matches!(value.expr, Expr::Literal(..) | Expr::Column(_));
    // CASE computes each value twice, but spares those after it, which may fail.
    if values[1..].iter().all(is_cheap) {
        let values = crate::googlesql::typed::unify(values)?;
        let kind = values[0].kind.clone();
        return Call::new("COALESCE", values).arrays(kind, |args| {
            let mut result = args.full(0)?;
            for index in 1..args.arrays.len() {
                if result.null_count() > 0 {
                    result = zip(&is_null(&result)?, &args.full(index)?, &result)?;
                }
            }
            Ok(result)
        });
    }
    let last = values.pop();
    case(values.into_iter().map(|value| (value.expr.clone().is_not_null(), value)).collect(), last)
}

pub(super) fn null_if(value: Typed, other: Typed) -> Planned<Typed> {
    let (value, other) = comparable("NULLIF", value, other)?;
    let equal = compare(Operator::Eq, value.clone(), other)?;
    if value.kind.fields().is_some() {
        return case(vec![(equal.expr, Typed::null(value.kind.clone())?)], Some(value));
    }
    let kind = value.kind.clone();
    Call::new("NULLIF", [value, equal])
        .arrays(kind, |args| Ok(nullif(&args.full(0)?, args.full(1)?.as_boolean())?))
}

/// GREATEST or LEAST, which are NULL if any argument is, and otherwise NaN if any is.
fn extreme(call: Call, wanted: std::cmp::Ordering) -> Planned<Typed> {
    let kind = call.kind(0);
    if !kind.is_orderable() || kind == Type::Interval {
        refuse!("{} is not supported for {kind}", call.name);
    }
    if kind == Type::Float64 {
        let better = move |a: f64, b: f64| {
            if b.is_nan() || b.partial_cmp(&a) == Some(wanted) { b } else { a }
        };
        return call.rows(kind, move |row| Ok(row.iter().map(Datum::float).reduce(better).into()));
    }
    call.arrays(kind, move |args| {
        use datafusion::arrow::compute::kernels::cmp::{gt, lt};
        let mut best = args.full(0)?;
        for other in &args.all_full()?[1..] {
            let is_better = if wanted.is_gt() { gt(other, &best)? } else { lt(other, &best)? };
            best = nullif(&zip(&is_better, other, &best)?, &is_null(&is_better)?)?;
        }
        Ok(best)
    })
}
