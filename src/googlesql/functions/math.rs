//! Rounding, powers, logarithms and trigonometry.

use std::sync::Arc;

use datafusion::arrow::array::Float64Array;
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::functions::math;

use super::Param::{self, Array, Float64, Int64, Numeric, Optional, Same};
use super::call::Call;
use super::datum::Datum;
use super::numeric::{self, Rounding};
use super::{Function, array};
use crate::googlesql::mistake::{Planned, refuse};
use crate::googlesql::typed::Typed;
use crate::googlesql::types::Type;

const ONE: &[&[Param]] = &[&[Float64]];
const TWO: &[&[Param]] = &[&[Float64, Float64]];
/// An INT64 would otherwise become a NUMERIC.
const ROUNDED: &[&[Param]] = &[&[Int64], &[Numeric], &[Float64]];
const ROUNDED_TO_DIGITS: &[&[Param]] =
    &[&[Int64, Optional, Int64], &[Numeric, Optional, Int64], &[Float64, Optional, Int64]];
const POWER: &[&[Param]] = &[&[Int64, Int64], &[Numeric, Numeric], &[Float64, Float64]];

pub(super) const FUNCTIONS: &[Function] = &[
    ("ROUND", ROUNDED_TO_DIGITS, |call| round(call, Rounding::HalfAway)),
    ("TRUNC", ROUNDED_TO_DIGITS, |call| round(call, Rounding::TowardZero)),
    ("FLOOR", ROUNDED, |call| round(call, Rounding::Down)),
    ("CEIL CEILING", ROUNDED, |call| round(call, Rounding::Up)),
    ("POW POWER", POWER, |call| inexact(call, f64::powf)),
    ("SQRT", ROUNDED, |call| inexact(call, |x, _| x.sqrt())),
    ("EXP", ROUNDED, |call| inexact(call, |x, _| x.exp())),
    ("LN LOG", ROUNDED, |call| inexact(call, |x, _| x.ln())),
    ("LOG10", ROUNDED, |call| inexact(call, |x, _| x.log10())),
    ("LOG", POWER, |call| {
        inexact(call, |x, base| if base == 0.0 { f64::NAN } else { x.ln() / base.ln() })
    }),
    ("SIN", ONE, |call| call.floats(|x, _| x.sin())),
    ("COS", ONE, |call| call.floats(|x, _| x.cos())),
    ("TAN", ONE, |call| call.floats(|x, _| x.tan())),
    ("ASIN", ONE, |call| call.floats(|x, _| x.asin())),
    ("ACOS", ONE, |call| call.floats(|x, _| x.acos())),
    ("ATAN", ONE, |call| call.floats(|x, _| x.atan())),
    ("ATAN2", TWO, |call| call.floats(f64::atan2)),
    ("IS_NAN", ONE, |call| call.native(Type::Bool, math::isnan())),
    ("IS_INF", ONE, |call| call.rows(Type::Bool, |row| Ok(row[0].float().is_infinite().into()))),
    ("RAND", &[&[]], |call| {
        call.volatile().arrays(Type::Float64, |args| {
            Ok(Arc::new(Float64Array::from_iter_values(rand::random_iter().take(args.rows))) as _)
        })
    }),
    ("RANGE_BUCKET", &[&[Same, Array]], range_bucket),
];

fn as_floats(mut call: Call, count: usize) -> Planned<Call> {
    for arg in call.args.iter_mut().take(count) {
        *arg = arg.clone().coerce(&Type::Float64)?;
    }
    Ok(call)
}

/// BigQuery computes these to all 38 digits for a NUMERIC.
fn inexact(call: Call, function: fn(f64, f64) -> f64) -> Planned<Typed> {
    if call.kind(0) == Type::Numeric {
        refuse!("{} is not supported for NUMERIC; CAST the argument to FLOAT64", call.name);
    }
    as_floats(call.partial(), 2)?.floats(function)
}

fn round(call: Call, rounding: Rounding) -> Planned<Typed> {
    let digits = |row: &[Datum]| row.get(1).map_or(0, Datum::int);
    if call.kind(0) == Type::Numeric {
        return call.rows(Type::Numeric, move |row| {
            Ok(numeric::round(row[0].numeric(), digits(row), rounding)
                .ok_or_else(|| exec_datafusion_err!("NUMERIC overflow"))?
                .into())
        });
    }
    let whole = move |value: f64| match rounding {
        Rounding::HalfAway => value.round(),
        Rounding::TowardZero => value.trunc(),
        Rounding::Down => value.floor(),
        Rounding::Up => value.ceil(),
    };
    as_floats(call, 2)?.floats_with_default(move |value, digits| {
        let scale = 10_f64.powf(digits.abs());
        if !scale.is_finite()
            || !value.is_finite()
            || digits >= 0.0 && (value * scale).abs() >= (1_u64 << 53) as f64
        {
            return if digits < 0.0 && value.is_finite() { 0.0 } else { value };
        } else if digits < 0.0 {
            return whole(value / scale) * scale;
        }
        // BigQuery scales with 64 bits, so what the product lost decides a seeming tie: 2.675 is
        // a little less than it looks, and rounds down.
        let scaled = value * scale;
        let lost = value.mul_add(scale, -scaled);
        let on_edge = (scaled * 2.0).fract() == 0.0
            && lost.abs() * 4096.0 > (scaled.abs().next_up() - scaled.abs());
        whole(if on_edge { scaled + 0.25_f64.copysign(lost) } else { scaled }) / scale
    })
}

impl Call {
    /// [`Call::floats`], with 0 as the second argument if there is none.
    fn floats_with_default(
        mut self,
        body: impl Fn(f64, f64) -> f64 + Send + Sync + 'static,
    ) -> Planned<Typed> {
        if self.args.len() == 1 {
            self.args.push(Typed::int(0).coerce(&Type::Float64)?);
        }
        self.floats(body)
    }
}

fn range_bucket(mut call: Call) -> Planned<Typed> {
    let kind = array::element_type(&call.args[1])
        .supertype(&call.kind(0))
        .filter(|kind| kind.is_number() || kind.is_temporal() || *kind == Type::String);
    let Some(kind) = kind else {
        refuse!("No matching signature for RANGE_BUCKET({}, {})", call.kind(0), call.kind(1));
    };
    call.args =
        vec![call.args[0].clone().coerce(&kind)?, call.args[1].clone().coerce(&kind.array())?];
    call.rows(Type::Int64, |row| {
        let (point, bounds) = (&row[0], row[1].list());
        if bounds.iter().any(|bound| bound.is_null() || bound.float().is_nan())
            || !bounds.is_sorted()
        {
            return exec_err!(
                "The bounds of RANGE_BUCKET must be sorted, and none may be NULL or NaN"
            );
        }
        Ok((!point.float().is_nan())
            .then(|| bounds.partition_point(|bound| bound <= point) as i64)
            .into())
    })
}
