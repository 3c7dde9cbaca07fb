//! Functions that choose among their arguments.

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, RecordBatch};
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::compute::{is_null, nullif};
use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::common::exec_err;
use datafusion::logical_expr::expr::Case;
use datafusion::logical_expr::{Expr, Operator, ident};

use super::Function;
use super::Param::{Bool, More, Same, String};
use super::call::Call;
use super::compare::{comparable, compare};
use super::datum::Datum;
use super::kernel::may_fail;
use crate::googlesql::mistake::{Planned, refuse};
use crate::googlesql::typed::{Typed, compile, supertype, unify};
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
    ("ERROR", &[&[String]], |call| {
        call.deferred().partial().rows_with_nulls(Type::Null, |row| exec_err!("{}", row[0].text()))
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

pub(in crate::googlesql) fn coalesce(values: Vec<Typed>) -> Planned<Typed> {
    let mut values = unify(values)?;
    // CASE computes each value twice, but spares those after it, which matters if they can fail.
    if values[1..].iter().any(|value| may_fail(&value.expr)) {
        let last = values.pop();
        return case(
            values.into_iter().map(|value| (value.expr.clone().is_not_null(), value)).collect(),
            last,
        );
    }
    let kind = values[0].kind.clone();
    Call::new("COALESCE", values).arrays(kind, |args| {
        let mut result = args.full(0)?;
        for index in 1..args.arrays.len() {
            if result.null_count() > 0 {
                result = zip(&is_null(&result)?, &args.full(index)?, &result)?;
            }
        }
        Ok(result)
    })
}

pub(super) fn null_if(value: Typed, other: Typed) -> Planned<Typed> {
    let (value, other) = comparable("NULLIF", value, other)?;
    let kind = value.kind.clone();
    if kind.fields().is_some() {
        let equal = compare(Operator::Eq, value.clone(), other)?;
        return case(vec![(equal.expr, Typed::null(kind)?)], Some(value));
    }
    // Compiled over its own arguments, so that each is computed once.
    let names = ["value", "other"];
    let [a, b] = names.map(|name| Typed::new(ident(name), kind.clone()));
    let schema =
        Arc::new(Schema::new(names.map(|name| Field::new(name, kind.to_arrow(), true)).to_vec()));
    let equal = compile(&compare(Operator::Eq, a, b)?.expr, &schema)?;
    Call::new("NULLIF", [value, other]).arrays(kind, move |args| {
        let both = RecordBatch::try_new(Arc::clone(&schema), args.all_full()?)?;
        Ok(nullif(both.column(0), equal.evaluate(&both)?.into_array(args.rows)?.as_boolean())?)
    })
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
