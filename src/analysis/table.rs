//! The table provider for a table of the schema `slotlog` that is not stored.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{MemTable, Session, TableProvider};
use datafusion::common::project_schema;
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::least;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType, ident};
use datafusion::physical_plan::ExecutionPlan;

use super::query::Queries;
use crate::provider::{Catalog, Statement, Window, exact_if, is_of_row};
use crate::views::{Column, RESERVATION_CHANGES, schema_of};

const VALID_FROM: &str = "valid_from";
const VALID_TO: &str = "valid_to";

/// In microseconds. It is more than a call and its change may be apart.
const LOOK_BACK: i64 = 120_000_000;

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
    /// SQL whose rows depend on no change before the last one [well before](LOOK_BACK) this column.
    TimedSql(&'static str, &'static str),
    /// The same by `valid_from`, of periods that a reservation's vanishing ends.
    Periods(&'static str),
    Listed(fn(&Catalog, &Statement) -> Vec<serde_json::Value>),
}

impl Rows {
    fn time(&self) -> Option<&'static str> {
        match self {
            Self::TimedSql(_, column) => Some(column),
            Self::Periods(_) => Some(VALID_FROM),
            Self::Sql(_) | Self::Listed(_) => None,
        }
    }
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
        Ok(exact_if(filters, |filter| {
            !matches!(self.table.rows, Rows::Listed(_)) && is_of_row(filter)
        }))
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut catalog = self.catalog.narrowed_by(filters);
        let windows =
            filters.iter().filter_map(|filter| Window::of(filter, self.table.rows.time()?));
        if let Some(first) = windows.map(|window| window.first).max() {
            catalog = catalog.since(first.saturating_sub(LOOK_BACK));
        }
        let queries = Queries::within(&catalog, session).await?;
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
            Rows::Sql(sql) | Rows::TimedSql(sql, _) | Rows::Periods(sql) => {
                let mut rows = queries.plan(sql, &[]).await?;
                if let Rows::Periods(_) = self.table.rows
                    && let Some(gone) =
                        catalog.vanishing(queries.statement(), &RESERVATION_CHANGES, VALID_FROM)
                {
                    rows = rows.with_column(VALID_TO, least(vec![ident(VALID_TO), gone]))?;
                }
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
