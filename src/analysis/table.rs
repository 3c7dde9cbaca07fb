//! The table provider for a table of the schema `slotlog` that is not stored.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{MemTable, Session, TableProvider};
use datafusion::common::project_schema;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType, ident};
use datafusion::physical_plan::ExecutionPlan;

use super::query::Queries;
use crate::provider::{Catalog, Statement, exact_if, is_of_row};
use crate::views::{Column, schema_of};

/// The definition of such a table.
#[derive(Debug)]
pub(super) struct Table {
    pub name: &'static str,
    pub meaning: &'static str,
    pub columns: fn() -> Vec<Column>,
    pub rows: Rows,
}

#[derive(Debug)]
pub(super) enum Rows {
    Sql(&'static str),
    Listed(fn(&Catalog, &Statement) -> Vec<serde_json::Value>),
}

#[derive(Debug)]
pub(super) struct Analysis {
    pub table: &'static Table,
    pub catalog: Catalog,
}

#[async_trait]
impl TableProvider for Analysis {
    fn schema(&self) -> SchemaRef {
        schema_of(&(self.table.columns)())
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(exact_if(filters, |filter| matches!(self.table.rows, Rows::Sql(_)) && is_of_row(filter)))
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let queries = Queries::within(&self.catalog.narrowed_by(filters), session).await?;
        match self.table.rows {
            Rows::Listed(rows) => {
                let rows = rows(queries.catalog(), queries.statement());
                scan_of(
                    crate::views::batch_of(&(self.table.columns)(), &rows)?,
                    session,
                    projection,
                )
                .await
            }
            Rows::Sql(sql) => {
                let mut rows = queries.plan(sql, &[]).await?;
                for filter in filters {
                    rows = rows.filter(unnormalize_col(filter.clone()))?;
                }
                let schema = project_schema(&self.schema(), projection)?;
                let columns =
                    Vec::from_iter(schema.fields().iter().map(|field| ident(field.name())));
                rows.select(columns)?.create_physical_plan().await
            }
        }
    }
}

pub(super) async fn scan_of(
    rows: RecordBatch,
    session: &dyn Session,
    projection: Option<&Vec<usize>>,
) -> Result<Arc<dyn ExecutionPlan>> {
    MemTable::try_new(rows.schema(), vec![vec![rows]])?.scan(session, projection, &[], None).await
}
