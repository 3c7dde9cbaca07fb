//! Gives a raw column its documented type.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, ListArray, StringViewArray, StructArray,
    UInt32Array, new_null_array,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options, is_null, nullif, take};
use datafusion::arrow::datatypes::{DataType, Field, Int64Type, TimeUnit};
use serde_json::value::RawValue;

use super::columns::same_name;
use super::json::Objects;
use super::raw::{Cells, Parsed, RawColumn, expected};
use super::scalar;
use crate::error::InputError;
use crate::views::{Type, arrow_fields};

/// The cells as `data_type`. `name` is their column's, in which the console wraps nested values.
pub(super) fn convert(cells: &Cells, data_type: Type, name: &str) -> Parsed<ArrayRef> {
    let arrow_type = data_type.to_arrow();
    let typed = cells.array().data_type();
    Ok(match (data_type, cells) {
        (Type::Array(element), _) => Arc::new(array(cells, *element, name)?),
        (Type::Struct(fields), _) => Arc::new(whole_struct(cells, fields, name)?),
        (Type::Timestamp, Cells::Typed(array)) if matches!(typed, DataType::Timestamp(..)) => {
            cast(&timestamps(array)?, &arrow_type)?
        }
        (_, Cells::Typed(array)) if *typed == arrow_type => Arc::clone(array),
        (Type::String, _) => Arc::new(strings(cells)?),
        (Type::Bool, _) => Arc::new(parse::<_, BooleanArray>(cells, scalar::boolean)?),
        (Type::Int64, _) => Arc::new(parse::<_, Int64Array>(cells, scalar::integer)?),
        (Type::Timestamp, _) => {
            cast(&parse::<_, Int64Array>(cells, scalar::timestamp)?, &arrow_type)?
        }
    })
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
    cells: &Cells,
    data_type: Type,
    name: &str,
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
    let distinct = Distinct::of(&text, name);
    let mut objects = Objects::default();
    for &(row, json) in &distinct.values {
        objects
            .push(json)
            .map_err(|_| expected(format!("{data_type} as a JSON object"), json).at(row))?;
    }
    let spread =
        |field: RawColumn| Ok(RawColumn { cells: field.cells.take(&distinct.indices)?, ..field });
    let fields = objects.finish().columns.into_iter().map(spread).collect::<Parsed<_>>()?;
    Ok((fields, distinct.indices.nulls().cloned()))
}

/// A struct inside an array, where `extra` has no place for a field that we do not know.
fn whole_struct(cells: &Cells, wanted: &'static [(&str, Type)], name: &str) -> Parsed<StructArray> {
    let (found, nulls) = fields(cells, Type::Struct(wanted), name)?;
    let rows = cells.array().len();
    let mut columns =
        Vec::from_iter(wanted.iter().map(|(_, kind)| new_null_array(&kind.to_arrow(), rows)));
    for field in found {
        if let Some(index) = wanted.iter().position(|(name, _)| same_name(name, &field.name)) {
            columns[index] = convert(&field.cells, wanted[index].1, &field.name)?;
        } else if let Some(row) = (0..rows).find(|&row| field.cells.array().is_valid(row)) {
            return Err(expected(
                format!("only the fields of {}", Type::Struct(wanted)),
                &field.name,
            )
            .at(row));
        }
    }
    Ok(StructArray::try_new_with_length(arrow_fields(wanted), columns, nulls, rows)?)
}

/// An array column, in which NULL becomes the empty array.
fn array(cells: &Cells, element: Type, name: &str) -> Parsed<ListArray> {
    let field = Arc::new(Field::new_list_field(element.to_arrow(), true));
    let list = |elements: Cells,
                offsets: OffsetBuffer<i32>,
                row_of_list: &dyn Fn(usize) -> usize| {
        let blame_list = |error: InputError| match error.row {
            Some(element) => error
                .at(row_of_list(offsets.partition_point(|&start| (start as u64) < element) - 1)),
            None => error,
        };
        let values = convert(&elements, element, "").map_err(blame_list)?;
        Parsed::Ok(ListArray::try_new(Arc::clone(&field), offsets, values, None)?)
    };
    let lists = if let Some(typed) = typed_list(cells.array())? {
        let (_, offsets, values, nulls) = typed.into_parts();
        let (field, offsets, values, _) =
            list(Cells::typed(&values)?, offsets, &|row| row)?.into_parts();
        ListArray::try_new(field, offsets, values, nulls)?
    } else {
        let text = cells.to_text()?;
        let distinct = Distinct::of(&text, name);
        let (mut elements, mut lengths) = (Vec::new(), Vec::new());
        for &(row, json) in &distinct.values {
            let wrong = |_| expected(format!("ARRAY<{element}> as a JSON array"), json).at(row);
            let parsed: Vec<Option<&RawValue>> = serde_json::from_str(json).map_err(wrong)?;
            lengths.push(parsed.len());
            elements.extend(parsed.into_iter().map(|element| element.map(RawValue::get)));
        }
        let elements = Cells::Json(StringViewArray::from(elements));
        let lists =
            list(elements, OffsetBuffer::from_lengths(lengths), &|index| distinct.values[index].0)?;
        take(&lists, &distinct.indices, None)?.as_list().clone()
    };
    let lists = match lists.null_count() {
        0 => lists,
        // `take` leaves no elements under a NULL.
        _ => take(&lists, &UInt32Array::from_iter_values(0..lists.len() as u32), None)?
            .as_list()
            .clone(),
    };
    let (field, offsets, values, _) = lists.into_parts();
    Ok(ListArray::try_new(field, offsets, values, None)?)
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
    values: Vec<(usize, &'a str)>,
    /// Each row's place in `values`.
    indices: UInt32Array,
}

impl<'a> Distinct<'a> {
    fn of(text: &'a StringViewArray, column: &str) -> Self {
        let mut values = Vec::new();
        let mut seen = datafusion::common::HashMap::new();
        let index = |(row, cell)| {
            let json = value(cell)?;
            *seen.entry(json).or_insert_with(|| {
                values.push((row, value(Some(unwrapped(json, column)))?));
                Some(values.len() as u32 - 1)
            })
        };
        let indices = text.iter().enumerate().map(index).collect();
        Self { values, indices }
    }
}

/// The console writes a nested cell as `{"column": value}`.
fn unwrapped<'a>(json: &'a str, column: &str) -> &'a str {
    let wrapper =
        json.contains(column).then(|| serde_json::from_str::<HashMap<&str, &RawValue>>(json).ok());
    let wrapper = wrapper.flatten().filter(|wrapper| wrapper.len() == 1);
    wrapper.and_then(|wrapper| wrapper.get(column).copied()).map_or(json, RawValue::get)
}
