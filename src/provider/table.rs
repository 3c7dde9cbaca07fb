//! The table provider: checks access, and says what a scan may see.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result;
use datafusion::functions::string::expr_fn::lower;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType, ident, lit};
use datafusion::physical_plan::ExecutionPlan;

use super::access::Need;
use super::scan::{Columns, History, Pipeline, Scan, ScanExec, Visible, is_of_row};
use super::{Catalog, Retention, Statement};
use crate::views::{Kind, Reach, Served, Variant, View};

/// Which of a view's rows a table has.
#[derive(Debug, Clone)]
pub(super) enum Scope {
    /// An INFORMATION_SCHEMA view. `None` stands for every project, or every region.
    Served {
        variant: &'static Variant,
        project: Option<String>,
        region: Option<String>,
    },
    Archive,
}

/// A stored view's rows, as far as a catalog lets them be seen.
#[derive(Debug, Clone)]
pub(crate) struct ViewTable {
    pub catalog: Catalog,
    view: &'static View,
    scope: Scope,
    schema: SchemaRef,
}

impl ViewTable {
    pub(super) fn new(catalog: Catalog, view: &'static View, scope: Scope) -> Self {
        let schema = match scope {
            Scope::Served { variant, .. } => Served::Stored(view, variant).schema(),
            Scope::Archive => view.archive_schema(),
        };
        Self { catalog, view, scope, schema }
    }

    /// The same project and region of another view, whether or not that may be read. It is for a
    /// view that BigQuery fills from both.
    pub(crate) fn sibling(&self, view: &'static View) -> Self {
        Self::new(self.catalog.clone().without_access(), view, self.scope.clone())
    }

    /// Each object's last row, with the archive's columns.
    pub(super) async fn last_rows(&self, session: &dyn Session) -> Result<Pipeline> {
        let ((scan, columns), schema) =
            (self.plan(session, &[]).await?, self.view.archive_schema());
        Ok(Pipeline::of_last_rows(scan, columns.of(&schema)?, schema))
    }

    /// See [`History::plan`]. `filters` may name any of the archive's columns.
    pub(crate) async fn history(
        &self,
        session: &dyn Session,
        filters: &[Expr],
        settings: &[&str],
        since: i64,
    ) -> Result<History> {
        let (scan, columns) = self.plan(session, filters).await?;
        History::plan(scan, &columns, settings, since).await
    }

    /// Every route to the rows comes through here.
    async fn plan(&self, session: &dyn Session, filters: &[Expr]) -> Result<(Scan, Columns)> {
        let Self { catalog, view, .. } = self;
        let statement = catalog.statement(session).await?;
        catalog.store.require_created(&statement.snapshot)?;
        let mut visible = Visible {
            projects: None,
            region: None,
            as_of: catalog.as_of.map(|time| time.timestamp_micros()),
            retention_cutoff: None,
        };
        let (mut filters, mut narrowed) = (filters.to_vec(), &[][..]);
        match &self.scope {
            Scope::Served { variant, project, region } => {
                catalog.authorize(Need::of(Served::Stored(view, variant)), project.as_deref())?;
                if let Some(project) = project {
                    note_if_never_imported(&statement, view, project, region.as_deref());
                }
                visible.projects = project.clone().map(|project| BTreeSet::from([project]));
                visible.region = region.clone();
                if catalog.retention == Retention::On {
                    visible.retention_cutoff = Some(view.retention_cutoff(catalog.now(&statement)));
                }
                if let Reach::User(_) = variant.reach {
                    // It goes first, so that no other filter sees, or fails on, anyone else's row.
                    filters.insert(0, is_run_by(catalog.caller()?));
                }
                narrowed = variant.narrowed;
            }
            Scope::Archive => {
                let narrowed = catalog.narrowed_by(&filters);
                narrowed.authorize_archive(view, &statement.snapshot)?;
                visible.projects = narrowed.only_projects;
            }
        }
        let columns = Columns::try_new(session, view, narrowed, catalog.as_of)?;
        let mut scan = Scan::plan(session, statement, &columns, &visible, &filters).await?;
        if let (Some(time), Kind::Changes { .. }) = (catalog.since, view.kind) {
            scan.skip_until(time).await?;
        }
        Ok((scan, columns))
    }
}

/// No rows would otherwise read as "there are none".
fn note_if_never_imported(statement: &Statement, view: &View, project: &str, region: Option<&str>) {
    let snapshot = &statement.snapshot;
    let stored = snapshot.scopes().map(|(of, own)| (of.name(), &own.project, &own.region));
    let pulled = snapshot.pulls().iter().map(|own| (&*own.view, &own.project, &own.region));
    let is_it = |(of, own_project, own_region): (&str, &String, &String)| {
        of == view.name() && own_project == project && region.is_none_or(|own| own == own_region)
    };
    if !stored.chain(pulled).any(is_it) {
        let region = region.map_or(String::new(), |region| format!(", region {region}"));
        statement.note(format!(
            "no rows of {} were imported for project {project}{region}",
            view.name()
        ));
    }
}

/// For a table that applies the filters that pass `is_applied`, and no others.
pub(crate) fn exact_if(
    filters: &[&Expr],
    is_applied: impl Fn(&Expr) -> bool,
) -> Vec<TableProviderFilterPushDown> {
    let support = |filter: &&Expr| match is_applied(filter) {
        true => TableProviderFilterPushDown::Exact,
        false => TableProviderFilterPushDown::Unsupported,
    };
    filters.iter().map(support).collect()
}

/// Whether a job is a principal's own.
fn is_run_by(principal: &str) -> Expr {
    match principal.split_once(':') {
        Some(("user" | "serviceAccount", email)) => {
            lower(ident("user_email")).eq(lit(email.to_lowercase()))
        }
        _ => ident("principal_subject").eq(lit(principal)),
    }
}

#[async_trait]
impl TableProvider for ViewTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(exact_if(filters, is_of_row))
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (scan, columns) = self.plan(session, filters).await?;
        let schema = datafusion::common::project_schema(&self.schema, projection)?;
        ScanExec::of_rows(Pipeline::new(scan, columns.of(&schema)?, schema, limit))
    }
}
