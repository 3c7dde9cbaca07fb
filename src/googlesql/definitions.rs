//! What outlasts a statement: parameters, variables, temporary tables and functions.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::MemTable;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::logical_expr::lit;

use super::functions;
use super::mistake::{Mistake, Planned};
use super::syntax::{self, UserFunction};
use super::typed::Typed;
use super::types::Type;
use crate::error::{Error, suggestion};

#[derive(Debug, Default)]
pub(crate) struct Definitions {
    /// By name in lower case.
    pub(super) parameters: HashMap<String, Typed>,
    /// By name in lower case.
    pub(super) variables: HashMap<String, Typed>,
    pub(super) tables: HashMap<String, TemporaryTable>,
    pub(super) functions: HashMap<String, UserFunction>,
}

#[derive(Debug)]
pub(super) struct TemporaryTable {
    pub schema: SchemaRef,
    pub kinds: Vec<Type>,
    pub batches: Vec<RecordBatch>,
    /// Counts the batches against the memory limit.
    pub memory: Vec<MemoryReservation>,
}

/// A table of batches whose own schemas may differ in names and in what can be NULL.
pub(super) fn memory_table(
    schema: SchemaRef,
    partitions: Vec<Vec<RecordBatch>>,
) -> Result<MemTable> {
    let conform = |batch: RecordBatch| {
        let options = datafusion::arrow::array::RecordBatchOptions::new()
            .with_row_count(Some(batch.num_rows()));
        RecordBatch::try_new_with_options(Arc::clone(&schema), batch.columns().to_vec(), &options)
    };
    let partitions =
        partitions.into_iter().map(|batches| batches.into_iter().map(conform).collect());
    MemTable::try_new(Arc::clone(&schema), partitions.collect::<Result<_, _>>()?)
}

impl Definitions {
    pub(crate) fn set_parameter(&mut self, name: &str, value: ScalarValue) -> crate::Result<()> {
        let arrow = value.data_type();
        self.bind(
            name,
            match value {
                ScalarValue::Null => Ok(Typed::literal(ScalarValue::Int64(None), Type::Null)),
                value => functions::from_arrow(lit(value), &arrow),
            },
        )
    }

    /// Reads a value as `bq` takes it: `NULL`, a JSON array for an ARRAY, or else as CAST would.
    pub(crate) fn parse_parameter(
        &mut self,
        name: &str,
        kind: &str,
        text: &str,
    ) -> crate::Result<()> {
        let parse = || {
            let kind = syntax::parse_type(kind).map_err(Mistake::elsewhere)?;
            let written = match &kind {
                _ if text == "NULL" => return Typed::null(kind),
                Type::Json => return functions::call("PARSE_JSON", [Typed::string(text)]),
                Type::Array(_) => {
                    serde_json::from_str::<Vec<serde::de::IgnoredAny>>(text)
                        .map_err(|error| Mistake::new(format!("expected a JSON array: {error}")))?;
                    functions::call("JSON_VALUE_ARRAY", [Typed::string(text)])?
                }
                _ => Typed::string(text),
            };
            functions::cast(written, &kind, false)
        };
        self.bind(name, parse())
    }

    fn bind(&mut self, name: &str, value: Planned<Typed>) -> crate::Result<()> {
        let value = value.and_then(Typed::folded);
        let value = value.map_err(|mistake| {
            Error::Invalid(format!("parameter @{name}: {}", mistake.against("")))
        })?;
        // Like a literal, a STRING parameter may stand for a time.
        let is_literal = matches!(value.kind, Type::String | Type::Null);
        self.parameters.insert(name.to_lowercase(), Typed { is_literal, ..value });
        Ok(())
    }

    pub(super) fn parameter(&self, name: &str) -> Planned<Typed> {
        self.parameters.get(&name.to_lowercase()).cloned().ok_or_else(|| {
            match name.starts_with('@') {
                true => Mistake::unsupported(format!("The system variable @{name}")),
                false if name.parse::<usize>().is_ok() => {
                    Mistake::new(format!("Query parameter number {name} has no value"))
                }
                false => Mistake::new(format!(
                    "Query parameter @{name} has no value{}",
                    suggestion(name, self.parameters.keys())
                )),
            }
        })
    }

    pub(super) fn variable(&self, name: &str) -> Option<Typed> {
        // BigQuery does not compare a STRING variable with a time, but the meaning is plain.
        self.variables
            .get(&name.to_lowercase())
            .map(|value| Typed { is_literal: value.kind == Type::String, ..value.clone() })
    }

    pub(super) fn variable_names(&self) -> impl Iterator<Item = &str> {
        self.variables.keys().map(String::as_str)
    }

    pub(super) fn table(&self, path: &[String]) -> Option<&TemporaryTable> {
        self.tables.get(syntax::temporary_table(path)?)
    }

    pub(super) fn table_kinds(&self, path: &[String]) -> Option<&[Type]> {
        self.table(path).map(|table| table.kinds.as_slice())
    }

    /// Unlike a built-in function's, its name is case-sensitive.
    pub(super) fn function(&self, name: &str) -> Option<&UserFunction> {
        self.functions.get(name)
    }

    pub(super) fn function_names(&self) -> impl Iterator<Item = &str> {
        self.functions.keys().map(String::as_str)
    }
}
