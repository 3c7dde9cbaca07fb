//! The table provider: checks access, and says what a scan may see.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::scan::{Columns, Pipeline, Scan, ScanExec, Visible, literals};
use super::{Catalog, Retention};
use crate::views::{PROJECT, View};

/// Which of a view's rows a table has.
#[derive(Debug, Clone)]
pub(super) enum Scope {
    /// An INFORMATION_SCHEMA view, in one region or in all.
    Project {
        project: String,
        region: Option<String>,
    },
    Archive,
}

#[derive(Debug)]
pub(super) struct ViewTable {
    catalog: Catalog,
    view: &'static View,
    scope: Scope,
}

impl ViewTable {
    pub(super) fn new(catalog: Catalog, view: &'static View, scope: Scope) -> Self {
        Self { catalog, view, scope }
    }

    /// Each object's last row, with the archive's columns.
    pub(super) async fn last_rows(&self, session: &dyn Session) -> Result<Pipeline> {
        let columns = Columns::try_new(session, self.view, self.catalog.as_of)?;
        let (scan, schema) = (self.plan(session, &columns, &[]).await?, self.view.archive_schema());
        let outputs = (0..schema.fields().len()).map(|column| columns.column(column)).collect();
        Ok(Pipeline::of_last_rows(scan, outputs, schema))
    }

    /// Every route to the rows comes through here.
    async fn plan(
        &self,
        session: &dyn Session,
        columns: &Columns,
        filters: &[Expr],
    ) -> Result<Scan> {
        let statement = self.catalog.statement(session).await?;
        self.catalog.store.require_created(&statement.snapshot)?;
        let now = self.catalog.as_of.unwrap_or(statement.started).timestamp_micros();
        let (projects, region, retention) = match &self.scope {
            Scope::Project { project, region } => {
                (Some(BTreeSet::from([project.clone()])), region.clone(), self.catalog.retention)
            }
            // Only literals narrow the projects. Any other filter would have to be shown the names
            // of projects that are not permitted, and its errors could repeat them.
            Scope::Archive => (literals(filters, PROJECT), None, Retention::Off),
        };
        let read = match &projects {
            Some(projects) => projects.iter().map(String::as_str).collect(),
            None => statement.snapshot.projects(),
        };
        let which = match self.scope {
            Scope::Project { .. } => "that project",
            Scope::Archive => {
                "every project that the query reads; filter on project_id to read fewer"
            }
        };
        self.catalog.authorize(self.view, read, which)?;

        let visible = Visible {
            projects,
            region,
            as_of: self.catalog.as_of.map(|_| now),
            retention_cutoff: (retention == Retention::On).then(|| self.view.retention_cutoff(now)),
        };
        Scan::plan(session, statement, columns, &visible, filters).await
    }
}

#[async_trait]
impl TableProvider for ViewTable {
    fn schema(&self) -> SchemaRef {
        match self.scope {
            Scope::Project { .. } => self.view.schema(),
            Scope::Archive => self.view.archive_schema(),
        }
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match Columns::can_compile(filter) {
            true => TableProviderFilterPushDown::Exact,
            false => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns = Columns::try_new(session, self.view, self.catalog.as_of)?;
        let scan = self.plan(session, &columns, filters).await?;
        let schema = self.schema();
        let projection =
            projection.cloned().unwrap_or_else(|| (0..schema.fields().len()).collect());
        let outputs = projection.iter().map(|&column| columns.column(column)).collect();
        let schema = Arc::new(schema.project(&projection)?);
        ScanExec::of_rows(Pipeline::new(scan, outputs, schema, limit))
    }
}
