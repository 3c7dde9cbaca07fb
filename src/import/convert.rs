//! Gives a raw column its documented type.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, ListArray, StringViewArray,
    StructArray, UInt32Array,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options, is_null, nullif, take};
use datafusion::arrow::datatypes::{DataType, Field, Float64Type, Int64Type, TimeUnit};
use itertools::Itertools;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::columns::same_name;
use super::objects::Objects;
use super::raw::{Cells, Parsed, RawColumn, expected};
use super::{extra, python, scalar};
use crate::error::InputError;
use crate::store::absent_values;
use crate::views::{Type, arrow_fields};

/// The column as `data_type`. Nested fields that the type lacks are added to `unknown`.
pub(super) fn convert(
    column: &RawColumn,
    data_type: Type,
    unknown: &mut Vec<RawColumn>,
) -> Parsed<ArrayRef> {
    let (cells, arrow_type) = (&column.cells, data_type.to_arrow());
    let typed = cells.array().data_type();
    Ok(match (data_type, cells) {
        (Type::Array(element), _) => Arc::new(array(column, *element, unknown)?),
        (Type::Struct(fields), _) => Arc::new(whole_struct(column, fields, unknown)?),
        (Type::Timestamp, Cells::Typed(array)) if matches!(typed, DataType::Timestamp(..)) => {
            cast(&timestamps(array)?, &arrow_type)?
        }
        (Type::Float64, Cells::Typed(array)) if is_finite(array) => Arc::clone(array),
        (Type::Float64, _) => Arc::new(parse::<_, Float64Array>(cells, scalar::float)?),
        (_, Cells::Typed(array)) if *typed == arrow_type => Arc::clone(array),
        (Type::String, _) => Arc::new(strings(cells)?),
        (Type::Json, _) => json_text(column)?,
        (Type::Bool, _) => Arc::new(parse::<_, BooleanArray>(cells, scalar::boolean)?),
        (Type::Int64, Cells::Typed(array)) if are_integers(array) => cast(array, &arrow_type)?,
        (Type::Int64, _) => Arc::new(parse::<_, Int64Array>(cells, scalar::integer)?),
        (Type::Timestamp, _) => {
            cast(&parse::<_, Int64Array>(cells, scalar::timestamp)?, &arrow_type)?
        }
    })
}

fn is_finite(array: &ArrayRef) -> bool {
    let floats = array.as_primitive_opt::<Float64Type>();
    floats.is_some_and(|floats| floats.values().iter().all(|float| float.is_finite()))
}

/// Whether a cast loses nothing. pandas makes floats of integers that have NULLs among them.
fn are_integers(array: &ArrayRef) -> bool {
    let is_whole =
        |float: f64| float.is_nan() || float.fract() == 0.0 && float.abs() < 2_f64.powi(53);
    array.data_type().is_signed_integer()
        || array
            .as_primitive_opt::<Float64Type>()
            .is_some_and(|own| own.iter().flatten().all(is_whole))
}

/// JSON without its layout.
fn json_text(column: &RawColumn) -> Parsed<ArrayRef> {
    let text = column.cells.to_text()?;
    let distinct = Distinct::of(&text, &column.name, &column.cells);
    let compact = |(row, json): &(usize, Cow<str>)| {
        let compact = extra::compact(json).map_err(|error| error.at(*row))?;
        Ok(Some(compact.get().to_owned()))
    };
    let values: StringViewArray = distinct.values.iter().map(compact).collect::<Parsed<_>>()?;
    Ok(take(&values, &distinct.indices, None)?)
}

/// A cell's text, unless it stands for NULL in a column that is not a STRING.
fn value(cell: Option<&str>) -> Option<&str> {
    cell.map(str::trim).filter(|text| !text.is_empty() && !text.eq_ignore_ascii_case("null"))
}

fn parse<T, A: FromIterator<Option<T>>>(
    cells: &Cells,
    parse: impl Fn(&str) -> Parsed<T>,
) -> Parsed<A> {
    let cell = |(row, cell)| value(cell).map(&parse).transpose().map_err(|error| error.at(row));
    cells.to_text()?.iter().enumerate().map(cell).collect()
}

fn strings(cells: &Cells) -> Parsed<StringViewArray> {
    if let Cells::Typed(array) = cells
        && array.data_type().is_binary()
    {
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        return Ok(cast_with_options(array, &DataType::Utf8View, &strict)?
            .as_string_view()
            .clone());
    }
    if !matches!(cells, Cells::Text(_)) {
        let json = cells.to_json()?;
        if let Some(row) = json
            .iter()
            .position(|cell| cell.is_some_and(|json| json.starts_with(['{', '[', 't', 'f'])))
        {
            return Err(expected("a string", json.value(row)).at(row));
        }
    }
    cells.to_text()
}

/// Microseconds. Extracts write UTC times with no zone, so the zone is of no account.
fn timestamps(array: &ArrayRef) -> Parsed<Int64Array> {
    let counts = cast(array, &DataType::Int64)?;
    let counts = counts.as_primitive::<Int64Type>();
    let micros: Int64Array = match array.data_type() {
        DataType::Timestamp(TimeUnit::Second, _) => {
            counts.unary(|count| count.saturating_mul(1_000_000))
        }
        DataType::Timestamp(TimeUnit::Millisecond, _) => {
            counts.unary(|count| count.saturating_mul(1_000))
        }
        DataType::Timestamp(TimeUnit::Nanosecond, _) => {
            counts.unary(|count| count.div_euclid(1_000))
        }
        _ => counts.clone(),
    };
    match micros
        .iter()
        .position(|time| time.is_some_and(|time| !scalar::TIMESTAMP_RANGE.contains(&time)))
    {
        Some(row) => {
            Err(expected("a time in the years 1 to 9999", &counts.value(row).to_string()).at(row))
        }
        None => Ok(micros),
    }
}

/// A struct column's fields under the file's names, and which rows have the struct.
pub(super) fn fields(
    RawColumn { name, cells }: &RawColumn,
    data_type: Type,
) -> Parsed<(Vec<RawColumn>, Option<NullBuffer>)> {
    if let Some(typed) = cells.array().as_struct_opt() {
        let absent = is_null(typed)?;
        let field = |(name, values): (&str, &ArrayRef)| {
            Ok(RawColumn { name: name.to_owned(), cells: Cells::typed(&nullif(values, &absent)?)? })
        };
        let fields = typed.column_names().into_iter().zip(typed.columns()).map(field);
        return Ok((fields.collect::<Parsed<_>>()?, typed.nulls().cloned()));
    }
    let text = cells.to_text()?;
    let distinct = Distinct::of(&text, name, cells);
    let mut objects = Objects::default();
    for (row, json) in &distinct.values {
        objects
            .push(json)
            .map_err(|_| expected(format!("{data_type} as a JSON object"), json).at(*row))?;
    }
    let spread =
        |field: RawColumn| Ok(RawColumn { cells: field.cells.take(&distinct.indices)?, ..field });
    let fields = objects.finish()?.columns.into_iter().map(spread).collect::<Parsed<_>>()?;
    Ok((fields, distinct.indices.nulls().cloned()))
}

/// A struct that is stored whole, since it is inside an array or another struct.
fn whole_struct(
    column: &RawColumn,
    wanted: &'static [(&str, Type)],
    unknown: &mut Vec<RawColumn>,
) -> Parsed<StructArray> {
    let (found, nulls) = fields(column, Type::Struct(wanted))?;
    let rows = column.cells.array().len();
    let mut columns =
        Vec::from_iter(wanted.iter().map(|(_, kind)| absent_values(&kind.to_arrow(), rows)));
    for RawColumn { name, cells } in found {
        let field = RawColumn { name: format!("{}.{name}", column.name), cells };
        match wanted.iter().position(|(wanted, _)| same_name(wanted, &name)) {
            Some(index) => columns[index] = convert(&field, wanted[index].1, unknown)?,
            None => unknown.push(field),
        }
    }
    Ok(StructArray::try_new_with_length(arrow_fields(wanted), columns, nulls, rows)?)
}

/// An array column, in which NULL becomes the empty array.
fn array(column: &RawColumn, element: Type, unknown: &mut Vec<RawColumn>) -> Parsed<ListArray> {
    let Lists { elements, offsets, first_rows, of_rows } = Lists::of(column, element)?;
    let blame_list = |error: InputError| match error.row {
        Some(element) => {
            error.at(first_rows[offsets.partition_point(|&start| (start as u64) < element) - 1])
        }
        None => error,
    };
    let (elements, mut of_elements) =
        (RawColumn { name: column.name.clone(), cells: elements }, Vec::new());
    let values = convert(&elements, element, &mut of_elements).map_err(blame_list)?;
    for RawColumn { name, cells } in of_elements {
        let json = cells.to_json()?;
        let list = |(&start, &end): (&i32, &i32)| {
            let own = json.slice(start as usize, (end - start) as usize);
            let values = own.iter().map(|value| value.unwrap_or("null"));
            (own.null_count() < own.len()).then(|| format!("[{}]", values.format(",")))
        };
        let lists = Cells::Json(offsets.iter().tuple_windows().map(list).collect());
        unknown.push(RawColumn { name, cells: lists.take(&of_rows)? });
    }

    let field = Arc::new(Field::new_list_field(element.to_arrow(), true));
    let mut lists = ListArray::try_new(field, offsets, values, None)?;
    if of_rows.null_count() > 0 || lists.len() < of_rows.len() {
        // `take` leaves no elements under a NULL.
        lists = take(&lists, &of_rows, None)?.as_list().clone();
    }
    let (field, offsets, values, _) = lists.into_parts();
    Ok(ListArray::try_new(field, offsets, values, None)?)
}

/// The lists of a column, with their elements as the file has them.
struct Lists {
    elements: Cells,
    offsets: OffsetBuffer<i32>,
    /// For each list, the first row that has it.
    first_rows: Vec<usize>,
    /// For each row, its list.
    of_rows: UInt32Array,
}

impl Lists {
    fn of(RawColumn { name, cells }: &RawColumn, element: Type) -> Parsed<Self> {
        if let Some(typed) = typed_list(cells.array())? {
            let rows = typed.len();
            let (_, offsets, values, nulls) = typed.into_parts();
            return Ok(Self {
                elements: Cells::typed(&values)?,
                offsets,
                first_rows: (0..rows).collect(),
                of_rows: UInt32Array::new((0..rows as u32).collect(), nulls),
            });
        }
        let text = cells.to_text()?;
        let distinct = Distinct::of(&text, name, cells);
        let (mut elements, mut lengths) = (Vec::new(), Vec::new());
        for (row, json) in &distinct.values {
            let wrong = |_| expected(format!("ARRAY<{element}> as a JSON array"), json).at(*row);
            let parsed: Vec<Option<&RawValue>> = serde_json::from_str(json).map_err(wrong)?;
            lengths.push(parsed.len());
            elements.extend(parsed.into_iter().map(|element| element.map(RawValue::get)));
        }
        Ok(Self {
            elements: Cells::Json(StringViewArray::from(elements)),
            offsets: OffsetBuffer::from_lengths(lengths),
            first_rows: distinct.values.iter().map(|(row, _)| *row).collect(),
            of_rows: distinct.indices,
        })
    }
}

/// Any of Arrow's lists, or a map, as a plain list.
fn typed_list(array: &dyn Array) -> Parsed<Option<ListArray>> {
    Ok(match array.data_type() {
        DataType::Map(entry, _) => {
            let map = array.as_map();
            let entries = Arc::new(map.entries().clone());
            Some(ListArray::try_new(
                Arc::clone(entry),
                map.offsets().clone(),
                entries,
                map.nulls().cloned(),
            )?)
        }
        DataType::List(element)
        | DataType::LargeList(element)
        | DataType::ListView(element)
        | DataType::LargeListView(element)
        | DataType::FixedSizeList(element, _) => {
            Some(cast(array, &DataType::List(Arc::clone(element)))?.as_list().clone())
        }
        _ => None,
    })
}

/// The different values of a column of JSON text. Most repeat, so each is parsed only once.
struct Distinct<'a> {
    /// Each value, with the first row that has it.
    values: Vec<(usize, Cow<'a, str>)>,
    /// Each row's place in `values`.
    indices: UInt32Array,
}

impl<'a> Distinct<'a> {
    /// `text` is that of `cells`.
    fn of(text: &'a StringViewArray, column: &str, cells: &Cells) -> Self {
        let mut values = Vec::new();
        let mut seen = datafusion::common::HashMap::new();
        let index = |(row, cell)| {
            let json = value(cell)?;
            *seen.entry(json).or_insert_with(|| {
                let is_json = || serde_json::from_str::<IgnoredAny>(json).is_ok();
                let of_python =
                    (matches!(cells, Cells::Text(_)) && json.starts_with(['[', '{']) && !is_json())
                        .then(|| python::to_json(json));
                values.push(match of_python.flatten() {
                    Some(json) => (row, json.into()),
                    None => (row, value(Some(unwrapped(json, column)))?.into()),
                });
                Some(values.len() as u32 - 1)
            })
        };
        let indices = text.iter().enumerate().map(index).collect();
        Self { values, indices }
    }
}

/// The console writes a nested cell as `{"column": value}`.
fn unwrapped<'a>(json: &'a str, column: &str) -> &'a str {
    let key = json.split('"').nth(1).filter(|key| same_name(key, column));
    let wrapper = key.and_then(|_| serde_json::from_str::<HashMap<&str, &RawValue>>(json).ok());
    let wrapper = wrapper.filter(|wrapper| wrapper.len() == 1);
    wrapper.and_then(|wrapper| wrapper.into_values().next()).map_or(json, RawValue::get)
}
