//! One value of any type, for the functions that have no kernel over whole arrays.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Decimal128Array, Float64Array, Int64Array,
    IntervalMonthDayNanoArray, LargeStringArray, ListArray, StringViewArray, StructArray,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::datatypes::{
    Date32Type, Decimal128Type, Float64Type, Int64Type, IntervalMonthDayNano,
    IntervalMonthDayNanoType, Time64MicrosecondType, TimestampMicrosecondType,
};
use datafusion::error::Result;

use super::time::{self, DAY};
use crate::googlesql::types::{Type, arrow_fields};

/// The [`Type`] is kept beside a value, not in it.
#[derive(Debug, Clone, PartialEq, PartialOrd)]
pub(super) enum Datum<'a> {
    Null,
    Bool(bool),
    /// An INT64, or the microseconds of a DATE, DATETIME, TIME or TIMESTAMP.
    Int(i64),
    /// In billionths.
    Numeric(i128),
    Float(f64),
    /// A STRING or a JSON.
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    Interval(IntervalMonthDayNano),
    /// An array's elements, or a struct's fields.
    List(Vec<Datum<'a>>),
}

/// Defines a method that gives one variant's value. Signatures are checked when a call is planned,
/// so any other variant is a NULL, and reads as the default.
macro_rules! getter {
    ($($name:ident: $variant:ident($value:ident) -> $kind:ty = $read:expr;)*) => {
        $(pub(super) fn $name(&self) -> $kind {
            if let Self::$variant($value) = self { $read } else { Default::default() }
        })*
    };
}

impl<'a> Datum<'a> {
    getter! {
        bool: Bool(value) -> bool = *value;
        int: Int(value) -> i64 = *value;
        numeric: Numeric(value) -> i128 = *value;
        float: Float(value) -> f64 = *value;
        text: Text(value) -> &str = value;
        interval: Interval(value) -> IntervalMonthDayNano = *value;
        list: List(value) -> &[Self] = value;
    }

    /// BYTES, or a STRING's UTF-8.
    pub(super) fn bytes(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            other => other.text().as_bytes(),
        }
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub(super) fn at(array: &'a dyn Array, kind: &Type, row: usize) -> Self {
        if array.is_null(row) {
            return Self::Null;
        }
        match kind {
            Type::Null => Self::Null,
            Type::Bool => Self::Bool(array.as_boolean().value(row)),
            Type::Int64 => Self::Int(array.as_primitive::<Int64Type>().value(row)),
            Type::Numeric => Self::Numeric(array.as_primitive::<Decimal128Type>().value(row)),
            Type::Float64 => Self::Float(array.as_primitive::<Float64Type>().value(row)),
            Type::String => Self::Text(array.as_string_view().value(row).into()),
            Type::Json => Self::Text(array.as_string::<i64>().value(row).into()),
            Type::Bytes => Self::Bytes(array.as_binary::<i32>().value(row).into()),
            Type::Date => Self::Int(
                i64::from(array.as_primitive::<Date32Type>().value(row)).saturating_mul(DAY),
            ),
            Type::Time => Self::Int(array.as_primitive::<Time64MicrosecondType>().value(row)),
            Type::DateTime | Type::Timestamp => {
                Self::Int(array.as_primitive::<TimestampMicrosecondType>().value(row))
            }
            Type::Interval => {
                Self::Interval(array.as_primitive::<IntervalMonthDayNanoType>().value(row))
            }
            Type::Array(element) => {
                let list = array.as_list::<i32>();
                let rows = list.offsets()[row] as usize..list.offsets()[row + 1] as usize;
                Self::List(rows.map(|row| Self::at(list.values(), element, row)).collect())
            }
            Type::Struct(fields) => {
                let columns = array.as_struct().columns().iter().zip(&**fields);
                Self::List(
                    columns.map(|(column, field)| Self::at(column, &field.kind, row)).collect(),
                )
            }
        }
    }

    /// Bytes of memory held.
    pub(super) fn size(&self) -> usize {
        size_of::<Self>() + self.bytes().len() + self.list().iter().map(Self::size).sum::<usize>()
    }

    fn present(&self) -> Option<&Self> {
        (!self.is_null()).then_some(self)
    }
}

/// An array of the values. A time outside its type's range is an error.
pub(super) fn to_array(values: &[&Datum], kind: &Type) -> Result<ArrayRef> {
    let present = || values.iter().map(|value| value.present());
    let nulls = || {
        Some(NullBuffer::from_iter(present().map(|value| value.is_some())))
            .filter(|nulls| nulls.null_count() > 0)
    };
    Ok(match kind {
        Type::Bool => {
            Arc::new(BooleanArray::from_iter(present().map(|value| value.map(Datum::bool))))
        }
        Type::Float64 => {
            Arc::new(Float64Array::from_iter(present().map(|value| value.map(Datum::float))))
        }
        Type::String => {
            Arc::new(StringViewArray::from_iter(present().map(|value| value.map(Datum::text))))
        }
        Type::Json => {
            Arc::new(LargeStringArray::from_iter(present().map(|value| value.map(Datum::text))))
        }
        Type::Bytes => {
            Arc::new(BinaryArray::from_iter(present().map(|value| value.map(Datum::bytes))))
        }
        Type::Interval => Arc::new(IntervalMonthDayNanoArray::from_iter(
            present().map(|value| value.map(Datum::interval)),
        )),
        Type::Numeric => Arc::new(
            Decimal128Array::from_iter(present().map(|value| value.map(Datum::numeric)))
                .with_data_type(kind.to_arrow()),
        ),
        Type::Array(element) => {
            let offsets = OffsetBuffer::from_lengths(values.iter().map(|value| value.list().len()));
            let elements =
                to_array(&Vec::from_iter(values.iter().flat_map(|value| value.list())), element)?;
            Arc::new(ListArray::try_new(element.list_field(), offsets, elements, nulls())?)
        }
        Type::Struct(fields) => {
            let column = |index: usize| {
                Vec::from_iter(
                    values.iter().map(|value| value.list().get(index).unwrap_or(&Datum::Null)),
                )
            };
            let columns = fields
                .iter()
                .enumerate()
                .map(|(index, field)| to_array(&column(index), &field.kind));
            Arc::new(StructArray::try_new(
                arrow_fields(fields),
                columns.collect::<Result<_>>()?,
                nulls(),
            )?)
        }
        _ => time::from_micros(
            Int64Array::from_iter(present().map(|value| value.map(Datum::int))),
            kind,
        )?,
    })
}

macro_rules! conversions {
    ($($from:ty => $convert:expr;)*) => {
        $(impl From<$from> for Datum<'_> {
            fn from(value: $from) -> Self {
                $convert(value.into())
            }
        })*
    };
}

conversions! {
    bool => Self::Bool;
    i64 => Self::Int;
    i128 => Self::Numeric;
    f64 => Self::Float;
    String => Self::Text;
    Vec<u8> => Self::Bytes;
    IntervalMonthDayNano => Self::Interval;
}

impl From<&str> for Datum<'_> {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl<T: Into<Self>> From<Option<T>> for Datum<'_> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<T: Into<Self>> FromIterator<T> for Datum<'_> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        Self::List(values.into_iter().map(Into::into).collect())
    }
}
