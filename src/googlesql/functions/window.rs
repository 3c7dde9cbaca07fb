//! The functions that exist only with OVER.

use std::sync::Arc;

use datafusion::functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, WindowFrame, WindowFunctionDefinition, WindowUDF, lit};

use super::Param::{self, Any, Float64, Int64, Numeric, Optional, Same};
use super::aggregate::{Aggregation, Function, Over};
use super::conditional::case;
use super::present::{self, Place};
use super::quantiles;
use crate::googlesql::mistake::{Planned, refuse};
use crate::googlesql::typed::Typed;
use crate::googlesql::types::Type;

const NONE: &[&[Param]] = &[&[]];
const SHIFT: &[&[Param]] = &[&[Same, Optional, Int64, Same]];

pub(super) const FUNCTIONS: &[Function] = &[
    ("ROW_NUMBER", NONE, |call| {
        numbering(&call, row_number::row_number_udwf(), Vec::new(), Type::Int64)
    }),
    ("RANK", NONE, |call| numbering(&call, rank::rank_udwf(), Vec::new(), Type::Int64)),
    ("DENSE_RANK", NONE, |call| numbering(&call, rank::dense_rank_udwf(), Vec::new(), Type::Int64)),
    ("PERCENT_RANK", NONE, |call| {
        numbering(&call, rank::percent_rank_udwf(), Vec::new(), Type::Float64)
    }),
    ("CUME_DIST", NONE, |call| {
        numbering(&call, cume_dist::cume_dist_udwf(), Vec::new(), Type::Float64)
    }),
    ("NTILE", &[&[Int64]], |call| {
        numbering(
            &call,
            ntile::ntile_udwf(),
            vec![lit(positive(&call.args[0])? as i64)],
            Type::Int64,
        )
    }),
    ("LAG", SHIFT, |call| shift(&call, &lead_lag::lag_udwf())),
    ("LEAD", SHIFT, |call| shift(&call, &lead_lag::lead_udwf())),
    ("FIRST_VALUE", &[&[Any]], |call| in_frame(&call, Place::Nth(1))),
    ("LAST_VALUE", &[&[Any]], |call| in_frame(&call, Place::Last)),
    ("NTH_VALUE", &[&[Any, Int64]], |call| in_frame(&call, Place::Nth(positive(&call.args[1])?))),
    (
        "PERCENTILE_CONT",
        &[&[Int64, Float64], &[Numeric, Float64], &[Float64, Float64]],
        |mut call| {
            if call.args[0].kind == Type::Numeric {
                refuse!(
                    "PERCENTILE_CONT is not supported for NUMERIC; CAST the argument to FLOAT64"
                );
            }
            call.args[0] = call.args[0].clone().coerce(&Type::Float64)?;
            quantiles::percentile(call, true)
        },
    ),
    ("PERCENTILE_DISC", &[&[Any, Float64]], |call| quantiles::percentile(call, false)),
];

impl Over {
    /// The rows of each partition in `order`, for a function that takes no frame.
    pub(in crate::googlesql) fn rows(
        partition: Vec<Expr>,
        order: Vec<datafusion::logical_expr::SortExpr>,
    ) -> Self {
        Self { partition, order, frame: WindowFrame::new(Some(true)) }
    }

    pub(in crate::googlesql) fn call(
        &self,
        function: impl Into<WindowFunctionDefinition>,
        args: Vec<Expr>,
    ) -> WindowFunction {
        let mut call = WindowFunction::new(function, args);
        call.params.partition_by = self.partition.clone();
        call.params.order_by = self.order.clone();
        call.params.window_frame = self.frame.clone();
        call
    }
}

fn over(call: &Aggregation) -> Planned<&Over> {
    match &call.over {
        Some(over) => Ok(over),
        None => refuse!("{} needs an OVER clause", call.name),
    }
}

fn frameless(call: &Aggregation, function: Arc<WindowUDF>, args: Vec<Expr>) -> Planned<Expr> {
    let over = over(call)?;
    Ok(Over::rows(over.partition.clone(), over.order.clone()).call(function, args).into())
}

fn positive(count: &Typed) -> Planned<usize> {
    match count.clone().count()? {
        0 => refuse!("Expected a positive integer, found 0"),
        count => Ok(count),
    }
}

fn numbering(
    call: &Aggregation,
    function: Arc<WindowUDF>,
    args: Vec<Expr>,
    kind: Type,
) -> Planned<Typed> {
    Ok(Typed::cast_from(frameless(call, function, args)?, kind))
}

fn shift(call: &Aggregation, function: &Arc<WindowUDF>) -> Planned<Typed> {
    let offset = call.args.get(1).cloned().map_or(Ok(1), Typed::count)?;
    if offset == 0 {
        return Ok(call.args[0].clone());
    }
    let shifted =
        |value: Expr| frameless(call, Arc::clone(function), vec![value, lit(offset as i64)]);
    let value = Typed::new(shifted(call.arg())?, call.args[0].kind.clone());
    match call.args.get(2) {
        // DataFusion takes only a literal for the default.
        Some(default) => {
            case(vec![(shifted(call.arg().is_null())?.is_null(), default.clone())], Some(value))
        }
        None => Ok(value),
    }
}

fn in_frame(call: &Aggregation, place: Place) -> Planned<Typed> {
    let (over, value) = (over(call)?, call.arg());
    let window = match place {
        _ if call.ignore_nulls == Some(true) => over.call(present::value_at(place), vec![value]),
        Place::Last => over.call(nth_value::last_value_udwf(), vec![value]),
        Place::Nth(1) => over.call(nth_value::first_value_udwf(), vec![value]),
        Place::Nth(place) => over.call(nth_value::nth_value_udwf(), vec![value, lit(place as i64)]),
    };
    Ok(Typed::new(window.into(), call.args[0].kind.clone()))
}
