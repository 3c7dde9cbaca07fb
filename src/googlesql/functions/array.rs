//! Making arrays and structs, and taking them apart.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, Int64Array, ListArray, StructArray, UInt32Array, new_empty_array,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::{interleave, take};
use datafusion::arrow::datatypes::Int64Type;
use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::logical_expr::Expr;

use super::Function;
use super::Param::{self, Float64, Int64, More, Numeric, Optional, Same};
use super::call::Call;
use super::datum::Datum;
use crate::googlesql::limits;
use crate::googlesql::mistake::{Planned, refuse};
use crate::googlesql::typed::{Typed, supertype};
use crate::googlesql::types::{StructField, Type, arrow_fields};

const ARRAY: Param = Param::Array;
const STRUCT: &str = "STRUCT";

pub(super) const FUNCTIONS: &[Function] = &[
    ("ARRAY_LENGTH", &[&[ARRAY]], |call| {
        call.arrays(Type::Int64, |args| {
            let lists = args.arrays[0].as_list::<i32>();
            let lengths = lists.offsets().lengths().map(|length| length as i64);
            Ok(Arc::new(Int64Array::new(lengths.collect(), lists.nulls().cloned())) as _)
        })
    }),
    ("ARRAY_CONCAT", &[&[Same, More]], |mut call| {
        call.args = call.args.into_iter().map(expect_array).collect::<Planned<_>>()?;
        let kind = call.kind(0);
        call.rows(kind, |row| Ok(row.iter().flat_map(Datum::list).cloned().collect()))
    }),
    ("ARRAY_REVERSE", &[&[ARRAY]], |call| {
        let kind = call.kind(0);
        call.rows(kind, |row| Ok(row[0].list().iter().rev().cloned().collect()))
    }),
    ("ARRAY_FIRST", &[&[ARRAY]], |call| {
        pick(call, |length, _| {
            if length == 0 { exec_err!("ARRAY_FIRST of an empty array") } else { Ok(Some(0)) }
        })
    }),
    ("ARRAY_LAST", &[&[ARRAY]], |call| {
        pick(call, |length, _| {
            if length == 0 {
                exec_err!("ARRAY_LAST of an empty array")
            } else {
                Ok(Some(length - 1))
            }
        })
    }),
    ("ARRAY_SLICE", &[&[ARRAY, Int64, Int64]], |call| {
        let kind = call.kind(0);
        call.rows(kind, |row| {
            let elements = row[0].list();
            let place =
                |offset: i64| if offset < 0 { offset + elements.len() as i64 } else { offset };
            let wanted = place(row[1].int())..=place(row[2].int());
            Ok((0..)
                .zip(elements)
                .filter(|(index, _)| wanted.contains(index))
                .map(|(_, element)| element.clone())
                .collect())
        })
    }),
    ("ARRAY_TO_STRING", &[&[ARRAY, Param::String, Optional, Param::String]], |mut call| {
        call.args[0] = call.args[0].clone().coerce(&Type::String.array())?;
        call.rows(Type::String, |row| {
            let shown = row[0]
                .list()
                .iter()
                .filter_map(|element| if element.is_null() { row.get(2) } else { Some(element) });
            Ok(Vec::from_iter(shown.map(Datum::text)).join(row[1].text()).into())
        })
    }),
    ("GENERATE_ARRAY", &[&[Int64, Int64, Optional, Int64]], |call| {
        call.rows(Type::Int64.array(), |row| {
            series(row[0].int(), row[1].int(), row.get(2).map_or(1, Datum::int), i64::checked_add)
        })
    }),
    ("GENERATE_ARRAY", &[&[Numeric, Numeric, Optional, Numeric]], |call| {
        let step = |row: &[Datum]| row.get(2).map_or(super::numeric::ONE, Datum::numeric);
        call.rows(Type::Numeric.array(), move |row| {
            series(row[0].numeric(), row[1].numeric(), step(row), i128::checked_add)
        })
    }),
    ("GENERATE_ARRAY", &[&[Float64, Float64, Optional, Float64]], |call| {
        call.rows(Type::Float64.array(), |row| {
            series(row[0].float(), row[1].float(), row.get(2).map_or(1.0, Datum::float), |a, b| {
                Some(a + b)
            })
        })
    }),
];

/// From `first` to `last`, where `next` takes a step.
pub(super) fn series<'a, T>(
    first: T,
    last: T,
    step: T,
    next: impl Fn(T, T) -> Option<T>,
) -> Result<Datum<'a>>
where
    T: Copy + Default + PartialOrd + Into<Datum<'a>>,
{
    let Some(direction) = step.partial_cmp(&T::default()).filter(|direction| direction.is_ne())
    else {
        return exec_err!("The step of a generated array cannot be 0 or NaN");
    };
    let within = |value: &T| value.partial_cmp(&last).is_some_and(|order| order != direction);
    let values =
        || std::iter::successors(Some(first), |&value| next(value, step)).take_while(within);
    if values().nth(limits::ARRAY_LENGTH).is_some() {
        return exec_err!(
            "A generated array cannot be longer than the limit of {} elements",
            limits::ARRAY_LENGTH
        );
    }
    Ok(values().collect())
}

pub(in crate::googlesql) fn expect_array(value: Typed) -> Planned<Typed> {
    match &value.kind {
        Type::Array(_) => Ok(value),
        Type::Null => value.coerce(&Type::Null.array()),
        other => refuse!("Expected an ARRAY, found {other}"),
    }
}

pub(in crate::googlesql) fn element_type(array: &Typed) -> Type {
    array.kind.element().cloned().unwrap_or(Type::Null)
}

/// `[a, b, ...]`, with elements of type `kind` if one is written.
pub(in crate::googlesql) fn make_array(
    elements: Vec<Typed>,
    kind: Option<&Type>,
) -> Planned<Typed> {
    let kind = kind.cloned().map_or_else(|| supertype(elements.iter()), Ok)?;
    let is_literal = elements.iter().all(|element| element.is_literal);
    let elements =
        elements.into_iter().map(|element| element.coerce(&kind)).collect::<Planned<Vec<_>>>()?;
    let array = Call::new("ARRAY", elements).arrays(kind.clone().array(), move |args| {
        let count = args.arrays.len();
        let places = (0..args.rows).flat_map(|row| {
            (0..count).map(move |index| (index, if args.is_constant(index) { 0 } else { row }))
        });
        let values = match count {
            0 => new_empty_array(&kind.to_arrow()),
            _ => interleave(
                &Vec::from_iter(args.arrays.iter().map(AsRef::as_ref)),
                &Vec::from_iter(places),
            )?,
        };
        Ok(Arc::new(ListArray::try_new(
            kind.list_field(),
            OffsetBuffer::from_repeated_length(count, args.rows),
            values,
            None,
        )?) as _)
    })?;
    Ok(Typed { is_literal, ..if is_literal { array.folded()? } else { array } })
}

/// `STRUCT(a AS name, ...)`.
pub(in crate::googlesql) fn make_struct(fields: Vec<(Option<String>, Typed)>) -> Planned<Typed> {
    if fields.is_empty() {
        refuse!("A STRUCT with no fields is not supported");
    }
    let kinds: Arc<[StructField]> = fields
        .iter()
        .map(|(name, value)| StructField { name: name.clone(), kind: value.kind.clone() })
        .collect();
    let is_literal = fields.iter().all(|(_, value)| value.is_literal);
    let arrow = arrow_fields(&kinds);
    let call = Call::new(STRUCT, Vec::from_iter(fields.into_iter().map(|(_, value)| value)));
    let made = call.arrays(Type::Struct(kinds), move |args| {
        Ok(Arc::new(StructArray::try_new(arrow.clone(), args.all_full()?, None)?) as _)
    })?;
    Ok(Typed { is_literal, ..made })
}

/// A struct's fields. Those of one that was just made are its arguments, which lets a comparison of
/// tuples become a join's keys.
pub(in crate::googlesql) fn fields_of(value: &Typed) -> Vec<Typed> {
    match (&value.expr, value.kind.fields()) {
        (Expr::ScalarFunction(call), Some(fields)) if call.name() == STRUCT => {
            let field = |(expr, field): (&Expr, &StructField)| Typed {
                expr: expr.clone(),
                kind: field.kind.clone(),
                is_literal: matches!(expr, Expr::Literal(..)),
            };
            call.args.iter().zip(fields).map(field).collect()
        }
        _ => value.fields(),
    }
}

/// `array[OFFSET(index)]`, and its kin: `first` is the index of the first element.
pub(in crate::googlesql) fn subscript(
    array: Typed,
    index: Typed,
    first: i64,
    safe: bool,
) -> Planned<Typed> {
    let name = format!(
        "{}{}",
        if safe { "SAFE_" } else { "" },
        if first == 0 { "OFFSET" } else { "ORDINAL" }
    );
    let call = Call::new(name, [expect_array(array)?, index.coerce(&Type::Int64)?]);
    pick(if safe { call } else { call.partial() }, move |length, index| {
        match usize::try_from(index.saturating_sub(first)).ok().filter(|place| *place < length) {
            None if !safe => exec_err!("Array index {index} is out of bounds"),
            place => Ok(place),
        }
    })
}

/// The value of a scalar subquery, from the array of its rows.
pub(in crate::googlesql) fn only_element(array: Typed) -> Planned<Typed> {
    pick(Call::new("ONLY_ELEMENT", [array]).partial(), |length, _| match length {
        2.. => exec_err!("Scalar subquery produced more than one element"),
        _ => Ok(length.checked_sub(1)),
    })
}

/// One element of each array, which `place` chooses from its length and any second argument.
fn pick(
    call: Call,
    place: impl Fn(usize, i64) -> Result<Option<usize>> + Send + Sync + 'static,
) -> Planned<Typed> {
    let kind = element_type(&call.args[0]);
    call.arrays(kind, move |args| -> Result<ArrayRef> {
        let lists = args.arrays[0].as_list::<i32>();
        let indices = args.arrays.get(1).map(|indices| indices.as_primitive::<Int64Type>());
        let element = |row: usize| {
            let list = row.min(lists.len() - 1);
            let index = indices.map_or(Some(0), |indices| {
                Some(row.min(indices.len() - 1))
                    .filter(|&row| indices.is_valid(row))
                    .map(|row| indices.value(row))
            });
            let Some(index) = index.filter(|_| lists.is_valid(list)) else {
                return Ok(None);
            };
            Ok(place(lists.value_length(list) as usize, index)?
                .map(|place| lists.offsets()[list] as u32 + place as u32))
        };
        Ok(take(
            lists.values(),
            &(0..args.rows).map(element).collect::<Result<UInt32Array>>()?,
            None,
        )?)
    })
}
