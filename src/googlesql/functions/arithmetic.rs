//! Arithmetic and bitwise operators. Overflow and division by zero are errors.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{ArrowPrimitiveType, Decimal128Type, Float64Type, Int64Type};
use datafusion::common::{ScalarValue, exec_datafusion_err, exec_err};
use datafusion::logical_expr::Operator;

use super::Param::{self, Float64, Int64, Numeric};
use super::call::{Call, zip};
use super::conditional::null_if;
use super::numeric::{self, ONE};
use super::{Function, resolve, time};
use crate::googlesql::mistake::{Planned, refuse};
use crate::googlesql::typed::Typed;
use crate::googlesql::types::Type;

const ONE_NUMBER: &[&[Param]] = &[&[Int64], &[Numeric], &[Float64]];
const TWO_NUMBERS: &[&[Param]] = &[&[Int64, Int64], &[Numeric, Numeric], &[Float64, Float64]];
const TWO_EXACT: &[&[Param]] = &[&[Int64, Int64], &[Numeric, Numeric]];

pub(super) const FUNCTIONS: &[Function] = &[
    ("SAFE_ADD", TWO_NUMBERS, |call| add(call.safe())),
    ("SAFE_SUBTRACT", TWO_NUMBERS, |call| subtract(call.safe())),
    ("SAFE_MULTIPLY", TWO_NUMBERS, |call| multiply(call.safe())),
    ("SAFE_NEGATE", ONE_NUMBER, |call| negative(call.safe())),
    ("SAFE_DIVIDE", TWO_NUMBERS, |mut call| {
        // Zeros are common here, and would make the kernel hunt for each.
        call.args[1] = null_if(call.args[1].clone(), Typed::int(0))?;
        divide(call.safe())
    }),
    ("IEEE_DIVIDE", &[&[Float64, Float64]], |call| {
        checked::<Float64Type>(call, |a, b| Some(a / b))
    }),
    ("DIV", TWO_EXACT, |call| match call.kind(0) {
        Type::Int64 => checked::<Int64Type>(division(call), i64::checked_div),
        _ => checked::<Decimal128Type>(division(call), |a, b| {
            numeric::checked(a.checked_div(b)?.checked_mul(ONE)?)
        }),
    }),
    ("MOD", TWO_EXACT, |call| match call.kind(0) {
        Type::Int64 => {
            checked::<Int64Type>(division(call), |a, b| (b != 0).then(|| a.wrapping_rem(b)))
        }
        _ => checked::<Decimal128Type>(division(call), i128::checked_rem),
    }),
    ("ABS", ONE_NUMBER, |call| {
        by_type(call, |a, _| a.checked_abs(), |a, _| Some(a.abs()), |a, _| a.abs())
    }),
    ("SIGN", ONE_NUMBER, |call| {
        by_type(
            call,
            |a, _| Some(a.signum()),
            |a, _| Some(a.signum() * ONE),
            |a, _| if a == 0.0 { 0.0 } else { a.signum() },
        )
    }),
    ("BIT_COUNT", &[&[Int64]], |call| {
        checked::<Int64Type>(call, |a, _| Some(a.count_ones().into()))
    }),
];

/// `+`, `-`, `*` or `/`.
pub(in crate::googlesql) fn binary(
    operator: Operator,
    left: Typed,
    right: Typed,
) -> Planned<Typed> {
    let (name, build): (_, super::Build) = match operator {
        Operator::Plus => ("ADD", add),
        Operator::Minus => ("SUBTRACT", subtract),
        Operator::Multiply => ("MULTIPLY", multiply),
        _ => ("DIVIDE", divide),
    };
    if [&left, &right].iter().any(|side| side.kind.is_temporal() || side.kind == Type::Interval) {
        return time::operator(operator, left, right);
    }
    let kinds = format!("{} {operator} {}", left.kind, right.kind);
    match resolve(name, TWO_NUMBERS.iter().copied(), vec![left, right]) {
        Ok((_, args)) => build(Call::new(name, args)),
        Err(_) => refuse!("No matching signature for {kinds}"),
    }
}

pub(in crate::googlesql) fn negate(value: Typed) -> Planned<Typed> {
    if value.kind == Type::Interval {
        return time::operator(Operator::Multiply, value, Typed::int(-1));
    }
    negative(Call::new("NEGATE", resolve("-", ONE_NUMBER.iter().copied(), vec![value])?.1))
}

/// `&`, `|`, `^`, `<<` or `>>`.
pub(in crate::googlesql) fn bitwise(
    operator: Operator,
    left: Typed,
    right: Typed,
) -> Planned<Typed> {
    let (left, right) = (left.coerce(&Type::Int64)?, right.coerce(&Type::Int64)?);
    let shift = match operator {
        Operator::BitwiseShiftLeft => u64::unbounded_shl,
        Operator::BitwiseShiftRight => u64::unbounded_shr,
        _ => return bits(operator, left, right),
    };
    Call::new(operator.to_string(), [left, right]).rows(Type::Int64, move |row| {
        match row[1].int() {
            ..0 => exec_err!("Bitwise shift by a negative offset"),
            offset => Ok((shift(row[0].int() as u64, offset.min(64) as u32) as i64).into()),
        }
    })
}

fn bits(operator: Operator, left: Typed, right: Typed) -> Planned<Typed> {
    let apply = move |a: i64, b: i64| match operator {
        Operator::BitwiseAnd => Some(a & b),
        Operator::BitwiseOr => Some(a | b),
        _ => Some(a ^ b),
    };
    checked::<Int64Type>(Call::new(operator.to_string(), [left, right]), apply)
}

fn add(call: Call) -> Planned<Typed> {
    by_type(call, i64::checked_add, |a, b| numeric::checked(a.checked_add(b)?), |a, b| a + b)
}

fn subtract(call: Call) -> Planned<Typed> {
    by_type(call, i64::checked_sub, |a, b| numeric::checked(a.checked_sub(b)?), |a, b| a - b)
}

fn multiply(call: Call) -> Planned<Typed> {
    by_type(call, i64::checked_mul, |a, b| numeric::scale(a, b, ONE), |a, b| a * b)
}

fn negative(call: Call) -> Planned<Typed> {
    by_type(call, |a, _| a.checked_neg(), |a, _| Some(-a), |a, _| -a)
}

/// A division can fail unless its divisor is a constant other than zero.
fn division(call: Call) -> Call {
    let is_zero = |value: &ScalarValue| {
        ScalarValue::new_zero(&value.data_type()).is_ok_and(|zero| zero == *value)
    };
    if call.args[1].expr.as_literal().is_none_or(is_zero) { call.partial() } else { call }
}

fn divide(call: Call) -> Planned<Typed> {
    let mut call = division(call);
    if call.kind(0) == Type::Numeric {
        return checked::<Decimal128Type>(call, |a, b| numeric::scale(a, ONE, b));
    }
    call.args =
        call.args.into_iter().map(|arg| arg.coerce(&Type::Float64)).collect::<Planned<_>>()?;
    checked::<Float64Type>(call, |a, b| finite(a, b, a / b).filter(|_| b != 0.0))
}

/// The result, unless it overflowed.
fn finite(a: f64, b: f64, result: f64) -> Option<f64> {
    (result.is_finite() | !a.is_finite() | !b.is_finite()).then_some(result)
}

fn by_type(
    call: Call,
    integers: impl Fn(i64, i64) -> Option<i64> + Send + Sync + 'static,
    numerics: impl Fn(i128, i128) -> Option<i128> + Send + Sync + 'static,
    floats: impl Fn(f64, f64) -> f64 + Send + Sync + 'static,
) -> Planned<Typed> {
    match call.kind(0) {
        Type::Int64 => checked::<Int64Type>(call, integers),
        Type::Numeric => checked::<Decimal128Type>(call, numerics),
        _ => checked::<Float64Type>(call, move |a, b| finite(a, b, floats(a, b))),
    }
}

/// An operation on one or two numbers of one type, where `None` is an error.
fn checked<T: ArrowPrimitiveType>(
    call: Call,
    operation: impl Fn(T::Native, T::Native) -> Option<T::Native> + Send + Sync + 'static,
) -> Planned<Typed> {
    let (name, kind) = (call.name.clone(), call.kind(0));
    call.arrays(kind.clone(), move |args| {
        let operand = |index: usize| args.arrays[index].as_primitive::<T>();
        let result = zip::<T, T, T>(operand(0), operand(args.arrays.len() - 1), &operation)
            .map_err(|(a, b)| {
                let show = |value| {
                    ScalarValue::new_primitive::<T>(Some(value), &kind.to_arrow())
                        .map(|value| value.to_string())
                };
                let operands = [a, b][..args.arrays.len()]
                    .iter()
                    .filter_map(|value| show(*value).ok())
                    .collect::<Vec<_>>();
                let problem = if b == T::Native::default() {
                    "division by zero".to_owned()
                } else {
                    format!("{kind} overflow")
                };
                exec_datafusion_err!("{problem}: {name}({})", operands.join(", "))
            })?;
        Ok(Arc::new(result.with_data_type(kind.to_arrow())) as ArrayRef)
    })
}
