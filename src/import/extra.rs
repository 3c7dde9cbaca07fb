//! Keeps the columns that we do not know, since Google adds columns and forgets rows.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, StringViewArray};
use serde_json::value::{RawValue, to_raw_value};

use super::raw::{Cells, Parsed, RawColumn, too_deep};
use crate::error::InputError;
use crate::store::{Extra, extra_text};
use crate::views::EXTRA;

/// The `extra` column: the objects of the file's own `extra`, with the unknown columns added.
pub(super) fn collect(own: Option<&Cells>, unknown: &[RawColumn], rows: usize) -> Parsed<ArrayRef> {
    let has_values = |cells: &Cells| cells.array().null_count() < rows;
    let own = own.filter(|cells| has_values(cells)).map(Cells::to_text).transpose()?;
    let unknown = unknown.iter().filter(|column| has_values(&column.cells));
    let unknown = unknown
        .map(|column| Ok((&column.name, column.cells.to_json()?)))
        .collect::<Parsed<Vec<_>>>()?;
    if own.is_none() && unknown.is_empty() {
        return Ok(Arc::new(StringViewArray::new_null(rows)));
    }

    let object = |row: usize| {
        let mut extra = Extra::new();
        if let Some(own) =
            own.as_ref().filter(|own| own.is_valid(row) && !own.value(row).is_empty())
        {
            extra = match serde_json::from_str(own.value(row)) {
                Ok(object) => object,
                Err(_) => Extra::from([(
                    EXTRA.to_owned(),
                    to_raw_value(own.value(row)).map_err(InputError::new)?,
                )]),
            };
        }
        for (name, cells) in
            unknown.iter().filter(|(_, cells)| cells.is_valid(row) && cells.value(row) != "\"\"")
        {
            let value = compact(cells.value(row)).map_err(|error| error.in_column(name))?;
            let mut key = String::clone(name);
            while extra.contains_key(&key) {
                key.push('_');
            }
            extra.insert(key, value);
        }
        Ok((!extra.is_empty()).then(|| extra_text(&extra)))
    };
    let objects = (0..rows).map(|row| object(row).map_err(|error: InputError| error.at(row)));
    Ok(Arc::new(objects.collect::<Parsed<StringViewArray>>()?))
}

/// The value without its layout. A number keeps its digits.
pub(super) fn compact(json: &str) -> Parsed<Box<RawValue>> {
    let compact = match json.starts_with(['{', '[', '"']) {
        true => {
            serde_json::from_str(json).and_then(|value: serde_json::Value| to_raw_value(&value))
        }
        false => RawValue::from_string(json.to_owned()),
    };
    compact.map_err(|_| too_deep(json))
}
