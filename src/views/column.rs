//! A view's columns, and their types.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, ListArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef, TimeUnit};
use datafusion::arrow::json::ReaderBuilder;
use serde::Serialize;

use crate::error::Result;

/// A documented column of a view.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Column {
    /// Its name.
    pub name: &'static str,
    /// Its GoogleSQL type.
    pub data_type: Type,
    /// What it means, in a line.
    pub meaning: &'static str,
    pub(crate) spelling: Spelling,
}

/// What an import may mend in a top-level STRING.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Spelling {
    /// Spaces around it are dropped.
    Name,
    /// It is put in upper case too, so that `delete` ends a reservation as `DELETE` does.
    Keyword,
    /// It is kept as it is.
    Verbatim,
}

pub(crate) const fn column(name: &'static str, data_type: Type, meaning: &'static str) -> Column {
    Column { name, data_type, meaning, spelling: Spelling::Name }
}

impl Column {
    pub(super) const fn verbatim(self) -> Self {
        Self { spelling: Spelling::Verbatim, ..self }
    }

    pub(super) const fn keyword(self) -> Self {
        Self { spelling: Spelling::Keyword, ..self }
    }

    /// An Arrow field that may be NULL, unless it is an array.
    pub(crate) fn to_arrow(self) -> Field {
        Field::new(self.name, self.data_type.to_arrow(), !matches!(self.data_type, Type::Array(_)))
    }
}

/// The GoogleSQL type of a column.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Type {
    /// BOOL.
    Bool,
    /// INT64.
    Int64,
    /// FLOAT64, which is always finite.
    Float64,
    /// A STRING of JSON, for a record whose fields Google does not document.
    Json,
    /// STRING, as Arrow's `Utf8View`.
    String,
    /// TIMESTAMP, as microseconds in UTC.
    Timestamp,
    /// ARRAY, which is never NULL.
    Array(&'static Type),
    /// STRUCT, whose fields are NULL where it is.
    Struct(&'static [(&'static str, Type)]),
}

impl Type {
    /// The Arrow type that holds it.
    pub fn to_arrow(self) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::Int64 => DataType::Int64,
            Self::Float64 => DataType::Float64,
            Self::String | Self::Json => DataType::Utf8View,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::Array(element) => DataType::new_list(element.to_arrow(), true),
            Self::Struct(fields) => DataType::Struct(arrow_fields(fields)),
        }
    }
}

pub(crate) fn arrow_fields(fields: &[(&str, Type)]) -> Fields {
    let field = |(name, kind): &(&str, Type)| Field::new(*name, kind.to_arrow(), true);
    fields.iter().map(field).collect()
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("BOOL"),
            Self::Int64 => f.write_str("INT64"),
            Self::Float64 => f.write_str("FLOAT64"),
            Self::String | Self::Json => f.write_str("STRING"),
            Self::Timestamp => f.write_str("TIMESTAMP"),
            Self::Array(element) => write!(f, "ARRAY<{element}>"),
            Self::Struct(fields) => {
                let fields = fields.iter().map(|(name, kind)| format!("{name} {kind}"));
                write!(f, "STRUCT<{}>", Vec::from_iter(fields).join(", "))
            }
        }
    }
}

pub(crate) fn schema_of(columns: &[Column]) -> SchemaRef {
    Arc::new(Schema::new(Vec::from_iter(columns.iter().map(|column| column.to_arrow()))))
}

/// Values that serialize as objects, as a batch. An array that one lacks is empty.
pub(crate) fn batch_of(columns: &[Column], rows: &[impl Serialize]) -> Result<RecordBatch> {
    let nullable = columns.iter().map(|column| column.to_arrow().with_nullable(true));
    let mut decoder = ReaderBuilder::new(Arc::new(Schema::new(Vec::from_iter(nullable))))
        .with_batch_size(rows.len())
        .build_decoder()?;
    decoder.serialize(rows)?;
    let Some(batch) = decoder.flush()? else {
        return Ok(RecordBatch::new_empty(schema_of(columns)));
    };
    let never_null = |values: &ArrayRef| match values.as_list_opt::<i32>() {
        Some(lists) => {
            let (field, offsets, elements, _) = lists.clone().into_parts();
            Arc::new(ListArray::new(field, offsets, elements, None))
        }
        None => Arc::clone(values),
    };
    Ok(RecordBatch::try_new(schema_of(columns), batch.columns().iter().map(never_null).collect())?)
}
