//! What the path of a table means in GoogleSQL.

use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use datafusion::common::TableReference;
use datafusion::datasource::ViewTable;
use datafusion::execution::SessionState;
use datafusion::prelude::SessionContext;

use super::names::{ARCHIVE_SCHEMA, archive_names};
use crate::error::{Error, Result, suggestion};
use crate::googlesql::{ResolvedTable, Surroundings};
use crate::provider::{Catalog, Statement};
use crate::views::{Served, region};

const INFORMATION_SCHEMA: &str = "INFORMATION_SCHEMA";

/// The tables of one statement: the views as they stand, then the context's own.
pub(super) struct Tables<'a> {
    pub catalog: Catalog,
    pub statement: Arc<Statement>,
    /// The host's, if there is one.
    pub context: Option<&'a SessionContext>,
    pub state: &'a SessionState,
}

#[async_trait]
impl Surroundings for Tables<'_> {
    async fn table(&self, path: &[String]) -> Result<ResolvedTable> {
        let provider = match path {
            [place @ .., schema, view] if schema.eq_ignore_ascii_case(INFORMATION_SCHEMA) => {
                let region = place.last().and_then(|last| {
                    Some(last.to_ascii_lowercase().strip_prefix(region::PREFIX)?.to_owned())
                });
                // A project's id may have a domain, and so dots, in it.
                let project = place[..place.len() - usize::from(region.is_some())].join(".");
                let project = Some(project.as_str()).filter(|project| !project.is_empty());
                self.catalog.table(project, region.as_deref(), view).await?
            }
            [schema, view] if schema.eq_ignore_ascii_case(ARCHIVE_SCHEMA) => {
                self.catalog.archive_table(view).await?
            }
            _ => return self.hosts_table(path).await,
        };
        Ok(ResolvedTable { provider, conforms: true })
    }

    fn now(&self) -> DateTime<Utc> {
        self.statement.started
    }

    fn state(&self) -> SessionState {
        self.state.clone()
    }
}

impl Tables<'_> {
    async fn hosts_table(&self, path: &[String]) -> Result<ResolvedTable> {
        // DataFusion's own SQL folds a name to lower case before it registers a table.
        let spellings = [path.to_vec(), path.iter().map(|part| part.to_lowercase()).collect()];
        for (context, path) in itertools::iproduct!(self.context, spellings) {
            let table = match path.iter().map(String::as_str).collect::<Vec<_>>()[..] {
                [table] => TableReference::bare(table),
                [schema, table] => TableReference::partial(schema, table),
                [catalog, schema, table] => TableReference::full(catalog, schema, table),
                _ => break,
            };
            if context.table_exist(table.clone()).unwrap_or(false) {
                let mut provider = context.table_provider(table).await?;
                // A view's plan is in the host's SQL, and may need rules that ours leave out.
                if let Some(plan) =
                    provider.get_logical_plan().map(|plan| context.state().optimize(&plan))
                {
                    provider = Arc::new(ViewTable::new(plan?, None));
                }
                return Ok(ResolvedTable { provider, conforms: false });
            }
        }
        let last = path.last().map_or("", String::as_str);
        let served = Served::named(last).ok();
        let served = served.map(|view| format!("`region-*`.{INFORMATION_SCHEMA}.{}", view.name()));
        let archived = archive_names().find(|name| name.eq_ignore_ascii_case(last));
        let meant =
            served.into_iter().chain(archived.map(|name| format!("{ARCHIVE_SCHEMA}.{name}")));
        let hint = match itertools::join(meant, ", or ") {
            meant if meant.is_empty() => suggestion(last, Served::all().map(Served::name)),
            meant => format!("; did you mean {meant}?"),
        };
        Err(Error::NotFound(format!("Table {}{hint}", path.join("."))))
    }
}
