//! Comparison, membership and order.
//!
//! Arrow compares floats by their bits, and structs as if NULL were a value. GoogleSQL does neither.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::Float64Type;
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Case, Like};
use datafusion::logical_expr::{Expr, Operator, SortExpr, binary_expr, lit};
use parking_lot::Mutex;

use super::array;
use super::call::{Call, map_rows, nulls_of};
use super::datum::Datum;
use super::kernel::{Args, may_fail};
use super::time::interval_nanos;
use crate::googlesql::mistake::{Planned, refuse};
use crate::googlesql::typed::{Typed, supertype, unify};
use crate::googlesql::types::Type;

/// How many operands back a guard is looked for.
const MOST_GUARDS: usize = 8;

/// `=`, `!=`, `<`, `<=`, `>` or `>=`.
pub(in crate::googlesql) fn compare(
    operator: Operator,
    left: Typed,
    right: Typed,
) -> Planned<Typed> {
    let is_equality = matches!(operator, Operator::Eq | Operator::NotEq);
    if is_equality && let Some(pairs) = field_pairs(&left, &right) {
        let equal =
            pairs.into_iter().map(|(left, right)| Ok(compare(Operator::Eq, left, right)?.expr));
        let equal = all(Operator::And, equal.collect::<Planned<_>>()?);
        return Ok(Typed::bool(if operator == Operator::Eq { equal } else { !equal }));
    }
    let never_nan = never_nan(&left) && never_nan(&right);
    let (left, right) = comparable(&operator.to_string(), left, right)?;
    match &left.kind {
        Type::Struct(_) if is_equality => compare(operator, left, right),
        kind if !kind.is_orderable() => {
            refuse!("The operator {operator} is not defined for {kind}")
        }
        Type::Float64 if !never_nan => {
            Call::new(operator.to_string(), [left, right]).arrays(Type::Bool, move |args| {
                Ok(match operator {
                    Operator::Eq => compare_floats(args, |a, b| a == b),
                    Operator::NotEq => compare_floats(args, |a, b| a != b),
                    Operator::Lt => compare_floats(args, |a, b| a < b),
                    Operator::LtEq => compare_floats(args, |a, b| a <= b),
                    Operator::Gt => compare_floats(args, |a, b| a > b),
                    _ => compare_floats(args, |a, b| a >= b),
                })
            })
        }
        Type::Interval => {
            Ok(Typed::bool(binary_expr(order_key(left)?, operator, order_key(right)?)))
        }
        _ => Ok(Typed::bool(binary_expr(left.expr, operator, right.expr))),
    }
}

/// Whether a value, as a FLOAT64, is sure to be neither NaN nor a negative zero.
fn never_nan(value: &Typed) -> bool {
    match &value.expr {
        Expr::Literal(ScalarValue::Float64(Some(float)), _) => !float.is_nan() && *float != 0.0,
        _ => value.kind != Type::Float64,
    }
}

/// The fields of two structs, side by side.
pub(in crate::googlesql) fn field_pairs(
    left: &Typed,
    right: &Typed,
) -> Option<Vec<(Typed, Typed)>> {
    (left.kind.fields()?.len() == right.kind.fields()?.len())
        .then(|| array::fields_of(left).into_iter().zip(array::fields_of(right)).collect())
}

pub(in crate::googlesql) fn comparable(
    operator: &str,
    left: Typed,
    right: Typed,
) -> Planned<(Typed, Typed)> {
    let Ok(kind) = supertype([&left, &right].into_iter()) else {
        refuse!("No matching signature for {} {operator} {}", left.kind, right.kind);
    };
    Ok((left.coerce(&kind)?, right.coerce(&kind)?))
}

fn compare_floats(args: &Args, holds: impl Fn(f64, f64) -> bool) -> ArrayRef {
    let (a, b) = (
        args.arrays[0].as_primitive::<Float64Type>(),
        args.arrays[1].as_primitive::<Float64Type>(),
    );
    let values = match (&a.values()[..], &b.values()[..]) {
        (&[a], b) => BooleanBuffer::collect_bool(b.len(), |row| holds(a, b[row])),
        (a, &[b]) => BooleanBuffer::collect_bool(a.len(), |row| holds(a[row], b)),
        (a, b) => BooleanBuffer::collect_bool(a.len().min(b.len()), |row| holds(a[row], b[row])),
    };
    Arc::new(BooleanArray::new(values, nulls_of(&[a, b], args.rows)))
}

/// The AND or the OR of some conditions, as a balanced tree.
pub(in crate::googlesql) fn all(operator: Operator, mut conditions: Vec<Expr>) -> Expr {
    if conditions.len() < 2 {
        return conditions.pop().unwrap_or(lit(operator == Operator::And));
    }
    let later = conditions.split_off(conditions.len().div_ceil(2));
    binary_expr(all(operator, conditions), operator, all(operator, later))
}

/// Keeps an operand of AND or OR that can fail from rows that an earlier one on the same columns
/// has decided, as in `n != 0 AND total / n > 1`. DataFusion would evaluate both for all rows.
pub(in crate::googlesql) fn guarded(operator: Operator, operands: Vec<Expr>) -> Vec<Expr> {
    let guard = |(index, operand): (usize, &Expr)| {
        // A join needs to see its keys.
        let may_be_key = matches!(operand, Expr::BinaryExpr(both) if both.op == Operator::Eq && both.left.any_column_refs() && both.right.any_column_refs());
        if may_be_key || !may_fail(operand) {
            return operand.clone();
        }
        let columns = operand.column_refs();
        let related = operands[..index].iter().rev().take(MOST_GUARDS).filter(|earlier| {
            !earlier.column_refs().is_disjoint(&columns) && !earlier.is_volatile()
        });
        related.fold(operand.clone(), |operand, earlier| {
            let undecided = if operator == Operator::And {
                earlier.clone().is_not_false()
            } else {
                earlier.clone().is_not_true()
            };
            Expr::Case(Case::new(None, vec![(Box::new(undecided), Box::new(operand))], None))
        })
    };
    operands.iter().enumerate().map(guard).collect()
}

/// IS DISTINCT FROM, or IS NOT DISTINCT FROM.
pub(in crate::googlesql) fn sameness(
    operator: Operator,
    left: Typed,
    right: Typed,
) -> Planned<Typed> {
    let (left, right) = comparable(&operator.to_string(), left, right)?;
    let key = |value: Typed| {
        if value.kind.is_orderable() { order_key(value) } else { Ok(group_key(value)?.expr) }
    };
    Ok(Typed::bool(binary_expr(key(left)?, operator, key(right)?)))
}

pub(in crate::googlesql) fn like(text: Typed, pattern: Typed) -> Planned<Typed> {
    let (text, pattern) = (text.coerce(&Type::String)?, pattern.coerce(&Type::String)?);
    Ok(Typed::bool(Expr::Like(Like::new(
        false,
        Box::new(text.expr),
        Box::new(pattern.expr),
        None,
        false,
    ))))
}

pub(in crate::googlesql) fn in_list(value: Typed, list: Vec<Typed>) -> Planned<Typed> {
    let kind = supertype(std::iter::once(&value).chain(&list));
    if kind
        .as_ref()
        .is_ok_and(|kind| kind.is_orderable() && !matches!(kind, Type::Float64 | Type::Interval))
    {
        let mut list = unify(std::iter::once(value).chain(list).collect())?
            .into_iter()
            .map(|value| value.expr);
        return Ok(Typed::bool(list.next().unwrap_or_default().in_list(list.collect(), false)));
    }
    let equal =
        list.into_iter().map(|member| Ok(compare(Operator::Eq, value.clone(), member)?.expr));
    Ok(Typed::bool(all(Operator::Or, equal.collect::<Planned<_>>()?)))
}

/// `value IN UNNEST(array)`.
pub(in crate::googlesql) fn in_array(value: Typed, array: Typed) -> Planned<Typed> {
    let array = array::expect_array(array)?;
    let element =
        Typed { kind: array.kind.element().cloned().unwrap_or(Type::Null), ..array.clone() };
    let Some(kind) = supertype([&value, &element].into_iter()).ok().filter(Type::is_groupable)
    else {
        refuse!("No matching signature for {} IN UNNEST({})", value.kind, array.kind);
    };
    let kinds = [kind.clone(), kind.clone().array()];
    let args = [value.coerce(&kinds[0])?, array.coerce(&kinds[1])?];
    // A constant array, such as a subquery's rows, is hashed once for all batches.
    let members: Mutex<Option<Arc<Members>>> = Mutex::default();
    Call::new("IN_UNNEST", args).arrays(Type::Bool, move |args| {
        if !args.is_constant(1) || args.rows == 1 || args.arrays[1].is_null(0) {
            return map_rows(args, &kinds, &Type::Bool, &mut |row| {
                Ok(any_equal(&row[0], row[1].list().iter()).into())
            });
        }
        let elements = args.arrays[1].as_list::<i32>().value(0);
        let known = members
            .lock()
            .clone()
            .filter(|known| known.elements.to_data().ptr_eq(&elements.to_data()));
        let known =
            known.map_or_else(|| Members::try_new(elements, &kinds[0]).map(Arc::new), Ok)?;
        *members.lock() = Some(Arc::clone(&known));
        known.contain(&args.full(0)?, &kinds[0])
    })
}

/// `=`, with its three values.
fn equal(a: &Datum, b: &Datum) -> Option<bool> {
    match (a, b) {
        (Datum::Null, _) | (_, Datum::Null) => None,
        (Datum::List(a), Datum::List(b)) if a.len() == b.len() => {
            any(a.iter().zip(b).map(|(a, b)| equal(a, b).map(|same| !same))).map(|differ| !differ)
        }
        _ => Some(a == b),
    }
}

fn any_equal<'a>(
    value: &Datum,
    members: impl Iterator<Item = impl std::borrow::Borrow<Datum<'a>>>,
) -> Option<bool> {
    any(members.map(|member| equal(value, member.borrow())))
}

/// OR, with its three values.
fn any(conditions: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut result = Some(false);
    for condition in conditions {
        match condition {
            Some(true) => return condition,
            Some(false) => {}
            None => result = None,
        }
    }
    result
}

/// An array's elements, ready to look values up in.
struct Members {
    elements: ArrayRef,
    converter: RowConverter,
    plain: HashSet<Box<[u8]>>,
    /// The elements whose bytes do not decide what they equal.
    others: Vec<usize>,
}

/// Whether a value equals just those with the same bytes.
fn is_plain(value: &Datum) -> bool {
    match value {
        Datum::Null => false,
        Datum::Float(float) => !float.is_nan() && *float != 0.0,
        other => other.list().iter().all(is_plain),
    }
}

impl Members {
    fn try_new(elements: ArrayRef, kind: &Type) -> Result<Self> {
        let converter = RowConverter::new(vec![SortField::new(kind.to_arrow())])?;
        let rows = converter.convert_columns(std::slice::from_ref(&elements))?;
        let (plain, others): (Vec<_>, _) =
            (0..elements.len()).partition(|&row| is_plain(&Datum::at(&elements, kind, row)));
        let plain = plain.into_iter().map(|row| rows.row(row).data().into()).collect();
        Ok(Self { elements, converter, plain, others })
    }

    fn contain(&self, values: &ArrayRef, kind: &Type) -> Result<ArrayRef> {
        let rows = self.converter.convert_columns(std::slice::from_ref(values))?;
        let element = |row| Datum::at(&self.elements, kind, row);
        let contains = |row| match Datum::at(values, kind, row) {
            Datum::Null if !self.elements.is_empty() => None,
            value if !is_plain(&value) => any_equal(&value, (0..self.elements.len()).map(element)),
            _ if self.plain.contains(rows.row(row).data()) => Some(true),
            value => any_equal(&value, self.others.iter().copied().map(element)),
        };
        Ok(Arc::new(BooleanArray::from_iter((0..values.len()).map(contains))))
    }
}

/// What Arrow must sort by to put values in GoogleSQL's order.
pub(in crate::googlesql) fn order_key(value: Typed) -> Planned<Expr> {
    Ok(match &value.kind {
        // Arrow sorts a negative NaN first, where GoogleSQL sorts them all.
        Type::Float64 => Call::new("ORDER_KEY", [value]).arrays(Type::Float64, |args| {
            let canonical =
                |float: f64| if float.is_nan() { f64::NAN.copysign(-1.0) } else { float + 0.0 };
            Ok(Arc::new(
                args.arrays[0].as_primitive::<Float64Type>().unary::<_, Float64Type>(canonical),
            ) as _)
        })?,
        Type::Interval => Call::new("ORDER_KEY", [value])
            .rows(Type::Numeric, |row| Ok(interval_nanos(row[0].interval()).into()))?,
        // DataFusion has no RANGE frames over these types.
        Type::Bytes => super::call("TO_HEX", [value])?,
        Type::Time => Typed::cast_from(value.expr, Type::Int64),
        kind if !kind.is_orderable() => refuse!("Values of type {kind} cannot be ordered"),
        _ => value,
    }
    .expr)
}

/// NULL is the least value unless `nulls_first` says otherwise.
pub(in crate::googlesql) fn sort_key(
    value: Typed,
    ascending: bool,
    nulls_first: Option<bool>,
) -> Planned<SortExpr> {
    Ok(order_key(value)?.sort(ascending, nulls_first.unwrap_or(ascending)))
}

pub(in crate::googlesql) fn check_groupable(kind: &Type) -> Planned<()> {
    if !kind.is_groupable() {
        refuse!("Grouping by values of type {kind} is not supported");
    }
    Ok(())
}

/// The value in a form whose bytes are the same wherever it is not distinct.
pub(in crate::googlesql) fn group_key(value: Typed) -> Planned<Typed> {
    check_groupable(&value.kind)?;
    Ok(if value.kind == Type::Float64 {
        Typed::new(order_key(value)?, Type::Float64)
    } else {
        value
    })
}
