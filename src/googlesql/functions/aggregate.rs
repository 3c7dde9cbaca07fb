//! Aggregate functions, built from DataFusion's. With OVER, they are window functions too.

use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, Decimal256Type, Float64Type, Int64Type,
};
use datafusion::common::exec_datafusion_err;
use datafusion::functions_aggregate::{
    array_agg::array_agg_udaf, average::avg_udaf, bit_and_or_xor, bool_and_or,
    correlation::corr_udaf, count::count_udaf, covariance, first_last::first_value_udaf,
    grouping::grouping_udaf, min_max, stddev, sum::sum_udaf, variance,
};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{AggregateUDF, Expr, Operator, SortExpr, WindowFrame, cast, lit};

use super::Param::{self, Any, Array, Bool, Float64, Int64, Numeric, Optional};
use super::array::{element_type, make_array, make_struct};
use super::call::Call;
use super::compare::{group_key, sort_key};
use super::conditional::{case, null_if};
use super::datum::Datum;
use super::elements::Elements;
use super::{arithmetic, is_named, numeric, quantiles, resolve, sliding, window};
use crate::googlesql::mistake::{Planned, refuse};
use crate::googlesql::typed::Typed;
use crate::googlesql::types::Type;

/// A call of an aggregate or a window function.
#[derive(Debug, Default)]
pub(in crate::googlesql) struct Aggregation {
    /// In capitals.
    pub name: String,
    pub args: Vec<Typed>,
    pub distinct: bool,
    /// Whether IGNORE NULLS, or RESPECT NULLS, was written.
    pub ignore_nulls: Option<bool>,
    pub order: Vec<SortKey>,
    pub limit: Option<usize>,
    /// `HAVING MAX x` as `x DESC`, and `HAVING MIN x` as `x ASC`.
    pub having: Option<SortKey>,
    pub over: Option<Over>,
}

/// An item of ORDER BY.
#[derive(Debug, Clone)]
pub(in crate::googlesql) struct SortKey {
    pub value: Typed,
    pub ascending: bool,
    pub nulls_first: Option<bool>,
}

impl SortKey {
    pub(in crate::googlesql) fn to_sort(&self) -> Planned<SortExpr> {
        sort_key(self.value.clone(), self.ascending, self.nulls_first)
    }
}

#[derive(Debug, Clone)]
pub(in crate::googlesql) struct Over {
    pub partition: Vec<Expr>,
    pub order: Vec<SortExpr>,
    pub frame: WindowFrame,
}

pub(super) type Function =
    (&'static str, &'static [&'static [Param]], fn(Aggregation) -> Planned<Typed>);

const ANY: &[&[Param]] = &[&[Any]];
const NUMBER: &[&[Param]] = &[&[Int64], &[Numeric], &[Float64]];
const FLOAT: &[&[Param]] = &[&[Float64]];
const FLOATS: &[&[Param]] = &[&[Float64, Float64]];

pub(super) const FUNCTIONS: &[Function] = &[
    ("COUNT", ANY, |call| call.simple(count_udaf(), Type::Int64)),
    ("COUNTIF", &[&[Bool]], |call| {
        let count = match call.over {
            // A scan can take over a window only if it has no filter.
            Some(_) => call.apply(
                count_udaf(),
                vec![null_if(call.args[0].clone(), Typed::bool(lit(false)))?.expr],
                None,
            ),
            None => call.apply(count_udaf(), vec![lit(true)], Some(call.arg())),
        };
        Ok(Typed::new(count, Type::Int64))
    }),
    ("APPROX_COUNT_DISTINCT", ANY, |call| {
        Aggregation { distinct: true, args: vec![group_key(call.args[0].clone())?], ..call }
            .simple(count_udaf(), Type::Int64)
    }),
    ("SUM", NUMBER, |call| sum(&call)),
    ("AVG", NUMBER, average),
    ("MIN", ANY, |call| extreme(&call, true)),
    ("MAX", ANY, |call| extreme(&call, false)),
    ("ANY_VALUE", ANY, any_value),
    ("MIN_BY", &[&[Any, Any]], |call| by(call, true)),
    ("MAX_BY", &[&[Any, Any]], |call| by(call, false)),
    // DataFusion's `bool_and` and `bool_or` cannot slide with a window.
    ("LOGICAL_AND", &[&[Bool]], |call| {
        call.simple(
            if call.over.is_some() { min_max::min_udaf() } else { bool_and_or::bool_and_udaf() },
            Type::Bool,
        )
    }),
    ("LOGICAL_OR", &[&[Bool]], |call| {
        call.simple(
            if call.over.is_some() { min_max::max_udaf() } else { bool_and_or::bool_or_udaf() },
            Type::Bool,
        )
    }),
    ("BIT_AND", &[&[Int64]], |call| call.simple(bit_and_or_xor::bit_and_udaf(), Type::Int64)),
    ("BIT_OR", &[&[Int64]], |call| call.simple(bit_and_or_xor::bit_or_udaf(), Type::Int64)),
    ("BIT_XOR", &[&[Int64]], |call| call.simple(bit_and_or_xor::bit_xor_udaf(), Type::Int64)),
    ("STDDEV STDDEV_SAMP", FLOAT, |call| call.simple(stddev::stddev_udaf(), Type::Float64)),
    ("STDDEV_POP", FLOAT, |call| call.simple(stddev::stddev_pop_udaf(), Type::Float64)),
    ("VARIANCE VAR_SAMP", FLOAT, |call| call.simple(variance::var_samp_udaf(), Type::Float64)),
    ("VAR_POP", FLOAT, |call| call.simple(variance::var_pop_udaf(), Type::Float64)),
    ("COVAR_POP", FLOATS, |call| call.simple(covariance::covar_pop_udaf(), Type::Float64)),
    ("COVAR_SAMP", FLOATS, |call| call.simple(covariance::covar_samp_udaf(), Type::Float64)),
    ("CORR", FLOATS, correlation),
    ("ARRAY_AGG", ANY, array_agg),
    ("STRING_AGG", &[&[Param::String, Optional, Param::String]], |mut call| {
        let delimiter = call.args.get(1).cloned().unwrap_or(Typed::string(",")).folded()?;
        call.ignore_nulls = Some(true);
        super::call("ARRAY_TO_STRING", [array_agg(call)?, delimiter])
    }),
    ("ARRAY_CONCAT_AGG", &[&[Array]], |call| {
        let arrays = array_agg(Aggregation { ignore_nulls: Some(true), ..call })?;
        let kind = element_type(&arrays);
        Call::new("FLATTEN", [arrays])
            .rows(kind, |row| Ok(row[0].list().iter().flat_map(Datum::list).cloned().collect()))
    }),
    ("APPROX_QUANTILES", &[&[Any, Int64]], quantiles::approximate),
    ("GROUPING", ANY, |call| {
        Ok(Typed::cast_from(call.apply(grouping_udaf(), vec![call.arg()], None), Type::Int64))
    }),
];

/// The functions that heed each modifier. It is refused on any other.
const ORDERED: &str = "ARRAY_AGG STRING_AGG ARRAY_CONCAT_AGG";
const WITH_NULL_TREATMENT: &str =
    "ARRAY_AGG APPROX_QUANTILES FIRST_VALUE LAST_VALUE NTH_VALUE PERCENTILE_CONT PERCENTILE_DISC";
const WITH_DISTINCT: &str =
    "COUNT SUM AVG MIN MAX BIT_AND BIT_OR BIT_XOR ARRAY_AGG STRING_AGG APPROX_QUANTILES";

impl Aggregation {
    /// Whether there is an aggregate or a window function of this name.
    pub(in crate::googlesql) fn exists(name: &str) -> bool {
        FUNCTIONS.iter().chain(window::FUNCTIONS).any(|(names, ..)| is_named(names, name))
    }

    pub(in crate::googlesql) fn build(mut self) -> Planned<Typed> {
        let name = self.name.clone();
        let with_over = if self.over.is_some() { window::FUNCTIONS } else { &[] };
        let Some((_, signatures, build)) =
            FUNCTIONS.iter().chain(with_over).find(|(names, ..)| is_named(names, &name))
        else {
            refuse!("{name} needs an OVER clause");
        };
        for (modifier, written, functions) in [
            ("ORDER BY or LIMIT", !self.order.is_empty() || self.limit.is_some(), ORDERED),
            ("IGNORE NULLS or RESPECT NULLS", self.ignore_nulls.is_some(), WITH_NULL_TREATMENT),
            ("DISTINCT", self.distinct, WITH_DISTINCT),
            ("HAVING MAX or HAVING MIN", self.having.is_some(), "ANY_VALUE"),
        ] {
            if written && !is_named(functions, &name) {
                refuse!("{modifier} is not supported in {name}");
            }
        }
        self.args = resolve(&name, signatures.iter().copied(), self.args)?.1;
        if self.distinct {
            self.args[0] = group_key(self.args[0].clone())?;
        }
        build(self)
    }

    pub(super) fn arg(&self) -> Expr {
        self.args[0].expr.clone()
    }

    /// One of DataFusion's aggregates, with this call's DISTINCT and OVER.
    pub(super) fn apply(
        &self,
        function: Arc<AggregateUDF>,
        args: Vec<Expr>,
        filter: Option<Expr>,
    ) -> Expr {
        let Some(over) = &self.over else {
            return Expr::AggregateFunction(AggregateFunction::new_udf(
                function,
                args,
                self.distinct,
                filter.map(Box::new),
                Vec::new(),
                None,
            ));
        };
        // Taking a row out of a sum of floats does not undo adding it.
        let is_exact = matches!(function.name(), "count" | "min" | "max" | "array_agg")
            || matches!(function.name(), "sum" | "avg") && self.args[0].kind != Type::Float64;
        let function = if is_exact || over.frame.start_bound.is_unbounded() {
            function
        } else {
            sliding::recomputed(function)
        };
        let mut call = over.call(function, args);
        (call.params.distinct, call.params.filter) = (self.distinct, filter.map(Box::new));
        call.into()
    }

    fn simple(&self, function: Arc<AggregateUDF>, returns: Type) -> Planned<Typed> {
        Ok(Typed::new(
            self.apply(function, self.args.iter().map(|arg| arg.expr.clone()).collect(), None),
            returns,
        ))
    }

    /// The first argument of the row that comes first in `order`, among those that pass `filter`.
    fn first(&self, order: Vec<SortExpr>, filter: Option<Expr>) -> Planned<Typed> {
        if self.over.is_some() {
            refuse!("{} with OVER is not supported for these arguments", self.name);
        }
        let first = AggregateFunction::new_udf(
            first_value_udaf(),
            vec![self.arg()],
            false,
            filter.map(Box::new),
            order,
            None,
        );
        Ok(Typed::new(Expr::AggregateFunction(first), self.args[0].kind.clone()))
    }
}

/// DataFusion's sums wrap around, so exact numbers are added in a wider type.
fn sum(call: &Aggregation) -> Planned<Typed> {
    let kind = call.args[0].kind.clone();
    let wide = match kind {
        Type::Int64 => Call::new("WIDEN", [call.args[0].clone()]).untyped(
            DataType::Decimal128(20, 0),
            |args| {
                let wide = args.arrays[0]
                    .as_primitive::<Int64Type>()
                    .unary::<_, Decimal128Type>(i128::from);
                Ok(Arc::new(wide.with_precision_and_scale(20, 0)?) as _)
            },
        ),
        Type::Numeric => cast(call.arg(), DataType::Decimal256(60, 9)),
        _ => return call.simple(sum_udaf(), kind),
    };
    let total = Typed::new(call.apply(sum_udaf(), vec![wide], None), kind.clone());
    Call::new("NARROW", [total]).arrays(kind.clone(), move |args| {
        let overflow = || exec_datafusion_err!("{kind} overflow in SUM");
        Ok(match args.arrays[0].as_primitive_opt::<Decimal128Type>() {
            Some(totals) => {
                Arc::new(totals.try_unary::<_, Int64Type, datafusion::error::DataFusionError>(
                    |total| total.try_into().map_err(|_| overflow()),
                )?) as _
            }
            None => {
                let totals = args.arrays[0].as_primitive::<Decimal256Type>();
                let narrow = totals.try_unary::<_, Decimal128Type, _>(|total| {
                    total.to_i128().and_then(numeric::checked).ok_or_else(overflow)
                })?;
                Arc::new(narrow.with_data_type(kind.to_arrow())) as _
            }
        })
    })
}

fn average(call: Aggregation) -> Planned<Typed> {
    if call.args[0].kind == Type::Numeric {
        return arithmetic::binary(
            Operator::Divide,
            sum(&call)?,
            call.simple(count_udaf(), Type::Int64)?,
        );
    }
    let values = call.args[0].clone().coerce(&Type::Float64)?;
    Ok(Typed::new(call.apply(avg_udaf(), vec![values.expr], None), Type::Float64))
}

/// NaN, rather than DataFusion's NULL, where either side never varies.
fn correlation(call: Aggregation) -> Planned<Typed> {
    let corr = call.simple(corr_udaf(), Type::Float64)?;
    let undefined = corr
        .expr
        .clone()
        .is_null()
        .and(call.simple(covariance::covar_samp_udaf(), Type::Float64)?.expr.is_not_null());
    case(vec![(undefined, Typed::new(lit(f64::NAN), Type::Float64))], Some(corr))
}

fn extreme(call: &Aggregation, least: bool) -> Planned<Typed> {
    let (value, kind) = (call.args[0].clone(), call.args[0].kind.clone());
    let order = sort_key(value.clone(), least, None)?;
    let call = Aggregation {
        args: vec![value.clone()],
        name: call.name.clone(),
        over: call.over.clone(),
        ..Aggregation::default()
    };
    let function = if least { min_max::min_udaf() } else { min_max::max_udaf() };
    let extreme = |values| Typed::new(call.apply(function, vec![values], None), kind.clone());
    match kind {
        Type::Interval => call.first(vec![order], Some(call.arg().is_not_null())),
        Type::Float64 => {
            // DataFusion's own mishandle NaN and infinity. Any NaN has to win.
            let nan = if least { i64::MIN } else { i64::MAX };
            let ranks = Call::new(format!("FLOAT_RANK[{least}]"), [value]).untyped(
                DataType::Int64,
                move |args| {
                    let rank = |float: f64| {
                        if float.is_nan() { nan } else { flip(float.to_bits() as i64) }
                    };
                    Ok(Arc::new(
                        args.arrays[0].as_primitive::<Float64Type>().unary::<_, Int64Type>(rank),
                    ) as _)
                },
            );
            Call::new("RANKED_FLOAT", [extreme(ranks)]).arrays(Type::Float64, |args| {
                let float = |rank: i64| f64::from_bits(flip(rank) as u64);
                Ok(Arc::new(
                    args.arrays[0].as_primitive::<Int64Type>().unary::<_, Float64Type>(float),
                ) as _)
            })
        }
        _ => Ok(extreme(value.expr)),
    }
}

/// Turns a float's bits into an integer that sorts as the float does, and back.
fn flip(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

fn by(mut call: Aggregation, ascending: bool) -> Planned<Typed> {
    call.having = call.args.pop().map(|value| SortKey { value, ascending, nulls_first: None });
    any_value(call)
}

/// A value that is not NULL, if any is.
fn any_value(call: Aggregation) -> Planned<Typed> {
    match &call.having {
        Some(key) => call.first(
            vec![key.to_sort()?, call.arg().is_null().sort(true, true)],
            Some(key.value.expr.clone().is_not_null()),
        ),
        // The least is as good as any, and is the same each time.
        None if call.args[0].kind.is_orderable() => extreme(&call, true),
        None => call.first(Vec::new(), Some(call.arg().is_not_null())),
    }
}

pub(in crate::googlesql) fn array_agg(mut call: Aggregation) -> Planned<Typed> {
    let filter = (call.ignore_nulls == Some(true)).then(|| call.arg().is_not_null());
    let distinct = std::mem::take(&mut call.distinct);
    let collect = |value: Typed| {
        Typed::new(
            call.apply(array_agg_udaf(), vec![value.expr], filter.clone()),
            value.kind.array(),
        )
    };
    if call.order.is_empty() && call.limit.is_none() && !distinct {
        return Ok(collect(call.args[0].clone()));
    } else if call.limit == Some(1) && call.over.is_none() {
        let first = call.first(
            call.order.iter().map(SortKey::to_sort).collect::<Planned<_>>()?,
            filter.clone(),
        )?;
        // Unlike a count, this needs no row but the first.
        let any = call.apply(min_max::max_udaf(), vec![lit(1_i64)], filter).is_not_null();
        return case(vec![(any, make_array(vec![first], None)?)], None);
    }

    // Each value is gathered with its keys, and each group's array is then sorted by itself.
    let fields = std::iter::once(&call.args[0]).chain(call.order.iter().map(|key| &key.value));
    let gathered = collect(make_struct(fields.map(|value| (None, value.clone())).collect())?);
    let mut elements = Elements::of(gathered.clone())?;
    let mut fields = elements.element().fields();
    let keys = call
        .order
        .iter()
        .zip(fields.split_off(1))
        .map(|(key, value)| SortKey { value, ..key.clone() }.to_sort());
    (elements.order, elements.distinct, elements.limit) =
        (keys.collect::<Planned<_>>()?, distinct, call.limit);
    case(
        vec![(
            gathered.expr.is_not_null().and(lit(call.limit != Some(0))),
            elements.select(fields.remove(0))?,
        )],
        None,
    )
}
