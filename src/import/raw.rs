//! Columns as a file has them, before they are matched to a view.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, RecordBatch, StringViewArray, StringViewBuilder, UInt32Array,
};
use datafusion::arrow::compute::{cast, take};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::arrow::json::writer::{EncoderOptions, make_encoder};

use crate::error::InputError;

/// The most bytes that one row of a text file may take.
pub(super) const MAX_RECORD_BYTES: usize = 16 << 20;

/// BigQuery's own limit on a table's columns.
pub(super) const MAX_COLUMNS: usize = 10_000;

/// How deeply values may nest. It is `serde_json`'s limit.
pub(super) const MAX_DEPTH: usize = 127;

/// About how much text makes a part.
pub(super) const PART_BYTES: usize = 4 << 20;

pub(super) type Input = Box<dyn std::io::Read + Send>;

/// A failure whose row, if any, counts from the start of the batch at hand.
pub(crate) type Parsed<T> = Result<T, InputError>;

/// Some rows of a file, which are parsed as they are asked for, on any thread.
pub(super) type Part = Box<dyn Iterator<Item = Parsed<RawBatch>> + Send>;

/// A file's parts, in order.
pub(super) type Parts = Box<dyn Iterator<Item = Parsed<Part>> + Send>;

/// The part that `parse` gives.
pub(super) fn part(parse: impl FnOnce() -> Parsed<RawBatch> + Send + 'static) -> Part {
    Box::new(std::iter::once_with(parse))
}

/// A part for each batch.
pub(super) fn batches<E: Into<InputError>>(
    batches: impl Iterator<Item = Result<RecordBatch, E>> + Send + 'static,
) -> Parts {
    Box::new(batches.map(|batch| {
        let batch = batch.map_err(Into::into)?;
        Ok(part(move || RawBatch::typed(&batch)))
    }))
}

/// Gathers rows of text into a batch.
pub(super) struct TextColumns {
    columns: Vec<(String, StringViewBuilder)>,
    pub rows: usize,
    bytes: usize,
}

impl TextColumns {
    pub(super) fn new(names: &[String]) -> Parsed<Self> {
        if names.len() > MAX_COLUMNS {
            return Err(too_wide());
        }
        let columns = names.iter().map(|name| (name.clone(), StringViewBuilder::with_capacity(0)));
        Ok(Self { columns: columns.collect(), rows: 0, bytes: 0 })
    }

    pub(super) fn push(&mut self, cells: impl Iterator<Item = Option<impl AsRef<str>>>) {
        for ((_, column), cell) in self.columns.iter_mut().zip(cells) {
            self.bytes += 1 + cell.as_ref().map_or(0, |cell| cell.as_ref().len());
            column.append_option(cell);
        }
        self.rows += 1;
    }

    pub(super) fn is_full(&self) -> bool {
        self.bytes >= PART_BYTES
    }

    pub(super) fn finish(self) -> RawBatch {
        let column = |(name, mut cells): (String, StringViewBuilder)| RawColumn {
            name,
            cells: Cells::Text(cells.finish()),
        };
        RawBatch { columns: self.columns.into_iter().map(column).collect(), rows: self.rows }
    }
}

pub(super) struct RawBatch {
    pub columns: Vec<RawColumn>,
    pub rows: usize,
}

pub(super) struct RawColumn {
    pub name: String,
    pub cells: Cells,
}

pub(super) enum Cells {
    /// Text that spells a value of any type.
    Text(StringViewArray),
    /// JSON values, as written.
    Json(StringViewArray),
    /// Values of any Arrow type but text.
    Typed(ArrayRef),
}

impl RawBatch {
    pub(super) fn typed(batch: &RecordBatch) -> Parsed<Self> {
        let column = |(field, array): (&Arc<Field>, _)| {
            Ok(RawColumn { name: field.name().clone(), cells: Cells::typed(array)? })
        };
        let columns = batch.schema_ref().fields().iter().zip(batch.columns()).map(column);
        Ok(Self { columns: columns.collect::<Parsed<_>>()?, rows: batch.num_rows() })
    }
}

impl Cells {
    pub(super) fn typed(array: &ArrayRef) -> Parsed<Self> {
        Ok(match array.data_type() {
            DataType::Dictionary(_, values) => Self::typed(&cast(array, values)?)?,
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => {
                Self::Text(cast(array, &DataType::Utf8View)?.as_string_view().clone())
            }
            // Writers give a column with no values whatever type they like.
            _ if array.logical_null_count() == array.len() => {
                Self::Text(StringViewArray::new_null(array.len()))
            }
            _ => Self::Typed(Arc::clone(array)),
        })
    }

    pub(super) fn array(&self) -> &dyn Array {
        match self {
            Self::Text(array) | Self::Json(array) => array,
            Self::Typed(array) => array.as_ref(),
        }
    }

    pub(super) fn to_array(&self) -> ArrayRef {
        self.array().slice(0, self.array().len())
    }

    pub(super) fn take(&self, rows: &UInt32Array) -> Parsed<Self> {
        let taken = take(self.array(), rows, None)?;
        Ok(match self {
            Self::Text(_) => Self::Text(taken.as_string_view().clone()),
            Self::Json(_) => Self::Json(taken.as_string_view().clone()),
            Self::Typed(_) => Self::Typed(taken),
        })
    }

    /// Each value as JSON.
    pub(super) fn to_json(&self) -> Parsed<StringViewArray> {
        if let Self::Json(json) = self {
            return Ok(json.clone());
        }
        let array = self.array();
        let field = Arc::new(Field::new("", array.data_type().clone(), true));
        let options = EncoderOptions::default().with_explicit_nulls(true);
        let mut encoder = make_encoder(&field, array, &options)?;
        let mut json = StringViewBuilder::with_capacity(array.len());
        let mut bytes = Vec::new();
        for row in 0..array.len() {
            bytes.clear();
            let present = !encoder.is_null(row);
            if present {
                encoder.encode(row, &mut bytes);
            }
            json.append_option(present.then(|| String::from_utf8_lossy(&bytes)));
        }
        Ok(json.finish())
    }

    /// Each value as text: a string without its quotes, and anything else as JSON.
    pub(super) fn to_text(&self) -> Parsed<StringViewArray> {
        if let Self::Text(text) = self {
            return Ok(text.clone());
        }
        let json = self.to_json()?;
        if !json.iter().flatten().any(|cell| cell.starts_with('"')) {
            return Ok(json);
        }
        let mut text = StringViewBuilder::with_capacity(json.len());
        for (row, cell) in json.iter().enumerate() {
            match cell.and_then(|cell| cell.strip_prefix('"')?.strip_suffix('"')) {
                None => text.append_option(cell),
                Some(plain) if !plain.contains('\\') => text.append_value(plain),
                Some(_) => {
                    let parsed = serde_json::from_str::<String>(json.value(row));
                    text.append_value(
                        parsed.map_err(|_| expected("a string", json.value(row)).at(row))?,
                    );
                }
            }
        }
        Ok(text.finish())
    }
}

/// The error for a value of the wrong type.
pub(super) fn expected(what: impl std::fmt::Display, found: &str) -> InputError {
    let shown: String = found.chars().take(80).collect();
    let rest = if shown.len() < found.len() { "..." } else { "" };
    InputError::new(format!("expected {what}, found {shown:?}{rest}"))
}

pub(super) fn too_long() -> InputError {
    InputError::new(format!("the row is longer than the limit of {} MiB", MAX_RECORD_BYTES >> 20))
}

pub(super) fn too_wide() -> InputError {
    InputError::new(format!("there are more columns than the limit of {MAX_COLUMNS}"))
}

pub(super) fn not_utf8() -> InputError {
    InputError::new("the text is not UTF-8; save the file as UTF-8")
}

pub(super) fn too_deep(json: &str) -> InputError {
    expected(format!("JSON within the limit of {MAX_DEPTH} levels of nesting"), json)
}
