//! The table provider for a view of what exists now.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, StringViewArray};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::arrow::json::ArrayWriter;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{Expr, Operator, TableType, binary_expr, ident, lit};
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;

use super::scan::ScanExec;
use super::table::ViewTable;
use super::{Statement, function};
use crate::views::{CurrentView, DDL, Kind, Served};

#[derive(Debug)]
pub(crate) struct CurrentTable {
    view: &'static CurrentView,
    changes: ViewTable,
}

impl CurrentTable {
    pub(crate) fn new(view: &'static CurrentView, changes: ViewTable) -> Self {
        Self { view, changes }
    }

    /// Whether an object's last change leaves it in being, and no whole pull has lacked it since.
    fn exists(&self, statement: &Statement) -> Expr {
        let (changes, catalog) = (self.view.changes, &self.changes.catalog);
        let vanished = catalog.vanishing(statement, changes, changes.time).map(Expr::is_null);
        let deleted = match changes.kind {
            Kind::Changes { action } => Some([action, "DELETE"]),
            Kind::Operations { .. } => None,
        };
        let differs = |[column, value]: [&str; 2]| {
            let value = lit(ScalarValue::Utf8View(Some(value.to_owned())));
            binary_expr(ident(column), Operator::IsDistinctFrom, value)
        };
        let conditions = deleted.into_iter().chain(self.view.unless).map(differs).chain(vanished);
        conditions.fold(lit(true), Expr::and)
    }

    fn ddl(&self) -> Expr {
        let (view, schema) = (self.view, self.view.changes.archive_schema());
        let (types, columns) = schema
            .fields()
            .iter()
            .map(|field| (field.data_type().clone(), ident(field.name())))
            .unzip();
        let ddl = function(DDL, types, DataType::Utf8View, move |columns| {
            let mut json = ArrayWriter::new(Vec::new());
            json.write(&RecordBatch::try_new(Arc::clone(&schema), columns.to_vec())?)?;
            json.finish()?;
            let rows: Vec<_> = serde_json::from_slice(&json.into_inner())
                .map_err(|error| DataFusionError::External(error.into()))?;
            Ok(Arc::new(StringViewArray::from_iter_values(rows.iter().map(|row| view.ddl(row)))))
        });
        ddl(columns)
    }
}

#[async_trait]
impl TableProvider for CurrentTable {
    fn schema(&self) -> SchemaRef {
        Served::Current(self.view).schema()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let archive = self.view.changes.archive_schema();
        let (input, last) =
            (DFSchema::try_from(Arc::clone(&archive))?, self.changes.last_rows(session).await?);
        let schema = datafusion::common::project_schema(&self.schema(), projection)?;
        let outputs = schema.fields().iter().map(|field| {
            let expr = if field.name() == DDL { self.ddl() } else { ident(field.name()) };
            session.create_physical_expr(expr, &input)
        });
        let outputs: Vec<_> = outputs.try_collect()?;
        let exists = self.exists(&*self.changes.catalog.statement(session).await?);
        let existing = last.filter(&session.create_physical_expr(exists, &input)?)?;
        ScanExec::of_rows(existing.project(&outputs, schema)?)
    }
}
