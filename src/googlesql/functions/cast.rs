//! CAST, and the conversion of other people's Arrow types to ours.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray, StructArray, new_null_array};
use datafusion::arrow::compute::{CastOptions, cast_with_options, is_null, nullif};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use datafusion::logical_expr::Expr;

use super::call::Call;
use super::datum::Datum;
use super::numeric::{self, ONE, Rounding};
use super::{text, time};
use crate::googlesql::mistake::{Planned, refuse};
use crate::googlesql::typed::Typed;
use crate::googlesql::types::{Type, arrow_fields};

/// `CAST(value AS target)`, or `SAFE_CAST`.
pub(in crate::googlesql) fn cast(value: Typed, target: &Type, safe: bool) -> Planned<Typed> {
    let (from, to) = (value.kind.clone(), target.clone());
    if from == to {
        return Ok(Typed::new(value.expr, to));
    } else if !can_cast(&from, &to) {
        refuse!("Invalid cast from {from} to {to}");
    }
    let call = Call::new(format!("CAST_TO_{to}"), [value]);
    let call = if safe { call.safe() } else { call };
    let call = if from == Type::String || from == Type::Null { call.partial() } else { call };
    match (&from, &to) {
        (Type::Null, _) if matches!(call.args[0].expr, Expr::Literal(..) | Expr::Column(_)) => {
            Typed::null(to)
        }
        (Type::Null, _) => {
            call.arrays(to.clone(), move |args| Ok(new_null_array(&to.to_arrow(), args.rows)))
        }
        (Type::Int64, Type::Float64) => Ok(Typed::cast_from(call.exprs().remove(0), to)),
        _ if from.is_temporal() && to.is_temporal() => time::convert(call, to),
        _ => call.rows(to.clone(), move |row| convert(&row[0], &from, &to)),
    }
}

fn can_cast(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::Array(from), Type::Array(to)) => can_cast(from, to),
        (Type::Struct(from), Type::Struct(to)) => {
            from.len() == to.len()
                && from.iter().zip(&**to).all(|(a, b)| can_cast(&a.kind, &b.kind))
        }
        (Type::Null, _) | (Type::Bool, Type::Int64) | (Type::Int64, Type::Bool) => true,
        (Type::String, Type::Interval) => false,
        (Type::String, other) | (other, Type::String) => other.is_orderable(),
        (Type::Date | Type::DateTime | Type::Timestamp, _) if to.is_temporal() => {
            (from, to) != (&Type::Date, &Type::Time)
        }
        _ => from == to || from.is_number() && to.is_number(),
    }
}

pub(super) fn convert<'a>(value: &Datum<'a>, from: &Type, to: &Type) -> Result<Datum<'a>> {
    let converted = match (value, from, to) {
        _ if value.is_null() || from == to => Some(value.clone()),
        (Datum::List(elements), Type::Array(from), Type::Array(to)) => {
            Some(elements.iter().map(|element| convert(element, from, to)).collect::<Result<_>>()?)
        }
        (Datum::List(values), Type::Struct(from), Type::Struct(to)) => {
            let fields = values.iter().zip(from.iter().zip(&**to));
            Some(
                fields
                    .map(|(value, (from, to))| convert(value, &from.kind, &to.kind))
                    .collect::<Result<_>>()?,
            )
        }
        (Datum::Bytes(bytes), ..) => std::str::from_utf8(bytes).ok().map(Datum::from),
        (_, _, Type::String) => Some(text::plain(value, from)?.into()),
        (Datum::Text(text), ..) => parse(text, to),
        (Datum::Bool(bool), ..) => Some(i64::from(*bool).into()),
        (Datum::Int(int), _, Type::Bool) => Some((*int != 0).into()),
        (Datum::Int(int), _, Type::Numeric) => Some((i128::from(*int) * ONE).into()),
        (Datum::Int(int), _, Type::Float64) => Some((*int as f64).into()),
        (Datum::Int(micros), ..) => Some(time::keep(*micros, to).into()),
        (Datum::Numeric(numeric), _, Type::Float64) => Some(numeric::to_float(*numeric).into()),
        (Datum::Numeric(numeric), ..) => numeric::round(*numeric, 0, Rounding::HalfAway)
            .and_then(|whole| i64::try_from(whole / ONE).ok())
            .map(Datum::from),
        (Datum::Float(float), _, Type::Numeric) => numeric::from_float(*float).map(Datum::from),
        (Datum::Float(float), ..) => (i64::MIN as f64..i64::MAX as f64)
            .contains(float)
            .then(|| (float.round() as i64).into()),
        _ => None,
    };
    converted.ok_or_else(|| {
        exec_datafusion_err!("Bad {to} value: {}", text::literal(value, from).unwrap_or_default())
    })
}

fn parse<'a>(text: &str, to: &Type) -> Option<Datum<'a>> {
    Some(match to {
        Type::Bool => ["false", "true"]
            .iter()
            .position(|word| word.eq_ignore_ascii_case(text))
            .map(|truth| truth == 1)?
            .into(),
        Type::Int64 => parse_integer(text.trim_ascii())?.into(),
        Type::Numeric => numeric::parse(text)?.into(),
        Type::Float64 => text.trim_ascii().parse::<f64>().ok()?.into(),
        Type::Bytes => text.as_bytes().to_vec().into(),
        _ => time::parse_canonical(text, to, None)?.into(),
    })
}

/// In decimal, or in hexadecimal after `0x`.
pub(in crate::googlesql) fn parse_integer(text: &str) -> Option<i64> {
    match text.split_once("0x").or_else(|| text.split_once("0X")) {
        Some((sign @ ("" | "-" | "+"), digits)) if !digits.starts_with(['-', '+']) => {
            i64::from_str_radix(&format!("{sign}{digits}"), 16).ok()
        }
        _ => text.parse().ok(),
    }
}

/// A column of a host's table, or a parameter, whose Arrow type may not be the one that we use.
pub(in crate::googlesql) fn from_arrow(expr: Expr, arrow: &DataType) -> Planned<Typed> {
    let Some(kind) = Type::from_arrow(arrow) else {
        refuse!("The Arrow type {arrow} has no counterpart in GoogleSQL");
    };
    if !arrow.is_nested() && kind.to_arrow() == *arrow {
        return Ok(Typed::new(expr, kind));
    }
    let call = Call::new("FROM_ARROW", [Typed::new(expr, kind.clone())]);
    call.arrays(kind.clone(), move |args| conform(&args.arrays[0], &kind))
}

/// Also makes a struct's fields NULL wherever it is.
fn conform(array: &ArrayRef, kind: &Type) -> Result<ArrayRef> {
    let strictly = |arrow: &DataType| {
        cast_with_options(array, arrow, &CastOptions { safe: false, ..CastOptions::default() })
    };
    Ok(match (array.data_type(), kind) {
        (DataType::Dictionary(_, values), _) => conform(&strictly(values)?, kind)?,
        (
            DataType::List(field) | DataType::LargeList(field) | DataType::FixedSizeList(field, _),
            Type::Array(element),
        ) => {
            let (_, offsets, values, nulls) =
                strictly(&DataType::List(Arc::clone(field)))?.as_list().clone().into_parts();
            Arc::new(ListArray::try_new(
                element.list_field(),
                offsets,
                conform(&values, element)?,
                nulls,
            )?)
        }
        (DataType::Struct(_), Type::Struct(fields)) => {
            let absent = is_null(array)?;
            let columns = array.as_struct().columns().iter().zip(&**fields);
            let columns = columns
                .map(|(column, field)| conform(&nullif(column, &absent)?, &field.kind))
                .collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(
                arrow_fields(fields),
                columns,
                array.nulls().cloned(),
                array.len(),
            )?)
        }
        _ => strictly(&kind.to_arrow())?,
    })
}
